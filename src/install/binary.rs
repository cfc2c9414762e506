//! edgeward's own binary: where it is, how it came there, and putting another in its place.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::Context;
use edgeward_common::private;

/// Ask before the binary is replaced: afterwards the system names a deleted file.
pub fn own_path() -> anyhow::Result<PathBuf> {
    std::env::current_exe()
        .and_then(dunce::canonicalize)
        .context("can't tell where edgeward's binary is")
}

pub fn check_replaceable(program: &Path) -> anyhow::Result<()> {
    let folder = program.parent().unwrap_or(program);
    tempfile::NamedTempFile::new_in(folder)
        .map(drop)
        .map_err(|error| io::Error::from(error.kind()))
        .with_context(|| {
            format!(
                "can't change {}; run this as the owner of that folder, or use the package manager that installed it",
                program.display()
            )
        })
}

/// Puts a copy of a program at `to`, in one durable step. On Windows `to` must not be running.
pub fn copy(from: &Path, to: &Path) -> anyhow::Result<()> {
    private::replace_with(to, |partial| {
        io::copy(&mut File::open(from)?, &mut partial.as_file())?;
        private::set_mode(partial.path(), 0o755)
    })
    .with_context(|| format!("can't write {}", to.display()))
}

/// Like [`copy`], onto the binary of this very process, which Windows lets be moved but not replaced.
pub fn replace_own(from: &Path, own: &Path) -> anyhow::Result<()> {
    if cfg!(windows) {
        self_replace::self_replace(from).with_context(|| format!("can't replace {}", own.display()))
    } else {
        copy(from, own)
    }
}

pub fn have_same_bytes(one: &Path, other: &Path) -> bool {
    one == other
        || matches!((std::fs::read(one), std::fs::read(other)), (Ok(one), Ok(other)) if one == other)
}

/// How the binary was installed and how to update it that way, as sentences.
pub fn how_to_update(program: &Path) -> String {
    let shown = program.display();
    let root = program.parent().and_then(Path::parent).unwrap_or(program);
    let way = match cargo_source(root).as_ref().and_then(|from| from.split_once('+')) {
        Some(("git", url)) => {
            let url = url.split(['?', '#']).next().unwrap_or(url);
            format!("was installed by cargo from {url}. Update it with `cargo install --locked --force --git {url} edgeward`")
        }
        Some(("path", folder)) => {
            let path = url::Url::parse(folder).ok().and_then(|url| url.to_file_path().ok());
            let folder = path.map_or(folder.to_owned(), |path| path.display().to_string());
            format!("was installed by cargo from {folder}. Get the newer source there, and run `cargo install --locked --path .` in it")
        }
        Some(_) => "was installed by cargo from a registry. Update it with `cargo install --locked edgeward`".to_owned(),
        None if root.join("CACHEDIR.TAG").exists() => {
            "was built in a checkout. Get the newer source, and build it again".to_owned()
        }
        None => "was copied there, or came in a package. Replace it the same way".to_owned(),
    };
    format!("{shown} {way}. Then restart edgeward; for a service, `edgeward service restart`.")
}

/// From cargo's record of what it installed under `root`, such as `git+URL#COMMIT`.
fn cargo_source(root: &Path) -> Option<String> {
    let record = std::fs::read(root.join(".crates2.json")).ok()?;
    let record: serde_json::Value = serde_json::from_slice(&record).ok()?;
    record["installs"].as_object()?.keys().find_map(|package| {
        let (_, source) = package.strip_prefix("edgeward ")?.split_once(" (")?;
        Some(source.strip_suffix(')')?.to_owned())
    })
}
