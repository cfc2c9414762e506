//! What the owner decides: `config.toml`, and the flags and variables that outrank it.

pub mod commands;
pub mod edges;
mod env_file;
pub mod file;
pub mod network;
mod parse;
mod paths;
pub mod providers;
pub mod secrets;
mod settings;
pub mod variables;

use std::{net::IpAddr, num::NonZeroU32, path::PathBuf, time::Duration};

pub use edgeward_common::home::expand_home;
use edgeward_ingress::{AddedEdges, EdgeSpec};
pub use parse::saved_form;
pub use paths::{MARKER, Places, unshareable};
use serde::{Deserialize, Serialize};
pub use settings::{Faults, Settings, StartFlags};
use url::Url;

/// The contents of `config.toml`. An unknown key is an error, since a misspelt `read_only` would
/// otherwise widen what clients may do.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub edge: Option<EdgeSpec>,
    pub added_edges: AddedEdges,
    pub folders: Vec<SavedFolder>,
    pub gate: GateConfig,
    pub panel: PanelConfig,
    pub probe: ProbeConfig,
    pub acme: AcmeConfig,
    pub files: FilesConfig,
    pub commands: commands::CommandsConfig,
    pub network: network::NetworkConfig,
    pub operations: commands::OperationsConfig,
    pub providers: providers::ProvidersConfig,
    pub secrets: secrets::SecretsConfig,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SavedFolder {
    /// Absolute, or starting with `~`.
    #[serde(deserialize_with = "paths::anchored")]
    pub path: PathBuf,
    #[serde(default)]
    pub read_only: bool,
    /// It only makes a launch's folder read-only, shares nothing by itself, and goes when that is lifted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub until_writable: bool,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct GateConfig {
    pub host: Option<IpAddr>,
    pub port: Option<u16>,
    pub request_timeout_ms: Option<NonZeroU32>,
    /// OAuth callbacks beyond the built-in ones.
    pub callbacks: Vec<AddedCallback>,
    /// Tool calls of one client.
    pub calls_per_minute: Option<NonZeroU32>,
    /// How long an OAuth access token lasts.
    pub token_minutes: Option<NonZeroU32>,
}

impl GateConfig {
    pub const DEFAULT_CALLS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(6_000).unwrap();
    pub const LONGEST_TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

    pub fn calls_per_minute(&self) -> NonZeroU32 {
        self.calls_per_minute
            .unwrap_or(Self::DEFAULT_CALLS_PER_MINUTE)
    }

    pub fn token_lifetime(&self) -> Duration {
        let minutes = self.token_minutes.map_or(60, u32::from);
        Duration::from_secs(u64::from(minutes) * 60).min(Self::LONGEST_TOKEN_LIFETIME)
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PanelConfig {
    pub port: Option<u16>,
    pub skip_browser_open: Option<bool>,
    pub remote: Option<bool>,
}

impl PanelConfig {
    /// Whether the gate serves the panel too.
    pub fn is_remote(&self) -> bool {
        self.remote.unwrap_or(true)
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeConfig {
    pub resolvers: Option<Vec<String>>,
    pub ca_file: Option<PathBuf>,
    pub interval_secs: Option<u32>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AcmeConfig {
    pub directory: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub email: Option<String>,
    pub listen: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FilesConfig {
    /// Protections that the owner has lifted.
    pub unprotect: Vec<String>,
    pub journal_mb: Option<NonZeroU32>,
}

impl FilesConfig {
    const DEFAULT_JOURNAL_MB: u32 = 2048;

    pub fn journal_bytes(&self) -> u64 {
        u64::from(self.journal_mb.map_or(Self::DEFAULT_JOURNAL_MB, u32::from)) << 20
    }
}

/// A callback that the owner allows: HTTPS or an app's own scheme, matched exactly.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct AddedCallback(Url);

impl AddedCallback {
    pub fn url(&self) -> &Url {
        &self.0
    }
}

impl TryFrom<String> for AddedCallback {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(text.trim()).map_err(|error| {
            format!("the callback is no URL ({error}); write it whole, with https://")
        })?;
        if matches!(
            url.scheme(),
            "http" | "javascript" | "data" | "file" | "blob" | "vbscript" | "ftp" | "ws"
        ) {
            return Err(format!(
                "a callback can't use {}:; use https or the app's own scheme (loopback is always allowed)",
                url.scheme()
            ));
        }
        if url.cannot_be_a_base() || text.contains('*') {
            return Err(
                "a callback is matched exactly, so write it whole: with https:// and with no *"
                    .to_owned(),
            );
        }
        if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err(
                "a callback can't have a #fragment or a user name; leave that out".to_owned(),
            );
        }
        Ok(Self(url))
    }
}
