//! What is at one path, saved; and a step from one such state to another.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    path::Path,
};

use serde::{Deserialize, Serialize};

use super::{
    blobs::{self, BlobId, Blobs},
    tree::Spot,
};
use crate::{
    platform::fs::{self, Kind, Status},
    workspace::{Fault, Target},
};

/// What the journal needs for an entry besides its contents.
pub const ENTRY_BYTES: u64 = 256;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub status: Status,
    pub body: Body,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Body {
    File {
        bytes: BlobId,
        extended_attributes: Option<Box<BlobId>>,
    },
    Link(OsString),
    /// In a step it has no listing, since what it holds has steps of its own.
    Folder(Option<Listed>),
    /// A pipe, socket or device.
    Special,
    /// A folder that a build or a package manager makes again.
    Build,
    /// It was too large, or could not be read.
    Unsaved,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub listing: BlobId,
    /// Of all below it.
    pub bytes: u64,
}

impl Node {
    /// Saves a file's contents if they fit in `room`, and lessens that. `None` if nothing is there.
    pub fn save(blobs: &Blobs, spot: Spot, room: &mut u64) -> Result<Option<Self>, Fault> {
        match Status::of(spot) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            status => Self::save_as(blobs, spot, status?, room),
        }
    }

    /// The same for a real path, which is absent if a folder above it is.
    pub fn save_at(blobs: &Blobs, real: &Path, room: &mut u64) -> Result<Option<Self>, Fault> {
        match Target::new(real).in_parent() {
            Err(error) if leads_nowhere(&error) => Ok(None),
            found => found.map_err(Fault::from).and_then(|(dir, name)| {
                let spot = (&dir, name);
                Self::save(blobs, spot, room)
            }),
        }
    }

    pub fn save_as(
        blobs: &Blobs,
        spot: Spot,
        mut status: Status,
        room: &mut u64,
    ) -> Result<Option<Self>, Fault> {
        let mut read = || {
            Ok(match status.kind {
                Kind::Folder => Body::Folder(None),
                Kind::Special => Body::Special,
                Kind::Link => Body::Link(spot.0.read_link_contents(spot.1)?.into()),
                Kind::File if status.length > *room => Body::Unsaved,
                Kind::File => {
                    let file = open_own(spot, status)?;
                    let (bytes, length) = blobs.put_file(&file, status.length)?;
                    (status.length, *room) = (length, *room - length);
                    let extended = fs::extended_attributes(&file);
                    let extended = (!extended.is_empty())
                        .then(|| blobs.put(&blobs::encode(&extended)?).map(Box::new));
                    Body::File {
                        bytes,
                        extended_attributes: extended.transpose()?,
                    }
                }
            })
        };
        let body = match read() {
            Err(Fault::Io(error)) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(Fault::Io(_)) => Body::Unsaved,
            body => body?,
        };
        Ok(Some(Self { status, body }))
    }

    pub fn is_folder(&self) -> bool {
        self.status.kind == Kind::Folder
    }

    pub fn listed(&self) -> Option<Listed> {
        match self.body {
            Body::Folder(listed) => listed,
            _ => None,
        }
    }

    pub fn contents(&self) -> Option<BlobId> {
        match self.body {
            Body::File { bytes, .. } => Some(bytes),
            _ => None,
        }
    }

    pub fn blobs(&self) -> impl Iterator<Item = BlobId> {
        let extended = match &self.body {
            Body::File {
                extended_attributes,
                ..
            } => extended_attributes.as_deref().copied(),
            _ => None,
        };
        self.contents().into_iter().chain(extended)
    }

    /// How much of the journal it takes, if no other has the same contents.
    pub fn bytes(&self) -> u64 {
        let own = self.contents().map(|_| self.status.length);
        ENTRY_BYTES + own.or(self.listed().map(|it| it.bytes)).unwrap_or(0)
    }
}

/// Times don't count, unless they are all there is to go by.
pub fn is_same(one: Option<&Node>, other: Option<&Node>) -> bool {
    let Some((one, other)) = one.zip(other) else {
        return one.is_none() && other.is_none();
    };
    let (this, that) = (&one.status, &other.status);
    let holds_the_same = match (&one.body, &other.body) {
        _ if this.kind != that.kind => false,
        _ if one.is_folder() => true,
        (Body::Unsaved, _) | (_, Body::Unsaved) => {
            (this.length, this.modified) == (that.length, that.modified)
        }
        (Body::File { .. }, _) => one.contents() == other.contents(),
        (this, that) => this == that,
    };
    holds_the_same && (this.mode == that.mode || this.kind == Kind::Link)
}

pub fn leads_nowhere(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound};
    matches!(error.kind(), NotFound | NotADirectory) || fs::met_link(error)
}

/// Also a file of this account that `chmod` has made unreadable.
fn open_own(spot @ (dir, name): Spot, status: Status) -> io::Result<File> {
    const READABLE: u32 = 0o400;
    match fs::open_file_in(dir, name) {
        Err(error)
            if error.kind() == io::ErrorKind::PermissionDenied && status.mode & READABLE == 0 =>
        {
            fs::set_mode(spot, status.mode | READABLE)?;
            let file = fs::open_file_in(dir, name);
            fs::set_mode(spot, status.mode).and(file)
        }
        file => file,
    }
}

/// One path of a change to many.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    path: OsString,
    pub before: Option<Box<Node>>,
    /// The journal need not hold its contents.
    pub after: Option<Box<Node>>,
    /// It was taken over from a command's copy of `.git`, and so found harmless.
    pub is_taken_over: bool,
    /// For git's index, what `after` has staged.
    pub staged: Option<super::Digest>,
}

impl Step {
    pub fn new(path: &Path, before: Option<&Node>, after: Option<&Node>) -> Self {
        let alone = |node: &Node| {
            let mut node = Box::new(node.clone());
            if let Body::Folder(listed) = &mut node.body {
                *listed = None;
            }
            node
        };
        Self {
            path: path.into(),
            before: before.map(alone),
            after: after.map(alone),
            is_taken_over: false,
            staged: None,
        }
    }

    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    pub fn reversed(&self) -> Self {
        Self::new(self.path(), self.after.as_deref(), self.before.as_deref())
    }

    /// The `.git` that it is or lies in.
    pub fn dot_git(&self) -> Option<&Path> {
        self.path().ancestors().find(|it| it.ends_with(".git"))
    }

    pub fn is_gits(&self) -> bool {
        self.is_taken_over || self.dot_git().is_some()
    }

    pub fn is_index(&self) -> bool {
        self.path().file_name() == Some(OsStr::new("index")) && self.is_gits()
    }

    /// Whether there is a folder on each side that has anything.
    pub fn is_of_folder(&self) -> bool {
        (self.before.iter().chain(&self.after)).all(|node| node.is_folder())
    }
}
