//! The report that `status` and `doctor` share. It never holds a secret.

use edgeward_common::finding::Finding;
use edgeward_ingress::{Choice, EdgeKind, EdgeReport, State};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Report {
    pub schema: u32,
    /// The first edge's, but healthy only while all are, and then verified if any is.
    pub state: State,
    /// The edge that the precedence picked.
    pub edge: EdgeReport,
    /// That one, and then those added beside it.
    #[serde(default)]
    pub edges: Vec<EdgeSummary>,
    /// Errors first, and the root cause first of all.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct EdgeSummary {
    #[serde(flatten)]
    pub edge: EdgeReport,
    pub state: State,
    pub findings: Vec<Finding>,
}

impl EdgeSummary {
    pub fn not_running(choice: &Choice) -> Self {
        Self {
            edge: EdgeReport::not_running(choice),
            state: State::NotConfigured,
            findings: Vec::new(),
        }
    }
}

impl Report {
    /// There is at least one edge. Where there are more, a finding says whose it is.
    pub fn of(edges: Vec<EdgeSummary>) -> Self {
        let first = &edges[0];
        let any_is_down = edges.iter().any(|edge| !edge.state.is_healthy());
        let any_is_verified = edges.iter().any(|edge| edge.state == State::Verified);
        let mut report = Self {
            schema: SCHEMA,
            state: match first.state {
                State::Ready | State::Verified if any_is_down => State::NeedsAttention,
                State::Ready if any_is_verified => State::Verified,
                state => state,
            },
            edge: first.edge.clone(),
            edges: Vec::new(),
            findings: Vec::new(),
        };
        for EdgeSummary { edge, findings, .. } in &edges {
            report.add(findings.iter().cloned().map(|mut finding| {
                if edges.len() > 1 {
                    finding.message = format!("Edge {}: {}", edge.kind, finding.message);
                }
                finding
            }));
        }
        Self { edges, ..report }
    }

    /// The kinds of the edges through which a hosted client gets in now.
    pub fn working_edges(&self) -> Vec<String> {
        let edges = self.edges.iter().filter(|one| one.state.is_healthy());
        let kinds = edges.map(|one| one.edge.kind);
        (kinds.filter(|kind| *kind != EdgeKind::Local))
            .map(|kind| kind.to_string())
            .collect()
    }

    /// Each goes after the findings of its severity that are already there.
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        self.findings.sort_by_key(|finding| finding.severity);
    }
}
