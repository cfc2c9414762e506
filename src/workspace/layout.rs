//! Where the shared folders and the protected places really are, at one moment.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::{Duration, Instant, SystemTime},
};

use cap_std::fs::Metadata;

use super::{
    Access, Fault, Level, ProtectedPlace, WorkspaceSpec, content, escaped,
    protection::Protection,
    root::{Absence, Root, innermost},
    rules::{self, Group},
    secrets::{self, Nearby},
    spelling::{folded, folded_parts},
};
use crate::{config::expand_home, platform::fs::Kind};

/// How long the links to folders and places are taken to lead where they did.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// Finds the rule that covers a real path.
pub(super) type Rule = fn(&Protection, &Path) -> Option<&'static Group>;

pub struct Layout {
    /// What this caller may see.
    roots: Vec<Root>,
    whole: Arc<Whole>,
}

/// What holds for every caller.
struct Whole {
    roots: Vec<Root>,
    spec: Arc<WorkspaceSpec>,
    /// Each is surveyed when first needed. Most calls only read, which takes far fewer rules.
    reading: OnceLock<Protection>,
    writing: OnceLock<Protection>,
    surveyed: Instant,
    home_changed: Option<SystemTime>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

impl Layout {
    pub(super) fn survey(spec: &Arc<WorkspaceSpec>) -> Self {
        let home_changed = modified(&spec.home);
        let roots = Root::find_all(spec);
        let whole = Whole {
            roots: roots.clone(),
            spec: Arc::clone(spec),
            reading: OnceLock::new(),
            writing: OnceLock::new(),
            surveyed: Instant::now(),
            home_changed,
        };
        Self {
            roots,
            whole: Arc::new(whole),
        }
    }

    /// The rules that bear on `access`.
    pub(super) fn rules(&self, access: Access) -> &Protection {
        let whole = &*self.whole;
        let kept = match access {
            Access::Read => &whole.reading,
            Access::Write | Access::Rename => &whole.writing,
        };
        kept.get_or_init(|| {
            let roots: Vec<&Path> = whole.roots.iter().map(|root| &*root.real).collect();
            Protection::survey(&whole.spec, &roots, access)
        })
    }

    pub(super) fn is_current(&self) -> bool {
        self.whole.surveyed.elapsed() < TRUSTED_FOR
            && modified(&self.whole.spec.home) == self.whole.home_changed
            && !self.roots.iter().any(Root::is_outdated)
    }

    pub(super) fn narrowed(&self, limit: &[PathBuf]) -> Self {
        let mut roots: Vec<Root> = Vec::new();
        for named in limit {
            let named = self.expand_home(named);
            let is_absent = |root: &&Root| root.named == named && !root.is_available();
            if let Some(same) = self.roots.iter().find(is_absent) {
                roots.push(same.clone());
                continue;
            }
            let wanted = Root::find(&named, false);
            let is_changeable = |link: &PathBuf| self.is_in_writable_folder(link);
            if wanted.links.iter().any(is_changeable) {
                roots.push(Root {
                    absence: Some(Absence::Redirected),
                    ..wanted
                });
                continue;
            }
            let inside = self
                .roots
                .iter()
                .filter(|root| root.real != wanted.real && wanted.holds(&root.real));
            let inside: Vec<Root> = inside.cloned().collect();
            if let Some(around) = innermost(&self.roots, &wanted.real) {
                roots.push(wanted.inside(around));
            }
            roots.extend(inside);
        }
        let mut seen = std::collections::HashSet::new();
        roots.retain(|root| seen.insert((root.real.clone(), root.is_available())));
        Self {
            roots,
            whole: Arc::clone(&self.whole),
        }
    }

    /// The shared folders that can be used now. One may lie inside another.
    pub fn roots(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().filter(|root| root.is_available())
    }

    pub(super) fn all_roots(&self) -> &[Root] {
        &self.roots
    }

    pub(super) fn journal_bytes(&self) -> u64 {
        self.whole.spec.journal_bytes
    }

    pub fn expand_home(&self, path: &Path) -> PathBuf {
        expand_home(path, &self.whole.spec.home)
    }

    /// The protections with a fixed place: edgeward's own, those in the home folder, and `PATH`.
    pub fn protected_places(&self) -> &[ProtectedPlace] {
        &self.rules(Access::Write).places
    }

    /// How a real path is protected, whatever it holds, and whether it is shared or not.
    pub fn protection(&self, real: &Path) -> Option<Level> {
        let protection = self.rules(Access::Write);
        let group = protection
            .of(real)
            .or_else(|| protection.of_names_or_run(real, &protection.places_run_around(real)));
        group.map(|group| group.level)
    }

    /// Whether a file of this name is, or by its content could be, a secret.
    pub fn may_be_secret(&self, real: &Path) -> bool {
        self.was_secret(real, || None)
    }

    /// Whether a file in git's history is a secret. `versions` gives its contents, or `None` if
    /// they can't be had, and is called only if the name is ambiguous.
    pub fn was_secret(&self, real: &Path, versions: impl FnOnce() -> Option<Vec<String>>) -> bool {
        let protection = self.rules(Access::Read);
        let suspected = protection.suspecting_path(real);
        let is_confirmed = |group| {
            let is_secret = |version: &String| content::confirms(group, real, version.as_bytes());
            !protection.is_lifted(real, group)
                && versions().is_none_or(|versions| versions.iter().any(is_secret))
        };
        protection.of(real).is_some() || suspected.is_some_and(is_confirmed)
    }

    /// For the names that leave no doubt. It is quick enough for every object in a history.
    pub fn is_secret_by_name(&self, real: &Path) -> bool {
        self.rules(Access::Read).of_names(real).is_some()
    }

    /// Whether it takes a file's content to tell.
    pub fn is_ambiguous(&self, real: &Path) -> bool {
        self.rules(Access::Read).suspecting_path(real).is_some()
    }

    /// For the many paths of one work tree, folder by folder: false for one that no rule names,
    /// and that git does not run.
    pub fn sieve(&self, top: &Path) -> impl FnMut(&Path) -> bool + use<'_> {
        let rules = self.rules(Access::Write);
        let run = rules.places_run_around(top);
        let names = run.iter().filter_map(|place| place.file_name());
        let names = Vec::from_iter(names.map(|name| folded(name).into_owned()));
        let mut last = (PathBuf::new(), true);
        move |real| {
            let Some((folder, name)) = real.parent().zip(real.file_name()) else {
                return true;
            };
            if folder.as_os_str() != last.0.as_os_str() {
                let is_protected = rules.of_names_or_run(folder, &run).is_some();
                last = (folder.to_owned(), is_protected);
            }
            last.1
                || rules.naming(folder, name).is_some()
                || rules.suspecting(folder, name).is_some()
                || names.iter().any(|run| *run == folded(name))
        }
    }

    pub fn is_in_git_objects(&self, real: &Path) -> bool {
        let group = self.rules(Access::Read).of_names(real);
        group.is_some_and(|group| group.is(&rules::GIT_OBJECTS))
    }

    /// For walks: whether to leave out an entry of a folder that may itself be read.
    pub fn hides(&self, folder: &Path, name: &OsStr, kind: Kind) -> bool {
        let protection = self.rules(Access::Read);
        let path = || folder.join(name);
        self.hides_by_name(folder, name)
            || match kind {
                Kind::Folder => protection.marking(&path()).is_some(),
                _ => {
                    protection.suspecting(folder, name).is_some()
                        && self.leads_to_no_secret(&path(), &path()).is_err()
                }
            }
    }

    /// Enough for a folder that a walk goes on to list, if it looks for the marker there.
    pub fn hides_by_name(&self, folder: &Path, name: &OsStr) -> bool {
        self.rules(Access::Read).naming(folder, name).is_some()
            && !self.can_read(&folder.join(name))
    }

    /// Judges the file at `real` by its content, if `named` is an ambiguous name for it.
    pub(super) fn leads_to_no_secret(&self, named: &Path, real: &Path) -> Result<(), Fault> {
        let protection = self.rules(Access::Read);
        refuse(secrets::confirmed_at(protection, named, real))
    }

    /// Whether this caller may read a real path, by its names alone.
    pub fn can_read(&self, real: &Path) -> bool {
        self.permits(real, Access::Read).is_ok()
    }

    /// Whether any client, however its grant is limited, may write a real path, if only with approval.
    pub fn can_write(&self, real: &Path) -> bool {
        self.is_in_writable_folder(real) && self.unprotected(real, Access::Write).is_ok()
    }

    pub fn is_in_writable_folder(&self, real: &Path) -> bool {
        innermost(&self.whole.roots, real).is_some_and(|root| !root.read_only)
    }

    /// The policy itself, on a real path.
    pub(super) fn permits(&self, real: &Path, access: Access) -> Result<(), Fault> {
        self.permits_by(Protection::of, real, access)
    }

    pub(super) fn permits_by(&self, rule: Rule, real: &Path, access: Access) -> Result<(), Fault> {
        let root = innermost(&self.roots, real)
            .ok_or_else(|| self.outside())?
            .require()?;
        refuse(rule(self.rules(access), real))?;
        if access != Access::Read && root.read_only {
            return Err(Fault::ReadOnly {
                folder: escaped(root.named.as_os_str()).into_owned(),
            });
        }
        Ok(())
    }

    pub(super) fn unprotected(&self, real: &Path, access: Access) -> Result<(), Fault> {
        refuse(self.rules(access).of(real))
    }

    /// The policy on what an open file holds, and on its other names.
    pub fn permits_content(
        &self,
        real: &Path,
        file: &File,
        metadata: &Metadata,
        access: Access,
    ) -> Result<(), Fault> {
        self.permits_content_near(&Nearby::of(real), real, file, metadata, access)
    }

    /// For the many files of one tree, which have the same folders above them.
    pub(super) fn permits_content_near(
        &self,
        nearby: &Nearby,
        real: &Path,
        file: &File,
        metadata: &Metadata,
        access: Access,
    ) -> Result<(), Fault> {
        refuse(secrets::covering(
            self.rules(access),
            real,
            file,
            metadata,
            nearby,
        )?)
    }

    /// The shared folders, and those that this caller is limited to.
    fn every_root(&self) -> impl Iterator<Item = &Root> {
        self.whole.roots.iter().chain(&self.roots)
    }

    /// A shared folder that has vanished is not made anew: a drive may belong there.
    pub(super) fn may_make(&self, folder: &Path) -> Result<(), Fault> {
        self.every_root()
            .find(|root| root.real.starts_with(folder))
            .map_or(Ok(()), |root| Err(root.gone()))
    }

    /// Moving something to or from such a path would move a shared folder or a protected place.
    pub(super) fn anchors_nothing(&self, real: &Path) -> Result<(), Fault> {
        let protection = self.rules(Access::Rename);
        let roots = self
            .every_root()
            .flat_map(|root| root.links.iter().chain([&root.real]));
        let mut anchored = roots
            .chain(&protection.links)
            .chain(protection.places.iter().map(|place| &place.path));
        let parts = folded_parts(real);
        match anchored.find(|anchored| folded_parts(anchored).starts_with(&parts)) {
            Some(anchored) => Err(Fault::Anchors(escaped(anchored.as_os_str()).into_owned())),
            None => Ok(()),
        }
    }

    pub(super) fn outside(&self) -> Fault {
        let names: Vec<_> = self
            .roots
            .iter()
            .map(|root| escaped(root.named.as_os_str()))
            .collect();
        Fault::Outside {
            shared: if names.is_empty() {
                "none".to_owned()
            } else {
                names.join(", ")
            },
        }
    }

    /// A real path as a tool takes it back: from the first folder if it lies there, else in full.
    pub fn shown(&self, real: &Path) -> String {
        let first = self.roots.first().filter(|root| root.is_available());
        match first
            .and_then(|root| real.strip_prefix(&root.real).ok())
            .map(|rest| escaped(rest.as_os_str()))
        {
            Some(rest) if rest.starts_with(['~', '$', '[']) || rest.starts_with("file:") => {
                format!("./{rest}")
            }
            Some(rest) if !rest.is_empty() => rest.into_owned(),
            _ => escaped(real.as_os_str()).into_owned(),
        }
    }
}

/// What only asks passes here. The journal asks, once it is known what would be written.
fn refuse(covering: Option<&'static Group>) -> Result<(), Fault> {
    covering
        .filter(|group| group.level > Level::Ask)
        .map_or(Ok(()), |group| Err(Fault::Protected(group)))
}
