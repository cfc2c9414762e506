//! How the owner shows who they are on the gate: the passphrase, a passkey, or a session's cookie.

use edgeward_common::secret::Secret;
use edgeward_ingress::Origin;
use http::{HeaderMap, HeaderValue, header};
use serde::Deserialize;

use super::{Gate, header_text};
use crate::{
    access::{
        devices::{Challenge, Proof, Session},
        oauth::{Guess, Wait},
    },
    audit::Outcome,
    events::Event,
};

const COOKIE: &str = "__Host-edgeward";
/// `Lax`, so that a link in a chat or a notice finds the owner signed in; forms check `Origin`.
/// The age is the longest that browsers allow, since it is the gate that ends a session.
const COOKIE_TERMS: &str = "Path=/; Secure; HttpOnly; SameSite=Lax; Max-Age=34560000";
/// In place of a passkey's answer, asks for the challenge.
const ASK: &str = "ask";

/// The fields that every form with the passphrase has.
#[derive(Default, Deserialize)]
pub struct Offered {
    pub passphrase: Option<Secret>,
    pub passkey: Option<String>,
    /// Set to stay signed in.
    pub remember: Option<String>,
}

impl Offered {
    fn typed(&self) -> &str {
        self.passphrase.as_ref().map_or("", Secret::expose)
    }
}

/// Why a form must be sent again.
#[derive(Clone, Copy)]
pub enum Retry {
    Missing,
    Wrong,
    Throttled(Wait),
    PasskeyRefused,
    /// The page's script has asked what to sign.
    Sign(Challenge),
}

impl std::fmt::Display for Retry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Missing => f.write_str("Enter the passphrase first."),
            Self::Wrong => f.write_str("That is not the passphrase. Check it and try again."),
            Self::Throttled(wait) => write!(
                f,
                "Too many tries. Check the passphrase, and try again in {} s.",
                wait.seconds()
            ),
            Self::PasskeyRefused => f.write_str(
                "That passkey was not accepted; it may have been removed. Try again, or use the passphrase.",
            ),
            Self::Sign(_) => f.write_str("Confirm with a passkey."),
        }
    }
}

/// What a proof is for.
pub struct Occasion<'a> {
    /// As the audit names a wrong guess.
    pub who: &'a str,
    pub action: &'a str,
    /// All that the owner is agreeing to. A passkey's answer holds for nothing else.
    pub terms: &'a str,
}

impl Gate {
    /// Blocks.
    pub(super) fn prove(
        &self,
        headers: &HeaderMap,
        offered: &Offered,
        Occasion { who, action, terms }: Occasion,
    ) -> Result<Proof, Retry> {
        let (authority, origin) = (&self.authority, self.origin());
        let purpose = format!("{action}\0{terms}").into_bytes();
        match offered.passkey.as_deref().unwrap_or_default() {
            "" if offered.typed().is_empty() => return Err(Retry::Missing),
            "" => {}
            ASK => {
                return Err(Retry::Sign(
                    authority.devices().challenge(&origin, &purpose),
                ));
            }
            signed => {
                let proof = authority.prove_by_passkey(&origin, &purpose, signed);
                return proof.ok_or(Retry::PasskeyRefused);
            }
        }
        let proof = authority.prove_by_passphrase(offered.typed());
        proof.map_err(|guess| match guess {
            // These get no audit row, or a flood could push out the whole history.
            Guess::Throttled(wait) => Retry::Throttled(wait),
            Guess::Wrong | Guess::Right => {
                self.audit_sign_in(headers, who, action, "wrong passphrase", Outcome::Refused);
                Retry::Wrong
            }
        })
    }

    pub(super) fn door_is_open(&self) -> bool {
        self.policy.current().config.panel.is_remote()
    }

    pub(super) fn session(&self, headers: &HeaderMap) -> Option<Session> {
        // HTTP/2 may send each cookie in a header of its own.
        let cookie = (headers.get_all(header::COOKIE).iter())
            .filter_map(|cookies| std::str::from_utf8(cookies.as_bytes()).ok())
            .flat_map(|cookies| cookies.split(';'))
            .find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))?;
        let session = self.authority.browser_session(&self.origin(), cookie)?;
        self.door_is_open().then_some(session)
    }

    /// Gives the header that sets the cookie, unless the browser has one already. Blocks.
    pub(super) fn sign_in(&self, headers: &HeaderMap, proof: &Proof) -> HeaderMap {
        let devices = self.authority.devices();
        if let Some(session) = self.session(headers) {
            if !proof.is_passkey() {
                devices.refresh(&session, proof);
            }
            return HeaderMap::new();
        }
        let name = browser_name(headers);
        let (id, cookie) = devices.sign_in(proof, &self.origin(), &name);
        let subject = format!("{id}, {name}");
        self.audit_sign_in(headers, "owner (panel)", "panel", &subject, Outcome::Ok);
        if !proof.is_passkey() {
            self.events.publish(Event::BrowserSignedIn);
        }
        let cookie = format!("{COOKIE}={}; {COOKIE_TERMS}", cookie.expose());
        let cookie = HeaderValue::try_from(cookie).map(|value| (header::SET_COOKIE, value));
        cookie.into_iter().collect()
    }

    /// As [`Gate::sign_in`], for a page whose business is something else.
    pub(super) fn remember(
        &self,
        headers: &HeaderMap,
        offered: &Offered,
        proof: &Proof,
    ) -> HeaderMap {
        let is_asked =
            offered.remember.is_some() && self.can_remember() && self.is_at_origin(headers);
        if is_asked || self.session(headers).is_some() {
            self.sign_in(headers, proof)
        } else {
            HeaderMap::new()
        }
    }

    /// A cookie for loopback goes to every port of the machine, so none is set there in passing.
    pub(super) fn can_remember(&self) -> bool {
        self.origin().is_https() && self.door_is_open()
    }

    /// False for a browser at the gate's local address: a cookie set there would work from outside.
    pub(super) fn is_at_origin(&self, headers: &HeaderMap) -> bool {
        let origin = self.origin();
        let is_it = |page| Origin::parse(page).is_ok_and(|page| page == origin);
        !origin.is_https() || header_text(headers, header::ORIGIN).is_none_or(is_it)
    }
}

/// Such as "Safari on iPhone". It is made of our own words alone.
pub fn browser_name(headers: &HeaderMap) -> String {
    let agent = header_text(headers, header::USER_AGENT).unwrap_or_default();
    let first = |marks: &[(&str, &'static str)]| {
        let found = marks.iter().find(|(mark, _)| agent.contains(mark));
        found.map(|(_, name)| *name)
    };
    // Each also claims to be those after it.
    let browser = first(&[
        ("Edg", "Edge"),
        ("SamsungBrowser", "Samsung Internet"),
        ("Firefox", "Firefox"),
        ("FxiOS", "Firefox"),
        ("CriOS", "Chrome"),
        ("Chrome", "Chrome"),
        ("Safari", "Safari"),
    ]);
    let system = first(&[
        ("iPhone", "iPhone"),
        ("iPad", "iPad"),
        ("Android", "Android"),
        ("Windows", "Windows"),
        ("Macintosh", "Mac"),
        ("CrOS", "ChromeOS"),
        ("Linux", "Linux"),
    ]);
    let browser = browser.unwrap_or("A browser");
    system.map_or_else(
        || browser.to_owned(),
        |system| format!("{browser} on {system}"),
    )
}
