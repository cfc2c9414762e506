//! Runs the chosen edge, and says what state it is in.

use std::{net::SocketAddr, sync::Arc};

use edgeward_ingress::{Choice, EdgeKind, EdgeStatus, Ingress, Origin, Phase};
use http::{HeaderMap, header};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    mcp::{Caller, Route},
    oauth::Grant,
    report::{EdgeReport, Report, State},
    services::Services,
    trace::Trace,
};

#[derive(Clone)]
pub struct Supervisor(Arc<Shared>);

struct Shared {
    services: Services,
    ingress: Ingress,
    status: watch::Receiver<EdgeStatus>,
    local_origin: Origin,
    chosen: Mutex<Choice>,
    switching: tokio::sync::Mutex<()>,
    /// The edge's epoch in which a client's call last succeeded.
    verified_epoch: Mutex<Option<u64>>,
}

impl Supervisor {
    /// `gate` is already bound.
    pub fn start(services: Services, _trace: Trace, gate: SocketAddr) -> anyhow::Result<Self> {
        let chosen = services.setup.current().edge.clone();
        let ingress = Ingress::start(chosen.spec.clone(), services.settings.edge_context(gate)?);
        let supervisor = Self(Arc::new(Shared {
            services,
            status: ingress.status(),
            ingress,
            local_origin: Origin::loopback(gate),
            chosen: Mutex::new(chosen),
            switching: tokio::sync::Mutex::default(),
            verified_epoch: Mutex::default(),
        }));
        tokio::spawn(supervisor.clone().follow_setup());
        Ok(supervisor)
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

    /// A bare proxy leaves no mark on a request, but a client that signed in at the public origin uses it.
    pub fn route(&self, headers: &HeaderMap, grant: Option<&Grant>) -> Route {
        let status = self.0.status.borrow();
        let Some(origin) = status
            .origin
            .as_ref()
            .filter(|_| status.kind != EdgeKind::Local)
        else {
            return Route::Local;
        };
        let host = headers
            .get(header::HOST)
            .and_then(|host| Origin::parse(host.to_str().ok()?).ok());
        let through_edge = host.as_ref() == Some(origin)
            || headers.contains_key("x-forwarded-for")
            || grant.is_some_and(|grant| grant.audience.as_ref() == Some(origin));
        if through_edge {
            Route::Edge(status.kind)
        } else {
            Route::Local
        }
    }

    /// A request with a valid token arrived.
    pub fn saw_request(&self, _route: Route) {}

    /// A tool call succeeded.
    pub fn saw_success(&self, caller: &Caller) {
        let status = self.0.status.borrow();
        if caller.route == Route::Edge(status.kind) || status.kind == EdgeKind::Local {
            *self.0.verified_epoch.lock() = Some(status.epoch);
        }
    }

    pub fn report(&self) -> Report {
        let status = self.0.status.borrow().clone();
        let state = match status.phase {
            Phase::Blocked => State::Blocked,
            Phase::Up if *self.0.verified_epoch.lock() == Some(status.epoch) => State::Verified,
            Phase::Up if status.kind == EdgeKind::Local => State::Ready,
            _ => State::NeedsAttention,
        };
        let edge = EdgeReport {
            kind: status.kind,
            source: self.0.chosen.lock().source,
            origin: Some(self.origin()),
            phase: status.phase,
            epoch: status.epoch,
            restarts: status.restarts,
            wakes: status.wakes,
        };
        Report::new(
            state,
            edge,
            status.findings.into_iter().map(Into::into).collect(),
        )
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
        let choice = self.0.services.setup.current().edge.clone();
        let before = std::mem::replace(&mut *self.0.chosen.lock(), choice.clone());
        if before.spec != choice.spec {
            self.0.ingress.switch(choice.spec).await;
        }
    }

    pub async fn shutdown(&self) {
        self.0.ingress.shutdown().await;
    }

    async fn follow_setup(self) {
        let mut changes = self.0.services.setup.changes();
        loop {
            self.apply_choice().await;
            if changes.changed().await.is_err() {
                return;
            }
        }
    }
}
