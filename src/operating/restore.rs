//! `restore`: checks a backup whole, and only then puts it in place of the present state.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    archive::{self, Contents},
    launch,
    layout::{self, CONFIG, EDGE_SECRET, MACHINE_HISTORY, PORTABLE},
    save_edge, saved_config, store_file, with_secret_in,
};
use crate::{
    config::{Places, expand_home, file::ConfigFile},
    instance::Claim,
    platform::private,
    report::EdgeReport,
    store,
};

/// A backup that is unpacked beside the state, and has passed every check.
pub struct Checked {
    unpacked: tempfile::TempDir,
    contents: Contents,
}

#[derive(Serialize)]
pub struct Restored {
    pub made: jiff::Timestamp,
    /// What a start with no flag or `PUBLIC_ORIGIN` now picks.
    pub edge: EdgeReport,
    /// Where the state that it replaced is kept.
    pub replaced: Option<PathBuf>,
    pub notes: Vec<String>,
}

pub fn check(places: &Places, backup: &Path) -> anyhow::Result<Checked> {
    unpack_and_check(places, backup)
        .with_context(|| format!("can't restore {}, so nothing was changed", backup.display()))
}

fn unpack_and_check(places: &Places, backup: &Path) -> anyhow::Result<Checked> {
    ensure!(!backup.is_dir(), "it is a folder; name the file");
    let file = File::open(backup)?;
    places.create_state_dir()?;
    let unpacked = layout::scratch_in(&places.state_dir)?;
    let contents = archive::unpack(file, unpacked.path())?;
    let store = unpacked.path().join(store::FILE_NAME);
    store_file::check(&store).context("its store is damaged")?;
    ensure!(
        store_file::format(&store)? <= store::FORMAT,
        "edgeward {} wrote it in a newer format; install that version first",
        contents.version
    );
    find_edge_secret(places, unpacked.path())?;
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
    Ok(Checked { unpacked, contents })
}

/// Points the saved edge at the backup's copy of its secret, unless the same is at the old path.
fn find_edge_secret(places: &Places, unpacked: &Path) -> anyhow::Result<()> {
    let Ok(secret) = std::fs::read(unpacked.join(EDGE_SECRET)) else {
        return Ok(());
    };
    let settings = ConfigFile {
        path: unpacked.join(CONFIG),
    };
    let Some(edge) = settings.parse(&settings.text()?)?.edge else {
        return Ok(());
    };
    let is_there = |path: &PathBuf| std::fs::read(path).is_ok_and(|found| found == secret);
    if edge.secret_files().iter().all(is_there) {
        return Ok(());
    }
    save_edge(
        &settings,
        &with_secret_in(edge, places.state_dir.join(EDGE_SECRET)),
    )
}

impl Checked {
    pub fn put_in_place(self, places: &Places, _no_instance: &Claim) -> anyhow::Result<Restored> {
        let state_dir = &places.state_dir;
        let kept = layout::folder_for_replaced(state_dir)?;
        let store = state_dir.join(store::FILE_NAME);
        let mut notes = Vec::new();
        if store.exists() && store_file::revoked_grants(&store).is_err() {
            notes.push("The replaced store can't be read, so a client that you revoked after the backup works again. Look at `edgeward clients list`.".to_owned());
        }
        self.swap(state_dir, &kept).with_context(|| {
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
        Ok(Restored {
            made: self.contents.made,
            edge: EdgeReport::not_running(&edgeward_ingress::choose(None, None, config.edge)),
            replaced: (!was_empty).then_some(kept),
            notes,
        })
    }

    /// The settings go before the store, so that restored clients never meet another policy.
    fn swap(&self, state_dir: &Path, kept: &Path) -> anyhow::Result<()> {
        for name in MACHINE_HISTORY {
            if let Ok(history) = std::fs::read(state_dir.join(name)) {
                let file = self.unpacked.path().join(name);
                private::create_dir(file.parent().unwrap_or(&file))?;
                private::replace(&file, &history)?;
            }
        }
        for name in PORTABLE.iter().chain([&launch::FILE_NAME]) {
            let (present, restored) = (state_dir.join(name), self.unpacked.path().join(name));
            let is_restored = PORTABLE.contains(name) && restored.exists();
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
        store_file::put_in_place(
            &self.unpacked.path().join(store::FILE_NAME),
            state_dir,
            kept,
        )
    }
}
