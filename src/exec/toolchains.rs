//! Where the owner's compilers and runtimes are installed, so that a confined command may read them.

use std::path::{Path, PathBuf};

use super::{Context, environment};

/// Read, in the home folder.
const TOOLCHAINS: &str = ".cargo .rustup .nvm .volta .fnm .bun .deno .pyenv .rbenv .gem .asdf .sdkman .ghcup .opam .dotnet
    .nix-profile .local/bin .local/lib .local/pipx .local/share/pipx .local/share/uv .local/share/mise .local/share/fnm
    .local/share/pnpm .local/share/virtualenvs .virtualenvs .config/mise .tool-versions .python-version miniconda3
    miniforge3 anaconda3 .cache/node .cache/pypoetry .cache/ms-playwright .gitconfig .config/git Library/Python";

/// What an installation keeps beside its `bin`.
const BESIDE_BIN: [&str; 8] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "pyvenv.cfg",
    "etc",
    "ssl/openssl.cnf",
    "ssl/cacert.pem",
];

impl Context {
    pub(super) fn toolchains(&self, program: &Path, mut folders: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = TOOLCHAINS
            .split_whitespace()
            .map(|name| self.home().join(name))
            .collect();
        paths.extend(
            environment::inherited(environment::TOOLCHAINS)
                .into_iter()
                .map(|(_, folder)| PathBuf::from(folder)),
        );
        // A program that a client can place or link says nothing about what else may be read.
        if let Some(real) = self.settled(vec![program.to_owned()]).pop() {
            folders.extend(
                real.parent()
                    .filter(|folder| folder.ends_with("bin"))
                    .map(Path::to_owned),
            );
            paths.push(real);
        }
        for folder in folders {
            match folder.parent() {
                Some(prefix) if folder.ends_with("bin") => {
                    paths.extend(BESIDE_BIN.map(|name| prefix.join(name)))
                }
                Some(manager) if folder.ends_with("shims") => paths.push(manager.to_owned()),
                _ => {}
            }
            paths.push(folder);
        }
        paths.retain(|path| !self.home().starts_with(path));
        paths
    }
}
