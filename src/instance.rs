//! One instance for each state folder, and how a command finds it.
//!
//! An instance holds the lock file exclusively. A command that works on the saved state holds it
//! shared, so that no instance starts under it. The system frees the lock however a process ends.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use edgeward_ingress::Origin;
use serde::Deserialize;

use crate::{platform::private, secret::Secret, store::Unwritable};

pub const LOCK_FILE: &str = "instance.lock";
pub const CARD_FILE: &str = "instance.json";
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(10);

/// How to reach the running instance. Only the owner can read the file.
#[derive(Clone, Deserialize)]
pub struct Card {
    pub pid: u32,
    pub gate: Origin,
    pub panel: Origin,
    /// Opens the owner API until this instance ends.
    pub key: Secret,
    pub as_service: bool,
}

/// Set in the service's definition, and nowhere else.
pub const SERVICE_VARIABLE: &str = "EDGEWARD_SERVICE";

/// Whether a service manager started this process.
pub fn is_service() -> bool {
    std::env::var_os(SERVICE_VARIABLE).is_some()
}

pub enum Presence {
    Running(Card),
    /// No instance starts while this is held.
    Absent(Option<File>),
}

/// Waits for an instance that is just starting or stopping. Blocks.
pub fn find(state_dir: &Path) -> anyhow::Result<Presence> {
    if !state_dir.is_dir() {
        return Ok(Presence::Absent(None));
    }
    // Only for reading, so that the owner can reach an instance whose folder has become read-only.
    let lock = File::open(state_dir.join(LOCK_FILE)).or_else(|_| open_lock(state_dir))?;
    let started = Instant::now();
    while !acquired(lock.try_lock_shared())? {
        let card = std::fs::read(state_dir.join(CARD_FILE)).ok();
        if let Some(card) = card.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            return Ok(Presence::Running(card));
        }
        wait_a_moment(started, state_dir)?;
    }
    Ok(Presence::Absent(Some(lock)))
}

/// The right to be the instance.
pub struct Claim {
    card_file: PathBuf,
    _lock: File,
}

impl Claim {
    /// Gives the other's card if one already runs. Blocks.
    pub fn take(state_dir: &Path) -> anyhow::Result<Result<Self, Card>> {
        let lock = open_lock(state_dir)?;
        let started = Instant::now();
        while !acquired(lock.try_lock())? {
            if let Presence::Running(card) = find(state_dir)? {
                return Ok(Err(card));
            }
            wait_a_moment(started, state_dir)?;
        }
        let claim = Self {
            card_file: state_dir.join(CARD_FILE),
            _lock: lock,
        };
        claim.withdraw();
        Ok(Ok(claim))
    }

    /// A reader that catches it half written tries again, so it needs no atomic write.
    pub fn publish(&self, card: &Card) -> anyhow::Result<()> {
        let Card {
            pid,
            gate,
            panel,
            key,
            as_service,
        } = card;
        let json = serde_json::json!({
            "pid": pid, "gate": gate, "panel": panel, "key": key.expose(), "as_service": as_service,
        });
        Ok(private::open(&self.card_file)
            .and_then(|mut file| io::Write::write_all(&mut file, json.to_string().as_bytes()))
            .map_err(Unwritable::at(&self.card_file))?)
    }

    pub fn withdraw(&self) {
        let _ = std::fs::remove_file(&self.card_file);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.withdraw();
    }
}

fn open_lock(state_dir: &Path) -> Result<File, Unwritable> {
    let file = state_dir.join(LOCK_FILE);
    private::open(&file).map_err(Unwritable::at(file))
}

fn acquired(attempt: Result<(), TryLockError>) -> anyhow::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => {
            Err(error).context("can't lock the state folder; put it on a local disk")
        }
    }
}

fn wait_a_moment(since: Instant, state_dir: &Path) -> anyhow::Result<()> {
    if since.elapsed() > PATIENCE {
        bail!(
            "another edgeward process has been busy with {} for 30 s; wait for it, or end it",
            state_dir.display()
        );
    }
    std::thread::sleep(RETRY);
    Ok(())
}
