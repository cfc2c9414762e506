//! The owner's package caches. A confined command builds from them, and its writes go to a layer of
//! its client's, so that it can't change what the owner's own builds run.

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

/// In the home folder, with the variable that moves each. Where one is missing or can't be written,
/// that points to a folder of the client's own.
const CACHES: [(&str, Option<&str>); 19] = [
    (".npm", Some("npm_config_cache")),
    (".yarn/berry", Some("YARN_GLOBAL_FOLDER")),
    (".bun/install/cache", Some("BUN_INSTALL_CACHE_DIR")),
    (".gradle", Some("GRADLE_USER_HOME")),
    (".nuget/packages", Some("NUGET_PACKAGES")),
    (GO, Some("GOPATH")),
    (".config/go", None),
    (PNPM, None),
    (MAVEN, None),
    (".cache/pip", Some("PIP_CACHE_DIR")),
    (".cache/uv", Some("UV_CACHE_DIR")),
    (".cache/go-build", Some("GOCACHE")),
    (".cache/yarn", Some("YARN_CACHE_FOLDER")),
    (".cache/ccache", Some("CCACHE_DIR")),
    (".cache/pre-commit", Some("PRE_COMMIT_HOME")),
    (".cache/pypoetry", Some("POETRY_CACHE_DIR")),
    (".cache/deno", Some("DENO_DIR")),
    (".cache/node", None),
    (".cache/node-gyp", None),
];
/// Its variable names the folder above, which may also hold the owner's projects.
const GO: &str = "go/pkg";
const PNPM: &str = ".local/share/pnpm/store";
const MAVEN: &str = ".m2";

impl Context {
    pub(super) fn cargo_home(&self) -> PathBuf {
        std::env::var_os("CARGO_HOME").map_or_else(|| self.home().join(".cargo"), PathBuf::from)
    }

    /// Where the owner keeps it.
    fn cache(&self, (usual, variable): (&str, Option<&str>)) -> PathBuf {
        let moved = variable.and_then(std::env::var_os);
        let moved = moved.and_then(|paths| std::env::split_paths(&paths).next());
        match moved.filter(|path| path.is_absolute() && !self.home().starts_with(path)) {
            Some(path) if usual == GO => path.join("pkg"),
            Some(path) => path,
            None => self.home().join(usual),
        }
    }

    /// The real paths of those that exist.
    pub(super) fn package_caches(&self) -> Vec<PathBuf> {
        // Their programs could not make these themselves, and have no variable that moves them.
        let of_cargo = ["registry", "git"].map(|name| self.cargo_home().join(name));
        for folder in &of_cargo {
            let _ = std::fs::create_dir(folder);
        }
        for (cache, manifest) in [(MAVEN, "pom.xml"), (PNPM, "package.json")] {
            let mut folders = self
                .cwd
                .ancestors()
                .take_while(|above| self.layout.can_read(above));
            if !self.home().join(cache).exists()
                && folders.any(|folder| folder.join(manifest).exists())
                && (cache == MAVEN || self.program("pnpm").is_ok())
            {
                let _ = std::fs::create_dir_all(self.home().join(cache));
            }
        }
        let usual = CACHES.into_iter().map(|cache| self.cache(cache));
        let mut caches = self.settled(usual.chain(of_cargo).collect());
        // One that the owner has moved into a shared folder is like the rest of it.
        let is_usual =
            |cache: &Path| cache.starts_with(self.home()) && self.layout.can_read(self.home());
        caches.retain(|cache| cache.is_dir() && (!self.layout.can_read(cache) || is_usual(cache)));
        caches
    }

    /// `own` is a folder that the command can write.
    pub(super) fn cache_variables(&self, rights: Rights, own: &Path) -> Variables {
        let variable = |(usual, variable): (&str, Option<&str>)| {
            let (name, cache) = (variable?, self.cache((usual, variable)));
            // Go builds from modules that it can only read.
            let needs_writing = usual != GO || rights.network;
            let is_usable = cache.exists() && (CAN_MOUNT && !rights.read_only || !needs_writing);
            let is_private = !cache.exists() && cache.starts_with(own);
            let value = match is_usable || is_private {
                true => std::env::var_os(name)?,
                false => own.join(name.to_lowercase()).into(),
            };
            Some((name.into(), value))
        };
        let state = ("XDG_STATE_HOME".into(), own.join("state").into());
        CACHES
            .into_iter()
            .filter_map(variable)
            .chain([state])
            .collect()
    }

    /// `work` is a new folder in [`FOLDER`], for this command alone.
    pub(super) fn overlay(&self, cache: &Path, work: &Path) -> io::Result<Overlay> {
        let name = Digest::of_bytes(cache.as_os_str().as_encoded_bytes()).to_string();
        let (upper, work) = (
            self.client_folder()
                .join(super::client_folders::LAYERS)
                .join(&name),
            work.join(&name),
        );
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
