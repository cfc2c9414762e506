//! Browsers that are signed in. Each holds a cookie, of which only a keyed hash is kept.

use std::{sync::Arc, time::Duration};

use edgeward_common::secret::{Digest, Secret};
use edgeward_ingress::Origin;

use super::{Challenge, Credential, Device, Devices};
use crate::{
    access::oauth::{Authority, Credentials, Guess},
    store::clock,
};

/// Of not being used.
const LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const FRESH_TIME: Duration = Duration::from_secs(12 * 60 * 60);
const USE_NOTED_EVERY: Duration = Duration::from_secs(10 * 60);
/// Past this, the one that was used longest ago is signed out.
const MAX_BROWSERS: usize = 50;

/// The owner has just shown who they are. Only the checks of that make one.
pub struct Proof {
    /// Those in force before the check, so that a sign-in can't outlive a rotation that it overlaps.
    pub(super) credentials: Arc<Credentials>,
    /// Its id, if it was a passkey.
    pub(super) passkey: Option<String>,
}

impl Proof {
    pub fn is_passkey(&self) -> bool {
        self.passkey.is_some()
    }

    /// A touch stands for one request, and the passphrase for some hours.
    fn fresh_until(&self) -> i64 {
        if self.is_passkey() {
            0
        } else {
            clock::after(FRESH_TIME)
        }
    }
}

#[derive(Clone)]
pub struct Session {
    /// Its id among the devices.
    pub browser: String,
    /// It may widen with no further proof.
    pub is_fresh: bool,
}

fn digest(credentials: &Credentials, cookie: &str) -> Digest {
    credentials.ticket(&format!("cookie\0{cookie}")).digest()
}

impl Device {
    pub(super) fn has_lapsed(&self) -> bool {
        let end = self.last_used.saturating_add(clock::millis(LIFETIME));
        !self.is_passkey() && !clock::unexpired(LIFETIME).contains(&end)
    }
}

impl Authority {
    pub fn prove_by_passphrase(&self, typed: &str) -> Result<Proof, Guess> {
        let credentials = self.credentials();
        match self.check_passphrase(typed) {
            Guess::Right => Ok(Proof {
                credentials,
                passkey: None,
            }),
            refused => Err(refused),
        }
    }

    /// An invitation comes from the machine, and so counts as the passphrase.
    pub fn prove_by_invitation(&self, origin: &Origin, code: &str) -> Option<Proof> {
        let (credentials, code) = (self.credentials(), Challenge::parse(code)?);
        let is_good = self.devices().invitations.spend(code, origin, b"");
        is_good.then_some(Proof {
            credentials,
            passkey: None,
        })
    }

    pub fn browser_session(&self, origin: &Origin, cookie: &str) -> Option<Session> {
        let (devices, given) = (self.devices(), digest(&self.credentials(), cookie));
        let (session, last_used) = devices.all.lock().iter().find_map(|device| {
            let Credential::Cookie {
                digest,
                fresh_until,
                ..
            } = &device.credential
            else {
                return None;
            };
            (*digest == given && device.origin == *origin && !device.has_lapsed()).then(|| {
                let session = Session {
                    browser: device.id.clone(),
                    is_fresh: clock::unexpired(FRESH_TIME).contains(fresh_until),
                };
                (session, device.last_used)
            })
        })?;
        if clock::now_ms() - last_used > clock::millis(USE_NOTED_EVERY) {
            devices.update(&session.browser, |_| {});
        }
        Some(session)
    }
}

impl Devices {
    pub fn invite(&self, origin: &Origin) -> Challenge {
        self.invitations.issue(origin, b"")
    }

    /// Gives the new browser's id and its cookie. If it can't be saved, it lasts until a restart.
    pub fn sign_in(&self, proof: &Proof, origin: &Origin, name: &str) -> (String, Secret) {
        let cookie = Secret::generate("ewb_");
        let credential = Credential::Cookie {
            digest: digest(&proof.credentials, cookie.expose()),
            passkey: proof.passkey.clone(),
            fresh_until: proof.fresh_until(),
        };
        let device = Device::new(name, origin, credential);
        let _changing = self.changing.lock();
        let mut browsers = self.all.lock().clone();
        // A sign-in can't outlive the removal of its passkey either.
        if (proof.passkey.as_ref()).is_some_and(|id| browsers.iter().all(|other| other.id != *id)) {
            return (device.id, cookie);
        }
        browsers.retain(|other| !other.is_passkey());
        browsers.sort_by_key(|other| std::cmp::Reverse(other.last_used));
        for oldest in browsers.iter().skip(MAX_BROWSERS - 1) {
            let _ = self.forget(&oldest.id);
        }
        if let Err(error) = self.save(&device) {
            tracing::warn!("a browser is signed in only until edgeward restarts: {error}");
        }
        let id = device.id.clone();
        self.all.lock().push(device);
        (id, cookie)
    }

    /// For a browser that is signed in already.
    pub fn refresh(&self, session: &Session, proof: &Proof) {
        self.update(&session.browser, |credential| {
            if let Credential::Cookie { fresh_until, .. } = credential {
                *fresh_until = proof.fresh_until();
            }
        });
    }
}
