//! Finds the matching lines of one file.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufReader, Read, Seek},
};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::Omission;
use crate::{
    tools::{MAX_RESULT_CHARS, ToolError, files::text},
    workspace::masking::Masker,
};

/// Most files fit, and are then searched after a single read.
const FIRST_READ: usize = 128 << 10;
const USUAL_LONGEST_LINE: usize = 1 << 20;
const MAX_LINE: usize = 16 << 20;
const SHOWN_OF_A_LINE: usize = 400;

/// Held to search a file with longer lines than usual, or every thread could hold that much memory.
static LONG_LINES: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[derive(Clone)]
pub struct Pattern {
    matcher: RegexMatcher,
    context: usize,
    /// Whether bytes in an unknown encoding could hide a match.
    needs_decoding: bool,
    masker: Masker,
    /// It may match a mask, so a file is masked even if nothing in it matches.
    seeks_masks: bool,
}

impl Pattern {
    pub fn new(
        query: &str,
        literal: bool,
        case_sensitive: bool,
        context: usize,
        masker: Masker,
    ) -> Result<Self, ToolError> {
        if query.is_empty() || query.len() > 10_000 {
            return Err(ToolError::Failed(
                "`query` must be 1 to 10,000 bytes.".to_owned(),
            ));
        }
        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(literal)
            .case_insensitive(!case_sensitive)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(10 << 20)
            .dfa_size_limit(4 << 20)
            .build(query);
        let matcher = matcher.map_err(|error| {
            let error = error.to_string();
            let fault = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            ToolError::Failed(format!(
                "`query` can't be used: {fault}. It is a Rust regex that matches within one line; set `literal` to search for plain text."
            ))
        })?;
        let needs_decoding = !query.is_ascii() || (!literal && query.contains('.'));
        Ok(Self {
            matcher,
            context,
            needs_decoding,
            masker,
            seeks_masks: query.contains("masked"),
        })
    }
}

pub struct Hit {
    pub line: u64,
    /// If not, it is context.
    pub is_match: bool,
    pub text: String,
}

#[derive(Default)]
pub struct Hits {
    pub lines: Vec<Hit>,
    pub matches: usize,
    pub chars: usize,
    pub omission: Option<Omission>,
}

impl Hits {
    fn empty(omission: Option<Omission>) -> Self {
        Self {
            omission,
            ..Self::default()
        }
    }
}

pub struct Grep {
    pattern: Pattern,
    searcher: Searcher,
    buffer: Box<[u8]>,
}

fn searcher(context: usize, longest_line: usize) -> Searcher {
    SearcherBuilder::new()
        .line_terminator(LineTerminator::byte(b'\n'))
        .before_context(context)
        .after_context(context)
        .heap_limit(Some(longest_line))
        .build()
}

impl Grep {
    pub fn new(pattern: &Pattern) -> Self {
        Self {
            pattern: pattern.clone(),
            searcher: searcher(pattern.context, USUAL_LONGEST_LINE),
            buffer: vec![0; FIRST_READ].into(),
        }
    }

    /// `reads_in_full` says that a short read is the end of the file, which saves a second one.
    pub fn search(
        &mut self,
        mut file: &File,
        reads_in_full: bool,
        most: usize,
        must_stop: &dyn Fn() -> bool,
    ) -> Hits {
        let Ok(length) = file.read(&mut self.buffer) else {
            return Hits::empty(Some(Omission::Unreadable));
        };
        let head = &self.buffer[..length];
        if text::is_binary(head) {
            return Hits::empty(Some(Omission::Binary));
        }
        let (matcher, masker) = (&self.pattern.matcher, &self.pattern.masker);
        let is_legacy = self.pattern.needs_decoding && text::Format::of_head(head).is_legacy;
        let collector = || Collector {
            matcher,
            hits: Hits::empty(is_legacy.then_some(Omission::NotUtf8)),
            most,
        };
        let rest = Stoppable { file, must_stop };
        let mut search_masked = |searcher: &mut Searcher, sink: &mut Collector| {
            file.rewind()?;
            let decoded = DecodeReaderBytesBuilder::new()
                .utf8_passthru(true)
                .strip_bom(true)
                .build(Stoppable { file, must_stop });
            let masked = masker.reader(BufReader::with_capacity(FIRST_READ, decoded));
            searcher.search_reader(matcher, masked, sink)
        };

        // Most files have no match, and are not masked. Only matches in the masked text count, or a
        // query could test a secret letter by letter.
        let mut sink = collector();
        let is_whole = reads_in_full && length < FIRST_READ && text::encoding_of(head).0 == UTF_8;
        let mut searched = if is_whole {
            self.searcher.search_slice(matcher, head, &mut sink)
        } else {
            sink.most = 1;
            self.searcher
                .search_reader(matcher, head.chain(rest), &mut sink)
        };
        if !sink.hits.lines.is_empty() || self.pattern.seeks_masks {
            if !is_whole {
                sink = collector();
                searched = search_masked(&mut self.searcher, &mut sink);
            } else if let Cow::Owned(masked) = masker.mask(head) {
                sink = collector();
                searched = self.searcher.search_slice(matcher, &masked, &mut sink);
            }
        }
        if searched
            .as_ref()
            .is_err_and(|error| error.raw_os_error().is_none())
        {
            let _alone = LONG_LINES.lock();
            sink = collector();
            searched = search_masked(&mut searcher(self.pattern.context, MAX_LINE), &mut sink);
        }
        if let Err(error) = searched {
            sink.hits.omission = Some(if error.raw_os_error().is_some() {
                Omission::Unreadable
            } else {
                Omission::LongLine
            });
        }
        sink.hits
    }
}

struct Stoppable<'a> {
    file: &'a File,
    must_stop: &'a dyn Fn() -> bool,
}

impl Read for Stoppable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if (self.must_stop)() {
            Ok(0)
        } else {
            self.file.read(buffer)
        }
    }
}

struct Collector<'a> {
    matcher: &'a RegexMatcher,
    hits: Hits,
    most: usize,
}

impl Collector<'_> {
    fn add(&mut self, line: Option<u64>, bytes: &[u8], is_match: bool) -> io::Result<bool> {
        let bytes = text::without_ending(bytes);
        let found = (is_match && bytes.len() > SHOWN_OF_A_LINE)
            .then(|| self.matcher.find(bytes).ok().flatten());
        let text = text::excerpt(
            bytes,
            found.flatten().map_or(0, |found| found.start()),
            SHOWN_OF_A_LINE,
        );
        self.hits.matches += usize::from(is_match);
        self.hits.chars += text.chars().count() + 1;
        self.hits.lines.push(Hit {
            line: line.unwrap_or_default(),
            is_match,
            text,
        });
        Ok(self.hits.matches < self.most && self.hits.chars <= MAX_RESULT_CHARS)
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.add(found.line_number(), found.bytes(), true)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext) -> io::Result<bool> {
        self.add(around.line_number(), around.bytes(), false)
    }
}
