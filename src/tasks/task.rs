//! One run, as its work and those who wait for it see it.

use std::{
    path::Path,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use edgeward_common::secret::random_id;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rmcp::model::CallToolResult;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Ending, Identity, Outcome, Recheck, Record, Stream, output::Output, record::log_path};
use crate::access::{permit::Principal, policy::Policy};

pub struct Task {
    pub id: String,
    pub identity: Identity,
    started: Timestamp,
    output: Mutex<Output>,
    pub(super) has_slot: AtomicBool,
    pub(super) kept: AtomicBool,
    /// Held while the row is written, so that the last write has the latest facts.
    pub(super) saving: Mutex<()>,
    /// The store has it as running.
    pub(super) row_is_open: AtomicBool,
    /// Why the last save failed.
    pub(super) unsaved: Mutex<Option<String>>,
    /// As JSON.
    pub(super) result: OnceLock<Vec<u8>>,
    recheck: Mutex<Recheck>,
    stop: CancellationToken,
    stop_reason: OnceLock<Outcome>,
    ending: OnceLock<(Timestamp, Ending)>,
    /// Changes with each write. True once the ending is known and saved.
    pub(super) done: watch::Sender<bool>,
}

impl Task {
    pub(super) fn new(identity: Identity, folder: &Path, has_slot: bool, recheck: Recheck) -> Self {
        let id = random_id("task");
        Self {
            output: Mutex::new(Output::new(log_path(folder, &id))),
            id,
            identity,
            started: Timestamp::now(),
            has_slot: AtomicBool::new(has_slot),
            kept: AtomicBool::new(false),
            saving: Mutex::default(),
            row_is_open: AtomicBool::new(false),
            unsaved: Mutex::default(),
            result: OnceLock::new(),
            recheck: Mutex::new(recheck),
            stop: CancellationToken::new(),
            stop_reason: OnceLock::new(),
            ending: OnceLock::new(),
            done: watch::Sender::new(false),
        }
    }

    /// For work that yields a whole tool result, which `task_output` then returns in place of a log.
    pub fn set_result(&self, result: &CallToolResult) {
        let _ = serde_json::to_vec(result).map(|json| self.result.set(json));
    }

    pub(super) fn end(&self, mut ending: Ending) {
        if let Some(reason) = self.stop_reason.get() {
            ending.outcome = reason.clone();
        }
        self.output().finish();
        let _ = self.ending.set((Timestamp::now(), ending));
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) {
        self.output().write(stream, bytes);
        self.done.send_modify(|_| {});
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock()
    }

    /// Asks the work to end. The first reason given becomes the outcome.
    pub fn stop(&self, reason: Outcome) {
        let _ = self.stop_reason.set(reason);
        self.stop.cancel();
    }

    /// Stops it unless the owner's choices still allow it. Blocks.
    pub fn recheck(&self, policy: &Arc<Policy>, client: &Principal) {
        if let Some(why) = self.recheck.lock()(policy, client) {
            self.stop(Outcome::Withdrawn { why });
        }
    }

    /// The work must end soon after this does.
    pub async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub async fn ended(&self) {
        self.ended_or_past(u64::MAX).await;
    }

    pub async fn ended_or_past(&self, cursor: u64) {
        let mut changes = self.done.subscribe();
        while !*changes.borrow_and_update()
            && self.output().end() < cursor
            && changes.changed().await.is_ok()
        {}
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get().map(|(_, ending)| ending)
    }

    pub fn record(&self) -> Record {
        let (ended, ending) = self.ending.get().cloned().unzip();
        Record {
            id: self.id.clone(),
            grant: self.identity.grant.clone(),
            command: self.identity.command.clone(),
            cwd: self.identity.cwd.display().to_string(),
            started: self.started,
            ended,
            ending,
        }
    }
}
