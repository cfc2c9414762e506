//! Seals the secrets in the state folder, or opens them again, as `secrets.store` says.
//!
//! Each is replaced in one step, and either form is read. So a move that is cut short loses nothing,
//! and the next start finishes it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::{finding::Finding, keychain, private};
use rusqlite::{Connection, OpenFlags};

use super::{
    layout::{self, EDGE_SECRETS, SCRUBBED, UPLOADS},
    store_file,
};
use crate::{
    config::secrets::SecretStore,
    instance::AppState,
    providers::{SecretCell, secret_cells},
};

const KEYCHAIN_RETRY: Duration = Duration::from_secs(3);
/// Each try may rewrite the whole store.
const DISK_RETRY: Duration = Duration::from_secs(10 * 60);

fn wanted(app: &AppState) -> SecretStore {
    app.policy.current().config.secrets.store
}

fn is_in(store: SecretStore, kept: &[u8]) -> bool {
    keychain::is_sealed(kept) == (store == SecretStore::Keychain)
}

/// The edges' secrets that edgeward keeps. A file of the owner's, even behind a symlink, is none.
fn files(state_dir: &Path) -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let uploads = layout::children(&state_dir.join(UPLOADS)).unwrap_or_default();
    let all = uploads
        .into_iter()
        .chain(EDGE_SECRETS.map(|name| state_dir.join(name)));
    all.filter(|file| !file.is_symlink() && !layout::is_temporary(file))
        .filter_map(|file| Some((file.clone(), std::fs::read(file).ok()?)))
}

/// Blocks.
pub fn settle(app: &AppState) -> anyhow::Result<()> {
    static ALONE: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = ALONE.lock();
    let (store, state_dir) = (wanted(app), &app.settings.places.state_dir);
    let moved = |kept: Vec<u8>| store.keep(state_dir, keychain::open(kept)?);
    let mut cells = app.store.read(secret_cells)?;
    cells.retain(|cell| !is_in(store, cell.text.as_bytes()));
    let scrubbed = state_dir.join(SCRUBBED);
    if store == SecretStore::File || !cells.is_empty() {
        private::remove(&scrubbed)?;
    }
    // One whose key is gone does not hold up the others.
    let mut outcomes = Vec::new();
    for (file, kept) in files(state_dir).filter(|(_, kept)| !is_in(store, kept)) {
        outcomes.push(moved(kept).and_then(|kept| Ok(private::replace(&file, &kept)?)));
    }
    let move_cell = |cell: &SecretCell| {
        let text = String::from_utf8(moved(cell.text.clone().into())?)?;
        anyhow::Ok(app.store.write(|db| cell.replace(db, &text))?)
    };
    outcomes.extend(cells.iter().map(move_cell));
    outcomes.into_iter().collect::<anyhow::Result<()>>()?;
    if store == SecretStore::Keychain && !scrubbed.exists() {
        app.store.copy_decisions();
        app.store.scrub()?;
        private::replace(&scrubbed, b"")?;
    } else if !cells.is_empty() {
        app.store.copy_decisions();
    }
    Ok(())
}

/// Settles at the start and after each change of the setting, until that has worked.
pub async fn follow(app: AppState) {
    let (mut changes, mut settled) = (app.policy.changes(), None);
    loop {
        let (store, app, mut retry) = (wanted(&app), app.clone(), DISK_RETRY);
        if settled != Some(store) {
            let moved = tokio::task::spawn_blocking(move || settle(&app)).await;
            settled = matches!(moved, Ok(Ok(()))).then_some(store);
            match moved {
                Ok(Err(error)) if error.is::<keychain::Unavailable>() => retry = KEYCHAIN_RETRY,
                Ok(Err(error)) => tracing::warn!("can't finish moving the secrets: {error:#}"),
                _ => {}
            }
        }
        tokio::select! {
            changed = changes.changed() => if changed.is_err() {
                return;
            },
            () = tokio::time::sleep(retry), if settled.is_none() => {}
        }
    }
}

/// If some secret can't be put where the owner wants it. Blocks.
pub fn finding(app: &AppState) -> Option<Finding> {
    let (store, state_dir) = (wanted(app), &app.settings.places.state_dir);
    let cells = app.store.read(secret_cells).unwrap_or_default();
    let cells = cells.into_iter().map(|cell| cell.text.into_bytes());
    let mut all = files(state_dir).map(|(_, kept)| kept).chain(cells);
    let opened = keychain::open(all.find(|kept| !is_in(store, kept))?);
    let moved = opened
        .map_err(anyhow::Error::from)
        .and_then(|secret| store.keep(state_dir, secret));
    let why = moved.err()?;
    Some(keychain::finding(&format!(
        "Some secrets are not yet where `secrets.store` says, because {why}."
    )))
}

/// A backup has to open on another machine, so it holds nothing sealed.
pub fn open_snapshot(snapshot: &Path) -> anyhow::Result<()> {
    let db: Connection = store_file::open(snapshot, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // A store of an older format has no such columns, and nothing sealed.
    let cells = secret_cells(&db).unwrap_or_default();
    for cell in cells
        .iter()
        .filter(|cell| keychain::is_sealed(cell.text.as_bytes()))
    {
        cell.replace(
            &db,
            &String::from_utf8(keychain::open(cell.text.clone().into())?)?,
        )?;
    }
    Ok(())
}

/// A file, or a folder of files, with nothing sealed in it: itself, or a copy in `scratch`.
pub fn opened_copy(path: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    let mut files = layout::children(path).unwrap_or_else(|_| vec![path.to_owned()]);
    files.retain(|file| file.is_file());
    if !(files.iter()).any(|file| std::fs::read(file).is_ok_and(|kept| keychain::is_sealed(&kept)))
    {
        return Ok(path.to_owned());
    }
    let folder = layout::scratch_in(scratch)?.keep();
    let copy_of = |file: &Path| folder.join(file.file_name().unwrap_or_default());
    for file in &files {
        private::replace(&copy_of(file), &keychain::open(std::fs::read(file)?)?)?;
    }
    Ok(if path.is_dir() { folder } else { copy_of(path) })
}
