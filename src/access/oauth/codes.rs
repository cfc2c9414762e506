//! Authorization codes: short-lived, single-use, and bound to a PKCE challenge.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use edgeward_common::secret::{Digest, Secret, hashes_to};
use edgeward_ingress::Origin;
use parking_lot::Mutex;
use url::Url;

use super::{Authority, Client, Error, StopReason, Tokens, callbacks::Callback};
use crate::access::permit::Profile;

const LIFETIME: Duration = Duration::from_secs(5 * 60);

/// What the owner approved.
pub struct Consent {
    pub client_id: String,
    pub name: String,
    pub callback: Callback,
    pub challenge: Digest,
    pub audience: Origin,
    pub scope: String,
    pub profile: Profile,
}

impl Consent {
    /// An S256 challenge is the base64url of a SHA-256.
    pub fn parse_challenge(text: &str) -> Option<Digest> {
        BASE64_URL_SAFE_NO_PAD
            .decode(text.trim_end_matches('='))
            .ok()?
            .try_into()
            .ok()
    }
}

pub struct Exchange<'a> {
    pub code: &'a Secret,
    pub verifier: &'a Secret,
    pub callback: Option<&'a str>,
    pub audience: Option<Origin>,
}

pub(super) struct Issued {
    consent: Consent,
    at: Instant,
    /// The grant that it was exchanged for.
    grant: Option<String>,
}

/// Only the passphrase adds a code, so the throttle on guesses bounds this.
pub(super) type Codes = Mutex<HashMap<Digest, Issued>>;

impl Authority {
    pub fn issue_code(&self, consent: Consent) -> Secret {
        let code = Secret::generate("ewc_");
        let mut codes = self.0.codes.lock();
        codes.retain(|_, issued| issued.at.elapsed() < LIFETIME);
        codes.insert(
            code.digest(),
            Issued {
                consent,
                at: Instant::now(),
                grant: None,
            },
        );
        code
    }

    /// So that a sign-in that is under way can't follow the owner's revocation.
    pub fn drop_unused_codes(&self, name: &str) {
        let mut codes = self.0.codes.lock();
        codes.retain(|_, issued| issued.grant.is_some() || issued.consent.name != name);
    }

    pub fn exchange_code(&self, client: &Client, exchange: &Exchange) -> Result<Tokens, Error> {
        let mut codes = self.0.codes.lock();
        let issued = codes
            .get_mut(&exchange.code.digest())
            .filter(|issued| {
                issued.at.elapsed() < LIFETIME && issued.consent.client_id == client.id
            })
            .ok_or(Error::grant(
                "The code is unknown or has expired. Sign in again.",
            ))?;
        let consent = &issued.consent;
        if !hashes_to(exchange.verifier.expose(), &consent.challenge) {
            return Err(Error::grant(
                "The code_verifier does not match the code_challenge.",
            ));
        }
        if exchange
            .callback
            .is_some_and(|url| Url::parse(url).ok().as_ref() != Some(consent.callback.url()))
        {
            return Err(Error::grant(
                "The redirect_uri is not the one that the code was sent to.",
            ));
        }
        if exchange
            .audience
            .as_ref()
            .is_some_and(|audience| *audience != consent.audience)
        {
            return Err(Error::wrong_resource());
        }
        if let Some(grant) = &issued.grant {
            // Two parties held both the code and its verifier, and either may be the thief.
            self.revoke_grant(grant, StopReason::Replayed)?;
            codes.remove(&exchange.code.digest());
            return Err(Error::replayed());
        }
        let tokens = self.grant_consent(consent)?;
        issued.grant = Some(tokens.grant.id.clone());
        Ok(tokens)
    }
}

impl Error {
    pub fn wrong_resource() -> Self {
        Self::new(
            "invalid_target",
            "The resource is not this server's MCP URL. Use the URL that edgeward prints.",
        )
    }
}
