//! The report that `status` and `doctor` share. It never holds a secret.

use edgeward_common::finding::Finding;
use edgeward_ingress::{EdgeReport, State};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Report {
    pub schema: u32,
    pub state: State,
    pub edge: EdgeReport,
    /// Errors first, and the root cause first of all.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn new(state: State, edge: EdgeReport, findings: Vec<Finding>) -> Self {
        let mut report = Self {
            schema: SCHEMA,
            state,
            edge,
            findings: Vec::new(),
        };
        report.add(findings);
        report
    }

    /// Each goes after the findings of its severity that are already there.
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.findings.extend(findings);
        self.findings.sort_by_key(|finding| finding.severity);
    }
}
