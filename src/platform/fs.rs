//! Opening, listing and renaming without following links, and what each system keeps about a file.
//!
//! A *real* path is absolute and had no link in it when the policy checked it. The functions that
//! take one fail if a link has appeared since, so they reach exactly what was checked.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_fs_ext::{DirExt, FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, FileType, Metadata, OpenOptions};
#[cfg(unix)]
use rustix::fs::{self as sys, Mode, OFlags};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Special,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_symlink() => Self::Link,
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_file() => Self::File,
            _ => Self::Special,
        }
    }
}

/// Tells one file from all others, under any of its names.
pub type Identity = (u64, u64);

pub fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// Follows links. Asks an open handle, since Windows gives an identity in no other way.
pub fn stat(path: &Path) -> io::Result<Metadata> {
    #[cfg(unix)]
    return std::fs::metadata(path).map(Metadata::from_just_metadata);
    #[cfg(windows)]
    {
        use std::os::windows::fs::OpenOptionsExt;
        const ALSO_FOLDERS: u32 = 0x0200_0000;
        Metadata::from_file(
            &File::options()
                .access_mode(0)
                .custom_flags(ALSO_FOLDERS)
                .open(path)?,
        )
    }
}

/// Respells an existing path as the system does: true letter case, and no short names.
pub fn true_spelling(existing: PathBuf) -> PathBuf {
    if cfg!(target_os = "linux") {
        return existing;
    }
    dunce::canonicalize(&existing).unwrap_or(existing)
}

pub fn open_dir(real: &Path) -> io::Result<Dir> {
    #[cfg(target_os = "linux")]
    if let Some(opened) = open_at_once(real, OFlags::DIRECTORY) {
        return opened.map(Dir::from_std_file);
    }
    let is_name = |part: &Component| matches!(part, Component::Normal(_));
    let top: PathBuf = real
        .components()
        .take_while(|part| !is_name(part))
        .collect();
    let top = Dir::open_ambient_dir(top, cap_std::ambient_authority())?;
    let dir = real
        .components()
        .filter(is_name)
        .try_fold(top, |dir, name| dir.open_dir_nofollow(name))?;
    open_dir_in(&dir, ".".as_ref())
}

/// The handle can be listed and synced, which those that cap-std opens on Linux can't.
pub fn open_dir_in(dir: &Dir, name: &OsStr) -> io::Result<Dir> {
    #[cfg(unix)]
    return Ok(Dir::from_std_file(
        sys::openat(dir, name, READ | OFlags::DIRECTORY, Mode::empty())?.into(),
    ));
    #[cfg(windows)]
    dir.open_dir_nofollow(name)
}

/// Opens to read, and never waits, not even for a pipe.
pub fn open_file(real: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Some(opened) = open_at_once(real, OFlags::empty()) {
        return opened;
    }
    let (folder, name) = real
        .parent()
        .zip(real.file_name())
        .ok_or(io::ErrorKind::IsADirectory)?;
    open_file_in(&open_dir(folder)?, name)
}

pub fn open_file_in(dir: &Dir, name: &OsStr) -> io::Result<File> {
    #[cfg(unix)]
    return Ok(sys::openat(dir, name, READ, Mode::empty())?.into());
    #[cfg(windows)]
    open_with(dir, name, OpenOptions::new().read(true))
}

pub fn open_with(dir: &Dir, name: &OsStr, options: &mut OpenOptions) -> io::Result<File> {
    Ok(dir
        .open_with(name, options.follow(FollowSymlinks::No).nonblock(true))?
        .into_std())
}

#[cfg(unix)]
const READ: OFlags = OFlags::RDONLY
    .union(OFlags::CLOEXEC)
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY);

/// `None` on kernels before 5.6, and in containers that filter the call.
#[cfg(target_os = "linux")]
fn open_at_once(real: &Path, flags: OFlags) -> Option<io::Result<File>> {
    use rustix::io::Errno;
    match sys::openat2(
        sys::CWD,
        real,
        READ | flags,
        Mode::empty(),
        sys::ResolveFlags::NO_SYMLINKS,
    ) {
        Err(Errno::NOSYS | Errno::PERM) => None,
        opened => Some(opened.map(File::from).map_err(Into::into)),
    }
}

/// Whether an open failed because a link stood where there was none before.
pub fn met_link(error: &io::Error) -> bool {
    #[cfg(unix)]
    return error.raw_os_error() == Some(libc::ELOOP);
    #[cfg(windows)]
    return error.raw_os_error() == Some(681); // ERROR_STOPPED_ON_SYMLINK
}

/// Gives each name in a newly opened folder, in no order.
#[cfg(target_os = "linux")]
pub fn list(dir: &Dir, mut each: impl FnMut(&OsStr, Kind)) -> io::Result<()> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
    let mut entries = sys::RawDir::new(dir, &mut buffer);
    while let Some(entry) = entries.next() {
        let entry = entry?;
        let name = name_from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            sys::FileType::RegularFile => Kind::File,
            sys::FileType::Directory => Kind::Folder,
            sys::FileType::Symlink => Kind::Link,
            sys::FileType::Unknown => dir
                .symlink_metadata(name)
                .map_or(Kind::Special, |found| found.file_type().into()),
            _ => Kind::Special,
        };
        each(name, kind);
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn list(dir: &Dir, mut each: impl FnMut(&OsStr, Kind)) -> io::Result<()> {
    for entry in dir.entries()? {
        let entry = entry?;
        each(&entry.file_name(), entry.file_type()?.into());
    }
    Ok(())
}

/// The reverse of [`OsStr::as_encoded_bytes`]. On Windows a name that is not Unicode is lost.
pub fn name_from_bytes(bytes: &[u8]) -> &OsStr {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStrExt::from_bytes(bytes);
    #[cfg(windows)]
    OsStr::new(str::from_utf8(bytes).unwrap_or("\u{fffd}"))
}
