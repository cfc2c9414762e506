//! Files and folders that only their owner can read.
//!
//! On Windows they inherit the access list of the user's profile folder.

use std::{
    fs::{DirBuilder, File, OpenOptions},
    io::{self, Write},
    path::Path,
};

use anyhow::Context;
use tempfile::NamedTempFile;

/// Makes the folder and its parents, mode 0700. One that exists is left as it is.
pub fn create_dir(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Sets an existing folder to mode 0700.
pub fn restrict_dir(path: &Path) -> io::Result<()> {
    set_mode(path, 0o700)
}

/// Opens a file to read and write, first making it with mode 0600 if it is missing.
pub fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
}

/// Replaces a file in one durable step, with mode 0600.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.as_file().write_all(contents))
}

/// Like [`replace`], but spares the disk if the file is already so. Says whether it wrote.
pub fn update(path: &Path, contents: &[u8]) -> io::Result<bool> {
    if std::fs::read(path).is_ok_and(|present| present == contents) {
        return Ok(false);
    }
    replace(path, contents).map(|()| true)
}

/// Like [`replace`], with what `fill` makes of the new file.
pub fn replace_with(
    path: &Path,
    fill: impl FnOnce(&NamedTempFile) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let file = NamedTempFile::new_in(folder)?;
    fill(&file)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_dir(folder)
}

/// Makes the renames in a folder durable, on systems where that takes a step of its own.
pub fn sync_dir(folder: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// Removes a file, a link, or a folder with all in it. A missing one is no error.
pub fn remove(path: &Path) -> anyhow::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            open_up_below(path);
            std::fs::remove_dir_all(path)
        }),
        Ok(_) => std::fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .with_context(|| format!("can't remove {}", path.display()))
}

/// Lets the owner list, enter and change a folder, whatever a command has made of its mode.
pub fn open_up(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let found = folder.symlink_metadata()?;
        let mode = found.permissions().mode();
        if found.is_dir() && mode & 0o700 != 0o700 {
            return std::fs::set_permissions(folder, PermissionsExt::from_mode(mode | 0o700));
        }
    }
    folder.symlink_metadata().map(drop)
}

/// Go's module cache and many test suites leave folders that are read-only.
fn open_up_below(top: &Path) {
    let mut waiting = vec![top.to_owned()];
    while let Some(folder) = waiting.pop() {
        let _ = open_up(&folder);
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        waiting.extend(folders.map(|entry| entry.path()));
    }
}

/// Lets the owner read and write a file or folder, and nobody else. Gives the mode that it had, if
/// that was another. A link is left alone.
pub fn repair_mode(path: &Path) -> io::Result<Option<u32>> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let found = path.symlink_metadata()?;
        let had = found.permissions().mode() & 0o777;
        let wanted = had & 0o700 | if found.is_dir() { 0o700 } else { 0o600 };
        if had != wanted && !found.is_symlink() {
            set_mode(path, wanted)?;
            return Ok(Some(had));
        }
    }
    path.symlink_metadata().map(|_| None)
}

/// Does nothing on Windows.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    #[cfg(not(unix))]
    let _ = (path, mode);
    Ok(())
}
