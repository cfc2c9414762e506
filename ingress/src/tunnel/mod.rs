//! Keeps a tunnel's program running. [`machine`] decides; this module does the I/O.

mod child;
mod machine;
#[cfg(test)]
mod tests;

use std::{
    path::Path,
    time::{Duration, Instant, SystemTime},
};

pub(crate) use child::Invocation;
use child::{Child, Output};
use edgeward_common::text::printable;
use machine::{Action, Machine, STOP_GRACE};
pub(crate) use machine::{Event, Patience, Transport, Trouble};

use crate::{
    Code, Context, EdgeStatus, Finding, Phase, Repair, RepairOutcome,
    link::{Link, Request},
};

const POLL_WHILE_UP: Duration = Duration::from_secs(5);
const POLL_WHILE_DOWN: Duration = Duration::from_millis(500);
/// One unanswered poll may only mean that the machine is busy.
const UNANSWERED_POLLS: u32 = 2;

/// What is particular to one tunnel program.
pub(crate) trait Connector: Send {
    const PROGRAM: &str;

    fn patience(&self) -> Patience;

    /// A file whose change is a reason to retry at once.
    fn secret_file(&self) -> Option<&Path>;

    /// Checks what the program needs, and forgets all about the previous child.
    fn prepare(
        &mut self,
        context: &Context,
        transport: Transport,
    ) -> impl Future<Output = Result<Invocation, Finding>> + Send;

    /// Classifies a line of the child's output. Chatter is `None`.
    fn hear(&mut self, line: &str) -> Option<Heard>;

    /// Asks the child whether it is connected. `None` if it does not answer.
    fn poll(&mut self, context: &Context) -> impl Future<Output = Option<bool>> + Send;

    /// The finding for a refusal, which names the credential to replace.
    fn refused(&self, why: &str) -> Finding;

    /// What to check when the child has no connection.
    fn network_remedy(&self) -> &'static str;

    /// Adds to the status what only this connector knows.
    fn describe(&self, status: &mut EdgeStatus, is_udp_blocked: bool);
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Heard {
    /// Something changed, so poll now.
    Change,
    /// Worth quoting if the child exits or does not connect.
    Complaint(String),
    Refused(String),
    Unauthorized(Option<String>),
    QuicFailed,
}

/// Runs the connector's program until the link says stop.
pub(crate) async fn keep<C: Connector>(connector: C, link: Link) {
    let stop = link.stop.clone();
    let mut tunnel = Tunnel {
        machine: Machine::new(connector.patience(), Instant::now()),
        connector,
        link,
        child: None,
        launches: 0,
        complaint: None,
        poll_at: Instant::now(),
        unanswered: 0,
        secret_modified: None,
    };
    stop.run_until_cancelled(tunnel.run()).await;
    if let Some(child) = &mut tunnel.child {
        child.process.stop(STOP_GRACE).await.ok();
    }
}

struct Tunnel<C> {
    connector: C,
    link: Link,
    machine: Machine,
    child: Option<Child>,
    launches: u64,
    /// The latest one since the child started or connected.
    complaint: Option<String>,
    poll_at: Instant,
    unanswered: u32,
    /// When the secret file had last been changed, as of the latest launch.
    secret_modified: Option<SystemTime>,
}

impl<C: Connector> Tunnel<C> {
    async fn run(&mut self) {
        loop {
            let deadline = self.machine.deadline();
            let event = tokio::select! {
                Some(output) = next_output(&mut self.child) => self.on_output(output),
                () = sleep_until(deadline) => Some(Event::Tick),
                () = sleep_until(Some(self.poll_at)) => self.poll().await,
                request = self.link.requests.next() => self.on_request(request).await,
            };
            if let Some(event) = event {
                self.step(event).await;
            }
        }
    }

    async fn step(&mut self, event: Event) {
        match (self.machine.step(event, Instant::now()), &mut self.child) {
            (Some(Action::Start(transport)), _) => {
                let outcome = self.launch(transport).await;
                let event = outcome.map_or_else(Event::CannotStart, |()| Event::Started);
                self.machine.step(event, Instant::now());
            }
            (Some(Action::Terminate), Some(child)) => child.process.terminate(),
            (Some(Action::Kill), Some(child)) => child.process.kill(),
            _ => {}
        }
        self.report();
    }

    async fn launch(&mut self, transport: Transport) -> Result<(), Finding> {
        self.secret_modified = self.secret_modified_now();
        let invocation = self
            .connector
            .prepare(&self.link.context, transport)
            .await?;
        let child = Child::spawn(invocation).await.map_err(|error| {
            let message = format!("{} can't be started: {error}.", C::PROGRAM);
            Finding::new(
                Code::TunnelExited,
                message,
                format!("Reinstall {}.", C::PROGRAM),
            )
        })?;
        self.child = Some(child);
        self.complaint = None;
        self.poll_at = Instant::now() + POLL_WHILE_DOWN;
        self.launches += 1;
        if self.launches > 1 {
            self.link.reporter.update(|status| status.restarts += 1);
        }
        Ok(())
    }

    fn on_output(&mut self, output: Output) -> Option<Event> {
        let line = match output {
            Output::Line(line) => line,
            Output::Exit(how) => {
                self.child = None;
                return Some(Event::Exited(format!("exited ({how}){}", self.quote())));
            }
        };
        let heard = self.connector.hear(&line)?;
        tracing::debug!(program = C::PROGRAM, "{}", printable(&line, 400));
        match heard {
            Heard::Change => self.poll_at = Instant::now(),
            Heard::Complaint(text) => self.complaint = Some(printable(&text, 200)),
            Heard::Refused(why) => return Some(Event::Refused(printable(&why, 200))),
            Heard::Unauthorized(why) => {
                return Some(Event::Unauthorized(why.map(|why| printable(&why, 200))));
            }
            Heard::QuicFailed => return Some(Event::QuicFailed),
        }
        None
    }

    async fn on_request(&mut self, request: Request) -> Option<Event> {
        match request {
            Request::Check { woke } => {
                let polled = self.poll().await;
                if let Some(event) = polled {
                    self.step(event).await;
                }
                woke.then_some(Event::Woke)
            }
            Request::Repair((_, done)) => {
                if self.machine.phase() == Phase::Up {
                    tracing::info!("restarting {} to repair the edge", C::PROGRAM);
                    self.step(Event::Restart).await;
                    done.send(RepairOutcome::Done).ok();
                }
                None
            }
        }
    }

    async fn poll(&mut self) -> Option<Event> {
        let changed = self.secret_modified != self.secret_modified_now();
        if self.child.is_none() || (changed && self.machine.phase() == Phase::Blocked) {
            self.poll_at = Instant::now() + POLL_WHILE_DOWN;
            return changed.then_some(Event::SecretChanged);
        }
        let answer = self.connector.poll(&self.link.context).await;
        let connected = answer == Some(true);
        self.poll_at = Instant::now()
            + if connected {
                POLL_WHILE_UP
            } else {
                POLL_WHILE_DOWN
            };
        self.unanswered = if answer.is_some() {
            0
        } else {
            self.unanswered.saturating_add(1)
        };
        if connected {
            self.complaint = None;
        }
        let is_known = answer.is_some() || self.unanswered >= UNANSWERED_POLLS;
        is_known.then_some(Event::Connected(connected))
    }

    fn secret_modified_now(&self) -> Option<SystemTime> {
        self.connector
            .secret_file()?
            .metadata()
            .ok()?
            .modified()
            .ok()
    }

    fn quote(&self) -> String {
        let complaint = self
            .complaint
            .as_deref()
            .map(|text| text.trim_end_matches('.'));
        complaint
            .map(|text| format!(": {text}"))
            .unwrap_or_default()
    }

    fn finding(&self, trouble: &Trouble) -> Finding {
        match trouble {
            Trouble::CannotStart(finding) => finding.clone(),
            Trouble::Refused(why) => self.connector.refused(why),
            Trouble::Exited(how) => Finding::new(
                Code::TunnelExited,
                format!("{} {how}.", C::PROGRAM),
                format!(
                    "edgeward starts it again. If this keeps happening, fix what it names, or update {}.",
                    C::PROGRAM
                ),
            ),
            Trouble::Disconnected => Finding::new(
                Code::TunnelDisconnected,
                format!(
                    "{} runs, but has no connection{}.",
                    C::PROGRAM,
                    self.quote()
                ),
                self.connector.network_remedy(),
            ),
        }
    }

    fn report(&self) {
        let finding = self.machine.trouble().map(|trouble| self.finding(trouble));
        self.link.reporter.update(|status| {
            status.phase = self.machine.phase();
            status.findings = finding.into_iter().collect();
            self.connector
                .describe(status, self.machine.is_udp_blocked());
            let is_up = status.phase == Phase::Up;
            status.repairs = is_up.then_some(Repair::Restart).into_iter().collect();
        });
    }
}

async fn next_output(child: &mut Option<Child>) -> Option<Output> {
    Some(child.as_mut()?.next().await)
}

async fn sleep_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
