//! The OAuth callback URLs that the owner has allowed.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use toml_edit::Array;
use ts_rs::TS;

use super::{Action, Level, Owner, usage};
use crate::config::{AddedCallback, file};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditCallbacks {
    List,
    Add(String),
    Remove(String),
}

#[derive(Serialize, Deserialize, TS)]
pub struct Callbacks {
    #[ts(type = "string[]")]
    pub callbacks: Vec<AddedCallback>,
}

impl Action for EditCallbacks {
    const NAME: &'static str = "callbacks";
    type Output = Callbacks;

    fn level(&self, _: &Owner) -> Level {
        match self {
            Self::List | Self::Remove(_) => Level::SignedIn,
            Self::Add(_) => Level::Machine,
        }
    }

    fn change(&self) -> Option<String> {
        match self {
            Self::List => None,
            Self::Add(url) => Some(format!("add {url}")),
            Self::Remove(url) => Some(format!("remove {url}")),
        }
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Callbacks> {
        let policy = &owner.app.policy;
        if let Self::Add(url) | Self::Remove(url) = &self {
            let callback = AddedCallback::try_from(url.clone()).map_err(usage)?;
            policy.edit(|document| {
                let saved = document
                    .get("gate")
                    .and_then(|gate| gate.get("callbacks")?.as_array());
                let mut list: Array = saved.cloned().unwrap_or_default();
                let known = list.iter().position(|item| {
                    item.as_str().is_some_and(|item| {
                        AddedCallback::try_from(item.to_owned()).as_ref() == Ok(&callback)
                    })
                });
                match (&self, known) {
                    (Self::Add(_), Some(_)) => {}
                    (Self::Add(_), None) => file::push(&mut list, callback.url().as_str()),
                    _ => file::remove(
                        &mut list,
                        known.context(
                            "that callback is not on the list; `edgeward callbacks list` shows it",
                        )?,
                    ),
                }
                file::set(document, "gate.callbacks", Some(list.into()))
            })?;
        }
        Ok(Callbacks {
            callbacks: policy.current().config.gate.callbacks.clone(),
        })
    }
}
