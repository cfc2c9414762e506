//! A private view of the machine: all read-only but the plan's folders, secrets covered over, and
//! a network with nothing on it. It adds what Landlock can't do, where the system allows it.

use std::{
    collections::BTreeMap,
    io,
    net::UdpSocket,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::CWD,
    mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
    thread::UnshareFlags,
};

use super::{Network, Plan, landlock::open_without_links};

pub const SHARED_MEMORY: &str = "/dev/shm";

#[derive(Clone, Copy, PartialEq)]
enum Cover {
    /// Stays as it is. Being a mount point, it can't be renamed either.
    Writable,
    Frozen,
    Hidden,
}

pub fn enter(plan: &Plan) -> io::Result<()> {
    let offline = plan.network == Network::None;
    let network = if offline {
        UnshareFlags::NEWNET
    } else {
        UnshareFlags::empty()
    };
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | network)?;
    if offline {
        raise_loopback()?;
    }
    rustix::mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;

    // Copies are taken while the originals are still writable.
    let mut mounts = Vec::new();
    for (path, cover) in covers(plan) {
        let Ok(place) = open_without_links(path) else {
            continue;
        };
        let copy = match cover {
            Cover::Hidden if path.is_dir() => None,
            // A device on a `nodev` mount can't be opened, even by root.
            Cover::Hidden => Some(copy_of(
                open_without_links(Path::new("/dev/null"))?,
                libc::MOUNT_ATTR_NODEV,
            )?),
            Cover::Frozen => Some(copy_of(place, libc::MOUNT_ATTR_RDONLY)?),
            Cover::Writable => Some(copy_of(place, 0)?),
        };
        mounts.push((path, copy));
    }
    if !plan.write.iter().any(|path| path.parent().is_none()) {
        set_attributes(open_without_links(Path::new("/"))?, libc::MOUNT_ATTR_RDONLY)?;
    }
    if Path::new(SHARED_MEMORY).is_dir() {
        rustix::mount::mount(
            "tmpfs",
            SHARED_MEMORY,
            "tmpfs",
            MountFlags::NOSUID | MountFlags::NODEV,
            None,
        )?;
    }
    for (path, copy) in mounts {
        if path.starts_with(SHARED_MEMORY) && path.symlink_metadata().is_err() {
            std::fs::create_dir_all(path)?;
        }
        match copy {
            Some(copy) => rustix::mount::move_mount(
                copy,
                "",
                CWD,
                path,
                MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
            )?,
            None => rustix::mount::mount("tmpfs", path, "tmpfs", MountFlags::RDONLY, c"mode=000")?,
        }
    }
    Ok(())
}

/// What to mount where, each folder before what it holds.
fn covers(plan: &Plan) -> BTreeMap<&Path, Cover> {
    let writable = || plan.write.iter().chain(&plan.temp);
    let in_writable = |path: &Path| writable().any(|folder| path.starts_with(folder));
    let frozen = plan
        .frozen
        .iter()
        .chain(&plan.frozen_if_cheap)
        .filter(|path| in_writable(path));
    let mut covers = BTreeMap::new();
    covers.extend(writable().map(|path| (path.as_path(), Cover::Writable)));
    covers.extend(frozen.map(|path| (path.as_path(), Cover::Frozen)));
    covers.extend(
        plan.hidden
            .iter()
            .map(|path| (path.as_path(), Cover::Hidden)),
    );
    covers.retain(|path, _| {
        path.exists()
            && !plan
                .hidden
                .iter()
                .any(|hidden| hidden != path && path.starts_with(hidden))
    });
    // Renaming a folder above a cover would carry the secret to a name that the next run leaves bare.
    for path in covers.keys().copied().collect::<Vec<_>>() {
        for above in path.ancestors().skip(1) {
            if above.ancestors().find_map(|folder| covers.get(folder)) == Some(&Cover::Writable) {
                covers.insert(above, Cover::Writable);
            }
        }
    }
    covers.remove(Path::new("/"));
    covers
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

fn copy_of(place: OwnedFd, attributes: u64) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE;
    let copy = rustix::mount::open_tree(
        place,
        "",
        whole | OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
    )?;
    set_attributes(&copy, attributes)?;
    Ok(copy)
}

#[allow(unsafe_code)]
fn set_attributes(tree: impl AsFd, attributes: u64) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (tree, flags) = (
        tree.as_fd().as_raw_fd(),
        libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    );
    // SAFETY: the path and the structure outlive the call, and the size is the structure's.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree,
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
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
