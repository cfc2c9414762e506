//! The store as a file: checked, copied and replaced.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use edgeward_common::private;
use rusqlite::{Connection, OpenFlags};

use super::layout;
use crate::store::{self, decisions::Decisions};

pub(super) fn open(file: &Path, access: OpenFlags) -> anyhow::Result<Connection> {
    // SQLite would take it for a new store, and drop the log beside it.
    ensure!(file.metadata()?.len() > 0, "the file is empty");
    let connection = Connection::open_with_flags(file, access)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    Ok(connection)
}

pub fn format(file: &Path) -> anyhow::Result<u32> {
    let connection = open(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// Reads every page.
pub fn check(file: &Path) -> anyhow::Result<()> {
    let connection = open(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let verdict: String =
        connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    ensure!(verdict == "ok", "{}", verdict.replace('\n', " "));
    Ok(())
}

/// Whether the audit was damaged. A store that is too new, or has lost its clients, is left as it is.
pub fn repair_audit(state_dir: &Path) -> anyhow::Result<bool> {
    let file = state_dir.join(store::FILE_NAME);
    Decisions::read(&open(&file, OpenFlags::SQLITE_OPEN_READ_ONLY)?)?;
    Ok(format(&file)? <= store::FORMAT && crate::audit::repair_file(&file)?)
}

/// Copies the store as it is at one moment, while an instance may be writing to it.
pub fn snapshot(state_dir: &Path, copy: &Path) -> anyhow::Result<()> {
    let file = state_dir.join(store::FILE_NAME);
    let name = copy.to_str().context("the path is not plain text")?;
    private::open(copy)?;
    open(&file, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|store| Ok(store.execute("VACUUM INTO ?1", [name])?))
        .with_context(|| format!("can't copy the store {}", file.display()))?;
    Ok(private::open(copy)?.sync_all()?)
}

pub fn is_paused(file: &Path) -> anyhow::Result<bool> {
    Ok(Decisions::read(&open(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?)?.is_paused())
}

fn before_upgrade(state_dir: &Path, format: u32) -> PathBuf {
    let name = format!("store-format-{format}.db");
    state_dir.join(layout::VERSIONS).join(name)
}

/// Keeps a copy for going back to this version, since the next one will migrate the store.
pub fn save_before_upgrade(state_dir: &Path) -> anyhow::Result<()> {
    let scratch = layout::scratch_in(state_dir)?;
    // If that fails, the copy below says why.
    let _ = repair_audit(state_dir);
    let copy = scratch.path().join(store::FILE_NAME);
    snapshot(state_dir, &copy)?;
    private::create_dir(&state_dir.join(layout::VERSIONS))?;
    let saved = before_upgrade(state_dir, format(&copy)?);
    Ok(std::fs::rename(copy, saved)?)
}

/// The copies that this version can read, the latest first.
pub fn saved_before_upgrades(state_dir: &Path) -> impl Iterator<Item = PathBuf> {
    (1..=store::FORMAT)
        .rev()
        .map(|format| before_upgrade(state_dir, format))
        .filter(|copy| copy.exists())
}
