//! One page of a text of any size, in bounded memory.

use std::io::{self, BufRead, Read, Seek, SeekFrom};

use memchr::{memchr_iter, memrchr, memrchr_iter};

use super::{Format, character_start};
use crate::workspace::masking::{CONTEXT_BYTES, CONTEXT_LINES, Masker};

/// Where a page starts: a line, from 1, and a number of bytes of UTF-8 into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u64,
    pub byte: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum End {
    /// All that was asked for is here.
    Whole,
    /// The page was full; the next one starts there.
    Cut(Position),
    /// The page was full, and holds only the end of the last lines that were asked for.
    CutAtStart,
    /// The text has only this many lines, and ends before the page would start.
    Beyond(u64),
}

#[derive(Debug)]
pub struct Page {
    pub text: String,
    pub end: End,
    /// Some bytes were not valid, and show as U+FFFD.
    pub is_lossy: bool,
}

impl Page {
    fn new(bytes: Vec<u8>, end: End) -> Self {
        let (text, is_lossy) = match String::from_utf8(bytes) {
            Ok(text) => (text, false),
            Err(error) => (String::from_utf8_lossy(error.as_bytes()).into_owned(), true),
        };
        Self {
            text,
            end,
            is_lossy,
        }
    }
}

/// Like [`forward`] on the masked text, but most of what lies before the page is only counted.
pub fn forward_masked(
    mut source: impl BufRead,
    masker: &Masker,
    mut from: Position,
    lines: u64,
    max_chars: usize,
    must_stop: &dyn Fn() -> bool,
) -> io::Result<Page> {
    let skipped = from.line.saturating_sub(CONTEXT_LINES);
    let context = Position {
        line: skipped + 1,
        byte: 0,
    };
    if let Some(total) = skip_to(&mut source, context, must_stop)? {
        return Ok(Page::new(Vec::new(), End::Beyond(total)));
    }
    from.line -= skipped;
    let mut page = forward(masker.reader(source), from, lines, max_chars, must_stop)?;
    if let End::Cut(Position { line, .. }) | End::Beyond(line) = &mut page.end {
        *line += skipped;
    }
    Ok(page)
}

/// Reads `lines` lines of UTF-8 from a position, or as many as fit in `max_chars`.
pub fn forward(
    mut source: impl BufRead,
    from: Position,
    lines: u64,
    max_chars: usize,
    must_stop: &dyn Fn() -> bool,
) -> io::Result<Page> {
    if let Some(total) = skip_to(&mut source, from, must_stop)? {
        return Ok(Page::new(Vec::new(), End::Beyond(total)));
    }
    let (mut bytes, mut left) = (Vec::new(), lines);
    // A character has at most four bytes, so past this the page is full for certain.
    while left > 0 && bytes.len() <= max_chars * 4 + 4 {
        let chunk = source.fill_buf()?;
        if chunk.is_empty() {
            break;
        }
        let (length, passed) = pass_lines(chunk, left);
        bytes.extend_from_slice(&chunk[..length]);
        source.consume(length);
        left -= passed;
    }
    let fitting = bytes_of_chars(&bytes, max_chars);
    if fitting == bytes.len() {
        return Ok(Page::new(bytes, End::Whole));
    }
    let mut next = from;
    if let Some(last) = memrchr(b'\n', &bytes[..fitting]) {
        bytes.truncate(last + 1);
        next.line += memchr_iter(b'\n', &bytes).count() as u64;
        next.byte = 0;
    } else {
        bytes.truncate(fitting);
        next.byte += fitting as u64;
    }
    Ok(Page::new(bytes, End::Cut(next)))
}

/// The length of the first `most` lines of a chunk, or of all of it, and how many lines end there.
fn pass_lines(chunk: &[u8], most: u64) -> (usize, u64) {
    let count = memchr_iter(b'\n', chunk).count() as u64;
    let last = (count >= most)
        .then(|| memchr_iter(b'\n', chunk).nth(most as usize - 1))
        .flatten();
    last.map_or((chunk.len(), count), |last| (last + 1, most))
}

/// Gives the number of lines if the text ends first.
fn skip_to(
    source: &mut impl BufRead,
    to: Position,
    must_stop: &dyn Fn() -> bool,
) -> io::Result<Option<u64>> {
    let (mut line, mut byte, mut is_in_a_line) = (1, 0, false);
    loop {
        let chunk = source.fill_buf()?;
        if chunk.is_empty() {
            return Ok(Some(line - 1 + u64::from(is_in_a_line)));
        }
        let length = if line < to.line {
            let (length, passed) = pass_lines(chunk, to.line - line);
            line += passed;
            length
        } else {
            let wanted = (to.byte - byte).min(chunk.len() as u64) as usize;
            let length = memchr::memchr(b'\n', &chunk[..wanted]).unwrap_or(wanted);
            byte += length as u64;
            length
        };
        if length == 0 {
            return Ok(None);
        }
        is_in_a_line = chunk[length - 1] != b'\n';
        source.consume(length);
        if must_stop() {
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
}

/// The length of the first `most` characters, as a lossy decoding counts them.
fn bytes_of_chars(bytes: &[u8], most: usize) -> usize {
    if bytes.len() <= most {
        return bytes.len();
    }
    let lengths = bytes.utf8_chunks().flat_map(|chunk| {
        let invalid = Some(chunk.invalid().len()).filter(|length| *length > 0);
        chunk.valid().chars().map(char::len_utf8).chain(invalid)
    });
    lengths.take(most).sum()
}

/// The last `lines` lines. It reads only the end, however long the text is.
pub fn tail(
    mut source: impl Read + Seek,
    format: Format,
    masker: &Masker,
    lines: u64,
    max_chars: usize,
) -> io::Result<Page> {
    let end = source.seek(SeekFrom::End(0))?;
    let (mut window, bom) = (128 << 10, format.bom);
    loop {
        // Starting at an even offset keeps UTF-16 in step.
        let start = (end.saturating_sub(window) & !1).max(bom as u64);
        let mut bytes = Vec::new();
        source.seek(SeekFrom::Start(start))?;
        source
            .by_ref()
            .take(end.saturating_sub(start))
            .read_to_end(&mut bytes)?;
        let bytes = format.decode(&bytes);
        // The first bytes only tell what a secret that goes on past them is.
        let context = if start == bom as u64 {
            0
        } else {
            CONTEXT_BYTES.min(bytes.len())
        };
        let mut bytes = masker.mask_from(&bytes, context);
        let body = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        let first = memrchr_iter(b'\n', body)
            .nth(usize::try_from(lines - 1).unwrap_or(usize::MAX))
            .map(|at| at + 1);
        let first = first.or((start == bom as u64).then_some(0));
        if first.is_none() && window <= (max_chars * 4 + 8 + CONTEXT_BYTES * 2) as u64 {
            window *= 4;
            continue;
        }
        // The window may start inside a character.
        let first = first.unwrap_or_else(|| character_start(&bytes, 4).min(bytes.len()));
        let mut page = Page::new(bytes.split_off(first), End::Whole);
        if let Some((last_left_off, c)) = page.text.char_indices().nth_back(max_chars) {
            let whole_lines = page.text[last_left_off..].trim_end_matches('\n').find('\n');
            page.text
                .drain(..last_left_off + whole_lines.map_or(c.len_utf8(), |at| at + 1));
            page.end = End::CutAtStart;
        }
        return Ok(page);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tools::files::text::seeded;

    fn texts() -> impl Strategy<Value = Vec<u8>> {
        let pieces: Vec<&[u8]> = vec![
            b"a",
            b"word ",
            b"\n",
            b"\r\n",
            "é".as_bytes(),
            "😀".as_bytes(),
            b"\xE9",
            b"\x80",
        ];
        prop::collection::vec(prop::sample::select(pieces), 1..60)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn the_pages_add_up_to_the_text(bytes in texts(), most in 1..12usize, buffer in 1..9usize) {
            let (mut read, mut from) = (String::new(), Position { line: 1, byte: 0 });
            loop {
                let source = io::BufReader::with_capacity(buffer, &bytes[..]);
                let page = forward(source, from, u64::MAX, most, &|| false).unwrap();
                prop_assert!((1..=most).contains(&page.text.chars().count()));
                read += &page.text;
                let End::Cut(next) = page.end else { break };
                from = next;
            }
            prop_assert_eq!(read, String::from_utf8_lossy(&bytes));
        }

        #[test]
        fn a_range_and_a_tail_are_those_lines(bytes in texts(), first in 1..8usize, count in 1..8usize) {
            let text = String::from_utf8_lossy(&bytes);
            let lines: Vec<&str> = text.split_inclusive('\n').collect();
            let page = forward(&bytes[..], Position { line: first as u64, byte: 0 }, count as u64, 1000, &|| false).unwrap();
            prop_assert_eq!(page.text, lines.iter().skip(first - 1).take(count).copied().collect::<String>());
            prop_assert_eq!(page.end, if first > lines.len() { End::Beyond(lines.len() as u64) } else { End::Whole });
            let page = tail(io::Cursor::new(&bytes), Format::PLAIN, &Masker::default(), count as u64, 1000).unwrap();
            prop_assert_eq!(page.text, lines[lines.len().saturating_sub(count)..].concat());
        }
    }
}
