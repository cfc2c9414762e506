//! The owner's package caches. A confined command builds from them, and its writes go to a layer in
//! the state folder, so that it can't change what the owner's own builds run.

use std::{
    io,
    path::{Path, PathBuf},
};

use cap_std::fs::Dir;
use edgeward_common::private;

use super::{Context, environment::Variables};
use crate::{
    config::commands::Rights,
    platform::{
        fs,
        sandbox::{CAN_MOUNT, Overlay},
    },
    workspace::journal::Digest,
};

/// In the state folder. All in it can be made again.
pub const FOLDER: &str = "caches";

/// In the home folder. Where one can't be written, its variable points into the temp folder.
const CACHES: [(&str, Option<&str>); 13] = [
    (".npm", Some("npm_config_cache")),
    (".yarn/berry", None),
    (".cache/pip", Some("PIP_CACHE_DIR")),
    (".cache/uv", Some("UV_CACHE_DIR")),
    (".cache/go-build", Some("GOCACHE")),
    ("go/pkg/mod", Some("GOMODCACHE")),
    (".cache/yarn", Some("YARN_CACHE_FOLDER")),
    (".cache/ccache", Some("CCACHE_DIR")),
    (".local/share/pnpm/store", None),
    (".gradle", None),
    (".m2", None),
    (".nuget/packages", None),
    (".bun/install/cache", None),
];

impl Context {
    pub(super) fn cargo_home(&self) -> PathBuf {
        std::env::var_os("CARGO_HOME").map_or_else(|| self.home().join(".cargo"), PathBuf::from)
    }

    /// The real paths of those that exist.
    pub(super) fn package_caches(&self) -> Vec<PathBuf> {
        let of_cargo = ["registry", "git"].map(|name| self.cargo_home().join(name));
        // Cargo could not make these itself, and has no variable that moves them.
        for folder in &of_cargo {
            let _ = std::fs::create_dir(folder);
        }
        let usual = CACHES.iter().map(|(cache, _)| self.home().join(cache));
        self.settled(usual.chain(of_cargo).collect())
    }

    pub(super) fn cache_variables(&self, rights: Rights, temp: &Path) -> Variables {
        let is_usable = |cache: &str, variable: &str| {
            // Go builds from modules that it can only read.
            let needs_writing = variable != "GOMODCACHE" || rights.network;
            self.home().join(cache).exists() && (CAN_MOUNT && !rights.read_only || !needs_writing)
        };
        let variables = CACHES.iter().filter_map(|(cache, variable)| {
            variable.filter(|variable| !is_usable(cache, variable))
        });
        variables
            .map(|name| (name.into(), temp.join(name).into()))
            .collect()
    }

    /// `work` is a new folder in [`FOLDER`], for this command alone.
    pub(super) fn overlay(&self, cache: &Path, work: &Path) -> io::Result<Overlay> {
        let name = Digest::of_bytes(cache.as_os_str().as_encoded_bytes()).to_string();
        let (upper, work) = (self.caches.join("layers").join(&name), work.join(&name));
        private::create_dir(&upper)?;
        private::create_dir(&work)?;
        let _ = drop_outdated(&fs::open_dir(&upper)?, &fs::open_dir(cache)?, 0);
        Ok(Overlay {
            lower: cache.to_owned(),
            upper,
            work,
        })
    }
}

/// An index that a command once fetched must not hide the one that the owner has fetched since.
fn drop_outdated(upper: &Dir, lower: &Dir, depth: usize) -> io::Result<()> {
    const MAX_DEPTH: usize = 8;
    let mut entries = Vec::new();
    fs::list(upper, |name, kind| entries.push((name.to_owned(), kind)))?;
    for (name, kind) in entries {
        let Ok(owners) = lower.symlink_metadata(&name) else {
            continue;
        };
        if kind != fs::Kind::Folder {
            if owners.modified()? > upper.symlink_metadata(&name)?.modified()? {
                let _ = upper.remove_file(name);
            }
        } else if owners.is_dir() && depth < MAX_DEPTH {
            let (upper, lower) = (
                fs::open_dir_in(upper, &name)?,
                fs::open_dir_in(lower, &name)?,
            );
            let _ = drop_outdated(&upper, &lower, depth + 1);
        }
    }
    Ok(())
}
