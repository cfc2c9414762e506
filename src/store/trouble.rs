//! Why the state folder can't be written, in words that name the next step.

use std::{
    io::{self, ErrorKind},
    path::PathBuf,
};

use rusqlite::ErrorCode;

/// SQLite's own words, such as "disk I/O error", name neither the place nor a remedy.
pub fn trouble(error: &rusqlite::Error) -> Option<&'static str> {
    Some(match error.sqlite_error_code()? {
        ErrorCode::DiskFull => {
            "the disk that holds edgeward's state folder is full; free some space on it"
        }
        ErrorCode::ReadOnly => {
            "edgeward's state folder is read-only; check its owner, its mode and how its disk is mounted"
        }
        ErrorCode::SystemIoFailure => {
            "the disk that holds edgeward's state folder is full, read-only or failing; check its free space and how it is mounted"
        }
        ErrorCode::DatabaseBusy => {
            "another program keeps store.db in edgeward's state folder locked; close that program"
        }
        ErrorCode::DatabaseCorrupt => {
            "store.db in edgeward's state folder is damaged; `edgeward repair` says what to do"
        }
        _ => return None,
    })
}

/// The same error, which prints its [`trouble`].
pub(super) fn explained(error: rusqlite::Error) -> rusqlite::Error {
    match (trouble(&error), error) {
        (Some(trouble), rusqlite::Error::SqliteFailure(code, _)) => {
            rusqlite::Error::SqliteFailure(code, Some(trouble.to_owned()))
        }
        (_, error) => error,
    }
}

/// A file of the state folder can't be written.
#[derive(Debug, thiserror::Error)]
#[error("can't write {}: {cause}; {}", .path.display(), remedy(.cause))]
pub struct Unwritable {
    path: PathBuf,
    cause: io::Error,
}

impl Unwritable {
    pub fn at(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self {
            path: path.into(),
            cause,
        }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on its disk",
        ErrorKind::ReadOnlyFilesystem => "mount its disk for writing",
        _ => "check the owner and mode of the file and its folder",
    }
}
