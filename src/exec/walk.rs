//! Looks through a folder before a default command does, to find what it must not show.

use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;
use edgeward_common::text::printable;

use super::{Context, ExecError};
use crate::{
    platform::fs::{self, Kind},
    workspace::Access,
};

const MAX_ENTRIES: usize = 500_000;

pub struct Entry {
    /// From the folder at which the walk began.
    pub relative: PathBuf,
    pub kind: Kind,
    /// By its name. Such a folder is not entered.
    pub protected: bool,
    pub is_git_object: bool,
}

impl Context {
    /// All below a real path, down to `depth`, in order. Links are not followed.
    pub(super) fn walk(
        &self,
        top: &Path,
        depth: usize,
        wanted: impl Fn(&Path, Kind) -> bool,
    ) -> Result<Vec<Entry>, ExecError> {
        let mut entries = Vec::new();
        let mut waiting = vec![(PathBuf::new(), depth)];
        while let Some((relative, depth)) = waiting.pop() {
            self.check_cancelled()?;
            let Some(depth) = depth.checked_sub(1) else {
                continue;
            };
            let folder: PathBuf = top.components().chain(relative.components()).collect();
            // The command itself reports a folder that can't be read.
            let _ = fs::open_dir(&folder).and_then(|dir| {
                fs::list(&dir, |name, kind| {
                    let protected = self.layout.hides(&folder, name, kind);
                    if !wanted(Path::new(name), kind) {
                        return;
                    }
                    if kind == Kind::Folder && !protected {
                        waiting.push((relative.join(name), depth));
                    }
                    if kind != Kind::Folder || protected {
                        entries.push(Entry {
                            relative: relative.join(name),
                            kind,
                            protected,
                            is_git_object: protected
                                && self.layout.is_in_git_objects(&folder.join(name)),
                        });
                    }
                })
            });
            if entries.len() > MAX_ENTRIES {
                return Err(ExecError::Refused(
                    "The command would read more than 500,000 files. Name a smaller folder, or use `search_content`.".to_owned(),
                ));
            }
        }
        entries.sort_by(|one, other| one.relative.as_os_str().cmp(other.relative.as_os_str()));
        Ok(entries)
    }

    /// Whether a file with an innocent name is a key, or a hard link to a secret.
    pub(super) fn holds_secret(&self, real: &Path) -> bool {
        fs::open_file(real).is_ok_and(|file| {
            !Metadata::from_file(&file).is_ok_and(|found| {
                !found.is_file()
                    || self
                        .layout
                        .permits_content(real, &file, &found, Access::Read)
                        .is_ok()
            })
        })
    }
}

/// Says which paths a command was kept from, if any.
pub fn left_out(paths: &[String]) -> Option<String> {
    const SHOWN: usize = 10;
    let names: Vec<String> = paths
        .iter()
        .take(SHOWN)
        .map(|path| printable(path, 200))
        .collect();
    let more = if paths.len() > SHOWN {
        format!(" and {} more", paths.len() - SHOWN)
    } else {
        String::new()
    };
    (!paths.is_empty()).then(|| {
        format!(
            "Left out, as protected or outside the shared folders: {}{more}.",
            names.join(", ")
        )
    })
}
