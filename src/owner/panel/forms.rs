//! Actions that take a panel form's fields as typed, and hand on to the ones that the CLI uses.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Context;
use edgeward_common::{private, secret::random_id};
use edgeward_ingress::{EdgeFlags, EdgeSpec};
use serde::{Deserialize, Serialize};

use crate::{
    config::{Faults, expand_home},
    owner::{
        Action, Level, Owner,
        edge::{EdgeChange, SaveEdge},
        providers::AddProvider,
        usage,
    },
};

/// Holds the secrets of the edge that was picked in the panel.
const UPLOADS: &str = "uploads";

#[derive(Serialize, Deserialize)]
pub struct PickEdge {
    flags: EdgeFlags,
    upload: Option<Upload>,
}

/// The contents of the file that a flag would name.
#[derive(Serialize, Deserialize)]
struct Upload {
    flag: FileFlag,
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum FileFlag {
    Tunnel,
    TunnelToken,
    OpenaiKeyFile,
}

impl Action for PickEdge {
    const NAME: &'static str = "edge.pick";
    type Output = EdgeChange;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        let flags = serde_json::to_value(&self.flags).unwrap_or_default();
        let set = flags
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| match value.as_str() {
                Some(value) => Some(format!("{name} {value}")),
                None => (*value == true).then(|| name.clone()),
            });
        Some(set.collect::<Vec<_>>().join(", "))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<EdgeChange> {
        let uploads = owner.app.settings.places.state_dir.join(UPLOADS);
        let spec = Some(self.spec(owner, &uploads)?);
        let change = SaveEdge { spec }.run(owner).await?;
        let policy = owner.app.policy.current();
        let edges = policy.config.edge.iter().chain([&policy.edge.spec]);
        let in_use: Vec<PathBuf> = edges.flat_map(EdgeSpec::secret_files).collect();
        for entry in std::fs::read_dir(&uploads).into_iter().flatten().flatten() {
            if !in_use.contains(&entry.path()) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
        Ok(change)
    }
}

impl PickEdge {
    fn spec(self, owner: &Owner, uploads: &Path) -> anyhow::Result<EdgeSpec> {
        let Self { mut flags, upload } = self;
        let file = uploads.join(random_id("secret"));
        if let Some(Upload { flag, bytes }) = upload {
            private::create_dir(uploads)
                .and_then(|()| private::replace(&file, &bytes))
                .context("can't save the upload")?;
            *match flag {
                FileFlag::Tunnel => &mut flags.tunnel,
                FileFlag::TunnelToken => &mut flags.tunnel_token,
                FileFlag::OpenaiKeyFile => &mut flags.openai_key_file,
            } = Some(file.clone());
        }
        let home = &owner.app.settings.places.home;
        let spec = flags.spec(home).map_err(|mut faults| {
            let _ = std::fs::remove_file(&file);
            for fault in &mut faults {
                *fault = fault
                    .replace(&file.display().to_string(), "(what you gave)")
                    .replace("--origin: ", "");
            }
            Faults(faults)
        });
        spec?.ok_or_else(|| usage("no edge was picked"))
    }
}

#[derive(Serialize, Deserialize)]
pub struct AddTypedProvider {
    name: String,
    /// A URL or a command line.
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
