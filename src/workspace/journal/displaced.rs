//! What another program saves between a change's last check and its rename.
//!
//! No check closes that gap, so a rename only ever moves the old state to the change's temporary
//! name. There it is looked at, and journaled if it is not what the change has a copy of.

use std::{
    fs::File,
    time::{Duration, Instant},
};

use cap_std::fs::Metadata;

use super::{
    Author, Change, Digest, Original, Writer, archive,
    change::{Action, Plan, State},
    content::from,
    tree::{self, Spot},
};
use crate::{
    platform::fs::{self, Kind},
    workspace::{Fault, Target},
};

/// How long a program that has a file open to write is given to finish its save.
const MAX_WAIT_FOR_SAVE: Duration = Duration::from_millis(500);

pub(super) fn end_of_save() -> Instant {
    Instant::now() + MAX_WAIT_FOR_SAVE
}

/// Lets the saves that are under way in a tree finish.
pub(super) fn await_saves(top: Spot) {
    let deadline = end_of_save();
    let _ = tree::visit(top, &mut |entry| {
        if entry.kind == Kind::File {
            fs::has_no_writer_by(&fs::open_file_in(entry.dir, entry.name)?, deadline);
        }
        Ok(())
    });
}

/// Unlike a stamp, this holds across a rename.
fn still_holds((dir, name): Spot, was: &Metadata) -> bool {
    let marks = |of: &Metadata| (fs::identity(of), of.len(), of.modified().ok());
    dir.symlink_metadata(name)
        .is_ok_and(|now| marks(&now) == marks(was))
}

impl Writer<'_> {
    /// Puts the file at `built` in the place of `old`, unless another program got there first.
    pub(super) fn swap_in(
        &self,
        built: Spot,
        place: Spot,
        old: &Original,
        change: &Change,
    ) -> Result<(), Fault> {
        let ours = built.0.symlink_metadata(built.1)?;
        old.check_untouched()?;
        if !fs::exchange(built, place)? {
            return Ok(fs::rename(built, place)?);
        }
        if still_holds(built, old.metadata) && fs::has_no_writer_by(old.file, Instant::now()) {
            return Ok(());
        }
        let theirs = fs::open_file_in(built.0, built.1);
        // If a newer save has come already, that one stays, and the change has been made.
        if !still_holds(place, &ours) || !fs::exchange(built, place).unwrap_or(false) {
            return Ok(());
        }
        // A program that has read ours in that moment may yet save over this.
        if let Err(fault) = theirs
            .map_err(Fault::from)
            .and_then(|theirs| self.keep_if_foreign(&theirs, change))
        {
            tracing::warn!("{}", fault.at(change.path()));
        }
        Err(Fault::ChangedMeanwhile)
    }

    /// The last look at a change's temporary file, before it is removed.
    pub(super) fn keep_displaced(&self, spot: Spot, at: &Target, change: &Change) {
        let keep = || match (&change.plan.action, tree::kind(spot)?) {
            (Action::Rewrite { .. }, Some(Kind::File)) => {
                self.keep_if_foreign(&fs::open_file_in(spot.0, spot.1)?, change)
            }
            (Action::Rewrite { .. }, Some(_)) => self.keep_tree(spot, at),
            (Action::Delete { tree }, Some(Kind::File))
                if tree::digest(spot, u64::MAX)? != *tree =>
            {
                self.keep_tree(spot, at)
            }
            _ => Ok(()),
        };
        if keep().is_err() {
            self.keep_beside(spot, at, change);
        }
    }

    fn keep_if_foreign(&self, file: &File, change: &Change) -> Result<(), Fault> {
        let Action::Rewrite { before, after, .. } = &change.plan.action else {
            return Ok(());
        };
        fs::has_no_writer_by(file, end_of_save());
        if [before, after].contains(&&Digest::of(from(file, 0)?)?) {
            return Ok(());
        }
        let action = Action::Rewrite {
            before: self.save(|out| Ok(Digest::of_copy(from(file, 0)?, out)?))?,
            after: after.clone(),
            in_place: false,
            old_length: None,
        };
        self.keep_saved(Plan::new(change.path(), Kind::File, action, ""))
    }

    /// Takes in a tree that is known to hold another program's work.
    pub(super) fn keep(&self, spot: Spot, at: &Target, change: &Change) {
        match self.keep_tree(spot, at) {
            Ok(()) => drop(tree::remove(spot)),
            Err(_) => self.keep_beside(spot, at, change),
        }
    }

    /// As if it had been deleted from `at`.
    fn keep_tree(&self, spot: Spot, at: &Target) -> Result<(), Fault> {
        let kind = tree::kind(spot)?.ok_or(Fault::Gone)?;
        let tree = self.save(|out| archive::pack(spot, out))?;
        self.keep_saved(Plan::new(at.real(), kind, Action::Delete { tree }, ""))
    }

    fn keep_saved(&self, mut plan: Plan) -> Result<(), Fault> {
        plan.is_displaced = true;
        let bytes = self.incoming_length(&plan)?;
        let kept = self
            .journal
            .begin(plan, Author::Recovery.by(), None, bytes)?;
        self.file_incoming(&kept)?;
        self.journal.end(&kept, State::Done)?;
        self.remark(format!(
            "Another program saved it at the same moment; that version is kept as {}",
            kept.id
        ));
        Ok(())
    }

    /// For what the journal can't take.
    fn keep_beside(&self, spot: Spot, at: &Target, change: &Change) {
        let name = format!("kept-by-edgeward-{}", change.id);
        if fs::rename_new(spot, (spot.0, name.as_ref())).is_ok() {
            let remark = format!("Another program's version is kept beside it, as `{name}`");
            tracing::warn!("{}: {remark}", at.real().display());
            self.remark(remark);
        }
    }
}
