//! The rules in force, made ready to judge a real path by its names alone.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::{
    Access, WorkspaceSpec,
    links::{Followed, LastLink, follow, follow_from},
    rules::{self, Group, Level},
    spelling::{folded, folded_parts},
};

/// A protection with a fixed place, which may not exist. It covers all below it.
#[derive(Clone, Debug)]
pub struct ProtectedPlace {
    pub path: PathBuf,
    pub level: Level,
    pub group: &'static Group,
}

#[derive(Default)]
pub struct Protection {
    /// By the last name of the rule.
    exact: HashMap<String, Vec<Rule>>,
    /// Those whose last name has a `*`.
    wild: Vec<(Name, Rule)>,
    lifted_paths: Vec<PathBuf>,
    pub places: Vec<ProtectedPlace>,
    /// The links that lead to the places.
    pub links: Vec<PathBuf>,
}

struct Rule {
    /// The folders above the last name, innermost first.
    above: Vec<Name>,
    group: &'static Group,
}

enum Name {
    Exactly(String),
    Around(String, String),
}

impl Name {
    fn pattern(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        match text.split_once('*') {
            Some((start, end)) => Self::Around(start.to_owned(), end.to_owned()),
            None => Self::Exactly(text),
        }
    }

    fn fits(&self, folded: &str) -> bool {
        match self {
            Self::Exactly(name) => name == folded,
            Self::Around(start, end) => folded
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
        }
    }
}

impl Protection {
    /// Leaves out the rules that don't bear on `access`.
    pub fn survey(spec: &WorkspaceSpec, roots: &[&Path], access: Access) -> Self {
        let mut protection = Self::default();
        let home = follow(&spec.home, LastLink::Follow);
        protection.links = home.links;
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
                protection
                    .lifted_paths
                    .push(follow(&path, LastLink::Follow).real);
            }
        }
        let applies = |group: &Group| {
            (access != Access::Read || group.level > Level::NoWrite)
                && !group.name.is_some_and(is_lifted)
        };
        for group in rules::GROUPS.into_iter().filter(|group| applies(group)) {
            for pattern in group
                .patterns()
                .filter(|pattern| group.name.is_none() || !is_lifted(pattern))
            {
                let is_fixed = pattern.starts_with('/');
                if !is_fixed {
                    protection.add(pattern.split('/').map(Name::pattern), group);
                }
                if pattern.contains('*') {
                    continue;
                }
                let found = follow_from(&home.real, pattern.as_ref(), LastLink::Follow);
                if found.missing == 0 {
                    protection.add_linked_entries(&home.real.join(pattern), group);
                }
                let is_named = !is_fixed && found.links.is_empty() && found.missing > 0;
                protection.add_found(found, group, is_named);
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

    /// The files that a store's entries link to, as when dotfiles are kept in a repository.
    fn add_linked_entries(&mut self, path: &Path, group: &'static Group) {
        const MOST_ENTRIES: usize = 200;
        if group.level == Level::Own {
            return;
        }
        let mut folders = vec![path.to_owned()];
        let mut seen = 0;
        while let Some(folder) = folders.pop().filter(|_| seen < MOST_ENTRIES) {
            for entry in folder
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .take(MOST_ENTRIES)
            {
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
        if roots
            .iter()
            .any(|root| root.starts_with(&real) && *root != real)
        {
            self.add(
                folded_parts(&real)
                    .into_iter()
                    .map(Name::Exactly)
                    .chain([Name::pattern("*")]),
                &rules::PATH,
            );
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
            self.add(names.into_iter().map(Name::Exactly), group);
        }
        self.places.push(ProtectedPlace {
            path: followed.real,
            level: group.level,
            group,
        });
        self.links.extend(followed.links);
    }

    fn add(&mut self, names: impl DoubleEndedIterator<Item = Name>, group: &'static Group) {
        let mut names = names.rev();
        let Some(last) = names.next() else { return };
        let rule = Rule {
            above: names.collect(),
            group,
        };
        match last {
            Name::Exactly(name) => self.exact.entry(name).or_default().push(rule),
            Name::Around(..) => self.wild.push((last, rule)),
        }
    }

    pub fn is_lifted(&self, real: &Path, group: &Group) -> bool {
        group.name.is_some()
            && self
                .lifted_paths
                .iter()
                .any(|lifted| real.starts_with(lifted))
    }

    /// The strictest rule that covers a real path, or any folder above it.
    pub fn of(&self, real: &Path) -> Option<&'static Group> {
        let groups = real.ancestors().filter_map(|part| {
            let group = self.naming(part.parent()?, part.file_name()?)?;
            // An entry of a folder on PATH that is not a place does not cover what is below it.
            let covers = part == real || !std::ptr::eq(group, &rules::PATH) || self.is_place(part);
            (covers && !self.is_lifted(real, group)).then_some(group)
        });
        groups.max_by_key(|group| (group.level, group.name.is_none()))
    }

    fn is_place(&self, real: &Path) -> bool {
        let parts = folded_parts(real);
        self.places
            .iter()
            .any(|place| folded_parts(&place.path) == parts)
    }

    /// The strictest rule that ends at this very name, lifted paths aside.
    pub fn naming(&self, folder: &Path, name: &std::ffi::OsStr) -> Option<&'static Group> {
        let name = folded(name);
        let is_template = || {
            name.split('.')
                .any(|part| rules::ENV_TEMPLATES.contains(&part))
        };
        let exact = self.exact.get(&*name).into_iter().flatten();
        let wild = self
            .wild
            .iter()
            .filter(|(last, _)| last.fits(&name))
            .map(|(_, rule)| rule);
        let wild = wild.filter(|rule| !(std::ptr::eq(rule.group, &rules::ENV) && is_template()));
        let holds = |rule: &&Rule| {
            let mut folders = folder.iter().rev();
            rule.above.iter().all(|above| {
                folders
                    .next()
                    .is_some_and(|folder| above.fits(&folded(folder)))
            })
        };
        exact
            .chain(wild)
            .filter(holds)
            .map(|rule| rule.group)
            .max_by_key(|group| (group.level, group.name.is_none()))
    }
}
