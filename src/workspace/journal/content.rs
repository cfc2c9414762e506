//! Changes to the bytes of a file that exists.

use std::{
    fs::File,
    io::{self, BufRead, Read, Seek, SeekFrom, Write},
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{Metadata, OpenOptions};

use super::{
    Change, ChangeId, Digest, LARGEST_CHANGE, Writer,
    change::{Action, Plan},
};
use crate::{
    platform::fs::{self, Attributes, Kind, Stamp},
    workspace::{Fault, PathError, Target},
};

/// How much before the appended bytes is watched for later changes. A log may be gigabytes long.
const WATCHED: u64 = 1 << 20;

/// A file as it was when the caller opened it to work out a change.
pub struct Original<'a> {
    pub target: &'a Target,
    pub file: &'a File,
    pub metadata: &'a Metadata,
}

impl Original<'_> {
    /// Also for a dry run, which should fail where the real one would.
    pub fn check_writable(&self) -> Result<(), Fault> {
        let (dir, name) = self.target.in_parent()?;
        if fs::is_writable(&dir, name) {
            Ok(())
        } else {
            Err(Fault::NotWritable)
        }
    }

    fn check_untouched(&self) -> Result<(), Fault> {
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
    /// `after` is the digest of `new`.
    pub fn rewrite(
        &self,
        old: &Original,
        mut new: impl Read + Seek,
        after: &Digest,
        diff: &str,
    ) -> Result<Change, PathError> {
        let mut attempt = |in_place| {
            old.check_writable()?;
            if old.metadata.len() > LARGEST_CHANGE {
                return Err(Fault::TooLarge);
            }
            let before = self.save(|out| {
                Ok(Digest::of_copy(
                    from(old.file, 0)?.take(old.metadata.len()),
                    out,
                )?)
            })?;
            let action = Action::Rewrite {
                before,
                after: after.clone(),
                in_place,
            };
            self.commit(
                Plan::new(old.target.real(), Kind::File, action, diff),
                |change| {
                    if in_place {
                        self.write_in_place(old, &mut new, change)
                    } else {
                        replace(old, &mut new, change)
                    }
                },
            )
        };
        // A new file would lose the other names, or can't be given the old one's owner, or can't be
        // made or renamed there at all.
        use io::ErrorKind::{
            InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported,
        };
        let has_other_names = old.metadata.nlink() > 1;
        let rewritten = match attempt(has_other_names) {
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

    pub(super) fn open_old_bytes(&self, id: ChangeId, before: &Digest) -> Result<File, Fault> {
        let saved = self.open_saved(id)?;
        let is_whole = Digest::of(&saved).is_ok_and(|digest| digest == *before);
        if is_whole {
            Ok(saved)
        } else {
            Err(Fault::journal("its copy is damaged"))
        }
    }

    fn write_in_place(
        &self,
        old: &Original,
        new: impl Read + Seek,
        change: &Change,
    ) -> Result<(), Fault> {
        let file = old.reopen(OpenOptions::new().write(true))?;
        old.check_untouched()?;
        overwrite(&file, new).map_err(|error| {
            match self
                .open_saved(change.id)
                .map(|saved| overwrite(&file, saved))
            {
                Ok(Ok(())) => error.into(),
                _ => Fault::Torn(error),
            }
        })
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
            self.save(|out| Ok(io::copy(&mut added, out)?))?;
            let offset = old.file.metadata()?.len();
            let end = Digest::of(before(old.file, offset)?.chain(from(&mut added, 0)?))?;
            self.commit(
                Plan::new(
                    old.target.real(),
                    Kind::File,
                    Action::Append { offset, end },
                    diff,
                ),
                |_| {
                    let mut file = old.reopen(OpenOptions::new().append(true))?;
                    copy(from(&mut added, 0)?, &mut file)?;
                    Ok(file.sync_all()?)
                },
            )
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
            if old
                .metadata
                .len()
                .checked_sub(offset)
                .ok_or(Fault::ChangedSince)?
                > LARGEST_CHANGE
            {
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
                    let file = old.reopen(OpenOptions::new().write(true))?;
                    old.check_untouched()?;
                    file.set_len(offset)?;
                    // It has taken effect, so the journal's copy must stay whatever this says.
                    let _ = file.sync_all();
                    Ok(())
                },
            )
        };
        truncate().map_err(|fault| self.error(old.target, fault))
    }
}

fn replace(old: &Original, new: impl Read + Seek, change: &Change) -> Result<(), Fault> {
    let ((dir, name), temporary) = (old.target.in_parent()?, change.temporary());
    let mut file = fs::create_in(&dir, &temporary, true)?;
    copy(from(new, 0)?, &mut file)?;
    let mut attributes = Attributes::of(old.file)?;
    attributes.modified = None;
    attributes.apply(&file)?;
    file.sync_all()?;
    old.check_untouched()?;
    Ok(fs::rename((&dir, &temporary), (&dir, name))?)
}

/// Writes what lies past the old end first, so that a full disk shows before any old byte is lost.
fn overwrite(file: &File, mut new: impl Read + Seek) -> io::Result<()> {
    let (old_length, length) = (file.metadata()?.len(), new.seek(SeekFrom::End(0))?);
    if length > old_length {
        copy(from(&mut new, old_length)?, from(file, old_length)?)?;
    }
    copy(from(&mut new, 0)?.take(old_length), from(file, 0)?)?;
    file.set_len(length)?;
    file.sync_all()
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
