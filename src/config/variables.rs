//! The settings that can come from the environment, `.env` or `config.toml`, in that order.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoStaticStr, VariantNames};

use super::{Config, env_file};

#[derive(Clone, Copy, PartialEq, Eq, EnumIter, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Variable {
    PublicOrigin,
    GatekeeperHost,
    GatekeeperPort,
    PanelPort,
    McpDataDir,
    McpRequestTimeoutMs,
    McpSkipBrowserOpen,
    ProbeResolvers,
    ProbeCaFile,
    ProbeIntervalSecs,
    AcmeDirectory,
    AcmeCaFile,
    AcmeEmail,
    AcmeListen,
}

impl Variable {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Its key in `config.toml`.
    pub fn key(self) -> Option<&'static str> {
        Some(match self {
            Self::PublicOrigin | Self::McpDataDir => return None,
            Self::GatekeeperHost => "gate.host",
            Self::GatekeeperPort => "gate.port",
            Self::PanelPort => "panel.port",
            Self::McpRequestTimeoutMs => "gate.request_timeout_ms",
            Self::McpSkipBrowserOpen => "panel.skip_browser_open",
            Self::ProbeResolvers => "probe.resolvers",
            Self::ProbeCaFile => "probe.ca_file",
            Self::ProbeIntervalSecs => "probe.interval_secs",
            Self::AcmeDirectory => "acme.directory",
            Self::AcmeCaFile => "acme.ca_file",
            Self::AcmeEmail => "acme.email",
            Self::AcmeListen => "acme.listen",
        })
    }

    pub fn shown_default(self) -> &'static str {
        match self {
            Self::GatekeeperHost => "127.0.0.1",
            Self::GatekeeperPort => "9999",
            Self::PanelPort => "9998",
            Self::McpRequestTimeoutMs => "45000",
            Self::McpSkipBrowserOpen => "false",
            Self::ProbeResolvers => "1.1.1.1,8.8.8.8",
            Self::ProbeIntervalSecs => "60",
            Self::AcmeDirectory => "Let's Encrypt",
            Self::AcmeListen => "port 443",
            _ => "",
        }
    }

    /// Its value in `config.toml`, as it would be typed. An empty one counts as unset.
    pub fn saved_in(self, config: &Config) -> Option<String> {
        let text = match self {
            Self::PublicOrigin | Self::McpDataDir => return None,
            Self::GatekeeperHost => config.gate.host?.to_string(),
            Self::GatekeeperPort => config.gate.port?.to_string(),
            Self::PanelPort => config.panel.port?.to_string(),
            Self::McpRequestTimeoutMs => config.gate.request_timeout_ms?.to_string(),
            Self::McpSkipBrowserOpen => config.panel.skip_browser_open?.to_string(),
            Self::ProbeResolvers => config.probe.resolvers.as_ref()?.join(","),
            Self::ProbeCaFile => config.probe.ca_file.as_ref()?.display().to_string(),
            Self::ProbeIntervalSecs => config.probe.interval_secs?.to_string(),
            Self::AcmeDirectory => config.acme.directory.clone()?,
            Self::AcmeCaFile => config.acme.ca_file.as_ref()?.display().to_string(),
            Self::AcmeEmail => config.acme.email.clone()?,
            Self::AcmeListen => config.acme.listen.clone()?,
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "snake_case")]
pub enum Source {
    Environment,
    EnvFile { path: PathBuf, line: usize },
    Config,
    Default,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Environment => f.write_str("the environment"),
            Self::EnvFile { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Config => f.write_str("config.toml"),
            Self::Default => f.write_str("default"),
        }
    }
}

/// The values that outrank `config.toml`, read once. The process's environment is never changed.
#[derive(Clone, Debug, Default)]
pub struct Overrides(BTreeMap<&'static str, (String, Source)>);

impl Overrides {
    /// `env_file` is the file's path and contents. An empty value counts as unset.
    pub fn read(env_file: Option<&(PathBuf, Vec<u8>)>, faults: &mut Vec<String>) -> Self {
        let mut overrides = Self::default();
        if let Some((path, bytes)) = env_file {
            let file = env_file::parse(bytes, Variable::VARIANTS);
            for (fault, line) in file.faults {
                faults.push(format!("{}:{line}: {fault}", path.display()));
            }
            for (name, (value, line)) in file.values {
                let path = path.to_owned();
                overrides.set(name, &value, Source::EnvFile { path, line });
            }
        }
        for name in Variable::VARIANTS {
            if let Some(value) = std::env::var_os(name) {
                overrides.set(name, &value.to_string_lossy(), Source::Environment);
            }
        }
        overrides
    }

    fn set(&mut self, name: &'static str, value: &str, source: Source) {
        if !value.trim().is_empty() {
            self.0.insert(name, (value.trim().to_owned(), source));
        }
    }

    pub fn get(&self, variable: Variable) -> Option<&(String, Source)> {
        self.0.get(variable.name())
    }

    /// The text in force, with `config.toml` filling the gap.
    pub fn or_saved(&self, variable: Variable, config: &Config) -> Option<(String, Source)> {
        let saved = || Some((variable.saved_in(config)?, Source::Config));
        self.get(variable).cloned().or_else(saved)
    }
}
