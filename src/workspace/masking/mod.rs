//! Masks secrets in what a client is shown. It guards against accidents, and is no wall.
//!
//! A mask never holds or replaces a line ending, so masked text keeps its line numbers.

mod arguments;
mod judge;
mod known;
mod patterns;
mod sources;
mod stream;
#[cfg(test)]
mod tests;
mod view;

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, LazyLock},
};

use edgeward_common::secret::random_bytes;
use known::Known;
use ring::hmac;
pub use sources::Sources;
pub use stream::{CONTEXT_BYTES, CONTEXT_LINES, MaskedStream};
pub use view::{MaskError, without_masks};

/// How every mask starts. Hex digits and `]` follow.
pub const MASK_START: &str = "[redacted:";
const TAG_DIGITS: usize = 12;
const MASK_BYTES: usize = MASK_START.len() + TAG_DIGITS + 1;
/// Of one token, password or known value.
const MAX_SECRET_BYTES: usize = 4096;

type Span = Range<usize>;

#[derive(Clone, Default)]
pub struct Masker {
    known: Arc<Known>,
    /// The text holds command lines. In source code their rules would raise many false alarms.
    sees_arguments: bool,
}

impl Masker {
    /// For what this command line prints.
    pub fn for_output_of(self, command: &str) -> Self {
        Self {
            sees_arguments: arguments::lists_processes(command),
            ..self
        }
    }

    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        with_masks(text, &self.secrets(text))
    }

    /// What follows `start`, masked as the whole text would be.
    pub fn mask_from(&self, text: &[u8], start: usize) -> Vec<u8> {
        let mut masked = Vec::new();
        write_masked(text, start..text.len(), &self.secrets(text), &mut masked);
        masked
    }

    /// Whether it holds a value from one of the owner's secret files. The look of one is not enough.
    pub fn holds_known(&self, text: &[u8]) -> bool {
        self.known.find(text).next().is_some()
    }

    pub fn mask_string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text.as_bytes()) {
            *text = String::from_utf8_lossy(&masked).into_owned();
        }
    }

    /// In order, and none overlaps another.
    fn secrets(&self, text: &[u8]) -> Vec<Span> {
        let mut spans = patterns::find(text);
        spans.extend(self.known.find(text));
        if self.sees_arguments {
            spans.extend(arguments::find(text));
        }
        spans.retain(|span| !self.known.is_lifted(&text[span.clone()]));
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|next, last| {
            let overlaps = next.start < last.end;
            if overlaps {
                last.end = last.end.max(next.end);
            }
            overlaps
        });
        spans
    }
}

pub fn holds_mask(text: &str) -> bool {
    masks_in(text.as_bytes()).next().is_some()
}

/// Whether cutting the text here would cut a mask in two.
pub fn is_inside_mask(text: &[u8], at: usize) -> bool {
    let start = at.saturating_sub(MASK_BYTES - 1);
    let around = &text[start..text.len().min(at + MASK_BYTES - 1)];
    text[start..at].contains(&b'[') && masks_in(around).any(|mask| start + mask.start < at)
}

fn masks_in(text: &[u8]) -> impl Iterator<Item = Span> {
    memchr::memmem::find_iter(text, MASK_START)
        .map(|start| start..start + MASK_BYTES)
        .filter(|span| {
            let rest = text.get(span.start + MASK_START.len()..span.end);
            matches!(rest, Some([tag @ .., b']']) if tag.iter().all(u8::is_ascii_hexdigit))
        })
}

/// The same for equal secrets until the next start. It is keyed, so no guess can be tested on it.
fn mask_of(secret: &[u8]) -> String {
    static KEY: LazyLock<hmac::Key> =
        LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()));
    let tag = hex::encode(&hmac::sign(&KEY, secret).as_ref()[..TAG_DIGITS / 2]);
    format!("{MASK_START}{tag}]")
}

fn with_masks<'a>(text: &'a [u8], secrets: &[Span]) -> Cow<'a, [u8]> {
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = Vec::with_capacity(text.len());
    write_masked(text, 0..text.len(), secrets, &mut masked);
    Cow::Owned(masked)
}

fn write_masked(text: &[u8], part: Span, secrets: &[Span], out: &mut Vec<u8>) {
    let mut copied = part.start;
    for secret in secrets {
        if secret.start < part.end && secret.end > part.start {
            out.extend_from_slice(&text[copied..secret.start.max(copied)]);
            out.extend_from_slice(mask_of(&text[secret.clone()]).as_bytes());
            copied = secret.end.min(part.end);
        }
    }
    out.extend_from_slice(&text[copied..part.end]);
}
