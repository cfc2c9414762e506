//! How far each recent client got in connecting, and what it was refused.
//!
//! Strangers can write here, so it is small, in memory, and forgets the least advanced first.

use std::sync::Arc;

use edgeward_common::text::printable;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

const MAX_ATTEMPTS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[ts(rename = "SignInStep")]
pub enum Step {
    Discovery,
    Registration,
    Consent,
    Token,
    FirstCall,
}

/// All text in it is safe to print.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Attempt {
    /// The client's name or, until it has given one, its User-Agent.
    pub client: String,
    /// The last step that it completed.
    pub reached: Step,
    #[ts(type = "string")]
    pub at: Timestamp,
    pub refusal: Option<Refusal>,
    #[serde(skip)]
    client_id: Option<String>,
    #[serde(skip)]
    agent: String,
    #[serde(skip)]
    grant: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Refusal {
    pub step: Step,
    pub reason: String,
    /// Set when the refusal was of a callback, which the owner could allow.
    pub callback: Option<String>,
}

/// What is known of the client at one request.
#[derive(Clone, Copy, Default)]
pub struct Visitor<'a> {
    pub agent: &'a str,
    pub client_id: Option<&'a str>,
    pub name: Option<&'a str>,
    pub grant: Option<&'a str>,
    pub is_probe: bool,
}

#[derive(Clone, Default)]
pub struct AttemptLog(Arc<Mutex<Vec<Attempt>>>, crate::events::Bus);

impl AttemptLog {
    pub fn new(events: crate::events::Bus) -> Self {
        Self(Arc::default(), events)
    }

    /// Newest first.
    pub fn attempts(&self) -> Vec<Attempt> {
        self.0.lock().iter().rev().cloned().collect()
    }

    pub fn reached(&self, visitor: Visitor, step: Step) {
        self.update(visitor, |attempt| {
            attempt.reached = step;
            // Clients go back to discovery after a refusal; that must not hide it.
            attempt.refusal.take_if(|refusal| refusal.step <= step);
        });
    }

    pub fn refused(&self, visitor: Visitor, step: Step, reason: &str, callback: Option<&str>) {
        let callback = callback.map(|callback| printable(callback, 2_000));
        let refusal = Refusal {
            step,
            reason: printable(reason, 300),
            callback,
        };
        self.update(visitor, |attempt| attempt.refusal = Some(refusal));
    }

    /// The client has been given a token, so what it was refused at that step is over.
    pub fn got_token(&self, visitor: Visitor) {
        let agent = printable(visitor.agent, 80);
        let is_its_own = |attempt: &&mut Attempt| match &attempt.client_id {
            Some(id) => Some(id.as_str()) == visitor.client_id,
            None => attempt.agent == agent,
        };
        for attempt in self.0.lock().iter_mut().filter(is_its_own) {
            attempt
                .refusal
                .take_if(|refusal| refusal.step == Step::Token);
        }
    }

    /// A token of this grant was used.
    pub fn first_call(&self, grant: &str) {
        let mut attempts = self.0.lock();
        let waiting = |attempt: &&mut Attempt| {
            attempt.grant.as_deref() == Some(grant) && attempt.reached == Step::Token
        };
        if let Some(attempt) = attempts.iter_mut().find(waiting) {
            (attempt.reached, attempt.at, attempt.refusal) =
                (Step::FirstCall, Timestamp::now(), None);
        }
    }

    fn update(&self, visitor: Visitor, change: impl FnOnce(&mut Attempt)) {
        if visitor.is_probe {
            return;
        }
        let agent = printable(visitor.agent, 80);
        let name = visitor.name.map(|name| printable(name, 80));
        let client_id = visitor.client_id.map(|id| printable(id, 80));
        let mut attempts = self.0.lock();
        self.1.changed();
        let nameless = take(&mut attempts, |attempt| {
            attempt.client_id.is_none() && attempt.agent == agent
        });
        // Several products can share the pasted client id, so the name counts too.
        let same_client = |attempt: &Attempt| {
            client_id.is_some()
                && attempt.client_id == client_id
                && name.as_ref().is_none_or(|name| *name == attempt.client)
        };
        let mut attempt = take(&mut attempts, same_client)
            .or(nameless)
            .unwrap_or_else(|| Attempt {
                client: if agent.is_empty() {
                    "unnamed client".to_owned()
                } else {
                    agent.clone()
                },
                reached: Step::Discovery,
                at: Timestamp::now(),
                refusal: None,
                client_id: None,
                agent,
                grant: None,
            });
        attempt.at = Timestamp::now();
        attempt.client = name.unwrap_or(attempt.client);
        attempt.client_id = client_id.or(attempt.client_id);
        attempt.grant = visitor.grant.map(str::to_owned).or(attempt.grant);
        change(&mut attempt);
        if attempts.len() >= MAX_ATTEMPTS {
            let stale = Timestamp::now() - jiff::SignedDuration::from_hours(1);
            let least = (0..attempts.len())
                .min_by_key(|&index| (attempts[index].at > stale, attempts[index].reached));
            attempts.remove(least.unwrap_or(0));
        }
        attempts.push(attempt);
    }
}

/// Removes the newest attempt that matches.
fn take(attempts: &mut Vec<Attempt>, matches: impl Fn(&Attempt) -> bool) -> Option<Attempt> {
    attempts
        .iter()
        .rposition(matches)
        .map(|index| attempts.remove(index))
}
