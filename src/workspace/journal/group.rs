//! Several changes that count as one: all are made or none, and one undo takes all back.
//!
//! Each part is an ordinary change, which lists leave out once the group's own row is written. So
//! after a crash, the parts made so far are simply listed one by one.

use super::{
    Author, Change, ChangeId, UndoError, Writer,
    change::{Action, Plan, State},
    outline::Outline,
};
use crate::{
    platform::fs::Kind,
    workspace::{Fault, PathError},
};

impl Writer<'_> {
    /// `work` makes at least one change. If it fails, those that it has made are taken back.
    pub fn together<E: From<PathError>>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<Change, E> {
        self.group(None, work)
    }

    fn group<E: From<PathError>>(
        &mut self,
        undoes: Option<ChangeId>,
        work: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<Change, E> {
        self.made.take();
        let outcome = work(self);
        let mut parts = self.made.take();
        if let Err(error) = outcome {
            self.take_back(&parts);
            return Err(error);
        }
        if parts.len() == 1 && parts[0].undoes == undoes {
            return Ok(parts.remove(0));
        }
        let outline = Outline::of_parts(&parts);
        let path = outline.tops.first().cloned().unwrap_or_default();
        let action = Action::Group {
            parts: parts.iter().map(|part| part.id).collect(),
            outline,
        };
        let plan = Plan::new(&path, Kind::Folder, action, "");
        let write = || {
            let mut group = self.journal.begin(plan, self.author.by(), undoes, 0)?;
            self.journal.end(&group, State::Done)?;
            group.remarks = parts.into_iter().flat_map(|part| part.remarks).collect();
            group.remarks.dedup();
            Ok(group)
        };
        write().map_err(|fault: Fault| self.at((path, fault)).into())
    }

    /// What can't be taken back stays in the journal, with all before it.
    fn take_back(&mut self, parts: &[Change]) {
        let author = std::mem::replace(&mut self.author, Author::Recovery);
        for part in parts.iter().rev() {
            match self.undo_one(part, false) {
                Ok(undo) => drop(self.journal.discard([part, &undo])),
                Err(error) => {
                    tracing::warn!("{error}");
                    break;
                }
            }
        }
        self.author = author;
    }

    /// That change and all later ones of its client that still hold, the newest first.
    fn since(&self, id: ChangeId) -> Result<Vec<Change>, UndoError> {
        let first = self.visible(id)?;
        self.flush_running(|record| Some(&record.grant) == first.grant.as_ref());
        let start = first.parts().iter().map(|id| id.0).fold(id.0, i64::min);
        // An undo of one of these, and the change that it undid, cancel out.
        let condition = "id >= ?1 AND grant_id IS ?2 AND author = coalesce(?3, author)
            AND state != 'pending' AND undone_by IS NULL AND (undoes IS NULL OR undoes < ?1)";
        let author = first.grant.is_none().then_some(&first.author);
        let values = rusqlite::params![start, first.grant, author];
        let later =
            (self.journal).select(condition, values, usize::MAX, |it| it.parts().is_empty())?;
        if later.is_empty() {
            return Err(UndoError::NothingSince(id));
        }
        Ok(later)
    }

    /// Those that an undo names, the newest first, if each still holds.
    pub fn chosen(
        &self,
        ids: &[ChangeId],
        since: Option<ChangeId>,
    ) -> Result<Vec<Change>, UndoError> {
        let mut changes = since.map_or(Ok(Vec::new()), |id| self.since(id))?;
        for id in ids {
            let change = self.visible(*id)?;
            if let Some(by) = change.undone_by {
                return Err(UndoError::Undone(*id, by));
            }
            changes.push(change);
        }
        changes.sort_by_key(|change| -change.id.0);
        changes.dedup_by_key(|change| change.id);
        Ok(changes)
    }

    /// What an undo of these reverses, one after the other.
    pub fn parts_of(&self, changes: &[Change]) -> Result<Vec<Change>, UndoError> {
        let mut parts = Vec::new();
        for change in changes {
            let own = [change.id];
            let ids = Some(change.parts()).filter(|parts| !parts.is_empty());
            for id in ids.unwrap_or(&own) {
                parts.push(self.visible(*id)?);
            }
        }
        parts.retain(|part| part.undone_by.is_none());
        parts.sort_by_key(|part| -part.id.0);
        parts.dedup_by_key(|part| part.id);
        Ok(parts)
    }

    /// As one change. With `force`, later changes to a file don't stop it; they are saved, as
    /// always. `may_undo` is asked just before each part.
    pub fn undo(
        &mut self,
        changes: &[Change],
        force: bool,
        may_undo: impl Fn(&Self, &Change) -> Result<(), UndoError>,
    ) -> Result<Change, UndoError> {
        let parts = self.parts_of(changes)?;
        let Some(oldest) = changes.last().filter(|_| !parts.is_empty()) else {
            return Err(UndoError::Nothing);
        };
        let undo = self.group(Some(oldest.id), |writer| {
            parts.iter().try_for_each(|part| {
                may_undo(writer, part)?;
                writer.undo_one(part, force).map(drop)
            })
        })?;
        self.journal.settle_groups()?;
        Ok(undo)
    }
}
