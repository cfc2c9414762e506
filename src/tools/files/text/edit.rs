//! Replacing exact text, and nothing else.

use std::ops::Range;

use memchr::{memchr_iter, memmem};

use super::endings::{self, Ending, with_lf};
use crate::workspace::masking::is_inside_mask;

/// The most line numbers that are given for text that matches more than once.
const MAX_NAMED: usize = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Miss {
    NoMatch,
    /// The lines of the first matches, and whether there are more.
    Several(Vec<usize>, bool),
    TooLarge,
}

/// LF in `old` matches either ending. Gives the new text, and how many places changed.
pub fn replace(
    text: &[u8],
    old: &str,
    new: &str,
    all: bool,
    max_bytes: usize,
) -> Result<(Vec<u8>, usize), Miss> {
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let (plain_text, plain_old, plain_new) = (with_lf(text), with_lf(old), with_lf(new));
    // Texts that differ only in their endings ask for just that. And half an ending can match only as it is.
    let is_literal = (plain_old == plain_new && old != new && memmem::find(text, old).is_some())
        || (old.ends_with(b"\r") && memmem::find(&plain_text, &plain_old).is_none());
    let (haystack, needle) = if is_literal {
        (text, old)
    } else {
        (&*plain_text, &*plain_old)
    };
    let finder = memmem::Finder::new(needle);
    // A mask matches whole or not at all.
    let find_from = |mut from: usize| loop {
        let start = from + finder.find(haystack.get(from..)?)?;
        if !is_inside_mask(haystack, start) && !is_inside_mask(haystack, start + needle.len()) {
            return Some(start);
        }
        from = start + 1;
    };
    let first = find_from(0).ok_or(Miss::NoMatch)?;
    if !all {
        // Matches that overlap are as ambiguous as any.
        let starts = std::iter::successors(Some(first), |last| find_from(last + 1));
        let starts: Vec<_> = starts.take(MAX_NAMED + 1).collect();
        if starts.len() > 1 {
            let line = |start: &usize| memchr_iter(b'\n', &haystack[..*start]).count() + 1;
            return Err(Miss::Several(
                starts.iter().take(MAX_NAMED).map(line).collect(),
                starts.len() > MAX_NAMED,
            ));
        }
    }

    // Someone who writes CRLF in `old` means no more by it in `new` than "a line ends here".
    let new = if !is_literal && plain_old.len() < old.len() {
        &plain_new
    } else {
        new
    };
    let mut places = Places::new(text, haystack.len() < text.len());
    let (mut out, mut copied, mut count) = (Vec::with_capacity(text.len() + new.len()), 0, 0);
    let (mut next_ending, last_ending) = (
        Ending::next(text, 0),
        Ending::last(text).unwrap_or(Ending::Lf),
    );
    for start in std::iter::successors(Some(first), |last| find_from(last + needle.len())) {
        let span = places.of(start..start + needle.len());
        out.extend_from_slice(&text[copied..span.start]);
        if is_literal {
            out.extend_from_slice(new);
        } else {
            if next_ending.is_some_and(|(newline, _)| newline < span.end) {
                next_ending = Ending::next(text, span.end);
            }
            endings::adapt(
                &text[span.clone()],
                new,
                next_ending.map_or(last_ending, |(_, ending)| ending),
                &mut out,
            );
        }
        (copied, count) = (span.end, count + 1);
        if out.len() > max_bytes {
            return Err(Miss::TooLarge);
        }
    }
    out.extend_from_slice(&text[copied..]);
    if out.len() > max_bytes {
        Err(Miss::TooLarge)
    } else {
        Ok((out, count))
    }
}

/// Turns rising positions in the text with LF endings into positions in the text itself.
struct Places<'a> {
    returns: std::iter::Peekable<memmem::FindIter<'a, 'static>>,
    passed: usize,
}

impl<'a> Places<'a> {
    fn new(text: &'a [u8], was_shortened: bool) -> Self {
        Self {
            returns: memmem::find_iter(if was_shortened { text } else { b"" }, b"\r\n").peekable(),
            passed: 0,
        }
    }

    fn of(&mut self, span: Range<usize>) -> Range<usize> {
        let [start, end] = [span.start, span.end].map(|position| {
            while self
                .returns
                .next_if(|at| *at < position + self.passed)
                .is_some()
            {
                self.passed += 1;
            }
            position + self.passed
        });
        start..end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tools::files::text::{Document, seeded};

    #[test]
    fn each_line_keeps_its_ending() {
        for (text, old, new, expected) in [
            ("a\r\nb\nc\r\n", "a", "x", "x\r\nb\nc\r\n"),
            ("a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc", "a\r\nB\nc\r\n"),
            (
                "a\r\nb\nc\r\n",
                "a\nb\nc\n",
                "new\na\nb\nc\n",
                "new\r\na\r\nb\nc\r\n",
            ),
            ("a\r\nb\nc\r\n", "a\nb\n", "b\n", "b\nc\r\n"),
            ("a\r\nb\nc\r\n", "b", "b\nb2", "a\r\nb\nb2\nc\r\n"),
            ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
            ("a\r\nb\r\n", "\nb", "", "a\r\n"),
            ("a\r\nb\r\n", "a\r", "x\r", "x\r\nb\r\n"),
            ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
            ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
            ("a\rb\r", "b", "x", "a\rx\r"),
        ] {
            let (edited, _) = replace(text.as_bytes(), old, new, false, 99).unwrap();
            assert_eq!(
                String::from_utf8(edited).unwrap(),
                expected,
                "{old:?} to {new:?} in {text:?}"
            );
        }
    }

    #[test]
    fn refuses_what_is_ambiguous_or_too_large() {
        assert_eq!(
            replace(b"x\naaa", "aa", "b", false, 99),
            Err(Miss::Several(vec![2, 2], false))
        );
        assert_eq!(
            replace(b"a\r\na\n", "a\n", "b\nc\n", true, 99),
            Ok((b"b\r\nc\r\nb\nc\n".to_vec(), 2))
        );
        assert_eq!(
            replace(&[b'a'; 50], "a", "bbb", true, 99),
            Err(Miss::TooLarge)
        );
    }

    /// UTF-8, the same with a BOM, UTF-16 both ways, and Latin-1.
    fn encode(encoding: usize, text: &str, is_start: bool) -> Vec<u8> {
        let text = if is_start && (1..4).contains(&encoding) {
            format!("\u{feff}{text}")
        } else {
            text.to_owned()
        };
        match encoding {
            0 | 1 => text.into_bytes(),
            2 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            3 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text
                .chars()
                .map(|c| u8::try_from(c).unwrap_or(0xA4))
                .collect(),
        }
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn an_edit_touches_only_its_span(
            encoding in 0..5usize,
            before in "([a-c é😀\t]|\n|\r\n|\r){0,30}",
            after in "([a-c é😀\t]|\n|\r\n|\r){0,30}",
            span in prop::collection::vec(("[d-f]{0,3}", "\n|\r\n"), 0..5),
            changed in any::<prop::sample::Index>(),
        ) {
            let build = |changed: Option<usize>, as_typed: bool| {
                let line = |(index, (text, ending)): (usize, &(String, String))| {
                    format!("{index}{}{}", if Some(index) == changed { "NEW" } else { text }, if as_typed { "\n" } else { ending })
                };
                format!("<{}{}", span.iter().enumerate().map(line).collect::<String>(), if changed.is_some() { "]" } else { ">" })
            };
            let changed = Some(changed.index(span.len() + 1));
            let file = |span: &str| [encode(encoding, &before, true), encode(encoding, span, false), encode(encoding, &after, false)].concat();
            let bytes = file(&build(None, false));
            let document = Document::decode(&bytes).unwrap();
            let (text, count) = replace(&document.text, &build(None, true), &build(changed, true), false, 999).unwrap();
            prop_assert_eq!((document.format.encode(text).unwrap(), count), (file(&build(changed, false)), 1));
        }
    }
}
