//! Which repositories' settings are the owner's.
//!
//! A command can write all of a repository that it makes, until it has ended and that repository
//! has been made harmless. Till then, the settings there may name any program.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use crate::{
    exec::{Context, git::Repository},
    platform::sandbox::Plan,
};

static WRITERS: Mutex<Vec<Weak<Writer>>> = Mutex::new(Vec::new());

/// A confined command, from before it starts until what it made has been looked at.
pub struct Writer {
    writable: Vec<PathBuf>,
    guarded: Vec<PathBuf>,
}

impl Writer {
    pub fn of(plan: &Plan) -> Arc<Self> {
        let substituted = plan.substitutes.iter().map(|one| &one.hidden);
        let guarded = plan.frozen.iter().chain(&plan.hidden).chain(substituted);
        let writer = Arc::new(Self {
            writable: plan.write.iter().chain(&plan.temp).cloned().collect(),
            guarded: guarded.cloned().collect(),
        });
        let mut writers = WRITERS.lock();
        writers.retain(|writer| writer.strong_count() > 0);
        writers.push(Arc::downgrade(&writer));
        writer
    }

    fn all() -> Vec<Arc<Self>> {
        WRITERS.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The nearest folder above decides, since each kind can lie inside the other.
    fn can_write(&self, path: &Path) -> bool {
        let depth = |folders: &[PathBuf]| {
            let above = folders.iter().filter(|folder| path.starts_with(folder));
            above.map(|folder| folder.as_os_str().len()).max()
        };
        depth(&self.writable) > depth(&self.guarded)
    }
}

/// The one that holds this folder, unless a running command could have written it. Blocks.
pub fn repository_at(context: &Context, folder: &Path) -> Option<Repository> {
    let mut writers = Writer::all();
    let mut context = context.clone();
    context.cwd = crate::exec::folder(&context.layout, folder.to_str()?, None).ok()?;
    let repository = Repository::find(&context).ok()?;
    writers.extend(Writer::all());
    let parts = [
        &repository.top.join(".git"),
        &repository.git_dir,
        &repository.common_dir,
    ];
    let is_open = |part: &&PathBuf| writers.iter().any(|writer| writer.can_write(part));
    (!parts.iter().any(is_open)).then_some(repository)
}
