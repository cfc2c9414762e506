//! The shared folders, and the one policy that decides which paths a client may read or change.
//!
//! A typed path is resolved to a real one, judged, and handed back as a [`Target`], which opens
//! without following links. So what is opened is what was judged.

mod aliases;
mod content;
mod error;
mod git;
pub mod git_index;
mod inventory;
pub mod journal;
mod layout;
mod links;
mod listing;
pub mod masking;
mod mounts;
mod patterns;
mod projects;
mod protection;
mod resolve;
mod review;
mod root;
mod rules;
mod secrets;
mod spelling;
mod target;
#[cfg(all(test, unix))]
mod tests;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use error::{Fault, PathError};
pub use git::places_used_by as places_used_by_git;
use inventory::Depth;
pub use inventory::{Inventory, Protected};
pub use layout::Layout;
pub use links::{LastLink, follow};
pub use mounts::Mounts;
use parking_lot::Mutex;
pub use projects::instructions_in;
pub use protection::ProtectedPlace;
pub use resolve::Access;
pub use review::{Proposal, Review};
pub use root::Root;
pub use rules::{Level, check_lifted};
use serde::Serialize;
pub use spelling::{comparable, escaped, folded, size};
pub use target::Target;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub path: PathBuf,
    pub read_only: bool,
}

#[derive(Clone, Debug, Default)]
pub struct WorkspaceSpec {
    pub folders: Vec<Folder>,
    pub home: PathBuf,
    /// The state folder, tunnel credentials and the loaded env file. Nothing lifts these.
    pub own: Vec<PathBuf>,
    pub own_exe: PathBuf,
    /// The folders on `PATH`.
    pub path_dirs: Vec<PathBuf>,
    /// Protections that the owner has lifted; see [`check_lifted`].
    pub lifted: Vec<String>,
    pub state_dir: PathBuf,
    /// The most that the journal may hold.
    pub journal_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FolderInfo {
    pub path: PathBuf,
    pub read_only: bool,
    pub available: bool,
}

#[derive(Clone)]
pub struct Workspace {
    shared: Arc<Shared>,
    /// Each narrowing, in the order applied.
    limits: Vec<Arc<[PathBuf]>>,
}

struct Shared {
    spec: Arc<WorkspaceSpec>,
    layout: Mutex<Option<Arc<Layout>>>,
    walked: Mutex<inventory::Known>,
}

impl Workspace {
    /// Touches no file: the folders are looked at when they are used.
    pub fn open(spec: WorkspaceSpec) -> Self {
        Self {
            shared: Arc::new(Shared {
                spec: Arc::new(spec),
                layout: Mutex::default(),
                walked: Mutex::default(),
            }),
            limits: Vec::new(),
        }
    }

    /// The part of this workspace that lies in `folders`. It is never wider, and may be empty.
    pub fn narrowed(&self, folders: &[PathBuf]) -> Self {
        let mut narrowed = self.clone();
        narrowed.limits.push(folders.into());
        narrowed
    }

    pub fn home(&self) -> &Path {
        &self.shared.spec.home
    }

    /// Where the folders and protected places are now. Take one for a call, and ask it everything.
    pub fn layout(&self) -> Arc<Layout> {
        let known = self.shared.layout.lock().clone();
        let whole = known
            .filter(|layout| layout.is_current())
            .unwrap_or_else(|| self.survey());
        self.limits
            .iter()
            .fold(whole, |layout, limit| Arc::new(layout.narrowed(limit)))
    }

    /// Walks these real paths, whether or not they are shared. Blocks.
    pub fn inventory(&self, folders: &[PathBuf]) -> Inventory {
        let known = &mut self.shared.walked.lock();
        inventory::take(&self.layout(), known, folders, Depth::Changes)
    }

    /// The part of that which names give away. It opens no ordinary file, and waits for no walk.
    fn inventory_by_names(&self, folders: &[PathBuf]) -> Inventory {
        let known = &mut inventory::Known::default();
        inventory::take(&self.layout(), known, folders, Depth::Names)
    }

    fn survey(&self) -> Arc<Layout> {
        let layout = Arc::new(Layout::survey(&self.shared.spec));
        *self.shared.layout.lock() = Some(Arc::clone(&layout));
        layout
    }

    pub fn folders(&self) -> Vec<FolderInfo> {
        self.survey();
        let info = |root: &Root| FolderInfo {
            path: root.named.clone(),
            read_only: root.read_only,
            available: root.is_available(),
        };
        self.layout().all_roots().iter().map(info).collect()
    }
}
