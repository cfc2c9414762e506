//! What the last run in the foreground was given, so that a service can be given the same.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use edgeward_common::private;
use edgeward_ingress::{EdgeSpec, Source};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::{
    config::{Config, Settings, variables::Variable},
    instance::lock,
};

pub const FILE_NAME: &str = "launch.json";

/// What flags, the environment and `.env` add to `config.toml`. It holds no secret.
#[derive(Default, Serialize, Deserialize)]
pub struct StartOverrides {
    pub edge: Option<Outranking<EdgeSpec>>,
    pub roots: Vec<PathBuf>,
    pub variables: BTreeMap<String, Outranking<String>>,
    pub path: Vec<PathBuf>,
}

/// A value, and the saved one that it outranked.
#[derive(Serialize, Deserialize)]
pub struct Outranking<T> {
    pub value: T,
    saved: Option<T>,
}

impl StartOverrides {
    pub fn of(settings: &Settings, config: &Config) -> Self {
        let choice = settings.edge(config);
        let savable = Variable::iter().filter(|variable| variable.key().is_some());
        let variables = savable.filter_map(|variable| {
            let (mut value, _) = settings.overrides.get(variable)?.clone();
            if matches!(variable, Variable::ProbeCaFile | Variable::AcmeCaFile) {
                value = settings.places.absolute(value.as_ref()).to_str()?.into();
            }
            let saved = variable.saved_in(config);
            Some((variable.name().to_owned(), Outranking { value, saved }))
        });
        let path = std::env::var_os("PATH").unwrap_or_default();
        Self {
            edge: matches!(choice.source, Source::Flag | Source::Env).then(|| Outranking {
                value: choice.spec,
                saved: config.edge.clone(),
            }),
            roots: settings.roots.clone(),
            variables: variables.collect(),
            path: std::env::split_paths(&path)
                .filter(|folder| folder.is_absolute() && folder.to_str().is_some())
                .collect(),
        }
    }

    /// Leaves out what the owner has since saved another value for: that is the later choice.
    pub fn of_last_start(state_dir: &Path, config: &Config) -> Self {
        let json = std::fs::read(state_dir.join(FILE_NAME)).unwrap_or_default();
        let mut given: Self = serde_json::from_slice(&json).unwrap_or_default();
        given.edge.take_if(|edge| edge.saved != config.edge);
        given.variables.retain(|name, given| {
            Variable::iter()
                .any(|known| known.name() == name && known.saved_in(config) == given.saved)
        });
        given
    }

    /// Fills the gaps from `earlier`, whose `PATH` comes first because it is known to work.
    pub fn over(self, mut earlier: Self) -> Self {
        earlier.variables.extend(self.variables);
        for folder in self.path {
            if !earlier.path.contains(&folder) {
                earlier.path.push(folder);
            }
        }
        Self {
            edge: self.edge.or(earlier.edge),
            roots: if self.roots.is_empty() {
                earlier.roots
            } else {
                self.roots
            },
            ..earlier
        }
    }
}

/// Called once an instance has started. The instance works without it, so a failure is only logged.
///
/// A service has no launch to remember, and has its log looked after instead.
pub fn remember(settings: &Settings, config: &Config) {
    if lock::is_service() {
        let state_dir = settings.places.state_dir.clone();
        tokio::spawn(super::service_log::keep_small(state_dir));
        return;
    }
    let file = settings.places.state_dir.join(FILE_NAME);
    let json = serde_json::to_vec_pretty(&StartOverrides::of(settings, config));
    if let Err(error) = json
        .map_err(Into::into)
        .and_then(|json| private::update(&file, &json))
    {
        tracing::warn!("can't write {}: {error}", file.display());
    }
}
