//! All that the policy protects in some folders, found by walking them.
//!
//! The file tools judge one path when it is asked for. The sandbox must be told every path before a
//! command starts. Each walk sees the folders as they are, and opens only the files that changed.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::{OsStr, OsString},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::SystemTime,
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{Dir, Metadata};
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{
    Access, Fault, LastLink, Layout, Level, follow,
    patterns::{Name, Patterns},
    protection::Protection,
    rules::{self, Group},
    secrets::Nearby,
    spelling::folded,
};
use crate::{
    config::MARKER,
    platform::fs::{self, Kind, Stamp},
};

const MAX_DEPTH: usize = 200;
/// No key is larger, and opening a file in a synced folder may download it.
const MAX_KEY_BYTES: u64 = 1 << 20;
/// Reading a file there has effects, or never ends.
const VIRTUAL: [&str; 3] = ["/dev", "/proc", "/sys"];

#[derive(Default)]
pub struct Inventory {
    /// In order of path. Each covers all below it.
    pub protected: Vec<Protected>,
    /// What could not be looked into, and so may hold anything.
    pub unreadable: Vec<PathBuf>,
    /// Packages whose files have other names, as pnpm and uv link them to their caches.
    pub hard_linked: Vec<PathBuf>,
}

pub struct Protected {
    pub path: PathBuf,
    pub group: &'static Group,
    /// It is protected because a link or a setting elsewhere leads to it.
    pub is_indirect: bool,
}

impl Protected {
    /// Whether the owner's tools run or obey it, secret or not.
    pub fn is_obeyed(&self) -> bool {
        static ASKING: LazyLock<Patterns> = LazyLock::new(|| {
            let mut patterns = Patterns::default();
            for (group, pattern) in asking_patterns() {
                patterns.add(pattern.split('/').map(Name::pattern), group);
            }
            patterns
        });
        let named = self.path.parent().zip(self.path.file_name());
        self.group.level <= Level::NoWrite
            || named.is_some_and(|(folder, name)| {
                !rules::is_among_dependencies(folder)
                    && ASKING.matching(folder, &folded(name)).is_some()
            })
    }
}

fn asking_patterns() -> impl Iterator<Item = (&'static Group, &'static str)> {
    let asking = rules::GROUPS
        .into_iter()
        .filter(|group| group.level == Level::Ask);
    asking.flat_map(|group| group.patterns().map(move |pattern| (group, pattern)))
}

impl Inventory {
    pub fn work_trees(&self) -> impl Iterator<Item = &Path> {
        let git_dirs = self
            .protected
            .iter()
            .filter(|found| found.path.ends_with(".git"));
        git_dirs.filter_map(|found| found.path.parent())
    }

    fn join(mut self, other: Self) -> Self {
        self.protected.extend(other.protected);
        self.unreadable.extend(other.unreadable);
        self.hard_linked.extend(other.hard_linked);
        self.hard_linked.dedup();
        self
    }

    fn add(&mut self, path: PathBuf, group: &'static Group, is_indirect: bool) {
        self.protected.push(Protected {
            path,
            group,
            is_indirect,
        });
    }
}

/// What the last walk learnt of a folder.
#[derive(Default)]
pub(super) struct Node {
    /// Of the folder, if it holds only what tools put there. Its files are then not looked at again
    /// until an entry is added or removed.
    stamp: Option<Stamp>,
    /// Of the stamps of the folder and its files.
    digest: Option<u64>,
    is_tagged_as_cache: bool,
    /// Going by its first file, if it is among dependencies.
    is_hard_linked: bool,
    /// The entries that are, or by their name could be, protected.
    suspects: Box<[(OsString, Kind)]>,
    folders: BTreeMap<OsString, Node>,
}

/// `folders` are real paths.
pub(super) fn take(layout: &Layout, known: &Mutex<Node>, folders: &[PathBuf]) -> Inventory {
    let mut tops: Vec<&Path> = folders.iter().map(PathBuf::as_path).collect();
    tops.sort();
    tops.dedup_by(|inner, outer| inner.starts_with(outer));
    let walk = Walk {
        layout,
        protection: layout.rules(Access::Write),
        started: SystemTime::now(),
    };
    let mut found = Inventory::default();
    let mut known = known.lock();
    for top in &tops {
        let node = (top.iter()).fold(&mut *known, |node, name| {
            node.folders.entry(name.into()).or_default()
        });
        let above = Above {
            level: None,
            is_built: rules::is_among_dependencies(top),
            depth: 0,
        };
        found = found.join(walk.folder(top, node, above));
    }
    drop(known);

    let is_inside = |path: &Path| tops.iter().any(|top| path.starts_with(top) && path != *top);
    let around = tops
        .iter()
        .flat_map(|top| walk.protection.places_run_around(top));
    let inner = found
        .work_trees()
        .flat_map(|top| walk.protection.places_run_by(Some(top)));
    let run = around.chain(inner).map(|place| (place, &rules::HOOKS));
    let links =
        (found.protected.iter()).filter(|one| one.path.is_symlink() && !leads_on(&one.path));
    let linked = links.map(|link| (follow(&link.path, LastLink::Follow).real, link.group));
    let indirect: Vec<_> = run.chain(linked).collect();
    for (path, group) in indirect {
        let is_covered = walk
            .protection
            .of_names(&path)
            .is_some_and(|own| own.level >= group.level);
        if is_inside(&path)
            && !is_covered
            && !walk.protection.is_lifted(&path, group)
            && path.symlink_metadata().is_ok()
        {
            found.add(path, group, true);
        }
    }
    (found.protected).sort_by(|a, b| (a.path.cmp(&b.path)).then(b.group.level.cmp(&a.group.level)));
    found
        .protected
        .dedup_by(|later, first| later.path == first.path);
    found
}

struct Walk<'a> {
    layout: &'a Layout,
    protection: &'a Protection,
    started: SystemTime,
}

#[derive(Clone, Copy)]
struct Above {
    /// Of the folder above that is not written, if there is one.
    level: Option<Level>,
    is_built: bool,
    depth: usize,
}

impl Walk<'_> {
    fn folder(&self, path: &Path, node: &mut Node, above: Above) -> Inventory {
        let mut found = Inventory::default();
        if VIRTUAL.iter().any(|place| path == *place) {
            return found;
        }
        if let Err(error) = self.refresh(path, node, above) {
            *node = Node::default();
            if !matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) {
                found.unreadable.push(path.to_owned());
            }
            return found;
        }
        if node.suspects.iter().any(|(name, _)| name == MARKER) {
            found.add(path.join(MARKER), &rules::OWN, false);
            found.add(path.to_owned(), &rules::OWN, true);
            return found;
        }
        if node.is_hard_linked {
            let is_package = |above: &&Path| {
                let folder = above.parent().and_then(Path::file_name);
                folder.is_some_and(rules::is_dependency_folder)
            };
            let package = path.ancestors().filter(is_package).last();
            found.hard_linked.extend(package.map(Path::to_owned));
        }
        let mut levels = BTreeMap::new();
        for (name, kind) in &node.suspects {
            let entry = path.join(name);
            match self.judge(&entry, *kind) {
                Ok(Some(group)) if Some(group.level) > above.level => {
                    levels.insert(name, group.level);
                    found.add(entry, group, false);
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    found.unreadable.push(entry)
                }
                _ => {}
            }
        }
        let is_built = above.is_built || node.is_tagged_as_cache;
        let inner = node.folders.par_iter_mut().filter_map(|(name, node)| {
            let level = levels.get(name).copied();
            let above = Above {
                level: level.filter(|level| *level > Level::Ask).or(above.level),
                is_built: is_built || rules::is_dependency_folder(name),
                depth: above.depth + 1,
            };
            (level < Some(Level::Secret)).then(|| self.folder(&path.join(name), node, above))
        });
        found.join(inner.reduce(Inventory::default, Inventory::join))
    }

    fn refresh(&self, path: &Path, node: &mut Node, above: Above) -> io::Result<()> {
        if above.depth > MAX_DEPTH {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        if node.stamp.is_some() && node.stamp == Some(Stamp::of(&fs::stat(path)?)) {
            return Ok(());
        }
        let dir = fs::open_dir(path)?;
        let stamp = Stamp::of(&dir.dir_metadata()?);
        let mut entries = Vec::new();
        fs::list(&dir, |name, kind| entries.push((name.to_owned(), kind)))?;

        let by_name_only = rules::is_among_dependencies(path);
        let (mut hasher, mut has_settled) = (DefaultHasher::new(), stamp.has_settled(self.started));
        stamp.hash(&mut hasher);
        let mut to_open = HashSet::new();
        for (name, _) in entries
            .iter()
            .filter(|(_, kind)| *kind == Kind::File && !by_name_only)
        {
            let file = match dir.symlink_metadata(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => file?,
            };
            Stamp::of(&file).hash(&mut hasher);
            has_settled &= Stamp::of(&file).has_settled(self.started);
            if (1..=MAX_KEY_BYTES).contains(&file.len()) || file.nlink() > 1 {
                to_open.insert(name);
            }
        }
        let first_file = entries
            .iter()
            .find(|(_, kind)| *kind == Kind::File)
            .filter(|_| by_name_only);
        node.is_hard_linked = first_file.is_some_and(|(name, _)| {
            dir.symlink_metadata(name)
                .is_ok_and(|file| file.nlink() > 1)
        });
        let digest = has_settled.then(|| hasher.finish());
        node.is_tagged_as_cache = entries.iter().any(|(name, _)| name == "CACHEDIR.TAG");
        node.stamp = (has_settled && above.is_built).then_some(stamp);
        if digest.is_some() && digest == node.digest {
            return Ok(());
        }

        let within = path.join("_");
        let nearby = Nearby::of(&within);
        let is_suspect = |(name, kind): &&(OsString, Kind)| {
            self.protection.naming(path, name).is_some()
                || match kind {
                    Kind::Folder => is_object_store(self.protection, &path.join(name)),
                    Kind::Link => {
                        leads_on(name.as_ref()) || self.protection.suspecting(path, name).is_some()
                    }
                    Kind::File if self.protection.suspecting(path, name).is_some() => true,
                    Kind::File => {
                        to_open.contains(name)
                            && !matches!(
                                self.content(&dir, name, &path.join(name), &nearby),
                                Ok(None)
                            )
                    }
                    Kind::Special => false,
                }
        };
        node.suspects = entries.iter().filter(is_suspect).cloned().collect();
        let mut before = std::mem::take(&mut node.folders);
        let folders = entries
            .into_iter()
            .filter(|(_, kind)| *kind == Kind::Folder);
        node.folders = folders
            .map(|(name, _)| {
                before
                    .remove_entry(&name)
                    .unwrap_or((name, Node::default()))
            })
            .collect();
        node.digest = digest;
        Ok(())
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

/// Whether a rule names something inside a folder of this name, as with `.github/hooks`. As a link,
/// it would put any folder in that place.
fn leads_on(link: &Path) -> bool {
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let folders = asking_patterns().flat_map(|(_, pattern)| pattern.rsplit('/').skip(1));
        folders
            .filter(|name| name.starts_with('.'))
            .map(str::to_ascii_lowercase)
            .collect()
    });
    link.file_name()
        .is_some_and(|name| NAMES.contains(&*folded(name)))
}
