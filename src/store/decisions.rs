//! What the owner has decided about access, as the store holds it.
//!
//! Going back to an older store must not take any of it back. A damaged store is why people go
//! back, so each change by the owner also leaves a copy beside the store.

use std::{collections::BTreeMap, path::Path};

use edgeward_common::private;
use rusqlite::{Connection, OptionalExtension, params_from_iter, types::Value};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::store::clock;

pub const FILE_NAME: &str = "decisions.json";

/// The `revoked_at` of a grant that ended only because the store went back to before it was made.
const NOT_YET_MADE: i64 = 0;

/// How the rows of a table meet those of an older store.
#[derive(Clone, Copy, PartialEq)]
enum Merge {
    /// A missing row is a decision too.
    Alone,
    Overwrite,
    Add,
}

/// Every other table is history, which goes back in time.
const TABLES: &[(&str, Merge)] = &[
    ("credentials", Merge::Alone),
    ("switches", Merge::Alone),
    ("providers", Merge::Alone),
    ("devices", Merge::Alone),
    ("notice_targets", Merge::Alone),
    ("client_documents", Merge::Alone),
    ("clients", Merge::Add),
    ("grants", Merge::Overwrite),
    ("tokens", Merge::Add),
];

/// It holds the passphrase.
#[derive(Serialize, Deserialize)]
pub struct Decisions {
    /// When the owner last changed something.
    pub changed_at: Option<i64>,
    /// The id of the pasted client, which is made once and never rotated.
    pub installation: Option<String>,
    pub format: u32,
    tables: BTreeMap<String, Vec<Row>>,
}

/// By the names of the columns, since the two stores may differ in format.
type Row = BTreeMap<String, Cell>;

#[derive(Serialize, Deserialize)]
struct Cell(#[serde(with = "PlainValue")] Value);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Value", untagged)]
enum PlainValue {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(Vec<u8>),
}

impl Store {
    /// The change stands without the copy, so a failure is only logged.
    pub fn copy_decisions(&self) {
        // Or an earlier reading could be written after a later one.
        let store = self.0.writer.lock();
        let file = self.0.path.with_file_name(FILE_NAME);
        let before = Decisions::from_copy(&file).and_then(|copy| copy.changed_at);
        let copied = Decisions::read(&store).map_err(anyhow::Error::from);
        let copied = copied.and_then(|mut decisions| {
            decisions.changed_at = before.max(Some(clock::now_ms()));
            decisions.save(&file)
        });
        if let Err(error) = copied {
            tracing::warn!("can't write {}: {error}", file.display());
        }
    }
}

impl Decisions {
    pub fn read(store: &Connection) -> rusqlite::Result<Self> {
        let store = store.unchecked_transaction()?;
        let mut tables = BTreeMap::new();
        for (table, _) in TABLES {
            let columns = columns_of(&store, table)?;
            if columns.is_empty() {
                continue;
            }
            let mut query = store.prepare(&format!("SELECT * FROM {table}"))?;
            let rows = query.query_map([], |row| {
                let cells = columns.iter().enumerate();
                cells
                    .map(|(at, name)| Ok((name.clone(), Cell(row.get(at)?))))
                    .collect()
            })?;
            tables.insert((*table).to_owned(), rows.collect::<Result<_, _>>()?);
        }
        Ok(Self {
            changed_at: None,
            installation: store
                .query_row("SELECT client_id FROM credentials", [], |row| row.get(0))
                .optional()?,
            format: store.pragma_query_value(None, "user_version", |row| row.get(0))?,
            tables,
        })
    }

    pub fn from_copy(file: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(file).ok()?).ok()
    }

    /// A copy that can't be brought up to date is removed, since it would be believed.
    pub fn save(&self, file: &Path) -> anyhow::Result<()> {
        private::replace(file, &serde_json::to_vec(self)?).or_else(|error| {
            private::remove(file)?;
            Err(error.into())
        })
    }

    /// Puts them in force in `older`, whose foreign keys are off.
    ///
    /// A grant that `older` lacks is ended. Its row stays, so that a new sign-in keeps its limits.
    pub fn impose(&self, older: &Connection) -> rusqlite::Result<()> {
        let made = "SELECT json_group_array(id) FROM grants WHERE revoked_at IS NOT ?1";
        let known: String = older.query_row(made, [NOT_YET_MADE], |row| row.get(0))?;
        self.merge_tables(older)?;
        let end_later = "UPDATE grants
            SET revoked_at = iif(id IN (SELECT value FROM json_each(?2)), NULL, ?1)
            WHERE kind != 'bridge' AND ifnull(revoked_at, ?1) = ?1";
        older.execute(end_later, (NOT_YET_MADE, known)).map(drop)
    }

    fn merge_tables(&self, older: &Connection) -> rusqlite::Result<()> {
        // One that was allowed then may have been used or denied since.
        older.execute("DELETE FROM approvals", [])?;
        for (table, merge) in TABLES {
            let columns = columns_of(older, table)?;
            let Some(rows) = self.tables.get(*table).filter(|_| !columns.is_empty()) else {
                continue;
            };
            if *merge == Merge::Alone {
                older.execute(&format!("DELETE FROM {table}"), [])?;
            }
            let on_conflict = if *merge == Merge::Add {
                "IGNORE"
            } else {
                "REPLACE"
            };
            for row in rows {
                let (names, values): (Vec<&str>, Vec<Value>) = (columns.iter())
                    .filter_map(|name| Some((name.as_str(), row.get(name)?.0.clone())))
                    .unzip();
                let (places, names) = (vec!["?"; names.len()].join(", "), names.join(", "));
                let insert =
                    format!("INSERT OR {on_conflict} INTO {table} ({names}) VALUES ({places})");
                older
                    .prepare_cached(&insert)?
                    .execute(params_from_iter(values))?;
            }
        }
        Ok(())
    }

    /// Makes room for these tokens, except where `older` has seen the later use of a grant.
    pub fn drop_superseded_tokens(&self, older: &Connection) -> rusqlite::Result<()> {
        let delete = "DELETE FROM tokens WHERE grant_id IN (
            SELECT id FROM grants WHERE id = ?1 AND ifnull(last_used_at, 0) <= ifnull(?2, 0))";
        let grants = self.rows("grants");
        for grant in grants.filter(|grant| cell(grant, "revoked_at") == Value::Null) {
            older.execute(delete, [cell(grant, "id"), cell(grant, "last_used_at")])?;
        }
        Ok(())
    }

    /// Revokes in `store` what is revoked here. A bridge is the one kind that can be let in again,
    /// so that counts only `with_bridges`.
    pub fn revoke_in(&self, store: &Connection, with_bridges: bool) -> rusqlite::Result<()> {
        let revoke = "UPDATE grants SET revoked_at = ?2
            WHERE id = ?1 AND ?2 != ?4 AND (?3 OR kind != 'bridge')";
        for grant in self.rows("grants") {
            let values = (
                cell(grant, "id"),
                cell(grant, "revoked_at"),
                with_bridges,
                NOT_YET_MADE,
            );
            store.prepare_cached(revoke)?.execute(values)?;
        }
        let end_tokens =
            "DELETE FROM tokens WHERE grant_id IN (SELECT id FROM grants WHERE revoked_at NOTNULL)";
        store.execute(end_tokens, []).map(drop)
    }

    pub fn is_paused(&self) -> bool {
        let paused = Value::Text("paused".to_owned());
        self.rows("switches").any(|row| cell(row, "name") == paused)
    }

    fn rows(&self, table: &str) -> impl Iterator<Item = &Row> {
        self.tables.get(table).into_iter().flatten()
    }
}

fn cell(row: &Row, column: &str) -> Value {
    row.get(column).map_or(Value::Null, |cell| cell.0.clone())
}

/// Empty if the store has no such table.
fn columns_of(store: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    store
        .prepare_cached("SELECT name FROM pragma_table_info(?1)")?
        .query_map([table], |row| row.get(0))?
        .collect()
}
