//! The other paths at which a file shows, where its file system is mounted twice, as under WSL.
//!
//! Landlock's rights go with a folder, whatever path leads to it. A mount covers only one path.

use std::{
    ffi::OsString,
    io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use crate::platform::fs;

struct Mount {
    device: Vec<u8>,
    /// The folder of the file system that it shows.
    root: PathBuf,
    point: PathBuf,
}

pub fn of<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> io::Result<Vec<PathBuf>> {
    let table = std::fs::read("/proc/self/mountinfo")?;
    let mounts: Vec<Mount> = table
        .split(|byte| *byte == b'\n')
        .filter_map(parse)
        .collect();
    let identity = |path: &Path| fs::stamp_of_entry(path).map(|stamp| stamp.identity);
    let mut aliases = Vec::new();
    for path in paths {
        let holding = mounts
            .iter()
            .filter_map(|mount| Some((mount, path.strip_prefix(&mount.point).ok()?)));
        let Some((own, below)) = holding.max_by_key(|(mount, _)| mount.point.as_os_str().len())
        else {
            continue;
        };
        let inside = own.root.join(below);
        let others = mounts.iter().filter(|other| other.device == own.device);
        let shown = others
            .filter_map(|other| Some(other.point.join(inside.strip_prefix(&other.root).ok()?)));
        aliases.extend(shown.filter(|alias| {
            alias != path && identity(alias).is_some_and(|same| Some(same) == identity(path))
        }));
    }
    Ok(aliases)
}

/// `ID PARENT DEVICE ROOT POINT …`
fn parse(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|byte| *byte == b' ').skip(2);
    Some(Mount {
        device: fields.next()?.to_vec(),
        root: unescaped(fields.next()?)?,
        point: unescaped(fields.next()?)?,
    })
}

/// A space, tab, newline or backslash is written as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> Option<PathBuf> {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next()?.to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        bytes.extend(rest);
    }
    Some(OsString::from_vec(bytes).into())
}
