//! The Client ID Metadata Documents beyond the built-in ones.

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, edge, usage};
use crate::access::oauth::{Document, DocumentUrl, callbacks::Callback};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EditDocuments {
    List,
    /// Fetches it, also if it was added before.
    Add(String),
    Remove(String),
}

#[derive(Serialize, Deserialize, TS)]
pub struct ClientDocuments {
    pub documents: Vec<Document>,
    /// Their callbacks that work only once `callbacks add` has allowed them.
    pub refused_callbacks: Vec<String>,
}

impl Action for EditDocuments {
    const NAME: &'static str = "clients.documents";
    type Output = ClientDocuments;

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

    async fn run(self, owner: &Owner) -> anyhow::Result<ClientDocuments> {
        let authority = &owner.app.authority;
        match &self {
            Self::List => {}
            Self::Add(url) => {
                let url = DocumentUrl::try_from(url.trim()).map_err(usage)?;
                ensure!(
                    !url.is_built_in(),
                    "that document is built in, so there is nothing to add"
                );
                let is_local = |edge: &edgeward_ingress::EdgeReport| {
                    edge.kind == edgeward_ingress::EdgeKind::Local
                };
                let fetched = url
                    .fetch(edge::all_in_force(owner).iter().all(is_local))
                    .await;
                authority
                    .add_document(&fetched.with_context(|| format!("{url} was not added"))?)?;
            }
            Self::Remove(url) => ensure!(
                authority.remove_document(url.trim())?,
                "that document is not on the list; `edgeward clients documents list` shows it"
            ),
        }
        let (documents, policy) = (authority.documents()?, owner.app.policy.current());
        let callbacks = documents.iter().flat_map(|document| &document.callbacks);
        let refused = callbacks
            .filter(|url| Callback::accept(url.as_str(), &policy.config.gate.callbacks).is_none());
        Ok(ClientDocuments {
            refused_callbacks: refused.map(ToString::to_string).collect(),
            documents,
        })
    }
}
