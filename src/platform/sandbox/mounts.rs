//! A private view of the files: all read-only but the plan's folders, with secrets covered over.
//! It does what Landlock can't, which is to bar a path inside a folder that is allowed.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::CString,
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags},
    io::Errno,
    mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
};

use super::{
    Overlay, Plan, aliases,
    landlock::{SHARED_MEMORY, TERMINALS, open_without_links},
    private,
};

enum Cover {
    /// A copy of a tree, taken while all was still in view and writable.
    Copy(OwnedFd),
    Frozen,
    Hidden,
}

/// The caller has a mount namespace of its own.
pub fn arrange(plan: &Plan) -> io::Result<()> {
    rustix::mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    let substituted = plan
        .substitutes
        .iter()
        .filter(|one| one.hidden != one.shown);
    let aliases = aliases::of(plan.hidden.iter().chain(substituted.map(|one| &one.hidden)))?;
    let own = (plan.private.iter())
        .map(|private| copy_of(open_without_links(&private.source)?, libc::MOUNT_ATTR_NODEV));
    let own = own.collect::<io::Result<Vec<_>>>()?;
    let mut covers = covers(plan)?;
    covers.extend(aliases.iter().map(|path| (path.as_path(), Cover::Hidden)));
    // The root can't be mounted over, so it is writable only by being left as it is.
    let root_is_writable = covers.remove(Path::new("/")).is_some();
    pin_folders_above(plan, &covers)?;
    if !root_is_writable {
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
    own_terminals()?;
    let mut hidden: Option<&Path> = None;
    for (path, cover) in covers {
        if hidden.is_some_and(|folder| path.starts_with(folder)) {
            continue;
        }
        if matches!(cover, Cover::Hidden) {
            hidden = Some(path);
        }
        cover.mount_on(path)?;
    }
    (plan.private.iter().zip(own)).try_for_each(|(folder, own)| private::mount(folder, own, plan))
}

/// Lets the command make pseudo-terminals, and hides the owner's.
fn own_terminals() -> io::Result<()> {
    if !Path::new(TERMINALS).is_dir() {
        return Ok(());
    }
    // `ttyname` looks through /dev for the terminal that a command was started in.
    if let Ok(name) = rustix::termios::ttyname(io::stdin(), Vec::new()) {
        let _ = rustix::mount::mount_bind(name, "/dev/console");
    }
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    let options = c"newinstance,ptmxmode=0666,mode=0600,max=64";
    Ok(
        rustix::mount::mount("devpts", TERMINALS, "devpts", flags, options).or_else(|_| {
            rustix::mount::mount("tmpfs", TERMINALS, "tmpfs", MountFlags::RDONLY, None)
        })?,
    )
}

/// What to mount where, each folder before what it holds.
fn covers(plan: &Plan) -> io::Result<BTreeMap<&Path, Cover>> {
    let mut covers = BTreeMap::new();
    let mut copy = |place, source, writable: bool| {
        let attributes = if writable { 0 } else { libc::MOUNT_ATTR_RDONLY };
        if let Some(source) = open_if_there(source)? {
            covers.insert(place, Cover::Copy(copy_of(source, attributes)?));
        }
        io::Result::Ok(())
    };
    for path in plan.write.iter().chain(&plan.temp) {
        copy(path.as_path(), path, true)?;
    }
    for substitute in &plan.substitutes {
        copy(&substitute.hidden, &substitute.shown, substitute.writable)?;
    }
    for overlay in &plan.overlays {
        // Some file systems can't hold an upper layer. Builds then still read the cache.
        copy(
            &overlay.lower,
            &overlay.lower,
            mount_overlay(overlay).is_ok(),
        )?;
    }
    let frozen = plan.frozen.iter().filter(|path| is_writable(plan, path));
    covers.extend(frozen.map(|path| (path.as_path(), Cover::Frozen)));
    covers.extend((plan.hidden.iter()).map(|path| (path.as_path(), Cover::Hidden)));
    Ok(covers)
}

fn is_writable(plan: &Plan, path: &Path) -> bool {
    plan.write.iter().any(|folder| path.starts_with(folder))
}

/// Renaming a folder above a cover would carry a secret to a name that the next run leaves bare.
///
/// A folder can't be renamed while anything is mounted on it, in view or not. The copies then go
/// over these mounts, so that moving a file in or out of such a folder crosses no boundary.
fn pin_folders_above(plan: &Plan, covers: &BTreeMap<&Path, Cover>) -> io::Result<()> {
    let above: BTreeSet<&Path> = (covers.keys())
        .filter(|path| path.symlink_metadata().is_ok())
        .flat_map(|path| path.ancestors().skip(1))
        .filter(|folder| is_writable(plan, folder) && !covers.contains_key(folder))
        .filter(|folder| folder.parent().is_some())
        .collect();
    for folder in above {
        if let Some(place) = open_if_there(folder)? {
            attach(copy_of(&place, 0)?, &place)?;
        }
    }
    Ok(())
}

impl Cover {
    fn mount_on(self, path: &Path) -> io::Result<()> {
        let was_in_shared_memory = matches!(self, Self::Copy(_)) && path.starts_with(SHARED_MEMORY);
        if was_in_shared_memory && path.symlink_metadata().is_err() {
            std::fs::create_dir_all(path)?;
        }
        let Some(place) = open_if_there(path)? else {
            return Ok(());
        };
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&place)?.st_mode);
        let tree = match (self, kind) {
            (Self::Copy(tree), _) => tree,
            (Self::Hidden, FileType::Directory) => {
                let (place, flags) = (by_descriptor(&place), MountFlags::RDONLY);
                return Ok(rustix::mount::mount(
                    "tmpfs",
                    place,
                    "tmpfs",
                    flags,
                    c"mode=000",
                )?);
            }
            // Where a link leads is covered by itself. This keeps it from being replaced.
            (Self::Frozen, _) | (Self::Hidden, FileType::Symlink) => {
                copy_of(&place, libc::MOUNT_ATTR_RDONLY)?
            }
            // A device on a `nodev` mount can't be opened, even by root. And since it is no
            // ordinary file, nothing takes it for an empty one.
            (Self::Hidden, _) => copy_of(
                open_without_links(Path::new("/dev/null"))?,
                libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_RDONLY,
            )?,
        };
        attach(tree, &place)
    }
}

fn mount_overlay(overlay: &Overlay) -> io::Result<()> {
    let [lower, upper, work] =
        [&overlay.lower, &overlay.upper, &overlay.work].map(|path| open_without_links(path));
    let (lower, upper, work) = (lower?, upper?, work?);
    // Without `volatile`, the end of each command would sync the whole disk.
    let options = CString::new(format!(
        "lowerdir={},upperdir={},workdir={},userxattr,index=off,volatile",
        by_descriptor(&lower),
        by_descriptor(&upper),
        by_descriptor(&work)
    ))?;
    let (place, flags) = (
        by_descriptor(&lower),
        MountFlags::NODEV | MountFlags::NOSUID,
    );
    Ok(rustix::mount::mount(
        "overlay", place, "overlay", flags, &*options,
    )?)
}

/// A path that has no link to swap and no character to escape.
fn by_descriptor(file: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// A link at the end is opened itself. A place that this process can't reach, the command can't.
pub fn open_if_there(path: &Path) -> io::Result<Option<OwnedFd>> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    match rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

pub fn attach(tree: impl AsFd, place: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(tree, "", place, "", flags)?)
}

pub fn copy_of(place: impl AsFd, attributes: u64) -> io::Result<OwnedFd> {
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
pub fn set_attributes(tree: impl AsFd, attributes: u64) -> io::Result<()> {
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
