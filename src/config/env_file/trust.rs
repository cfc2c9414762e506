//! Which `./.env` files may be obeyed unasked.
//!
//! A confined command runs a client's code and can make any new file in a shared folder. A `.env`
//! that it left there would widen the next start. So the state folder remembers the folders that
//! such commands could write, and the env files that the owner has started with.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use edgeward_common::private;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::config::file::through_link;

#[derive(Clone)]
pub struct EnvTrust {
    file: PathBuf,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Known {
    exposed: BTreeSet<PathBuf>,
    accepted: BTreeSet<PathBuf>,
}

impl EnvTrust {
    pub fn of(state_dir: &Path) -> Self {
        Self {
            file: state_dir.join("env-files.json"),
        }
    }

    /// Whether a command could have made this file, or the link that leads to it.
    pub fn doubts(&self, env_file: &Path) -> bool {
        let known = self.read();
        places_of(env_file).iter().any(|place| {
            !known.accepted.contains(place)
                && known.exposed.iter().any(|folder| place.starts_with(folder))
        })
    }

    /// An instance has started with this file.
    pub fn accept(&self, env_file: &Path) -> io::Result<()> {
        self.change(|known| known.accepted.extend(places_of(env_file)))
    }

    /// The files that no command may change, since they would be obeyed.
    pub fn accepted(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.read()
            .accepted
            .into_iter()
            .filter(|file| file.symlink_metadata().is_ok())
    }

    /// A command that can write these real paths is about to run.
    pub fn expose(&self, folders: &[PathBuf]) -> io::Result<()> {
        self.change(|known| {
            known.exposed.extend(folders.iter().cloned());
            known
                .accepted
                .retain(|file| file.symlink_metadata().is_ok());
        })
    }

    /// A record that can't be read casts doubt on every file.
    fn read(&self) -> Known {
        let doubtful = || Known {
            exposed: [PathBuf::new()].into(),
            ..Known::default()
        };
        match std::fs::read(&self.file) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_else(|_| doubtful()),
            Err(_) if !self.file.exists() => Known::default(),
            Err(_) => doubtful(),
        }
    }

    fn change(&self, change: impl FnOnce(&mut Known)) -> io::Result<()> {
        // Only the one instance writes.
        static WRITER: Mutex<()> = Mutex::new(());
        let _alone = WRITER.lock();
        let before = self.read();
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            Ok(())
        } else {
            private::replace(&self.file, &serde_json::to_vec(&after)?)
        }
    }
}

/// Where the name really is, and where it leads.
fn places_of(file: &Path) -> [PathBuf; 2] {
    let folder = through_link(file.parent().unwrap_or(file));
    [
        folder.join(file.file_name().unwrap_or_default()),
        through_link(file),
    ]
}
