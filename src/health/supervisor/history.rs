//! Each edge's last day, kept in the store so that it survives a restart.

use std::time::Duration;

use edgeward_common::finding::Code;
use edgeward_ingress::{EdgeKind, Repair};
use edgeward_probes::Verdict;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::store::{Json, Store, clock};

/// A running instance writes a row at least this often. A longer gap means that it was off or asleep.
pub const HEARTBEAT: Duration = Duration::from_secs(60);
const MAX_GAP_MS: i64 = 90_000;
const SLICE_MS: i64 = 5 * 60_000;
const SLICES: i64 = 288;
/// About a week of one edge, and a day of six.
/// Rows go by count and not by age, or a clock that is wrong for a minute would take all.
const MAX_ROWS: i64 = 20_000;
const MAX_INCIDENTS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Probe {
        verdict: Verdict,
        cause: Option<Code>,
        latency_ms: Option<f64>,
    },
    /// edgeward started, or the edge was chosen.
    Start,
    /// The edge's program ended or hung, and was started again.
    Restart,
    Repair {
        repair: Repair,
        cause: Code,
        done: bool,
    },
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct History {
    /// The share of the watched time in which the state was `ready` or `verified`.
    pub availability: Option<f64>,
    /// The median over the probes that passed.
    pub latency_ms: Option<f64>,
    /// The last 24 hours in steps of 5 minutes, oldest first.
    pub slices: Vec<Slice>,
    /// Starts, restarts and repairs, oldest first.
    pub incidents: Vec<Incident>,
}

/// Time that is neither up nor down was not watched.
#[derive(Debug, Default, Serialize, Deserialize, TS)]
pub struct Slice {
    #[ts(type = "string")]
    pub from: Timestamp,
    pub up_ms: i64,
    pub down_ms: i64,
    pub passed: u32,
    pub failed: u32,
    pub inconclusive: u32,
    /// The mean over the probes that passed.
    pub latency_ms: Option<f64>,
    /// Of the last probe that failed.
    pub cause: Option<Code>,
}

#[derive(Debug, Serialize, Deserialize, TS)]
pub struct Incident {
    #[ts(type = "string")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

pub struct Row {
    pub at_ms: i64,
    /// Holds until the next row.
    pub healthy: bool,
    pub event: Option<Event>,
}

/// Blocks.
pub fn record(store: &Store, edge: EdgeKind, row: &Row) -> rusqlite::Result<()> {
    store.write_lazily(|db| {
        db.prepare_cached("INSERT INTO health (at, healthy, event, edge) VALUES (?1, ?2, ?3, ?4)")?
            .execute((
                row.at_ms,
                row.healthy,
                row.event.as_ref().map(Json),
                edge.to_string(),
            ))?;
        db.prepare_cached("DELETE FROM health WHERE id <= ?1")?
            .execute([db.last_insert_rowid() - MAX_ROWS])
            .map(drop)
    })
}

/// Rows from before there were several edges count as the first one's. Blocks.
pub fn read(
    store: &Store,
    edge: EdgeKind,
    first: EdgeKind,
    now_ms: i64,
) -> rusqlite::Result<History> {
    let since_ms = now_ms - SLICES * SLICE_MS;
    let rows: Vec<Row> = store.read(|db| {
        db.prepare_cached(
            "SELECT at, healthy, event FROM health
             WHERE at BETWEEN ?1 AND ?2 AND coalesce(edge, ?4) = ?3 ORDER BY at, id",
        )?
        .query_map(
            (since_ms, now_ms, edge.to_string(), first.to_string()),
            |row| {
                let event: Option<Json<Event>> = row.get(2)?;
                Ok(Row {
                    at_ms: row.get(0)?,
                    healthy: row.get(1)?,
                    event: event.map(|event| event.0),
                })
            },
        )?
        .collect()
    })?;
    Ok(summarize(&rows, now_ms))
}

fn summarize(rows: &[Row], now_ms: i64) -> History {
    let first_ms = (now_ms / SLICE_MS - SLICES + 1) * SLICE_MS;
    let slice = |index| Slice {
        from: clock::timestamp(first_ms + index * SLICE_MS),
        ..Slice::default()
    };
    let mut slices: Vec<_> = (0..SLICES).map(slice).collect();
    let index_of = |at_ms: i64| ((at_ms - first_ms) / SLICE_MS) as usize;
    let (mut incidents, mut latencies) = (Vec::new(), Vec::new());
    for (index, row) in rows
        .iter()
        .enumerate()
        .filter(|(_, row)| (first_ms..=now_ms).contains(&row.at_ms))
    {
        let next = rows.get(index + 1);
        let until = next.map_or(now_ms, |next| next.at_ms.min(now_ms));
        let was_watched = until - row.at_ms <= MAX_GAP_MS
            && next.is_none_or(|next| next.event != Some(Event::Start));
        let mut from = row.at_ms;
        while was_watched && from < until {
            let to = until.min((from / SLICE_MS + 1) * SLICE_MS);
            let slice = &mut slices[index_of(from)];
            *(if row.healthy {
                &mut slice.up_ms
            } else {
                &mut slice.down_ms
            }) += to - from;
            from = to;
        }
        match &row.event {
            Some(Event::Probe {
                verdict,
                cause,
                latency_ms,
            }) => {
                let slice = &mut slices[index_of(row.at_ms)];
                slice.add(*verdict, *cause, *latency_ms);
                latencies.extend(latency_ms.filter(|_| *verdict == Verdict::Reachable));
            }
            Some(event) => incidents.push(Incident {
                at: clock::timestamp(row.at_ms),
                event: event.clone(),
            }),
            None => {}
        }
    }
    incidents.drain(..incidents.len().saturating_sub(MAX_INCIDENTS));
    let up: i64 = slices.iter().map(|slice| slice.up_ms).sum();
    let watched = up + slices.iter().map(|slice| slice.down_ms).sum::<i64>();
    latencies.sort_by(f64::total_cmp);
    History {
        latency_ms: latencies.get(latencies.len() / 2).copied(),
        availability: (watched > 0).then(|| up as f64 / watched as f64),
        slices,
        incidents,
    }
}

impl Slice {
    fn add(&mut self, verdict: Verdict, cause: Option<Code>, latency_ms: Option<f64>) {
        match verdict {
            Verdict::Reachable => {
                self.passed += 1;
                if let Some(latency) = latency_ms {
                    let mean = self.latency_ms.get_or_insert(latency);
                    *mean += (latency - *mean) / f64::from(self.passed);
                }
            }
            Verdict::Unreachable => (self.failed, self.cause) = (self.failed + 1, cause),
            Verdict::Inconclusive => self.inconclusive += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EDGE: EdgeKind = EdgeKind::Funnel;
    const NOON: i64 = 1_000 * SLICES * SLICE_MS;

    fn row(second: i64, healthy: bool, event: Option<Event>) -> Row {
        Row {
            at_ms: NOON + second * 1_000,
            healthy,
            event,
        }
    }

    fn passed(latency_ms: f64) -> Option<Event> {
        Some(Event::Probe {
            verdict: Verdict::Reachable,
            cause: None,
            latency_ms: Some(latency_ms),
        })
    }

    #[test]
    fn availability_is_by_time_and_leaves_out_the_time_when_nothing_ran() {
        let rows = [
            row(210, true, passed(10.0)),
            row(270, true, passed(30.0)),
            row(330, false, Some(Event::Restart)),
            row(360, true, None),
            row(9_000, false, Some(Event::Start)),
        ];
        let history = summarize(&rows, NOON + 9_010_000);
        let watched: Vec<_> = history
            .slices
            .iter()
            .filter(|slice| slice.up_ms + slice.down_ms > 0)
            .collect();
        let times: Vec<_> = watched
            .iter()
            .map(|slice| (slice.up_ms, slice.down_ms))
            .collect();
        assert_eq!(times, [(90_000, 0), (30_000, 30_000), (0, 10_000)]);
        assert_eq!(
            (
                history.availability,
                watched[0].passed,
                watched[0].latency_ms
            ),
            (Some(0.75), 2, Some(20.0))
        );
        assert_eq!(
            (history.incidents.len(), history.latency_ms),
            (2, Some(30.0))
        );
    }

    fn probes_shown(store: &Store, second: i64) -> u32 {
        let history = read(store, EDGE, EDGE, NOON + second * 1_000).unwrap();
        history.slices.iter().map(|slice| slice.passed).sum()
    }

    #[test]
    fn one_day_is_shown_of_a_bounded_number_of_rows() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let hours = MAX_ROWS + 100;
        for hour in 1..=hours {
            record(&store, EDGE, &row(hour * 3_600, true, passed(1.0))).unwrap();
        }
        let kept: i64 = store
            .read(|db| db.query_row("SELECT count(*) FROM health", [], |row| row.get(0)))
            .unwrap();
        assert_eq!((kept, probes_shown(&store, hours * 3_600)), (MAX_ROWS, 24));
    }

    #[test]
    fn a_clock_that_jumps_and_returns_loses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let (years_ahead, days_back) = (5 * 365 * 86_400, -3 * 86_400);
        for (second, shown) in [(0, 1), (60, 2), (years_ahead, 1), (days_back, 1), (180, 3)] {
            record(&store, EDGE, &row(second, true, passed(1.0))).unwrap();
            assert_eq!(probes_shown(&store, second), shown, "at {second}");
        }
    }
}
