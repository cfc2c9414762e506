//! `search_content`: matching lines, in the order of their paths.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Cursor, Seek},
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use cap_std::fs::{Dir, Metadata};
use parking_lot::RwLock;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::runtime::Handle;

use super::{
    answer::Lines,
    search::{
        self, Filter, Folder, Grep, Hits, Omission, Output, Pattern, Visitor, Walk, lowered_folder,
    },
    text,
};
use crate::{
    documents,
    platform::fs::{self, Kind},
    tools::{Call, Effect, MAX_RESULT_CHARS, Reply, Tool, ToolError},
    workspace::{Access, Layout},
};

const MAX_CONTEXT: usize = 50;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchContent {
    /// Regex, matched within a line, in any case
    query: String,
    /// Folder or file; default: all shared
    path: Option<String>,
    /// Only such files: *.rs, src/**/*.{ts,tsx}; ! excludes
    glob: Option<String>,
    /// Matching lines; default 100, at most 2000
    limit: Option<usize>,
    /// Lines around each match
    context: Option<usize>,
    /// query is plain text
    literal: Option<bool>,
    case_sensitive: Option<bool>,
    /// Also gitignored, build and dependency paths
    include_ignored: Option<bool>,
    output: Option<Output>,
    encoding: Option<String>,
}

impl Tool for SearchContent {
    const NAME: &'static str = "search_content";
    const TITLE: &'static str = "Search inside files";
    const DESCRIPTION: &'static str = "Search the text of files, like grep -rn. Gives path:line:text. PDF and Office files only if path or glob names them.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        search::subject(&self.query, self.path.as_deref())
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        search::in_turn(&call, move |call| self.search(call)).await
    }
}

impl SearchContent {
    fn search(self, call: &Call) -> Result<Reply, ToolError> {
        let context = self.context.unwrap_or(0);
        if context > MAX_CONTEXT {
            return Err(ToolError::Refused(format!(
                "`context` is at most {MAX_CONTEXT}. Use read_text_file to see more."
            )));
        }
        let layout = call.workspace.layout();
        let target = self
            .path
            .as_deref()
            .map(|path| layout.resolve(path, None, Access::Read))
            .transpose();
        let near = target.iter().flatten().next().map(|target| target.real());
        let mut pattern = Pattern::new(
            &self.query,
            self.literal == Some(true),
            self.case_sensitive == Some(true),
            context,
            call.masker(near.or(layout.roots().next().map(|root| &*root.real))),
        )?;
        pattern.output = self.output.unwrap_or_default();
        pattern.named = text::named(self.encoding.as_deref())?;
        let documents = Documents {
            call,
            runtime: Handle::current(),
            pattern: &pattern,
        };
        let mut if_empty = if self.literal != Some(true)
            && self.query.contains(['(', '[', '$', '?', '+', '\\'])
        {
            "No line matches. `query` was taken as a Rust regex; set `literal` to search for plain text."
        } else {
            "No line matches."
        };
        let limit = search::result_limit(self.limit);
        let mut walk = Walk::new(call, &layout, self.include_ignored == Some(true));

        let files = match target? {
            Some(target) if layout.kind(&target)? != Kind::Folder => {
                let ((file, _), real) = (layout.open(&target)?, target.real());
                let mut hits =
                    Grep::new(&pattern).search(&file, false, limit + 1, &|| walk.must_stop());
                if hits.omission == Some(Omission::Document) {
                    hits = documents.search(&walk, &file, limit + 1);
                }
                if let Some(omission) = hits.omission
                    && let Some((folder, name)) = real.parent().zip(real.file_name())
                {
                    walk.left_out.add(omission, folder, name);
                }
                vec![(real.to_owned(), hits)]
            }
            _ => {
                walk = walk.starting_at(self.path.as_deref())?;
                let filter = self.glob.as_deref().map(|glob| Filter::new(glob, &walk));
                let search = Search {
                    walk: &walk,
                    pattern: &pattern,
                    documents,
                    filter: filter.transpose()?,
                    has_passed_a_file: AtomicBool::new(false),
                    limit,
                    found: RwLock::default(),
                };
                walk.run(&search);
                if search.filter.is_some() && !search.has_passed_a_file.into_inner() {
                    if_empty = "No file was searched: `glob` let none through. Write it like `*.rs,*.md`. One with a `/` is matched from the searched folder; start it with `**/` for any depth.";
                }
                search.found.into_inner().files.into_values().collect()
            }
        };

        let ((lines, cut_after), unit) = match pattern.output {
            Output::Lines => (render(&layout, &files, limit, context), "lines"),
            output => (render_files(&layout, &files, limit, output), "files"),
        };
        let cut = cut_after.map(|shown| {
            let more = search::how_to_see_more(shown, limit);
            format!("Cut: stopped at {shown} matching {unit}, and there is more. {more}")
        });
        Ok(lines.reply(if_empty, &walk.notes(cut)))
    }
}

/// Searches the text that `read_text_file` gives, so that the line numbers are the same.
struct Documents<'a> {
    call: &'a Call,
    runtime: Handle,
    pattern: &'a Pattern,
}

impl Documents<'_> {
    fn search(&self, walk: &Walk, file: &File, most: usize) -> Hits {
        let reopen = || {
            let mut file = file.try_clone()?;
            let (mut head, metadata) = ([0; 4], Metadata::from_file(&file)?);
            file.rewind()?;
            fs::peek(&file, &mut head)?;
            io::Result::Ok((documents::Kind::of(&head), (file, metadata)))
        };
        let Ok((kind, file)) = reopen() else {
            return Hits::empty(Some(Omission::Unreadable));
        };
        let decoder = &self.call.state.files.decoder;
        let extracted = self
            .runtime
            .block_on(decoder.text(self.call, file, |_| false));
        let extracted = extracted.borrow();
        if walk.must_stop() {
            return Hits::default();
        }
        let mut pattern = self.pattern.clone();
        pattern.named = pattern
            .named
            .filter(|_| kind == Some(documents::Kind::Gzip));
        let text = Cursor::new(&extracted.text);
        let mut hits = Grep::new(&pattern).search(text, true, most, &|| walk.must_stop());
        match hits.omission {
            _ if extracted.trouble.is_some() => hits.omission = Some(Omission::PartOfDocument),
            Some(Omission::Document) => hits.omission = Some(Omission::Binary),
            _ => {}
        }
        hits
    }
}

/// Also gives the number of files shown, if that was not all.
fn render_files(
    layout: &Layout,
    files: &[(PathBuf, Hits)],
    limit: usize,
    output: Output,
) -> (Lines, Option<usize>) {
    let mut lines = Lines::default();
    for (shown, (path, hits)) in files
        .iter()
        .filter(|(_, hits)| hits.matches > 0)
        .enumerate()
    {
        let mut line = layout.shown(path);
        line.extend((output == Output::Count).then(|| format!(":{}", hits.matches)));
        if shown == limit || !lines.push(&line) {
            return (lines, Some(shown));
        }
    }
    (lines, None)
}

/// Also gives the number of matches shown, if that was not all.
fn render(
    layout: &Layout,
    files: &[(PathBuf, Hits)],
    limit: usize,
    context: usize,
) -> (Lines, Option<usize>) {
    let (mut lines, mut shown) = (Lines::default(), 0);
    for (path, hits) in files {
        let path = layout.shown(path);
        let (mut last_line, mut last_match) = (None, None);
        for hit in &hits.lines {
            let trails_a_match =
                !hit.is_match && last_match.is_some_and(|line| hit.line <= line + context as u64);
            let gap = if context > 0 && shown > 0 && last_line != Some(hit.line - 1) {
                "--\n"
            } else {
                ""
            };
            let mark = if hit.is_match { ':' } else { '-' };
            if (shown == limit && !trails_a_match)
                || !lines.push(&format!("{gap}{path}{mark}{}{mark}{}", hit.line, hit.text))
            {
                return (lines, Some(shown));
            }
            last_line = Some(hit.line);
            if hit.is_match {
                (shown, last_match) = (shown + 1, last_line);
            }
        }
    }
    (lines, None)
}

struct Search<'a> {
    walk: &'a Walk<'a>,
    pattern: &'a Pattern,
    documents: Documents<'a>,
    filter: Option<Filter>,
    has_passed_a_file: AtomicBool,
    limit: usize,
    found: RwLock<Found>,
}

/// The first files with matches, by searched folder, folder and entry. Threads finish in any order,
/// so a later file is dropped once those before it fill the answer.
#[derive(Default)]
struct Found {
    files: BTreeMap<(usize, PathBuf, usize), (PathBuf, Hits)>,
    results: usize,
    chars: usize,
}

/// What a file counts for against `limit`: its lines if they are shown, and else itself.
fn results(hits: &Hits) -> usize {
    hits.matches.min(hits.lines.len().max(1))
}

impl Found {
    fn is_full(&self, limit: usize, without: &Hits) -> bool {
        self.results - results(without) > limit || self.chars - without.chars > MAX_RESULT_CHARS
    }

    fn add(&mut self, folder: &Folder, index: usize, path: PathBuf, hits: Hits, limit: usize) {
        self.results += results(&hits);
        self.chars += hits.chars;
        self.files
            .insert((folder.start, folder.path.clone(), index), (path, hits));
        while self
            .files
            .last_key_value()
            .is_some_and(|(_, (_, last))| self.is_full(limit, last))
            && let Some((_, (_, last))) = self.files.pop_last()
        {
            self.results -= results(&last);
            self.chars -= last.chars;
        }
    }
}

impl Visitor for Search<'_> {
    type Worker = (Grep, Option<Filter>);
    const BATCH: usize = 64;

    fn worker(&self) -> Self::Worker {
        (Grep::new(self.pattern), self.filter.clone())
    }

    fn wants(&self, start: usize, folder: &Path, entry: usize) -> bool {
        let found = self.found.read();
        !found.is_full(self.limit, &Hits::default())
            || found
                .files
                .last_key_value()
                .is_some_and(|(last, _)| (start, folder, entry) < (last.0, &last.1, last.2))
    }

    fn visit(&self, (grep, filter): &mut Self::Worker, folder: &Folder, entries: Range<usize>) {
        let relative = filter
            .as_ref()
            .map(|filter| (filter, lowered_folder(self.walk.relative(folder))));
        let mut dir = None;
        for index in entries {
            let (name, kind) = (folder.listing.name(index), folder.listing.kind(index));
            if matches!(kind, Kind::Folder | Kind::Special)
                || relative
                    .as_ref()
                    .is_some_and(|(filter, relative)| !filter.passes(relative, name))
                || !self.walk.admits(folder, index)
            {
                continue;
            }
            // A whole batch can take longer than the time that is left to answer in.
            if self.walk.must_stop() {
                return;
            }
            if dir.is_none() {
                self.has_passed_a_file.store(true, Ordering::Relaxed);
            }
            let omission = match dir.get_or_insert_with(|| fs::open_dir(&folder.path)) {
                _ if kind == Kind::Link => Some(Omission::Link),
                Ok(dir) => self
                    .search_file(grep, dir, folder, index)
                    .unwrap_or_else(|error| unreadable(&error)),
                Err(error) => unreadable(error),
            };
            if let Some(omission) = omission {
                self.walk.leave_out(omission, folder, index);
            }
        }
    }
}

/// What has vanished since it was listed is not left out.
fn unreadable(error: &io::Error) -> Option<Omission> {
    (error.kind() != io::ErrorKind::NotFound).then_some(Omission::Unreadable)
}

impl Search<'_> {
    fn search_file(
        &self,
        grep: &mut Grep,
        dir: &Dir,
        folder: &Folder,
        index: usize,
    ) -> io::Result<Option<Omission>> {
        let name = folder.listing.name(index);
        let file = fs::open_file_in(dir, name)?;
        let mut hits = grep.search(
            &file,
            folder.listing.dependable_on.is_some(),
            self.limit + 1,
            &|| self.walk.must_stop(),
        );
        if hits.omission == Some(Omission::Document)
            && (self.filter.as_ref()).is_some_and(|filter| filter.names_type_of(name))
        {
            hits = self.documents.search(self.walk, &file, self.limit + 1);
        }
        let omission = hits.omission;
        if hits.matches > 0 {
            let path = folder.path.join(name);
            // A key that only its content gives away is not even counted: that would tell that it matched.
            let (layout, metadata) = (self.walk.layout, Metadata::from_file(&file)?);
            let permitted = layout.permits_content(&path, &file, &metadata, Access::Read);
            if permitted.is_ok() {
                self.found
                    .write()
                    .add(folder, index, path, hits, self.limit);
            }
        }
        Ok(omission)
    }
}
