//! Saving what a service is to run with.

use std::collections::BTreeMap;

use anyhow::Context;
use edgeward_common::{keychain, private};
use edgeward_ingress::{Choice, EdgeReport, EdgeSpec, Source};
use serde::{Deserialize, Serialize};

use super::{
    Action, Level, Owner,
    edge::{AddEdge, SaveEdge},
    folders::{self, Shared},
    settings::SetConfig,
};
use crate::{
    config::{SavedFolder, expand_home, file},
    install::{last_start, layout::edge_secret, with_copied_secret},
};

/// Puts in `config.toml` what a launch was given. There the panel can still change it, and a backup
/// has it.
#[derive(Serialize, Deserialize)]
pub struct KeepForService {
    pub edge: Option<EdgeSpec>,
    /// The edge's secret, where the service could not get at it otherwise.
    pub secret: Option<Vec<u8>>,
    /// Each with its secret, in the same case.
    #[serde(default)]
    pub added_edges: Vec<(EdgeSpec, Option<Vec<u8>>)>,
    pub folders: Vec<SavedFolder>,
    pub variables: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub changed: bool,
    /// The one that the precedence picks.
    pub edge: EdgeReport,
    /// That one and the added ones.
    pub edges: Vec<EdgeReport>,
    pub folders: Vec<Shared>,
}

impl Action for KeepForService {
    const NAME: &'static str = "service.keep";
    type Output = Kept;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        let edge = self.edge.iter().map(|edge| edge.kind().to_string());
        let folders = self.folders.iter();
        let kept: Vec<String> = edge
            .chain(folders.map(|folder| folder.path.display().to_string()))
            .chain(self.variables.keys().cloned())
            .collect();
        Some(kept.join(", "))
    }

    async fn run(mut self, owner: &Owner) -> anyhow::Result<Kept> {
        let settings = &owner.app.settings;
        let state_dir = &settings.places.state_dir;
        let before = settings.config_file.text()?;
        for folder in &mut self.folders {
            folder.path = expand_home(&folder.path, &settings.places.home);
            std::fs::read_dir(&folder.path).with_context(|| {
                format!(
                    "the service can't open {}; give its account access, or name the folders with --root",
                    folder.path.display()
                )
            })?;
        }
        let mut new_secret = false;
        let mut within_reach = |spec, source, secret: Option<Vec<u8>>| {
            let Some(secret) = secret else {
                return Ok(spec);
            };
            let edge = with_copied_secret(Choice { spec, source }, state_dir);
            let (copy, secret) = (state_dir.join(edge_secret(&edge)), keychain::open(secret)?);
            if !std::fs::read(&copy)
                .is_ok_and(|kept| keychain::open(kept).is_ok_and(|kept| kept == secret))
            {
                let store = owner.app.policy.current().config.secrets.store;
                private::replace(&copy, &store.keep(state_dir, secret)?)?;
                new_secret = true;
            }
            anyhow::Ok(edge.spec)
        };
        if let Some(spec) = self.edge {
            let spec = Some(within_reach(spec, Source::Saved, self.secret)?);
            SaveEdge { spec }.run(owner).await?;
        }
        for (spec, secret) in self.added_edges {
            let spec = within_reach(spec, Source::Added, secret)?;
            AddEdge { spec }.run(owner).await?;
        }
        for (key, value) in self.variables {
            let value = Some(value);
            SetConfig { key, value }.run(owner).await?;
        }
        if !self.folders.is_empty() {
            put_first(owner, self.folders)?;
        }
        owner.app.policy.create_default_folder()?;
        // Or the next install would bring back what the owner has removed since.
        private::remove(&state_dir.join(last_start::FILE_NAME))?;
        Ok(Kept {
            changed: new_secret || settings.config_file.text()? != before,
            edge: super::edge::in_force(owner),
            edges: super::edge::all_in_force(owner),
            folders: folders::list(owner).folders,
        })
    }
}

/// First, as in the launch, since relative paths start from the first. Read-only stays read-only.
fn put_first(owner: &Owner, folders: Vec<SavedFolder>) -> anyhow::Result<()> {
    let places = &owner.app.settings.places;
    let real = |table: &toml_edit::Table| Some(places.real(table.get("path")?.as_str()?.as_ref()));
    let edited = owner.app.policy.edit(|document| {
        let saved = file::tables(document, "folders")?;
        let mut tables: Vec<_> = std::mem::take(saved).into_iter().collect();
        let position = tables.first().and_then(toml_edit::Table::position);
        for folder in folders.iter().rev() {
            let new = file::table_of(folder)?;
            let known = tables.iter().position(|table| real(table) == real(&new));
            let mut table = known.map_or(new, |index| tables.remove(index));
            if folder.read_only {
                file::set_in(&mut table, "read_only", true.into());
            }
            if !folder.until_writable {
                table.remove("until_writable");
            }
            tables.insert(0, table);
        }
        for mut table in tables {
            table.set_position(position);
            saved.push(table);
        }
        Ok(())
    });
    edited.map(drop)
}
