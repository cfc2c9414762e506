//! Keeps git's hands off the protected files of a work tree, which it can't read or can't change.
//!
//! They are left out of a sparse checkout. Git then takes each to be as the index has it, so that it
//! neither commits a hidden file as empty nor stops halfway through a switch of branches.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{index::Tracked, plumbing::Plumbing};
use crate::{
    exec::ExecError,
    workspace::{Inventory, Level},
};

/// These only read the work tree, so they may see an edit that the owner has approved.
pub const READERS: [&str; 4] = ["add", "commit", "status", "diff"];
const MAX_FILES_OF_A_FOLDER: usize = 500;
pub const SETTINGS: [(&str, &str); 4] = [
    ("core.sparseCheckout", "true"),
    ("core.sparseCheckoutCone", "false"),
    ("index.sparse", "false"),
    ("sparse.expectFilesOutsideOfPatterns", "true"),
];

/// Paths from the top of the work tree. Each covers all below it.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Paths(#[serde(with = "edgeward_common::os_text::list")] Vec<PathBuf>);

impl Paths {
    pub fn within<'a>(top: &Path, real: impl IntoIterator<Item = &'a Path>) -> Self {
        let inside = real
            .into_iter()
            .filter_map(|path| path.strip_prefix(top).ok());
        let of_work_tree = inside.filter(|path| !path.iter().any(|name| name == ".git"));
        let sorted: BTreeSet<&Path> = of_work_tree.collect();
        Self(sorted.into_iter().map(Path::to_owned).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn cover(&self, path: &Path) -> bool {
        !self.is_empty()
            && (path.ancestors()).any(|above| {
                self.0
                    .binary_search_by(|own| own.as_path().cmp(above))
                    .is_ok()
            })
    }

    /// The entries among them that git does not skip yet.
    pub fn in_index(&self, top: &Path, tracked: &Tracked) -> Vec<PathBuf> {
        let suspects = (tracked.suspects.iter()).filter_map(|real| real.strip_prefix(top).ok());
        let covered = suspects.filter(|path| self.cover(path));
        covered.map(Path::to_owned).collect()
    }

    /// Adds `before`, and then a line that starts with `sign` for each path, to a file of patterns.
    pub fn append_to(&self, file: &Path, before: &str, sign: &str) -> io::Result<()> {
        let mut lines = format!("\n{before}\n").into_bytes();
        for path in &self.0 {
            lines.extend(format!("{sign}/").bytes());
            for byte in path.as_os_str().as_encoded_bytes() {
                match byte {
                    b'\n' | b'\r' => lines.push(b'?'),
                    b'\\' | b'*' | b'?' | b'[' | b' ' => lines.extend([b'\\', *byte]),
                    _ => lines.push(*byte),
                }
            }
            lines.push(b'\n');
        }
        file.parent().map(std::fs::create_dir_all).transpose()?;
        File::options()
            .create(true)
            .append(true)
            .open(file)?
            .write_all(&lines)
    }
}

impl Plumbing {
    pub fn to_skip(
        &self,
        tracked: &Tracked,
        found: &Inventory,
        sees_edits: bool,
    ) -> Result<Paths, ExecError> {
        let top = &self.repository.top;
        let mut skipped = found.unreadable.clone();
        let mut readable = Vec::new();
        for protected in found
            .protected
            .iter()
            .filter(|found| found.path.starts_with(top))
        {
            let is_read = protected.group.level == Level::Ask && sees_edits;
            match is_read.then(|| files_at(&protected.path)).flatten() {
                Some(files) => readable.extend(files),
                None => skipped.push(protected.path.clone()),
            }
        }
        // What an earlier switch of branches could not update is no edit: git has it already.
        let blobs = self.blobs(&readable)?;
        skipped.extend(self.stored(blobs)?.into_keys());
        let is_missing = |path: &&PathBuf| {
            path.symlink_metadata().is_err() && self.context.layout.protection(path).is_some()
        };
        skipped.extend(tracked.suspects.iter().filter(is_missing).cloned());
        Ok(Paths::within(top, skipped.iter().map(PathBuf::as_path)))
    }

    /// The id that each small, readable file would have.
    pub fn blobs(&self, files: &[impl AsRef<Path>]) -> Result<HashMap<PathBuf, String>, ExecError> {
        let is_small = |file: &&Path| {
            (file.symlink_metadata())
                .is_ok_and(|found| found.is_file() && found.len() <= super::history::MAX_BYTES)
                && File::open(file).is_ok()
        };
        let names = files
            .iter()
            .map(AsRef::as_ref)
            .filter(is_small)
            .filter_map(Path::to_str);
        let names: Vec<&str> = names.filter(|name| !name.contains('\n')).collect();
        if names.is_empty() {
            return Ok(HashMap::new());
        }
        let hashing = self.command(["hash-object", "--no-filters", "--stdin-paths"]);
        let ids = hashing.input(names.join("\n"))?.text()?;
        Ok((names.into_iter().map(PathBuf::from))
            .zip(ids.lines().map(str::to_owned))
            .collect())
    }

    /// Those that the repository has.
    pub fn stored(
        &self,
        mut blobs: HashMap<PathBuf, String>,
    ) -> Result<HashMap<PathBuf, String>, ExecError> {
        if !blobs.is_empty() {
            let ids: String = blobs.values().flat_map(|id| [id, "\n"]).collect();
            let found = self
                .command(["cat-file", "--batch-check=%(objectname)"])
                .input(ids)?
                .text()?;
            let found: BTreeSet<&str> = found.lines().collect();
            blobs.retain(|_, id| found.contains(id.as_str()));
        }
        Ok(blobs)
    }
}

/// The file itself, or those below a folder. None if there is a link among them, or too many.
pub fn files_at(path: &Path) -> Option<Vec<PathBuf>> {
    let (mut files, mut waiting) = (Vec::new(), vec![path.to_owned()]);
    while let Some(path) = waiting
        .pop()
        .filter(|_| files.len() <= MAX_FILES_OF_A_FOLDER)
    {
        match path.symlink_metadata().ok()?.file_type() {
            kind if kind.is_file() => files.push(path),
            kind if kind.is_dir() => {
                waiting.extend(path.read_dir().ok()?.flatten().map(|entry| entry.path()))
            }
            _ => return None,
        }
    }
    (files.len() <= MAX_FILES_OF_A_FOLDER).then_some(files)
}
