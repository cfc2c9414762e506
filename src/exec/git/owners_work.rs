//! Tells what the owner's own git has put in a work tree while a command ran.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;

use super::skipping::files_at;
use crate::exec::Context;

/// When a command's git last changed a real `.git`.
pub(super) static LAST_TAKE_OVER: Mutex<SystemTime> = Mutex::new(SystemTime::UNIX_EPOCH);

impl Context {
    /// `is_guarded` says whether the command could not write a `.git`.
    pub(in crate::exec) fn is_owners_checkout(
        &self,
        path: &Path,
        since: SystemTime,
        is_guarded: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let judge = || {
            let top = path
                .ancestors()
                .skip(1)
                .find(|above| above.join(".git").exists())?;
            let dot_git = top.join(".git");
            // As `git worktree add` makes it. Only the guarded `.git` says what git runs there.
            if path == dot_git && names_guarded_work_tree(path, is_guarded) {
                return Some(true);
            }
            if !is_guarded(&dot_git) && !is_registered(&dot_git, is_guarded) {
                return None;
            }
            if path == dot_git {
                return Some(true);
            }
            let git = self.plumbing_in(top).ok()?;
            let moved = git
                .repository
                .git_dir
                .join("logs/HEAD")
                .metadata()
                .ok()?
                .modified()
                .ok()?;
            if moved < since || *LAST_TAKE_OVER.lock() >= since {
                return None;
            }
            let files = files_at(path).filter(|files| !files.is_empty())?;
            let blobs = git.blobs(&files).ok()?;
            let mut as_tracked = 0;
            git.for_each_entry(&git.repository.git_dir.join("index"), |entry| {
                let blob = blobs.get(&top.join(entry.path));
                as_tracked += usize::from(blob.is_some_and(|id| id == entry.id));
                Ok(())
            })
            .ok()?;
            Some(as_tracked == files.len())
        };
        judge().unwrap_or(false)
    }
}

/// The path in a `.git` or `gitdir` file.
pub(super) fn named_in(file: &Path) -> Option<PathBuf> {
    let is_small = file
        .symlink_metadata()
        .is_ok_and(|found| found.is_file() && found.len() < 8192);
    let text = is_small.then(|| std::fs::read_to_string(file).ok())??;
    let path = text.strip_prefix("gitdir: ").unwrap_or(&text);
    Some(file.parent()?.join(path.trim_end_matches(['\n', '\r'])))
}

pub(super) fn leads_to(file: &Path) -> Option<PathBuf> {
    dunce::canonicalize(named_in(file)?).ok()
}

fn names_guarded_work_tree(dot_git: &Path, is_guarded: &dyn Fn(&Path) -> bool) -> bool {
    named_in(dot_git).is_some_and(|git_dir| {
        let folder = git_dir.file_name().and(git_dir.parent());
        (folder.filter(|folder| folder.ends_with(".git/worktrees")))
            .and_then(Path::parent)
            .is_some_and(|common| common.is_dir() && is_guarded(common))
    })
}

/// Whether a guarded repository knows this `.git` file as one of its worktrees.
pub(super) fn is_registered(dot_git: &Path, is_guarded: &dyn Fn(&Path) -> bool) -> bool {
    leads_to(dot_git).is_some_and(|git_dir| {
        git_dir
            .ancestors()
            .any(|above| above.ends_with(".git") && is_guarded(above))
            && leads_to(&git_dir.join("gitdir")).as_deref() == Some(dot_git)
    })
}
