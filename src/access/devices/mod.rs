//! The owner's devices: browsers that are signed in on the gate, and passkeys.
//!
//! They are few, and all in memory, so a stranger's cookie costs no read of the store.

mod challenges;
mod passkeys;
mod sessions;

use std::collections::HashMap;

pub use challenges::Challenge;
use challenges::Challenges;
use edgeward_common::secret::{Digest, random_id};
use edgeward_ingress::Origin;
use parking_lot::Mutex;
pub use passkeys::can_have_passkeys;
use rusqlite::{Row, params, types::FromSqlError};
use serde::{Deserialize, Serialize};
pub use sessions::{Proof, Session};
use webauthn_rs::prelude::{Passkey, PasskeyRegistration};

use crate::store::{Json, Store, clock};

#[derive(Clone)]
pub struct Device {
    pub id: String,
    pub name: String,
    /// The only one at which it counts.
    pub origin: Origin,
    pub created: i64,
    pub last_used: i64,
    credential: Credential,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Credential {
    Cookie {
        digest: Digest,
        /// The id of the passkey that signed it in, or that it made.
        passkey: Option<String>,
        /// Until then it needs no further proof.
        fresh_until: i64,
    },
    Passkey(Box<Passkey>),
}

impl Device {
    fn new(name: &str, origin: &Origin, credential: Credential) -> Self {
        Self {
            id: random_id(match credential {
                Credential::Cookie { .. } => "browser",
                Credential::Passkey(_) => "passkey",
            }),
            name: name.to_owned(),
            origin: origin.clone(),
            created: clock::now_ms(),
            last_used: clock::now_ms(),
            credential,
        }
    }

    pub fn is_passkey(&self) -> bool {
        matches!(self.credential, Credential::Passkey(_))
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get(0)?,
            name: row.get(1)?,
            origin: Origin::parse(&row.get::<_, String>(2)?).map_err(FromSqlError::other)?,
            created: row.get(3)?,
            last_used: row.get(4)?,
            credential: row.get::<_, Json<_>>(5)?.0,
        })
    }
}

pub struct Devices {
    store: Store,
    /// Oldest first. Never held while the store is written.
    all: Mutex<Vec<Device>>,
    /// Held for the whole of a change, so that a late save can't bring back what was removed.
    changing: Mutex<()>,
    touches: Challenges,
    invitations: Challenges,
    /// By the id of the browser that began each.
    enrolments: Mutex<HashMap<String, PasskeyRegistration>>,
}

impl Devices {
    pub(super) fn load(store: Store) -> rusqlite::Result<Self> {
        let all = store.read(|db| {
            let mut query = db.prepare("SELECT * FROM devices ORDER BY created_at")?;
            // A row that can't be read lets nobody in, and must not keep edgeward from starting.
            Ok(query.query_map([], Device::from_row)?.flatten().collect())
        })?;
        Ok(Self {
            store,
            all: Mutex::new(all),
            changing: Mutex::default(),
            touches: Challenges::default(),
            invitations: Challenges::default(),
            enrolments: Mutex::default(),
        })
    }

    pub fn list(&self) -> Vec<Device> {
        let mut all = self.all.lock().clone();
        all.retain(|device| !device.has_lapsed());
        all
    }

    /// A passkey takes along its browsers. They are shut out even if this fails,
    /// but then only until a restart.
    pub fn remove(&self, id: &str) -> rusqlite::Result<()> {
        let _changing = self.changing.lock();
        self.forget(id)
    }

    fn forget(&self, id: &str) -> rusqlite::Result<()> {
        self.enrolments.lock().remove(id);
        self.all.lock().retain(|device| {
            device.id != id
                && !matches!(&device.credential, Credential::Cookie { passkey: Some(by), .. } if by == id)
        });
        let delete = "DELETE FROM devices WHERE id = ?1 OR credential ->> '$.cookie.passkey' = ?1";
        self.store.write(|db| db.execute(delete, [id]).map(drop))
    }

    /// Ends them all in the same transaction as `change`, and the invitations too.
    pub(super) fn end_with<T>(
        &self,
        change: impl FnOnce(&rusqlite::Transaction) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let _changing = self.changing.lock();
        let changed = self.store.write(|db| {
            db.execute("DELETE FROM devices", [])?;
            change(db)
        })?;
        self.all.lock().clear();
        self.enrolments.lock().clear();
        self.invitations.withdraw_all();
        Ok(changed)
    }

    /// Notes a use, with `change`. It holds even if it can't be saved, since the owner must be able
    /// to reach the brake when the disk is full. False if the device has been removed.
    fn update(&self, id: &str, change: impl FnOnce(&mut Credential)) -> bool {
        let _changing = self.changing.lock();
        let updated = (self.all.lock().iter_mut())
            .find(|device| device.id == id)
            .map(|device| {
                device.last_used = clock::now_ms();
                change(&mut device.credential);
                device.clone()
            });
        updated.map(|device| self.save(&device)).is_some()
    }

    fn save(&self, device: &Device) -> rusqlite::Result<()> {
        let values = params![
            device.id,
            device.name,
            device.origin.as_str(),
            device.created,
            device.last_used,
            Json(&device.credential)
        ];
        let insert = "INSERT OR REPLACE INTO devices VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.store.write(|db| db.execute(insert, values).map(drop))
    }
}
