//! Values that are good once, for one purpose, for a few minutes.
//!
//! Each carries its own signature, so handing one to a stranger takes no memory. Only those that
//! the owner has used are remembered.

use std::{
    fmt,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use edgeward_common::secret::random_bytes;
use edgeward_ingress::Origin;
use parking_lot::Mutex;
use ring::hmac;

const LIFETIME: Duration = Duration::from_secs(10 * 60);
/// Its deadline and a random number, and then their signature.
const SIGNED_BYTES: usize = 8 + 16;
const BYTES: usize = SIGNED_BYTES + 32;

#[derive(Clone, Copy, PartialEq)]
pub struct Challenge([u8; BYTES]);

impl Challenge {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        bytes.try_into().ok().map(Self)
    }

    fn deadline(&self) -> Duration {
        Duration::from_secs(u64::from_be_bytes(std::array::from_fn(|at| self.0[at])))
    }

    fn message(&self, origin: &Origin, purpose: &[u8]) -> Vec<u8> {
        let origin = origin.as_str().as_bytes();
        [&self.0[..SIGNED_BYTES], origin, b"\0", purpose].concat()
    }
}

impl fmt::Display for Challenge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(self.0))
    }
}

/// They end with the instance, and count its running time.
pub(super) struct Challenges {
    key: Mutex<hmac::Key>,
    started: Instant,
    spent: Mutex<Vec<Challenge>>,
}

fn new_key() -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>())
}

impl Default for Challenges {
    fn default() -> Self {
        Self {
            key: Mutex::new(new_key()),
            started: Instant::now(),
            spent: Mutex::default(),
        }
    }
}

impl Challenges {
    pub fn issue(&self, origin: &Origin, purpose: &[u8]) -> Challenge {
        let mut challenge = Challenge(random_bytes());
        let deadline = self.started.elapsed() + LIFETIME;
        challenge.0[..8].copy_from_slice(&deadline.as_secs().to_be_bytes());
        let signature = hmac::sign(&self.key.lock(), &challenge.message(origin, purpose));
        challenge.0[SIGNED_BYTES..].copy_from_slice(signature.as_ref());
        challenge
    }

    /// Whether it was issued for just this, and is still good.
    pub fn spend(&self, challenge: Challenge, origin: &Origin, purpose: &[u8]) -> bool {
        let (message, signature) = (
            challenge.message(origin, purpose),
            &challenge.0[SIGNED_BYTES..],
        );
        let is_ours = hmac::verify(&self.key.lock(), &message, signature).is_ok();
        let mut spent = self.spent.lock();
        let now = self.started.elapsed();
        spent.retain(|other| now < other.deadline());
        let is_good = is_ours && now < challenge.deadline() && !spent.contains(&challenge);
        spent.extend(is_good.then_some(challenge));
        is_good
    }

    pub fn withdraw_all(&self) {
        *self.key.lock() = new_key();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_good_once_for_its_origin_and_purpose_until_its_deadline() {
        let [here, there] = ["a.example", "b.example"].map(|name| Origin::parse(name).unwrap());
        let mut challenges = Challenges::default();
        let [one, late] = [(); 2].map(|()| challenges.issue(&here, b"allow"));
        assert!(Challenge::parse(&one.to_string()) == Some(one));
        assert!(!challenges.spend(one, &there, b"allow"));
        assert!(!challenges.spend(one, &here, b"resume"));
        assert!(challenges.spend(one, &here, b"allow"));
        assert!(!challenges.spend(one, &here, b"allow"));

        challenges.started -= LIFETIME;
        assert!(!challenges.spend(late, &here, b"allow"));
        let mut stretched = late;
        stretched.0[0] = 1;
        assert!(!challenges.spend(stretched, &here, b"allow"));
    }
}
