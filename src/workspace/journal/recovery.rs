//! Bringing a change to an end: finished, or rolled back, with no temporary file left.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_std::fs::OpenOptions;

use super::{
    Change, Digest, Original, Writer,
    change::{Action, State},
    content::{from, is_torn},
    entries::MOVE_BUDGET,
    tree, warn_if_unsettled,
};
use crate::{
    platform::fs,
    workspace::{Fault, Target},
};

enum Verdict {
    Made,
    NotMade,
    /// The path is in neither state, so the journal's copy is kept.
    Unclear,
    /// A write in place stopped halfway, and nothing else has touched the file.
    Torn,
}

impl Writer<'_> {
    pub(super) fn settle_abandoned(&self) -> Result<(), Fault> {
        for change in self.journal.pending()? {
            warn_if_unsettled(&change, self.settle(&change));
        }
        Ok(())
    }

    fn settle(&self, change: &Change) -> Result<(), Fault> {
        // On a drive that is not mounted, everything would look deleted. It stays pending until then.
        change
            .paths()
            .try_for_each(|path| self.journal.require_drive(path))?;
        if let Action::Batch(batch) = &change.plan.action {
            self.resume_batch(change, batch)?;
        }
        if change.is_of_many() {
            return self.journal.end(change, State::Done);
        }
        let made = change.plan.made_folders.last();
        let outermost = made.map_or(change.path(), PathBuf::as_path);
        let emptied = change.plan.emptied_folders.last();
        let emptied = emptied.filter(|emptied| outermost.starts_with(emptied));
        Target::new(emptied.map_or(outermost, PathBuf::as_path)).in_parent()?;
        match self.verdict(change)? {
            Verdict::Made => self.finish(change, State::Done),
            Verdict::NotMade => {
                // Half built, a new file would pass for another program's work.
                if matches!(change.plan.action, Action::Rewrite { .. })
                    && let Ok((dir, _)) = Target::new(change.path()).in_parent()
                {
                    tree::remove((&dir, &change.temporary()))?;
                }
                self.roll_back(change)
            }
            Verdict::Unclear => self.finish(change, State::Interrupted),
            Verdict::Torn => {
                // As a change of its own, so that a second crash is recovered too.
                let target = Target::new(change.path());
                let (file, metadata) = target.open_file()?;
                let torn = Original {
                    target: &target,
                    file: &file,
                    metadata: &metadata,
                };
                let (saved, before) = self.open_old_bytes(change)?;
                self.rewrite(&torn, saved, &before, None, "")
                    .map_err(|error| error.fault)?;
                self.roll_back(change)
            }
        }
    }

    fn verdict(&self, change: &Change) -> Result<Verdict, Fault> {
        if change.plan.saves() && !self.journal.saved(change.id).exists() {
            return Ok(Verdict::NotMade);
        }
        let target = Target::new(change.path());
        let holds = |path: &Path, tree: &Digest, budget| -> Result<Option<bool>, Fault> {
            let target = Target::new(path);
            if target.kind()?.is_none() {
                return Ok(None);
            }
            let (dir, name) = target.in_parent()?;
            Ok(Some(tree::digest((&dir, name), budget)? == *tree))
        };
        Ok(match &change.plan.action {
            Action::Create { tree } => match holds(change.path(), tree, u64::MAX)? {
                None => Verdict::NotMade,
                Some(true) => Verdict::Made,
                Some(false) => Verdict::Unclear,
            },
            Action::Delete { tree } => match holds(change.path(), tree, u64::MAX)? {
                None => Verdict::Made,
                Some(true) => Verdict::NotMade,
                Some(false) => Verdict::Unclear,
            },
            Action::Move { from, tree, copies } => match (
                holds(from, tree, MOVE_BUDGET)?,
                holds(change.path(), tree, MOVE_BUDGET)?,
            ) {
                (None, Some(_)) => Verdict::Made,
                (Some(_), None) => Verdict::NotMade,
                (Some(true), Some(true)) if *copies => self
                    .withdraw(&target, change, tree)
                    .map(|()| Verdict::NotMade)?,
                _ => Verdict::Unclear,
            },
            _ if target.kind()? != Some(fs::Kind::File) => Verdict::Unclear,
            action if action.has_left(&target.open_file()?.0)? => Verdict::Made,
            Action::Rewrite { before, .. } if Digest::of(target.open_file()?.0)? == *before => {
                Verdict::NotMade
            }
            Action::Rewrite {
                old_length: Some(length),
                ..
            } if is_torn(
                &target.open_file()?.0,
                &self.open_saved(change.id)?,
                *length,
            )? =>
            {
                Verdict::Torn
            }
            Action::Append { offset, .. } | Action::Truncate { offset, .. }
                if self.ends_as_saved(change, *offset)? =>
            {
                Verdict::NotMade
            }
            _ => Verdict::Unclear,
        })
    }

    /// Whether all that the file has past `offset` is the start of what the change saved.
    fn ends_as_saved(&self, change: &Change, offset: u64) -> Result<bool, Fault> {
        let (file, metadata) = Target::new(change.path()).open_file()?;
        let Some(length) = metadata.len().checked_sub(offset) else {
            return Ok(false);
        };
        Ok(Digest::of(from(&file, offset)?)?
            == Digest::of(self.open_saved(change.id)?.take(length))?)
    }

    pub(super) fn finish(&self, change: &Change, state: State) -> Result<(), Fault> {
        let tidied = self.tidy(change, &change.plan.emptied_folders);
        // A change that was made is listed, and can be undone, even if something was left behind.
        self.journal.end(change, state)?;
        Ok(tidied?)
    }

    pub(super) fn roll_back(&self, change: &Change) -> Result<(), Fault> {
        let target = Target::new(change.path());
        let has_begun = self.journal.saved(change.id).exists();
        if let Action::Append { offset, .. } = &change.plan.action
            && has_begun
            && self.ends_as_saved(change, *offset).unwrap_or(false)
        {
            let (dir, name) = target.in_parent()?;
            if dir.symlink_metadata(name)?.len() > *offset {
                let file = fs::open_with(&dir, name, OpenOptions::new().write(true))?;
                file.set_len(*offset)?;
                file.sync_all()?;
            }
        }
        self.tidy(change, &change.plan.made_folders)?;
        self.journal.discard([change])
    }

    /// Removes the change's temporary files, and those of `folders` that are empty.
    fn tidy(&self, change: &Change, folders: &[PathBuf]) -> io::Result<()> {
        for path in change.paths().filter(|_| !change.is_of_many()) {
            let Some(Ok(dir)) = path.parent().map(fs::open_dir) else {
                continue;
            };
            // The rename must be on the disk before what it moved aside is destroyed.
            fs::sync_dir(&dir)?;
            let temporary = change.temporary();
            self.keep_displaced((&dir, &temporary), &Target::new(path), change);
            tree::remove((&dir, &temporary))?;
        }
        for folder in folders {
            let folder = Target::new(folder);
            if let Ok((dir, name)) = folder.in_parent()
                && dir.remove_dir(name).is_ok()
            {
                fs::sync_dir(&dir)?;
            }
        }
        Ok(())
    }
}
