//! The gate's HTML pages. They have no scripts and load nothing.

use std::sync::LazyLock;

use askama::Template;
use axum::response::{Html, IntoResponse, Response};
use base64::{Engine, prelude::BASE64_STANDARD};
use edgeward_common::secret::{Secret, digest_of};
use http::{HeaderMap, StatusCode, header};

use super::Gate;
use crate::{
    access::{
        approvals::Approval,
        oauth::{
            Guess, Limits, Wait,
            callbacks::{Callback, Holder},
        },
        permit::Profile,
    },
    audit::Outcome,
    config::commands::Rights,
};

pub const ICON: &str = include_str!("icon.svg");
const STYLE: &str = include_str!("style.css");

/// No `form-action`: Chromium applies it to the redirect to the client, and to the client's own.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    // Browsers turn CRLF into LF before they hash.
    let style = BASE64_STANDARD.encode(digest_of(&STYLE.replace('\r', "")));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'"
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
    pub retry: Option<Retry>,
}

impl ConsentPage<'_> {
    /// By their last names alone, since anybody can open this page.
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
    pub retry: Option<Retry>,
}

#[derive(Template)]
#[template(path = "approval.html", config = "src/gate/pages/askama.toml")]
pub struct ApprovalPage<'a> {
    approval: &'a Approval,
    folder: String,
    rights: Rights,
    ticket: &'a str,
}

impl<'a> ApprovalPage<'a> {
    pub fn new(approval: &'a Approval, rights: Rights, ticket: &'a Secret) -> Self {
        let folder =
            edgeward_common::text::printable(&approval.request.cwd.to_string_lossy(), usize::MAX);
        Self {
            approval,
            folder,
            rights,
            ticket: ticket.expose(),
        }
    }
}

#[derive(Template)]
#[template(path = "notice.html", config = "src/gate/pages/askama.toml")]
struct NoticePage<'a> {
    title: &'a str,
    advice: &'a str,
}

/// Why the passphrase is asked for again.
#[derive(Clone, Copy)]
pub enum Retry {
    Wrong,
    Throttled(Wait),
}

impl std::fmt::Display for Retry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Wrong => f.write_str("That is not the passphrase. Check it and try again."),
            Self::Throttled(wait) => write!(
                f,
                "Too many tries. Check the passphrase, and try again in {} s.",
                wait.seconds()
            ),
        }
    }
}

pub fn check_passphrase(
    gate: &Gate,
    headers: &HeaderMap,
    typed: Option<&Secret>,
    who: &str,
    action: &str,
) -> Result<(), Retry> {
    match gate
        .authority
        .check_passphrase(typed.map_or("", Secret::expose))
    {
        Guess::Right => Ok(()),
        // These get no audit row, or a flood could push out the whole history.
        Guess::Throttled(wait) => Err(Retry::Throttled(wait)),
        Guess::Wrong => {
            gate.audit_sign_in(headers, who, action, "wrong passphrase", Outcome::Refused);
            Err(Retry::Wrong)
        }
    }
}

pub fn form(page: &impl Template, retry: Option<Retry>) -> Response {
    match retry {
        None => respond(StatusCode::OK, page),
        Some(Retry::Wrong) => respond(StatusCode::FORBIDDEN, page),
        Some(Retry::Throttled(wait)) => (
            [(header::RETRY_AFTER, wait.seconds())],
            respond(StatusCode::TOO_MANY_REQUESTS, page),
        )
            .into_response(),
    }
}

pub fn notice(status: StatusCode, title: &str, advice: &str) -> Response {
    respond(status, &NoticePage { title, advice })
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
