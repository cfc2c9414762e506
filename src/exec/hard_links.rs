//! Packages that pnpm, uv or bun have hard-linked from the owner's store. A write in place would
//! change the store, and so every project. They are read-only to a command, unless it installs:
//! then the project first gets copies of its own.

use std::{
    collections::HashSet,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Dir;
use edgeward_common::secret::random_letters;
use rayon::prelude::*;

use crate::{
    platform::{fs, sandbox::Plan},
    workspace::Inventory,
};

const INSTALLERS: &str = "npm pnpm yarn bun pip pip3 uv poetry pdm node_modules .venv venv";
const VERBS: &str =
    "install i ci add remove rm uninstall update up upgrade sync rebuild dedupe prune link";
const MAX_DEPTH: usize = 64;

/// A wrong guess costs only a copy, or a command that finds the packages read-only.
fn installs(argv: &[String]) -> bool {
    let is_apart = |c: char| c.is_whitespace() || "/;&|()'\"".contains(c);
    let words = Vec::from_iter(argv.iter().flat_map(|text| text.split(is_apart)));
    let has = |list: &str| list.split(' ').any(|word| words.contains(&word));
    // `uv run` installs what is missing.
    has(INSTALLERS) && has(VERBS) || has("uv") && has("run")
}

/// Blocks. A command with the machine's network is taken for an installer.
pub(super) fn guard(found: &Inventory, argv: &[String], has_network: bool, plan: &mut Plan) {
    let protected = HashSet::from_iter(found.protected.iter().map(|one| &*one.path));
    let may_copy = has_network || installs(argv);
    let must_freeze = |package: &&PathBuf| {
        let is_listed =
            |listed: &PathBuf| listed == *package || Some(&**listed) == package.parent();
        let copy = || unlink_below(&fs::open_dir(package)?, package, &protected, 0);
        plan.write.iter().any(|folder| package.starts_with(folder))
            && !plan.write.iter().any(is_listed)
            && !(may_copy && copy().is_ok())
    };
    let frozen = Vec::from_iter(found.hard_linked.iter().filter(must_freeze).cloned());
    plan.frozen.extend(frozen);
}

/// A secret is known by its inode, so one that is `protected` stays as it is.
fn unlink_below(
    dir: &Dir,
    path: &Path,
    protected: &HashSet<&Path>,
    depth: usize,
) -> io::Result<()> {
    let mut entries = Vec::new();
    fs::list(dir, |name, kind| entries.push((name.to_owned(), kind)))?;
    entries.into_par_iter().try_for_each(|(name, kind)| {
        let path = path.join(&name);
        match kind {
            fs::Kind::Folder if depth >= MAX_DEPTH => Err(io::ErrorKind::InvalidData.into()),
            fs::Kind::Folder => {
                unlink_below(&fs::open_dir_in(dir, &name)?, &path, protected, depth + 1)
            }
            fs::Kind::File
                if !protected.contains(&*path) && dir.symlink_metadata(&name)?.nlink() > 1 =>
            {
                replace_by_copy(dir, &name)
            }
            _ => Ok(()),
        }
    })
}

fn replace_by_copy(dir: &Dir, name: &OsStr) -> io::Result<()> {
    let temporary = format!(".edgeward-{}.tmp", random_letters(8));
    let mut linked = fs::open_file_in(dir, name)?;
    let mut copy = fs::create_in(dir, temporary.as_ref(), true)?;
    // On Linux this shares the blocks, where the file system can.
    let replaced = io::copy(&mut linked, &mut copy)
        .and_then(|_| fs::Attributes::of(&linked)?.apply(&copy))
        .and_then(|()| fs::rename((dir, temporary.as_ref()), (dir, name)));
    replaced.inspect_err(|_| drop(dir.remove_file(&temporary)))
}
