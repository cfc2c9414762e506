//! The `[providers.NAME]` tables. They hold no secret: `${NAME}` stands for one that the store keeps.

use std::{borrow::Borrow, collections::BTreeMap, fmt, path::PathBuf};

use edgeward_common::text::printable;
use serde::{Deserialize, Serialize};

pub type ProvidersConfig = BTreeMap<ProviderName, SavedProvider>;

const MAX_NAME_CHARS: usize = 24;

/// Fit to start a tool's name and to name a folder. It never has `__`, and never ends in `_`, so
/// the first `__` in a tool's name is where it ends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct ProviderName(String);

impl ProviderName {
    /// The nearest valid name to one that another program accepted, such as `My Notes`.
    pub fn nearest(text: &str) -> Result<Self, String> {
        Self::try_from(text.to_ascii_lowercase()).or_else(|fault| {
            let words: Vec<&str> = text
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .collect();
            let name = words.join("-").to_ascii_lowercase();
            // The end tells `modelcontextprotocol/server-github` from its siblings.
            let end = &name[name.len().saturating_sub(MAX_NAME_CHARS)..];
            let whole_words = end.split_once('-').filter(|_| end != name);
            Self::try_from(whole_words.map_or(end, |(_, rest)| rest).to_owned()).map_err(|_| fault)
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ProviderName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_valid = name.len() <= MAX_NAME_CHARS
            && name.starts_with(is_plain)
            && name.ends_with(is_plain)
            && !name.contains("__")
            && name.chars().all(|c| is_plain(c) || matches!(c, '-' | '_'));
        if is_valid {
            return Ok(Self(name));
        }
        Err(format!(
            "`{}` can't name a provider; use up to {MAX_NAME_CHARS} lower-case letters and digits, with single - or _ between them",
            printable(&name, 60)
        ))
    }
}

impl Borrow<str> for ProviderName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ProviderName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct SavedProvider {
    pub source: Source,
    pub choice: Choice,
}

/// How a provider is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Command {
        program: String,
        args: Vec<String>,
        cwd: Option<PathBuf>,
    },
    Url(String),
}

/// What the owner lets clients use, by the provider's own names for its tools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// None allows all.
    pub allow: Option<Vec<String>>,
    /// What the `observe` profile gets.
    pub read_only: Vec<String>,
    /// Arguments that none of its tools may be given.
    pub deny_arguments: Vec<String>,
}

impl Choice {
    pub fn denies_all_that(&self, before: &Self) -> bool {
        (before.deny_arguments.iter()).all(|name| self.deny_arguments.contains(name))
    }
}

impl Source {
    pub fn new(
        command: Vec<String>,
        cwd: Option<PathBuf>,
        url: Option<String>,
    ) -> Result<Self, &'static str> {
        let mut words = command.into_iter();
        match (words.next(), url) {
            (Some(program), None) => Ok(Self::Command {
                program,
                args: words.collect(),
                cwd,
            }),
            (None, Some(url)) if cwd.is_none() => Ok(Self::Url(url)),
            (None, Some(_)) => Err("`cwd` goes with a command, not with a URL; leave it out"),
            _ => Err("a provider needs either a command or a URL, and not both"),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => f.write_str(url),
            Self::Command { program, args, .. } => {
                let words = [program].into_iter().chain(args).map(String::as_str);
                f.write_str(&shlex::try_join(words).unwrap_or_else(|_| program.clone()))
            }
        }
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    command: Vec<String>,
    cwd: Option<PathBuf>,
    url: Option<String>,
    allow: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    read_only: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deny_arguments: Vec<String>,
}

impl TryFrom<Written> for SavedProvider {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        Ok(Self {
            source: Source::new(written.command, written.cwd, written.url)?,
            choice: Choice {
                allow: written.allow,
                read_only: written.read_only,
                deny_arguments: written.deny_arguments,
            },
        })
    }
}

impl From<SavedProvider> for Written {
    fn from(SavedProvider { source, choice }: SavedProvider) -> Self {
        let (command, cwd, url) = match source {
            Source::Url(url) => (Vec::new(), None, Some(url)),
            Source::Command { program, args, cwd } => ([vec![program], args].concat(), cwd, None),
        };
        Self {
            command,
            cwd,
            url,
            allow: choice.allow,
            read_only: choice.read_only,
            deny_arguments: choice.deny_arguments,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_programs_names_become_valid_ones() {
        for (theirs, ours) in [
            ("brave_search", "brave_search"),
            ("GitHub", "github"),
            ("My Notes (work)", "my-notes-work"),
            ("a__b_", "a-b"),
            ("../up", "up"),
            ("@modelcontextprotocol/server-github", "server-github"),
        ] {
            assert_eq!(ProviderName::nearest(theirs).unwrap().as_str(), ours);
        }
        assert!(ProviderName::nearest("笔记").is_err());
    }
}
