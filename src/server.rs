//! Wires an instance together, and takes it down in order.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{anyhow, bail};
use edgeward_common::secret::Secret;
use edgeward_ingress::Origin;
use tokio::{
    net::TcpListener,
    task::JoinHandle,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    audit::{Entry, Kind},
    config::{Config, Faults, Settings},
    gate::{Gate, listener, sockets},
    health::{attempts::AttemptLog, edges::Edges, supervisor::Socket},
    instance::{
        AppState,
        lock::{Claim, Contact},
    },
    mcp::{Dispatcher, Endpoint},
    notices,
    owner::{self, Live, Owner},
    store::clock,
};

/// Calls get this long to finish, and everything is done by `STOP_TIME`.
const DRAIN_TIME: Duration = Duration::from_millis(2_000);
const STOP_TIME: Duration = Duration::from_millis(2_800);
const POLL: Duration = Duration::from_secs(1);

pub struct Server {
    pub owner: Arc<Owner>,
    pub edges: Edges,
    gate: JoinHandle<()>,
    stop: CancellationToken,
    claim: Claim,
}

impl Server {
    pub async fn start(mut settings: Settings, config: Config) -> anyhow::Result<Self> {
        settings.places.create_state_dir()?;
        let claim = match Claim::take(&settings.places.state_dir)? {
            Ok(claim) => claim,
            Err(Contact { pid, gate, .. }) => bail!(
                "already running for {}, as process {pid} at {gate}, so nothing was started. See it with `edgeward status` or `edgeward panel`.",
                settings.places.state_dir.display()
            ),
        };
        // The ports are ours before any edge points at them.
        let (gate_listeners, panel_listener) = bind(&settings).await?;
        let (gate_address, panel) = (
            gate_listeners[0].local_addr()?,
            Origin::loopback(panel_listener.local_addr()?),
        );

        // With port 0 the system picks, and the sandbox must bar the real one.
        settings.panel_port = panel.port();
        let app = AppState::open(settings, config)?;
        settle_default_folder(&app)?;
        app.tools.exec.recover(&app.policy.current())?;
        app.tools.files.recover();
        app.tasks.recover()?;
        app.providers.start();
        tokio::spawn(app.audit.clone().write_batches());
        tokio::spawn(app.tasks.clone().retry_saves());
        tokio::spawn(app.clone().close_requests_as_folders_go());
        tokio::spawn(watch_edits_and_expiries(app.clone()));
        tokio::spawn(crate::install::sealing::follow(app.clone()));

        let events = app.store.events().subscribe();
        let attempt_log = AttemptLog::new(app.store.events().clone());
        let (edges, own_sockets) =
            Edges::start(app.clone(), attempt_log.clone(), gate_address).await?;
        let stop = CancellationToken::new();
        tokio::spawn(notices::run(events, app.clone(), edges.clone()));

        let contact = Contact {
            pid: std::process::id(),
            gate: Origin::loopback(gate_address),
            panel,
            key: Secret::generate("ewo_"),
            as_service: crate::instance::lock::is_service(),
        };
        crate::install::last_start::remember(&app.settings, &app.policy.current().config);
        let live = Live::new(edges.clone(), attempt_log.clone(), contact.clone());
        let owner = Arc::new(Owner {
            app,
            live: Some(live),
        });
        let gate = gate(&owner, &edges, &attempt_log);
        let gate = tokio::spawn(sockets::serve(
            gate,
            gate_listeners,
            own_sockets,
            stop.clone(),
        ));
        let panel_router = owner::router(Arc::clone(&owner));
        let router_for = move |_: Option<&str>| panel_router.clone();
        tokio::spawn(listener::serve(panel_listener, router_for, stop.clone()));

        let server = Self {
            owner,
            edges,
            gate,
            stop,
            claim,
        };
        if let Err(error) = server.claim.publish(&contact) {
            server.stop().await;
            return Err(error);
        }
        Ok(server)
    }

    pub async fn stop(self) {
        let app = &self.owner.app;
        self.claim.withdraw();
        self.stop.cancel();
        // Panels that wait for a change would hold up the drain.
        app.store.events().changed();
        let deadline = Instant::now() + STOP_TIME;
        // The edge stays up meanwhile, since the answers leave through it.
        let _ = timeout(DRAIN_TIME, self.gate).await;
        let stopped = timeout_at(deadline, async {
            tokio::join!(
                app.tasks.shutdown(),
                app.providers.shutdown(),
                self.edges.shutdown()
            )
        })
        .await;
        if stopped.is_err() {
            tracing::warn!(
                "the edge or a command was slow to stop; `edgeward edge off` makes sure that nothing stays published"
            );
        }
        if let Err(error) = app.audit.flush() {
            tracing::error!("can't write the last audit rows: {error}");
        }
    }
}

fn gate(owner: &Arc<Owner>, edges: &Edges, attempt_log: &AttemptLog) -> Gate {
    let (app, witness) = (&owner.app, edges.clone());
    let dispatcher = Dispatcher::new(app.clone(), move |caller| witness.saw_success(caller));
    Gate {
        authority: app.authority.clone(),
        approvals: app.approvals.clone(),
        audit: app.audit.clone(),
        policy: app.policy.clone(),
        pause: app.pause.clone(),
        tools: Arc::clone(&app.tools),
        providers: app.providers.clone(),
        edges: edges.clone(),
        supervisor: edges.first(),
        socket: Socket::Shared,
        attempt_log: attempt_log.clone(),
        mcp: Arc::new(Endpoint::new(Arc::new(dispatcher))),
        bodies: Default::default(),
        events: app.store.events().clone(),
        owner_app: owner.clone(),
    }
}

/// A folder that was saved by hand counts as the owner's choice too.
fn settle_default_folder(app: &AppState) -> anyhow::Result<()> {
    if !app.policy.current().config.folders.is_empty() {
        app.settings.places.release_default_folder();
    }
    app.policy.create_default_folder()
}

/// Calls notice a hand edit or an expiry by themselves; the edge and running tasks need someone to look.
async fn watch_edits_and_expiries(app: AppState) {
    let (mut audited_edits, mut checked) = (0, clock::now_ms());
    let mut fault = None;
    loop {
        tokio::time::sleep(POLL).await;
        if std::mem::replace(&mut fault, app.policy.fault()) != fault {
            app.store.events().changed();
        }
        if std::mem::replace(&mut audited_edits, app.policy.hand_edits()) != audited_edits {
            app.audit.record(Entry::new(
                Kind::Owner,
                "owner (by hand)",
                "config.reload",
                "config.toml",
            ));
            let _ = settle_default_folder(&app);
        }
        let since = std::mem::replace(&mut checked, clock::now_ms());
        let _ = app.authority.end_work_expired(since..=checked);
        app.end_disallowed_tasks().await;
    }
}

/// The gate's sockets, of which the first is reachable on loopback, and the panel's.
async fn bind(settings: &Settings) -> anyhow::Result<(Vec<TcpListener>, TcpListener)> {
    let loopback = |port| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port);
    let gate = async {
        let chosen = listen(settings.gate, "GATEKEEPER_PORT").await?;
        // Tunnels and local clients always use loopback, also when a proxy needs another address.
        match chosen.local_addr() {
            Ok(bound) if !bound.ip().is_loopback() && !bound.ip().is_unspecified() => Ok(vec![
                listen(loopback(bound.port()), "GATEKEEPER_PORT").await?,
                chosen,
            ]),
            _ => Ok(vec![chosen]),
        }
    };
    match (
        gate.await,
        listen(loopback(settings.panel_port), "PANEL_PORT").await,
    ) {
        (Ok(gate), Ok(panel)) => Ok((gate, panel)),
        (gate, panel) => Err(anyhow!(Faults(
            gate.err().into_iter().chain(panel.err()).collect()
        ))),
    }
}

async fn listen(address: SocketAddr, variable: &str) -> Result<TcpListener, String> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("port {} is in use by another program; stop that one, or set {variable} to a free port", address.port())
        }
        io::ErrorKind::AddrNotAvailable => {
            format!("this machine has no address {}; correct GATEKEEPER_HOST, or leave it unset", address.ip())
        }
        _ => format!("can't listen on {address} ({error}); set {variable} to another port"),
    })
}
