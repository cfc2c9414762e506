//! `read_text_file`: a page of a text file or a PDF.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek},
};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    answer::{MAX_CHARS, with_notes},
    must_stop, pdf,
    text::{
        self,
        page::{self, End, Page, Position},
    },
};
use crate::{
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{
        Access,
        masking::{self, Masker},
        size,
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReadTextFile {
    /// Absolute, ~/…, or from the first shared folder, as in every tool
    path: String,
    /// Only the first N lines
    head: Option<u64>,
    /// Only the last N lines
    tail: Option<u64>,
    /// First line to read, from 1
    offset: Option<u64>,
    /// Number of lines
    limit: Option<u64>,
    /// To go on inside a very long line
    skip_bytes: Option<u64>,
}

impl Tool for ReadTextFile {
    const NAME: &'static str = "read_text_file";
    const TITLE: &'static str = "Read a text file";
    const DESCRIPTION: &'static str =
        "Read a text file or PDF of any size. A long one comes in pages; a note says how to go on.";
    const EFFECT: Effect = Effect::Reads;
    const MASKS_ITSELF: bool = true;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let part = self.part()?;
        match call
            .blocking(move |call| read(call, &self.path, part))
            .await?
        {
            Outcome::Text(reply) => Ok(reply),
            Outcome::Pdf(file, masker) => read_pdf(&call, file, masker, part).await,
        }
    }
}

#[derive(Clone, Copy)]
enum Part {
    From { start: Position, lines: u64 },
    Last(u64),
}

impl Part {
    /// `source` stands just past its BOM.
    fn read(
        self,
        source: impl BufRead + Seek,
        (encoding, bom): (&'static Encoding, usize),
        masker: &Masker,
        stop: &dyn Fn() -> bool,
    ) -> io::Result<Page> {
        match self {
            Self::Last(lines) => page::tail(source, (encoding, bom), masker, lines, MAX_CHARS),
            Self::From { start, lines } if encoding == UTF_8 => {
                page::forward_masked(source, masker, start, lines, MAX_CHARS, stop)
            }
            Self::From { start, lines } => {
                let decoded = DecodeReaderBytesBuilder::new()
                    .encoding(Some(encoding))
                    .bom_sniffing(false)
                    .build(source);
                let decoded = BufReader::new(decoded);
                page::forward_masked(decoded, masker, start, lines, MAX_CHARS, stop)
            }
        }
    }
}

enum Outcome {
    Text(Reply),
    Pdf(File, Masker),
}

impl ReadTextFile {
    fn part(&self) -> Result<Part, ToolError> {
        // Some models fill in every parameter, with 0 for those that they don't mean.
        let [head, tail, limit, skip] =
            [self.head, self.tail, self.limit, self.skip_bytes].map(|n| n.filter(|n| *n > 0));
        let start = Position {
            line: self.offset.unwrap_or(1).max(1),
            byte: skip.unwrap_or(0),
        };
        match tail {
            Some(_) if head.is_some() || start != (Position { line: 1, byte: 0 }) => {
                Err(ToolError::Failed(
                    "`tail` can't go with `head`, `offset` or `skipBytes`. Make two calls."
                        .to_owned(),
                ))
            }
            Some(lines) => Ok(Part::Last(lines.min(limit.unwrap_or(lines)))),
            None => Ok(Part::From {
                start,
                lines: head.into_iter().chain(limit).min().unwrap_or(u64::MAX),
            }),
        }
    }
}

fn read(call: &Call, path: &str, part: Part) -> Result<Outcome, ToolError> {
    let layout = call.workspace.layout();
    let target = layout.resolve(path, None, Access::Read)?;
    let (file, metadata) = layout.open(&target)?;
    let masker = call.masker(target.real().parent());
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::TimedOut => ToolError::Failed(
            "The time ran out on the way to that line. Use `tail` or search_content.".to_owned(),
        ),
        _ => layout.failure(&target, error).into(),
    };
    let mut source = BufReader::with_capacity(
        metadata.len().clamp(text::HEAD as u64, 128 << 10) as usize,
        file,
    );
    let head = source.fill_buf().map_err(failed)?;
    if text::is_pdf(head) {
        source.rewind().map_err(failed)?;
        return Ok(Outcome::Pdf(source.into_inner(), masker));
    }
    if text::is_binary(head) {
        let next = match image::guess_format(head) {
            Ok(_) => "It is an image; use read_image.",
            Err(_) => {
                "Only UTF-8, UTF-16 with a BOM and PDF can be read; get_file_info gives its hash."
            }
        };
        let (path, size) = (layout.shown(target.real()), size(metadata.len()));
        return Err(ToolError::Failed(format!(
            "`{path}` is a binary file of {size}, not text. {next}"
        )));
    }
    let (encoding, bom) = text::encoding_of(head);
    source.consume(bom);
    let page = part.read(source, (encoding, bom), &masker, &|| must_stop(call));
    let name = encoding.name();
    let note =
        (encoding != UTF_8).then(|| format!("Decoded from {name}; edits keep that encoding."));
    Ok(Outcome::Text(reply(page.map_err(failed)?, note)))
}

async fn read_pdf(call: &Call, file: File, masker: Masker, part: Part) -> Result<Reply, ToolError> {
    let enough = |lines_so_far: u64, bytes_from_start: u64| match part {
        Part::From { start, lines } => {
            lines_so_far >= start.line.saturating_add(lines)
                || bytes_from_start > start.byte.saturating_add(MAX_CHARS as u64 * 4)
        }
        Part::Last(_) => false,
    };
    let first_line = match part {
        Part::From { start, .. } => start.line,
        Part::Last(_) => 1,
    };
    let pdf::Extracted { text, trouble } = pdf::text(call, file, first_line, enough).await?;
    call.blocking(move |_| {
        let page = part.read(io::Cursor::new(text), (UTF_8, 0), &masker, &|| false);
        let page = page.map_err(|_| ToolError::crashed())?;
        Ok(reply(page, trouble.map(str::to_owned)))
    })
    .await
}

fn reply(page: Page, note: Option<String>) -> Reply {
    let mut notes = Vec::from_iter(note);
    if masking::holds_mask(&page.text) {
        notes.push("Secrets are masked. Keep each mask as it is when you change this file, and its secret stays.".to_owned());
    }
    if page.is_lossy {
        notes.push("Some bytes are not UTF-8 and show as \u{fffd}. edit_file keeps them, but can't match them.".to_owned());
    }
    notes.extend(match page.end {
        End::Whole if page.text.is_empty() => Some("The file is empty.".to_owned()),
        End::Whole => None,
        End::Beyond(0) => Some("The file is empty.".to_owned()),
        End::Beyond(lines) => Some(format!("Nothing is there: the last line is line {lines}.")),
        End::Cut(Position { line, byte: 0 }) => Some(format!(
            "Cut after line {}. Go on with offset={line}.",
            line - 1
        )),
        End::Cut(Position { line, byte }) => Some(format!(
            "Cut inside line {line}. Go on with offset={line}, skipBytes={byte}."
        )),
        End::CutAtStart => Some(
            "Cut: only the end of those lines fits. Read the rest with `offset` and `limit`."
                .to_owned(),
        ),
    });
    with_notes(page.text, &notes)
}
