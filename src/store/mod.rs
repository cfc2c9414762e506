//! The one SQLite file, and its numbered migrations.
//!
//! Every method blocks, but never an async worker. Reads have a connection of their own, so they
//! never wait for a write.

pub mod clock;
pub mod decisions;
pub mod salvage;
mod trouble;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail};
use edgeward_common::private;
use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::runtime::{Handle, RuntimeFlavor};
pub use trouble::{Unwritable, trouble};

use crate::events::Bus;

pub const FILE_NAME: &str = "store.db";

/// Applied in order; the file's `user_version` counts those done. A released one never changes.
const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_access.sql"),
    include_str!("migrations/002_journal.sql"),
    include_str!("migrations/003_tasks.sql"),
    include_str!("migrations/004_audit.sql"),
    include_str!("migrations/005_health.sql"),
    include_str!("migrations/006_providers.sql"),
    include_str!("migrations/007_board.sql"),
    include_str!("migrations/008_clock_and_audit_index.sql"),
    include_str!("migrations/009_journal_sizes.sql"),
    include_str!("migrations/010_audit_reasons.sql"),
    include_str!("migrations/011_health_by_edge.sql"),
    include_str!("migrations/012_devices_and_notices.sql"),
    include_str!("migrations/013_journal_groups.sql"),
    include_str!("migrations/014_links.sql"),
];

/// The newest format that this version reads, and the one that it writes.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;

#[derive(Clone)]
pub struct Store(Arc<Connections>);

struct Connections {
    path: PathBuf,
    writer: Mutex<Connection>,
    idle_readers: Mutex<Vec<Connection>>,
    events: Bus,
}

const MAX_IDLE_READERS: usize = 2;

impl Store {
    pub fn open(state_dir: &Path) -> anyhow::Result<Self> {
        let path = state_dir.join(FILE_NAME);
        let writer = open_and_migrate(&path).map_err(|error| {
            let path = path.display();
            match error.downcast_ref().and_then(trouble) {
                Some(trouble) => anyhow!("can't open the store {path}: {trouble}"),
                None if error.is::<Unwritable>() => error,
                None => error.context(format!(
                    "can't open the store {path}, which is left as it is (`edgeward repair` says what to do)"
                )),
            }
        })?;
        Ok(Self(Arc::new(Connections {
            path,
            writer: Mutex::new(writer),
            idle_readers: Mutex::default(),
            events: Bus::default(),
        })))
    }

    /// The instance's bus. It lives here because each write counts on it as a change.
    pub fn events(&self) -> &Bus {
        &self.0.events
    }

    pub fn read<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        off_worker(|| {
            let idle = self.0.idle_readers.lock().pop();
            let reader = idle.map_or_else(|| connect(&self.0.path), Ok)?;
            let result = query(&reader).map_err(trouble::explained);
            let mut idle = self.0.idle_readers.lock();
            if idle.len() < MAX_IDLE_READERS {
                idle.push(reader);
            }
            result
        })
    }

    /// One transaction, on the disk when this returns.
    pub fn write<T>(
        &self,
        change: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        off_worker(|| self.transact("PRAGMA synchronous = FULL", change))
            .map_err(trouble::explained)
    }

    /// One transaction, without waiting for the disk: it survives `kill -9`, and a power cut only
    /// if a later [`Store::write`] or checkpoint came first.
    pub fn write_lazily<T>(
        &self,
        change: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        off_worker(|| self.transact("PRAGMA synchronous = NORMAL", change))
            .map_err(trouble::explained)
    }

    /// Leaves no trace of deleted or replaced rows in the store's files.
    pub fn scrub(&self) -> anyhow::Result<()> {
        off_worker(|| {
            let writer = self.0.writer.lock();
            writer.execute_batch("VACUUM")?;
            let checkpoint = "PRAGMA wal_checkpoint(TRUNCATE)";
            let is_busy: bool = writer.query_row(checkpoint, [], |row| row.get(0))?;
            anyhow::ensure!(!is_busy, "another program is reading the store");
            Ok(())
        })
    }

    fn transact<T>(
        &self,
        durability: &str,
        change: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let mut writer = self.0.writer.lock();
        writer.execute_batch(durability)?;
        let before = writer.total_changes();
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        transaction.commit()?;
        if writer.total_changes() != before {
            self.0.events.changed();
        }
        Ok(value)
    }
}

/// On an async worker, first hands its other tasks to another thread. That takes a thread for each
/// caller, so what strangers can repeat takes turns on the blocking pool instead.
fn off_worker<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA cache_size = -512")?;
    Ok(connection)
}

fn open_and_migrate(path: &Path) -> anyhow::Result<Connection> {
    // SQLite gives its side files the mode of this one. The guard also keeps two first launches
    // apart: switching to WAL fails at once, without waiting, when the other is there.
    let guard = path.with_extension("lock");
    let guard = private::open(&guard).map_err(Unwritable::at(guard))?;
    guard.lock()?;
    if !path.exists() {
        guard.set_len(0)?;
        private::open(path).map_err(Unwritable::at(path))?;
    }
    // SQLite takes an empty file for a new store. A byte in the guard says that this one was filled.
    if path.metadata()?.len() == 0 && guard.metadata()?.len() > 0 {
        bail!("the file has been emptied");
    }
    let mut connection = connect(path)?;
    let done: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(done as usize..) else {
        bail!(
            "it has format {done}, from a newer edgeward; this one reads up to {FORMAT}. Install the newer version again"
        );
    };
    if !pending.is_empty() {
        connection.execute_batch("PRAGMA journal_mode = WAL")?;
        let transaction = connection.transaction()?;
        for migration in pending {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
    }
    guard.set_len(1)?;
    connection.execute_batch("PRAGMA journal_size_limit = 8388608")?;
    Ok(connection)
}

/// A column that holds a value as JSON.
pub struct Json<T>(pub T);

impl<T: serde::Serialize> rusqlite::ToSql for Json<T> {
    fn to_sql(&self, column: rusqlite::types::Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_string(&self.0);
        json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .into_sql(column)
    }
}

impl<T: serde::de::DeserializeOwned> rusqlite::types::FromSql for Json<T> {
    fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?)
            .map(Self)
            .map_err(rusqlite::types::FromSqlError::other)
    }
}

/// Stores an enum by the name that it displays and parses.
macro_rules! stored_by_name {
    ($name:ty) => {
        impl rusqlite::ToSql for $name {
            fn to_sql(&self, column: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.to_string().to_sql(column)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(
                value: rusqlite::types::ValueRef<'_>,
            ) -> rusqlite::types::FromSqlResult<Self> {
                let known = value.as_str()?.parse();
                known.map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}
pub(crate) use stored_by_name;
