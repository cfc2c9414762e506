//! Secrets that are sealed with a key in the system's keychain.
//!
//! The keychain holds one key, and the sealed secrets stay in their rows and files. So each is
//! still written in one step, and none meets a keychain's limit on size. A sealed secret names its
//! key, and a key is never replaced or deleted, so that an older copy of the state still opens.

#[cfg_attr(target_os = "linux", path = "secret_service.rs")]
#[cfg_attr(not(target_os = "linux"), path = "native.rs")]
mod system;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::mpsc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::{
    finding::{Code, Finding},
    private,
    secret::{random_bytes, random_id},
};

/// In the state folder. It names the key with which new secrets are sealed.
pub const KEY_NAME_FILE: &str = "keychain-key";
const SERVICE: &str = "edgeward";
/// The key's name follows, then a colon and base64.
const SEALED: &str = "edgeward-sealed:";
const LACKS_KEY: &str = "lacks edgeward's key";
/// macOS may ask at the screen.
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// A keychain that has failed is left alone for this long.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("the system's keychain is locked")]
    Locked,
    #[error("the system's keychain {LACKS_KEY} {0}")]
    NoKey(String),
    #[error("the system's keychain can't be used ({0})")]
    Failed(String),
}

/// `fault` is a sentence that says what waits for the keychain.
pub fn finding(fault: &str) -> Finding {
    Finding::new(
        Code::KeychainUnavailable,
        fault,
        if fault.contains(LACKS_KEY) {
            "Bring back the keychain that has that key, or restore a backup, which needs none. Or else remove that provider or edge, and add it again with its secret."
        } else {
            "Nothing is lost. Unlock the keychain, as by signing in to the desktop, and edgeward continues by itself. For starts that need nobody, then run `edgeward config unset secrets.store`."
        },
    )
}

/// Keys stay here once read, so a keychain that locks later stops nothing.
static KEYS: Mutex<BTreeMap<String, Lookup>> = Mutex::new(BTreeMap::new());

enum Lookup {
    Found(Key),
    Failed(Unavailable, Instant),
    /// It has had its time. A late answer still counts.
    Waiting(mpsc::Receiver<Result<Option<String>, Unavailable>>),
}

#[derive(Clone)]
pub struct Key {
    name: String,
    cipher: std::sync::Arc<LessSafeKey>,
}

fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()).ok());
    answer
}

fn silence() -> Unavailable {
    Unavailable::Failed("it does not answer, and may be asking at the screen".to_owned())
}

impl Key {
    /// This state folder's, which is made on first use. Blocks.
    pub fn for_sealing(state_dir: &Path) -> anyhow::Result<Self> {
        let file = state_dir.join(KEY_NAME_FILE);
        if let Ok(name) = std::fs::read_to_string(&file) {
            match Self::named(name.trim()) {
                Err(Unavailable::NoKey(_)) => {}
                found => return Ok(found?),
            }
        }
        let name = random_id("key");
        let (entry, secret) = (name.clone(), BASE64_STANDARD.encode(random_bytes::<32>()));
        let saved = in_background(move || system::set(&entry, &secret));
        saved.recv_timeout(ANSWER_TIME).map_err(|_| silence())??;
        // Nothing is sealed with a key that has not been read back.
        let key = Self::named(&name)?;
        private::replace(&file, name.as_bytes())?;
        Ok(key)
    }

    fn named(name: &str) -> Result<Self, Unavailable> {
        let mut keys = KEYS.lock();
        let (asked, patience) = match keys.get(name) {
            Some(Lookup::Found(key)) => return Ok(key.clone()),
            Some(Lookup::Failed(why, at)) if at.elapsed() < RETRY_AFTER => return Err(why.clone()),
            _ => match keys.remove(name) {
                Some(Lookup::Waiting(asked)) => (asked, Duration::ZERO),
                _ => {
                    let entry = name.to_owned();
                    (in_background(move || system::get(&entry)), ANSWER_TIME)
                }
            },
        };
        let Ok(answer) = asked.recv_timeout(patience) else {
            keys.insert(name.to_owned(), Lookup::Waiting(asked));
            return Err(silence());
        };
        let key = answer.and_then(|secret| {
            let key = secret.and_then(|secret| Self::new(name, &secret));
            key.ok_or_else(|| Unavailable::NoKey(name.to_owned()))
        });
        let lookup =
            (key.clone()).map_or_else(|why| Lookup::Failed(why, Instant::now()), Lookup::Found);
        keys.insert(name.to_owned(), lookup);
        key
    }

    fn new(name: &str, secret: &str) -> Option<Self> {
        let key =
            UnboundKey::new(&AES_256_GCM, &BASE64_STANDARD.decode(secret.trim()).ok()?).ok()?;
        Some(Self {
            name: name.to_owned(),
            cipher: LessSafeKey::new(key).into(),
        })
    }

    /// Gives ASCII.
    pub fn seal(&self, mut secret: Vec<u8>) -> Vec<u8> {
        let nonce = random_bytes::<NONCE_LEN>();
        (self.cipher)
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut secret,
            )
            .expect("a secret is far below the limit of AES-GCM");
        let text = BASE64_STANDARD.encode([&nonce[..], &secret].concat());
        format!("{SEALED}{}:{text}", self.name).into_bytes()
    }

    fn open(&self, text: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let opened =
            (self.cipher).open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed);
        Some(opened.ok()?.to_vec())
    }
}

pub fn is_sealed(kept: &[u8]) -> bool {
    kept.starts_with(SEALED.as_bytes())
}

/// The secret itself. One that is not sealed is given back as it is. Blocks.
pub fn open(kept: Vec<u8>) -> Result<Vec<u8>, Unavailable> {
    if !is_sealed(&kept) {
        return Ok(kept);
    }
    let damaged =
        || Unavailable::Failed("its key does not open this secret, which is damaged".to_owned());
    let text = String::from_utf8_lossy(&kept[SEALED.len()..]);
    let (name, text) = text.trim_end().split_once(':').ok_or_else(damaged)?;
    Key::named(name)?.open(text).ok_or_else(damaged)
}
