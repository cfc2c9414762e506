//! The time as the store keeps it, milliseconds since 1970, from a wall clock that may be wrong.
//!
//! A jump of the wall clock is believed only once it has lasted. Until then there are two readings:
//! the wall clock's, and the one counted on from before the jump. Stamps and refusals go by the later
//! one, [`now_ms`]. What can't be taken back goes by the earlier one, [`at_least_ms`].

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::store::Store;

/// A night's sleep looks like a jump, so one up to this size is believed at once.
const PLAUSIBLE_JUMP: Duration = Duration::from_secs(24 * 60 * 60);
pub const DOUBT_TIME: Duration = Duration::from_secs(15 * 60);
/// Small steps back, as time services make them, end nothing.
const SLACK: Duration = Duration::from_secs(5 * 60);

static BELIEF: Mutex<Option<Belief>> = Mutex::new(None);

/// What the time was at one moment.
#[derive(Clone, Copy)]
struct Fix {
    at: Instant,
    ms: i64,
}

impl Fix {
    fn counted_on_to(self, at: Instant) -> i64 {
        self.ms + millis(at - self.at)
    }

    fn agrees_with(self, later: Self) -> bool {
        (later.ms - self.counted_on_to(later.at)).abs() <= millis(PLAUSIBLE_JUMP)
    }
}

struct Belief {
    held: Fix,
    /// When the wall clock began to say otherwise.
    rival: Option<Fix>,
}

impl Belief {
    fn time(&mut self, wall: Fix) -> i64 {
        let rival = self.rival.take().filter(|rival| rival.agrees_with(wall));
        let rival = rival.unwrap_or(wall);
        if self.held.agrees_with(wall) || wall.at - rival.at >= DOUBT_TIME {
            self.held = wall;
        } else {
            self.rival = Some(rival);
        }
        self.held.counted_on_to(wall.at)
    }
}

/// The wall clock's time, and the one that is believed.
fn readings() -> (i64, i64) {
    let mut belief = BELIEF.lock();
    let wall = Fix {
        at: Instant::now(),
        ms: Timestamp::now().as_millisecond(),
    };
    let believed = belief.as_mut().map_or(wall.ms, |belief| belief.time(wall));
    (wall.ms, believed)
}

/// Counts on from the time that was last saved, so that a clock that is wrong at the start is doubted too.
pub fn resume(store: &Store) -> rusqlite::Result<()> {
    let ms = store.read(|db| db.query_row("SELECT believed FROM clock", [], |row| row.get(0)))?;
    BELIEF.lock().get_or_insert(Belief {
        held: Fix {
            at: Instant::now(),
            ms,
        },
        rival: None,
    });
    Ok(())
}

pub fn save(store: &Store) -> rusqlite::Result<()> {
    let (_, believed) = readings();
    store
        .write_lazily(|db| db.execute("UPDATE clock SET believed = ?1", [believed]))
        .map(drop)
}

pub fn is_in_doubt() -> bool {
    let (wall, believed) = readings();
    wall != believed
}

pub fn now_ms() -> i64 {
    let (wall, believed) = readings();
    wall.max(believed)
}

pub fn now() -> Timestamp {
    timestamp(now_ms())
}

/// For dropping things by their age.
pub fn at_least_ms() -> i64 {
    let (wall, believed) = readings();
    wall.min(believed)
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
pub fn still_holding(lifetime: Duration) -> RangeInclusive<i64> {
    now_ms() + 1..=after(lifetime + SLACK)
}

/// As [`still_holding`], by either reading.
pub fn maybe_holding(lifetime: Duration) -> RangeInclusive<i64> {
    at_least_ms() + 1..=after(lifetime + SLACK)
}

pub fn timestamp(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(ms).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;
    const YEAR: i64 = 365 * 24 * 60 * MINUTE;

    /// Each step is a minute of running time, and how far the wall clock is off then.
    fn believed_offsets(steps: &[(u32, i64)]) -> Vec<i64> {
        let start = Instant::now();
        let mut belief = Belief {
            held: Fix { at: start, ms: 0 },
            rival: None,
        };
        let step = |&(minute, offset): &(u32, i64)| {
            let true_ms = i64::from(minute) * MINUTE;
            let wall = Fix {
                at: start + Duration::from_secs(60) * minute,
                ms: true_ms + offset,
            };
            belief.time(wall) - true_ms
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn a_jump_is_believed_once_it_has_lasted() {
        for jump in [YEAR, -YEAR] {
            assert_eq!(
                believed_offsets(&[(1, jump), (15, jump), (16, jump), (17, 0)]),
                [0, 0, jump, jump]
            );
        }
    }

    #[test]
    fn each_new_jump_must_last_by_itself() {
        assert_eq!(
            believed_offsets(&[
                (1, YEAR),
                (2, 0),
                (20, YEAR),
                (30, 2 * YEAR),
                (40, 2 * YEAR)
            ]),
            [0; 5]
        );
    }

    #[test]
    fn a_night_of_sleep_is_believed_at_once() {
        assert_eq!(believed_offsets(&[(1, 600 * MINUTE)]), [600 * MINUTE]);
    }
}
