//! How the edge stands, as the owner is told it.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{Choice, EdgeKind, Origin, Phase, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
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

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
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
