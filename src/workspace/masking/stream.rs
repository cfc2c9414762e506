//! Masks text that comes in pieces, so that no secret gets through between two of them.

use std::io::{self, BufRead, Read};

use memchr::{memmem, memrchr};

use super::{MAX_SECRET_BYTES, Masker, patterns, write_masked};

/// How far back the start of a private key can lie. Whoever begins in the middle of a text masks
/// from this many bytes or lines earlier.
pub const CONTEXT_BYTES: usize = 32 << 10;
pub const CONTEXT_LINES: u64 = 500;
/// Of a line that has not ended. An encoded secret takes up to three times its length.
const MAX_HELD_BYTES: usize = 3 * MAX_SECRET_BYTES;

pub struct MaskedStream {
    masker: Masker,
    /// The first `passed` bytes have been given out, and stay for what they say about the rest.
    text: Vec<u8>,
    passed: usize,
}

impl MaskedStream {
    pub fn new(masker: Masker) -> Self {
        Self {
            masker,
            text: Vec::new(),
            passed: 0,
        }
    }

    /// For output that somebody waits for. Only what may be part of a secret is held back.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.text.extend_from_slice(bytes);
        let settled = self.settled();
        let mut end = self.text.len();
        if settled < end {
            let context = &self.text[self.context_start(settled)..];
            if self.masker.sees_arguments || patterns::may_start_in(context) {
                let space = self.text.iter().rposition(u8::is_ascii_whitespace);
                end = space.map_or(0, |space| space + 1);
            }
            let unfinished = self.masker.known.unfinished_in(&self.text[settled..]);
            end = end.min(unfinished.map_or(end, |at| settled + at));
        }
        self.pass(end.max(settled))
    }

    /// Gives what was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.pass(self.text.len())
    }

    /// Nothing that follows can change how the text is masked up to here.
    fn settled(&self) -> usize {
        let earliest = self.text.len().saturating_sub(MAX_HELD_BYTES);
        earliest + memrchr(b'\n', &self.text[earliest..]).map_or(0, |newline| newline + 1)
    }

    fn context_start(&self, at: usize) -> usize {
        let earliest = at.saturating_sub(CONTEXT_BYTES);
        let line = memrchr(b'\n', &self.text[..at]).map_or(0, |newline| newline + 1);
        let line = line.max(at.saturating_sub(MAX_SECRET_BYTES));
        let recent = &self.text[earliest..at];
        // Searching forward is many times quicker.
        let key = memmem::find_iter(recent, patterns::KEY_HEADER).last();
        key.map_or(line, |key| line.min((earliest + key).saturating_sub(64)))
    }

    fn pass(&mut self, mut end: usize) -> Vec<u8> {
        let mut out = Vec::new();
        if end <= self.passed {
            return out;
        }
        let secrets = self.masker.secrets(&self.text);
        if let Some(cut) = secrets.iter().find(|secret| secret.contains(&end)) {
            // Secrets that overlap without end are not worth waiting for.
            if cut.len() <= MAX_HELD_BYTES {
                end = cut.start.max(self.passed);
            }
        }
        write_masked(&self.text, self.passed..end, &secrets, &mut out);
        let dropped = self.context_start(end);
        self.text.drain(..dropped);
        self.passed = end - dropped;
        out
    }
}

impl Masker {
    /// Gives the same text however the source cuts it, so that pages fit together.
    pub fn reader<R: BufRead>(&self, source: R) -> impl BufRead + use<R> {
        Reader {
            source,
            stream: MaskedStream::new(self.clone()),
            ready: io::Cursor::default(),
        }
    }
}

struct Reader<R> {
    source: R,
    stream: MaskedStream,
    ready: io::Cursor<Vec<u8>>,
}

impl<R: BufRead> BufRead for Reader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.ready.fill_buf()?.is_empty() {
            let chunk = self.source.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                self.ready = io::Cursor::new(self.stream.finish());
                break;
            }
            self.stream.text.extend_from_slice(chunk);
            self.source.consume(length);
            self.ready = io::Cursor::new(self.stream.pass(self.stream.settled()));
        }
        self.ready.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.ready.consume(amount);
    }
}

impl<R: BufRead> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.ready.read(buffer)
    }
}
