//! Carries the owner's latest decisions into a store that is about to replace the present one.

use std::path::Path;

use anyhow::{Context, ensure};
use edgeward_common::private;
use rusqlite::{Connection, OpenFlags};

use super::{
    layout::STORE_FILES,
    store_file::{open, saved_before_upgrades},
};
use crate::store::{
    self,
    decisions::{self, Decisions},
};

/// Whose decisions are in force after the exchange.
#[derive(Clone, Copy, PartialEq)]
pub enum Latest {
    /// This state folder's.
    Present,
    /// The other store's: it is of another installation, or has been in use elsewhere since.
    Incoming,
    /// The other store's, since this folder's can't be read.
    Unknown,
}

/// What this state folder knows of the owner's decisions.
pub struct KnownDecisions {
    in_store: Option<Decisions>,
    in_copy: Option<Decisions>,
    had_store: bool,
}

impl KnownDecisions {
    pub fn read(state_dir: &Path) -> Self {
        let file = state_dir.join(store::FILE_NAME);
        let store = open(&file, OpenFlags::SQLITE_OPEN_READ_ONLY).ok();
        Self {
            in_store: store.and_then(|store| {
                let mut decisions = Decisions::read(&store).ok()?;
                decisions.changed_at = no_change_after(&store).unwrap_or(Some(i64::MAX));
                Some(decisions)
            }),
            in_copy: Decisions::from_copy(&state_dir.join(decisions::FILE_NAME)),
            had_store: file.exists() || file.with_extension("lock").exists(),
        }
    }

    pub fn format(&self) -> Option<u32> {
        self.sources().map(|known| known.format).max()
    }

    fn sources(&self) -> impl Iterator<Item = &Decisions> {
        self.in_store.iter().chain(&self.in_copy)
    }

    pub fn carry_into(&self, file: &Path) -> anyhow::Result<Latest> {
        let mut connection = open(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        // Replacing a grant would take its tokens along.
        connection.execute_batch("PRAGMA foreign_keys = OFF")?;
        let incoming = Decisions::read(&connection)?;
        let store = connection.transaction()?;
        let is_same = |known: &&Decisions| known.installation == incoming.installation;
        let copy = self.in_copy.as_ref().filter(is_same);
        let in_store = self.in_store.as_ref().filter(is_same);
        let changed_here = in_store
            .into_iter()
            .chain(copy)
            .map(|known| known.changed_at);
        let is_outdated = last_change_by_owner(&store)? > changed_here.max().flatten();

        let latest = if let Some(present) = in_store.or(copy).filter(|_| !is_outdated) {
            // The copy lacks the tokens that were issued after the owner's last change.
            if in_store.is_some() {
                present.drop_superseded_tokens(&store)?;
            }
            present.impose(&store)?;
            Latest::Present
        } else if self.had_store && self.sources().next().is_none() {
            Latest::Unknown
        } else {
            Latest::Incoming
        };
        // Whichever is later, no revocation is undone and the brake stays on.
        for known in self.sources().chain([&incoming]) {
            known.revoke_in(&store, latest != Latest::Present)?;
        }
        if self.sources().next().is_some_and(Decisions::is_paused) {
            store.execute("INSERT OR IGNORE INTO switches VALUES ('paused')", [])?;
        }
        store.commit()?;
        Ok(latest)
    }
}

/// Makes a snapshot the store, and leaves the present one in `kept`. The caller holds the claim, and
/// has carried what is `known` into the snapshot.
pub fn put_in_place(
    snapshot: &Path,
    known: &KnownDecisions,
    state_dir: &Path,
    kept: &Path,
) -> anyhow::Result<()> {
    let file = state_dir.join(store::FILE_NAME);
    open(snapshot, OpenFlags::SQLITE_OPEN_READ_WRITE)?
        .execute_batch("PRAGMA journal_mode = WAL")?;

    // Copied and not moved, so that there is a store at every moment.
    for name in STORE_FILES {
        if state_dir.join(name).exists() {
            std::fs::copy(state_dir.join(name), kept.join(name))?;
            private::open(&kept.join(name))?.sync_all()?;
        }
    }
    // If this is killed once the log is gone, the next try must still find the latest decisions.
    if known.in_store.is_some() {
        empty_log(&file)?;
    }
    for side_file in &STORE_FILES[1..] {
        private::remove(&state_dir.join(side_file))?;
    }
    std::fs::rename(snapshot, file)?;
    private::sync_dir(state_dir)?;
    renew_copy(state_dir)
}

/// Moves what the write-ahead log holds into the store itself.
fn empty_log(file: &Path) -> anyhow::Result<()> {
    let store = open(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let is_busy: bool = store.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    ensure!(
        !is_busy,
        "another program has {} open; close it",
        file.display()
    );
    Ok(())
}

/// The older version that returns to a copy can't know what this one's format adds, so this one
/// brings the copies up to date first.
pub fn carry_into_saved(state_dir: &Path) -> anyhow::Result<()> {
    let known = KnownDecisions::read(state_dir);
    saved_before_upgrades(state_dir).try_for_each(|copy| {
        let carried = known.carry_into(&copy).map(drop);
        carried.with_context(|| format!("can't update {}", copy.display()))
    })
}

/// Renews the copy once another store is in place.
fn renew_copy(state_dir: &Path) -> anyhow::Result<()> {
    let file = state_dir.join(store::FILE_NAME);
    let copy = state_dir.join(decisions::FILE_NAME);
    if !copy.exists() {
        return Ok(());
    }
    let store = open(&file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let before = Decisions::from_copy(&copy).and_then(|copy| copy.changed_at);
    let mut decisions = Decisions::read(&store)?;
    decisions.changed_at = before.max(last_change_by_owner(&store)?);
    decisions.save(&copy)
}

/// Of the changes that leave a copy of the decisions to compare with.
fn last_change_by_owner(store: &Connection) -> rusqlite::Result<Option<i64>> {
    let query = "SELECT max(at) FROM audit
        WHERE outcome = 'ok' AND kind = 'owner' AND who IN ('owner (command line)', 'owner (panel)')";
    store.query_row(query, [], |row| row.get(0))
}

/// As [`last_change_by_owner`], allowing for rows that were dropped for their age or lost to damage.
fn no_change_after(store: &Connection) -> rusqlite::Result<Option<i64>> {
    let gaps = "SELECT max(at) FROM audit
        WHERE action = 'audit.repair' OR id = (SELECT min(id) FROM audit)";
    let last_gap = store.query_row(gaps, [], |row| row.get(0))?;
    Ok(last_change_by_owner(store)?.max(last_gap))
}
