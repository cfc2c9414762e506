//! Changes to the bytes of a file that exists.

use std::{
    fs::File,
    io::{self, BufRead, Read, Seek, SeekFrom, Take, Write},
    time::{Duration, Instant},
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{Metadata, OpenOptions};

use super::{
    Change, Digest, MAX_CHANGE_BYTES, Writer,
    change::{Action, Plan},
    displaced::end_of_save,
};
use crate::{
    platform::{
        disk,
        fs::{self, Attributes, Kind, Lease, Stamp},
    },
    workspace::{Fault, PathError, Target},
};

/// How much before the appended bytes is watched for later changes. A log may be gigabytes long.
const WATCHED: u64 = 1 << 20;
/// A program that has a file open for longer than this is taken to be only reading it.
const MAX_WAIT_FOR_LEASE: Duration = Duration::from_millis(100);

/// A file as it was when the caller opened it to work out a change.
pub struct Original<'a> {
    pub target: &'a Target,
    pub file: &'a File,
    pub metadata: &'a Metadata,
}

impl Original<'_> {
    fn is_shared_with_cache(&self) -> bool {
        self.metadata.nlink() > 1
            && crate::workspace::rules::is_among_dependencies(self.target.real())
    }

    /// Also for a dry run, which should fail where the real one would.
    pub fn check_writable(&self) -> Result<(), Fault> {
        let (dir, name) = self.target.in_parent()?;
        if fs::is_writable(&dir, name) {
            Ok(())
        } else {
            Err(Fault::NotWritable)
        }
    }

    /// What a program writes through a handle that it already has would be lost, or torn.
    fn check_no_writer(&self) -> Result<(), Fault> {
        if fs::has_no_writer_by(self.file, end_of_save()) {
            Ok(())
        } else {
            Err(Fault::BeingWritten)
        }
    }

    /// Gives `write` the untouched file, while other programs wait to open it.
    fn write_alone(&self, write: impl FnOnce(&File) -> Result<(), Fault>) -> Result<File, Fault> {
        self.check_no_writer()?;
        let file = self.reopen(OpenOptions::new().read(true).write(true))?;
        let lease = Lease::exclusive(&file, self.file, Instant::now() + MAX_WAIT_FOR_LEASE)?;
        self.check_untouched()?;
        write(&file)?;
        drop(lease);
        Ok(file)
    }

    pub(super) fn check_untouched(&self) -> Result<(), Fault> {
        let (dir, name) = self.target.in_parent()?;
        let is_same = dir
            .symlink_metadata(name)
            .is_ok_and(|now| Stamp::of(&now) == Stamp::of(self.metadata));
        if is_same {
            Ok(())
        } else {
            Err(Fault::ChangedMeanwhile)
        }
    }

    fn reopen(&self, options: &mut OpenOptions) -> Result<File, Fault> {
        let (dir, name) = self.target.in_parent()?;
        let file = fs::open_with(&dir, name, options)?;
        let is_same = fs::identity(&Metadata::from_file(&file)?) == fs::identity(self.metadata);
        if is_same {
            Ok(file)
        } else {
            Err(Fault::ChangedMeanwhile)
        }
    }
}

pub(super) fn from<S: Read + Seek>(mut source: S, offset: u64) -> io::Result<S> {
    source.seek(SeekFrom::Start(offset)).map(|_| source)
}

/// The watched bytes before `offset`.
fn before(file: &File, offset: u64) -> io::Result<impl Read> {
    Ok(from(file, offset.saturating_sub(WATCHED))?.take(offset.min(WATCHED)))
}

/// Of the watched bytes before `offset` and all after it.
pub(super) fn digest_of_end(file: &File, offset: u64) -> io::Result<Digest> {
    Digest::of(from(file, offset.saturating_sub(WATCHED))?)
}

impl Writer<'_> {
    /// `after` is the digest of `new`. With no `mode`, the file keeps its own.
    pub fn rewrite(
        &self,
        old: &Original,
        mut new: impl Read + Seek,
        after: &Digest,
        mode: Option<u32>,
        diff: &str,
    ) -> Result<Change, PathError> {
        let mut attempt = |in_place: bool| {
            old.check_writable()?;
            old.check_no_writer()?;
            if old.metadata.len() > MAX_CHANGE_BYTES {
                return Err(Fault::TooLarge);
            }
            let length = old.metadata.len();
            let before = self.save(|out| {
                let mut bytes = from(old.file, 0)?.take(length);
                let before = Digest::of_copy(&mut bytes, out)?;
                if bytes.limit() > 0 {
                    return Err(Fault::ChangedMeanwhile);
                }
                if in_place {
                    io::copy(&mut from(&mut new, 0)?, out)?;
                }
                Ok(before)
            })?;
            let is_interim = self.journal.was_just_edited(old.target.real(), &before);
            let action = Action::Rewrite {
                before,
                after: after.clone(),
                in_place,
                old_length: in_place.then_some(length),
            };
            let plan = Plan {
                old_mode: mode.and(disk::mode(&old.file.metadata()?)),
                is_interim: is_interim.map_err(Fault::journal)?
                    && self.undoing.is_none()
                    && mode.is_none(),
                ..Plan::new(old.target.real(), Kind::File, action, diff)
            };
            self.commit(plan, |change| {
                if in_place {
                    self.write_in_place(old, &mut new, mode, change)
                } else {
                    self.replace(old, &mut new, mode, change)
                }
            })
        };
        // A new file would lose the other names, or can't be given the old one's owner, or can't be
        // made or renamed there at all.
        use io::ErrorKind::{
            InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported,
        };
        let has_other_names = old.metadata.nlink() > 1;
        let rewritten = match attempt(has_other_names && !old.is_shared_with_cache()) {
            Err(Fault::Io(error))
                if !has_other_names
                    && matches!(
                        error.kind(),
                        PermissionDenied
                            | ResourceBusy
                            | ReadOnlyFilesystem
                            | InvalidInput
                            | Unsupported
                    ) =>
            {
                attempt(true)
            }
            outcome => outcome,
        };
        rewritten.map_err(|fault| self.error(old.target, fault))
    }

    /// What a rewrite replaced, and its digest.
    pub(super) fn open_old_bytes(&self, change: &Change) -> Result<(Take<File>, Digest), Fault> {
        let damaged = || Fault::journal("its copy is damaged");
        let Action::Rewrite {
            before, old_length, ..
        } = &change.plan.action
        else {
            return Err(damaged());
        };
        let saved = self.open_saved(change.id)?;
        let length = old_length.unwrap_or(saved.metadata()?.len());
        let mut saved = saved.take(length);
        if Digest::of(&mut saved).is_ok_and(|digest| digest == *before) {
            saved.get_mut().rewind()?;
            saved.set_limit(length);
            Ok((saved, before.clone()))
        } else {
            Err(damaged())
        }
    }

    fn replace(
        &self,
        old: &Original,
        new: impl Read + Seek,
        mode: Option<u32>,
        change: &Change,
    ) -> Result<(), Fault> {
        let ((dir, name), temporary) = (old.target.in_parent()?, change.temporary());
        let mut file = fs::create_in(&dir, &temporary, true)?;
        let built = from(new, 0)
            .and_then(|new| copy(new, &mut file))
            .and_then(|()| Attributes::of(old.file))
            .and_then(|mut attributes| {
                attributes.modified = None;
                attributes.apply(&file)
            })
            .and_then(|()| disk::set_mode(&file, mode))
            .and_then(|()| file.sync_all());
        drop(file);
        if let Err(error) = built {
            // Half built, it would pass for another program's work.
            let _ = dir.remove_file(&temporary);
            return Err(error.into());
        }
        self.swap_in((&dir, &temporary), (&dir, name), old, change)
    }

    fn write_in_place(
        &self,
        old: &Original,
        new: impl Read + Seek,
        mode: Option<u32>,
        change: &Change,
    ) -> Result<(), Fault> {
        let file = old.write_alone(|file| {
            overwrite(file, new)
                .and_then(|()| disk::set_mode(file, mode))
                .map_err(|error| {
                    let put_back = self
                        .open_old_bytes(change)
                        .and_then(|(saved, _)| Ok(overwrite(file, saved).and(file.sync_all())?));
                    match put_back {
                        Ok(()) => error.into(),
                        Err(_) => Fault::Torn(error),
                    }
                })
        })?;
        file.sync_all().map_err(Fault::Torn)
    }

    /// Writes in place, so that a program that has the file open for its log goes on working.
    pub fn append(
        &self,
        old: &Original,
        mut added: impl Read + Seek,
        diff: &str,
    ) -> Result<Change, PathError> {
        let mut append = || {
            old.check_writable()?;
            if old.is_shared_with_cache() {
                return Err(Fault::InCache);
            }
            self.save(|out| Ok(io::copy(&mut added, out)?))?;
            let offset = old.file.metadata()?.len();
            let end = Digest::of(before(old.file, offset)?.chain(from(&mut added, 0)?))?;
            let action = Action::Append { offset, end };
            let plan = Plan::new(old.target.real(), Kind::File, action, diff);
            self.commit(plan, |_| {
                let mut file = old.reopen(OpenOptions::new().append(true))?;
                copy(from(&mut added, 0)?, &mut file)?;
                Ok(file.sync_all()?)
            })
        };
        append().map_err(|fault| self.error(old.target, fault))
    }

    pub(super) fn truncate(
        &self,
        old: &Original,
        offset: u64,
        diff: &str,
    ) -> Result<Change, PathError> {
        let truncate = || {
            old.check_writable()?;
            let cut = old.metadata.len().checked_sub(offset);
            if cut.ok_or(Fault::ChangedSince)? > MAX_CHANGE_BYTES {
                return Err(Fault::TooLarge);
            }
            self.save(|out| Ok(io::copy(&mut from(old.file, offset)?, out)?))?;
            let action = Action::Truncate {
                offset,
                end: Digest::of(before(old.file, offset)?)?,
            };
            self.commit(
                Plan::new(old.target.real(), Kind::File, action, diff),
                |_| {
                    let file = old.write_alone(|file| Ok(file.set_len(offset)?))?;
                    // It has taken effect, so the journal's copy must stay whatever this says.
                    let _ = file.sync_all();
                    Ok(())
                },
            )
        };
        truncate().map_err(|fault| self.error(old.target, fault))
    }
}

/// Writes what lies past the old end first, so that a full disk shows before any old byte is lost.
fn overwrite(file: &File, mut new: impl Read + Seek) -> io::Result<()> {
    let (old_length, length) = (file.metadata()?.len(), new.seek(SeekFrom::End(0))?);
    if length > old_length {
        copy(from(&mut new, old_length)?, from(file, old_length)?)?;
    }
    copy(from(&mut new, 0)?.take(old_length), from(file, 0)?)?;
    file.set_len(length)
}

/// Whether `file` is just what [`overwrite`] leaves if it stops early: the start of the new bytes,
/// then the rest of the old, then more of the new. `saved` has the old bytes, and the new after.
pub(super) fn is_torn(file: &File, saved: &File, old_length: u64) -> io::Result<bool> {
    let mut agreed = 0;
    let mut new = io::BufReader::new(from(saved, old_length)?).bytes();
    for byte in io::BufReader::new(from(file, 0)?).bytes() {
        if Some(byte?) != new.next().transpose()? {
            break;
        }
        agreed += 1;
    }
    let length = file.metadata()?.len();
    let same = |in_file, in_saved, length| -> io::Result<bool> {
        Ok(Digest::of(from(file, in_file)?.take(length))?
            == Digest::of(from(saved, in_saved)?.take(length))?)
    };
    Ok(length >= old_length
        && same(agreed, agreed, old_length.saturating_sub(agreed))?
        && same(old_length, 2 * old_length, length - old_length)?)
}

/// In large writes, so that another program's lines don't land in the middle of an append.
fn copy(source: impl Read, mut out: impl Write) -> io::Result<()> {
    let mut source = io::BufReader::with_capacity(1 << 20, source);
    while let chunk @ [_, ..] = source.fill_buf()? {
        let written = out.write_all(chunk).map(|()| chunk.len())?;
        source.consume(written);
    }
    Ok(())
}
