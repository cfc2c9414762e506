//! One walk, of many folders at once.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::SystemTime,
};

use cap_std::fs::{Dir, Metadata};
use rayon::prelude::*;

use super::{Inventory, KnownFolder, known::KnownFile, leads_on};
use crate::{
    config::MARKER,
    platform::fs::{self, Kind, Stamp, Status, Watcher},
    workspace::{
        Access, Fault, LastLink, Layout, Level, follow,
        protection::Protection,
        rules::{self, Group},
        secrets::Nearby,
    },
};

const MAX_DEPTH: usize = 200;
/// No key is larger, and opening a file in a synced folder may download it.
const MAX_KEY_BYTES: u64 = 1 << 20;
/// Reading a file there has effects, or never ends.
const VIRTUAL: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Finds only what its name gives away. What it learns serves no deeper walk.
    Names,
    /// Passes over the folders in which the system has seen nothing happen.
    Changes,
    /// Also looks at each file that the journal saves, which a hard link may have changed unseen.
    Files,
}

pub struct Walk<'a> {
    layout: &'a Layout,
    pub protection: &'a Protection,
    watcher: &'a Watcher,
    renamings: &'a AtomicU64,
    depth: Depth,
    started: SystemTime,
}

#[derive(Clone, Copy)]
struct Above {
    /// Of the folder above that is not written, if there is one.
    level: Option<Level>,
    /// It holds only what tools put there.
    is_built: bool,
    /// Its names may lead to other folders than at the last walk.
    is_rearranged: bool,
    depth: usize,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl<'a> Walk<'a> {
    pub fn new(
        layout: &'a Layout,
        watcher: &'a Watcher,
        renamings: &'a AtomicU64,
        depth: Depth,
    ) -> Self {
        Self {
            layout,
            protection: layout.rules(Access::Write),
            watcher,
            renamings,
            depth,
            started: SystemTime::now(),
        }
    }

    pub fn top(&self, path: &Path, known: &mut KnownFolder) -> Inventory {
        let above = Above {
            level: None,
            is_built: rules::is_among_dependencies(path),
            is_rearranged: true,
            depth: 0,
        };
        self.folder(path, known, above)
    }

    fn folder(&self, path: &Path, known: &mut KnownFolder, above: Above) -> Inventory {
        let mut found = Inventory::default();
        if VIRTUAL.iter().any(|place| path.as_os_str() == *place) {
            return found;
        }
        let is_rearranged = match self.refresh(path, known, above) {
            Ok(is_rearranged) => is_rearranged,
            Err(error) => {
                *known = KnownFolder::default();
                if !matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) {
                    found.unreadable.push(path.to_owned());
                }
                return found;
            }
        };
        if known.suspects.iter().any(|(name, _)| name == MARKER) {
            found.add(path.join(MARKER), &rules::OWN, false);
            found.add(path.to_owned(), &rules::OWN, true);
            *known = KnownFolder::default();
            return found;
        }
        if known.is_package_of_cache {
            let is_package = |above: &&Path| {
                let folder = above.parent().and_then(Path::file_name);
                folder.is_some_and(rules::is_dependency_folder)
            };
            let package = path.ancestors().filter(is_package).last();
            found.hard_linked.extend(package.map(Path::to_owned));
        }
        let mut levels = BTreeMap::new();
        for (name, kind) in &known.suspects {
            let entry = path.join(name);
            match self.judge(&entry, *kind) {
                Ok(Some(group)) if Some(group.level) > above.level => {
                    levels.insert(name, group.level);
                    // What it holds, or a link to it, may make a secret of a file that is also run.
                    let named = self.protection.naming(path, name).filter(|named| {
                        named.level < group.level
                            && Some(named.level) > above.level
                            && !self.protection.is_lifted(&entry, named)
                    });
                    if let Some(named) = named {
                        found.add(entry.clone(), named, false);
                    }
                    found.add(entry, group, false);
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    found.unreadable.push(entry)
                }
                _ => {}
            }
        }
        let is_built = above.is_built || known.is_tagged_as_cache;
        let inner = known.folders.par_iter_mut().filter_map(|(name, known)| {
            let level = levels.get(&*name).copied();
            let above = Above {
                level: level.filter(|level| *level > Level::Ask).or(above.level),
                is_built: is_built || rules::is_dependency_folder(name),
                is_rearranged,
                depth: above.depth + 1,
            };
            if level >= Some(Level::Secret) {
                *known = KnownFolder::default();
                return None;
            }
            Some(self.folder(&path.join(name), known, above))
        });
        found.join(inner.reduce(Inventory::default, Inventory::join))
    }

    /// Says whether a name was added, removed or replaced in it.
    fn refresh(&self, path: &Path, known: &mut KnownFolder, above: Above) -> io::Result<bool> {
        if above.depth > MAX_DEPTH {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let is_saved = known.saved.is_some();
        let is_quiet = known.watch.is_some_and(|it| self.watcher.is_quiet(it));
        let names_suffice = above.is_built && !is_saved;
        let is_doubted = known.has_hard_links || is_saved && self.depth == Depth::Files;
        let is_unchanged = if is_quiet && (names_suffice || !is_doubted) {
            !above.is_rearranged || fs::identity(&fs::stat(path)?) == known.identity
        } else {
            names_suffice
                && known.watch.is_none()
                && known.is_settled
                && known.stamp == Some(Stamp::of(&fs::stat(path)?))
        };
        if is_unchanged {
            return Ok(false);
        }

        let dir = fs::open_dir(path)?;
        let mut stamp = Stamp::of(&dir.dir_metadata()?);
        if stamp.identity != known.identity {
            *known = KnownFolder::default();
        }
        let is_quiet = is_quiet && known.watch.is_some();
        if !is_quiet && self.depth != Depth::Names {
            known.watch = self.watcher.watch(&dir);
            stamp = Stamp::of(&dir.dir_metadata()?);
        }
        let is_rearranged = !is_quiet && known.stamp != Some(stamp);
        if is_rearranged {
            self.renamings.fetch_add(1, Relaxed);
        }
        known.identity = stamp.identity;
        known.stamp = stamp.has_settled(self.started).then_some(stamp);

        let is_dependency = !is_saved && rules::is_among_dependencies(path);
        let by_name_only = is_dependency || self.depth == Depth::Names;
        let mut entries = Vec::new();
        fs::list(&dir, |name, kind| {
            entries.push((name.to_owned(), kind, None))
        })?;
        let (mut sum, mut is_settled) = (hash(stamp), known.stamp.is_some());
        for (name, kind, status) in entries.iter_mut().filter(|_| !by_name_only) {
            *status = match (*kind == Kind::File).then(|| Status::of((&dir, name))) {
                Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => None,
                found => found.transpose()?,
            };
            if let Some(status) = status {
                sum = sum.wrapping_add(hash((status.inode, status.length, status.changed)));
                is_settled &= status.has_settled(self.started);
            }
        }
        if !(is_settled && known.is_settled && sum == known.sum) {
            (known.sum, known.is_settled) = (sum, false);
            self.learn(path, &dir, known, entries);
            known.is_settled = is_settled;
        }
        Ok(is_rearranged)
    }

    /// Opens only the files that are not as they were when last found harmless.
    fn learn(
        &self,
        path: &Path,
        dir: &Dir,
        known: &mut KnownFolder,
        mut entries: Vec<(OsString, Kind, Option<Status>)>,
    ) {
        let is_dependency = rules::is_among_dependencies(path);
        let within = path.join("_");
        let nearby = Nearby::of(&within);
        let (mut suspects, mut files) = (Vec::new(), Vec::new());
        for (name, kind, status) in &entries {
            let key = status
                .filter(|status| status.has_settled(self.started) && !status.has_other_names)
                .map(|status| hash((name, status)));
            let may_hold_secret = |status: Status| {
                ((1..=MAX_KEY_BYTES).contains(&status.length) || status.has_other_names)
                    && !is_dependency
                    && !known.has_cleared(key)
                    && !matches!(self.content(dir, name, &path.join(name), &nearby), Ok(None))
            };
            let is_suspect = self.protection.naming(path, name).is_some()
                || match kind {
                    Kind::Folder => is_object_store(self.protection, &path.join(name)),
                    Kind::Link => {
                        leads_on(name.as_ref()) || self.protection.suspecting(path, name).is_some()
                    }
                    Kind::File => {
                        self.protection.suspecting(path, name).is_some()
                            || status.is_some_and(may_hold_secret)
                    }
                    Kind::Special => false,
                };
            suspects.extend(is_suspect.then(|| (name.clone(), *kind)));
            files.extend(status.map(|status| KnownFile {
                cleared: key.filter(|_| !is_suspect).unwrap_or_default(),
                length: status.length,
            }));
        }
        files.sort_unstable_by_key(|file| file.cleared);
        (known.suspects, known.files) = (suspects.into(), files.into());

        let first_file = entries.iter().find(|(_, kind, _)| *kind == Kind::File);
        known.is_package_of_cache = is_dependency
            && first_file.is_some_and(|(name, ..)| {
                Status::of((dir, name)).is_ok_and(|file| file.has_other_names)
            });
        known.has_hard_links =
            (entries.iter()).any(|(.., status)| status.is_some_and(|file| file.has_other_names));
        known.is_tagged_as_cache = entries.iter().any(|(name, ..)| name == "CACHEDIR.TAG");
        entries.retain(|(_, kind, _)| *kind == Kind::Folder);
        known.renew(entries.into_iter().map(|(name, ..)| name).collect());
    }

    fn judge(&self, real: &Path, kind: Kind) -> io::Result<Option<&'static Group>> {
        let (folder, name) =
            (real.parent().zip(real.file_name())).ok_or(io::ErrorKind::InvalidInput)?;
        let is_in_force = |group: &&Group| !self.protection.is_lifted(real, group);
        let named = self.protection.naming(folder, name).filter(is_in_force);
        if named.is_some_and(|group| group.level >= Level::Secret) {
            return Ok(named);
        }
        let by_kind = match kind {
            Kind::File => self.content(&fs::open_dir(folder)?, name, real, &Nearby::of(real))?,
            Kind::Folder => is_object_store(self.protection, real).then_some(&rules::GIT_OBJECTS),
            Kind::Link => match self
                .layout
                .leads_to_no_secret(real, &follow(real, LastLink::Follow).real)
            {
                Err(Fault::Protected(group)) => Some(group),
                _ => named.or(leads_on(real).then_some(&rules::HOOKS)),
            },
            Kind::Special => None,
        };
        Ok(by_kind.filter(is_in_force).or(named))
    }

    fn content(
        &self,
        dir: &Dir,
        name: &OsStr,
        real: &Path,
        nearby: &Nearby,
    ) -> io::Result<Option<&'static Group>> {
        let file = fs::open_file_in(dir, name)?;
        let metadata = Metadata::from_file(&file)?;
        match (self.layout).permits_content_near(nearby, real, &file, &metadata, Access::Read) {
            Err(Fault::Protected(group)) => Ok(Some(group)),
            Err(Fault::Io(error)) => Err(error),
            _ => Ok(None),
        }
    }
}

/// One entry stands for the hundreds in it.
fn is_object_store(protection: &Protection, folder: &Path) -> bool {
    folder.ends_with("objects")
        && (protection.naming(folder, "pack".as_ref()))
            .is_some_and(|group| group.is(&rules::GIT_OBJECTS))
}
