//! Fresh checks, local and from outside. They run at once, and change nothing.

mod local;

use std::{sync::Arc, time::Duration};

use edgeward_common::finding::Finding;
use edgeward_ingress::{EdgeReport, EdgeSpec, Inspection, State};
use edgeward_probes::{Mark, Stage};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{
    access::policy::LivePolicy,
    config::{Config, Settings},
    health::{
        attempts::{Attempt, AttemptLog},
        report::Report,
        supervisor::{Supervisor, edge_context},
    },
    instance::AppState,
};

/// For a program that does not answer. With the probe's own limit, any verdict is in by 15 s.
const PATIENCE: Duration = Duration::from_secs(12);

#[derive(Serialize, Deserialize, TS)]
pub struct Checkup {
    #[serde(flatten)]
    pub report: Report,
    /// Of this machine.
    pub checks: Vec<Check>,
    /// A client's path from outside. Empty when no probe was made.
    pub stages: Vec<Stage>,
    /// `dig` and `curl` lines that show what the probe found.
    pub by_hand: Vec<String>,
    /// How far each recent client got, newest first.
    pub clients: Vec<Attempt>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Check {
    pub name: String,
    pub mark: Mark,
    pub ms: Option<f64>,
    /// What was found, in a few words.
    pub detail: String,
}

/// One check's line, and the findings behind it.
struct Checked {
    check: Check,
    findings: Vec<Finding>,
}

impl Checked {
    /// `passed` is what it says if there is no finding.
    fn new(
        name: &str,
        passed: impl Into<String>,
        findings: impl IntoIterator<Item = Finding>,
    ) -> Self {
        let findings = Vec::from_iter(findings);
        let (mark, detail) = match findings.iter().min_by_key(|finding| finding.severity) {
            Some(worst) if worst.is_error() => (Mark::Failed, worst.code.to_string()),
            Some(worst) => (Mark::Warned, worst.code.to_string()),
            None => (Mark::Passed, passed.into()),
        };
        let check = Check {
            name: name.to_owned(),
            mark,
            ms: None,
            detail,
        };
        Self { check, findings }
    }

    /// This system can't tell.
    fn unchecked(name: &str) -> Self {
        let mut checked = Self::new(name, "", None);
        checked.check.mark = Mark::Unchecked;
        checked
    }
}

impl Checkup {
    fn new(mut report: Report, results: impl IntoIterator<Item = Checked>) -> Self {
        let mut checks = Vec::new();
        for mut checked in results {
            checks.push(checked.check);
            checked
                .findings
                .retain(|finding| !report.findings.contains(finding));
            report.add(checked.findings);
        }
        Self {
            report,
            checks,
            stages: Vec::new(),
            by_hand: Vec::new(),
            clients: Vec::new(),
        }
    }

    /// No instance runs, and a launch would fail on the settings that `report` names.
    pub fn misconfigured(report: Report) -> Self {
        let config = Checked::new("Config", "", report.findings.clone());
        Self::new(report, [config])
    }

    /// An instance holds the state folder, but gave no checkup. `report` is that of the saved state.
    pub fn unanswered(mut report: Report, why: &str) -> Self {
        report.state = State::NeedsAttention;
        report.findings.clear();
        Self::new(
            report,
            [Checked::new("Gate", "", [local::gate_silent(why)])],
        )
    }
}

pub async fn of_instance(
    app: &AppState,
    supervisor: &Supervisor,
    attempt_log: &AttemptLog,
    asked_by: Option<String>,
) -> anyhow::Result<Checkup> {
    let settings = &app.settings;
    let (policy, gate) = (app.policy.current(), supervisor.local_origin());
    let (mut inspection, probe, gate, version, providers) = tokio::join!(
        inspect(settings, &policy.edge.spec, gate.port()),
        supervisor.probe_now(),
        local::gate(&gate, app.pause.is_on()),
        local::version(&settings.own_exe, asked_by),
        local::providers(&app.providers),
    );
    let report = supervisor.report_with(inspection.clone());
    // The report already has these, in the running edge's own words.
    for finding in &mut inspection.findings {
        let mut known = report.findings.iter();
        *finding = known
            .find(|known| known.code == finding.code)
            .unwrap_or(finding)
            .clone();
    }
    let checks = local::files(settings, &app.policy)
        .into_iter()
        .chain(local::programs(&inspection))
        .chain([gate, version])
        .chain(providers);
    let mut checkup = Checkup::new(report, checks);
    if let Some(probe) = probe {
        (checkup.stages, checkup.by_hand) = (probe.stages, probe.by_hand);
    }
    checkup.clients = attempt_log.attempts();
    Ok(checkup)
}

/// What would keep a launch with these settings from working.
pub async fn of_saved_state(settings: Settings, config: Config) -> anyhow::Result<Checkup> {
    let choice = settings.edge(&config);
    let settings = Arc::new(settings);
    let inspection = inspect(&settings, &choice.spec, settings.gate.port()).await;
    let edge = EdgeReport {
        origin: inspection.origin.clone(),
        ..EdgeReport::not_running(&choice)
    };
    let policy = LivePolicy::new(Arc::clone(&settings), config);
    let checks = local::files(&settings, &policy)
        .into_iter()
        .chain(local::programs(&inspection));
    Ok(Checkup::new(
        Report::new(State::NotConfigured, edge, Vec::new()),
        checks.chain([local::gate_not_running()]),
    ))
}

async fn inspect(settings: &Settings, spec: &EdgeSpec, gate_port: u16) -> Inspection {
    let context = edge_context(settings, (settings.gate.ip(), gate_port).into());
    let inspection = tokio::time::timeout(PATIENCE, edgeward_ingress::inspect(spec, &context));
    inspection.await.unwrap_or_default()
}
