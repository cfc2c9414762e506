//! What the running instance knows, and the brake.

use edgeward_common::finding::{Code, Finding};
use edgeward_ingress::{EdgeKind, Origin, Phase, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{
    Action, Level, Owner, desktop,
    folders::{self, Shared},
};
use crate::{
    access::approvals,
    exec::{self, Confinement},
    health::report::Report,
    providers::view::Summary,
};

#[derive(Serialize, Deserialize)]
pub struct GetStatus {}

#[derive(Serialize, Deserialize, TS)]
pub struct Status {
    #[serde(flatten)]
    pub report: Report,
    /// The MCP URL to give a client.
    pub url: String,
    pub local_url: String,
    pub panel: Origin,
    pub next_step: String,
    pub paused: bool,
    pub folders: Vec<Shared>,
    pub confinement: Confinement,
    pub providers: Vec<Summary>,
    /// The client that has it, if one has.
    pub desktop: Option<desktop::Holder>,
    pub clients: usize,
    pub approvals_waiting: usize,
    pub version: String,
    pub pid: u32,
    #[ts(type = "string")]
    pub started: Timestamp,
}

impl Action for GetStatus {
    const NAME: &'static str = "status";
    type Output = Status;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Status> {
        let (app, live) = (&owner.app, owner.live()?);
        let folders = folders::list(owner).folders;
        let mut report = live.edges.report();
        let fault = app.policy.fault();
        let is_impaired = fault.is_some() || app.audit.fault().is_some();
        report.add(fault.map(|fault| Finding::config_not_reloaded(&fault)));
        let unavailable = folders.iter().filter(|folder| !folder.available);
        report.add(unavailable.map(|folder| Finding::folder_unavailable(&folder.path)));
        report.add(own_findings(owner, &folders));
        report.add(super::changes::findings(owner));
        report.add(super::notify::findings(owner));
        let policy = app.policy.current();
        report.add(policy.config.crowded_out_by(&policy.edge.spec));
        if is_impaired && report.state.is_healthy() {
            report.state = State::NeedsAttention;
        }
        report.add(exec::sandbox_finding(&policy.config));
        let providers = app.providers.all();
        let providers: Vec<_> = providers.iter().map(|one| one.summary()).collect();
        report.add(providers.iter().flat_map(Summary::findings));
        let grants = app.authority.grants()?;
        let desktop = desktop::Holder::among(&grants);
        report.add(desktop.iter().flat_map(desktop::Holder::findings));
        report.add(crate::install::sealing::finding(app));
        let approvals = app.approvals.list()?;
        let mut status = Status {
            report,
            url: super::edge::mcp_url(owner),
            local_url: format!("{}/mcp", live.contact.gate),
            panel: live.contact.panel.clone(),
            next_step: String::new(),
            paused: app.pause.is_on(),
            folders,
            confinement: Confinement::of(&policy.config),
            providers,
            desktop,
            clients: grants
                .iter()
                .filter(|grant| grant.is_live() && live.edges.serve(grant))
                .count(),
            approvals_waiting: approvals
                .iter()
                .filter(|approval| approval.state == approvals::State::Waiting)
                .count(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: live.contact.pid,
            started: live.started,
        };
        // The call that proved it came from a client that is gone.
        if status.clients == 0 && status.report.state == State::Verified {
            status.report.state = State::Ready;
        }
        status.next_step = next_step(&status);
        Ok(status)
    }
}

fn own_findings(owner: &Owner, folders: &[Shared]) -> Vec<Finding> {
    let (audit, gate) = (&owner.app.audit, owner.app.settings.gate);
    let unwritable = audit.fault().map(|fault| {
        let cause = fault.cause;
        let message = format!("The audit can't be written ({cause}), so every change is refused.");
        let remedy = if fault.is_damage {
            "Run `edgeward repair`, which says what to do about a damaged store."
        } else {
            "Free some space on the disk that holds the state folder, or make it writable."
        };
        Finding::new(Code::AuditUnwritable, message, remedy)
    });
    let repaired = audit.was_repaired().then(|| {
        let remedy = "Check the disk that holds the state folder, and take a backup.";
        Finding::new(Code::AuditDamaged, crate::audit::REPAIRED, remedy)
    });
    let unshared = folders.is_empty().then(|| {
        let message = "No folder is shared: you removed the last one, or ~/edgeward holds files that you have not chosen to share.";
        Finding::new(Code::NoFolder, message, "Share one with `edgeward folders add DIR`.")
    });
    let exposed = (!gate.ip().is_loopback()).then(|| {
        let message =
            format!("The gate listens on {gate}, where other machines reach it without TLS.");
        Finding::new(
            Code::GateOnNetwork,
            message,
            "Unset GATEKEEPER_HOST, unless your proxy runs on another machine.",
        )
    });
    [unwritable, repaired, unshared, exposed]
        .into_iter()
        .flatten()
        .collect()
}

fn next_step(status: &Status) -> String {
    let report = &status.report;
    if status.paused {
        return "All calls are refused. Run `edgeward resume` to allow them again.".to_owned();
    }
    if let Some(error) = report.findings.iter().find(|finding| finding.is_error()) {
        return error.remedy.clone();
    }
    if status.approvals_waiting > 0 {
        return "A client is waiting for your answer: see `edgeward approvals list`.".to_owned();
    }
    match (report.state, report.edge.kind, report.edge.phase) {
        (State::Verified, ..) => "Nothing. A client is connected and its calls work.",
        (_, _, Phase::Starting) => "Wait for the edge to come up; `edgeward status` shows how far it is.",
        (_, _, Phase::Off) => "Nothing is published. Pick an edge with `edgeward edge save`.",
        (_, EdgeKind::Local, _) if status.clients == 0 && report.edges.len() == 1 => "Connect a local client: `edgeward bridge --config` prints its settings.",
        (_, EdgeKind::OpenAi, _) => "In ChatGPT, add a connector that uses this tunnel.",
        _ if status.clients == 0 => "Add the MCP URL to your chat as a custom connector, and approve it with your passphrase.",
        _ => "Ask a connected client to call `overview`.",
    }
    .to_owned()
}

#[derive(Serialize, Deserialize, TS)]
pub struct SetPaused {
    pub paused: bool,
}

impl Action for SetPaused {
    const NAME: &'static str = "pause";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Self;

    fn level(&self, _: &Owner) -> Level {
        if self.paused {
            Level::SignedIn
        } else {
            Level::FreshProof
        }
    }

    fn change(&self) -> Option<String> {
        Some(if self.paused { "paused" } else { "resumed" }.to_owned())
    }

    fn is_brake(&self) -> bool {
        self.paused
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Self> {
        owner
            .app
            .pause
            .set(self.paused)
            .map_err(|error| match (self.paused, &owner.live) {
                (true, Some(_)) => anyhow::anyhow!(
                    "paused, but only until edgeward restarts, since it can't be saved ({error})"
                ),
                _ => anyhow::anyhow!("nothing was changed, since it can't be saved ({error})"),
            })?;
        Ok(self)
    }
}
