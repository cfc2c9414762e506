//! Which shared folders lie on a mounted drive. Without its drive such a folder may still exist,
//! and a write to it would land on the disk underneath.

use std::{
    io,
    path::{Path, PathBuf},
};

use edgeward_common::private;

use super::journal::Digest;
use crate::platform::fs;

/// A file for each such folder, which holds the mount point's path.
pub struct Mounts<'a> {
    pub state_dir: &'a Path,
}

impl Mounts<'_> {
    pub const FOLDER: &'static str = "mounts";

    fn record(&self, real: &Path) -> PathBuf {
        let name = Digest::of_bytes(real.as_os_str().as_encoded_bytes());
        self.state_dir.join(Self::FOLDER).join(name.to_string())
    }

    fn recorded(&self, real: &Path) -> Option<PathBuf> {
        let bytes = std::fs::read(self.record(real)).ok()?;
        Some(fs::name_from_bytes(&bytes).into())
    }

    /// The mount point that a shared folder needs. The first sight of one is recorded.
    pub(super) fn needed_by(&self, real: &Path) -> Option<PathBuf> {
        let recorded = self.recorded(real);
        let now = real.ancestors().find(|folder| fs::is_mount_point(folder));
        let state_dir = dunce::canonicalize(self.state_dir).ok()?;
        // Without the file system that holds the state folder, edgeward does not run at all.
        let is_new = |now: &&Path| {
            !state_dir.starts_with(now) && recorded.as_ref().is_none_or(|was| !was.starts_with(now))
        };
        let Some(now) = now.filter(is_new) else {
            return recorded;
        };
        let saved = private::create_dir(&state_dir.join(Self::FOLDER)).and_then(|()| {
            private::replace(&self.record(real), now.as_os_str().as_encoded_bytes())
        });
        if let Err(error) = saved {
            tracing::warn!("can't record that {} is mounted: {error}", now.display());
        }
        Some(now.to_owned())
    }

    /// The folder above a path, shared now or once, whose drive is not there.
    pub(super) fn unmounted_above<'p>(&self, real: &'p Path) -> Option<&'p Path> {
        real.ancestors().find(|folder| {
            self.recorded(folder)
                .is_some_and(|mount| !fs::is_mount_point(&mount))
        })
    }

    /// From now on the folder is used as it is. Says whether it was waiting for a drive.
    pub fn forget(&self, real: &Path) -> io::Result<bool> {
        let is_waiting = self.unmounted_above(real) == Some(real);
        if is_waiting {
            std::fs::remove_file(self.record(real))?;
        }
        Ok(is_waiting)
    }
}
