//! Showing and setting single values of `config.toml`.

pub mod widening;

use std::path::PathBuf;

use anyhow::Context;
use edgeward_common::keychain;
use edgeward_ingress::EdgeReport;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use toml_edit::{Array, DocumentMut, Item, Value};

use self::widening::remove_from_config;
use super::{Action, Level, Owner, usage};
use crate::{
    config::{
        Config, file, saved_form,
        variables::{Source, Variable},
    },
    install::sealing,
    store::Unwritable,
};

/// Keys that hold a list, which is typed with commas.
const LISTS: [&str; 4] = [
    "gate.callbacks",
    "operations.services",
    "probe.resolvers",
    "files.unprotect",
];
/// The one variable that a running instance follows.
const LIVE_VARIABLE: Variable = Variable::McpRequestTimeoutMs;

#[derive(Serialize, Deserialize)]
pub struct ShowConfig {}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub file: PathBuf,
    pub env_file: Option<PathBuf>,
    pub edge: EdgeReport,
    #[serde(default)]
    pub added_edges: Vec<EdgeReport>,
    pub settings: Vec<Setting>,
    pub saved: Config,
    /// Why the file on disk is not the one in force.
    pub fault: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Setting {
    pub name: String,
    pub key: Option<String>,
    pub value: String,
    pub source: Source,
    /// The running instance started with another value.
    pub needs_restart: bool,
}

fn setting(owner: &Owner, config: &Config, variable: Variable) -> Setting {
    let settings = &owner.app.settings;
    let [now, at_start] = [config, &settings.start_config]
        .map(|config| settings.overrides.or_saved(variable, config));
    let needs_restart = owner.live.is_some() && variable != LIVE_VARIABLE && now != at_start;
    let (value, source) = now.unwrap_or((variable.shown_default().to_owned(), Source::Default));
    Setting {
        name: variable.name().to_owned(),
        key: variable.key().map(str::to_owned),
        value,
        source,
        needs_restart,
    }
}

impl Action for ShowConfig {
    const NAME: &'static str = "config.show";
    type Output = Shown;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Shown> {
        let (settings, policy) = (&owner.app.settings, owner.app.policy.current());
        let mut edges = super::edge::all_in_force(owner);
        Ok(Shown {
            file: settings.config_file.path.clone(),
            env_file: settings.env_file.clone(),
            edge: edges.remove(0),
            added_edges: edges,
            settings: Variable::iter()
                .map(|variable| setting(owner, &policy.config, variable))
                .collect(),
            saved: policy.config.clone(),
            fault: owner.app.policy.fault(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetConfig {
    /// A dotted key, or the name of its variable.
    pub key: String,
    /// None removes it.
    pub value: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    pub key: String,
    /// What now holds, if the key is a variable's.
    pub in_force: Option<Setting>,
}

impl SetConfig {
    fn variable(&self) -> Option<Variable> {
        Variable::iter().find(|variable| {
            variable.name().eq_ignore_ascii_case(&self.key) || variable.key() == Some(&self.key)
        })
    }
}

impl Action for SetConfig {
    const NAME: &'static str = "config.set";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Saved;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        // Other keys may be a provider's, whose values can hold a secret.
        let is_plain = self.variable().is_some() || LISTS.contains(&self.key.as_str());
        Some(match &self.value {
            None => format!("{} (removed)", self.key),
            Some(value) if is_plain => format!("{} = {value}", self.key),
            Some(_) => self.key.clone(),
        })
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Saved> {
        let variable = self.variable();
        let key = match variable {
            Some(Variable::PublicOrigin) => {
                return Err(usage(
                    "save an origin with `edgeward edge save --origin URL`",
                ));
            }
            Some(variable) => variable
                .key()
                .ok_or_else(|| usage("save a folder with `edgeward folders add DIR`"))?,
            None => self.key.as_str(),
        };
        let value = self.value.as_deref().map(|text| {
            let checked = variable.and_then(|variable| saved_form(variable, text.trim()));
            checked
                .unwrap_or_else(|| Ok(typed(key, text)))
                .map_err(|fault| usage(format!("{key} can't be `{text}`: {fault}")))
        });
        let value = value.transpose()?.map(Item::Value);
        let is_removal = value
            .as_ref()
            .is_none_or(|value| value.as_array().is_some_and(Array::is_empty));
        let change = |document: &mut DocumentMut| {
            let is_saved = key
                .split('.')
                .try_fold(document.as_item(), |item, name| item.get(name))
                .is_some();
            anyhow::ensure!(
                value.is_some() || is_saved || variable.is_some(),
                "config.toml has no `{key}`; `edgeward config show` lists the keys"
            );
            // A version from before the keychain would refuse even the empty table.
            let is_last = key == "secrets.store" && value.is_none();
            file::set(document, if is_last { "secrets" } else { key }, value)
        };
        let moves_secrets = key.split('.').next() == Some("secrets");
        if moves_secrets
            && self
                .value
                .as_ref()
                .is_some_and(|store| store.contains("keychain"))
        {
            let key = keychain::Key::for_sealing(&owner.app.settings.places.state_dir);
            key.context("nothing was changed")?;
        }
        let edited = if is_removal {
            remove_from_config(owner, change)
        } else {
            owner.app.policy.edit(change)
        };
        let policy = edited.map_err(|error| {
            if error.is::<Unwritable>() {
                error
            } else {
                usage(format!("{error:#}"))
            }
        })?;
        if moves_secrets {
            let moved = sealing::settle(&owner.app);
            moved.context(
                "the setting is saved, but the secrets stay where they are until this is fixed",
            )?;
        }
        Ok(Saved {
            key: key.to_owned(),
            in_force: variable.map(|variable| setting(owner, &policy.config, variable)),
        })
    }
}

/// A value as typed in a shell: TOML where it is that, and text otherwise.
fn typed(key: &str, text: &str) -> Value {
    match text.trim().parse::<Value>() {
        Ok(list @ Value::Array(_)) => list,
        _ if LISTS.contains(&key) => Value::Array(
            text.split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .collect(),
        ),
        Ok(value) => value,
        _ => text.trim().into(),
    }
}
