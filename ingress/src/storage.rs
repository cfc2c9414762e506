//! The edges' own files: private, and replaced atomically.

use std::{io, path::Path};

use edgeward_common::private;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Code, Finding};

/// Replaces the file durably, or leaves it as it was. The new one has mode 0600.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Finding> {
    replace(path, bytes).map_err(|error| {
        Finding::new(
            Code::EdgeStateUnwritable,
            format!("{} can't be written: {error}.", path.display()),
            "Free some disk space, or make the state folder writable.",
        )
    })
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    private::create_dir(folder)?;
    // The folder itself may be new, and must outlast a power cut too.
    if private::update(path, bytes)? {
        folder.parent().map(private::sync_dir).transpose()?;
    }
    Ok(())
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Finding> {
    write(
        path,
        &serde_json::to_vec_pretty(value).expect("our records have string keys"),
    )
}

/// `None` if the file is missing or damaged, for a record that can be made again.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}
