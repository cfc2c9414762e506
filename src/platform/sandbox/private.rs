//! Puts a folder of the command's own in the place of one that all programs share, such as `/tmp`.
//!
//! It comes after all other mounts. What the plan grants below that place is copied with its
//! covers, and put back, so that no other command can move a secret out from under one meanwhile.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags},
    io::Errno,
    mount::{FsMountFlags, FsOpenFlags, MountAttrFlags},
};

use super::{
    Plan, Private,
    landlock::open_without_links,
    mounts::{attach, copy_of, open_if_there, set_attributes},
};

enum Kept {
    Tree(OwnedFd),
    Link(PathBuf),
}

/// `own` is a copy of its source, taken while that was in view.
pub fn mount(private: &Private, own: OwnedFd, plan: &Plan) -> io::Result<()> {
    let mut by_top: BTreeMap<&OsStr, Vec<(&Path, Kept)>> = BTreeMap::new();
    for path in granted_below(private, plan) {
        let mut names = path.strip_prefix(&private.place).unwrap_or(path).iter();
        let (Some(top), Some(place)) = (names.next(), open_if_there(path)?) else {
            continue;
        };
        let kept = match kind_of(&place)? {
            FileType::Symlink => Kept::Link(path.read_link()?),
            _ => Kept::Tree(copy_of(place, 0)?),
        };
        by_top.entry(top).or_default().push((names.as_path(), kept));
    }
    attach(&own, &open_without_links(&private.place)?)?;
    for (top, mut all) in by_top {
        match all.pop_if(|(below, _)| below.as_os_str().is_empty()) {
            Some((_, kept)) => put(&own, top, kept)?,
            None => fill_frame(&own, top, all)?,
        }
    }
    Ok(())
}

/// Only the outermost.
fn granted_below<'a>(private: &'a Private, plan: &'a Plan) -> Vec<&'a Path> {
    let granted = (plan.read.iter().chain(&plan.write).chain(&plan.temp))
        .chain(plan.overlays.iter().map(|overlay| &overlay.lower))
        .chain((plan.substitutes.iter()).map(|substitute| &substitute.hidden))
        .chain(plan.private.iter().map(|other| &other.place))
        .chain(&private.links);
    let is_below = |path: &&Path| path.starts_with(&private.place) && *path != private.place;
    let mut paths = Vec::from_iter(granted.map(PathBuf::as_path).filter(is_below));
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(*outer));
    paths
}

/// The folders on the way down are read-only, as they would be anywhere else.
fn fill_frame(own: &OwnedFd, top: &OsStr, all: Vec<(&Path, Kept)>) -> io::Result<()> {
    let system = rustix::mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    rustix::mount::fsconfig_create(&system)?;
    let flags = (FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty());
    let frame = rustix::mount::fsmount(&system, flags.0, flags.1)?;
    attach(&frame, &mount_point(own, top, true)?)?;
    let mut trees = Vec::new();
    for (below, kept) in all {
        let (mut names, mut folder) = (below.iter(), frame.try_clone()?);
        let last = names.next_back().unwrap_or_default();
        for name in names {
            folder = mount_point(&folder, name, true)?;
        }
        match kept {
            Kept::Tree(tree) => trees.push((mount_point(&folder, last, is_folder(&tree)?)?, tree)),
            link => put(&folder, last, link)?,
        }
    }
    set_attributes(&frame, libc::MOUNT_ATTR_RDONLY)?;
    trees
        .iter()
        .try_for_each(|(place, tree)| attach(tree, place))
}

fn put(folder: &OwnedFd, name: &OsStr, kept: Kept) -> io::Result<()> {
    match kept {
        Kept::Tree(tree) => attach(&tree, &mount_point(folder, name, is_folder(&tree)?)?),
        // An earlier command may have left it there.
        Kept::Link(target) => {
            let _ = rustix::fs::symlinkat(target, folder, name);
            Ok(())
        }
    }
}

/// Makes it, in the place of any other kind of entry that a command has left under that name.
fn mount_point(folder: &OwnedFd, name: &OsStr, for_folder: bool) -> io::Result<OwnedFd> {
    let wanted = if for_folder {
        FileType::Directory
    } else {
        FileType::RegularFile
    };
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || rustix::fs::openat(folder, name, flags, Mode::empty());
    if let Ok(found) = open() {
        let removal = match kind_of(&found)? {
            kind if kind == wanted => return Ok(found),
            FileType::Directory => AtFlags::REMOVEDIR,
            _ => AtFlags::empty(),
        };
        rustix::fs::unlinkat(folder, name, removal)?;
    }
    let made = match for_folder {
        true => rustix::fs::mkdirat(folder, name, Mode::RWXU),
        false => rustix::fs::mknodat(folder, name, wanted, Mode::RUSR, 0),
    };
    match made {
        Ok(()) | Err(Errno::EXIST) => Ok(open()?),
        Err(error) => Err(error.into()),
    }
}

fn kind_of(file: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode))
}

fn is_folder(file: impl AsFd) -> io::Result<bool> {
    Ok(kind_of(file)?.is_dir())
}
