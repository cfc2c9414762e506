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
    providers::{
        LoginOptions, MAX_PROVIDERS, Preset, Provider, Secrets,
        view::{Details, SignIn},
    },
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

/// Connects once and pins what it finds. A provider that does not answer is not added; one that
/// wants a sign-in is, and its tools are pinned after that.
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
    pub deny_arguments: Vec<String>,
}

impl AddProvider {
    /// Takes the preset's command, and its tools unless others are named.
    pub fn use_preset(&mut self, preset: Preset) -> anyhow::Result<()> {
        let (command, choice) = preset.provider().map_err(anyhow::Error::msg)?;
        (self.command, self.deny_arguments) = (command, choice.deny_arguments);
        self.allow = self.allow.take().or(choice.allow);
        Ok(())
    }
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
            let offered = definitions.iter().flat_map(|all| all.keys());
            let offered: Vec<&str> = offered.map(String::as_str).collect();
            let known = |typed: &[String]| match definitions {
                Some(_) => own_names(&name, typed, &offered),
                None => Ok(typed.to_vec()),
            };
            let choice = Choice {
                allow: self.allow.as_deref().map(known).transpose()?,
                read_only: known(&self.read_only)?,
                deny_arguments: self.deny_arguments.clone(),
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
        let (wants_sign_in, definitions) = (definitions.is_none(), definitions.unwrap_or_default());
        let table = file::table_of(&SavedProvider { source, choice })?;
        owner.app.policy.edit(|document| {
            // Again, now that no other edit can come between.
            has_room(owner, &name)?;
            providers.remember(&name, &self.secrets, &definitions)?;
            file::set(document, &format!("providers.{name}"), Some(table.into()))
        })?;
        let added = named(owner, name.as_str())?;
        let mut details = added.details();
        if wants_sign_in {
            details.summary.sign_in = Some(SignIn::Needed);
        }
        Ok(with_flags_audited(owner, details))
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

/// Starts a sign-in by OAuth. It ends when the server sends the browser back to the gate.
#[derive(Serialize, Deserialize)]
pub struct LogIn {
    pub name: String,
    /// The browser is on another device, and comes back to the public origin.
    #[serde(default)]
    pub from_afar: bool,
    #[serde(default)]
    pub options: LoginOptions,
}

#[derive(Serialize, Deserialize, TS)]
pub struct LoginPage {
    pub url: String,
}

impl Action for LogIn {
    const NAME: &'static str = "providers.login";
    type Output = LoginPage;

    /// An owner who is away can renew a sign-in as it was, but not make a new kind.
    fn level(&self, owner: &Owner) -> Level {
        let LoginOptions {
            client_id,
            client_secret: _,
            scopes,
        } = &self.options;
        let is_renewal = named(owner, &self.name).is_ok_and(|found| found.has_signed_in());
        if is_renewal && client_id.is_none() && scopes.is_empty() {
            Level::FreshProof
        } else {
            Level::Machine
        }
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<LoginPage> {
        let (provider, live) = (named(owner, &self.name)?, owner.live()?);
        let origin = if self.from_afar {
            live.edges.origin_for_owner()
        } else {
            live.contact.gate.clone()
        };
        let page = (owner.app.providers).start_login(&provider, &origin, self.options);
        Ok(LoginPage {
            url: page.await?.into(),
        })
    }
}

/// Gives the provider once its sign-in has succeeded, and None while that is under way.
#[derive(Serialize, Deserialize)]
pub struct AwaitLogin {
    pub name: String,
    /// The address that the browser was sent to, if it could not reach the gate.
    pub landed: Option<url::Url>,
}

impl Action for AwaitLogin {
    const NAME: &'static str = "providers.await_login";
    type Output = Option<Details>;

    /// `landed` works only with the secret that `providers.login` gave out.
    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        self.landed.as_ref().map(|_| self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Option<Details>> {
        let providers = &owner.app.providers;
        if let Some(landed) = self.landed
            && providers.finish_login(landed).await.is_none()
        {
            return Err(usage(
                "that is not the address of this sign-in's answer; copy all of it",
            ));
        }
        let is_done = providers.has_logged_in(&named(owner, &self.name)?.name)?;
        let provider = named(owner, &self.name)?;
        Ok(is_done.then(|| provider.details()))
    }
}

/// Deletes a provider's OAuth tokens.
#[derive(Serialize, Deserialize)]
pub struct LogOut {
    pub name: String,
}

impl Action for LogOut {
    const NAME: &'static str = "providers.logout";
    type Output = Details;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Details> {
        (owner.app.providers).log_out(&named(owner, &self.name)?.name)?;
        Ok(named(owner, &self.name)?.details())
    }
}
