//! When to order a certificate. No I/O; it is saved, so that a restart does not reset it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::certificate::Certificate;
use crate::{Backoff, Code, Finding, Origin};

/// How long an order that was cut short holds back the next.
const AFTER_INTERRUPTION: SignedDuration = SignedDuration::from_secs(15);
const MAX_REST: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Failure {
    pub kind: FailureKind,
    pub detail: String,
    /// From the authority's `Retry-After`.
    pub retry_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum FailureKind {
    /// We did not reach the authority, so no quota was spent.
    Unreachable,
    /// The authority did not reach us.
    Validation,
    Refused,
}

/// The span in which the authority wants the certificate renewed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Window {
    pub start: Timestamp,
    pub end: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Schedule {
    /// No order is placed before this.
    not_before: Timestamp,
    /// What the clock said when `not_before` was set.
    planned_at: Timestamp,
    failures: u32,
    last_failure: Option<Failure>,
    /// The authority's window, and the moment in it that we drew.
    advice: Option<(Window, Timestamp)>,
}

impl Schedule {
    pub fn next_order(&self, held: Option<&Certificate>) -> Timestamp {
        self.renew_at(held).max(self.not_before)
    }

    pub fn is_due(&self, held: Option<&Certificate>, now: Timestamp) -> bool {
        now >= self.renew_at(held)
    }

    fn renew_at(&self, held: Option<&Certificate>) -> Timestamp {
        match (held, self.advice) {
            (None, _) => Timestamp::UNIX_EPOCH,
            // Whatever the advice, there must be time left to warn of a failure.
            (Some(held), Some((_, drawn))) => drawn.min(held.not_after - held.lifetime() / 10),
            (Some(held), None) => held.not_after - held.lifetime() / 3,
        }
    }

    pub fn is_advised(&self) -> bool {
        self.advice.is_some()
    }

    pub fn advise(&mut self, window: Window) {
        if window.start < window.end && self.advice.is_none_or(|(known, _)| known != window) {
            let offset = window
                .end
                .duration_since(window.start)
                .mul_f64(fastrand::f64());
            self.advice = Some((window, window.start + offset));
        }
    }

    pub fn attempting(&mut self, now: Timestamp) {
        (self.planned_at, self.not_before) = (now, now + AFTER_INTERRUPTION);
    }

    /// If the clock has been set back, the wait starts over, and does not last until the old time
    /// has come round again. Whether it had been.
    pub fn follow_clock(&mut self, now: Timestamp) -> bool {
        let was_set_back = now < self.planned_at;
        if was_set_back {
            let wait = self.not_before.duration_since(self.planned_at);
            (self.planned_at, self.not_before) = (now, now + wait.max(SignedDuration::ZERO));
        }
        was_set_back
    }

    /// Rests even if the new certificate looks due already, as under a wrong clock.
    pub fn succeeded(&mut self, certificate: &Certificate, now: Timestamp) {
        let rest = (certificate.lifetime() / 3).clamp(SignedDuration::from_secs(1), MAX_REST);
        *self = Self {
            not_before: now + rest,
            planned_at: now,
            ..Self::default()
        };
    }

    pub fn failed(&mut self, failure: Failure, now: Timestamp) {
        let is_free = |failure: &Failure| failure.kind == FailureKind::Unreachable;
        let same_sort = self
            .last_failure
            .as_ref()
            .is_some_and(|last| is_free(last) == is_free(&failure));
        self.failures = if same_sort {
            self.failures.saturating_add(1)
        } else {
            1
        };
        // Let's Encrypt allows five failed validations an hour.
        let (first, ceiling) = if is_free(&failure) {
            (5, 600)
        } else {
            (180, 3600)
        };
        let mut backoff = Backoff::new(Duration::from_secs(first), Duration::from_secs(ceiling));
        let delay = (0..self.failures.min(20))
            .map(|_| backoff.next_delay())
            .fold(Duration::ZERO, |_, last| last);
        self.not_before = (now + delay).max(failure.retry_at.unwrap_or(now));
        self.planned_at = now;
        self.last_failure = Some(failure);
    }

    pub fn network_changed(&mut self) {
        let was_offline =
            |last: &Failure| last.kind == FailureKind::Unreachable && last.retry_at.is_none();
        if self.last_failure.as_ref().is_some_and(was_offline) {
            self.not_before = Timestamp::UNIX_EPOCH;
        }
    }

    pub fn finding(&self, origin: &Origin) -> Option<Finding> {
        let (failure, host) = (self.last_failure.as_ref()?, origin.host());
        let step = match failure.kind {
            FailureKind::Unreachable => {
                "Check this machine's network, and ACME_DIRECTORY and ACME_CA_FILE if you set them."
                    .into()
            }
            FailureKind::Validation => format!(
                "Check that every A and AAAA record of {host} leads to this machine, and that port 443 is open to the internet with no proxy in between."
            ),
            FailureKind::Refused => {
                "Fix what the certificate authority names, or wait if it is a rate limit.".into()
            }
        };
        Some(Finding::new(
            Code::AcmeOrderFailed,
            format!(
                "Ordering a certificate for {host} failed: {}.",
                failure.detail.trim_end_matches('.')
            ),
            format!("{step} The next attempt is at {:.0}.", self.not_before),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * (20_000 + number))
    }

    fn valid_for(days: i64) -> Certificate {
        let made = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
        let pem = made.signing_key.serialize_pem() + &made.cert.pem();
        Certificate {
            not_before: day(0),
            not_after: day(days),
            ..Certificate::from_pem(pem.as_bytes()).unwrap()
        }
    }

    fn failure(kind: FailureKind, retry_at: Option<Timestamp>) -> Failure {
        Failure {
            kind,
            detail: String::new(),
            retry_at,
        }
    }

    #[test]
    fn renewal_comes_with_a_third_left_unless_advised() {
        let (mut schedule, held) = (Schedule::default(), valid_for(90));
        assert_eq!(schedule.next_order(Some(&held)), day(60));
        assert_eq!(schedule.next_order(Some(&valid_for(6))), day(4));

        schedule.advise(Window {
            start: day(10),
            end: day(12),
        });
        let drawn = schedule.next_order(Some(&held));
        assert!((day(10)..=day(12)).contains(&drawn));
        schedule.advise(Window {
            start: day(10),
            end: day(12),
        });
        assert_eq!(schedule.next_order(Some(&held)), drawn);
        schedule.advise(Window {
            start: day(100),
            end: day(101),
        });
        assert_eq!(schedule.next_order(Some(&held)), day(81));
    }

    #[test]
    fn failed_validations_stay_under_five_an_hour_across_restarts() {
        let (mut schedule, mut attempts) = (Schedule::default(), vec![day(0)]);
        for _ in 0..40 {
            schedule.failed(
                failure(FailureKind::Validation, None),
                *attempts.last().unwrap(),
            );
            schedule = serde_json::from_value(serde_json::to_value(&schedule).unwrap()).unwrap();
            schedule.network_changed();
            attempts.push(schedule.next_order(None));
        }
        assert!(
            attempts
                .windows(6)
                .all(|run| run[5].duration_since(run[0]) > MAX_REST)
        );
        assert!(
            attempts
                .windows(2)
                .all(|pair| pair[1].duration_since(pair[0]) <= MAX_REST)
        );
    }

    #[test]
    fn retry_after_outranks_the_backoff_and_a_new_network() {
        let mut schedule = Schedule::default();
        schedule.failed(failure(FailureKind::Unreachable, Some(day(3))), day(0));
        schedule.network_changed();
        assert_eq!(schedule.next_order(None), day(3));
        schedule.failed(failure(FailureKind::Unreachable, None), day(3));
        schedule.network_changed();
        assert!(schedule.next_order(None) < day(3));
    }

    #[test]
    fn a_wrong_clock_does_not_order_in_a_loop() {
        let (mut schedule, held) = (Schedule::default(), valid_for(90));
        schedule.succeeded(&held, day(500));
        assert_eq!(schedule.next_order(Some(&held)), day(500) + MAX_REST);
    }

    #[test]
    fn a_wait_keeps_its_length_when_the_clock_is_set_back() {
        let plans: [fn(&mut Schedule, Timestamp); 4] = [
            |schedule, now| schedule.attempting(now),
            |schedule, now| schedule.succeeded(&valid_for(90), now),
            |schedule, now| schedule.failed(failure(FailureKind::Validation, None), now),
            |schedule, now| {
                let retry_at = Some(now + SignedDuration::from_hours(48));
                schedule.failed(failure(FailureKind::Refused, retry_at), now);
            },
        ];
        for plan in plans {
            for (planned, now) in [(day(2_000), day(0)), (day(0), day(-3))] {
                let mut schedule = Schedule::default();
                plan(&mut schedule, planned);
                let wait = schedule.next_order(None).duration_since(planned);
                assert!(!schedule.follow_clock(planned) && schedule.follow_clock(now));
                assert_eq!(schedule.next_order(None), now + wait);
            }
        }
    }
}
