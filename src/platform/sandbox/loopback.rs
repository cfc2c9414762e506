//! A network namespace that several commands share, and that has only a loopback.
//!
//! A process with threads can't enter a user namespace. So a small process holds the namespace,
//! and makes the sockets that edgeward needs in it. It ends when its stdin closes.

use std::{
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::TcpStream,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::Stdio,
    time::Duration,
};

use edgeward_common::process::{own_program, unguarded};
use parking_lot::Mutex;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketType,
};
use tokio::net::TcpSocket;

use super::{Network, namespaces};

/// The first argument with which the binary runs [`hold`].
pub const HOLDER_ARGUMENT: &str = "__loopback";
const ANSWER_TIME: Duration = Duration::from_secs(30);

pub struct Loopback {
    /// Never waited for, so that its id can't go to another process.
    _holder: tokio::process::Child,
    id: u32,
    line: Mutex<UnixStream>,
}

impl Loopback {
    /// Whether it is apart from the machine's own.
    pub const IS_PRIVATE: bool = true;

    pub fn new() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_TIME))?;
        let holder = tokio::process::Command::from(unguarded(own_program()?))
            .arg0("edgeward")
            .arg(HOLDER_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            id: holder.id().ok_or(io::ErrorKind::NotFound)?,
            _holder: holder,
            line: Mutex::new(ours),
        })
    }

    /// For a command whose proxy has this port. It holds once [`Self::socket`] has answered.
    pub fn network(&self, _proxy_port: u16) -> Network {
        Network::LoopbackOf(self.id)
    }

    /// Blocks.
    pub fn socket(&self, is_ipv6: bool) -> io::Result<TcpSocket> {
        let mut line = self.line.lock();
        line.write_all(&[is_ipv6.into()])?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        let (mut byte, flags) = ([0], RecvFlags::CMSG_CLOEXEC);
        rustix::io::retry_on_intr(|| {
            let data = &mut [IoSliceMut::new(&mut byte)];
            rustix::net::recvmsg(&*line, data, &mut attached, flags)
        })?;
        let socket = attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        let gone = || io::Error::other("its network namespace gave no socket");
        let socket = TcpStream::from(socket.ok_or_else(gone)?);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }

    /// The TCP ports on which something listens. Blocks.
    pub fn listening(&self) -> Vec<u16> {
        const LISTEN: &str = "0A";
        let port = |row: &str| {
            let mut fields = row.split_whitespace();
            let (local, state) = (fields.nth(1)?, fields.nth(1)?);
            let port = u16::from_str_radix(local.rsplit(':').next()?, 16);
            port.ok().filter(|_| state == LISTEN)
        };
        let tables = ["tcp", "tcp6"].map(|table| {
            std::fs::read_to_string(format!("/proc/{}/net/{table}", self.id)).unwrap_or_default()
        });
        tables.concat().lines().filter_map(port).collect()
    }
}

/// Answers each byte on stdin with a new socket.
pub fn hold() -> io::Result<()> {
    let mut line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    namespaces::enter_empty_network()?;
    let mut is_ipv6 = [0];
    while line.read(&mut is_ipv6)? == 1 {
        let family = match is_ipv6 {
            [0] => AddressFamily::INET,
            _ => AddressFamily::INET6,
        };
        let socket = rustix::net::socket(family, SocketType::STREAM, None).ok();
        let sockets = Vec::from_iter(socket.iter().map(AsFd::as_fd));
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&sockets));
        let data = [IoSlice::new(&is_ipv6)];
        rustix::net::sendmsg(&line, &data, &mut attached, SendFlags::empty())?;
    }
    Ok(())
}
