//! Which repositories' settings are the owner's.
//!
//! A command can write all of a repository that it makes, until it has ended and that repository
//! has been made harmless. Till then, the settings there may name any program.

use std::path::{Path, PathBuf};

use crate::exec::{Context, git::Repository, hold::Baseline};

/// The one that holds this folder, unless a running command could have written it. Blocks.
pub fn repository_at(context: &Context, folder: &Path) -> Option<Repository> {
    let mut writers = Baseline::running();
    let mut context = context.clone();
    context.cwd = crate::exec::folder(&context.layout, folder.to_str()?, None).ok()?;
    let repository = Repository::find(&context).ok()?;
    writers.extend(Baseline::running());
    let parts = [
        &repository.top.join(".git"),
        &repository.git_dir,
        &repository.common_dir,
    ];
    let is_open = |part: &&PathBuf| writers.iter().any(|writer| writer.can_write(part));
    (!parts.iter().any(is_open)).then_some(repository)
}
