//! The journal's table.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::{
    Change, ChangeId, Digest, Journal,
    change::{Action, Plan, State},
    recording::Changed,
};
use crate::{
    store::{Json, clock},
    workspace::Fault,
};

const SELECT: &str =
    "SELECT id, at, grant_id, author, state, undoes, undone_by, plan, bytes FROM changes";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// These never expire. The others' age counts up to the newest before these, not up to now, so
/// that a jump of the clock deletes nothing.
const NEWEST_KEPT: i64 = 200;
/// A row and its file's last block, so that many tiny changes fill the journal too.
const OVERHEAD: u64 = 4096;
/// How far back the previous edit of a file is looked for.
const MAX_CHANGES_BETWEEN_EDITS: i64 = 32;

/// How much of the journal a change takes, with a copy of `saved` bytes.
pub(super) fn cost(plan: &Plan, saved: u64) -> u64 {
    let stored = match &plan.action {
        Action::Batch(batch) => batch.bytes,
        _ => saved,
    };
    stored + plan.diff.len() as u64 + OVERHEAD
}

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
        bytes: row.get::<_, i64>(8)? as u64,
        remarks: Vec::new(),
    })
}

impl Journal {
    /// The newest first.
    pub(super) fn select(
        &self,
        condition: &str,
        values: impl Params,
        most: usize,
        wanted: impl Fn(&Change) -> bool,
    ) -> rusqlite::Result<Vec<Change>> {
        self.store.read(|rows| {
            let mut query =
                rows.prepare_cached(&format!("{SELECT} WHERE {condition} ORDER BY id DESC"))?;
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
        let before = before.map_or(i64::MAX, |id| id.0);
        let condition = "id < ? AND state != 'pending' AND part_of IS NULL";
        self.select(condition, [before], most, wanted)
    }

    pub fn find(&self, id: ChangeId) -> rusqlite::Result<Option<Change>> {
        Ok(self
            .select("id = ? AND state != 'pending'", [id.0], 1, |_| true)?
            .pop())
    }

    /// The grant's latest change that still holds and is not itself an undo.
    pub fn latest_of(&self, grant: &str) -> rusqlite::Result<Option<Change>> {
        let condition = "grant_id = ? AND state != 'pending' AND part_of IS NULL AND undoes IS NULL AND undone_by IS NULL";
        Ok(self.select(condition, [grant], 1, |_| true)?.pop())
    }

    /// The recent ones that nobody has undone.
    pub fn interrupted(&self) -> rusqlite::Result<Vec<Change>> {
        let condition = "state = 'interrupted' AND undone_by IS NULL";
        self.select(condition, [], usize::MAX, Change::is_recent)
    }

    /// The changes in, at or above `path` that came after `change` and still hold.
    pub(super) fn built_on(&self, change: &Change, path: &Path) -> rusqlite::Result<Vec<Change>> {
        let is_near = |later: &Change| {
            (later.paths()).any(|other| other.starts_with(path) || path.starts_with(other))
                && !later.parts().contains(&change.id)
        };
        let condition = "id > ?1 AND state != 'pending' AND part_of IS NULL AND undone_by IS NULL
            AND (undoes IS NULL OR undoes < ?1)";
        let mut later = self.select(condition, [change.id.0], usize::MAX, is_near)?;
        later.retain(|later| {
            let mut changed = Changed::default();
            changed.add(self, later).is_ok() && changed.overlap(path)
        });
        Ok(later)
    }

    pub(super) fn newest(&self) -> Result<i64, Fault> {
        let newest = self.store.read(|rows| {
            rows.prepare_cached("SELECT coalesce(max(id), 0) FROM changes")?
                .query_row([], |row| row.get(0))
        });
        newest.map_err(Fault::journal)
    }

    /// A group is undone when all its parts are.
    pub(super) fn settle_groups(&self) -> rusqlite::Result<()> {
        self.store.write_lazily(|rows| {
            rows.execute_batch(
                "UPDATE changes AS whole SET undone_by = (
                     SELECT iif(count(*) = count(undone_by), max(undone_by), NULL)
                     FROM changes WHERE part_of = whole.id
                 ) WHERE id IN (SELECT part_of FROM changes WHERE part_of IS NOT NULL)",
            )
        })
    }

    /// Whether the last change to the file was an edit that left it with this content.
    pub(super) fn was_just_edited(&self, path: &Path, content: &Digest) -> rusqlite::Result<bool> {
        let last = self.select(
            "id > (SELECT max(id) FROM changes) - ?",
            [MAX_CHANGES_BETWEEN_EDITS],
            1,
            |change| change.path() == path,
        )?;
        Ok(last.iter().any(|last| {
            last.undoes.is_none()
                && matches!(&last.plan.action, Action::Rewrite { after, .. } if after == content)
        }))
    }

    pub(super) fn size(&self) -> rusqlite::Result<u64> {
        self.store.read(|rows| {
            rows.prepare_cached("SELECT bytes FROM journal_size")?
                .query_row([], |row| Ok(row.get::<_, i64>(0)? as u64))
        })
    }

    pub(super) fn larger_than(&self, bytes: u64) -> rusqlite::Result<Vec<Change>> {
        let condition = "id IN (SELECT id FROM changes WHERE bytes > ?) AND state != 'pending'";
        self.select(condition, [bytes as i64], usize::MAX, |_| true)
    }

    /// Offers the changes of at most this size, the oldest first, while `wants_more` says so.
    pub(super) fn oldest_up_to(
        &self,
        bytes: u64,
        mut wants_more: impl FnMut(Change) -> bool,
    ) -> rusqlite::Result<()> {
        self.store.read(|rows| {
            // The `+` keeps SQLite from taking the index and then sorting every row.
            let mut query = rows.prepare_cached(&format!(
                "{SELECT} WHERE +bytes <= ? AND state != 'pending' ORDER BY id"
            ))?;
            let mut changes = query.query_map([bytes as i64], change)?;
            while changes.next().transpose()?.is_some_and(&mut wants_more) {}
            Ok(())
        })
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
        (grant, author): (Option<&str>, &str),
        undoes: Option<ChangeId>,
        saved: u64,
    ) -> Result<Change, Fault> {
        let (grant, author) = (grant.map(str::to_owned), author.to_owned());
        let (at, bytes) = (clock::now_ms(), cost(&plan, saved));
        let undone = undoes.map(|id| id.0);
        let id = self.store.write(|rows| {
            rows.prepare_cached(
                "INSERT INTO changes (at, grant_id, author, state, undoes, bytes, plan, diff)
                 VALUES (?, ?, ?, 'pending', ?, ?, ?, ?)",
            )?
            .insert(params![
                at,
                grant,
                author,
                undone,
                bytes as i64,
                Json(&plan),
                plan.diff
            ])
        });
        let id = ChangeId(id.map_err(Fault::journal)?);
        Ok(Change {
            id,
            at,
            grant,
            author,
            undoes,
            undone_by: None,
            remarks: Vec::new(),
            bytes,
            state: State::Pending,
            plan,
        })
    }

    /// Need not wait for the disk: if this is lost, recovery finds that the change was made.
    pub(super) fn end(&self, change: &Change, state: State) -> Result<(), Fault> {
        let ended = self.store.write_lazily(|rows| {
            rows.prepare_cached("UPDATE changes SET state = ?, plan = ? WHERE id = ?")?
                .execute(params![state, Json(&change.plan), change.id.0])?;
            for part in change.parts() {
                for update in [
                    "UPDATE changes SET part_of = ?1 WHERE id = ?2",
                    "UPDATE changes SET undone_by = ?1 WHERE undone_by = ?2",
                ] {
                    (rows.prepare_cached(update)?).execute([change.id.0, part.0])?;
                }
            }
            // Undoing an undo puts the change before it back in force, and so on down the chain.
            let mut mark = rows
                .prepare_cached("UPDATE changes SET undone_by = ? WHERE id = ? RETURNING undoes")?;
            let undone =
                (change.undoes).filter(|_| state == State::Done && change.parts().is_empty());
            let (mut next, mut is_undone) = (undone.map(|id| id.0), true);
            while let Some(id) = next {
                next = mark
                    .query_row(params![is_undone.then_some(change.id.0), id], |row| {
                        row.get(0)
                    })
                    .optional()?
                    .flatten();
                is_undone = !is_undone;
            }
            self.forget_expired(rows)
        });
        ended.map_err(Fault::journal)
    }

    pub(super) fn discard<'c>(
        &self,
        changes: impl IntoIterator<Item = &'c Change>,
    ) -> Result<(), Fault> {
        let mut ids = changes.into_iter().map(|change| change.id).peekable();
        if ids.peek().is_none() {
            return Ok(());
        }
        self.store
            .write_lazily(|rows| ids.try_for_each(|id| self.delete(rows, id)))
            .map_err(Fault::journal)
    }

    /// The file goes first, so that none is ever left without a row.
    fn delete(&self, rows: &Connection, id: ChangeId) -> rusqlite::Result<()> {
        let has_file = std::fs::remove_file(self.saved(id)).is_ok();
        let bytes = (rows.prepare_cached("DELETE FROM changes WHERE id = ? RETURNING bytes")?)
            .query_row([id.0], |row| row.get::<_, i64>(0))
            .optional()?;
        if !has_file && self.blobs.exist() {
            let _ = self.blobs.release(bytes.unwrap_or(0) as u64);
        }
        Ok(())
    }

    pub(super) fn forget_expired(&self, rows: &Connection) -> rusqlite::Result<()> {
        let newest = "SELECT at FROM changes WHERE id <= (SELECT max(id) FROM changes) - ?
                      ORDER BY id DESC LIMIT 1";
        let mut newest = rows.prepare_cached(newest)?;
        let Some(newest) = newest
            .query_row([NEWEST_KEPT], |row| row.get(0))
            .optional()?
        else {
            return Ok(());
        };
        let expired = clock::now_ms().min(newest) - clock::millis(KEPT_FOR);
        let mut oldest = rows.prepare_cached("SELECT id, at FROM changes ORDER BY id LIMIT 1")?;
        while let (id, at) = oldest.query_row([], |row| <(i64, i64)>::try_from(row))?
            && at < expired
        {
            self.delete(rows, ChangeId(id))?;
        }
        Ok(())
    }
}
