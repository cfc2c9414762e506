//! The requests that a hosted client depends on after it has read the metadata.
//!
//! On our own gate they look like the real ones, and their tickets keep them from any handler. Even
//! without a ticket none is valid, so no server registers, grants or runs anything for one.

use http::Method;
use serde_json::json;
use url::Url;

use crate::{
    metadata::{self, Document},
    request::{JSON, Request},
};

const FORM: &str = "application/x-www-form-urlencoded";
const CALLBACK: &str = "https://claude.ai/api/mcp/auth_callback";
const BROWSER: &str = "Mozilla/5.0 (compatible; edgeward-probe)";
/// `edgeward-probe`, with no password.
const BASIC: &str = "Basic ZWRnZXdhcmQtcHJvYmU6";
/// No server has a tool or a client of this name.
const NAME: &str = "edgeward_probe";
/// As long as Gemini's.
const STATE_CHARS: usize = 1_400;

#[derive(Clone, Debug)]
pub struct Errand {
    pub kind: Kind,
    pub request: Request,
    /// Whether some hosted client can't sign in or call a tool without it.
    pub is_essential: bool,
    /// Completes "Without it, ".
    pub loss: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// From a client's own servers, which may send no `User-Agent`.
    Client,
    /// The same, but a cache may answer it. It has no ticket, or the cache would keep the echo.
    Document,
    /// A tool call, with the headers of its protocol revision.
    Call,
    /// From the owner's browser, which can pass a challenge or a login.
    Page,
}

impl Errand {
    fn essential(kind: Kind, request: Request, loss: &'static str) -> Self {
        Self {
            kind,
            request,
            is_essential: true,
            loss,
        }
    }

    fn optional(kind: Kind, request: Request, loss: &'static str) -> Self {
        Self {
            is_essential: false,
            ..Self::essential(kind, request, loss)
        }
    }
}

const NO_REGISTRATION: &str = "no client can register";
const NO_CONSENT: &str = "nobody can approve a sign-in";
const NO_TOKEN: &str = "no client gets a token";

/// The essential ones come first, so that they fit in the burst that an edge must allow.
pub(crate) fn of_own_gate(mcp: &Url) -> Vec<Errand> {
    use Kind::{Client, Page};
    let at = |path: &str| {
        let mut url = mcp.clone();
        url.set_path(path);
        url
    };
    let origin = mcp.origin().ascii_serialization();
    let page = |url: &Url| Request::new(Method::GET, url).sent_as(BROWSER);
    let submit = |path, body: &str| {
        let request = Request::post(&at(path), FORM, body);
        request.with("Origin", &origin).sent_as(BROWSER)
    };
    let plain = |method| Request::new(method, mcp);
    let document = |name| {
        let request = Request::document(&at(&format!("/.well-known/{name}")));
        let loss = "clients that look for the metadata only there can't sign in";
        Errand::optional(Kind::Document, request, loss)
    };

    // The list of callbacks is no list, which makes it invalid.
    let client = json!({"client_name": NAME, "redirect_uris": CALLBACK});
    let register = Request::post(&at("/register"), JSON, client.to_string());
    let grant = [
        ("client_id", NAME),
        ("redirect_uri", CALLBACK),
        ("resource", mcp.as_str()),
    ];
    let state = "s".repeat(STATE_CHARS);
    let asked = form(&grant, &[("response_type", "code"), ("state", &state)]);
    let mut consent = at("/authorize");
    consent.set_query(Some(&asked));
    let code = [("grant_type", "authorization_code"), ("code", NAME)];
    let token = Request::post(&at("/token"), FORM, form(&grant, &code));
    let revoke = Request::post(&at("/revoke"), FORM, form(&[], &[("token", NAME)]));
    let approval = format!("/approve/{NAME}");
    let no_approval = "approval links don't work";
    vec![
        Errand::essential(Client, register, NO_REGISTRATION),
        Errand::essential(Page, page(&consent), NO_CONSENT),
        Errand::essential(Page, submit("/authorize", &asked), NO_CONSENT),
        Errand::essential(Client, token.with("Authorization", BASIC), NO_TOKEN),
        older_call(mcp),
        newer_call(mcp),
        Errand::essential(Client, plain(Method::GET), "older clients can't connect"),
        Errand::essential(Client, plain(Method::HEAD), "Gemini can't connect"),
        Errand::optional(Page, page(&at(&approval)), no_approval),
        Errand::optional(Page, submit(&approval, "decision="), no_approval),
        Errand::optional(Client, revoke, "a client that signs out keeps its grant"),
        Errand::optional(
            Client,
            plain(Method::DELETE),
            "some clients report an error as they leave",
        ),
        Errand::optional(
            Client,
            plain(Method::OPTIONS),
            "clients that run in a browser can't connect",
        ),
        document("oauth-protected-resource"),
        document("openid-configuration"),
    ]
}

/// Only those whose refusal by an edge can be told from the server's own, and only at the URL's
/// origin. `server` is the authorization server's metadata.
pub(crate) fn of_any_server(mcp: &Url, server: &Document) -> Vec<Errand> {
    let endpoint = |field| {
        let url = Url::parse(metadata::text(server, field)?).ok();
        url.filter(|url| url.origin() == mcp.origin())
    };
    let register = endpoint("registration_endpoint")
        .map(|url| Request::post(&url, JSON, "not JSON"))
        .map(|request| Errand::essential(Kind::Client, request, NO_REGISTRATION));
    // Some servers answer a request that names no client just as an edge would.
    let consent = endpoint("authorization_endpoint")
        .map(|url| Errand::optional(Kind::Page, Request::new(Method::GET, &url), NO_CONSENT));
    let token = endpoint("token_endpoint")
        .map(|url| Request::post(&url, FORM, form(&[], &[("grant_type", NAME)])))
        .map(|request| Errand::essential(Kind::Client, request, NO_TOKEN));
    let all = [register, consent, token, Some(newer_call(mcp))];
    all.into_iter().flatten().collect()
}

fn older_call(mcp: &Url) -> Errand {
    let request = call(mcp, json!({})).with("MCP-Protocol-Version", "2025-11-25");
    Errand::essential(Kind::Call, request, "clients can't call tools")
}

fn newer_call(mcp: &Url) -> Errand {
    let revision = "2026-07-28";
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let request = call(mcp, meta)
        .with("MCP-Protocol-Version", revision)
        .with("Mcp-Method", "tools/call")
        .with("Mcp-Name", NAME);
    Errand::essential(Kind::Call, request, "Claude and ChatGPT can't call tools")
}

pub(crate) fn call(mcp: &Url, meta: serde_json::Value) -> Request {
    let params = json!({"name": NAME, "arguments": {}, "_meta": meta});
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    Request::message(mcp, message.to_string())
}

fn form(common: &[(&str, &str)], own: &[(&str, &str)]) -> String {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs(own).extend_pairs(common).finish()
}
