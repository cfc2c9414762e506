//! Grants: each is one client's standing permission, however it signed in.

use std::{ops::RangeInclusive, path::PathBuf};

use edgeward_common::secret::random_id;
use edgeward_ingress::Origin;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use ts_rs::TS;

use super::Authority;
use crate::{
    access::permit::{DesktopRights, Principal, Profile},
    store::{Json, clock, stored_by_name},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GrantKind {
    /// Through the consent page.
    OAuth,
    /// From `token create`.
    Token,
    /// A local client on `edgeward bridge`.
    Bridge,
}

stored_by_name!(GrantKind);

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Grant {
    pub id: String,
    pub kind: GrantKind,
    pub name: String,
    pub profile: Profile,
    /// Empty means all shared folders.
    pub folders: Vec<PathBuf>,
    pub client_id: Option<String>,
    /// The origin at which it signed in.
    pub audience: Option<Origin>,
    pub scope: Option<String>,
    /// The origin of the one browser extension that may use its token.
    pub extension: Option<String>,
    #[serde(default)]
    pub desktop: DesktopRights,
    #[ts(type = "string")]
    pub created: Timestamp,
    #[ts(type = "string | null")]
    pub last_used: Option<Timestamp>,
    #[ts(type = "string | null")]
    pub expires: Option<Timestamp>,
    #[ts(type = "string | null")]
    pub revoked: Option<Timestamp>,
}

impl Grant {
    pub(super) fn new(kind: GrantKind, name: &str, profile: Profile) -> Self {
        Self {
            id: random_id("grant"),
            kind,
            name: name.to_owned(),
            profile,
            folders: Vec::new(),
            client_id: None,
            audience: None,
            scope: None,
            extension: None,
            desktop: DesktopRights::default(),
            created: Timestamp::now(),
            last_used: None,
            expires: None,
            revoked: None,
        }
    }

    pub fn principal(&self) -> Principal {
        Principal {
            grant: self.id.clone(),
            name: self.name.clone(),
            profile: self.profile,
            folders: self.folders.clone(),
            desktop: self.desktop,
        }
    }

    /// How it has ended, if it has. An expiry deletes nothing, so it holds again if the clock was wrong.
    pub fn stop_reason(&self) -> Option<StopReason> {
        let has_expired = self.expires.is_some_and(|at| at <= Timestamp::now());
        let revoked = self.revoked.map(|_| StopReason::Revoked);
        revoked.or(has_expired.then_some(StopReason::Expired))
    }

    pub fn is_live(&self) -> bool {
        self.stop_reason().is_none()
    }

    /// Whoever takes over an old public name receives the tokens that were made for it, so those
    /// must not work at the new one. While the edge has no public name yet, nothing says that it has
    /// changed, and a refusal would make the client discard its grant.
    pub fn is_for(&self, origin: &Origin) -> bool {
        self.audience.as_ref().is_none_or(|audience| {
            audience == origin || audience.is_loopback() || origin.is_loopback()
        })
    }

    pub(super) fn insert(&self, db: &Connection) -> rusqlite::Result<()> {
        let values = params![
            self.id,
            self.kind,
            self.name,
            self.profile,
            self.client_id,
            self.audience.as_ref().map(Origin::as_str),
            self.scope,
            self.created.as_millisecond(),
            self.expires.map(Timestamp::as_millisecond),
            Json(&self.folders),
            self.extension,
        ];
        db.execute(
            "INSERT INTO grants (id, kind, name, profile, client_id, audience, scope, created_at, expires_at, folders, extension)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            values,
        )
        .map(drop)
    }

    /// From a row that starts with the columns of `grants`.
    pub(super) fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let time = |index| {
            row.get::<_, Option<i64>>(index)
                .map(|ms| ms.map(clock::timestamp))
        };
        let audience = row
            .get::<_, Option<String>>(6)?
            .map(|text| Origin::parse(&text))
            .transpose();
        Ok(Self {
            id: row.get(0)?,
            kind: row.get(1)?,
            name: row.get(2)?,
            profile: row.get(3)?,
            folders: row.get::<_, Json<_>>(4)?.0,
            client_id: row.get(5)?,
            audience: audience.map_err(rusqlite::types::FromSqlError::other)?,
            scope: row.get(7)?,
            extension: row.get("extension")?,
            desktop: row.get::<_, Json<_>>("desktop")?.0,
            created: clock::timestamp(row.get(8)?),
            last_used: time(9)?,
            expires: time(10)?,
            revoked: time(11)?,
        })
    }
}

pub enum GrantChange {
    Profile(Profile),
    Folders(Vec<PathBuf>),
    Expiry(Option<Timestamp>),
    /// Lets a revoked bridge in again.
    Restore,
    /// All of these, or none.
    Together(Vec<Self>),
}

impl GrantChange {
    fn narrows(&self, grant: &Grant) -> bool {
        match self {
            Self::Profile(profile) => *profile < grant.profile,
            Self::Folders(folders) => !covers(folders, &grant.folders),
            Self::Expiry(_) | Self::Restore => false,
            Self::Together(all) => all.iter().any(|change| change.narrows(grant)),
        }
    }

    pub fn widens(&self, grant: &Grant) -> bool {
        match self {
            Self::Profile(profile) => *profile > grant.profile,
            Self::Folders(folders) => !covers(&grant.folders, folders),
            Self::Expiry(new) => grant
                .expires
                .is_some_and(|old| new.is_none_or(|new| new > old)),
            Self::Restore => true,
            Self::Together(all) => all.iter().any(|change| change.widens(grant)),
        }
    }

    fn save(&self, db: &Connection, id: &str) -> rusqlite::Result<usize> {
        match self {
            Self::Profile(profile) => db.execute(
                "UPDATE grants SET profile = ?2 WHERE id = ?1",
                params![id, profile],
            ),
            Self::Folders(folders) => db.execute(
                "UPDATE grants SET folders = ?2 WHERE id = ?1",
                params![id, Json(folders)],
            ),
            Self::Expiry(at) => db.execute(
                "UPDATE grants SET expires_at = ?2 WHERE id = ?1",
                params![id, at.map(Timestamp::as_millisecond)],
            ),
            Self::Restore => db.execute("UPDATE grants SET revoked_at = NULL WHERE id = ?1", [id]),
            Self::Together(all) => all.iter().map(|change| change.save(db, id)).sum(),
        }
    }
}

/// Whether one folder limit allows all that another does.
fn covers(wide: &[PathBuf], narrow: &[PathBuf]) -> bool {
    let is_held = |folder: &PathBuf| wide.iter().any(|around| folder.starts_with(around));
    wide.is_empty() || !narrow.is_empty() && narrow.iter().all(is_held)
}

/// Why a grant's running work may have to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    Revoked,
    SignedOut,
    Replayed,
    Expired,
    Narrowed,
}

impl StopReason {
    /// Completes "because".
    pub fn why(self) -> &'static str {
        match self {
            Self::Revoked => "the owner revoked its client",
            Self::SignedOut => "its client signed out",
            Self::Replayed => {
                "its client's code or refresh token was used twice, which ends a sign-in"
            }
            Self::Expired => "its client's access expired",
            Self::Narrowed => "the owner narrowed what its client may do",
        }
    }
}

impl Authority {
    /// Oldest first. A revoked bridge stays listed, as that is what keeps its name out.
    pub fn grants(&self) -> rusqlite::Result<Vec<Grant>> {
        self.0.store.read(|db| {
            db.prepare_cached(
                "SELECT * FROM grants WHERE revoked_at IS NULL OR kind = ?1 ORDER BY rowid",
            )?
            .query_map([GrantKind::Bridge], Grant::from_row)?
            .collect()
        })
    }

    /// Also one that has ended.
    pub fn grant(&self, id: &str) -> rusqlite::Result<Option<Grant>> {
        self.0.store.read(|db| {
            db.prepare_cached("SELECT * FROM grants WHERE id = ?1")?
                .query_row([id], Grant::from_row)
                .optional()
        })
    }

    pub fn end_work_expired(&self, between: RangeInclusive<i64>) -> rusqlite::Result<()> {
        let expired: Vec<String> = self.0.store.read(|db| {
            db.prepare_cached("SELECT id FROM grants WHERE expires_at BETWEEN ?1 AND ?2")?
                .query_map([between.start(), between.end()], |row| row.get(0))?
                .collect()
        })?;
        expired
            .iter()
            .for_each(|id| (self.0.end_work)(id, StopReason::Expired));
        Ok(())
    }

    pub fn change_grant(&self, grant: &Grant, change: &GrantChange) -> rusqlite::Result<()> {
        let id = &grant.id;
        let narrows = change.narrows(grant);
        self.0.store.write(|db| {
            change.save(db, id)?;
            // Its requests were judged by the rights that it had. A denial stands.
            let close = "DELETE FROM approvals WHERE ?2 AND grant_id = ?1 AND state != 'denied'";
            db.execute(close, params![id, narrows])
        })?;
        self.0.sessions.clear();
        if narrows {
            (self.0.end_work)(id, StopReason::Narrowed);
        }
        Ok(())
    }

    /// Takes the desktop from whichever grant has it, and gives it to `to`.
    pub fn give_desktop(&self, to: Option<(&Grant, DesktopRights)>) -> rusqlite::Result<()> {
        self.0.store.write(|db| {
            db.execute("UPDATE grants SET desktop = '{}' WHERE desktop != '{}'", [])?;
            let give = "UPDATE grants SET desktop = ?2 WHERE id = ?1";
            (to.map(|(grant, rights)| db.execute(give, params![grant.id, Json(rights)])))
                .transpose()
        })?;
        self.0.sessions.clear();
        Ok(())
    }

    /// Ends the grant, with its tokens, approvals and tasks.
    pub fn revoke_grant(&self, id: &str, reason: StopReason) -> rusqlite::Result<()> {
        self.0.store.write(|db| {
            db.execute(
                "UPDATE grants SET revoked_at = ?2, desktop = '{}' WHERE id = ?1",
                params![id, clock::now_ms()],
            )?;
            db.execute("DELETE FROM tokens WHERE grant_id = ?1", [id])?;
            db.execute("DELETE FROM approvals WHERE grant_id = ?1", [id])
        })?;
        self.0.sessions.clear();
        (self.0.end_work)(id, reason);
        Ok(())
    }

    /// The grant of the bridge with this name, made on first use.
    pub fn bridge_grant(&self, name: &str) -> rusqlite::Result<Grant> {
        self.0.store.write(|db| {
            let known = db
                .query_row(
                    "SELECT * FROM grants WHERE kind = ?1 AND name = ?2",
                    params![GrantKind::Bridge, name],
                    Grant::from_row,
                )
                .optional()?;
            if let Some(known) = known {
                return Ok(known);
            }
            let grant = Grant::new(GrantKind::Bridge, name, Profile::default());
            grant.insert(db).map(|()| grant)
        })
    }
}
