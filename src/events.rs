//! The one bus on which the parts say what has happened. The panel and the notices listen to it.

use std::time::Duration;

use edgeward_common::finding::Code;
use edgeward_ingress::{EdgeKind, Origin};
use tokio::sync::{broadcast, watch};

const MAX_UNREAD: usize = 256;

/// What the owner may want to be told of. None holds text that a client wrote, a path or a secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// A new request waits.
    Approval,
    /// By itself, and not because someone stopped it.
    TaskEnded {
        after: Duration,
        succeeded: bool,
    },
    ClientSignedIn,
    /// With no passkey.
    BrowserSignedIn,
    NewPasskey,
    ProviderSignInLapsed {
        name: String,
    },
    EdgeDown {
        edge: EdgeKind,
        cause: Code,
    },
    EdgeUp {
        edge: EdgeKind,
        cause: Code,
        after: Duration,
    },
    NewUrl(Origin),
    /// An edge has just been seen to work.
    ProbePassed,
}

/// Publishing never waits for a listener.
#[derive(Clone)]
pub struct Bus {
    events: broadcast::Sender<Event>,
    changes: watch::Sender<i64>,
}

impl Default for Bus {
    fn default() -> Self {
        Self {
            events: broadcast::Sender::new(MAX_UNREAD),
            // From the time, so that a count from before a restart does not pass for the present one.
            changes: watch::Sender::new(jiff::Timestamp::now().as_millisecond()),
        }
    }
}

impl Bus {
    pub fn publish(&self, event: Event) {
        let _ = self.events.send(event);
        self.changed();
    }

    /// Something that the owner can look at is different now.
    pub fn changed(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    /// A count that grows with each event and each change.
    pub fn changes(&self) -> watch::Receiver<i64> {
        self.changes.subscribe()
    }
}
