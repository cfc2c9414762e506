//! How many tool calls a client may make in a minute. It stops a loop that has run away.

use std::{num::NonZeroU32, time::Duration};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;

use crate::tools::ToolError;

/// By grant, and made anew when the owner changes the limit.
#[derive(Default)]
pub struct Rate(Mutex<Option<(NonZeroU32, DefaultKeyedRateLimiter<String>)>>);

impl Rate {
    pub fn admit(&self, grant: &String, per_minute: NonZeroU32) -> Result<(), ToolError> {
        let mut known = self.0.lock();
        known.take_if(|(limit, _)| *limit != per_minute);
        let new = || {
            (
                per_minute,
                RateLimiter::keyed(Quota::per_minute(per_minute)),
            )
        };
        let (_, limiter) = known.get_or_insert_with(new);
        limiter.check_key(grant).map_err(|denial| {
            let wait = denial.wait_time_from(limiter.clock().now()) + Duration::from_secs(1);
            ToolError::Refused(format!(
                "Nothing was done: this client has made over {per_minute} calls in a minute. Try again in {} s. The owner can raise `gate.calls_per_minute`.",
                wait.as_secs()
            ))
        })
    }
}
