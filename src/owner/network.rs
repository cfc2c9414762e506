//! Where confined commands may connect, fetch and push, and the ports of their servers.

use anyhow::ensure;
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
};

#[derive(Serialize, Deserialize, TS)]
pub struct Network {
    pub hosts: Vec<String>,
    pub fetch: Vec<String>,
    pub push: Vec<String>,
}

fn network(owner: &Owner) -> Network {
    fn texts(rules: &[impl ToString]) -> Vec<String> {
        rules.iter().map(ToString::to_string).collect()
    }
    let config = &owner.app.policy.current().config.network;
    Network {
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

    /// An address opens the machine itself, or its local network.
    fn level(&self, _: &Owner) -> Level {
        let Rule { kind, rule } = &self.0;
        match kind {
            Kind::Host => match rule.trim().parse() {
                Ok(HostRule::Address(_)) => Level::Machine,
                Ok(HostRule::Registries | HostRule::Name { .. }) | Err(_) => Level::FreshProof,
            },
            Kind::Fetch | Kind::Push => Level::FreshProof,
        }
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
