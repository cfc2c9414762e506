//! What a search skips unless asked: ignore files, and the usual build and dependency folders.

use std::{ffi::OsStr, io::Read, path::Path, sync::Arc, time::SystemTime};

use cap_std::fs::Metadata;
use ignore::{
    Match,
    gitignore::{Gitignore, GitignoreBuilder},
};

use super::{Searches, listing::Listing};
use crate::platform::fs::{self, Stamp};

const SKIPPED_FOLDERS: &[&str] = &[
    ".cache",
    ".git",
    ".gradle",
    ".hg",
    ".mypy_cache",
    ".next",
    ".nuxt",
    ".parcel-cache",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".terraform",
    ".tox",
    ".turbo",
    ".venv",
    "Pods",
    "__pycache__",
    "bower_components",
    "build",
    "dist",
    "node_modules",
    "target",
    "vendor",
    "venv",
];

/// The weakest first, each with the entry that tells that it may be there.
const IGNORE_FILES: [(&str, &str); 3] = [
    (".git", ".git/info/exclude"),
    (".gitignore", ".gitignore"),
    (".ignore", ".ignore"),
];
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The rules that hold in one folder, innermost first.
#[derive(Clone, Default)]
pub struct Ignores(Option<Arc<Link>>);

struct Link {
    rules: Arc<Gitignore>,
    /// The length of the path of the rules' folder.
    base: usize,
    outer: Ignores,
}

/// Reads listings and ignore files through their caches, for one walk.
#[derive(Clone, Copy)]
pub struct Loader<'a> {
    pub searches: &'a Searches,
    pub walk: u64,
    pub started: SystemTime,
}

impl Ignores {
    /// The rules from the folders above `start`: up to its repository, or else up to `root`.
    pub fn above(start: &Path, root: &Path, loader: Loader) -> Self {
        let top = start
            .ancestors()
            .find(|folder| folder.join(".git").exists())
            .unwrap_or(root);
        let folders: Vec<_> = start
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(top))
            .collect();
        folders.iter().rev().fold(Self::default(), |outer, folder| {
            IGNORE_FILES
                .iter()
                .fold(outer, |outer, (_, file)| outer.with(folder, file, loader))
        })
    }

    pub fn inside(mut self, folder: &Path, listing: &Listing, loader: Loader) -> Self {
        for name in listing.dotted() {
            if name == ".git" {
                // Another repository: the rules around it are not its own.
                self = Self::default();
            }
            if let Some((_, file)) = IGNORE_FILES.iter().find(|(sign, _)| name == *sign) {
                self = self.with(folder, file, loader);
            }
        }
        self
    }

    fn with(self, folder: &Path, file: &str, loader: Loader) -> Self {
        match loader
            .load(&folder.join(file))
            .filter(|rules| !rules.is_empty())
        {
            Some(rules) => Self(Some(Arc::new(Link {
                rules,
                base: folder.join("").as_os_str().len(),
                outer: self,
            }))),
            None => self,
        }
    }

    pub fn skips(&self, folder: &Path, name: &OsStr, is_folder: bool) -> bool {
        if self.0.is_some() {
            let path = folder.join(name);
            for link in std::iter::successors(self.0.as_deref(), |link| link.outer.0.as_deref()) {
                let relative =
                    fs::name_from_bytes(&path.as_os_str().as_encoded_bytes()[link.base..]);
                match link.rules.matched(relative, is_folder) {
                    Match::Ignore(_) => return true,
                    // `!*/` lets git descend everywhere; it does not ask for `.git` or `node_modules`.
                    Match::Whitelist(rule) if rule.original().contains('*') => break,
                    Match::Whitelist(_) => return false,
                    Match::None => {}
                }
            }
        }
        is_folder && SKIPPED_FOLDERS.iter().any(|skipped| name == *skipped)
    }
}

impl Loader<'_> {
    fn load(self, path: &Path) -> Option<Arc<Gitignore>> {
        let cache = &self.searches.ignore_rules;
        if let Some(rules) = cache.get(path, self.walk) {
            return Some(rules);
        }
        path.symlink_metadata()
            .ok()
            .filter(std::fs::Metadata::is_file)?;
        let file = fs::open_file(path).ok()?;
        let stamp = Stamp::of(&Metadata::from_file(&file).ok()?);
        let mut bytes = Vec::new();
        file.take(MAX_IGNORE_FILE_BYTES)
            .read_to_end(&mut bytes)
            .ok()?;
        let mut builder = GitignoreBuilder::new(".");
        for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
            // Like git, pass over a line that is no pattern.
            let _ = builder.add_line(None, line);
        }
        let rules = Arc::new(builder.build().ok()?);
        if stamp.has_settled(self.started) {
            // An estimate: compiled patterns don't tell their size.
            let bytes = 4096 + rules.len() * 1024;
            cache.keep(path, stamp, Arc::clone(&rules), bytes, self.walk);
        }
        Some(rules)
    }
}
