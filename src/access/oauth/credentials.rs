//! The owner's passphrase and the client that they paste into a chat. Made once, then reused.

use std::sync::Arc;

use edgeward_common::secret::{Secret, random_bytes, random_id, random_letters};
use ring::hmac;
use rusqlite::{Connection, OptionalExtension, params};

use super::Authority;
use crate::store::Store;

/// 24 letters of 4.5 bits: 108 bits, with no shift key, digit or look-alike.
const PASSPHRASE_GROUPS: usize = 6;
const GROUP_LETTERS: usize = 4;
pub(super) const SECRET_PREFIX: &str = "ews_";

pub struct Credentials {
    pub passphrase: Secret,
    pub client_id: String,
    pub client_secret: Secret,
    key: hmac::Key,
}

impl Credentials {
    pub(super) fn load_or_create(store: &Store) -> rusqlite::Result<Self> {
        if let Some(credentials) = store.read(|db| load(db).optional())? {
            return Ok(credentials);
        }
        store.write(|db| {
            db.execute(
                "INSERT OR IGNORE INTO credentials VALUES (1, ?1, ?2, ?3, ?4)",
                params![
                    new_passphrase().expose(),
                    random_id("edgeward"),
                    new_secret().expose(),
                    random_bytes::<32>()
                ],
            )?;
            load(db)
        })
    }

    /// A secret that only this installation can work out from `from`.
    pub(super) fn derive(&self, prefix: &str, from: &str) -> Secret {
        Secret::from_bytes(
            prefix,
            hmac::sign(&self.key, format!("{prefix}\0{from}").as_bytes()).as_ref(),
        )
    }

    /// Stands in a page for "the passphrase was given for this", so that the page need not hold it.
    pub fn ticket(&self, purpose: &str) -> Secret {
        self.derive("ewp_", &format!("{}\0{purpose}", self.passphrase.expose()))
    }
}

impl Authority {
    pub fn credentials(&self) -> Arc<Credentials> {
        Arc::clone(&self.0.credentials.read())
    }

    /// A new passphrase and client secret. Grants stay. Codes, browsers and passkeys do not, since
    /// whoever had the old passphrase could have won them.
    pub fn rotate_credentials(&self) -> rusqlite::Result<()> {
        let rotated = self.0.devices.end_with(|db| {
            db.execute(
                "UPDATE credentials SET passphrase = ?1, client_secret = ?2",
                [new_passphrase().expose(), new_secret().expose()],
            )?;
            load(db)
        })?;
        *self.0.credentials.write() = Arc::new(rotated);
        self.0.codes.lock().clear();
        Ok(())
    }
}

fn load(db: &Connection) -> rusqlite::Result<Credentials> {
    db.query_row(
        "SELECT passphrase, client_id, client_secret, rotation_key FROM credentials",
        [],
        |row| {
            Ok(Credentials {
                passphrase: row.get::<_, String>(0)?.into(),
                client_id: row.get(1)?,
                client_secret: row.get::<_, String>(2)?.into(),
                key: hmac::Key::new(hmac::HMAC_SHA256, &row.get::<_, [u8; 32]>(3)?),
            })
        },
    )
}

fn new_passphrase() -> Secret {
    [(); PASSPHRASE_GROUPS]
        .map(|()| random_letters(GROUP_LETTERS))
        .join("-")
        .into()
}

pub(super) fn new_secret() -> Secret {
    Secret::generate(SECRET_PREFIX)
}
