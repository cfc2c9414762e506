//! How old a claim is, by a clock that does not jump.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;

use crate::store::clock;

pub const LAPSES_AFTER: Duration = Duration::from_secs(30 * 60);

pub struct Leases {
    /// When each item was last claimed, if that was lately.
    renewed: HashMap<i64, Instant>,
    opened: Instant,
    opened_ms: i64,
}

impl Leases {
    pub fn new() -> Self {
        Self {
            renewed: HashMap::new(),
            opened: Instant::now(),
            opened_ms: clock::now_ms(),
        }
    }

    /// The item was just changed, and is claimed now or not.
    pub fn note(&mut self, item: i64, is_claimed: bool) {
        self.renewed
            .retain(|id, at| *id != item && at.elapsed() <= LAPSES_AFTER);
        self.renewed
            .extend(is_claimed.then(|| (item, Instant::now())));
    }

    /// The wall clock tells only how old a claim was when this instance started.
    pub fn has_lapsed(&self, item: i64, changed_ms: i64) -> bool {
        let at_start = self.opened_ms.saturating_sub(changed_ms);
        let at_start = Duration::from_millis(at_start.try_into().unwrap_or_default());
        let age = (self.renewed.get(&item))
            .map_or_else(|| self.opened.elapsed() + at_start, Instant::elapsed);
        age > LAPSES_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_claim_lasts_half_an_hour_from_its_renewal_whatever_its_date() {
        let pass_minutes = |minutes| tokio::time::advance(Duration::from_mins(minutes));
        let (mut leases, days_ahead) = (Leases::new(), clock::after(Duration::from_hours(72)));
        let (renewed, from_before) = (1, 2);
        leases.note(renewed, true);
        pass_minutes(20).await;
        leases.note(renewed, true);
        assert!(!leases.has_lapsed(from_before, days_ahead));
        pass_minutes(20).await;
        assert!(!leases.has_lapsed(renewed, 0));
        assert!(leases.has_lapsed(from_before, days_ahead));
        pass_minutes(11).await;
        assert!(leases.has_lapsed(renewed, days_ahead));
        leases.note(from_before, false);
        assert!(leases.renewed.is_empty() && leases.has_lapsed(renewed, days_ahead));
    }
}
