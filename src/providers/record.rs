//! What the store keeps of a provider. Every function blocks.

use edgeward_common::keychain;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Serialize, de::DeserializeOwned};

use super::{Context, Definitions, Secrets, tokens::Login};
use crate::{
    config::providers::ProviderName,
    store::{Json, Store},
};

#[derive(Default)]
pub struct Pins {
    pub pinned: Definitions,
    pub offered: Definitions,
}

pub fn machine_id(store: &Store) -> rusqlite::Result<String> {
    store.read(|db| db.query_row("SELECT id FROM machine", [], |row| row.get(0)))
}

/// A provider that was written into `config.toml` by hand has nothing pinned.
pub fn pins(store: &Store, name: &ProviderName) -> rusqlite::Result<Pins> {
    let query = "SELECT pinned, offered FROM providers WHERE name = ?1";
    let found = store.read(|db| {
        db.query_row(query, [name.as_str()], |row| {
            Ok(Pins {
                pinned: row.get::<_, Json<_>>(0)?.0,
                offered: row.get::<_, Json<_>>(1)?.0,
            })
        })
        .optional()
    });
    found.map(Option::unwrap_or_default)
}

/// The error may be [`keychain::Unavailable`].
pub fn secrets(store: &Store, name: &ProviderName) -> anyhow::Result<(Secrets, Option<Login>)> {
    let query = "SELECT secrets, login FROM providers WHERE name = ?1";
    let found: Option<(Option<String>, Option<String>)> = store.read(|db| {
        let row = db.query_row(query, [name.as_str()], |row| Ok((row.get(0)?, row.get(1)?)));
        row.optional()
    })?;
    let (secrets, login) = found.unwrap_or_default();
    Ok((opened(secrets)?.unwrap_or_default(), opened(login)?))
}

fn opened<T: DeserializeOwned>(cell: Option<String>) -> anyhow::Result<Option<T>> {
    let Some(cell) = cell else {
        return Ok(None);
    };
    // The parser's words could quote a secret.
    serde_json::from_slice(&keychain::open(cell.into())?)
        .map_err(|_| anyhow::anyhow!("they are damaged"))
}

fn cell(context: &Context, value: &impl Serialize) -> anyhow::Result<String> {
    let json = serde_json::to_string(value)?;
    if !holds_secret(&json) {
        return Ok(json);
    }
    let store = context.policy.current().config.secrets.store;
    Ok(String::from_utf8(
        store.keep(&context.state_dir, json.into())?,
    )?)
}

/// A provider without secrets needs no keychain.
fn holds_secret(cell: &str) -> bool {
    !serde_json::from_str(cell).is_ok_and(|secrets: Secrets| secrets.names().is_empty())
}

/// Of all that have a secret.
pub fn names_with_secrets(store: &Store) -> rusqlite::Result<Vec<String>> {
    let mut names: Vec<String> = store
        .read(secret_cells)?
        .into_iter()
        .map(|cell| cell.name)
        .collect();
    names.dedup();
    Ok(names)
}

/// A provider's secrets or its sign-in, as stored: sealed, or plain JSON.
pub struct SecretCell {
    name: String,
    column: &'static str,
    pub text: String,
}

/// By name.
pub fn secret_cells(db: &Connection) -> rusqlite::Result<Vec<SecretCell>> {
    let mut query = db.prepare("SELECT name, secrets, login FROM providers ORDER BY name")?;
    let (mut rows, mut cells) = (query.query([])?, Vec::new());
    while let Some(row) = rows.next()? {
        for column in ["secrets", "login"] {
            if let Some(text) = row
                .get::<_, Option<String>>(column)?
                .filter(|text| holds_secret(text))
            {
                let name = row.get(0)?;
                cells.push(SecretCell { name, column, text });
            }
        }
    }
    Ok(cells)
}

impl SecretCell {
    /// Does nothing if it has been written since it was read.
    pub fn replace(&self, db: &Connection, text: &str) -> rusqlite::Result<()> {
        let column = self.column;
        let update =
            format!("UPDATE providers SET {column} = ?3 WHERE name = ?1 AND {column} = ?2");
        db.execute(&update, [&self.name, &self.text, text])
            .map(drop)
    }
}

pub fn create(
    context: &Context,
    name: &ProviderName,
    secrets: &Secrets,
    definitions: &Definitions,
) -> anyhow::Result<()> {
    let secrets = cell(context, secrets)?;
    let values = params![name.as_str(), secrets, Json(definitions)];
    let insert =
        "INSERT OR REPLACE INTO providers (name, secrets, pinned, offered) VALUES (?1, ?2, ?3, ?3)";
    Ok(context
        .store
        .write(|db| db.execute(insert, values).map(drop))?)
}

pub fn set_secrets(context: &Context, name: &ProviderName, new: &Secrets) -> anyhow::Result<()> {
    Ok(set(&context.store, name, "secrets", cell(context, new)?)?)
}

pub fn set_login(
    context: &Context,
    name: &ProviderName,
    new: Option<&Login>,
) -> anyhow::Result<()> {
    let new = new.map(|login| cell(context, login)).transpose()?;
    Ok(set(&context.store, name, "login", new)?)
}

/// A refresh that ends after a sign-out does not bring the tokens back.
pub fn renew_login(context: &Context, name: &ProviderName, new: &Login) -> anyhow::Result<()> {
    let (update, new) = (
        "UPDATE providers SET login = ?2 WHERE name = ?1 AND login NOTNULL",
        cell(context, new)?,
    );
    Ok(context
        .store
        .write(|db| db.execute(update, [name.as_str(), &new]).map(drop))?)
}

pub fn set_pinned(store: &Store, name: &ProviderName, new: &Definitions) -> rusqlite::Result<()> {
    set(store, name, "pinned", Json(new))
}

pub fn set_offered(store: &Store, name: &ProviderName, new: &Definitions) -> rusqlite::Result<()> {
    set(store, name, "offered", Json(new))
}

fn set(
    store: &Store,
    name: &ProviderName,
    column: &'static str,
    value: impl rusqlite::ToSql,
) -> rusqlite::Result<()> {
    let upsert = format!(
        "INSERT INTO providers (name, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = ?2"
    );
    let values = params![name.as_str(), value];
    store.write(|db| db.execute(&upsert, values).map(drop))
}

pub fn delete(store: &Store, name: &ProviderName) -> rusqlite::Result<()> {
    let delete = "DELETE FROM providers WHERE name = ?1";
    store.write(|db| db.execute(delete, [name.as_str()]).map(drop))
}
