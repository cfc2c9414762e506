//! OAuth clients: the one that the owner pastes, those that register themselves (RFC 7591), and
//! those whose id is a metadata document's URL.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use edgeward_common::{
    secret::{Digest, Secret, hashes_to, random_letters},
    text::printable,
};
use rusqlite::{OptionalExtension, params};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    Authority, Error,
    callbacks::{Callback, Holder},
    credentials::{SECRET_PREFIX, new_secret},
};
use crate::store::{Json, clock};

const MAX_WITHOUT_GRANT: u32 = 200;
/// The id goes into the URL of the consent page.
const MAX_SEALED_ID_BYTES: usize = 2_000;
const SEAL_PREFIX: &str = "s";

pub struct Client {
    pub id: String,
    /// What it calls itself, which proves nothing.
    pub claimed_name: Option<String>,
    secret_hash: Option<Digest>,
    /// None for the pasted client, which may use any acceptable callback.
    callbacks: Option<Vec<Url>>,
    /// It may use any callback of these too.
    holders: &'static [Holder],
}

impl Client {
    pub(super) fn of_document(
        id: &str,
        name: &str,
        callbacks: Vec<Url>,
        holders: &'static [Holder],
    ) -> Self {
        Self {
            id: id.to_owned(),
            claimed_name: Some(name.to_owned()),
            secret_hash: None,
            callbacks: Some(callbacks),
            holders,
        }
    }

    /// Google needs the same token back, and a confidential client's secret already guards it.
    pub fn keeps_refresh_token(&self) -> bool {
        self.secret_hash.is_some() || self.holders == [Holder::Product("Gemini")]
    }

    pub fn may_return_to(&self, callback: &Callback) -> bool {
        self.holders.contains(&callback.holder)
            || self
                .callbacks
                .as_ref()
                .is_none_or(|registered| registered.iter().any(|url| callback.matches(url)))
    }

    /// A request may leave out the callback when there is just one.
    pub fn only_callback(&self) -> Option<&Url> {
        self.callbacks
            .as_deref()
            .filter(|callbacks| callbacks.len() == 1)?
            .first()
    }

    /// A product's callback says who receives the code, so it outranks a claimed name.
    pub fn name_at(&self, callback: &Callback) -> String {
        match (callback.holder, &self.claimed_name) {
            (Holder::Product(product), _) => product.to_owned(),
            (_, Some(name)) => name.clone(),
            (Holder::Loopback, None) => "A local program".to_owned(),
            (Holder::AddedByOwner, None) => {
                callback.url().host_str().unwrap_or("An app").to_owned()
            }
        }
    }
}

pub struct Registration {
    pub client: Client,
    pub secret: Option<Secret>,
}

/// What a client says of itself when it registers.
#[derive(Serialize, Deserialize)]
pub struct ClientMetadata {
    #[serde(rename = "n")]
    name: Option<String>,
    #[serde(rename = "u")]
    callbacks: Vec<Url>,
    #[serde(rename = "c")]
    confidential: bool,
}

impl ClientMetadata {
    pub fn new(name: Option<&str>, callbacks: &[Callback], confidential: bool) -> Self {
        Self {
            name: name
                .map(|name| printable(name, 60))
                .filter(|name| !name.is_empty()),
            callbacks: callbacks.iter().map(Callback::url).cloned().collect(),
            confidential,
        }
    }

    /// `secret` is used only for a confidential client.
    fn registered_as(self, id: String, secret: Secret) -> Registration {
        let secret = self.confidential.then_some(secret);
        let client = Client {
            id,
            claimed_name: self.name,
            secret_hash: secret.as_ref().map(Secret::digest),
            callbacks: Some(self.callbacks),
            holders: &[],
        };
        Registration { client, secret }
    }
}

fn new_id() -> String {
    format!("client-{}", random_letters(24))
}

impl Authority {
    pub fn register(&self, metadata: ClientMetadata) -> Result<Registration, Error> {
        let registration = metadata.registered_as(new_id(), new_secret());
        let client = &registration.client;
        self.0.store.write(|db| {
            db.execute(
                "INSERT INTO clients VALUES (?1, ?2, ?3, ?4, ?5)",
                params![client.id, client.claimed_name, client.secret_hash, Json(&client.callbacks), clock::now_ms()],
            )?;
            db.execute(
                "DELETE FROM clients WHERE rowid IN (
                   SELECT rowid FROM clients c
                   WHERE NOT EXISTS (SELECT 1 FROM grants WHERE client_id = c.id AND revoked_at IS NULL)
                   ORDER BY rowid DESC LIMIT -1 OFFSET ?1)",
                [MAX_WITHOUT_GRANT],
            )
        })?;
        Ok(registration)
    }

    /// Stores nothing, so a flood can neither use it up nor push it out: the id itself holds the
    /// metadata, signed. That makes it long, which is why it is not the usual way.
    pub fn register_sealed(&self, metadata: ClientMetadata) -> Result<Registration, Error> {
        let json = serde_json::to_vec(&metadata).unwrap_or_default();
        let signed = format!("{}.{}", new_id(), BASE64_URL_SAFE_NO_PAD.encode(json));
        let seal = self.credentials().derive(SEAL_PREFIX, &signed);
        let id = format!("{signed}.{}", seal.expose());
        self.unsealed(&id).ok_or(Error::new(
            Error::UNAVAILABLE,
            "Too many registrations. Try again shortly, or paste the client id and secret.",
        ))
    }

    fn unsealed(&self, id: &str) -> Option<Registration> {
        let credentials = self.credentials();
        let (signed, seal) = id.rsplit_once('.')?;
        if id.len() > MAX_SEALED_ID_BYTES || !credentials.derive(SEAL_PREFIX, signed).matches(seal)
        {
            return None;
        }
        let json = BASE64_URL_SAFE_NO_PAD
            .decode(signed.split_once('.')?.1)
            .ok()?;
        let metadata: ClientMetadata = serde_json::from_slice(&json).ok()?;
        Some(metadata.registered_as(id.to_owned(), credentials.derive(SECRET_PREFIX, id)))
    }

    pub fn client(&self, id: &str) -> Result<Option<Client>, Error> {
        let credentials = self.credentials();
        // Pasting on a phone often brings a space along.
        if id.trim() == credentials.client_id {
            return Ok(Some(Client {
                id: credentials.client_id.clone(),
                claimed_name: None,
                secret_hash: Some(credentials.client_secret.digest()),
                callbacks: None,
                holders: &[],
            }));
        }
        if id.starts_with("https://") {
            return Ok(self.client_of_document(id)?);
        }
        if let Some(sealed) = self.unsealed(id) {
            return Ok(Some(sealed.client));
        }
        Ok(self.0.store.read(|db| {
            db.prepare_cached("SELECT id, name, secret_hash, callbacks FROM clients WHERE id = ?1")?
                .query_row([id], |row| {
                    Ok(Client {
                        id: row.get(0)?,
                        claimed_name: row.get(1)?,
                        secret_hash: row.get(2)?,
                        callbacks: Some(row.get::<_, Json<_>>(3)?.0),
                        holders: &[],
                    })
                })
                .optional()
        })?)
    }

    pub fn authenticate_client(&self, id: &str, secret: Option<&Secret>) -> Result<Client, Error> {
        let refuse = |why| Err(Error::new(Error::INVALID_CLIENT, why));
        let Some(client) = self.client(id)? else {
            return refuse("The client id is unknown. Register again, or paste it again.");
        };
        match (&client.secret_hash, secret) {
            (Some(_), None) => refuse("This client needs its secret."),
            (Some(hash), Some(secret)) if !hashes_to(secret.expose().trim(), hash) => {
                refuse("The client secret is wrong. Paste it again.")
            }
            _ => Ok(client),
        }
    }
}
