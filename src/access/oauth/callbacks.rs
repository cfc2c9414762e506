//! Where an authorization code may be sent. URLs are compared parsed, never as text.

use std::sync::LazyLock;

use url::{Host, Url};

use crate::config::AddedCallback;

const MAX_LENGTH: usize = 2_000;

/// A client product and one of its callbacks. A final `*` stands for one id.
const KNOWN: &[(&str, &str)] = &[
    ("Claude", "https://claude.ai/api/mcp/auth_callback"),
    ("Claude", "https://claude.com/api/mcp/auth_callback"),
    (
        "ChatGPT",
        "https://chatgpt.com/connector_platform_oauth_redirect",
    ),
    ("ChatGPT", "https://chatgpt.com/connector/oauth/*"),
    ("Grok", "https://grok.com/connectors-oauth-exchange-code/"),
    (
        "Grok",
        "https://console.x.ai/connectors-oauth-exchange-code/",
    ),
    // Other paths on Google's relay lead to anybody's Google project.
    (
        "Gemini",
        "https://oauth-redirect.googleusercontent.com/r/user_bound_custom-mcp-*",
    ),
    (
        "Gemini",
        "https://oauth-redirect.googleusercontent.com/a/user_bound_custom-mcp-*",
    ),
    (
        "Gemini",
        "https://oauth-redirect-sandbox.googleusercontent.com/r/user_bound_custom-mcp-*",
    ),
    (
        "Gemini",
        "https://oauth-redirect-sandbox.googleusercontent.com/a/user_bound_custom-mcp-*",
    ),
    (
        "Gemini",
        "https://oauth-redirect-test.googleusercontent.com/r/user_bound_custom-mcp-*",
    ),
    (
        "Gemini",
        "https://oauth-redirect-test.googleusercontent.com/a/user_bound_custom-mcp-*",
    ),
    (
        "Gemini Enterprise",
        "https://vertexaisearch.cloud.google.com/oauth-redirect",
    ),
    ("VS Code", "https://vscode.dev/redirect"),
    ("VS Code", "https://insiders.vscode.dev/redirect"),
    ("Cursor", "cursor://anysphere.cursor-mcp/oauth/callback"),
    ("Cursor", "https://www.cursor.com/agents/mcp/oauth/callback"),
    ("Cursor", "https://www.cursor.com/bot/mcp/oauth/callback"),
];

static PARSED: LazyLock<Vec<(&str, Url)>> = LazyLock::new(|| {
    KNOWN
        .iter()
        .filter_map(|(product, url)| Some((*product, Url::parse(url).ok()?)))
        .collect()
});

/// A callback that passed the check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Callback {
    url: Url,
    pub holder: Holder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Product(&'static str),
    /// A program on the device that shows the consent page.
    Loopback,
    AddedByOwner,
}

impl Callback {
    pub fn accept(text: &str, added: &[AddedCallback]) -> Option<Self> {
        let url = (text.len() <= MAX_LENGTH).then(|| Url::parse(text))?.ok()?;
        if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return None;
        }
        let holder = if is_loopback(&url) {
            Holder::Loopback
        } else if let Some((product, _)) = PARSED.iter().find(|(_, known)| fits(&url, known)) {
            Holder::Product(product)
        } else {
            added
                .iter()
                .any(|added| *added.url() == url)
                .then_some(Holder::AddedByOwner)?
        };
        Some(Self { url, holder })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Exact, but for the port on loopback, which a native client picks anew each time (RFC 8252).
    pub fn matches(&self, registered: &Url) -> bool {
        let mut url = self.url.clone();
        if self.holder == Holder::Loopback && url.set_port(registered.port()).is_err() {
            return false;
        }
        url == *registered
    }
}

/// Whether a page from this `Origin` belongs to a client that could sign in.
pub fn is_client_origin(origin: &Url, added: &[AddedCallback]) -> bool {
    let mut callbacks = PARSED
        .iter()
        .map(|(_, url)| url)
        .chain(added.iter().map(AddedCallback::url));
    is_loopback(origin) || callbacks.any(|callback| callback.origin() == origin.origin())
}

/// A browser extension's origin in one spelling, or None if the text is no such thing.
pub fn extension_origin(text: &str) -> Option<String> {
    let text = text.trim_end_matches('/').to_ascii_lowercase();
    let (scheme, id) = text.split_once("://")?;
    let is_id =
        (1..=64).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
    let is_extension = matches!(
        scheme,
        "chrome-extension" | "moz-extension" | "safari-web-extension"
    );
    (is_id && is_extension).then_some(text)
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
}

fn fits(url: &Url, known: &Url) -> bool {
    let is_id = |id: &str| {
        !id.is_empty()
            && id
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    (url.scheme(), url.host(), url.port(), url.query())
        == (known.scheme(), known.host(), None, None)
        && match known.path().strip_suffix('*') {
            Some(start) => url.path().strip_prefix(start).is_some_and(is_id),
            None => url.path() == known.path(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_known_callback_is_accepted() {
        for (product, url) in KNOWN {
            let callback = Callback::accept(&url.replace('*', "1-box_example"), &[]).expect(url);
            assert_eq!(callback.holder, Holder::Product(product));
        }
    }

    #[test]
    fn look_alikes_are_refused() {
        for url in [
            "https://claude.ai.evil.example/api/mcp/auth_callback",
            "https://claude.ai@evil.example/api/mcp/auth_callback",
            "https://evil.example@claude.ai/api/mcp/auth_callback",
            "https://evil.example\\@claude.ai/api/mcp/auth_callback",
            "https://claude.ai/api/mcp/auth_callback/../../../other",
            "https://claude.ai/api/mcp/auth_callback2",
            "https://claude.ai/api/mcp/auth_callback?next=https://evil.example",
            "https://claude.ai/api/mcp/auth_callback#x",
            "https://claude.ai:8443/api/mcp/auth_callback",
            "http://claude.ai/api/mcp/auth_callback",
            "https://chatgpt.com/connector/oauth/",
            "https://chatgpt.com/connector/oauth/a/b",
            "https://chatgpt.com/connector/oauth/%2e%2e",
            "https://chatgpt.com/connector/oauth/..%2f..%2fshare",
            "https://oauth-redirect.googleusercontent.com/r/someones-project",
            "http://localhost.evil.example/callback",
            "http://127.0.0.1.evil.example/callback",
            "http://localhost@evil.example/",
            "http://0.0.0.0/callback",
            "javascript://localhost/%0aalert(1)",
            "cursor://other/oauth/callback",
            "",
        ] {
            assert_eq!(Callback::accept(url, &[]), None, "{url}");
        }
    }

    #[test]
    fn only_loopback_may_change_its_port() {
        let added = [AddedCallback::try_from("https://app.example:8443/cb".to_owned()).unwrap()];
        let matches = |asked, registered| {
            Callback::accept(asked, &added)
                .unwrap()
                .matches(&Url::parse(registered).unwrap())
        };
        assert!(matches(
            "http://localhost:58135/callback",
            "http://localhost/callback"
        ));
        assert!(matches("http://[::1]:1/cb", "http://[::1]:2/cb"));
        assert!(!matches(
            "http://localhost:58135/other",
            "http://localhost/callback"
        ));
        assert!(!matches(
            "http://127.0.0.1/callback",
            "http://localhost/callback"
        ));
        assert!(!matches(
            "https://app.example:8443/cb",
            "https://app.example/cb"
        ));
    }

    #[test]
    fn fuzz_callback() {
        const ADDED: &str = "https://app.example:8443/cb?app=1";
        let added = [AddedCallback::try_from(ADDED.to_owned()).unwrap()];
        let loopback = r"^https?://(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?/[!-~&&[^#]]*$";
        let loopback = regex::Regex::new(loopback).unwrap();
        let more = [
            ADDED,
            "http://LOCALHOST:1/a?b",
            "http://0x7f.1/",
            "http://me@[::1]/#a",
        ];
        let known = KNOWN.iter().map(|(_, url)| url.replace('*', "id"));
        edgeward_fuzz::text(known.chain(more.map(str::to_owned)), |text| {
            let Some(callback) = Callback::accept(text, &added) else {
                return;
            };
            // The browser is sent this text, so it is judged as text.
            let sent = callback.url().as_str();
            assert_eq!(Url::parse(sent), Url::parse(text));
            let is_known = |known: &str| match known.strip_suffix('*') {
                Some(start) => sent
                    .strip_prefix(start)
                    .is_some_and(|id| !id.contains(['/', '\\', '?', '#', '%']) && id != ".."),
                None => sent == known,
            };
            let is_allowed = match callback.holder {
                Holder::Product(product) => {
                    (KNOWN.iter()).any(|(holder, known)| *holder == product && is_known(known))
                }
                Holder::Loopback => loopback.is_match(sent),
                Holder::AddedByOwner => sent == ADDED,
            };
            assert!(is_allowed, "{sent}");
            assert!(callback.matches(callback.url()));
        });
    }
}
