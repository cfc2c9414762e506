//! The login keychain of macOS, and the Credential Manager of Windows.

#[cfg(target_os = "macos")]
use apple_native_keyring_store::keychain::Store;
use keyring_core::{Entry, Error, api::CredentialStoreApi};
#[cfg(windows)]
use windows_native_keyring_store::Store;

use super::{SERVICE, Unavailable};

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        match error {
            Error::NoStorageAccess(_) => Self::Locked,
            other => Self::Failed(other.to_string()),
        }
    }
}

fn entry(name: &str) -> Result<Entry, Error> {
    Store::new()?.build(SERVICE, name, None)
}

pub fn get(name: &str) -> Result<Option<String>, Unavailable> {
    match entry(name)?.get_password() {
        Err(Error::NoEntry) => Ok(None),
        found => Ok(Some(found?)),
    }
}

pub fn set(name: &str, secret: &str) -> Result<(), Unavailable> {
    Ok(entry(name)?.set_password(secret)?)
}
