//! A project as it is at one moment, and the steps between two such moments.
//!
//! Each folder's listing is a blob that names those below it, as in git. So a snapshot lists only
//! the folders in which the inventory saw a change, reads only the files whose status differs, and
//! keeps nothing in memory for the others.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsString,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    time::SystemTime,
};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::{
    blobs::{self, BlobId, Blobs},
    coverage,
    node::{self, Body, Listed, Node, Step},
};
use crate::{
    platform::fs::{self, Kind, Status},
    workspace::{Fault, inventory::KnownFolder},
};

/// Each level holds a handle and a stack frame.
const MAX_DEPTH: usize = 200;

#[derive(Serialize, Deserialize)]
struct Entry {
    name: OsString,
    node: Node,
    /// Whether any later change will show in its status.
    is_settled: bool,
}

/// In order of name.
fn entries(blobs: &Blobs, listed: Option<Listed>) -> Result<Vec<Entry>, Fault> {
    listed.map_or(Ok(Vec::new()), |it| blobs::decode(&blobs.get(it.listing)?))
}

/// What the last snapshot made of a folder.
pub struct Saved {
    listing: BlobId,
    /// Of what that snapshot skipped.
    scope: u64,
    /// Of the listings of its folders, which the snapshot of an inner project may have replaced.
    inner: u64,
    is_current: bool,
}

impl Saved {
    pub fn outdate(&mut self) {
        self.is_current = false;
    }
}

fn sum_of_inner(known: &KnownFolder) -> u64 {
    let marks = known.folders.iter().map(|(_, inner)| match &inner.saved {
        Some(saved) => saved.listing.short(),
        None if inner.is_build_output == Some(true) => inner.sum,
        None => 0,
    });
    marks.fold(0, u64::wrapping_add)
}

pub struct Snapshot<'a> {
    blobs: &'a Blobs,
    /// Real paths that are left out, with all below them.
    skipped: &'a BTreeSet<PathBuf>,
    scope: u64,
    started: SystemTime,
    /// How many more bytes it may store.
    room: u64,
    /// What did not fit, or could not be read.
    pub unsaved: Vec<PathBuf>,
}

impl<'a> Snapshot<'a> {
    pub fn new(blobs: &'a Blobs, skipped: &'a BTreeSet<PathBuf>, room: u64) -> Self {
        Self {
            blobs,
            skipped,
            scope: BuildHasherDefault::<DefaultHasher>::default().hash_one(skipped),
            started: SystemTime::now(),
            room,
            unsaved: Vec::new(),
        }
    }

    /// `known` is what the inventory has just found there, and `last` an earlier snapshot.
    pub fn take(
        &mut self,
        top: &Path,
        known: &mut KnownFolder,
        last: Option<&Node>,
    ) -> Result<Node, Fault> {
        let dir = fs::open_dir(top)?;
        let status = Status::of((&dir, ".".as_ref()))?;
        let last = last.and_then(Node::listed);
        let listed = match last.filter(|last| self.still_holds(known, last)) {
            Some(last) => last,
            None => self.list(top, &dir, known, last, 0)?,
        };
        let body = Body::Folder(Some(listed));
        Ok(Node { status, body })
    }

    fn still_holds(&self, known: &KnownFolder, last: &Listed) -> bool {
        (known.saved.as_ref()).is_some_and(|saved| saved.listing == last.listing)
            && self.is_unchanged(known)
    }

    fn is_unchanged(&self, known: &KnownFolder) -> bool {
        known.saved.as_ref().is_none_or(|saved| {
            saved.is_current
                && saved.scope == self.scope
                && saved.inner == sum_of_inner(known)
                && (known.folders.iter()).all(|(_, inner)| self.is_unchanged(inner))
        })
    }

    fn list(
        &mut self,
        path: &Path,
        dir: &Dir,
        known: &mut KnownFolder,
        last: Option<Listed>,
        depth: usize,
    ) -> Result<Listed, Fault> {
        let mut names = Vec::new();
        if !self.skipped.contains(path) {
            fs::list(dir, |name, _| names.push(name.to_owned()))?;
        }
        names.sort_unstable();
        // A damaged listing only means that the files are read again.
        let earlier = entries(self.blobs, last).unwrap_or_default();
        let mut earlier = earlier.into_iter().peekable();
        let (mut found, unsaved) = (Vec::with_capacity(names.len()), self.unsaved.len());
        for name in names {
            while earlier.next_if(|old| old.name < name).is_some() {}
            let (old, real) = (earlier.next_if(|old| old.name == name), path.join(&name));
            let status = match Status::of((dir, &name)) {
                Err(error) if node::leads_nowhere(&error) => continue,
                status => status?,
            };
            let node = if status.kind == Kind::Folder {
                let inner = known.below(name.as_ref());
                self.folder(&real, inner, old.map(|old| old.node), depth + 1)?
                    .map(|body| Node { status, body })
            } else if self.skipped.contains(&real) {
                None
            } else {
                let is_as_saved = |old: &Entry| {
                    old.is_settled && old.node.status == status && old.node.body != Body::Unsaved
                };
                match old.filter(is_as_saved) {
                    Some(old) => Some(old.node),
                    None => Node::save_as(self.blobs, (dir, &name), status, &mut self.room)?,
                }
            };
            let Some(node) = node else { continue };
            if node.body == Body::Unsaved {
                self.unsaved.push(real);
            }
            found.push(Entry {
                name,
                node,
                is_settled: status.kind != Kind::Folder && status.has_settled(self.started),
            });
        }
        let listed = Listed {
            listing: self.blobs.put(&blobs::encode(&found)?)?,
            bytes: found.iter().map(|entry| entry.node.bytes()).sum(),
        };
        known.saved = Some(Saved {
            listing: listed.listing,
            scope: self.scope,
            inner: sum_of_inner(known),
            is_current: known.is_listed() && self.unsaved.len() == unsaved,
        });
        Ok(listed)
    }

    /// `None` if it is skipped or gone.
    fn folder(
        &mut self,
        path: &Path,
        known: &mut KnownFolder,
        last: Option<Node>,
        depth: usize,
    ) -> Result<Option<Body>, Fault> {
        let last = last.and_then(|last| last.listed());
        // Once saved, always saved: no command can have a folder pass for build output.
        if last.is_some() {
            known.is_build_output = Some(false);
        }
        let is_skipped = self.skipped.contains(path);
        if is_skipped || coverage::is_build_output(path, known) {
            known.saved = None;
            return Ok((!is_skipped).then_some(Body::Build));
        }
        if last.is_some_and(|last| self.still_holds(known, &last)) {
            return Ok(Some(Body::Folder(last)));
        }
        known.saved = None;
        if depth > MAX_DEPTH {
            return Ok(Some(Body::Unsaved));
        }
        let dir = fs::open_dir(path).map_err(Fault::from);
        match dir.and_then(|dir| self.list(path, &dir, known, last, depth)) {
            Err(Fault::Io(error)) if node::leads_nowhere(&error) => Ok(None),
            Err(Fault::Io(_)) => Ok(Some(Body::Unsaved)),
            listed => Ok(Some(Body::Folder(Some(listed?)))),
        }
    }
}

/// What differs between two snapshots.
#[derive(Default)]
pub struct Difference {
    /// In order of path.
    pub steps: Vec<Step>,
    /// The folders of build output that came, went or had entries added or removed.
    pub builds: Vec<PathBuf>,
}

impl Difference {
    pub fn add(
        &mut self,
        blobs: &Blobs,
        path: &Path,
        before: Option<&Node>,
        after: Option<&Node>,
    ) -> Result<(), Fault> {
        let is_build = |node: &&Node| node.body == Body::Build;
        let times = [before, after].map(|node| node.map(|node| node.status.modified));
        if before.iter().chain(&after).any(is_build) && times[0] != times[1] {
            self.builds.push(path.to_owned());
        }
        let [old, new] = [before, after].map(|node| node.and_then(Node::listed));
        let are_folders =
            [before, after].map(|node| node.is_some_and(Node::is_folder)) == [true; 2];
        let is_opaque = are_folders && (old.is_none() || new.is_none());
        let is_lost = old.is_some() && after.is_some_and(|node| node.body == Body::Unsaved);
        if is_opaque && !is_lost {
            return Ok(());
        }
        let [before, after] = [before, after].map(|node| node.filter(|node| !is_build(node)));
        if !node::is_same(before, after) {
            self.steps.push(Step::new(path, before, after));
        }
        if old == new {
            return Ok(());
        }
        let (old, new) = (entries(blobs, old)?, entries(blobs, new)?);
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        let first = |one: Option<&&Entry>, other: Option<&&Entry>| {
            let names = one.into_iter().chain(other).map(|entry| &entry.name);
            names.min().cloned()
        };
        while let Some(name) = first(old.peek(), new.peek()) {
            let [before, after] = [&mut old, &mut new]
                .map(|side| (side.next_if(|entry| entry.name == name)).map(|entry| &entry.node));
            if before != after {
                self.add(blobs, &path.join(name), before, after)?;
            }
        }
        Ok(())
    }
}

/// Adds the blobs that a snapshot needs.
pub fn mark(blobs: &Blobs, node: &Node, needed: &mut Needed) -> Result<(), Fault> {
    needed.blobs.extend(node.blobs().map(|id| id.short()));
    let Some(listed) = (node.listed()).filter(|it| needed.listings.insert(it.listing)) else {
        return Ok(());
    };
    needed.blobs.insert(listed.listing.short());
    let inner = entries(blobs, Some(listed))?;
    (inner.iter()).try_for_each(|entry| mark(blobs, &entry.node, needed))
}

#[derive(Default)]
pub struct Needed {
    pub blobs: HashSet<u64>,
    /// Apart, since a file may hold the very bytes of a listing.
    listings: HashSet<BlobId>,
}
