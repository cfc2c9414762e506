//! Reading the audit.

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Audit, Entry, Kind, Outcome};
use crate::store::{Json, clock};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub kind: Option<Kind>,
    pub outcome: Option<Outcome>,
    /// A grant's id, or part of a client's name.
    pub client: Option<String>,
    /// A tool's or operation's name.
    pub action: Option<String>,
    /// Part of the client, the action or the subject.
    pub text: Option<String>,
    /// Another spelling of `text`: a path in the subject that starts with this matches too.
    #[serde(skip)]
    pub relative_path: Option<String>,
    /// Only calls that run a command or an operation.
    #[serde(skip)]
    pub commands: bool,
    pub since: Option<Timestamp>,
    pub flagged: bool,
    /// The first rows after this id. Without it, the newest rows.
    pub after: Option<i64>,
    /// Only rows older than this id.
    pub before: Option<i64>,
    /// Only these rows.
    pub ids: Option<Vec<i64>>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[ts(rename = "AuditRow")]
pub struct Row {
    pub id: i64,
    #[serde(flatten)]
    pub entry: Entry,
}

/// Word for word the condition of the index `audit_notable`, as SQLite demands.
const NOTABLE: &str = "(kind != 'call' OR outcome = 'failed' OR outcome = 'refused' OR flagged)";

/// And of the index `audit_commands`.
const COMMANDS: &str = "action IN ('run_cmd', 'run_operation')";

impl Filter {
    /// The most rows in one answer.
    pub const PAGE: u32 = 5_000;

    /// Has only the conditions in use, since each costs time on every row. The numbers are the
    /// places of the values in [`Audit::query`].
    fn sql(&self) -> String {
        let is_notable = self.kind.is_some_and(|kind| kind != Kind::Call)
            || matches!(self.outcome, Some(Outcome::Failed | Outcome::Refused))
            || self.flagged;
        let conditions = [
            (is_notable, NOTABLE),
            (self.commands, COMMANDS),
            (self.before.is_some(), "id < ?11"),
            (
                self.ids.is_some(),
                "id IN (SELECT value FROM json_each(?3))",
            ),
            (self.kind.is_some(), "kind = ?4"),
            (self.outcome.is_some(), "outcome = ?5"),
            (self.flagged, "flagged"),
            (self.since.is_some(), "at >= ?6"),
            (self.action.is_some(), "action = ?7"),
            (
                self.client.is_some(),
                r"(grant_id = ?8 OR who LIKE ?9 ESCAPE '\')",
            ),
            (
                self.text.is_some(),
                r"(subject LIKE ?2 ESCAPE '\' OR action LIKE ?2 ESCAPE '\' OR who LIKE ?2 ESCAPE '\'
                   OR ?10 IS NOT NULL AND instr(' ' || replace(subject, './', ''), ' ' || ?10))",
            ),
        ];
        let conditions: String = conditions
            .into_iter()
            .filter(|(is_used, _)| *is_used)
            .flat_map(|(_, condition)| [" AND ", condition])
            .collect();
        let index = if is_notable {
            "INDEXED BY audit_notable"
        } else if self.commands {
            "INDEXED BY audit_commands"
        } else {
            ""
        };
        let order = if self.after.is_some() { "ASC" } else { "DESC" };
        format!(
            "SELECT * FROM audit {index} WHERE id > ?1{conditions} ORDER BY id {order} LIMIT ?12"
        )
    }
}

impl Audit {
    /// Oldest first. Blocks.
    pub fn query(&self, filter: &Filter) -> rusqlite::Result<Vec<Row>> {
        // What is stored is worth showing even when the queue can't be written.
        let _ = self.flush();
        let values = params![
            filter.after.unwrap_or(0),
            filter.text.as_deref().map(containing),
            filter.ids.as_ref().map(Json),
            filter.kind,
            filter.outcome,
            filter.since.map(Timestamp::as_millisecond),
            filter.action,
            filter.client,
            filter.client.as_deref().map(containing),
            filter.relative_path,
            filter.before,
            filter.limit.unwrap_or(50).min(Filter::PAGE),
        ];
        let mut rows: Vec<Row> = self.repairing(|| {
            self.0.store.read(|db| {
                db.prepare_cached(&filter.sql())?
                    .query_map(values, row_from)?
                    .collect()
            })
        })?;
        rows.sort_by_key(|row| row.id);
        Ok(rows)
    }
}

fn containing(text: &str) -> String {
    format!(
        "%{}%",
        text.replace('\\', "\\\\")
            .replace('%', "\\%")
            .replace('_', "\\_")
    )
}

fn row_from(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    Ok(Row {
        id: row.get(0)?,
        entry: Entry {
            at: clock::timestamp(row.get(1)?),
            kind: row.get(2)?,
            who: row.get(3)?,
            grant: row.get(4)?,
            edge: row.get(5)?,
            action: row.get(6)?,
            subject: row.get(7)?,
            outcome: row.get(8)?,
            duration_us: row.get(9)?,
            flagged: row.get(10)?,
            reason: row.get(11)?,
        },
    })
}
