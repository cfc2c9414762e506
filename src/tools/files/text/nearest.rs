//! The lines of a file that are most like some text that is not in it.

use std::collections::VecDeque;

use super::{excerpt, lines, without_ending};

const SLOTS: usize = 1 << 20;
const MAX_SHOWN: usize = 25;

/// Each run of three bytes, leaving out white space and case.
fn triples(line: &[u8]) -> impl Iterator<Item = usize> {
    let solid = line.iter().filter(|byte| !byte.is_ascii_whitespace());
    let runs = solid.scan(0u32, |run, byte| {
        *run = (*run << 8 | u32::from(byte.to_ascii_lowercase())) & 0xFF_FFFF;
        Some(*run)
    });
    runs.skip(2)
        .map(|run| (run.wrapping_mul(0x9E37_79B1) >> 12) as usize % SLOTS)
}

/// Says where they are, and quotes them. One pass over the file.
pub fn describe(text: &[u8], wanted: &str) -> Option<String> {
    let mut is_wanted = vec![false; SLOTS];
    let total = lines(wanted.as_bytes())
        .flat_map(triples)
        .map(|slot| is_wanted[slot] = true)
        .count();
    let height = lines(wanted.as_bytes()).count().min(1000);
    let (mut window, mut shared, mut other) = (VecDeque::new(), 0, 0);
    let mut best: Option<(usize, usize)> = None;
    for (index, line) in lines(text).enumerate() {
        let counts = triples(line).fold((0, 0), |(yes, no), slot| {
            if is_wanted[slot] {
                (yes + 1, no)
            } else {
                (yes, no + 1)
            }
        });
        window.push_back(counts);
        let gone = if window.len() > height {
            window.pop_front().unwrap_or_default()
        } else {
            (0, 0)
        };
        (shared, other) = (shared + counts.0 - gone.0, other + counts.1 - gone.1);
        // What is missing counts far more than what is extra: the text may be part of a long line.
        let score = (shared.min(total) * 10)
            .saturating_sub((other + shared.saturating_sub(total)).min(total));
        if score > best.map_or(total * 3, |(best, _)| best) {
            best = Some((score, index + 1 - window.len()));
        }
    }
    let (_, first) = best?;
    let found: Vec<_> = lines(text).skip(first).take(height).collect();
    let solid = |text: &[u8]| {
        text.iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect::<Vec<_>>()
    };
    let only_spacing =
        memchr::memmem::find(&solid(&found.concat()), &solid(wanted.as_bytes())).is_some();
    let quote = |line: &&[u8]| {
        let first_shared = line
            .windows(3)
            .position(|run| triples(run).any(|slot| is_wanted[slot]));
        excerpt(without_ending(line), first_shared.unwrap_or(0), 300) + "\n"
    };
    Some(format!(
        "The nearest text starts at line {}{}:\n{}",
        first + 1,
        if only_spacing {
            ", and differs only in white space"
        } else {
            ""
        },
        found.iter().take(MAX_SHOWN).map(quote).collect::<String>()
    ))
}
