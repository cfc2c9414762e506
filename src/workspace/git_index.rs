//! What a git index says is staged, read without running git.

use std::{
    io::{self, BufRead, BufReader, Read},
    ops::ControlFlow,
};

use super::journal::{Digest, Hasher};

/// Of SHA-1 and SHA-256. An index does not say which it has.
const ID_LENGTHS: [usize; 2] = [20, 32];
/// Before an entry's id: its times, device, inode, mode, owner and size.
const STATUS_BYTES: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const EXTENDED: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;
const MAX_NAME_BYTES: u64 = 64 << 10;

/// Of paths, modes, ids and flags. The file's own bytes change whenever an editor runs `git status`.
pub fn staged<R: Read>(open: impl Fn() -> io::Result<R>) -> io::Result<Digest> {
    for id_length in ID_LENGTHS {
        let mut hasher = Hasher::new();
        let read = for_each_entry(open()?, id_length, |path, mode, id_and_flags| {
            for part in [mode, id_and_flags, path, b"\0"] {
                hasher.add(part);
            }
            ControlFlow::Continue(())
        });
        if read.is_some() {
            return Ok(hasher.finish());
        }
    }
    Digest::of(open()?)
}

/// Whether it has a file below `folder`, which ends in a slash. An index that can't be parsed may.
pub fn tracks_below<R: Read>(open: impl Fn() -> io::Result<R>, folder: &[u8]) -> io::Result<bool> {
    for id_length in ID_LENGTHS {
        let mut is_found = false;
        let read = for_each_entry(open()?, id_length, |path, _, _| {
            is_found = path.starts_with(folder);
            if is_found {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        if read.is_some() {
            return Ok(is_found);
        }
    }
    Ok(true)
}

/// `None` if the index is damaged or split, or its ids have another length.
fn for_each_entry(
    index: impl Read,
    id_length: usize,
    mut each: impl FnMut(&[u8], &[u8], &[u8]) -> ControlFlow<()>,
) -> Option<()> {
    let index = &mut BufReader::with_capacity(64 << 10, index);
    next(index).filter(|signature| signature == b"DIRC")?;
    let is_compressed = u32::from_be_bytes(next(index)?) == 4;
    let (mut head, mut path) = (Vec::new(), Vec::new());
    for _ in 0..u32::from_be_bytes(next(index)?) {
        head.resize(STATUS_BYTES + id_length + 2, 0);
        index.read_exact(&mut head).ok()?;
        let flags = u16::from_be_bytes(*head.last_chunk()?);
        if flags & EXTENDED != 0 {
            head.extend(next::<2>(index)?);
        }
        let dropped = if is_compressed {
            varint(index)?
        } else {
            path.len()
        };
        path.truncate(path.len().checked_sub(dropped)?);
        (index.by_ref().take(MAX_NAME_BYTES).read_until(0, &mut path)).ok()?;
        path.pop_if(|end| *end == 0)?;
        if path.is_empty() || path.len().min(NAME_LENGTH.into()) != usize::from(flags & NAME_LENGTH)
        {
            return None;
        }
        if each(&path, &head[MODE], &head[STATUS_BYTES..]).is_break() {
            return Some(());
        }
        if !is_compressed {
            let padding = 7 - (head.len() + path.len()) % 8;
            index.read_exact(&mut [0; 7][..padding]).ok()?;
        }
    }
    (next(index) != Some(*b"link")).then_some(())
}

fn next<const N: usize>(index: &mut impl Read) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    index.read_exact(&mut bytes).ok().map(|()| bytes)
}

fn varint(index: &mut impl Read) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let [byte] = next(index)?;
        value = value.checked_add((byte & 0x7f).into())?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    use super::Digest;

    fn staged(index: &[u8]) -> Digest {
        super::staged(|| Ok(index)).unwrap()
    }

    fn tracks_below(index: &[u8], folder: &[u8]) -> bool {
        super::tracks_below(|| Ok(index), folder).unwrap()
    }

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
