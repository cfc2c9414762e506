//! The entries of an index file.

use std::{
    hash::{BuildHasher, RandomState},
    io,
    path::{Component, Path, PathBuf},
};

use super::{
    plumbing::{Invocation, Plumbing},
    skipping::Paths,
};
use crate::{
    exec::ExecError,
    platform::fs,
    workspace::{Inventory, folded},
};

pub struct Entry<'a> {
    pub path: &'a Path,
    pub id: &'a str,
    /// Git's letter: `H` for an ordinary entry, `S` for a skipped one, `M` in a conflict.
    pub state: u8,
}

impl<'a> Entry<'a> {
    /// Git makes no other, and checks one out without a second look.
    pub fn stays_in_work_tree(&self) -> bool {
        (self.path.components())
            .all(|part| matches!(part, Component::Normal(name) if folded(name) != ".git"))
    }

    /// From `H 100644 ID 0\tPATH`.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let tab = memchr::memchr(b'\t', line)?;
        let mut fields = str::from_utf8(&line[..tab]).ok()?.split(' ');
        Some(Self {
            state: fields.next()?.bytes().next()?,
            id: fields.nth(1)?,
            path: fs::name_from_bytes(&line[tab + 1..]).as_ref(),
        })
    }
}

/// What must be known of the owner's index, which can be too large to hold. Paths are real ones.
#[derive(Default)]
pub struct Tracked {
    /// The entries that git skips already.
    pub skipped: Vec<PathBuf>,
    /// Of the ordinary entries, at least all that are protected.
    pub suspects: Vec<PathBuf>,
    /// The ids of the blobs that are surely no secret, in order. The key keeps anyone from making
    /// a blob that passes for another.
    open_blobs: Vec<u64>,
    key: RandomState,
}

impl Tracked {
    pub fn shows(&self, blob: &str) -> bool {
        (self.open_blobs.binary_search(&self.key.hash_one(blob))).is_ok()
    }
}

impl Plumbing {
    pub fn for_each_entry(
        &self,
        index: &Path,
        mut each: impl FnMut(Entry) -> io::Result<()>,
    ) -> Result<(), ExecError> {
        let listing = self.command(["ls-files", "-z", "--stage", "-t"]);
        (listing.on_index(index)).each(0, |line| {
            each(Entry::parse(line).ok_or(io::ErrorKind::InvalidData)?)
        })
    }

    /// `secrets` are the files in the work tree that are hidden now.
    pub fn tracked(&self, found: &Inventory, secrets: &[&Path]) -> Result<Tracked, ExecError> {
        let (layout, top) = (&self.context.layout, &self.repository.top);
        let covered = found.protected.iter().map(|found| &found.path);
        let covered = Paths::within(top, covered.chain(&found.unreadable).map(PathBuf::as_path));
        let (mut tracked, mut may_be_protected) = (Tracked::default(), layout.sieve(top));
        self.for_each_entry(&self.repository.git_dir.join("index"), |entry| {
            let real = top.join(entry.path);
            let is_suspect = covered.cover(entry.path) || may_be_protected(&real);
            let may_be_secret = is_suspect
                && (secrets.contains(&&*real)
                    || layout.is_secret_by_name(&real)
                    || layout.is_ambiguous(&real));
            if !may_be_secret {
                tracked.open_blobs.push(tracked.key.hash_one(entry.id));
            }
            match entry.state {
                b'S' => tracked.skipped.push(real),
                b'H' if is_suspect => tracked.suspects.push(real),
                _ => {}
            }
            Ok(())
        })?;
        tracked.open_blobs.sort_unstable();
        Ok(tracked)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_index_listing() {
        let seeds = [
            "H 100644 e69de29 0\ta/b c",
            "S 160000 1 2\ta/../.GIT/config",
        ];
        edgeward_fuzz::bytes(seeds, |line| {
            if let Some(entry) = Entry::parse(line).filter(Entry::stays_in_work_tree) {
                let mut names =
                    (entry.path.as_os_str().as_encoded_bytes()).split(|byte| *byte == b'/');
                assert!(!entry.path.has_root());
                assert!(!names.any(|name| name == b".." || name.eq_ignore_ascii_case(b".git")));
            }
        });
    }
}
