//! Checks that the edge carries a large call and a slow one, which is too costly for every probe.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use edgeward_common::finding::{Code, Finding};
use edgeward_ingress::EdgeStatus;
use edgeward_probes::{Trial, TrialResult, limit_finding, try_limit};

use super::{Supervisor, assess};

const AFTER_PASSING: Duration = Duration::from_hours(24);
/// After a trial that failed, or could not tell.
const OTHERWISE: Duration = Duration::from_hours(1);
/// Enough for 2 MB on a link of 300 kbit/s.
const PATIENCE: Duration = Duration::from_secs(60);

/// What is known of the edge since it last came up.
#[derive(Default)]
pub struct Limits {
    pub findings: Vec<Finding>,
    /// When both are to be tried again, and the wait that was tried.
    due: Option<(Instant, Duration)>,
}

impl Limits {
    /// Whether trials are to begin now. If so, they are not due again for an hour.
    fn begin(&mut self, wait: Duration, now: Instant) -> bool {
        let is_due = (self.due).is_none_or(|(at, tried)| at <= now || tried != wait);
        if is_due {
            self.due = Some((now + OTHERWISE, wait));
        }
        is_due
    }

    fn try_again_at(&mut self, then: Instant) {
        if let Some((at, _)) = &mut self.due {
            *at = then;
        }
    }

    fn has(&self, code: Code) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }
}

impl Supervisor {
    /// After a probe that passed at `address`. The trials run in the background.
    pub(super) fn try_limits_if_due(&self, address: IpAddr) {
        let mut known = self.known();
        if !known.limits.begin(self.longest_call(), Instant::now()) {
            return;
        }
        let (this, edge) = (self.clone(), known.edge.clone());
        tokio::spawn(async move {
            let wait = Trial::Wait(this.longest_call());
            let body = this.try_limit(&edge, address, Trial::Body).await;
            if this.try_limit(&edge, address, wait).await && body {
                this.known()
                    .limits
                    .try_again_at(Instant::now() + AFTER_PASSING);
            }
        });
    }

    /// For `doctor`, which has no time for the wait. If that failed last time, it is tried again in
    /// the background, since the owner may have just fixed it.
    pub(super) async fn try_body_now(&self, edge: &EdgeStatus, address: IpAddr, until: Instant) {
        if self.known().limits.has(Code::EdgeTimeout) {
            let (this, edge) = (self.clone(), edge.clone());
            let wait = Trial::Wait(self.longest_call());
            tokio::spawn(async move { this.try_limit(&edge, address, wait).await });
        }
        let trial = self.try_limit(edge, address, Trial::Body);
        tokio::time::timeout_at(until.into(), trial).await.ok();
    }

    fn longest_call(&self) -> Duration {
        self.0.app.policy.current().request_timeout
    }

    /// Whether the edge carried it. A trial ends when the edge stops or comes up anew.
    async fn try_limit(&self, edge: &EdgeStatus, address: IpAddr, trial: Trial) -> bool {
        let Some(target) = assess::target(edge) else {
            return false;
        };
        let (settings, mut status) = (&self.0.app.settings.probe, self.0.status.clone());
        let result = tokio::select! {
            biased;
            _ = status.wait_for(|now| (now.epoch, now.phase) != (edge.epoch, edge.phase)) => return false,
            result = try_limit(&target, address, settings, &self.0.echo, trial, PATIENCE) => result,
        };
        let finding = match result {
            TrialResult::Unknown => return false,
            TrialResult::Carried => None,
            TrialResult::Refused { outcome, after } => Some(limit_finding(trial, &outcome, after)),
        };
        let limits = &mut self.known().limits;
        if let Some(finding) = finding.as_ref().filter(|_| !limits.has(trial.code())) {
            tracing::warn!(edge = %edge.kind, code = %finding.code, "{finding}");
            limits.try_again_at(Instant::now() + OTHERWISE);
        }
        let is_carried = finding.is_none();
        limits.findings.retain(|old| old.code != trial.code());
        limits.findings.extend(finding);
        limits.findings.sort_by_key(|finding| finding.code);
        is_carried
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trials_come_at_once_then_daily_and_sooner_after_a_failure_or_a_new_wait() {
        let (start, wait) = (Instant::now(), Duration::from_secs(45));
        for (passes, hours) in [(true, vec![0, 24, 48]), (false, Vec::from_iter(0..50))] {
            let mut limits = Limits::default();
            let tried = (0..50 * 60).filter(|&minute| {
                let now = start + Duration::from_mins(minute);
                let begins = limits.begin(wait, now);
                if begins && passes {
                    limits.try_again_at(now + AFTER_PASSING);
                }
                begins
            });
            assert_eq!(Vec::from_iter(tried.map(|minute| minute / 60)), hours);
            assert!(limits.begin(2 * wait, start));
        }
    }
}
