//! Notices that the machine has slept or changed networks.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    time::{Duration, SystemTime},
};

use tokio::time::{Interval, MissedTickBehavior};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// The wall clock runs on during sleep, so a longer gap between two looks means that we slept.
const SLEEP_GAP: Duration = Duration::from_secs(7);

pub(crate) struct Wakes {
    ticks: Interval,
    last: Surroundings,
}

impl Wakes {
    pub fn new() -> Self {
        let mut ticks = tokio::time::interval(LOOK_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            ticks,
            last: Surroundings::now(),
        }
    }

    /// Waits for the next wake, and says what it was. Cancel safe.
    pub async fn next(&mut self) -> &'static str {
        loop {
            self.ticks.tick().await;
            let before = std::mem::replace(&mut self.last, Surroundings::now());
            if let Some(change) = self.last.change_since(&before) {
                return change;
            }
        }
    }
}

struct Surroundings {
    time: SystemTime,
    addresses: BTreeSet<IpAddr>,
}

impl Surroundings {
    fn now() -> Self {
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let addresses = interfaces
            .iter()
            .filter(|one| !one.is_link_local())
            .map(|one| one.ip());
        Self {
            time: SystemTime::now(),
            addresses: addresses.collect(),
        }
    }

    fn change_since(&self, before: &Self) -> Option<&'static str> {
        let gap = self
            .time
            .duration_since(before.time)
            .unwrap_or_else(|back| back.duration());
        if gap > SLEEP_GAP {
            Some("the machine slept or its clock jumped")
        } else {
            (self.addresses != before.addresses).then_some("the network changed")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_or_a_new_address_is_a_wake() {
        let at = |seconds, last_byte| Surroundings {
            time: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
            addresses: [IpAddr::from([192, 0, 2, last_byte])].into(),
        };
        assert_eq!(at(103, 1).change_since(&at(100, 1)), None);
        assert!(
            at(900, 1)
                .change_since(&at(100, 1))
                .unwrap()
                .contains("slept")
        );
        assert!(
            at(10, 1)
                .change_since(&at(100, 1))
                .unwrap()
                .contains("clock")
        );
        assert!(
            at(102, 2)
                .change_since(&at(100, 1))
                .unwrap()
                .contains("network")
        );
    }
}
