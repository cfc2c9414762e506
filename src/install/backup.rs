//! `backup`: all that another machine needs to take this one's place, in one private file.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use edgeward_common::private;
use edgeward_ingress::Choice;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    archive::{Writer, check_not_stopped},
    last_start::StartOverrides,
    layout::{self, CONFIG, EDGE_SECRETS, JOURNAL_LOCK, PORTABLE, UPLOADS},
    save_edge, saved_config, sealing, store_file,
};
use crate::{
    audit,
    config::{
        Config, Places,
        file::{ConfigFile, through_link},
    },
    store,
    workspace::journal,
};

/// How long a backup waits for a change that is under way.
const MAX_WAIT_FOR_CHANGE: Duration = Duration::from_secs(60);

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
    stop: &CancellationToken,
) -> anyhow::Result<Backup> {
    let state_dir = &places.state_dir;
    ensure!(
        state_dir.join(store::FILE_NAME).exists(),
        "there is nothing to back up in {}; check EDGEWARD_HOME",
        state_dir.display()
    );
    let folder = check_destination(places, file, overwrite, launched)?;
    let config = saved_config(places)?;
    let given = StartOverrides::of_last_start(state_dir, &config);
    let mut notes = Vec::from_iter(left_out(&given, &config));
    let scratch = layout::scratch_in(state_dir)?;
    let snapshot = scratch.path().join(store::FILE_NAME);
    // If that fails, the snapshot says why.
    if store_file::repair_audit(state_dir).unwrap_or_default() {
        notes.push(audit::REPAIRED.to_owned());
    }
    snapshot_between_changes(state_dir, &snapshot, stop)?;
    let unsealed = "no backup was written, because it needs the secrets as they are";
    sealing::open_snapshot(&snapshot).context(unsealed)?;
    let opened =
        |path: &Path| sealing::opened_copy(&through_link(path), scratch.path()).context(unsealed);
    let unwritable = || format!("can't write {}", file.display());
    // Not hidden, since `kill -9` leaves it behind with the passphrase in it.
    let partial = tempfile::NamedTempFile::with_prefix_in("edgeward-backup-partial-", &folder)
        .with_context(unwritable)?;
    let mut writer = Writer::new(partial.as_file(), stop);
    add(&mut writer, store::FILE_NAME, &snapshot)?;
    let mut config_file = through_link(&places.config_file());
    // With no edge in the backup, the restored machine would publish through Funnel.
    let unsaved = given.edge.filter(|_| config.edge.is_none());
    let unsaved = unsaved.map(|edge| edgeward_ingress::choose(None, None, Some(edge.value)));
    if let Some(edge) = &unsaved {
        config_file = copy_with_edge(&config_file, edge, scratch.path())?;
        notes.push(format!(
            "No edge is saved, so the backup has that of the last run: {}.",
            edge.spec.kind().title()
        ));
    }
    add(&mut writer, CONFIG, &config_file)?;
    add(&mut writer, UPLOADS, &opened(&state_dir.join(UPLOADS))?)?;
    for name in PORTABLE
        .iter()
        .filter(|name| ![CONFIG, UPLOADS].contains(name) && !EDGE_SECRETS.contains(name))
    {
        add(&mut writer, name, &through_link(&state_dir.join(name)))?;
    }
    for edge in config.edges().chain(unsaved) {
        let Some(secret) = edge.spec.secret_files().pop() else {
            continue;
        };
        if !secret.exists() {
            let secret = secret.display();
            notes.push(format!(
                "The edge's secret {secret} is missing, so it is not in the backup."
            ));
        }
        add(&mut writer, layout::edge_secret(&edge), &opened(&secret)?)?;
    }
    writer.finish().with_context(unwritable)?;
    check_not_stopped(stop)?;
    let written = partial.persist(file).with_context(unwritable)?;
    private::sync_dir(&folder)?;
    Ok(Backup {
        file: file.to_owned(),
        bytes: written.metadata()?.len(),
        notes,
    })
}

/// Says what the last launch was given beyond `config.toml`, and the backup lacks.
fn left_out(given: &StartOverrides, config: &Config) -> Option<String> {
    let has_other_edge = (given.edge.as_ref().zip(config.edge.as_ref()))
        .is_some_and(|(given, saved)| given.value != *saved);
    let parts = [
        has_other_edge.then_some("its edge"),
        (!given.roots.is_empty()).then_some("folders"),
    ];
    let variables = given.variables.keys().map(String::as_str);
    let parts: Vec<_> = parts.into_iter().flatten().chain(variables).collect();
    (!parts.is_empty()).then(|| {
        format!(
            "Not in the backup, since the last run took them from flags, the environment or .env: {}. Give them again after a restore.",
            parts.join(", ")
        )
    })
}

fn copy_with_edge(config_file: &Path, edge: &Choice, into: &Path) -> anyhow::Result<PathBuf> {
    let copy = ConfigFile::in_folder(into);
    if config_file.exists() {
        private::replace(&copy.path, &std::fs::read(config_file)?)?;
    }
    save_edge(&copy, edge).map(|()| copy.path)
}

/// So no change is half made in it, and every file that its rows name has been written.
fn snapshot_between_changes(
    state_dir: &Path,
    snapshot: &Path,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let journal = File::open(state_dir.join(JOURNAL_LOCK)).ok();
    let started = Instant::now();
    while let Some(Err(refusal)) = journal.as_ref().map(File::try_lock) {
        if let TryLockError::Error(error) = refusal {
            return Err(error.into());
        }
        check_not_stopped(stop)?;
        ensure!(
            started.elapsed() < MAX_WAIT_FOR_CHANGE,
            "no backup was written: a change to a file has been under way for a minute; see `edgeward status`"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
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
        if let Some(ending) = name.strip_prefix(&format!("journal/{}", journal::DATABASE)) {
            if ending.is_empty() {
                let copy = layout::scratch_in(path.ancestors().nth(2).unwrap_or(path))
                    .map_err(io::Error::other)?;
                let copy = copy.path().join(journal::DATABASE);
                journal::copy_database(path, &copy).map_err(io::Error::other)?;
                writer.add(name, File::open(copy)?)?;
            }
        } else if found.is_file() && name != JOURNAL_LOCK {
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
