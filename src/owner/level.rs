//! From where, and with what proof, an owner's action may be performed.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::Owner;
use crate::{
    access::permit::Profile,
    config::{
        commands::Rights,
        network::{HostRule, RemoteUrl},
    },
    exec::Confinement,
    providers::is_nearby,
};

/// Each asks for more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// It shows, narrows or undoes. Any signed-in browser may.
    SignedIn,
    /// It widens, within the sandbox and the shared folders.
    FreshProof,
    /// It reaches beyond them, or shows a secret.
    Machine,
}

impl Level {
    /// To give a client more under this profile.
    pub fn to_grant(profile: Profile) -> Self {
        match profile {
            Profile::Observe | Profile::Operate | Profile::Develop => Self::FreshProof,
            Profile::Autonomous => Self::Machine,
        }
    }

    /// An address opens the machine itself, or its local network.
    pub fn to_connect(rule: &HostRule) -> Self {
        match rule {
            HostRule::Address(_) => Self::Machine,
            HostRule::Registries | HostRule::Name { .. } => Self::FreshProof,
        }
    }

    /// Git reaches it from outside the sandbox. A folder counts only if it is the owner's own remote.
    pub fn to_use_remote(url: &RemoteUrl) -> Self {
        if url.host().is_some_and(|host| is_nearby(&host)) {
            Self::Machine
        } else {
            Self::FreshProof
        }
    }

    /// To let a command run with these rights from now on.
    pub fn to_allow(rights: Rights, owner: &Owner) -> Self {
        let Rights {
            network,
            unconfined,
            read_only: _,
        } = rights;
        let is_sandboxed = Confinement::of(&owner.app.policy.current().config).sandboxed;
        if is_sandboxed && !network && !unconfined {
            Self::FreshProof
        } else {
            Self::Machine
        }
    }
}

/// The level that an action needs, and its caller lacks.
#[derive(Debug, thiserror::Error)]
#[error("{}", match .0 {
    Level::SignedIn => "Sign in first.",
    Level::FreshProof => "Confirm with a passkey or the passphrase that it is you.",
    Level::Machine => "This can be done only on the machine itself: run `edgeward panel` there.",
})]
pub struct Needs(pub Level);
