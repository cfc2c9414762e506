//! A provider's secrets: kept apart from `config.toml`, and taken out of whatever it says about itself.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use crate::config::providers::Source;

/// Shorter values, such as `1` or `true`, would blot out ordinary words.
const MIN_SECRET_LENGTH: usize = 6;

/// Every value counts as a secret. It has no `Debug`, and is serialized only on its way to the
/// instance and the store.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    /// Variables for a command.
    pub env: BTreeMap<String, String>,
    /// Headers for a URL.
    pub headers: BTreeMap<String, String>,
    /// What `${NAME}` stands for in the command line or the URL.
    pub inline: BTreeMap<String, String>,
}

/// The first group that takes part in a match is the secret.
static LOOKS_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xi)
          ://[!-~&&[^/:@]]*:([!-~&&[^/]]+)@
        | ://([a-z0-9_-]{16,})@
        | (eyJ[a-z0-9_-]+\.eyJ[a-z0-9_.-]+)
        | NAME"?[=:]\ ?"?(?:(?:bearer|basic|token|api-?key)\ )?([!-~&&[^&;"]]+)"#;
    Regex::new(&pattern.replace("NAME", SECRET_NAME)).expect("the pattern is valid")
});
static SECRET_FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?i-u)^-[a-z0-9_-]*{SECRET_NAME}$")).expect("the pattern is valid")
});
const SECRET_NAME: &str =
    "(?:key|token|secret|pass(?:word|wd|phrase)|[_-]pass|pwd|[_-]pat|authorization|bearer|cookie)";

impl Secrets {
    pub fn names(&self) -> Vec<String> {
        self.entries().map(|(name, _)| name.clone()).collect()
    }

    /// With one, there is no sign-in.
    pub fn has_token(&self) -> bool {
        (self.headers.keys()).any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env.iter().chain(&self.headers).chain(&self.inline)
    }

    /// Takes in newer values. An empty one removes its name.
    pub fn update(&mut self, newer: Self) {
        let set = |kept: &mut BTreeMap<String, String>, name: String, value: String| {
            if value.is_empty() {
                kept.remove(&name);
            } else {
                kept.insert(name, value);
            }
        };
        for (name, value) in newer.env.into_iter().chain(newer.inline) {
            let is_inline = self.inline.contains_key(&name);
            let kept = if is_inline {
                &mut self.inline
            } else {
                &mut self.env
            };
            set(kept, name, value);
        }
        for (name, value) in newer.headers {
            self.headers
                .retain(|old, _| !old.eq_ignore_ascii_case(&name));
            set(&mut self.headers, name, value);
        }
    }

    /// Refuses a secret that would never reach the provider.
    pub fn check_fit(&self, source: &Source) -> Result<(), &'static str> {
        let is_named_in = |url: &String, name: &String| {
            let mut texts = self.headers.values().chain([url]);
            texts.any(|text| text.contains(&placeholder(name)))
        };
        match source {
            Source::Command { .. } if !self.headers.is_empty() => {
                Err("headers go with a URL; give a command its secrets with --env")
            }
            Source::Url(url) if !self.env.keys().all(|name| is_named_in(url, name)) => Err(
                "a URL has no use for a variable unless it or a header names it as ${NAME}; give it its secrets with --header or --token-file",
            ),
            _ => Ok(()),
        }
    }

    /// Puts the secrets in place of their `${NAME}`s. Any other is left for the provider to read.
    pub fn fill(&self, text: &str) -> String {
        let values = self.inline.iter().chain(&self.env);
        values.fold(text.to_owned(), |text, (name, value)| {
            text.replace(&placeholder(name), value)
        })
    }

    /// Longest first: each word of each value, and each secret inside one, such as the password in
    /// a database's URL. A provider may print just that part.
    pub fn words(&self) -> Vec<String> {
        let mut inside = Self::default();
        for (_, value) in self.entries() {
            inside.lift_parts(value);
        }
        let words = self
            .entries()
            .chain(inside.entries())
            .flat_map(|(_, value)| value.split_whitespace());
        let mut words: Vec<String> = words
            .filter(|word| word.len() >= MIN_SECRET_LENGTH && *word != "Bearer")
            .map(str::to_owned)
            .collect();
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        words
    }

    /// Moves what looks like a secret out of a command line or URL, leaving `${SECRET_1}` there.
    pub fn lift_from(&mut self, source: &mut Source) {
        match source {
            Source::Url(url) => *url = self.lift_parts(url),
            Source::Command { args, .. } => {
                let mut after_flag = false;
                for arg in args {
                    let is_secret = after_flag && !arg.starts_with('-');
                    after_flag = SECRET_FLAG.is_match(arg);
                    *arg = if is_secret {
                        self.lift(arg)
                    } else {
                        self.lift_parts(arg)
                    };
                }
            }
        }
    }

    fn lift_parts(&mut self, text: &str) -> String {
        let text = LOOKS_SECRET.replace_all(text, |found: &Captures| {
            let whole = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
            let before = &text[whole.start()..secret.start()];
            let after = &text[secret.end()..whole.end()];
            format!("{before}{}{after}", self.lift(secret.as_str()))
        });
        if std::path::Path::new(&*text).is_absolute() {
            return text.into_owned();
        }
        // Some services put the key in the URL's path, and some programs take it bare.
        let (host, rest) = text.split_at(text.find("://").map_or(0, |scheme| {
            let authority = scheme + 3;
            text[authority..]
                .find(['/', '?'])
                .map_or(text.len(), |end| authority + end)
        }));
        let parts = rest.split_inclusive(['/', '?', '&', '=', ' ']).map(|part| {
            let word = part.trim_end_matches(['/', '?', '&', '=', ' ']);
            if looks_random(word) {
                self.lift(word) + &part[word.len()..]
            } else {
                part.to_owned()
            }
        });
        host.to_owned() + &parts.collect::<String>()
    }

    fn lift(&mut self, secret: &str) -> String {
        if secret.contains("${") {
            return secret.to_owned();
        }
        let name = format!("SECRET_{}", self.inline.len() + 1);
        self.inline.insert(name.clone(), secret.to_owned());
        placeholder(&name)
    }
}

fn placeholder(name: &str) -> String {
    format!("${{{name}}}")
}

fn looks_random(word: &str) -> bool {
    let digits = word.bytes().filter(u8::is_ascii_digit).count();
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    word.len() >= 20 && (3..word.len()).contains(&digits) && word.bytes().all(is_token)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(variables: &[(&str, &str)]) -> Secrets {
        let owned = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        Secrets {
            env: owned.collect(),
            ..Secrets::default()
        }
    }

    #[test]
    fn a_secret_inside_a_value_is_a_word_of_its_own() {
        let words = env(&[
            ("DATABASE_URL", "postgres://me:hush-one@db/x"),
            (
                "HEADERS",
                r#"{"Authorization": "Bearer hush-two", "V": "1"}"#,
            ),
            ("ODBC", "Server=db;Password=hush-three;"),
        ])
        .words();
        for secret in ["hush-one", "hush-two", "hush-three"] {
            assert!(words.iter().any(|word| word == secret), "{words:?}");
        }
    }

    #[test]
    fn an_update_removes_only_what_it_names() {
        let mut secrets = env(&[("EMPTY", ""), ("OLD", "1")]);
        secrets.update(env(&[("OLD", ""), ("NEW", "2")]));
        assert_eq!(secrets.names(), ["EMPTY", "NEW"]);
    }

    #[test]
    fn secrets_leave_a_command_line_and_come_back_unchanged() {
        for (typed, saved) in [
            (
                "--api-key abc --port 80",
                "--api-key '${SECRET_1}' --port 80",
            ),
            ("--access-token=abc", "'--access-token=${SECRET_1}'"),
            (
                "postgresql://me:p@ss@db/x",
                "'postgresql://me:${SECRET_1}@db/x'",
            ),
            (
                "-e GITHUB_TOKEN=abc img",
                "-e 'GITHUB_TOKEN=${SECRET_1}' img",
            ),
            (
                "-H 'Authorization: Bearer abc'",
                "-H 'Authorization: Bearer ${SECRET_1}'",
            ),
            (r#"'{"apiKey": "abc"}'"#, r#"'{"apiKey": "${SECRET_1}"}'"#),
            (
                "https://h/mcp?api_key=abc&v=1",
                "'https://h/mcp?api_key=${SECRET_1}&v=1'",
            ),
            (
                "https://h/s/Zm9v1YmFy2YmF63cXV4eHl6/mcp",
                "'https://h/s/${SECRET_1}/mcp'",
            ),
            ("sk_live_4eC39HqLyjWDarjtT1zdp7dc", "'${SECRET_1}'"),
            (
                "--auth0-token a --pat b --db-pass c",
                "--auth0-token '${SECRET_1}' --pat '${SECRET_2}' --db-pass '${SECRET_3}'",
            ),
            (
                "-H 'Authorization: Token abc'",
                "-H 'Authorization: Token ${SECRET_1}'",
            ),
            ("-H 'Cookie: sid=abc'", "-H 'Cookie: ${SECRET_1}'"),
            (
                "https://ghp_abcdefghijklmnop@h/x",
                "'https://${SECRET_1}@h/x'",
            ),
            ("eyJhbGciOiJ9.eyJzdWIiOiJ9.c2ln", "'${SECRET_1}'"),
            (
                "--bypass a --compat b git+ssh://git@h/x",
                "--bypass a --compat b git+ssh://git@h/x",
            ),
            ("--token '${MINE}'", "--token '${MINE}'"),
            (
                "-y @scope/server-filesystem@2026.8.31 é",
                "-y @scope/server-filesystem@2026.8.31 é",
            ),
            ("http://localhost:3001/mcp", "http://localhost:3001/mcp"),
        ] {
            let command = |line| {
                Source::new(shlex::split(&format!("p {line}")).unwrap(), None, None).unwrap()
            };
            let (mut source, mut secrets) = (command(typed), Secrets::default());
            secrets.lift_from(&mut source);
            assert_eq!(source, command(saved));
            let Source::Command { args, .. } = source else {
                unreachable!()
            };
            let filled: Vec<_> = args.iter().map(|arg| secrets.fill(arg)).collect();
            assert_eq!(filled, shlex::split(typed).unwrap());
        }
    }
}
