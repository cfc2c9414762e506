//! Changes to what exists: making, deleting, restoring and moving.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use cap_fs_ext::MetadataExt;

use super::{
    Change, Digest, MAX_CHANGE_BYTES, Writer, archive,
    change::{Action, Plan},
    displaced::await_saves,
    repository::Carried,
    tree::{self, Entry, Spot, TreeHasher},
};
use crate::{
    platform::{
        disk,
        fs::{self, Kind},
    },
    workspace::{Access, Fault, PathError, Target, secrets::Nearby, spelling::folded},
};

pub(super) const MAX_ENTRIES: u64 = 500_000;
/// A move loses nothing, so it reads only this much to tell later whether the content has changed.
pub const MOVE_BUDGET: u64 = 32 << 20;

impl Writer<'_> {
    /// Makes missing parents too, as all of these do.
    pub fn create_file(
        &self,
        target: &Target,
        bytes: &[u8],
        is_executable: bool,
        diff: &str,
    ) -> Result<Change, PathError> {
        let fill = |(dir, name): Spot| {
            let mut file = fs::create_in(dir, name, false)?;
            file.write_all(bytes)?;
            if is_executable {
                disk::set_mode(&file, disk::executable_mode(&file.metadata()?))?;
            }
            Ok(file.sync_all()?)
        };
        let tree = TreeHasher::of_one(Kind::File, bytes);
        self.create(target, Kind::File, tree, diff, fill)
    }

    pub fn create_folder(&self, target: &Target) -> Result<Change, PathError> {
        let tree = TreeHasher::of_one(Kind::Folder, b"");
        let build = |(dir, name): Spot| Ok(dir.create_dir(name)?);
        self.create(target, Kind::Folder, tree, "", build)
    }

    pub(super) fn restore(
        &self,
        target: &Target,
        deleted: &Change,
        tree: &Digest,
        diff: &str,
    ) -> Result<Change, PathError> {
        self.create(target, deleted.plan.kind, tree.clone(), diff, |spot| {
            unpack_exactly(self.open_saved(deleted.id)?, spot, tree, u64::MAX)?;
            let mut carried = Carried::new(self, spot, target.real(), target.real());
            self.check_each(spot, target.real(), |entry| {
                carried.judge(entry, self.may_have(&entry.path_under(target.real())))
            })?;
            carried.arrive()
        })
    }

    pub(super) fn create(
        &self,
        target: &Target,
        kind: Kind,
        tree: Digest,
        diff: &str,
        build: impl FnOnce(Spot) -> Result<(), Fault>,
    ) -> Result<Change, PathError> {
        let create = || {
            must_be_free(target)?;
            self.commit(
                Plan::new(target.real(), kind, Action::Create { tree }, diff),
                |change| put(target, change, build),
            )
        };
        create().map_err(|fault| self.error(target, fault))
    }

    pub fn delete(&self, target: &Target, diff: &str) -> Result<Change, PathError> {
        self.delete_if(target, None, diff)
    }

    pub(super) fn delete_if(
        &self,
        target: &Target,
        expected: Option<&Digest>,
        diff: &str,
    ) -> Result<Change, PathError> {
        let delete = || {
            let (dir, name) = target.in_parent()?;
            let kind = tree::kind((&dir, name))?.ok_or(io::Error::from(io::ErrorKind::NotFound))?;
            let (tree, stamp) = self.save_tree((&dir, name), target.real())?;
            if expected.is_some_and(|expected| *expected != tree) {
                return Err(Fault::ChangedSince);
            }
            let plan = Plan::new(target.real(), kind, Action::Delete { tree }, diff);
            // Moved in, and so closed in time: Windows can't remove an emptied folder that is open.
            self.commit(plan, move |change| {
                self.take_away((&dir, name), target, change, &stamp)
            })
        };
        delete().map_err(|fault| self.error(target, fault))
    }

    /// Gives the tree's digest, and its stamp from before it was read.
    fn save_tree(&self, top: Spot, real: &Path) -> Result<(Digest, Digest), Fault> {
        let (mut bytes, mut entries, device) = (0, 0, top.0.dir_metadata()?.dev());
        let (nearby, mut carried) = (Nearby::of(real), Carried::new(self, top, real, real));
        self.check_each(top, real, |entry| {
            carried.judge(entry, self.may_take(entry, real, &nearby))?;
            entries += 1;
            bytes += entry.content_length();
            match entry.kind {
                _ if bytes > MAX_CHANGE_BYTES || entries > MAX_ENTRIES => Err(Fault::TooLarge),
                Kind::Special => Err(Fault::Immovable(
                    "it is a pipe, socket or device, which the journal can't keep",
                )),
                Kind::Folder if entry.metadata.dev() != device => {
                    Err(Fault::Immovable("another file system is mounted there"))
                }
                Kind::Folder if !fs::is_writable(entry.dir, entry.name) => Err(Fault::NotWritable),
                _ => Ok(()),
            }
        })?;
        if carried.has_secrets {
            self.remark("Its secret files, such as env files, went with it".to_owned());
        }
        let stamp = tree::stamp(top)?;
        Ok((self.save(|out| archive::pack(top, out))?, stamp))
    }

    pub fn rename(&self, from: &Target, to: &Target) -> Result<Change, PathError> {
        self.rename_if(from, to, None)
    }

    pub(super) fn rename_if(
        &self,
        from: &Target,
        to: &Target,
        expected: Option<&Digest>,
    ) -> Result<Change, PathError> {
        let is_respelling = is_respelling(from, to);
        if !is_respelling {
            must_be_free(to).map_err(|fault| self.error(to, fault))?;
        }
        let rename = || {
            if to.real().starts_with(from.real()) {
                return Err(Fault::Immovable("the destination is inside it"));
            }
            let (dir, name) = from.in_parent()?;
            let source = (&dir, name);
            let kind = tree::kind(source)?.ok_or(io::Error::from(io::ErrorKind::NotFound))?;
            let nearby = Nearby::of(from.real());
            let mut carried = Carried::new(self, source, from.real(), to.real());
            self.check_each(source, from.real(), |entry| {
                carried.judge(entry, self.may_take(entry, from.real(), &nearby))?;
                let arrival = entry.path_under(to.real());
                carried
                    .judge(entry, self.may_have(&arrival))
                    .map_err(|fault| {
                        Fault::Holds(Box::new(self.error(&Target::new(arrival), fault)))
                    })
            })?;
            let tree = tree::digest(source, MOVE_BUDGET)?;
            if expected.is_some_and(|expected| *expected != tree) {
                return Err(Fault::ChangedSince);
            }
            carried.arrive()?;
            let plan = |copies| {
                Plan::new(
                    to.real(),
                    kind,
                    Action::Move {
                        from: from.real().to_owned(),
                        tree: tree.clone(),
                        copies,
                    },
                    "",
                )
            };
            let renamed = self.commit(plan(false), move |_| {
                let source = (&dir, name);
                let (parent, name) = to.in_parent()?;
                if is_respelling {
                    fs::rename(source, (&parent, name))?
                } else {
                    rename_new(source, (&parent, name))?
                }
                Ok(())
            });
            if !matches!(&renamed, Err(Fault::Io(error)) if error.kind() == io::ErrorKind::CrossesDevices)
            {
                return renamed;
            }
            let (dir, name) = from.in_parent()?;
            let source = (&dir, name);
            let (_, stamp) = self.save_tree(source, from.real())?;
            self.commit(plan(true), |change| {
                put(to, change, |spot| {
                    unpack_exactly(self.open_saved(change.id)?, spot, &tree, MOVE_BUDGET)
                })?;
                self.take_away(source, from, change, &stamp)
                    .or_else(|fault| self.withdraw(to, change, &tree).and(Err(fault)))
            })
        };
        rename().map_err(|fault| match fault {
            Fault::Exists => self.error(to, fault),
            _ => self.error(from, fault),
        })
    }

    /// Says which entry it was, if the fault lies below the top.
    fn check_each(
        &self,
        top: Spot,
        real: &Path,
        mut check: impl FnMut(&Entry) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        tree::visit(top, &mut |entry| {
            check(entry).map_err(|fault| match fault {
                Fault::Holds(_) | Fault::TooLarge => fault,
                _ if entry.below.as_os_str().is_empty() => fault,
                _ => Fault::Holds(Box::new(
                    self.error(&Target::new(entry.path_under(real)), fault),
                )),
            })
        })
    }

    fn may_have(&self, real: &Path) -> Result<(), Fault> {
        self.layout()
            .map_or(Ok(()), |layout| layout.permits(real, Access::Rename))
    }

    /// A hard link to a protected file stays too: moved or restored, it would pass for an ordinary one.
    fn may_take(&self, entry: &Entry, top: &Path, nearby: &Nearby) -> Result<(), Fault> {
        let real = entry.path_under(top);
        self.may_have(&real)?;
        // An undo goes ahead only on the very content that a client's change left.
        match self
            .layout()
            .filter(|_| entry.kind == Kind::File && self.undoing.is_none())
        {
            Some(layout) => layout.permits_content_near(
                nearby,
                &real,
                &fs::open_file_in(entry.dir, entry.name)?,
                &entry.metadata,
                Access::Rename,
            ),
            None => Ok(()),
        }
    }
}

fn must_be_free(target: &Target) -> Result<(), Fault> {
    target.kind()?.map_or(Ok(()), |_| Err(Fault::Exists))
}

/// Whether only the letter case is to change, on a file system that ignores it.
fn is_respelling(from: &Target, to: &Target) -> bool {
    let (Ok((dir, old)), Some(new)) = (from.in_parent(), to.real().file_name()) else {
        return false;
    };
    if from.real().parent() != to.real().parent()
        || old == new
        || folded(old) != folded(new)
        || !dir.exists(new)
    {
        return false;
    }
    let mut entries = 0;
    fs::list(&dir, |name, _| {
        entries += usize::from(folded(name) == folded(new))
    })
    .is_ok()
        && entries == 1
}

fn rename_new(from: Spot, to: Spot) -> Result<(), Fault> {
    fs::rename_new(from, to).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Fault::Exists,
        _ => error.into(),
    })
}

fn put(
    target: &Target,
    change: &Change,
    build: impl FnOnce(Spot) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let ((dir, name), temporary) = (target.in_parent()?, change.temporary());
    build((&dir, &temporary))?;
    rename_new((&dir, &temporary), (&dir, name))?;
    // The copy must be on the disk before a move takes its source away.
    if change.moved_from().is_some() {
        fs::sync_dir(&dir)?;
    }
    Ok(())
}

impl Writer<'_> {
    /// Takes back the copy that a move between file systems has put at its destination.
    pub(super) fn withdraw(
        &self,
        at: &Target,
        change: &Change,
        tree: &Digest,
    ) -> Result<(), Fault> {
        let ((dir, name), temporary) = (at.in_parent()?, change.temporary());
        let aside = (&dir, &*temporary);
        rename_new((&dir, name), aside)?;
        if !tree::digest(aside, MOVE_BUDGET).is_ok_and(|now| now == *tree) {
            self.keep(aside, at, change);
        }
        Ok(())
    }

    /// Renames the tree to the temporary name, which is removed once the change is settled.
    fn take_away(
        &self,
        spot @ (dir, _): Spot,
        at: &Target,
        change: &Change,
        stamp: &Digest,
    ) -> Result<(), Fault> {
        let temporary = change.temporary();
        let aside = (dir, &*temporary);
        let is_as_saved = |spot| tree::stamp(spot).is_ok_and(|now| now == *stamp);
        if !is_as_saved(spot) {
            return Err(Fault::ChangedMeanwhile);
        }
        match rename_new(spot, aside) {
            // OverlayFS can't rename a folder of a lower layer. If this stops halfway, the change
            // still counts, since the journal then has the only whole copy.
            Err(Fault::Io(error)) if error.kind() == io::ErrorKind::CrossesDevices => {
                return match tree::remove(spot) {
                    Err(error) if is_as_saved(spot) => Err(error.into()),
                    _ => Ok(()),
                };
            }
            renamed => renamed?,
        }
        await_saves(aside);
        if !is_as_saved(aside) {
            if rename_new(aside, spot).is_ok() {
                return Err(Fault::ChangedMeanwhile);
            }
            self.keep(aside, at, change);
        }
        Ok(())
    }
}

fn unpack_exactly(archive: File, spot: Spot, tree: &Digest, budget: u64) -> Result<(), Fault> {
    archive::unpack(archive, spot)?;
    if tree::digest(spot, budget)? == *tree {
        Ok(())
    } else {
        Err(Fault::journal("its copy does not match"))
    }
}
