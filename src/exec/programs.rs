//! Finds the program that a command names, never where a client could have put one.

use std::path::{Path, PathBuf};

use edgeward_common::text::printable;

use super::{Context, ExecError};
use crate::{access::policy::Policy, platform::fs, workspace::Layout};

const NOT_FOUND: &str = "is not installed, or not on edgeward's PATH. Folders that clients can \
    write are never searched; the owner can allow a program there by its path.";

/// None if it is missing. A sandbox's plan asks for hundreds, and `canonicalize` takes a system
/// call for each name in each.
pub(super) fn real(path: impl AsRef<Path>) -> Option<PathBuf> {
    let path = path.as_ref();
    if path.is_absolute() && fs::is_surely_real(path) {
        return Some(path.components().collect());
    }
    path.exists().then(|| dunce::canonicalize(path).ok())?
}

/// Whether a file tool or a confined command, of any client, could write this real path.
pub fn is_client_writable(policy: &Policy, real: &Path) -> bool {
    writable(policy, &policy.workspace.layout(), real)
}

fn writable(policy: &Policy, layout: &Layout, real: &Path) -> bool {
    let mut extra = policy
        .config
        .commands
        .write
        .iter()
        .filter_map(|path| self::real(path.expanded(policy.workspace.home())));
    layout.can_write(real)
        || extra.any(|folder| real.starts_with(folder)) && layout.protection(real).is_none()
}

impl Context {
    /// A name with a separator is a path from the working folder. A bare one is looked up.
    pub(super) fn program(&self, name: &str) -> Result<PathBuf, ExecError> {
        let shown = || printable(name, 200);
        if name.contains(std::path::is_separator) {
            let path = self.cwd.join(name);
            return runnable(&path).ok_or_else(|| {
                ExecError::Failed(format!(
                    "`{}` is missing or is not executable. Check the path and `cwd`.",
                    shown()
                ))
            });
        }
        let layout = self.policy.workspace.layout();
        let trusted = |program: &PathBuf| {
            program
                .parent()
                .is_some_and(|folder| self.is_trusted_folder(&layout, folder))
                && real(program).is_some_and(|real| !writable(&self.policy, &layout, &real))
        };
        let mut found = path_folders().filter_map(|folder| runnable(&folder.join(name)));
        found
            .find(trusted)
            .ok_or_else(|| ExecError::Failed(format!("`{}` {NOT_FOUND}", shown())))
    }

    /// The real path of the script that `name` means, if it lies in `folder`.
    pub(super) fn script_in(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let base = if name.contains(std::path::is_separator) {
            &self.cwd
        } else {
            folder
        };
        real(runnable(&base.join(name))?).filter(|real| real.starts_with(folder))
    }

    /// The part of `PATH` that commands get.
    pub(super) fn search_path(&self) -> Vec<PathBuf> {
        let layout = self.policy.workspace.layout();
        path_folders()
            .filter(|folder| self.is_trusted_folder(&layout, folder))
            .collect()
    }

    /// The policy keeps clients out of folders on `PATH`. Yet one inside a shared project may have
    /// been filled before it was put there, so it counts only when all of home is shared.
    fn is_trusted_folder(&self, layout: &Layout, folder: &Path) -> bool {
        let holds_home = |root: &Path| real(self.home()).is_some_and(|home| home.starts_with(root));
        let Some(real) = real(folder) else {
            return false;
        };
        let in_project = layout
            .roots()
            .any(|root| !root.read_only && real.starts_with(&root.real) && !holds_home(&root.real));
        !in_project && !writable(&self.policy, layout, &real.join("program"))
    }
}

fn path_folders() -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .collect::<Vec<_>>()
        .into_iter()
}

/// On Windows this adds the extension.
fn runnable(path: &Path) -> Option<PathBuf> {
    which::which_in(path, None::<&str>, path.parent()?).ok()
}
