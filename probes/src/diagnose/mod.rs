//! The pure half: from what was seen to why clients fail.

mod by_hand;
mod dns;
mod edge;
mod errands;
mod limits;
mod oauth;
mod stages;
#[cfg(test)]
pub(crate) mod tests;
mod transport;

use std::{collections::BTreeSet, time::Duration};

use edgeward_common::finding::{Code, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

pub(crate) use self::errands::is_served;
pub use self::{
    dns::port_warning,
    limits::limit_finding,
    stages::{Mark, Stage},
};
use crate::{
    Step,
    observation::{Agent, Exchange, Failure, Observation, Outcome, TcpFailure, Walk},
    request::Request,
};

const MAX_QUOTED_CHARS: usize = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Reachable,
    Unreachable,
    /// This machine could not look, which says nothing about the server.
    Inconclusive,
}

impl Verdict {
    pub(crate) fn of(findings: &[Finding]) -> Self {
        if findings.iter().any(Finding::is_error) {
            Self::Unreachable
        } else if findings
            .iter()
            .any(|finding| finding.code == Code::ProbeOffline)
        {
            Self::Inconclusive
        } else {
            Self::Reachable
        }
    }
}

/// The result of one probe. All its text is safe to print.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Diagnosis {
    pub url: String,
    #[ts(type = "string")]
    pub at: Timestamp,
    pub verdict: Verdict,
    /// Errors first, the root cause first of all, without its echoes.
    pub findings: Vec<Finding>,
    pub stages: Vec<Stage>,
    /// What a new client waits for its first reply, after DNS, on the best address.
    pub latency_ms: Option<f64>,
    /// `dig` and `curl` lines that show the first finding.
    pub by_hand: Vec<String>,
    /// With `edge_flaky`: what the failing share of requests met.
    pub flaky_cause: Option<Code>,
}

impl Diagnosis {
    /// Takes back a finding that the caller, who knows the edge, can explain.
    pub fn dismiss(&mut self, code: Code, seen: &Observation) {
        if self
            .findings
            .first()
            .is_some_and(|first| first.code == code)
        {
            self.by_hand.clear();
        }
        self.findings.retain(|finding| finding.code != code);
        self.verdict = Verdict::of(&self.findings);
        self.stages = stages::list_stages(seen, &self.findings);
    }

    /// Puts a cause that the caller knows in place of the first finding.
    pub fn explain(&mut self, cause: Finding, seen: &Observation) {
        self.findings.splice(..1, [cause]);
        self.stages = stages::list_stages(seen, &self.findings);
    }

    /// Shows a warning that the caller found by other means, unless the edge's stage has its own.
    pub fn warn_of(&mut self, code: Code) {
        let passed = |stage: &&mut Stage| stage.step == Step::Edge && stage.mark == Mark::Passed;
        if let Some(stage) = self.stages.iter_mut().find(passed) {
            (stage.mark, stage.detail) = (Mark::Warned, code.to_string());
        }
    }
}

/// A finding, with the request that shows it.
#[derive(Clone)]
struct Fault<'a> {
    finding: Finding,
    shown_by: Option<ShownBy<'a>>,
}

#[derive(Clone, Copy)]
struct ShownBy<'a> {
    walk: &'a Walk,
    exchange: &'a Exchange,
    agent: Option<Agent>,
    /// Of an errand.
    request: Option<&'a Request>,
}

impl<'a> Fault<'a> {
    fn at(finding: Finding, walk: &'a Walk, exchange: &'a Exchange) -> Self {
        Self {
            finding,
            shown_by: Some(ShownBy {
                walk,
                exchange,
                agent: None,
                request: None,
            }),
        }
    }
}

impl From<Finding> for Fault<'_> {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            shown_by: None,
        }
    }
}

pub fn diagnose(seen: &Observation) -> Diagnosis {
    let mut faults: Vec<Fault> = dns::judge(seen).into_iter().map(Fault::from).collect();
    let mut flaky_cause = None;
    if !faults.iter().any(|fault| fault.finding.is_error()) {
        faults.extend(judge_walks(seen, &mut flaky_cause));
    }
    // Being offline or flaky casts doubt on all else that was seen, so each leads its severity.
    faults.sort_by_key(|Fault { finding, .. }| {
        (
            finding.severity,
            !matches!(finding.code, Code::ProbeOffline | Code::EdgeFlaky),
            finding.code,
        )
    });
    let mut named = BTreeSet::new();
    faults.retain(|fault| named.insert(fault.finding.code));
    let by_hand = faults
        .first()
        .map(|fault| by_hand::lines(seen, fault.shown_by))
        .unwrap_or_default();
    let findings: Vec<_> = faults.into_iter().map(|fault| fault.finding).collect();
    let latency = |walk: &Walk| Some(walk.times.tcp? + walk.times.tls? + walk.times.http?);
    Diagnosis {
        url: seen.target.to_string(),
        at: seen.at,
        verdict: Verdict::of(&findings),
        stages: stages::list_stages(seen, &findings),
        latency_ms: seen.walks.iter().filter_map(latency).min().map(millis),
        findings,
        by_hand,
        flaky_cause,
    }
}

fn judge_walks<'a>(seen: &'a Observation, flaky_cause: &mut Option<Code>) -> Vec<Fault<'a>> {
    let (mut passed, mut blocked, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for walk in seen.walks.iter().filter(|walk| walk.address.is_ipv4()) {
        match blockage(seen, walk) {
            Some(fault) => blocked.push(fault),
            None => passed.push(walk),
        }
    }
    if passed.is_empty() {
        // The address that got furthest says the most.
        return blocked
            .into_iter()
            .rev()
            .max_by_key(|fault| Step::of(fault.finding.code))
            .into_iter()
            .collect();
    }
    let share = match blocked.len() {
        0 => "Some requests fail while others pass".to_owned(),
        failing => format!(
            "{failing} of {} addresses fail while the rest work",
            failing + passed.len()
        ),
    };
    if let Some(fault) = blocked
        .into_iter()
        .next()
        .or_else(|| passed.iter().find_map(|walk| hiccup(seen, walk)))
    {
        *flaky_cause = Some(fault.finding.code);
        faults.push(Fault {
            finding: flaky(&share, &fault.finding),
            ..fault
        });
    }
    let further = passed.into_iter().flat_map(|walk| {
        let early = transport::expiring(seen, walk)
            .into_iter()
            .chain(edge::blocks_agents(walk));
        early
            .chain(edge::tampering(walk))
            .chain(oauth::judge(seen, walk))
            // On an edge that is flaky, an errand may fail every time by chance.
            .chain(
                errands::judge(seen, walk)
                    .into_iter()
                    .filter(|_| flaky_cause.is_none()),
            )
    });
    let is_echo = |fault: &Fault| {
        flaky_cause.is_some() && fault.shown_by.is_some_and(|by| by.exchange.is_lost())
    };
    faults.extend(further.filter(|fault| !is_echo(fault)));
    let over_ipv6 = seen
        .walks
        .iter()
        .filter(|walk| walk.address.is_ipv6() && !lacks_ipv6(walk));
    faults.extend(over_ipv6.filter_map(|walk| blockage(seen, walk)).map(|fault| {
        let message = format!("IPv4 works, but the name's IPv6 address does not. {}", fault.finding.message);
        let remedy = "Serve on that address too, or remove the AAAA record. Claude uses only IPv4; other clients may not.";
        Fault { finding: Finding::new(Code::Ipv6Broken, message, remedy), ..fault }
    }));
    faults
}

pub(crate) fn flaky(share: &str, cause: &Finding) -> Finding {
    let remedy = "If one address always fails, repair it or take it out of DNS. If failures come and go, measure \
                  them with `edgeward probe URL --count 100`, and try another edge if they stay.";
    Finding::new(
        Code::EdgeFlaky,
        format!("{share}, so clients fail at random. {}", cause.message),
        remedy,
    )
}

/// Whether this walk failed only because the machine has no IPv6, which is no fault.
pub(crate) fn lacks_ipv6(walk: &Walk) -> bool {
    walk.address.is_ipv6()
        && matches!(
            walk.challenge.outcome,
            Err(Failure::Tcp(TcpFailure::NoRoute | TcpFailure::TimedOut))
        )
}

/// What keeps every request to this address from the server.
fn blockage<'a>(seen: &'a Observation, walk: &'a Walk) -> Option<Fault<'a>> {
    if walk.was_heard() {
        return None;
    }
    let first = obstacle(seen, walk, &walk.challenge.outcome)
        .map(|finding| Fault::at(finding, walk, &walk.challenge));
    first.or_else(|| {
        stray_echo(seen, walk).filter(|_| !walk.echoes.iter().all(|echo| echo.exchange.is_lost()))
    })
}

/// What kept some request to this address from the server, although others got there.
fn hiccup<'a>(seen: &'a Observation, walk: &'a Walk) -> Option<Fault<'a>> {
    let fault = |exchange, outcome: Option<&Outcome>| {
        Some(Fault::at(obstacle(seen, walk, outcome?)?, walk, exchange))
    };
    let for_mcp = walk.agents.iter().map(|(_, exchange)| exchange);
    let mut all = walk
        .exchanges()
        .filter(|exchange| exchange.url.origin() == seen.target.url().origin());
    // What fails before a request is sent can't depend on its path or its User-Agent, and one
    // that stalls may never have been sent.
    let unsent = |outcome: &&Outcome| {
        outcome
            .as_ref()
            .is_err_and(|failure| failure.is_stall() || failure.is_before_sending())
    };
    let mut by_gateway =
        for_mcp.filter(|exchange| exchange.reply().is_some_and(edge::is_gateway_error));
    fault(&walk.challenge, Some(&walk.challenge.outcome))
        .or_else(|| {
            all.find_map(|exchange| {
                fault(
                    exchange,
                    exchange
                        .hiccup
                        .as_ref()
                        .or(Some(&exchange.outcome).filter(unsent)),
                )
            })
        })
        .or_else(|| by_gateway.find_map(|exchange| fault(exchange, Some(&exchange.outcome))))
        .or_else(|| stray_echo(seen, walk))
        .or_else(|| errands::hiccup(walk))
}

fn stray_echo<'a>(seen: &'a Observation, walk: &'a Walk) -> Option<Fault<'a>> {
    let exchange = &walk
        .echoes
        .iter()
        .find(|echo| echo.heard.is_none())?
        .exchange;
    let finding = obstacle(seen, walk, &exchange.outcome)
        .or_else(|| Some(edge::wrong_server(&exchange.url, exchange.reply()?)))?;
    Some(Fault::at(finding, walk, exchange))
}

/// Why a request for the MCP URL did not reach an MCP server.
pub(crate) fn obstacle(seen: &Observation, walk: &Walk, outcome: &Outcome) -> Option<Finding> {
    let url = seen.target.url();
    match outcome {
        Ok(reply) => {
            edge::interference(url, reply).or_else(|| edge::not_mcp(url, reply, seen.own_gate))
        }
        Err(failure) => Some(transport::explain(url, walk, failure)),
    }
}

/// Remote words, cut short and in quotes, with all that could steer a terminal escaped.
fn quote(remote: &str) -> String {
    let mut cut: String = remote.chars().take(MAX_QUOTED_CHARS).collect();
    if cut.len() < remote.len() {
        cut.push('…');
    }
    format!("{cut:?}")
}

/// To a tenth of a millisecond.
pub(crate) fn millis(duration: Duration) -> f64 {
    (duration.as_secs_f64() * 10_000.0).round() / 10.0
}

/// The distinct items, in order, with commas between.
fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let mut words = Vec::new();
    for word in items.into_iter().map(|item| item.to_string()) {
        if !words.contains(&word) {
            words.push(word);
        }
    }
    words.join(", ")
}
