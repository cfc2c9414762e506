//! The report that `status` and `doctor` share. It never holds a secret.

use edgeward_ingress::{Choice, EdgeKind, Origin, Phase, Source};
use serde::{Deserialize, Serialize};

pub const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Nothing runs.
    NotConfigured,
    /// Only the owner can go on.
    Blocked,
    /// Starting, failing, being repaired, or the probe can't tell.
    NeedsAttention,
    /// A probe reached this process from outside.
    Ready,
    /// A real client's tool call succeeded through this edge since it last came up.
    Verified,
}

impl State {
    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Ready | Self::Verified)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::NotConfigured => "not running",
            Self::Blocked => "blocked",
            Self::NeedsAttention => "needs attention",
            Self::Ready => "ready",
            Self::Verified => "verified",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EdgeReport {
    pub kind: EdgeKind,
    pub source: Source,
    /// What the gate names in its metadata. None when nothing runs and the edge has no fixed one.
    pub origin: Option<Origin>,
    pub phase: Phase,
    /// Grows each time the edge comes up.
    pub epoch: u64,
    pub restarts: u64,
    /// Sleeps and network changes that were noticed.
    pub wakes: u64,
}

impl EdgeReport {
    /// The edge that a launch would pick.
    pub fn not_running(choice: &Choice) -> Self {
        Self {
            kind: choice.spec.kind(),
            source: choice.source,
            origin: choice.spec.fixed_origin().cloned(),
            phase: Phase::Off,
            epoch: 0,
            restarts: 0,
            wakes: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub code: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(
        code: &str,
        severity: Severity,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            code: code.to_owned(),
            severity,
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn folder_unavailable(path: &std::path::Path) -> Self {
        Self::new(
            "folder_unavailable",
            Severity::Warning,
            format!(
                "The shared folder {} is missing, can't be opened, or its drive is not mounted.",
                path.display()
            ),
            "Mount or restore it, or stop sharing it with `edgeward folders remove`. If it is an ordinary folder now, run `edgeward folders forget-mount DIR`.",
        )
    }

    /// For a running instance, which keeps what it had.
    pub fn config_not_reloaded(fault: &str) -> Self {
        Self::config_invalid(&format!("{fault}; the last good settings stay in force"))
    }

    pub fn config_invalid(fault: &str) -> Self {
        Self::new(
            "config_invalid",
            Severity::Error,
            fault,
            "Correct it; `edgeward config check` confirms.",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// The two crates use nothing of ours, so each has a finding type of its own.
macro_rules! finding_from {
    ($krate:ident) => {
        impl From<$krate::Finding> for Finding {
            fn from(finding: $krate::Finding) -> Self {
                let severity = match finding.severity {
                    $krate::Severity::Error => Severity::Error,
                    $krate::Severity::Warning => Severity::Warning,
                };
                Self::new(
                    finding.code.as_str(),
                    severity,
                    finding.message,
                    finding.remedy,
                )
            }
        }
    };
}
finding_from!(edgeward_ingress);
finding_from!(edgeward_probes);
