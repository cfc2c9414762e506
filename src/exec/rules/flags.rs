//! Lists of allowed flags: `-l` takes no value, `-n=` needs one, `--stat[=]` may have one attached,
//! and `--merged=HEAD` has a default. `@name` stands for a list that several git commands share.

use serde::Deserialize;

const SHARED: [(&str, &str); 4] = [
    (
        "@patch",
        "-b -p -s -u -w -W -z -U[=] --check --compact-summary --function-context --histogram --ignore-all-space \
         --ignore-blank-lines --ignore-cr-at-eol --ignore-space-change --minimal --name-only --name-status \
         --no-patch --no-prefix --numstat --patch --patience --raw --shortstat --stat[=] --summary --unified[=] \
         --word-diff[=]",
    ),
    (
        "@commit",
        "--abbrev[=] --abbrev-commit --date= --decorate[=] --format= --no-decorate --oneline --pretty[=] \
         --relative-date",
    ),
    (
        "@history",
        "-E -i -n= --after= --all --author= --before= --branches[=] --committer= --date-order --first-parent \
         --grep= --invert-grep --max-count= --merges --no-merges --remotes[=] --reverse --since= --skip= --tags[=] \
         --topo-order --until=",
    ),
    (
        "@refs",
        "-l --contains=HEAD --format= --list --merged=HEAD --no-merged=HEAD --points-at=HEAD --sort=",
    ),
];

#[derive(Default, Deserialize)]
#[serde(from = "String")]
pub struct FlagSet(pub(super) Vec<Spec>);

pub(super) struct Spec {
    pub name: String,
    pub value: Value,
}

pub(super) enum Value {
    Never,
    IfAttached,
    Needed { default: Option<String> },
}

/// A flag as it was given.
pub struct Flag {
    pub name: &'static str,
    pub value: Option<String>,
    attach: bool,
}

impl From<String> for FlagSet {
    fn from(list: String) -> Self {
        let expanded = list.split_whitespace().flat_map(|word| {
            SHARED
                .iter()
                .find(|(name, _)| *name == word)
                .map_or(word, |(_, list)| list)
                .split_whitespace()
        });
        let specs = expanded.map(|word| {
            let (name, value) = match (word.strip_suffix("[=]"), word.split_once('=')) {
                (Some(name), _) => (name, Value::IfAttached),
                (_, Some((name, ""))) => (name, Value::Needed { default: None }),
                (_, Some((name, default))) => (
                    name,
                    Value::Needed {
                        default: Some(default.to_owned()),
                    },
                ),
                _ => (word, Value::Never),
            };
            Spec {
                name: name.to_owned(),
                value,
            }
        });
        Self(specs.collect())
    }
}

impl FlagSet {
    pub(super) fn get(&self, name: &str) -> Option<&Spec> {
        self.0.iter().find(|spec| spec.name == name)
    }

    pub fn contains(&self, flag: &Flag) -> bool {
        self.get(flag.name).is_some()
    }
}

impl Spec {
    pub fn takes_value(&self) -> bool {
        !matches!(self.value, Value::Never)
    }

    pub fn read<'a>(
        &'static self,
        attached: Option<&str>,
        arguments: &mut impl Iterator<Item = &'a str>,
    ) -> Result<Flag, String> {
        let name = self.name.as_str();
        let value = match (&self.value, attached) {
            (Value::Never, Some(_)) => return Err(format!("`{name}` takes no value")),
            (Value::Needed { default }, None) => {
                let value = arguments
                    .next()
                    .map(str::to_owned)
                    .or_else(|| default.clone());
                Some(value.ok_or_else(|| format!("`{name}` needs a value"))?)
            }
            _ => attached.map(str::to_owned),
        };
        Ok(Flag {
            name,
            value,
            attach: matches!(self.value, Value::IfAttached),
        })
    }
}

impl Flag {
    pub fn words(&self) -> Vec<String> {
        let name = self.name;
        match &self.value {
            None => vec![name.to_owned()],
            Some(value) if name.starts_with("--") => vec![format!("{name}={value}")],
            Some(value) if self.attach => vec![format!("{name}{value}")],
            Some(value) => vec![name.to_owned(), value.clone()],
        }
    }
}
