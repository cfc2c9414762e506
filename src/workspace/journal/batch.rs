//! A change to many paths, as a command makes it, and how it is reversed.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Change, Journal, MAX_CHANGE_BYTES, Writer,
    apply::{Applying, Strictness},
    blobs::{self, BlobId},
    change::{Action, Plan},
    node::{Body, Node, Step, is_same},
    outline::Outline,
    room::listed,
};
use crate::{
    platform::fs::{self, Kind},
    workspace::{Access, Fault, Level, PathError, Target, git_index},
};

/// Git overwrites these all the time, and they hold no work.
const INCIDENTAL: [&str; 4] = ["AUTO_MERGE", "COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batch {
    pub steps: BlobId,
    pub outline: Outline,
    /// The line that made it. None for an undo.
    pub command: Option<String>,
    /// Of the steps and of what they replaced.
    pub bytes: u64,
    pub replaces_files: bool,
    /// It could change what was not saved, so what it made may be all that is left of that.
    pub is_lossy: bool,
}

/// Why a change can't be reversed, and at which path.
pub(super) type Obstacle = (PathBuf, Fault);

impl Journal {
    pub(super) fn steps(&self, batch: &Batch) -> Result<Vec<Step>, Fault> {
        blobs::decode(&self.blobs.get(batch.steps)?)
    }

    /// Stores the steps, which are in order of path.
    pub(super) fn batch(&self, steps: &mut [Step], outline: Outline) -> Result<Batch, Fault> {
        for step in steps.iter_mut().filter(|step| step.is_index()) {
            step.staged = step.after.as_ref().and_then(|after| self.staged(after));
        }
        let encoded = blobs::encode(&&*steps)?;
        let (mut seen, mut bytes) = (HashSet::new(), encoded.len() as u64);
        for before in steps.iter().filter_map(|step| step.before.as_deref()) {
            if before.contents().is_some_and(|id| seen.insert(id.short())) {
                bytes += before.bytes();
            }
        }
        let batch = Batch {
            steps: self.blobs.put(&encoded)?,
            outline,
            command: None,
            bytes,
            replaces_files: !seen.is_empty(),
            is_lossy: false,
        };
        self.blobs.commit().map(|()| batch)
    }

    fn staged(&self, index: &Node) -> Option<super::Digest> {
        let contents = index.contents()?;
        let open = || (self.blobs.open(contents)).map_err(|_| std::io::ErrorKind::NotFound.into());
        git_index::staged(open).ok()
    }
}

impl Batch {
    pub(super) fn into_plan(self) -> Plan {
        let path = self.outline.tops.first().cloned().unwrap_or_default();
        Plan::new(&path, Kind::Folder, Action::Batch(self), "")
    }
}

impl Writer<'_> {
    pub(super) fn reverse_batch(&self, batch: &Batch, force: bool) -> Result<Change, Obstacle> {
        let tops = &batch.outline.tops;
        let at_top = |fault| (tops.first().cloned().unwrap_or_default(), fault);
        for top in tops {
            let found = self.target(top, Access::Write);
            found.map_err(|error| (top.clone(), error.fault))?;
        }
        let steps = self.journal.steps(batch).map_err(at_top)?;
        let mut reversal = Reversal {
            journal: self.journal,
            force,
            room: (self.layout()).map_or(MAX_CHANGE_BYTES, |it| it.journal_bytes() / 2),
            steps: BTreeMap::new(),
            left: Vec::new(),
        };
        reversal.plan(&steps, batch.is_lossy)?;
        drop(steps);
        let Reversal { steps, left, .. } = reversal;
        let mut steps: Vec<Step> = steps.into_values().collect();
        for step in &steps {
            (self.may_take_step(step)).map_err(|fault| (step.path().to_owned(), fault))?;
        }
        let outline = Outline::of_steps(tops.clone(), &steps, true);
        let plan = self.journal.batch(&mut steps, outline).map_err(at_top)?;
        self.journal.blobs.sync().map_err(at_top)?;
        if let Some(names) = listed(left.iter().map(|path| self.shown(path))) {
            self.remark(format!(
                "Left in place, since the journal could not bring back all that is there: {names}"
            ));
        }
        let mut failed_at = None;
        let reversed = self.commit(plan.into_plan(), |change| {
            let applying = Applying::new(&self.journal.blobs, change);
            let Err((path, fault)) = applying.run(&steps, Strictness::Stop) else {
                return Ok(());
            };
            failed_at = Some(path);
            let back: Vec<Step> = steps.iter().map(Step::reversed).collect();
            match applying.run(&back, Strictness::Skip) {
                Ok(()) => Err(fault),
                Err((_, fault)) => Err(Fault::Torn(std::io::Error::other(fault.to_string()))),
            }
        });
        reversed.map_err(|fault| match failed_at {
            Some(path) => (path, fault),
            None => at_top(fault),
        })
    }

    /// A client may remove a protected file that is just as a command made it, but bring none back.
    fn may_take_step(&self, step: &Step) -> Result<(), Fault> {
        let Some(layout) = self.layout().filter(|_| !step.is_taken_over) else {
            return Ok(());
        };
        match layout.permits(step.path(), Access::Write) {
            Err(Fault::Protected(group)) if group.level < Level::Own && step.after.is_none() => {
                Ok(())
            }
            verdict => verdict,
        }
    }

    /// An undo that a crash cut short goes on, wherever nothing else has happened since.
    pub(super) fn resume_batch(&self, change: &Change, batch: &Batch) -> Result<(), Fault> {
        if batch.command.is_some() {
            return Ok(());
        }
        let steps = self.journal.steps(batch)?;
        let resumed = Applying::new(&self.journal.blobs, change).run(&steps, Strictness::Skip);
        resumed.map_err(|(_, fault)| fault)
    }

    pub(super) fn at(&self, (path, fault): Obstacle) -> PathError {
        self.error(&Target::new(path), fault)
    }
}

/// The steps from how things are now to how they were before a change.
struct Reversal<'a> {
    journal: &'a Journal,
    force: bool,
    /// How much more of what it replaces may be saved.
    room: u64,
    steps: BTreeMap<PathBuf, Step>,
    /// What stays as it is.
    left: Vec<PathBuf>,
}

impl Reversal<'_> {
    fn plan(&mut self, steps: &[Step], is_lossy: bool) -> Result<(), Obstacle> {
        let made = steps.iter().filter(|step| step.before.is_none());
        let made: HashSet<&Path> = (made.map(Step::path))
            .filter(|path| path.ends_with(".git"))
            .collect();
        let is_in_made = |step: &Step| step.dot_git().is_some_and(|it| made.contains(it));
        for step in steps {
            let is_object = step.dot_git().is_some() && is_object(step.path());
            if step.before.is_none() && is_lossy && !step.is_taken_over {
                self.leave(step.path());
            } else if !is_object || step.before.is_some() || is_in_made(step) {
                (self.add(step, is_in_made(step)))
                    .map_err(|fault| (step.path().to_owned(), fault))?;
            }
        }
        // The innermost first, since a folder stays if one in it does.
        for step in steps.iter().rev() {
            self.settle_folder(step.path(), is_in_made(step))?;
        }
        Ok(())
    }

    fn leave(&mut self, path: &Path) {
        if !self.left.last().is_some_and(|last| path.starts_with(last)) {
            self.left.push(path.to_owned());
        }
    }

    fn now(&mut self, path: &Path) -> Result<Option<Node>, Fault> {
        Node::save_at(&self.journal.blobs, path, &mut self.room)
    }

    fn add(&mut self, step: &Step, is_in_made_repository: bool) -> Result<(), Fault> {
        let path = step.path();
        let wanted = (step.before.as_deref()).filter(|node| node.body != Body::Special);
        let now = self.now(path)?;
        let (now, left) = (now.as_ref(), step.after.as_deref());
        // A ref that is gone may only have been packed.
        let is_ref = step.is_gits() && path.iter().any(|name| name == "refs");
        let may_hide = is_ref && now.is_none() && !step.is_of_folder();
        if is_same(now, wanted) && (self.force || !may_hide) {
            return Ok(());
        }
        let is_as_left = is_same(now, left)
            || wanted.is_none() && step.is_of_folder() && now.is_some_and(Node::is_folder)
            || step.is_taken_over && step.is_of_folder()
            || step.staged.is_some() && now.and_then(|it| self.journal.staged(it)) == step.staged;
        if !is_as_left && !self.force {
            match step.is_gits() && is_incidental(path) {
                true if is_in_made_repository => {}
                true => return Ok(()),
                false if now.is_none() => return Err(Fault::Gone),
                false => return Err(Fault::ChangedSince),
            }
        }
        if (now.iter().chain(&wanted)).any(|node| node.body == Body::Unsaved) {
            self.leave(path);
            return Ok(());
        }
        if step.is_gits() && path.with_added_extension("lock").exists() && !is_in_made_repository {
            return Err(Fault::ChangedMeanwhile);
        }
        if wanted.is_some() {
            self.require_folder_of(step)?;
        }
        self.insert(Step::new(path, now, wanted), step.is_taken_over);
        Ok(())
    }

    fn insert(&mut self, mut step: Step, is_taken_over: bool) {
        step.is_taken_over = is_taken_over;
        self.steps.insert(step.path().to_owned(), step);
    }

    /// Git removes folders that are empty, so those are made again. Others were moved on purpose.
    fn require_folder_of(&mut self, step: &Step) -> Result<(), Fault> {
        let mut missing = Vec::new();
        for folder in step.path().ancestors().skip(1) {
            let coming = self.steps.get(folder).map(|step| step.after.as_deref());
            let found = match coming {
                Some(coming) => coming.cloned(),
                None => self.now(folder)?,
            };
            match found {
                Some(found) if found.is_folder() => {
                    for folder in missing {
                        self.insert(Step::new(folder, None, Some(&found)), step.is_taken_over);
                    }
                    return Ok(());
                }
                None if self.force || step.is_taken_over && !folder.ends_with(".git") => {
                    missing.push(folder)
                }
                _ => break,
            }
        }
        Err(Fault::Gone)
    }

    /// A folder goes only if all in it goes.
    fn settle_folder(&mut self, path: &Path, is_in_made_repository: bool) -> Result<(), Obstacle> {
        let is_folder = |node: &Option<Box<Node>>| node.as_ref().is_some_and(|it| it.is_folder());
        let going = self.steps.get(path);
        let Some(step) = going.filter(|step| is_folder(&step.before) && !is_folder(&step.after))
        else {
            return Ok(());
        };
        let (is_replaced, is_taken_over) = (step.after.is_some(), step.is_taken_over);
        let mut others = Vec::new();
        let listing = fs::open_dir(path)
            .and_then(|dir| fs::list(&dir, |name, _| others.push(path.join(name))));
        listing.map_err(|error| (path.to_owned(), error.into()))?;
        others.retain(|other| !self.steps.contains_key(other));
        for other in others {
            if !is_in_made_repository && !is_replaced {
                self.steps.remove(path);
                if !is_taken_over {
                    self.left.retain(|inner| !inner.starts_with(path));
                    self.left.push(path.to_owned());
                }
                return Ok(());
            }
            // A repository goes whole or not at all. Objects that no ref needs hold no work.
            let now = self.now(&other).map_err(|fault| (other.clone(), fault))?;
            let is_spare = |now: &Node| {
                now.body != Body::Unsaved
                    && (self.force
                        || is_in_made_repository
                            && (now.is_folder() || is_object(&other) || is_incidental(&other)))
            };
            if !now.as_ref().is_none_or(is_spare) {
                return Err((other, Fault::ChangedSince));
            }
            self.insert(Step::new(&other, now.as_ref(), None), false);
            self.settle_folder(&other, true)?;
        }
        Ok(())
    }
}

fn is_incidental(path: &Path) -> bool {
    INCIDENTAL.iter().any(|name| path.ends_with(name))
}

fn is_object(path: &Path) -> bool {
    path.ancestors().any(|it| it.ends_with(".git/objects"))
}
