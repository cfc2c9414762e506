//! Delays between restarts. The only user of the `backoff` crate.

use std::time::Duration;

use backoff::{ExponentialBackoff, backoff::Backoff as _};

/// How long a child must stay healthy before its failures are forgiven.
const SUSTAINED_HEALTH: Duration = Duration::from_secs(30);

/// Delays that double, with jitter, up to a ceiling. It never gives up.
#[derive(Clone, Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// For a child process: about 50 ms at first, and at most 30 s.
    pub fn for_restarts() -> Self {
        Self::new(Duration::from_millis(50), Duration::from_secs(30))
    }

    pub fn new(first: Duration, ceiling: Duration) -> Self {
        Self(ExponentialBackoff {
            current_interval: first,
            initial_interval: first,
            multiplier: 2.0,
            randomization_factor: 0.2,
            // Leaves room for the jitter under the ceiling.
            max_interval: ceiling.mul_f64(0.83),
            max_elapsed_time: None,
            ..ExponentialBackoff::default()
        })
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    /// Starts from the first delay again if the child has been healthy for long enough, and says so.
    pub fn forgive_after(&mut self, healthy_for: Duration) -> bool {
        let is_forgiven = healthy_for >= SUSTAINED_HEALTH;
        if is_forgiven {
            self.0.reset();
        }
        is_forgiven
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_the_ceiling_and_keep_their_jitter() {
        let mut backoff = Backoff::for_restarts();
        let delays: Vec<_> = (0..100)
            .map(|_| backoff.next_delay().as_secs_f64())
            .collect();
        assert!(delays[..5].iter().all(|delay| *delay < 1.0));
        assert!(
            delays[10..]
                .iter()
                .all(|delay| (19.0..=30.0).contains(delay))
        );
        assert!(delays[10..].windows(2).any(|pair| pair[0] != pair[1]));
        assert!(!backoff.forgive_after(SUSTAINED_HEALTH / 2));
        assert!(backoff.next_delay() > Duration::from_secs(18));
        assert!(backoff.forgive_after(SUSTAINED_HEALTH));
        assert!(backoff.next_delay() < Duration::from_millis(100));
    }
}
