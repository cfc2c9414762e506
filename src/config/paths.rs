//! The home folder, the state folder, and paths as people type them.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use edgeward_common::{home::expand_home, private};
use serde::{Deserialize, Deserializer, de::Error};

use super::file::{self, through_link};

const DEFAULT_STATE_DIR: &str = ".edgeward";
/// Says that `~/edgeward` was empty when edgeward first shared it.
const DEFAULT_FOLDER_CLAIM: &str = "default-folder";
/// Says that the owner has saved folders of their own, so that removing the last one shares nothing.
const FOLDERS_CHOSEN: &str = "folders-chosen";
/// Marks a folder as edgeward's own.
pub const MARKER: &str = ".edgeward-state";

#[derive(Clone, Debug)]
pub struct Places {
    pub home: PathBuf,
    pub state_dir: PathBuf,
}

impl Places {
    /// Of an account that does not set `EDGEWARD_HOME`.
    pub fn default_for(home: PathBuf) -> Self {
        let state_dir = home.join(DEFAULT_STATE_DIR);
        Self { home, state_dir }
    }

    /// From the real environment only: a `.env` file must not be able to move the state.
    pub fn from_environment() -> anyhow::Result<Self> {
        let home = std::env::home_dir().context("there is no home folder; set HOME")?;
        let state_dir = match std::env::var_os("EDGEWARD_HOME").filter(|dir| !dir.is_empty()) {
            Some(dir) => std::path::absolute(expand_home(Path::new(&dir), &home))?,
            None => home.join(DEFAULT_STATE_DIR),
        };
        Ok(Self { home, state_dir })
    }

    pub fn has_default_state_dir(&self) -> bool {
        self.state_dir == self.home.join(DEFAULT_STATE_DIR)
    }

    pub fn config_file(&self) -> PathBuf {
        self.state_dir.join(file::FILE_NAME)
    }

    pub fn create_state_dir(&self) -> anyhow::Result<()> {
        let marker = self.state_dir.join(MARKER);
        if marker.exists() {
            return Ok(());
        }
        if self.home.starts_with(&self.state_dir) {
            bail!(
                "EDGEWARD_HOME is {}, which holds your home folder; give edgeward a folder of its own",
                self.state_dir.display()
            );
        }
        // The marker lets `uninstall --purge` delete in it.
        if !self.has_default_state_dir() && holds_other_things(&self.state_dir) {
            bail!(
                "EDGEWARD_HOME is {}, which holds other files; give edgeward a folder of its own",
                self.state_dir.display()
            );
        }
        private::create_dir(&self.state_dir)
            .and_then(|()| private::restrict_dir(&self.state_dir))
            .and_then(|()| private::open(&marker).map(drop))
            .with_context(|| {
                format!(
                    "can't make the state folder {}; set EDGEWARD_HOME to a folder that you can write",
                    self.state_dir.display()
                )
            })
    }

    /// `~/edgeward`, unless it holds files that the owner never chose to share, such as a checkout
    /// of this program, or the owner has chosen folders.
    pub fn default_folder(&self) -> Option<PathBuf> {
        let folder = self.home.join("edgeward");
        let is_empty = || {
            std::fs::read_dir(&folder)
                .map_or(!folder.exists(), |mut entries| entries.next().is_none())
        };
        let has = |marker| self.state_dir.join(marker).exists();
        (!has(FOLDERS_CHOSEN) && (has(DEFAULT_FOLDER_CLAIM) || is_empty())).then_some(folder)
    }

    /// Makes the default folder, which stays shared when files arrive in it.
    pub fn claim_default_folder(&self) -> anyhow::Result<()> {
        let Some(folder) = self.default_folder() else {
            return Ok(());
        };
        std::fs::create_dir_all(&folder)
            .and_then(|()| private::open(&self.state_dir.join(DEFAULT_FOLDER_CLAIM)).map(drop))
            .with_context(|| {
                format!(
                    "can't make {}; share a folder with --root DIR",
                    folder.display()
                )
            })
    }

    /// Once the owner has chosen folders, the default one is shared only if they say so.
    pub fn release_default_folder(&self) {
        let _ = private::open(&self.state_dir.join(FOLDERS_CHOSEN));
        let _ = std::fs::remove_file(self.state_dir.join(DEFAULT_FOLDER_CLAIM));
    }

    /// Where a saved path leads.
    pub fn real(&self, saved: &Path) -> PathBuf {
        through_link(&expand_home(saved, &self.home))
    }

    /// A path from a flag or variable, made absolute against the working folder.
    pub fn absolute(&self, typed: &Path) -> PathBuf {
        let path = expand_home(typed, &self.home);
        std::path::absolute(&path).map_or(path, |absolute| absolute.components().collect())
    }
}

/// Whether a folder with no marker has more than settings, or what a new disk comes with.
fn holds_other_things(folder: &Path) -> bool {
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| !["config.toml", "lost+found"].map(Into::into).contains(&entry.file_name()))
        // Looked at last: a launch at the same moment makes the marker before all else.
        && !folder.join(MARKER).exists()
}

/// Why this can't be shared, as the end of a sentence about it.
pub fn unshareable(folder: &Path) -> Option<&'static str> {
    match folder.metadata() {
        Ok(found) if found.is_dir() => None,
        Ok(_) => Some("is not a folder; correct the path"),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Some(
            "is closed to the account that runs edgeward; check the modes of the folders above it",
        ),
        Err(_) => Some("does not exist; make the folder or correct the path"),
    }
}

/// A saved path must mean the same wherever edgeward is started.
pub(super) fn anchored<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    let path = PathBuf::deserialize(deserializer)?;
    if path.is_absolute() || expand_home(&path, Path::new("")) != path {
        Ok(path)
    } else {
        Err(D::Error::custom(
            "this path is relative; write it from the root, or from ~",
        ))
    }
}
