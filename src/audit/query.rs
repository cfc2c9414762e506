//! Reading the audit.

use jiff::Timestamp;
use rusqlite::named_params;
use serde::{Deserialize, Serialize};

use super::{Audit, Entry, Kind, Outcome};
use crate::{clock, store::Json};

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
    pub since: Option<Timestamp>,
    pub flagged: bool,
    /// The first rows after this id. Without it, the newest rows.
    pub after: Option<i64>,
    /// Only these rows.
    pub ids: Option<Vec<i64>>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub id: i64,
    #[serde(flatten)]
    pub entry: Entry,
}

impl Filter {
    /// The most rows in one answer.
    pub const PAGE: u32 = 5_000;
}

impl Audit {
    /// Oldest first. Blocks.
    pub fn query(&self, filter: &Filter) -> rusqlite::Result<Vec<Row>> {
        // What is stored is worth showing even when the queue can't be written.
        let _ = self.flush();
        let sql = format!(
            "SELECT * FROM audit WHERE id > :after AND {ids}
               AND (:kind IS NULL OR kind = :kind)
               AND (:outcome IS NULL OR outcome = :outcome)
               AND (:action IS NULL OR action = :action)
               AND (:since IS NULL OR at >= :since)
               AND (flagged OR NOT :flagged)
               AND (:client IS NULL OR grant_id = :client OR who LIKE :name ESCAPE '\\')
               AND (:text IS NULL OR subject LIKE :text ESCAPE '\\' OR action LIKE :text ESCAPE '\\'
                    OR who LIKE :text ESCAPE '\\')
             ORDER BY id {order} LIMIT :limit",
            ids = if filter.ids.is_some() {
                "id IN (SELECT value FROM json_each(:ids))"
            } else {
                ":ids IS NULL"
            },
            order = if filter.after.is_some() {
                "ASC"
            } else {
                "DESC"
            },
        );
        let values = named_params! {
            ":after": filter.after.unwrap_or(0),
            ":ids": filter.ids.as_ref().map(Json),
            ":kind": filter.kind,
            ":outcome": filter.outcome,
            ":action": filter.action,
            ":since": filter.since.map(Timestamp::as_millisecond),
            ":flagged": filter.flagged,
            ":client": filter.client,
            ":name": filter.client.as_deref().map(containing),
            ":text": filter.text.as_deref().map(containing),
            ":limit": filter.limit.unwrap_or(50).min(Filter::PAGE),
        };
        let mut rows: Vec<Row> = self.0.store.read(|db| {
            db.prepare_cached(&sql)?
                .query_map(values, row_from)?
                .collect()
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
        },
    })
}
