//! Whether a file's bytes are a secret.

use std::{path::Path, sync::LazyLock};

use memchr::memmem;
use regex::bytes::Regex;

use super::rules::{self, Group};

/// A larger or packed file with an ambiguous name counts as secret, unless its start clears it.
pub const MAX_JUDGED_BYTES: u64 = 256 << 10;

/// Whether a file holds what its ambiguous name, one of `group`'s, suggests.
pub fn confirms(group: &Group, path: &Path, bytes: &[u8]) -> bool {
    if group.is(&rules::KEYS) {
        return !is_no_key(bytes);
    }
    let cannot_tell = bytes.len() as u64 > MAX_JUDGED_BYTES || bytes.starts_with(b"\x1F\x8B");
    !is_translation(path) && (cannot_tell || holds_credential(bytes))
}

/// Raw keys have no form to know them by, so it is the other files that are known: a Keynote
/// document is a zip archive.
fn is_no_key(bytes: &[u8]) -> bool {
    let text = bytes.trim_ascii_start();
    let is_public = [
        "PUBLIC KEY",
        "RSA PUBLIC KEY",
        "PGP PUBLIC KEY",
        "CERTIFICATE",
    ]
    .iter()
    .any(|kind| text.starts_with(format!("-----BEGIN {kind}").as_bytes()));
    text.is_empty()
        || bytes.starts_with(b"PK\x03\x04")
        || is_public && memmem::find(text, b"PRIVATE KEY").is_none()
}

/// Such as `locales/en/auth.json`, where "password" has a word for its value.
fn is_translation(path: &Path) -> bool {
    const FOLDERS: [&str; 6] = [
        "locales",
        "locale",
        "i18n",
        "lang",
        "translations",
        "messages",
    ];
    let mut folders = path.iter().rev().skip(1).take(2);
    let name = path.as_os_str().as_encoded_bytes();
    (name.ends_with(b".json") || name.ends_with(b".json.gz"))
        && folders.any(|folder| FOLDERS.iter().any(|known| folder == *known))
}

/// A value that is written out. One that names a variable, as `${NPM_TOKEN}` does, is none.
fn holds_credential(bytes: &[u8]) -> bool {
    // Each is searched on its own: in one pattern, a harmless match would swallow a telling one.
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let telling = r#":// [^\s/:@"']* : [^\s/@"'${] [^\s/@"']* @
            | -oauth" | PRIVATE\ KEY | secret\ access\ key | kind:\ *secret\b"#;
        // In INI, shell, YAML, JSON or XML.
        let named = r#"(?: secret | token | passw | passphrase | [_.-]pass\b | [_.-]pwd\b | credential | _auth\b | "auth"
              | authident | authorization | (?:api|access|private|client|license|account)[_.-]?key | [_-]key\b )
            [\w.-]* ["']? [\ \t]* (?: [=:>] | \ value= | \ ["'] ) [\ \t]* ["']? (?: (?:bearer|basic)\  )?
            ( [^\s"'$<{\[%`\x00] [^\s"',<\x00]* )"#;
        let long = r#"[=:] [\ \t]* ["']? ( [\w+-] [\w+/=:-]{19,} )"#;
        [telling, named, long]
            .map(|pattern| Regex::new(&format!("(?xi-u){pattern}")).expect("the pattern is valid"))
    });
    let [telling, named, long] = &*PATTERNS;
    let is_set = |value: &[u8]| {
        let empty = ["true", "false", "null", "bearer", "basic"];
        !(empty.iter()).any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
    };
    telling.is_match(bytes)
        || named.captures_iter(bytes).any(|found| is_set(&found[1]))
        || long
            .captures_iter(bytes)
            .any(|found| looks_random(&found[1]))
}

/// Paths, versions and identifiers have no long run that mixes letters and digits.
fn looks_random(value: &[u8]) -> bool {
    value
        .split(|byte| !byte.is_ascii_alphanumeric())
        .filter(|run| run.len() >= 12)
        .any(|run| run.iter().any(u8::is_ascii_digit) && run.iter().any(u8::is_ascii_alphabetic))
}

/// A file that is a key, not code or prose that mentions one.
pub fn is_private_key(head: &[u8]) -> bool {
    let head = head
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(head)
        .trim_ascii_start();
    let starts = |start: &str| head.starts_with(start.as_bytes());
    let holds = |text: &str| memmem::find(head, text.as_bytes()).is_some();
    let has_pem = || holds("PRIVATE KEY-----") || holds("PRIVATE KEY BLOCK-----");
    starts("PuTTY-User-Key-File-")
        || starts("AGE-SECRET-KEY-")
        || (starts("# created:") && holds("AGE-SECRET-KEY-"))
        || (["-----BEGIN ", "Bag Attributes", "Certificate:"]
            .into_iter()
            .any(starts)
            && has_pem())
        || (starts("{")
            && ((holds("\"private_key\"") && has_pem())
                || (holds("\"TunnelSecret\"") && holds("\"AccountTag\""))))
}
