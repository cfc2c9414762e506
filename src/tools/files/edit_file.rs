//! `edit_file`: exact replacements in one file or several, all or none.

use std::{borrow::Cow, io::Cursor};

use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::{
    changing::{self, Existing, MAX_EDITED_BYTES, Report, asking, mixed_encodings, not_valid},
    must_stop,
    text::{
        self, Document, Format, diff,
        edit::{self, Miss},
        endings::with_lf,
        excerpt, nearest,
    },
};
use crate::{
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{
        Access, Layout, Target,
        journal::{Digest, Writer},
    },
};

const MAX_EDITS: usize = 1000;
/// They are all open, and in memory, until the last is worked out.
const MAX_FILES: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EditFile {
    path: Option<String>,
    /// Applied in order; all or none
    edits: Vec<Edit>,
    /// Refuse unless the file has this hash
    expected_sha256: Option<String>,
    /// Only show the diff
    dry_run: Option<bool>,
    encoding: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Edit {
    /// To edit several files
    path: Option<String>,
    /// Exact text; must occur once, unless replaceAll
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

/// With its place among all edits of the call.
type Numbered<'a> = (usize, &'a Edit);

impl Tool for EditFile {
    const NAME: &'static str = "edit_file";
    const TITLE: &'static str = "Edit a file";
    const DESCRIPTION: &'static str = "Replace exact text in files, keeping their encoding and line endings. Gives a diff. Can be undone.";
    const EFFECT: Effect = Effect::Destroys;

    fn subject(&self) -> String {
        let mut paths: Vec<_> = self
            .edits
            .iter()
            .filter_map(|edit| self.path_of(edit))
            .collect();
        paths.dedup();
        paths.join(", ")
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        if self.edits.is_empty() || self.edits.len() > MAX_EDITS {
            return Err(ToolError::Failed(format!(
                "`edits` must hold 1 to {MAX_EDITS} edits, each with `oldText` and `newText`."
            )));
        }
        changing::with_journal_lock(call, move |call, layout, writer| {
            self.edit(call, layout, writer)
        })
        .await
    }
}

impl EditFile {
    fn path_of<'a>(&'a self, edit: &'a Edit) -> Option<&'a str> {
        let own = edit.path.as_deref().filter(|path| !path.is_empty());
        own.or(self.path.as_deref())
    }

    /// Each file once, however it is spelt.
    fn by_file(&self, layout: &Layout) -> Result<Vec<(Target, Vec<Numbered<'_>>)>, ToolError> {
        let mut files: Vec<(Target, Vec<_>)> = Vec::new();
        for (index, edit) in self.edits.iter().enumerate() {
            let path = self.path_of(edit).ok_or_else(|| {
                ToolError::Failed("Give `path`, for the call or in each edit.".to_owned())
            })?;
            let target = layout.resolve(path, None, Access::Write)?;
            match files.iter_mut().find(|(known, _)| *known == target) {
                Some((_, edits)) => edits.push((index, edit)),
                None => files.push((target, vec![(index, edit)])),
            }
        }
        Ok(files)
    }

    fn edit(&self, call: &Call, layout: &Layout, writer: &mut Writer) -> Result<Reply, ToolError> {
        let files = self.by_file(layout)?;
        if let [(target, edits)] = &files[..] {
            let existing = Existing::open(call, layout, target)?;
            existing.expect(self.expected_sha256.as_deref())?;
            let (old, new, report) = self.work_out(call, &existing, edits)?;
            return existing.rewrite(writer, Some(&old), &new, report);
        }
        if self.expected_sha256.is_some() {
            return Err(ToolError::Failed(
                "`expectedSha256` fits one file only. Leave it out, or edit that file alone."
                    .to_owned(),
            ));
        }
        let (mut changed, mut bytes) = (Vec::new(), 0);
        for (target, edits) in &files {
            let existing = Existing::open(call, layout, target)?;
            let (old, new, report) = (self.work_out(call, &existing, edits))
                .map_err(|error| ToolError::Failed(format!("No file was changed. {error}")))?;
            bytes += new.len();
            if files.len() > MAX_FILES || bytes > MAX_EDITED_BYTES {
                return Err(ToolError::Refused(format!(
                    "One call edits at most {MAX_FILES} files, of 32 MiB together. Nothing was changed."
                )));
            }
            changed.extend((old != new).then_some((existing, new, report)));
        }
        if changed.is_empty() {
            return Ok(Reply::text(
                "They already have this content; nothing was changed.",
            ));
        }
        self.rewrite_together(call, layout, writer, &changed)
    }

    fn rewrite_together(
        &self,
        call: &Call,
        layout: &Layout,
        writer: &mut Writer,
        files: &[(Existing, Vec<u8>, Report)],
    ) -> Result<Reply, ToolError> {
        let is_dry_run = self.dry_run == Some(true);
        if !is_dry_run {
            let names = files.iter().map(|(existing, ..)| existing.name());
            let words = std::iter::once("write".to_owned()).chain(names).collect();
            asking::require(call, layout, words, |review| {
                files.iter().try_for_each(|(existing, new, _)| {
                    review.write(existing.original().target.real(), |_| Ok(new.clone()))
                })
            })?;
        }
        let diffs = files.iter().map(|(existing, _, report)| {
            let remark = report.remark.iter().map(|remark| format!("[{remark}]\n"));
            format!(
                "==> {} <==\n{}{}",
                existing.name(),
                remark.collect::<String>(),
                report.diff
            )
        });
        let report = Report {
            diff: diffs.collect(),
            remark: None,
            is_dry_run,
            omits_diff: false,
        };
        report.after(layout, None, |_| {
            writer.together(|writer| {
                files.iter().try_for_each(|(existing, new, report)| {
                    let (old, digest) = (existing.original(), Digest::of_bytes(new));
                    (writer.rewrite(&old, Cursor::new(new), &digest, None, &report.diff)).map(drop)
                })
            })
        })
    }

    /// Gives one file's old bytes and its new.
    fn work_out(
        &self,
        call: &Call,
        existing: &Existing,
        edits: &[Numbered],
    ) -> Result<(Vec<u8>, Vec<u8>, Report), ToolError> {
        let (name, old) = (existing.name(), existing.whole()?);
        let format = Format::of_head(&old, text::named(self.encoding.as_deref())?);
        let format = format.map(|mut format| {
            format.has_cr_lines &= !edits.iter().any(|(_, edit)| edit.converts_endings(format));
            format
        });
        let document = format.and_then(|format| Document::decode_as(&old, format));
        let document = document.ok_or_else(|| not_valid(&name, format))?;

        let masker = existing.masker();
        let view = masker.view(&document.text);
        let (mut text, mut places) = (Cow::Borrowed(&*view.shown), 0);
        for &(index, edit) in edits {
            if document.has_unknown_encoding && !edit.new_text.is_ascii() {
                return Err(mixed_encodings(&name));
            }
            let applied = if must_stop(call) {
                Err("was not reached in time; send fewer edits.".to_owned())
            } else if document.has_unknown_encoding
                && let Some(line) = edit.may_split_a_character(&text)
            {
                Err(format!(
                    "also matches at line {line} right after a byte that is not UTF-8, so maybe inside a character. Quote more of the text before each place."
                ))
            } else {
                edit.apply(&text, document.format)
            };
            let (edited, count) = applied.map_err(|why| {
                let earlier = if index > edits[0].0 {
                    " (line numbers count the edits before it)"
                } else {
                    ""
                };
                ToolError::Failed(format!(
                    "Nothing in `{name}` was changed. Edit {} of {}{earlier} {why}",
                    index + 1,
                    self.edits.len()
                ))
            })?;
            (text, places) = (Cow::Owned(edited), places + count);
        }
        let report = Report {
            diff: diff::unified(&view.shown, &text),
            remark: (places > edits.len()).then(|| format!("{places} places were replaced.")),
            is_dry_run: self.dry_run == Some(true),
            omits_diff: false,
        };
        let new = document.format.encode(view.restore(text.into_owned())?)?;
        drop(view);
        drop(document);
        Ok((old, new, report))
    }
}

impl Edit {
    fn converts_endings(&self, format: Format) -> bool {
        self.old_text != self.new_text
            && format.as_decoded(&self.old_text) == format.as_decoded(&self.new_text)
    }

    /// In Shift JIS, GBK and Big5 a character's second byte may look like a letter or a `\`. Gives
    /// the line where `replaceAll` would hit such a byte unseen.
    fn may_split_a_character(&self, text: &[u8]) -> Option<usize> {
        let old = self.old_text.as_bytes();
        if self.replace_all != Some(true) || !matches!(old, [b'@'..=b'~', ..]) {
            return None;
        }
        let text = with_lf(text);
        let at = memchr::memmem::find_iter(&text, &with_lf(old))
            .find(|at| !text[at.saturating_sub(1)].is_ascii())?;
        Some(memchr::memchr_iter(b'\n', &text[..at]).count() + 1)
    }

    /// For a miss that quoting the nearest text would not explain, since the two look the same.
    fn unseen_cause(&self, text: &[u8]) -> Option<String> {
        if self.old_text.contains('\u{fffd}') && str::from_utf8(text).is_err() {
            return Some("Its \u{fffd} stands for bytes that are not UTF-8; set `encoding`, or quote only the text beside them.".to_owned());
        }
        let (text, old) = (with_lf(text), &self.old_text);
        let spelled = [old.nfd().collect::<String>(), old.nfc().collect()]
            .into_iter()
            .find(|spelled| {
                spelled != old && memchr::memmem::find(&text, spelled.as_bytes()).is_some()
            })?;
        let start = excerpt(spelled.as_bytes(), 0, 300);
        Some(format!(
            "The file composes its accents in another way: \"{}\".",
            start.escape_default()
        ))
    }

    /// An error goes on from "Edit 1 of 2".
    fn apply(&self, text: &[u8], format: Format) -> Result<(Vec<u8>, usize), String> {
        if self.old_text.is_empty() && text.is_empty() {
            return Ok((self.new_text.clone().into_bytes(), 1));
        }
        if self.old_text.is_empty() {
            return Err("has an empty `oldText`. To insert, quote the text next to the place; to add at the end, use write_file with mode=append.".to_owned());
        }
        let replaced = edit::replace(
            text,
            &format.as_decoded(&self.old_text),
            &format.as_decoded(&self.new_text),
            self.replace_all == Some(true),
            MAX_EDITED_BYTES,
        );
        replaced.map_err(|miss| match miss {
            Miss::TooLarge => "would make the file larger than 32 MiB.".to_owned(),
            Miss::Several(lines, has_more) => format!(
                "matches more than once: at lines {}{}. Add the text around the one that you mean, or set `replaceAll`.",
                lines.iter().map(usize::to_string).collect::<Vec<_>>().join(", "),
                if has_more { " and more" } else { "" }
            ),
            Miss::NoMatch => {
                let is_there = self.new_text.len() > 8 && memchr::memmem::find(&with_lf(text), &with_lf(self.new_text.as_bytes())).is_some();
                let remark = if is_there { " Its `newText` is there already, so it may have been applied before." } else { "" };
                let near = self.unseen_cause(text).or_else(|| nearest::describe(text, &format.as_decoded(&self.old_text))).unwrap_or_else(|| "Nothing like it is there; read the file again.".to_owned());
                format!("matches nothing; `oldText` must be exact.{remark} {near}")
            }
        })
    }
}
