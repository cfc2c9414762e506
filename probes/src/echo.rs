//! How a probe learns that its request reached this very process, and in what shape.
//!
//! Probe and gate share one [`Echo`]. For each request the probe draws a ticket, and the gate
//! answers it once, on any path, with a proof that nobody else knows. A ticket lives only as long
//! as its request, so a stranger, or a wrong server that saw one, has nothing to use.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use edgeward_common::secret::random_bytes;
use futures::{StreamExt, stream, stream::BoxStream};
use http::{HeaderMap, Method, Response, Uri, header, request::Parts};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    observation::{Damage, Heard},
    request::{JSON, Request},
};

/// Asks for an echo.
pub(crate) const TICKET_HEADER: &str = "Edgeward-Echo";
/// Clients send these, but the gate works without them.
const UNNEEDED_HEADERS: [&str; 2] = ["Accept", "Origin"];
/// The stream's second event. It ends the stream.
const LAST_EVENT: &str = "event: end\ndata:\n\n";
/// How long the gate keeps the stream open for a probe that has not yet seen the first event.
const HOLD: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct Echo(Arc<Mutex<HashMap<String, Arc<Slot>>>>);

/// How the gate is to answer.
#[derive(Clone, Copy)]
pub(crate) enum Manner {
    /// With two events, which show whether the edge holds streams back.
    Stream,
    /// As it answers a call that takes this long: not a byte before.
    After(Duration),
}

struct Slot {
    proof: String,
    manner: Manner,
    arrival: Mutex<Option<Arrival>>,
    /// The probe has seen the proof, or has stopped waiting.
    released: Notify,
}

struct Arrival {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body_bytes: usize,
    buffered: bool,
}

/// A request that holds a fresh ticket. It goes to no handler.
pub struct Claim(Arc<Slot>);

pub type Answer = Response<BoxStream<'static, Result<String, Infallible>>>;

impl Echo {
    /// Spends the request's ticket, if it has one. It is the bearer token too, so that it also gets
    /// through a proxy that passes on only the headers that it knows.
    pub fn claim(&self, head: &Parts) -> Option<Claim> {
        let bearer = || text(&head.headers, "authorization")?.strip_prefix("Bearer ");
        let id = text(&head.headers, TICKET_HEADER).or_else(bearer)?;
        let slot = Arc::clone(self.0.lock().get(id)?);
        match &mut *slot.arrival.lock() {
            Some(_) => return None,
            unspent => {
                *unspent = Some(Arrival {
                    method: head.method.clone(),
                    uri: head.uri.clone(),
                    headers: head.headers.clone(),
                    body_bytes: 0,
                    buffered: false,
                });
            }
        }
        Some(Claim(slot))
    }

    /// Has every answer that is being held back sent now.
    pub fn release_all(&self) {
        for slot in self.0.lock().values() {
            slot.released.notify_one();
        }
    }

    pub(crate) fn ticket(&self, manner: Manner) -> Ticket {
        let slot = Arc::new(Slot {
            proof: nonce(),
            manner,
            arrival: Mutex::default(),
            released: Notify::new(),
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

impl Claim {
    /// `body_bytes` is how much of the request's body arrived. The answer has the headers of a real
    /// one, so that it meets the same proxy rules.
    pub async fn answer(self, body_bytes: usize) -> Answer {
        let slot = self.0;
        slot.note(|arrival| arrival.body_bytes = body_bytes);
        let (headers, body): (&[_], _) = match slot.manner {
            Manner::After(wait) => {
                slot.is_held_for(wait).await;
                let proof = stream::iter([format!("\"{}\"", slot.proof)]);
                (&[("content-type", JSON)], proof.boxed())
            }
            Manner::Stream => {
                let first = stream::iter([format!("data: {}\n\n", slot.proof)]);
                let last = stream::once(async move {
                    let unseen = slot.is_held_for(HOLD).await;
                    slot.note(|arrival| arrival.buffered = unseen);
                    LAST_EVENT.to_owned()
                });
                let headers = &[
                    ("content-type", "text/event-stream"),
                    ("x-accel-buffering", "no"),
                ];
                (headers, first.chain(last).boxed())
            }
        };
        let mut answer = Response::new(body.map(Ok).boxed());
        for &(name, value) in headers.iter().chain(&[("cache-control", "no-store")]) {
            let value = header::HeaderValue::from_static(value);
            answer.headers_mut().insert(name, value);
        }
        answer
    }
}

impl Slot {
    /// Waits, and says whether the whole time went by.
    async fn is_held_for(&self, time: Duration) -> bool {
        let released = tokio::time::timeout(time, self.released.notified());
        released.await.is_err()
    }

    fn note(&self, change: impl FnOnce(&mut Arrival)) {
        self.arrival.lock().as_mut().map(change);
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
    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.id)
    }

    /// Whether `body` holds the gate's proof. The gate may then end the stream.
    pub fn redeem(&self, body: &str) -> bool {
        let is_proven = body.contains(&self.slot.proof);
        if is_proven {
            self.slot.released.notify_one();
        }
        is_proven
    }

    /// Whether the request arrived, whatever became of its answer.
    pub fn was_spent(&self) -> bool {
        self.slot.arrival.lock().is_some()
    }

    /// What the gate got of `sent`.
    pub fn heard(&self, sent: &Request) -> Option<Heard> {
        let arrival = self.slot.arrival.lock();
        let arrival = arrival.as_ref()?;
        let is_lost = |(name, value): &&(&str, String)| {
            !UNNEEDED_HEADERS.contains(name)
                && text(&arrival.headers, name).is_none_or(|got| !got.starts_with(value))
        };
        let lost = sent.headers.iter().filter(is_lost);
        Some(Heard {
            lost_headers: lost.map(|(name, _)| *name).collect(),
            damage: arrival.damage(sent),
            buffered: arrival.buffered,
            connector: text(&arrival.headers, "cf-warp-tag-id").map(str::to_owned),
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.echo.0.lock().remove(&self.id);
        self.slot.released.notify_one();
    }
}

impl Arrival {
    /// Only a change that the gate would mind. Caches ask for HEAD with GET, for one.
    fn damage(&self, sent: &Request) -> Option<Damage> {
        let path = match self.uri.path() {
            "/" | "/mcp/" => "/mcp",
            path => path,
        };
        let query = self.uri.query().unwrap_or_default();
        let arrived = url::form_urlencoded::parse(query.as_bytes());
        let is_there = |pair| arrived.clone().any(|other| other == pair);
        if path != sent.url.path() || (self.method != sent.method && sent.method != Method::HEAD) {
            Some(Damage::Rewritten(format!(
                "{} {}",
                self.method,
                self.uri.path()
            )))
        } else if !sent.url.query_pairs().all(is_there) {
            Some(Damage::QueryLost)
        } else {
            (self.body_bytes < sent.body.len()).then_some(Damage::BodyCut)
        }
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn nonce() -> String {
    format!("{:032x}", u128::from_ne_bytes(random_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asking(id: &str) -> Parts {
        let request = http::Request::post("/mcp").header(TICKET_HEADER, id);
        request.body(()).unwrap().into_parts().0
    }

    #[tokio::test]
    async fn a_ticket_is_answered_once_and_only_by_its_own_process() {
        let echo = Echo::default();
        let ticket = echo.ticket(Manner::Stream);
        assert!(Echo::default().claim(&asking(&ticket.id)).is_none());
        assert!(echo.claim(&asking("guess")).is_none());

        let claim = echo.claim(&asking(&ticket.id)).unwrap();
        let mut events = claim.answer(0).await.into_body();
        assert!(echo.claim(&asking(&ticket.id)).is_none());
        assert!(!ticket.redeem(&ticket.bearer()), "reflecting is no proof");
        assert!(ticket.redeem(&events.next().await.unwrap().unwrap()));
        assert_eq!(events.next().await.unwrap().unwrap(), LAST_EVENT);

        let sent = Request::initialize(&"https://a.example/mcp".parse().unwrap());
        let heard = ticket.heard(&sent).unwrap();
        assert_eq!(
            (heard.lost_headers, heard.damage),
            (vec!["Content-Type"], Some(Damage::BodyCut))
        );
    }

    #[tokio::test]
    async fn a_ticket_dies_with_its_request_and_holds_the_gate_no_longer() {
        let echo = Echo::default();
        let ticket = echo.ticket(Manner::After(Duration::from_secs(86_400)));
        let (claim, id) = (echo.claim(&asking(&ticket.id)), ticket.id.clone());
        drop(ticket);
        assert!(echo.claim(&asking(&id)).is_none() && echo.0.lock().is_empty());
        assert_eq!(claim.unwrap().answer(0).await.status(), 200);
    }
}
