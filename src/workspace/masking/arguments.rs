//! Passwords in the command lines that a list of processes shows.

use super::{MAX_SECRET_BYTES, Span, judge};

const LISTERS: [&str; 7] = ["ps", "pgrep", "pstree", "top", "w", "systemctl", "procs"];

/// How a program's name starts, and the short flag that takes its password.
const PASSWORD_FLAGS: [(&str, &str); 16] = [
    ("mysql", "-p"),
    ("mariadb", "-p"),
    ("mongo", "-p"),
    ("sshpass", "-p"),
    ("login", "-p"),
    ("7z", "-p"),
    ("rar", "-p"),
    ("unrar", "-p"),
    ("zip", "-P"),
    ("unzip", "-P"),
    ("sqlcmd", "-P"),
    ("ipmitool", "-P"),
    ("mosquitto_", "-P"),
    ("redis-cli", "-a"),
    ("valkey-cli", "-a"),
    ("ldap", "-w"),
];

pub fn lists_processes(command: &str) -> bool {
    command
        .split(|c: char| c.is_whitespace() || "'\";|&(".contains(c))
        .any(|word| LISTERS.contains(&program_name(word)))
}

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

pub fn find(text: &[u8]) -> Vec<Span> {
    let (mut found, mut start) = (Vec::new(), 0);
    let (mut previous, mut flag) = ("", None);
    for piece in text.split_inclusive(u8::is_ascii_whitespace) {
        let bytes = piece.trim_ascii_end();
        let word = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if !word.is_empty() {
            let secret = secret_in(word, previous, flag)
                .filter(|secret| !secret.is_empty() && !super::holds_mask(word));
            if let Some(secret) = secret {
                let from = start + word.len() - secret.len();
                found.push(from..(start + bytes.len()).min(from + MAX_SECRET_BYTES));
            }
            let mut flags = PASSWORD_FLAGS.into_iter();
            let program = flags.find(|(name, _)| program_name(word).starts_with(name));
            (previous, flag) = (word, program.map(|(_, flag)| flag).or(flag));
        }
        if piece.ends_with(b"\n") {
            (previous, flag) = ("", None);
        }
        start += piece.len();
    }
    found
}

/// The end of a word that is a secret. `flag` takes the password of the line's program.
fn secret_in<'a>(word: &'a str, previous: &str, flag: Option<&str>) -> Option<&'a str> {
    let is_scheme = |word: &str| {
        let word = word.rsplit(':').next().unwrap_or(word);
        ["bearer", "basic"].contains(&&*word.to_ascii_lowercase())
    };
    let takes_secret = (previous.starts_with('-') || previous.ends_with(':'))
        && !previous.contains('=')
        && !previous.starts_with("--no-")
        && (judge::is_secret_name(previous) || previous == "--requirepass");
    if is_scheme(word) {
        return None;
    }
    if !word.starts_with('-') {
        if flag == Some(previous) || is_scheme(previous) || takes_secret && !judge::is_path(word) {
            return Some(word);
        }
        if ["-u", "--user", "--proxy-user"].contains(&previous) {
            return word.split_once(':').map(|(_, password)| password);
        }
    }
    if let Some(joined) = flag.and_then(|flag| word.strip_prefix(flag)) {
        return Some(joined);
    }
    // Also the later ones in `--env=TOKEN=x` and `-o user=me,password=x`.
    word.match_indices('=').take(32).find_map(|(at, _)| {
        let name = word[..at].rsplit(['=', ',', ';', '&', '?']).next()?;
        let value = &word[at + 1..];
        (judge::is_secret_name(name) && !judge::is_path(value)).then_some(value)
    })
}
