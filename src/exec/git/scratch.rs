//! The `.git` that a command sees: a copy, which borrows the real objects read-only.
//! [`super::take_over`] then moves what is harmless into the real one.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use edgeward_common::private;
use serde::{Deserialize, Serialize};

use super::{
    harmless,
    history::History,
    index::Tracked,
    plumbing::Plumbing,
    pool::{self, Fingerprint},
    repository::Repository,
    settings,
    skipping::{self, Paths},
};
use crate::{
    exec::ExecError,
    platform::{
        fs::{self, Kind},
        sandbox::{CAN_MOUNT, Plan, Substitute},
    },
    workspace::{git_index, journal::Digest},
};

/// Holds the real `objects` and `lfs`, side by side as Git LFS expects them.
pub(super) const BORROWED: &str = "borrowed";

#[derive(Clone, Serialize, Deserialize)]
pub struct Scratch {
    pub top: PathBuf,
    pub(super) folder: PathBuf,
    /// Where this work tree's own files are in it.
    pub(super) own: PathBuf,
    /// The fingerprint of all that it was made from, if that had settled.
    pub(super) source: Option<u64>,
    /// Its own fingerprint, and that of its index.
    pub(super) as_made: Option<[u64; 2]>,
    /// edgeward was killed, perhaps while it took this over.
    #[serde(skip)]
    pub(super) is_recovered: bool,
    lent: Vec<Substitute>,
    /// The objects that commands see, where those are not the repository's own.
    pub(super) screened: Option<PathBuf>,
    /// Each file as the command found it.
    pub(super) before: Vec<(OsString, Digest)>,
    pub(super) config: String,
    /// Of the real index, which lacks the flags for `skipped`.
    pub(super) staged: Option<Digest>,
    pub(super) hidden: Paths,
    /// What git is told to leave alone, and what it did already.
    pub(super) skipped: Paths,
    pub(super) skipped_by_owner: Paths,
    pub(super) withheld: BTreeSet<String>,
}

/// The other folders of a `.git` are lent.
pub(super) fn is_copied(name: &Path) -> bool {
    harmless::is_work_state(name) || name.starts_with("info") || name.starts_with("worktrees")
}

impl Scratch {
    pub(super) fn make(
        git: &Plumbing,
        tracked: &Tracked,
        history: History,
        secrets: &[&Path],
        skipped: Paths,
    ) -> Result<Self, ExecError> {
        let repository = &git.repository;
        let (top, common) = (&repository.top, &repository.common_dir);
        let all = git.context.caches.join(pool::FOLDER);
        private::create_dir(&all)?;
        let temp = tempfile::tempdir_in(all)?;
        let (folder, own) = (temp.path(), repository.own_part()?);
        let (git_dir, mut lent) = (folder.join(&own), Vec::new());
        let mut lend = |name: &Path, real: PathBuf| {
            if CAN_MOUNT {
                lent.push(Substitute::read_only(common.join(name), real));
                std::fs::create_dir_all(folder.join(name))
            } else {
                fs::link_in(&fs::open_dir(folder)?, name.as_os_str(), &real, true)
            }
        };

        std::fs::create_dir(folder.join(BORROWED))?;
        let objects = history.copy.as_ref().unwrap_or(&repository.objects);
        lend(&Path::new(BORROWED).join("objects"), objects.clone())?;
        for entry in common.read_dir()? {
            let name = PathBuf::from(entry?.file_name());
            let real = common.join(&name);
            if name == *"lfs" && history.withheld.is_empty() {
                lend(&Path::new(BORROWED).join(name), real)?;
            } else if secrets.contains(&&*real) || name == *"objects" || name == *"lfs" {
                continue;
            } else if real.is_dir() && !is_copied(&name) {
                lend(&name, dunce::canonicalize(real)?)?;
            } else {
                copy(&real, &folder.join(name))?;
            }
        }
        // Without mounts, what is lent is a link, which this does not follow.
        for file in settings::with_credentials(folder) {
            std::fs::write(&file, settings::for_sandbox(&std::fs::read(&file)?, &[]))?;
        }
        for made in ["objects/info", "objects/pack", "info"] {
            std::fs::create_dir_all(folder.join(made))?;
        }
        let alternates = format!("../{BORROWED}/objects\n");
        std::fs::write(folder.join("objects/info/alternates"), alternates)?;
        let staged = digest(&git_dir.join("index"))?;

        let skipped_by_owner = Paths::within(top, tracked.skipped.iter().map(PathBuf::as_path));
        skipped.append_to(&folder.join("info/exclude"), "*.held", "")?;
        // Upkeep is for the owner's git, on the real repository.
        let mut added = vec![("gc.auto", "0"), ("maintenance.auto", "false")];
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
            git.set_skipped(
                &git_dir.join("index"),
                &skipped.in_index(top, tracked),
                true,
            )?;
            added.extend(skipping::SETTINGS);
        }
        let config = std::fs::read(folder.join("config")).unwrap_or_default();
        let config = settings::for_sandbox(&config, &added);
        std::fs::write(folder.join("config"), &config)?;

        let before = digests(folder)?.into_iter();
        let mut scratch = Self {
            top: top.clone(),
            own,
            source: None,
            as_made: None,
            is_recovered: false,
            lent,
            screened: history.copy,
            before: before.map(|(name, digest)| (name.into(), digest)).collect(),
            config: hex::encode(config),
            staged,
            hidden: Paths::within(top, secrets.iter().copied()),
            skipped,
            skipped_by_owner,
            withheld: history.withheld,
            folder: temp.keep(),
        };
        scratch.as_made = scratch.fingerprints();
        Ok(scratch)
    }

    /// Changes the plan so that git finds it. Without mounts, git must also be told [`Self::git_dir`].
    pub(super) fn show(&self, repository: &Repository, writable: bool, plan: &mut Plan) {
        let (common, objects) = (&repository.common_dir, &repository.objects);
        let large_files = common.join("lfs");
        let is_open = |path: &PathBuf| {
            path == objects || *path == large_files && (CAN_MOUNT || self.withheld.is_empty())
        };
        plan.hidden.retain(|path| !is_open(path));
        plan.read
            .extend(repository.is_outside.then(|| common.clone()));
        if CAN_MOUNT {
            plan.frozen.retain(|path| path != common);
        } else if let Some(screened) = &self.screened {
            (plan.substitutes).push(Substitute::read_only(objects.clone(), screened.clone()));
        }
        plan.substitutes.extend(self.lent.iter().cloned());
        plan.substitutes.push(Substitute {
            hidden: if CAN_MOUNT { common } else { &self.folder }.clone(),
            shown: self.folder.clone(),
            writable,
        });
    }

    pub(super) fn git_dir(&self) -> PathBuf {
        self.folder.join(&self.own)
    }

    fn fingerprints(&self) -> Option<[u64; 2]> {
        let (index, mut all, mut of_index) = (
            self.own.join("index"),
            Fingerprint::new(),
            Fingerprint::new(),
        );
        let is_wanted = |name: &Path, _: Kind| name != index;
        all.add_below(&self.folder, Path::new(""), &is_wanted)
            .ok()?;
        of_index.add_file(&self.folder.join(index));
        Some([all.finish(), of_index.finish()])
    }

    /// Whether the command left it as it was made. `git status` may have refreshed its index.
    pub(super) fn is_untouched(&mut self) -> bool {
        let Some(([all, of_index], now)) = self.as_made.zip(self.fingerprints()) else {
            return false;
        };
        let index = self.own.join("index");
        let has_same_entries = || {
            let before = self.before.iter().find(|(name, _)| index == *name);
            digest(&self.folder.join(&index)).ok().flatten().as_ref() == before.map(|it| &it.1)
        };
        let is_untouched = all == now[0] && (of_index == now[1] || has_same_entries());
        self.as_made = is_untouched.then_some(now);
        is_untouched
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
        .filter_map(|name| {
            let found = digest(&folder.join(&name));
            found.map(|found| Some(name).zip(found)).transpose()
        })
        .collect()
}

/// For an index, of what it has staged. `None` unless it is an ordinary file.
pub(super) fn digest(file: &Path) -> io::Result<Option<Digest>> {
    if !file.is_file() {
        return Ok(None);
    }
    Ok(Some(if file.ends_with("index") {
        git_index::staged(|| File::open(file))?
    } else {
        Digest::of(File::open(file)?)?
    }))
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
