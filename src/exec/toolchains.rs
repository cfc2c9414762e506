//! Where the owner's compilers and runtimes are installed, so that a confined command may read them.
//!
//! `PATH` tells: each folder on it, where the links in those lead, and what is installed around them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;

use super::{Context, environment, is_client_writable};
use crate::{
    platform::fs::{self, Stamp},
    workspace::{LastLink, follow},
};

/// In the home folder: version managers, and settings that `PATH` does not lead to.
const TOOLCHAINS: &str = ".cargo .rustup .nvm .volta .fnm .bun .deno .pyenv .rbenv .gem .asdf .sdkman .ghcup .opam .dotnet
    .nix-profile .local/bin .local/lib .local/pipx .local/share/pipx .local/share/uv .local/share/mise .local/share/fnm
    .local/share/pnpm .local/share/virtualenvs .virtualenvs .config/mise .tool-versions .python-version miniconda3
    miniforge3 anaconda3 .cache/ms-playwright .gitconfig .config/git .jdks sdk Library/Python";

/// What programs need of a folder that also holds other things.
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
/// Their links lead to the system's own programs, or through `/etc/alternatives`.
const SYSTEM_FOLDERS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];

/// A program on `PATH` that is a link.
struct Linked {
    real: PathBuf,
    /// The real path of each link on the way.
    links: Vec<PathBuf>,
}

impl Context {
    /// As programs will spell them.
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
        let mut programs = self.settled(vec![program.to_owned()]);
        let is_planted = |link: &PathBuf| is_client_writable(&self.policy, link);
        for folder in &folders {
            for Linked { real, links } in &*linked_programs(folder) {
                if !programs.contains(real) && !links.iter().skip(1).any(is_planted) {
                    programs.push(real.clone());
                }
            }
        }
        for folder in programs.iter().filter_map(|program| program.parent()) {
            // A script from npm needs its package, and the others beside that.
            let packages = folder
                .ancestors()
                .filter(|above| above.ends_with("node_modules"));
            paths.extend(packages.last().map(Path::to_owned));
            if folder.ends_with("bin") || self.is_installation(folder) {
                folders.push(folder.to_owned());
            }
        }
        folders.sort();
        folders.dedup();
        paths.extend(programs);
        for folder in folders {
            match folder.parent() {
                Some(prefix) if folder.ends_with("bin") && self.is_installation(prefix) => {
                    paths.push(prefix.to_owned());
                }
                Some(prefix) if folder.ends_with("bin") => {
                    paths.extend(BESIDE_BIN.map(|name| prefix.join(name)))
                }
                Some(manager) if folder.ends_with("shims") => paths.push(manager.to_owned()),
                _ => {}
            }
            paths.push(folder);
        }
        // The system's are read anyway.
        paths.retain(|path| !self.home().starts_with(path) && !path.starts_with("/usr"));
        paths
    }

    /// Whether the folder around a program or its `bin` is a program's own, as an unpacked Go or JDK is, and is
    /// neither one of the owner's projects nor `~/.local`.
    fn is_installation(&self, prefix: &Path) -> bool {
        let has = |name: &&str| prefix.join(name).exists();
        !self.home().join(".local").starts_with(prefix)
            && ["lib", "libexec", "pkg/tool"].iter().any(has)
            && ![".git", ".hg", ".env"].iter().any(has)
    }
}

/// Read again only when the folder has changed.
fn linked_programs(folder: &Path) -> Arc<[Linked]> {
    type Known = BTreeMap<PathBuf, (Stamp, Arc<[Linked]>)>;
    static KNOWN: Mutex<Known> = Mutex::new(BTreeMap::new());
    let is_system = SYSTEM_FOLDERS.iter().any(|system| folder == *system);
    let real = follow(folder, LastLink::Follow).real;
    let Some(stamp) = (fs::stat(&real).ok().filter(|_| !is_system)).map(|found| Stamp::of(&found))
    else {
        return Arc::default();
    };
    if let Some((_, linked)) = KNOWN.lock().get(folder).filter(|(seen, _)| *seen == stamp) {
        return Arc::clone(linked);
    }
    let has_settled = stamp.has_settled(SystemTime::now());
    let entries = real.read_dir().into_iter().flatten().flatten();
    let linked: Arc<[Linked]> = entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| follow(&entry.path(), LastLink::Follow))
        .filter(|found| found.real.parent() != Some(&real) && found.real.is_file())
        .map(|found| Linked {
            real: found.real,
            links: found.links,
        })
        .collect();
    if has_settled {
        (KNOWN.lock()).insert(folder.to_owned(), (stamp, Arc::clone(&linked)));
    }
    linked
}
