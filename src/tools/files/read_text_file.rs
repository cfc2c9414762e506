//! `read_text_file`: a page of a text file or a document, or of each of several.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Seek},
};

use cap_std::fs::Metadata;
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    answer::{MAX_CHARS, with_notes},
    decoder::Extracted,
    must_stop,
    text::{
        self, Format, Named,
        page::{self, End, Page, Position},
    },
};
use crate::{
    documents::{Converter, Kind},
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{
        masking::{self, Masker},
        size,
    },
};

const MAX_PATHS: usize = 20;
/// For the heading and the notes of each of several files.
const MAX_FRAME_CHARS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadTextFile {
    /// Absolute, ~/…, or from the first shared folder, as in every tool
    path: Option<String>,
    /// Or up to 20 at once
    paths: Option<Vec<String>>,
    /// Only the first N lines
    head: Option<u64>,
    /// Only the last N lines
    tail: Option<u64>,
    /// First line to read, from 1
    offset: Option<u64>,
    /// Number of lines
    limit: Option<u64>,
    /// To continue inside a very long line
    skip_bytes: Option<u64>,
    /// If not UTF-8: windows-1252, gbk…
    encoding: Option<String>,
}

impl Tool for ReadTextFile {
    const NAME: &'static str = "read_text_file";
    const TITLE: &'static str = "Read a text file";
    const DESCRIPTION: &'static str = "Read text, PDF, Office or .gz files, or list a zip or tar. A long one comes in pages; a note says how to continue.";
    const EFFECT: Effect = Effect::Reads;
    const MASKS_ITSELF: bool = true;

    fn subject(&self) -> String {
        self.all_paths().join(", ")
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let request = Request {
            part: self.part()?,
            named: text::named(self.encoding.as_deref())?,
            max_chars: MAX_CHARS,
        };
        match &self.all_paths()[..] {
            [path] => {
                let read = request.read(&call, path).await?;
                Ok(with_notes(read.text, &read.notes))
            }
            paths if (1..=MAX_PATHS).contains(&paths.len()) => request.read_all(&call, paths).await,
            _ => Err(ToolError::Failed(format!(
                "Give `path`, or 1 to {MAX_PATHS} `paths`."
            ))),
        }
    }
}

impl ReadTextFile {
    fn all_paths(&self) -> Vec<&str> {
        let others = self.paths.iter().flatten();
        let others = others.filter(|other| !other.is_empty() && self.path.as_ref() != Some(other));
        self.path.iter().chain(others).map(String::as_str).collect()
    }

    fn part(&self) -> Result<Part, ToolError> {
        let start = Position {
            line: self.offset.unwrap_or(1).max(1),
            byte: self.skip_bytes.unwrap_or(0),
        };
        match self.tail {
            Some(_) if self.head.is_some() || start != (Position { line: 1, byte: 0 }) => {
                Err(ToolError::Failed(
                    "`tail` can't go with `head`, `offset` or `skipBytes`. Make two calls."
                        .to_owned(),
                ))
            }
            Some(lines) => Ok(Part::Last(lines.min(self.limit.unwrap_or(lines)))),
            None => Ok(Part::From {
                start,
                lines: self
                    .head
                    .into_iter()
                    .chain(self.limit)
                    .min()
                    .unwrap_or(u64::MAX),
            }),
        }
    }
}

#[derive(Clone, Copy)]
enum Part {
    From { start: Position, lines: u64 },
    Last(u64),
}

#[derive(Clone, Copy)]
struct Request {
    part: Part,
    named: Named,
    max_chars: usize,
}

struct Read {
    text: String,
    notes: Vec<String>,
    is_cut: bool,
}

/// A document that is open, and may be read.
struct Opened {
    file: (File, Metadata),
    kind: Kind,
    name: String,
    masker: Masker,
}

enum Outcome {
    Text(Read),
    Document(Box<Opened>),
}

impl Request {
    /// Each has an equal share of the result, and what the short ones leave goes to the long ones.
    async fn read_all(mut self, call: &Call, paths: &[&str]) -> Result<Reply, ToolError> {
        let room = MAX_CHARS - paths.len() * MAX_FRAME_CHARS;
        self.max_chars = room / paths.len();
        let mut reads = Vec::new();
        for path in paths {
            reads.push(self.read(call, path).await);
        }
        let whole = reads.iter().flatten().filter(|read| !read.is_cut);
        let taken: usize = whole.map(|read| read.text.chars().count()).sum();
        let cut = reads.iter().flatten().filter(|read| read.is_cut).count();
        self.max_chars = (room - taken) / cut.max(1);
        for (path, read) in paths.iter().zip(&mut reads) {
            if cut < paths.len() && !must_stop(call) && read.as_ref().is_ok_and(|read| read.is_cut)
            {
                *read = self.read(call, path).await;
            }
        }

        let has_failed = reads.iter().all(Result::is_err);
        let block = |(path, read): (&&str, Result<Read, ToolError>)| {
            let (mut text, notes) = match read {
                Ok(read) => (read.text, read.notes.join(" ")),
                Err(error) => (String::new(), error.to_string()),
            };
            if !notes.is_empty() {
                text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
                text += &format!("[{notes}]\n");
            }
            format!(
                "==> {} <==\n{text}",
                edgeward_common::text::printable(path, 300)
            )
        };
        let blocks: Vec<_> = paths.iter().zip(reads).map(block).collect();
        if has_failed {
            return Err(ToolError::Failed(blocks.concat()));
        }
        let blocks = blocks.into_iter().map(ContentBlock::text).collect();
        call.masked(Ok(Reply::blocks(blocks))).await
    }

    async fn read(self, call: &Call, path: &str) -> Result<Read, ToolError> {
        let path = path.to_owned();
        match call.blocking(move |call| self.open(call, &path)).await? {
            Outcome::Text(read) => Ok(read),
            Outcome::Document(opened) => self.read_document(call, *opened).await,
        }
    }

    fn open(self, call: &Call, path: &str) -> Result<Outcome, ToolError> {
        let layout = call.workspace.layout();
        let (target, (file, metadata)) = layout.open_named(path)?;
        let (masker, name) = (call.masker(target.real().parent()), || {
            layout.shown(target.real())
        });
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::TimedOut => ToolError::Failed(
                "The time ran out on the way to that line. Use `tail` or search_content."
                    .to_owned(),
            ),
            _ => layout.failure(&target, error).into(),
        };
        let capacity = metadata.len().clamp(text::HEAD as u64, 128 << 10) as usize;
        let mut source = BufReader::with_capacity(capacity, file);
        let head = source.fill_buf().map_err(failed)?;
        if let Some(format) = Format::of_head(head, self.named) {
            let read = self.page(source, format, &masker, &|| must_stop(call));
            return read.map(Outcome::Text).map_err(failed);
        }
        let Some(kind) = Kind::of(head) else {
            let next = if image::guess_format(head).is_ok() || Converter::is_needed_for(head) {
                "It is an image; use read_image."
            } else {
                "If it is UTF-16 without a BOM, set `encoding`. get_file_info gives its hash, and transfer_file sends it to the user."
            };
            let (name, size) = (name(), size(metadata.len()));
            return Err(ToolError::Failed(format!(
                "`{name}` is a binary file of {size}, not text. {next}"
            )));
        };
        source.rewind().map_err(failed)?;
        Ok(Outcome::Document(Box::new(Opened {
            file: (source.into_inner(), metadata),
            kind,
            name: name(),
            masker,
        })))
    }

    async fn read_document(self, call: &Call, opened: Opened) -> Result<Read, ToolError> {
        let Opened {
            file,
            kind,
            name,
            masker,
        } = opened;
        let (mut reached_start, mut has_enough) = (None, false);
        let enough = |so_far: &Extracted| {
            if let Part::From { start, lines } = self.part
                && so_far.lines + 1 >= start.line
            {
                let from_start =
                    so_far.text.len() - *reached_start.get_or_insert(so_far.text.len());
                has_enough = so_far.lines >= start.line.saturating_add(lines)
                    || from_start as u64 > start.byte.saturating_add(self.max_chars as u64 * 5);
            }
            has_enough
        };
        let extracted = call.state.files.decoder.text(call, file, enough).await;
        call.blocking(move |_| {
            let extracted = extracted.borrow();
            let is_late = !extracted.has_ended && !has_enough;
            let late = is_late.then_some("the time ran out. The work continues, so call again.");
            let (trouble, mut text) = (extracted.trouble.as_deref().or(late), &extracted.text[..]);
            if trouble.is_some() {
                // Half a secret would not be masked.
                text = &text[..memchr::memrchr(b'\n', text).map_or(text.len(), |at| at + 1)];
            }
            if let Some(why) = trouble.filter(|_| text.is_empty()) {
                return Err(ToolError::Failed(format!("`{name}` can't be read: {why}")));
            }
            let format = match kind {
                Kind::Gzip => Format::of_head(text, self.named),
                _ => Some(Format::PLAIN),
            };
            let format = format.ok_or_else(|| {
                ToolError::Failed(format!("`{name}` unpacks to a binary file, not text."))
            })?;
            let read = self.page(Cursor::new(text), format, &masker, &|| false);
            let mut read = read.map_err(|_| ToolError::crashed())?;
            (read.notes).extend(trouble.map(|why| format!("Its end can't be read: {why}")));
            Ok(read)
        })
        .await
    }

    fn page(
        self,
        mut source: impl BufRead + Seek,
        format: Format,
        masker: &Masker,
        stop: &dyn Fn() -> bool,
    ) -> io::Result<Read> {
        let format = format.confirmed(&mut source)?;
        let page = match self.part {
            Part::Last(lines) => page::tail(source, format, masker, lines, self.max_chars),
            Part::From { start, lines } => {
                let text = format.decoding(source)?;
                page::forward_masked(text, masker, start, lines, self.max_chars, stop)
            }
        }?;
        Ok(Read {
            notes: notes(&page, format),
            is_cut: matches!(page.end, End::Cut(_) | End::CutAtStart),
            text: if format.has_cr_lines {
                page.text.replace('\n', "\r")
            } else {
                page.text
            },
        })
    }
}

fn notes(page: &Page, format: Format) -> Vec<String> {
    let (mut notes, name) = (Vec::new(), format.name());
    if !format.is_utf8() {
        notes.push(match (page.text.contains('\u{fffd}'), format.bom) {
            (true, 0) => format!("Some bytes are not {name} and show as \u{fffd}, so that may be the wrong `encoding`."),
            (_, 0) => format!("Decoded from {name}; give the same `encoding` to search or edit it."),
            _ => format!("Decoded from {name}; edits keep that encoding."),
        });
    }
    if masking::holds_mask(&page.text) {
        notes.push("Secrets are redacted. Keep each redaction marker as it is when you change this file, and its secret stays.".to_owned());
    }
    if page.is_lossy {
        notes.push("Some bytes are not UTF-8 and show as \u{fffd}. Set `encoding`, such as windows-1252, gbk or shift_jis, to read, search and edit them.".to_owned());
    }
    notes.extend(match page.end {
        End::Whole if page.text.is_empty() => Some("The file is empty.".to_owned()),
        End::Whole => None,
        End::Beyond(0) => Some("The file is empty.".to_owned()),
        End::Beyond(lines) => Some(format!("Nothing is there: the last line is line {lines}.")),
        End::Cut(Position { line, byte: 0 }) => Some(format!(
            "Cut after line {}. Continue with offset={line}.",
            line - 1
        )),
        End::Cut(Position { line, byte }) => Some(format!(
            "Cut inside line {line}. Continue with offset={line}, skipBytes={byte}."
        )),
        End::CutAtStart => Some(
            "Cut: only the end of those lines fits. Read the rest with `offset` and `limit`."
                .to_owned(),
        ),
    });
    notes
}
