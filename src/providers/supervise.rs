//! The one loop that starts a provider, watches it and starts it again.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use edgeward_common::backoff::Backoff;
use rmcp::model::Tool;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Provider, catalog,
    connection::{Connection, Handshake, ListFault, list_tools},
    fault::was_answered,
    provider::{MAX_CALLS_AT_ONCE, Phase, Session},
    target::Target,
};
use crate::{
    audit::{Entry, Kind},
    config::providers::Source,
    events::Event,
};

/// Finds a provider that hangs, and a change that it did not announce.
const LOOK_EVERY: Duration = Duration::from_secs(30);
const ANSWER_TIME: Duration = Duration::from_secs(30);
/// However often a provider announces changes, or clients call one that is down.
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// A restart loses all that a program holds in memory, so it may fail to list its tools for a while.
const REFUSALS_PATIENCE: Duration = Duration::from_secs(60);
/// Only a new sign-in helps, unless the server's refusal was a passing fault.
const SIGNED_OUT_PAUSE: Duration = Duration::from_secs(5 * 60);

pub async fn keep_up(provider: Arc<Provider>) {
    let mut supervisor = Supervisor {
        provider: &provider,
        backoff: Backoff::for_restarts(),
        handshake: Handshake::Modern,
        connection: None,
        has_told: false,
        has_lapsed: false,
    };
    provider.stop.run_until_cancelled(supervisor.run()).await;
    supervisor.publish(Phase::Off);
    if let Some(connection) = supervisor.connection {
        connection.close().await;
    }
}

struct Supervisor<'a> {
    provider: &'a Arc<Provider>,
    backoff: Backoff,
    /// The one that worked last.
    handshake: Handshake,
    connection: Option<Connection>,
    /// Whether the log has this run of failures, so that a crash loop does not fill it.
    has_told: bool,
    /// Whether the owner has been told of that since it last worked.
    has_lapsed: bool,
}

impl Supervisor<'_> {
    async fn run(&mut self) {
        let mut changes = self.provider.context.policy.changes();
        loop {
            let failure = self.attempt().await;
            let mut pause = self.backoff.next_delay();
            if matches!(failure, Phase::SignedOut(_)) {
                pause = SIGNED_OUT_PAUSE;
                self.tell_of_lapse();
            }
            if let Some(fault) = failure.fault()
                && !std::mem::replace(&mut self.has_told, true)
            {
                tracing::warn!("the provider {} is down: {fault}", self.provider.name);
            }
            self.publish(failure);
            if let Some(connection) = self.connection.take() {
                connection.close().await;
            }
            let wanted = async {
                sleep(MIN_PAUSE).await;
                self.provider.signals.look_now.notified().await;
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = wanted => {}
                () = self.provider.signals.owner_asks.notified() => {}
                _ = changes.changed() => {}
            }
        }
    }

    fn tell_of_lapse(&mut self) {
        if self.provider.has_signed_in() && !std::mem::replace(&mut self.has_lapsed, true) {
            let name = self.provider.name.to_string();
            (self.provider.context.store.events()).publish(Event::ProviderSignInLapsed { name });
        }
    }

    /// Runs the provider for as long as it works, and says how that ended.
    async fn attempt(&mut self) -> Phase {
        let provider = self.provider;
        let down = |fault: String| failure(provider, &fault);
        let mut target = match prepare(provider).await {
            Ok(target) => target,
            Err(blocked) => return blocked,
        };
        if let Target::Remote { tokens, .. } = &mut target {
            tokens.clone_from(&provider.tokens);
        }
        let (connection, tools) =
            match Connection::open(&target, self.handshake, &provider.signals).await {
                Ok(opened) => opened,
                Err(fault) => return down(fault),
            };
        let lost = CancellationToken::new();
        let _fail_its_calls = lost.clone().drop_guard();
        let (peer, pid) = (connection.peer.clone(), connection.pid());
        (self.handshake, self.has_lapsed) = (connection.handshake, false);
        let connection = self.connection.insert(connection);
        take_note(provider, tools).await;
        come_up(
            provider,
            Session {
                peer: peer.clone(),
                lost,
                pid,
            },
        );

        let since = Instant::now();
        let ending = tokio::select! {
            fault = connection.ended() => down(fault),
            fault = watch_tools(provider, &peer) => down(fault),
            blocked = watch_folders(provider), if matches!(target, Target::Program(_)) => blocked,
        };
        if self.backoff.forgive_after(since.elapsed()) {
            self.has_told = false;
        }
        ending
    }

    fn publish(&self, phase: Phase) {
        self.provider.link.send_modify(|link| {
            link.phase = phase;
            link.checks += 1;
        });
    }
}

fn failure(provider: &Provider, fault: &str) -> Phase {
    let is_challenged = provider
        .signals
        .is_challenged
        .swap(false, Ordering::Relaxed);
    match (
        is_challenged && !provider.secrets.has_token(),
        provider.has_signed_in(),
    ) {
        (true, true) => Phase::SignedOut("its sign-in has expired".to_owned()),
        (true, false) => Phase::SignedOut("it needs a sign-in".to_owned()),
        (false, _) => Phase::Down(provider.signals.clean(fault)),
    }
}

fn come_up(provider: &Provider, session: Session) {
    provider.link.send_modify(|link| {
        if let Phase::Down(fault) = &link.phase {
            link.restarts += 1;
            let subject = format!("{}: {fault}", provider.name);
            let entry = Entry::new(Kind::Repair, "edgeward", "restart provider", &subject);
            provider.context.audit.record(entry);
        }
        link.phase = Phase::Ready(session);
        link.checks += 1;
    });
}

async fn prepare(provider: &Arc<Provider>) -> Result<Target, Phase> {
    let provider = Arc::clone(provider);
    let prepared = tokio::task::spawn_blocking(move || {
        Target::prepare(
            &provider.context,
            &provider.name,
            &provider.source,
            &provider.secrets,
        )
    });
    let prepared = prepared
        .await
        .unwrap_or_else(|panic| Err(panic.to_string()));
    prepared.map_err(Phase::Blocked)
}

async fn take_note(provider: &Arc<Provider>, tools: Vec<Tool>) {
    let provider = Arc::clone(provider);
    let note = move || provider.offer(catalog::definitions(tools, &provider.context.machine));
    let _ = tokio::task::spawn_blocking(note).await;
}

/// Asks for the list again and again, until the provider must be taken for broken.
async fn watch_tools(provider: &Arc<Provider>, peer: &rmcp::Peer<rmcp::RoleClient>) -> String {
    let is_busy = || provider.slots.available_permits() < MAX_CALLS_AT_ONCE;
    let patience = match provider.source {
        Source::Command { .. } => REFUSALS_PATIENCE,
        // The error may be of a session that the server has forgotten, and a new one costs nothing.
        Source::Url(_) => Duration::ZERO,
    };
    let (mut not_before, mut refusing_since) = (Instant::now(), None);
    loop {
        let due = async {
            let _ = timeout(LOOK_EVERY, provider.signals.look_now.notified()).await;
            sleep_until(not_before).await;
        };
        tokio::select! {
            () = due => {}
            () = provider.signals.owner_asks.notified() => {}
        }
        let was_busy = is_busy();
        match timeout(ANSWER_TIME, list_tools(peer)).await {
            Ok(Ok(tools)) => {
                refusing_since = None;
                take_note(provider, tools).await;
            }
            // Its pins still serve, and a restart would cut its calls short.
            Ok(Err(ListFault::Request(error)))
                if was_answered(&error)
                    && (refusing_since.get_or_insert_with(Instant::now).elapsed() < patience
                        || is_busy()) => {}
            Ok(Err(fault)) => return fault.to_string(),
            // Many servers do one thing at a time.
            Err(_) if was_busy || is_busy() => {}
            Err(_) => return "it stopped answering".to_owned(),
        }
        provider.link.send_modify(|link| link.checks += 1);
        not_before = Instant::now() + MIN_PAUSE;
    }
}

/// Ends when the owner shares the provider's code, of which it may load more at any time.
async fn watch_folders(provider: &Arc<Provider>) -> Phase {
    let mut changes = provider.context.policy.changes();
    loop {
        if let Err(blocked) = prepare(provider).await {
            return blocked;
        }
        if changes.changed().await.is_err() {
            return Phase::Off;
        }
    }
}
