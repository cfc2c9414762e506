//! Looks into folders for protected files. One that can't be listed counts as empty.

use std::{
    collections::{HashMap, VecDeque},
    ffi::OsStr,
    fs::DirEntry,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;

use crate::platform::fs::{self, Kind, Stamp};

const MAX_LISTED_FOLDERS: usize = 4096;

/// For a real path.
pub fn for_each_name(folder: &Path, each: impl FnMut(&OsStr, Kind)) {
    let _ = fs::open_dir(folder).and_then(|dir| fs::list(&dir, each));
}

/// For a path that may have links in it.
pub fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// The path itself, or for a folder the files and links among the first entries below it.
pub fn first_files(top: &Path, mut max_entries: usize) -> Vec<PathBuf> {
    if !top.is_dir() {
        return vec![top.to_owned()];
    }
    let (mut waiting, mut files) = (VecDeque::from([top.to_owned()]), Vec::new());
    while let Some(folder) = waiting.pop_front() {
        for entry in entries(&folder).take(max_entries) {
            max_entries -= 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                waiting.push_back(entry.path());
            } else {
                files.push(entry.path());
            }
        }
    }
    files
}

/// What was found in each folder, kept until its entries change.
#[derive(Default)]
pub struct FolderCache<T>(Mutex<HashMap<PathBuf, (Stamp, Arc<T>)>>);

impl<T: Default> FolderCache<T> {
    pub fn get_or_find(&self, folder: &Path, find: impl FnOnce() -> T) -> Arc<T> {
        let Some(metadata) = fs::stat(folder).ok().filter(|found| found.is_dir()) else {
            return Arc::default();
        };
        let stamp = Stamp::of(&metadata);
        if let Some((_, known)) = self.0.lock().get(folder).filter(|(then, _)| *then == stamp) {
            return Arc::clone(known);
        }
        let has_settled = stamp.has_settled(SystemTime::now());
        let found = Arc::new(find());
        if has_settled {
            let mut known = self.0.lock();
            if known.len() >= MAX_LISTED_FOLDERS {
                known.clear();
            }
            known.insert(folder.to_owned(), (stamp, Arc::clone(&found)));
        }
        found
    }
}
