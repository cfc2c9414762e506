//! Which copies make way when the journal is full.

use std::time::Duration;

use super::{
    Author, Change, Journal, Writer,
    change::{Action, Plan},
};
use crate::{
    platform::fs::Kind,
    store::clock,
    workspace::{Fault, Layout},
};

const MAX_NAMED: usize = 3;
const RECENT: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// A copy is large above this part of the journal: 16 MiB of 2 GiB.
const LARGE_PART: u64 = 128;
/// Large copies leave this part free, so that they never hold up small changes.
pub(super) const RESERVED_PART: u64 = 8;
/// Folders that a build or a package manager makes again.
const BUILD_OUTPUT: &[&str] = &[
    ".gradle",
    ".next",
    ".nuxt",
    ".tox",
    ".turbo",
    ".venv",
    "DerivedData",
    "__pycache__",
    "build",
    "dist",
    "node_modules",
    "target",
    "target/debug",
    "target/release",
    "venv",
];

impl Plan {
    fn is_build_output(&self) -> bool {
        self.kind == Kind::Folder
            && self.action.outline().is_none()
            && !self.is_displaced
            && BUILD_OUTPUT.iter().any(|name| self.path.ends_with(name))
    }

    /// Whether the journal may hold the only copy of somebody's work.
    fn destroys_work(&self) -> bool {
        match &self.action {
            Action::Batch(batch) => batch.replaces_files,
            Action::Create { .. } | Action::Append { .. } | Action::Move { .. } => false,
            Action::Rewrite { .. } => !self.is_interim,
            Action::Delete { .. } | Action::Truncate { .. } | Action::Group { .. } => true,
        }
    }
}

impl Change {
    pub(super) fn is_recent(&self) -> bool {
        self.at > clock::now_ms() - clock::millis(RECENT)
    }

    fn has_only_copy(&self) -> bool {
        self.undone_by.is_none() && (self.plan.destroys_work() || self.is_interrupted())
    }
}

/// What must go so that one more change fits.
#[derive(Default)]
pub(super) struct Room {
    /// These go unasked.
    spare: Vec<Change>,
    /// Recent, and perhaps the only copy of something.
    needed: Vec<Change>,
    /// Not even an empty journal would hold the change.
    is_too_large: bool,
}

impl Room {
    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.spare.iter().chain(&self.needed)
    }
}

impl Writer<'_> {
    /// A client's change pushes out a recent only copy only with the owner's approval. The owner's
    /// changes push out nothing.
    pub(super) fn find_room(&self, bytes: u64) -> Result<Room, Fault> {
        let Author::Client {
            layout,
            may_push_out,
            ..
        } = self.author
        else {
            return Ok(Room::default());
        };
        let budget = layout.journal_bytes();
        self.journal.drop_snapshots(bytes, budget, &[])?;
        let room = self.journal.room_for(bytes, budget)?;
        if room.is_too_large {
            let why = "its copy is larger than the journal. The owner can do this on the machine.";
            return Err(Fault::NoRoom(why.to_owned()));
        }
        if let Some(names) = self.named(room.needed.iter()) {
            may_push_out(&names).map_err(|next| {
                Fault::NoRoom(format!("its copy would push out that of {names}. {next}"))
            })?;
        }
        Ok(room)
    }

    /// Once `change` is made. Says what recent copies went, and which would go next.
    pub(super) fn clear_room(&self, room: &Room, change: &Change) -> Result<(), Fault> {
        let Some(budget) = self.layout().map(Layout::journal_bytes) else {
            return Ok(());
        };
        self.journal.discard(room.changes())?;
        self.journal.sweep(budget)?;
        let recent = |room: &Room| self.named(room.changes().filter(|change| change.is_recent()));
        if let Some(names) = recent(room) {
            self.remark(format!("To make room, {names} can no longer be undone"));
        }
        let next = self.journal.room_among(
            self.journal.size().map_err(Fault::journal)?,
            change.bytes,
            budget,
        );
        if let Some(names) = recent(&next.map_err(Fault::journal)?) {
            self.remark(format!(
                "The journal is nearly full: another change of this size would push out {names}"
            ));
        }
        Ok(())
    }

    /// Such as `change-2 (deleted target/) and 4 more`. `None` for no changes.
    pub(super) fn named<'c>(&self, changes: impl Iterator<Item = &'c Change>) -> Option<String> {
        let name = |change: &Change| match self.layout() {
            Some(layout) if change.is_visible_in(layout) => {
                let what = change.describe(|path| layout.shown(path));
                format!("{} ({what})", change.id)
            }
            _ => change.id.to_string(),
        };
        listed(changes.map(name))
    }
}

/// Such as `a, b, c and 4 more`. `None` for no names.
pub fn listed(mut all: impl Iterator<Item = String>) -> Option<String> {
    let names: Vec<_> = all.by_ref().take(MAX_NAMED).collect();
    match all.count() {
        _ if names.is_empty() => None,
        0 => Some(names.join(", ")),
        more => Some(format!("{} and {more} more", names.join(", "))),
    }
}

impl Journal {
    /// As much as goes unasked, towards room for `bytes`.
    pub(super) fn discard_spare(&self, bytes: u64, budget: u64) -> Result<(), Fault> {
        self.discard(&self.room_for(bytes, budget)?.spare)
    }

    fn room_for(&self, bytes: u64, budget: u64) -> Result<Room, Fault> {
        (self.room_among(self.used()?, bytes, budget)).map_err(Fault::journal)
    }

    fn room_among(&self, used: u64, bytes: u64, budget: u64) -> rusqlite::Result<Room> {
        let small = budget / LARGE_PART;
        let is_small = bytes <= small;
        let limit = budget - if is_small { 0 } else { budget / RESERVED_PART };
        let mut excess = (used + bytes).saturating_sub(limit);
        let mut room = Room {
            is_too_large: bytes > limit,
            ..Room::default()
        };
        if excess == 0 || room.is_too_large {
            return Ok(room);
        }
        let is_spare = |change: &Change| {
            !change.is_recent()
                || if change.bytes > small {
                    !change.has_only_copy() || change.plan.is_build_output()
                } else {
                    is_small && !change.has_only_copy()
                }
        };
        let mut large = self.larger_than(small)?;
        large.sort_by_key(|change| (!change.plan.is_build_output(), change.id.0));
        for (leaving, spare) in [(&mut room.spare, true), (&mut room.needed, false)] {
            // Says whether more must go.
            let mut offer = |change: Change| {
                if excess > 0 && is_spare(&change) == spare {
                    excess = excess.saturating_sub(change.bytes);
                    leaving.push(change);
                }
                excess > 0
            };
            if large.iter().cloned().all(&mut offer) {
                self.oldest_up_to(small, offer)?;
            }
        }
        Ok(room)
    }
}
