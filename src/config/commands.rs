//! The `[commands]` and `[operations]` parts of `config.toml`.

mod operations;
pub mod split;

use std::{
    num::NonZeroU32,
    path::{Path, PathBuf},
};

pub use operations::{
    CATALOGUE, CatalogueName, Kind, MAX_TIMEOUT_SECONDS, OperationsConfig, Recipe, SERVICE_RESTART,
};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

pub use super::env_file::trust::EnvTrust;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct CommandsConfig {
    /// False is the owner's word that every command may run unconfined.
    pub sandbox: bool,
    /// More that added commands and operations may read.
    pub read: Vec<Anchored>,
    /// More that they may write, unless they are read-only.
    pub write: Vec<Anchored>,
    /// Names of more variables that they get from edgeward's environment.
    pub env: Vec<VariableName>,
    /// For one command with all its processes. Half of the machine's if not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<NonZeroU32>,
    /// For one command, at any one time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processes: Option<NonZeroU32>,
    pub allow: Vec<Added>,
}

impl Default for CommandsConfig {
    fn default() -> Self {
        let (read, write, env, allow) = Default::default();
        Self {
            sandbox: true,
            memory_mb: None,
            processes: None,
            read,
            write,
            env,
            allow,
        }
    }
}

/// A path that means the same wherever edgeward is started.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, TS)]
#[ts(type = "string")]
pub struct Anchored(#[serde(deserialize_with = "super::paths::anchored")] pub PathBuf);

impl Anchored {
    pub fn expanded(&self, home: &Path) -> PathBuf {
        super::expand_home(&self.0, home)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct VariableName(pub String);

impl TryFrom<String> for VariableName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(
                "a variable's name has only letters, digits and `_`; give no value here".to_owned(),
            );
        }
        Ok(Self(name))
    }
}

/// How much of the sandbox holds for an added command or an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, clap::Args, TS)]
#[serde(default)]
pub struct Rights {
    /// It may use the network
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<bool>", optional)]
    pub network: bool,
    /// It can't write the shared folders, and clients with the `observe` profile may run it
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<bool>", optional)]
    pub read_only: bool,
    /// It runs with no sandbox, and so with all your rights
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<bool>", optional)]
    pub unconfined: bool,
}

impl Rights {
    /// Whether a command with these may do all that one with `other` may.
    pub fn include(self, other: Self) -> bool {
        self.unconfined
            || !other.unconfined
                && (self.network || !other.network)
                && (other.read_only || !self.read_only)
    }
}

impl std::fmt::Display for Rights {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let files = if self.read_only {
            "read-only"
        } else {
            "writes"
        };
        match (self.unconfined, self.network) {
            (true, _) if self.read_only => f.write_str("unconfined, taken as read-only"),
            (true, _) => f.write_str("unconfined"),
            (false, true) => write!(f, "{files}, network"),
            (false, false) => write!(f, "{files}, allowed hosts only"),
        }
    }
}

/// One `[[commands.allow]]`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, TS)]
#[serde(try_from = "WrittenAdded")]
#[ts(rename = "AddedCommand")]
pub struct Added {
    #[serde(flatten)]
    pub what: Allowed,
    /// No further argument may follow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[ts(as = "Option<bool>", optional)]
    pub exact: bool,
    #[serde(flatten)]
    pub rights: Rights,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Allowed {
    Prefix(Prefix),
    /// Any program in this folder.
    Scripts(Anchored),
}

/// Serde can't refuse unknown keys beside flattened ones.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WrittenAdded {
    prefix: Option<Prefix>,
    scripts: Option<Anchored>,
    exact: bool,
    network: bool,
    read_only: bool,
    unconfined: bool,
}

impl TryFrom<WrittenAdded> for Added {
    type Error = &'static str;

    fn try_from(written: WrittenAdded) -> Result<Self, Self::Error> {
        let what = match (written.prefix, written.scripts) {
            (Some(prefix), None) => Allowed::Prefix(prefix),
            (None, Some(_)) if written.exact => {
                return Err("`exact` goes with `prefix`, not `scripts`");
            }
            (None, Some(folder)) => Allowed::Scripts(folder),
            _ => return Err("an allowed command needs either `prefix` or `scripts`"),
        };
        Ok(Self {
            what,
            exact: written.exact,
            rights: Rights {
                network: written.network,
                read_only: written.read_only,
                unconfined: written.unconfined,
            },
        })
    }
}

impl std::fmt::Display for Allowed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Prefix(prefix) => f.write_str(&prefix.text),
            Self::Scripts(folder) => folder.0.join("*").display().fmt(f),
        }
    }
}

/// The words that a command line must start with.
#[derive(Clone, Debug, Deserialize, Serialize, TS)]
#[serde(try_from = "String", into = "String")]
#[ts(type = "string")]
pub struct Prefix {
    text: String,
    pub words: Vec<String>,
}

impl Prefix {
    pub fn of_words(words: &[String]) -> Result<Self, String> {
        shlex::try_join(words.iter().map(String::as_str))
            .map_err(|error| error.to_string())?
            .try_into()
    }
}

impl PartialEq for Prefix {
    fn eq(&self, other: &Self) -> bool {
        self.words == other.words
    }
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let advice = "a prefix is a program and its first arguments, such as `cargo test`";
        let words = split::split(&text).map_err(|_| {
            format!("{advice}; it can't be empty, or hold shell syntax or an open quote")
        })?;
        if words.iter().any(|word| word.glob.is_some()) {
            return Err(format!("{advice}; leave out the wildcard"));
        }
        if words
            .first()
            .is_some_and(|program| program.text.contains('='))
        {
            return Err(format!(
                "{advice}; variables are passed on with `commands.env`"
            ));
        }
        Ok(Self {
            text: text.trim().to_owned(),
            words: words.into_iter().map(|word| word.text).collect(),
        })
    }
}

impl From<Prefix> for String {
    fn from(prefix: Prefix) -> Self {
        prefix.text
    }
}
