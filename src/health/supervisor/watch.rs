//! The loop that carries out what [`Readiness`](super::readiness::Readiness) decides, and records it.

use std::{sync::Arc, time::Instant};

use edgeward_common::finding::{Code, Severity};
use edgeward_ingress::{EdgeKind, EdgeStatus, Repair, RepairOutcome};
use futures::{FutureExt, future::BoxFuture};
use tokio::sync::mpsc;

use super::{
    Supervisor,
    assess::{Probed, in_words},
    history::{self, HEARTBEAT, Row},
    news::News,
    readiness::{Action, Event, Outcome},
};
use crate::{
    audit::{self, Entry, Kind},
    store::{Store, clock},
};

/// Rows that may wait for a busy disk. Past that, history is lost and supervision goes on.
const WAITING_ROWS: usize = 256;

enum Done {
    Probe(Option<Probed>),
    Repair(Repair, Code, RepairOutcome, Instant),
}

struct Job {
    action: Action,
    epoch: u64,
    work: BoxFuture<'static, Done>,
}

struct Watcher {
    supervisor: Supervisor,
    job: Option<Job>,
    rows: mpsc::Sender<Row>,
    /// Restarts that are accounted for, those that a repair is about to cause included.
    restarts: u64,
    healthy: bool,
    noted: Instant,
    logged: Option<Outcome>,
    news: News,
}

pub async fn run(supervisor: Supervisor) {
    let (rows, to_write) = mpsc::channel(WAITING_ROWS);
    tokio::spawn(write_history(
        supervisor.0.app.store.clone(),
        supervisor.kind(),
        to_write,
    ));
    let mut status = supervisor.0.status.clone();
    let shared = Arc::clone(&supervisor.0);
    let mut watcher = Watcher {
        supervisor,
        job: None,
        rows,
        restarts: 0,
        healthy: false,
        noted: Instant::now(),
        logged: None,
        news: News::default(),
    };
    watcher.note(Some(history::Event::Start));
    loop {
        let edge = status.borrow_and_update().clone();
        let wake = watcher.advance(&edge);
        tokio::select! {
            changed = status.changed() => if changed.is_err() { return },
            Some(done) = async { Some(watcher.job.as_mut()?.work.as_mut().await) } => watcher.finish(done),
            () = shared.doctor_probed.notified() => {}
            () = tokio::time::sleep_until(wake.into()) => {}
        }
    }
}

impl Watcher {
    /// Starts what is due, and returns when to look again.
    fn advance(&mut self, edge: &EdgeStatus) -> Instant {
        if edge.restarts > self.restarts {
            self.restarts = edge.restarts;
            self.supervisor
                .0
                .app
                .audit
                .record(self.entry("restart", "the edge had stopped"));
            self.note(Some(history::Event::Restart));
        }
        if self
            .job
            .as_ref()
            .is_some_and(|job| job.action == Action::Probe && job.epoch != edge.epoch)
        {
            self.finish(Done::Probe(None));
        }
        let now = Instant::now();
        let (action, deadline) = {
            let mut known = self.supervisor.known();
            (known.readiness.poll(now), known.readiness.deadline(now))
        };
        if let Some(action) = action {
            self.job = Some(Job {
                action,
                epoch: edge.epoch,
                work: self.begin(action, edge.clone()),
            });
        }
        if self.supervisor.state().is_healthy() != self.healthy || now >= self.noted + HEARTBEAT {
            self.note(None);
        }
        deadline
            .into_iter()
            .chain(self.news.look(&self.supervisor, edge))
            .fold(self.noted + HEARTBEAT, Instant::min)
    }

    fn begin(&mut self, action: Action, edge: EdgeStatus) -> BoxFuture<'static, Done> {
        let supervisor = self.supervisor.clone();
        let Action::Repair(repair, cause) = action else {
            return async move { Done::Probe(supervisor.probe_patiently(&edge).await) }.boxed();
        };
        self.restarts += u64::from(repair != Repair::Reapply);
        let started = Instant::now();
        async move {
            Done::Repair(
                repair,
                cause,
                supervisor.ingress().repair(repair).await,
                started,
            )
        }
        .boxed()
    }

    fn finish(&mut self, done: Done) {
        let Some(Job { epoch, .. }) = self.job.take() else {
            return;
        };
        match done {
            Done::Probe(probed) => {
                let outcome = probed
                    .as_ref()
                    .map_or(Outcome::Inconclusive, Probed::outcome);
                let event = probed
                    .as_ref()
                    .map(|Probed { diagnosis, .. }| history::Event::Probe {
                        verdict: diagnosis.verdict,
                        cause: diagnosis.findings.first().map(|finding| finding.code),
                        latency_ms: diagnosis.latency_ms,
                    });
                if self
                    .supervisor
                    .learn(Event::Probed { epoch, outcome }, epoch, probed)
                {
                    self.note(event);
                    self.log(outcome);
                    self.news.probed(&self.supervisor, outcome);
                }
            }
            Done::Repair(repair, cause, outcome, started) => {
                let done = outcome == RepairOutcome::Done;
                if let RepairOutcome::Failed(finding) = &outcome {
                    tracing::warn!("{} failed: {finding}", in_words(repair));
                }
                if !done {
                    self.restarts = self.supervisor.0.status.borrow().restarts;
                }
                let action = match repair {
                    Repair::Reapply => "reapply",
                    Repair::Toggle => "toggle",
                    Repair::Restart => "restart",
                };
                let mut entry = self.entry(action, cause.as_str());
                entry.end(
                    if done {
                        audit::Outcome::Ok
                    } else {
                        audit::Outcome::Failed
                    },
                    started,
                );
                self.supervisor.0.app.audit.record(entry);
                self.supervisor
                    .known()
                    .readiness
                    .handle(Event::Repaired, Instant::now());
                self.note(Some(history::Event::Repair {
                    repair,
                    cause,
                    done,
                }));
            }
        }
    }

    /// One line when the outcome changes. A first failure also has the edge check itself.
    fn log(&mut self, outcome: Outcome) {
        if self.logged.replace(outcome) == Some(outcome) {
            return;
        }
        let edge = self.supervisor.kind();
        if outcome == Outcome::Passed {
            return tracing::info!(%edge, "a probe from outside reached this process");
        }
        self.supervisor.ingress().check_now();
        let findings = self.supervisor.summary(None).findings;
        if let Some(cause) = findings
            .iter()
            .find(|finding| finding.severity != Severity::Info)
        {
            tracing::warn!(%edge, code = %cause.code, "{} {}", cause.message, cause.remedy);
        }
    }

    fn entry(&self, action: &str, subject: &str) -> Entry {
        Entry {
            edge: self.supervisor.kind().to_string(),
            ..Entry::new(Kind::Repair, "supervisor", action, subject)
        }
    }

    fn note(&mut self, event: Option<history::Event>) {
        (self.healthy, self.noted) = (self.supervisor.state().is_healthy(), Instant::now());
        let _ = self.rows.try_send(Row {
            at_ms: clock::now_ms(),
            healthy: self.healthy,
            event,
        });
    }
}

async fn write_history(store: Store, edge: EdgeKind, mut rows: mpsc::Receiver<Row>) {
    let mut was_failing = false;
    while let Some(row) = rows.recv().await {
        let store = store.clone();
        let Ok(written) =
            tokio::task::spawn_blocking(move || history::record(&store, edge, &row)).await
        else {
            return;
        };
        if let (Err(error), false) = (&written, was_failing) {
            tracing::warn!("can't write the edge's history: {error}");
        }
        was_failing = written.is_err();
    }
}
