//! The shared folders.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Table};
use ts_rs::TS;

use super::{
    Action, Level, Owner,
    settings::widening::{remove_from_config, share_around},
    usage,
};
use crate::{
    config::{
        SavedFolder, expand_home,
        file::{self, through_link},
        unshareable,
    },
    workspace::{FolderInfo, Mounts},
};

#[derive(Serialize, Deserialize, TS)]
pub struct Folders {
    pub folders: Vec<Shared>,
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "Folder")]
pub struct Shared {
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    pub read_only: bool,
    pub available: bool,
    pub source: FolderSource,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FolderSource {
    #[strum(serialize = "--root or MCP_DATA_DIR")]
    Launch,
    Saved,
    Default,
}

/// A `--root` need not be UTF-8, and must not take `status` down.
fn as_text<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&path.display())
}

fn same(owner: &Owner, one: &Path, other: &Path) -> bool {
    let places = &owner.app.settings.places;
    places.real(one) == places.real(other)
}

fn is_launched(owner: &Owner, path: &Path) -> bool {
    let roots = &owner.app.settings.roots;
    roots.iter().any(|root| same(owner, root, path))
}

pub(super) fn list(owner: &Owner) -> Folders {
    let policy = owner.app.policy.current();
    let shared = |folder: FolderInfo| Shared {
        source: if is_launched(owner, &folder.path) {
            FolderSource::Launch
        } else if policy.config.folders.is_empty() {
            FolderSource::Default
        } else {
            FolderSource::Saved
        },
        path: folder.path,
        read_only: folder.read_only,
        available: folder.available,
    };
    let folders = policy.workspace.folders().into_iter().map(shared).collect();
    Folders { folders }
}

pub(super) fn existing_folder(owner: &Owner, typed: &Path) -> anyhow::Result<PathBuf> {
    let path = expand_home(typed, &owner.app.settings.places.home);
    if !path.is_absolute() {
        return Err(usage(format!(
            "{} is relative; write it from the root, or from ~",
            path.display()
        )));
    }
    if let Some(why) = unshareable(&path) {
        return Err(usage(format!("{} {why}", path.display())));
    }
    // A saved `..` would stop working when the folder that it passes through is gone.
    let climbs = path.components().any(|part| part == Component::ParentDir);
    Ok(if climbs { through_link(&path) } else { path })
}

#[derive(Serialize, Deserialize)]
pub struct ListFolders {}

impl Action for ListFolders {
    const NAME: &'static str = "folders.list";
    type Output = Folders;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Folders> {
        Ok(list(owner))
    }
}

/// Adding a folder again sets whether it is read-only.
#[derive(Clone, Serialize, Deserialize)]
pub struct AddFolder {
    pub path: PathBuf,
    #[serde(default)]
    pub read_only: bool,
}

impl AddFolder {
    pub(super) fn widening(&self, owner: &Owner) -> anyhow::Result<Option<String>> {
        let path = existing_folder(owner, &self.path)?;
        let is_opened =
            !self.read_only && around(owner, &path).is_some_and(|(_, read_only)| read_only);
        Ok(is_opened.then(|| {
            format!(
                "{} is read-only now. This lets clients change and delete its files.",
                path.display()
            )
        }))
    }
}

fn around(owner: &Owner, path: &Path) -> Option<(PathBuf, bool)> {
    let (settings, policy) = (&owner.app.settings, owner.app.policy.current());
    share_around(owner, &policy.config, &settings.places.real(path))
}

impl Action for AddFolder {
    const NAME: &'static str = "folders.add";
    type Output = Folders;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        let access = if self.read_only { " (read-only)" } else { "" };
        Some(format!("{}{access}", self.path.display()))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Folders> {
        let path = existing_folder(owner, &self.path)?;
        if through_link(&path).starts_with(through_link(&owner.app.settings.places.state_dir)) {
            return Err(usage(
                "edgeward's state folder is never shared; pick another folder",
            ));
        }
        let folder = SavedFolder {
            path,
            read_only: self.read_only,
            until_writable: false,
        };
        owner
            .app
            .policy
            .edit(|document| save(owner, document, &folder))?;
        owner.app.settings.places.release_default_folder();
        Ok(list(owner))
    }
}

fn save(owner: &Owner, document: &mut DocumentMut, folder: &SavedFolder) -> anyhow::Result<()> {
    let folders = file::tables(document, "folders")?;
    let known = folders
        .iter()
        .position(|saved| names(owner, saved, &folder.path));
    match known.and_then(|index| folders.get_mut(index)) {
        Some(saved) => {
            file::set_in(saved, "read_only", folder.read_only.into());
            if !folder.until_writable {
                saved.remove("until_writable");
            }
        }
        None => folders.push(file::table_of(folder)?),
    }
    Ok(())
}

/// Makes a shared folder read-only, or writable again. Unlike adding it, this does not leave a
/// launch's folder shared for good.
#[derive(Serialize, Deserialize)]
pub struct SetFolderAccess(AddFolder);

impl Action for SetFolderAccess {
    const NAME: &'static str = "folders.access";
    type Output = Folders;

    fn level(&self, _: &Owner) -> Level {
        let AddFolder { path: _, read_only } = self.0;
        if read_only {
            Level::SignedIn
        } else {
            Level::Machine
        }
    }

    fn change(&self) -> Option<String> {
        self.0.change()
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Folders> {
        let AddFolder { path, read_only } = self.0;
        let mut shared = list(owner).folders.into_iter();
        let now = shared.find(|shared| same(owner, &shared.path, &path));
        let now = now.with_context(|| format!("{} is no longer shared", path.display()))?;
        if now.read_only == read_only {
            return Ok(list(owner));
        }
        let until_writable = now.source == FolderSource::Launch;
        owner.app.policy.edit(|document| {
            let is_lifted = |saved: &Table| {
                until_writable
                    && !read_only
                    && saved.contains_key("until_writable")
                    && names(owner, saved, &path)
            };
            if file::remove_tables(document, "folders", is_lifted)? {
                return Ok(());
            }
            save(
                owner,
                document,
                &SavedFolder {
                    path,
                    read_only,
                    until_writable,
                },
            )
        })?;
        Ok(list(owner))
    }
}

fn names(owner: &Owner, saved: &Table, path: &Path) -> bool {
    let saved = saved.get("path").and_then(|saved| saved.as_str());
    saved.is_some_and(|saved| same(owner, Path::new(saved), path))
}

#[derive(Serialize, Deserialize)]
pub struct RemoveFolder {
    pub path: PathBuf,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Removed {
    #[serde(flatten)]
    pub left: Folders,
    /// The shared folder that holds the removed one, through which clients still reach it.
    pub still_inside: Option<String>,
}

impl Action for RemoveFolder {
    const NAME: &'static str = "folders.remove";
    type Output = Removed;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.path.display().to_string())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Removed> {
        let path = self.path.display();
        if is_launched(owner, &self.path) {
            bail!(
                "{path} is shared by --root or MCP_DATA_DIR, so it is still shared; start edgeward without that first"
            );
        }
        remove_from_config(owner, |document| {
            let is_named = |saved: &Table| names(owner, saved, &self.path);
            ensure!(
                file::remove_tables(document, "folders", is_named)?,
                "{path} is not a saved folder; `edgeward folders list` shows them"
            );
            Ok(())
        })?;
        Ok(Removed {
            left: list(owner),
            still_inside: around(owner, &self.path).map(|(folder, _)| folder.display().to_string()),
        })
    }
}

/// For a folder that was on a drive, and is an ordinary one now.
#[derive(Serialize, Deserialize)]
pub struct ForgetMount {
    pub path: PathBuf,
}

impl Action for ForgetMount {
    const NAME: &'static str = "folders.forget_mount";
    type Output = Folders;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.path.display().to_string())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Folders> {
        let real = through_link(&existing_folder(owner, &self.path)?);
        let state_dir = &owner.app.settings.places.state_dir;
        if !(Mounts { state_dir }).forget(&real)? {
            bail!(
                "{} is not waiting for a drive; `edgeward folders list` shows which folders are unavailable",
                self.path.display()
            );
        }
        Ok(list(owner))
    }
}
