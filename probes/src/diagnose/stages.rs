//! The path as a list of stages, for a terminal or a page to draw.

use std::{net::IpAddr, time::Duration};

use edgeward_common::finding::{Code, Finding, Severity};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use ts_rs::TS;

use super::{lacks_ipv6, list, millis, quote, transport};
use crate::{
    Step,
    observation::{Observation, Walk},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Passed,
    Warned,
    Failed,
    /// An earlier stage kept the probe from getting here.
    Unchecked,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
#[ts(rename = "ProbeStage")]
pub struct Stage {
    pub step: Step,
    pub mark: Mark,
    pub ms: Option<f64>,
    /// What was found, in a few words.
    pub detail: String,
}

pub fn list_stages(seen: &Observation, findings: &[Finding]) -> Vec<Stage> {
    let furthest = |walk: &&Walk| {
        (
            walk.address.is_ipv4(),
            walk.times.http.is_some(),
            walk.times.tls.is_some(),
            walk.times.tcp.is_some(),
        )
    };
    let walk = seen.walks.iter().rev().max_by_key(furthest);
    let mut stopped = false;
    let stage = |step: Step| {
        let own = findings
            .iter()
            .find(|finding| Step::of(finding.code) == step);
        let mark = match own.map(|finding| finding.severity) {
            Some(Severity::Error) => Mark::Failed,
            Some(_) => Mark::Warned,
            None if stopped => Mark::Unchecked,
            None => Mark::Passed,
        };
        stopped |=
            mark == Mark::Failed || own.is_some_and(|finding| finding.code == Code::ProbeOffline);
        let (took, passed) = if mark == Mark::Unchecked {
            Default::default()
        } else {
            describe(step, seen, walk)
        };
        Stage {
            step,
            mark,
            ms: took.map(millis),
            detail: own.map_or(passed, |finding| finding.code.as_str().to_owned()),
        }
    };
    Step::iter().map(stage).collect()
}

/// The stage's time, and the words for it having passed.
fn describe(step: Step, seen: &Observation, walk: Option<&Walk>) -> (Option<Duration>, String) {
    match (step, walk) {
        (Step::Url, _) => (None, seen.target.to_string()),
        (Step::Dns, _) if seen.dns.literal.is_some() => {
            (None, "not needed for an address".to_owned())
        }
        (Step::Dns, _) => {
            let resolvers = list(seen.dns.trusted().map(|lookup| &lookup.resolver));
            (
                Some(seen.dns.took),
                format!("{} from {resolvers}", few(&seen.dns.public_addresses())),
            )
        }
        (_, None) => (None, String::new()),
        (Step::Tcp, Some(walk)) => {
            let connected = seen
                .walks
                .iter()
                .filter(|walk| walk.times.tcp.is_some())
                .count();
            let dialled = seen.walks.iter().filter(|walk| !lacks_ipv6(walk)).count();
            let aside = if dialled < seen.walks.len() {
                " (no IPv6 from here)"
            } else {
                ""
            };
            (
                walk.times.tcp,
                format!(
                    "port {} open on {connected} of {dialled}{aside}",
                    seen.target.port()
                ),
            )
        }
        (Step::Tls, Some(walk)) => {
            let words = walk.certificate.as_ref().map(|certificate| {
                format!(
                    "valid until {}, from {}",
                    transport::day(certificate.not_after),
                    quote(&certificate.issuer)
                )
            });
            (walk.times.tls, words.unwrap_or_default())
        }
        (Step::Edge, Some(walk)) => {
            let reached = if seen.own_gate {
                "this very process answers"
            } else {
                "the server answers"
            };
            let paths = if walk.errands.is_empty() {
                ""
            } else {
                " and on the sign-in paths"
            };
            (
                walk.times.http,
                format!("{reached}, also to AI clients{paths}"),
            )
        }
        (Step::Oauth, Some(walk)) => {
            let took = Some(walk.discovery.took).filter(|took| !took.is_zero());
            (took, "challenge, metadata, PKCE, registration".to_owned())
        }
    }
}

fn few(addresses: &[IpAddr]) -> String {
    match addresses {
        [first, _, _, ..] => format!("{first} and {} more", addresses.len() - 1),
        _ => list(addresses),
    }
}
