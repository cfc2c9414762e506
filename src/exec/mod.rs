//! Commands: rules, sandbox and tasks.

use serde::{Deserialize, Serialize};

use crate::{
    config::{Config, Settings},
    policy::Permit,
    store::Store,
};

pub struct Exec {}

/// What the kernel really enforces around commands.
#[derive(Serialize, Deserialize)]
pub struct Confinement {}

impl std::fmt::Display for Confinement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("no command can run")
    }
}

impl Exec {
    /// Also called by commands that work on the saved state, so it must be cheap and start nothing.
    pub fn open(_store: Store, _settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    /// Once, when an instance starts.
    pub fn recover(&self) -> anyhow::Result<()> {
        Ok(())
    }

    pub fn confinement(&self) -> Confinement {
        Confinement {}
    }

    /// Sections for `overview`. May block.
    pub fn overview(&self, _permit: &Permit, _config: &Config) -> String {
        String::new()
    }

    /// The grant was revoked or has expired.
    pub fn end_tasks_of(&self, _grant: &str) {}

    /// Has under a second.
    pub async fn shutdown(&self) {}
}
