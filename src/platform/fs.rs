//! Opening, listing and renaming without following links, and what each system keeps about a file.
//!
//! A *real* path is absolute and had no link in it when the policy checked it. The functions that
//! take one fail if a link has appeared since, so they reach exactly what was checked.
#![allow(
    clippy::disallowed_methods,
    reason = "it opens from the root, one name at a time"
)]

mod lease;
mod status;
mod watch;
mod write;

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_fs_ext::{DirExt, FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, FileType, Metadata, OpenOptions};
pub use lease::{Lease, has_no_writer_by};
#[cfg(unix)]
use rustix::fs::{self as sys, Mode, OFlags};
use serde::{Deserialize, Serialize};
pub use status::{Status, nanoseconds, set_mode};
pub use watch::{Watch, Watcher};
pub use write::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

/// Whether a file system, or a part of one, is mounted on the real path.
pub fn is_mount_point(real: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if sys::statx(
        sys::CWD,
        real,
        sys::AtFlags::empty(),
        sys::StatxFlags::empty(),
    )
    .is_ok_and(|found| {
        found
            .stx_attributes
            .contains(sys::StatxAttributes::MOUNT_ROOT)
    }) {
        return true;
    }
    let device = |path| stat(path).ok().map(|found| found.dev());
    device(real).is_some_and(|own| real.parent().and_then(device) != Some(own))
}

/// Of the entry itself, even if it is a link.
pub fn stamp_of_entry(real: &Path) -> Option<Stamp> {
    let found = open_dir(real.parent()?)
        .ok()?
        .symlink_metadata(real.file_name()?);
    found.ok().as_ref().map(Stamp::of)
}

/// Respells an existing path as the system does: true letter case, and no short names.
pub fn true_spelling(existing: PathBuf) -> PathBuf {
    if cfg!(target_os = "linux") {
        return existing;
    }
    dunce::canonicalize(&existing).unwrap_or(existing)
}

/// Whether the path is known, in one step, to exist and to have no link in it.
pub fn is_surely_real(absolute: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        let (flags, how) = (
            OFlags::PATH | OFlags::CLOEXEC,
            sys::ResolveFlags::NO_SYMLINKS,
        );
        !absolute
            .components()
            .any(|part| part == Component::ParentDir)
            && sys::openat2(sys::CWD, absolute, flags, Mode::empty(), how).is_ok()
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = absolute;
        false
    }
}

/// Reads from the start of a file, and leaves one that was at its start there.
pub fn peek(file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, 0);
    #[cfg(windows)]
    {
        let length = std::os::windows::fs::FileExt::seek_read(file, buffer, 0)?;
        io::Seek::rewind(&mut &*file).map(|()| length)
    }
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

/// Differs whenever a file's content or a folder's entries differ, once it has [settled].
///
/// [settled]: Stamp::has_settled
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub identity: Identity,
    len: u64,
    /// Since 1970. On Unix it is the change time, which no program can set back.
    changed: Duration,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let changed = {
            use cap_std::fs::MetadataExt;
            Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
        };
        #[cfg(windows)]
        let changed =
            Duration::from_micros(cap_std::fs::MetadataExt::last_write_time(metadata) / 10);
        Self {
            identity: identity(metadata),
            len: metadata.len(),
            changed,
        }
    }

    /// File times move in ticks, so a second change within the same tick would go unseen.
    pub fn has_settled(&self, by: SystemTime) -> bool {
        has_settled(self.changed, by)
    }
}

fn has_settled(changed: Duration, by: SystemTime) -> bool {
    let tick = Duration::from_millis(if changed.subsec_nanos() == 0 {
        3000
    } else {
        50
    });
    by.duration_since(SystemTime::UNIX_EPOCH)
        .is_ok_and(|by| by > changed + tick)
}

#[cfg(unix)]
use std::os::fd::AsFd as Handle;
#[cfg(windows)]
use std::os::windows::io::AsHandle as Handle;

/// Whether the folder or file is on a local file system that keeps exact change times and reads in full.
/// Network, FUSE and FAT ones promise neither.
pub fn is_dependable(dir: &impl Handle) -> bool {
    #[cfg(target_os = "linux")]
    {
        // ext2 to ext4, XFS, Btrfs, tmpfs, OverlayFS, ZFS, F2FS, bcachefs
        const KNOWN: [u32; 8] = [
            0xEF53,
            0x5846_5342,
            0x9123_683E,
            0x0102_1994,
            0x794C_7630,
            0x2FC1_2FC1,
            0xF2F5_2010,
            0xCA45_1A4E,
        ];
        sys::fstatfs(dir).is_ok_and(|found| KNOWN.contains(&(found.f_type as u32)))
    }
    #[cfg(target_os = "macos")]
    return sys::fstatfs(dir).is_ok_and(|found| {
        found
            .f_fstypename
            .iter()
            .map(|c| *c as u8)
            .take(5)
            .eq(*b"apfs\0")
    });
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    {
        let _ = dir;
        false
    }
}
