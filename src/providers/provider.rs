//! One provider: its catalogue, and the state of the link to it.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use parking_lot::Mutex;
use rmcp::{Peer, RoleClient};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Context, Definitions, NOT_STORED, Secrets,
    catalog::Catalog,
    connection::Signals,
    record, supervise,
    view::{Details, State, Summary, ToolView},
};
use crate::config::providers::{Choice, ProviderName, Source};

pub const MAX_CALLS_AT_ONCE: usize = 64;
/// How long a call waits for a provider that is starting.
const START_PATIENCE: Duration = Duration::from_secs(20);
/// How long `doctor` waits for a provider's answer.
const CHECK_TIME: Duration = Duration::from_secs(3);

pub struct Provider {
    pub name: ProviderName,
    pub(super) secrets: Secrets,
    pub source: Source,
    pub(super) context: Arc<Context>,
    pub(super) signals: Arc<Signals>,
    pub(super) link: watch::Sender<Link>,
    pub(super) slots: Semaphore,
    pub(super) stop: CancellationToken,
    catalog: Mutex<Arc<Catalog>>,
    /// Held while the catalogue is replaced, so that readers never wait for the store.
    revising: Mutex<()>,
}

pub(super) struct Link {
    pub phase: Phase,
    /// Grows each time that the provider has answered or failed to.
    pub checks: u64,
    pub restarts: u64,
}

pub(super) enum Phase {
    Off,
    Starting,
    Ready(Session),
    Down(String),
    Blocked(String),
}

/// A connection, as calls use it.
#[derive(Clone)]
pub(super) struct Session {
    pub peer: Peer<RoleClient>,
    pub lost: CancellationToken,
    pub pid: Option<u32>,
}

impl Provider {
    /// Blocks.
    pub(super) fn load(
        context: Arc<Context>,
        name: &ProviderName,
        source: &Source,
        stop: CancellationToken,
    ) -> Self {
        let (record, phase) = match record::load(&context.store, name) {
            Ok(record) => (record, Phase::Off),
            Err(error) => (
                record::Record::default(),
                Phase::Blocked(format!(
                    "the store can't be read ({error}); restart edgeward"
                )),
            ),
        };
        let (pinned, offered) = (record.pinned.into(), record.offered.into());
        let catalog = Catalog::new(name, pinned, offered, Choice::default());
        Self {
            name: name.clone(),
            source: source.clone(),
            signals: Arc::new(Signals::new(&record.secrets)),
            secrets: record.secrets,
            link: watch::Sender::new(Link {
                phase,
                checks: 0,
                restarts: 0,
            }),
            slots: Semaphore::new(MAX_CALLS_AT_ONCE),
            catalog: Mutex::new(Arc::new(catalog)),
            revising: Mutex::default(),
            context,
            stop,
        }
    }

    pub(super) fn supervise(self: &Arc<Self>, tasks: &TaskTracker) {
        if self.state() == State::Off {
            self.link.send_modify(|link| link.phase = Phase::Starting);
            tasks.spawn(supervise::keep_up(Arc::clone(self)));
        }
    }

    pub(super) fn catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.catalog.lock())
    }

    fn revise(&self, pinned: &Arc<Definitions>, offered: &Arc<Definitions>, choice: &Choice) {
        let (pinned, offered) = (Arc::clone(pinned), Arc::clone(offered));
        let catalog = Catalog::new(&self.name, pinned, offered, choice.clone());
        *self.catalog.lock() = Arc::new(catalog);
    }

    pub(super) fn choose(&self, choice: &Choice) {
        if self.catalog().choice != *choice {
            let _alone = self.revising.lock();
            let known = self.catalog();
            self.revise(&known.pinned, &known.offered, choice);
        }
    }

    /// Takes note of what the provider offers now. Blocks.
    pub(super) fn offer(&self, offered: Definitions) {
        let _alone = self.revising.lock();
        let (known, offered) = (self.catalog(), Arc::new(offered));
        if known.offered == offered || self.stop.is_cancelled() {
            return;
        }
        self.revise(&known.pinned, &offered, &known.choice);
        let name = &self.name;
        if known.held_back() == 0 && self.catalog().held_back() > 0 {
            tracing::warn!(
                "the provider {name} has new or changed tools; see `edgeward providers accept {name}`"
            );
        }
        if let Err(error) = record::set_offered(&self.context.store, name, &offered) {
            tracing::error!("can't save the tools of the provider {name}: {error}");
        }
    }

    /// Pins what the provider offers, if that is still what `digest` names. Blocks.
    pub fn accept(&self, digest: &str) -> anyhow::Result<()> {
        let _alone = self.revising.lock();
        let known = self.catalog();
        anyhow::ensure!(
            known.digest() == digest,
            "{} changed its tools again meanwhile, so nothing was accepted; review them again",
            self.name
        );
        record::set_pinned(&self.context.store, &self.name, &known.offered).context(NOT_STORED)?;
        self.revise(&known.offered, &known.offered, &known.choice);
        Ok(())
    }

    pub fn state(&self) -> State {
        self.link.borrow().phase.state()
    }

    /// Waits for a provider that is starting, and has one that is down tried once more.
    pub(super) async fn session(&self) -> Option<Session> {
        let usable = |link: &Link| match &link.phase {
            Phase::Ready(session)
                if !session.lost.is_cancelled() && !session.peer.is_transport_closed() =>
            {
                Some(session.clone())
            }
            _ => None,
        };
        let mut link = self.link.subscribe();
        let last_check = {
            let link = link.borrow();
            match (usable(&link), &link.phase) {
                (Some(session), _) => return Some(session),
                (None, Phase::Off | Phase::Blocked(_)) => return None,
                // Its supervisor has yet to say that it is down.
                (None, Phase::Ready(_)) => link.checks + 2,
                (None, _) => link.checks + 1,
            }
        };
        self.signals.look_now.notify_one();
        let settled = link.wait_for(|link| link.checks >= last_check);
        usable(
            &*tokio::time::timeout(START_PATIENCE, settled)
                .await
                .ok()?
                .ok()?,
        )
    }

    /// Has the supervisor look now, and waits a moment for what it finds.
    pub async fn check(&self) {
        let mut link = self.link.subscribe();
        let before = link.borrow().checks;
        self.signals.owner_asks.notify_one();
        let checked = link.wait_for(|link| link.checks > before);
        let _ = tokio::time::timeout(CHECK_TIME, checked).await;
    }

    pub fn summary(&self) -> Summary {
        self.summary_of(&self.catalog())
    }

    fn summary_of(&self, catalog: &Catalog) -> Summary {
        let link = self.link.borrow();
        let (session, fault) = match &link.phase {
            Phase::Ready(session) => (Some(session), None),
            Phase::Down(fault) | Phase::Blocked(fault) => (None, Some(fault.clone())),
            Phase::Off | Phase::Starting => (None, None),
        };
        let served = || catalog.entries.iter().filter(|entry| entry.is_served());
        // One that was written by hand may have a secret in it.
        let mut source = self.source.clone();
        Secrets::default().lift_from(&mut source);
        Summary {
            name: self.name.to_string(),
            source: source.to_string(),
            state: link.phase.state(),
            fault,
            pid: session.and_then(|session| session.pid),
            revision: session
                .and_then(|session| Some(session.peer.peer_info()?.protocol_version.to_string())),
            restarts: link.restarts,
            served: served().count(),
            read_only: served().filter(|entry| entry.read_only).count(),
            held_back: catalog.held_back(),
        }
    }

    pub fn details(&self) -> Details {
        let catalog = self.catalog();
        let tools = catalog
            .entries
            .iter()
            .map(|entry| ToolView::of(entry, &catalog));
        Details {
            summary: self.summary_of(&catalog),
            allows_all: catalog.choice.allow.is_none(),
            tools: tools.collect(),
            digest: catalog.digest(),
            secrets: self.secrets.names(),
            stderr: self.signals.last_lines(),
        }
    }
}

impl Phase {
    fn state(&self) -> State {
        match self {
            Self::Off => State::Off,
            Self::Starting => State::Starting,
            Self::Ready(_) => State::Ready,
            Self::Down(_) => State::Down,
            Self::Blocked(_) => State::Blocked,
        }
    }
}
