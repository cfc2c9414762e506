//! Text as files hold it: encodings, line endings, pages and edits.

pub mod diff;
pub mod edit;
pub mod endings;
mod format;
pub mod nearest;
pub mod page;
#[cfg(test)]
mod tests;

pub use format::{Document, Format, Named, named};

/// How much of a file's start decides what it is.
pub const HEAD: usize = 8192;

/// Each with its ending.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text)
        .map(|newline| newline + 1)
        .chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end)..end])
        .filter(|line| !line.is_empty())
}

pub fn without_ending(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\n")
        .map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line))
}

fn continues_a_character(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// The start of the character that `at` lies in.
fn character_start(bytes: &[u8], at: usize) -> usize {
    let starts = |at: &usize| {
        bytes
            .get(*at)
            .is_none_or(|byte| !continues_a_character(*byte))
    };
    (at.saturating_sub(3)..=at).rev().find(starts).unwrap_or(at)
}

/// About `most` bytes of a line, around `at`, with `…` for what is left off.
pub fn excerpt(line: &[u8], at: usize, most: usize) -> String {
    let start = character_start(
        line,
        at.saturating_sub(most / 4)
            .min(line.len().saturating_sub(most)),
    );
    let end = character_start(line, (start + most).min(line.len()));
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!(
        "{}{}{}",
        mark(start > 0),
        String::from_utf8_lossy(&line[start..end]),
        mark(end < line.len())
    )
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(6);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
