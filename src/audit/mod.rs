//! The record of every call, refusal, sign-in, owner change and repair.
//!
//! A change gets its row first ([`Audit::begin`]), and is not made if that fails. Everything else
//! is queued and written in batches, so that reads cost almost nothing.

mod metrics;
mod query;
mod repair;

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use edgeward_common::text::printable;
use jiff::Timestamp;
use parking_lot::Mutex;
pub use query::{Filter, Row};
pub use repair::{REPAIRED, repair_file};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};
use tokio::sync::Notify;
use ts_rs::TS;

use crate::store::{Store, salvage, stored_by_name};

const MAX_ROWS: i64 = 1_000_000;
const MAX_SUBJECT_CHARS: usize = 500;
/// Only a store that can't be written lets the queue grow this long.
const MAX_QUEUED: usize = 20_000;
const BATCH_DELAY: Duration = Duration::from_millis(100);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    Display,
    EnumString,
    IntoStaticStr,
    TS,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[ts(rename = "AuditKind")]
pub enum Kind {
    Call,
    SignIn,
    Owner,
    Repair,
}

stored_by_name!(Kind);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    Display,
    EnumString,
    IntoStaticStr,
    TS,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[ts(rename = "AuditOutcome")]
pub enum Outcome {
    Ok,
    Failed,
    Refused,
    /// Still running, or cut short by a crash
    Started,
}

stored_by_name!(Outcome);

/// One row. It never holds file contents or a secret.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Entry {
    #[ts(type = "string")]
    pub at: Timestamp,
    pub kind: Kind,
    pub who: String,
    pub grant: Option<String>,
    /// The kind of edge that it came through, or `local`.
    pub edge: String,
    pub action: String,
    /// The path, command or id that it was about.
    pub subject: String,
    pub outcome: Outcome,
    pub duration_us: Option<i64>,
    /// The result held text that addresses the model.
    pub flagged: bool,
    /// Why it was refused, or failed.
    pub reason: Option<String>,
}

/// With a space in place of its line break, a second command would pass for an argument.
fn on_one_line(subject: &str) -> String {
    printable(&subject.trim().replace('\n', " ↵ "), MAX_SUBJECT_CHARS)
}

impl Entry {
    /// Something that happened just now on the machine itself, and went well.
    pub fn new(kind: Kind, who: &str, action: &str, subject: &str) -> Self {
        Self {
            at: Timestamp::now(),
            kind,
            who: printable(who, 100),
            grant: None,
            edge: "local".to_owned(),
            action: printable(action, 100),
            subject: on_one_line(subject),
            outcome: Outcome::Ok,
            duration_us: None,
            flagged: false,
            reason: None,
        }
    }

    pub fn set_subject(&mut self, subject: &str) {
        self.subject = on_one_line(subject);
    }

    /// Keeps the first two sentences. What follows is advice, an approval's link, or a quote
    /// from a file.
    pub fn set_reason(&mut self, message: &str) {
        let line = message.lines().next().unwrap_or_default();
        let sentences = line.split_inclusive(". ").take(2);
        let start: String = sentences
            .take_while(|sentence| !sentence.contains("/approve/"))
            .collect();
        self.reason = Some(printable(&start, MAX_SUBJECT_CHARS)).filter(|start| !start.is_empty());
    }

    pub fn end(&mut self, outcome: Outcome, since: Instant) {
        self.outcome = outcome;
        self.duration_us = i64::try_from(since.elapsed().as_micros()).ok();
    }
}

/// The row of a change that is under way.
#[derive(Clone, Copy)]
pub struct Begun(i64);

/// Why the audit can't be written.
#[derive(Clone)]
pub struct Fault {
    pub cause: String,
    /// The store is damaged, beyond the audit's own pages.
    pub is_damage: bool,
}

#[derive(Clone)]
pub struct Audit(Arc<Shared>);

struct Shared {
    store: Store,
    queue: Mutex<Vec<(Entry, Option<Begun>)>>,
    /// Held while a batch is on its way, so that rows keep their order.
    writing: Mutex<()>,
    queued: Notify,
    /// Of the last write.
    fault: Mutex<Option<Fault>>,
    was_repaired: AtomicBool,
    metrics: metrics::Metrics,
}

impl Audit {
    pub fn new(store: Store) -> Self {
        Self(Arc::new(Shared {
            store,
            queue: Mutex::default(),
            writing: Mutex::default(),
            queued: Notify::new(),
            fault: Mutex::default(),
            was_repaired: AtomicBool::default(),
            metrics: metrics::Metrics::default(),
        }))
    }

    /// Queues a row. Never blocks.
    pub fn record(&self, entry: Entry) {
        self.finish(entry, None);
    }

    /// Writes the row of a change before the change is made. Blocks.
    pub fn begin(&self, entry: &Entry) -> rusqlite::Result<Begun> {
        self.write_queue(|db| insert(db, entry, Outcome::Started).map(Begun))
    }

    /// Makes an owner's change once its row is written, and then writes how it went. Without the
    /// row only a brake is made. Blocks.
    pub fn around<T, E>(
        &self,
        mut entry: Entry,
        is_brake: bool,
        change: impl FnOnce() -> Result<T, E>,
    ) -> rusqlite::Result<Result<T, E>> {
        let started = Instant::now();
        let begun = match self.begin(&entry) {
            Err(error) if !is_brake => {
                // Writing this row is also how the end of the fault is noticed.
                entry.outcome = Outcome::Refused;
                self.record(entry);
                return Err(error);
            }
            begun => begun.ok(),
        };
        let result = change();
        entry.end(
            result.as_ref().map_or(Outcome::Failed, |_| Outcome::Ok),
            started,
        );
        self.finish(entry, begun);
        // The change is made and has its row; only the outcome would be missing.
        let _ = self.flush();
        Ok(result)
    }

    /// Queues the outcome of a row that was begun, or else a new row.
    pub fn finish(&self, entry: Entry, begun: Option<Begun>) {
        self.0.metrics.count(&entry);
        let mut queue = self.0.queue.lock();
        if queue.len() < MAX_QUEUED {
            queue.push((entry, begun));
        } else {
            self.0.metrics.dropped.inc();
        }
        self.0.queued.notify_one();
    }

    /// Writes what is queued. Blocks.
    pub fn flush(&self) -> rusqlite::Result<()> {
        if self
            .0
            .writing
            .try_lock()
            .is_some_and(|_idle| self.0.queue.lock().is_empty())
        {
            return Ok(());
        }
        self.write_queue(|_| Ok(()))
    }

    /// Runs for as long as the instance does.
    pub async fn write_batches(self) {
        let mut failing = false;
        loop {
            self.0.queued.notified().await;
            tokio::time::sleep(if failing {
                Duration::from_secs(2)
            } else {
                BATCH_DELAY
            })
            .await;
            let audit = self.clone();
            let fault = tokio::task::spawn_blocking(move || audit.flush().err())
                .await
                .ok()
                .flatten();
            if let Some(fault) = &fault {
                if !failing {
                    tracing::error!(
                        "can't write the audit ({fault}); changes are refused until it works again"
                    );
                }
                self.0.queued.notify_one();
            }
            failing = fault.is_some();
        }
    }

    pub fn fault(&self) -> Option<Fault> {
        self.0.fault.lock().clone()
    }

    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {
        self.0.metrics.register(registry);
    }

    fn write_queue<T>(
        &self,
        then: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let _writing = self.0.writing.lock();
        let mut batch = std::mem::take(&mut *self.0.queue.lock());
        let result = self.repairing(|| {
            self.0.store.write_lazily(|db| {
                for (entry, begun) in &batch {
                    match begun {
                        Some(begun) => update(db, entry, *begun)?,
                        None => drop(insert(db, entry, entry.outcome)?),
                    }
                }
                let value = then(db)?;
                db.prepare_cached(
                    "DELETE FROM audit WHERE id <= (SELECT max(id) FROM audit) - ?1",
                )?
                .execute([MAX_ROWS])?;
                Ok(value)
            })
        });
        *self.0.fault.lock() = result.as_ref().err().map(|error| Fault {
            cause: error.to_string(),
            is_damage: salvage::is_damage(error),
        });
        if result.is_err() {
            let mut queue = self.0.queue.lock();
            batch.append(&mut queue);
            let dropped = batch.len().saturating_sub(MAX_QUEUED);
            self.0.metrics.dropped.inc_by(dropped as u64);
            batch.truncate(MAX_QUEUED);
            *queue = batch;
        }
        result
    }
}

fn insert(db: &Connection, entry: &Entry, outcome: Outcome) -> rusqlite::Result<i64> {
    db.prepare_cached(
        "INSERT INTO audit VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
    )?
    .insert(params![
        entry.at.as_millisecond(),
        entry.kind,
        entry.who,
        entry.grant,
        entry.edge,
        entry.action,
        entry.subject,
        outcome,
        entry.duration_us,
        entry.flagged,
        entry.reason
    ])
}

fn update(db: &Connection, entry: &Entry, begun: Begun) -> rusqlite::Result<()> {
    db.prepare_cached(
        "UPDATE audit SET outcome = ?2, duration_us = ?3, flagged = ?4, reason = ?5 WHERE id = ?1",
    )?
    .execute(params![
        begun.0,
        entry.outcome,
        entry.duration_us,
        entry.flagged,
        entry.reason
    ])
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_come_during_a_failing_write_stay_within_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let audit = Audit::new(Store::open(folder.path()).unwrap());
        let record =
            |count| (0..count).for_each(|_| audit.record(Entry::new(Kind::Call, "", "", "")));
        record(MAX_QUEUED);
        let failed = audit.write_queue(|_| {
            record(5);
            Err::<(), _>(rusqlite::Error::InvalidQuery)
        });
        assert!(failed.is_err());
        assert_eq!(audit.0.queue.lock().len(), MAX_QUEUED);
        assert_eq!(audit.0.metrics.dropped.get(), 5);
    }
}
