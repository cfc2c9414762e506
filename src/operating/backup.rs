//! `backup`: all that another machine needs to take this one's place, in one private file.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde::Serialize;

use super::{
    archive::Writer,
    launch::Given,
    layout::{self, EDGE_SECRET, JOURNAL_LOCK, PORTABLE},
    saved_config, store_file,
};
use crate::{
    config::{Places, file::through_link},
    platform::private,
    store,
};

#[derive(Serialize)]
pub struct Backup {
    pub file: PathBuf,
    pub bytes: u64,
    pub notes: Vec<String>,
}

/// `launched` are the folders that the environment shares.
pub fn write(
    places: &Places,
    file: &Path,
    overwrite: bool,
    launched: &[PathBuf],
) -> anyhow::Result<Backup> {
    let state_dir = &places.state_dir;
    ensure!(
        state_dir.join(store::FILE_NAME).exists(),
        "there is nothing to back up in {}; check EDGEWARD_HOME",
        state_dir.display()
    );
    let folder = check_destination(places, file, overwrite, launched)?;
    let config = saved_config(places)?;
    let mut notes = Vec::new();
    let given = Given::to_last_launch(state_dir, &config);
    if given.edge.is_some() || !given.roots.is_empty() {
        notes.push("The last launch took its edge or folders from flags, the environment or .env. Those are not in the backup: give them again after a restore.".to_owned());
    }

    let scratch = layout::scratch_in(state_dir)?;
    let snapshot = scratch.path().join(store::FILE_NAME);
    snapshot_between_changes(state_dir, &snapshot)?;
    let unwritable = || format!("can't write {}", file.display());
    let partial = tempfile::NamedTempFile::new_in(&folder).with_context(unwritable)?;
    let mut writer = Writer::new(partial.as_file());
    add(&mut writer, store::FILE_NAME, &snapshot)?;
    for name in PORTABLE.iter().filter(|name| **name != EDGE_SECRET) {
        add(&mut writer, name, &through_link(&state_dir.join(name)))?;
    }
    for secret in config.edge.iter().flat_map(|edge| edge.secret_files()) {
        if !secret.exists() {
            let secret = secret.display();
            notes.push(format!(
                "The edge's secret {secret} is missing, so it is not in the backup."
            ));
        }
        add(&mut writer, EDGE_SECRET, &through_link(&secret))?;
    }
    writer.finish().with_context(unwritable)?;
    let written = partial.persist(file).with_context(unwritable)?;
    private::sync_dir(&folder)?;
    Ok(Backup {
        file: file.to_owned(),
        bytes: written.metadata()?.len(),
        notes,
    })
}

/// So no change is half made in it, and every file that its rows name has been written.
fn snapshot_between_changes(state_dir: &Path, snapshot: &Path) -> anyhow::Result<()> {
    let journal = File::open(state_dir.join(JOURNAL_LOCK)).ok();
    journal.iter().try_for_each(File::lock)?;
    store_file::snapshot(state_dir, snapshot)
        .context("no backup was written; see `edgeward repair`")
}

/// Gives the real path of the folder that the file goes in.
fn check_destination(
    places: &Places,
    file: &Path,
    overwrite: bool,
    launched: &[PathBuf],
) -> anyhow::Result<PathBuf> {
    let shown = file.display();
    ensure!(
        !file.is_dir(),
        "{shown} is a folder; name a file, such as {}",
        file.join("edgeward-backup.tar").display()
    );
    ensure!(
        file.is_file() || !file.exists(),
        "{shown} is not a plain file; name one"
    );
    ensure!(
        overwrite || !file.exists(),
        "{shown} exists; name another file, or add --force to replace it"
    );
    let folder = through_link(file.parent().unwrap_or(file));
    let state_dir = through_link(&places.state_dir);
    if folder.starts_with(&state_dir) {
        let real = folder.join(file.file_name().unwrap_or_default());
        let own = layout::own_entries(&state_dir)?;
        ensure!(
            !own.iter().any(|entry| real.starts_with(entry)),
            "{shown} is part of edgeward's state; name another file"
        );
        return Ok(folder);
    }
    let shared = layout::shared_folders(places, launched)?;
    if let Some(shared) = shared.iter().find(|shared| folder.starts_with(shared)) {
        bail!(
            "a backup holds your passphrase, and clients can read {}; write it elsewhere, such as {}",
            shared.display(),
            places.state_dir.join("backup.tar").display()
        );
    }
    Ok(folder)
}

/// A file, or a folder with all in it. What a running instance deletes meanwhile is left out.
fn add(writer: &mut Writer, name: &str, path: &Path) -> anyhow::Result<()> {
    let children = path.symlink_metadata().and_then(|found| {
        if found.is_dir() {
            return layout::children(path);
        }
        if found.is_file() && name != JOURNAL_LOCK {
            writer.add(name, File::open(path)?)?;
        }
        Ok(Vec::new())
    });
    let children = match children {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other.with_context(|| format!("can't back up {}", path.display()))?,
    };
    for child in children.iter().filter(|child| !layout::is_temporary(child)) {
        let leaf = child.file_name().unwrap_or_default().to_string_lossy();
        add(writer, &format!("{name}/{leaf}"), child)?;
    }
    Ok(())
}
