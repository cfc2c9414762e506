//! When to probe, when to repair, and what the evidence amounts to.
//!
//! A state machine without I/O: events and the time go in, actions and the next deadline come out.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use edgeward_common::finding::Code;
use edgeward_ingress::{EdgeKind, Origin, Repair};
use edgeward_probes::Step;

/// Conclusive failures in a row before the first repair, and before a disruptive one counts as failed.
const FAILURES: u32 = 3;
/// The wait after the first, second, … probe in a row that did not pass.
const RETRY_SECS: [u64; 8] = [2, 2, 3, 5, 5, 10, 15, 30];
/// The same after probes that each cost a failed certificate order, of which Let's Encrypt allows
/// five an hour.
const ORDER_RETRY_MINS: [u64; 4] = [2, 20, 40, 60];
const NO_CERTIFICATE: Outcome = Outcome::Failed(Code::FunnelCertificateFailed);
/// Between a repair and the probe that judges it.
const AFTER_REPAIR: Duration = Duration::from_secs(2);
const MAX_PROBE: Duration = Duration::from_secs(15);
/// No repair follows a real request sooner than this, even one from before the failure.
const QUIET: Duration = Duration::from_secs(15);
/// How long a request that arrived while probes failed goes on refuting them. Where a repair
/// could help, doubt returns sooner.
const REFUTES_REPAIRABLE: Duration = Duration::from_secs(120);
const REFUTES: Duration = Duration::from_secs(15 * 60);
/// The pause before a ladder that failed is climbed again. It doubles each time.
const FIRST_REST: Duration = Duration::from_secs(120);
const MAX_REST: Duration = Duration::from_secs(3_600);

/// What the machine needs to know of the edge.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edge {
    /// Its kind and lasting origin. When either changes, nothing learned so far applies.
    pub name: (Option<EdgeKind>, Option<Origin>),
    pub epoch: u64,
    pub wakes: u64,
    /// It is up, and only a probe can prove it.
    pub wants_probe: bool,
    /// Cheapest first.
    pub repairs: Vec<Repair>,
    pub temporary_origin: bool,
    pub lookup_after: Option<Instant>,
    pub settling_until: Option<Instant>,
    pub fetching_certificate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Passed,
    Inconclusive,
    /// With its root cause.
    Failed(Code),
    /// `tls_dropped`, in a way that a new name explains: the handshake waits, as it does for a first
    /// certificate, or some resolvers don't have the name yet.
    TlsLate,
}

impl Outcome {
    fn cause(self) -> Option<Code> {
        match self {
            Self::Passed | Self::Inconclusive => None,
            Self::Failed(code) => Some(code),
            Self::TlsLate => Some(Code::TlsDropped),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Event {
    Edge(Edge),
    /// The probe that [`Action::Probe`] asked for has ended.
    Probed {
        epoch: u64,
        outcome: Outcome,
    },
    /// That probe has ended, but one that began later had ended before it.
    Overtaken,
    /// `doctor` looked. That is evidence, but only the supervisor's own probes count towards a repair.
    DoctorProbed {
        epoch: u64,
        outcome: Outcome,
    },
    /// The repair that [`Action::Repair`] asked for has ended, well or not.
    Repaired,
    /// A request with a valid token came through the edge.
    Traffic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Probe,
    Repair(Repair, Code),
}

/// What is known of the edge since it last came up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unprobed,
    Reached,
    /// The probe could not look.
    Unknown,
    /// The probe does not pass, but real requests arrive.
    Refuted,
    /// The probe fails, but a new name or certificate may still be on its way.
    Settling,
    Failing,
}

/// How far repairs have got since a probe last passed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ladder {
    pub tried: Vec<Repair>,
    /// Set once nothing is left to try: when to start over.
    pub resting_until: Option<Instant>,
    climbs: u32,
}

pub struct Readiness {
    interval: Duration,
    edge: Edge,
    busy: Option<Action>,
    next_probe: Instant,
    last: Option<Outcome>,
    /// Whether a probe has passed at this origin.
    has_passed: bool,
    /// When probes stopped passing.
    unproven_since: Option<Instant>,
    retries: usize,
    failed_orders: usize,
    /// Conclusive failures in a row, since the last repair, that a repair could help.
    failures: u32,
    /// Set by a failed probe, so that a repair always rests on a fresh one.
    due: Option<Action>,
    last_traffic: Option<Instant>,
    ladder: Ladder,
}

impl Readiness {
    pub fn new(interval: Duration, now: Instant) -> Self {
        Self {
            interval,
            edge: Edge::default(),
            busy: None,
            next_probe: now,
            last: None,
            has_passed: false,
            unproven_since: None,
            retries: 0,
            failed_orders: 0,
            failures: 0,
            due: None,
            last_traffic: None,
            ladder: Ladder::default(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Edge(edge) => self.follow(edge, now),
            Event::Probed { epoch, outcome } => {
                self.busy = None;
                if self.is_current(epoch) {
                    self.learn(outcome, now);
                    self.plan(outcome, now);
                }
            }
            Event::DoctorProbed { epoch, outcome } if self.is_current(epoch) => {
                // Or a failure would stand for a whole interval, however soon it ends.
                if outcome == Outcome::Passed {
                    self.probe_within(self.interval, now);
                } else if self.last == Some(Outcome::Passed) {
                    self.probe_within(Duration::from_secs(RETRY_SECS[0]), now);
                }
                self.learn(outcome, now);
            }
            Event::DoctorProbed { .. } => {}
            Event::Overtaken => self.busy = None,
            Event::Repaired => (self.busy, self.next_probe) = (None, now + AFTER_REPAIR),
            Event::Traffic => {
                (self.last_traffic, self.due) = (Some(now), None);
                if self.last == Some(NO_CERTIFICATE) {
                    self.probe_within(QUIET, now);
                }
            }
        }
    }

    fn probe_within(&mut self, time: Duration, now: Instant) {
        self.next_probe = self.next_probe.min(now + time);
    }

    /// What to start now. One thing runs at a time, and each must be answered by its event.
    pub fn poll(&mut self, now: Instant) -> Option<Action> {
        if self.deadline(now)? > now {
            return None;
        }
        let action = self.due.take().unwrap_or(Action::Probe);
        if let Action::Repair(repair, _) = action {
            self.ladder.tried.push(repair);
            (self.failures, self.retries) = (0, 0);
        }
        self.busy = Some(action);
        self.busy
    }

    /// When [`Self::poll`] will next have something, if no event comes first.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let at = if self.due.is_some() {
            now
        } else {
            self.next_probe
        };
        (self.edge.wants_probe && self.busy.is_none())
            .then(|| at.max(self.edge.lookup_after.unwrap_or(at)))
    }

    /// Whether a probe now would make sense, and would not teach resolvers that a new name is absent.
    pub fn may_probe(&self, now: Instant) -> bool {
        self.edge.wants_probe && self.edge.lookup_after.is_none_or(|after| after <= now)
    }

    pub fn standing(&self, now: Instant) -> Standing {
        match self.last {
            None => Standing::Unprobed,
            Some(Outcome::Passed) => Standing::Reached,
            Some(outcome) if self.is_refuted(outcome, now) => Standing::Refuted,
            Some(Outcome::Inconclusive) => Standing::Unknown,
            Some(outcome) if self.may_pass_with_time(outcome, now) => Standing::Settling,
            Some(_) => Standing::Failing,
        }
    }

    pub fn ladder(&self) -> &Ladder {
        &self.ladder
    }

    fn is_current(&self, epoch: u64) -> bool {
        self.edge.wants_probe && self.edge.epoch == epoch
    }

    fn follow(&mut self, edge: Edge, now: Instant) {
        if edge.name != self.edge.name {
            *self = Self {
                busy: self.busy,
                ..Self::new(self.interval, now)
            };
        } else if edge.epoch != self.edge.epoch || edge.wants_probe != self.edge.wants_probe {
            // The ladder is kept, or a restart that does not help would be repeated at once.
            (self.last, self.unproven_since) = (None, None);
            (self.failures, self.retries, self.next_probe) = (0, 0, now);
            self.has_passed &= !edge.temporary_origin;
        } else if edge.wakes != self.edge.wakes {
            (self.failures, self.retries, self.next_probe) = (0, 0, now);
        }
        self.due = None;
        self.edge = edge;
    }

    fn learn(&mut self, outcome: Outcome, now: Instant) {
        self.last = Some(outcome);
        if outcome == Outcome::Passed {
            (self.has_passed, self.unproven_since, self.due) = (true, None, None);
            (self.failures, self.retries, self.failed_orders) = (0, 0, 0);
            self.ladder = Ladder::default();
        } else {
            self.unproven_since.get_or_insert(now);
        }
    }

    fn plan(&mut self, outcome: Outcome, now: Instant) {
        let standing = self.standing(now);
        let repairable = outcome
            .cause()
            .filter(|&code| standing == Standing::Failing && self.is_repairable(code));
        if repairable.is_some() && self.failures == 0 {
            // A long wait for a name or for the network must not slow the repair that follows it.
            self.retries = 0;
        }
        let wait = match standing {
            Standing::Reached => self.interval,
            Standing::Refuted => self.interval.min(REFUTES_REPAIRABLE),
            _ if outcome == NO_CERTIFICATE => {
                self.failed_orders += 1;
                Duration::from_mins(
                    ORDER_RETRY_MINS[self.failed_orders.min(ORDER_RETRY_MINS.len()) - 1],
                )
            }
            _ => {
                self.retries += 1;
                Duration::from_secs(RETRY_SECS[self.retries.min(RETRY_SECS.len()) - 1])
                    .min(self.interval)
            }
        };
        self.next_probe = now + wait;
        match repairable {
            Some(code) => {
                self.failures += 1;
                self.due = self
                    .next_rung(code, now)
                    .map(|repair| Action::Repair(repair, code));
            }
            None => self.failures = 0,
        }
    }

    fn next_rung(&mut self, code: Code, now: Instant) -> Option<Repair> {
        if self
            .ladder
            .resting_until
            .take_if(|until| *until <= now)
            .is_some()
        {
            self.ladder.tried.clear();
        }
        // Applying again works at once or not at all.
        let patience = if self.ladder.tried.last() == Some(&Repair::Reapply) {
            1
        } else {
            FAILURES
        };
        let is_quiet = self.last_traffic.is_none_or(|last| now >= last + QUIET);
        if self.failures < patience || !is_quiet || self.ladder.resting_until.is_some() {
            return None;
        }
        let rung = self
            .helpful(code)
            .find(|repair| !self.ladder.tried.contains(repair));
        if rung.is_none() {
            let rest = FIRST_REST
                .saturating_mul(2u32.saturating_pow(self.ladder.climbs))
                .min(MAX_REST);
            self.ladder.resting_until = Some(now + rest);
            self.ladder.climbs += 1;
        }
        rung
    }

    fn helpful(&self, code: Code) -> impl Iterator<Item = Repair> {
        self.edge
            .repairs
            .iter()
            .copied()
            .filter(move |repair| match repair {
                Repair::Reapply | Repair::Toggle => code == Code::TlsDropped,
                // A temporary name that has vanished comes back only as a new one.
                Repair::Restart => {
                    matches!(code, Code::EdgeNoConnector | Code::EdgeOriginDown)
                        || (code == Code::DnsNoRecord && self.edge.temporary_origin)
                }
            })
    }

    fn is_repairable(&self, code: Code) -> bool {
        self.helpful(code).next().is_some()
    }

    /// Whether the failure is one that a name or certificate shows until it has arrived.
    fn may_pass_with_time(&self, outcome: Outcome, now: Instant) -> bool {
        let is_new = !self.has_passed && self.edge.settling_until.is_some_and(|until| now < until);
        match outcome {
            // The name has arrived, or there would have been nothing to dial.
            Outcome::Failed(Code::TlsDropped) => self.edge.fetching_certificate,
            Outcome::TlsLate => self.edge.fetching_certificate || is_new,
            Outcome::Failed(
                Code::DnsNoRecord | Code::DnsNoIpv4 | Code::EdgeNoConnector | Code::EdgeFlaky,
            ) => is_new,
            _ => false,
        }
    }

    fn is_refuted(&self, outcome: Outcome, now: Instant) -> bool {
        let lasts = match outcome.cause() {
            Some(code) if !stops_all_traffic(code) => return false,
            Some(code) if self.is_repairable(code) => REFUTES_REPAIRABLE,
            _ => REFUTES,
        };
        // A probe that can't tell says nothing against a call that came while it was out.
        let overlap = if outcome == Outcome::Inconclusive {
            MAX_PROBE
        } else {
            Duration::ZERO
        };
        self.last_traffic
            .zip(self.unproven_since)
            .is_some_and(|(last, since)| last + overlap >= since && now < last + lasts)
    }
}

/// Faults under which no request could arrive. If one does, the probe's own way out is at fault.
fn stops_all_traffic(code: Code) -> bool {
    matches!(
        code,
        Code::EdgeNoConnector | Code::EdgeOriginDown | Code::WrongServer
    ) || (Step::of(code) <= Step::Tls && code != Code::TlsExpired)
}
