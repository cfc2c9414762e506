//! Where confined commands may connect, fetch and push, and the ports of their servers.

use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use toml_edit::{Array, DocumentMut};
use ts_rs::TS;

use super::{Action, Level, Owner, usage};
use crate::{
    access::reach::Reach,
    config::{
        file,
        network::{HostRule, PushRule, RemoteUrl},
    },
    exec::Ports,
};

#[derive(Serialize, Deserialize, TS)]
pub struct Network {
    pub hosts: Vec<String>,
    pub fetch: Vec<String>,
    pub push: Vec<String>,
    pub ports: Vec<ServerPort>,
}

/// One on which a client's server listens, on that client's own loopback.
#[derive(Serialize, Deserialize, TS)]
pub struct ServerPort {
    pub grant: String,
    pub client: String,
    pub port: u16,
    /// The port of the machine's loopback that leads to it.
    pub opened: Option<u16>,
}

fn network(owner: &Owner) -> Network {
    fn texts(rules: &[impl ToString]) -> Vec<String> {
        rules.iter().map(ToString::to_string).collect()
    }
    let config = &owner.app.policy.current().config.network;
    let mut ports = Vec::new();
    for loopback in owner.app.network.loopbacks() {
        ports.extend(
            (loopback.servers().into_iter()).map(|(port, opened)| ServerPort {
                grant: loopback.grant.clone(),
                client: loopback.client.clone(),
                port,
                opened,
            }),
        );
    }
    ports.sort_by_key(|server| (server.port, server.grant.clone()));
    Network {
        ports,
        hosts: texts(&config.hosts),
        fetch: texts(&config.fetch),
        push: texts(&config.push),
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListNetwork {}

impl Action for ListNetwork {
    const NAME: &'static str = "network.list";
    type Output = Network;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Network> {
        Ok(network(owner))
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    #[default]
    Host,
    Fetch,
    Push,
}

impl Kind {
    fn list(self) -> &'static str {
        match self {
            Self::Host => "hosts",
            Self::Fetch => "fetch",
            Self::Push => "push",
        }
    }

    fn spelling(self, rule: &str) -> Result<String, &'static str> {
        Ok(match self {
            Self::Host => rule.parse::<HostRule>()?.to_string(),
            Self::Fetch => rule.parse::<RemoteUrl>()?.to_string(),
            Self::Push => rule.parse::<PushRule>()?.to_string(),
        })
    }
}

/// One entry of a list in `[network]`.
#[derive(Serialize, Deserialize)]
pub struct Rule {
    #[serde(default)]
    pub kind: Kind,
    pub rule: String,
}

impl Rule {
    /// What "always" adds for a request. None if it must ask each time.
    pub(super) fn all_for(reach: &Reach) -> Option<Vec<Self>> {
        let (kind, rules) = match reach {
            Reach::Host { rule, .. } => (Kind::Host, vec![rule.to_string()]),
            Reach::Fetch { protected, .. } if !protected.is_empty() => return None,
            Reach::Fetch { url, .. } => (Kind::Fetch, vec![url.to_string()]),
            Reach::Push(push) => {
                let rules = push.rules()?;
                (Kind::Push, rules.iter().map(ToString::to_string).collect())
            }
        };
        Some(rules.into_iter().map(|rule| Self { kind, rule }).collect())
    }

    /// As it is saved, and so without the credentials that a URL may hold.
    fn subject(&self) -> String {
        let spelt = self.kind.spelling(&self.rule);
        format!("{}: {}", self.kind.list(), spelt.as_deref().unwrap_or("?"))
    }

    /// Gives `change` the list, this rule as it is saved, and where the list has it.
    fn edit(
        &self,
        owner: &Owner,
        change: impl FnOnce(&mut Array, &str, Vec<usize>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (kind, name) = (self.kind, self.kind.list());
        let rule = kind.spelling(self.rule.trim()).map_err(usage)?;
        let edit = |document: &mut DocumentMut| {
            let saved = document.get("network");
            let saved = saved.and_then(|network| network.get(name)?.as_array());
            let mut list = saved.cloned().unwrap_or_default();
            let is_same = |at: &usize| {
                let text = list.get(*at).and_then(|entry| entry.as_str());
                text.is_some_and(|text| kind.spelling(text).as_ref() == Ok(&rule))
            };
            let places = (0..list.len()).filter(is_same).collect();
            change(&mut list, &rule, places)?;
            file::set(document, &format!("network.{name}"), Some(list.into()))
        };
        owner.app.policy.edit(edit).map(drop)
    }

    pub(super) fn add(&self, owner: &Owner) -> anyhow::Result<()> {
        self.edit(owner, |list, rule, places| {
            if places.is_empty() {
                file::push(list, rule);
            }
            Ok(())
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct AllowNetwork(pub Rule);

impl Action for AllowNetwork {
    const NAME: &'static str = "network.allow";
    type Output = Network;

    /// A rule that can't be read is refused by `run`.
    fn level(&self, _: &Owner) -> Level {
        let rule = self.0.rule.trim();
        let level = match self.0.kind {
            Kind::Host => rule.parse().ok().as_ref().map(Level::to_connect),
            Kind::Fetch => rule.parse().ok().as_ref().map(Level::to_use_remote),
            Kind::Push => {
                let remote = rule.parse::<PushRule>().ok().and_then(|rule| rule.remote);
                remote.as_ref().map(Level::to_use_remote)
            }
        };
        level.unwrap_or(Level::FreshProof)
    }

    fn change(&self) -> Option<String> {
        Some(self.0.subject())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Network> {
        self.0.add(owner)?;
        Ok(network(owner))
    }
}

#[derive(Serialize, Deserialize)]
pub struct RemoveNetwork(pub Rule);

impl Action for RemoveNetwork {
    const NAME: &'static str = "network.remove";
    type Output = Network;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.0.subject())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Network> {
        self.0.edit(owner, |list, rule, places| {
            ensure!(
                !places.is_empty(),
                "`{rule}` is not on the list; `edgeward network list` shows it"
            );
            (places.into_iter().rev()).for_each(|at| file::remove(list, at));
            Ok(())
        })?;
        Ok(network(owner))
    }
}

/// `client` is a grant's id or name, and is needed only if several have a server on that port.
fn loopback_with(owner: &Owner, port: u16, client: Option<&str>) -> anyhow::Result<Arc<Ports>> {
    let mut loopbacks = owner.app.network.loopbacks();
    loopbacks.retain(|one| {
        client.is_none_or(|client| one.grant == client || one.client == client)
            && one.servers().contains_key(&port)
    });
    ensure!(
        loopbacks.len() < 2,
        "several clients have a server on port {port}; name one with --client. `edgeward network list` shows them"
    );
    loopbacks.pop().with_context(|| {
        format!(
            "no client's server listens on port {port}; `edgeward network list` shows those that do"
        )
    })
}

#[derive(Serialize, Deserialize)]
pub struct OpenPort {
    pub grant: Option<String>,
    pub port: u16,
    /// The machine's port, if it is to be another. 0 picks a free one.
    pub at: Option<u16>,
}

impl Action for OpenPort {
    const NAME: &'static str = "network.open";
    type Output = Network;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.port.to_string())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Network> {
        let loopback = loopback_with(owner, self.port, self.grant.as_deref())?;
        let at = self.at.unwrap_or(self.port);
        loopback.open(self.port, at).await.map_err(|error| {
            anyhow::anyhow!(
                "port {at} of this machine can't be used ({error}); choose another with --at"
            )
        })?;
        Ok(network(owner))
    }
}

#[derive(Serialize, Deserialize)]
pub struct ClosePort {
    pub grant: Option<String>,
    pub port: u16,
}

impl Action for ClosePort {
    const NAME: &'static str = "network.close";
    type Output = Network;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.port.to_string())
    }

    fn is_brake(&self) -> bool {
        true
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Network> {
        let loopback = loopback_with(owner, self.port, self.grant.as_deref())?;
        ensure!(loopback.close(self.port), "port {} is not open", self.port);
        Ok(network(owner))
    }
}
