//! `restore`: checks a backup whole, and only then puts it in place of the present state.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use edgeward_common::private;
use edgeward_ingress::{Choice, EdgeReport};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    archive::{self, Contents},
    carry_over::{self, KnownDecisions, Latest},
    last_start,
    layout::{self, CONFIG, EDGE_SECRETS, MACHINE_HISTORY, PORTABLE},
    save_edge, saved_config, store_file, with_copied_secret,
};
use crate::{
    access::policy,
    config::{
        Places, expand_home,
        file::{ConfigFile, LAST_GOOD, through_link},
    },
    instance::lock::Claim,
    store::{self, Store},
};

/// Beside what was replaced, where the present settings stay.
const CONFIG_OF_BACKUP: &str = "config.from-backup.toml";

/// A backup that is unpacked beside the state, and has passed every check.
pub struct CheckedBackup {
    unpacked: tempfile::TempDir,
    contents: Contents,
}

#[derive(Serialize)]
pub struct Restored {
    pub made: jiff::Timestamp,
    /// What a start with no flag or `PUBLIC_ORIGIN` now picks.
    pub edge: EdgeReport,
    pub added_edges: Vec<EdgeReport>,
    /// Where the state that it replaced is kept.
    pub replaced: Option<PathBuf>,
    /// The passphrase and the clients are this machine's latest, and not the backup's.
    pub kept_access: bool,
    pub notes: Vec<String>,
}

/// Unpacks it beside the state, and changes nothing else.
pub fn check(
    places: &Places,
    backup: &Path,
    stop: &CancellationToken,
) -> anyhow::Result<CheckedBackup> {
    ensure!(!backup.is_dir(), "it is a folder; name the file");
    let file = File::open(backup)?;
    places.create_state_dir()?;
    let unpacked = layout::scratch_in(&places.state_dir)?;
    let contents = archive::unpack(file, unpacked.path(), stop)?;
    let store = unpacked.path().join(store::FILE_NAME);
    store_file::check(&store).context("its store is damaged")?;
    ensure!(
        store_file::format(&store)? <= store::FORMAT,
        "edgeward {} wrote it in a newer format; install that version first",
        contents.version
    );
    find_edge_secrets(places, unpacked.path())?;
    let staged = Places {
        state_dir: unpacked.path().to_owned(),
        ..places.clone()
    };
    saved_config(&staged).with_context(|| {
        format!(
            "its settings, from edgeward {}, don't work here; unpack it with tar to see them",
            contents.version
        )
    })?;
    Ok(CheckedBackup { unpacked, contents })
}

/// Points each saved edge at the backup's copy of its secret, unless the same is at the old path.
fn find_edge_secrets(places: &Places, unpacked: &Path) -> anyhow::Result<()> {
    let settings = ConfigFile::in_folder(unpacked);
    // If they can't be read, the caller says so.
    let config = policy::load(&settings).unwrap_or_default();
    for edge in config.edges() {
        let Ok(secret) = std::fs::read(unpacked.join(layout::edge_secret(&edge))) else {
            continue;
        };
        // The state folder's own copies are about to be replaced.
        let stays = |path: &PathBuf| {
            path.parent() != Some(&places.state_dir)
                && std::fs::read(path).is_ok_and(|found| found == secret)
        };
        if !edge.spec.secret_files().iter().all(stays) {
            save_edge(&settings, &with_copied_secret(edge, &places.state_dir))?;
        }
    }
    Ok(())
}

impl CheckedBackup {
    pub fn put_in_place(self, places: &Places, _no_instance: &Claim) -> anyhow::Result<Restored> {
        let state_dir = &places.state_dir;
        let kept = layout::folder_for_replaced(state_dir)?;
        let store = state_dir.join(store::FILE_NAME);
        let mut notes = Vec::new();
        let latest = self.swap(places, &kept, &mut notes).with_context(|| {
            format!(
                "the restore stopped half way; run it again. What it has replaced is in {}",
                kept.display()
            )
        })?;
        // It starts out with the marker alone.
        let was_empty =
            std::fs::read_dir(&kept)?.count() == 1 && std::fs::remove_dir_all(&kept).is_ok();
        let config = saved_config(places)?;
        let missing = config
            .folders
            .iter()
            .map(|saved| expand_home(&saved.path, &places.home))
            .filter(|folder| !folder.is_dir());
        let note = |folder: PathBuf| {
            format!(
                "The shared folder {} is not on this machine. Copy it here, or change it with `edgeward folders`.",
                folder.display()
            )
        };
        notes.extend(missing.map(note));
        if store_file::is_paused(&store).unwrap_or_default() {
            notes.push("Clients are paused, until `edgeward resume`.".to_owned());
        }
        let edges = edgeward_ingress::choose(None, None, config.edge).with(&config.added_edges);
        Ok(Restored {
            made: self.contents.made,
            edge: EdgeReport::not_running(&edges[0]),
            added_edges: edges[1..].iter().map(EdgeReport::not_running).collect(),
            replaced: (!was_empty).then_some(kept),
            kept_access: latest == Latest::Present,
            notes,
        })
    }

    /// The settings go before the store, so that restored clients never meet another policy.
    fn swap(
        &self,
        places: &Places,
        kept: &Path,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<Latest> {
        let state_dir = &places.state_dir;
        let store = self.unpacked.path().join(store::FILE_NAME);
        let known = KnownDecisions::read(state_dir);
        if known.format() > Some(store_file::format(&store)?) {
            // Or it would have no place for some of what is carried over.
            Store::open(self.unpacked.path())?;
        }
        let latest = known.carry_into(&store)?;
        if latest == Latest::Unknown {
            notes.push("The replaced store can't be read, so the clients and their limits are the backup's: one that you revoked since works again. Look at `edgeward clients list`.".to_owned());
        }
        let keeps_settings =
            latest != Latest::Incoming && self.keep_settings(places, kept, notes)?;
        let is_replaced = |name: &&str| match *name {
            CONFIG | LAST_GOOD | last_start::FILE_NAME => !keeps_settings,
            name if EDGE_SECRETS.contains(&name) => {
                !keeps_settings || !state_dir.join(name).exists()
            }
            _ => true,
        };
        for name in MACHINE_HISTORY {
            if let Ok(history) = std::fs::read(state_dir.join(name)) {
                let file = self.unpacked.path().join(name);
                private::create_dir(file.parent().unwrap_or(&file))?;
                private::replace(&file, &history)?;
            }
        }
        let names = [LAST_GOOD, last_start::FILE_NAME].into_iter();
        for name in names.chain(PORTABLE.iter().copied()).filter(is_replaced) {
            let (present, restored) = (state_dir.join(name), self.unpacked.path().join(name));
            let is_restored = PORTABLE.contains(&name) && restored.exists();
            if is_restored && present.is_file() {
                // Copied, since a moment with no config.toml would mean the default edge.
                std::fs::copy(&present, kept.join(name))?;
            } else if present.symlink_metadata().is_ok() {
                std::fs::rename(&present, kept.join(name))?;
            }
            if is_restored {
                std::fs::rename(restored, present)?;
            }
        }
        private::sync_dir(kept)?;
        private::remove(&state_dir.join(layout::SCRUBBED))?;
        carry_over::put_in_place(&store, &known, state_dir, kept)?;
        let settings = ConfigFile::in_folder(state_dir);
        settings.keep_as_last_good(&settings.text()?);
        Ok(latest)
    }

    /// Leaves the owner's latest settings in force: the file, or else its last good copy. False if
    /// there is neither.
    fn keep_settings(
        &self,
        places: &Places,
        kept: &Path,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<bool> {
        let present = ConfigFile::in_folder(&places.state_dir);
        let last_good = ConfigFile {
            path: present.last_good(),
        };
        if present.path.is_file() {
            std::fs::copy(&present.path, kept.join(CONFIG))?;
        }
        if policy::load(&present).is_err() {
            if !last_good.path.exists() || policy::load(&last_good).is_err() {
                notes.push("The replaced config.toml can't be used, so the settings are the backup's. Look at `edgeward folders list` and `edgeward commands list`.".to_owned());
                return Ok(false);
            }
            private::replace(&through_link(&present.path), last_good.text()?.as_bytes())?;
            notes.push("config.toml was damaged, so its last good copy is back.".to_owned());
        }
        if present.text()?.trim().is_empty() {
            return Ok(false);
        }
        let of_backup = ConfigFile::in_folder(self.unpacked.path());
        // An edge's own secret may be what was lost.
        let is_lost = |edge: &Choice| edge.spec.secret_files().iter().any(|file| !file.exists());
        for edge in policy::load(&present)?.edges().filter(is_lost) {
            let edge = with_copied_secret(edge, &places.state_dir);
            if policy::load(&of_backup)?
                .edges()
                .any(|copied| copied == edge)
            {
                save_edge(&present, &edge)?;
            }
        }
        if of_backup.path.exists() && policy::load(&of_backup)? != policy::load(&present)? {
            let aside = kept.join(CONFIG_OF_BACKUP);
            std::fs::copy(&of_backup.path, &aside)?;
            notes.push(format!(
                "The settings stay as you last set them. Those of the backup are in {}.",
                aside.display()
            ));
        }
        Ok(true)
    }
}
