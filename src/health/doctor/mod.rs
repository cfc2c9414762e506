//! Fresh checks, local and from outside. They run at once, and change nothing.

mod local;

use std::{sync::Arc, time::Duration};

use edgeward_common::finding::Finding;
use edgeward_ingress::{Choice, EdgeKind, EdgeSpec, Inspection, State};
use edgeward_probes::{Diagnosis, Mark, Stage};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{
    access::policy::LivePolicy,
    config::{Config, Settings},
    health::{
        attempts::{Attempt, AttemptLog},
        edges::Edges,
        report::{EdgeSummary, Report},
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
    /// Through the first edge.
    #[serde(flatten)]
    pub outside: Outside,
    /// Through each of the others.
    #[serde(default)]
    pub added_edges: Vec<AddedEdge>,
    /// How far each recent client got, newest first.
    pub clients: Vec<Attempt>,
}

/// A client's path from outside. Empty when no probe was made.
#[derive(Default, Serialize, Deserialize, TS)]
pub struct Outside {
    pub stages: Vec<Stage>,
    /// `dig` and `curl` lines that show what the probe found.
    pub by_hand: Vec<String>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct AddedEdge {
    pub kind: EdgeKind,
    #[serde(flatten)]
    pub outside: Outside,
}

impl From<Option<Diagnosis>> for Outside {
    fn from(probe: Option<Diagnosis>) -> Self {
        probe.map_or_else(Self::default, |probe| Self {
            stages: probe.stages,
            by_hand: probe.by_hand,
        })
    }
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
            outside: Outside::default(),
            added_edges: Vec::new(),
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
    edges: &Edges,
    attempt_log: &AttemptLog,
    asked_by: Option<String>,
) -> anyhow::Result<Checkup> {
    let (settings, running) = (&app.settings, edges.all());
    let gate = edges.first().local_origin();
    let examine = async |edge: &Supervisor| {
        let spec = edge.choice().spec;
        tokio::join!(inspect(settings, &spec, gate.port()), edge.probe_now())
    };
    let (examined, gate, version, providers) = tokio::join!(
        join_all(running.iter().map(examine)),
        local::gate(&gate, app.pause.is_on()),
        local::version(&settings.own_exe, asked_by),
        local::providers(&app.providers),
    );
    let (mut summaries, mut programs, mut probes) = (Vec::new(), Vec::new(), Vec::new());
    for (edge, (inspection, probe)) in running.iter().zip(examined) {
        // The summary has the inspection's findings, in the running edge's own words.
        programs.extend(
            local::programs(&inspection)
                .into_iter()
                .map(|checked| Checked {
                    findings: Vec::new(),
                    ..checked
                }),
        );
        summaries.push(edge.summary(Some(inspection)));
        probes.push(AddedEdge {
            kind: edge.kind(),
            outside: probe.into(),
        });
    }
    let checks = local::files(settings, &app.policy)
        .into_iter()
        .chain(programs)
        .chain([gate, version])
        .chain(providers);
    Ok(Checkup {
        outside: probes.remove(0).outside,
        added_edges: probes,
        clients: attempt_log.attempts(),
        ..Checkup::new(edges.report_of(summaries), checks)
    })
}

/// What would keep a launch with these settings from working.
pub async fn of_saved_state(settings: Settings, config: Config) -> anyhow::Result<Checkup> {
    let settings = Arc::new(settings);
    let policy = LivePolicy::new(Arc::clone(&settings), config);
    let examine = async |choice: Choice| {
        let inspection = inspect(&settings, &choice.spec, settings.gate.port()).await;
        let mut summary = EdgeSummary::not_running(&choice);
        summary.edge.origin = inspection.origin.clone();
        (summary, local::programs(&inspection))
    };
    let examined = join_all(policy.current().edges().into_iter().map(examine)).await;
    let (summaries, programs): (Vec<_>, Vec<_>) = examined.into_iter().unzip();
    let checks = local::files(&settings, &policy)
        .into_iter()
        .chain(programs.into_iter().flatten());
    Ok(Checkup::new(
        Report::of(summaries),
        checks.chain([local::gate_not_running()]),
    ))
}

async fn inspect(settings: &Settings, spec: &EdgeSpec, gate_port: u16) -> Inspection {
    let context = edge_context(settings, (settings.gate.ip(), gate_port).into());
    let inspection = tokio::time::timeout(PATIENCE, edgeward_ingress::inspect(spec, &context));
    inspection.await.unwrap_or_default()
}
