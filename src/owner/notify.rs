//! Where the owner's notices go.

use anyhow::{Context, ensure};
use edgeward_common::finding::{Code, Finding};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, QrLink, usage};
use crate::notices::{
    self, Message,
    targets::{self, Address, Delivery, Kind, Target},
};

const MAX_TARGETS: usize = 10;

#[derive(Serialize, Deserialize, TS)]
pub struct Targets {
    pub targets: Vec<ShownTarget>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct ShownTarget {
    pub id: String,
    pub kind: Kind,
    /// Its server, without the secret part of the URL.
    pub shown: String,
    pub last: Option<Delivery>,
}

impl From<Target> for ShownTarget {
    fn from(target: Target) -> Self {
        Self {
            shown: target.address.redacted(),
            id: target.id,
            kind: target.kind,
            last: target.last,
        }
    }
}

fn list(owner: &Owner) -> anyhow::Result<Targets> {
    let targets = targets::list(&owner.app.store)?.into_iter();
    let targets = targets.map(ShownTarget::from).collect();
    Ok(Targets { targets })
}

/// For `status`: an alarm that goes nowhere can't say so itself.
pub(super) fn findings(owner: &Owner) -> Vec<Finding> {
    let finding = |Target {
                       id, address, last, ..
                   }| {
        let (server, why) = (address.redacted(), last?.error?);
        Some(Finding::new(
            Code::NoticeUndelivered,
            format!("The last notification to {server} did not arrive: {why}."),
            format!(
                "Try it with `edgeward notify test {id}`. If its URL is dead, remove it and add a new one."
            ),
        ))
    };
    let all = targets::list(&owner.app.store).unwrap_or_default();
    all.into_iter().filter_map(finding).collect()
}

fn find(owner: &Owner, id: &str) -> anyhow::Result<Target> {
    let mut all = targets::list(&owner.app.store)?.into_iter();
    all.find(|target| target.id == id)
        .context("nothing has that id; `edgeward notify list` shows the ids")
}

#[derive(Serialize, Deserialize)]
pub struct ListTargets {}

impl Action for ListTargets {
    const NAME: &'static str = "notify.list";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Targets;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Targets> {
        list(owner)
    }
}

#[derive(Serialize, Deserialize, TS)]
pub struct Subscription {
    pub id: String,
    /// For the ntfy app. The other kinds have none.
    pub link: Option<QrLink>,
}

fn subscription(target: Target) -> anyhow::Result<Subscription> {
    let link = (target.kind == Kind::Ntfy).then(|| QrLink::new(target.address.topic()));
    Ok(Subscription {
        id: target.id,
        link: link.transpose()?,
    })
}

#[derive(Serialize, Deserialize)]
pub struct AddTarget {
    pub kind: Kind,
    /// None, for ntfy, makes a random topic.
    pub url: Option<String>,
}

impl AddTarget {
    fn address(&self) -> Result<Address, &'static str> {
        Address::parse(self.kind, self.url.as_deref().unwrap_or_default())
    }
}

impl Action for AddTarget {
    const NAME: &'static str = "notify.add";
    type Output = Subscription;

    /// One nearby would have edgeward call into the machine or its local network.
    fn level(&self, _: &Owner) -> Level {
        match self.address() {
            Ok(address) if address.is_nearby() => Level::Machine,
            Ok(_) | Err(_) => Level::FreshProof,
        }
    }

    fn change(&self) -> Option<String> {
        let server = self.address().map(|address| address.redacted());
        Some(format!("{} {}", self.kind, server.unwrap_or_default()))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Subscription> {
        let address = self.address().map_err(usage)?;
        ensure!(
            list(owner)?.targets.len() < MAX_TARGETS,
            "notifications go to {MAX_TARGETS} places already, which is the limit; remove one first"
        );
        subscription(find(
            owner,
            &targets::add(&owner.app.store, self.kind, &address)?,
        )?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ShowLink {
    pub id: String,
}

impl Action for ShowLink {
    const NAME: &'static str = "notify.link";
    type Output = Subscription;

    fn level(&self, _: &Owner) -> Level {
        Level::FreshProof
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Subscription> {
        subscription(find(owner, &self.id)?)
    }
}

/// One that is gone already is no fault.
#[derive(Serialize, Deserialize)]
pub struct RemoveTarget {
    pub id: String,
}

impl Action for RemoveTarget {
    const NAME: &'static str = "notify.remove";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Targets;

    /// It silences the alarms.
    fn level(&self, _: &Owner) -> Level {
        Level::FreshProof
    }

    fn change(&self) -> Option<String> {
        Some(self.id.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Targets> {
        targets::remove(&owner.app.store, &self.id)?;
        list(owner)
    }
}

/// Sends at once. Each target's `last` then says how it went.
#[derive(Serialize, Deserialize)]
pub struct SendTest {
    /// None for all.
    pub id: Option<String>,
}

impl Action for SendTest {
    const NAME: &'static str = "notify.test";
    type Output = Targets;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Targets> {
        let (app, edges) = (&owner.app, owner.live.as_ref().map(|live| &live.edges));
        let chosen = match &self.id {
            Some(id) => vec![find(owner, id)?],
            None => targets::list(&app.store)?,
        };
        ensure!(
            !chosen.is_empty(),
            "notifications go nowhere yet; set them up with `edgeward notify add ntfy`"
        );
        let message = Message::test(&notices::moment(app, edges).await);
        let test = async |mut target: Target| {
            target.last = Some(notices::send(&app.store, &target, Some(&message)).await.0);
            ShownTarget::from(target)
        };
        let targets = futures::future::join_all(chosen.into_iter().map(test)).await;
        Ok(Targets { targets })
    }
}
