//! `[secrets]`: where the edges' and the providers' secrets are kept.

use std::path::Path;

use edgeward_common::keychain::Key;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretsConfig {
    pub store: SecretStore,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretStore {
    /// In private files, which a start with nobody there can read.
    #[default]
    File,
    /// Sealed with a key in the system's keychain.
    Keychain,
}

impl SecretStore {
    /// A secret as it goes to the disk. Blocks.
    pub fn keep(self, state_dir: &Path, secret: Vec<u8>) -> anyhow::Result<Vec<u8>> {
        Ok(match self {
            Self::File => secret,
            Self::Keychain => Key::for_sealing(state_dir)?.seal(secret),
        })
    }
}
