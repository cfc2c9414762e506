//! What the store keeps of a provider. Every function blocks.

use rusqlite::{OptionalExtension, params};

use super::{Definitions, Secrets};
use crate::{
    config::providers::ProviderName,
    store::{Json, Store},
};

#[derive(Default)]
pub struct Record {
    pub secrets: Secrets,
    pub pinned: Definitions,
    pub offered: Definitions,
}

pub fn machine_id(store: &Store) -> rusqlite::Result<String> {
    store.read(|db| db.query_row("SELECT id FROM machine", [], |row| row.get(0)))
}

/// A provider that was written into `config.toml` by hand has nothing pinned.
pub fn load(store: &Store, name: &ProviderName) -> rusqlite::Result<Record> {
    let query = "SELECT secrets, pinned, offered FROM providers WHERE name = ?1";
    let found = store.read(|db| {
        db.query_row(query, [name.as_str()], |row| {
            Ok(Record {
                secrets: row.get::<_, Json<_>>(0)?.0,
                pinned: row.get::<_, Json<_>>(1)?.0,
                offered: row.get::<_, Json<_>>(2)?.0,
            })
        })
        .optional()
    });
    found.map(Option::unwrap_or_default)
}

/// Of all that have a secret.
pub fn names_with_secrets(store: &Store) -> rusqlite::Result<Vec<String>> {
    let all: Vec<(String, Json<Secrets>)> = store.read(|db| {
        db.prepare("SELECT name, secrets FROM providers ORDER BY name")?
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
    })?;
    let some = all
        .into_iter()
        .filter(|(_, kept)| !kept.0.names().is_empty());
    Ok(some.map(|(name, _)| name).collect())
}

pub fn create(
    store: &Store,
    name: &ProviderName,
    secrets: &Secrets,
    definitions: &Definitions,
) -> rusqlite::Result<()> {
    let values = params![name.as_str(), Json(secrets), Json(definitions)];
    let insert = "INSERT OR REPLACE INTO providers VALUES (?1, ?2, ?3, ?3)";
    store.write(|db| db.execute(insert, values).map(drop))
}

pub fn set_secrets(store: &Store, name: &ProviderName, new: &Secrets) -> rusqlite::Result<()> {
    set(store, name, "secrets", new)
}

pub fn set_pinned(store: &Store, name: &ProviderName, new: &Definitions) -> rusqlite::Result<()> {
    set(store, name, "pinned", new)
}

pub fn set_offered(store: &Store, name: &ProviderName, new: &Definitions) -> rusqlite::Result<()> {
    set(store, name, "offered", new)
}

fn set(
    store: &Store,
    name: &ProviderName,
    column: &'static str,
    value: &impl serde::Serialize,
) -> rusqlite::Result<()> {
    let upsert = format!(
        "INSERT INTO providers (name, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = ?2"
    );
    let values = params![name.as_str(), Json(value)];
    store.write(|db| db.execute(&upsert, values).map(drop))
}

pub fn delete(store: &Store, name: &ProviderName) -> rusqlite::Result<()> {
    let delete = "DELETE FROM providers WHERE name = ?1";
    store.write(|db| db.execute(delete, [name.as_str()]).map(drop))
}
