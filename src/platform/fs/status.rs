//! What one `stat` tells of an entry, in the same form on every system.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    time::{Duration, SystemTime},
};

use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Status {
    pub kind: Kind,
    /// On Windows, it only says whether a file is read-only.
    pub mode: u32,
    pub owner: (u32, u32),
    pub inode: u64,
    pub has_other_names: bool,
    /// Zero for a folder.
    pub length: u64,
    /// Both in nanoseconds since 1970. On Unix, no program can set `changed` back.
    pub modified: i64,
    pub changed: i64,
}

/// As [`Status::mode`] has it. A link that has taken the name leads nowhere outside the folder.
pub fn set_mode((dir, name): (&Dir, &OsStr), mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    let permissions = cap_std::fs::PermissionsExt::from_mode(mode);
    #[cfg(not(unix))]
    let permissions = {
        let mut permissions = dir.symlink_metadata(name)?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        permissions
    };
    dir.set_permissions(name, permissions)
}

pub fn nanoseconds(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX))
}

impl Status {
    /// Of the entry itself, even if it is a link.
    #[cfg(unix)]
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between systems"
    )]
    pub fn of((dir, name): (&Dir, &OsStr)) -> io::Result<Self> {
        use rustix::fs::{AtFlags, FileType};
        let found = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = match FileType::from_raw_mode(found.st_mode) {
            FileType::RegularFile => Kind::File,
            FileType::Directory => Kind::Folder,
            FileType::Symlink => Kind::Link,
            _ => Kind::Special,
        };
        let time =
            |seconds: i64, rest: i64| (seconds.saturating_mul(1_000_000_000)).saturating_add(rest);
        Ok(Self {
            kind,
            mode: found.st_mode as u32 & 0o7777,
            owner: (found.st_uid, found.st_gid),
            inode: found.st_ino as u64,
            has_other_names: kind == Kind::File && found.st_nlink > 1,
            length: if kind == Kind::Folder {
                0
            } else {
                found.st_size as u64
            },
            modified: time(found.st_mtime as i64, found.st_mtime_nsec as i64),
            changed: time(found.st_ctime as i64, found.st_ctime_nsec as i64),
        })
    }

    #[cfg(not(unix))]
    pub fn of((dir, name): (&Dir, &OsStr)) -> io::Result<Self> {
        use cap_fs_ext::MetadataExt;
        let found = dir.symlink_metadata(name)?;
        let modified = nanoseconds(found.modified()?.into_std());
        Ok(Self {
            kind: found.file_type().into(),
            mode: if found.permissions().readonly() {
                0o555
            } else {
                0o755
            },
            owner: (0, 0),
            inode: found.ino(),
            has_other_names: found.is_file() && found.nlink() > 1,
            length: if found.is_dir() { 0 } else { found.len() },
            modified,
            changed: modified,
        })
    }

    /// File times move in ticks, so a second change within the same tick would go unseen.
    pub fn has_settled(&self, by: SystemTime) -> bool {
        super::has_settled(Duration::from_nanos(self.changed.max(0) as u64), by)
    }

    /// To the entry itself, if the account may.
    pub fn give_owner_to(&self, (dir, name): (&Dir, &OsStr)) {
        #[cfg(unix)]
        {
            use rustix::fs::{AtFlags, Gid, Uid};
            let (user, group) = (Uid::from_raw(self.owner.0), Gid::from_raw(self.owner.1));
            let itself = AtFlags::SYMLINK_NOFOLLOW;
            let _ = rustix::fs::chownat(dir, name, Some(user), Some(group), itself);
        }
        #[cfg(not(unix))]
        let _ = (dir, name);
    }

    /// Gives an open file this mode, and this owner if the account may.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{PermissionsExt, fchown};
            let _ = fchown(file, Some(self.owner.0), Some(self.owner.1));
            file.set_permissions(PermissionsExt::from_mode(self.mode))
        }
        #[cfg(not(unix))]
        {
            let mut permissions = file.metadata()?.permissions();
            permissions.set_readonly(self.mode & 0o200 == 0);
            file.set_permissions(permissions)
        }
    }
}
