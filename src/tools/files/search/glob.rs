//! Globs as models type them, matched in any case and Unicode spelling.

use std::ffi::OsStr;

use globset::GlobBuilder;
use regex::bytes::{Regex, RegexBuilder};

use crate::{tools::ToolError, workspace::comparable};

/// The form in which names and queries are compared.
pub fn lowered(name: &OsStr) -> String {
    match name.to_str() {
        Some(plain) if plain.bytes().all(|byte| (b' '..=b'~').contains(&byte)) => {
            plain.to_ascii_lowercase()
        }
        _ => comparable(name)
            .chars()
            .flat_map(char::to_lowercase)
            .collect(),
    }
}

/// A relative folder's [`lowered`] path, ready for a name to be added.
pub fn lowered_folder(relative: &OsStr) -> String {
    let mut path = lowered(relative);
    if cfg!(windows) {
        path = path.replace('\\', "/");
    }
    path.extend((!path.is_empty()).then_some('/'));
    path
}

#[derive(Clone)]
pub struct Glob {
    regex: Regex,
    /// With a `/` it is matched against the path from the searched folder, else against the name.
    pub spans_folders: bool,
}

impl Glob {
    pub fn new(typed: &str) -> Result<Self, ToolError> {
        let bad = |fault: &dyn std::fmt::Display| {
            ToolError::Failed(format!(
                "That glob is not valid: {fault}. Write it like `*.rs`, `src/**/*.ts` or `*.{{md,txt}}`."
            ))
        };
        let pattern = lowered(
            typed
                .trim_start_matches("./")
                .trim_start_matches('/')
                .as_ref(),
        );
        let glob = GlobBuilder::new(&pattern)
            .literal_separator(true)
            .empty_alternates(true)
            .build();
        let glob = glob.map_err(|error| bad(error.kind()))?;
        // globset's `?` is one byte; here it is one character.
        let source = glob
            .regex()
            .replace("[^/]", "(?u:[^/])")
            .replace("(?u:[^/])*", "[^/]*");
        let regex = RegexBuilder::new(&source)
            .dot_matches_new_line(true)
            .build()
            .map_err(|_| bad(&"it is too long"))?;
        Ok(Self {
            regex,
            spans_folders: typed.contains('/'),
        })
    }

    pub fn matches(&self, lowered: &[u8]) -> bool {
        self.regex.is_match(lowered)
    }
}
