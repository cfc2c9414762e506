//! Making a file or a tree from one that exists.

use std::{
    fs::File,
    io::{self, Seek},
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;

use super::{
    Change, Digest, MAX_CHANGE_BYTES, Writer,
    entries::MAX_ENTRIES,
    tree::{self, Entry, Spot, TreeHasher},
};
use crate::{
    platform::{
        disk,
        fs::{self, Kind},
    },
    workspace::{Access, Fault, Layout, PathError, Target, secrets::Nearby},
};

/// A file that arrives in pieces. It has no name until it is whole, so a crash leaves nothing.
pub struct Arriving {
    file: File,
    pub length: u64,
}

impl Arriving {
    /// It lies on the disk that `folder` is or will be on.
    pub fn near(folder: &Path) -> io::Result<Self> {
        let existing = folder.ancestors().find(|folder| folder.is_dir());
        Ok(Self {
            file: tempfile::tempfile_in(existing.unwrap_or(folder))?,
            length: 0,
        })
    }

    /// After a failure it is of no more use.
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        io::Write::write_all(&mut self.file, bytes)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Reads it all again, so do this before taking the journal's lock.
    pub fn finish(mut self) -> io::Result<Arrived> {
        self.file.rewind()?;
        Ok(Arrived {
            tree: tree::digest_of_stream(&self.file, self.length)?,
            file: self.file,
        })
    }
}

pub struct Arrived {
    file: File,
    tree: Digest,
}

/// What a copy of a tree takes along.
pub struct Selection {
    /// The protected files and folders, from the top. A copy would not be protected.
    pub left_out: Vec<PathBuf>,
    kind: Kind,
    tree: Digest,
}

impl Selection {
    pub fn of(layout: &Layout, from: &Target, to: &Target) -> Result<Self, PathError> {
        let mut left_out: Vec<PathBuf> = Vec::new();
        let (mut hasher, mut bytes, mut entries) = (TreeHasher::new(), 0, 0);
        let nearby = Nearby::of(from.real());
        let mut consider = |entry: &Entry| {
            if left_out
                .last()
                .is_some_and(|last| entry.below.starts_with(last))
            {
                return Ok(());
            }
            let real = entry.path_under(from.real());
            let allowed = (layout.permits(&real, Access::Read))
                .and_then(|()| layout.permits(&entry.path_under(to.real()), Access::Rename))
                .and_then(|()| match entry.kind {
                    Kind::Special => Err(Fault::Special),
                    Kind::File => {
                        let file = fs::open_file_in(entry.dir, entry.name)?;
                        layout.permits_content_near(
                            &nearby,
                            &real,
                            &file,
                            &entry.metadata,
                            Access::Read,
                        )
                    }
                    Kind::Folder | Kind::Link => Ok(()),
                });
            match allowed {
                Err(Fault::Protected(_) | Fault::Special) if real != from.real() => {
                    left_out.push(entry.below.to_owned());
                    return Ok(());
                }
                allowed => allowed?,
            }
            (bytes, entries) = (bytes + entry.content_length(), entries + 1);
            if bytes > MAX_CHANGE_BYTES || entries > MAX_ENTRIES {
                return Err(Fault::TooLarge);
            }
            hasher.add(entry, u64::MAX, &mut io::sink()).map(drop)
        };
        let kind = layout.kind(from)?;
        let visited = (from.in_parent().map_err(Fault::from))
            .and_then(|(dir, name)| tree::visit((&dir, name), &mut consider));
        visited.map_err(|fault| layout.failure(from, fault))?;
        Ok(Self {
            left_out,
            kind,
            tree: hasher.finish(),
        })
    }

    /// `left_out` is in the order of the walk, which is that of paths.
    pub fn has(&self, below: &Path) -> bool {
        let before = self
            .left_out
            .partition_point(|left| left.as_path() <= below);
        !self.left_out[..before]
            .last()
            .is_some_and(|left| below.starts_with(left))
    }
}

impl Writer<'_> {
    pub fn create_from(&self, target: &Target, arrived: &Arrived) -> Result<Change, PathError> {
        let fill = |(dir, name): Spot| {
            let mut file = fs::create_in(dir, name, false)?;
            (&arrived.file).rewind()?;
            io::copy(&mut &arrived.file, &mut file)?;
            Ok(file.sync_all()?)
        };
        self.create(target, Kind::File, arrived.tree.clone(), "", fill)
    }

    /// Fails if the content is no longer what was selected, and judged.
    pub fn copy(
        &self,
        from: &Target,
        to: &Target,
        selection: &Selection,
    ) -> Result<Change, PathError> {
        self.create(to, selection.kind, selection.tree.clone(), "", |top| {
            let (mut hasher, mut folders) = (TreeHasher::new(), Vec::<Dir>::new());
            let syncs_singly = selection.kind == Kind::File || !fs::CAN_SYNC_EVERYTHING;
            let (source, name) = from.in_parent()?;
            tree::visit((&source, name), &mut |entry| {
                if !selection.has(entry.below) {
                    return Ok(());
                }
                folders.truncate(entry.below.iter().count());
                let spot = folders.last().map_or(top, |folder| (folder, entry.name));
                let folder = copy_entry(entry, spot, &mut hasher, syncs_singly)?;
                folders.extend(folder);
                Ok(())
            })?;
            if hasher.finish() != selection.tree {
                return Err(Fault::ChangedMeanwhile);
            }
            if !syncs_singly {
                fs::sync_everything(top.0)?;
            }
            Ok(())
        })
    }
}

/// Gives the new folder, if it is one.
fn copy_entry(
    entry: &Entry,
    (dir, name): Spot,
    hasher: &mut TreeHasher,
    syncs: bool,
) -> Result<Option<Dir>, Fault> {
    if entry.kind == Kind::File {
        let mut file = fs::create_in(dir, name, true)?;
        hasher.add(entry, u64::MAX, &mut file)?;
        let source = fs::open_file_in(entry.dir, entry.name)?;
        disk::set_mode(&file, disk::mode(&source.metadata()?))?;
        if syncs {
            file.sync_all()?;
        }
        return Ok(None);
    }
    hasher.add(entry, 0, &mut io::sink())?;
    if entry.kind == Kind::Link {
        let destination = entry.dir.read_link_contents(entry.name)?;
        fs::link_in(dir, name, &destination, entry.dir.is_dir(entry.name))?;
        return Ok(None);
    }
    dir.create_dir(name)?;
    let folder = fs::open_dir_in(dir, name)?;
    let source = fs::open_dir_in(entry.dir, entry.name)?.into_std_file();
    let mode = disk::mode(&source.metadata()?).map(|mode| mode | 0o700);
    disk::set_mode(&folder.try_clone()?.into_std_file(), mode)?;
    Ok(Some(folder))
}
