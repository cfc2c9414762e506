//! Secrets that can't be printed by accident, and the randomness that makes them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use ring::{digest, rand::SystemRandom};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

/// The SHA-256 of a secret: all that the store keeps of a token.
pub type Digest = [u8; 32];

/// Has no `Display` or `Serialize`, and `Debug` hides it.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(from = "String")]
pub struct Secret(SecretString);

impl Secret {
    /// 256 random bits. The prefix tells a person, or a secret scanner, what it is.
    pub fn generate(prefix: &str) -> Self {
        Self::from_bytes(prefix, &random_bytes::<32>())
    }

    pub fn from_bytes(prefix: &str, bytes: &[u8]) -> Self {
        format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)).into()
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub fn digest(&self) -> Digest {
        digest_of(self.expose())
    }

    /// Compares in constant time.
    pub fn matches(&self, guess: &str) -> bool {
        hashes_to(guess, &self.digest())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

pub fn digest_of(text: &str) -> Digest {
    let mut bytes = Digest::default();
    bytes.copy_from_slice(digest::digest(&digest::SHA256, text.as_bytes()).as_ref());
    bytes
}

/// Compares in constant time.
pub fn hashes_to(guess: &str, expected: &Digest) -> bool {
    digest_of(guess).ct_eq(expected).into()
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    ring::rand::generate(&SystemRandom::new())
        .expect("the system provides randomness")
        .expose()
}

/// Lower-case letters without the look-alikes i, l and o: 4.5 bits each.
pub fn random_letters(count: usize) -> String {
    const LETTERS: &[u8] = b"abcdefghjkmnpqrstuvwxyz";
    // Five bits are drawn, and values past the alphabet dropped, so that no letter is likelier.
    std::iter::repeat_with(random_bytes::<32>)
        .flatten()
        .filter_map(|byte| LETTERS.get(usize::from(byte & 31)))
        .map(|&letter| char::from(letter))
        .take(count)
        .collect()
}

/// An id that a person can type, such as `grant-kvwmzrte`. It is no secret.
pub fn random_id(kind: &str) -> String {
    format!("{kind}-{}", random_letters(8))
}
