//! Takes the steps of an undo on the disk. Taking them again, after a crash, does no harm.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs::File,
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use cap_std::fs::OpenOptions;

use super::{
    Change,
    batch::Obstacle,
    blobs::{self, Blobs},
    node::{self, Body, Node, Step, is_same},
    tree::{self, Spot},
};
use crate::{
    platform::fs::{self, Kind, Status},
    workspace::{Fault, Target},
};

/// Past this many steps, one sync of the file system is quicker than one for each.
const SYNCED_SINGLY: usize = 32;
const OPEN_TO_OWNER: u32 = 0o700;

/// What to do at a path that another program has changed since the steps were planned.
#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Stop,
    Skip,
}

pub struct Applying<'a> {
    blobs: &'a Blobs,
    temporary: OsString,
}

impl<'a> Applying<'a> {
    pub fn new(blobs: &'a Blobs, change: &Change) -> Self {
        let temporary = change.temporary();
        Self { blobs, temporary }
    }

    /// `steps` are in order of path.
    pub fn run(&self, steps: &[Step], strictness: Strictness) -> Result<(), Obstacle> {
        // The mode that each folder gets in the end. Until then it can be written.
        let mut modes = BTreeMap::new();
        for folder in steps.iter().filter_map(|step| step.path().parent()) {
            modes.entry(folder).or_insert_with(|| self.open_up(folder));
        }
        let is_synced_singly = steps.len() <= SYNCED_SINGLY || !fs::CAN_SYNC_EVERYTHING;
        let mut linked = HashMap::new();
        let clearing = steps.iter().rev().filter(|step| must_clear(step));
        let filling = steps.iter().filter(|step| step.after.is_some());
        let mut both = (clearing.map(|step| (step, true))).chain(filling.map(|step| (step, false)));
        let taken = both.try_for_each(|(step, clears)| {
            let outcome = if clears {
                self.clear(step)
            } else {
                self.fill(step, is_synced_singly, &mut linked)
            };
            let folder = step.after.as_ref().filter(|node| node.is_folder());
            match outcome {
                Ok(()) if !clears && folder.is_some() => {
                    modes.insert(step.path(), folder.map(|node| node.status.mode));
                }
                Err(Fault::ChangedMeanwhile) if strictness == Strictness::Skip => {}
                outcome => outcome.map_err(|fault| (step.path().to_owned(), fault))?,
            }
            Ok(())
        });
        let mut is_all_synced = false;
        for (folder, mode) in modes.into_iter().rev() {
            let Ok(dir) = fs::open_dir(folder) else {
                continue;
            };
            if is_synced_singly {
                let _ = fs::sync_dir(&dir);
            } else if !is_all_synced {
                is_all_synced = fs::sync_everything(&dir).is_ok();
            }
            let _ = mode.map(|mode| fs::set_mode((&dir, ".".as_ref()), mode));
        }
        taken
    }

    /// Gives the mode that it had, if that had to change.
    fn open_up(&self, folder: &Path) -> Option<u32> {
        let dir = fs::open_dir(folder).ok()?;
        let itself = (&dir, ".".as_ref());
        let mode = Status::of(itself).ok()?.mode;
        let was_closed = mode & OPEN_TO_OWNER != OPEN_TO_OWNER
            && fs::set_mode(itself, mode | OPEN_TO_OWNER).is_ok();
        let _ = tree::remove((&dir, &self.temporary));
        was_closed.then_some(mode)
    }

    /// What is there, if the step has yet to be taken. Fails if it is neither state.
    fn due(&self, spot: Spot, step: &Step, from: Option<&Node>) -> Result<Due, Fault> {
        let found = Status::of(spot).ok();
        let are_folders = |node: Option<&Node>| {
            node.is_some_and(Node::is_folder) && found.is_some_and(|it| it.kind == Kind::Folder)
        };
        if found == from.map(|node| node.status) || are_folders(from) {
            return Ok(Due::Yes(found));
        }
        let now = Node::save(self.blobs, spot, &mut { super::MAX_CHANGE_BYTES })?;
        if is_same(now.as_ref(), step.after.as_deref()) || are_folders(step.after.as_deref()) {
            Ok(Due::No)
        } else if is_same(now.as_ref(), from) || now.is_none() && must_clear(step) {
            Ok(Due::Yes(now.map(|now| now.status)))
        } else {
            Err(Fault::ChangedMeanwhile)
        }
    }

    fn clear(&self, step: &Step) -> Result<(), Fault> {
        let target = Target::new(step.path());
        let (dir, name) = match target.in_parent() {
            Err(error) if node::leads_nowhere(&error) => return Ok(()),
            found => found?,
        };
        let (spot, aside) = ((&dir, name), (&dir, &*self.temporary));
        match self.due(spot, step, step.before.as_deref())? {
            Due::Yes(Some(found)) if found.kind == Kind::Folder => match dir.remove_dir(name) {
                Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                    Err(Fault::ChangedMeanwhile)
                }
                removed => Ok(removed?),
            },
            Due::Yes(Some(found)) => {
                fs::rename_new(spot, aside)?;
                if still_is(aside, found) {
                    return Ok(tree::remove(aside)?);
                }
                fs::rename_new(aside, spot)?;
                Err(Fault::ChangedMeanwhile)
            }
            _ => Ok(()),
        }
    }

    /// `linked` has, by their old inodes, the files with several names that were made so far.
    fn fill<'s>(
        &self,
        step: &'s Step,
        syncs: bool,
        linked: &mut HashMap<u64, &'s Step>,
    ) -> Result<(), Fault> {
        let (target, Some(wanted)) = (Target::new(step.path()), step.after.as_deref()) else {
            return Ok(());
        };
        let (dir, name) = match target.in_parent() {
            Err(error) if node::leads_nowhere(&error) => return Err(Fault::ChangedMeanwhile),
            found => found?,
        };
        let (spot, built) = ((&dir, name), (&dir, &*self.temporary));
        let from = step.before.as_deref().filter(|_| !must_clear(step));
        let Due::Yes(found) = self.due(spot, step, from)? else {
            return Ok(());
        };
        let write = |file: &mut File| {
            self.write(file, wanted, found.is_none() || step.is_gits())?;
            if syncs {
                file.sync_all()?;
            }
            Ok::<_, Fault>(())
        };
        let twin = linked.get(&wanted.status.inode);
        let twin = twin.filter(|twin| is_same(twin.after.as_deref(), Some(wanted)));
        let is_same_file = found.is_some_and(|found| found.inode == wanted.status.inode);
        let build = match &wanted.body {
            Body::Folder(_) if found.is_some() => return Ok(()),
            Body::Folder(_) => {
                dir.create_dir(name)?;
                wanted.status.give_owner_to(spot);
                return Ok(());
            }
            Body::File { .. }
                if is_same_file && from.and_then(Node::contents) == wanted.contents() =>
            {
                return Ok(fs::set_mode(spot, wanted.status.mode)?);
            }
            // Its other names must get the old bytes too.
            Body::File { bytes, .. } if is_same_file && wanted.status.has_other_names => {
                self.blobs.open(*bytes)?;
                fs::set_mode(spot, 0o600)?;
                let mut options = OpenOptions::new();
                return write(&mut fs::open_with(
                    &dir,
                    name,
                    options.write(true).truncate(true),
                )?);
            }
            Body::File { .. } => match twin {
                Some(twin) => (Target::new(twin.path()).in_parent())
                    .and_then(|(other, name)| other.hard_link(name, built.0, built.1))
                    .map_err(Fault::from),
                None => write(&mut fs::create_in(built.0, built.1, true)?),
            },
            Body::Link(to) => (fs::link_in(built.0, built.1, to.as_ref(), false))
                .map(|()| wanted.status.give_owner_to(built))
                .map_err(Fault::from),
            Body::Special | Body::Build | Body::Unsaved => return Ok(()),
        };
        let placed = build.and_then(|()| put_in_place(built, spot, found));
        let _ = tree::remove(built);
        if wanted.status.has_other_names {
            linked.insert(wanted.status.inode, step);
        }
        placed
    }

    /// A file that replaces another gets a new time, so that builds notice.
    fn write(&self, file: &mut File, node: &Node, keeps_time: bool) -> Result<(), Fault> {
        let Body::File {
            bytes,
            extended_attributes,
        } = &node.body
        else {
            return Ok(());
        };
        io::copy(&mut self.blobs.open(*bytes)?, file)?;
        if let Some(id) = extended_attributes {
            fs::set_extended_attributes(file, &blobs::decode::<Vec<_>>(&self.blobs.get(**id)?)?);
        }
        if keeps_time {
            let since = Duration::from_nanos(node.status.modified.max(0) as u64);
            file.set_modified(SystemTime::UNIX_EPOCH + since)?;
        }
        Ok(node.status.apply(file)?)
    }
}

enum Due {
    Yes(Option<Status>),
    No,
}

/// Whether what is there must go before the new thing can come.
fn must_clear(step: &Step) -> bool {
    step.before.as_ref().is_some_and(|before| {
        (step.after.as_ref()).is_none_or(|after| after.is_folder() != before.is_folder())
    })
}

/// Unlike a whole status, this holds across a rename.
fn still_is(spot: Spot, was: Status) -> bool {
    let marks = |of: Status| (of.inode, of.length, of.modified);
    Status::of(spot).is_ok_and(|now| marks(now) == marks(was))
}

/// A save that another program makes at the last moment is displaced, seen, and put back.
fn put_in_place(built: Spot, place: Spot, found: Option<Status>) -> Result<(), Fault> {
    let Some(found) = found else {
        return fs::rename_new(built, place).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Fault::ChangedMeanwhile,
            _ => error.into(),
        });
    };
    if !still_is(place, found) {
        return Err(Fault::ChangedMeanwhile);
    }
    if !fs::exchange(built, place)? {
        return Ok(fs::rename(built, place)?);
    }
    if still_is(built, found) {
        return Ok(());
    }
    fs::exchange(built, place)?;
    Err(Fault::ChangedMeanwhile)
}
