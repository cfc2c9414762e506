//! SHA-256, of a file's bytes or of a whole tree.

use std::{
    fmt,
    io::{self, BufReader, Read, Write},
};

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// In lowercase hex.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self(hex::encode(ring::digest::digest(&SHA256, bytes)))
    }

    pub fn of(source: impl Read) -> io::Result<Self> {
        Self::of_copy(source, &mut io::sink())
    }

    pub(super) fn of_copy(source: impl Read, copy: &mut dyn Write) -> io::Result<Self> {
        let mut hasher = Hasher::new();
        hasher.add_copy(source, copy)?;
        Ok(hasher.finish())
    }

    pub fn is(&self, typed: &str) -> bool {
        typed
            .trim()
            .trim_start_matches("sha256:")
            .eq_ignore_ascii_case(&self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct Hasher(Context);

impl Hasher {
    pub fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// Gives the number of bytes.
    pub(super) fn add_copy(&mut self, source: impl Read, copy: &mut dyn Write) -> io::Result<u64> {
        struct Both<'a>(&'a mut Hasher, &'a mut dyn Write);
        impl Write for Both<'_> {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.0.add(bytes);
                self.1.write_all(bytes).map(|()| bytes.len())
            }

            fn flush(&mut self) -> io::Result<()> {
                self.1.flush()
            }
        }
        io::copy(
            &mut BufReader::with_capacity(64 << 10, source),
            &mut Both(self, copy),
        )
    }

    pub fn finish(self) -> Digest {
        Digest(hex::encode(self.0.finish()))
    }
}
