//! The settings that can come from the environment, `.env` or `config.toml`, in that order.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Config, env_file};

pub struct Variable {
    pub name: &'static str,
    /// Its key in `config.toml`.
    pub key: Option<&'static str>,
    /// As shown to people.
    pub default: &'static str,
}

const fn variable(
    name: &'static str,
    key: Option<&'static str>,
    default: &'static str,
) -> Variable {
    Variable { name, key, default }
}

pub const VARIABLES: &[Variable] = &[
    variable("PUBLIC_ORIGIN", None, ""),
    variable("GATEKEEPER_HOST", Some("gate.host"), "127.0.0.1"),
    variable("GATEKEEPER_PORT", Some("gate.port"), "9999"),
    variable("PANEL_PORT", Some("panel.port"), "9998"),
    variable("MCP_DATA_DIR", None, ""),
    variable(
        "MCP_REQUEST_TIMEOUT_MS",
        Some("gate.request_timeout_ms"),
        "45000",
    ),
    variable(
        "MCP_SKIP_BROWSER_OPEN",
        Some("panel.skip_browser_open"),
        "false",
    ),
    variable(
        "PROBE_RESOLVERS",
        Some("probe.resolvers"),
        "1.1.1.1,8.8.8.8",
    ),
    variable("PROBE_CA_FILE", Some("probe.ca_file"), ""),
    variable("PROBE_INTERVAL_SECS", Some("probe.interval_secs"), "60"),
    variable("ACME_DIRECTORY", Some("acme.directory"), "Let's Encrypt"),
    variable("ACME_CA_FILE", Some("acme.ca_file"), ""),
    variable("ACME_EMAIL", Some("acme.email"), ""),
    variable("ACME_LISTEN", Some("acme.listen"), "port 443"),
];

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
    pub fn read(env_file: Option<(&Path, &[u8])>, faults: &mut Vec<String>) -> Self {
        let names: Vec<&str> = VARIABLES.iter().map(|variable| variable.name).collect();
        let mut overrides = Self::default();
        if let Some((path, bytes)) = env_file {
            let file = env_file::parse(bytes, &names);
            faults.extend(
                file.faults
                    .iter()
                    .map(|(fault, line)| format!("{}:{line}: {fault}", path.display())),
            );
            for (name, (value, line)) in file.values {
                overrides.set(
                    name,
                    &value,
                    Source::EnvFile {
                        path: path.to_owned(),
                        line,
                    },
                );
            }
        }
        for name in names {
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

    /// Every variable that is set, with `config.toml` filling the gaps.
    pub fn over(&self, config: &Config) -> Values {
        let saved = serde_json::to_value(config).unwrap_or_default();
        let mut values = Self::default();
        for variable in VARIABLES {
            let value = variable
                .key
                .and_then(|key| saved.pointer(&format!("/{}", key.replace('.', "/"))));
            values.set(
                variable.name,
                &value.map(as_typed).unwrap_or_default(),
                Source::Config,
            );
        }
        values.0.extend(self.0.clone());
        Values(values.0)
    }
}

#[derive(Clone, Debug)]
pub struct Values(BTreeMap<&'static str, (String, Source)>);

impl Values {
    pub fn get(&self, name: &str) -> Option<&(String, Source)> {
        self.0.get(name)
    }
}

/// A saved value as it would be typed in a variable.
fn as_typed(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_typed).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
