//! Giving the desktop to one client, and taking it back.

use std::time::Duration;

use anyhow::bail;
use edgeward_common::finding::{Code, Finding};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, usage};
use crate::{
    access::{
        oauth::Grant,
        permit::{DesktopRights, Profile},
    },
    platform::desktop::Desktop,
};

/// A display that hangs must not take `status` with it.
const CHECK_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "DesktopHolder")]
pub struct Holder {
    pub grant: String,
    pub client: String,
    #[serde(flatten)]
    pub rights: DesktopRights,
}

impl Holder {
    pub fn among(grants: &[Grant]) -> Option<Self> {
        let grant = grants.iter().find(|grant| grant.desktop.any())?;
        Some(Self {
            grant: grant.id.clone(),
            client: grant.name.clone(),
            rights: grant.desktop,
        })
    }

    /// Blocks.
    pub fn findings(&self) -> Vec<Finding> {
        let can = match (self.rights.screenshots, self.rights.control) {
            (true, true) => "see your screen, and use your mouse and keyboard",
            (true, false) => "see your screen",
            _ => "use your mouse and keyboard",
        };
        let given = Finding::new(
            Code::DesktopGiven,
            format!("{} ({}) can {can}.", self.client, self.grant),
            "Take that back with `edgeward desktop take`.",
        );
        let blocked = obstacle(self.rights).map(|why| {
            Finding::new(
                Code::DesktopUnavailable,
                "The desktop tool can't work. All else does.",
                why,
            )
        });
        [given].into_iter().chain(blocked).collect()
    }
}

fn obstacle(rights: DesktopRights) -> Option<String> {
    let (sender, answer) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let checked = Desktop::open().and_then(|desktop| {
            rights
                .screenshots
                .then(|| desktop.check_screenshots())
                .transpose()?;
            rights.control.then(|| desktop.check_control()).transpose()
        });
        sender
            .send(checked.err().map(|error| format!("{error:#}")))
            .ok()
    });
    (answer.recv_timeout(CHECK_TIME))
        .unwrap_or_else(|_| Some("The display does not answer.".to_owned()))
}

#[derive(Serialize, Deserialize, TS)]
pub struct DesktopState {
    pub holder: Option<Holder>,
    pub findings: Vec<Finding>,
}

fn state(owner: &Owner) -> anyhow::Result<DesktopState> {
    let holder = Holder::among(&owner.app.authority.grants()?);
    Ok(DesktopState {
        findings: holder.iter().flat_map(Holder::findings).collect(),
        holder,
    })
}

#[derive(Serialize, Deserialize)]
pub struct ShowDesktop {}

impl Action for ShowDesktop {
    const NAME: &'static str = "desktop.show";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = DesktopState;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<DesktopState> {
        state(owner)
    }
}

/// Whoever had it before loses it.
#[derive(Serialize, Deserialize)]
pub struct GiveDesktop {
    /// A grant's id, or a name that only one has.
    pub client: String,
    #[serde(flatten)]
    pub rights: DesktopRights,
}

impl Action for GiveDesktop {
    const NAME: &'static str = "desktop.give";
    type Output = DesktopState;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        let rights = [
            (self.rights.screenshots, " screenshots"),
            (self.rights.control, " control"),
        ];
        let given = rights
            .into_iter()
            .filter_map(|(is_given, right)| is_given.then_some(right));
        Some(format!("{}:{}", self.client, given.collect::<String>()))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<DesktopState> {
        if !self.rights.any() {
            return Err(usage("give --screenshots, --control or both"));
        }
        let (client, mut grants) = (&self.client, owner.app.authority.grants()?);
        // A client can choose its own name, so an id outranks any name.
        let is_id = grants.iter().any(|grant| grant.id == *client);
        grants.retain(|grant| {
            grant.is_live()
                && if is_id {
                    grant.id == *client
                } else {
                    grant.name.eq_ignore_ascii_case(client)
                }
        });
        let grant = match &grants[..] {
            [only] => only,
            [] => {
                bail!("no client has the id or name {client}; `edgeward clients list` shows them")
            }
            several => {
                let ids: Vec<&str> = several.iter().map(|grant| grant.id.as_str()).collect();
                bail!(
                    "several clients are named {client}; give one id: {}",
                    ids.join(", ")
                )
            }
        };
        if self.rights.control && grant.profile == Profile::Observe {
            bail!(
                "{client} may only observe; first run `edgeward clients profile {} operate`",
                grant.id
            );
        }
        owner
            .app
            .authority
            .give_desktop(Some((grant, self.rights)))?;
        state(owner)
    }
}

#[derive(Serialize, Deserialize)]
pub struct TakeDesktop {}

impl Action for TakeDesktop {
    const NAME: &'static str = "desktop.take";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = DesktopState;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some("taken back".to_owned())
    }

    fn is_brake(&self) -> bool {
        true
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<DesktopState> {
        owner.app.authority.give_desktop(None)?;
        state(owner)
    }
}
