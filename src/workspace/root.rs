//! A shared folder: where it really is, and whether it can be used.

use std::path::{Path, PathBuf};

use super::{
    Fault, Mounts, WorkspaceSpec, escaped,
    links::{LastLink, follow},
    spelling::folded_parts,
};
use crate::platform::fs;

#[derive(Clone, Debug)]
pub struct Root {
    /// As the owner wrote it.
    pub named: PathBuf,
    pub real: PathBuf,
    pub read_only: bool,
    pub(super) links: Vec<PathBuf>,
    pub(super) absence: Option<Absence>,
    /// The mount point of the drive that it lies on, if that can be taken away.
    pub(super) mount: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absence {
    Missing,
    /// The folder is there, but the drive that was mounted on or above it is not.
    Unmounted,
    /// A client could have made the link that it is reached by, to share more with itself.
    Redirected,
}

impl Absence {
    pub(super) fn fault(self, folder: &Path) -> Fault {
        let why = match self {
            Self::Missing => "it is missing or unmounted. Ask the owner to bring it back.",
            Self::Unmounted => {
                "its drive is not mounted. Ask the owner to mount it, or to run `edgeward folders forget-mount DIR` if it is an ordinary folder now."
            }
            Self::Redirected => {
                "it is reached by a symlink that a client could change. Ask the owner to share its real path."
            }
        };
        Fault::Unavailable {
            folder: escaped(folder.as_os_str()).into_owned(),
            why,
        }
    }
}

impl Root {
    pub(super) fn find_all(spec: &WorkspaceSpec) -> Vec<Self> {
        let mounts = Mounts {
            state_dir: &spec.state_dir,
        };
        let mut roots: Vec<Root> = (spec.folders.iter())
            .map(|folder| Root::find(&folder.path, folder.read_only).on_its_drive(&mounts))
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
        roots
    }

    pub(super) fn find(named: &Path, read_only: bool) -> Self {
        let followed = follow(named, LastLink::Follow);
        let absence = (!followed.real.is_dir()).then_some(Absence::Missing);
        Self {
            named: named.to_owned(),
            real: followed.real,
            read_only,
            links: followed.links,
            absence,
            mount: None,
        }
    }

    fn on_its_drive(mut self, mounts: &Mounts) -> Self {
        if self.is_available() {
            self.mount = mounts.needed_by(&self.real);
            self.absence = self.lacks_its_drive().then_some(Absence::Unmounted);
        }
        self
    }

    fn lacks_its_drive(&self) -> bool {
        (self.mount.as_deref()).is_some_and(|mount| !fs::is_mount_point(mount))
    }

    /// Whether it has come back since the survey, or its drive has come or gone.
    pub(super) fn is_outdated(&self) -> bool {
        match self.absence {
            None => self.lacks_its_drive(),
            Some(Absence::Missing) => self.named.is_dir(),
            Some(Absence::Unmounted) => !self.lacks_its_drive(),
            Some(Absence::Redirected) => false,
        }
    }

    /// Takes on the terms of the shared folder that it lies in.
    pub(super) fn inside(self, around: &Self) -> Self {
        Self {
            read_only: around.read_only,
            absence: around.absence.or(self.absence),
            ..self
        }
    }

    pub fn is_available(&self) -> bool {
        self.absence.is_none()
    }

    pub(super) fn require(&self) -> Result<&Self, Fault> {
        self.absence
            .map_or(Ok(self), |absence| Err(absence.fault(&self.named)))
    }

    /// For a folder that has vanished since the survey.
    pub(super) fn gone(&self) -> Fault {
        Absence::Missing.fault(&self.named)
    }

    /// Also under another letter case, where the file system takes that for the same folder.
    pub(super) fn holds(&self, real: &Path) -> bool {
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

/// Where folders nest, the innermost decides. Where two are the same, read-only wins.
pub(super) fn innermost<'a>(roots: &'a [Root], real: &Path) -> Option<&'a Root> {
    roots
        .iter()
        .filter(|root| root.holds(real))
        .max_by_key(|root| (root.real.iter().count(), root.read_only))
}
