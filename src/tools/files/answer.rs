//! The shape of a result: the thing asked for in one block, and edgeward's notes in another.

use rmcp::model::ContentBlock;

use crate::tools::{MAX_RESULT_CHARS, Reply};

/// Leaves room for the notes.
pub const MAX_CHARS: usize = MAX_RESULT_CHARS - MAX_NOTE_CHARS;
const MAX_NOTE_CHARS: usize = 1500;

pub fn with_notes(body: String, notes: &[String]) -> Reply {
    let note = (!notes.is_empty()).then(|| format!("[{}]", notes.join(" ")));
    let body = Some(body).filter(|body| !body.is_empty() || note.is_none());
    let blocks = body.into_iter().chain(note).map(ContentBlock::text);
    Reply::blocks(blocks.collect())
}

/// Whole lines, for as long as they fit in a result.
#[derive(Default)]
pub struct Lines {
    text: String,
    chars: usize,
}

impl Lines {
    /// Says whether the line fitted.
    pub fn push(&mut self, line: &str) -> bool {
        self.chars += line.chars().count() + 1;
        let fits = self.chars <= MAX_CHARS;
        if fits {
            self.text.push_str(line);
            self.text.push('\n');
        }
        fits
    }

    pub fn reply(self, if_empty: &str, notes: &[String]) -> Reply {
        if self.text.is_empty() {
            return with_notes(if_empty.to_owned(), notes);
        }
        with_notes(self.text, notes)
    }
}
