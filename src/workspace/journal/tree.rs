//! A file, link or folder with all below it, walked by handles and never through a link.

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use cap_fs_ext::{DirExt, MetadataExt};
use cap_std::fs::{Dir, Metadata};

use super::{Digest, Hasher};
use crate::{
    platform::fs::{self, Kind},
    workspace::Fault,
};

/// Each level holds a handle and a stack frame.
const MAX_DEPTH: usize = 200;

/// A name in an open folder.
pub type Spot<'a> = (&'a Dir, &'a OsStr);

pub struct Entry<'a> {
    pub dir: &'a Dir,
    pub name: &'a OsStr,
    /// From the top, for which it is empty.
    pub below: &'a Path,
    pub kind: Kind,
    pub metadata: Metadata,
}

impl Entry<'_> {
    /// Only a file has any.
    pub fn content_length(&self) -> u64 {
        match self.kind {
            Kind::File => self.metadata.len(),
            _ => 0,
        }
    }

    pub fn path_under(&self, top: &Path) -> PathBuf {
        top.iter().chain(self.below).collect()
    }
}

/// In sorted order, each folder before what it holds.
pub fn visit(top: Spot, each: &mut dyn FnMut(&Entry) -> Result<(), Fault>) -> Result<(), Fault> {
    visit_from(top, Path::new(""), each)
}

fn visit_from(
    (dir, name): Spot,
    below: &Path,
    each: &mut dyn FnMut(&Entry) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let metadata = dir.symlink_metadata(name)?;
    let entry = Entry {
        dir,
        name,
        below,
        kind: metadata.file_type().into(),
        metadata,
    };
    each(&entry)?;
    if entry.kind != Kind::Folder {
        return Ok(());
    }
    if below.iter().count() >= MAX_DEPTH {
        return Err(Fault::Immovable("its folders are nested over 200 deep"));
    }
    let dir = fs::open_dir_in(dir, name)?;
    let mut names = Vec::new();
    fs::list(&dir, |name, _| names.push(name.to_owned()))?;
    names.sort_unstable();
    names
        .iter()
        .try_for_each(|name| visit_from((&dir, name), &below.join(name), each))
}

/// Of names, kinds and contents, but not of times or modes: an undo gives back the same digest.
pub struct TreeHasher(Hasher);

impl TreeHasher {
    pub fn new() -> Self {
        Self(Hasher::new())
    }

    /// The digest of a tree that is one file or one empty folder.
    pub fn of_one(kind: Kind, bytes: &[u8]) -> Digest {
        let mut hasher = Self::new();
        hasher.heading(Path::new(""), kind, bytes.len() as u64);
        hasher.0.add(bytes);
        hasher.finish()
    }

    fn heading(&mut self, below: &Path, kind: Kind, length: u64) {
        self.0.add(below.as_os_str().as_encoded_bytes());
        self.0.add(&[0, kind as u8]);
        self.0.add(&length.to_le_bytes());
    }

    /// Takes in at most `most` bytes of a file, and copies them. Gives how many it took.
    pub fn add(&mut self, entry: &Entry, most: u64, copy: &mut dyn Write) -> Result<u64, Fault> {
        let length = entry.content_length();
        self.heading(entry.below, entry.kind, length);
        if entry.kind == Kind::Link {
            self.heading(&entry.dir.read_link_contents(entry.name)?, Kind::Link, 0);
        }
        let wanted = length.min(most);
        if wanted > 0
            && self
                .0
                .add_copy(fs::open_file_in(entry.dir, entry.name)?.take(wanted), copy)?
                != wanted
        {
            return Err(Fault::ChangedMeanwhile);
        }
        Ok(wanted)
    }

    pub fn finish(self) -> Digest {
        self.0.finish()
    }
}

/// Of a tree that is one file with these bytes.
pub fn digest_of_file(bytes: &[u8]) -> Digest {
    let mut hasher = TreeHasher::new();
    hasher.heading(Path::new(""), Kind::File, bytes.len() as u64);
    hasher.0.add(bytes);
    hasher.finish()
}

/// The same for bytes that are not in memory.
pub fn digest_of_stream(bytes: impl Read, length: u64) -> io::Result<Digest> {
    let mut hasher = TreeHasher::new();
    hasher.heading(Path::new(""), Kind::File, length);
    hasher.0.add_copy(bytes, &mut io::sink())?;
    Ok(hasher.finish())
}

/// Past `budget` bytes of content, only the names and sizes count.
pub fn digest(top: Spot, mut budget: u64) -> Result<Digest, Fault> {
    let mut hasher = TreeHasher::new();
    visit(top, &mut |entry| {
        hasher
            .add(entry, budget, &mut io::sink())
            .map(|taken| budget -= taken)
    })?;
    Ok(hasher.finish())
}

/// Differs once another program has touched the tree, and reads no content. A rename keeps it.
pub fn stamp(top: Spot) -> Result<Digest, Fault> {
    let mut hasher = Hasher::new();
    visit(top, &mut |entry| {
        let (below, kind, metadata) = (entry.below, entry.kind, &entry.metadata);
        let file = (kind == Kind::File)
            .then(|| (metadata.ino(), metadata.len(), metadata.modified().ok()));
        hasher.add(format!("{below:?} {kind:?} {file:?}").as_bytes());
        Ok(())
    })?;
    Ok(hasher.finish())
}

/// `None` if nothing is there.
pub fn kind((dir, name): Spot) -> io::Result<Option<Kind>> {
    match dir.symlink_metadata(name) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => Ok(Some(found?.file_type().into())),
    }
}

/// It is no error if nothing is there.
pub fn remove(spot @ (dir, name): Spot) -> io::Result<()> {
    match kind(spot)? {
        None => Ok(()),
        Some(Kind::Folder) => dir.remove_dir_all(name),
        Some(_) => dir.remove_file_or_symlink(name),
    }
}
