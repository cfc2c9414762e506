//! A text file in memory, which encodes back to the very bytes that it came from.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::{encoding_of, is_binary};

pub struct Document<'a> {
    pub format: Format,
    /// UTF-8 without the BOM. A file in a legacy encoding keeps its own bytes here.
    pub text: Cow<'a, [u8]>,
}

#[derive(Clone, Copy)]
pub struct Format {
    encoding: &'static Encoding,
    has_bom: bool,
    /// It has bytes that are not UTF-8, so only ASCII can be added without mixing encodings.
    pub is_legacy: bool,
}

impl<'a> Document<'a> {
    /// `None` for a binary file, or damaged UTF-16.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (encoding, bom) = encoding_of(bytes);
        let body = Some(&bytes[bom..]).filter(|_| !is_binary(bytes))?;
        let text = if encoding == UTF_8 {
            Cow::Borrowed(body)
        } else {
            let text = encoding.decode_without_bom_handling_and_without_replacement(body)?;
            Cow::Owned(text.into_owned().into_bytes())
        };
        let is_legacy = bom == 0 && str::from_utf8(&text).is_err();
        Some(Self {
            format: Format {
                encoding,
                has_bom: bom > 0,
                is_legacy,
            },
            text,
        })
    }
}

impl Format {
    /// From a file's first bytes, which may end inside a character.
    pub fn of_head(head: &[u8]) -> Self {
        let (encoding, bom) = encoding_of(head);
        let is_legacy =
            bom == 0 && str::from_utf8(head).is_err_and(|fault| fault.error_len().is_some());
        Self {
            encoding,
            has_bom: bom > 0,
            is_legacy,
        }
    }

    pub fn name(self) -> &'static str {
        if self.is_legacy {
            "not UTF-8"
        } else if self.has_bom && self.encoding == UTF_8 {
            "UTF-8 with a BOM"
        } else {
            self.encoding.name()
        }
    }

    /// A part of the file as UTF-8, as far as it is valid.
    pub fn decode_part(self, bytes: &[u8]) -> String {
        self.encoding.decode_with_bom_removal(bytes).0.into_owned()
    }

    /// A whole file.
    pub fn encode(self, text: Vec<u8>) -> Vec<u8> {
        // Without a BOM a file is taken for UTF-8.
        if !self.has_bom {
            return text;
        }
        let mut bytes = Vec::with_capacity(text.len() + 4);
        self.encode_into("\u{feff}".as_bytes(), &mut bytes);
        self.encode_into(&text, &mut bytes);
        bytes
    }

    pub fn encode_into(self, text: &[u8], out: &mut Vec<u8>) {
        if self.encoding == UTF_8 {
            return out.extend_from_slice(text);
        }
        // encoding_rs decodes UTF-16, but does not encode it.
        let unit = if self.encoding == UTF_16BE {
            u16::to_be_bytes
        } else {
            u16::to_le_bytes
        };
        out.extend(String::from_utf8_lossy(text).encode_utf16().flat_map(unit));
    }

    /// Content for a whole file, less a BOM that the format adds anyway.
    pub fn without_own_bom(self, content: &str) -> &str {
        content
            .strip_prefix('\u{feff}')
            .filter(|_| self.has_bom)
            .unwrap_or(content)
    }
}
