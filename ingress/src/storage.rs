//! The edges' own files: private, and replaced atomically.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{Code, Finding};

/// Replaces the file durably, or leaves it as it was. The new one has mode 0600.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<(), Finding> {
    if std::fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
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
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The rename, and the folder itself if it is new, must outlast a power cut too.
    if cfg!(unix) {
        for folder in folder.ancestors().take(2) {
            std::fs::File::open(folder)?.sync_all()?;
        }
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
