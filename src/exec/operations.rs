//! Fills an operation's recipe with a client's values.

use std::{collections::BTreeMap, path::Path, time::Duration};

use edgeward_common::text::printable;
use serde_json::{Map, Value};

use super::{Context, ExecError, Job, elevated};
use crate::config::{
    commands::{Kind, Recipe},
    expand_home,
};

const SUDO_NOTE: &str = "If sudo wants a password, the owner has yet to install the lines that `edgeward operations sudoers` prints. Never ask for that password.";

pub struct Filled {
    pub job: Job,
    /// Exactly what will run, with the recipe's variables in front as a shell would write them.
    pub argv: Vec<String>,
    pub destructive: bool,
    pub time_limit: Option<Duration>,
}

impl Context {
    /// Moves the context to the recipe's folder.
    pub fn operation(&mut self, id: &str, given: &Map<String, Value>) -> Result<Filled, ExecError> {
        let mut enabled = self.policy.config.operations.enabled();
        let Some(recipe) = enabled.remove(id) else {
            let known = if enabled.is_empty() {
                "none".to_owned()
            } else {
                enabled.into_keys().collect::<Vec<_>>().join(", ")
            };
            return Err(ExecError::Refused(format!(
                "There is no operation `{}`. The owner has turned on: {known}. They can add one with `edgeward operations enable NAME`, or in config.toml.",
                printable(id, 80)
            )));
        };
        let values = self.values(id, &recipe, given)?;
        let mut argv = recipe
            .argv
            .iter()
            .map(|template| argument(template, &values))
            .collect::<Result<Vec<_>, _>>()?;
        argv[0] = expand_home(Path::new(&argv[0]), self.home())
            .to_string_lossy()
            .into_owned();
        if recipe.elevated {
            argv = elevated::through_sudo(&argv).map_err(|why| {
                ExecError::Refused(format!("`{id}` can't run as root, because {why}."))
            })?;
            // Never a folder that a client can fill.
            self.cwd = "/".into();
        } else if let Some(cwd) = &recipe.cwd {
            let typed = cwd.expanded(self.home());
            let confined = self.policy.config.commands.sandbox && !recipe.unconfined;
            self.cwd = if confined {
                super::folder(&self.layout, &typed.to_string_lossy(), None)?
            } else {
                typed
            };
        }
        let mut job = self.job_writing(
            self.roots(false).collect(),
            self.program(&argv[0])?,
            &argv,
            recipe.rights(),
        )?;
        job.needs_output = recipe.needs_output;
        job.if_it_fails = recipe.elevated.then_some(SUDO_NOTE);
        job.plans()
            .for_each(|plan| self.open_own_folders(plan, &recipe.own_folders));
        for (name, template) in recipe.env.iter().rev() {
            let value = fill(template, &values);
            argv.insert(0, format!("{}={value}", name.0));
            job.steps
                .iter_mut()
                .for_each(|step| step.env.push(((&name.0).into(), (&value).into())));
        }
        Ok(Filled {
            job,
            argv,
            destructive: recipe.destructive,
            time_limit: recipe.timeout_seconds.map(Duration::from_secs),
        })
    }

    fn values(
        &self,
        id: &str,
        recipe: &Recipe,
        given: &Map<String, Value>,
    ) -> Result<BTreeMap<String, String>, ExecError> {
        let refuse = |fault: String| {
            let params: Vec<String> = recipe
                .params
                .iter()
                .map(|(name, param)| format!("`{}` ({})", name.0, param.kind))
                .collect();
            ExecError::Refused(format!(
                "{fault}. `{id}` takes: {}.",
                if params.is_empty() {
                    "nothing".to_owned()
                } else {
                    params.join(", ")
                }
            ))
        };
        if let Some(unknown) = given
            .keys()
            .find(|name| !recipe.params.keys().any(|known| known.0 == **name))
        {
            return Err(refuse(format!(
                "There is no parameter `{}`",
                printable(unknown, 60)
            )));
        }
        let mut values = BTreeMap::new();
        for (name, param) in &recipe.params {
            let name = &name.0;
            let value = given
                .get(name)
                .filter(|value| !value.is_null())
                .or(param.default.as_ref());
            let value = value.ok_or_else(|| refuse(format!("`{name}` is missing")))?;
            let mut text = param
                .kind
                .accept(value)
                .map_err(|fault| refuse(format!("`{name}` {fault}")))?;
            if param.kind == (Kind::Path {}) {
                text = self
                    .layout
                    .operand(&text, None)?
                    .to_string_lossy()
                    .into_owned();
            }
            values.insert(name.clone(), text);
        }
        Ok(values)
    }
}

fn argument(template: &str, values: &BTreeMap<String, String>) -> Result<String, ExecError> {
    let word = fill(template, values);
    let is_flag = |text: &str| text.starts_with('-') || cfg!(windows) && text.starts_with('/');
    if is_flag(&word) && !is_flag(template) {
        return Err(ExecError::Refused(format!(
            "The value for {template} would be read as a flag. Start it with another character."
        )));
    }
    Ok(word)
}

/// In one pass, so that a value is never searched for placeholders. Other braces stay as they are.
pub(super) fn fill(template: &str, values: &BTreeMap<String, String>) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once('}')
            .and_then(|(name, rest)| Some((values.get(name)?, rest)))
        {
            Some((value, rest)) => filled.extend([value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_text_and_never_a_flag() {
        let values = [("a", "{b}"), ("b", "-x"), ("c", "")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        assert_eq!(
            argument("{{.Name}} {a}{c}", &values).unwrap(),
            "{{.Name}} {b}"
        );
        assert_eq!(argument("--name={b}", &values).unwrap(), "--name=-x");
        assert!(argument("{b}", &values).is_err() && argument("{c}{b}", &values).is_err());
    }
}
