//! Keeps the known values in step with the protected files.
//!
//! A survey of all shared folders runs beside the calls, which wait for it only briefly. The
//! folders above the path of a call are looked at each time.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Condvar, Mutex};

use super::{
    Masker,
    known::{Known, values_in},
};
use crate::{
    platform::fs::{self, Kind, Stamp},
    workspace::{
        Access, Folder, Inventory, Layout, Level, Workspace, WorkspaceSpec,
        listing::{FolderCache, first_files, for_each_name},
        rules::Group,
    },
};

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// A survey rests this many times as long as it took.
const REST_FACTOR: u32 = 20;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LATER_WAIT: Duration = Duration::from_millis(250);
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_ENTRIES_OF_A_STORE: usize = 100;
const MAX_FOLDERS_OF_A_PROJECT: usize = 2000;
/// They are large, change all the time, and hold few pairs that can be read.
const SKIPPED_GROUPS: [&str; 2] = ["browsers", "history"];

/// These may be read, and yet hold credentials.
const GIT_CONFIGS: [&str; 3] = [".git/config", ".gitconfig", ".config/git/config"];

pub struct Sources {
    workspace: Workspace,
    /// The same folders with no protection lifted, in which the lifted files can be found too.
    strict: Workspace,
    lifted: Vec<PathBuf>,
    /// The protected files in each folder that a call has passed through.
    folders: FolderCache<Vec<PathBuf>>,
    state: Mutex<State>,
    surveyed: Condvar,
}

#[derive(Default)]
struct State {
    files: BTreeMap<PathBuf, (Option<Stamp>, Values)>,
    walked_projects: HashSet<PathBuf>,
    own: Vec<String>,
    /// None once a value has changed.
    masker: Option<Masker>,
    /// While a survey runs: until when calls wait for it.
    awaited_until: Option<Instant>,
    /// When the last one ended, and how long it took.
    last_survey: Option<(Instant, Duration)>,
}

#[derive(Default, PartialEq)]
struct Values {
    secret: Vec<String>,
    lifted: Vec<String>,
}

impl State {
    fn is_due(&self) -> bool {
        self.last_survey
            .is_none_or(|(ended, took)| ended.elapsed() > SHORTEST_REST.max(took * REST_FACTOR))
    }

    fn masker(&mut self) -> Masker {
        let values = || self.files.values().map(|(_, values)| values);
        let build = || {
            // One file with very many values must not push out the others'.
            let mut secrets: Vec<_> = values().map(|values| &values.secret).collect();
            secrets.sort_by_key(|values| values.len());
            let secrets = self.own.iter().chain(secrets.into_iter().flatten());
            Masker {
                known: Arc::new(Known::new(
                    secrets,
                    values().flat_map(|values| &values.lifted),
                )),
                sees_arguments: false,
            }
        };
        self.masker.get_or_insert_with(build).clone()
    }
}

impl Sources {
    /// `lifted` is the owner's `files.unprotect`.
    pub fn new(workspace: &Workspace, lifted: &[String]) -> Arc<Self> {
        let strict = if lifted.is_empty() {
            workspace.clone()
        } else {
            let folders = workspace.folders().into_iter().map(|folder| Folder {
                path: folder.path,
                read_only: folder.read_only,
            });
            Workspace::open(WorkspaceSpec {
                folders: folders.collect(),
                home: workspace.home().to_owned(),
                ..WorkspaceSpec::default()
            })
        };
        let expanded =
            |entry: &String| crate::config::expand_home(entry.as_ref(), workspace.home());
        Arc::new(Self {
            workspace: workspace.clone(),
            strict,
            lifted: lifted.iter().map(expanded).collect(),
            folders: FolderCache::default(),
            state: Mutex::default(),
            surveyed: Condvar::new(),
        })
    }

    /// The masker, if it can be had with no file work and no waiting.
    pub fn at_hand(&self) -> Option<Masker> {
        let state = self.state.try_lock()?;
        state.masker.clone().filter(|_| !state.is_due())
    }

    /// Knows the protected files in and above `near` as they are now. `own` gives edgeward's own
    /// secrets as `name=value` lines, and is called only when a survey is due. Blocks.
    pub fn masker(self: &Arc<Self>, near: Option<&Path>, own: impl FnOnce() -> String) -> Masker {
        let is_surveyed = self.await_survey(own);
        if let Some(near) = near {
            let layout = self.strict.layout();
            let is_shared = |path: &&Path| layout.roots().any(|root| path.starts_with(&root.real));
            for folder in near.ancestors().take_while(is_shared) {
                let files = self.folders.get_or_find(folder, || list(&layout, folder).0);
                files.iter().for_each(|file| self.look_at(file));
            }
            if !is_surveyed {
                let mut folders = near.ancestors().take_while(is_shared);
                let project = folders.find(|folder| folder.join(".git").exists());
                project.inspect(|project| self.walk_once(&layout, project));
            }
        }
        self.state.lock().masker()
    }

    /// Says whether any survey has ended.
    fn await_survey(self: &Arc<Self>, own: impl FnOnce() -> String) -> bool {
        let mut state = self.state.lock();
        if state.awaited_until.is_none() && state.is_due() {
            let own = values_in(own().as_bytes(), true);
            if own != state.own {
                (state.own, state.masker) = (own, None);
            }
            let wait = match state.last_survey {
                None => FIRST_WAIT,
                Some((_, took)) if took < LATER_WAIT => LATER_WAIT,
                Some(_) => Duration::ZERO,
            };
            let sources = Arc::clone(self);
            // If no thread can be had, the next call tries again.
            let spawned = std::thread::Builder::new().spawn(move || sources.survey());
            state.awaited_until = spawned.ok().map(|_| Instant::now() + wait);
        }
        while let Some(until) = state.awaited_until.filter(|until| Instant::now() < *until) {
            self.surveyed.wait_until(&mut state, until);
        }
        state.last_survey.is_some()
    }

    fn survey(&self) {
        let started = Instant::now();
        let layout = self.workspace.layout();
        let mut paths = self.lifted.clone();
        paths.retain(|path| path.is_absolute() && path.is_file());
        paths.extend(self.state.lock().files.keys().cloned());
        for place in layout.protected_places() {
            paths.extend(files_of_store(&place.path, place.group));
        }
        paths.drain(..).for_each(|path| self.look_at(&path));
        let roots: Vec<_> = layout.roots().map(|root| root.real.to_path_buf()).collect();
        // The first full walk opens every file, and calls need not wait for that.
        if self.state.lock().last_survey.is_none() {
            self.look_at_all(self.strict.inventory_by_names(&roots));
            self.end_wait(started, Some(Instant::now() + LATER_WAIT / 5));
        }
        self.look_at_all(self.strict.inventory(&roots));
        self.end_wait(started, None);
    }

    fn look_at_all(&self, inventory: Inventory) {
        let mut paths = Vec::from_iter(inventory.work_trees().map(|top| top.join(GIT_CONFIGS[0])));
        paths.extend(GIT_CONFIGS.map(|config| self.workspace.home().join(config)));
        for found in inventory.protected {
            paths.extend(files_of_store(&found.path, found.group));
        }
        paths.iter().for_each(|path| self.look_at(path));
    }

    fn end_wait(&self, started: Instant, awaited_until: Option<Instant>) {
        let mut state = self.state.lock();
        state.awaited_until = awaited_until;
        state.last_survey = Some((Instant::now(), started.elapsed()));
        self.surveyed.notify_all();
    }

    /// For while the first survey of a huge tree is still on its way to this project.
    fn walk_once(&self, layout: &Layout, project: &Path) {
        if self.state.lock().walked_projects.contains(project) {
            return;
        }
        let mut waiting = VecDeque::from([project.to_owned()]);
        for _ in 0..MAX_FOLDERS_OF_A_PROJECT {
            let Some(folder) = waiting.pop_front() else {
                break;
            };
            let (files, folders) = list(layout, &folder);
            files.iter().for_each(|file| self.look_at(file));
            waiting.extend(folders);
        }
        self.state.lock().walked_projects.insert(project.to_owned());
    }

    /// Reads a file again if it has changed, and forgets one that is gone.
    fn look_at(&self, path: &Path) {
        let found = fs::stat(path).ok().filter(|found| found.is_file());
        let (stamp, now) = (found.as_ref().map(Stamp::of), SystemTime::now());
        let seen = self.state.lock().files.get(path).map(|(seen, _)| *seen);
        if seen == stamp.map(Some) {
            return;
        }
        let values = stamp.and_then(|_| self.values_of(path)).unwrap_or_default();
        let mut state = self.state.lock();
        if state.files.remove(path).unwrap_or_default().1 != values {
            state.masker = None;
        }
        if let Some(stamp) = stamp {
            let settled = stamp.has_settled(now).then_some(stamp);
            state.files.insert(path.to_owned(), (settled, values));
        }
    }

    fn values_of(&self, path: &Path) -> Option<Values> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let real = dunce::canonicalize(path).ok()?;
        let layout = self.workspace.layout();
        // Closing the store's file here would drop SQLite's locks on it.
        let is_own_file = layout
            .protected_places()
            .iter()
            .any(|place| place.path == real);
        if layout.protection(&real) == Some(Level::Own) && !is_own_file {
            return None;
        }
        let file = fs::open_file(&real).ok()?;
        let mut text = Vec::new();
        (&file).take(MAX_FILE_BYTES).read_to_end(&mut text).ok()?;
        let text = match encoding_rs::Encoding::for_bom(&text) {
            Some((encoding, _)) => encoding.decode(&text).0.into_owned().into_bytes(),
            None => text,
        };
        if text.contains(&0) || name.contains("history") {
            return None;
        }
        let found = values_in(&text, name.contains("env"));
        let metadata = fs::stat(&real).ok()?;
        let named = dunce::canonicalize(path.parent()?)
            .ok()?
            .join(path.file_name()?);
        let is_readable = layout.can_read(&named)
            && layout.can_read(&real)
            && (layout.permits_content(&real, &file, &metadata, Access::Read)).is_ok();
        let mut values = Values::default();
        if !is_readable || GIT_CONFIGS.iter().any(|config| path.ends_with(config)) {
            values.secret = found;
        } else if !self.lifted.is_empty() {
            values.lifted = found;
        }
        Some(values)
    }
}

/// A folder's protected files, and the folders in it that hold a project's own work.
fn list(layout: &Layout, folder: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut files, mut folders) = (Vec::new(), Vec::new());
    for_each_name(folder, |name, kind| {
        match (kind, layout.hides(folder, name, kind)) {
            (Kind::File | Kind::Link, true) => files.push(folder.join(name)),
            (Kind::Folder, false) if name == ".git" => files.push(folder.join(GIT_CONFIGS[0])),
            (Kind::Folder, false) if name != "node_modules" => folders.push(folder.join(name)),
            _ => {}
        }
    });
    (files, folders)
}

/// A protected file, or the first files in a protected folder.
fn files_of_store(path: &Path, group: &Group) -> Vec<PathBuf> {
    let is_skipped = group.level < Level::Secret
        || group
            .name
            .is_some_and(|name| SKIPPED_GROUPS.contains(&name))
        || path.ends_with("objects")
        || group.level == Level::Own && path.is_dir();
    if is_skipped {
        return Vec::new();
    }
    first_files(path, MAX_ENTRIES_OF_A_STORE)
}
