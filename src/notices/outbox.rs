//! What waits to go to one target: events of a kind are merged, and each kind is paced. No I/O.

use std::time::Duration;

use edgeward_common::backoff::Backoff;
use edgeward_ingress::EdgeKind;
use tokio::time::Instant;

use crate::events::Event;

/// The first of a kind goes at once. Those that follow within this go together.
const MERGING: Duration = Duration::from_secs(10);
const HEARTBEAT_GAP: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LATEST_RETRY: Duration = Duration::from_secs(5 * 60);

/// Events with the same topic are merged, and the latest speaks for them.
#[derive(Clone, PartialEq)]
enum Topic {
    Edge(EdgeKind),
    Provider(String),
    Other(std::mem::Discriminant<Event>),
}

impl Topic {
    fn of(event: &Event) -> Self {
        match event {
            Event::EdgeDown { edge, .. } | Event::EdgeUp { edge, .. } => Self::Edge(*edge),
            Event::ProviderSignInLapsed { name } => Self::Provider(name.clone()),
            other => Self::Other(std::mem::discriminant(other)),
        }
    }
}

/// So many at once, and then one in each period.
struct Budget {
    burst: u32,
    period: Duration,
    /// When it is whole again.
    full_at: Instant,
}

impl Budget {
    fn free_at(&self, now: Instant) -> Instant {
        let owed = self.full_at.saturating_duration_since(now);
        now + owed.saturating_sub(self.period * (self.burst - 1))
    }

    fn spend(&mut self, now: Instant) {
        self.full_at = self.full_at.max(now) + self.period;
    }
}

struct Slot {
    topic: Topic,
    latest: Event,
    /// Of those that are not yet sent.
    count: u32,
    not_before: Instant,
}

impl Slot {
    /// A busy client has a budget of its own, so that it can't drown an alarm.
    fn budget(&self) -> Option<usize> {
        match self.latest {
            Event::ProbePassed => None,
            Event::Approval | Event::TaskEnded { .. } => Some(0),
            _ => Some(1),
        }
    }
}

pub(super) struct Outbox {
    /// One for each topic so far, so they are few.
    slots: Vec<Slot>,
    /// Together at most 250 a day, which is what ntfy.sh takes for free.
    budgets: [Budget; 2],
    retry: Backoff,
    not_before: Instant,
}

impl Outbox {
    pub fn new(now: Instant) -> Self {
        let budget = |burst, minutes: u64| Budget {
            burst,
            period: Duration::from_secs(minutes * 60),
            full_at: now,
        };
        Self {
            slots: Vec::new(),
            budgets: [budget(40, 10), budget(18, 30)],
            retry: Backoff::new(FIRST_RETRY, LATEST_RETRY),
            not_before: now,
        }
    }

    pub fn add(&mut self, event: Event, now: Instant) {
        let topic = Topic::of(&event);
        match self.slots.iter_mut().find(|slot| slot.topic == topic) {
            Some(slot) => (slot.latest, slot.count) = (event, slot.count.saturating_add(1)),
            None => self.slots.push(Slot {
                topic,
                latest: event,
                count: 1,
                not_before: now,
            }),
        }
    }

    /// The next to send: when, its latest event, and how many it stands for.
    pub fn next(&self, now: Instant) -> Option<(Instant, Event, u32)> {
        let due = |slot: &Slot| {
            let paid = slot
                .budget()
                .map_or(now, |budget| self.budgets[budget].free_at(now));
            paid.max(slot.not_before).max(self.not_before)
        };
        let waiting = self.slots.iter().filter(|slot| slot.count > 0);
        let slot = waiting.min_by_key(|slot| due(slot))?;
        Some((due(slot), slot.latest.clone(), slot.count))
    }

    /// It needs no sending after all.
    pub fn discard(&mut self, event: &Event) {
        let topic = Topic::of(event);
        let slots = self.slots.iter_mut().filter(|slot| slot.topic == topic);
        slots.for_each(|slot| slot.count = 0);
    }

    /// It was taken, or refused for good.
    pub fn sent(&mut self, event: &Event, now: Instant) {
        let topic = Topic::of(event);
        for slot in self.slots.iter_mut().filter(|slot| slot.topic == topic) {
            let gap = slot.budget().map_or(HEARTBEAT_GAP, |budget| {
                self.budgets[budget].spend(now);
                MERGING
            });
            (slot.count, slot.not_before) = (0, now + gap);
        }
        self.retry = Backoff::new(FIRST_RETRY, LATEST_RETRY);
    }

    /// All of it waits for the target to come back, and at least as long as that asked.
    pub fn failed(&mut self, asked: Duration, now: Instant) {
        self.not_before = now + self.retry.next_delay().max(asked);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds these each second for a day, and counts what is sent of each.
    fn sent_in_a_day(events: &[Event]) -> Vec<u32> {
        let start = Instant::now();
        let (mut outbox, mut sent) = (Outbox::new(start), vec![0; events.len()]);
        for now in (0..86_400).map(|second| start + Duration::from_secs(second)) {
            (events.iter()).for_each(|event| outbox.add(event.clone(), now));
            while let Some((_, event, _)) = outbox.next(now).filter(|(due, ..)| *due <= now) {
                outbox.sent(&event, now);
                sent[events.iter().position(|one| *one == event).unwrap()] += 1;
            }
        }
        sent
    }

    #[test]
    fn a_flood_stays_within_a_days_allowance_and_drowns_no_alarm() {
        assert_eq!(
            sent_in_a_day(&[Event::Approval, Event::NewPasskey]),
            [183, 65]
        );
        assert_eq!(sent_in_a_day(&[Event::ProbePassed]), [1_440]);
    }

    #[test]
    fn what_follows_the_first_is_merged_and_outlasts_a_failure() {
        let now = Instant::now();
        let mut outbox = Outbox::new(now);
        outbox.add(Event::ClientSignedIn, now);
        assert_eq!(outbox.next(now), Some((now, Event::ClientSignedIn, 1)));
        outbox.sent(&Event::ClientSignedIn, now);
        assert_eq!(outbox.next(now), None);
        (0..3).for_each(|_| outbox.add(Event::ClientSignedIn, now));
        assert_eq!(
            outbox.next(now),
            Some((now + MERGING, Event::ClientSignedIn, 3))
        );
        outbox.failed(MERGING * 3, now);
        assert_eq!(
            outbox.next(now),
            Some((now + MERGING * 3, Event::ClientSignedIn, 3))
        );
    }
}
