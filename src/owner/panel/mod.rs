//! The panel's sign-in, and its files, which are part of the binary.

pub(super) mod edge_form;
pub(super) mod files;
pub(super) mod forms;
mod linker;
#[cfg(test)]
mod typescript;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use edgeward_common::secret::{Digest, Secret, digest_of};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Action, Level, Owner};
use crate::audit::{Entry, Kind};

const LINK_LIFETIME: Duration = Duration::from_secs(10 * 60);
const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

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
    let entry = Entry::new(Kind::SignIn, "owner (panel)", "panel", "");
    owner.app.audit.record(entry);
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

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    /// The code is in the fragment, which a browser sends to nobody.
    async fn run(self, owner: &Owner) -> anyhow::Result<Link> {
        let live = owner.live()?;
        let code = live.sessions.links.issue(LINK_LIFETIME);
        let url = format!("{}/#code={}", live.contact.panel, code.expose());
        Ok(Link { url })
    }
}
