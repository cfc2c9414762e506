//! One provider: its catalogue, and the state of the link to it.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use edgeward_common::keychain;
use parking_lot::Mutex;
use rmcp::{Peer, RoleClient};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Context, Definitions, NOT_STORED, Secrets,
    catalog::Catalog,
    connection::Signals,
    record, supervise,
    tokens::Tokens,
    view::{Details, SignIn, Standing, State, Summary, ToolView},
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
    pub(super) tokens: Option<Tokens>,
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
    SignedOut(String),
    /// Its secrets are sealed, and the keychain does not give their key.
    Locked(String),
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
        let pins = record::pins(&context.store, name);
        let secrets = record::secrets(&context.store, name);
        let unreadable = |error: &dyn std::fmt::Display| {
            Phase::Blocked(format!(
                "the store can't be read ({error}); restart edgeward"
            ))
        };
        let phase = match (&pins, &secrets) {
            (Err(error), _) => unreadable(error),
            (_, Err(error)) if error.is::<keychain::Unavailable>() => {
                Phase::Locked(error.to_string())
            }
            (_, Err(error)) => unreadable(error),
            _ => Phase::Off,
        };
        let (pins, (secrets, login)) = (pins.unwrap_or_default(), secrets.unwrap_or_default());
        let login =
            login.filter(|login| !secrets.has_token() && *source == Source::Url(login.url.clone()));
        let (pinned, offered) = (pins.pinned.into(), pins.offered.into());
        let catalog = Catalog::new(name, pinned, offered, Choice::default());
        Self {
            name: name.clone(),
            source: source.clone(),
            signals: Arc::new(Signals::new(&secrets)),
            secrets,
            tokens: login.map(|login| Tokens::new(Arc::clone(&context), name.clone(), login)),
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

    /// Whether the owner ever has, even if that has lapsed.
    pub fn has_signed_in(&self) -> bool {
        self.tokens.is_some()
    }

    pub(super) fn is_locked(&self) -> bool {
        matches!(self.link.borrow().phase, Phase::Locked(_))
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
                (None, phase) if matches!(phase.state(), State::Off | State::Blocked) => {
                    return None;
                }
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
            other => (None, other.fault().map(str::to_owned)),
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
            unfit: (catalog.entries.iter())
                .filter(|entry| entry.allowed && entry.standing == Standing::Unfit)
                .map(|entry| entry.tool.clone())
                .collect(),
            sign_in: match link.phase {
                Phase::SignedOut(_) => Some(SignIn::Needed),
                _ => self.has_signed_in().then_some(SignIn::Done),
            },
            needs_keychain: matches!(link.phase, Phase::Locked(_)),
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
            Self::Blocked(_) | Self::SignedOut(_) | Self::Locked(_) => State::Blocked,
        }
    }

    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Off | Self::Starting | Self::Ready(_) => None,
            Self::Down(fault)
            | Self::Blocked(fault)
            | Self::SignedOut(fault)
            | Self::Locked(fault) => Some(fault),
        }
    }
}
