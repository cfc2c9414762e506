//! The ways in which one name can be written.

use std::{borrow::Cow, ffi::OsStr, fmt::Write, path::Path};

use edgeward_common::text::{disturbs_line, is_invisible};
use unicode_normalization::UnicodeNormalization;

/// One form for all the names that some file system takes for the same: it ignores case, Unicode
/// spelling, the joiners that HFS+ skips, and the trailing dots and streams of Windows.
pub fn folded(name: &OsStr) -> Cow<'_, str> {
    let text = name.to_string_lossy();
    let plain = |byte: u8| byte.is_ascii() && !byte.is_ascii_uppercase() && byte != b':';
    if text.bytes().all(plain) && !text.ends_with(['.', ' ']) {
        return text;
    }
    let mut text: String = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfkc()
            .filter(|c| !is_invisible(*c))
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .collect()
    };
    let stream = text
        .find(':')
        .filter(|_| cfg!(windows))
        .unwrap_or(text.len());
    text.truncate(text[..stream].trim_end_matches(['.', ' ']).len());
    Cow::Owned(text)
}

pub fn folded_parts(path: &Path) -> Vec<String> {
    path.iter().map(|part| folded(part).into_owned()).collect()
}

/// A name as a person would type it on seeing it: composed, with plain spaces and apostrophes.
pub fn comparable(name: &OsStr) -> String {
    let plain = |c| match c {
        '\u{a0}' | '\u{202f}' => ' ',
        '\u{2019}' => '\'',
        other => other,
    };
    escaped(name).nfc().map(plain).collect()
}

/// A name that is safe on one line of a result or a terminal. Typed back, it finds the same file.
pub fn escaped(name: &OsStr) -> Cow<'_, str> {
    if let Some(text) = name.to_str().filter(|text| !text.contains(disturbs_line)) {
        return Cow::Borrowed(text);
    }
    let mut text = String::new();
    for chunk in name.as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if disturbs_line(c) {
                text.extend(c.escape_default())
            } else {
                text.push(c)
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
    Cow::Owned(text)
}

/// A number of bytes, for people.
pub fn size(bytes: u64) -> String {
    if bytes < 1024 {
        format!("{bytes} B")
    } else {
        format!("{:.1}", indicatif::BinaryBytes(bytes))
    }
}
