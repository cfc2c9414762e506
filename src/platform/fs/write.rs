//! Changing files: renames that don't replace, durability, and what a file has besides its bytes.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::Path,
    time::{Duration, SystemTime},
};

use cap_std::fs::{Dir, OpenOptions};
#[cfg(unix)]
use rustix::{fs as sys, io::Errno};
use serde::{Deserialize, Serialize};

/// Makes a file that does not exist. A private one stays so until its [`Attributes`] are set.
pub fn create_in(dir: &Dir, name: &OsStr, is_private: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::mode(&mut options, if is_private { 0o600 } else { 0o666 });
    #[cfg(not(unix))]
    let _ = is_private;
    super::open_with(dir, name, options.write(true).create_new(true))
}

pub fn link_in(dir: &Dir, name: &OsStr, destination: &Path, to_folder: bool) -> io::Result<()> {
    #[cfg(unix)]
    {
        let _ = to_folder;
        dir.symlink_contents(destination, name)
    }
    #[cfg(windows)]
    if to_folder {
        dir.symlink_dir(destination, name)
    } else {
        dir.symlink_file(destination, name)
    }
}

/// Replaces what is at the destination.
pub fn rename(from: (&Dir, &OsStr), to: (&Dir, &OsStr)) -> io::Result<()> {
    // On Windows an editor, a virus scanner or the indexer may hold the file for a moment.
    let is_held =
        |error: &io::Error| cfg!(windows) && matches!(error.raw_os_error(), Some(5 | 32 | 33));
    retrying(is_held, || from.0.rename(from.1, to.0, to.1))
}

fn retrying(
    may_pass: impl Fn(&io::Error) -> bool,
    mut attempt: impl FnMut() -> io::Result<()>,
) -> io::Result<()> {
    for pause in [5, 20, 75, 200, 500] {
        match attempt() {
            Err(error) if may_pass(&error) => std::thread::sleep(Duration::from_millis(pause)),
            outcome => return outcome,
        }
    }
    attempt()
}

/// Fails if the destination exists: in the same step where the system can, else just before.
pub fn rename_new(from: (&Dir, &OsStr), to: (&Dir, &OsStr)) -> io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    match sys::renameat_with(from.0, from.1, to.0, to.1, sys::RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
        renamed => return Ok(renamed?),
    }
    match to.0.symlink_metadata(to.1) {
        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => rename(from, to),
    }
}

/// Swaps two entries in one step. `false` where the system can't, and nothing was done.
pub fn exchange(one: (&Dir, &OsStr), other: (&Dir, &OsStr)) -> io::Result<bool> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    match sys::renameat_with(one.0, one.1, other.0, other.1, sys::RenameFlags::EXCHANGE) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
        swapped => return Ok(swapped.map(|()| true)?),
    }
    let _ = (one, other);
    Ok(false)
}

/// Puts a folder's entries on the disk. Windows and some file systems have no way to ask for that.
pub fn sync_dir(dir: &Dir) -> io::Result<()> {
    #[cfg(unix)]
    return match sys::fsync(dir) {
        Err(Errno::INVAL | Errno::NOTSUP) => Ok(()),
        synced => Ok(synced?),
    };
    #[cfg(not(unix))]
    {
        let _ = dir;
        Ok(())
    }
}

/// Whether [`sync_everything`] can stand in for syncing many files one by one.
pub const CAN_SYNC_EVERYTHING: bool = cfg!(target_os = "linux");

pub fn sync_everything(dir: &Dir) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    sys::syncfs(dir)?;
    sync_dir(dir)
}

/// Whether this account may write the entry. A read-only mode counts even for root.
pub fn is_writable(dir: &Dir, name: &OsStr) -> bool {
    #[cfg(unix)]
    if sys::accessat(dir, name, sys::Access::WRITE_OK, sys::AtFlags::empty()).is_err() {
        return false;
    }
    // Windows sets the flag on folders to mean something else.
    dir.symlink_metadata(name)
        .is_ok_and(|found| !found.permissions().readonly() || (cfg!(windows) && found.is_dir()))
}

/// The mode in octal, where there is one.
pub fn mode(metadata: &cap_std::fs::Metadata) -> Option<String> {
    #[cfg(unix)]
    return Some(format!(
        "{:04o}",
        cap_std::fs::MetadataExt::mode(metadata) & 0o7777
    ));
    #[cfg(not(unix))]
    metadata
        .permissions()
        .readonly()
        .then(|| "read-only".to_owned())
}

/// What a new file needs to take the place of an old one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Attributes {
    pub modified: Option<SystemTime>,
    #[cfg(unix)]
    mode: u32,
    #[cfg(unix)]
    owner: (u32, u32),
    /// Access lists and security labels are among these.
    #[cfg(unix)]
    extended: Vec<(Vec<u8>, Vec<u8>)>,
    #[cfg(not(unix))]
    read_only: bool,
}

/// serde can't write a time before 1970.
fn modified(found: &std::fs::Metadata) -> Option<SystemTime> {
    let time = found.modified().ok();
    time.filter(|time| *time >= SystemTime::UNIX_EPOCH)
}

#[cfg(unix)]
impl Attributes {
    pub fn of(file: &File) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        let found = file.metadata()?;
        Ok(Self {
            modified: modified(&found),
            mode: found.mode() & 0o7777,
            owner: (found.uid(), found.gid()),
            extended: extended_attributes(file),
        })
    }

    /// Sets all that it can, and then gives the first failure.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        use std::os::unix::fs::{PermissionsExt, fchown};
        let has = Self::of(file)?;
        let mut outcome = self.modified.map_or(Ok(()), |time| file.set_modified(time));
        if has.owner != self.owner {
            outcome = outcome.and(fchown(file, Some(self.owner.0), Some(self.owner.1)));
        }
        // Such as an access list that the new file took from its folder.
        for (name, _) in has
            .extended
            .iter()
            .filter(|(name, _)| self.extended.iter().all(|kept| kept.0 != *name))
        {
            let _ = sys::fremovexattr(file, name.as_slice());
        }
        for (name, value) in self
            .extended
            .iter()
            .filter(|wanted| !has.extended.contains(wanted))
        {
            let set = sys::fsetxattr(file, name.as_slice(), value, sys::XattrFlags::empty());
            outcome = outcome.and(set.map_err(Into::into));
        }
        if file.metadata()?.permissions().mode() & 0o7777 != self.mode {
            outcome = outcome.and(file.set_permissions(PermissionsExt::from_mode(self.mode)));
        }
        outcome
    }
}

/// Sets those that it can.
pub fn set_extended_attributes(file: &File, attributes: &[(Vec<u8>, Vec<u8>)]) {
    #[cfg(unix)]
    for (name, value) in attributes {
        let _ = sys::fsetxattr(file, name.as_slice(), value, sys::XattrFlags::empty());
    }
    #[cfg(not(unix))]
    let _ = (file, attributes);
}

#[cfg(not(unix))]
pub fn extended_attributes(_: &File) -> Vec<(Vec<u8>, Vec<u8>)> {
    Vec::new()
}

#[cfg(unix)]
pub fn extended_attributes(file: &File) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut names = vec![0; sys::flistxattr_query(file).unwrap_or(0)];
    let length = if names.is_empty() {
        0
    } else {
        sys::flistxattr(file, &mut names[..]).unwrap_or(0)
    };
    let with_value = |name: &[u8]| {
        let mut value = vec![0; sys::fgetxattr_query(file, name).ok()?];
        let length = sys::fgetxattr(file, name, &mut value[..]).ok()?;
        value.truncate(length);
        Some((name.to_vec(), value))
    };
    // The kernel drops a program's capabilities when it is written, for good reason.
    let is_kept = |name: &&[u8]| !name.is_empty() && *name != b"security.capability";
    names[..length]
        .split(|byte| *byte == 0)
        .filter(is_kept)
        .filter_map(with_value)
        .collect()
}

#[cfg(not(unix))]
impl Attributes {
    pub fn of(file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        Ok(Self {
            modified: modified(&found),
            read_only: found.permissions().readonly(),
        })
    }

    pub fn apply(&self, file: &File) -> io::Result<()> {
        self.modified
            .map_or(Ok(()), |time| file.set_modified(time))?;
        let mut permissions = file.metadata()?.permissions();
        permissions.set_readonly(self.read_only);
        file.set_permissions(permissions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_file_is_tried_again_and_then_given_up() {
        let attempts_with = |failures: u32, may_pass: bool| {
            let mut attempts = 0;
            let outcome = retrying(
                |_| may_pass,
                || {
                    attempts += 1;
                    if attempts <= failures {
                        Err(io::ErrorKind::PermissionDenied.into())
                    } else {
                        Ok(())
                    }
                },
            );
            (attempts, outcome.is_ok())
        };
        assert_eq!(attempts_with(2, true), (3, true));
        assert_eq!(attempts_with(99, true), (6, false));
        assert_eq!(attempts_with(99, false), (1, false));
    }
}
