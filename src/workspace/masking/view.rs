//! A file as a client sees it, and the way back from the client's version to the real one.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use super::{MASK_START, Masker, Span, mask_of, masks_in, with_masks};

/// Short masks can stand for long secrets, so a small request could otherwise fill the memory.
const MAX_GROWTH_BYTES: usize = 32 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MaskError {
    #[error(
        "Nothing was changed: {0} is a redaction marker, and stands for no secret in this file. Read the file again, and keep its markers as they are. A secret can't be copied from another file; ask the user to put it there."
    )]
    Foreign(String),
    #[error(
        "Nothing was changed: the secret behind {0} would no longer be redacted. Keep the text that marks it as a secret, such as its URL, or remove the marker too."
    )]
    Exposed(String),
    #[error("Nothing was changed: with its secrets put back, the file would grow by over 32 MiB.")]
    TooLarge,
    #[error(
        "Nothing was changed: a redaction marker is cut short or altered, and would be written instead of its secret. Copy each marker exactly as it was read."
    )]
    Damaged,
}

pub struct View<'a> {
    masker: &'a Masker,
    real: &'a [u8],
    secrets: Vec<Span>,
    pub shown: Cow<'a, [u8]>,
}

impl Masker {
    pub fn view<'a>(&'a self, real: &'a [u8]) -> View<'a> {
        let secrets = self.secrets(real);
        View {
            masker: self,
            real,
            shown: with_masks(real, &secrets),
            secrets,
        }
    }
}

/// How often `start` is in `text` without being a whole mask.
fn damaged_masks(text: &[u8], start: &str) -> usize {
    memchr::memmem::find_iter(text, start).count() - masks_in(text).count()
}

/// For content that replaces no text, so that no mask in it can stand for anything.
pub fn without_masks(content: &[u8]) -> Result<&[u8], MaskError> {
    masks_in(content).next().map_or(Ok(content), |mask| {
        Err(MaskError::Foreign(
            String::from_utf8_lossy(&content[mask]).into_owned(),
        ))
    })
}

impl View<'_> {
    fn damages_a_mask(&self, changed: &[u8]) -> bool {
        // A bare `[redacted]` is ordinary text, unless it may have taken a mask's place.
        let start = if masks_in(changed).count() < masks_in(&self.shown).count() {
            MASK_START.trim_end_matches(':')
        } else {
            MASK_START
        };
        damaged_masks(changed, start) > damaged_masks(self.real, start)
    }

    /// Like [`View::restore`], for text added at the end.
    pub fn restore_appended(&self, added: &[u8]) -> Result<Vec<u8>, MaskError> {
        let whole = self.restore([&self.shown, added].concat())?;
        let added = whole.strip_prefix(self.real).ok_or(MaskError::Damaged)?;
        Ok(added.to_owned())
    }

    /// Puts the secrets back into a changed copy of what was shown. Each must stay masked there.
    pub fn restore(&self, changed: Vec<u8>) -> Result<Vec<u8>, MaskError> {
        if !self.secrets.is_empty() && self.damages_a_mask(&changed) {
            return Err(MaskError::Damaged);
        }
        if masks_in(&changed).next().is_none() {
            return Ok(changed);
        }
        let secrets = self.secrets.iter().map(|span| &self.real[span.clone()]);
        let secrets: HashMap<_, _> = secrets.map(|secret| (mask_of(secret), secret)).collect();
        let literal: HashSet<_> = masks_in(self.real).map(|span| &self.real[span]).collect();
        let (mut real, mut placed, mut copied) = (Vec::new(), Vec::new(), 0);
        for span in masks_in(&changed) {
            let mask = String::from_utf8_lossy(&changed[span.clone()]);
            match secrets.get(&*mask) {
                Some(secret) => {
                    real.extend_from_slice(&changed[copied..span.start]);
                    placed.push(real.len()..real.len() + secret.len());
                    real.extend_from_slice(secret);
                    copied = span.end;
                }
                None if literal.contains(mask.as_bytes()) => {}
                None => return Err(MaskError::Foreign(mask.into_owned())),
            }
            if real.len() > changed.len().max(self.real.len()) + MAX_GROWTH_BYTES {
                return Err(MaskError::TooLarge);
            }
        }
        real.extend_from_slice(&changed[copied..]);

        let masked = self.masker.secrets(&real);
        let is_masked = |secret: &Span| {
            let around = masked.get(masked.partition_point(|span| span.end < secret.end));
            around.is_some_and(|around| around.start <= secret.start)
        };
        match placed.into_iter().find(|secret| !is_masked(secret)) {
            Some(exposed) => Err(MaskError::Exposed(mask_of(&real[exposed]))),
            None => Ok(real),
        }
    }
}
