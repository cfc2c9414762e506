//! Findings from how far recent clients got. They explain failures that no probe can see.

use edgeward_common::finding::{Code, Finding};
use jiff::{SignedDuration, Timestamp};

use crate::{
    access::oauth::callbacks::Callback,
    config::AddedCallback,
    health::attempts::{Attempt, Step},
};

const RECENT: SignedDuration = SignedDuration::from_hours(1);
/// A client makes its first call right after it gets its token.
const FIRST_CALL_TIME: SignedDuration = SignedDuration::from_secs(10);

/// At most one of each kind, since strangers can write to the trace. `attempts` are newest first.
pub fn findings(attempts: &[Attempt], allowed: &[AddedCallback], now: Timestamp) -> Vec<Finding> {
    let recent = || {
        attempts
            .iter()
            .filter(|attempt| now.duration_since(attempt.at).abs() < RECENT)
    };
    let refused = recent().find_map(|attempt| {
        let callback = attempt.refusal.as_ref()?.callback.as_deref()?;
        Callback::accept(callback, allowed)
            .is_none()
            .then(|| redirect_refused(attempt, callback))
    });
    // Once a later try of the same client has worked, the earlier one is no news.
    let worked_later = |stuck: &Attempt| {
        recent().any(|other| {
            other.client == stuck.client && other.reached == Step::FirstCall && other.at > stuck.at
        })
    };
    let unused = recent().find(|attempt| {
        attempt.reached == Step::Token
            && now.duration_since(attempt.at) >= FIRST_CALL_TIME
            && !worked_later(attempt)
    });
    refused
        .into_iter()
        .chain(unused.map(token_never_used))
        .collect()
}

fn redirect_refused(attempt: &Attempt, callback: &str) -> Finding {
    let callback = edgeward_common::text::printable(callback, 300);
    Finding::new(
        Code::RedirectRefused,
        format!(
            "A client that calls itself {:?} was refused, because its callback {callback} is not allowed.",
            attempt.client
        ),
        format!(
            "Only if that was you, and you trust the address: edgeward callbacks add {}",
            shlex::try_quote(&callback).unwrap_or_default()
        ),
    )
}

fn token_never_used(attempt: &Attempt) -> Finding {
    Finding::new(
        Code::TokenNeverUsed,
        format!(
            "{:?} signed in and got a token, but no request with it has arrived.",
            attempt.client
        ),
        "Look for a rule at the edge that blocks the client's addresses (in Cloudflare: Security, Events), \
         and check the path of the URL in the client.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::attempts::{AttemptLog, Visitor};

    #[test]
    fn a_token_counts_as_unused_from_ten_seconds_to_an_hour() {
        let attempt_log = AttemptLog::default();
        attempt_log.reached(
            Visitor {
                client_id: Some("id"),
                grant: Some("grant"),
                ..Visitor::default()
            },
            Step::Token,
        );
        let issued = attempt_log.attempts()[0].at;
        let count = |seconds| {
            findings(
                &attempt_log.attempts(),
                &[],
                issued + SignedDuration::from_secs(seconds),
            )
            .len()
        };
        assert_eq!([9, 10, 3_599, 3_600].map(count), [0, 1, 1, 0]);
        let refusal = Some("https://chat.example/callback");
        attempt_log.refused(Visitor::default(), Step::Registration, "", refusal);
        assert_eq!(
            [1, -3 * 86_400].map(count),
            [1, 0],
            "with the clock set back"
        );
        attempt_log.first_call("grant");
        assert_eq!(count(60), 1);
    }
}
