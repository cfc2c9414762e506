//! Saving, adding, removing and withdrawing edges.

use std::time::Duration;

use anyhow::{Context, anyhow};
use edgeward_common::finding::Finding;
use edgeward_ingress::{Choice, EdgeKind, EdgeReport, EdgeSpec, Origin, Phase, Source, Withdrawal};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, usage};
use crate::config::edges;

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
    /// The owner's own proxy, if that was an edge and is none now.
    pub abandoned_proxy: Option<Origin>,
    /// Added edges that can't run beside the one saved.
    #[serde(default)]
    pub removed: Vec<EdgeKind>,
}

impl EdgeChange {
    /// Turns `spec` on if it is chosen. `before` are the edges from before it was saved.
    async fn apply(
        owner: &Owner,
        spec: &EdgeSpec,
        before: Vec<EdgeReport>,
    ) -> anyhow::Result<Self> {
        let chosen = owner.app.policy.current().edges();
        let place = chosen.iter().position(|choice| choice.spec == *spec);
        let kind = chosen[place.unwrap_or_default()].spec.kind();
        let mut findings = Vec::new();
        if let Some(live) = &owner.live {
            live.edges.turn_on(spec).await?;
            if let Some(edge) = live.edges.of_kind(kind) {
                let _ = tokio::time::timeout(SETTLE_TIME, edge.settled()).await;
                let summary = edge.summary(None);
                if matches!(summary.edge.phase, Phase::Blocked | Phase::Failing) {
                    findings = summary.findings;
                }
            }
        }
        let now = all_in_force(owner);
        let is_gone = |origin: &Origin| {
            !origin.is_loopback() && now.iter().all(|edge| edge.origin.as_ref() != Some(origin))
        };
        let has_proxy = now.iter().any(|edge| edge.kind == EdgeKind::External);
        let proxy = before.iter().find(|edge| edge.kind == EdgeKind::External);
        let edge = now.iter().find(|edge| edge.kind == kind);
        Ok(Self {
            saved: Some(spec.clone()),
            abandoned_proxy: proxy
                .filter(|_| !has_proxy)
                .and_then(|edge| edge.origin.clone()),
            running: owner.live.is_some(),
            findings,
            outranked: place.is_none(),
            previous_origin: before
                .into_iter()
                .filter_map(|edge| edge.origin)
                .find(is_gone),
            removed: Vec::new(),
            edge: edge.unwrap_or(&now[0]).clone(),
        })
    }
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
        let (policy, before) = (&owner.app.policy, all_in_force(owner));
        let spec = self.spec.as_ref().unwrap_or(&EdgeSpec::Funnel);
        // The local edge publishes nothing.
        let gives_way = |added: &&EdgeSpec| *spec == EdgeSpec::Local || added.clashes_with(spec);
        let added = policy.current().config.added_edges.clone();
        let removed: Vec<_> = added.iter().filter(gives_way).map(EdgeSpec::kind).collect();
        policy.edit(|document| {
            (removed.iter()).try_for_each(|kind| edges::remove_added(document, *kind))?;
            edges::save_first(document, self.spec.as_ref())
        })?;
        let change = EdgeChange::apply(owner, spec, before).await?;
        Ok(EdgeChange {
            saved: self.spec,
            removed,
            ..change
        })
    }
}

/// Runs one more edge beside the first, in place of any added one of its kind.
#[derive(Serialize, Deserialize)]
pub struct AddEdge {
    pub spec: EdgeSpec,
}

impl Action for AddEdge {
    const NAME: &'static str = "edge.add";
    type Output = EdgeChange;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.spec.kind().to_string())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<EdgeChange> {
        let (policy, before) = (&owner.app.policy, all_in_force(owner));
        let current = policy.current();
        if self.spec == EdgeSpec::Local {
            return Err(usage(
                "this machine is always served, so there is nothing to add; `edgeward edge off` serves it alone",
            ));
        }
        // With no instance and no saved edge, a flag may yet pick another one.
        let is_first_known = owner.live.is_some() || current.edge.source != Source::Default;
        let first = Some(&current.edge.spec).filter(|_| is_first_known);
        let others =
            (current.config.added_edges.iter()).filter(|edge| edge.kind() != self.spec.kind());
        let mut others = first.into_iter().chain(others);
        if let Some(other) = others.find(|other| other.clashes_with(&self.spec)) {
            let shared = if other.kind() == self.spec.kind() {
                "kind"
            } else {
                "origin"
            };
            return Err(usage(format!(
                "there is an edge of this {shared} already ({}), and each needs its own; change that one with `edgeward edge save`, or add another",
                other.kind().title()
            )));
        }
        let is_replaced =
            |added: &&EdgeSpec| added.kind() == self.spec.kind() && **added != self.spec;
        let replaced = current.config.added_edges.iter().filter(is_replaced);
        let removed = replaced.map(EdgeSpec::kind).collect();
        let edge = Choice {
            spec: self.spec,
            source: Source::Added,
        };
        policy.edit(|document| edges::save(document, &edge))?;
        let change = EdgeChange::apply(owner, &edge.spec, before).await?;
        Ok(EdgeChange { removed, ..change })
    }
}

/// Stops and forgets an added edge.
#[derive(Serialize, Deserialize)]
pub struct RemoveEdge {
    pub kind: EdgeKind,
}

#[derive(Serialize, Deserialize, TS)]
pub struct EdgeRemoved {
    pub kind: EdgeKind,
    /// False if it had not been added.
    pub removed: bool,
    /// What clients were using through it.
    pub origin: Option<Origin>,
    /// Funnel still leads to the gate, through a handler that the user made.
    pub left_users_handler: bool,
}

impl Action for RemoveEdge {
    const NAME: &'static str = "edge.remove";
    type Output = EdgeRemoved;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.kind.to_string())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<EdgeRemoved> {
        let (policy, settings, kind) = (&owner.app.policy, &owner.app.settings, self.kind);
        let removed = (policy.current().config.added_edges.iter()).any(|edge| edge.kind() == kind);
        let before = all_in_force(owner)
            .into_iter()
            .find(|edge| edge.kind == kind);
        let is_first = before
            .as_ref()
            .is_some_and(|edge| edge.source != Source::Added);
        if is_first && !removed {
            return Err(usage(format!(
                "{} is the first edge, and not an added one; put another in its place with `edgeward edge save`, or stop all with `edgeward edge off`",
                kind.title()
            )));
        }
        policy.edit(|document| edges::remove_added(document, kind))?;
        if let Some(live) = &owner.live {
            live.edges.apply().await?;
        }
        let mut withdrawal = Withdrawal::Nothing;
        if kind == EdgeKind::Funnel && !is_first {
            let withdrawn = edgeward_ingress::withdraw(settings.gate, &settings.places.state_dir);
            withdrawal = withdrawn.await.context(
                "Funnel may still be on; fix this, and run `edgeward edge remove funnel` again",
            )?;
        }
        Ok(EdgeRemoved {
            kind,
            removed,
            origin: (before.and_then(|edge| edge.origin))
                .filter(|url| !is_first && !url.is_loopback()),
            left_users_handler: withdrawal == Withdrawal::LeftUsersHandler,
        })
    }
}

/// Stops every edge and withdraws what it published, and saves the local edge so that it stays so.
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
        let proxy = all_in_force(owner)
            .into_iter()
            .find(|edge| edge.kind == EdgeKind::External);
        // Closing the way in comes first, and is done even if the config can't be written.
        let withdrawal = match &owner.live {
            Some(live) => live.edges.turn_off().await,
            None => edgeward_ingress::withdraw(settings.gate, &settings.places.state_dir).await,
        };
        let spec = Some(EdgeSpec::Local);
        let saved = SaveEdge { spec }.run(owner).await;
        if let Some(live) = &owner.live {
            live.edges.turn_on(&EdgeSpec::Local).await?;
            live.edges.first().settled().await;
            if proxy.is_some() {
                live.edges.first().saw_proxy();
            }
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
                abandoned_proxy: proxy.and_then(|edge| edge.origin),
                ..change
            },
        })
    }
}

/// The first of [`all_in_force`].
pub fn in_force(owner: &Owner) -> EdgeReport {
    all_in_force(owner).swap_remove(0)
}

/// The URL to give a client: that of the first edge that has a public one, or else the local one.
pub fn mcp_url(owner: &Owner) -> String {
    let origins = all_in_force(owner)
        .into_iter()
        .filter_map(|edge| edge.origin);
    let origin = origins.min_by_key(Origin::is_loopback);
    let local = || Origin::loopback(owner.app.settings.gate);
    format!("{}/mcp", origin.unwrap_or_else(local))
}

/// The running edges, or those that a launch would run.
pub fn all_in_force(owner: &Owner) -> Vec<EdgeReport> {
    match &owner.live {
        Some(live) => (live.edges.all().iter())
            .map(|edge| edge.summary(None).edge)
            .collect(),
        None => (owner.app.policy.current().edges().iter())
            .map(EdgeReport::not_running)
            .collect(),
    }
}
