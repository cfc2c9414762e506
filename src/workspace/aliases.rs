//! Links with a protected name, such as `.env -> config/dev.conf`. What one leads to is as
//! protected as its name says.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use parking_lot::RwLock;

use super::{
    LastLink, follow,
    listing::{FolderCache, for_each_name},
    protection::Protection,
    rules::{self, Group},
    secrets,
};
use crate::platform::fs::Kind;

/// By target, the folders in which a walk has seen a link to it that has a secret's name. It says
/// only where to look, so it holds for every workspace, and an old entry does no harm.
static SEEN: RwLock<BTreeMap<PathBuf, BTreeSet<PathBuf>>> = RwLock::new(BTreeMap::new());

/// No search upwards from the target finds a link such as `app/.env -> ../config/prod`.
pub fn remember(link: &Path, target: &Path) {
    if let Some(folder) = link.parent().filter(|folder| !target.starts_with(folder)) {
        let mut seen = SEEN.write();
        let folders = seen.entry(target.to_owned()).or_default();
        folders.insert(folder.to_owned());
    }
}

fn seen_to_lead_to(real: &Path) -> Vec<PathBuf> {
    let seen = SEEN.read();
    let folders = real.ancestors().filter_map(|target| seen.get(target));
    folders.flatten().cloned().collect()
}

#[derive(Default)]
pub struct Aliases {
    roots: Vec<PathBuf>,
    known: FolderCache<Vec<Alias>>,
}

struct Alias {
    link: PathBuf,
    target: PathBuf,
}

impl Aliases {
    pub fn within(roots: &[&Path]) -> Self {
        Self {
            roots: roots.iter().map(PathBuf::from).collect(),
            known: FolderCache::default(),
        }
    }

    /// The rules of the links that lead to `real`, from its own folder, a shared one above, or one
    /// in which a walk has seen them.
    pub fn covering(&self, protection: &Protection, real: &Path) -> Vec<&'static Group> {
        let is_shared = |folder: &&Path| self.roots.iter().any(|root| folder.starts_with(root));
        let folders = real.ancestors().skip(1).take_while(is_shared);
        let elsewhere = seen_to_lead_to(real);
        let elsewhere = elsewhere.iter().map(PathBuf::as_path).filter(is_shared);
        self.covering_from(protection, folders.chain(elsewhere), real)
    }

    /// The same for the links in `folders`.
    pub fn covering_from<'a>(
        &self,
        protection: &Protection,
        folders: impl Iterator<Item = &'a Path>,
        real: &Path,
    ) -> Vec<&'static Group> {
        let mut groups = Vec::new();
        for folder in folders.filter(|folder| !rules::is_among_dependencies(folder)) {
            let aliases = self.known.get_or_find(folder, || find(protection, folder));
            for Alias { link, target } in &*aliases {
                if real.starts_with(target) {
                    groups.extend(secrets::confirmed_at(protection, link, target));
                    groups.extend(protection.of_names(link));
                }
            }
        }
        groups.retain(|group| !group.is(&rules::PATH) && !protection.is_lifted(real, group));
        groups
    }

    /// The shared folders and those right inside them, whose settings may lead anywhere.
    pub fn projects(&self) -> Vec<PathBuf> {
        let mut projects = self.roots.clone();
        for root in &self.roots {
            for_each_name(root, |name, kind| {
                projects.extend((kind == Kind::Folder).then(|| root.join(name)));
            });
        }
        projects
    }
}

/// Also those right inside a protected folder, such as `.vscode/tasks.json`.
fn find(protection: &Protection, folder: &Path) -> Vec<Alias> {
    let (mut links, mut inner) = (Vec::new(), Vec::new());
    for_each_name(folder, |name, kind| {
        let is_named = || protection.naming(folder, name).is_some();
        match kind {
            Kind::Link if is_named() || protection.suspecting(folder, name).is_some() => {
                links.push(folder.join(name));
            }
            Kind::Folder if name.len() == 2 && folder.ends_with(".git/objects") => {}
            Kind::Folder if is_named() => inner.push(folder.join(name)),
            _ => {}
        }
    });
    for folder in inner {
        for_each_name(&folder, |name, kind| {
            links.extend((kind == Kind::Link).then(|| folder.join(name)));
        });
    }
    let alias = |link: PathBuf| {
        let target = follow(&link, LastLink::Follow).real;
        // One that leads to a folder around itself would lock the whole project.
        (!folder.starts_with(&target)).then_some(Alias { link, target })
    };
    links.into_iter().filter_map(alias).collect()
}
