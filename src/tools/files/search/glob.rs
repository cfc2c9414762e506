//! Globs as models type them, matched in any case and Unicode spelling.

use std::ffi::OsStr;

use edgeward_common::glob::{self, Syntax};
use regex::bytes::Regex;

use super::Walk;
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
    if path.is_empty() {
        path
    } else {
        [&path, "/"].concat()
    }
}

#[derive(Clone)]
pub struct Glob {
    regex: Regex,
    /// With a `/` it is matched against the path from the searched folder, else against the name.
    pub spans_folders: bool,
}

impl Glob {
    /// It also matches as if typed from the searched folder, and with its brackets as plain
    /// characters, which they are in `app/[id]/*.tsx`.
    pub fn new(typed: &str, walk: &Walk) -> Result<Self, ToolError> {
        let bad = |fault| {
            ToolError::Failed(format!(
                "That glob is not valid: {fault}. Write it like `*.rs`, `src/**/*.ts` or `*.{{md,txt}}`."
            ))
        };
        let mut forms = vec![typed.to_owned()];
        forms.extend(walk.below_a_start(typed));
        if typed.contains('[') {
            forms.extend(forms.clone().iter().map(|form| form.replace('[', "[[]")));
        }
        for form in &mut forms {
            *form = lowered(
                form.trim_start_matches("./")
                    .trim_start_matches('/')
                    .as_ref(),
            );
        }
        Ok(Self {
            regex: glob::compile(&forms, Syntax::Path).map_err(bad)?,
            spans_folders: typed.contains('/'),
        })
    }

    pub fn matches(&self, lowered: &[u8]) -> bool {
        self.regex.is_match(lowered)
    }
}

/// Which files to search: a list of globs, where `!` excludes.
#[derive(Clone, Default)]
pub struct Filter {
    included: Vec<Glob>,
    excluded: Vec<Glob>,
    /// The words of the included globs, among them the extensions that they spell out.
    words: Vec<String>,
}

impl Filter {
    pub fn new(typed: &str, walk: &Walk) -> Result<Self, ToolError> {
        if typed.len() > 1000 {
            return Err(ToolError::Failed(
                "`glob` is at most 1,000 bytes.".to_owned(),
            ));
        }
        let (mut filter, mut braces) = (Self::default(), 0);
        let items = typed.split(|c| {
            braces += i32::from(c == '{') - i32::from(c == '}');
            c == ',' && braces == 0
        });
        for item in items.map(str::trim).filter(|item| !item.is_empty()) {
            if !item.starts_with('!') {
                let words = item.split(|c: char| !c.is_alphanumeric());
                filter.words.extend(words.map(str::to_lowercase));
            }
            let (globs, item) = match item.strip_prefix('!') {
                Some(rest) => (&mut filter.excluded, rest),
                None => (&mut filter.included, item),
            };
            globs.push(Glob::new(item, walk)?);
            // `tests` or `tests/` stands for all in such a folder, but `*.js` not for `next.js/`.
            if item
                .rsplit('/')
                .next()
                .is_some_and(|last| !last.contains('*'))
            {
                let folder = item.trim_end_matches('/');
                let anywhere = if folder.contains('/') { "" } else { "**/" };
                globs.push(Glob::new(&format!("{anywhere}{folder}/**"), walk)?);
            }
        }
        Ok(filter)
    }

    /// Whether a file that passes was asked for by its type, and not just with all in its folder.
    pub fn names_type_of(&self, name: &OsStr) -> bool {
        let extension = std::path::Path::new(name).extension();
        extension.is_some_and(|extension| self.words.contains(&lowered(extension)))
    }

    /// `folder` is a [`lowered_folder`].
    pub fn passes(&self, folder: &str, name: &OsStr) -> bool {
        let path = format!("{folder}{}", lowered(name));
        let fits = |glob: &Glob| {
            let start = if glob.spans_folders { 0 } else { folder.len() };
            glob.matches(&path.as_bytes()[start..])
        };
        (self.included.is_empty() || self.included.iter().any(fits))
            && !self.excluded.iter().any(fits)
    }
}
