//! When to start and stop a tunnel's program: a state machine without I/O.
//!
//! Events and the time go in. An action and the next deadline come out.

use std::time::{Duration, Instant};

use crate::{Backoff, Finding, Phase};

/// Between looks for a program or a file that only the owner can supply.
const RETRY_BLOCKED: Duration = Duration::from_secs(3);
const RETRY_REFUSED: Duration = Duration::from_secs(60);
/// A new tunnel is unauthorized for its first seconds, so each transport is given this long.
const UNAUTHORIZED_GRACE: Duration = Duration::from_secs(12);
/// However often we are told to retry early, as on a flapping network.
const MIN_EARLY_RETRY_GAP: Duration = Duration::from_secs(5);
/// Short, because calls have drained by then, and over QUIC even an idle cloudflared lingers.
pub(super) const STOP_GRACE: Duration = Duration::from_millis(500);

/// How long a live child may go without a connection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub usual: Duration,
    /// When it had one, and the network has changed under it.
    pub on_new_network: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    /// The program's own choice.
    Preferred,
    /// TCP, because QUIC did not work.
    Fallback,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Started,
    CannotStart(Finding),
    /// The child is gone. Exit code 0 is a failure like any other.
    Exited(String),
    Connected(bool),
    Refused(String),
    /// A refusal that may pass. Over QUIC it comes without its reason.
    Unauthorized(Option<String>),
    QuicFailed,
    /// The machine slept or changed networks.
    Woke,
    /// The owner changed the credentials.
    SecretChanged,
    Restart,
    /// The deadline has come.
    Tick,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// To be answered with `Started` or `CannotStart`.
    Start(Transport),
    Terminate,
    Kill,
}

/// Why the tunnel is not up. It is kept through retries, until a connection is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    CannotStart(Finding),
    Exited(String),
    Refused(String),
    Disconnected,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Waiting {
        until: Instant,
    },
    Starting,
    /// Alive with no connection. `again` if it has had one.
    Dialing {
        give_up_at: Instant,
        again: bool,
    },
    Connected {
        since: Instant,
    },
    Stopping {
        kill_at: Option<Instant>,
        pause: Duration,
    },
}

#[derive(Debug)]
pub(super) struct Machine {
    state: State,
    trouble: Option<Trouble>,
    patience: Patience,
    backoff: Backoff,
    /// Of the latest launch, and of the next.
    transport: Transport,
    next_transport: Transport,
    launched_at: Instant,
    /// What the child's `Unauthorized` will amount to, unless it connects in time.
    if_it_lasts: Option<Event>,
    /// Since the last connection, QUIC has had another reason to fail than blocked UDP: an outage,
    /// or a tunnel that was too new.
    quic_is_excused: bool,
}

impl Machine {
    pub fn new(patience: Patience, now: Instant) -> Self {
        Self {
            state: State::Waiting { until: now },
            trouble: None,
            patience,
            backoff: Backoff::for_restarts(),
            transport: Transport::Preferred,
            next_transport: Transport::Preferred,
            launched_at: now,
            if_it_lasts: None,
            quic_is_excused: false,
        }
    }

    /// When to send [`Event::Tick`].
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Waiting { until } => Some(until),
            State::Dialing { give_up_at, .. } => Some(give_up_at),
            State::Stopping { kill_at, .. } => kill_at,
            State::Starting | State::Connected { .. } => None,
        }
    }

    pub fn phase(&self) -> Phase {
        match (self.state, &self.trouble) {
            (State::Connected { .. }, _) => Phase::Up,
            (_, None) => Phase::Starting,
            (_, Some(Trouble::CannotStart(_) | Trouble::Refused(_))) => Phase::Blocked,
            (_, Some(Trouble::Exited(_) | Trouble::Disconnected)) => Phase::Failing,
        }
    }

    pub fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref()
    }

    /// Only then is the fallback kept for the next launch.
    pub fn is_udp_blocked(&self) -> bool {
        self.phase() == Phase::Up && self.next_transport == Transport::Fallback
    }

    pub fn step(&mut self, event: Event, now: Instant) -> Option<Action> {
        if let State::Connected { since } = self.state {
            self.backoff.forgive_after(now - since);
        }
        if event == Event::Woke {
            self.next_transport = Transport::Preferred;
        }
        if event == Event::Tick && self.deadline().is_none_or(|deadline| now < deadline) {
            return None;
        }
        match self.state {
            State::Waiting { until } => return self.while_waiting(until, &event, now),
            State::Starting => self.while_starting(event, now),
            State::Dialing { give_up_at, again } => {
                return self.while_dialing(give_up_at, again, event, now);
            }
            State::Connected { .. } => return self.while_connected(event, now),
            State::Stopping { pause, .. } => return self.while_stopping(pause, &event, now),
        }
        None
    }

    fn while_waiting(&mut self, until: Instant, event: &Event, now: Instant) -> Option<Action> {
        match event {
            Event::Tick => {
                self.state = State::Starting;
                self.launched_at = now;
                self.transport = self.next_transport;
                return Some(Action::Start(self.transport));
            }
            Event::Woke | Event::SecretChanged => {
                let early = now.max(self.launched_at + MIN_EARLY_RETRY_GAP);
                self.state = State::Waiting {
                    until: until.min(early),
                };
            }
            _ => {}
        }
        None
    }

    fn while_starting(&mut self, event: Event, now: Instant) {
        match event {
            Event::Started => {
                self.if_it_lasts = None;
                self.trouble
                    .take_if(|trouble| matches!(trouble, Trouble::CannotStart(_)));
                self.state = State::Dialing {
                    give_up_at: now + self.patience.usual,
                    again: false,
                };
                // The fallback is kept only if it connects: the whole network may be down.
                self.next_transport = Transport::Preferred;
            }
            Event::CannotStart(finding) => {
                self.trouble = Some(Trouble::CannotStart(finding));
                self.state = State::Waiting {
                    until: now + RETRY_BLOCKED,
                };
            }
            _ => {}
        }
    }

    fn while_dialing(
        &mut self,
        give_up_at: Instant,
        again: bool,
        event: Event,
        now: Instant,
    ) -> Option<Action> {
        let hurried = give_up_at.min(now + self.patience.on_new_network);
        let event = match event {
            // A tunnel that has worked is not new.
            Event::Unauthorized(why) if again => why.map_or(Event::QuicFailed, Event::Refused),
            Event::Tick => self.if_it_lasts.take().unwrap_or(Event::Tick),
            event => event,
        };
        match event {
            Event::Connected(true) => {
                self.if_it_lasts = None;
                self.state = State::Connected { since: now };
                self.trouble = None;
                let is_excused = std::mem::take(&mut self.quic_is_excused);
                if self.transport == Transport::Preferred || !again {
                    self.next_transport = if is_excused {
                        Transport::Preferred
                    } else {
                        self.transport
                    };
                }
            }
            Event::Exited(how) => {
                self.exited(how, now);
                match self.if_it_lasts.take() {
                    Some(Event::Refused(why)) => self.trouble = Some(Trouble::Refused(why)),
                    Some(_) => self.next_transport = Transport::Fallback,
                    None => {}
                }
            }
            Event::Refused(why) => {
                self.trouble = Some(Trouble::Refused(why));
                return self.stop(RETRY_REFUSED, now);
            }
            Event::Unauthorized(None) if self.transport == Transport::Fallback => {}
            Event::Unauthorized(why) => {
                self.quic_is_excused = true;
                self.if_it_lasts = Some(why.map_or(Event::QuicFailed, Event::Refused));
                self.state = State::Dialing {
                    give_up_at: give_up_at.min(now + UNAUTHORIZED_GRACE),
                    again,
                };
            }
            Event::SecretChanged => {
                let allowed_at = self.launched_at + MIN_EARLY_RETRY_GAP;
                return self.stop(allowed_at.saturating_duration_since(now), now);
            }
            Event::QuicFailed if self.transport == Transport::Preferred => {
                self.next_transport = Transport::Fallback;
                if !again {
                    return self.stop(Duration::ZERO, now);
                }
                // UDP worked a moment ago, so this may be an outage that passes.
                self.state = State::Dialing {
                    give_up_at: hurried,
                    again,
                };
            }
            Event::Woke if again => {
                self.state = State::Dialing {
                    give_up_at: hurried,
                    again,
                }
            }
            Event::Tick => {
                self.trouble = Some(Trouble::Disconnected);
                self.quic_is_excused = true;
                let pause = self.backoff.next_delay();
                return self.stop(pause, now);
            }
            _ => {}
        }
        None
    }

    fn while_connected(&mut self, event: Event, now: Instant) -> Option<Action> {
        match event {
            Event::Connected(false) => {
                self.trouble = Some(Trouble::Disconnected);
                self.quic_is_excused = true;
                self.state = State::Dialing {
                    give_up_at: now + self.patience.usual,
                    again: true,
                };
            }
            Event::Exited(how) => self.exited(how, now),
            Event::Restart => {
                let pause = self.backoff.next_delay();
                return self.stop(pause, now);
            }
            _ => {}
        }
        None
    }

    fn while_stopping(&mut self, pause: Duration, event: &Event, now: Instant) -> Option<Action> {
        match event {
            Event::Exited(_) => self.state = State::Waiting { until: now + pause },
            Event::Tick => {
                self.state = State::Stopping {
                    kill_at: None,
                    pause,
                };
                return Some(Action::Kill);
            }
            _ => {}
        }
        None
    }

    fn exited(&mut self, how: String, now: Instant) {
        self.trouble = Some(Trouble::Exited(how));
        self.state = State::Waiting {
            until: now + self.backoff.next_delay(),
        };
    }

    fn stop(&mut self, pause: Duration, now: Instant) -> Option<Action> {
        self.state = State::Stopping {
            kill_at: Some(now + STOP_GRACE),
            pause,
        };
        Some(Action::Terminate)
    }
}
