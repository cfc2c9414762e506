//! Every change to a shared folder goes through here, and can be undone.
//!
//! A change runs under one lock, in this order, each step on the disk before the next:
//!
//! 1. What it will destroy is copied into the journal.
//! 2. Its row is written, as `pending`. The row names every temporary file that it may make.
//! 3. The new state is built under a temporary name, and renamed into place.
//! 4. What the rename displaced is looked at, and kept if another program has just saved it.
//! 5. The row becomes `done`.
//!
//! So a pending row found under the lock belongs to a run that died, and `recovery` settles it.
//!
//! A command writes for itself, so `recording` saves its whole project first.

mod apply;
mod archive;
mod batch;
mod blobs;
mod change;
mod compare;
mod content;
mod copying;
mod coverage;
mod digest;
mod displaced;
mod entries;
mod group;
mod node;
mod outline;
mod preview;
mod recording;
mod recovery;
mod repository;
mod room;
mod rows;
mod snapshot;
mod snapshots;
mod stored_path;
mod tree;
mod undo;

use std::{
    cell::RefCell,
    fs::File,
    io::{self, BufWriter},
    path::{Path, PathBuf},
    sync::Arc,
};

use blobs::Blobs;
pub use blobs::{DATABASE, copy_database};
pub use change::{Change, ChangeId};
use change::{Plan, State};
pub use compare::{Compared, Content};
pub use content::Original;
pub use copying::{Arriving, Selection};
pub use digest::{Digest, Hasher};
use edgeward_common::private;
use parking_lot::Mutex;
pub use recording::{BEAT, Command, Recorded, Recording, SaveOfGit, Unsaved};
pub use room::listed;
pub(super) use snapshot::Saved;
pub use undo::UndoError;

use super::{Access, Fault, Layout, Mounts, PathError, Target, escaped, root::Absence};
use crate::{platform::fs, store::Store};

/// Half of the journal, so that one change never pushes out all the others.
const MAX_CHANGE_BYTES: u64 = 1 << 30;
const INCOMING: &str = "incoming";
/// Its time is when a command was last seen to run.
const LOCK: &str = "lock";

#[derive(Clone)]
pub struct Journal {
    store: Store,
    folder: PathBuf,
    blobs: Arc<Blobs>,
    /// The commands under way, the oldest first.
    running: Arc<Mutex<Vec<recording::Running>>>,
}

/// Given what a change would push out of the journal, passes or says what to do next.
pub type MayPushOut<'a> = &'a dyn Fn(&str) -> Result<(), String>;

/// Given where a repository is about to arrive with its protected files, passes or says why not.
pub type MayCarry<'a> = &'a dyn Fn(&Path) -> Result<(), Fault>;

#[derive(Clone, Copy)]
pub enum Author<'a> {
    /// Bound by the policy.
    Client {
        grant: &'a str,
        name: &'a str,
        layout: &'a Layout,
        may_push_out: MayPushOut<'a>,
        may_carry: MayCarry<'a>,
    },
    /// May also undo a change in a folder that is no longer shared.
    Owner,
    Recovery,
}

impl<'a> Author<'a> {
    /// The grant and the name that a row has.
    fn by(self) -> (Option<&'a str>, &'a str) {
        match self {
            Self::Client { grant, name, .. } => (Some(grant), name),
            Self::Owner => (None, "owner"),
            Self::Recovery => (None, "edgeward's recovery"),
        }
    }
}

impl Journal {
    /// Touches no file.
    pub fn open(store: Store, state_dir: &Path) -> Self {
        let folder = state_dir.join("journal");
        Self {
            store,
            blobs: Arc::new(Blobs::in_folder(folder.clone())),
            folder,
            running: Arc::default(),
        }
    }

    /// Settles what the last run left unfinished, and forgets what has expired.
    pub fn recover(&self) -> Result<(), Fault> {
        if self.folder.exists() {
            let _writer = self.writer(Author::Recovery)?;
            self.store
                .write_lazily(|rows| self.forget_expired(rows))
                .map_err(Fault::journal)?;
        }
        if self.blobs.exist() {
            self.finish_abandoned()?;
        }
        Ok(())
    }

    /// Waits for any other change, in this process or another. Look at the files only after this.
    pub fn writer<'a>(&'a self, author: Author<'a>) -> Result<Writer<'a>, Fault> {
        let lock = private::create_dir(&self.folder)
            .and_then(|()| private::open(&self.folder.join(LOCK)))
            .map_err(Fault::journal)?;
        let has_waited = lock.try_lock().is_err();
        if has_waited {
            lock.lock().map_err(Fault::journal)?;
        }
        let mut writer = Writer {
            journal: self,
            author: Author::Recovery,
            undoing: None,
            remarks: RefCell::default(),
            made: RefCell::default(),
            has_waited,
            lock,
        };
        writer.settle_abandoned()?;
        writer.remarks.take();
        writer.author = author;
        Ok(writer)
    }

    /// Fails where the path's drive is missing, and what is there belongs to another disk.
    fn require_drive(&self, real: &Path) -> Result<(), Fault> {
        let state_dir = self.folder.parent().unwrap_or(&self.folder);
        let unmounted = Mounts { state_dir }.unmounted_above(real);
        unmounted.map_or(Ok(()), |folder| Err(Absence::Unmounted.fault(folder)))
    }

    fn saved(&self, id: ChangeId) -> PathBuf {
        self.folder.join(id.0.to_string())
    }
}

/// The right to change files, which one holder has at a time.
pub struct Writer<'a> {
    journal: &'a Journal,
    author: Author<'a>,
    /// The change that the one being made reverses.
    undoing: Option<Change>,
    /// For the change that is being made.
    remarks: RefCell<Vec<String>>,
    /// The parts of the group that is being made.
    made: RefCell<Vec<Change>>,
    has_waited: bool,
    lock: File,
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.journal.folder.join(INCOMING));
        let _ = self.journal.blobs.commit();
        // Closing is not enough while a child that is just starting holds a copy of the handle.
        let _ = self.lock.unlock();
    }
}

impl Writer<'_> {
    fn layout(&self) -> Option<&Layout> {
        match self.author {
            Author::Client { layout, .. } => Some(layout),
            Author::Owner | Author::Recovery => None,
        }
    }

    fn error(&self, target: &Target, fault: impl Into<Fault>) -> PathError {
        match self.layout() {
            Some(layout) => layout.failure(target, fault),
            None => fault.into().at(target.real()),
        }
    }

    fn shown(&self, real: &Path) -> String {
        self.layout().map_or_else(
            || escaped(real.as_os_str()).into_owned(),
            |layout| layout.shown(real),
        )
    }

    /// A path from the journal, if this author may still change it.
    fn target(&self, real: &Path, access: Access) -> Result<Target, PathError> {
        let target = Target::new(real);
        let on_its_drive = self.journal.require_drive(real);
        on_its_drive.map_err(|fault| self.error(&target, fault))?;
        match self.layout().map(|layout| layout.judge(real, access)) {
            Some(Err(fault)) => Err(self.error(&target, fault)),
            Some(Ok(now)) if now != real => Err(self.error(&target, Fault::Gone)),
            _ => Ok(target),
        }
    }

    /// Step 1. The next [`Writer::commit`] takes what is written here.
    fn save<T>(&self, write: impl FnOnce(&mut Saving) -> Result<T, Fault>) -> Result<T, Fault> {
        let file = private::open(&self.journal.folder.join(INCOMING));
        let file = file
            .and_then(|file| file.set_len(0).map(|()| file))
            .map_err(Fault::journal)?;
        let mut saving = Saving {
            out: BufWriter::with_capacity(128 << 10, file),
            failure: None,
        };
        let written = write(&mut saving);
        if let Some(failure) = saving.failure {
            return Err(failure);
        }
        let written = written?;
        let file = saving
            .out
            .into_inner()
            .map_err(|error| Fault::journal(error.error()))?;
        file.sync_all().map_err(Fault::journal)?;
        Ok(written)
    }

    /// Steps 2 to 5. `apply` must fail only while the change has not yet taken effect.
    fn commit(
        &self,
        mut plan: Plan,
        apply: impl FnOnce(&Change) -> Result<(), Fault>,
    ) -> Result<Change, Fault> {
        let is_missing = |folder: &&Path| {
            folder
                .symlink_metadata()
                .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        plan.made_folders = plan
            .path
            .ancestors()
            .skip(1)
            .take_while(is_missing)
            .map(Path::to_owned)
            .collect();
        if let (Some(layout), Some(outermost)) = (self.layout(), plan.made_folders.last()) {
            layout.may_make(outermost)?;
        }
        if let Some(undoing) = &self.undoing {
            plan.emptied_folders = undoing.plan.made_folders.clone();
        }

        let paths: Vec<PathBuf> = plan.paths().map(Path::to_owned).collect();
        self.flush_near(&paths);
        let saved = self.incoming_length(&plan)?;
        let room = self.find_room(rows::cost(&plan, saved))?;
        let undoes = self.undoing.as_ref().map(|undoing| undoing.id);
        let mut change = self.journal.begin(plan, self.author.by(), undoes, saved)?;
        let attempt = || {
            self.file_incoming(&change)?;
            for folder in change.plan.made_folders.iter().rev() {
                let folder = Target::new(folder);
                let (parent, name) = folder.in_parent()?;
                parent.create_dir(name)?;
                fs::sync_dir(&parent)?;
            }
            apply(&change)
        };
        let outcome = attempt();
        let settled = match outcome {
            Ok(()) => self
                .finish(&change, State::Done)
                .and_then(|()| self.clear_room(&room, &change)),
            Err(Fault::Torn(_)) => Ok(()),
            Err(_) => self.roll_back(&change),
        };
        warn_if_unsettled(&change, settled);
        change.remarks = self.remarks.take();
        self.flush_near(&paths);
        outcome?;
        self.made.borrow_mut().push(change.clone());
        Ok(change)
    }

    fn remark(&self, sentence: String) {
        self.remarks.borrow_mut().push(sentence);
    }

    /// Of what [`Writer::save`] wrote for this plan.
    fn incoming_length(&self, plan: &Plan) -> Result<u64, Fault> {
        if !plan.saves() {
            return Ok(0);
        }
        let saved = self.journal.folder.join(INCOMING).metadata();
        Ok(saved.map_err(Fault::journal)?.len())
    }

    /// Makes what [`Writer::save`] wrote this change's copy.
    fn file_incoming(&self, change: &Change) -> Result<(), Fault> {
        let folder = &self.journal.folder;
        if change.plan.saves() {
            std::fs::rename(folder.join(INCOMING), self.journal.saved(change.id))
                .and_then(|()| private::sync_dir(folder))
                .map_err(Fault::journal)?;
        }
        Ok(())
    }

    fn open_saved(&self, id: ChangeId) -> Result<File, Fault> {
        File::open(self.journal.saved(id))
            .map_err(|error| Fault::journal(format_args!("its copy is gone: {error}")))
    }
}

/// While its row is pending, the next change or start tries again.
fn warn_if_unsettled(change: &Change, settled: Result<(), Fault>) {
    if let Err(fault) = settled {
        let error = fault.at(change.path());
        tracing::warn!("{} is not yet settled: {error}", change.id);
    }
}

/// Keeps the journal's own failures apart from those of the file being copied.
struct Saving {
    out: BufWriter<File>,
    failure: Option<Fault>,
}

impl io::Write for Saving {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out
            .write(bytes)
            .inspect_err(|error| self.failure = Some(Fault::journal(error)))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
