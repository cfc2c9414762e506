//! Issuing, refreshing and revoking tokens. The store holds only their hashes.

use std::time::Duration;

use edgeward_common::secret::Secret;
use edgeward_ingress::Origin;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};

use super::{Authority, Client, Consent, Error, Grant, GrantKind, StopReason};
use crate::{access::permit::Profile, store::clock};

/// Clients refresh in parallel with one token, in bursts that have lasted over a minute.
const REFRESH_GRACE: Duration = Duration::from_secs(5 * 60);
/// Of each kind. Tokens go by count, never by age.
const MAX_TOKENS_PER_GRANT: u32 = 1_000;
const REFRESH_PREFIX: &str = "ewr_";

pub struct Tokens {
    pub grant: Grant,
    pub access: Secret,
    pub refresh: Secret,
    lifetime: Duration,
}

impl Tokens {
    pub fn expires_in(&self) -> Duration {
        let left = self.grant.expires.map(|at| {
            at.duration_since(Timestamp::now())
                .try_into()
                .unwrap_or_default()
        });
        left.map_or(self.lifetime, |left| self.lifetime.min(left))
    }
}

#[derive(Clone, Copy, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Kind {
    Access,
    Refresh,
}

pub(super) struct Stored {
    pub grant: Grant,
    pub expires_at: Option<i64>,
    rotated_at: Option<i64>,
}

impl Authority {
    pub(super) fn grant_consent(&self, consent: &Consent) -> Result<Tokens, Error> {
        let limits = self.inherited_limits(&consent.name, &consent.client_id)?;
        let grant = Grant {
            client_id: Some(consent.client_id.clone()),
            audience: Some(consent.audience.clone()),
            scope: Some(consent.scope.clone()),
            folders: limits.folders,
            expires: limits.expires,
            ..Grant::new(GrantKind::OAuth, &consent.name, consent.profile)
        };
        let (refresh, lifetime) = (Secret::generate(REFRESH_PREFIX), self.token_lifetime());
        let access = self.0.store.write(|db| {
            grant.insert(db)?;
            insert(db, &grant, Kind::Refresh, &refresh, None)?;
            issue_access(db, &grant, lifetime)
        })?;
        Ok(Tokens {
            grant,
            access,
            refresh,
            lifetime,
        })
    }

    fn token_lifetime(&self) -> Duration {
        self.0.policy.current().config.gate.token_lifetime()
    }

    /// A named token. It lasts as long as its grant.
    pub fn create_token(
        &self,
        name: &str,
        profile: Profile,
        expires: Option<Timestamp>,
        extension: Option<String>,
    ) -> rusqlite::Result<(Grant, Secret)> {
        let grant = Grant {
            expires,
            extension,
            ..Grant::new(GrantKind::Token, name, profile)
        };
        let token = Secret::generate("ewt_");
        self.0.store.write(|db| {
            grant.insert(db)?;
            insert(db, &grant, Kind::Access, &token, None)
        })?;
        Ok((grant, token))
    }

    pub fn issue_access(&self, grant: &Grant) -> rusqlite::Result<Secret> {
        let lifetime = self.token_lifetime();
        self.0.store.write(|db| issue_access(db, grant, lifetime))
    }

    /// Earlier access tokens stay valid until they expire. `asked` is the request's `resource`.
    pub fn refresh(
        &self,
        client: &Client,
        token: &Secret,
        origin: &Origin,
        asked: Option<&Origin>,
    ) -> Result<Tokens, Error> {
        let unknown =
            Error::grant("The refresh token is unknown, or its grant has ended. Sign in again.");
        // A stranger's guess must not wait for the writer, or make others wait.
        let stored = self.find_own(client, token, Kind::Refresh)?;
        let Stored {
            grant, rotated_at, ..
        } = stored
            .filter(|stored| stored.grant.is_live())
            .ok_or(unknown)?;
        if !grant.is_for(origin) {
            return Err(Error::grant(
                "The server's URL has changed. Sign in again at the new one.",
            ));
        }
        if asked.is_some_and(|asked| Some(asked) != grant.audience.as_ref()) {
            return Err(Error::wrong_resource());
        }
        if rotated_at.is_some_and(|at| clock::elapsed(at) > REFRESH_GRACE) {
            self.revoke_grant(&grant.id, StopReason::Replayed)?;
            tracing::warn!(
                "a used refresh token of {} ({}) was used again, so its grant has ended",
                grant.name,
                grant.id
            );
            return Err(Error::replayed());
        }
        let lifetime = self.token_lifetime();
        let tokens = self.0.store.write(|db| {
            // It may have been revoked since.
            if find(db, token, Kind::Refresh)?.is_none() {
                return Ok(None);
            }
            let refresh = if client.keeps_refresh_token() {
                token.clone()
            } else {
                self.rotate(db, &grant, token)?
            };
            Ok(Some(Tokens {
                access: issue_access(db, &grant, lifetime)?,
                lifetime,
                refresh,
                grant,
            }))
        })?;
        tokens.ok_or(unknown)
    }

    fn find_own(
        &self,
        client: &Client,
        token: &Secret,
        kind: Kind,
    ) -> rusqlite::Result<Option<Stored>> {
        let stored = self.0.store.read(|db| find(db, token, kind))?;
        Ok(stored.filter(|stored| stored.grant.client_id.as_ref() == Some(&client.id)))
    }

    /// A token's successor is derived from it, so parallel refreshes all get the same one and the
    /// grant never has two live chains. A late one is led on to the newest.
    fn rotate(&self, db: &Connection, grant: &Grant, token: &Secret) -> rusqlite::Result<Secret> {
        db.prepare_cached(
            "UPDATE tokens SET rotated_at = ?2 WHERE hash = ?1 AND rotated_at IS NULL",
        )?
        .execute(params![token.digest(), clock::start_timer()])?;
        let credentials = self.credentials();
        let mut next = credentials.derive(REFRESH_PREFIX, token.expose());
        loop {
            match find(db, &next, Kind::Refresh)? {
                Some(Stored {
                    rotated_at: Some(_),
                    ..
                }) => next = credentials.derive(REFRESH_PREFIX, next.expose()),
                Some(_) => return Ok(next),
                None => return insert(db, grant, Kind::Refresh, &next, None).map(|()| next),
            }
        }
    }

    /// RFC 7009. A refresh token takes its whole grant with it. Another client's token is ignored.
    pub fn revoke_token(&self, client: &Client, token: &Secret) -> Result<Option<Grant>, Error> {
        if let Some(Stored { grant, .. }) = self.find_own(client, token, Kind::Refresh)? {
            self.revoke_grant(&grant.id, StopReason::SignedOut)?;
            return Ok(Some(grant));
        }
        let grant = self
            .find_own(client, token, Kind::Access)?
            .map(|stored| stored.grant);
        if grant.is_some() {
            self.0
                .store
                .write(|db| db.execute("DELETE FROM tokens WHERE hash = ?1", [token.digest()]))?;
            self.0.sessions.clear();
        }
        Ok(grant)
    }
}

impl Error {
    pub fn replayed() -> Self {
        Self::grant(
            "The code or refresh token was already used, so its grant has ended. Sign in again.",
        )
    }
}

pub(super) fn find(
    db: &Connection,
    token: &Secret,
    kind: Kind,
) -> rusqlite::Result<Option<Stored>> {
    db.prepare_cached(
        "SELECT g.*, t.expires_at AS token_expires_at, t.rotated_at
         FROM tokens t JOIN grants g ON g.id = t.grant_id WHERE t.hash = ?1 AND t.kind = ?2",
    )?
    .query_row(params![token.digest(), kind.as_ref()], |row| {
        Ok(Stored {
            grant: Grant::from_row(row)?,
            expires_at: row.get("token_expires_at")?,
            rotated_at: row.get("rotated_at")?,
        })
    })
    .optional()
}

fn issue_access(db: &Connection, grant: &Grant, lifetime: Duration) -> rusqlite::Result<Secret> {
    let token = Secret::generate("ewa_");
    let expires_at = clock::after(lifetime);
    insert(db, grant, Kind::Access, &token, Some(expires_at))?;
    Ok(token)
}

fn insert(
    db: &Connection,
    grant: &Grant,
    kind: Kind,
    token: &Secret,
    expires_at: Option<i64>,
) -> rusqlite::Result<()> {
    db.prepare_cached(
        "INSERT INTO tokens (hash, grant_id, kind, expires_at) VALUES (?1, ?2, ?3, ?4)",
    )?
    .execute(params![token.digest(), grant.id, kind.as_ref(), expires_at])?;
    db.prepare_cached(
        "DELETE FROM tokens WHERE rowid IN (
           SELECT rowid FROM tokens WHERE grant_id = ?1 AND kind = ?2 ORDER BY rowid DESC LIMIT -1 OFFSET ?3)",
    )?
    .execute(params![grant.id, kind.as_ref(), MAX_TOKENS_PER_GRANT])
    .map(drop)
}
