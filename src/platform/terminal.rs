//! A pseudo-terminal, from the side that plays the screen and the keyboard.

use std::{fs::File, io};

pub struct Terminal(
    #[cfg(unix)] tokio::io::unix::AsyncFd<std::os::fd::OwnedFd>,
    #[cfg(not(unix))] std::convert::Infallible,
);

#[cfg(unix)]
impl Terminal {
    /// Also gives the device that a program uses.
    #[allow(unsafe_code)]
    pub fn open((rows, columns): (u16, u16)) -> io::Result<(Self, File)> {
        use rustix::{
            fs::{Mode, OFlags},
            pty, termios,
        };
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        pty::grantpt(&ours)?;
        pty::unlockpt(&ours)?;
        let device = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
        let size = termios::Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&device, size)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        // SAFETY: an `OwnedFd` keeps its one descriptor open until it is dropped.
        let ours = unsafe { tokio::io::unix::AsyncFd::register(ours) }?;
        Ok((Self(ours), device.into()))
    }

    /// Fails, or gives 0, once no program has the device open.
    pub async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = |ours: &_| Ok(rustix::io::read(ours, &mut *buffer)?);
        self.0.async_io(tokio::io::Interest::READABLE, read).await
    }

    pub async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let write = |ours: &_| Ok(rustix::io::write(ours, bytes)?);
            let written = self
                .0
                .async_io(tokio::io::Interest::WRITABLE, write)
                .await?;
            bytes = &bytes[written..];
        }
        Ok(())
    }

    /// Writes what fits now, since a program that does not read must still be read from.
    pub fn offer(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let _ = rustix::io::write(&self.0, bytes);
        }
    }
}

#[cfg(not(unix))]
impl Terminal {
    pub fn open(_size: (u16, u16)) -> io::Result<(Self, File)> {
        Err(io::Error::other(
            "edgeward has no terminal on this system; use `background` and `task_input`",
        ))
    }

    pub async fn read(&self, _buffer: &mut [u8]) -> io::Result<usize> {
        match self.0 {}
    }

    pub async fn write_all(&self, _bytes: &[u8]) -> io::Result<()> {
        match self.0 {}
    }

    pub fn offer(&self, _bytes: &[u8]) {
        match self.0 {}
    }
}
