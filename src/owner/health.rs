//! Doctor, and the history of probes.

use edgeward_ingress::EdgeKind;
use edgeward_probes::Diagnosis;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, status::GetStatus};
use crate::{
    health::{
        doctor::{self, Checkup},
        supervisor::history::{self, History},
    },
    store::clock,
};

/// Fresh checks. Takes up to 14 s when the edge hangs.
#[derive(Serialize, Deserialize)]
pub struct RunDoctor {
    /// The version of the command that asks, which may be newer than the instance.
    #[serde(default)]
    pub asked_by: Option<String>,
}

impl Action for RunDoctor {
    const NAME: &'static str = "doctor";
    type Output = Checkup;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Checkup> {
        let live = owner.live()?;
        let mut checkup =
            doctor::of_instance(&owner.app, &live.edges, &live.attempt_log, self.asked_by).await?;
        // `doctor` never knows less than `status`, and still answers when the store does not.
        if let Ok(status) = (GetStatus {}).run(owner).await {
            let mut known = live.edges.report().findings;
            known.extend(checkup.report.findings.iter().cloned());
            let mut others = status.report.findings;
            others.retain(|other| known.iter().all(|known| known.code != other.code));
            checkup.report.add(others);
        }
        Ok(checkup)
    }
}

/// What is already known. It uses no network.
#[derive(Serialize, Deserialize)]
pub struct GetHealth {
    /// The first edge, unless another is named. It need not be running.
    #[serde(default)]
    pub edge: Option<EdgeKind>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Health {
    /// None until the edge has been probed since it came up, and for edges that need no probe.
    pub last_probe: Option<Diagnosis>,
    pub history: History,
}

impl Action for GetHealth {
    const NAME: &'static str = "health";
    type Output = Health;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Health> {
        let first = super::edge::in_force(owner).kind;
        let kind = self.edge.unwrap_or(first);
        let running = (owner.live.as_ref()).and_then(|live| live.edges.of_kind(kind));
        Ok(Health {
            last_probe: running.and_then(|edge| edge.last_probe()),
            history: history::read(&owner.app.store, kind, first, clock::now_ms())?,
        })
    }
}
