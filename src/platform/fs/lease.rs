//! Whether other programs have a file open. Only Linux tells, by its leases.

use std::{
    fs::File,
    io,
    time::{Duration, Instant},
};

/// Whether no program has the file open to write, as far as the system tells. `file` is open to
/// read only. Waits until `deadline` for one that is just saving.
pub fn has_no_writer_by(file: &File, deadline: Instant) -> bool {
    Lease::take(file, Against::Writers, deadline).is_some()
}

/// While it lasts, a program that opens the file waits.
pub struct Lease<'a>(#[cfg_attr(not(target_os = "linux"), allow(dead_code))] &'a File);

#[derive(Clone, Copy)]
enum Against {
    Writers,
    Everyone,
}

impl<'a> Lease<'a> {
    /// `None` if another program still has the file open at `deadline`. `reader` is this program's
    /// other handle on the file, and becomes a copy of `file`, since it would count as another's.
    pub fn exclusive(file: &'a File, reader: &File, deadline: Instant) -> io::Result<Option<Self>> {
        sys::merge(file, reader)?;
        Ok(Self::take(file, Against::Everyone, deadline))
    }

    fn take(file: &'a File, against: Against, deadline: Instant) -> Option<Self> {
        while sys::is_refused(file, Some(against)) {
            if Instant::now() >= deadline {
                return None;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Some(Self(file))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        sys::is_refused(self.0, None);
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod sys {
    use std::{fs::File, io, os::fd::AsRawFd};

    use super::Against;

    const F_SETSIG: libc::c_int = 10;

    /// Sets or ends the lease, and says whether another open handle stood in the way.
    pub fn is_refused(file: &File, against: Option<Against>) -> bool {
        let kind = match against {
            Some(Against::Writers) => libc::F_RDLCK,
            Some(Against::Everyone) => libc::F_WRLCK,
            None => libc::F_UNLCK,
        };
        let fd = file.as_raw_fd();
        // The holder is told of a waiting program by a signal. SIGIO would end this process, and
        // SIGURG is ignored.
        // SAFETY: both calls take an open descriptor and numbers.
        let failed = unsafe {
            libc::fcntl(fd, F_SETSIG, libc::SIGURG) < 0
                || libc::fcntl(fd, libc::F_SETLEASE, kind) < 0
        };
        // NFS and SMB also refuse whenever their server has not lent them the file.
        failed
            && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
            && crate::platform::fs::is_dependable(file)
    }

    pub fn merge(kept: &File, other: &File) -> io::Result<()> {
        // SAFETY: `other` still owns its descriptor, which stays open on the same file.
        match unsafe { libc::dup3(kept.as_raw_fd(), other.as_raw_fd(), libc::O_CLOEXEC) } {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod sys {
    use std::{fs::File, io};

    pub fn is_refused(_: &File, _: Option<super::Against>) -> bool {
        false
    }

    pub fn merge(_: &File, _: &File) -> io::Result<()> {
        Ok(())
    }
}
