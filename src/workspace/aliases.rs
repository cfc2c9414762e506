//! Links with a protected name, such as `.env -> config/dev.conf`. What one leads to is as
//! protected as its name says.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;

use super::{
    LastLink, follow,
    protection::Protection,
    rules::{self, Group},
    secrets,
};
use crate::platform::fs::{self, Kind, Stamp};

#[derive(Default)]
pub struct Aliases {
    roots: Vec<PathBuf>,
    /// By folder.
    known: Mutex<HashMap<PathBuf, Listed>>,
}

type Listed = (Stamp, Arc<[Alias]>);

struct Alias {
    link: PathBuf,
    target: PathBuf,
}

impl Aliases {
    pub fn within(roots: &[&Path]) -> Self {
        Self {
            roots: roots.iter().map(PathBuf::from).collect(),
            known: Mutex::default(),
        }
    }

    /// The rules of the links that lead to `real`, from its own folder or a shared one above.
    pub fn covering(&self, protection: &Protection, real: &Path) -> Vec<&'static Group> {
        let is_shared = |folder: &&Path| self.roots.iter().any(|root| folder.starts_with(root));
        self.covering_from(
            protection,
            real.ancestors().skip(1).take_while(is_shared),
            real,
        )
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
            for Alias { link, target } in &*self.of_folder(protection, folder) {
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
            let _ = fs::open_dir(root).and_then(|dir| {
                fs::list(&dir, |name, kind| {
                    projects.extend((kind == Kind::Folder).then(|| root.join(name)));
                })
            });
        }
        projects
    }

    fn of_folder(&self, protection: &Protection, folder: &Path) -> Arc<[Alias]> {
        let Ok(stamp) = fs::stat(folder).map(|found| Stamp::of(&found)) else {
            return Arc::default();
        };
        if let Some((_, known)) = (self.known.lock().get(folder)).filter(|(then, _)| *then == stamp)
        {
            return Arc::clone(known);
        }
        let has_settled = stamp.has_settled(SystemTime::now());
        let found: Arc<[Alias]> = find(protection, folder).into();
        if has_settled {
            let entry = (stamp, Arc::clone(&found));
            self.known.lock().insert(folder.to_owned(), entry);
        }
        found
    }
}

/// Also those right inside a protected folder, such as `.vscode/tasks.json`.
fn find(protection: &Protection, folder: &Path) -> Vec<Alias> {
    let (mut links, mut inner) = (Vec::new(), Vec::new());
    let _ = fs::open_dir(folder).and_then(|dir| {
        fs::list(&dir, |name, kind| match kind {
            Kind::Link
                if protection.naming(folder, name).is_some()
                    || protection.suspecting(folder, name).is_some() =>
            {
                links.push(folder.join(name));
            }
            Kind::Folder if protection.naming(folder, name).is_some() => {
                inner.push(folder.join(name));
            }
            _ => {}
        })
    });
    for folder in inner {
        let _ = fs::open_dir(&folder).and_then(|dir| {
            fs::list(&dir, |name, kind| {
                links.extend((kind == Kind::Link).then(|| folder.join(name)));
            })
        });
    }
    let alias = |link: PathBuf| {
        let target = follow(&link, LastLink::Follow).real;
        // One that leads to a folder around itself would lock the whole project.
        (!folder.starts_with(&target)).then_some(Alias { link, target })
    };
    links.into_iter().filter_map(alias).collect()
}
