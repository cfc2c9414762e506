//! The store as a file: checked, copied and replaced, and never migrated.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use rusqlite::{Connection, OpenFlags};

use super::layout::{self, STORE_FILES};
use crate::{platform::private, store};

fn open(file: &Path, access: OpenFlags) -> anyhow::Result<Connection> {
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

/// Makes a snapshot the store, and leaves the present one in `kept`. The caller holds the claim.
pub fn put_in_place(snapshot: &Path, state_dir: &Path, kept: &Path) -> anyhow::Result<()> {
    let file = state_dir.join(store::FILE_NAME);
    // A damaged store is why people restore; then nothing can be learnt from it.
    let revoked = revoked_grants(&file).unwrap_or_default();
    let mut older = open(snapshot, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    revoke(&mut older, &revoked)?;
    // Going back in time must not release the owner's brake.
    if is_paused(&file).unwrap_or_default() {
        older.execute("INSERT OR IGNORE INTO switches VALUES ('paused')", [])?;
    }
    older.execute_batch("PRAGMA journal_mode = WAL")?;
    drop(older);

    // Copied and not moved, so that there is a store at every moment.
    for name in STORE_FILES {
        if state_dir.join(name).exists() {
            std::fs::copy(state_dir.join(name), kept.join(name))?;
            private::open(&kept.join(name))?.sync_all()?;
        }
    }
    for side_file in &STORE_FILES[1..] {
        private::remove(&state_dir.join(side_file))?;
    }
    std::fs::rename(snapshot, file)?;
    Ok(private::sync_dir(state_dir)?)
}

pub fn is_paused(file: &Path) -> anyhow::Result<bool> {
    let store = open(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut query = store.prepare("SELECT 1 FROM switches WHERE name = 'paused'")?;
    Ok(query.exists([])?)
}

pub fn revoked_grants(file: &Path) -> anyhow::Result<Vec<(String, i64)>> {
    let store = open(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut query = store.prepare("SELECT id, revoked_at FROM grants WHERE revoked_at NOTNULL")?;
    let rows = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Going back in time must not let a revoked client in again.
fn revoke(store: &mut Connection, grants: &[(String, i64)]) -> rusqlite::Result<()> {
    let transaction = store.transaction()?;
    for (id, at) in grants {
        transaction.execute("UPDATE grants SET revoked_at = ?2 WHERE id = ?1", (id, at))?;
        transaction.execute("DELETE FROM tokens WHERE grant_id = ?1", [id])?;
    }
    transaction.commit()
}

fn before_upgrade(state_dir: &Path, format: u32) -> PathBuf {
    let name = format!("store-format-{format}.db");
    state_dir.join(layout::VERSIONS).join(name)
}

/// Keeps a copy for going back to this version, since the next one will migrate the store.
pub fn save_before_upgrade(state_dir: &Path) -> anyhow::Result<()> {
    let scratch = layout::scratch_in(state_dir)?;
    let copy = scratch.path().join(store::FILE_NAME);
    snapshot(state_dir, &copy)?;
    private::create_dir(&state_dir.join(layout::VERSIONS))?;
    Ok(std::fs::rename(
        &copy,
        before_upgrade(state_dir, format(&copy)?),
    )?)
}

/// The latest copy that this version can read.
pub fn saved_before_upgrade(state_dir: &Path) -> Option<PathBuf> {
    (1..=store::FORMAT)
        .rev()
        .map(|format| before_upgrade(state_dir, format))
        .find(|copy| copy.exists())
}
