//! The default git commands. They obey no setting that starts a program, and they show no protected
//! file, neither from the working tree nor from history.

mod repository;

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

use edgeward_ingress::printable;
use tokio::io::AsyncReadExt;

use super::{
    ExecError, Job, Scene,
    confine::temp_folder,
    environment,
    rules::{Flag, Operands, Parsed},
    walk::left_out,
};
use crate::platform::process::{Launch, Process};
use repository::Repository;

const MAX_ANSWER_BYTES: u64 = 32 << 20;
/// Leaving a file out can bring other commits into view, which are then looked at in turn.
const MAX_ROUNDS: usize = 6;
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
    scene: Scene,
    parsed: &'a Parsed,
    top: PathBuf,
    view: PathBuf,
    /// All but the arguments.
    launch: Launch,
}

impl Scene {
    pub(super) fn git_job(&self, program: PathBuf, parsed: &Parsed) -> Result<Job, ExecError> {
        let mut scene = self.clone();
        for folder in &parsed.folders {
            scene.cwd = super::folder(&scene.layout, folder, Some(&scene.cwd))?;
        }
        let repository = Repository::find(&scene)?;
        // The path policy protects this name, in case the system's temp folder is shared.
        let (temp, view) = temp_folder(".edgeward-")?;
        let launch = Launch {
            program,
            cwd: scene.cwd.clone(),
            env: environment::minimal(),
            solitary: true,
            ..Launch::default()
        };
        let mut git = Git {
            scene,
            parsed,
            top: repository.top.clone(),
            view,
            launch,
        };
        git.show_only(&repository)?;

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
            temp: Some(temp),
            notes,
            ..Job::of(vec![Launch { args, ..git.launch }])
        })
    }
}

impl Git<'_> {
    fn show_only(&mut self, repository: &Repository) -> Result<(), ExecError> {
        // Listing the config obeys none of it but its includes.
        let mut listing = self.launch.clone();
        listing
            .env
            .extend(environment::inherited(&["HOME", "XDG_CONFIG_HOME"]));
        listing
            .env
            .push(("GIT_DIR".into(), repository.git_dir.clone().into()));
        let listing = self.ask(
            listing,
            ["config", "--list", "-z", "--show-scope"].map(str::to_owned),
        )?;
        self.launch
            .env
            .extend(repository.write_view(&self.scene, &self.view, &listing)?);
        if self.parsed.subcommand == Some("diff") {
            self.launch
                .env
                .push(repository.copy_index(&self.scene, &self.view)?);
        }
        let read = [repository.folders(), vec![self.view.clone()]].concat();
        self.launch.sandbox =
            self.scene
                .narrow_plan(&self.launch.program, read, vec![self.top.clone()], false);
        Ok(())
    }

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
            let path = self.scene.cwd.join(word);
            // A colon usually follows a revision, yet a file or folder may have one in its name.
            if !word.contains(':')
                || Path::new(word).is_absolute()
                || path.symlink_metadata().is_ok()
            {
                // Given a path outside, `git diff` would compare plain folders.
                if !self.scene.operand(word)?.real.starts_with(&self.top)
                    || leaves(&path, &self.top)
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
                    &self.scene.cwd
                } else {
                    &self.top
                };
                self.scene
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
        if self.scene.layout.may_be_secret(path) {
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
        let input = self.view.join("questions");
        std::fs::write(&input, questions.concat())?;
        let kinds = self.ask(
            Launch {
                input: Some(input),
                ..self.launch.clone()
            },
            ["cat-file", "--batch-check=%(objecttype)"].map(str::to_owned),
        )?;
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
        options.extend(["--name-status", "-z"].map(str::to_owned));
        options.extend((*subcommand != Some("diff")).then(|| "--format=".to_owned()));

        let mut refused = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let listing = self.ask(
                self.launch.clone(),
                options.iter().chain(&*operands).cloned(),
            )?;
            let names: BTreeSet<&str> = listing.split('\0').collect();
            let protected: Vec<&str> = names
                .into_iter()
                .filter(|name| self.is_protected(name))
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

    fn is_protected(&self, name: &str) -> bool {
        let path = self.top.join(name);
        self.scene.layout.may_be_secret(&path) || path.is_file() && self.scene.holds_secret(&path)
    }

    /// Runs git to its end on this thread, and gives its stdout.
    fn ask(
        &self,
        launch: Launch,
        args: impl IntoIterator<Item = String>,
    ) -> Result<String, ExecError> {
        let launch = Launch {
            args: args.into_iter().map(OsString::from).collect(),
            ..launch
        };
        let run = async {
            let (mut process, stdout, stderr) = Process::spawn(&launch).await?;
            let (out, err) = tokio::try_join!(read_answer(stdout), read_answer(stderr))?;
            let status = process.wait().await?;
            if status.success() {
                return Ok(out);
            }
            let code = status.code().unwrap_or(-1);
            Err(ExecError::Failed(format!(
                "exit code {code}\n--- stdout ---\n--- stderr ---\n{}",
                &err[..err.floor_char_boundary(4_000)]
            )))
        };
        tokio::runtime::Handle::current()
            .block_on(self.scene.cancel.run_until_cancelled(run))
            .unwrap_or_else(|| Err(ExecError::abandoned()))
    }
}

async fn read_answer(pipe: impl tokio::io::AsyncRead + Unpin) -> Result<String, ExecError> {
    let mut bytes = Vec::new();
    if pipe.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes).await? as u64 == MAX_ANSWER_BYTES {
        return Err(ExecError::Refused(
            "That covers too many changes to check. Name fewer commits, with `-n` or a range."
                .to_owned(),
        ));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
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
