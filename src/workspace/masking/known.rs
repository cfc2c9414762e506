//! The secret values in protected files, and a search for them in the forms that they travel in.

use std::{
    collections::{BTreeSet, HashSet},
    sync::LazyLock,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use regex::bytes::Regex;

use super::{MAX_SECRET_BYTES, Span, judge, patterns};

/// Of all values together: some thousands of them.
const MAX_KNOWN_BYTES: usize = 256 << 10;
/// Holding back less than this would delay ordinary output.
const SHORTEST_HELD: usize = 4;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
/// JavaScript leaves these as they are.
const RESERVED_IN_SCRIPTS: &AsciiSet = &RESERVED
    .remove(b'!')
    .remove(b'*')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')');

/// A name and its value, as env files, INI, YAML, TOML, JSON and `.netrc` write them.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u)
        (?: ([\w.-]+) ["']? [\ \t]* [=:] | \b(password) [\ \t] ) [\ \t]* (?: (?:Bearer|Basic|Token) \  )?
        (?: " (?: (?:Bearer|Basic|Token) \  )? ((?:[^"\\\r\n]|\\.)*) " | ' ([^'\r\n]*) ' | ([^\s"'{\[]\S*) )"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// As in git's `extraheader`.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)authorization: *\w+ +([\w+/=.-]+)").expect("the pattern is valid")
});

/// The secrets in a file. In an env file, a value's look is enough, whatever its name.
pub fn values_in(text: &[u8], is_env: bool) -> Vec<String> {
    let mut values = Vec::new();
    add_named(text, is_env, 2, &mut values);
    let headers = HEADER.captures_iter(text);
    values.extend(headers.map(|header| String::from_utf8_lossy(&header[1]).into_owned()));
    for span in patterns::find(text) {
        let value = String::from_utf8_lossy(&text[span]);
        values.push(percent_decode_str(&value).decode_utf8_lossy().into_owned());
        values.push(value.into_owned());
    }
    let whole = text.trim_ascii();
    let is_bare = |b: &u8| b.is_ascii_alphanumeric() || b"+/-_.".contains(b);
    if judge::looks_random(whole) && whole.iter().rev().skip_while(|b| **b == b'=').all(is_bare) {
        values.push(String::from_utf8_lossy(whole).into_owned());
    }
    values.sort();
    values.dedup();
    values
}

fn add_named(text: &[u8], is_env: bool, depth: usize, values: &mut Vec<String>) {
    for pair in PAIR.captures_iter(text) {
        let mut parts = pair.iter().skip(1).flatten();
        let mut next = || str::from_utf8(parts.next()?.as_bytes()).ok();
        let (Some(name), Some(value)) = (next(), next()) else {
            continue;
        };
        let is_plain = |b: u8| b.is_ascii_alphanumeric() || b"+/=-_".contains(&b);
        let is_random = is_env
            && !judge::is_setting_name(name)
            && value.bytes().all(is_plain)
            && judge::looks_random(value.as_bytes());
        if is_random || judge::is_secret_name(name) {
            values.push(value.to_owned());
            values.extend(serde_json::from_str::<String>(&format!("\"{value}\"")));
        }
        // A connection string or a URL holds pairs of its own.
        if depth > 0 {
            for part in value.split([';', '&', '?']) {
                add_named(part.as_bytes(), false, depth - 1, values);
            }
        }
    }
}

#[derive(Default)]
pub struct Known {
    finder: Option<AhoCorasick>,
    /// Sorted.
    forms: Vec<Vec<u8>>,
    lifted: HashSet<Vec<u8>>,
}

impl Known {
    /// Past the limit, the later `secrets` are left out.
    pub fn new<'a>(
        secrets: impl IntoIterator<Item = &'a String>,
        lifted: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let lifted: HashSet<_> = lifted
            .into_iter()
            .map(|value| value.clone().into_bytes())
            .collect();
        let (mut forms, mut bytes) = (BTreeSet::new(), 0);
        for value in secrets {
            if bytes < MAX_KNOWN_BYTES
                && !forms.contains(value.as_bytes())
                && !lifted.contains(value.as_bytes())
                && !value.contains(['\r', '\n'])
                && judge::is_distinctive(value)
            {
                bytes += value.len();
                forms.extend(forms_of(value).into_iter().map(String::into_bytes));
            }
        }
        let finder = (!forms.is_empty()).then(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(&forms)
                .expect("the values are within the limit")
        });
        Self {
            finder,
            forms: forms.into_iter().collect(),
            lifted,
        }
    }

    pub fn find(&self, text: &[u8]) -> impl Iterator<Item = Span> {
        let hits = self
            .finder
            .iter()
            .flat_map(move |finder| finder.find_iter(text));
        hits.map(|hit| hit.range())
    }

    pub fn is_lifted(&self, value: &[u8]) -> bool {
        self.lifted.contains(value)
    }

    /// Where the text ends in what may be the first part of a value.
    pub fn unfinished_in(&self, text: &[u8]) -> Option<usize> {
        let last = text.len().checked_sub(SHORTEST_HELD)?;
        (text.len().saturating_sub(MAX_SECRET_BYTES)..=last).find(|at| {
            let end = &text[*at..];
            let next = self.forms.partition_point(|form| form.as_slice() <= end);
            self.forms
                .get(next)
                .is_some_and(|form| form.starts_with(end))
        })
    }
}

fn forms_of(value: &str) -> Vec<String> {
    let mut forms = vec![
        value.to_owned(),
        value.replace('\\', r"\\").replace('"', "\\\""),
        // In a table's cell.
        value.replace('|', r"\|"),
        url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
        utf8_percent_encode(value, RESERVED).to_string(),
        utf8_percent_encode(value, RESERVED_IN_SCRIPTS).to_string(),
    ];
    // Inside a longer text, as in Basic authentication, it starts at any of a group's three bytes.
    for offset in 0..3usize {
        let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(offset) + value);
        let own = (offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3;
        for form in [&encoded[own.start..], &encoded[own]] {
            forms.extend([form.to_owned(), form.replace('+', "-").replace('/', "_")]);
        }
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_secret_values() {
        let seeds = [
            "export TOKEN='a1b2c3d4e5f6' # x\r\nURL=postgres://me:p%40ssw0rd123@host/db",
            r#"{"auths":{"a":{"auth":"bWU6aHVudGVyMi1zZWNyZXQ=","password":"\u00e9x81Kq0Zp\n"}}}"#,
            "TOKEN=b",
        ];
        edgeward_fuzz::bytes(seeds, |text| {
            for is_env in [true, false] {
                // An empty form would be found everywhere.
                let known = Known::new(&values_in(text, is_env), []);
                assert!(known.forms.iter().all(|form| !form.is_empty()));
            }
        });
    }
}
