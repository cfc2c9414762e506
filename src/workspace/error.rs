//! Why a path can't be used, in words that tell a model what to do next.

use std::{io, path::Path};

use super::{
    escaped,
    rules::{Group, Level},
};
use crate::platform::fs;

#[derive(Debug, thiserror::Error)]
#[error("`{path}` {fault}")]
pub struct PathError {
    path: String,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is not a usable path: {0}.")]
    Malformed(&'static str),
    #[error(
        "is outside the shared folders ({shared}), or is a symlink that leads out of them. Use a path inside one, or ask the owner to run `edgeward folders add DIR`."
    )]
    Outside { shared: String },
    #[error("is in the shared folder {folder}, which is unavailable: {why}")]
    Unavailable { folder: String, why: &'static str },
    #[error(
        "is in {folder}, which is shared read-only. Work in another folder, or ask the owner to share it for writing."
    )]
    ReadOnly { folder: String },
    #[error("is protected ({}), so it can't be {}. {}", .0.what, forbidden(.0), remedy(.0))]
    Protected(&'static Group),
    #[error(
        "is, or leads to, the shared folder or protected place {0}, so it can't be moved, deleted or replaced. Name the things inside it instead."
    )]
    Anchors(String),
    #[error("does not exist. {}", suggest(.near))]
    Missing { near: Vec<String> },
    #[error(
        "fits several names that differ only in their Unicode spelling. List the folder and copy one exactly."
    )]
    Ambiguous,
    #[error("is a folder, not a file. Use list_directory to see what it holds.")]
    IsFolder,
    #[error("is not a folder. Name the folder that holds it, or use a tool for files.")]
    NotFolder,
    #[error("is a pipe, socket or device. Only ordinary files can be used.")]
    Special,
    #[error("holds something that stops this: {0}")]
    Holds(Box<PathError>),
    #[error(
        "already exists, and is never replaced silently. Choose another name, or move or delete it first."
    )]
    Exists,
    #[error(
        "is marked read-only, or belongs to another account. Ask the owner to make it writable."
    )]
    NotWritable,
    #[error(
        "is a hard link into a package cache, which an append would change too. Edit or overwrite it instead."
    )]
    InCache,
    #[error("can't be moved or deleted: {0}.")]
    Immovable(&'static str),
    #[error(
        "is or holds a repository, whose protected files a running command could reach at a new place. Try again once no command runs; task_cancel ends one."
    )]
    CommandRuns,
    #[error(
        "is too large to journal (over 1 GiB or 500,000 entries), so the change could not be undone and was not made. Ask the owner to do it on the machine."
    )]
    TooLarge,
    #[error(
        "needs the owner's approval, but the change is too large to show them (over 256 KiB). Make it in smaller steps, or ask the owner to do it on the machine."
    )]
    TooLargeToReview,
    #[error(
        "was changed by another program during the call, so it was left alone. Look at it again, then retry."
    )]
    ChangedMeanwhile,
    #[error(
        "is open for writing in another program, whose next write would be lost, so it was left alone. Stop that program first, or append to the file."
    )]
    BeingWritten,
    #[error(
        "was not changed, because the journal is full: {0} `edgeward config set files.journal_mb N` makes it larger."
    )]
    NoRoom(String),
    #[error("has changed since, and undoing would lose that.")]
    ChangedSince,
    #[error("has been moved or deleted since. Undo the later changes to it first.")]
    Gone,
    #[error(
        "was only partly written ({0}). The journal has the old content, and puts it back at the next change or start, unless another program writes the file first."
    )]
    Torn(io::Error),
    #[error(
        "was not changed, because the journal can't be used ({0}). The disk may be full or read-only; ask the owner to run `edgeward doctor`."
    )]
    Journal(String),
    #[error("can't be used: {}", explain(.0))]
    Io(#[from] io::Error),
}

impl Fault {
    pub(super) fn journal(cause: impl std::fmt::Display) -> Self {
        Self::Journal(cause.to_string())
    }

    pub fn at(self, path: impl AsRef<Path>) -> PathError {
        const MAX_LENGTH: usize = 400;
        let mut path = escaped(path.as_ref().as_os_str()).into_owned();
        if path.len() > MAX_LENGTH {
            path.replace_range(path.floor_char_boundary(MAX_LENGTH).., "…");
        }
        PathError { path, fault: self }
    }
}

impl PathError {
    /// Whether the policy said no, and not the file system.
    pub fn is_refusal(&self) -> bool {
        match &self.fault {
            Fault::Holds(inner) => inner.is_refusal(),
            Fault::Outside { .. }
            | Fault::ReadOnly { .. }
            | Fault::Protected(_)
            | Fault::Anchors(_)
            | Fault::TooLargeToReview
            | Fault::NoRoom(_)
            | Fault::TooLarge => true,
            _ => false,
        }
    }
}

fn forbidden(group: &Group) -> &'static str {
    if group.level == Level::NoWrite {
        "changed, moved or deleted"
    } else {
        "read, changed, moved or deleted"
    }
}

fn remedy(group: &Group) -> String {
    match group.name {
        Some(name) => format!(
            "Only the owner can unprotect it, with this path or \"{name}\" under `files.unprotect` in config.toml."
        ),
        None => "It can never be unprotected; work without it.".to_owned(),
    }
}

fn suggest(near: &[String]) -> String {
    match near {
        [] => "Use find_path or list_directory to find the right name.".to_owned(),
        _ => format!("Did you mean `{}`?", near.join("` or `")),
    }
}

fn explain(error: &io::Error) -> String {
    use io::ErrorKind::*;
    let next = match error.kind() {
        _ if fs::met_link(error) => {
            return "a symlink took its place during the call. Try again.".to_owned();
        }
        StorageFull | QuotaExceeded | FileTooLarge => {
            "The disk is full; ask the owner to make room."
        }
        PermissionDenied | ReadOnlyFilesystem => {
            "The account that runs edgeward lacks the right, or another program holds the file; ask the owner."
        }
        NotADirectory => "A part of the path is a file; check it with list_directory.",
        InvalidFilename => "Use a shorter or plainer name.",
        _ => "Check the path and try again.",
    };
    format!("{error}. {next}")
}
