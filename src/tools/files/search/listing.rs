//! The names in one folder, sorted and packed.

use std::{ffi::OsStr, io};

use cap_std::fs::Dir;

use super::glob::lowered;
use crate::platform::fs::{self, Kind};

pub struct Listing {
    /// Each name ends with a `/`, which no name holds.
    names: Box<[u8]>,
    ends: Box<[u32]>,
    kinds: Box<[Kind]>,
    is_plain: bool,
    /// The device, if its file system is [dependable](fs::is_dependable).
    pub dependable_on: Option<u64>,
}

impl Listing {
    pub fn read(dir: &Dir, dependable_on: Option<u64>) -> io::Result<Self> {
        let (mut unsorted, mut entries) = (Vec::with_capacity(1024), Vec::with_capacity(64));
        fs::list(dir, |name, kind| {
            let start = unsorted.len();
            unsorted.extend_from_slice(name.as_encoded_bytes());
            entries.push((start..unsorted.len(), kind));
        })?;
        entries.sort_unstable_by_key(|(span, _)| &unsorted[span.clone()]);
        let mut names = Vec::with_capacity(unsorted.len() + entries.len());
        let mut ends = Vec::with_capacity(entries.len());
        for (span, _) in &entries {
            names.extend_from_slice(&unsorted[span.clone()]);
            ends.push(u32::try_from(names.len()).map_err(|_| io::ErrorKind::OutOfMemory)?);
            names.push(b'/');
        }
        Ok(Self {
            is_plain: names
                .iter()
                .fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte)),
            names: names.into(),
            ends: ends.into(),
            kinds: entries.iter().map(|(_, kind)| *kind).collect(),
            dependable_on,
        })
    }

    pub fn count(&self) -> usize {
        self.kinds.len()
    }

    pub fn bytes(&self) -> usize {
        self.names.len() + self.count() * 5
    }

    pub fn name(&self, index: usize) -> &OsStr {
        let start = index
            .checked_sub(1)
            .map_or(0, |before| self.ends[before] as usize + 1);
        fs::name_from_bytes(&self.names[start..self.ends[index] as usize])
    }

    pub fn kind(&self, index: usize) -> Kind {
        self.kinds[index]
    }

    /// The names that start with a dot.
    pub fn dotted(&self) -> impl Iterator<Item = &OsStr> {
        let first_byte = |name: &&OsStr| name.as_encoded_bytes().first().copied();
        let sorted = (0..self.count()).map(|index| self.name(index));
        sorted
            .take_while(move |name| first_byte(name) <= Some(b'.'))
            .filter(move |name| first_byte(name) == Some(b'.'))
    }

    /// Fills `out` with the [`lowered`] names in order, each ending with a `/`.
    pub fn lower_into(&self, out: &mut Vec<u8>) {
        out.clear();
        if self.is_plain {
            out.extend_from_slice(&self.names);
            return out.make_ascii_lowercase();
        }
        for index in 0..self.count() {
            out.extend(lowered(self.name(index)).bytes().chain([b'/']));
        }
    }
}
