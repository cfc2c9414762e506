//! Tasks as the store keeps them.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::store::{Json, clock};

const MAX_ENDED: u32 = 200;
const MAX_OUTPUT_BYTES: i64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[ts(rename = "TaskOutcome")]
pub enum Outcome {
    Exited {
        code: i32,
        success: bool,
    },
    Signalled {
        signal: i32,
    },
    TimedOut {
        seconds: u64,
    },
    /// The work was no process, and left a tool result.
    Answered {
        success: bool,
    },
    Cancelled,
    Revoked,
    /// Something that it ran with was taken away. `why` completes "because".
    Withdrawn {
        why: String,
    },
    /// By a stop or a crash of edgeward.
    Interrupted,
    Failed {
        why: String,
    },
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        matches!(
            self,
            Self::Exited { success: true, .. } | Self::Answered { success: true }
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited { code, .. } => write!(f, "exit code {code}"),
            Self::Signalled { signal } => write!(f, "killed by signal {signal}"),
            Self::TimedOut { seconds } => write!(
                f,
                "timed out after {seconds} s, and was ended with all that it started"
            ),
            Self::Answered { .. } => f.write_str("finished"),
            Self::Cancelled => f.write_str("cancelled, and ended with all that it started"),
            Self::Revoked => f.write_str("ended, because the owner revoked its client"),
            Self::Withdrawn { why } => write!(f, "ended, because {why}"),
            Self::Interrupted => f.write_str(
                "interrupted: edgeward stopped or restarted before it had recorded an end, so take it as unfinished",
            ),
            Self::Failed { why } => write!(f, "failed: {why}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Ending {
    pub outcome: Outcome,
    /// Sentences for the model, such as what the sandbox may have stopped.
    pub notes: Vec<String>,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            notes: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Record {
    pub id: String,
    pub grant: String,
    pub command: String,
    pub cwd: String,
    #[ts(type = "string")]
    pub started: Timestamp,
    #[ts(type = "string | null")]
    pub ended: Option<Timestamp>,
    /// None while it runs.
    pub ending: Option<Ending>,
}

const SELECT: &str = "SELECT id, grant_id, command, cwd, started_at, ended_at, ending FROM tasks";

impl Record {
    pub fn state(&self) -> String {
        match &self.ending {
            Some(ending) => ending.outcome.to_string(),
            None => "still running".to_owned(),
        }
    }

    pub(super) fn note(&mut self, note: String) {
        if let Some(ending) = &mut self.ending {
            ending.notes.push(note);
        }
    }

    /// For the row of a task that this instance does not run.
    pub(super) fn or_interrupted(mut self) -> Self {
        self.ended.get_or_insert_with(Timestamp::now);
        self.ending.get_or_insert(Outcome::Interrupted.into());
        self
    }

    /// Each save gives the row a new, highest `rowid`, which orders tasks whatever the clock did.
    pub(super) fn save(&self, db: &Connection, output_bytes: u64) -> rusqlite::Result<()> {
        let started = self.started.as_millisecond();
        let ended = self.ended.map(Timestamp::as_millisecond);
        let ending = self.ending.as_ref().map(Json);
        db.prepare_cached("INSERT OR REPLACE INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)")?
            .execute(params![
                self.id,
                self.grant,
                self.command,
                self.cwd,
                started,
                ended,
                ending,
                output_bytes as i64
            ])
            .map(drop)
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            grant: row.get(1)?,
            command: row.get(2)?,
            cwd: row.get(3)?,
            started: clock::timestamp(row.get(4)?),
            ended: row.get::<_, Option<i64>>(5)?.map(clock::timestamp),
            ending: row
                .get::<_, Option<Json<Ending>>>(6)?
                .map(|ending| ending.0),
        })
    }
}

pub fn find(db: &Connection, id: &str) -> rusqlite::Result<Option<Record>> {
    db.prepare_cached(&format!("{SELECT} WHERE id = ?1"))?
        .query_row([id], Record::from_row)
        .optional()
}

/// Newest first.
pub fn list(db: &Connection) -> rusqlite::Result<Vec<Record>> {
    db.prepare_cached(&format!("{SELECT} ORDER BY rowid DESC"))?
        .query_map([], Record::from_row)?
        .collect()
}

/// Drops the oldest ended tasks past the limits, and gives their ids.
pub fn prune(db: &Connection) -> rusqlite::Result<Vec<String>> {
    db.prepare_cached(
        "DELETE FROM tasks WHERE id IN (
             SELECT id FROM (
                 SELECT id, row_number() OVER newest AS count, sum(output_bytes) OVER newest AS bytes
                 FROM tasks WHERE ended_at IS NOT NULL WINDOW newest AS (ORDER BY rowid DESC))
             WHERE count > ?1 OR bytes > ?2)
         RETURNING id",
    )?
    .query_map(params![MAX_ENDED, MAX_OUTPUT_BYTES], |row| row.get(0))?
    .collect()
}

pub fn result_path(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}.json"))
}

pub fn log_path(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}.log"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saves tasks in turn, each with its end in days from now, and its size. Gives those dropped.
    fn dropped(tasks: impl IntoIterator<Item = (Option<i64>, u64)>) -> Vec<String> {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch(include_str!("../store/migrations/003_tasks.sql"))
            .unwrap();
        let mut dropped = Vec::new();
        for (id, (day, bytes)) in tasks.into_iter().enumerate() {
            let (grant, command, cwd) = Default::default();
            let record = Record {
                id: id.to_string(),
                grant,
                command,
                cwd,
                started: Timestamp::MIN,
                ended: day.map(|day| clock::timestamp(clock::now_ms() + day * 24 * 60 * 60 * 1000)),
                ending: None,
            };
            record.save(&db, bytes).unwrap();
            dropped.extend(prune(&db).unwrap());
        }
        dropped
    }

    #[test]
    fn bulky_tasks_go_and_old_or_running_ones_stay() {
        assert_eq!(
            dropped([(None, 1 << 30), (Some(0), 1 << 30), (Some(0), 1)]),
            ["1"]
        );
        assert!(dropped([-800, -6, 0].map(|day| (Some(day), 0))).is_empty());
    }

    #[test]
    fn the_first_saved_goes_first_whatever_its_time() {
        let then_back = [(Some(9), 0); 200].into_iter().chain([(Some(6), 0)]);
        assert_eq!(dropped(then_back), ["0"]);
    }
}
