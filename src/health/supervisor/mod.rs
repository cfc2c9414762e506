//! Runs the chosen edge, proves from outside that it works, and repairs it when it does not.

mod assess;
mod clients;
pub mod history;
mod proxy;
mod public_dns;
mod readiness;
mod watch;

use std::{net::SocketAddr, sync::Arc, time::Instant};

use edgeward_common::finding::Finding;
use edgeward_ingress::{
    Choice, EdgeKind, EdgeReport, EdgeStatus, Ingress, Inspection, OPENAI_BRIDGE, Origin, Phase,
    State,
};
use edgeward_probes::{Depth, Diagnosis, Echo, observe};
use http::{HeaderMap, header};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

pub use self::public_dns::edge_context;
use self::{
    assess::{Assessment, Probed},
    readiness::{Edge, Event, Readiness, Standing},
};
use crate::{
    access::oauth::{Grant, GrantKind},
    health::{attempts::AttemptLog, report::Report},
    instance::AppState,
    mcp::{Caller, Route},
};

#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

struct Shared {
    app: AppState,
    attempt_log: AttemptLog,
    echo: Echo,
    ingress: Ingress,
    status: tokio::sync::watch::Receiver<EdgeStatus>,
    local_origin: Origin,
    chosen: Mutex<Choice>,
    switching: tokio::sync::Mutex<()>,
    known: Mutex<Known>,
    /// Tells the watcher that its next probe may be due sooner.
    doctor_probed: tokio::sync::Notify,
    proxy_seen: Mutex<Option<Instant>>,
}

struct Known {
    /// The status that `readiness` was last told of.
    edge: EdgeStatus,
    readiness: Readiness,
    probed: Option<Probed>,
    /// The edge's epoch in which a client's call last succeeded.
    called_in: Option<u64>,
}

impl Known {
    fn assess<'a>(&'a self, edge: &'a EdgeStatus) -> Assessment<'a> {
        let standing = self.readiness.standing(Instant::now());
        Assessment {
            edge,
            standing,
            probed: self
                .probed
                .as_ref()
                .filter(|_| standing != Standing::Unprobed),
            ladder: self.readiness.ladder(),
            called: self.called_in == Some(edge.epoch),
        }
    }

    fn follow(&mut self, status: EdgeStatus) {
        // An edge that knows what is wrong with it is not helped by a blind repair.
        let knows_why = status.findings.iter().any(Finding::is_error);
        let temporary_origin = status.kind == EdgeKind::Quick;
        let edge = Edge {
            name: (
                Some(status.kind),
                status.origin.clone().filter(|_| !temporary_origin),
            ),
            epoch: status.epoch,
            wakes: status.wakes,
            wants_probe: status.phase == Phase::Up && status.needs_probe(),
            repairs: if knows_why {
                Vec::new()
            } else {
                status.repairs.clone()
            },
            temporary_origin,
            lookup_after: status.lookup_after,
            settling_until: status.settling_until,
            fetching_certificate: status.fetching_certificate,
        };
        self.readiness.handle(Event::Edge(edge), Instant::now());
        self.edge = status;
    }
}

impl Supervisor {
    /// `gate` is already bound.
    pub fn start(app: AppState, attempt_log: AttemptLog, gate: SocketAddr) -> Self {
        let chosen = app.policy.current().edge.clone();
        let ingress = Ingress::start(chosen.spec.clone(), edge_context(&app.settings, gate));
        let known = Known {
            edge: EdgeStatus::starting(&chosen.spec),
            readiness: Readiness::new(app.settings.probe.interval, Instant::now()),
            probed: None,
            called_in: None,
        };
        let supervisor = Self(Arc::new(Shared {
            app,
            attempt_log,
            echo: Echo::default(),
            status: ingress.status(),
            ingress,
            local_origin: Origin::loopback(gate),
            chosen: Mutex::new(chosen),
            switching: tokio::sync::Mutex::default(),
            known: Mutex::new(known),
            doctor_probed: tokio::sync::Notify::new(),
            proxy_seen: Mutex::default(),
        }));
        tokio::spawn(supervisor.clone().follow_setup());
        tokio::spawn(watch::run(supervisor.clone()));
        supervisor
    }

    /// The edge's origin or, while it has none, the gate's loopback URL.
    pub fn origin(&self) -> Origin {
        self.0
            .status
            .borrow()
            .origin
            .clone()
            .unwrap_or_else(|| self.local_origin())
    }

    pub fn local_origin(&self) -> Origin {
        self.0.local_origin.clone()
    }

    pub fn ingress(&self) -> &Ingress {
        &self.0.ingress
    }

    pub fn echo(&self) -> &Echo {
        &self.0.echo
    }

    /// Only a request that took the public path says anything about the edge.
    pub fn route(&self, headers: &HeaderMap, grant: Option<&Grant>) -> Route {
        let status = self.0.status.borrow();
        let origin = status.origin.as_ref();
        let has_public_host = || {
            let host = headers
                .get(header::HOST)
                .and_then(|host| Origin::parse(host.to_str().ok()?).ok());
            origin.is_some() && host.as_ref() == origin
        };
        let through_edge = match status.kind {
            EdgeKind::Local => false,
            EdgeKind::OpenAi => grant.is_some_and(|grant| {
                grant.kind == GrantKind::Bridge && grant.name == OPENAI_BRIDGE
            }),
            // Requests from inside the tailnet have the same host, and work while Funnel is broken.
            EdgeKind::Funnel => headers.contains_key("tailscale-funnel-request"),
            EdgeKind::Cloudflare | EdgeKind::Quick => {
                headers.contains_key("cf-warp-tag-id") || has_public_host()
            }
            // A bare proxy leaves no mark, but a client that signed in at the public origin uses it.
            EdgeKind::External | EdgeKind::Acme => {
                headers.contains_key("x-forwarded-for")
                    || grant
                        .is_some_and(|grant| origin.is_some() && grant.audience.as_ref() == origin)
                    || has_public_host()
            }
        };
        if through_edge {
            Route::Edge(status.kind)
        } else {
            Route::Local
        }
    }

    /// A request with a valid token arrived.
    pub fn saw_request(&self, route: Route) {
        if route != Route::Local {
            self.0
                .known
                .lock()
                .readiness
                .handle(Event::Traffic, Instant::now());
        }
    }

    /// A tool call succeeded.
    pub fn saw_success(&self, caller: &Caller) {
        let (kind, epoch) = {
            let status = self.0.status.borrow();
            (status.kind, status.epoch)
        };
        if caller.route == Route::Edge(kind) || kind == EdgeKind::Local {
            self.0.known.lock().called_in = Some(epoch);
        }
    }

    pub fn report(&self) -> Report {
        self.report_with(Inspection::default())
    }

    /// The report, with what a fresh look at the edge's programs has found.
    pub fn report_with(&self, inspection: Inspection) -> Report {
        let source = self.0.chosen.lock().source;
        let known = self.known();
        let mut status = known.edge.clone();
        let is_new = |fresh: &Finding| known.edge.findings.iter().all(|old| old.code != fresh.code);
        status
            .findings
            .extend(inspection.findings.into_iter().filter(is_new));
        status.when_tls_dropped = inspection.when_tls_dropped.or(status.when_tls_dropped);
        let assessment = known.assess(&status);
        let (state, findings) = (assessment.state(), assessment.findings());
        drop(known);
        let edge = EdgeReport {
            kind: status.kind,
            source,
            origin: Some(status.origin.unwrap_or_else(|| self.local_origin())),
            phase: status.phase,
            epoch: status.epoch,
            restarts: status.restarts,
            wakes: status.wakes,
        };
        let mut report = Report::new(state, edge, findings);
        report.add(self.proxy_finding());
        let policy = self.0.app.policy.current();
        report.add(clients::findings(
            &self.0.attempt_log.attempts(),
            &policy.config.gate.callbacks,
            Timestamp::now(),
        ));
        report
    }

    /// The last probe since the edge came up.
    pub fn last_probe(&self) -> Option<Diagnosis> {
        let known = self.known();
        known
            .assess(&known.edge)
            .probed
            .map(|probed| probed.diagnosis.clone())
    }

    /// Probes now, unless the edge is down, needs no probe, or has a name too new to look up.
    /// The result informs the state, but is not counted towards a repair.
    pub async fn probe_now(&self) -> Option<Diagnosis> {
        let edge = {
            let known = self.known();
            known
                .readiness
                .may_probe(Instant::now())
                .then(|| known.edge.clone())?
        };
        let probed = self.probe(&edge).await?;
        let (epoch, diagnosis) = (edge.epoch, probed.diagnosis.clone());
        self.learn(
            Event::DoctorProbed {
                epoch,
                outcome: probed.outcome(),
            },
            epoch,
            Some(probed),
        );
        self.0.doctor_probed.notify_one();
        // The state rests on the latest probe, which may not be this one.
        self.last_probe().or(Some(diagnosis))
    }

    async fn probe(&self, edge: &EdgeStatus) -> Option<Probed> {
        let target = assess::target(edge)?;
        let started = Instant::now();
        let seen = observe(
            &target,
            &self.0.app.settings.probe,
            Depth::OwnGate(&self.0.echo),
        )
        .await;
        Some(Probed::new(&seen, edge, started))
    }

    /// Returns whether the probe was of the edge as it is now. Of two, the later start wins.
    fn learn(&self, event: Event, epoch: u64, probed: Option<Probed>) -> bool {
        let mut known = self.known();
        if let (Some(latest), Some(probed)) = (&known.probed, &probed)
            && latest.started > probed.started
        {
            if matches!(event, Event::Probed { .. }) {
                known.readiness.handle(Event::Overtaken, Instant::now());
            }
            return false;
        }
        known.readiness.handle(event, Instant::now());
        let is_current = known.edge.epoch == epoch && known.edge.phase == Phase::Up;
        if is_current {
            known.probed = probed;
        }
        is_current
    }

    fn state(&self) -> State {
        let known = self.known();
        known.assess(&known.edge).state()
    }

    /// Brought up to date with the edge, so that no reader pairs a new edge with an old probe.
    fn known(&self) -> MutexGuard<'_, Known> {
        let mut known = self.0.known.lock();
        let status = self.0.status.borrow();
        if *status != known.edge {
            known.follow(status.clone());
        }
        known
    }

    /// Returns once the edge has come up, or has said why it can't.
    pub async fn settled(&self) {
        let _ = self
            .0
            .status
            .clone()
            .wait_for(|status| status.phase != Phase::Starting)
            .await;
    }

    /// Switches to the edge that the precedence now picks, if that is another.
    pub async fn apply_choice(&self) {
        let _switching = self.0.switching.lock().await;
        let choice = self.0.app.policy.current().edge.clone();
        let before = std::mem::replace(&mut *self.0.chosen.lock(), choice.clone());
        if before.spec != choice.spec {
            if before.spec.kind() == EdgeKind::External {
                self.saw_proxy();
            }
            self.0.ingress.switch(choice.spec).await;
        }
    }

    pub async fn shutdown(&self) {
        self.0.ingress.shutdown().await;
    }

    async fn follow_setup(self) {
        let mut changes = self.0.app.policy.changes();
        loop {
            self.apply_choice().await;
            if changes.changed().await.is_err() {
                return;
            }
        }
    }
}
