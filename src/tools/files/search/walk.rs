//! Walks folders on several threads, roughly in sorted order, and never through a link.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::SystemTime,
};

use parking_lot::{Condvar, Mutex};

use super::{
    Omission,
    ignores::{Ignores, Loader},
    left_out::LeftOut,
    listing::Listing,
};
use crate::{
    config::MARKER,
    platform::fs::{self, Kind, Stamp},
    tools::{Call, ToolError, files::must_stop},
    workspace::{Access, Fault, Layout},
};

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    thread::available_parallelism()
        .map_or(1, usize::from)
        .min(8)
});
/// A small tree is done before another thread could start.
const JOBS_BEFORE_HELP: usize = 8;

pub struct Folder {
    pub path: PathBuf,
    /// Which of the searched folders it is in, and how far below it.
    pub start: usize,
    pub depth: usize,
    pub listing: Arc<Listing>,
    ignores: Ignores,
}

pub trait Visitor: Sync {
    /// What each thread keeps to itself.
    type Worker: Send;
    /// The most entries for one visit, so that threads can share a large folder.
    const BATCH: usize;

    fn worker(&self) -> Self::Worker;

    /// Whether anything from this entry of this folder onward could still be a result.
    fn wants(&self, _start: usize, _folder: &Path, _entry: usize) -> bool {
        true
    }

    /// It must ask [`Walk::admits`] before it uses an entry.
    fn visit(&self, worker: &mut Self::Worker, folder: &Folder, entries: Range<usize>);
}

pub struct Walk<'a> {
    pub layout: &'a Layout,
    pub left_out: LeftOut,
    starts: Vec<PathBuf>,
    include_ignored: bool,
    call: &'a Call,
    loader: Loader<'a>,
    was_stopped: AtomicBool,
}

enum Job {
    Open(Arc<Folder>, usize),
    Visit(Arc<Folder>, Range<usize>),
}

#[derive(Default)]
struct Queue {
    /// The jobs, the next one last, and how many threads are at work and may add more.
    state: Mutex<(Vec<Job>, usize)>,
    changed: Condvar,
}

impl Loader<'_> {
    /// `known` is a device that has been found dependable already.
    fn listing(self, path: &Path, known: Option<u64>) -> io::Result<Arc<Listing>> {
        let cache = &self.searches.listings;
        if let Some(listing) = cache.get(path, self.walk) {
            return Ok(listing);
        }
        let dir = fs::open_dir(path)?;
        let stamp = Stamp::of(&dir.dir_metadata()?);
        let device = Some(stamp.identity.0)
            .filter(|device| known == Some(*device) || fs::is_dependable(&dir));
        let listing = Arc::new(Listing::read(&dir, device)?);
        if device.is_some() && stamp.has_settled(self.started) {
            cache.keep(path, stamp, listing.clone(), listing.bytes(), self.walk);
        }
        Ok(listing)
    }
}

impl<'a> Walk<'a> {
    pub fn new(call: &'a Call, layout: &'a Layout, include_ignored: bool) -> Self {
        let searches = &*call.state.files.searches;
        Self {
            layout,
            left_out: LeftOut::default(),
            starts: Vec::new(),
            include_ignored,
            call,
            loader: Loader {
                searches,
                walk: searches.next_walk(),
                started: SystemTime::now(),
            },
            was_stopped: AtomicBool::new(false),
        }
    }

    /// Starts from the folder at `path`, or else from every shared one.
    pub fn starting_at(mut self, path: Option<&str>) -> Result<Self, ToolError> {
        let layout = self.layout;
        if path.is_none() {
            for root in layout.roots().filter(|root| layout.can_read(&root.real)) {
                if !self.starts.contains(&root.real) {
                    self.starts.push(root.real.clone());
                }
            }
        }
        if self.starts.is_empty() {
            let target = layout.resolve(path.unwrap_or("."), None, Access::Read)?;
            if layout.kind(&target)? != Kind::Folder {
                return Err(layout.failure(&target, Fault::NotFolder).into());
            }
            fs::open_dir(target.real()).map_err(|error| layout.failure(&target, error))?;
            self.starts.push(target.real().to_owned());
        }
        Ok(self)
    }

    /// The path of a folder from where the search began, which is empty there.
    pub fn relative<'f>(&self, folder: &'f Folder) -> &'f std::ffi::OsStr {
        let below = &folder.path.as_os_str().as_encoded_bytes()
            [self.starts[folder.start].as_os_str().len()..];
        fs::name_from_bytes(
            below
                .strip_prefix(std::path::MAIN_SEPARATOR_STR.as_bytes())
                .unwrap_or(below),
        )
    }

    /// The rest of a typed path or glob that begins with the path of a searched folder.
    pub fn below_a_start(&self, typed: &str) -> Option<String> {
        let typed = self
            .layout
            .expand_home(typed.trim_start_matches("./").as_ref());
        let names = |start: &PathBuf| {
            let roots = self.layout.roots().filter(|root| root.real == *start);
            let mut names: Vec<_> = roots.map(|root| root.named.clone()).collect();
            names.extend([start.clone(), self.layout.shown(start).into()]);
            names
        };
        let rest = self
            .starts
            .iter()
            .flat_map(names)
            .find_map(|name| typed.strip_prefix(name).ok())?;
        Some(rest.to_str()?.replace(std::path::MAIN_SEPARATOR, "/")).filter(|rest| !rest.is_empty())
    }

    /// Whether the caller has gone or the time is up.
    pub fn must_stop(&self) -> bool {
        let stop = must_stop(self.call);
        if stop {
            self.was_stopped.store(true, Ordering::Relaxed);
        }
        stop
    }

    /// What the answer must say about the parts that were not searched. `cut` says that it is full.
    pub fn notes(&self, cut: Option<String>) -> Vec<String> {
        let was_stopped = self.was_stopped.load(Ordering::Relaxed);
        let stopped = was_stopped
            .then(|| "The time ran out before all was searched; narrow `path`.".to_owned());
        let is_complete = cut.is_none() && !was_stopped;
        let left_out = self.left_out.note(self.layout, is_complete);
        [cut, stopped, left_out].into_iter().flatten().collect()
    }

    pub fn omission(&self, folder: &Folder, index: usize) -> Option<Omission> {
        let (name, kind) = (folder.listing.name(index), folder.listing.kind(index));
        if self.layout.hides(&folder.path, name, kind) {
            return Some(Omission::Protected);
        }
        self.ignores(folder, index).then_some(Omission::Ignored)
    }

    fn ignores(&self, folder: &Folder, index: usize) -> bool {
        let (name, kind) = (folder.listing.name(index), folder.listing.kind(index));
        !self.include_ignored && (folder.ignores).skips(&folder.path, name, kind == Kind::Folder)
    }

    /// Opens a folder that may be searched. Its listing tells of a marker, which saves a lookup.
    fn enter(&self, parent: &Folder, index: usize) -> Option<Folder> {
        let is_doubted = self.ignores(parent, index)
            || (self.layout).hides_by_name(&parent.path, parent.listing.name(index));
        if is_doubted && !self.admits(parent, index) {
            return None;
        }
        let omission = match self.open_child(parent, index) {
            Ok(folder) if folder.listing.dotted().all(|name| name != MARKER) => {
                return Some(folder);
            }
            Ok(_) => Omission::Protected,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(_) => Omission::Unreadable,
        };
        self.leave_out(omission, parent, index);
        None
    }

    /// Whether an entry may be searched. If not, it is counted among what was left out.
    pub fn admits(&self, folder: &Folder, index: usize) -> bool {
        let Some(omission) = self.omission(folder, index) else {
            return true;
        };
        self.leave_out(omission, folder, index);
        false
    }

    pub fn leave_out(&self, omission: Omission, folder: &Folder, index: usize) {
        let name = folder.listing.name(index);
        self.left_out.add(omission, &folder.path, name);
    }

    pub fn open_start(&self, start: usize) -> io::Result<Folder> {
        let path = self.starts[start].clone();
        let root = self
            .layout
            .roots()
            .map(|root| &root.real)
            .filter(|root| path.starts_with(root))
            .max();
        let outer = match root {
            Some(root) if !self.include_ignored => Ignores::above(&path, root, self.loader),
            _ => Ignores::default(),
        };
        self.open(path, start, 0, outer, None)
    }

    pub fn open_child(&self, parent: &Folder, index: usize) -> io::Result<Folder> {
        // `join` would allocate twice, and the walk's threads would queue for the heap.
        let name = parent.listing.name(index);
        let mut path = PathBuf::with_capacity(parent.path.as_os_str().len() + name.len() + 1);
        path.extend([parent.path.as_os_str(), name]);
        let (outer, known) = (parent.ignores.clone(), parent.listing.dependable_on);
        self.open(path, parent.start, parent.depth + 1, outer, known)
    }

    fn open(
        &self,
        path: PathBuf,
        start: usize,
        depth: usize,
        outer: Ignores,
        known: Option<u64>,
    ) -> io::Result<Folder> {
        let listing = self.loader.listing(&path, known)?;
        let ignores = if self.include_ignored {
            outer
        } else {
            outer.inside(&path, &listing, self.loader)
        };
        Ok(Folder {
            path,
            start,
            depth,
            listing,
            ignores,
        })
    }

    /// Returns what each thread gathered.
    pub fn run<V: Visitor>(&self, visitor: &V) -> Vec<V::Worker> {
        let mut jobs = Vec::new();
        for start in (0..self.starts.len()).rev() {
            match self.open_start(start) {
                Ok(folder) => Self::plan::<V>(Arc::new(folder), &mut jobs),
                Err(_) => self
                    .left_out
                    .add(Omission::Unreadable, &self.starts[start], "".as_ref()),
            }
        }
        let queue = Queue {
            state: Mutex::new((jobs, 0)),
            ..Queue::default()
        };
        let mut own = visitor.worker();
        if self.work(visitor, &mut own, &queue, JOBS_BEFORE_HELP) {
            return vec![own];
        }
        thread::scope(|scope| {
            let help = || {
                let mut worker = visitor.worker();
                self.work(visitor, &mut worker, &queue, usize::MAX);
                worker
            };
            let helpers: Vec<_> = (1..*THREADS)
                .flat_map(|_| thread::Builder::new().spawn_scoped(scope, help))
                .collect();
            self.work(visitor, &mut own, &queue, usize::MAX);
            let joined = helpers.into_iter().map(|helper| helper.join());
            joined
                .map(|worker| worker.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .chain([own])
                .collect()
        })
    }

    /// Does at most `most` jobs, and says whether the walk is over.
    fn work<V: Visitor>(
        &self,
        visitor: &V,
        worker: &mut V::Worker,
        queue: &Queue,
        most: usize,
    ) -> bool {
        let mut shift = Shift {
            queue,
            is_busy: false,
            found: Vec::new(),
        };
        for _ in 0..most {
            match shift.next().filter(|_| !self.must_stop()) {
                None => return true,
                Some(Job::Visit(folder, entries)) => {
                    if visitor.wants(folder.start, &folder.path, entries.start) {
                        visitor.visit(worker, &folder, entries);
                    }
                }
                Some(Job::Open(parent, index)) => {
                    // All below a folder comes after all its files.
                    if !visitor.wants(parent.start, &parent.path, usize::MAX) {
                        continue;
                    }
                    match self.enter(&parent, index) {
                        None => {}
                        Some(folder) if self.is_a_start(&folder) => {}
                        Some(folder) if !visitor.wants(folder.start, &folder.path, 0) => {}
                        Some(folder) if folder.listing.count() <= V::BATCH => {
                            visitor.visit(worker, &folder, 0..folder.listing.count());
                            Self::plan_children(&Arc::new(folder), &mut shift.found);
                        }
                        Some(folder) => Self::plan::<V>(Arc::new(folder), &mut shift.found),
                    }
                }
            }
        }
        false
    }

    fn is_a_start(&self, folder: &Folder) -> bool {
        let is_it = |start: &PathBuf| start.as_os_str() == folder.path;
        self.starts.iter().any(is_it)
    }

    fn plan<V: Visitor>(folder: Arc<Folder>, jobs: &mut Vec<Job>) {
        Self::plan_children(&folder, jobs);
        let count = folder.listing.count();
        let batches = (0..count)
            .step_by(V::BATCH)
            .rev()
            .map(|first| first..first.saturating_add(V::BATCH).min(count));
        jobs.extend(batches.map(|entries| Job::Visit(Arc::clone(&folder), entries)));
    }

    fn plan_children(folder: &Arc<Folder>, jobs: &mut Vec<Job>) {
        let children = (0..folder.listing.count())
            .rev()
            .filter(|index| folder.listing.kind(*index) == Kind::Folder);
        jobs.extend(children.map(|index| Job::Open(Arc::clone(folder), index)));
    }
}

/// One thread's dealings with the queue. Dropping it, in a panic too, leaves no other one waiting.
struct Shift<'a> {
    queue: &'a Queue,
    is_busy: bool,
    found: Vec<Job>,
}

impl Shift<'_> {
    fn hand_in(&mut self, (jobs, busy): &mut (Vec<Job>, usize)) {
        jobs.append(&mut self.found);
        *busy -= usize::from(std::mem::take(&mut self.is_busy));
        if *busy == 0 || jobs.len() > 1 {
            self.queue.changed.notify_all();
        }
    }

    fn next(&mut self) -> Option<Job> {
        let mut state = self.queue.state.lock();
        self.hand_in(&mut state);
        self.queue
            .changed
            .wait_while(&mut state, |(jobs, busy)| jobs.is_empty() && *busy > 0);
        let job = state.0.pop()?;
        state.1 += 1;
        self.is_busy = true;
        Some(job)
    }
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.hand_in(&mut self.queue.state.lock());
        self.queue.changed.notify_all();
    }
}
