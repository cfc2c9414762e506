//! Scratch `.git` folders that no command has touched. Making one takes several runs of git, so the
//! next command gets the same one if the real repository is still as it was.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use edgeward_common::private;
use parking_lot::Mutex;

use super::Scratch;
use crate::platform::fs::{self, Kind, Status};

/// In the caches' folder.
pub(super) const FOLDER: &str = "git";
const MAX_IDLE: usize = 64;

#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Vec<Scratch>>>);

impl Pool {
    pub(super) fn take(&self, top: &Path, source: Option<u64>) -> Option<Scratch> {
        let mut idle = self.0.lock();
        let fits = |it: &Scratch| it.top == top && it.source == source && it.folder.is_dir();
        let place = idle.iter().position(fits).filter(|_| source.is_some())?;
        Some(idle.remove(place))
    }

    pub(super) fn put(&self, scratch: Scratch) {
        let mut idle = self.0.lock();
        let mut leaving: Vec<_> = idle.extract_if(.., |it| it.top == scratch.top).collect();
        if idle.len() >= MAX_IDLE {
            leaving.push(idle.remove(0));
        }
        match scratch.source {
            Some(_) => idle.push(scratch),
            None => leaving.push(scratch),
        }
        drop(idle);
        for scratch in leaving {
            let _ = private::remove(&scratch.folder);
        }
    }

    /// Those that the last instance left.
    pub fn leftovers(caches: &Path) -> Vec<PathBuf> {
        let folders = caches.join(FOLDER).read_dir().into_iter().flatten();
        folders.flatten().map(|entry| entry.path()).collect()
    }
}

/// Differs once anything that was added differs. It reads no file.
pub(super) struct Fingerprint {
    hasher: DefaultHasher,
    started: SystemTime,
    is_settled: bool,
}

impl Fingerprint {
    pub fn new() -> Self {
        Self {
            hasher: DefaultHasher::new(),
            started: SystemTime::now(),
            is_settled: true,
        }
    }

    pub fn add(&mut self, value: impl Hash) {
        value.hash(&mut self.hasher);
    }

    pub fn add_file(&mut self, real: &Path) {
        let stamp = fs::stamp_of_entry(real);
        self.is_settled &= stamp.is_none_or(|stamp| stamp.has_settled(self.started));
        self.add((real, stamp));
    }

    /// Of what is not `wanted`, only the name counts. A folder's time never does, since every lock
    /// that git takes changes it.
    pub fn add_below(
        &mut self,
        top: &Path,
        below: &Path,
        is_wanted: &dyn Fn(&Path, Kind) -> bool,
    ) -> io::Result<()> {
        const MAX_DEPTH: usize = 64;
        let (dir, mut entries) = (fs::open_dir(&top.join(below))?, Vec::new());
        fs::list(&dir, |name, kind| entries.push((name.to_owned(), kind)))?;
        entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        for (name, kind) in entries {
            let path = below.join(&name);
            self.add((&path, kind));
            if !is_wanted(&path, kind) {
                continue;
            }
            let status = Status::of((&dir, &name))?;
            if kind != Kind::Folder {
                self.is_settled &= status.has_settled(self.started);
                self.add(status);
            } else if path.iter().count() < MAX_DEPTH {
                self.add(status.mode);
                self.add_below(top, &path, is_wanted)?;
            } else {
                return Err(io::ErrorKind::InvalidFilename.into());
            }
        }
        Ok(())
    }

    pub fn finish(&self) -> u64 {
        self.hasher.finish()
    }

    /// None if a file is so new that its next change could go unseen.
    pub fn settled(&self) -> Option<u64> {
        self.is_settled.then(|| self.finish())
    }
}
