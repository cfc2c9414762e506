//! The entries of an index file.

use std::path::{Component, Path, PathBuf};

use super::plumbing::{Invocation, Plumbing};
use crate::{exec::ExecError, platform::fs, workspace::folded};

#[derive(PartialEq)]
pub struct Entry {
    pub path: PathBuf,
    pub mode: String,
    pub id: String,
    /// Git's letter: `H` for an ordinary entry, `S` for a skipped one, `M` in a conflict.
    pub state: u8,
}

impl Entry {
    /// Git makes no other, and checks one out without a second look.
    pub fn stays_in_work_tree(&self) -> bool {
        (self.path.components())
            .all(|part| matches!(part, Component::Normal(name) if folded(name) != ".git"))
    }

    /// From `H 100644 ID 0\tPATH`.
    fn parse(line: &[u8]) -> Option<Self> {
        let tab = memchr::memchr(b'\t', line)?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some(Self {
            state: fields.next()?.bytes().next()?,
            mode: fields.next()?.to_owned(),
            id: fields.next()?.to_owned(),
            path: fs::name_from_bytes(&line[tab + 1..]).into(),
        })
    }
}

impl Plumbing {
    pub fn index_entries(&self, index: &Path) -> Result<Vec<Entry>, ExecError> {
        let mut entries = Vec::new();
        let listing = self.command(["ls-files", "-z", "--stage", "-t"]);
        listing.on_index(index).each(0, |line| {
            entries.push(Entry::parse(line).ok_or(std::io::ErrorKind::InvalidData)?);
            Ok(())
        })?;
        Ok(entries)
    }

    /// Git takes a skipped file to be as the index has it, and never looks at it.
    pub fn set_skipped(&self, index: &Path, paths: &[PathBuf], on: bool) -> Result<(), ExecError> {
        let Some(folder) = index.parent().filter(|_| !paths.is_empty()) else {
            return Ok(());
        };
        let flag = if on {
            "--skip-worktree"
        } else {
            "--no-skip-worktree"
        };
        let names = (paths.iter()).flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"]);
        // Git trusts the entries that are older than the index, so it must not grow younger.
        let written = index.metadata()?.modified()?;
        (self.command(["update-index", "--no-split-index", flag, "-z", "--stdin"]))
            .on_index(index)
            .writing(folder)
            .input(names.collect::<Vec<_>>().concat())?
            .text()?;
        Ok(std::fs::File::open(index)?.set_modified(written)?)
    }
}

impl Invocation<'_> {
    fn on_index(self, index: &Path) -> Self {
        (self.env("GIT_INDEX_FILE", index)).reading(index.parent().unwrap_or(index))
    }
}
