//! Rate limits on what a stranger can try. None of them touches a request that holds a token.

use std::{
    hash::{BuildHasher, RandomState},
    num::NonZeroU32,
    time::Duration,
};

use edgeward_common::secret::{digest_of, hashes_to};
use governor::{
    DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock,
};

use super::Authority;

/// Guesses that start with this many of the right letters have a budget of their own, so that a
/// stranger's flood does not lock the owner out. Finding those letters takes about 2^36 unthrottled
/// tries and wins only that second budget, with 72 bits still behind it. An address could not do
/// this job: behind a tunnel it is whatever a header claims.
const OWNER_LANE_LETTERS: usize = 8;

/// How long until the next try.
#[derive(Clone, Copy, Debug)]
pub struct Wait(pub Duration);

impl Wait {
    pub fn seconds(self) -> u64 {
        self.0.as_secs() + 1
    }
}

pub enum Guess {
    Right,
    Wrong,
    /// Refused, right or wrong.
    Throttled(Wait),
}

pub(super) struct Throttle {
    stranger_guesses: DefaultDirectRateLimiter,
    owner_guesses: DefaultDirectRateLimiter,
    registrations: DefaultDirectRateLimiter,
    /// Keyed by one byte of a hash, so that made-up addresses can't grow it.
    registrations_by_source: DefaultKeyedRateLimiter<u8>,
    hasher: RandomState,
}

fn quota(burst: u32, then_every: Duration) -> Quota {
    let quota = Quota::with_period(then_every).expect("the period is not zero");
    quota.allow_burst(NonZeroU32::new(burst).expect("the burst is not zero"))
}

impl Default for Throttle {
    fn default() -> Self {
        Self {
            stranger_guesses: RateLimiter::direct(quota(10, Duration::from_secs(6))),
            owner_guesses: RateLimiter::direct(quota(10, Duration::from_secs(3))),
            registrations: RateLimiter::direct(quota(100, Duration::from_secs(2))),
            registrations_by_source: RateLimiter::keyed(quota(30, Duration::from_secs(10))),
            hasher: RandomState::new(),
        }
    }
}

fn spend(limiter: &DefaultDirectRateLimiter) -> Result<(), Wait> {
    limiter
        .check()
        .map_err(|until| Wait(until.wait_time_from(limiter.clock().now())))
}

/// Phones add capitals and spaces, and turn hyphens into dashes.
fn letters(typed: &str) -> String {
    typed
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

impl Authority {
    pub fn check_passphrase(&self, typed: &str) -> Guess {
        let throttle = &self.0.throttle;
        let (guess, real) = (
            letters(typed),
            letters(self.credentials().passphrase.expose()),
        );
        let start = |text: &str| text.chars().take(OWNER_LANE_LETTERS).collect::<String>();
        let lane = if hashes_to(&start(&guess), &digest_of(&start(&real))) {
            &throttle.owner_guesses
        } else {
            &throttle.stranger_guesses
        };
        match spend(lane) {
            Err(wait) => Guess::Throttled(wait),
            Ok(()) if hashes_to(&guess, &digest_of(&real)) => Guess::Right,
            Ok(()) => Guess::Wrong,
        }
    }

    /// Whether a registration may be stored. `source` is the address that the edge reports. Where
    /// that is honest, one source can't use up everybody's budget; the overall limit holds either way.
    pub fn admit_registration(&self, source: Option<&str>) -> Result<(), Wait> {
        let throttle = &self.0.throttle;
        if let Some(source) = source {
            let limiter = &throttle.registrations_by_source;
            limiter
                .check_key(&throttle.hasher.hash_one(source).to_le_bytes()[0])
                .map_err(|until| Wait(until.wait_time_from(limiter.clock().now())))?;
        }
        spend(&throttle.registrations)
    }
}
