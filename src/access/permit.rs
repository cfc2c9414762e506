//! Who may do what. Only [`authorize`] makes a [`Permit`], and no tool runs without one.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use ts_rs::TS;

/// How much a client may do. Each profile includes those before it.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    Display,
    EnumString,
    TS,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Profile {
    /// Read, search and run read-only commands
    Observe,
    /// Also change files and run all allowed commands, operations and provider tools
    #[default]
    Operate,
    /// Also run any shell line in the sandbox, without asking
    Develop,
    /// Also run any command, unconfined
    Autonomous,
}

crate::store::stored_by_name!(Profile);

/// What a client may do with the desktop. At most one client has any of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct DesktopRights {
    pub screenshots: bool,
    /// The mouse and the keyboard.
    pub control: bool,
}

impl DesktopRights {
    pub fn any(self) -> bool {
        self.screenshots || self.control
    }
}

/// An authenticated client, as its grant describes it.
#[derive(Clone, Debug)]
pub struct Principal {
    /// The grant's id, which owns the client's changes, tasks and approvals.
    pub grant: String,
    /// For people; safe to print.
    pub name: String,
    pub profile: Profile,
    /// The folders that the grant is limited to. Empty means all shared folders.
    pub folders: Vec<PathBuf>,
    pub desktop: DesktopRights,
}

impl Principal {
    /// The one test behind both `tools/list` and `tools/call`.
    pub fn may_use(&self, needed: Profile) -> bool {
        self.profile >= needed
    }
}

/// Proof that the policy allowed one call.
#[derive(Clone, Debug)]
pub struct Permit(Arc<Principal>);

impl Permit {
    pub fn principal(&self) -> &Principal {
        &self.0
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error(
        "The owner has paused edgeward, so every call is refused. Ask them to run `edgeward resume` on the machine."
    )]
    Paused,
    #[error(
        "This connection has the `{has}` profile, and this tool needs `{needed}`. The owner can change that with `edgeward clients profile {grant} {needed}`."
    )]
    Profile {
        grant: String,
        has: Profile,
        needed: Profile,
    },
}

pub fn authorize(
    principal: &Arc<Principal>,
    needed: Profile,
    paused: bool,
) -> Result<Permit, Denied> {
    if paused {
        return Err(Denied::Paused);
    }
    if !principal.may_use(needed) {
        return Err(Denied::Profile {
            grant: principal.grant.clone(),
            has: principal.profile,
            needed,
        });
    }
    Ok(Permit(Arc::clone(principal)))
}
