//! What an edge says about itself, in terms that are the same for every kind.

use std::{path::PathBuf, time::Instant};

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{EdgeKind, EdgeSpec, Finding, Origin};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Coming up, with no fault so far.
    Starting,
    /// Up by its own account. See [`EdgeStatus::needs_probe`].
    Up,
    /// Down, and being brought back.
    Failing,
    /// Only the owner can go on. The edge notices when they have.
    Blocked,
    /// Stopped or withdrawn.
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// Apply the same Funnel handler again.
    Reapply,
    /// Turn our Funnel handler off, pause, and turn it on. Rationed.
    Toggle,
    /// Restart the tunnel's program.
    Restart,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RepairOutcome {
    /// Carried out. Only a probe can tell whether it helped.
    Done,
    /// Not carried out, because it is not on the ladder any more.
    Unavailable,
    Failed(Finding),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EdgeStatus {
    pub kind: EdgeKind,
    pub phase: Phase,
    /// Known from the start where the owner names it, else from when the edge first comes up.
    pub origin: Option<Origin>,
    /// Errors first, and the root cause first of all.
    pub findings: Vec<Finding>,
    /// Grows each time the edge comes up, also across a switch.
    pub epoch: u64,
    /// The repairs that can help right now, cheapest first.
    pub repairs: Vec<Repair>,
    /// The name is brand new: a lookup before this time could make resolvers cache its absence.
    pub lookup_after: Option<Instant>,
    /// A new name or certificate may be on its way until this time. Until then a failed probe is
    /// no reason to repair, unless an earlier one has passed.
    pub settling_until: Option<Instant>,
    /// The edge says that it is getting its certificate right now.
    pub fetching_certificate: bool,
    /// What cloudflared sends as `Cf-Warp-Tag-Id`.
    pub connector_id: Option<String>,
    /// The root cause to show if TLS is dropped outside while the edge says that it is up.
    pub when_tls_dropped: Option<Finding>,
    /// How often the edge's program was started again, or its handler toggled.
    pub restarts: u64,
    /// Grows after each sleep or network change.
    pub wakes: u64,
}

impl EdgeStatus {
    /// The status of an edge that has done nothing yet.
    pub fn starting(spec: &EdgeSpec) -> Self {
        Self {
            kind: spec.kind(),
            phase: Phase::Starting,
            origin: spec.fixed_origin().cloned(),
            findings: Vec::new(),
            epoch: 0,
            repairs: Vec::new(),
            lookup_after: None,
            settling_until: None,
            fetching_certificate: false,
            connector_id: None,
            when_tls_dropped: None,
            restarts: 0,
            wakes: 0,
        }
    }

    /// Whether only a probe from outside shows that the edge can be used. Loopback needs just the
    /// gate, and OpenAI's tunnel is up only while its polls succeed.
    pub fn needs_probe(&self) -> bool {
        !matches!(self.kind, EdgeKind::Local | EdgeKind::OpenAi)
    }
}

/// A fresh look at what an edge needs, taken without changing anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inspection {
    pub programs: Vec<Program>,
    pub findings: Vec<Finding>,
    pub origin: Option<Origin>,
    /// As in [`EdgeStatus`].
    pub when_tls_dropped: Option<Finding>,
}

/// An installed program that the edge runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    pub name: String,
    pub path: PathBuf,
    pub version: Option<String>,
}
