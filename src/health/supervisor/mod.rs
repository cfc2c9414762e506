//! Runs one edge, proves from outside that it works, and repairs it when it does not.

mod assess;
pub mod history;
mod limits;
mod news;
mod proxy;
mod public_dns;
mod readiness;
mod watch;

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use edgeward_common::finding::Finding;
use edgeward_ingress::{
    Choice, EdgeKind, EdgeReport, EdgeStatus, Ingress, Inspection, Origin, Phase, State,
};
use edgeward_probes::{BUDGET, Depth, Diagnosis, Echo, observe};
use http::{HeaderMap, header};
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;

pub use self::public_dns::edge_context;
use self::{
    assess::{Assessment, Probed},
    limits::Limits,
    readiness::{Edge, Event, Readiness, Standing},
};
use crate::{
    access::oauth::Grant,
    health::report::EdgeSummary,
    instance::AppState,
    mcp::{Caller, Route},
};

/// Tailscale holds a handshake for this long while it orders a certificate.
const CERTIFICATE_ORDER_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

impl PartialEq for Supervisor {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Where a request reached the gate.
#[derive(Clone, Copy, PartialEq)]
pub enum Socket {
    /// Only this edge forwards to it.
    Own,
    /// `GATEKEEPER_PORT`, which local clients share with an edge that the owner points at it.
    Shared,
}

struct Shared {
    app: AppState,
    kind: EdgeKind,
    echo: Echo,
    ingress: Ingress,
    status: tokio::sync::watch::Receiver<EdgeStatus>,
    local_origin: Origin,
    chosen: Mutex<Choice>,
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
    limits: Limits,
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
            limits: match standing {
                Standing::Reached => &self.limits.findings,
                _ => &[],
            },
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
        if status.epoch != self.edge.epoch {
            self.limits = Limits::default();
        }
        self.edge = status;
    }
}

impl Supervisor {
    /// `gate` is already bound. The caller serves the edge's own socket.
    pub(super) fn start(
        app: AppState,
        chosen: Choice,
        gate: SocketAddr,
    ) -> io::Result<(Self, Option<TcpListener>)> {
        let (ingress, socket) = Ingress::start(chosen.clone(), edge_context(&app.settings, gate))?;
        let known = Known {
            edge: EdgeStatus::starting(&chosen.spec),
            readiness: Readiness::new(app.settings.probe.interval, Instant::now()),
            probed: None,
            limits: Limits::default(),
            called_in: None,
        };
        let supervisor = Self(Arc::new(Shared {
            app,
            kind: chosen.spec.kind(),
            echo: Echo::default(),
            status: ingress.status(),
            ingress,
            local_origin: Origin::loopback(gate),
            chosen: Mutex::new(chosen),
            known: Mutex::new(known),
            doctor_probed: tokio::sync::Notify::new(),
            proxy_seen: Mutex::default(),
        }));
        tokio::spawn(watch::run(supervisor.clone()));
        Ok((supervisor, socket))
    }

    pub fn kind(&self) -> EdgeKind {
        self.0.kind
    }

    pub fn choice(&self) -> Choice {
        self.0.chosen.lock().clone()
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

    /// Whether a request's host is this edge's public name.
    pub fn is_named(&self, host: Option<&str>) -> bool {
        let status = self.0.status.borrow();
        let origin = status.origin.as_ref();
        (origin.zip(host))
            .is_some_and(|(ours, host)| Origin::parse(host).is_ok_and(|to| to == *ours))
    }

    /// Only a request that took the public path says anything about the edge.
    pub fn route(&self, socket: Socket, headers: &HeaderMap, grant: Option<&Grant>) -> Route {
        let is_forwarded = || {
            let host = headers.get(header::HOST);
            headers.contains_key("x-forwarded-for")
                || self.is_named(host.and_then(|host| host.to_str().ok()))
        };
        let through_edge = match (self.kind(), socket) {
            // Requests from inside the tailnet take the same handler, and work while Funnel is broken.
            (EdgeKind::Funnel, _) => headers.contains_key("tailscale-funnel-request"),
            (_, Socket::Own) => true,
            (EdgeKind::Cloudflare, _) => is_forwarded(),
            // A bare proxy leaves no mark, but a client that signed in at the public origin uses it.
            (EdgeKind::External, _) => {
                is_forwarded() || grant.is_some_and(|grant| grant.audience == Some(self.origin()))
            }
            _ => false,
        };
        if through_edge {
            Route::Edge(self.kind())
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
    pub(super) fn saw_success(&self, caller: &Caller) {
        let own_route = match self.kind() {
            EdgeKind::Local => Route::Local,
            kind => Route::Edge(kind),
        };
        if caller.route == own_route {
            let epoch = self.0.status.borrow().epoch;
            self.0.known.lock().called_in = Some(epoch);
        }
    }

    /// How the edge stands, with what a fresh look at its programs has found.
    pub fn summary(&self, inspection: Option<Inspection>) -> EdgeSummary {
        let inspection = inspection.unwrap_or_default();
        let source = self.0.chosen.lock().source;
        let known = self.known();
        let mut status = known.edge.clone();
        let is_new = |fresh: &Finding| known.edge.findings.iter().all(|old| old.code != fresh.code);
        status
            .findings
            .extend(inspection.findings.into_iter().filter(is_new));
        status.when_tls_dropped = inspection.when_tls_dropped.or(status.when_tls_dropped);
        let assessment = known.assess(&status);
        let (state, mut findings) = (assessment.state(), assessment.findings());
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
        findings.extend(self.proxy_finding());
        findings.sort_by_key(|finding| finding.severity);
        EdgeSummary {
            edge,
            state,
            findings,
        }
    }

    /// The last probe since the edge came up.
    pub fn last_probe(&self) -> Option<Diagnosis> {
        let known = self.known();
        let assessment = known.assess(&known.edge);
        let mut diagnosis = assessment.probed?.diagnosis.clone();
        if let Some(limit) = assessment.limits.first() {
            diagnosis.warn_of(limit.code);
        }
        Some(diagnosis)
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
        let probed = self.probe(&edge, Duration::ZERO).await?;
        let (epoch, diagnosis) = (edge.epoch, probed.diagnosis.clone());
        let (passed_at, until) = (probed.passed_at, probed.started + BUDGET);
        self.learn(
            Event::DoctorProbed {
                epoch,
                outcome: probed.outcome(),
            },
            epoch,
            Some(probed),
        );
        self.0.doctor_probed.notify_one();
        if let Some(address) = passed_at {
            self.try_body_now(&edge, address, until).await;
        }
        // The state rests on the latest probe, which may not be this one.
        self.last_probe().or(Some(diagnosis))
    }

    /// The supervisor's own probe. After one that was left waiting for a certificate, it sees the
    /// order out: only its end tells a slow order from a failed one, and each handshake starts another.
    async fn probe_patiently(&self, edge: &EdgeStatus) -> Option<Probed> {
        let is_new = (edge.settling_until).is_some_and(|until| Instant::now() < until);
        let has_stalled = (self.known().probed.as_ref()).is_some_and(|probed| probed.stalled);
        let awaits_order = has_stalled && (edge.fetching_certificate || is_new);
        let for_certificate = CERTIFICATE_ORDER_TIME * u32::from(awaits_order);
        self.probe(edge, for_certificate).await
    }

    async fn probe(&self, edge: &EdgeStatus, for_certificate: Duration) -> Option<Probed> {
        let target = assess::target(edge)?;
        let depth = match edge.kind {
            EdgeKind::Funnel => Depth::OwnGateSparingly(&self.0.echo, for_certificate),
            _ => Depth::OwnGate(&self.0.echo),
        };
        let started = Instant::now();
        let seen = observe(&target, &self.0.app.settings.probe, depth).await;
        let before = self.known().probed.as_ref().map(Probed::outcome);
        Some(Probed::new(&seen, edge, started, before))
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
            let passed_at = probed.as_ref().and_then(|probed| probed.passed_at);
            known.probed = probed;
            drop(known);
            if let Some(address) = passed_at {
                self.try_limits_if_due(address);
            }
        }
        is_current
    }

    pub fn state(&self) -> State {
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

    /// Follows a change in the edge's settings, or in what chose it.
    pub(super) async fn choose(&self, choice: Choice) {
        let before = std::mem::replace(&mut *self.0.chosen.lock(), choice.clone());
        if before.spec != choice.spec {
            self.0.ingress.switch(choice.spec).await;
        }
    }

    pub(super) async fn shutdown(&self) {
        self.0.ingress.shutdown().await;
    }

    pub(super) fn is_shut_down(&self) -> bool {
        self.0.ingress.is_shut_down()
    }
}
