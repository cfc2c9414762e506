//! A removal never widens what clients may do, and a change that widens more than it says asks first.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::bail;
use edgeward_ingress::EdgeSpec;
use serde::{Deserialize, Serialize};
use toml_edit::DocumentMut;

use crate::{
    access::policy::Policy,
    config::{
        Config, Places,
        commands::{Added, Allowed},
        expand_home,
        file::through_link,
    },
    install::last_start::StartOverrides,
    owner::{
        Action, Level, Owner, clients::ChangeClient, commands::AddCommand, folders::AddFolder,
    },
};

/// Gives what the owner must hear and agree to before this action is performed, if anything.
#[derive(Serialize, Deserialize)]
#[serde(tag = "operation", content = "parameters")]
pub enum Preview {
    #[serde(rename = "folders.add")]
    Folder(AddFolder),
    #[serde(rename = "commands.add")]
    Command(AddCommand),
    #[serde(rename = "clients.change")]
    Client(ChangeClient),
}

impl Action for Preview {
    const NAME: &'static str = "preview";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Option<String>;

    fn level(&self, owner: &Owner) -> Level {
        let of_change = match self {
            Self::Folder(change) => change.level(owner),
            Self::Command(change) => change.level(owner),
            Self::Client(change) => change.level(owner),
        };
        // It changes nothing, but would tell which paths exist on the machine.
        match of_change {
            Level::SignedIn | Level::FreshProof => Level::SignedIn,
            Level::Machine => Level::Machine,
        }
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Option<String>> {
        match self {
            Self::Folder(change) => change.widening(owner),
            Self::Command(change) => change.widening(owner),
            Self::Client(change) => change.widening(owner),
        }
    }
}

/// Edits `config.toml` to take something out, unless clients would gain by that.
pub(in crate::owner) fn remove_from_config(
    owner: &Owner,
    remove: impl FnOnce(&mut DocumentMut) -> anyhow::Result<()>,
) -> anyhow::Result<Arc<Policy>> {
    let settings = &owner.app.settings;
    if !owner.app.policy.current().config.folders.is_empty() {
        settings.places.release_default_folder();
    }
    owner.app.policy.edit(|document| {
        let before = settings.config_file.parse(&document.to_string());
        remove(document)?;
        // Removing a faulty key is how a file is repaired.
        if let (Ok(before), Ok(after)) = (before, settings.config_file.parse(&document.to_string()))
            && let Some(gain) = opened_folder(owner, &before, &after)
                .or_else(|| wider_rule(&settings.places, &before, &after))
                .or_else(|| dropped_limit(&before, &after))
        {
            bail!("nothing was changed, because {gain}");
        }
        Ok(())
    })
}

/// The innermost shared folder that holds a real path, and whether it is read-only.
pub(in crate::owner) fn share_around(
    owner: &Owner,
    config: &Config,
    real: &Path,
) -> Option<(PathBuf, bool)> {
    let settings = &owner.app.settings;
    let mut roots = settings.roots.clone();
    if owner.live.is_none() {
        // The next start is likely to be given the same `--root`.
        roots.extend(StartOverrides::of_last_start(&settings.places.state_dir, config).roots);
    }
    let launched = roots.iter().map(|path| (path, false));
    let saved = (config.folders.iter()).map(|saved| (&saved.path, saved.read_only));
    launched
        .chain(saved)
        .map(|(path, read_only)| (settings.places.real(path), read_only))
        .filter(|(folder, _)| real.starts_with(folder))
        .max_by_key(|(folder, read_only)| (folder.iter().count(), *read_only))
}

fn opened_folder(owner: &Owner, before: &Config, after: &Config) -> Option<String> {
    let mut read_only = before.folders.iter().filter(|saved| saved.read_only);
    read_only.find_map(|saved| {
        let real = owner.app.settings.places.real(&saved.path);
        let (around, read_only) = share_around(owner, after, &real)?;
        (!read_only && real.exists()).then(|| {
            let (path, around) = (real.display(), around.display());
            format!(
                "{path} is read-only, and would become writable as part of the shared folder {around}. If you want that, first allow changes in it: `edgeward folders add {path}`"
            )
        })
    })
}

/// The longest rule decides, so a narrow one may be all that holds back a wide one.
fn wider_rule(places: &Places, before: &Config, after: &Config) -> Option<String> {
    let left = &after.commands.allow;
    let mut removed = (before.commands.allow.iter()).filter(|rule| !left.contains(rule));
    removed.find_map(|removed| {
        let fits = |rule: &&Added| match (&rule.what, &removed.what) {
            (Allowed::Prefix(wide), Allowed::Prefix(narrow)) => {
                !rule.exact && narrow.words.starts_with(&wide.words)
            }
            (Allowed::Scripts(folder), Allowed::Prefix(narrow)) => {
                let folder = places.real(&folder.0);
                let program = expand_home(narrow.words[0].as_ref(), &places.home);
                let script = through_link(&folder.join(program));
                script.starts_with(&folder) && script.is_file()
            }
            (Allowed::Scripts(one), Allowed::Scripts(other)) => {
                let (one, other) = (places.real(&one.0), places.real(&other.0));
                one.starts_with(&other) || other.starts_with(&one)
            }
            (Allowed::Prefix(_), Allowed::Scripts(_)) => false,
        };
        let next = left.iter().filter(fits).max_by_key(|rule| match &rule.what {
            Allowed::Prefix(prefix) => prefix.words.len(),
            Allowed::Scripts(_) => 0,
        })?;
        (!removed.rights.include(next.rights)).then(|| {
            format!(
                "`{}` ({}) would then run under the wider rule `{}` ({}). Remove or narrow that one first, or add this one again with the wider rights",
                removed.what, removed.rights, next.what, next.rights
            )
        })
    })
}

/// Settings whose absence means more than their presence.
fn dropped_limit(before: &Config, after: &Config) -> Option<String> {
    if after.edge.is_none() && before.edge.iter().any(|edge| *edge != EdgeSpec::Funnel) {
        return Some(
            "with no saved edge, edgeward publishes through Tailscale Funnel. If you want that, run `edgeward edge reset`".to_owned(),
        );
    }
    let unlisted = before.providers.iter().find(|(name, was)| {
        let now = after.providers.get(*name);
        was.choice.allow.is_some() && now.is_some_and(|now| now.choice.allow.is_none())
    });
    if let Some((name, _)) = unlisted {
        return Some(format!(
            "clients would get every tool of {name}. If you want that, run `edgeward providers tools {name} --allow-all`"
        ));
    }
    let undenied = before.providers.iter().find(|(name, was)| {
        (after.providers.get(*name)).is_some_and(|now| !now.choice.denies_all_that(&was.choice))
    });
    if let Some((name, _)) = undenied {
        return Some(format!(
            "clients could give {name} the arguments that you deny. If you want that, edit config.toml"
        ));
    }
    let enabled = after.operations.enabled();
    let mut recipes = before.operations.enabled().into_iter();
    let (id, _) = recipes.find(|(id, was)| {
        enabled.get(id).is_some_and(|now| {
            let is_unasked = was.destructive && !now.destructive;
            is_unasked || !was.rights().include(now.rights())
        })
    })?;
    Some(format!(
        "the operation `{id}` would get wider rights, or run without approval. If you want that, set it with `edgeward config set`, or in config.toml"
    ))
}
