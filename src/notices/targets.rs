//! Where notices go. Whoever knows such a URL can post to it or read from it, so each is a secret.

use edgeward_common::secret::{random_id, random_letters};
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use ts_rs::TS;
use url::Url;

use crate::{
    providers::is_nearby,
    store::{Json, Store, stored_by_name},
};

const MAX_URL_BYTES: usize = 2_000;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, clap::ValueEnum, TS,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[ts(rename = "TargetKind")]
pub enum Kind {
    /// A topic of the ntfy app
    Ntfy,
    /// A JSON POST, which Slack and Discord also accept
    Webhook,
    /// A GET while the probes pass, for a service that notices silence
    Heartbeat,
}

stored_by_name!(Kind);

/// Has no `Debug` or `Display`.
#[derive(Clone)]
pub struct Address(Url);

impl Address {
    /// No error repeats what was typed.
    pub fn parse(kind: Kind, typed: &str) -> Result<Self, &'static str> {
        let typed = typed.trim();
        if typed.is_empty() && kind == Kind::Ntfy {
            return Self::parse(kind, &format!("ntfy.sh/edgeward-{}", random_letters(24)));
        }
        let url = match typed.split_once('/') {
            Some((host, _)) if !host.ends_with(':') => Url::parse(&format!("https://{typed}")),
            _ => Url::parse(typed),
        };
        let is_whole = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && !typed.contains(char::is_whitespace)
        };
        let mut url = (url.ok().filter(is_whole))
            .ok_or("that is not a URL; write it whole, as in https://ntfy.sh/TOPIC")?;
        url.set_fragment(None);
        if kind == Kind::Ntfy {
            let topic = url.path().trim_end_matches('/').to_owned();
            if topic.is_empty() {
                return Err(
                    "the URL lacks a topic; write it as in https://ntfy.sh/TOPIC, or leave it out for a random one",
                );
            }
            url.set_path(&topic);
        }
        let address = Self(url);
        if address.0.as_str().len() > MAX_URL_BYTES {
            Err("the URL is longer than 2,000 characters; check what you pasted")
        } else if address.0.scheme() == "http" && !address.is_nearby() {
            Err(
                "http:// would send the URL and each notification across the internet unencrypted; use https://",
            )
        } else {
            Ok(address)
        }
    }

    pub fn is_nearby(&self) -> bool {
        self.0.host().is_some_and(|host| is_nearby(&host))
    }

    /// Its server alone.
    pub fn redacted(&self) -> String {
        format!("{}/…", self.0.origin().ascii_serialization())
    }

    /// What a phone subscribes to. The right to post is left out.
    pub fn topic(&self) -> String {
        format!("{}{}", self.0.origin().ascii_serialization(), self.0.path())
    }

    pub(super) fn expose(&self) -> &Url {
        &self.0
    }
}

#[derive(Clone)]
pub struct Target {
    pub id: String,
    pub kind: Kind,
    pub address: Address,
    pub last: Option<Delivery>,
}

#[derive(Clone, Serialize, Deserialize, TS)]
pub struct Delivery {
    #[ts(type = "string")]
    pub at: Timestamp,
    pub error: Option<String>,
}

/// Oldest first. Like the others here, it blocks.
pub fn list(store: &Store) -> rusqlite::Result<Vec<Target>> {
    store.read(|db| {
        db.prepare_cached("SELECT * FROM notice_targets ORDER BY rowid")?
            .query_map([], |row| {
                let url = Url::parse(&row.get::<_, String>(2)?);
                Ok(Target {
                    id: row.get(0)?,
                    kind: row.get(1)?,
                    address: Address(url.map_err(rusqlite::types::FromSqlError::other)?),
                    last: row.get::<_, Option<Json<_>>>(3)?.map(|last| last.0),
                })
            })?
            .collect()
    })
}

/// Gives its id. One that is there already stays as it is.
pub fn add(store: &Store, kind: Kind, address: &Address) -> rusqlite::Result<String> {
    store.write(|db| {
        db.query_row(
            "INSERT INTO notice_targets VALUES (?1, ?2, ?3, NULL)
             ON CONFLICT (kind, url) DO UPDATE SET id = id RETURNING id",
            params![random_id(&kind.to_string()), kind, address.0.as_str()],
            |row| row.get(0),
        )
    })
}

pub fn remove(store: &Store, id: &str) -> rusqlite::Result<()> {
    store.write(|db| {
        db.execute("DELETE FROM notice_targets WHERE id = ?1", [id])
            .map(drop)
    })
}

pub(super) fn note(store: &Store, id: &str, delivery: &Delivery) -> rusqlite::Result<()> {
    let update = "UPDATE notice_targets SET last_delivery = ?2 WHERE id = ?1";
    store.write_lazily(|db| db.execute(update, params![id, Json(delivery)]).map(drop))
}
