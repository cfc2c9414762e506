//! What a running edge is given: requests come in, and its status goes out.

use std::sync::Arc;

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::{Context, EdgeKind, EdgeStatus, Origin, Phase, Repair, RepairOutcome, storage};

pub(crate) type RepairRequest = (Repair, oneshot::Sender<RepairOutcome>);

pub(crate) enum Request {
    /// Look again now. `woke` is set after sleep or a network change.
    Check {
        woke: bool,
    },
    Repair(RepairRequest),
}

pub(crate) struct Link {
    pub context: Arc<Context>,
    pub reporter: Reporter,
    pub requests: Requests,
    /// Once cancelled, the edge undoes what it must and returns.
    pub stop: CancellationToken,
}

pub(crate) struct Requests {
    pub check: Arc<Notify>,
    pub wake: Arc<Notify>,
    pub repairs: mpsc::Receiver<RepairRequest>,
}

impl Requests {
    /// Cancel safe.
    pub async fn next(&mut self) -> Request {
        tokio::select! {
            () = self.wake.notified() => Request::Check { woke: true },
            () = self.check.notified() => Request::Check { woke: false },
            Some(repair) = self.repairs.recv() => Request::Repair(repair),
        }
    }
}

/// Publishes the status, and logs its changes and nothing else.
#[derive(Clone)]
pub(crate) struct Reporter {
    pub status: watch::Sender<EdgeStatus>,
    pub context: Arc<Context>,
}

impl Reporter {
    pub fn update(&self, change: impl FnOnce(&mut EdgeStatus)) {
        let mut before = None;
        self.status.send_if_modified(|status| {
            let old = status.clone();
            change(status);
            status.findings.sort_by_key(|finding| finding.severity);
            if came_up(&old, status) {
                status.epoch += 1;
            }
            before = (old != *status).then_some(old);
            before.is_some()
        });
        let Some(before) = before else { return };
        let now = self.status.borrow().clone();
        log_change(&before, &now);
        if let Some(origin) = now.origin.as_ref().filter(|_| came_up(&before, &now)) {
            self.remember(now.kind, origin);
        }
    }

    /// Clients hold the URL that they were given, so a new one is worth a warning.
    fn remember(&self, kind: EdgeKind, origin: &Origin) {
        if *origin == self.context.gate_url() {
            return;
        }
        let file = if self.context.is_added {
            self.context.file(&format!("origin-{kind}.json"))
        } else {
            self.context.file("origin.json")
        };
        let previous = storage::read_json::<Origin>(&file).filter(|previous| previous != origin);
        if let Some(previous) = previous {
            tracing::warn!(
                "the origin changed from {previous} to {origin}: clients must reconnect to {origin}/mcp"
            );
        }
        if let Err(finding) = storage::write_json(&file, origin) {
            tracing::warn!("{finding}");
        }
    }
}

fn came_up(before: &EdgeStatus, now: &EdgeStatus) -> bool {
    now.phase == Phase::Up && (before.phase != Phase::Up || before.origin != now.origin)
}

fn log_change(before: &EdgeStatus, now: &EdgeStatus) {
    let edge = now.kind;
    let is_new = |code| before.findings.iter().all(|old| old.code != code);
    for finding in now.findings.iter().filter(|finding| is_new(finding.code)) {
        tracing::warn!(%edge, code = %finding.code, "{finding}");
    }
    if came_up(before, now) {
        match &now.origin {
            Some(origin) => tracing::info!(%edge, "the edge is up at {origin}"),
            None => tracing::info!(%edge, "the edge is up"),
        }
    }
}
