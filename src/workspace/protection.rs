//! The rules in force, made ready to judge a real path without opening it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{
    Access, WorkspaceSpec,
    aliases::Aliases,
    git,
    links::{Followed, LastLink, follow, follow_from},
    listing::entries,
    patterns::{Name, Patterns, strictest},
    rules::{self, Group, Level},
    spelling::{folded, folded_parts},
};
use crate::{config::MARKER, platform::fs::Identity};

/// A protection with a fixed place, which may not exist. It covers all below it.
#[derive(Clone, Debug)]
pub struct ProtectedPlace {
    pub path: PathBuf,
    pub level: Level,
    pub group: &'static Group,
}

#[derive(Default)]
pub struct Protection {
    sure: Patterns,
    ambiguous: Patterns,
    /// Those in force.
    groups: Vec<&'static Group>,
    home: PathBuf,
    pub aliases: Aliases,
    lifted_paths: Vec<PathBuf>,
    pub places: Vec<ProtectedPlace>,
    /// The links that lead to the places.
    pub links: Vec<PathBuf>,
    /// Files in the places that have a second name. Found when first needed.
    pub hard_linked: OnceLock<HashMap<Identity, &'static Group>>,
}

impl Protection {
    /// Leaves out the rules that don't bear on `access`.
    pub fn survey(spec: &WorkspaceSpec, roots: &[&Path], access: Access) -> Self {
        let home = follow(&spec.home, LastLink::Follow);
        let mut protection = Self {
            home: home.real.clone(),
            links: home.links,
            aliases: Aliases::within(roots),
            ..Self::default()
        };
        let is_lifted = |name: &str| {
            spec.lifted
                .iter()
                .any(|lifted| lifted.eq_ignore_ascii_case(name))
        };
        for lifted in &spec.lifted {
            let path = Path::new(lifted)
                .strip_prefix("~")
                .map_or(lifted.into(), |rest| home.real.join(rest));
            if path.is_absolute() {
                let both = [LastLink::Keep, LastLink::Follow].map(|last| follow(&path, last).real);
                protection.lifted_paths.extend(both);
            }
        }
        let applies = |group: &Group| {
            (access != Access::Read || group.level > Level::NoWrite)
                && !group.name.is_some_and(is_lifted)
        };
        for group in rules::GROUPS.into_iter().filter(|group| applies(group)) {
            protection.groups.push(group);
            let holds = |pattern: &&str| {
                group.name.is_none() || !is_lifted(pattern.trim_start_matches("~/"))
            };
            for pattern in group.ambiguous().filter(holds) {
                let names = pattern.split('/').map(Name::pattern);
                protection.ambiguous.add(names, group);
            }
            for pattern in group.patterns().filter(holds) {
                protection.add_pattern(pattern, group);
            }
        }
        for own in &spec.own {
            protection.add_place(
                &std::path::absolute(own).unwrap_or_else(|_| own.clone()),
                &rules::OWN,
            );
        }
        if applies(&rules::OWN_EXE) {
            protection.add_place(&spec.own_exe, &rules::OWN_EXE);
        }
        if applies(&rules::PATH) {
            for dir in spec.path_dirs.iter().filter(|dir| dir.is_absolute()) {
                protection.add_path_dir(dir, roots);
            }
        }
        protection
    }

    fn add_pattern(&mut self, pattern: &str, group: &'static Group) {
        let is_fixed = pattern.starts_with(['/', '~']);
        if !is_fixed {
            self.sure.add(pattern.split('/').map(Name::pattern), group);
        }
        if pattern.contains('*') {
            return;
        }
        let from_home = Path::new(pattern.trim_start_matches("~/"));
        let found = follow_from(&self.home, from_home, LastLink::Follow);
        if found.missing == 0 {
            self.add_linked_entries(&self.home.join(from_home), group);
        }
        let is_plain = !is_fixed && found.links.is_empty();
        // What only asks may be moved, so it needs a place only where a link hides its name.
        if !(is_plain && group.level == Level::Ask) {
            let is_named = is_plain && found.missing > 0;
            self.add_found(found, group, is_named);
        }
    }

    /// The files that a store's entries link to, as when dotfiles are kept in a repository.
    fn add_linked_entries(&mut self, path: &Path, group: &'static Group) {
        const MAX_ENTRIES: usize = 200;
        if group.level == Level::Own {
            return;
        }
        let mut folders = vec![path.to_owned()];
        let mut seen = 0;
        while let Some(folder) = folders.pop().filter(|_| seen < MAX_ENTRIES) {
            for entry in entries(&folder).take(MAX_ENTRIES) {
                seen += 1;
                match entry.file_type() {
                    Ok(kind) if kind.is_dir() && folder == path => folders.push(entry.path()),
                    Ok(kind) if kind.is_symlink() && entry.path().is_file() => {
                        self.add_place(&entry.path(), group)
                    }
                    _ => {}
                }
            }
        }
    }

    /// A project below a folder on `PATH` stays writable: only that folder's own entries are run.
    fn add_path_dir(&mut self, dir: &Path, roots: &[&Path]) {
        let real = follow(dir, LastLink::Follow).real;
        let is_below = |root: &&Path| root.starts_with(&real) && *root != real;
        if roots.iter().any(is_below) {
            let folders = folded_parts(&real).into_iter().map(Name::Exactly);
            self.sure
                .add(folders.chain([Name::pattern("*")]), &rules::PATH);
        } else {
            self.add_place(dir, &rules::PATH);
        }
    }

    fn add_place(&mut self, path: &Path, group: &'static Group) {
        if path.is_absolute() {
            self.add_found(follow(path, LastLink::Follow), group, false);
        }
    }

    /// `is_named` says that a rule for its name at any depth already covers it.
    fn add_found(&mut self, followed: Followed, group: &'static Group, is_named: bool) {
        // People link a history file to /dev/null.
        if self.is_lifted(&followed.real, group) || followed.real == Path::new("/dev/null") {
            return;
        }
        if !is_named {
            let names = folded_parts(&followed.real);
            self.sure.add(names.into_iter().map(Name::Exactly), group);
        }
        self.places.push(ProtectedPlace {
            path: followed.real,
            level: group.level,
            group,
        });
        self.links.extend(followed.links);
    }

    pub fn is_lifted(&self, real: &Path, group: &Group) -> bool {
        group.name.is_some()
            && self
                .lifted_paths
                .iter()
                .any(|lifted| real.starts_with(lifted))
    }

    pub fn guards(&self, group: &Group) -> bool {
        self.groups.iter().any(|known| known.is(group))
    }

    /// The strictest rule that covers a real path, or any folder above it.
    pub fn of(&self, real: &Path) -> Option<&'static Group> {
        self.marking(real).or_else(|| self.of_file(real))
    }

    /// The same for what is no folder, and so has no marker of its own.
    pub fn of_file(&self, real: &Path) -> Option<&'static Group> {
        let marked = real
            .ancestors()
            .skip(1)
            .find_map(|folder| self.marking(folder));
        let named = self.of_names(real).into_iter();
        marked.or_else(|| strictest(named.chain(self.of_links_to(real))))
    }

    /// The strictest rule among the links nearby that lead to a real path.
    pub fn of_links_to(&self, real: &Path) -> Option<&'static Group> {
        strictest(self.aliases.covering(self, real).into_iter())
    }

    /// The same by the path's own names alone, which is quick enough for every entry of a tree.
    pub fn of_names(&self, real: &Path) -> Option<&'static Group> {
        let groups = real.ancestors().filter_map(|part| {
            let group = self.naming(part.parent()?, part.file_name()?)?;
            (self.covers(group, part, real) && !self.is_lifted(real, group)).then_some(group)
        });
        strictest(groups)
    }

    /// Whether the rule that names `part` reaches down to `real`.
    fn covers(&self, group: &Group, part: &Path, real: &Path) -> bool {
        if group.is(&rules::PATH) {
            // An entry of a folder on PATH that is not a place does not cover what is below it.
            part == real || self.is_place(part)
        } else {
            // AI tools keep whole checkouts beside their settings.
            !(group.is(&rules::AI_TOOLS) && real.starts_with(part.join("worktrees")))
        }
    }

    fn is_place(&self, real: &Path) -> bool {
        let parts = folded_parts(real);
        self.places
            .iter()
            .any(|place| folded_parts(&place.path) == parts)
    }

    /// The rule for a folder by what it holds: any instance's state folder has a marker.
    pub fn marking(&self, folder: &Path) -> Option<&'static Group> {
        let marker = folder.join(MARKER).symlink_metadata();
        marker.is_ok().then_some(&rules::OWN)
    }

    /// The strictest rule that ends at this very name, lifted paths aside.
    pub fn naming(&self, folder: &Path, name: &OsStr) -> Option<&'static Group> {
        let spelling = folded(name);
        let named = self.sure.matching(folder, &spelling);
        let named =
            named.filter(|group| group.level > Level::Ask || !rules::is_among_dependencies(folder));
        let of_git = git::part_of_repository(folder, name, &spelling);
        let of_git = of_git.filter(|group| self.guards(group));
        strictest(named.into_iter().chain(of_git))
    }

    /// The rule that covers a file of this name if its content is secret, lifted paths aside.
    pub fn suspecting(&self, folder: &Path, name: &OsStr) -> Option<&'static Group> {
        self.ambiguous.matching(folder, &folded(name))
    }

    pub fn suspecting_path(&self, path: &Path) -> Option<&'static Group> {
        self.suspecting(path.parent()?, path.file_name()?)
    }

    /// The real paths, lifted ones aside, that git runs or obeys for the repository at `work_tree`.
    /// With none, those that the owner's own config names for all repositories.
    pub fn places_run_by(&self, work_tree: Option<&Path>) -> Vec<PathBuf> {
        if !self.guards(&rules::HOOKS) {
            return Vec::new();
        }
        let mut places = git::places_run_by(work_tree, &self.home);
        places.retain(|place| !self.is_lifted(place, &rules::HOOKS));
        places
    }

    /// The same for every repository that holds `real`.
    pub fn places_run_around(&self, real: &Path) -> Vec<PathBuf> {
        let repositories = real
            .ancestors()
            .filter(|folder| folder.join(".git").exists());
        let work_trees = repositories.map(Some).chain([None]);
        work_trees
            .flat_map(|work_tree| self.places_run_by(work_tree))
            .collect()
    }

    /// As [`Self::of_names`], given what [`Self::places_run_around`] found.
    pub fn of_names_or_run(&self, real: &Path, run: &[PathBuf]) -> Option<&'static Group> {
        self.of_names(real).or_else(|| {
            let is_run = run.iter().any(|place| {
                let mut names = real.iter().map(folded);
                (place.iter().map(folded)).all(|name| names.next() == Some(name))
            });
            (is_run && !self.is_lifted(real, &rules::HOOKS)).then_some(&rules::HOOKS)
        })
    }
}
