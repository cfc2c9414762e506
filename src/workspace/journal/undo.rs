//! Reversing a change. The reversal is an ordinary change, so it can be undone in turn.

use std::{io, path::Path};

use super::{Change, ChangeId, Original, Writer, change::Action};
use crate::workspace::{Access, Fault, PathError};

#[derive(Debug, thiserror::Error)]
pub enum UndoError {
    #[error(
        "There is no {0}. It may have expired, or lie in other folders; list the changes to see the ids."
    )]
    Unknown(ChangeId),
    #[error("{0} was already undone by {1}. Undo that one to bring it back.")]
    Undone(ChangeId, ChangeId),
    #[error("{0} and all later changes of its client are already undone.")]
    NothingSince(ChangeId),
    #[error("There is nothing to undo. Give the id of a change that still holds.")]
    Nothing,
    #[error("Nothing was undone: {0} needs the owner's approval by itself. Undo one at a time.")]
    Unapproved(ChangeId),
    #[error("The changes were undone, but are listed one by one: {0}")]
    Ungrouped(#[from] PathError),
    #[error("{0} was not undone: {1}")]
    Path(ChangeId, PathError),
    #[error("{0} was not undone: {1}")]
    Outdated(ChangeId, String),
    #[error("The journal can't be read ({0}). The owner can run `edgeward doctor`.")]
    Store(#[from] rusqlite::Error),
}

impl Writer<'_> {
    pub(super) fn visible(&self, id: ChangeId) -> Result<Change, UndoError> {
        let is_visible = |change: &Change| {
            self.layout()
                .is_none_or(|layout| change.is_visible_in(layout))
        };
        (self.journal.find(id)?.filter(is_visible)).ok_or(UndoError::Unknown(id))
    }

    /// `change` is no group.
    pub(super) fn undo_one(&mut self, change: &Change, force: bool) -> Result<Change, UndoError> {
        let (id, mut path) = (change.id, change.path().to_owned());
        let diff = reversed(&self.journal.diff(id)?);
        self.undoing = Some(change.clone());
        let undone = match &change.plan.action {
            Action::Batch(batch) => self.reverse_batch(batch, force).map_err(|obstacle| {
                path.clone_from(&obstacle.0);
                self.at(obstacle)
            }),
            _ => self.reverse(change, force, if force { "" } else { &diff }),
        };
        self.undoing = None;
        undone.or_else(|error| {
            let is_gone = matches!(
                error.fault,
                Fault::Missing { .. } | Fault::IsFolder | Fault::Gone
            ) || is_not_found(&error.fault);
            Err(if is_gone || matches!(error.fault, Fault::ChangedSince) {
                UndoError::Outdated(id, self.why_outdated(change, &path, is_gone)?)
            } else {
                UndoError::Path(id, error)
            })
        })
    }

    /// What has happened to a change's path since, and the ways on.
    fn why_outdated(
        &self,
        change: &Change,
        real: &Path,
        is_gone: bool,
    ) -> rusqlite::Result<String> {
        let path = self.shown(real);
        let what = if is_gone {
            "has been moved or deleted since"
        } else {
            "has changed since"
        };
        let cause = match self.named(self.journal.built_on(change, real)?.iter()) {
            Some(later) => format!(". First undo what came later, in this order: {later}"),
            None if change.is_interrupted() => {
                ", or was left half written when edgeward stopped".to_owned()
            }
            None => ", and the journal has no later change to it: another program did that, which undo can't take back".to_owned(),
        };
        let way_on = if is_gone && !change.is_of_many() {
            "`--force` makes no difference until it is there again.".to_owned()
        } else {
            forced(change)
        };
        Ok(format!("`{path}` {what}{cause}. {way_on}"))
    }

    fn reverse(&self, change: &Change, force: bool, diff: &str) -> Result<Change, PathError> {
        let named = |path| self.target(path, Access::Rename);
        let unless_forced = |digest| Some(digest).filter(|_| !force);
        match &change.plan.action {
            Action::Create { tree } => {
                // A new folder such as `~/.config` can't be renamed, but can go again while it is empty.
                let target =
                    named(change.path()).or_else(|_| self.target(change.path(), Access::Write))?;
                self.delete_if(&target, unless_forced(tree), diff)
            }
            Action::Delete { tree } => self.restore(&named(change.path())?, change, tree, diff),
            Action::Move { from, tree, .. } => {
                self.rename_if(&named(change.path())?, &named(from)?, unless_forced(tree))
            }
            Action::Rewrite { .. } => self.with_unchanged(change, force, |now| {
                let saved = self.open_old_bytes(change);
                let (saved, before) = saved.map_err(|fault| self.error(now.target, fault))?;
                self.rewrite(now, saved, &before, change.plan.old_mode, diff)
            }),
            Action::Append { offset, .. } => {
                self.with_unchanged(change, force, |now| self.truncate(now, *offset, diff))
            }
            Action::Truncate { .. } => self.with_unchanged(change, force, |now| {
                let saved = self.open_saved(change.id);
                let saved = saved.map_err(|fault| self.error(now.target, fault))?;
                self.append(now, saved, diff)
            }),
            Action::Batch(_) | Action::Group { .. } => {
                Err(Fault::journal("it is no single change").at(change.path()))
            }
        }
    }

    fn with_unchanged(
        &self,
        change: &Change,
        force: bool,
        reverse: impl FnOnce(&Original) -> Result<Change, PathError>,
    ) -> Result<Change, PathError> {
        let target = self.target(change.path(), Access::Write)?;
        let open = || {
            let (file, metadata) = target.open_file()?;
            if force || change.plan.action.has_left(&file)? {
                Ok((file, metadata))
            } else {
                Err(Fault::ChangedSince)
            }
        };
        let (file, metadata) = open().map_err(|fault| self.error(&target, fault))?;
        reverse(&Original {
            target: &target,
            file: &file,
            metadata: &metadata,
        })
    }
}

/// What a forced undo of `change` would do now.
fn forced(change: &Change) -> String {
    let id = change.id;
    let is_shorter = |offset: &u64| {
        change
            .path()
            .metadata()
            .is_ok_and(|now| now.len() < *offset)
    };
    let effect = match &change.plan.action {
        Action::Create { .. } => format!(
            "delete it, since {id} made it, and would not bring back what {id} wrote. The journal would keep a copy of it as it is now"
        ),
        Action::Append { offset, .. } if is_shorter(offset) => {
            format!("do nothing, since it is now shorter than before {id}")
        }
        Action::Append { offset, .. } => format!(
            "cut off all after its first {offset} bytes, later additions too. The journal would keep a copy of those"
        ),
        Action::Truncate { .. } => format!("add what {id} cut off to its end"),
        Action::Batch(_) | Action::Group { .. } => format!(
            "put each path of {id} back as it was before. The journal would keep a copy of them as they are now"
        ),
        Action::Move { .. } => "move it back as it is now".to_owned(),
        Action::Rewrite { .. } | Action::Delete { .. } => format!(
            "replace all of it with what it held before {id}. The journal would keep a copy of it as it is now"
        ),
    };
    format!("The owner's `edgeward undo {id} --force` would {effect}.")
}

fn is_not_found(fault: &Fault) -> bool {
    matches!(fault, Fault::Io(error) if error.kind() == io::ErrorKind::NotFound)
}

/// The diff that leads back.
fn reversed(diff: &str) -> String {
    let (mut text, mut added, mut last_was_added) = (String::new(), String::new(), false);
    for line in diff.lines() {
        match line.split_at_checked(1).unwrap_or_default() {
            ("-", rest) => added += &format!("+{rest}\n"),
            ("+", rest) => text += &format!("-{rest}\n"),
            ("\\", _) if last_was_added => added += &format!("{line}\n"),
            ("\\", _) => text += &format!("{line}\n"),
            _ => {
                text += &std::mem::take(&mut added);
                let ranges = line
                    .strip_prefix("@@ -")
                    .and_then(|rest| rest.strip_suffix(" @@")?.split_once(" +"));
                text += &ranges.map_or_else(
                    || format!("{line}\n"),
                    |(old, new)| format!("@@ -{new} +{old} @@\n"),
                );
            }
        }
        last_was_added = line.starts_with('-');
    }
    text + &added
}
