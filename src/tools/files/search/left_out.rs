//! The account of what a search did not look at.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use parking_lot::Mutex;
use strum::{EnumCount, EnumIter, IntoEnumIterator};

use crate::workspace::Layout;

const EXAMPLES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, EnumCount, EnumIter)]
pub enum Omission {
    Ignored,
    Protected,
    Unreadable,
    Link,
    Binary,
    Document,
    PartOfDocument,
    LongLine,
    NotUtf8,
}

impl Omission {
    fn label(self) -> &'static str {
        match self {
            Self::Ignored => "ignored, build and dependency paths, which `includeIgnored` adds",
            Self::Protected => "protected paths",
            Self::Unreadable => "paths that can't be read",
            Self::Link => "symlinks, which are not followed",
            Self::Binary => "binary files",
            Self::Document => {
                "documents and archives, which are searched when `path` or `glob` names them, as `*.pdf` does"
            }
            Self::PartOfDocument => {
                "documents that can't be read to their end; read_text_file says why"
            }
            Self::LongLine => "the rest of files with a line over 16 MiB",
            Self::NotUtf8 => "all but ASCII in files that are not UTF-8, which `encoding` decodes",
        }
    }
}

#[derive(Default)]
pub struct LeftOut([Tally; Omission::COUNT]);

#[derive(Default)]
struct Tally {
    count: AtomicUsize,
    /// The shortest paths, so that the examples are the same each time.
    examples: Mutex<BTreeSet<(usize, PathBuf)>>,
}

impl LeftOut {
    pub fn add(&self, omission: Omission, folder: &Path, name: &std::ffi::OsStr) {
        let tally = &self.0[omission as usize];
        tally.count.fetch_add(1, Ordering::Relaxed);
        if omission == Omission::Protected {
            return;
        }
        let length = folder.as_os_str().len() + name.len();
        let mut examples = tally.examples.lock();
        if examples.len() < EXAMPLES
            || examples
                .last()
                .is_some_and(|(longest, _)| length <= *longest)
        {
            examples.insert((length, folder.join(name)));
            if examples.len() > EXAMPLES {
                examples.pop_last();
            }
        }
    }

    /// `None` if nothing was left out. A search that stopped early has met only some of it, by
    /// chance, so it gives no counts or examples.
    pub fn note(&self, layout: &Layout, is_complete: bool) -> Option<String> {
        let describe = |omission: Omission| {
            let tally = &self.0[omission as usize];
            let count = Some(tally.count.load(Ordering::Relaxed)).filter(|count| *count > 0)?;
            let examples: Vec<_> = tally
                .examples
                .lock()
                .iter()
                .map(|(_, path)| layout.shown(path))
                .collect();
            let label = omission.label();
            Some(match count - examples.len().min(count) {
                _ if !is_complete => label.to_owned(),
                _ if examples.is_empty() => format!("{label} ({count})"),
                0 => format!("{label} ({})", examples.join(", ")),
                more => format!("{label} ({} and {more} more)", examples.join(", ")),
            })
        };
        let parts: Vec<_> = Omission::iter().filter_map(describe).collect();
        (!parts.is_empty()).then(|| format!("Left out: {}.", parts.join("; ")))
    }
}
