//! The Secret Service: GNOME Keyring, KWallet or KeePassXC. It is never asked to unlock, since
//! nobody may be at the screen.

use std::collections::HashMap;

use secret_service::{EncryptionType, Error, blocking::SecretService};

use super::{SERVICE, Unavailable};

impl From<Error> for Unavailable {
    fn from(error: Error) -> Self {
        match error {
            Error::Locked => Self::Locked,
            Error::NoResult => Self::Failed("it has no default collection".to_owned()),
            Error::Unavailable => {
                Self::Failed("no Secret Service is on this session's D-Bus".to_owned())
            }
            other => Self::Failed(other.to_string()),
        }
    }
}

fn attributes(name: &str) -> HashMap<&str, &str> {
    HashMap::from([("service", SERVICE), ("username", name)])
}

pub fn get(name: &str) -> Result<Option<String>, Unavailable> {
    let service = SecretService::connect(EncryptionType::Dh)?;
    let found = service.search_items(attributes(name))?;
    if let Some(item) = found.unlocked.first() {
        return Ok(String::from_utf8(item.get_secret()?).ok());
    }
    // Some hide the items of a locked collection.
    if !found.locked.is_empty() || service.get_default_collection()?.is_locked()? {
        return Err(Unavailable::Locked);
    }
    Ok(None)
}

pub fn set(name: &str, secret: &str) -> Result<(), Unavailable> {
    let service = SecretService::connect(EncryptionType::Dh)?;
    let collection = service.get_default_collection()?;
    collection.ensure_unlocked()?;
    let label = "edgeward: the key to its secrets";
    collection.create_item(
        label,
        attributes(name),
        secret.as_bytes(),
        false,
        "text/plain",
    )?;
    Ok(())
}
