//! Actions that take a panel form's fields as typed, and hand on to the ones that the CLI uses.

use std::{collections::BTreeMap, path::Path};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::{
    config::expand_home,
    owner::{
        Action, Level, Owner,
        providers::{AddProvider, SetProviderSecrets},
        usage,
    },
    providers::{Preset, Secrets},
};

#[derive(Serialize, Deserialize)]
pub struct AddTypedProvider {
    name: String,
    /// A URL, a preset's name or a command line.
    source: String,
    /// One a line: `Name: value` for a URL, `NAME=value` for a command.
    secrets: String,
}

impl Action for AddTypedProvider {
    const NAME: &'static str = "providers.add_typed";
    type Output = <AddProvider as Action>::Output;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Self::Output> {
        let mut provider = AddProvider {
            name: self.name.trim().to_owned(),
            ..AddProvider::default()
        };
        let source = self.source.trim();
        if source.starts_with("http://") || source.starts_with("https://") {
            provider.url = Some(source.to_owned());
            provider.secrets.headers = pairs(&self.secrets, ':')?;
        } else if let Ok(preset) = Preset::from_str(source, true) {
            provider.use_preset(preset)?;
        } else {
            let words = shlex::split(source)
                .ok_or_else(|| usage("the command has a quote that is not closed"))?;
            let home = &owner.app.settings.places.home;
            provider.command = words
                .iter()
                .map(|word| expand_home(Path::new(word), home).display().to_string())
                .collect();
            provider.secrets.env = pairs(&self.secrets, '=')?;
        }
        provider.run(owner).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct SetTypedSecrets {
    name: String,
    /// One a line: `Name: value` is a header, and `NAME=value` a variable.
    secrets: String,
}

impl Action for SetTypedSecrets {
    const NAME: &'static str = "providers.secrets_typed";
    type Output = <SetProviderSecrets as Action>::Output;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(format!("{}: secrets", self.name))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Self::Output> {
        let is_header = |line: &&str| line.matches([':', '=']).next() == Some(":");
        let (headers, variables): (Vec<_>, Vec<_>) = self.secrets.lines().partition(is_header);
        let secrets = Secrets {
            headers: pairs(&headers.join("\n"), ':')?,
            env: pairs(&variables.join("\n"), '=')?,
            ..Secrets::default()
        };
        let name = self.name;
        SetProviderSecrets { name, secrets }.run(owner).await
    }
}

fn pairs(lines: &str, separator: char) -> anyhow::Result<BTreeMap<String, String>> {
    let lines = lines.lines().filter(|line| !line.trim().is_empty());
    lines
        .map(|line| {
            let (name, value) = line
                .split_once(separator)
                .ok_or_else(|| usage(format!("write each secret as NAME{separator}VALUE")))?;
            Ok((name.trim().to_owned(), value.trim().to_owned()))
        })
        .collect()
}
