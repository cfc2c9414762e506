//! Runs the edge that the precedence picks and those added beside it, each under its own supervisor.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use edgeward_common::finding::Finding;
use edgeward_ingress::{Choice, EdgeKind, EdgeSpec, Origin, Source, Withdrawal};
use jiff::Timestamp;
use tokio::{
    net::TcpListener,
    sync::{Mutex, mpsc, watch},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    attempts::AttemptLog,
    clients,
    report::{EdgeSummary, Report},
    supervisor::{Supervisor, edge_context},
};
use crate::{access::oauth::Grant, instance::AppState, mcp::Caller};

const RETRY_START: Duration = Duration::from_secs(2);

/// The edges' own sockets, as they are opened, for the gate to serve.
pub type Sockets = mpsc::UnboundedReceiver<(Supervisor, TcpListener)>;

#[derive(Clone)]
pub struct Edges(Arc<Shared>);

struct Shared {
    app: AppState,
    attempt_log: AttemptLog,
    gate: SocketAddr,
    /// Never empty once started. The first is the one that the precedence picked.
    running: watch::Sender<Vec<Supervisor>>,
    sockets: mpsc::UnboundedSender<(Supervisor, TcpListener)>,
    switching: Mutex<Switching>,
}

#[derive(Default)]
struct Switching {
    /// Added edges that `--local` or `edge off` keeps from running, though they are saved.
    held: Vec<EdgeSpec>,
    /// While Funnel is not an edge, closes the handler that a killed run may have left.
    closing_funnel: Option<AbortOnDropHandle<()>>,
    is_shut_down: bool,
}

impl Edges {
    /// `gate` is already bound.
    pub async fn start(
        app: AppState,
        attempt_log: AttemptLog,
        gate: SocketAddr,
    ) -> anyhow::Result<(Self, Sockets)> {
        let policy = app.policy.current();
        let mut switching = Switching::default();
        if (&policy.edge.spec, policy.edge.source) == (&EdgeSpec::Local, Source::Flag) {
            switching.held = policy.config.added_edges.to_vec();
        }
        let (sockets, opened) = mpsc::unbounded_channel();
        let edges = Self(Arc::new(Shared {
            app,
            attempt_log,
            gate,
            running: watch::Sender::default(),
            sockets,
            switching: Mutex::new(switching),
        }));
        edges.apply().await?;
        tokio::spawn(edges.clone().follow_config());
        Ok((edges, opened))
    }

    /// The edge that the precedence picked.
    pub fn first(&self) -> Supervisor {
        self.0.running.borrow()[0].clone()
    }

    pub fn all(&self) -> Vec<Supervisor> {
        self.0.running.borrow().clone()
    }

    pub fn of_kind(&self, kind: EdgeKind) -> Option<Supervisor> {
        let running = self.0.running.borrow();
        running.iter().find(|edge| edge.kind() == kind).cloned()
    }

    /// Whose a request on `GATEKEEPER_PORT` is. The owner can point a proxy, a dashboard's route
    /// and a Funnel handler there, all at once; the last two always pass the public name on.
    pub fn on_shared_port(&self, host: Option<&str>) -> Supervisor {
        let running = self.0.running.borrow();
        let is_named = |edge: &&Supervisor| {
            matches!(edge.kind(), EdgeKind::Cloudflare | EdgeKind::Funnel) && edge.is_named(host)
        };
        let is_proxy = |edge: &&Supervisor| edge.kind() == EdgeKind::External;
        match &running[..] {
            [only] => only,
            all => (all.iter().find(is_named))
                .or_else(|| all.iter().find(is_proxy))
                .unwrap_or(&all[0]),
        }
        .clone()
    }

    /// Where the owner's phone can reach the gate: a public origin, if possible one that works.
    pub fn origin_for_owner(&self) -> Origin {
        let running = self.0.running.borrow();
        let rank = |edge: &&Supervisor| (edge.origin().is_loopback(), !edge.state().is_healthy());
        match &running[..] {
            [only] => only,
            all => all.iter().min_by_key(rank).unwrap_or(&all[0]),
        }
        .origin()
    }

    /// Whether the grant's origin is still one of ours.
    pub fn serve(&self, grant: &Grant) -> bool {
        let origins: Vec<_> = self.all().iter().map(Supervisor::origin).collect();
        let mut public = origins.iter().filter(|origin| !origin.is_loopback());
        public.clone().next().is_none() || public.any(|origin| grant.is_for(origin))
    }

    /// A tool call succeeded.
    pub fn saw_success(&self, caller: &Caller) {
        (self.0.running.borrow().iter()).for_each(|edge| edge.saw_success(caller));
    }

    pub fn report(&self) -> Report {
        let edges = self.all();
        self.report_of(edges.iter().map(|edge| edge.summary(None)).collect())
    }

    pub(super) fn report_of(&self, edges: Vec<EdgeSummary>) -> Report {
        let mut report = Report::of(edges);
        let policy = self.0.app.policy.current();
        report.add(clients::findings(
            &self.0.attempt_log.attempts(),
            &policy.config.gate.callbacks,
            Timestamp::now(),
        ));
        report
    }

    /// Returns once each edge has come up, or has said why it can't.
    pub async fn settled(&self) {
        futures::future::join_all(self.all().iter().map(Supervisor::settled)).await;
    }

    /// Starts, changes and stops edges until they are the chosen ones. The others are not touched.
    pub async fn apply(&self) -> anyhow::Result<()> {
        let mut switching = self.0.switching.lock().await;
        if switching.is_shut_down {
            return Ok(());
        }
        let mut wanted = self.0.app.policy.current().edges();
        switching
            .held
            .retain(|held| wanted.iter().any(|choice| choice.spec == *held));
        wanted.retain(|choice| {
            choice.source != Source::Added || !switching.held.contains(&choice.spec)
        });
        let is_wanted = |kind| wanted.iter().any(|choice| choice.spec.kind() == kind);
        let mut unwanted = self.all();
        unwanted.retain(|edge| !is_wanted(edge.kind()));
        futures::future::join_all(unwanted.iter().map(Supervisor::shutdown)).await;
        self.close_funnel_unless(is_wanted(EdgeKind::Funnel), &mut switching)
            .await;

        let (mut running, mut failure) = (Vec::new(), Ok(()));
        for choice in wanted {
            match self.run(choice).await {
                Ok(edge) => running.push(edge),
                Err(error) if running.is_empty() => return Err(error),
                Err(error) => failure = Err(error),
            }
        }
        let is_proxy = |edge: &Supervisor| edge.kind() == EdgeKind::External;
        if unwanted.iter().any(is_proxy) {
            running[0].saw_proxy();
        } else if running[1..].iter().any(is_proxy) {
            running[0].forget_proxy();
        }
        self.0.running.send_replace(running);
        failure
    }

    async fn run(&self, choice: Choice) -> anyhow::Result<Supervisor> {
        let kind = choice.spec.kind();
        if let Some(edge) = self.of_kind(kind).filter(|edge| !edge.is_shut_down()) {
            edge.choose(choice).await;
            return Ok(edge);
        }
        let (edge, socket) = Supervisor::start(self.0.app.clone(), choice, self.0.gate)
            .with_context(|| format!("can't open a loopback port for {}", kind.title()))?;
        if let Some(socket) = socket {
            let _ = self.0.sockets.send((edge.clone(), socket));
        }
        Ok(edge)
    }

    async fn close_funnel_unless(&self, is_wanted: bool, switching: &mut Switching) {
        if !is_wanted {
            switching.closing_funnel.get_or_insert_with(|| {
                let context = edge_context(&self.0.app.settings, self.0.gate);
                AbortOnDropHandle::new(tokio::spawn(edgeward_ingress::close_leftover(context)))
            });
        } else if let Some(closing) = switching.closing_funnel.take() {
            closing.abort();
            let _ = closing.await;
        }
    }

    /// As [`Edges::apply`], and runs this one also if it was turned off.
    pub async fn turn_on(&self, spec: &EdgeSpec) -> anyhow::Result<()> {
        (self.0.switching.lock().await.held).retain(|held| held != spec);
        self.apply().await?;
        let edge = self.of_kind(spec.kind());
        if let Some(edge) = edge.filter(|edge| edge.choice().spec == *spec) {
            edge.ingress().switch(spec.clone()).await;
        }
        Ok(())
    }

    /// Stops them all whatever is saved, and withdraws what they published.
    pub async fn turn_off(&self) -> Result<Withdrawal, Finding> {
        let mut switching = self.0.switching.lock().await;
        switching.held = self.0.app.policy.current().config.added_edges.to_vec();
        let edges = self.all();
        futures::future::join_all(edges.iter().map(|edge| edge.ingress().stop())).await;
        edgeward_ingress::withdraw(self.0.gate, &self.0.app.settings.places.state_dir).await
    }

    pub async fn shutdown(&self) {
        // They stop at once, also in the middle of a switch; what that starts stops after it.
        let stop_all = async || {
            futures::future::join_all(self.all().iter().map(Supervisor::shutdown)).await;
        };
        let (_, mut switching) = tokio::join!(stop_all(), self.0.switching.lock());
        *switching = Switching {
            is_shut_down: true,
            ..Switching::default()
        };
        stop_all().await;
    }

    async fn follow_config(self) {
        let mut changes = self.0.app.policy.changes();
        loop {
            if let Err(error) = self.apply().await {
                tracing::warn!("{error:#}; trying again");
                tokio::time::sleep(RETRY_START).await;
            } else if changes.changed().await.is_err() {
                return;
            }
        }
    }
}
