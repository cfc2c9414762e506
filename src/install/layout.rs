//! What edgeward keeps in its state folder. Anything else there is the owner's, and is left alone.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use edgeward_common::private;
use edgeward_ingress::{Choice, EdgeKind, Source};

use super::{last_start::StartOverrides, saved_config};
pub use crate::config::{MARKER, file::FILE_NAME as CONFIG};
use crate::{
    config::{
        Places, expand_home,
        file::{LAST_GOOD, through_link},
    },
    instance::lock,
    platform::service,
    store,
};

/// Copies of the edges' secrets, where their own files are out of reach.
pub const EDGE_SECRETS: [&str; 3] = [
    "edge-secret",
    "edge-secret-cloudflare",
    "edge-secret-openai",
];
/// The edges' secrets that were given in the panel. They stay, so that the owner can switch back.
pub const UPLOADS: &str = "uploads";
/// There while the store, and the copy of its decisions, hold no trace of a secret that is now sealed.
pub const SCRUBBED: &str = "keychain-scrubbed";
/// What `restore` and `rollback` took away, by date.
pub const REPLACED: &str = "replaced";
/// The previous binary, and the store as that one wrote it.
pub const VERSIONS: &str = "versions";
/// The providers' own caches and working folders.
pub const PROVIDERS: &str = "providers";
const ENV_TRUST: &str = "env-files.json";
pub const SERVICE_RECORD: &str = "service.json";
/// How the names of temporary files and folders start.
pub const TEMPORARY: &str = ".tmp";

/// With the store, these make a backup.
pub const PORTABLE: &[&str] = &[
    CONFIG,
    EDGE_SECRETS[0],
    EDGE_SECRETS[1],
    EDGE_SECRETS[2],
    ENV_TRUST,
    "edge",
    "journal",
    "tasks",
    UPLOADS,
];
/// What has happened on this machine stays true, so a restore keeps these if they are there.
pub const MACHINE_HISTORY: [&str; 4] = [
    ENV_TRUST,
    "edge/funnel.json",
    "edge/funnel.damaged",
    "edge/funnel-port.json",
];
/// Held while a file is being changed.
pub const JOURNAL_LOCK: &str = "journal/lock";
pub const STORE_FILES: [&str; 3] = [store::FILE_NAME, "store.db-wal", "store.db-shm"];
/// These mean something only on this machine.
const LOCAL: &[&str] = &[
    super::last_start::FILE_NAME,
    SERVICE_RECORD,
    service::LOG_FILE,
    service::TASK_FILE,
    crate::exec::CACHES_FOLDER,
    PROVIDERS,
    REPLACED,
    VERSIONS,
    edgeward_common::keychain::KEY_NAME_FILE,
    SCRUBBED,
    "config.lock",
    LAST_GOOD,
    store::decisions::FILE_NAME,
    "default-folder",
    crate::workspace::Mounts::FOLDER,
    "folders-chosen",
    "store.lock",
    lock::CONTACT_FILE,
    lock::LOCK_FILE,
    MARKER,
];

/// The name of the copy of this edge's secret.
pub fn edge_secret(edge: &Choice) -> &'static str {
    let [first, cloudflare, openai] = EDGE_SECRETS;
    match (edge.source, edge.spec.kind()) {
        (Source::Added, EdgeKind::OpenAi) => openai,
        (Source::Added, _) => cloudflare,
        _ => first,
    }
}

/// Ours that are there. The marker is last, so that a purge that was cut short can be run again.
pub fn own_entries(state_dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = children(state_dir)?;
    entries.retain(|entry| is_temporary(entry));
    let named = PORTABLE.iter().chain(&STORE_FILES).chain(LOCAL);
    entries.extend(
        named
            .map(|name| state_dir.join(name))
            .filter(|entry| entry.symlink_metadata().is_ok()),
    );
    Ok(entries)
}

pub fn is_temporary(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(TEMPORARY.as_bytes()))
}

/// In order of name.
pub fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut children = entries.collect::<io::Result<Vec<_>>>()?;
    children.sort();
    Ok(children)
}

/// A private folder in `parent`, which goes when it is dropped.
pub fn scratch_in(parent: &Path) -> anyhow::Result<tempfile::TempDir> {
    let made = tempfile::tempdir_in(parent)
        .and_then(|scratch| private::restrict_dir(scratch.path()).map(|()| scratch));
    made.with_context(|| format!("can't write in {}", parent.display()))
}

/// A new folder for what is about to be replaced.
pub fn folder_for_replaced(state_dir: &Path) -> io::Result<PathBuf> {
    let parent = state_dir.join(REPLACED);
    private::create_dir(&parent)?;
    let now = jiff::Timestamp::now()
        .strftime("%Y%m%dT%H%M%SZ-")
        .to_string();
    let folder = tempfile::TempDir::with_prefix_in(now, parent)?.keep();
    private::restrict_dir(&folder)?;
    // So that it can be opened as a state folder.
    private::open(&folder.join(MARKER)).map(|_| folder)
}

/// The real paths of the folders that are shared, or were at the last launch, and of `more`.
pub fn shared_folders(places: &Places, more: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let config = saved_config(places).context("can't tell which folders are shared")?;
    let mut folders = StartOverrides::of_last_start(&places.state_dir, &config).roots;
    let saved = config.folders.iter();
    folders.extend(saved.map(|saved| expand_home(&saved.path, &places.home)));
    folders.extend_from_slice(more);
    folders.extend(places.default_folder());
    Ok(folders.iter().map(|path| through_link(path)).collect())
}

/// A state folder that has been found safe to delete.
pub struct Purge(PathBuf);

impl Purge {
    /// None if there is no such folder.
    pub fn check(places: &Places, also_shared: &[PathBuf]) -> anyhow::Result<Option<Self>> {
        let state_dir = through_link(&places.state_dir);
        if !state_dir.exists() {
            return Ok(None);
        }
        ensure!(
            state_dir.join(MARKER).is_file(),
            "{} lacks edgeward's marker ({MARKER}), so it is not deleted; check EDGEWARD_HOME",
            state_dir.display()
        );
        let shared = shared_folders(places, also_shared)?;
        if let Some(shared) = shared.iter().find(|shared| shared.starts_with(&state_dir)) {
            bail!(
                "{} holds the shared folder {}, so it is not deleted; move that out first, or leave out --purge",
                state_dir.display(),
                shared.display()
            );
        }
        Ok(Some(Self(state_dir)))
    }

    /// Gives what is not edgeward's, and so stays with the folder.
    pub fn run(self) -> anyhow::Result<Vec<PathBuf>> {
        for entry in own_entries(&self.0)? {
            private::remove(&entry)?;
        }
        let left = children(&self.0)?;
        if left.is_empty() {
            // It is empty, so no harm is done if it is a mount point and stays.
            let _ = std::fs::remove_dir(&self.0);
        }
        Ok(left)
    }
}
