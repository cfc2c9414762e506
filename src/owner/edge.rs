//! Saving, forgetting and withdrawing an edge.

use std::time::Duration;

use anyhow::{Context, anyhow};
use edgeward_common::finding::Finding;
use edgeward_ingress::{EdgeKind, EdgeReport, EdgeSpec, Origin, Phase, Withdrawal};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner};
use crate::config::file;

/// How long to wait for the new edge to learn its name.
const SETTLE_TIME: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct SaveEdge {
    /// None forgets the saved edge.
    pub spec: Option<EdgeSpec>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct EdgeChange {
    #[ts(type = "unknown")]
    pub saved: Option<EdgeSpec>,
    /// The edge in force, or the one that the next start will pick.
    pub edge: EdgeReport,
    pub running: bool,
    /// Why the running edge is not up.
    pub findings: Vec<Finding>,
    /// A flag or `PUBLIC_ORIGIN` picks another edge than the one saved.
    pub outranked: bool,
    /// The public origin that clients were using, if it is now another.
    pub previous_origin: Option<Origin>,
    /// The owner's own proxy, if that was the edge and another kind has taken its place.
    pub abandoned_proxy: Option<Origin>,
}

impl Action for SaveEdge {
    const NAME: &'static str = "edge.save";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = EdgeChange;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(match &self.spec {
            Some(spec) => spec.kind().to_string(),
            None => "reset".to_owned(),
        })
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<EdgeChange> {
        let (policy, before) = (&owner.app.policy, in_force(owner).origin);
        let chosen_before = policy.current().edge.spec.clone();
        let table = self.spec.as_ref().map(file::table_of).transpose()?;
        policy.edit(|document| file::set(document, "edge", table.map(Into::into)))?;
        let chosen = policy.current().edge.spec.clone();
        let is_chosen = chosen == *self.spec.as_ref().unwrap_or(&EdgeSpec::Funnel);
        if let Some(live) = &owner.live {
            live.supervisor.apply_choice().await;
            // After `edge off`, the choice may be the same as before and its edge stopped.
            if is_chosen {
                live.supervisor.ingress().switch(chosen).await;
            }
            let _ = tokio::time::timeout(SETTLE_TIME, live.supervisor.settled()).await;
        }
        let edge = in_force(owner);
        Ok(EdgeChange {
            saved: self.spec,
            abandoned_proxy: match chosen_before {
                EdgeSpec::External { origin } if edge.kind != EdgeKind::External => Some(origin),
                _ => None,
            },
            running: owner.live.is_some(),
            findings: match (&owner.live, edge.phase) {
                (Some(live), Phase::Blocked | Phase::Failing) => live.supervisor.report().findings,
                _ => Vec::new(),
            },
            outranked: !is_chosen,
            previous_origin: before
                .filter(|before| !before.is_loopback() && Some(before) != edge.origin.as_ref()),
            edge,
        })
    }
}

/// Withdraws what edgeward published, and saves the local edge so that it stays withdrawn.
#[derive(Serialize, Deserialize)]
pub struct TurnEdgeOff {}

#[derive(Serialize, Deserialize)]
pub struct EdgeOff {
    pub withdrawal: Withdrawal,
    /// The public edge that was saved until now.
    pub replaced: Option<EdgeSpec>,
    #[serde(flatten)]
    pub change: EdgeChange,
}

impl Action for TurnEdgeOff {
    const NAME: &'static str = "edge.off";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = EdgeOff;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some("off".to_owned())
    }

    fn is_brake(&self) -> bool {
        true
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<EdgeOff> {
        let (policy, settings) = (&owner.app.policy, &owner.app.settings);
        let replaced = policy.current().config.edge.clone();
        let replaced = replaced.filter(|spec| *spec != EdgeSpec::Local);
        // Closing the way in comes first, and is done even if the config can't be written.
        let withdrawal = match &owner.live {
            Some(live) => live.supervisor.ingress().withdraw().await,
            None => edgeward_ingress::withdraw(settings.gate, &settings.places.state_dir).await,
        };
        let spec = Some(EdgeSpec::Local);
        let saved = SaveEdge { spec }.run(owner).await;
        let chosen = policy.current().edge.spec.clone();
        let mut outranking_proxy = None;
        match (&owner.live, chosen) {
            (Some(live), EdgeSpec::Local) => {
                live.supervisor.ingress().switch(EdgeSpec::Local).await;
                live.supervisor.settled().await;
            }
            (Some(live), EdgeSpec::External { origin }) => {
                live.supervisor.saw_proxy();
                outranking_proxy = Some(origin);
            }
            _ => {}
        }
        let withdrawal = withdrawal
            .context("Funnel may still be on; fix this, and run `edgeward edge off` again")?;
        let change = saved.map_err(|error| {
            anyhow!(
                "the edge is off, but the next start may publish again, since config.toml can't \
                 be changed ({}); fix that, and run `edgeward edge off` again",
                error.root_cause()
            )
        })?;
        Ok(EdgeOff {
            withdrawal,
            replaced,
            change: EdgeChange {
                edge: in_force(owner),
                previous_origin: None,
                abandoned_proxy: outranking_proxy.or(change.abandoned_proxy),
                ..change
            },
        })
    }
}

/// The running edge, or the one that a launch would pick.
pub fn in_force(owner: &Owner) -> EdgeReport {
    match &owner.live {
        Some(live) => live.supervisor.report().edge,
        None => EdgeReport::not_running(&owner.app.policy.current().edge),
    }
}
