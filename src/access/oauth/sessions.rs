//! From a bearer token to a principal. Known tokens are cached, so a call touches no disk.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use edgeward_common::secret::{Digest, Secret};
use edgeward_ingress::Origin;
use parking_lot::RwLock;
use rusqlite::params;

use super::{
    Authority, Grant,
    tokens::{Kind, find},
};
use crate::{access::permit::Principal, config::GateConfig, store::clock};

const MAX_CACHED: usize = 512;
const LAST_USE_STEP_MS: i64 = 30_000;

pub struct Session {
    pub principal: Arc<Principal>,
    pub grant: Grant,
    token_expires_at: Option<i64>,
    use_noted_at: AtomicI64,
}

#[derive(Default)]
pub(super) struct Cache(RwLock<Cached>);

#[derive(Default)]
struct Cached {
    sessions: HashMap<Digest, Arc<Session>>,
    /// Counts clearings, so that a row read before a revocation is not cached after it.
    generation: u64,
}

impl Cache {
    pub fn clear(&self) {
        let mut cached = self.0.write();
        cached.sessions.clear();
        cached.generation += 1;
    }
}

impl Session {
    /// False for a token that is expired, revoked or made for another origin.
    pub fn is_valid_at(&self, origin: &Origin) -> bool {
        let is_fresh = |end| clock::unexpired(GateConfig::LONGEST_TOKEN_LIFETIME).contains(&end);
        self.grant.is_live()
            && self.grant.is_for(origin)
            && self.token_expires_at.is_none_or(is_fresh)
    }
}

impl Authority {
    pub fn cached_session(&self, token: &Secret) -> Option<Arc<Session>> {
        let digest = token.digest();
        self.0.sessions.0.read().sessions.get(&digest).cloned()
    }

    /// Saves the grant's last use in the background, and says so, at most twice a minute.
    pub fn note_use(&self, session: &Session) -> bool {
        let now = clock::now_ms();
        let stale = |noted: i64| ((now - noted).abs() >= LAST_USE_STEP_MS).then_some(now);
        if session
            .use_noted_at
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, stale)
            .is_err()
        {
            return false;
        }
        let (store, grant) = (self.0.store.clone(), session.grant.id.clone());
        tokio::task::spawn_blocking(move || {
            store.write_lazily(|db| {
                db.execute(
                    "UPDATE grants SET last_used_at = ?2 WHERE id = ?1",
                    params![grant, now],
                )
            })
        });
        true
    }

    /// None for an unknown token. Blocks.
    pub fn load_session(&self, token: &Secret) -> rusqlite::Result<Option<Arc<Session>>> {
        let generation = self.0.sessions.0.read().generation;
        let Some(stored) = self.0.store.read(|db| find(db, token, Kind::Access))? else {
            return Ok(None);
        };
        let grant = stored.grant;
        let session = Arc::new(Session {
            principal: Arc::new(grant.principal()),
            grant,
            token_expires_at: stored.expires_at,
            use_noted_at: AtomicI64::new(0),
        });
        let mut cached = self.0.sessions.0.write();
        if cached.sessions.len() >= MAX_CACHED {
            cached.sessions.clear();
        }
        if cached.generation == generation {
            cached.sessions.insert(token.digest(), Arc::clone(&session));
        }
        Ok(Some(session))
    }
}
