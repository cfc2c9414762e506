//! The `.git` that an added `git` writes: a copy, which borrows the real objects read-only.
//! [`super::take_over`] then moves what is harmless into the real one.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    harmless,
    history::History,
    index::Entry,
    plumbing::Plumbing,
    skipping::{self, Paths},
};
use crate::{
    exec::{ExecError, confine::temp_folder, environment::Variables},
    platform::{
        fs,
        sandbox::{CAN_MOUNT, Plan, Substitute},
    },
    workspace::journal::Digest,
};

/// Holds the real `objects` and `lfs`, side by side as Git LFS expects them.
pub(super) const BORROWED: &str = "borrowed";

#[derive(Serialize, Deserialize)]
pub struct Scratch {
    pub top: PathBuf,
    pub(super) folder: PathBuf,
    /// Each file as the command found it.
    pub(super) before: Vec<(OsString, Digest)>,
    /// Of what the real index held. Its bytes change whenever an editor runs `git status`.
    pub(super) staged: Digest,
    pub(super) hidden: Paths,
    /// What git is told to leave alone, and what it did already.
    pub(super) skipped: Paths,
    pub(super) skipped_by_owner: Paths,
    pub(super) withheld: BTreeSet<String>,
}

impl Scratch {
    /// Changes the plan so that git finds it, and gives the variables that it needs besides.
    pub fn make(
        git: &Plumbing,
        index: &[Entry],
        history: History,
        secrets: &[&Path],
        skipped: Paths,
        plan: &mut Plan,
    ) -> Result<(Self, Variables), ExecError> {
        let repository = &git.repository;
        let (temp, folder) = temp_folder(".edgeward-")?;
        let common = &repository.common_dir;
        let git_dir = folder.join(repository.own_part()?);
        let writable = (plan.write.iter()).any(|folder| repository.top.starts_with(folder))
            && git.context.layout.is_in_writable_folder(common);
        let mut lend = |name: &Path, real: PathBuf| {
            if CAN_MOUNT {
                plan.substitutes
                    .push(Substitute::read_only(common.join(name), real));
                std::fs::create_dir_all(folder.join(name))
            } else {
                fs::link_in(&fs::open_dir(&folder)?, name.as_os_str(), &real, true)
            }
        };

        std::fs::create_dir(folder.join(BORROWED))?;
        let objects = history.copy.unwrap_or_else(|| repository.objects.clone());
        lend(&Path::new(BORROWED).join("objects"), objects.clone())?;
        for entry in common.read_dir()? {
            let name = PathBuf::from(entry?.file_name());
            let real = common.join(&name);
            let is_copied =
                harmless::is_work_state(&name) || name == *"info" || name == *"worktrees";
            if name == *"lfs" && history.withheld.is_empty() {
                lend(&Path::new(BORROWED).join(name), real)?;
            } else if secrets.contains(&&*real) || name == *"objects" {
                continue;
            } else if real.is_dir() && !is_copied {
                lend(&name, dunce::canonicalize(real)?)?;
            } else {
                copy(&real, &folder.join(name))?;
            }
        }
        for made in ["objects/info", "objects/pack", "info"] {
            std::fs::create_dir_all(folder.join(made))?;
        }
        let alternates = format!("../{BORROWED}/objects\n");
        std::fs::write(folder.join("objects/info/alternates"), alternates)?;

        let top = &repository.top;
        let by_owner: Vec<_> = (index.iter().filter(|entry| entry.state == b'S'))
            .map(|entry| top.join(&entry.path))
            .collect();
        let skipped_by_owner = Paths::within(top, by_owner.iter().map(PathBuf::as_path));
        skipped.append_to(&folder.join("info/exclude"), "*.held", "")?;
        // Upkeep is for the owner's git, on the real repository.
        let mut settings = vec![("gc.auto", "0"), ("maintenance.auto", "false")];
        if !skipped.is_empty() {
            let patterns = git_dir.join("info/sparse-checkout");
            if git
                .command(["config", "--bool", "core.sparseCheckout"])
                .text()
                .is_ok_and(|on| on.trim() == "true")
            {
                skipped.append_to(&patterns, "", "!")?;
            } else {
                let _ = std::fs::remove_file(&patterns);
                skipped.append_to(&patterns, "/*", "!")?;
                skipped_by_owner.append_to(&patterns, "", "!")?;
            }
            git.set_skipped(&git_dir.join("index"), &skipped.in_index(index), true)?;
            settings.extend(skipping::SETTINGS);
        }

        let mut variables = Variables::new();
        if CAN_MOUNT {
            plan.frozen.retain(|path| path != common);
            let (old_objects, old_lfs) = (&repository.objects, common.join("lfs"));
            plan.hidden
                .retain(|path| path != old_objects && *path != old_lfs);
            plan.substitutes
                .retain(|other| other.hidden != *old_objects);
        } else {
            variables.push(("GIT_DIR".into(), git_dir.into()));
            variables.push(("GIT_WORK_TREE".into(), repository.top.clone().into()));
        }
        plan.substitutes.push(Substitute {
            hidden: if CAN_MOUNT { common } else { &folder }.clone(),
            shown: folder.clone(),
            writable,
        });
        variables.push(("GIT_CONFIG_COUNT".into(), settings.len().to_string().into()));
        for (number, (key, value)) in settings.into_iter().enumerate() {
            variables.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
            variables.push((format!("GIT_CONFIG_VALUE_{number}").into(), value.into()));
        }
        let before = digests(&folder)?.into_iter();
        let scratch = Self {
            top: repository.top.clone(),
            before: before.map(|(name, digest)| (name.into(), digest)).collect(),
            staged: digest_of(index),
            hidden: Paths::within(top, secrets.iter().copied()),
            skipped,
            skipped_by_owner,
            withheld: history.withheld,
            folder,
        };
        let _ = temp.keep();
        Ok((scratch, variables))
    }
}

/// Keeps each file's time, by which git tells whether to trust its index.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let found = match from.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    if found.is_dir() && !from.is_symlink() {
        std::fs::create_dir(to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(name))?;
        }
    } else if found.is_file() {
        let (mut source, mut copy) = (File::open(from)?, File::create_new(to)?);
        io::copy(&mut source, &mut copy)?;
        copy.set_modified(found.modified()?)?;
    }
    Ok(())
}

/// Of each file in a scratch folder, apart from the objects.
pub(super) fn digests(folder: &Path) -> io::Result<Vec<(PathBuf, Digest)>> {
    let is_wanted = |name: &Path| {
        !["objects", "lfs", BORROWED]
            .iter()
            .any(|store| name == *store)
    };
    let names = files_below(folder, is_wanted)?.into_iter();
    names
        .map(|name| Digest::of(File::open(folder.join(&name))?).map(|digest| (name, digest)))
        .collect()
}

/// The ordinary files, from `folder`. Links are not followed.
pub(super) fn files_below(
    folder: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut waiting) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(below) = waiting.pop() {
        fs::list(&fs::open_dir(&folder.join(&below))?, |name, kind| {
            let name = below.join(name);
            match kind {
                fs::Kind::Folder if is_wanted(&name) => waiting.push(name),
                fs::Kind::File if is_wanted(&name) => files.push(name),
                _ => {}
            }
        })?;
    }
    files.sort();
    Ok(files)
}

pub(super) fn digest_of(index: &[Entry]) -> Digest {
    let parts = index.iter().flat_map(|entry| {
        let path = entry.path.as_os_str().as_encoded_bytes();
        [
            entry.mode.as_bytes(),
            entry.id.as_bytes(),
            std::slice::from_ref(&entry.state),
            path,
            b"\0",
        ]
    });
    Digest::of_bytes(&parts.collect::<Vec<_>>().concat())
}
