//! The machine under a fake clock.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const DROPPED: Outcome = Outcome::Failed(Code::TlsDropped);
const NO_CONNECTOR: Outcome = Outcome::Failed(Code::EdgeNoConnector);
const FUNNEL: [Repair; 2] = [Repair::Reapply, Repair::Toggle];

fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

struct Simulation {
    machine: Readiness,
    edge: Edge,
    start: Instant,
    now: Instant,
    outcome: Outcome,
    cure: Option<Repair>,
    probe_time: Duration,
    /// Each with the second at which it began.
    probes: Vec<u64>,
    repairs: Vec<(u64, Repair)>,
}

impl Simulation {
    fn new(repairs: &[Repair], outcome: Outcome) -> Self {
        let now = Instant::now();
        let mut simulation = Self {
            machine: Readiness::new(secs(60), now),
            edge: Edge::default(),
            start: now,
            now,
            outcome,
            cure: None,
            probe_time: Duration::ZERO,
            probes: Vec::new(),
            repairs: Vec::new(),
        };
        simulation.change(|edge, _| {
            (edge.epoch, edge.wants_probe, edge.repairs) = (1, true, repairs.to_vec())
        });
        simulation
    }

    fn change(&mut self, change: impl FnOnce(&mut Edge, Instant)) {
        change(&mut self.edge, self.now);
        self.send(Event::Edge(self.edge.clone()));
    }

    fn send(&mut self, event: Event) {
        self.machine.handle(event, self.now);
    }

    fn run(&mut self, seconds: u64) {
        let end = self.now + secs(seconds);
        while let Some(due) = self.machine.deadline(self.now).filter(|due| *due <= end) {
            self.now = self.now.max(due);
            let second = (self.now - self.start).as_secs();
            match self
                .machine
                .poll(self.now)
                .expect("something is due at the deadline")
            {
                Action::Probe => {
                    self.probes.push(second);
                    self.now += self.probe_time;
                    self.send(Event::Probed {
                        epoch: self.edge.epoch,
                        outcome: self.outcome,
                    });
                }
                Action::Repair(repair, _) => {
                    self.repairs.push((second, repair));
                    if repair != Repair::Reapply {
                        self.now += secs(5);
                        self.change(|edge, _| edge.epoch += 1);
                    }
                    if self.cure == Some(repair) {
                        self.outcome = Outcome::Passed;
                    }
                    self.send(Event::Repaired);
                }
            }
        }
        self.now = self.now.max(end);
    }

    fn standing(&self) -> Standing {
        self.machine.standing(self.now)
    }

    fn rungs(&self) -> Vec<Repair> {
        self.repairs.iter().map(|&(_, repair)| repair).collect()
    }
}

#[test]
fn failed_certificate_orders_are_rationed_until_doctor_or_a_client_gets_through() {
    let passed = Event::DoctorProbed {
        epoch: 1,
        outcome: Outcome::Passed,
    };
    for good_news in [passed, Event::Traffic] {
        let mut edge = Simulation::new(&FUNNEL, NO_CERTIFICATE);
        edge.change(|edge, now| edge.settling_until = Some(now + secs(600)));
        edge.run(1);
        assert_eq!(edge.standing(), Standing::Failing);
        edge.run(3 * 3600);
        assert_eq!(edge.probes, [0, 120, 1320, 3720, 7320]);
        assert_eq!(edge.rungs(), []);
        edge.outcome = Outcome::Passed;
        edge.send(good_news);
        edge.run(60);
        assert_eq!((edge.probes.len(), edge.standing()), (6, Standing::Reached));
    }
}

#[test]
fn a_healthy_edge_is_probed_at_once_at_intervals_and_after_a_wake() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Passed);
    assert_eq!(edge.standing(), Standing::Unprobed);
    edge.run(130);
    edge.change(|edge, _| edge.wakes += 1);
    edge.run(1);
    assert_eq!(
        (edge.probes.as_slice(), edge.standing()),
        ([0, 60, 120, 130].as_slice(), Standing::Reached)
    );
}

#[test]
fn a_desync_is_cured_within_a_minute_even_when_each_probe_hangs() {
    let mut edge = Simulation::new(&FUNNEL, DROPPED);
    (edge.cure, edge.probe_time) = (Some(Repair::Toggle), secs(7));
    edge.run(50);
    assert_eq!(
        (edge.rungs(), edge.standing()),
        (FUNNEL.to_vec(), Standing::Reached)
    );
    assert!(edge.now - edge.start < secs(60));
    let before = |second| edge.probes.iter().filter(|&&probe| probe < second).count();
    assert_eq!(
        (before(edge.repairs[0].0), before(edge.repairs[1].0)),
        (3, 4)
    );
}

#[test]
fn the_cheapest_rung_that_works_is_the_last() {
    let mut edge = Simulation::new(&FUNNEL, DROPPED);
    edge.cure = Some(Repair::Reapply);
    edge.run(3_600);
    assert_eq!(edge.rungs(), [Repair::Reapply]);
}

#[test]
fn two_failures_or_three_with_a_doubt_between_repair_nothing() {
    let mut edge = Simulation::new(&FUNNEL, DROPPED);
    for outcome in [
        DROPPED,
        DROPPED,
        Outcome::Inconclusive,
        DROPPED,
        DROPPED,
        Outcome::Passed,
        DROPPED,
    ] {
        edge.outcome = outcome;
        let wait = edge.machine.deadline(edge.now).unwrap() - edge.now;
        edge.run(wait.as_secs());
    }
    assert_eq!((edge.probes.len(), edge.rungs()), (7, vec![]));
}

#[test]
fn what_no_repair_can_help_is_left_alone() {
    let codes = [
        Code::EdgeBlocksAiClients,
        Code::EdgeChallenge,
        Code::DnsNoRecord,
        Code::TlsExpired,
        Code::EdgeFlaky,
    ];
    for outcome in codes
        .map(Outcome::Failed)
        .into_iter()
        .chain([Outcome::Inconclusive])
    {
        let mut edge =
            Simulation::new(&[Repair::Reapply, Repair::Toggle, Repair::Restart], outcome);
        edge.run(86_400);
        assert_eq!(edge.rungs(), [], "{outcome:?}");
    }
}

#[test]
fn a_ladder_that_fails_is_climbed_ever_more_rarely_and_never_given_up() {
    let mut edge = Simulation::new(&[Repair::Restart], NO_CONNECTOR);
    edge.run(60);
    assert!(edge.machine.ladder().resting_until.is_some());
    edge.run(86_400);
    let gaps: Vec<_> = edge
        .repairs
        .windows(2)
        .map(|pair| pair[1].0 - pair[0].0)
        .collect();
    assert!(
        gaps.is_sorted() && gaps[0] >= 120 && (3_600..3_700).contains(gaps.last().unwrap()),
        "{gaps:?}"
    );
}

#[test]
fn real_traffic_holds_repairs_off_until_it_stops() {
    let mut edge = Simulation::new(&FUNNEL, DROPPED);
    for _ in 0..100 {
        edge.run(1);
        edge.send(Event::Traffic);
        edge.run(100);
    }
    assert_eq!((edge.rungs(), edge.standing()), (vec![], Standing::Refuted));
    edge.run(100);
    assert_eq!(edge.rungs(), FUNNEL);
}

#[test]
fn traffic_from_before_the_failure_refutes_nothing() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Passed);
    edge.run(59);
    edge.send(Event::Traffic);
    edge.outcome = DROPPED;
    edge.run(10);
    assert_eq!((edge.rungs(), edge.standing()), (vec![], Standing::Failing));
    edge.run(20);
    assert_eq!(edge.rungs(), FUNNEL);
}

#[test]
fn one_clients_traffic_does_not_refute_a_rule_against_another() {
    let mut edge = Simulation::new(&[], Outcome::Failed(Code::EdgeBlocksAiClients));
    edge.run(1);
    edge.send(Event::Traffic);
    assert_eq!(edge.standing(), Standing::Failing);
}

#[test]
fn a_new_name_is_not_looked_up_early_nor_repaired_while_it_settles() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::TlsLate);
    edge.change(|edge, now| {
        (edge.lookup_after, edge.settling_until) = (Some(now + secs(20)), Some(now + secs(600)))
    });
    assert!(!edge.machine.may_probe(edge.now));
    edge.run(599);
    assert_eq!(
        (edge.probes[0], edge.rungs(), edge.standing()),
        (20, vec![], Standing::Settling)
    );
    edge.run(120);
    assert_eq!(edge.rungs(), FUNNEL);
}

#[test]
fn a_new_name_that_has_arrived_but_drops_tls_is_cured_within_a_minute() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Failed(Code::DnsNoRecord));
    edge.change(|edge, now| edge.settling_until = Some(now + secs(600)));
    edge.run(200);
    assert_eq!(edge.standing(), Standing::Settling);
    (edge.outcome, edge.cure) = (DROPPED, Some(Repair::Toggle));
    edge.run(50);
    assert_eq!(
        (edge.rungs(), edge.standing()),
        (FUNNEL.to_vec(), Standing::Reached)
    );
}

#[test]
fn nothing_is_repaired_while_a_certificate_is_being_fetched() {
    let mut edge = Simulation::new(&FUNNEL, DROPPED);
    edge.change(|edge, _| edge.fetching_certificate = true);
    edge.run(3_600);
    assert_eq!(
        (edge.rungs(), edge.standing()),
        (vec![], Standing::Settling)
    );
    edge.change(|edge, _| edge.fetching_certificate = false);
    edge.run(50);
    assert_eq!(edge.rungs(), FUNNEL);
}

#[test]
fn settling_ends_with_the_first_probe_that_passes() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Passed);
    edge.change(|edge, now| edge.settling_until = Some(now + secs(600)));
    edge.run(1);
    edge.outcome = Outcome::TlsLate;
    edge.run(90);
    assert_eq!(edge.rungs(), FUNNEL);
}

#[test]
fn a_failure_that_doctor_sees_is_soon_checked_again_and_brings_no_repair() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Passed);
    edge.run(1);
    (0..5).for_each(|_| {
        edge.send(Event::DoctorProbed {
            epoch: 1,
            outcome: DROPPED,
        })
    });
    assert_eq!(edge.standing(), Standing::Failing);
    edge.run(2);
    assert_eq!(
        (edge.probes.len(), edge.rungs(), edge.standing()),
        (2, vec![], Standing::Reached)
    );
}

#[test]
fn a_probe_that_was_overtaken_changes_nothing_and_is_repeated() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Passed);
    assert_eq!(edge.machine.poll(edge.now), Some(Action::Probe));
    edge.send(Event::DoctorProbed {
        epoch: 1,
        outcome: DROPPED,
    });
    edge.send(Event::Overtaken);
    assert_eq!(
        (edge.standing(), edge.machine.poll(edge.now)),
        (Standing::Failing, Some(Action::Probe))
    );
}

#[test]
fn a_probe_of_an_earlier_epoch_proves_nothing() {
    let mut edge = Simulation::new(&FUNNEL, Outcome::Passed);
    assert_eq!(edge.machine.poll(edge.now), Some(Action::Probe));
    edge.change(|edge, _| edge.epoch += 1);
    edge.send(Event::Probed {
        epoch: 1,
        outcome: Outcome::Passed,
    });
    assert_eq!(
        (edge.standing(), edge.machine.poll(edge.now)),
        (Standing::Unprobed, Some(Action::Probe))
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_history_repairs_only_with_cause_and_ends_ready(
        funnel: bool,
        steps in prop::collection::vec((0..9u8, 0..200u64), 0..60),
    ) {
        let (repairs, broken) = if funnel { (&FUNNEL[..], DROPPED) } else { (&[Repair::Restart][..], NO_CONNECTOR) };
        let mut edge = Simulation::new(repairs, broken);
        let mut last_traffic = None;
        for (step, wait) in steps {
            match step {
                0 => edge.outcome = Outcome::Passed,
                1 => edge.outcome = Outcome::Inconclusive,
                2 => edge.outcome = Outcome::Failed(Code::EdgeChallenge),
                3 => edge.change(|edge, _| edge.wakes += 1),
                4 => edge.change(|edge, _| (edge.epoch, edge.wants_probe) = (edge.epoch + 1, !edge.wants_probe)),
                5 => {
                    edge.send(Event::Traffic);
                    last_traffic = Some((edge.now - edge.start).as_secs());
                }
                _ => edge.outcome = broken,
            }
            let (probes, repairs) = (edge.probes.len(), edge.repairs.len());
            edge.run(wait);
            prop_assert!(edge.probes.len() - probes <= 1 + wait as usize / 2);
            prop_assert!(edge.edge.wants_probe || edge.probes.len() == probes);
            for &(second, _) in &edge.repairs[repairs..] {
                prop_assert_eq!(edge.outcome, broken);
                prop_assert!(last_traffic.is_none_or(|last| second >= last + QUIET.as_secs()));
            }
            prop_assert!(edge.repairs.len() - repairs <= 4);
        }
        edge.outcome = Outcome::Passed;
        edge.change(|edge, _| edge.wants_probe = true);
        edge.run(60);
        prop_assert_eq!(edge.standing(), Standing::Reached);
    }
}
