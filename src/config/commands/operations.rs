//! Operations: named recipes with typed parameters.

mod parameter;

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

pub use parameter::{Kind, Param};
use serde::{Deserialize, Serialize};

use super::{Anchored, Rights, VariableName};

pub const MAX_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;
/// Each is a line in sudoers.
const MAX_ELEVATED_FORMS: usize = 100;
/// The operation of the catalogue whose choices are `operations.services`.
pub const SERVICE_RESTART: &str = "service_restart";

/// The operations that ship with edgeward, for this operating system.
pub static CATALOGUE: LazyLock<BTreeMap<String, Recipe>> =
    LazyLock::new(|| catalogue(std::env::consts::OS));

fn catalogue(system: &str) -> BTreeMap<String, Recipe> {
    let mut sections: BTreeMap<String, BTreeMap<String, Recipe>> =
        toml_edit::de::from_str(include_str!("catalogue.toml"))
            .expect("a test parses the same text");
    ["any", system]
        .into_iter()
        .filter_map(|name| sections.remove(name))
        .flatten()
        .collect()
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct OperationsConfig {
    /// Those of the catalogue that are turned on.
    pub catalogue: Vec<CatalogueName>,
    /// Those among them that may run with no sandbox.
    pub unconfined: Vec<CatalogueName>,
    /// The system's services that `service_restart` may restart.
    pub services: Vec<ServiceName>,
    /// The owner's own. One with a name from the catalogue replaces it.
    pub recipes: BTreeMap<String, Recipe>,
}

impl OperationsConfig {
    /// All that are on, by id.
    pub fn enabled(&self) -> BTreeMap<&str, Recipe> {
        let shipped = self.catalogue.iter().filter_map(|name| {
            let mut recipe = CATALOGUE.get(&name.0)?.clone();
            recipe.unconfined |= self.unconfined.contains(name);
            if name.0 == SERVICE_RESTART {
                let choices = Vec::from_iter(self.services.iter().map(|name| name.0.clone()));
                recipe.params.values_mut().next()?.kind = Kind::Choice { choices };
            }
            Some((name.0.as_str(), recipe))
        });
        let own = self.recipes.iter();
        let own = own.map(|(id, recipe)| (id.as_str(), recipe.clone()));
        shipped.chain(own).collect()
    }
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct ServiceName(String);

impl TryFrom<String> for ServiceName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && is_plain(&name)
            && !name.contains('/')
        {
            return Ok(Self(name));
        }
        Err(format!(
            "`{name}` is no service's name; write each whole, such as nginx"
        ))
    }
}

/// Whether sudoers can take the word for nothing but itself.
fn is_plain(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./@+%,:=".contains(c))
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct CatalogueName(pub String);

impl TryFrom<String> for CatalogueName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if CATALOGUE.contains_key(&name) {
            return Ok(Self(name));
        }
        let known: Vec<&str> = CATALOGUE.keys().map(String::as_str).collect();
        Err(format!(
            "the catalogue has no operation `{name}`; it has {}",
            known.join(", ")
        ))
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct Recipe {
    pub description: String,
    /// `{name}` stands for a parameter's value.
    pub argv: Vec<String>,
    /// Variables to set. `{name}` works here too.
    pub env: BTreeMap<VariableName, String>,
    pub params: BTreeMap<VariableName, Param>,
    /// The first shared folder if none.
    pub cwd: Option<Anchored>,
    pub timeout_seconds: Option<u64>,
    pub destructive: bool,
    /// Exit 0 with nothing on stdout is a failure.
    pub needs_output: bool,
    /// Where the program keeps its own settings and login. It may read and write them, even if
    /// they are protected.
    pub own_folders: Vec<Anchored>,
    pub network: bool,
    pub read_only: bool,
    pub unconfined: bool,
    /// It runs as root, through sudo. That makes it unconfined and destructive too.
    pub elevated: bool,
}

impl Serialize for Recipe {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Recipe {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut recipe = Self::deserialize(deserializer)?;
        recipe.unconfined |= recipe.elevated;
        recipe.destructive |= recipe.elevated;
        recipe
            .check()
            .map(|()| recipe)
            .map_err(serde::de::Error::custom)
    }
}

impl Recipe {
    pub fn rights(&self) -> Rights {
        Rights {
            network: self.network,
            read_only: self.read_only,
            unconfined: self.unconfined,
        }
    }

    fn check(&self) -> Result<(), String> {
        let program = self
            .argv
            .first()
            .ok_or("an operation needs `argv`, such as [\"make\", \"deploy\"]")?;
        if program.contains(' ') && !program.contains(std::path::is_separator) {
            return Err(
                "each word of `argv` is a string of its own, such as [\"make\", \"deploy\"]"
                    .to_owned(),
            );
        }
        if self
            .timeout_seconds
            .is_some_and(|seconds| !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds))
        {
            return Err(format!(
                "`timeout_seconds` must be from 1 to {MAX_TIMEOUT_SECONDS}"
            ));
        }
        for (VariableName(name), param) in &self.params {
            let placeholder = format!("{{{name}}}");
            if !self
                .argv
                .iter()
                .chain(self.env.values())
                .any(|text| text.contains(&placeholder))
            {
                return Err(format!(
                    "the parameter `{name}` is never used; write {placeholder} in `argv` or `env`"
                ));
            }
            if program.contains(&placeholder) {
                return Err(format!("{placeholder} can't name the program"));
            }
            if matches!(param.kind, Kind::Text {} | Kind::Path {})
                && self
                    .scripts()
                    .iter()
                    .any(|script| script.contains(&placeholder))
            {
                return Err(format!(
                    "{placeholder} would be run as part of a script; pass it in `env`, and read the variable there"
                ));
            }
            if let Some(default) = &param.default {
                param
                    .kind
                    .accept(default)
                    .map_err(|fault| format!("the default of `{name}` {fault}"))?;
            }
        }
        if self.elevated {
            self.check_elevated()?;
        }
        Ok(())
    }

    /// Sudoers must be able to spell out every command, with no wildcard.
    fn check_elevated(&self) -> Result<(), String> {
        if !self.env.is_empty() || self.cwd.is_some() {
            return Err("an elevated operation has no `env` or `cwd`; set them in a script that only root can change".to_owned());
        }
        let (mut words, mut forms) = (self.argv.clone(), 1_usize);
        for (VariableName(name), param) in &self.params {
            let values = param.kind.all_values().ok_or_else(|| {
                format!("in an elevated operation, `{name}` must be a `choice` or a small range of integers")
            })?;
            forms = forms.saturating_mul(values.len());
            for word in &mut words {
                *word = word.replace(&format!("{{{name}}}"), "x");
            }
            words.extend(values);
        }
        if forms > MAX_ELEVATED_FORMS {
            return Err(format!(
                "an elevated operation can have at most {MAX_ELEVATED_FORMS} forms"
            ));
        }
        match words.iter().find(|word| !is_plain(word)) {
            Some(word) => Err(format!(
                "sudoers can't spell `{word}` exactly; an elevated operation takes letters, digits and -_./@+%,:= only, so put the rest in a script that only root can change"
            )),
            None => Ok(()),
        }
    }

    /// The arguments that the program would run as code.
    fn scripts(&self) -> &[String] {
        let program = Path::new(&self.argv[0])
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let rest_after = |is_flag: fn(&str) -> bool| {
            self.argv
                .iter()
                .position(|word| is_flag(word))
                .map(|flag| &self.argv[flag + 1..])
        };
        let next_after = |is_flag| rest_after(is_flag).and_then(|rest| rest.get(..1));
        match program.trim_end_matches(|c: char| c.is_ascii_digit()) {
            "sh" | "bash" | "dash" | "zsh" | "ksh" | "fish" | "python" => next_after(|word| {
                word.starts_with('-') && !word.starts_with("--") && word.ends_with('c')
            }),
            "node" | "perl" | "ruby" | "osascript" => next_after(|word| word == "-e"),
            "powershell" | "pwsh"
                if rest_after(|word| word.eq_ignore_ascii_case("-file")).is_some() =>
            {
                None
            }
            "powershell" | "pwsh" | "cmd" => self.argv.get(1..),
            _ => None,
        }
        .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_system_has_the_same_catalogue_but_for_user_services() {
        let [mut linux, macos, windows] = ["linux", "macos", "windows"]
            .map(|system| catalogue(system).into_keys().collect::<Vec<_>>());
        assert_eq!((linux.len(), &linux), (15, &macos));
        linux.retain(|name| name != "user_service_restart");
        assert_eq!(linux, windows);
    }

    #[test]
    fn no_value_is_spliced_into_powershell() {
        for recipe in catalogue("windows")
            .values()
            .filter(|recipe| recipe.argv[0] == "powershell")
        {
            assert!(
                recipe
                    .params
                    .keys()
                    .all(|name| !recipe.argv.concat().contains(&format!("{{{}}}", name.0)))
            );
        }
    }
}
