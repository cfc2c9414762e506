//! The latest snapshot of each project, kept so that its next command need not read it all again.
//! They share the journal's budget with the changes, and are the first to make way.

use std::path::{Path, PathBuf};

use rusqlite::{OptionalExtension, params};

use super::{
    Journal, Writer, blobs,
    change::Action,
    node::Node,
    room::RESERVED_PART,
    snapshot::{Needed, mark},
};
use crate::{platform::fs, workspace::Fault};

/// One command's snapshot takes at most this part of the journal.
const SNAPSHOT_PART: u64 = 2;
/// This part may be taken by what is no longer needed, and as much is kept for a command's output.
const SLACK_PART: u64 = 32;

fn key(top: &Path) -> &[u8] {
    top.as_os_str().as_encoded_bytes()
}

impl Journal {
    pub(super) fn last_snapshot(&self, top: &Path) -> Result<Option<Node>, Fault> {
        let root = self.blobs.read(|rows| {
            (rows.prepare_cached("SELECT root FROM snapshots WHERE top = ?")?)
                .query_row([key(top)], |row| row.get::<_, Vec<u8>>(0))
                .optional()
        })?;
        Ok(root.and_then(|root| blobs::decode(&root).ok()))
    }

    pub(super) fn keep_snapshot(
        &self,
        top: &Path,
        root: &Node,
        last: Option<&Node>,
    ) -> Result<(), Fault> {
        if last == Some(root) {
            return Ok(());
        }
        let values = params![key(top), blobs::encode(root)?, root.bytes() as i64];
        let insert = "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?)";
        (self.blobs).write(|rows| rows.prepare_cached(insert)?.execute(values))?;
        let shrunk = last.map_or(0, Node::bytes).saturating_sub(root.bytes());
        self.blobs.release(shrunk).map(drop)
    }

    /// Each project with the size of its snapshot, the one that changed longest ago first.
    fn snapshots(&self) -> Result<Vec<(PathBuf, u64)>, Fault> {
        if !self.blobs.exist() {
            return Ok(Vec::new());
        }
        self.blobs.read(|rows| {
            let mut query =
                rows.prepare_cached("SELECT top, bytes FROM snapshots ORDER BY rowid")?;
            let snapshots = query.query_map([], |row| {
                let top = fs::name_from_bytes(&row.get::<_, Vec<u8>>(0)?).into();
                Ok((top, row.get::<_, i64>(1)? as u64))
            })?;
            snapshots.collect()
        })
    }

    /// By changes and snapshots.
    pub(super) fn used(&self) -> Result<u64, Fault> {
        let snapshots: u64 = self.snapshots()?.iter().map(|(_, bytes)| bytes).sum();
        Ok(self.size().map_err(Fault::journal)? + snapshots)
    }

    /// How much a snapshot may add with nothing pushed out.
    pub(super) fn free(&self, budget: u64) -> Result<u64, Fault> {
        let free = (budget - budget / SLACK_PART).saturating_sub(self.used()?);
        Ok(free.min(budget / SNAPSHOT_PART))
    }

    /// Until `bytes` more fit. Those of `kept` stay, and those of running commands.
    pub(super) fn drop_snapshots(
        &self,
        bytes: u64,
        budget: u64,
        kept: &[PathBuf],
    ) -> Result<(), Fault> {
        let mut excess = (self.used()? + bytes).saturating_sub(budget - budget / RESERVED_PART);
        if excess == 0 || !self.blobs.exist() {
            return Ok(());
        }
        let records = self.records()?;
        for (top, bytes) in self.snapshots()? {
            let mut in_use = records.iter().flat_map(|record| record.tops());
            if excess > 0 && !kept.contains(&top) && !in_use.any(|used| used == top) {
                let delete = "DELETE FROM snapshots WHERE top = ?";
                (self.blobs).write(|rows| rows.execute(delete, [key(&top)]))?;
                self.blobs.release(bytes)?;
                excess = excess.saturating_sub(bytes);
            }
        }
        Ok(())
    }

    /// Removes the contents that nothing needs, once they may be many.
    pub(super) fn sweep(&self, budget: u64) -> Result<(), Fault> {
        self.blobs.commit()?;
        if !self.blobs.exist() || self.blobs.release(0)? <= budget / SLACK_PART {
            return Ok(());
        }
        let mut needed = Needed::default();
        for (top, _) in self.snapshots()? {
            let root = self.last_snapshot(&top)?;
            // A damaged one must not be built on, nor keep the journal from being swept.
            if root.is_none_or(|root| mark(&self.blobs, &root, &mut needed).is_err()) {
                let delete = "DELETE FROM snapshots WHERE top = ?";
                (self.blobs).write(|rows| rows.execute(delete, [key(&top)]))?;
                return self.sweep(budget);
            }
        }
        for record in self.records()? {
            let of_git = record.of_git.iter().filter_map(|(_, node)| node.as_ref());
            for node in record.bases.iter().map(|(_, root)| root).chain(of_git) {
                mark(&self.blobs, node, &mut needed)?;
            }
        }
        let batches = self.select(r#"plan LIKE '%"Batch"%'"#, [], usize::MAX, |_| true);
        for change in batches.map_err(Fault::journal)? {
            let Action::Batch(batch) = &change.plan.action else {
                continue;
            };
            needed.blobs.insert(batch.steps.short());
            // An undo that is under way needs what it brings back.
            for step in self.steps(batch)? {
                let coming = step.after.as_ref().filter(|_| change.is_pending());
                let nodes = step.before.iter().chain(coming);
                (needed.blobs).extend(nodes.flat_map(|node| node.blobs()).map(|id| id.short()));
            }
        }
        self.blobs.keep_only(&needed.blobs)
    }
}

impl Writer<'_> {
    /// How much the snapshots of `tops` may take in all. Only what is spare makes way for them.
    pub(super) fn room_for_snapshots(
        &self,
        tops: &[PathBuf],
        wanted: u64,
        budget: u64,
    ) -> Result<u64, Fault> {
        let journal = self.journal;
        let (most, slack) = (budget / SNAPSHOT_PART, budget / SLACK_PART);
        let own = journal.snapshots()?;
        let own = own.iter().filter(|(top, _)| tops.contains(top));
        let own: u64 = own.map(|(_, bytes)| bytes).sum();
        let growth = wanted.min(most).saturating_sub(own) + 2 * slack;
        journal.drop_snapshots(growth, budget, tops)?;
        journal.discard_spare(growth, budget)?;
        journal.sweep(budget)?;
        let others = journal.used()? - own;
        Ok((budget - budget / RESERVED_PART)
            .saturating_sub(others)
            .min(most))
    }

    /// After a command's change, which could not wait for room.
    pub(super) fn tidy_snapshots(&self, budget: u64) -> Result<(), Fault> {
        self.journal.drop_snapshots(0, budget, &[])?;
        self.journal.discard_spare(0, budget)?;
        self.journal.sweep(budget)
    }
}
