//! What the owner is told of one edge: a lasting outage, its end, and a new URL.

use std::time::{Duration, Instant};

use edgeward_common::finding::Code;
use edgeward_ingress::{EdgeKind, EdgeStatus, Origin, Phase};

use super::{Supervisor, readiness::Outcome};
use crate::events::Event;

/// Most faults are repaired within this, and the owner need not hear of them.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
enum Seen {
    Working,
    /// With no cause while it starts, or while the probe can't tell.
    NotWorking(Option<Code>),
    Off,
}

#[derive(Default)]
struct Outage {
    since: Option<Instant>,
    told: Option<Code>,
}

impl Outage {
    fn see(&mut self, edge: EdgeKind, seen: Seen, now: Instant) -> Option<Event> {
        let Seen::NotWorking(cause) = seen else {
            let Self { since, told } = std::mem::take(self);
            let (cause, after) = (told?, now - since?);
            return matches!(seen, Seen::Working).then_some(Event::EdgeUp { edge, cause, after });
        };
        let is_due = now >= *self.since.get_or_insert(now) + PATIENCE && self.told.is_none();
        let cause = cause.filter(|_| is_due)?;
        self.told = Some(cause);
        Some(Event::EdgeDown { edge, cause })
    }
}

#[derive(Default)]
pub(super) struct News {
    outage: Outage,
    told_origin: Option<Origin>,
}

impl News {
    /// Gives the time at which to look again, if the edge does not change before.
    pub fn look(&mut self, supervisor: &Supervisor, edge: &EdgeStatus) -> Option<Instant> {
        let (events, summary) = (supervisor.0.app.store.events(), supervisor.summary(None));
        events.changed();
        let cause = summary.findings.iter().find(|finding| finding.is_error());
        let seen = match edge.phase {
            _ if summary.state.is_healthy() => Seen::Working,
            Phase::Off => Seen::Off,
            _ => Seen::NotWorking(cause.map(|finding| finding.code)),
        };
        // It has no probe, and is up only while its own polls succeed.
        if matches!((edge.kind, seen), (EdgeKind::OpenAi, Seen::Working)) {
            events.publish(Event::ProbePassed);
        }
        let now = Instant::now();
        if let Some(event) = self.outage.see(edge.kind, seen, now) {
            events.publish(event);
        }
        (self.outage.since.map(|since| since + PATIENCE)).filter(|due| now < *due)
    }

    /// A new name is told only now, since a phone that looks it up too early remembers the failure.
    pub fn probed(&mut self, supervisor: &Supervisor, outcome: Outcome) {
        let (events, origin) = (supervisor.0.app.store.events(), supervisor.origin());
        if outcome == Outcome::Passed {
            events.publish(Event::ProbePassed);
        }
        if supervisor.kind() == EdgeKind::Quick
            && matches!(outcome, Outcome::Passed | Outcome::Inconclusive)
            && self.told_origin.replace(origin.clone()).as_ref() != Some(&origin)
        {
            events.publish(Event::NewUrl(origin));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_outage_that_lasts_and_has_a_cause_is_told_and_then_its_end() {
        let (edge, cause, start) = (EdgeKind::Funnel, Code::TlsDropped, Instant::now());
        let (down, after) = (Seen::NotWorking(Some(cause)), Duration::from_secs(200));
        let mut outage = Outage::default();
        for (second, seen, told) in [
            (0, down, None),
            (59, down, None),
            (60, Seen::Working, None),
            (100, down, None),
            (160, Seen::NotWorking(None), None),
            (170, down, Some(Event::EdgeDown { edge, cause })),
            (280, down, None),
            (
                300,
                Seen::Working,
                Some(Event::EdgeUp { edge, cause, after }),
            ),
            (400, down, None),
            (460, down, Some(Event::EdgeDown { edge, cause })),
            (470, Seen::Off, None),
            (480, Seen::Working, None),
        ] {
            let now = start + Duration::from_secs(second);
            assert_eq!(outage.see(edge, seen, now), told, "at {second}");
        }
    }
}
