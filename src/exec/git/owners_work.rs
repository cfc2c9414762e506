//! Tells what the owner's own git has put in a work tree while a command ran.

use std::{path::Path, time::SystemTime};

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
            let index = git
                .index_entries(&git.repository.git_dir.join("index"))
                .ok()?;
            let as_tracked = index
                .iter()
                .filter(|entry| blobs.get(&top.join(&entry.path)) == Some(&entry.id));
            Some(as_tracked.count() == files.len())
        };
        judge().unwrap_or(false)
    }
}

/// Whether a guarded repository knows this `.git` file as one of its worktrees.
fn is_registered(dot_git: &Path, is_guarded: &dyn Fn(&Path) -> bool) -> bool {
    let leads_to = |file: &Path| {
        let is_small = file
            .symlink_metadata()
            .is_ok_and(|found| found.is_file() && found.len() < 8192);
        let text = is_small.then(|| std::fs::read_to_string(file).ok())??;
        let path = text.trim_start_matches("gitdir:").trim();
        dunce::canonicalize(file.parent()?.join(path)).ok()
    };
    leads_to(dot_git).is_some_and(|git_dir| {
        git_dir
            .ancestors()
            .any(|above| above.ends_with(".git") && is_guarded(above))
            && leads_to(&git_dir.join("gitdir")).as_deref() == Some(dot_git)
    })
}
