//! Opens to a confined command the repositories that it works in. All others' objects stay hidden.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    history::History,
    plumbing::Plumbing,
    pool::Fingerprint,
    repository::Repository,
    scratch::{self, Scratch},
    settings,
    skipping::{READERS, files_at},
};
use crate::{
    exec::{Context, ExecError, environment::Variables, programs::real},
    platform::{
        fs::Kind,
        sandbox::{CAN_MOUNT, Plan, Substitute},
    },
    workspace::{Inventory, Level, places_used_by_git},
};

/// These may run git for their caller, and so write `.git`.
const SHELLS: [&str; 4] = ["bash", "dash", "sh", "zsh"];
/// How many words of a command are tried as paths.
const MAX_WORDS: usize = 200;
/// A larger history is looked through only for a command that names git, since it may have to be copied.
const MAX_PACKED_BYTES: u64 = 1 << 30;
const WITHHELD: Hint = Hint {
    signs: &["is empty", "is corrupt", "unable to read"],
    text: Cow::Borrowed(
        "This repository's history holds protected files, such as `.env` or keys. Commands can't read those, and git calls their objects empty or corrupt. Nothing is damaged, and a commit made by then is kept: check `git log`. Work without them, or ask the owner to list the file in `files.unprotect`.",
    ),
};
const SKIPPED: Hint = Hint {
    signs: &["sparse"],
    text: Cow::Borrowed(
        "git leaves protected files alone, as if they were outside a sparse checkout. `git rm --cached --sparse` untracks one.",
    ),
};
const UNSIGNED: Hint = Hint {
    signs: &["failed to sign", "failed to write commit object"],
    text: Cow::Borrowed(
        "Commands can't use the owner's signing key. `git -c commit.gpgsign=false commit` makes a commit without a signature; tell the owner if you do that.",
    ),
};
const HIDDEN_SIGNS: &[&str] = &[
    "bad object",
    "not a git repository",
    "unable to read",
    "invalid object",
];
const ELSEWHERE: Hint = Hint {
    signs: HIDDEN_SIGNS,
    text: Cow::Borrowed(
        "A command sees the history only of the repository that holds `cwd`, or that a word of it names. If git ran in another, nothing is damaged: set `cwd` to it.",
    ),
};

/// For the result of a command whose output has one of the signs.
pub struct Hint {
    pub signs: &'static [&'static str],
    pub text: Cow<'static, str>,
}

#[derive(Default)]
pub struct Opened {
    pub scratches: Vec<Scratch>,
    pub variables: Variables,
    pub hints: Vec<Hint>,
}

/// What a command's words say that it may do with git.
struct Use {
    writes: bool,
    names_git: bool,
    /// Of protected files, which the owner has approved.
    sees_edits: bool,
}

impl Context {
    pub(in crate::exec) fn open_repositories(
        &self,
        argv: &[String],
        found: &Inventory,
        temp: &Path,
        plan: &mut Plan,
    ) -> Result<Opened, ExecError> {
        let is_separator = |c: char| c.is_whitespace() || ";&|()<>='\"`".contains(c);
        let parts = argv.iter().skip(1).flat_map(|it| it.split(is_separator));
        let words: Vec<&str> = (argv.iter().skip(1).map(String::as_str).chain(parts)).collect();
        let (folder, subcommand) = self.git_invocation(argv).unzip();
        let program = argv.first().and_then(|it| Path::new(it).file_stem());
        let is_shell = program.is_some_and(|name| SHELLS.iter().any(|shell| name == *shell));
        let usage = Use {
            writes: is_shell || subcommand.is_some(),
            names_git: subcommand.is_some() || words.contains(&"git"),
            sees_edits: match subcommand {
                Some(subcommand) => READERS.contains(&subcommand),
                None => !words.contains(&"git") || words.iter().any(|it| READERS.contains(it)),
            },
        };

        let top_of = |path: &Path| found.work_trees().filter(|top| path.starts_with(top)).max();
        let own = top_of(folder.as_ref().unwrap_or(&self.cwd));
        // As in `cargo test --manifest-path app/Cargo.toml`.
        let words: BTreeSet<&str> = words.into_iter().take(MAX_WORDS).collect();
        let named = words.iter().filter_map(|word| real(self.cwd.join(word)));
        let mut tops: BTreeSet<&Path> = named.filter_map(|path| top_of(&path)).chain(own).collect();
        let submodules = (found.work_trees()).filter(|inner| {
            tops.iter().any(|top| inner.starts_with(top)) && inner.join(".git").is_file()
        });
        tops.extend(submodules.collect::<Vec<_>>());

        let (mut opened, mut common_dirs) = (Opened::default(), Vec::new());
        // The command's own comes first, since all worktrees of a repository share one `.git`.
        for top in own
            .into_iter()
            .chain(tops.into_iter().filter(|top| Some(*top) != own))
        {
            let mut open = || {
                let repository = Repository::find(&self.at(top))?;
                if !common_dirs.contains(&repository.common_dir) {
                    let scratch = self.scratch(&repository, &usage, found, plan)?;
                    let is_writable = usage.writes
                        && plan.write.iter().any(|folder| top.starts_with(folder))
                        && (repository.is_outside
                            || self.layout.is_in_writable_folder(&repository.common_dir));
                    scratch.show(&repository, is_writable, plan);
                    common_dirs.push(repository.common_dir);
                    opened.scratches.push(scratch);
                }
                Ok::<_, ExecError>(())
            };
            match open() {
                Err(error) if Some(top) == own && subcommand.is_some() => return Err(error),
                Err(error) => opened.hints.push(Hint { signs: HIDDEN_SIGNS, text: format!(
                    "The history of `{}` is hidden from commands, since checking it for secrets failed: {}",
                    self.layout.shown(top),
                    error.to_string().lines().last().unwrap_or_default()
                ).into() }),
                Ok(()) => {}
            }
        }
        // Only the copies are without their tokens.
        let stores = (found.protected.iter()).filter(|found| found.path.ends_with("objects"));
        let mut git_dirs =
            Vec::from_iter(stores.filter_map(|found| found.path.parent().map(Path::to_owned)));
        git_dirs.extend(found.work_trees().map(|top| top.join(".git")));
        git_dirs.extend(common_dirs.iter().cloned());
        git_dirs.retain(|git_dir| !git_dir.is_symlink());
        git_dirs.sort();
        git_dirs.dedup_by(|inner, outer| inner.starts_with(outer));
        let is_copied = |file: &PathBuf| {
            (common_dirs
                .iter()
                .filter_map(|it| file.strip_prefix(it).ok()))
            .any(|name| name.iter().count() == 1 || scratch::is_copied(name))
        };
        let with_tokens = git_dirs
            .iter()
            .flat_map(|it| settings::with_credentials(it));
        (plan.hidden).extend(with_tokens.filter(|file| !is_copied(file)));
        let any = |has: fn(&Scratch) -> bool| opened.scratches.iter().any(has);
        let hints = [
            any(|it| !it.withheld.is_empty()).then_some(WITHHELD),
            any(|it| !it.skipped.is_empty()).then_some(SKIPPED),
            (plan.hidden.iter().any(|path| path.ends_with("objects"))).then_some(ELSEWHERE),
            Some(UNSIGNED),
        ];
        opened.hints.extend(hints.into_iter().flatten());
        if !CAN_MOUNT && usage.writes {
            opened.variables =
                self.redirect_git(&opened.scratches, subcommand.is_some(), temp, plan)?;
        }

        // The owner's includes, ignore files and hooks, wherever they are kept.
        let mut used = places_used_by_git(own, self.home());
        used.retain(|path| {
            !plan.read.iter().any(|readable| path.starts_with(readable))
                && !self.home().starts_with(path)
                && path.exists()
                && self.layout.protection(path) <= Some(Level::NoWrite)
                && !self.layout.may_be_secret(path)
        });
        plan.read.extend(self.settled(used));
        Ok(opened)
    }

    /// One that is left from an earlier command, if all that it was made from is still the same.
    fn scratch(
        &self,
        repository: &Repository,
        usage: &Use,
        found: &Inventory,
        plan: &Plan,
    ) -> Result<Scratch, ExecError> {
        let (top, objects) = (&repository.top, &repository.objects);
        let is_screened = repository.is_outside || plan.hidden.contains(objects);
        let protected = (found.protected.iter()).filter(|found| found.path.starts_with(top));
        let secrets = found.hidden_below(top);

        let mut source = Fingerprint::new();
        source.add((is_screened, &secrets, &self.policy.config.files.unprotect));
        for found in protected.filter(|it| !it.path.iter().any(|name| name == ".git")) {
            let is_read = found.group.level == Level::Ask && usage.sees_edits;
            source.add((&found.path, is_read));
            let files = is_read.then(|| files_at(&found.path)).flatten();
            files
                .iter()
                .flatten()
                .for_each(|file| source.add_file(file));
        }
        let is_wanted = |name: &Path, kind| kind != Kind::Folder || scratch::is_copied(name);
        let listed = source.add_below(&repository.common_dir, Path::new(""), &is_wanted);
        let source = listed.ok().and_then(|()| source.settled());
        if let Some(idle) = self.scratches.take(top, source) {
            return Ok(idle);
        }

        let packs = objects.join("pack").read_dir().into_iter().flatten();
        let packs = packs.flat_map(|pack| pack?.metadata());
        if !usage.names_git && packs.map(|pack| pack.len()).sum::<u64>() > MAX_PACKED_BYTES {
            return Err(ExecError::Refused("it is over 1 GiB.".to_owned()));
        }
        let git = self.plumbing_in(top)?;
        let tracked = git.tracked(found, &secrets)?;
        let history = is_screened.then(|| History::screen(&git, &tracked, &secrets));
        let history = history.transpose()?.unwrap_or_default();
        let skipped = git.to_skip(&tracked, found, usage.sees_edits)?;
        let mut scratch = Scratch::make(&git, &tracked, history, &secrets, skipped)?;
        scratch.source = source;
        Ok(scratch)
    }

    /// Without mounts, git is told where its scratch folder is. A line may also run git in other
    /// repositories, so it gets a `git` that first looks which one is meant.
    fn redirect_git(
        &self,
        scratches: &[Scratch],
        is_git: bool,
        temp: &Path,
        plan: &mut Plan,
    ) -> Result<Variables, ExecError> {
        let Some(own) = scratches.first() else {
            return Ok(Variables::new());
        };
        if is_git {
            let places = [
                ("GIT_DIR", own.git_dir()),
                ("GIT_WORK_TREE", own.top.clone()),
            ];
            return Ok(places.map(|(name, path)| (name.into(), path.into())).into());
        }
        let folder = temp.join("bin");
        let places: Vec<_> = scratches
            .iter()
            .map(|it| (it.top.clone(), it.git_dir()))
            .collect();
        super::redirect::write(&folder, &self.program("git")?, &places)?;
        (plan.substitutes).push(Substitute::read_only(folder.clone(), folder.clone()));
        let path = std::env::join_paths([folder].into_iter().chain(self.search_path()));
        Ok(vec![("PATH".into(), path.map_err(std::io::Error::other)?)])
    }

    fn at(&self, cwd: &Path) -> Self {
        Self {
            cwd: cwd.to_owned(),
            ..self.clone()
        }
    }

    /// Where git will look for its repository, and its subcommand, if the command is git.
    pub(in crate::exec) fn git_invocation<'a>(
        &self,
        argv: &'a [String],
    ) -> Option<(PathBuf, &'a str)> {
        let (program, mut words) = (argv.first()?, argv.iter().skip(1));
        let mut folder = self.cwd.clone();
        Path::new(program)
            .file_stem()
            .filter(|name| *name == "git")?;
        loop {
            match words.next()?.as_str() {
                "-C" => folder.push(words.next()?),
                "-c" => drop(words.next()),
                // `GIT_DIR` would send these to the wrong place.
                "init" | "clone" if !CAN_MOUNT => return None,
                flag if flag.starts_with('-') => {}
                subcommand => return Some((real(folder)?, subcommand)),
            }
        }
    }

    pub(in crate::exec) fn plumbing_in(&self, top: &Path) -> Result<Plumbing, ExecError> {
        let git = Plumbing::open(self.at(top), self.program("git")?)?;
        if git.repository.top == top {
            Ok(git)
        } else {
            Err(ExecError::Failed("its `.git` is gone.".to_owned()))
        }
    }
}
