//! Damage to the audit costs the rows on the damaged pages, and stops nothing.

use std::{path::Path, sync::atomic::Ordering};

use rusqlite::Connection;

use super::{Audit, Entry, Kind, Outcome, insert};
use crate::store::salvage;

pub const REPAIRED: &str =
    "A part of the audit was damaged. The rows there are lost, and all others are kept.";
const TABLE: &str = "audit";

impl Audit {
    /// Whether this process has met damage, and repaired it.
    pub fn was_repaired(&self) -> bool {
        self.0.was_repaired.load(Ordering::Relaxed)
    }

    /// Tries once more if `attempt` met damage that could be repaired.
    pub(super) fn repairing<T>(
        &self,
        attempt: impl Fn() -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        match attempt() {
            Err(error) if salvage::is_damage(&error) => {
                if self.0.store.rebuild_if_damaged(TABLE)? {
                    tracing::warn!("{REPAIRED}");
                    self.0.was_repaired.store(true, Ordering::Relaxed);
                    self.0.store.write(|db| record_gap(db))?;
                }
                attempt()
            }
            result => result,
        }
    }
}

/// For a store that this process has not opened. Whether its audit was damaged.
pub fn repair_file(store: &Path) -> rusqlite::Result<bool> {
    let was_damaged = salvage::rebuild_if_damaged(store, TABLE)?;
    if was_damaged {
        record_gap(&Connection::open(store)?)?;
    }
    Ok(was_damaged)
}

fn record_gap(db: &Connection) -> rusqlite::Result<i64> {
    let entry = Entry::new(Kind::Repair, "edgeward", "audit.repair", REPAIRED);
    insert(db, &entry, Outcome::Ok)
}
