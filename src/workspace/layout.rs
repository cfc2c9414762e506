//! Where the shared folders and the protected places really are, at one moment.

use std::{
    ffi::OsStr,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use cap_std::fs::Metadata;

use super::{
    Access, Fault, Level, ProtectedPlace, WorkspaceSpec, escaped,
    links::{LastLink, follow},
    protection::Protection,
    secrets::{Nearby, Secrets},
    spelling::folded_parts,
};
use crate::{config::expand_home, platform::fs};

/// How long the links to folders and places are taken to lead where they did.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Root {
    /// As the owner wrote it.
    pub named: PathBuf,
    pub real: PathBuf,
    pub read_only: bool,
    links: Vec<PathBuf>,
    absence: Option<Absence>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Absence {
    Missing,
    /// A client could have made the link that it is reached by, to share more with itself.
    Redirected,
}

impl Root {
    fn find(named: &Path, read_only: bool) -> Self {
        let followed = follow(named, LastLink::Follow);
        let absence = (!followed.real.is_dir()).then_some(Absence::Missing);
        Self {
            named: named.to_owned(),
            real: followed.real,
            read_only,
            links: followed.links,
            absence,
        }
    }

    pub fn is_available(&self) -> bool {
        self.absence.is_none()
    }

    pub(super) fn require(&self) -> Result<&Self, Fault> {
        self.absence
            .map_or(Ok(self), |absence| Err(self.unavailable(absence)))
    }

    /// For a folder that has vanished since the survey.
    pub(super) fn gone(&self) -> Fault {
        self.unavailable(Absence::Missing)
    }

    fn unavailable(&self, absence: Absence) -> Fault {
        let why = match absence {
            Absence::Missing => "it is missing or unmounted. Ask the owner to bring it back.",
            Absence::Redirected => {
                "it is reached by a link that a client could change. Ask the owner to share its real path."
            }
        };
        Fault::Unavailable {
            folder: escaped(self.named.as_os_str()).into_owned(),
            why,
        }
    }

    /// Also under another letter case, where the file system takes that for the same folder.
    fn holds(&self, real: &Path) -> bool {
        if self.absence == Some(Absence::Redirected) {
            return false;
        }
        real.starts_with(&self.real) || {
            let top: PathBuf = real.iter().take(self.real.iter().count()).collect();
            let identity = |path| fs::stat(path).ok().map(|found| fs::identity(&found));
            folded_parts(&top) == folded_parts(&self.real) && identity(&top) == identity(&self.real)
        }
    }
}

pub struct Layout {
    /// What this caller may see.
    roots: Vec<Root>,
    whole: Arc<Whole>,
}

/// What holds for every caller.
struct Whole {
    roots: Vec<Root>,
    home: PathBuf,
    protection: Protection,
    secrets: Secrets,
    surveyed: Instant,
    home_changed: Option<SystemTime>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

impl Layout {
    pub(super) fn survey(spec: &WorkspaceSpec) -> Self {
        let home_changed = modified(&spec.home);
        let mut roots: Vec<Root> = spec
            .folders
            .iter()
            .map(|folder| Root::find(&folder.path, folder.read_only))
            .collect();
        let found = roots.clone();
        for root in &mut roots {
            let is_changeable =
                |link: &PathBuf| innermost(&found, link).is_some_and(|around| !around.read_only);
            let adds_nothing = found
                .iter()
                .any(|other| !other.links.iter().any(is_changeable) && other.holds(&root.real))
                && (root.read_only
                    || !found
                        .iter()
                        .any(|other| other.read_only && other.holds(&root.real)));
            if root.links.iter().any(is_changeable) && !adds_nothing {
                root.absence = Some(Absence::Redirected);
            }
        }
        let reals: Vec<&Path> = roots.iter().map(|root| root.real.as_path()).collect();
        let whole = Whole {
            protection: Protection::survey(spec, &reals),
            secrets: Secrets::new(&spec.lifted),
            roots: roots.clone(),
            home: spec.home.clone(),
            surveyed: Instant::now(),
            home_changed,
        };
        Self {
            roots,
            whole: Arc::new(whole),
        }
    }

    pub(super) fn is_current(&self) -> bool {
        let is_back = |root: &Root| root.absence == Some(Absence::Missing) && root.named.is_dir();
        self.whole.surveyed.elapsed() < TRUSTED_FOR
            && modified(&self.whole.home) == self.whole.home_changed
            && !self.roots.iter().any(is_back)
    }

    pub(super) fn narrowed(&self, limit: &[PathBuf]) -> Self {
        let mut roots: Vec<Root> = Vec::new();
        for named in limit {
            let named = self.expand_home(named);
            if let Some(same) = self
                .roots
                .iter()
                .find(|root| root.named == named && !root.is_available())
            {
                roots.push(same.clone());
                continue;
            }
            let mut wanted = Root::find(&named, false);
            if wanted
                .links
                .iter()
                .any(|link| self.is_in_writable_folder(link))
            {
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
                wanted.read_only = around.read_only;
                roots.push(wanted);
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

    pub fn expand_home(&self, path: &Path) -> PathBuf {
        expand_home(path, &self.whole.home)
    }

    /// The protections with a fixed place: edgeward's own, those in the home folder, and `PATH`.
    pub fn protected_places(&self) -> &[ProtectedPlace] {
        &self.whole.protection.places
    }

    /// How a real path is protected, by its names alone, whether it is shared or not.
    pub fn protection(&self, real: &Path) -> Option<Level> {
        self.whole.protection.of(real).map(|group| group.level)
    }

    /// For walks: whether to leave out an entry of a folder that may itself be read.
    pub fn hides(&self, folder: &Path, name: &OsStr) -> bool {
        let protection = &self.whole.protection;
        protection
            .naming(folder, name)
            .is_some_and(|group| group.level > Level::NoWrite)
            && !self.can_read(&folder.join(name))
    }

    /// Whether this caller may read a real path, by its names alone.
    pub fn can_read(&self, real: &Path) -> bool {
        self.permits(real, Access::Read).is_ok()
    }

    /// Whether any client, however its grant is limited, may write a real path.
    pub fn can_write(&self, real: &Path) -> bool {
        self.is_in_writable_folder(real) && self.protection(real).is_none()
    }

    fn is_in_writable_folder(&self, real: &Path) -> bool {
        innermost(&self.whole.roots, real).is_some_and(|root| !root.read_only)
    }

    /// The policy itself, on a real path.
    pub(super) fn permits(&self, real: &Path, access: Access) -> Result<(), Fault> {
        let root = innermost(&self.roots, real)
            .ok_or_else(|| self.outside())?
            .require()?;
        self.unprotected(real, access)?;
        if access != Access::Read && root.read_only {
            return Err(Fault::ReadOnly {
                folder: escaped(root.named.as_os_str()).into_owned(),
            });
        }
        Ok(())
    }

    pub(super) fn unprotected(&self, real: &Path, access: Access) -> Result<(), Fault> {
        match self.whole.protection.of(real) {
            Some(group) if access != Access::Read || group.level > Level::NoWrite => {
                Err(Fault::Protected(group))
            }
            _ => Ok(()),
        }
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
        let Whole {
            secrets,
            protection,
            ..
        } = &*self.whole;
        match secrets.of(protection, real, file, metadata, nearby)? {
            Some(group) if access != Access::Read || group.level > Level::NoWrite => {
                Err(Fault::Protected(group))
            }
            _ => Ok(()),
        }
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
        let protection = &self.whole.protection;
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

/// Where folders nest, the innermost decides. Where two are the same, read-only wins.
fn innermost<'a>(roots: &'a [Root], real: &Path) -> Option<&'a Root> {
    roots
        .iter()
        .filter(|root| root.holds(real))
        .max_by_key(|root| (root.real.iter().count(), root.read_only))
}
