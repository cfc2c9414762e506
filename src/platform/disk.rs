//! What `doctor` asks of the file system. Where the system can't say, the answer is `None`.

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
