//! The providers: adding and removing them, choosing their tools, and accepting their changes.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use toml_edit::Array;
use ts_rs::TS;

use super::{Action, Level, Owner, usage};
use crate::{
    audit::{Entry, Kind},
    config::{
        file,
        providers::{Choice, ProviderName, SavedProvider, Source},
    },
    providers::{MAX_PROVIDERS, Provider, Secrets, view::Details},
};

fn named(owner: &Owner, name: &str) -> anyhow::Result<Arc<Provider>> {
    let found = owner.app.providers.get(&name.to_ascii_lowercase());
    found.with_context(|| {
        format!("there is no provider {name}; `edgeward providers list` shows them")
    })
}

#[derive(Serialize, Deserialize, TS)]
pub struct ProviderList {
    pub providers: Vec<Details>,
    /// Names that `config.toml` no longer has, and whose secrets are still kept.
    #[serde(default)]
    pub left_over: Vec<String>,
}

fn list(owner: &Owner) -> anyhow::Result<ProviderList> {
    let all = owner.app.providers.all();
    Ok(ProviderList {
        providers: all.iter().map(|provider| provider.details()).collect(),
        left_over: owner.app.providers.left_over()?,
    })
}

#[derive(Serialize, Deserialize)]
pub struct ListProviders {
    /// Asks each provider first, which takes up to three seconds.
    #[serde(default)]
    pub fresh: bool,
}

impl Action for ListProviders {
    const NAME: &'static str = "providers.list";
    type Output = ProviderList;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<ProviderList> {
        if self.fresh {
            owner.app.providers.check().await;
        }
        list(owner)
    }
}

/// Connects once and pins what it finds. A provider that does not answer is not added.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddProvider {
    pub name: String,
    /// The program and its arguments, unless there is a `url`.
    pub command: Vec<String>,
    pub cwd: Option<PathBuf>,
    pub url: Option<String>,
    pub secrets: Secrets,
    /// None allows all.
    pub allow: Option<Vec<String>>,
    pub read_only: Vec<String>,
}

impl Action for AddProvider {
    const NAME: &'static str = "providers.add";
    type Output = Details;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(mut self, owner: &Owner) -> anyhow::Result<Details> {
        let providers = &owner.app.providers;
        let name = ProviderName::try_from(self.name.to_ascii_lowercase()).map_err(usage)?;
        let mut source = Source::new(self.command, self.cwd, self.url).map_err(usage)?;
        self.secrets.lift_from(&mut source);
        has_room(owner, &name)?;
        let tried = async {
            let definitions = providers.try_out(&name, &source, &self.secrets).await?;
            let offered: Vec<&str> = definitions.keys().map(String::as_str).collect();
            let known = |typed: &[String]| own_names(&name, typed, &offered);
            let choice = Choice {
                allow: self.allow.as_deref().map(known).transpose()?,
                read_only: known(&self.read_only)?,
            };
            anyhow::Ok((definitions, choice))
        };
        let tried = tried.await.inspect_err(|_| {
            // Its trial made it a folder.
            if has_room(owner, &name).is_ok() {
                providers.remove_folder(&name);
            }
        });
        let (definitions, choice) = tried.with_context(|| format!("{name} was not added"))?;
        let table = file::table_of(&SavedProvider { source, choice })?;
        owner.app.policy.edit(|document| {
            // Again, now that no other edit can come between.
            has_room(owner, &name)?;
            providers.remember(&name, &self.secrets, &definitions)?;
            file::set(document, &format!("providers.{name}"), Some(table.into()))
        })?;
        let added = named(owner, name.as_str())?;
        Ok(with_flags_audited(owner, added.details()))
    }
}

fn has_room(owner: &Owner, name: &ProviderName) -> anyhow::Result<()> {
    let saved = &owner.app.policy.current().config.providers;
    ensure!(
        !saved.contains_key(name),
        "there already is a provider {name}; pick another name, or run `edgeward providers remove {name}` first"
    );
    ensure!(
        saved.len() < MAX_PROVIDERS,
        "{MAX_PROVIDERS} providers are the limit; remove one first"
    );
    Ok(())
}

/// Takes a tool by the provider's name for it, with or without `PROVIDER__`.
fn own_names(
    provider: &ProviderName,
    typed: &[String],
    known: &[&str],
) -> anyhow::Result<Vec<String>> {
    let own_name = |typed: &str| {
        let bare = typed
            .strip_prefix(&format!("{provider}__"))
            .unwrap_or(typed);
        let found = [typed, bare].into_iter().find(|name| known.contains(name));
        found.map(str::to_owned).ok_or_else(|| {
            usage(format!(
                "{provider} has no tool `{typed}`; it has {}",
                known.join(", ")
            ))
        })
    };
    typed
        .iter()
        .map(|typed| typed.trim())
        .filter(|typed| !typed.is_empty())
        .map(own_name)
        .collect()
}

fn with_flags_audited(owner: &Owner, details: Details) -> Details {
    for tool in details.tools.iter().filter(|tool| tool.flagged) {
        let entry = Entry::new(Kind::Owner, "owner", "providers.pin", &tool.name);
        owner.app.audit.record(Entry {
            flagged: true,
            ..entry
        });
    }
    details
}

/// Its secrets and pinned definitions go with it, also if it has left `config.toml` already.
#[derive(Serialize, Deserialize)]
pub struct RemoveProvider {
    pub name: String,
}

impl Action for RemoveProvider {
    const NAME: &'static str = "providers.remove";
    type Output = ProviderList;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<ProviderList> {
        let (providers, policy) = (&owner.app.providers, &owner.app.policy);
        let typed = self.name.to_ascii_lowercase();
        if providers.left_over()?.contains(&typed) {
            providers.forget(&ProviderName::try_from(typed).map_err(usage)?)?;
            return list(owner);
        }
        let name = &named(owner, &self.name)?.name;
        let key = format!("providers.{name}");
        policy.edit(|document| file::set(document, &key, None))?;
        providers.forget(name)?;
        list(owner)
    }
}

/// Shows one provider. Each list that is given first replaces the saved one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderTools {
    pub name: String,
    pub allow: Option<Vec<String>>,
    pub allow_all: bool,
    pub read_only: Option<Vec<String>>,
}

impl Action for ProviderTools {
    const NAME: &'static str = "providers.tools";
    type Output = Details;

    fn level(&self, _: &Owner) -> Level {
        match self {
            Self {
                name: _,
                allow: None,
                allow_all: false,
                read_only: None,
            } => Level::SignedIn,
            _ => Level::Machine,
        }
    }

    fn change(&self) -> Option<String> {
        let listed = |label, tools: &Option<Vec<String>>| {
            Some(format!("; {label}: {}", tools.as_ref()?.join(", ")))
        };
        let all = self.allow_all.then(|| "; allow all".to_owned());
        let changes = [
            all,
            listed("allow", &self.allow),
            listed("read-only", &self.read_only),
        ];
        let changes: String = changes.into_iter().flatten().collect();
        (!changes.is_empty()).then(|| format!("{}{changes}", self.name))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Details> {
        let provider = named(owner, &self.name)?;
        if self.change().is_none() {
            provider.check().await;
            return Ok(provider.details());
        }
        let (name, details) = (&provider.name, provider.details());
        let known: Vec<&str> = details
            .tools
            .iter()
            .map(|tool| tool.tool.as_str())
            .collect();
        owner.app.policy.edit(|document| {
            if self.allow_all {
                file::set(document, &format!("providers.{name}.allow"), None)?;
            }
            for (key, typed) in [("allow", &self.allow), ("read_only", &self.read_only)] {
                if let Some(typed) = typed {
                    let tools = Array::from_iter(own_names(name, typed, &known)?);
                    let key = format!("providers.{name}.{key}");
                    file::set(document, &key, Some(tools.into()))?;
                }
            }
            Ok(())
        })?;
        Ok(named(owner, &self.name)?.details())
    }
}

/// Pins the differences that came with `digest`.
#[derive(Serialize, Deserialize)]
pub struct AcceptProvider {
    pub name: String,
    pub digest: String,
}

impl Action for AcceptProvider {
    const NAME: &'static str = "providers.accept";
    type Output = Details;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Details> {
        let provider = named(owner, &self.name)?;
        provider.accept(&self.digest)?;
        Ok(with_flags_audited(owner, provider.details()))
    }
}

/// Sets those given, removes those given as empty, and restarts the provider.
#[derive(Serialize, Deserialize)]
pub struct SetProviderSecrets {
    pub name: String,
    pub secrets: Secrets,
}

impl Action for SetProviderSecrets {
    const NAME: &'static str = "providers.secrets";
    type Output = Details;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        let names = self.secrets.names().join(", ");
        Some(format!("{}: {names}", self.name))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Details> {
        let provider = named(owner, &self.name)?;
        let providers = &owner.app.providers;
        let mut secrets = providers.secrets(&provider.name)?;
        secrets.update(self.secrets);
        secrets.check_fit(&provider.source).map_err(usage)?;
        providers.set_secrets(&provider.name, &secrets)?;
        Ok(named(owner, &self.name)?.details())
    }
}
