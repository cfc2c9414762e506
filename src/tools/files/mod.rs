//! The file tools.

use super::Registered;
use crate::{config::Settings, store::Store};

pub struct FileState {}

impl FileState {
    /// Also called by commands that work on the saved state, so it must be cheap.
    pub fn open(_store: Store, _settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {})
    }

    /// Once, when an instance starts.
    pub fn recover(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

pub fn tools() -> Vec<Registered> {
    Vec::new()
}
