//! What edgeward has done to Funnel. Tailscale does not record who made a handler, so we do.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::serve::{ServeConfig, site_key};
use crate::{Code, Context, Finding, Origin, socket, storage};

const FILE: &str = "funnel.json";
/// What a damaged file held. The finding lasts until the owner deletes it.
const DAMAGED_FILE: &str = "funnel.damaged";
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const DAY: SignedDuration = SignedDuration::from_hours(24);
const TOGGLES_A_DAY: usize = 3;

/// Written before each change, so that a crash can't leave a handler that nobody owns.
///
/// There is one for each name of the node, since `tailscale switch` hides the others' handlers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Ledger {
    /// The proxy targets that we set.
    pub targets: Vec<String>,
    /// The target of a tailnet-only handler of the user's for the gate. Ours stands in for it.
    pub borrowed: Option<String>,
    /// The user's handler, while a toggle has it off. Putting it back comes before all else.
    pub lifted: Option<Lifted>,
    /// Where Tailscale told us that Funnel can be allowed.
    pub enable_link: Option<String>,
    toggles: Vec<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Lifted {
    pub target: String,
    /// Whether the user had Funnel on for it.
    pub public: bool,
}

impl Ledger {
    /// By host name. Empty if edgeward has never touched Funnel, or if there is [`Ledger::damage`].
    pub fn all(context: &Context) -> BTreeMap<String, Self> {
        storage::read_json(&context.file(FILE)).unwrap_or_default()
    }

    fn is_damaged(context: &Context) -> bool {
        let file = context.file(FILE);
        // In this order, since the file may be written meanwhile but is never removed.
        file.exists() && storage::read_json::<BTreeMap<String, Self>>(&file).is_none()
    }

    /// Without its record, a handler of ours passes for the user's, and stays public after a stop.
    pub fn damage(context: &Context) -> Option<Finding> {
        let mut file = context.file(FILE);
        if !Self::is_damaged(context) {
            file = Some(context.file(DAMAGED_FILE)).filter(|aside| aside.exists())?;
        }
        Some(Finding::new(
            Code::FunnelLedgerDamaged,
            "The record of what edgeward has set in Funnel is damaged, so a handler that it made earlier stays public when it stops.",
            format!(
                "If `tailscale funnel status` shows a handler for port {} that you did not make, remove it with `tailscale funnel --https=443 --set-path=/ off`. Then delete {}.",
                socket::of_funnel(context).port(),
                file.display()
            ),
        ))
    }

    pub fn load(context: &Context, origin: &Origin) -> Self {
        Self::all(context).remove(origin.host()).unwrap_or_default()
    }

    pub fn save(&self, context: &Context, origin: &Origin) -> Result<(), Finding> {
        if Self::is_damaged(context) {
            let remains = std::fs::read(context.file(FILE)).unwrap_or_default();
            storage::write(&context.file(DAMAGED_FILE), &remains)?;
        }
        let mut all = Self::all(context);
        all.insert(origin.host().to_owned(), self.clone());
        storage::write_json(&context.file(FILE), &all)
    }

    pub fn has_claims(&self) -> bool {
        !self.targets.is_empty() || self.borrowed.is_some() || self.lifted.is_some()
    }

    /// Drops the claim to whatever is gone, so that the same handler made by hand is the user's.
    pub fn forget_missing(&mut self, config: &ServeConfig, origin: &Origin) {
        let site = site_key(origin);
        let root = config.root(&site);
        let exists = |target: &String| root.is_some_and(|root| root.proxy.as_ref() == Some(target));
        self.targets.retain(exists);
        self.lifted.take_if(|_| root.is_some());
        // Version 0.1.0 turned Funnel on for the user's handler itself.
        let is_published = |target: &String| exists(target) && config.is_public(&site);
        self.borrowed
            .take_if(|target| self.targets.is_empty() && !is_published(target));
    }

    /// Each toggle can cost the public name and a certificate, so they are rationed.
    pub fn may_toggle(&self, now: Timestamp) -> bool {
        let within = |span| {
            self.toggles
                .iter()
                .filter(|at| now.duration_since(**at).abs() < span)
                .count()
        };
        within(HOUR) == 0 && within(DAY) < TOGGLES_A_DAY
    }

    pub fn count_toggle(&mut self, now: Timestamp) {
        self.toggles
            .retain(|at| now.duration_since(*at).abs() < DAY);
        self.toggles.push(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toggles_come_once_an_hour_and_three_times_a_day() {
        let mut ledger = Ledger::default();
        let mut allowed = Vec::new();
        for minute in 0..48 * 60 {
            let now = Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute);
            if ledger.may_toggle(now) {
                ledger.count_toggle(now);
                allowed.push(minute);
            }
        }
        assert_eq!(allowed, [0, 60, 120, 1440, 1500, 1560]);
    }
}
