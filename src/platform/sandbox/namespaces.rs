//! Gives a command mounts of its own, and a network with nothing on it.
#![allow(clippy::disallowed_methods, reason = "it writes to /proc")]

use std::{
    io,
    net::UdpSocket,
    os::fd::{AsFd, AsRawFd},
};

use rustix::{
    process::{Pid, PidfdFlags},
    thread::{ThreadNameSpaceType, UnshareFlags},
};

use super::{Network, Plan, mounts};

pub fn enter(plan: &Plan) -> io::Result<()> {
    match plan.network {
        Network::None | Network::OnlyPort(_) => enter_empty_network()?,
        Network::LoopbackOf(holder) => join_network_of(holder)?,
        Network::AllButPort(_) => {}
    }
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC)?;
    mounts::arrange(plan)
}

pub fn enter_empty_network() -> io::Result<()> {
    unshare(UnshareFlags::NEWNET)?;
    raise_loopback()
}

fn join_network_of(holder: u32) -> io::Result<()> {
    let holder = Pid::from_raw(holder.cast_signed()).ok_or(io::ErrorKind::InvalidInput)?;
    let holder = rustix::process::pidfd_open(holder, PidfdFlags::empty())?;
    let join = |kinds| rustix::thread::move_into_thread_name_spaces(holder.as_fd(), kinds);
    let network = ThreadNameSpaceType::NETWORK;
    Ok(join(network).or_else(|_| join(network | ThreadNameSpaceType::USER))?)
}

#[allow(unsafe_code)]
fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `FILES` among the flags can invalidate a descriptor, and it is never passed.
    let unshare = |flags| unsafe { rustix::thread::unshare_unsafe(flags) };
    let (user, group) = (
        rustix::process::geteuid().as_raw(),
        rustix::process::getegid().as_raw(),
    );
    // Root needs no user namespace, and in one would lose its rights over others' files.
    if unshare(flags).is_ok() {
        return Ok(());
    }
    unshare(flags | UnshareFlags::NEWUSER)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

#[allow(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: all zeroes is a valid `ifreq`, and the request reads only its name and flags.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
