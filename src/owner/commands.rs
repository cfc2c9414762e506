//! The commands that the owner has allowed.

mod cautions;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use toml_edit::{Item, Table};
use ts_rs::TS;

use super::{
    Action, Level, Owner, folders::existing_folder, settings::widening::remove_from_config, usage,
};
use crate::{
    config::{
        commands::{Added, Allowed, Anchored, Prefix, Rights},
        file::{self, through_link},
    },
    exec::{self, Confinement},
    platform::sandbox,
};

#[derive(Serialize, Deserialize, TS)]
pub struct Commands {
    pub commands: Vec<Added>,
    /// What the owner may not expect of a rule, by its prefix.
    #[serde(default)]
    pub cautions: BTreeMap<String, String>,
    pub defaults: Vec<String>,
    pub confinement: Confinement,
}

fn commands(owner: &Owner) -> Commands {
    let config = &owner.app.policy.current().config;
    let defaults = exec::default_commands().map(str::to_owned).collect();
    Commands {
        commands: config.commands.allow.clone(),
        cautions: cautions::of(&config.commands.allow, &owner.app.settings.places.home),
        defaults,
        confinement: Confinement::of(config),
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListCommands {}

impl Action for ListCommands {
    const NAME: &'static str = "commands.list";
    type Output = Commands;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Commands> {
        Ok(commands(owner))
    }
}

/// Names a rule: `{"prefix": "cargo test"}`, `{"argv": ["cargo", "test"]}` or `{"scripts": "~/bin"}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    Prefix(String),
    /// Just this line, with no further argument.
    Argv(Vec<String>),
    Scripts(PathBuf),
}

impl Which {
    fn allowed(&self) -> anyhow::Result<Allowed> {
        let prefix = match self {
            Self::Prefix(text) => Prefix::try_from(text.clone()),
            Self::Argv(words) => Prefix::of_words(words),
            Self::Scripts(folder) => return Ok(Allowed::Scripts(Anchored(folder.clone()))),
        };
        prefix.map(Allowed::Prefix).map_err(usage)
    }

    fn subject(&self) -> String {
        let text = self
            .allowed()
            .map_or_else(|_| format!("{self:?}"), |what| what.to_string());
        if self.is_exact() {
            format!("exactly {text}")
        } else {
            text
        }
    }

    fn is_exact(&self) -> bool {
        matches!(self, Self::Argv(_))
    }
}

fn names(owner: &Owner, saved: &Table, wanted: &Allowed) -> bool {
    let text = |key| saved.get(key).and_then(|value| value.as_str());
    let real = |folder: &Anchored| owner.app.settings.places.real(&folder.0);
    match wanted {
        Allowed::Prefix(prefix) => text("prefix")
            .is_some_and(|text| Prefix::try_from(text.to_owned()).as_ref() == Ok(prefix)),
        Allowed::Scripts(folder) => {
            text("scripts").is_some_and(|text| real(&Anchored(text.into())) == real(folder))
        }
    }
}

fn is_exact(saved: &Table) -> bool {
    saved.get("exact").and_then(Item::as_bool) == Some(true)
}

/// Where nothing can confine, the owner must say that they know.
pub(super) fn require_sandbox(owner: &Owner, unconfined: bool) -> anyhow::Result<()> {
    match sandbox::shortfall().map(|shortfall| shortfall.why) {
        Some(why) if !unconfined && owner.app.policy.current().config.commands.sandbox => {
            Err(usage(format!(
                "it would run with all your rights, because {why}. `edgeward doctor` prints the step that fixes this; or add --unconfined if you accept it"
            )))
        }
        _ => Ok(()),
    }
}

/// Adding one again sets its rights.
#[derive(Clone, Serialize, Deserialize)]
pub struct AddCommand {
    #[serde(flatten)]
    pub which: Which,
    #[serde(flatten)]
    pub rights: Rights,
}

impl AddCommand {
    pub(super) fn widening(&self, owner: &Owner) -> anyhow::Result<Option<String>> {
        let (what, exact) = (self.which.allowed()?, self.which.is_exact());
        let policy = owner.app.policy.current();
        let mut rules = policy.config.commands.allow.iter();
        let known = rules.find(|rule| rule.what == what && rule.exact == exact);
        let had = known.map(|rule| rule.rights).unwrap_or_default();
        Ok(if self.rights.unconfined && !had.unconfined && !exact {
            Some(format!(
                "Unconfined and with any arguments, `{what}` lets a chat run any command as you, and read your keys: many programs have a flag that starts another. An exact rule (`--exact`) allows just one line."
            ))
        } else if had.read_only && !self.rights.read_only {
            Some(format!(
                "`{what}` is read-only now. This lets it change and delete files."
            ))
        } else {
            None
        })
    }
}

impl Action for AddCommand {
    const NAME: &'static str = "commands.add";
    type Output = Commands;

    fn level(&self, owner: &Owner) -> Level {
        match self.which {
            Which::Prefix(_) | Which::Argv(_) => Level::to_allow(self.rights, owner),
            Which::Scripts(_) => Level::Machine,
        }
    }

    fn change(&self) -> Option<String> {
        Some(format!("{} ({})", self.which.subject(), self.rights))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Commands> {
        let rights = self.rights;
        require_sandbox(owner, rights.unconfined)?;
        if let Which::Scripts(folder) = &self.which {
            let real = through_link(&existing_folder(owner, folder)?);
            if exec::is_client_writable(&owner.app.policy.current(), &real.join("script")) {
                return Err(usage(format!(
                    "clients can write {}, so its scripts can't be trusted; move them out of the shared folders",
                    folder.display()
                )));
            }
        }
        let added = Added {
            what: self.which.allowed()?,
            exact: self.which.is_exact(),
            rights,
        };
        owner.app.policy.edit(|document| {
            let rules = file::tables(document, "commands.allow")?;
            let known = rules.iter().position(|saved| {
                names(owner, saved, &added.what) && is_exact(saved) == added.exact
            });
            match known.and_then(|index| rules.get_mut(index)) {
                Some(saved) => {
                    for (key, on) in [
                        ("network", rights.network),
                        ("read_only", rights.read_only),
                        ("unconfined", rights.unconfined),
                    ] {
                        if on || saved.contains_key(key) {
                            file::set_in(saved, key, on.into());
                        }
                    }
                }
                None => rules.push(file::table_of(&added)?),
            }
            Ok(())
        })?;
        Ok(commands(owner))
    }
}

#[derive(Serialize, Deserialize)]
pub struct RemoveCommand {
    #[serde(flatten)]
    pub which: Which,
    /// Which of two rules with the same words goes. None means both.
    pub exact: Option<bool>,
}

impl Action for RemoveCommand {
    const NAME: &'static str = "commands.remove";
    type Output = Commands;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.which.subject())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Commands> {
        let what = self.which.allowed()?;
        remove_from_config(owner, |document| {
            let is_named = |saved: &Table| {
                names(owner, saved, &what)
                    && self.exact.is_none_or(|exact| exact == is_exact(saved))
            };
            ensure!(
                file::remove_tables(document, "commands.allow", is_named)?,
                "`{what}` is not an added command; `edgeward commands list` shows them"
            );
            Ok(())
        })?;
        Ok(commands(owner))
    }
}
