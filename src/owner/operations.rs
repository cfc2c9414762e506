//! Listing operations, and turning those of the catalogue on and off.

use anyhow::bail;
use serde::{Deserialize, Serialize};
use toml_edit::{Array, DocumentMut};
use ts_rs::TS;

use super::{Action, Level, Owner, commands::require_sandbox, usage};
use crate::{
    config::{
        commands::{CATALOGUE, CatalogueName, Rights, SERVICE_RESTART},
        file,
    },
    platform::root,
};

#[derive(Serialize, Deserialize, TS)]
pub struct Operations {
    pub operations: Vec<Listed>,
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "Recipe")]
pub struct Listed {
    pub id: String,
    pub description: String,
    pub argv: Vec<String>,
    pub enabled: bool,
    /// If not, it is a recipe in `config.toml`.
    pub from_catalogue: bool,
    pub destructive: bool,
    /// It runs as root.
    pub elevated: bool,
    #[serde(flatten)]
    pub rights: Rights,
}

fn list_operations(owner: &Owner) -> Operations {
    let config = &owner.app.policy.current().config.operations;
    let enabled = config.enabled();
    let mut all = enabled.clone();
    for (id, recipe) in CATALOGUE.iter() {
        all.entry(id).or_insert_with(|| recipe.clone());
    }
    let listed = all.into_iter().map(|(id, recipe)| Listed {
        id: id.to_owned(),
        enabled: enabled.contains_key(id),
        from_catalogue: !config.recipes.contains_key(id),
        destructive: recipe.destructive,
        elevated: recipe.elevated,
        rights: recipe.rights(),
        description: recipe.description,
        argv: recipe.argv,
    });
    Operations {
        operations: listed.collect(),
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListOperations {}

impl Action for ListOperations {
    const NAME: &'static str = "operations.list";
    type Output = Operations;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Operations> {
        Ok(list_operations(owner))
    }
}

/// Turns operations of the catalogue on or off.
#[derive(Serialize, Deserialize)]
pub struct EnableOperations {
    pub names: Vec<String>,
    pub on: bool,
    #[serde(default)]
    pub unconfined: bool,
}

impl Action for EnableOperations {
    const NAME: &'static str = "operations.switch";
    type Output = Operations;

    fn level(&self, owner: &Owner) -> Level {
        let Self {
            names,
            on,
            unconfined,
        } = self;
        let needed = |name: &String| match CATALOGUE.get(name) {
            _ if !on => Level::SignedIn,
            Some(recipe) if !unconfined => Level::to_allow(recipe.rights(), owner),
            _ => Level::Machine,
        };
        names.iter().map(needed).max().unwrap_or(Level::SignedIn)
    }

    fn change(&self) -> Option<String> {
        let state = if !self.on {
            "off"
        } else if self.unconfined {
            "on, unconfined"
        } else {
            "on"
        };
        Some(format!("{} ({state})", self.names.join(", ")))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Operations> {
        let policy = owner.app.policy.current();
        for name in &self.names {
            if policy.config.operations.recipes.contains_key(name) {
                bail!("`{name}` is your own recipe; change or remove it in config.toml");
            }
            CatalogueName::try_from(name.clone()).map_err(usage)?;
            if self.on {
                if let Some(obstacle) = root::obstacle().filter(|_| CATALOGUE[name].elevated) {
                    bail!("`{name}` needs root, and {obstacle}");
                }
                if name == SERVICE_RESTART && policy.config.operations.services.is_empty() {
                    bail!(
                        "first name the services that it may restart: `edgeward config set operations.services nginx,postgresql`"
                    );
                }
                require_sandbox(owner, self.unconfined || CATALOGUE[name].unconfined)?;
            }
        }
        owner.app.policy.edit(|document| {
            set_members(document, "catalogue", &self.names, self.on)?;
            let unconfined = self.on && self.unconfined;
            set_members(document, "unconfined", &self.names, unconfined)
        })?;
        Ok(list_operations(owner))
    }
}

fn set_members(
    document: &mut DocumentMut,
    list: &str,
    names: &[String],
    present: bool,
) -> anyhow::Result<()> {
    let saved = document
        .get("operations")
        .and_then(|operations| operations.get(list)?.as_array());
    let mut members = saved.cloned().unwrap_or_else(Array::new);
    for name in names {
        members.retain(|member| member.as_str() != Some(name));
        members.extend(present.then_some(name));
    }
    let members = (!members.is_empty()).then(|| members.into());
    file::set(document, &format!("operations.{list}"), members)
}
