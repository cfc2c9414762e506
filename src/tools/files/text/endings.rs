//! Models write LF. These give new text the line endings of the text that it replaces.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use memchr::{memchr, memchr_iter, memmem, memrchr};
use similar::{Algorithm, DiffTag};

use super::{lines, without_ending};

/// Beyond this, lines are paired by position, since a diff would need too much memory.
const MAX_COMPARED_LINES: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Lf,
    CrLf,
}

impl Ending {
    fn at(text: &[u8], newline: usize) -> Self {
        if text[..newline].ends_with(b"\r") {
            Self::CrLf
        } else {
            Self::Lf
        }
    }

    /// That of the last line that has one.
    pub fn last(text: &[u8]) -> Option<Self> {
        memrchr(b'\n', text).map(|newline| Self::at(text, newline))
    }

    /// The position of the next newline, and its ending.
    pub fn next(text: &[u8], from: usize) -> Option<(usize, Self)> {
        memchr(b'\n', &text[from..]).map(|at| (from + at, Self::at(text, from + at)))
    }
}

pub fn with_lf(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut out, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(text, b"\r\n") {
        out.extend_from_slice(&text[copied..at]);
        copied = at + 1;
    }
    if copied == 0 {
        return Cow::Borrowed(text);
    }
    out.extend_from_slice(&text[copied..]);
    Cow::Owned(out)
}

/// Adds `new` to `out`. Each bare LF becomes the ending of its line in `old`, or of the line before
/// if it is a new one. `around` serves where `old` has none.
pub fn adapt(old: &[u8], new: &[u8], around: Ending, out: &mut Vec<u8>) {
    let mut write = |line: &[u8], ending| match line.strip_suffix(b"\n") {
        Some(text) if ending == Ending::CrLf && !text.ends_with(b"\r") => {
            out.extend_from_slice(text);
            out.extend_from_slice(b"\r\n");
        }
        _ => out.extend_from_slice(line),
    };
    let endings = || memchr_iter(b'\n', old).map(|newline| Ending::at(old, newline));
    let mut current = endings().next().unwrap_or(around);
    if endings().all(|ending| ending == current)
        || endings().count().max(lines(new).count()) > MAX_COMPARED_LINES
    {
        let mut endings = endings();
        for line in lines(new) {
            current = endings.next().unwrap_or(current);
            write(line, current);
        }
        return;
    }
    let endings: Vec<_> = endings().collect();
    let new_lines: Vec<_> = lines(new).collect();
    let [old_texts, new_texts] =
        [old, new].map(|text| lines(text).map(without_ending).collect::<Vec<_>>());
    let deadline = Some(Instant::now() + Duration::from_secs(2));
    for op in
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_texts, &new_texts, deadline)
    {
        let (tag, mut replaced, written) = op.as_tag_tuple();
        for index in written.filter(|_| tag != DiffTag::Delete) {
            current = replaced
                .next()
                .and_then(|line| endings.get(line).copied())
                .unwrap_or(current);
            write(new_lines[index], current);
        }
    }
}
