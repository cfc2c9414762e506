//! The time as the store keeps it: milliseconds since 1970, by a wall clock that may be wrong.
//!
//! So age alone never deletes the newest records or ends a grant for good, and short lifetimes
//! count running time.

use std::{
    collections::VecDeque,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;

/// Small steps back, as time services make them, end nothing.
const SLACK: Duration = Duration::from_secs(5 * 60);
const MAX_TIMERS: usize = 1_000;

/// Newest first.
static TIMERS: Mutex<VecDeque<(i64, Instant)>> = Mutex::new(VecDeque::new());

pub fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
}

pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// The moment that lies `duration` ahead.
pub fn after(duration: Duration) -> i64 {
    now_ms().saturating_add(millis(duration))
}

/// Where the end lies of something that lasts `lifetime` and still holds. One that ends later was
/// made while the clock was ahead.
pub fn unexpired(lifetime: Duration) -> RangeInclusive<i64> {
    now_ms() + 1..=after(lifetime + SLACK)
}

/// The time now, to store as the start of a short lifetime.
pub fn start_timer() -> i64 {
    let (now, mut timers) = (now_ms(), TIMERS.lock());
    timers.truncate(MAX_TIMERS - 1);
    timers.push_front((now, Instant::now()));
    now
}

/// The running time since [`start_timer`]. After a restart only the wall clock can tell.
pub fn elapsed(started: i64) -> Duration {
    match TIMERS.lock().iter().find(|(ms, _)| *ms == started) {
        Some((_, at)) => at.elapsed(),
        None => Duration::from_millis(now_ms().abs_diff(started)),
    }
}
