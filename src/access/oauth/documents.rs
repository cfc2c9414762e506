//! Clients whose id is the URL of a Client ID Metadata Document.
//!
//! Those of the known products are built in, since their sites may refuse the fetch. Any other is
//! fetched only once the owner has added it. Either way, its callback must be an allowed one too.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use edgeward_common::text::printable;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};
use ts_rs::TS;
use url::{Host, Url};

use super::{
    Authority, Client, StopReason,
    callbacks::Holder::{self, Loopback, Product},
};
use crate::store::{Json, clock};

const MAX_BYTES: usize = 16 << 10;
const MAX_URL_BYTES: usize = 500;
/// A sign-in may be waiting.
const FETCH_TIME: Duration = Duration::from_secs(5);
const RENEW_AFTER: Duration = Duration::from_secs(60 * 60);

/// An id, in which `*` stands for one word; a name; its callbacks; and whose callbacks it may use.
type BuiltIn = (
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static [Holder],
);

#[rustfmt::skip]
const BUILT_IN: &[BuiltIn] = &[
    ("https://claude.ai/oauth/mcp-oauth-client-metadata", "Claude", &[], &[Product("Claude")]),
    ("https://claude.ai/oauth/claude-code-client-metadata", "Claude Code", &["http://localhost/callback", "http://127.0.0.1/callback"], &[]),
    ("https://chatgpt.com/oauth/codex/client.json", "Codex", &[], &[Loopback]),
    ("https://chatgpt.com/oauth/codex/*/client.json", "Codex", &[], &[Loopback]),
    ("https://chatgpt.com/oauth/client.json", "ChatGPT", &[], &[Product("ChatGPT")]),
    ("https://chatgpt.com/oauth/*/client.json", "ChatGPT", &[], &[Product("ChatGPT")]),
    ("https://grok.com/oauth/mcp-client.json", "Grok", &[], &[Product("Grok")]),
    ("https://accountlinking.google.com/clientidmetadata/user_bound_provider/user_bound_custom-mcp-*", "Gemini", &[], &[Product("Gemini")]),
    ("https://vscode.dev/oauth/client-metadata.json", "VS Code", &[], &[Product("VS Code"), Loopback]),
    ("https://insiders.vscode.dev/oauth/client-metadata.json", "VS Code", &[], &[Product("VS Code"), Loopback]),
    ("https://cursor.com/oauth/mcp-client.json", "Cursor", &[], &[Product("Cursor"), Loopback]),
    ("https://zed.dev/oauth/client-metadata.json", "Zed", &[], &[Loopback]),
    ("https://goose-docs.ai/oauth/client-metadata.json", "Goose", &[], &[Loopback]),
    ("https://opencode.ai/oauth/opencode/client.json", "opencode", &[], &[Loopback]),
];

fn built_in(id: &str) -> Option<Client> {
    let is_word = |word: &str| {
        !word.is_empty()
            && !word.starts_with('.')
            && word
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    // ChatGPT adds `?token_endpoint_auth_method=none`.
    let bare = id.split_once('?').map_or(id, |(bare, _)| bare);
    let fits = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => (bare
            .strip_prefix(start)
            .and_then(|rest| rest.strip_suffix(end)))
        .is_some_and(is_word),
        None => bare == pattern,
    };
    let mut known = BUILT_IN.iter().filter(|_| id.len() <= MAX_URL_BYTES);
    let (_, name, callbacks, holders) = known.find(|(pattern, ..)| fits(pattern))?;
    let callbacks = callbacks.iter().filter_map(|url| Url::parse(url).ok());
    Some(Client::of_document(id, name, callbacks.collect(), holders))
}

/// Fit to be a client's id. It is compared as text, so it must be written as it is fetched. A
/// stranger can have it shown in a command for the owner to copy, so it holds no shell's syntax.
#[derive(Clone)]
pub struct DocumentUrl(Url);

impl TryFrom<&str> for DocumentUrl {
    type Error = &'static str;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        let url = Url::parse(text).ok().filter(|url| {
            (url.scheme(), url.username(), url.password(), url.fragment())
                == ("https", "", None, None)
                && url.path() != "/"
                && url.as_str() == text
                && text.len() <= MAX_URL_BYTES
                && (text.bytes()).all(|b| b.is_ascii_alphanumeric() || b"-._~/:?=%@+".contains(&b))
        });
        url.map(Self).ok_or("a document's URL is the client's id, exactly as the client sends it: https://, with a path, with no user name or .., and of letters, digits and -._~/:?=%@+")
    }
}

impl std::fmt::Display for DocumentUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl DocumentUrl {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_built_in(&self) -> bool {
        built_in(self.as_str()).is_some()
    }

    /// From a public address; or from loopback, if nothing but this machine is served.
    pub async fn fetch(&self, allows_loopback: bool) -> anyhow::Result<Document> {
        let body = tokio::time::timeout(FETCH_TIME, self.get(allows_loopback)).await;
        Document::parse(self, &body.context("it did not answer within 5 s")??)
    }

    async fn get(&self, allows_loopback: bool) -> anyhow::Result<Vec<u8>> {
        let (host, port) = (
            self.0.host().context("it has no host")?,
            self.0.port().unwrap_or(443),
        );
        let addresses: Vec<SocketAddr> = match host {
            Host::Domain(name) => (tokio::net::lookup_host((name, port)).await)
                .context("its host was not found")?
                .collect(),
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
        };
        let is_allowed = |address: &SocketAddr| {
            !edgeward_probes::is_private(address.ip())
                || allows_loopback && address.ip().is_loopback()
        };
        ensure!(
            addresses.iter().all(is_allowed),
            "its host has a private address"
        );
        let client = reqwest::Client::builder()
            .resolve_to_addrs(&host.to_string(), &addresses)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("edgeward/", env!("CARGO_PKG_VERSION")))
            .build()?;
        let request = client
            .get(self.0.clone())
            .header(http::header::ACCEPT, "application/json");
        let (mut response, mut body) = (request.send().await?, Vec::new());
        ensure!(
            response.status() == 200,
            "it answered {}",
            response.status()
        );
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            ensure!(body.len() <= MAX_BYTES, "it is over 16 KiB");
        }
        Ok(body)
    }
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "ClientDocument")]
pub struct Document {
    pub url: String,
    pub name: String,
    #[ts(type = "string[]")]
    pub callbacks: Vec<Url>,
}

impl Document {
    /// How the client authenticates is not read: each is taken as public, which all of them can be.
    fn parse(url: &DocumentUrl, body: &[u8]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Written {
            client_id: String,
            client_name: String,
            redirect_uris: Vec<String>,
            client_secret: Option<serde::de::IgnoredAny>,
        }
        let text = encoding_rs::UTF_8.decode(body).0;
        let written: Written =
            serde_json::from_str(&text).context("it is no client metadata document")?;
        ensure!(
            written.client_id == url.as_str(),
            "its client_id is not its own URL"
        );
        ensure!(
            written.client_secret.is_none(),
            "it publishes a client secret"
        );
        let callbacks = written
            .redirect_uris
            .iter()
            .filter_map(|uri| Url::parse(uri).ok());
        let document = Self {
            url: written.client_id,
            name: printable(&written.client_name, 60),
            callbacks: callbacks.collect(),
        };
        ensure!(!document.name.is_empty(), "its client_name is empty");
        ensure!(!document.callbacks.is_empty(), "it has no redirect_uris");
        Ok(document)
    }

    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            url: row.get("url")?,
            name: row.get("name")?,
            callbacks: row.get::<_, Json<_>>("callbacks")?.0,
        })
    }
}

/// Every method blocks.
impl Authority {
    pub(super) fn client_of_document(&self, id: &str) -> rusqlite::Result<Option<Client>> {
        if let Some(client) = built_in(id) {
            return Ok(Some(client));
        }
        let added = self.documents()?.into_iter().find(|added| added.url == id);
        Ok(added.map(|added| Client::of_document(id, &added.name, added.callbacks, &[])))
    }

    /// Those that the owner has added.
    pub fn documents(&self) -> rusqlite::Result<Vec<Document>> {
        self.0.store.read(|db| {
            db.prepare_cached("SELECT * FROM client_documents ORDER BY url")?
                .query_map([], Document::from_row)?
                .collect()
        })
    }

    pub fn add_document(&self, document: &Document) -> rusqlite::Result<()> {
        self.save_document(
            "INSERT OR REPLACE INTO client_documents VALUES (?1, ?2, ?3, ?4)",
            document,
        )
    }

    /// Does nothing if it has been removed meanwhile.
    pub fn renew_document(&self, document: &Document) -> rusqlite::Result<()> {
        let update =
            "UPDATE client_documents SET name = ?2, callbacks = ?3, tried_at = ?4 WHERE url = ?1";
        self.save_document(update, document)
    }

    fn save_document(&self, statement: &str, document: &Document) -> rusqlite::Result<()> {
        let values = params![
            document.url,
            document.name,
            Json(&document.callbacks),
            clock::now_ms()
        ];
        self.0
            .store
            .write(|db| db.execute(statement, values).map(drop))
    }

    /// Ends its client's grants, which could not be refreshed any more. Says whether it was there.
    pub fn remove_document(&self, url: &str) -> rusqlite::Result<bool> {
        if self.documents()?.iter().all(|added| added.url != url) {
            return Ok(false);
        }
        for grant in self.grants()? {
            if grant.client_id.as_deref() == Some(url) && grant.revoked.is_none() {
                self.revoke_grant(&grant.id, StopReason::Revoked)?;
            }
        }
        let delete = "DELETE FROM client_documents WHERE url = ?1";
        self.0.store.write(|db| Ok(db.execute(delete, [url])? > 0))
    }

    /// True at most once an hour for an added document, however often strangers name it.
    pub fn claim_renewal(&self, url: &DocumentUrl) -> rusqlite::Result<bool> {
        const DUE: &str = "url = ?1 AND abs(?2 - tried_at) > ?3";
        let values = params![
            url.as_str(),
            clock::now_ms(),
            RENEW_AFTER.as_millis() as i64
        ];
        let query = format!("SELECT 1 FROM client_documents WHERE {DUE}");
        let claim = format!("UPDATE client_documents SET tried_at = ?2 WHERE {DUE}");
        Ok(self
            .0
            .store
            .read(|db| db.prepare_cached(&query)?.exists(values))?
            && self.0.store.write(|db| db.execute(&claim, values))? > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_client_document() {
        let seed = r#"{"client_id":"https://example.com/a","client_name":"A\u202e\n","redirect_uris":["https://example.com/b"]}"#;
        let url = DocumentUrl::try_from("https://example.com/a").unwrap();
        edgeward_fuzz::bytes([seed], |body| {
            if let Ok(document) = Document::parse(&url, body) {
                assert!(document.url == url.as_str() && !document.name.contains(char::is_control));
            }
        });
    }
}
