//! Where clients look for the OAuth documents, and what they read in them.

use serde_json::{Map, Value};
use url::Url;

use crate::observation::{Exchange, Reply};

pub(crate) type Document = Map<String, Value>;

/// The reply's `WWW-Authenticate` values, as one text.
pub(crate) fn challenges(reply: &Reply) -> String {
    let values = reply
        .headers
        .get_all("www-authenticate")
        .iter()
        .filter_map(|value| value.to_str().ok());
    values.collect::<Vec<_>>().join(", ")
}

pub(crate) fn offers_bearer(reply: &Reply) -> bool {
    challenges(reply)
        .split([',', ' '])
        .any(|word| word.eq_ignore_ascii_case("bearer"))
}

/// The challenge's `resource_metadata` parameter.
pub(crate) fn announced(reply: &Reply) -> Option<String> {
    let challenges = challenges(reply);
    let name = "resource_metadata";
    let rest = &challenges[challenges.to_ascii_lowercase().find(name)? + name.len()..];
    let value = rest.trim_start().strip_prefix('=')?.trim_start();
    let value = match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => value.split([',', ' ']).next(),
    };
    value.map(str::to_owned)
}

/// Where the protected resource metadata may be, in the order that clients try.
pub(crate) fn resource_urls(mcp: &Url, challenge: &Reply) -> Vec<Url> {
    if let Some(announced) = announced(challenge) {
        return Url::parse(&announced).into_iter().collect();
    }
    let root = "/.well-known/oauth-protected-resource";
    at_paths(
        mcp,
        [
            format!("{root}{}", mcp.path().trim_end_matches('/')),
            root.to_owned(),
        ],
    )
}

/// Where the authorization server's metadata may be, in the order that clients try.
pub(crate) fn server_urls(issuer: &Url) -> Vec<Url> {
    let path = issuer.path().trim_end_matches('/');
    at_paths(
        issuer,
        [
            format!("/.well-known/oauth-authorization-server{path}"),
            format!("/.well-known/openid-configuration{path}"),
            format!("{path}/.well-known/openid-configuration"),
        ],
    )
}

fn at_paths(base: &Url, paths: impl IntoIterator<Item = String>) -> Vec<Url> {
    let at_path = |path: String| {
        let mut url = base.clone();
        url.set_path(&path);
        url.set_query(None);
        url
    };
    let mut urls: Vec<_> = paths.into_iter().map(at_path).collect();
    urls.dedup();
    urls
}

/// The JSON object that a request for metadata brought.
pub(crate) fn document(exchange: &Exchange) -> Option<Document> {
    let reply = exchange.reply().filter(|reply| reply.status.is_success())?;
    serde_json::from_str(reply.body.trim_start_matches('\u{feff}')).ok()
}

pub(crate) fn text<'a>(document: &'a Document, field: &str) -> Option<&'a str> {
    document.get(field)?.as_str()
}

/// Claude uses only the first entry.
pub(crate) fn issuer(resource: &Document) -> Option<&str> {
    resource.get("authorization_servers")?.get(0)?.as_str()
}
