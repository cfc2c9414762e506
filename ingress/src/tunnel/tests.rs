//! The machine against a model of a child and its network, on a fake clock.

use std::time::{Duration, Instant};

use proptest::{prelude::*, test_runner::RngSeed};

use super::machine::*;
use crate::{Code, Finding, Phase};

const TICK: Duration = Duration::from_millis(50);
const PATIENCE: Patience = Patience {
    usual: secs(30),
    on_new_network: secs(10),
};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// What stays wrong until the next fault replaces it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    NotInstalled,
    CrashesAtStart,
    Offline,
    UdpBlocked,
    Refused,
    /// As Cloudflare treats a tunnel that is deleted, or seconds old.
    Unauthorized,
}

struct ModelChild {
    started: Instant,
    transport: Transport,
    /// It never connects again, and ignores SIGTERM.
    wedged: bool,
}

struct World {
    machine: Machine,
    now: Instant,
    fault: Fault,
    child: Option<ModelChild>,
    launches: Vec<Instant>,
}

impl World {
    fn new(fault: Fault) -> Self {
        let now = Instant::now();
        Self {
            machine: Machine::new(PATIENCE, now),
            now,
            fault,
            child: None,
            launches: Vec::new(),
        }
    }

    fn send(&mut self, event: Event) {
        match self.machine.step(event, self.now) {
            Some(Action::Start(_)) if self.fault == Fault::NotInstalled => {
                self.send(Event::CannotStart(Finding::new(
                    Code::CloudflaredMissing,
                    "",
                    "",
                )));
            }
            Some(Action::Start(transport)) => {
                let child = ModelChild {
                    started: self.now,
                    transport,
                    wedged: false,
                };
                assert!(self.child.replace(child).is_none(), "two children");
                self.launches.push(self.now);
                self.send(Event::Started);
            }
            Some(action) => {
                let child = self
                    .child
                    .as_ref()
                    .expect("a signal with no child to take it");
                if action == Action::Kill || !child.wedged {
                    self.kill();
                }
            }
            None => {}
        }
    }

    fn kill(&mut self) {
        if self.child.take().is_some() {
            self.send(Event::Exited(String::new()));
        }
    }

    fn tick(&mut self) {
        self.now += TICK;
        self.send(Event::Tick);
        let Some(child) = &self.child else { return };
        let age = self.now - child.started;
        let over_udp = child.transport == Transport::Preferred;
        match self.fault {
            _ if child.wedged => self.send(Event::Connected(false)),
            Fault::CrashesAtStart => self.kill(),
            Fault::UdpBlocked if !over_udp => self.send(Event::Connected(true)),
            Fault::None | Fault::NotInstalled => self.send(Event::Connected(true)),
            fault => {
                self.send(Event::Connected(false));
                if fault == Fault::Refused {
                    self.send(Event::Refused(String::new()));
                } else if fault == Fault::Unauthorized {
                    self.send(Event::Unauthorized((!over_udp).then(String::new)));
                } else if over_udp && age >= secs(5) {
                    self.send(Event::QuicFailed);
                }
            }
        }
    }

    fn pass(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.tick();
        }
    }

    fn time_until_up(&mut self) -> Duration {
        let start = self.now;
        self.tick();
        while self.machine.phase() != Phase::Up {
            assert!(
                self.now - start < secs(600),
                "never came up: {:?}",
                self.machine
            );
            self.tick();
        }
        self.now - start
    }

    fn transport(&self) -> Transport {
        self.child.as_ref().unwrap().transport
    }

    fn gaps(&self) -> Vec<Duration> {
        self.launches
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .collect()
    }
}

#[test]
fn a_crash_loop_slows_to_30_s_and_never_gives_up() {
    let mut world = World::new(Fault::CrashesAtStart);
    world.pass(secs(3600));
    let gaps = world.gaps();
    assert!(gaps[0] < secs(1));
    assert!(
        gaps[10..]
            .iter()
            .all(|gap| (secs(19)..=secs(30) + TICK).contains(gap))
    );
    assert!(world.now - *world.launches.last().unwrap() <= secs(30));
    assert_eq!(world.machine.phase(), Phase::Failing);
}

#[test]
fn only_sustained_health_forgives() {
    let mut world = World::new(Fault::CrashesAtStart);
    world.pass(secs(120));
    world.fault = Fault::None;
    world.time_until_up();
    world.pass(secs(20));
    world.kill();
    assert!(world.time_until_up() > secs(19));
    world.pass(secs(31));
    world.kill();
    assert!(world.time_until_up() < secs(1));
}

#[test]
fn a_child_that_lives_without_a_connection_is_replaced() {
    for (woke, expected) in [(false, secs(30)..secs(32)), (true, secs(10)..secs(12))] {
        let mut world = World::new(Fault::None);
        world.time_until_up();
        world.child.as_mut().unwrap().wedged = true;
        world.tick();
        if woke {
            world.send(Event::Woke);
        }
        assert!(expected.contains(&world.time_until_up()));
        assert_eq!(world.launches.len(), 2);
    }
}

#[test]
fn blocked_udp_costs_under_20_s_at_the_start_and_later() {
    let mut world = World::new(Fault::UdpBlocked);
    assert!(world.time_until_up() < secs(6));
    assert!(world.machine.is_udp_blocked());
    world.kill();
    assert!(
        world.time_until_up() < secs(1),
        "the fallback is remembered"
    );

    world.fault = Fault::None;
    world.send(Event::Woke);
    world.kill();
    world.time_until_up();
    assert_eq!(world.transport(), Transport::Preferred);
    world.fault = Fault::UdpBlocked;
    assert!(world.time_until_up() < secs(20));
}

#[test]
fn an_outage_of_any_length_is_not_taken_for_blocked_udp() {
    for fault in [Fault::Offline, Fault::Unauthorized] {
        for seconds in 1..150 {
            let mut world = World::new(Fault::None);
            world.pass(secs(60));
            world.fault = fault;
            world.pass(secs(seconds));
            world.fault = Fault::None;
            world.time_until_up();
            assert!(!world.machine.is_udp_blocked(), "{seconds} s");
            world.kill();
            world.time_until_up();
            assert_eq!(world.transport(), Transport::Preferred);
        }
    }
}

#[test]
fn blocked_udp_is_still_known_after_a_short_outage() {
    let mut world = World::new(Fault::UdpBlocked);
    world.time_until_up();
    world.fault = Fault::Offline;
    world.pass(secs(8));
    world.fault = Fault::UdpBlocked;
    world.time_until_up();
    assert!(world.machine.is_udp_blocked());
}

#[test]
fn a_short_outage_keeps_the_child() {
    let mut world = World::new(Fault::None);
    world.pass(secs(60));
    world.fault = Fault::Offline;
    world.pass(secs(8));
    world.fault = Fault::None;
    world.time_until_up();
    assert_eq!(world.launches.len(), 1);
}

#[test]
fn refused_credentials_are_retried_slowly_until_they_change() {
    let mut world = World::new(Fault::Refused);
    world.pass(secs(601));
    assert_eq!(world.machine.phase(), Phase::Blocked);
    assert!(world.launches.len() > 5 && world.gaps().iter().all(|gap| *gap >= secs(60)));
    world.fault = Fault::None;
    world.send(Event::SecretChanged);
    assert!(world.time_until_up() < secs(6));
}

#[test]
fn a_new_tunnel_that_is_unauthorized_at_first_keeps_its_child_and_raises_no_alarm() {
    let mut world = World::new(Fault::Unauthorized);
    world.pass(secs(10));
    assert_eq!(world.machine.phase(), Phase::Starting);
    world.fault = Fault::None;
    world.time_until_up();
    assert_eq!(
        (world.launches.len(), world.transport()),
        (1, Transport::Preferred)
    );
}

#[test]
fn unauthorized_is_believed_after_20_to_30_s_and_a_new_secret_is_tried_at_once() {
    let mut world = World::new(Fault::Unauthorized);
    world.pass(secs(20));
    assert_eq!(world.machine.phase(), Phase::Starting);
    world.pass(secs(10));
    assert_eq!(world.machine.phase(), Phase::Blocked);
    world.pass(secs(56));
    world.child.as_mut().expect("the next try").wedged = true;
    world.fault = Fault::None;
    world.send(Event::SecretChanged);
    assert!(world.time_until_up() < secs(6));
}

#[derive(Clone, Debug)]
enum Step {
    Pass(u64),
    Break(Fault),
    Kill,
    Wedge,
    Send(Event),
}

fn step() -> impl Strategy<Value = Step> {
    use Fault::*;
    let faults = vec![
        None,
        NotInstalled,
        CrashesAtStart,
        Offline,
        UdpBlocked,
        Refused,
        Unauthorized,
    ];
    let events = vec![
        Event::Woke,
        Event::SecretChanged,
        Event::Restart,
        Event::QuicFailed,
        Event::Refused(String::new()),
        Event::Unauthorized(Option::None),
        Event::Connected(false),
    ];
    prop_oneof![
        3 => (0..1000_u64).prop_map(Step::Pass),
        1 => (0..40_000_u64).prop_map(Step::Pass),
        2 => prop::sample::select(faults).prop_map(Step::Break),
        2 => Just(Step::Kill),
        1 => Just(Step::Wedge),
        4 => prop::sample::select(events).prop_map(Step::Send),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..ProptestConfig::default() })]

    #[test]
    fn one_child_a_bounded_rate_and_convergence(steps in prop::collection::vec(step(), 0..300)) {
        let mut world = World::new(Fault::None);
        for step in steps {
            match step {
                Step::Pass(millis) => world.pass(Duration::from_millis(millis)),
                Step::Break(fault) => world.fault = fault,
                Step::Kill => world.kill(),
                Step::Wedge => world.child.iter_mut().for_each(|child| child.wedged = true),
                Step::Send(event) => world.send(event),
            }
            prop_assert!(world.child.is_some() || world.machine.deadline().is_some(), "stuck");
        }
        // In 30 s: ten steps of the backoff and six early retries, each with one fallback.
        prop_assert!(world.launches.windows(33).all(|run| run[32] - run[0] > secs(30)));

        world.fault = Fault::None;
        prop_assert!(world.time_until_up() < secs(63));
        let launches = world.launches.len();
        world.pass(secs(100));
        prop_assert_eq!((world.machine.phase(), world.launches.len()), (Phase::Up, launches));
    }
}
