//! How a probe learns that its request reached this very process.
//!
//! Probe and gate share one [`Echo`]. For each request the probe draws a ticket, and the gate
//! answers it once, with a proof that nobody else knows. A ticket lives only as long as its
//! request, so a stranger, or a wrong server that saw one, has nothing to use.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use edgeward_common::secret::random_bytes;
use futures::{Stream, StreamExt, stream};
use http::{HeaderMap, header};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::observation::Heard;

/// Marks every request of a probe of our own gate.
pub(crate) const MARK_HEADER: &str = "edgeward-probe";
/// Asks for an echo.
pub(crate) const TICKET_HEADER: &str = "edgeward-echo";
/// The stream's second event. It ends the stream.
const LAST_EVENT: &str = "event: end\ndata:\n\n";
/// How long the gate keeps the stream open for a probe that has not yet seen the first event.
const HOLD: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Echo(Arc<Mutex<HashMap<String, Arc<Slot>>>>);

struct Slot {
    proof: String,
    bearer: String,
    heard: Mutex<Option<Heard>>,
    seen: Notify,
}

impl Echo {
    /// Whether the request belongs to a probe that this process is running.
    pub fn is_probe(&self, headers: &HeaderMap) -> bool {
        self.slot(headers, MARK_HEADER).is_some()
    }

    /// The event stream with which to answer a request that holds a fresh ticket.
    pub fn answer(
        &self,
        headers: &HeaderMap,
    ) -> Option<impl Stream<Item = Result<String, Infallible>> + use<>> {
        let slot = self.slot(headers, TICKET_HEADER)?;
        let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        match &mut *slot.heard.lock() {
            Some(_) => return None,
            unheard => {
                *unheard = Some(Heard {
                    authorization_arrived: text(header::AUTHORIZATION.as_str())
                        == Some(&slot.bearer),
                    buffered: false,
                    connector: text("cf-warp-tag-id").map(str::to_owned),
                });
            }
        }
        let first = stream::iter([format!("data: {}\n\n", slot.proof)]);
        let last = stream::once(async move {
            let unseen = tokio::time::timeout(HOLD, slot.seen.notified())
                .await
                .is_err();
            if let Some(heard) = &mut *slot.heard.lock() {
                heard.buffered = unseen;
            }
            LAST_EVENT.to_owned()
        });
        Some(first.chain(last).map(Ok))
    }

    fn slot(&self, headers: &HeaderMap, name: &str) -> Option<Arc<Slot>> {
        let id = headers.get(name)?.to_str().ok()?;
        self.0.lock().get(id).cloned()
    }

    pub(crate) fn ticket(&self) -> Ticket {
        let slot = Arc::new(Slot {
            proof: nonce(),
            bearer: format!("Bearer {}", nonce()),
            heard: Mutex::default(),
            seen: Notify::new(),
        });
        let id = nonce();
        self.0.lock().insert(id.clone(), Arc::clone(&slot));
        Ticket {
            id,
            slot,
            echo: self.clone(),
        }
    }
}

/// Valid until dropped.
pub(crate) struct Ticket {
    pub id: String,
    slot: Arc<Slot>,
    echo: Echo,
}

impl Ticket {
    /// An `Authorization` value that grants nothing.
    pub fn bearer(&self) -> &str {
        &self.slot.bearer
    }

    /// What the gate heard, once `body` holds its proof. The gate may then end the stream.
    pub fn redeem(&self, body: &str) -> Option<Heard> {
        if !body.contains(&self.slot.proof) {
            return None;
        }
        self.slot.seen.notify_one();
        self.slot.heard.lock().clone()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.echo.0.lock().remove(&self.id);
    }
}

fn nonce() -> String {
    format!("{:032x}", u128::from_ne_bytes(random_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asking(id: &str) -> HeaderMap {
        HeaderMap::from_iter([(
            header::HeaderName::from_static(TICKET_HEADER),
            id.parse().unwrap(),
        )])
    }

    #[tokio::test]
    async fn a_ticket_is_answered_once_and_only_by_its_own_process() {
        let echo = Echo::default();
        let ticket = echo.ticket();
        assert!(Echo::default().answer(&asking(&ticket.id)).is_none());
        assert!(echo.answer(&asking("guess")).is_none());

        let mut events = Box::pin(echo.answer(&asking(&ticket.id)).unwrap());
        assert!(echo.answer(&asking(&ticket.id)).is_none());
        assert!(
            ticket
                .redeem(&format!("{} {}", ticket.id, ticket.bearer()))
                .is_none(),
            "reflecting is no proof"
        );
        let heard = ticket
            .redeem(&events.next().await.unwrap().unwrap())
            .unwrap();
        assert!(!heard.authorization_arrived);
        assert_eq!(events.next().await.unwrap().unwrap(), LAST_EVENT);
    }

    #[test]
    fn a_ticket_dies_with_its_request() {
        let echo = Echo::default();
        let id = echo.ticket().id.clone();
        assert!(echo.answer(&asking(&id)).is_none());
        assert!(echo.0.lock().is_empty());
    }
}
