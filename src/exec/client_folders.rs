//! What a client's confined commands keep between them: their `/tmp`, their `~/.cache`, and their
//! layers over the owner's package caches. No other client sees these, and the owner's own stay as
//! they are.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::private;

use super::Context;
use crate::{
    platform::{
        disk,
        sandbox::{CAN_MOUNT, Plan, Private},
    },
    workspace::{LastLink, follow},
};

/// In the caches' folder.
const CLIENTS: &str = "clients";
const TMP: &str = "tmp";
const CACHE: &str = "cache";
pub(super) const LAYERS: &str = "layers";
/// With this much room on the state folder's disk, they are not measured.
const AMPLE_BYTES: u64 = 4 << 30;
/// Removing less would not help a full disk.
const TRIFLING_BYTES: u64 = 1 << 20;
const UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl Context {
    pub(super) fn client_folder(&self) -> PathBuf {
        let grant =
            (self.caller.as_ref()).map_or("none", |caller| &caller.permit.principal().grant);
        self.caches.join(CLIENTS).join(grant)
    }

    fn own_folders(&self) -> [PathBuf; 3] {
        [TMP, CACHE, LAYERS].map(|name| self.client_folder().join(name))
    }

    /// Whether they hold more than is left for the journal and the store. Blocks.
    pub(super) fn crowds_the_disk(&self) -> bool {
        let Some(free) = disk::free_bytes(&self.caches).filter(|free| *free < AMPLE_BYTES) else {
            return false;
        };
        let (mut waiting, mut bytes) = (Vec::from(self.own_folders()), 0_u64);
        while let Some(folder) = waiting.pop() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                match entry.metadata() {
                    Ok(found) if found.is_dir() => waiting.push(entry.path()),
                    Ok(found) => bytes = bytes.saturating_add(found.len()),
                    Err(_) => {}
                }
            }
        }
        bytes > free.max(TRIFLING_BYTES)
    }

    /// Empties them if they crowd the disk, and says so. Blocks.
    pub(super) fn relieve_the_disk(&self) -> Option<&'static str> {
        self.crowds_the_disk().then(|| {
            for folder in self.own_folders() {
                let _ = private::remove(&folder);
            }
            "Your `/tmp` and caches were emptied, since they were filling the machine's disk. Keep less there, and start again any task that used them."
        })
    }

    /// Gives the plan those that it can have. `named` are paths as programs will spell them, whose
    /// links must still lead where they do.
    pub(super) fn add_private_folders(&self, plan: &mut Plan, named: &[PathBuf]) -> io::Result<()> {
        if !CAN_MOUNT {
            return Ok(());
        }
        // Its time tells when the client was last here.
        let _ = std::fs::File::open(self.client_folder())
            .and_then(|folder| folder.set_modified(std::time::SystemTime::now()));
        let cache = self.home().join(".cache");
        let _ = std::fs::create_dir(&cache);
        for (place, name) in [(cache, CACHE), (PathBuf::from("/tmp"), TMP)] {
            let Some(place) = (self.settled(vec![place]).pop()).filter(|place| fits(place, plan))
            else {
                continue;
            };
            let source = self.client_folder().join(name);
            private::create_dir(&source)?;
            private::open_up(&source)?;
            let links = (named.iter().filter(|path| path.starts_with(&place)))
                .flat_map(|path| follow(path, LastLink::Follow).links);
            let links = links.filter(|link| link.starts_with(&place)).collect();
            plan.private.push(Private {
                place,
                source,
                links,
            });
        }
        Ok(())
    }
}

/// Not where the owner has opened the real one. Nor above a folder in which some name must not be
/// made, since Landlock's rights over the private folder would reach down there.
fn fits(place: &Path, plan: &Plan) -> bool {
    let is_opened = (plan.read.iter().chain(&plan.write)).any(|folder| place.starts_with(folder));
    let is_reserved = |path: &PathBuf| {
        (plan.write.iter()).any(|folder| folder.starts_with(place) && path.starts_with(folder))
            && path.symlink_metadata().is_err()
    };
    !is_opened && !plan.hidden.iter().chain(&plan.frozen).any(is_reserved)
}

/// Takes away each client's `/tmp`, as a reboot does, and all of a client that has long been gone.
/// Gives the folders that are to be removed.
pub fn clear(caches: &Path) -> Vec<PathBuf> {
    let discarded = caches.join("discarded");
    let mut outdated = vec![caches.join("layers")];
    for client in caches
        .join(CLIENTS)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        let changed = client.metadata().and_then(|found| found.modified());
        let is_gone = changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > UNUSED_FOR));
        let path = if is_gone {
            client.path()
        } else {
            client.path().join(TMP)
        };
        // A command may want a new one before this one is gone.
        let aside = discarded.join(edgeward_common::secret::random_letters(12));
        let _ = private::create_dir(&discarded).and_then(|()| std::fs::rename(path, aside));
    }
    outdated.push(discarded);
    outdated
}
