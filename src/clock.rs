//! Wall-clock time as the store keeps it: milliseconds since 1970.

use std::time::Duration;

use jiff::Timestamp;

pub fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// The moment that lies `duration` ahead.
pub fn after(duration: Duration) -> i64 {
    now_ms().saturating_add(millis(duration))
}

pub fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
}
