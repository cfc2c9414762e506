//! The journal's table.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::{
    Author, Change, ChangeId, Journal,
    change::{Plan, State},
};
use crate::{clock, store::Json, workspace::Fault};

const MOST_BYTES: i64 = 2 << 30;
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// These never expire by age, so even a clock that stays ahead does not empty the journal.
const NEWEST_KEPT: i64 = 200;
/// A row and its file's last block, so that many tiny changes fill the journal too.
const OVERHEAD: i64 = 4096;

fn change(row: &Row) -> rusqlite::Result<Change> {
    Ok(Change {
        id: ChangeId(row.get(0)?),
        at: row.get(1)?,
        grant: row.get(2)?,
        author: row.get(3)?,
        state: row.get(4)?,
        undoes: row.get::<_, Option<_>>(5)?.map(ChangeId),
        undone_by: row.get::<_, Option<_>>(6)?.map(ChangeId),
        plan: row.get::<_, Json<Plan>>(7)?.0,
    })
}

impl Journal {
    /// The newest first.
    fn select(
        &self,
        condition: &str,
        values: impl Params,
        most: usize,
        wanted: impl Fn(&Change) -> bool,
    ) -> rusqlite::Result<Vec<Change>> {
        self.store.read(|rows| {
            let mut query = rows.prepare_cached(&format!(
                "SELECT id, at, grant_id, author, state, undoes, undone_by, plan FROM changes
                 WHERE {condition} ORDER BY id DESC"
            ))?;
            query
                .query_map(values, change)?
                .filter(|row| row.as_ref().map_or(true, &wanted))
                .take(most)
                .collect()
        })
    }

    /// The newest first, from below `before`.
    pub fn list(
        &self,
        before: Option<ChangeId>,
        most: usize,
        wanted: impl Fn(&Change) -> bool,
    ) -> rusqlite::Result<Vec<Change>> {
        self.select(
            "id < ? AND state != 'pending'",
            [before.map_or(i64::MAX, ChangeId::number)],
            most,
            wanted,
        )
    }

    pub fn find(&self, id: ChangeId) -> rusqlite::Result<Option<Change>> {
        Ok(self
            .select("id = ? AND state != 'pending'", [id.0], 1, |_| true)?
            .pop())
    }

    /// The grant's latest change that still holds and is not itself an undo.
    pub fn latest_of(&self, grant: &str) -> rusqlite::Result<Option<Change>> {
        let condition =
            "grant_id = ? AND state != 'pending' AND undoes IS NULL AND undone_by IS NULL";
        Ok(self.select(condition, [grant], 1, |_| true)?.pop())
    }

    /// A short unified diff. It is empty for moves, folders and binary files.
    pub fn diff(&self, id: ChangeId) -> rusqlite::Result<String> {
        self.store.read(|rows| {
            rows.query_row("SELECT diff FROM changes WHERE id = ?", [id.0], |row| {
                row.get(0)
            })
        })
    }

    pub(super) fn pending(&self) -> Result<Vec<Change>, Fault> {
        self.select("state = 'pending'", [], usize::MAX, |_| true)
            .map_err(Fault::journal)
    }

    pub(super) fn begin(
        &self,
        plan: Plan,
        author: Author,
        undoes: Option<ChangeId>,
        saved: u64,
    ) -> Result<Change, Fault> {
        let (grant, author) = match author {
            Author::Client { grant, name, .. } => (Some(grant.to_owned()), name.to_owned()),
            Author::Owner => (None, "owner".to_owned()),
            Author::Recovery => (None, "edgeward's recovery".to_owned()),
        };
        let (at, bytes) = (
            clock::now_ms(),
            saved as i64 + plan.diff.len() as i64 + OVERHEAD,
        );
        let id = self.store.write(|rows| {
            let (_, total) = newest(rows)?;
            rows.prepare_cached(
                "INSERT INTO changes (at, grant_id, author, state, undoes, bytes_before, bytes_after, plan, diff)
                 VALUES (?, ?, ?, 'pending', ?, ?, ?, ?, ?)",
            )?
            .insert(params![at, grant, author, undoes.map(ChangeId::number), total, total + bytes, Json(&plan), plan.diff])
        });
        let id = ChangeId(id.map_err(Fault::journal)?);
        Ok(Change {
            id,
            at,
            grant,
            author,
            undoes,
            undone_by: None,
            state: State::Pending,
            plan,
        })
    }

    /// Need not wait for the disk: if this is lost, recovery finds that the change was made.
    pub(super) fn end(&self, change: &Change, state: State) -> Result<(), Fault> {
        let ended = self.store.write_lazily(|rows| {
            rows.prepare_cached("UPDATE changes SET state = ?, plan = ? WHERE id = ?")?
                .execute(params![state, Json(&change.plan), change.id.0])?;
            // Undoing an undo puts the change before it back in force, and so on down the chain.
            let mut mark = rows
                .prepare_cached("UPDATE changes SET undone_by = ? WHERE id = ? RETURNING undoes")?;
            let (mut next, mut is_undone) = (
                change
                    .undoes
                    .filter(|_| state == State::Done)
                    .map(ChangeId::number),
                true,
            );
            while let Some(id) = next {
                next = mark
                    .query_row(params![is_undone.then_some(change.id.0), id], |row| {
                        row.get(0)
                    })
                    .optional()?
                    .flatten();
                is_undone = !is_undone;
            }
            self.forget_oldest(rows)
        });
        ended.map_err(Fault::journal)
    }

    pub(super) fn discard(&self, id: ChangeId) -> Result<(), Fault> {
        self.store
            .write_lazily(|rows| self.delete(rows, id))
            .map_err(Fault::journal)
    }

    /// The file goes first, so that none is ever left without a row.
    fn delete(&self, rows: &Connection, id: ChangeId) -> rusqlite::Result<()> {
        let _ = std::fs::remove_file(self.saved(id));
        rows.prepare_cached("DELETE FROM changes WHERE id = ?")?
            .execute([id.0])
            .map(drop)
    }

    pub(super) fn forget_oldest(&self, rows: &Connection) -> rusqlite::Result<()> {
        let (newest, total) = newest(rows)?;
        let expired = clock::at_least_ms() - clock::millis(KEPT_FOR);
        let mut oldest =
            rows.prepare_cached("SELECT id, at, bytes_before FROM changes ORDER BY id LIMIT 1")?;
        while let Some((id, at, before)) = oldest
            .query_row([], |row| <(i64, i64, i64)>::try_from(row))
            .optional()?
            && id < newest
            && (total - before > MOST_BYTES || (at < expired && id <= newest - NEWEST_KEPT))
        {
            self.delete(rows, ChangeId(id))?;
        }
        Ok(())
    }
}

/// The last row's id and running total.
fn newest(rows: &Connection) -> rusqlite::Result<(i64, i64)> {
    let mut query =
        rows.prepare_cached("SELECT id, bytes_after FROM changes ORDER BY id DESC LIMIT 1")?;
    Ok(query
        .query_row([], |row| row.try_into())
        .optional()?
        .unwrap_or_default())
}
