//! Many probes of one URL, added up: how often each address fails, and how long each stage takes.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

use edgeward_common::finding::{Code, Finding};
use serde::{Deserialize, Serialize};

use crate::{
    Step,
    diagnose::{Diagnosis, Mark, Verdict, diagnose, flaky, lacks_ipv6, millis, obstacle},
    observation::Observation,
    observe::Depth,
};

/// Feed it one [`Observation`] after another, each made at the [`Survey::depth`] that it asks for.
#[derive(Default)]
pub struct Survey {
    /// The latest full probe. Once one has reached the server, samples are enough.
    full: Option<Diagnosis>,
    reached: bool,
    rounds: usize,
    dns: Tally,
    addresses: BTreeMap<IpAddr, Tally>,
    failure: Option<Finding>,
}

#[derive(Default)]
struct Tally {
    tries: usize,
    causes: BTreeMap<Code, usize>,
    times: BTreeMap<Step, Vec<Duration>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SurveyReport {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub count: usize,
    pub dns: Row,
    pub addresses: Vec<Row>,
}

/// The figures for one address, or for DNS.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    pub tries: usize,
    pub failures: usize,
    /// From 0 to 1.
    pub failure_rate: f64,
    pub causes: BTreeMap<Code, usize>,
    pub stages: BTreeMap<Step, Spread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub p50_ms: f64,
    pub p95_ms: f64,
}

impl Survey {
    pub fn depth(&self) -> Depth<'static> {
        if self.reached {
            Depth::Sample
        } else {
            Depth::Full
        }
    }

    pub fn add(&mut self, seen: &Observation) {
        let diagnosis = diagnose(seen);
        self.rounds += 1;
        let unresolved = diagnosis.findings.iter().find(|finding| {
            Step::of(finding.code) == Step::Dns
                && (finding.is_error() || finding.code == Code::ProbeOffline)
        });
        self.dns.count(
            unresolved,
            [(
                Step::Dns,
                Some(seen.dns.took).filter(|_| unresolved.is_none()),
            )],
        );
        let mut failure = unresolved.filter(|finding| finding.is_error()).cloned();
        let mut reached = false;
        for walk in seen.walks.iter().filter(|walk| !lacks_ipv6(walk)) {
            let cause = obstacle(seen, walk, walk.challenge.first_try());
            let times = [
                (Step::Tcp, walk.times.tcp),
                (Step::Tls, walk.times.tls),
                (Step::Edge, walk.times.http),
            ];
            self.addresses
                .entry(walk.address)
                .or_default()
                .count(cause.as_ref(), times);
            if walk.address.is_ipv4() {
                reached |=
                    unresolved.is_none() && obstacle(seen, walk, &walk.challenge.outcome).is_none();
                failure = failure.or(cause);
            }
        }
        self.failure = self.failure.take().or(failure);
        if !self.reached && (self.full.is_none() || diagnosis.verdict != Verdict::Inconclusive) {
            (self.full, self.reached) = (Some(diagnosis), reached);
        }
    }

    /// How many lookups and connections have failed so far.
    pub fn failures(&self) -> usize {
        self.addresses
            .values()
            .chain([&self.dns])
            .map(Tally::failures)
            .sum()
    }

    /// Nothing until one observation has been added.
    pub fn report(&self) -> Option<SurveyReport> {
        let mut diagnosis = self.full.clone()?;
        if let Some(cause) = self
            .failure
            .as_ref()
            .filter(|_| self.reached && self.rounds > 1)
        {
            let ipv4 = || {
                self.addresses
                    .iter()
                    .filter(|(ip, _)| ip.is_ipv4())
                    .map(|(_, tally)| tally)
            };
            let failed = ipv4().map(Tally::failures).sum::<usize>() + self.dns.failures();
            let tries = ipv4().map(|tally| tally.tries).sum::<usize>() + self.dns.failures();
            diagnosis
                .findings
                .retain(|finding| finding.code != Code::EdgeFlaky);
            diagnosis.findings.insert(
                0,
                flaky(&format!("{failed} of {tries} tries failed"), cause),
            );
            (diagnosis.verdict, diagnosis.flaky_cause) = (Verdict::Unreachable, Some(cause.code));
            for stage in diagnosis
                .stages
                .iter_mut()
                .filter(|stage| stage.step == Step::Edge)
            {
                (stage.mark, stage.detail) = (Mark::Failed, Code::EdgeFlaky.as_str().to_owned());
            }
        }
        let addresses = self
            .addresses
            .iter()
            .map(|(&address, tally)| tally.row(Some(address)))
            .collect();
        Some(SurveyReport {
            diagnosis,
            count: self.rounds,
            dns: self.dns.row(None),
            addresses,
        })
    }
}

impl Tally {
    fn count(
        &mut self,
        cause: Option<&Finding>,
        times: impl IntoIterator<Item = (Step, Option<Duration>)>,
    ) {
        self.tries += 1;
        if let Some(cause) = cause {
            *self.causes.entry(cause.code).or_default() += 1;
        }
        for (step, took) in times {
            self.times.entry(step).or_default().extend(took);
        }
    }

    fn failures(&self) -> usize {
        self.causes.values().sum()
    }

    fn row(&self, address: Option<IpAddr>) -> Row {
        Row {
            address,
            tries: self.tries,
            failures: self.failures(),
            failure_rate: self.failures() as f64 / self.tries.max(1) as f64,
            causes: self.causes.clone(),
            stages: self
                .times
                .iter()
                .filter_map(|(&step, times)| Some((step, Spread::of(times)?)))
                .collect(),
        }
    }
}

impl Spread {
    /// Nearest-rank percentiles.
    fn of(times: &[Duration]) -> Option<Self> {
        let mut sorted = times.to_vec();
        sorted.sort_unstable();
        let at = |percent: usize| {
            sorted
                .get((sorted.len() * percent).div_ceil(100).checked_sub(1)?)
                .copied()
                .map(millis)
        };
        Some(Self {
            p50_ms: at(50)?,
            p95_ms: at(95)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        diagnose::tests::{failing, healthy},
        observation::Failure,
    };

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let times: Vec<_> = (1..=20).rev().map(Duration::from_millis).collect();
        assert_eq!(
            Spread::of(&times),
            Some(Spread {
                p50_ms: 10.0,
                p95_ms: 19.0
            })
        );
        assert_eq!(
            Spread::of(&times[..1]),
            Some(Spread {
                p50_ms: 20.0,
                p95_ms: 20.0
            })
        );
        assert_eq!(Spread::of(&[]), None);
    }

    #[test]
    fn some_failures_are_flaky_and_all_failures_keep_their_cause() {
        let dropped = failing(Err(Failure::TlsDropped("eof".into())));
        let mut survey = Survey::default();
        survey.add(&dropped);
        survey.add(&dropped);
        assert_eq!(
            survey.report().unwrap().diagnosis.findings[0].code,
            Code::TlsDropped
        );
        assert!(matches!(survey.depth(), Depth::Full));

        (0..6).for_each(|_| survey.add(&healthy()));
        let report = survey.report().unwrap();
        assert_eq!(report.diagnosis.findings[0].code, Code::EdgeFlaky);
        assert_eq!(
            (report.addresses[0].tries, report.addresses[0].failure_rate),
            (8, 0.25)
        );
        assert!(matches!(survey.depth(), Depth::Sample));
    }
}
