//! The authorization server's rules and records, without HTTP. `gate` puts them on the wire.

pub mod callbacks;
mod clients;
mod codes;
mod credentials;
mod documents;
mod grants;
mod limits;
mod sessions;
mod throttle;
mod tokens;

use std::sync::Arc;

use anyhow::Context;
pub use clients::{Client, ClientMetadata};
pub use codes::{Consent, Exchange};
pub use credentials::Credentials;
pub use documents::{Document, DocumentUrl};
pub use grants::{Grant, GrantChange, GrantKind, StopReason};
pub use limits::Limits;
use parking_lot::RwLock;
pub use sessions::Session;
pub use throttle::{Guess, Wait};
pub use tokens::Tokens;

use super::devices::Devices;
use crate::{
    access::policy::LivePolicy,
    store::{self, Store},
};

/// The only scope. What a client may do is its profile, which the owner picks.
pub const SCOPE: &str = "mcp";
pub const OFFLINE_SCOPE: &str = "offline_access";

#[derive(Clone)]
pub struct Authority(Arc<Shared>);

type EndWork = Box<dyn Fn(&str, StopReason) + Send + Sync>;

struct Shared {
    store: Store,
    policy: LivePolicy,
    credentials: RwLock<Arc<Credentials>>,
    devices: Devices,
    codes: codes::Codes,
    sessions: sessions::Cache,
    throttle: throttle::Throttle,
    end_work: EndWork,
}

impl Authority {
    /// Makes the credentials on first use. `end_work` is given each grant that ends or narrows.
    pub fn open(
        store: Store,
        policy: LivePolicy,
        end_work: impl Fn(&str, StopReason) + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let credentials = Credentials::load_or_create(&store)
            .context("can't load the credentials from the store")?;
        Ok(Self(Arc::new(Shared {
            devices: Devices::load(store.clone())
                .context("can't load the passkeys from the store")?,
            store,
            policy,
            credentials: RwLock::new(Arc::new(credentials)),
            codes: codes::Codes::default(),
            sessions: sessions::Cache::default(),
            throttle: throttle::Throttle::default(),
            end_work: Box::new(end_work),
        })))
    }

    pub fn devices(&self) -> &Devices {
        &self.0.devices
    }
}

/// A refusal in OAuth's own terms. The description is fixed text, safe in a header or a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Error {
    #[serde(rename = "error")]
    pub code: &'static str,
    #[serde(rename = "error_description")]
    pub description: &'static str,
}

impl Error {
    pub const INVALID_CLIENT: &str = "invalid_client";
    pub const UNAVAILABLE: &str = "temporarily_unavailable";

    pub fn new(code: &'static str, description: &'static str) -> Self {
        Self { code, description }
    }

    pub fn request(description: &'static str) -> Self {
        Self::new("invalid_request", description)
    }

    pub fn grant(description: &'static str) -> Self {
        Self::new("invalid_grant", description)
    }
}

/// Never `invalid_grant`: a client would throw away a token that is still good.
impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        tracing::error!("can't use the store: {error}");
        Self::new(
            Self::UNAVAILABLE,
            store::trouble(&error)
                .unwrap_or("edgeward can't use its store; run `edgeward doctor` on the machine"),
        )
    }
}
