//! Finds the matching lines of one file.

use std::{
    borrow::Cow,
    io::{self, BufReader, Read, Seek},
};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::Omission;
use crate::{
    documents,
    tools::{
        MAX_RESULT_CHARS, ToolError,
        files::text::{self, Format, Named},
    },
    workspace::masking::Masker,
};

/// Most files fit, and are then searched after a single read.
const FIRST_READ: usize = 128 << 10;
const USUAL_LONGEST_LINE: usize = 1 << 20;
const MAX_LINE: usize = 16 << 20;
const SHOWN_OF_A_LINE: usize = 400;

/// Held to search a file with longer lines than usual, or every thread could hold that much memory.
static LONG_LINES: parking_lot::Mutex<()> = parking_lot::Mutex::new(());

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    #[default]
    Lines,
    Files,
    Count,
}

#[derive(Clone)]
pub struct Pattern {
    pub output: Output,
    pub named: Named,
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
        // Text from a Mac may keep accents apart from their letters. In a class or before a
        // quantifier, taking a letter apart would change what the pattern means.
        let mut spellings = vec![query.to_owned()];
        if literal || !query.contains(['[', '?', '*', '+', '{']) {
            let forms: [String; 2] = [query.nfc().collect(), query.nfd().collect()];
            spellings.extend(forms.into_iter().filter(|form| form != query));
        }
        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(literal)
            .case_insensitive(!case_sensitive)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .size_limit(10 << 20)
            .dfa_size_limit(4 << 20)
            .build_many(&spellings);
        let matcher = matcher.map_err(|error| {
            let error = error.to_string();
            let fault = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            ToolError::Failed(format!(
                "`query` can't be used: {fault}. It is a Rust regex that matches within one line; set `literal` to search for plain text."
            ))
        })?;
        let needs_decoding = !query.is_ascii() || (!literal && query.contains('.'));
        Ok(Self {
            output: Output::Lines,
            named: None,
            matcher,
            context,
            needs_decoding,
            masker,
            seeks_masks: query.contains("redacted"),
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
    pub fn empty(omission: Option<Omission>) -> Self {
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
        mut file: impl Read + Seek,
        reads_in_full: bool,
        most: usize,
        must_stop: &dyn Fn() -> bool,
    ) -> Hits {
        let Ok(length) = file.read(&mut self.buffer) else {
            return Hits::empty(Some(Omission::Unreadable));
        };
        let head = &self.buffer[..length];
        let Some(format) = Format::of_head(head, self.pattern.named) else {
            let kind = documents::Kind::of(head);
            return Hits::empty(Some(kind.map_or(Omission::Binary, |_| Omission::Document)));
        };
        let (matcher, masker) = (&self.pattern.matcher, &self.pattern.masker);
        let is_unknown = self.pattern.needs_decoding && format.is_unknown(head);
        let output = self.pattern.output;
        let collector = || Collector {
            matcher,
            hits: Hits::empty(is_unknown.then_some(Omission::NotUtf8)),
            most: match output {
                Output::Lines => most,
                Output::Files => 1,
                Output::Count => usize::MAX,
            },
            keeps_lines: output == Output::Lines,
        };
        let mut file = Stoppable { file, must_stop };
        let search_masked =
            |searcher: &mut Searcher, file: &mut Stoppable<_>, sink: &mut Collector| {
                file.rewind()?;
                let format = format.confirmed(&mut *file)?;
                let masked =
                    masker.reader(format.decoding(BufReader::with_capacity(FIRST_READ, file))?);
                searcher.search_reader(matcher, masked, sink)
            };

        // Most files have no match, and are not masked. Only matches in the masked text count, or a
        // query could test a secret letter by letter.
        let mut sink = collector();
        let is_plain = format.is_utf8() && !format.has_cr_lines;
        let is_whole = reads_in_full && length < FIRST_READ && is_plain;
        let mut searched = Ok(());
        if is_whole {
            searched = self.searcher.search_slice(matcher, head, &mut sink);
        } else if is_plain {
            sink.most = 1;
            searched = (self.searcher).search_reader(matcher, head.chain(&mut file), &mut sink);
        }
        if sink.hits.matches > 0 || self.pattern.seeks_masks || !is_plain {
            if !is_whole {
                sink = collector();
                searched = search_masked(&mut self.searcher, &mut file, &mut sink);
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
            searched = search_masked(
                &mut searcher(self.pattern.context, MAX_LINE),
                &mut file,
                &mut sink,
            );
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

struct Stoppable<'a, F> {
    file: F,
    must_stop: &'a dyn Fn() -> bool,
}

impl<F: Seek> Seek for Stoppable<'_, F> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl<F: Read> Read for Stoppable<'_, F> {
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
    keeps_lines: bool,
}

impl Collector<'_> {
    fn add(&mut self, line: Option<u64>, bytes: &[u8], is_match: bool) -> io::Result<bool> {
        self.hits.matches += usize::from(is_match);
        if !self.keeps_lines {
            return Ok(self.hits.matches < self.most);
        }
        let bytes = text::without_ending(bytes);
        let found = (is_match && bytes.len() > SHOWN_OF_A_LINE)
            .then(|| self.matcher.find(bytes).ok().flatten());
        let text = text::excerpt(
            bytes,
            found.flatten().map_or(0, |found| found.start()),
            SHOWN_OF_A_LINE,
        );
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
