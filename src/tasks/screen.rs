//! What a terminal would show, as text. Rows that scroll off it are final; the rest can still change.

use std::num::NonZeroU16;

use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents};

use crate::workspace::masking::{CONTEXT_BYTES, Masker};

/// Rows and columns.
pub const SCREEN_SIZE: (u16, u16) = (30, 120);

pub struct Screen {
    parser: vt100::Parser<Events>,
    /// The last rows that scrolled off, in which a secret on the screen may have begun.
    above: String,
}

#[derive(Default)]
struct Events {
    scrolled: String,
    /// Knows whether the last of those rows ended its line.
    state: BasicFormattedCaptureState,
    answers: Vec<u8>,
}

impl vt100::Callbacks for Events {
    fn on_scroll(&mut self, row: RowContents<'_>, is_full_screen: bool) {
        if !is_full_screen {
            let _ = row.write_formatted_basic(&mut self.scrolled, &mut self.state);
        }
    }

    /// Some programs ask where the cursor is, or what the terminal is, and wait to be told.
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, [[6]], 'n') => {
                (self.answers).extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes());
            }
            (None, _, 'c') => self.answers.extend(b"\x1b[?1;2c"),
            _ => {}
        }
    }
}

fn plain(formatted: &str) -> String {
    vt100::capture::basic_formatted_to_plain(formatted).collect()
}

impl Screen {
    pub fn new() -> Self {
        let size = |cells| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
        let (rows, columns) = (size(SCREEN_SIZE.0), size(SCREEN_SIZE.1));
        Self {
            parser: vt100::Parser::new_with_callbacks(rows, columns, 0, Events::default()),
            above: String::new(),
        }
    }

    /// Gives the text that has scrolled off.
    pub fn write(&mut self, bytes: &[u8]) -> String {
        self.parser.process(bytes);
        let scrolled = plain(&std::mem::take(&mut self.parser.callbacks_mut().scrolled));
        self.above.push_str(&scrolled);
        if let Some(excess) = self.above.len().checked_sub(2 * CONTEXT_BYTES) {
            let cut = self.above.floor_char_boundary(excess + CONTEXT_BYTES);
            self.above.drain(..cut);
        }
        scrolled
    }

    /// What the program must be sent.
    pub fn answers(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.parser.callbacks_mut().answers)
    }

    /// The arrow keys have two spellings, and the program chooses.
    pub fn keys(&self, typed: &str) -> String {
        let is_other = self.parser.screen().application_cursor();
        let respell =
            |keys: String, key| keys.replace(&format!("\x1b[{key}"), &format!("\x1bO{key}"));
        ("ABCDHF".chars().filter(|_| is_other)).fold(typed.to_owned(), respell)
    }

    /// As it goes on from what has scrolled off.
    pub fn rest(&self) -> String {
        let (mut formatted, mut state) = (String::new(), self.parser.callbacks().state.clone());
        let range = BasicFormattedCaptureRange::Full(&mut state);
        let _ = (self.parser.screen()).write_contents_formatted_basic(&mut formatted, range);
        let text = plain(&formatted);
        let lines = Vec::from_iter(text.trim_end().split('\n').map(str::trim_end));
        lines.join("\n")
    }

    pub fn masked(&self, masker: &Masker) -> String {
        let whole = self.above.clone() + &self.rest();
        let masked = masker.mask_from(whole.as_bytes(), self.above.len());
        let text = String::from_utf8_lossy(&masked);
        let is_continued = !self.above.is_empty();
        (text.strip_prefix('\n').filter(|_| is_continued))
            .map_or_else(|| text.to_string(), str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_scroll_and_the_screen_add_up_to_the_text() {
        let lines = Vec::from_iter((0..100).map(|line| "é".repeat(line * 3)));
        let mut screen = Screen::new();
        let written = format!("\x1b[31m{}\r\n10%\r\x1b[K100%", lines.join("\r\n"));
        let scrolled: String = (written.as_bytes().chunks(7))
            .map(|piece| screen.write(piece))
            .collect();
        assert_eq!(scrolled + &screen.rest(), lines.join("\n") + "\n100%");
    }

    #[test]
    fn a_question_about_the_cursor_is_answered() {
        let mut screen = Screen::new();
        screen.write(b"\r\nab\x1b[6n");
        assert_eq!(screen.answers(), b"\x1b[2;3R");
    }

    #[test]
    fn fuzz_screen() {
        let seed = "\x1b[?1049h \x1b[2;29r \x1b[30;120H界é\u{301} \x1b[9L \x1b[3P \x1b[2@ \x1bM \x1b7 \x1b8 \x1b[6n \x1b]0;a\x07 \x1b[?1049l \r\n\t\x08";
        edgeward_fuzz::bytes([seed], |bytes| {
            let mut screen = Screen::new();
            let scrolled: String = bytes.chunks(7).map(|piece| screen.write(piece)).collect();
            assert!(!(scrolled + &screen.rest()).contains('\x1b'));
        });
    }
}
