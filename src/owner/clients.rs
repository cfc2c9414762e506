//! Listing, limiting and revoking clients.

use std::path::PathBuf;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Live, Owner, folders::existing_folder, usage};
use crate::{
    access::{
        oauth::{Grant, GrantChange, StopReason},
        permit::Profile,
    },
    audit::Entry,
};

#[derive(Serialize, Deserialize)]
pub struct ListClients {}

#[derive(Serialize, Deserialize, TS)]
pub struct Clients {
    pub clients: Vec<Client>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Client {
    #[serde(flatten)]
    pub grant: Grant,
    pub state: ClientState,
    /// The ids of the others with its name that still work.
    pub twins: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ClientState {
    Active,
    Expired,
    Revoked,
    /// It must sign in again.
    #[strum(serialize = "must reconnect")]
    OldUrl,
}

impl Client {
    fn new(owner: &Owner, grant: Grant, all: &[Grant]) -> Self {
        let is_elsewhere = |live: &Live| !live.edges.serve(&grant);
        let state = if grant.revoked.is_some() {
            ClientState::Revoked
        } else if !grant.is_live() {
            ClientState::Expired
        } else if owner.live().is_ok_and(is_elsewhere) {
            ClientState::OldUrl
        } else {
            ClientState::Active
        };
        let twins = all.iter().filter(|other| {
            other.id != grant.id && other.is_live() && other.name.eq_ignore_ascii_case(&grant.name)
        });
        Self {
            twins: twins.map(|twin| twin.id.clone()).collect(),
            grant,
            state,
        }
    }
}

impl Action for ListClients {
    const NAME: &'static str = "clients.list";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Clients;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Clients> {
        let grants = owner.app.authority.grants()?;
        let client = |grant: &Grant| Client::new(owner, grant.clone(), &grants);
        let clients = grants.iter().map(client).collect();
        Ok(Clients { clients })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ChangeClient {
    /// A grant's id, or a name, which means all that have it.
    pub id: String,
    pub change: Change,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Revoke,
    Restore,
    Profile(Profile),
    /// Empty lifts the limit.
    Folders(Vec<PathBuf>),
    /// As [`parse_expiry`] takes it.
    Expires(String),
    /// Both at once, or neither. What is left out stays as it is.
    Limits {
        folders: Option<Vec<PathBuf>>,
        expires: Option<String>,
    },
}

impl Change {
    fn folders(&self) -> Option<&[PathBuf]> {
        match self {
            Self::Folders(folders) => Some(folders),
            Self::Limits { folders, .. } => folders.as_deref(),
            _ => None,
        }
    }

    fn expires(&self) -> Option<&str> {
        match self {
            Self::Expires(when) => Some(when),
            Self::Limits { expires, .. } => expires.as_deref(),
            _ => None,
        }
    }
}

#[derive(Serialize, Deserialize, TS)]
pub struct Changed {
    /// The newest that was changed.
    #[serde(flatten)]
    pub client: Client,
    /// The others with its name that were changed too.
    pub also: Vec<Client>,
}

impl ChangeClient {
    pub(super) fn widening(&self, owner: &Owner) -> anyhow::Result<Option<String>> {
        if !self.change.folders().is_some_and(<[_]>::is_empty) {
            return Ok(None);
        }
        let limited = self
            .meant(owner)?
            .into_iter()
            .find(|grant| !grant.folders.is_empty());
        Ok(limited.map(|Grant { name, .. }| {
            format!("With no folder named, the limit is removed: {name} gets all shared folders.")
        }))
    }

    /// None revokes.
    fn grant_change(&self, owner: &Owner) -> anyhow::Result<Option<GrantChange>> {
        Ok(match &self.change {
            Change::Revoke => None,
            Change::Restore => Some(GrantChange::Restore),
            Change::Profile(profile) => Some(GrantChange::Profile(*profile)),
            limits @ (Change::Folders(_) | Change::Expires(_) | Change::Limits { .. }) => {
                let real = |folders: &[PathBuf]| {
                    let real = folders.iter().map(|folder| shared_folder(owner, folder));
                    real.collect::<Result<_, _>>().map(GrantChange::Folders)
                };
                let expiry = |when| parse_expiry(when).map(GrantChange::Expiry);
                let both = [limits.folders().map(real), limits.expires().map(expiry)];
                let both = both.into_iter().flatten().collect::<Result<_, _>>()?;
                Some(GrantChange::Together(both))
            }
        })
    }

    /// Oldest first, and never none.
    fn meant(&self, owner: &Owner) -> anyhow::Result<Vec<Grant>> {
        let (id, mut fitting) = (&self.id, owner.app.authority.grants()?);
        if let Some(exact) = fitting.iter().position(|grant| grant.id == *id) {
            return Ok(vec![fitting.swap_remove(exact)]);
        }
        fitting.retain(|grant| grant.name.eq_ignore_ascii_case(id));
        let is_meant = |grant: &Grant| match self.change {
            Change::Restore => grant.revoked.is_some(),
            Change::Revoke => grant.revoked.is_none(),
            _ => grant.is_live(),
        };
        if fitting.iter().any(is_meant) {
            fitting.retain(is_meant);
        }
        if fitting.is_empty() {
            bail!("no client has the id or name {id}; `edgeward clients list` shows them");
        }
        Ok(fitting)
    }
}

impl Action for ChangeClient {
    const NAME: &'static str = "clients.change";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Changed;

    fn level(&self, owner: &Owner) -> Level {
        // What can't be judged is refused by `run` too, unless the state changes in between.
        let (Ok(meant), Ok(change)) = (self.meant(owner), self.grant_change(owner)) else {
            return match self.change {
                Change::Revoke => Level::SignedIn,
                Change::Profile(profile) => Level::to_grant(profile),
                Change::Restore
                | Change::Folders(_)
                | Change::Expires(_)
                | Change::Limits { .. } => Level::FreshProof,
            };
        };
        let needed = |grant: &Grant| match &change {
            Some(GrantChange::Profile(profile)) if *profile > grant.profile => {
                Level::to_grant(*profile)
            }
            Some(change) if change.widens(grant) => Level::to_grant(grant.profile),
            _ => Level::SignedIn,
        };
        meant.iter().map(needed).max().unwrap_or(Level::Machine)
    }

    fn change(&self) -> Option<String> {
        let what = match &self.change {
            Change::Revoke => "revoke".to_owned(),
            Change::Restore => "restore".to_owned(),
            Change::Profile(profile) => format!("profile {profile}"),
            limits => {
                let folders = limits.folders().map(|folders| match folders {
                    [] => "all folders".to_owned(),
                    some => format!("folders {some:?}"),
                });
                let expires = limits.expires().map(|when| format!("expires {when}"));
                Vec::from_iter(folders.into_iter().chain(expires)).join(", ")
            }
        };
        Some(format!("{}: {what}", self.id))
    }

    fn describe(&self, owner: &Owner, entry: &mut Entry) {
        if let Ok(Some(grant)) = owner.app.authority.grant(&self.id) {
            entry.set_subject(&format!("{}, {}", grant.name, entry.subject));
        }
    }

    fn is_brake(&self) -> bool {
        matches!(self.change, Change::Revoke)
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Changed> {
        let (authority, meant) = (&owner.app.authority, self.meant(owner)?);
        let change = self.grant_change(owner)?;
        // A client can choose its own name, so it must not gain by sharing another's.
        let widens = |grant| change.as_ref().is_some_and(|change| change.widens(grant));
        if meant.len() > 1 && meant.iter().any(widens) {
            let ids: Vec<&str> = meant.iter().map(|grant| grant.id.as_str()).collect();
            bail!(
                "several clients are named {}, and this gives more to some; give one id: {}",
                self.id,
                ids.join(", ")
            );
        }
        for grant in &meant {
            match &change {
                Some(change) => authority.change_grant(grant, change)?,
                None => {
                    authority
                        .revoke_grant(&grant.id, StopReason::Revoked)
                        .map_err(|error| {
                            anyhow::anyhow!(
                                "it is not revoked ({error}); `edgeward pause` works even so"
                            )
                        })?;
                    authority.drop_unused_codes(&grant.name);
                }
            }
        }
        let (all, mut also) = (authority.grants()?, Vec::new());
        for grant in meant {
            let changed = authority.grant(&grant.id)?;
            also.extend(changed.map(|grant| Client::new(owner, grant, &all)));
        }
        let client = also.pop().context("the client is gone from the store")?;
        Ok(Changed { client, also })
    }
}

fn shared_folder(owner: &Owner, typed: &std::path::Path) -> anyhow::Result<PathBuf> {
    let real = dunce::canonicalize(existing_folder(owner, typed)?)?;
    let shared = owner.app.policy.current().workspace.folders();
    if !shared.iter().any(|folder| {
        dunce::canonicalize(&folder.path).is_ok_and(|folder| real.starts_with(folder))
    }) {
        return Err(usage(format!(
            "{} is in no shared folder; share it first with `edgeward folders add`",
            real.display()
        )));
    }
    Ok(real)
}

/// `30d`, `12h`, `90 min`, or `never`.
pub(super) fn parse_expiry(text: &str) -> anyhow::Result<Option<Timestamp>> {
    if text.trim().eq_ignore_ascii_case("never") {
        return Ok(None);
    }
    let duration = humantime::parse_duration(text.trim())
        .ok()
        .filter(|duration| !duration.is_zero());
    let at = duration.and_then(|duration| Timestamp::now().checked_add(duration).ok());
    at.map(Some).ok_or_else(|| {
        usage(format!(
            "`{text}` is no length of time; write one like 30d, 12h or never"
        ))
    })
}
