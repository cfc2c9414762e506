//! What walks remember of the folders, for the next walk and for the journal's snapshots.

use std::{ffi::OsString, path::Path, sync::atomic::AtomicU64};

use crate::{
    platform::fs::{Identity, Kind, Stamp, Watch, Watcher},
    workspace::journal::Saved,
};

#[derive(Default)]
pub struct Known {
    pub root: KnownFolder,
    pub(super) watcher: Watcher,
    /// Grows whenever a walk finds that a name may have come or gone.
    pub renamings: AtomicU64,
}

#[derive(Default)]
pub struct KnownFolder {
    /// In order of name.
    pub folders: Vec<(OsString, KnownFolder)>,
    pub files: Box<[KnownFile]>,
    /// Of the stamps of the folder and its files.
    pub sum: u64,
    pub is_tagged_as_cache: bool,
    /// The journal's verdict on whether a build makes it again.
    pub is_build_output: Option<bool>,
    /// What the journal's last snapshot made of it.
    pub saved: Option<Saved>,
    pub(super) identity: Identity,
    /// Of the folder itself, once it has settled.
    pub(super) stamp: Option<Stamp>,
    /// Whether any further change will show in `sum`.
    pub(super) is_settled: bool,
    pub(super) watch: Option<Watch>,
    pub(super) has_hard_links: bool,
    /// Going by its first file, if it is among dependencies.
    pub(super) is_package_of_cache: bool,
    /// The entries that are, or by their name could be, protected.
    pub(super) suspects: Box<[(OsString, Kind)]>,
}

pub struct KnownFile {
    /// Of its name and status, if it was found to hold no secret. They are in this order.
    pub(super) cleared: u64,
    pub length: u64,
}

impl KnownFolder {
    /// For the root of all, `path` is a real one.
    pub fn below(&mut self, path: &Path) -> &mut Self {
        path.iter().fold(self, |known, name| {
            let folders = &mut known.folders;
            let found = folders.binary_search_by(|(own, _)| own.as_os_str().cmp(name));
            let place = found.unwrap_or_else(|place| {
                folders.insert(place, (name.into(), Self::default()));
                place
            });
            &mut folders[place].1
        })
    }

    /// Whether the last walk could list it.
    pub fn is_listed(&self) -> bool {
        self.identity != Identity::default()
    }

    pub(super) fn has_cleared(&self, key: Option<u64>) -> bool {
        key.is_some_and(|key| {
            (self.files)
                .binary_search_by_key(&key, |file| file.cleared)
                .is_ok()
        })
    }

    /// After a change in it. These are its folders now.
    pub(super) fn renew(&mut self, mut names: Vec<OsString>) {
        names.sort_unstable();
        let mut before = std::mem::take(&mut self.folders).into_iter().peekable();
        self.folders = Vec::with_capacity(names.len());
        for name in names {
            while before.next_if(|(old, _)| *old < name).is_some() {}
            let known = (before.next_if(|(old, _)| *old == name))
                .map_or_else(Self::default, |(_, known)| known);
            self.folders.push((name, known));
        }
        self.saved.iter_mut().for_each(Saved::outdate);
    }
}
