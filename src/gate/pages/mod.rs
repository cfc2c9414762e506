//! The gate's HTML pages. They load nothing, and need their one script only for passkeys and uploads.

mod approval;

use std::sync::LazyLock;

pub use approval::{ApprovalPage, DENIAL, choices, value_of};
use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use edgeward_common::secret::digest_of;
use http::{HeaderMap, StatusCode, header};

use super::{ApiError, Gate, proof::Retry};
use crate::access::{
    oauth::{
        Limits,
        callbacks::{Callback, Holder},
    },
    permit::Profile,
};

pub const ICON: &str = include_str!("icon.svg");
const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(
    include_str!("../../owner/panel/assets/passkey.js"),
    include_str!("forms.js"),
    include_str!("upload.js")
);

/// No `form-action`: Chromium applies it to the redirect to the client, and to the client's own.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    // Browsers turn CRLF into LF before they hash.
    let [style, script] =
        [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(digest_of(&text.replace('\r', ""))));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

#[derive(Template)]
#[template(path = "consent.html", config = "src/gate/pages/askama.toml")]
pub struct ConsentPage<'a> {
    pub client: &'a str,
    /// What the client calls itself, where that is another name.
    pub claimed_name: Option<&'a str>,
    pub host: String,
    pub callback: &'a Callback,
    pub fields: Vec<(&'a str, &'a str)>,
    pub limits: &'a Limits,
    /// The one that is picked.
    pub profile: Profile,
    pub offers_develop: bool,
    /// Anybody can open this page, and only the owner is shown the names of folders.
    pub is_signed_in: bool,
    pub proof: ProofFields,
}

impl ConsentPage<'_> {
    fn folders(&self) -> String {
        let names = self.limits.folders.iter().map(|folder| {
            let name = folder.file_name().unwrap_or(folder.as_os_str());
            edgeward_common::text::printable(&name.to_string_lossy(), 60)
        });
        names.collect::<Vec<_>>().join(", ")
    }

    fn expiry(&self) -> Option<String> {
        Some(
            self.limits
                .expires?
                .strftime("%Y-%m-%d %H:%M UTC")
                .to_string(),
        )
    }

    fn was_observer(&self) -> bool {
        self.limits.profile == Profile::Observe
    }

    fn destination(&self) -> &str {
        let url = self.callback.url();
        let start = if url.scheme() == "https" {
            url::Position::BeforeHost
        } else {
            url::Position::BeforeScheme
        };
        &url[start..url::Position::AfterPort]
    }

    fn destination_note(&self) -> String {
        match self.callback.holder {
            Holder::Product(product) => format!("{product}’s own address"),
            Holder::Loopback => "a program on this device, which chose its own name".to_owned(),
            Holder::AddedByOwner => "an address that you allowed".to_owned(),
        }
    }
}

#[derive(Template)]
#[template(path = "unlock.html", config = "src/gate/pages/askama.toml")]
pub struct UnlockPage {
    pub proof: ProofFields,
}

#[derive(Template)]
#[template(path = "sign_in.html", config = "src/gate/pages/askama.toml")]
pub struct SignInPage<'a> {
    pub proof: ProofFields,
    /// The path to go on to, if it is not the panel's.
    pub next: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "enrol.html", config = "src/gate/pages/askama.toml")]
pub struct EnrolPage;

#[derive(Template)]
#[template(path = "transfer.html", config = "src/gate/pages/askama.toml")]
pub struct TransferPage<'a> {
    pub id: &'a str,
    pub client: &'a str,
    pub path: String,
    /// Its name and size. Without one, the page takes uploads.
    pub download: Option<(String, String)>,
    pub left_out: u64,
}

#[derive(Template)]
#[template(path = "notice.html", config = "src/gate/pages/askama.toml")]
struct NoticePage<'a> {
    title: &'a str,
    advice: &'a str,
}

/// The part of a form in which the owner shows who they are.
pub struct ProofFields {
    has_passkey: bool,
    offers_sign_in: bool,
    retry: Option<Retry>,
}

impl ProofFields {
    pub fn new(gate: &Gate, headers: &HeaderMap, retry: Option<Retry>) -> Self {
        Self {
            has_passkey: gate.authority.devices().has_passkey(&gate.origin()),
            offers_sign_in: gate.can_remember() && gate.session(headers).is_none(),
            retry,
        }
    }

    fn is_passphrase_refused(&self) -> bool {
        (self.retry).is_some_and(|retry| !matches!(retry, Retry::PasskeyRefused))
    }
}

pub fn status_of(retry: Retry) -> StatusCode {
    match retry {
        Retry::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::FORBIDDEN,
    }
}

pub fn form(page: &impl Template, retry: Option<Retry>) -> Response {
    let status = retry.map_or(StatusCode::OK, status_of);
    match retry {
        Some(retry @ Retry::Sign(challenge)) => ApiError {
            challenge: Some(challenge.to_string()),
            ..ApiError::coded("needs_proof", retry)
        }
        .respond(status),
        Some(Retry::Throttled(wait)) => (
            [(header::RETRY_AFTER, wait.seconds())],
            respond(status, page),
        )
            .into_response(),
        _ => respond(status, page),
    }
}

pub fn notice(status: StatusCode, title: &str, advice: &str) -> Response {
    respond(status, &NoticePage { title, advice })
}

#[derive(Template)]
#[template(path = "address.html", config = "src/gate/pages/askama.toml")]
struct AddressPage {
    url: String,
    has_panel: bool,
}

/// For a person who opens the MCP URL itself, as from its QR code.
pub fn address(gate: &Gate) -> Response {
    let page = AddressPage {
        url: format!("{}/mcp", gate.origin()),
        has_panel: gate.door_is_open(),
    };
    respond(StatusCode::UNAUTHORIZED, &page)
}

pub async fn not_found() -> Response {
    notice(
        StatusCode::NOT_FOUND,
        "Nothing is here",
        "To connect a chat, give it this site’s address with /mcp at the end.",
    )
}

pub async fn favicon() -> impl IntoResponse {
    (
        [
            (header::CONTENT_TYPE, "image/svg+xml"),
            (header::CACHE_CONTROL, "max-age=86400"),
        ],
        ICON,
    )
}

fn respond(status: StatusCode, page: &impl Template) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY.as_str()),
        // Under `no-referrer` the form would be posted with `Origin: null`.
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    match page.render() {
        Ok(html) => (status, headers, Html(html)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
