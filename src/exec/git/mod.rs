//! The default git commands. They obey no setting that starts a program, and they show no protected
//! file, neither from the working tree nor from history.
#![allow(
    clippy::disallowed_methods,
    reason = "it writes scratch files, in private folders"
)]

mod harmless;
mod history;
mod index;
mod made;
mod objects;
mod opening;
mod owners_work;
mod plumbing;
mod pool;
mod redirect;
mod removal;
mod repository;
mod scratch;
mod settings;
mod skipping;
mod take_over;

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::{Path, PathBuf},
};

use edgeward_common::text::printable;
pub use opening::Hint;
use plumbing::Plumbing;
pub use pool::Pool;
pub(super) use removal::may_be_removed;
pub use repository::Repository;
pub use scratch::Scratch;
pub(super) use settings::{MARK, OWNERS_URL};

use super::{
    Context, ExecError, Job,
    process::Command,
    rules::{Flag, Operands, Parsed},
    walk::left_out,
};

/// Leaving a file out can bring other commits into view, which are then looked at in turn.
const MAX_ROUNDS: usize = 6;
const MAX_VERSIONS_JUDGED: usize = 50;
/// With these, `git log` shows or tests what files hold.
const CONTENT_FLAGS: [&str; 11] = [
    "-p",
    "-u",
    "--patch",
    "-U",
    "--unified",
    "-W",
    "--function-context",
    "--word-diff",
    "--check",
    "-S",
    "-G",
];

struct Git<'a> {
    git: &'a Plumbing,
    context: &'a Context,
    parsed: &'a Parsed,
    top: &'a Path,
}

impl Context {
    pub(super) fn git_job(&self, program: PathBuf, parsed: &Parsed) -> Result<Job, ExecError> {
        let mut context = self.clone();
        for folder in &parsed.folders {
            context.cwd = super::folder(&context.layout, folder, Some(&context.cwd))?;
        }
        let mut plumbing = Plumbing::open(context, program)?;
        if parsed.subcommand == Some("diff") {
            let copy = (plumbing.repository).copy_index(&plumbing.context, &plumbing.view)?;
            plumbing.command.env.push(copy);
        }
        let git = Git {
            git: &plumbing,
            context: &plumbing.context,
            parsed,
            top: &plumbing.repository.top,
        };

        let mut operands = git.checked_operands()?;
        let only_blobs = parsed.rule.operands == Operands::GitPatch && git.check_objects()?;
        let shows_contents = parsed.rule.operands == Operands::GitPatch
            || parsed.rule.operands == Operands::GitLog && parsed.has(&CONTENT_FLAGS);
        let refused = if shows_contents && !only_blobs {
            git.exclude_protected(&mut operands)?
        } else {
            Vec::new()
        };
        let args = parsed
            .options()
            .into_iter()
            .chain(operands)
            .map(OsString::from)
            .collect();
        let notes = left_out(&refused).into_iter().collect();
        Ok(Job {
            temp: Some(plumbing.temp),
            notes,
            ..Job::of(vec![Command {
                args,
                ..plumbing.command
            }])
        })
    }
}

impl Git<'_> {
    /// A word may be a revision or a path, so it must pass as a path either way.
    fn checked_operands(&self) -> Result<Vec<String>, ExecError> {
        let Parsed {
            operands,
            separator,
            rule,
            ..
        } = self.parsed;
        if rule.operands == Operands::Text {
            return Ok(operands.clone());
        }
        for word in operands {
            let refuse = |why| {
                Err(ExecError::Refused(format!(
                    "`{}` {why}",
                    printable(word, 200)
                )))
            };
            if word.contains(char::is_control) || word.contains(':') && word.contains("..") {
                return refuse("can't be checked. Write it without `..` and control characters.");
            }
            let path = self.context.cwd.join(word);
            // A colon usually follows a revision, yet a file or folder may have one in its name.
            if !word.contains(':')
                || Path::new(word).is_absolute()
                || path.symlink_metadata().is_ok()
            {
                // Given a path outside, `git diff` would compare plain folders.
                if !self.context.operand(word)?.real.starts_with(self.top)
                    || leaves(&path, self.top)
                {
                    return refuse("is outside this repository. Use `diff` for other files.");
                }
            }
            if [":!", ":^", ":(exclude"]
                .iter()
                .any(|magic| word.starts_with(magic))
            {
                continue;
            }
            for (colon, _) in word.match_indices(':') {
                let path = &word[colon + 1..];
                let base = if path.starts_with("./") {
                    &self.context.cwd
                } else {
                    self.top
                };
                self.context
                    .layout
                    .operand(&format!("./{}", path.trim_start_matches('/')), Some(base))?;
                self.refuse_by_name(word, &base.join(path.trim_start_matches('/')))?;
            }
        }
        let mut words = operands.clone();
        if let Some(index) = *separator {
            words.insert(index, "--".to_owned());
        }
        // Away from a terminal and with no revision, it would take its empty stdin for the log.
        if self.parsed.subcommand == Some("shortlog")
            && separator.unwrap_or(operands.len()) == 0
            && !self
                .parsed
                .has(&["--all", "--branches", "--remotes", "--tags"])
        {
            words.insert(0, "HEAD".to_owned());
        }
        Ok(words)
    }

    fn refuse_by_name(&self, word: &str, path: &Path) -> Result<(), ExecError> {
        if (self.context.layout).was_secret(path, || self.contents([word])) {
            return Err(ExecError::Refused(format!(
                "`{}` names a protected file. Work without it.",
                printable(word, 200)
            )));
        }
        Ok(())
    }

    /// A file or folder named by its hash has no path to judge, so only commits and `COMMIT:PATH`
    /// pass. Tells whether all operands are files of the second form.
    fn check_objects(&self) -> Result<bool, ExecError> {
        let Parsed {
            operands,
            separator,
            subcommand,
            ..
        } = self.parsed;
        let revisions = &operands[..separator.unwrap_or(operands.len())];
        let mut commits = Vec::new();
        for word in revisions.iter().map(|word| word.trim_start_matches('^')) {
            commits.extend(word.match_indices(':').map(|(colon, _)| &word[..colon]));
            if !word.contains(':') {
                commits.push(word);
                commits.extend(
                    word.split_once("..")
                        .into_iter()
                        .flat_map(|(from, to)| [from, to.strip_prefix('.').unwrap_or(to)]),
                );
            }
        }
        let mut questions: Vec<String> = commits
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| format!("{name}^{{}}\n"))
            .collect();
        let commit_count = questions.len();
        questions.extend(
            revisions
                .iter()
                .filter(|word| word.contains(':'))
                .map(|word| format!("{}\n", word.trim_start_matches('^'))),
        );
        if questions.is_empty() {
            return Ok(false);
        }
        let kinds = (self
            .git
            .command(["cat-file", "--batch-check=%(objecttype)"]))
        .input(questions.concat())?
        .text()?;
        let kinds: Vec<&str> = kinds.lines().collect();
        let sound = kinds.len() == questions.len()
            && kinds[..commit_count]
                .iter()
                .all(|kind| *kind == "commit" || kind.ends_with(" missing"))
            && (*subcommand == Some("show") || !kinds[commit_count..].contains(&"tree"));
        if !sound {
            return Err(ExecError::Refused(
                "That names a file or folder in a way that hides its path, or is ambiguous. Name a commit, `COMMIT:FILE`, or `COMMIT -- FOLDER`.".to_owned(),
            ));
        }
        let blobs = kinds.iter().filter(|kind| **kind == "blob").count();
        // Git would open the other operand as a file, whatever pathspec magic it has, and the run
        // for names would not tell of it.
        if *subcommand == Some("diff") && blobs > 0 && blobs < operands.len() {
            return Err(ExecError::Refused(
                "`COMMIT:FILE` can be compared only with another `COMMIT:FILE`. For the working tree, use `git diff COMMIT -- FILE`.".to_owned(),
            ));
        }
        Ok(blobs == revisions.len())
    }

    /// Runs the command for names only, and excludes the protected ones until none is left.
    fn exclude_protected(&self, operands: &mut Vec<String>) -> Result<Vec<String>, ExecError> {
        let Parsed {
            subcommand,
            rule,
            flags,
            ..
        } = self.parsed;
        let mut options: Vec<String> = subcommand
            .iter()
            .copied()
            .chain(rule.always.split(' '))
            .map(str::to_owned)
            .collect();
        let picking = flags
            .iter()
            .filter(|flag| !rule.display.contains(flag))
            .flat_map(Flag::words);
        options.extend(picking.map(|word| {
            if word == "--graph" {
                "--topo-order".to_owned()
            } else {
                word
            }
        }));
        options.extend(["--raw", "--no-abbrev", "-z"].map(str::to_owned));
        options.extend((*subcommand != Some("diff")).then(|| "--format=".to_owned()));

        let mut refused = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let listing = self.git.command(options.iter().chain(&*operands)).text()?;
            let protected: Vec<&str> = (blobs_by_name(&listing).into_iter())
                .filter_map(|(name, blobs)| self.is_protected(name, blobs).then_some(name))
                .collect();
            if protected.is_empty() {
                return Ok(refused);
            }
            if self.parsed.has(&["--follow"]) {
                break;
            }
            operands.extend(
                protected
                    .iter()
                    .map(|name| format!(":(exclude,top,literal){name}")),
            );
            refused.extend(protected.into_iter().map(str::to_owned));
        }
        let why = "That would show a protected file from the history.";
        Err(ExecError::Refused(format!(
            "{why} Name fewer commits, or the files that you need."
        )))
    }

    fn is_protected(&self, name: &str, blobs: BTreeSet<&str>) -> bool {
        let path = self.top.join(name);
        (self.context.layout).was_secret(&path, || self.contents(blobs))
            || path.is_file() && self.context.holds_secret(&path)
    }

    /// `None` if there are too many, or one is no file.
    fn contents<'b>(&self, blobs: impl IntoIterator<Item = &'b str>) -> Option<Vec<String>> {
        let blobs = Vec::from_iter(blobs);
        let read = |blob: &&str| {
            self.git
                .command(["cat-file", "blob", "--", blob])
                .text()
                .ok()
        };
        (blobs.len() <= MAX_VERSIONS_JUDGED).then(|| blobs.iter().map(read).collect())?
    }
}

/// From the output of `--raw -z`. Every field counts as a name, since a name may look like anything.
fn blobs_by_name(listing: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let fields: Vec<&str> = listing.split('\0').collect();
    let is_blob = |word: &&str| {
        word.len() >= 40
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && word.bytes().any(|byte| byte != b'0')
    };
    let mut blobs = BTreeMap::<_, BTreeSet<_>>::new();
    for (index, name) in fields.iter().enumerate() {
        // A rename has two names after its line of modes and hashes.
        let before = &fields[index.saturating_sub(2)..index];
        let words = before.iter().flat_map(|field| field.split(' '));
        blobs
            .entry(*name)
            .or_default()
            .extend(words.filter(is_blob));
    }
    blobs
}

/// Whether a path leads out of `top` when read as git reads it, by its names alone.
fn leaves(path: &Path, top: &Path) -> bool {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    !plain.starts_with(top)
}
