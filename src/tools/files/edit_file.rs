//! `edit_file`: exact replacements, all or none.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

use super::{
    changing::{self, Existing, MAX_EDITED_BYTES, Report, mixed_encodings},
    must_stop,
    text::{
        Document, diff,
        edit::{self, Miss},
        endings::with_lf,
        excerpt, nearest,
    },
};
use crate::{
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, Layout, journal::Writer, size},
};

const MAX_EDITS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EditFile {
    path: String,
    /// Applied in order; all or none
    edits: Vec<Edit>,
    /// Refuse unless the file has this hash
    expected_sha256: Option<String>,
    /// Only show the diff
    dry_run: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Edit {
    /// Exact text; must occur once, unless replaceAll
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
}

impl Tool for EditFile {
    const NAME: &'static str = "edit_file";
    const TITLE: &'static str = "Edit a file";
    const DESCRIPTION: &'static str = "Replace exact text in a file, keeping its encoding and line endings. Gives a diff. Can be undone.";
    const EFFECT: Effect = Effect::Destroys;

    fn subject(&self) -> String {
        self.path.clone()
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
    fn edit(&self, call: &Call, layout: &Layout, writer: &Writer) -> Result<Reply, ToolError> {
        let target = layout.resolve(&self.path, None, Access::Write)?;
        let existing = Existing::open(call, layout, &target)?;
        let name = existing.name();
        if existing.length() > MAX_EDITED_BYTES as u64 {
            return Err(ToolError::Refused(format!(
                "`{name}` is {}, and a file to edit is at most 32 MiB. write_file can still append to it.",
                size(existing.length())
            )));
        }
        existing.expect(self.expected_sha256.as_deref())?;
        let old = existing.read(0, MAX_EDITED_BYTES)?;
        let document = Document::decode(&old).ok_or_else(|| {
            ToolError::Failed(format!(
                "`{name}` is binary or damaged, so it can't be edited as text. Nothing was changed."
            ))
        })?;

        let masker = existing.masker();
        let view = masker.view(&document.text);
        let (mut text, mut places) = (Cow::Borrowed(&*view.shown), 0);
        for (index, edit) in self.edits.iter().enumerate() {
            if document.format.is_legacy && !edit.new_text.is_ascii() {
                return Err(mixed_encodings(&name));
            }
            let applied = if must_stop(call) {
                Err("was not reached in time; send fewer edits.".to_owned())
            } else if document.format.is_legacy
                && let Some(line) = edit.may_split_a_character(&text)
            {
                Err(format!(
                    "also matches at line {line} right after a byte that is not UTF-8, so maybe inside a character. Quote more of the text before each place."
                ))
            } else {
                edit.apply(&text)
            };
            let (edited, count) = applied.map_err(|why| {
                let earlier = if index > 0 {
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
            remark: (places > self.edits.len()).then(|| format!("{places} places were replaced.")),
            is_dry_run: self.dry_run == Some(true),
            omits_diff: false,
        };
        let new = document.format.encode(view.restore(text.into_owned())?);
        existing.rewrite(writer, Some(&old), &new, report)
    }
}

impl Edit {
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
            return Some("Its \u{fffd} stands for bytes that are not UTF-8; quote only the text beside them.".to_owned());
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
    fn apply(&self, text: &[u8]) -> Result<(Vec<u8>, usize), String> {
        if self.old_text.is_empty() && text.is_empty() {
            return Ok((self.new_text.clone().into_bytes(), 1));
        }
        if self.old_text.is_empty() {
            return Err("has an empty `oldText`. To insert, quote the text next to the place; to add at the end, use write_file with mode=append.".to_owned());
        }
        let replaced = edit::replace(
            text,
            &self.old_text,
            &self.new_text,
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
                let near = self.unseen_cause(text).or_else(|| nearest::describe(text, &self.old_text)).unwrap_or_else(|| "Nothing like it is there; read the file again.".to_owned());
                format!("matches nothing; `oldText` must be exact.{remark} {near}")
            }
        })
    }
}
