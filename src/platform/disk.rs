//! A disk's room and a file's mode. Where the system can't say, the answer is `None`.

use std::{fs::Metadata, path::Path};

/// The bytes that this user may still write on the disk that holds `path`.
#[cfg(unix)]
pub fn free_bytes(path: &Path) -> Option<u64> {
    let disk = rustix::fs::statvfs(path).ok()?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
pub fn free_bytes(_path: &Path) -> Option<u64> {
    None
}

/// Why this user may not write in an existing folder.
#[cfg(unix)]
pub fn write_refusal(folder: &Path) -> Option<std::io::Error> {
    let refusal = rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).err();
    refusal.filter(|_| folder.exists()).map(Into::into)
}

#[cfg(not(unix))]
pub fn write_refusal(_folder: &Path) -> Option<std::io::Error> {
    None
}

/// The permission bits.
#[cfg(unix)]
pub fn mode(metadata: &Metadata) -> Option<u32> {
    Some(std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o777)
}

#[cfg(not(unix))]
pub fn mode(_metadata: &Metadata) -> Option<u32> {
    None
}

/// Does nothing with `None`, or where files have no mode.
pub fn set_mode(file: &std::fs::File, mode: Option<u32>) -> std::io::Result<()> {
    #[cfg(unix)]
    if let Some(mode) = mode {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    }
    #[cfg(not(unix))]
    let _ = (file, mode);
    Ok(())
}

/// The mode that lets whoever may read the file run it too. `None` if it has that already.
pub fn executable_mode(metadata: &Metadata) -> Option<u32> {
    let mode = mode(metadata).filter(|mode| mode & 0o100 == 0)?;
    Some(mode | ((mode & 0o444) >> 2))
}
