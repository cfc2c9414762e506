//! Tries our own edge with what only some calls need: a large body, or a long wait.

use std::{net::IpAddr, time::Duration};

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Depth, Probe, connection::Connection, tls::Trust};
use crate::{
    echo::{Echo, Manner},
    errand,
    observation::{LARGE_BODY_BYTES, Outcome, Trial, TrialResult},
    settings::ProbeSettings,
    target::Target,
};

/// `address` is one at which a probe has just reached the gate. Each of up to four requests has
/// `patience`, beside the wait that is being tried.
pub async fn try_limit(
    target: &Target,
    address: IpAddr,
    settings: &ProbeSettings,
    echo: &Echo,
    trial: Trial,
    patience: Duration,
) -> TrialResult {
    let (padding, wait) = match trial {
        Trial::Body => (LARGE_BODY_BYTES, Duration::ZERO),
        Trial::Wait(wait) => (0, wait),
    };
    let probe = Probe {
        target,
        settings,
        depth: Depth::OwnGate(echo),
        trust: Trust::new(settings),
        patience: patience + wait,
        deadline: Instant::now() + 4 * (patience + wait),
    };
    let send = async |padding: usize, wait: Duration| {
        let ticket = echo.ticket(Manner::After(wait));
        let request = errand::call(target.url(), json!({"padding": "x".repeat(padding)}))
            .with("Authorization", ticket.bearer());
        // A refusal may leave its connection unusable.
        let connection = Connection::new(&probe, target.url(), address);
        let started = Instant::now();
        let (outcome, heard) = connection.present(request, &ticket).await;
        let is_whole = heard.is_some_and(|heard| heard.damage.is_none());
        (!is_whole).then(|| (outcome, started.elapsed(), ticket.was_spent()))
    };

    // Once could be a tunnel's restart, or this machine's network.
    let mut refusals = Vec::new();
    while refusals.len() < 2 {
        let tries = match refusals.first() {
            // A restart cuts two waits at the same moment, and a timeout each at the same age.
            Some(first @ (_, after)) if trial != Trial::Body && !says_timeout(first) => {
                let later = async {
                    sleep(*after / 2).await;
                    send(padding, wait).await
                };
                Vec::from(<[_; 2]>::from(tokio::join!(send(padding, wait), later)))
            }
            _ => vec![send(padding, wait).await],
        };
        for refusal in tries {
            let Some((outcome, after, arrived)) = refusal else {
                return TrialResult::Carried;
            };
            let says_nothing = match &outcome {
                Ok(reply) => reply.is_rate_limit(),
                Err(failure) => failure.is_stall() || failure.is_before_sending(),
            };
            if says_nothing || (trial != Trial::Body && !arrived) {
                return TrialResult::Unknown;
            }
            refusals.push((outcome, after));
        }
    }
    if !is_rule(trial, &refusals) || send(0, Duration::ZERO).await.is_some() {
        return TrialResult::Unknown;
    }
    // A proxy that refuses a body may hang up before its reply has been read.
    let clearest = refusals
        .into_iter()
        .max_by_key(|(outcome, _)| outcome.is_ok());
    clearest.map_or(TrialResult::Unknown, |(outcome, after)| {
        TrialResult::Refused { outcome, after }
    })
}

fn says_timeout((outcome, _): &(Outcome, Duration)) -> bool {
    (outcome.as_ref()).is_ok_and(|reply| matches!(reply.status.as_u16(), 408 | 504 | 524))
}

/// A proxy that restarts cuts a wait too. A timeout says so, or strikes at the same age thrice.
fn is_rule(trial: Trial, refusals: &[(Outcome, Duration)]) -> bool {
    let first = refusals[0].1;
    let is_punctual = |(_, after): &(_, Duration)| after.abs_diff(first) < first / 20;
    trial == Trial::Body
        || refusals.iter().all(says_timeout)
        || (refusals.len() > 2 && first.as_secs() > 0 && refusals.iter().all(is_punctual))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::observation::Failure;

    #[test]
    fn a_silent_cut_is_a_timeout_only_if_it_keeps_its_time() {
        for (times, expected) in [
            (&[30_000, 30_400, 29_900][..], true),
            (&[30_000, 30_000], false),
            (&[30_000, 30_000, 4_000], false),
            (&[500, 500, 500], false),
        ] {
            let cut = |&ms| (Err(Failure::Http(String::new())), Duration::from_millis(ms));
            let refusals: Vec<_> = times.iter().map(cut).collect();
            assert_eq!(is_rule(Trial::Wait(Duration::MAX), &refusals), expected);
        }
    }
}
