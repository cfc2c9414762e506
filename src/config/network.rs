//! The `[network]` part of `config.toml`: where confined commands may connect, fetch and push.

mod host;
mod remote;

pub use host::{Destination, HostRule};
pub use remote::{PushRule, RemoteUrl, Transport};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkConfig {
    pub hosts: Vec<HostRule>,
    /// Repositories that git may fetch with the owner's credentials.
    pub fetch: Vec<RemoteUrl>,
    pub push: Vec<PushRule>,
}

/// Stores a type as the text that it parses from and displays as.
macro_rules! written_as_text {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                (String::deserialize(from)?.parse()).map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_str(self)
            }
        }
    };
}
use written_as_text;
