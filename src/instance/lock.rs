//! One instance for each state folder, and how a command finds it.
//!
//! An instance holds the lock file exclusively. A command that works on the saved state holds it
//! shared, so that no instance starts under it. The system frees the lock however a process ends.
//! People delete lock files, so the folder itself is locked too, and a lost card is written again.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use edgeward_common::{private, secret::Secret};
use edgeward_ingress::Origin;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::{platform::process, store::Unwritable};

pub const LOCK_FILE: &str = "instance.lock";
pub const CONTACT_FILE: &str = "instance.json";
const PATIENCE: Duration = Duration::from_secs(30);
/// A child that was just starting keeps a killed instance's lock and ports for a moment. A lock
/// that is held for longer belongs to an instance in a container, whose id means nothing here.
const AFTER_A_KILL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(10);
const CARD_CHECK: Duration = Duration::from_secs(1);

/// How to reach the running instance. Only the owner can read the file.
#[derive(Clone, Deserialize)]
pub struct Contact {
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
    Running(Contact),
    /// No instance starts while this is held.
    Absent(Option<Lock>),
}

/// Waits for an instance that is just starting or stopping. Blocks.
pub fn find(state_dir: &Path) -> anyhow::Result<Presence> {
    if !state_dir.is_dir() {
        return Ok(Presence::Absent(None));
    }
    let started = Instant::now();
    loop {
        // Only for reading, so that the owner can reach an instance whose folder has become read-only.
        let file = File::open(state_dir.join(LOCK_FILE)).or_else(|_| open_lock(state_dir))?;
        if let Some(lock) = Lock::take(state_dir, file, File::try_lock_shared)? {
            return Ok(Presence::Absent(Some(lock)));
        }
        let contact = std::fs::read(state_dir.join(CONTACT_FILE)).ok();
        let contact = contact.and_then(|bytes| serde_json::from_slice::<Contact>(&bytes).ok());
        if let Some(contact) = contact
            && (process::may_exist(contact.pid) || started.elapsed() > AFTER_A_KILL)
        {
            return Ok(Presence::Running(contact));
        }
        wait_a_moment(started, state_dir)?;
    }
}

pub struct Lock {
    _file: File,
    _folder: Option<File>,
}

impl Lock {
    /// None if another process is in the way.
    fn take(
        state_dir: &Path,
        file: File,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> anyhow::Result<Option<Self>> {
        // Windows and some network disks can't lock a folder. There the file has to do.
        let folder = File::open(state_dir).ok();
        if let Some(Err(TryLockError::WouldBlock)) = folder.as_ref().map(try_lock) {
            return Ok(None);
        }
        match try_lock(&file) {
            Ok(()) => Ok(Some(Self {
                _file: file,
                _folder: folder,
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).context("can't lock the state folder; put it on a local disk")
            }
        }
    }
}

/// The right to be the instance.
pub struct Claim {
    card_file: PathBuf,
    /// The card, from when it is published until it is withdrawn.
    published: Arc<Mutex<Option<String>>>,
    _lock: Lock,
}

impl Claim {
    /// Gives the other's card if one already runs. Blocks.
    pub fn take(state_dir: &Path) -> anyhow::Result<Result<Self, Contact>> {
        let started = Instant::now();
        let lock = loop {
            if let Some(lock) = Lock::take(state_dir, open_lock(state_dir)?, File::try_lock)? {
                break lock;
            }
            if let Presence::Running(contact) = find(state_dir)? {
                return Ok(Err(contact));
            }
            wait_a_moment(started, state_dir)?;
        };
        let claim = Self {
            published: Arc::default(),
            card_file: state_dir.join(CONTACT_FILE),
            _lock: lock,
        };
        claim.withdraw();
        Ok(Ok(claim))
    }

    /// A reader that catches it half written tries again, so it needs no atomic write.
    pub fn publish(&self, contact: &Contact) -> anyhow::Result<()> {
        let json = serde_json::json!({
            "pid": contact.pid, "gate": contact.gate, "panel": contact.panel,
            "key": contact.key.expose(), "as_service": contact.as_service,
        });
        let json = json.to_string();
        write_card(&self.card_file, &json).map_err(Unwritable::at(&self.card_file))?;
        *self.published.lock() = Some(json);
        let (file, published) = (self.card_file.clone(), Arc::downgrade(&self.published));
        std::thread::Builder::new().spawn(move || keep_card(&file, &published))?;
        Ok(())
    }

    pub fn withdraw(&self) {
        self.published.lock().take();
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

fn write_card(file: &Path, json: &str) -> io::Result<()> {
    let mut file = private::open(file)?;
    file.set_len(0)?;
    io::Write::write_all(&mut file, json.as_bytes())
}

/// Without its card, no command reaches the instance: not even `pause`.
fn keep_card(file: &Path, published: &Weak<Mutex<Option<String>>>) {
    while let Some(published) = published.upgrade() {
        if let Some(json) = &*published.lock()
            && std::fs::read(file).unwrap_or_default() != json.as_bytes()
        {
            // A command that finds no card says so.
            let _ = write_card(file, json);
        }
        std::thread::sleep(CARD_CHECK);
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
