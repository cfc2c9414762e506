//! The panel's sign-in, and its files, which are part of the binary.

mod forms;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use axum::response::{IntoResponse, Response};
use edgeward_common::secret::{Digest, Secret, digest_of};
use http::{StatusCode, Uri, header};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Action, Owner, Registered};
use crate::audit::{Entry, Kind};

const LINK_LIFETIME: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

macro_rules! assets {
    ($($path:literal),* $(,)?) => {
        &[
            ("/", include_str!("assets/index.html")),
            ("/icon.svg", crate::gate::ICON),
            $((concat!("/", $path), include_str!(concat!("assets/", $path)))),*
        ]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "base.css",
    "dom.js",
    "format.js",
    "live.js",
    "main.js",
    "pages/access.js",
    "pages/activity.js",
    "pages/connect.js",
    "pages/edge.js",
    "pages/home.js",
    "parts.css",
    "sections/approvals.js",
    "sections/audit.js",
    "sections/changes.js",
    "sections/clients.js",
    "sections/commands.js",
    "sections/diff.js",
    "sections/doctor.js",
    "sections/folders.js",
    "sections/history.js",
    "sections/providers.js",
    "sections/stages.js",
    "sections/tasks.js",
    "widening.js",
    "widgets.js",
];

pub fn actions() -> Vec<Registered> {
    vec![
        Registered::of::<MakeLink>(),
        Registered::of::<forms::PickEdge>(),
        Registered::of::<forms::AddTypedProvider>(),
    ]
}

/// Secrets that are good until a time. They end with the instance.
#[derive(Default)]
struct Keys(Mutex<HashMap<Digest, Instant>>);

impl Keys {
    fn issue(&self, lifetime: Duration) -> Secret {
        let key = Secret::generate("");
        let mut keys = self.0.lock();
        keys.retain(|_, until| Instant::now() < *until);
        keys.insert(key.digest(), Instant::now() + lifetime);
        key
    }
}

#[derive(Default)]
pub(super) struct Sessions {
    links: Keys,
    open: Keys,
}

impl Sessions {
    pub fn is_open(&self, key: &str) -> bool {
        self.open
            .0
            .lock()
            .get(&digest_of(key))
            .is_some_and(|until| Instant::now() < *until)
    }
}

pub(super) fn sign_in(owner: &Owner, code: &str) -> Option<Secret> {
    let sessions = &owner.live.as_ref()?.sessions;
    sessions
        .links
        .0
        .lock()
        .remove(&digest_of(code))
        .filter(|until| Instant::now() < *until)?;
    owner
        .app
        .audit
        .record(Entry::new(Kind::SignIn, "owner (panel)", "panel", ""));
    Some(sessions.open.issue(SESSION_LIFETIME))
}

#[derive(Serialize, Deserialize)]
pub struct MakeLink {}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
}

impl Action for MakeLink {
    const NAME: &'static str = "panel.link";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Link;

    /// The code is in the fragment, which a browser sends to nobody.
    async fn run(self, owner: &Owner) -> anyhow::Result<Link> {
        let live = owner.live()?;
        Ok(Link {
            url: format!(
                "{}/#code={}",
                live.contact.panel,
                live.sessions.links.issue(LINK_LIFETIME).expose()
            ),
        })
    }
}

pub(super) async fn asset(uri: Uri) -> Response {
    let Some((path, contents)) = ASSETS.iter().find(|(path, _)| *path == uri.path()) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kind = match path.rsplit_once('.') {
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *contents).into_response()
}
