//! One run, as its work and those who wait for it see it.

use std::{
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use edgeward_common::secret::random_id;
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use rmcp::model::CallToolResult;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{Ending, Identity, Outcome, Recheck, Record, Stream, output::Output, record::log_path};
use crate::access::{permit::Principal, policy::Policy};

/// Of calls whose text the command has not begun to read.
const MAX_UNREAD_INPUTS: usize = 8;
const END_OF_INPUT: u8 = 4;
const MAX_NOTES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(
        "takes no input, or its input is closed. To type into a command, run it with `terminal`"
    )]
    Closed,
    #[error("has not read what it was sent before. Wait with `task_output`, or end it")]
    Full,
}

pub struct Task {
    pub id: String,
    pub identity: Identity,
    started: Timestamp,
    output: Mutex<Output>,
    input: Mutex<Option<mpsc::Sender<Vec<u8>>>>,
    has_terminal: AtomicBool,
    /// The furthest cursor that its client has been given.
    read_to: AtomicU64,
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
    /// Known before it ends, and then part of its ending.
    notes: Mutex<Vec<String>>,
    alerts: Notify,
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
            input: Mutex::default(),
            has_terminal: AtomicBool::new(false),
            read_to: AtomicU64::new(0),
            has_slot: AtomicBool::new(has_slot),
            kept: AtomicBool::new(false),
            saving: Mutex::default(),
            row_is_open: AtomicBool::new(false),
            unsaved: Mutex::default(),
            result: OnceLock::new(),
            recheck: Mutex::new(recheck),
            notes: Mutex::default(),
            alerts: Notify::new(),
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
        ending.notes.splice(..0, self.notes());
        self.output().finish();
        let _ = self.ending.set((Timestamp::now(), ending));
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) {
        self.output().write(stream, bytes);
        self.done.send_modify(|_| {});
    }

    /// Tells whether it is new.
    pub fn note(&self, text: &str) -> bool {
        let mut notes = self.notes.lock();
        let is_new = notes.len() < MAX_NOTES && !notes.iter().any(|note| note == text);
        notes.extend(is_new.then(|| text.to_owned()));
        is_new
    }

    /// A note for which a call stops waiting, such as a link for the owner.
    pub fn alert(&self, text: &str) {
        if self.note(text) {
            self.alerts.notify_one();
        }
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }

    /// Ends a moment after an alert that no call has seen, since the work often ends by then too.
    pub async fn alerted(&self) {
        self.alerts.notified().await;
        tokio::time::sleep(Duration::from_secs(3)).await;
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        self.output.lock()
    }

    /// Gives what [`Self::type_in`] sends.
    pub fn open_input(&self, is_terminal: bool) -> mpsc::Receiver<Vec<u8>> {
        let (sender, receiver) = mpsc::channel(MAX_UNREAD_INPUTS);
        *self.input.lock() = Some(sender);
        self.has_terminal.store(is_terminal, SeqCst);
        receiver
    }

    pub fn has_terminal(&self) -> bool {
        self.has_terminal.load(SeqCst)
    }

    /// In a terminal, a line break is the Enter key, and to `close` is to press Ctrl+D.
    pub fn type_in(&self, text: &str, close: bool) -> Result<(), InputError> {
        let mut input = self.input.lock();
        let mut keys = text.as_bytes().to_vec();
        if self.has_terminal() {
            let text = text.replace("\r\n", "\r").replace('\n', "\r");
            let respelt = self
                .output()
                .screen
                .as_ref()
                .map(|screen| screen.keys(&text));
            keys = respelt.unwrap_or(text).into_bytes();
            // After part of a line, the first one only sends that part.
            let presses = 1 + usize::from(keys.last().is_some_and(|last| *last != b'\r'));
            keys.extend(std::iter::repeat_n(
                END_OF_INPUT,
                presses * usize::from(close),
            ));
        }
        let sent = input.as_ref().ok_or(InputError::Closed)?.try_send(keys);
        sent.map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => InputError::Full,
            mpsc::error::TrySendError::Closed(_) => InputError::Closed,
        })?;
        input.take_if(|_| close && !self.has_terminal());
        Ok(())
    }

    pub fn note_read(&self, cursor: u64) {
        self.read_to.fetch_max(cursor, SeqCst);
    }

    pub fn read_to(&self) -> u64 {
        self.read_to.load(SeqCst)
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

    /// Whether its call has been answered with its id.
    pub fn is_kept(&self) -> bool {
        self.kept.load(SeqCst)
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

    /// Until it has written something since this call, and then nothing for `quiet`.
    pub fn ended_or_quiet(&self, quiet: Duration) -> impl Future<Output = ()> + use<> {
        let mut changes = self.done.subscribe();
        async move {
            let mut goes_on = !*changes.borrow() && changes.changed().await.is_ok();
            while goes_on && !*changes.borrow_and_update() {
                let next = tokio::time::timeout(quiet, changes.changed()).await;
                goes_on = matches!(next, Ok(Ok(())));
            }
        }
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
