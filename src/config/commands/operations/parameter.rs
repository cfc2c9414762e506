//! An operation's parameters, and the values that each accepts.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::MAX_ELEVATED_FORMS;

const MAX_VALUE_BYTES: usize = 64 * 1024;

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Param {
    /// Without one, the parameter must be given.
    pub default: Option<serde_json::Value>,
    pub description: Option<String>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Kind {
    Choice {
        choices: Vec<String>,
    },
    Integer {
        min: i64,
        max: i64,
    },
    Pattern {
        pattern: Pattern,
    },
    /// In a shared folder.
    Path {},
    Text {},
}

impl Kind {
    /// None if they are too many to list.
    pub fn all_values(&self) -> Option<Vec<String>> {
        match self {
            Self::Choice { choices } => Some(choices.clone()),
            Self::Integer { min, max } if max.abs_diff(*min) < MAX_ELEVATED_FORMS as u64 => {
                Some((*min..=*max).map(|number| number.to_string()).collect())
            }
            _ => None,
        }
    }

    /// The value as text. The error completes a sentence about the parameter.
    pub fn accept(&self, value: &serde_json::Value) -> Result<String, String> {
        let text = match value {
            serde_json::Value::String(text) => text.clone(),
            serde_json::Value::Number(_) | serde_json::Value::Bool(_) => value.to_string(),
            _ => return Err(format!("must be {self}")),
        };
        if text.len() > MAX_VALUE_BYTES || text.contains('\0') {
            return Err("must be at most 64 KiB, with no NUL character".to_owned());
        }
        let accepted = match self {
            Self::Choice { choices } => choices.contains(&text).then_some(text),
            Self::Integer { min, max } => text
                .parse()
                .ok()
                .filter(|number| (*min..=*max).contains(number))
                .map(|number| number.to_string()),
            Self::Pattern { pattern } => pattern.whole.is_match(&text).then_some(text),
            Self::Path {} | Self::Text {} => Some(text),
        };
        accepted.ok_or_else(|| format!("must be {self}"))
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Choice { choices } => write!(f, "one of {}", choices.join(", ")),
            Self::Integer { min, max } => write!(f, "an integer from {min} to {max}"),
            Self::Pattern { pattern } => write!(f, "text that matches {}", pattern.text),
            Self::Path {} => f.write_str("a shared path"),
            Self::Text {} => f.write_str("text"),
        }
    }
}

/// A regular expression that must match a whole value.
#[derive(Clone, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    text: String,
    whole: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Alone first, so that `a)|(b` can't get out of the anchors.
        let whole = Regex::new(&text).and_then(|_| Regex::new(&format!(r"\A(?:{text})\z")));
        Ok(Self {
            whole: whole
                .map_err(|error| format!("the pattern is no regular expression: {error}"))?,
            text,
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.text
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}
