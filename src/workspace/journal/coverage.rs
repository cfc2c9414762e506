//! What a snapshot leaves out: build output, and what there is no room for.

use std::{
    collections::BTreeSet,
    io::Read,
    path::{Path, PathBuf},
};

use ignore::gitignore::GitignoreBuilder;

use super::node::ENTRY_BYTES;
use crate::{
    platform::fs::{self, Kind, Status},
    workspace::{Target, git, git_index, inventory::KnownFolder},
};

/// Only tools make folders of these names.
const BUILT: &str = "node_modules bower_components __pycache__ .cache .gradle .mypy_cache .next .nuxt .parcel-cache
    .pnpm-store .pytest_cache .ruff_cache .svelte-kit .terraform .tox .turbo .zig-cache .dart_tool DerivedData";
/// People use these too, so git must ignore the folder, or a tool must have marked it.
const OFTEN_BUILT: &str =
    ".build .venv _build build coverage deps dist obj out Pods target vendor venv zig-out";
const MARKS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
/// Each is a mount in the sandbox.
const MAX_UNSAVED: usize = 200;
const MAX_READ_BYTES: u64 = 4 << 20;

/// Whether a build or a package manager makes the folder again. One with a tracked file is not.
pub fn is_build_output(folder: &Path, known: &mut KnownFolder) -> bool {
    *known.is_build_output.get_or_insert_with(|| {
        let is_among = |names: &str| names.split_whitespace().any(|it| folder.ends_with(it));
        let is_certain = is_among(BUILT);
        if !is_certain && !is_among(OFTEN_BUILT) || folder.iter().any(|name| name == ".git") {
            return false;
        }
        let top = folder.ancestors().find(|above| above.join(".git").exists());
        let is_built = is_certain
            || MARKS.iter().any(|mark| folder.join(mark).exists())
            || top.is_some_and(|top| is_ignored(top, folder));
        is_built && !top.is_some_and(|top| top == folder || is_tracked(top, folder))
    })
}

fn read(real: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let (file, _) = Target::new(real).open_file().ok()?;
    file.take(MAX_READ_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn is_ignored(top: &Path, folder: &Path) -> bool {
    let above = folder.ancestors().skip(1);
    let mut verdicts = above.take_while(|it| it.starts_with(top)).filter_map(|it| {
        let mut rules = GitignoreBuilder::new(it);
        for line in String::from_utf8_lossy(&read(&it.join(".gitignore"))?).lines() {
            let _ = rules.add_line(None, line);
        }
        let rules = rules.build().ok()?;
        let verdict = rules.matched(folder, true);
        (!verdict.is_none()).then(|| verdict.is_ignore())
    });
    verdicts.next().unwrap_or(false)
}

fn is_tracked(top: &Path, folder: &Path) -> bool {
    let below = folder.iter().skip(top.iter().count());
    let below: Vec<u8> = below
        .flat_map(|name| [name.as_encoded_bytes(), b"/"].concat())
        .collect();
    let open = || {
        let index = dunce::canonicalize(git::git_dir(top))?.join("index");
        let opened = Target::new(index).open_file();
        (opened.map(|(file, _)| file)).map_err(|_| std::io::ErrorKind::NotFound.into())
    };
    git_index::tracks_below(open, &below).unwrap_or(false)
}

/// The sizes of the files that a snapshot would save.
pub struct Survey<'a> {
    skipped: &'a BTreeSet<PathBuf>,
    folders: Vec<Surveyed>,
    pub bytes: u64,
}

struct Surveyed {
    path: PathBuf,
    /// Of its own files.
    lengths: Vec<u64>,
}

impl<'a> Survey<'a> {
    pub fn new(skipped: &'a BTreeSet<PathBuf>) -> Self {
        Self {
            skipped,
            folders: Vec::new(),
            bytes: 0,
        }
    }

    /// Only [`Self::unsaved`] needs the `details`.
    pub fn add(&mut self, path: &Path, known: &mut KnownFolder, details: bool) {
        let lengths = known.files.iter().map(|file| file.length);
        self.bytes += lengths.clone().sum::<u64>() + ENTRY_BYTES * (lengths.len() as u64 + 1);
        self.folders.extend(details.then(|| Surveyed {
            path: path.to_owned(),
            lengths: lengths.collect(),
        }));
        for (name, inner) in &mut known.folders {
            let path = path.join(name);
            if !self.skipped.contains(&path) && !is_build_output(&path, inner) {
                self.add(&path, inner, details);
            }
        }
    }

    /// What must be left out so that the rest fits in `room`: the largest files, or where those are
    /// too many, their folders.
    pub fn unsaved(&self, room: u64) -> Vec<PathBuf> {
        let lengths = self.folders.iter().flat_map(|folder| &folder.lengths);
        let mut lengths: Vec<u64> = lengths.copied().collect();
        lengths.sort_unstable();
        let mut sum = ENTRY_BYTES * self.folders.len() as u64;
        let first_unfit = lengths.into_iter().find(|length| {
            sum += length + ENTRY_BYTES;
            sum > room
        });
        let Some(too_large) = first_unfit else {
            return Vec::new();
        };
        let mut unsaved = Vec::new();
        for Surveyed { path, lengths } in &self.folders {
            let count = lengths.iter().filter(|it| **it >= too_large).count();
            if count > MAX_UNSAVED {
                unsaved.push(path.clone());
            } else if count > 0 {
                unsaved.extend(files_from(path, too_large));
            }
        }
        unsaved.retain(|path| !self.skipped.contains(path));
        unsaved
    }
}

fn files_from(folder: &Path, length: u64) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let _ = fs::open_dir(folder).and_then(|dir| {
        fs::list(&dir, |name, kind| {
            if kind == Kind::File && Status::of((&dir, name)).is_ok_and(|it| it.length >= length) {
                files.push(folder.join(name));
            }
        })
    });
    files
}

/// Few enough paths that cover all of these. The deepest make way for their folders, up to a top.
pub fn fewer(mut paths: Vec<PathBuf>, tops: &[PathBuf]) -> Vec<PathBuf> {
    loop {
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        let depth = |path: &PathBuf| (!tops.contains(path)).then(|| path.iter().count());
        let deepest = paths.iter().filter_map(depth).max();
        if paths.len() <= MAX_UNSAVED || deepest.is_none() {
            return paths;
        }
        for path in paths.iter_mut().filter(|path| depth(path) == deepest) {
            path.pop();
        }
    }
}
