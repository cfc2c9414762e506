//! Tailscale Funnel: observe, change only the difference, read back.
//!
//! There is no child to keep. The configuration lives in Tailscale's daemon and outlives us, and
//! it is shared with whatever else the user serves.

mod cli;
mod ledger;
mod node;
mod plan;
mod serve;
mod session;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use edgeward_common::text::printable;
use jiff::Timestamp;

use self::{cli::Tailscale, ledger::Ledger, session::Session};
use super::{Withdrawal, announce_new_name};
use crate::{
    Code, Context, EdgeStatus, Finding, Inspection, Phase, Program, Repair, RepairOutcome,
    link::{Link, Request},
};

const CHECK_WHILE_UP: Duration = Duration::from_secs(8);
const CHECK_WHILE_DOWN: Duration = Duration::from_secs(2);
/// The daemon tells the control plane in the background, and must say "off" before "on".
const TOGGLE_PAUSE: Duration = Duration::from_secs(3);
/// Less than an edge has to stop, so that a failure is still told.
const PARK_TIME: Duration = Duration::from_millis(1_800);
const ASK_AGAIN_FOR_LINK: Duration = Duration::from_secs(60);
const NEW_NAME_MAY_TAKE: Duration = Duration::from_mins(10);

pub(super) async fn run(link: Link) {
    let (context, stop) = (link.context.clone(), link.stop.clone());
    let watcher = Watcher {
        link,
        asked_for_link: None,
    };
    stop.run_until_cancelled(watcher.run()).await;
    let failure = match tokio::time::timeout(PARK_TIME, park(&context)).await {
        Ok(parked) => {
            (parked.err().or_else(|| Ledger::damage(&context))).map(|why| why.to_string())
        }
        Err(_) => Some("Tailscale does not answer.".to_owned()),
    };
    if let Some(why) = failure {
        let port = context.target().port();
        tracing::warn!(
            "Funnel may still lead to port {port}, which only edgeward uses; `edgeward edge off` removes it. {why}"
        );
    }
}

pub(super) async fn inspect(context: &Context) -> Inspection {
    let (program, session) = tokio::join!(program(), Session::observe(context));
    let mut inspection = Inspection {
        programs: Vec::from_iter(program),
        ..Inspection::default()
    };
    match session {
        Ok(session) => {
            let blocker = session.view().to_publish().err().or(session.not_allowed());
            inspection.findings = blocker.into_iter().chain(session.side_findings()).collect();
            inspection.when_tls_dropped = Some(session.node.when_tls_dropped());
            inspection.origin = Some(session.node.origin);
        }
        Err(finding) => inspection.findings.push(finding),
    }
    inspection
}

async fn program() -> Option<Program> {
    let tailscale = Tailscale::find().ok()?;
    let version = tailscale
        .status()
        .await
        .ok()
        .and_then(|status| status.version);
    let version = version
        .as_deref()
        .and_then(|version| version.split('-').next());
    let version = version.map(|version| printable(version, 40));
    Some(Program {
        name: "tailscale".into(),
        path: tailscale.path,
        version,
    })
}

struct Watcher {
    link: Link,
    /// When the link that allows Funnel was asked for. That is repeated only until there is one.
    asked_for_link: Option<Instant>,
}

/// Whether turning Funnel on gives the name a new public life.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Routine,
    AfterToggle,
}

impl Watcher {
    async fn run(mut self) {
        self.reconcile(Occasion::Routine).await;
        loop {
            let is_up = self.link.reporter.status.borrow().phase == Phase::Up;
            let pause = if is_up {
                CHECK_WHILE_UP
            } else {
                CHECK_WHILE_DOWN
            };
            match tokio::time::timeout(pause, self.link.requests.next()).await {
                Ok(Request::Repair((repair, done))) => {
                    let outcome = self.repair(repair).await;
                    done.send(outcome.unwrap_or_else(RepairOutcome::Failed))
                        .ok();
                }
                Ok(Request::Check { .. }) | Err(_) => drop(self.reconcile(Occasion::Routine).await),
            }
        }
    }

    /// Makes Funnel lead to the gate, and reports. Returns what stood in the way.
    async fn reconcile(&mut self, occasion: Occasion) -> Option<Finding> {
        let context = self.link.context.clone();
        let mut session = match Session::observe(&context).await {
            Ok(session) => session,
            Err(finding) => {
                self.link
                    .reporter
                    .update(|status| report_down(status, finding.clone()));
                return Some(finding);
            }
        };
        session.save_ledger();
        let was_public = session.view().is_public();
        let blocker = self.publish(&mut session).await.err();
        self.link.reporter.update(|status| {
            match blocker.clone() {
                Some(finding) => report_down(status, finding),
                None => report_up(status, &session),
            }
            if blocker.is_none() && !was_public && occasion == Occasion::Routine {
                announce_new_name(status, NEW_NAME_MAY_TAKE);
            }
            status.findings.extend(session.side_findings());
        });
        blocker
    }

    async fn publish(&mut self, session: &mut Session<'_>) -> Result<(), Finding> {
        session.restore().await?;
        let change = session.view().to_publish()?;
        let lacks_link = session.ledger.enable_link.is_none();
        self.asked_for_link.take_if(|at| {
            session.node.allowed || (lacks_link && at.elapsed() > ASK_AGAIN_FOR_LINK)
        });
        if let Some(change) = change.filter(|_| self.asked_for_link.is_none()) {
            // Where Funnel is not allowed, the attempt is what yields the link.
            self.asked_for_link = (!session.node.allowed).then(Instant::now);
            let applied = session.apply(&change).await;
            applied.map_err(|finding| session.not_allowed().unwrap_or(finding))?;
        }
        session.not_allowed().map_or(Ok(()), Err)
    }

    async fn repair(&mut self, repair: Repair) -> Result<RepairOutcome, Finding> {
        let context = self.link.context.clone();
        let mut session = Session::observe(&context).await?;
        let Some(change) = session.view().to_repair(repair, Timestamp::now()) else {
            return Ok(RepairOutcome::Unavailable);
        };
        if repair == Repair::Reapply {
            tracing::info!("applying Funnel again to repair the edge");
            return session.apply(&change).await.map(|()| RepairOutcome::Done);
        }
        tracing::info!("turning Funnel off and on to repair the edge");
        session.ledger.count_toggle(Timestamp::now());
        session.ledger.save(&context, &session.node.origin)?;
        session.apply(&change).await?;
        self.link.reporter.update(|status| {
            status.phase = Phase::Starting;
            status.restarts += 1;
            status.repairs.clear();
        });
        tokio::time::sleep(TOGGLE_PAUSE).await;
        self.reconcile(Occasion::AfterToggle)
            .await
            .map_or(Ok(RepairOutcome::Done), Err)
    }
}

/// The origin stays: tokens are bound to it, and the trouble may pass.
fn report_down(status: &mut EdgeStatus, finding: Finding) {
    status.phase = if finding.code == Code::FunnelNotApplied {
        Phase::Failing
    } else {
        Phase::Blocked
    };
    status.findings = vec![finding];
    status.repairs.clear();
}

fn report_up(status: &mut EdgeStatus, session: &Session) {
    let (node, now) = (&session.node, Timestamp::now());
    status.phase = if node.bad_version.is_some() {
        Phase::Blocked
    } else {
        Phase::Up
    };
    status.origin = Some(node.origin.clone());
    status.findings.clear();
    status.when_tls_dropped = Some(node.when_tls_dropped());
    status.repairs = vec![Repair::Reapply, Repair::Toggle];
    status
        .repairs
        .retain(|repair| session.view().to_repair(*repair, now).is_some());
    status.fetching_certificate = node.fetching_certificate;
}

/// Swaps our handler for a fixed text, or for the user's that it stood in for.
async fn park(context: &Context) -> Result<(), Finding> {
    if !Ledger::all(context).values().any(Ledger::has_claims) {
        return Ok(());
    }
    let mut session = Session::observe(context).await?;
    session.save_ledger();
    session.restore().await?;
    match session.view().to_park() {
        Some(change) => session.apply(&change).await,
        None => Ok(()),
    }
}

/// Parks a Funnel handler that an earlier run left open, as soon as Tailscale lets us. Only for
/// while Funnel is not an edge.
pub async fn close_leftover(context: Context) {
    if let Some(damage) = Ledger::damage(&context) {
        tracing::warn!("{damage}");
    }
    while park(&context).await.is_err() {
        tokio::time::sleep(CHECK_WHILE_UP).await;
    }
}

pub(super) async fn withdraw(context: &Context) -> Result<Withdrawal, Finding> {
    let mut session = match Session::observe(context).await {
        Ok(session) => session,
        Err(finding) => {
            // A parked handler needs no claim, but it went with Tailscale if that was removed.
            let may_be_there =
                |ledger: &Ledger| ledger.has_claims() || finding.code != Code::TailscaleMissing;
            return if Ledger::all(context).values().any(may_be_there) {
                Err(finding)
            } else {
                Ledger::damage(context).map_or(Ok(Withdrawal::Nothing), Err)
            };
        }
    };
    session.restore().await?;
    let change = session.view().to_withdraw();
    if let Some(change) = &change {
        session.apply(change).await?;
    }
    Ok(match change {
        _ if session.view().gate_is_public() => {
            Ledger::damage(context).map_or(Ok(Withdrawal::LeftUsersHandler), Err)?
        }
        Some(_) => Withdrawal::Removed,
        None => Withdrawal::Nothing,
    })
}
