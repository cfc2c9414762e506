//! Opens to a confined command the repositories that it works in. All others' objects stay hidden.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use super::{
    history::History,
    plumbing::Plumbing,
    scratch::{self, Scratch},
    skipping::Paths,
};
use crate::{
    exec::{Context, ExecError, environment::Variables, programs::real},
    platform::sandbox::{CAN_MOUNT, Plan, Substitute},
    workspace::{Inventory, Level},
};

/// A larger history is looked through only for git itself, since it may have to be copied.
const MAX_PACKED_BYTES: u64 = 1 << 30;
const WITHHELD: Hint = Hint {
    signs: &["is empty", "is corrupt", "unable to read"],
    text: Cow::Borrowed(
        "This repository's history holds protected files, such as `.env` or keys. Commands can't read those, and git calls their objects empty or corrupt. Nothing is damaged, and a commit made by then is kept: check `git log`. Work without them, or ask the owner to lift the file with `files.unprotect`.",
    ),
};
const SKIPPED: Hint = Hint {
    signs: &["sparse"],
    text: Cow::Borrowed(
        "git leaves protected files alone, as if they were outside a sparse checkout. `git rm --cached --sparse` untracks one.",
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
        "A command sees the history only of the repository that holds `cwd`, or that an argument names. If git ran in another, nothing is damaged: set `cwd` to it.",
    ),
};

/// For the result of a command whose stderr has one of the signs.
pub struct Hint {
    pub signs: &'static [&'static str],
    pub text: Cow<'static, str>,
}

#[derive(Default)]
pub struct Opened {
    pub scratch: Option<Scratch>,
    pub variables: Variables,
    pub hints: Vec<Hint>,
}

impl Context {
    pub(in crate::exec) fn open_repositories(
        &self,
        argv: &[String],
        found: &Inventory,
        temp: &Path,
        plan: &mut Plan,
    ) -> Result<Opened, ExecError> {
        let top_of = |path: &Path| {
            (found.work_trees())
                .filter(|top| path.starts_with(top))
                .max()
                .map(Path::to_owned)
        };
        let (folder, subcommand) = self.git_invocation(argv).unzip();
        let gits_own = folder.and_then(|folder| top_of(&folder));
        // As in `cargo test --manifest-path app/Cargo.toml`.
        let values = argv
            .iter()
            .skip(1)
            .map(|word| word.rsplit('=').next().unwrap_or(word));
        let named = values.filter_map(|word| real(self.cwd.join(word)));
        let mut tops: Vec<PathBuf> = (named
            .chain([self.cwd.clone()])
            .filter_map(|path| top_of(&path)))
        .chain(gits_own.clone())
        .collect();
        let submodules = (found.work_trees()).filter(|inner| {
            tops.iter().any(|top| inner.starts_with(top)) && inner.join(".git").is_file()
        });
        tops.extend(submodules.map(Path::to_owned).collect::<Vec<_>>());
        tops.sort();
        tops.dedup();
        // Last, since it replaces what the others have put in the plan for the same objects.
        tops.sort_by_key(|top| Some(top) == gits_own.as_ref());

        let mut opened = Opened::default();
        for top in tops {
            let is_gits_own = Some(&top) == gits_own.as_ref();
            match self.open_repository(&top, subcommand.filter(|_| is_gits_own), found, temp, plan, &mut opened) {
                Err(error) if is_gits_own => return Err(error),
                Err(error) => opened.hints.push(Hint { signs: HIDDEN_SIGNS, text: format!(
                    "The history of `{}` is hidden from commands, since checking it for secrets failed: {}",
                    self.layout.shown(&top),
                    error.to_string().lines().last().unwrap_or_default()
                ).into() }),
                Ok(()) => {}
            }
        }
        opened.hints.dedup_by(|one, other| one.text == other.text);
        if plan.hidden.iter().any(|path| path.ends_with("objects")) {
            opened.hints.push(ELSEWHERE);
        }
        Ok(opened)
    }

    /// `subcommand` is given if the command is git, and works on this one.
    fn open_repository(
        &self,
        top: &Path,
        subcommand: Option<&str>,
        found: &Inventory,
        temp: &Path,
        plan: &mut Plan,
        opened: &mut Opened,
    ) -> Result<(), ExecError> {
        let git = self.plumbing_in(top)?;
        let repository = &git.repository;
        let (objects, large_files) = (&repository.objects, repository.common_dir.join("lfs"));
        let packs = objects
            .join("pack")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        if subcommand.is_none()
            && packs
                .flat_map(|pack| pack.metadata())
                .map(|pack| pack.len())
                .sum::<u64>()
                > MAX_PACKED_BYTES
        {
            return Err(ExecError::Refused("it is over 1 GiB.".to_owned()));
        }
        let secrets = found
            .protected
            .iter()
            .filter(|found| found.group.level >= Level::Secret);
        let secrets = secrets.map(|found| &found.path).chain(&found.unreadable);
        let secrets: Vec<&Path> = secrets
            .map(PathBuf::as_path)
            .filter(|path| path.starts_with(top))
            .collect();
        let index = git.index_entries(&repository.git_dir.join("index"))?;
        let history = if plan.hidden.contains(objects)
            || plan
                .substitutes
                .iter()
                .any(|known| known.hidden == *objects)
        {
            History::screen(&git, &index, &secrets)?
        } else {
            History::default()
        };

        plan.hidden.retain(|path| {
            path != objects && (*path != large_files || !history.withheld.is_empty())
        });
        plan.substitutes.retain(|known| known.hidden != *objects);
        (plan.substitutes).extend(
            history
                .copy
                .clone()
                .map(|copy| Substitute::read_only(objects.clone(), copy)),
        );
        opened
            .hints
            .extend((!history.withheld.is_empty()).then_some(WITHHELD));
        if let Some(subcommand) = subcommand {
            let skipped = git.to_skip(&index, found, subcommand)?;
            opened
                .hints
                .extend((!skipped.is_empty()).then_some(SKIPPED));
            let (scratch, variables) =
                Scratch::make(&git, &index, history, &secrets, skipped, plan)?;
            opened.scratch = Some(scratch);
            opened.variables.extend(variables);
            return Ok(());
        }
        // A build that asks git must not hear that the hidden files were changed.
        let hidden = Paths::within(top, secrets).in_index(&index);
        if CAN_MOUNT && !hidden.is_empty() {
            let (real, shown) = (
                repository.git_dir.join("index"),
                tempfile::tempdir_in(temp)?.keep().join("index"),
            );
            scratch::copy(&real, &shown)?;
            git.set_skipped(&shown, &hidden, true)?;
            plan.substitutes.push(Substitute::read_only(real, shown));
        }
        Ok(())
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
        let context = Self {
            cwd: top.to_owned(),
            ..self.clone()
        };
        let git = Plumbing::open(context, self.program("git")?)?;
        if git.repository.top == top {
            Ok(git)
        } else {
            Err(ExecError::Failed("its `.git` is gone.".to_owned()))
        }
    }
}
