//! All that the policy protects in some folders, found by walking them.
//!
//! The file tools judge one path when it is asked for. The sandbox must be told every path before a
//! command starts. Each walk sees the folders as they are, and looks only into those that changed.

mod known;
mod walk;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

pub(super) use known::{Known, KnownFolder};
pub(super) use walk::Depth;
use walk::Walk;

use super::{
    LastLink, Layout, Level, aliases, follow,
    patterns::{Name, Patterns},
    rules::{self, Group},
    spelling::folded,
};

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
    /// By any of its rules, and not only by `group`, which is the strictest.
    is_run: bool,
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
        self.is_run
            || self.path.ends_with(".git")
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

    /// What commands can't read there.
    pub fn hidden_below(&self, top: &Path) -> Vec<&Path> {
        let secrets = (self.protected.iter()).filter(|found| found.group.level >= Level::Secret);
        let hidden = secrets.map(|found| &found.path).chain(&self.unreadable);
        Vec::from_iter(
            hidden
                .map(PathBuf::as_path)
                .filter(|path| path.starts_with(top)),
        )
    }

    #[must_use]
    pub fn join(mut self, other: Self) -> Self {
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
            is_run: group.level <= Level::NoWrite,
        });
    }
}

/// Those of `folders` that lie in no other.
pub(super) fn outermost(folders: &[PathBuf]) -> Vec<&Path> {
    let mut tops: Vec<&Path> = folders.iter().map(PathBuf::as_path).collect();
    tops.sort();
    tops.dedup_by(|inner, outer| inner.starts_with(outer));
    tops
}

/// `folders` are real paths.
pub(super) fn take(
    layout: &Layout,
    known: &mut Known,
    folders: &[PathBuf],
    depth: Depth,
) -> Inventory {
    let tops = outermost(folders);
    known.watcher.catch_up();
    let walk = Walk::new(layout, &known.watcher, &known.renamings, depth);
    let mut found = Inventory::default();
    for top in &tops {
        found = found.join(walk.top(top, known.root.below(top)));
    }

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
    let linked = links.map(|link| {
        let target = follow(&link.path, LastLink::Follow).real;
        if link.group.level >= Level::Secret {
            aliases::remember(&link.path, &target);
        }
        (target, link.group)
    });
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
    found.protected.dedup_by(|later, first| {
        let is_same = later.path == first.path;
        first.is_run |= is_same && later.is_run;
        is_same
    });
    found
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
