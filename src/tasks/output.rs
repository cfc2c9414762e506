//! What a command has printed: each stream's start and end in memory, and all of it in a log.
//!
//! The log is UTF-8 in the order of arrival. Each piece starts with a byte that UTF-8 never uses,
//! which names its stream. So any offset serves as a cursor, and a log cut short still reads.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use edgeward_common::private;
use encoding_rs::{Decoder, UTF_8};

use super::screen::Screen;
use crate::workspace::masking::{MaskedStream, Masker};

/// The most output in one result, which leaves room under its limit for the words around it.
pub const RESULT_BYTES: usize = 90_000;
const MAX_LOG_BYTES: u64 = 64 << 20;
/// Left in the log for the write that fills it, the notice, and the end of each stream.
const RESERVED_BYTES: u64 = 512 << 10;
/// What waits in memory while the log can't be written.
const MAX_UNWRITTEN_BYTES: usize = 1 << 20;
const MAX_PIECE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    const BOTH: [Self; 2] = [Self::Out, Self::Err];

    fn mark(self) -> u8 {
        0xFE + self as u8
    }

    fn marked_by(byte: u8) -> Option<Self> {
        Self::BOTH.into_iter().find(|stream| stream.mark() == byte)
    }

    /// Starts a section on a line of its own, after the text `before`.
    fn heading(self, before: &[u8]) -> String {
        let gap = match before {
            [] | [.., b'\n'] => "",
            _ => "\n",
        };
        format!("{gap}--- {} ---\n", ["stdout", "stderr"][self as usize])
    }
}

pub struct Output {
    /// Secrets reach neither the clips nor the log.
    masks: Option<[MaskedStream; 2]>,
    masker: Masker,
    /// While a command has a terminal. Only what has scrolled off it is in the clips and the log.
    pub(super) screen: Option<Screen>,
    clips: [Clip; 2],
    path: PathBuf,
    /// Most commands end, with little output, before anyone needs the file.
    file: Option<File>,
    /// The end of the log, which the file lacks so far.
    unwritten: Vec<u8>,
    logged: u64,
    /// How many bytes of each stream have come since the log was full.
    unlogged: Option<[usize; 2]>,
}

impl Output {
    pub fn new(path: PathBuf) -> Self {
        let clips = Stream::BOTH.map(|_| Clip {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            text: String::new(),
            total: 0,
        });
        Self {
            masks: None,
            masker: Masker::default(),
            screen: None,
            clips,
            path,
            file: None,
            unwritten: Vec::new(),
            logged: 0,
            unlogged: None,
        }
    }

    /// Before the first write.
    pub fn mask_with(&mut self, masker: &Masker) {
        self.masks = Some(Stream::BOTH.map(|_| MaskedStream::new(masker.clone())));
        self.masker = masker.clone();
    }

    /// What is written from now on is meant for a terminal.
    pub fn open_screen(&mut self) {
        self.screen = Some(Screen::new());
    }

    pub fn close_screen(&mut self) {
        if let Some(screen) = self.screen.take() {
            self.write(Stream::Out, (screen.rest() + "\n").as_bytes());
        }
    }

    pub fn screen(&self) -> Option<String> {
        Some(self.screen.as_ref()?.masked(&self.masker))
    }

    /// What the terminal has to say to its program.
    pub fn answers(&mut self) -> Vec<u8> {
        self.screen
            .as_mut()
            .map(Screen::answers)
            .unwrap_or_default()
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        let scrolled = self.screen.as_mut().map(|screen| screen.write(bytes));
        let bytes = scrolled.as_ref().map_or(bytes, String::as_bytes);
        let masked = (self.masks.as_mut()).map(|masks| masks[stream as usize].push(bytes));
        let text = self.clips[stream as usize].push(masked.as_deref().unwrap_or(bytes), false);
        self.log(stream, &text);
    }

    pub fn finish(&mut self) {
        for stream in Stream::BOTH {
            let held = (self.masks.as_mut()).map(|masks| masks[stream as usize].finish());
            let rest = self.clips[stream as usize].push(&held.unwrap_or_default(), true);
            self.log(stream, &rest);
        }
        self.log_ends();
    }

    fn log(&mut self, stream: Stream, text: &str) {
        if let Some(unlogged) = &mut self.unlogged {
            unlogged[stream as usize] += text.len();
            if self.save().is_ok() && self.why_full().is_none() {
                self.log_ends();
            }
            return;
        }
        self.append(stream, text);
        if let Some(why) = self.why_full() {
            self.append(stream, &format!("\n[Cut: {why}.]\n"));
            self.unlogged = Some([0, 0]);
        }
    }

    fn why_full(&self) -> Option<&'static str> {
        if self.logged > MAX_LOG_BYTES - RESERVED_BYTES {
            Some("64 MiB of output are kept. The last part follows when the task ends")
        } else {
            (self.unwritten.len() > MAX_UNWRITTEN_BYTES).then_some(
                "edgeward's disk is full or read-only. The last part follows when it has room, or the task ends",
            )
        }
    }

    /// Of all that came while the log was full, each stream's end is still known.
    fn log_ends(&mut self) {
        let unlogged = self.unlogged.take().unwrap_or_default();
        for (stream, unlogged) in Stream::BOTH.into_iter().zip(unlogged) {
            let end = self.clips[stream as usize]
                .end(unlogged.min(RESULT_BYTES / 2))
                .to_owned();
            self.append(stream, &end);
        }
    }

    fn append(&mut self, stream: Stream, text: &str) {
        for piece in text.as_bytes().chunks(MAX_PIECE_BYTES) {
            self.unwritten.push(stream.mark());
            self.unwritten.extend(piece);
            self.logged += 1 + piece.len() as u64;
        }
        if self.file.is_some() || self.is_cut() {
            // The task's own save tries again, and reports.
            let _ = self.save();
        }
    }

    /// From now on the log is on disk. What can't be written stays for the next try.
    pub fn save(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                private::create_dir(self.path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
                none.insert(private::open(&self.path)?)
            }
        };
        while !self.unwritten.is_empty() {
            match file.write(&self.unwritten)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => drop(self.unwritten.drain(..written)),
            }
        }
        Ok(())
    }

    /// None if the cursor lies past the end.
    pub fn page(&self, cursor: u64) -> io::Result<Option<Page>> {
        let written = self.logged - self.unwritten.len() as u64;
        page(&self.path, written, &self.unwritten, cursor)
    }

    /// The cursor after all output so far.
    pub fn end(&self) -> u64 {
        self.logged
    }

    pub fn is_cut(&self) -> bool {
        self.clips[0].total + self.clips[1].total > RESULT_BYTES
    }

    /// The start and end of one stream.
    pub fn sample(&self, stream: Stream) -> &str {
        &self.clips[stream as usize].text
    }

    /// Both streams, each with its middle left out if they don't fit in one result.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        for stream in Stream::BOTH {
            let clip = &self.clips[stream as usize];
            if self.screen.is_some() && clip.total == 0 {
                continue;
            }
            let other = &self.clips[1 - stream as usize];
            let room = RESULT_BYTES - other.total.min(RESULT_BYTES / 2);
            text += &stream.heading(text.as_bytes());
            if clip.total <= room {
                text.push_str(&clip.text);
            } else {
                let start = &clip.text[..clip.text.floor_char_boundary(room / 2)];
                let end = clip.end(room / 2);
                let left_out = clip.total - start.len() - end.len();
                text += &format!("{start}\n[… {left_out} bytes left out …]\n{end}");
            }
        }
        text
    }
}

struct Clip {
    decoder: Decoder,
    /// Loses its middle as it grows.
    text: String,
    total: usize,
}

impl Clip {
    fn push(&mut self, bytes: &[u8], last: bool) -> String {
        let room = self.decoder.max_utf8_buffer_length(bytes.len());
        let mut new = String::with_capacity(room.unwrap_or_default());
        let _all_fits = self.decoder.decode_to_string(bytes, &mut new, last);
        self.total += new.len();
        self.text.push_str(&new);
        if self.text.len() > 2 * RESULT_BYTES {
            let (keep, length) = (RESULT_BYTES / 2, self.text.len());
            self.text.drain(
                self.text.ceil_char_boundary(keep)..self.text.floor_char_boundary(length - keep),
            );
        }
        new
    }

    fn end(&self, bytes: usize) -> &str {
        let start = self.text.len().saturating_sub(bytes);
        &self.text[self.text.ceil_char_boundary(start)..]
    }
}

pub struct Page {
    pub text: String,
    pub next: u64,
    /// Bytes in the log after this page.
    pub left: u64,
}

/// For a task that is no longer in memory. None if the cursor lies past the end.
pub fn saved_page(log: &Path, cursor: u64) -> io::Result<Option<Page>> {
    page(log, log.metadata()?.len(), &[], cursor)
}

/// Reads a log that has its first bytes in a file, and the rest in memory.
fn page(log: &Path, written: u64, unwritten: &[u8], cursor: u64) -> io::Result<Option<Page>> {
    let length = written + unwritten.len() as u64;
    if cursor > length {
        return Ok(None);
    }
    let behind = cursor.min(MAX_PIECE_BYTES as u64 + 1);
    let (from, to) = (cursor - behind, length.min(cursor + RESULT_BYTES as u64));
    let mut bytes = Vec::new();
    if from < written {
        let mut file = File::open(log)?;
        file.seek(SeekFrom::Start(from))?;
        file.take(to.min(written) - from).read_to_end(&mut bytes)?;
    }
    let [from, to] = [from, to].map(|offset| offset.saturating_sub(written) as usize);
    bytes.extend(&unwritten[from..to]);
    let (before, wanted) = bytes
        .split_at_checked(behind as usize)
        .ok_or(io::ErrorKind::UnexpectedEof)?;

    let mut stream = before
        .iter()
        .rev()
        .find_map(|byte| Stream::marked_by(*byte))
        .unwrap_or(Stream::Out);
    let (mut text, mut shown, mut used) = (Vec::new(), None, 0);
    for (index, &byte) in wanted.iter().enumerate() {
        let starts_character = byte & 0xC0 != 0x80;
        match Stream::marked_by(byte) {
            Some(marked) => stream = marked,
            None if !starts_character && shown.is_none() => {}
            // A character has at most four bytes and a mark, so the last one that starts here is whole.
            None if starts_character && text.len().max(index) + 5 > RESULT_BYTES => break,
            None => {
                if shown.replace(stream) != Some(stream) {
                    text.extend(stream.heading(&text).bytes());
                }
                text.push(byte);
            }
        }
        used += 1;
    }
    let next = cursor + used;
    Ok(Some(Page {
        text: String::from_utf8_lossy(&text).into_owned(),
        next,
        left: length.saturating_sub(next),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output() -> (tempfile::TempDir, Output) {
        let folder = tempfile::tempdir().unwrap();
        let output = Output::new(folder.path().join("log"));
        (folder, output)
    }

    #[test]
    fn a_long_stream_keeps_its_ends_and_leaves_the_other_whole() {
        let (_folder, mut output) = output();
        output.write(Stream::Err, b"warning\n");
        (0..200_000).for_each(|line| output.write(Stream::Out, format!("é {line}\n").as_bytes()));
        let summary = output.summary();
        assert!(
            summary.starts_with("--- stdout ---\né 0\n")
                && summary.ends_with("é 199999\n--- stderr ---\nwarning\n")
        );
        assert!(summary.contains("bytes left out") && summary.len() < RESULT_BYTES + 100);
    }

    #[test]
    fn pages_give_back_every_character_once() {
        let (_folder, mut output) = output();
        let text = "aé€😀".repeat(40_000);
        text.as_bytes()
            .chunks(30_001)
            .for_each(|chunk| output.write(Stream::Err, chunk));
        let (mut read, mut cursor) = (String::new(), 0);
        while cursor < output.end() {
            let page = saved_page(&output.path, cursor).unwrap().unwrap();
            read.push_str(page.text.strip_prefix("--- stderr ---\n").unwrap());
            cursor = page.next;
        }
        assert!(read == text);
        assert!(output.page(cursor + 1).unwrap().is_none());
    }

    #[test]
    fn a_page_never_starts_inside_a_character() {
        let (_folder, mut output) = output();
        output.write(Stream::Out, "😀ok".as_bytes());
        assert_eq!(output.page(2).unwrap().unwrap().text, "--- stdout ---\nok");
    }

    #[test]
    fn a_log_that_cannot_be_written_stays_small_and_goes_on_later() {
        let folder = tempfile::tempdir().unwrap();
        let obstacle = folder.path().join("tasks");
        std::fs::write(&obstacle, "").unwrap();
        let mut output = Output::new(obstacle.join("log"));
        (0..100).for_each(|_| output.write(Stream::Out, &[b'x'; 64 << 10]));
        assert!(output.unwritten.len() < 2 * MAX_UNWRITTEN_BYTES);
        let cut_at = output.end() - 200;
        let notice = output.page(cut_at).unwrap().unwrap().text;
        assert!(notice.contains("x\n[Cut: edgeward's disk"), "{notice}");

        std::fs::remove_file(obstacle).unwrap();
        output.write(Stream::Out, b"one ");
        output.write(Stream::Out, b"two");
        let rest = saved_page(&output.path, cut_at).unwrap().unwrap().text;
        assert!(rest.starts_with(&notice) && rest.ends_with("xone two"));
    }

    #[test]
    fn streams_that_take_turns_still_fit_a_result() {
        let (_folder, mut output) = output();
        (0..100_000).for_each(|turn| output.write(Stream::BOTH[turn % 2], b"x"));
        assert!(output.page(0).unwrap().unwrap().text.len() < RESULT_BYTES + 100);
    }

    #[test]
    fn a_full_log_still_gets_the_end() {
        let (_folder, mut output) = output();
        (0..1100).for_each(|_| output.write(Stream::Out, &[b'x'; 64 << 10]));
        output.write(Stream::Out, b"the end");
        output.finish();
        assert!(output.path.metadata().unwrap().len() <= MAX_LOG_BYTES);
        let last = output.page(output.end() - 60_000).unwrap().unwrap();
        assert!(last.text.contains("[Cut: 64 MiB") && last.text.ends_with("the end"));
    }
}
