//! Tells the owner what has happened, through ntfy or a webhook, and pings their heartbeat URL.
//!
//! It only listens to the bus, so it delays no call. Each target has a task of its own, so one that
//! hangs delays no other.

mod message;
mod outbox;
mod send;
pub mod targets;

use std::{collections::HashMap, time::Duration};

pub use message::{Message, Moment};
pub use send::send;
use tokio::{
    sync::{broadcast, broadcast::error::RecvError, mpsc},
    task::spawn_blocking,
    time::{Instant, sleep_until},
};

use self::{
    outbox::Outbox,
    targets::{Kind, Target},
};
use crate::{access::approvals::State, events::Event, health::edges::Edges, instance::AppState};

/// The owner is still in the chat when a shorter one ends.
const LONG_TASK: Duration = Duration::from_secs(30);

pub async fn run(mut events: broadcast::Receiver<Event>, app: AppState, edges: Edges) {
    let mut couriers: HashMap<String, mpsc::UnboundedSender<Event>> = HashMap::new();
    let mut known = Vec::new();
    loop {
        let event = match events.recv().await {
            Ok(Event::TaskEnded { after, .. }) if after < LONG_TASK => continue,
            Ok(event) => event,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        known = saved_targets(&app).await.unwrap_or(known);
        couriers.retain(|id, _| known.iter().any(|target| target.id == *id));
        let is_for =
            |target: &&Target| (target.kind == Kind::Heartbeat) == (event == Event::ProbePassed);
        for target in known.iter().filter(is_for) {
            let courier = couriers.entry(target.id.clone()).or_insert_with(|| {
                let (courier, events) = mpsc::unbounded_channel();
                tokio::spawn(carry(events, target.clone(), app.clone(), edges.clone()));
                courier
            });
            let _ = courier.send(event.clone());
        }
    }
}

/// None if the store can't be read just now.
async fn saved_targets(app: &AppState) -> Option<Vec<Target>> {
    let store = app.store.clone();
    spawn_blocking(move || targets::list(&store).ok())
        .await
        .ok()?
}

/// Ends when the target is removed.
async fn carry(
    mut events: mpsc::UnboundedReceiver<Event>,
    target: Target,
    app: AppState,
    edges: Edges,
) {
    let (mut outbox, mut was_failing) = (Outbox::new(Instant::now()), false);
    loop {
        let next = outbox.next(Instant::now());
        let due = async {
            let (at, event, count) = next?;
            sleep_until(at).await;
            Some((event, count))
        };
        let (event, count) = tokio::select! {
            biased;
            event = events.recv() => {
                let Some(event) = event else { return };
                outbox.add(event, Instant::now());
                continue;
            }
            Some(due) = due => due,
        };
        let saved = saved_targets(&app).await;
        if saved.is_some_and(|saved| saved.iter().all(|other| other.id != target.id)) {
            return;
        }
        let message = Message::of(&event, count, &moment(&app, Some(&edges)).await);
        if message.is_none() && target.kind != Kind::Heartbeat {
            outbox.discard(&event);
            continue;
        }
        let (delivery, retry_after) = send(&app.store, &target, message.as_ref()).await;
        if let (Some(why), false) = (&delivery.error, was_failing) {
            tracing::warn!("can't send to {}: {why}", target.id);
        }
        was_failing = delivery.error.is_some();
        match retry_after {
            // A late ping would vouch for a probe that is no longer true.
            Some(asked) if target.kind != Kind::Heartbeat => outbox.failed(asked, Instant::now()),
            _ => outbox.sent(&event, Instant::now()),
        }
    }
}

pub async fn moment(app: &AppState, edges: Option<&Edges>) -> Moment {
    let approvals = app.approvals.clone();
    let all = spawn_blocking(move || approvals.list().unwrap_or_default()).await;
    let waiting = (all.into_iter().flatten()).filter(|approval| approval.state == State::Waiting);
    Moment {
        origin: edges.map(Edges::origin_for_owner),
        has_panel: app.policy.current().config.panel.is_remote(),
        waiting: waiting.map(|approval| approval.id).collect(),
    }
}
