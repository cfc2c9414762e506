//! Tokens for clients that don't sign in: named ones, and a bridge's.

use anyhow::bail;
use edgeward_common::text::printable;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, clients::parse_expiry, usage};
use crate::access::{
    oauth::{Grant, callbacks::extension_origin},
    permit::Profile,
};

const MAX_NAME_CHARS: usize = 60;

fn checked_name(name: &str) -> anyhow::Result<&str> {
    let name = name.trim();
    if name.is_empty()
        || name.chars().count() > MAX_NAME_CHARS
        || printable(name, usize::MAX) != name
    {
        return Err(usage(format!(
            "a client's name is 1 to {MAX_NAME_CHARS} printable characters, such as laptop"
        )));
    }
    Ok(name)
}

#[derive(Serialize, Deserialize)]
pub struct CreateToken {
    pub name: String,
    #[serde(default)]
    pub profile: Profile,
    pub expires: Option<String>,
    /// A browser extension's, from which alone the token then works.
    pub origin: Option<String>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct NewToken {
    pub token: String,
    #[serde(flatten)]
    pub grant: Grant,
}

impl Action for CreateToken {
    const NAME: &'static str = "token.create";
    type Output = NewToken;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(format!("{} ({})", self.name, self.profile))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<NewToken> {
        let expires = self.expires.as_deref().map_or(Ok(None), parse_expiry)?;
        let (authority, name) = (&owner.app.authority, checked_name(&self.name)?);
        let extension = self.origin.as_deref().map(|typed| {
            extension_origin(typed.trim()).ok_or_else(|| {
                usage("the origin must be a browser extension's: chrome-extension://ID, moz-extension://UUID or safari-web-extension://UUID")
            })
        });
        let (grant, token) =
            authority.create_token(name, self.profile, expires, extension.transpose()?)?;
        Ok(NewToken {
            token: token.expose().to_owned(),
            grant,
        })
    }
}

/// Gives a bridge an access token of its own grant, which is made on first use.
#[derive(Serialize, Deserialize)]
pub struct OpenBridge {
    pub name: String,
}

impl Action for OpenBridge {
    const NAME: &'static str = "bridge.open";
    type Output = NewToken;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<NewToken> {
        let authority = &owner.app.authority;
        let grant = authority.bridge_grant(checked_name(&self.name)?)?;
        let Grant { id, name, .. } = &grant;
        if grant.revoked.is_some() {
            bail!(
                "the owner has revoked the client {name}; `edgeward clients restore {id}` lets it in again"
            );
        }
        if !grant.is_live() {
            bail!("the client {name} has expired; `edgeward clients expire {id} 30d` renews it");
        }
        Ok(NewToken {
            token: authority.issue_access(&grant)?.expose().to_owned(),
            grant,
        })
    }
}
