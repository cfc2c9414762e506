//! What a git index says is staged, read without running git.

use std::ops::ControlFlow;

use super::journal::{Digest, Hasher};

/// Before an entry's id: its times, device, inode, mode, owner and size.
const STATUS_BYTES: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;

/// Of paths, modes, ids and flags. The file's own bytes change whenever an editor runs `git status`.
pub fn staged(index: &[u8]) -> Digest {
    let by_entries = |id_length| {
        let mut hasher = Hasher::new();
        for_each_entry(index, id_length, |path, mode, id_and_flags| {
            for part in [mode, id_and_flags, path, b"\0"] {
                hasher.add(part);
            }
            ControlFlow::Continue(())
        })?;
        Some(hasher.finish())
    };
    (by_entries(20).or_else(|| by_entries(32))).unwrap_or_else(|| Digest::of_bytes(index))
}

/// Whether it has a file below `folder`, which ends in a slash. An index that can't be read may.
pub fn tracks_below(index: &[u8], folder: &[u8]) -> bool {
    let search = |id_length| {
        let mut is_found = false;
        for_each_entry(index, id_length, |path, _, _| {
            is_found = path.starts_with(folder);
            if is_found {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        Some(is_found)
    };
    search(20).or_else(|| search(32)).unwrap_or(true)
}

/// `None` if the index is damaged or split, or its ids have another length.
fn for_each_entry(
    index: &[u8],
    id_length: usize,
    mut each: impl FnMut(&[u8], &[u8], &[u8]) -> ControlFlow<()>,
) -> Option<()> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let (is_compressed, mut path) = (u32::from_be_bytes(*version) == 4, Vec::new());
    for _ in 0..u32::from_be_bytes(*count) {
        let flags = u16::from_be_bytes(*rest.get(STATUS_BYTES + id_length..)?.first_chunk()?);
        let more_flags = if flags & EXTENDED == 0 { 0 } else { 2 };
        let (head, mut name) = rest.split_at_checked(STATUS_BYTES + id_length + 2 + more_flags)?;
        let dropped = if is_compressed {
            varint(&mut name)?
        } else {
            path.len()
        };
        let length = memchr::memchr(0, name)?;
        path.truncate(path.len().checked_sub(dropped)?);
        path.extend_from_slice(&name[..length]);
        if path.is_empty() || path.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH)
        {
            return None;
        }
        if each(&path, &head[MODE], &head[STATUS_BYTES..]).is_break() {
            return Some(());
        }
        let padding = if is_compressed {
            1
        } else {
            8 - (head.len() + length) % 8
        };
        rest = name.get(length + padding..)?;
    }
    (!rest.starts_with(b"link")).then_some(())
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add((byte & 0x7f).into())?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(time: u8, id: u8) -> Vec<u8> {
        let header = b"DIRC\0\0\0\x02\0\0\0\x01";
        let status = [&[time; 24][..], &[0, 0, 0x81, 0xa4], &[time; 12]].concat();
        [&header[..], &status, &[id; 20], b"\0\x06dist/a\0\0\0\0"].concat()
    }

    #[test]
    fn a_refreshed_index_has_the_same_staged_files() {
        assert_eq!(staged(&index(1, 7)), staged(&index(2, 7)));
        assert_ne!(staged(&index(1, 7)), staged(&index(1, 8)));
        assert!(tracks_below(&index(1, 7), b"dist/") && !tracks_below(&index(1, 7), b"build/"));
    }

    #[test]
    fn fuzz_git_index() {
        edgeward_fuzz::bytes(&[&index(1, 7)], |bytes| {
            assert_eq!(staged(bytes), staged(bytes));
            assert!(tracks_below(bytes, b"") || !tracks_below(bytes, b"dist/"));
        });
    }
}
