//! What several changes did, taken together: each file as it was before them, and after.
//!
//! The journal saves what a change destroys. So what a file held at some moment is known from the
//! next change to it, and without one from the disk.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::{
    Change, ChangeId, Digest, Journal,
    archive::{self, Leaf},
    batch::Batch,
    blobs::BlobId,
    change::Action,
    node::{Body, Node, Step},
    tree,
};
use crate::{platform::fs::Kind, workspace::Target};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// Of one deleted folder.
const MAX_FOLDER_BYTES: usize = 8 << 20;

#[derive(Clone, PartialEq, Eq)]
pub enum Content {
    Absent,
    Folder,
    /// A link's are its destination.
    Bytes(Vec<u8>),
    /// Something is there, but it is too large, or was replaced outside the journal.
    Unknown,
}

impl Content {
    fn read(source: impl Read) -> Self {
        let mut bytes = Vec::new();
        match source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes) {
            Ok(length) if length as u64 <= MAX_FILE_BYTES => Self::Bytes(bytes),
            _ => Self::Unknown,
        }
    }

    fn on_disk(real: &Path) -> Self {
        let target = Target::new(real);
        match target.kind() {
            Ok(None) => Self::Absent,
            Ok(Some(Kind::Folder)) => Self::Folder,
            _ => (target.open_file()).map_or(Self::Unknown, |(file, _)| Self::read(file)),
        }
    }
}

pub struct Compared {
    pub path: PathBuf,
    pub moved_from: Option<PathBuf>,
    pub before: Content,
    pub after: Content,
    /// Those that wrote to it, the oldest first.
    pub changes: Vec<ChangeId>,
}

impl Journal {
    /// By path, and each read only when it is asked for. None stands for a file that ended as it began.
    pub fn compare(
        &self,
        ids: &[ChangeId],
    ) -> rusqlite::Result<impl ExactSizeIterator<Item = Option<Compared>>> {
        let mut ids = ids.to_vec();
        for id in ids.clone() {
            ids.extend(self.find(id)?.iter().flat_map(Change::parts));
        }
        let oldest = ids.iter().map(|id| id.0).min().unwrap_or(i64::MAX);
        let since = self.select(
            "id >= ? AND state != 'pending'",
            [oldest],
            usize::MAX,
            |change| change.parts().is_empty(),
        )?;
        let history = History {
            journal: self,
            changes: since.into_iter().rev().map(Loaded::new).collect(),
        };
        let mut touched = Touched::default();
        for (index, loaded) in history.changes.iter().enumerate() {
            if ids.contains(&loaded.change.id) {
                touched.add(&history, index);
            }
        }
        Ok((touched.0.into_iter()).map(move |(path, span)| history.compare(path, &span)))
    }
}

struct Loaded {
    change: Change,
    deleted: OnceCell<BTreeMap<PathBuf, Content>>,
    steps: OnceCell<Vec<Step>>,
}

impl Loaded {
    fn new(change: Change) -> Self {
        Self {
            change,
            deleted: OnceCell::new(),
            steps: OnceCell::new(),
        }
    }
}

/// The changes since the first of those compared, the oldest first.
struct History<'a> {
    journal: &'a Journal,
    changes: Vec<Loaded>,
}

impl History<'_> {
    fn compare(&self, path: PathBuf, span: &Span) -> Option<Compared> {
        let before = self.content(&span.origin, span.first);
        let mut after = self.content(&path, span.last + 1);
        let written = span.writes.iter().map(|index| &self.changes[*index].change);
        let moved_from =
            Some(span.origin.clone()).filter(|origin| *origin != path && before != Content::Absent);
        let last = span.writes.last().map(|index| &self.changes[*index]);
        let step = last.and_then(|last| self.step(last, &path));
        match written.clone().next_back() {
            _ if step.is_some() => {
                after = self.left(step.and_then(|it| it.after.as_deref()), after)
            }
            Some(last) if matches!(last.plan.action, Action::Delete { .. }) => {
                after = Content::Absent
            }
            Some(last) if !self.is_result(last, &after) => after = Content::Unknown,
            None if before != Content::Absent && moved_from.is_some() => after = before.clone(),
            _ => {}
        }
        let is_as_it_began = before == after && after != Content::Unknown && moved_from.is_none();
        (!is_as_it_began).then(|| Compared {
            changes: written.map(|change| change.id).collect(),
            path,
            moved_from,
            before,
            after,
        })
    }

    /// Another program's work must not pass for the client's.
    fn is_result(&self, change: &Change, content: &Content) -> bool {
        match (&change.plan.action, content) {
            (Action::Create { .. }, Content::Folder) => true,
            (Action::Create { tree }, Content::Bytes(bytes)) => {
                tree::digest_of_file(bytes) == *tree
            }
            (Action::Rewrite { after, .. }, Content::Bytes(bytes)) => {
                Digest::of_bytes(bytes) == *after
            }
            (Action::Append { offset, .. }, Content::Bytes(bytes)) => {
                let added = bytes.get(*offset as usize..).unwrap_or_default();
                self.saved(change, u64::MAX) == Content::Bytes(added.to_vec())
            }
            (Action::Truncate { offset, .. }, Content::Bytes(bytes)) => {
                bytes.len() as u64 == *offset
            }
            _ => false,
        }
    }

    /// What was at `path` just before the change at `index`.
    fn content(&self, path: &Path, index: usize) -> Content {
        let (mut path, mut resized) = (path.to_owned(), Vec::new());
        let found = self.changes[index..].iter().find_map(|loaded| {
            let change = &loaded.change;
            match &change.plan.action {
                Action::Move { from, .. } if path.starts_with(from) => {
                    path = moved(&path, from, change.path());
                }
                Action::Batch(_) => {
                    let step = self.step(loaded, &path);
                    return step.map(|step| self.stored(step.before.as_deref()));
                }
                Action::Group { .. } => {}
                _ if change.plan.is_displaced || !path.starts_with(change.path()) => {}
                Action::Move { .. } | Action::Create { .. } => return Some(Content::Absent),
                Action::Delete { .. } => {
                    let saved = self.deleted(loaded).get(&path).cloned();
                    return Some(saved.unwrap_or(if path == change.path() {
                        Content::Folder
                    } else {
                        Content::Absent
                    }));
                }
                Action::Rewrite { old_length, .. } => {
                    return Some(self.saved(change, old_length.unwrap_or(u64::MAX)));
                }
                Action::Append { .. } | Action::Truncate { .. } => resized.push(change),
            }
            None
        });
        let mut content = found.unwrap_or_else(|| Content::on_disk(&path));
        for change in resized.into_iter().rev() {
            match (&change.plan.action, &mut content) {
                (Action::Append { offset, .. }, Content::Bytes(bytes)) => {
                    bytes.truncate(*offset as usize);
                }
                (_, Content::Bytes(bytes)) => match self.saved(change, u64::MAX) {
                    Content::Bytes(end) => bytes.extend(end),
                    _ => return Content::Unknown,
                },
                _ => return Content::Unknown,
            }
        }
        content
    }

    fn steps<'a>(&self, loaded: &'a Loaded, batch: &Batch) -> &'a [Step] {
        (loaded.steps).get_or_init(|| self.journal.steps(batch).unwrap_or_default())
    }

    fn step<'a>(&self, loaded: &'a Loaded, path: &Path) -> Option<&'a Step> {
        let Action::Batch(batch) = &loaded.change.plan.action else {
            return None;
        };
        let steps = self.steps(loaded, batch);
        steps.get(steps.binary_search_by(|it| it.path().cmp(path)).ok()?)
    }

    fn stored(&self, node: Option<&Node>) -> Content {
        match node.map(|node| (&node.body, node.status.length)) {
            None => Content::Absent,
            Some((Body::Folder(_), _)) => Content::Folder,
            Some((Body::Link(to), _)) => Content::read(to.as_encoded_bytes()),
            Some((Body::File { bytes, .. }, ..=MAX_FILE_BYTES)) => {
                (self.journal.blobs.get(*bytes)).map_or(Content::Unknown, Content::Bytes)
            }
            Some(_) => Content::Unknown,
        }
    }

    /// What a step left. The journal may no longer hold that, while `found` there later does.
    fn left(&self, node: Option<&Node>, found: Content) -> Content {
        match &found {
            Content::Bytes(bytes) if node.and_then(Node::contents) == Some(BlobId::of(bytes)) => {
                found
            }
            _ => self.stored(node),
        }
    }

    fn saved(&self, change: &Change, length: u64) -> Content {
        let file = File::open(self.journal.saved(change.id));
        file.map_or(Content::Unknown, |file| Content::read(file.take(length)))
    }

    /// The files and links that a deletion took.
    fn deleted<'a>(&self, loaded: &'a Loaded) -> &'a BTreeMap<PathBuf, Content> {
        loaded.deleted.get_or_init(|| {
            let (change, mut room, mut files) = (&loaded.change, MAX_FOLDER_BYTES, BTreeMap::new());
            let read = File::open(self.journal.saved(change.id)).map(|saved| {
                archive::for_each_leaf(saved, change.path(), |path, leaf| {
                    let content = match leaf {
                        Leaf::File(_) if room == 0 => Content::Unknown,
                        Leaf::File(bytes) => Content::read(bytes),
                        Leaf::Link(to) => Content::read(to.as_os_str().as_encoded_bytes()),
                    };
                    if let Content::Bytes(bytes) = &content {
                        room = room.saturating_sub(bytes.len());
                    }
                    files.insert(path.to_owned(), content);
                    Ok(())
                })
            });
            if !matches!(read, Ok(Ok(()))) {
                files.insert(change.path().to_owned(), Content::Unknown);
            }
            files
        })
    }
}

/// The part of the history in which one file was changed, as places in it.
struct Span {
    /// Its path at `first`.
    origin: PathBuf,
    first: usize,
    last: usize,
    /// Moves are no writes.
    writes: Vec<usize>,
}

/// By the path that each has after the changes so far.
#[derive(Default)]
struct Touched(BTreeMap<PathBuf, Span>);

impl Touched {
    fn add(&mut self, history: &History, index: usize) {
        let loaded = &history.changes[index];
        let path = loaded.change.path();
        match &loaded.change.plan.action {
            Action::Move { from, .. } => self.rename(from, path, index),
            Action::Batch(batch) => {
                let mut steps = history.steps(loaded, batch).iter().peekable();
                while let Some(step) = steps.next() {
                    let holds_next =
                        (steps.peek()).is_some_and(|it| it.path().starts_with(step.path()));
                    if !(step.is_gits() || holds_next && step.is_of_folder()) {
                        self.write(step.path(), index);
                    }
                }
            }
            Action::Delete { .. } => {
                let mut gone = self.below(path);
                gone.extend(history.deleted(loaded).keys().cloned());
                if gone.is_empty() {
                    gone.push(path.to_owned());
                }
                gone.iter().for_each(|path| self.write(path, index));
            }
            _ => self.write(path, index),
        }
    }

    fn touch(&mut self, path: &Path, index: usize) -> &mut Span {
        let span = self.0.entry(path.to_owned()).or_insert_with(|| Span {
            origin: path.to_owned(),
            first: index,
            last: index,
            writes: Vec::new(),
        });
        span.last = index;
        span
    }

    fn write(&mut self, path: &Path, index: usize) {
        self.touch(path, index).writes.push(index);
    }

    fn below(&self, top: &Path) -> Vec<PathBuf> {
        let paths = self.0.range(top.to_owned()..).map(|(path, _)| path);
        paths
            .take_while(|path| path.starts_with(top))
            .cloned()
            .collect()
    }

    fn rename(&mut self, from: &Path, to: &Path, index: usize) {
        self.touch(from, index);
        for old in self.below(from) {
            let new = moved(&old, from, to);
            self.touch(&old, index);
            if self.0.contains_key(&new) {
                // It takes the place of a file that was deleted, so it shows as that file, changed.
                self.touch(&new, index).writes.clear();
                self.touch(&old, index).writes.clear();
            } else if let Some(span) = self.0.remove(&old) {
                self.0.insert(new, span);
            }
        }
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.iter()
        .chain(path.iter().skip(from.iter().count()))
        .collect()
}
