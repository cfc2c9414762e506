//! `write_file`: create, overwrite or append.

use std::io::Cursor;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    changing::{self, Existing, MAX_EDITED_BYTES, Report, asking, mixed_encodings},
    text::{
        self, Document, Format, Named, diff,
        endings::{self, Ending},
    },
};
use crate::{
    platform::fs::Kind,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{
        Access, Fault, Layout, Target,
        journal::{Digest, Writer},
        masking,
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WriteFile {
    path: String,
    content: String,
    /// Default create, which refuses an existing file
    mode: Option<Mode>,
    /// Refuse unless the file has this hash
    expected_sha256: Option<String>,
    /// Only show the diff
    dry_run: Option<bool>,
    encoding: Option<String>,
    executable: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Create,
    Overwrite,
    Append,
}

impl Tool for WriteFile {
    const NAME: &'static str = "write_file";
    const TITLE: &'static str = "Write a file";
    const DESCRIPTION: &'static str = "Write a text file, making missing folders. Prefer edit_file to change part of one. Can be undone.";
    const EFFECT: Effect = Effect::Destroys;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        changing::with_journal_lock(call, move |call, layout, writer| {
            self.write(call, layout, writer)
        })
        .await
    }
}

impl WriteFile {
    fn write(&self, call: &Call, layout: &Layout, writer: &Writer) -> Result<Reply, ToolError> {
        let (target, is_new_env_file) = match layout.resolve(&self.path, None, Access::Write) {
            Ok(target) => (target, false),
            Err(refusal) => (
                layout.resolve_new_env_file(&self.path).ok_or(refusal)?,
                true,
            ),
        };
        if self.path.ends_with(std::path::is_separator) {
            let fault = Fault::Malformed("it ends like a folder; add the file's name");
            return Err(fault.at(&self.path).into());
        }
        let kind = target
            .kind()
            .map_err(|error| layout.failure(&target, error))?;
        let expected = self.expected_sha256.as_deref();
        if is_new_env_file || kind.is_none() && expected.is_none() {
            return self.create(call, layout, writer, &target, is_new_env_file);
        }
        let change = match self.mode {
            None | Some(Mode::Create) if kind == Some(Kind::File) => {
                return Err(ToolError::Failed(format!(
                    "`{}` already exists, and was left alone. Use edit_file to change part of it, or set `mode` to overwrite or append.",
                    layout.shown(target.real())
                )));
            }
            Some(Mode::Append) => Self::append,
            _ => Self::overwrite,
        };
        let mut existing = Existing::open(call, layout, &target)?;
        existing.expect(expected)?;
        if self.executable == Some(true) {
            existing.make_executable()?;
        }
        change(self, writer, &existing)
    }

    fn named(&self) -> Result<Named, ToolError> {
        text::named(self.encoding.as_deref())
    }

    /// The content, for a file that had no text.
    fn afresh(&self) -> Result<Vec<u8>, ToolError> {
        let format = Format::of_new_file(self.named()?);
        let text = masking::without_masks(format.without_own_bom(&self.content).as_bytes())?;
        Ok(format.encode(text.to_vec())?)
    }

    fn report(&self, diff: String, remark: Option<&str>, omits_diff: bool) -> Report {
        Report {
            diff,
            remark: remark.map(str::to_owned),
            is_dry_run: self.dry_run == Some(true),
            omits_diff,
        }
    }

    fn create(
        &self,
        call: &Call,
        layout: &Layout,
        writer: &Writer,
        target: &Target,
        is_env_file: bool,
    ) -> Result<Reply, ToolError> {
        let bytes = &self.afresh()?;
        let mut report = self.report(diff::unified(b"", self.content.as_bytes()), None, true);
        if !report.is_dry_run {
            asking::to_write(call, layout, target.real(), |_| bytes.to_vec())?;
        }
        if is_env_file && !report.is_dry_run {
            // Or the next start in that folder would take its settings from a client.
            let exposed = call
                .state
                .files
                .env_trust
                .expose(&[target.real().to_owned()]);
            exposed.map_err(|error| layout.failure(target, error))?;
            report.remark = Some(
                "Env files are protected, so from now on only the owner can read, change or undo it.".to_owned(),
            );
        }
        report.after(layout, Some(&Digest::of_bytes(bytes)), |diff| {
            writer.create_file(target, bytes, self.executable == Some(true), diff)
        })
    }

    fn overwrite(&self, writer: &Writer, existing: &Existing) -> Result<Reply, ToolError> {
        let is_small = existing.length() <= MAX_EDITED_BYTES as u64;
        let most = if is_small {
            MAX_EDITED_BYTES
        } else {
            text::HEAD
        };
        let old = existing.read(0, most)?;
        let whole = is_small.then_some(&old[..]);
        let format = existing.format(&old, self.named()?)?;
        // A head may end inside a character.
        let start = format.map(|format| whole.unwrap_or(&old[..format.bom]));
        let document =
            (start.zip(format)).and_then(|(bytes, format)| Document::decode_as(bytes, format));
        let Some(document) = document else {
            let report = self.report(
                String::new(),
                Some("It was not text in that encoding before."),
                false,
            );
            return existing.rewrite(writer, whole, &self.afresh()?, report);
        };
        let format = document.format;
        let is_unknown = document.has_unknown_encoding || format.is_unknown(&old);
        // U+FFFD stands for bytes that the caller could not read, and would now destroy.
        if is_unknown && self.content.contains('\u{fffd}') {
            return Err(mixed_encodings(&existing.name()));
        }
        let content = format.as_decoded(format.without_own_bom(&self.content));
        let (content, mut new) = (content.as_bytes(), Vec::with_capacity(content.len()));
        let remark = (is_unknown && !content.is_ascii())
            .then_some("It was in another encoding, and is now UTF-8.");
        let masker = existing.masker();
        let view = masker.view(&document.text);
        let around = Ending::last(
            format
                .decode_part(&old[..old.len().min(text::HEAD)])
                .as_bytes(),
        );
        endings::adapt(
            &view.shown,
            content,
            around.filter(|_| !is_small).unwrap_or(Ending::Lf),
            &mut new,
        );
        if is_small && new == *view.shown && new != content && existing.new_mode.is_none() {
            return Ok(Reply::text(format!(
                r#"`{}` already has this content, with CRLF endings; nothing was changed. To convert it, use edit_file to replace all "\r\n" with "\n"."#,
                existing.name()
            )));
        }
        let diff = if is_small {
            diff::unified(&view.shown, &new)
        } else {
            String::new()
        };
        let new = format.encode(view.restore(new)?)?;
        existing.rewrite(writer, whole, &new, self.report(diff, remark, false))
    }

    fn append(&self, writer: &Writer, existing: &Existing) -> Result<Reply, ToolError> {
        // ASCII suits any encoding. For more, the first byte that tells may come late.
        let telling = if self.content.is_ascii() {
            64 << 10
        } else {
            MAX_EDITED_BYTES
        };
        let (name, head) = (existing.name(), existing.read(0, telling)?);
        let Some(format) = existing.format(&head, self.named()?)? else {
            return Err(ToolError::Failed(format!(
                "`{name}` is binary, so text can't be appended to it. Nothing was changed."
            )));
        };
        if format.is_unknown(&head) && !self.content.is_ascii() {
            return Err(mixed_encodings(&name));
        }
        if self.content.is_empty() && existing.new_mode.is_none() {
            return Ok(Reply::text("`content` is empty; nothing was changed."));
        }
        // An even offset keeps UTF-16 in step.
        let tail = format.decode_part(&existing.read(
            existing.length().saturating_sub(text::HEAD as u64) & !1,
            text::HEAD + 1,
        )?);
        let ending = Ending::last(tail.as_bytes())
            .or_else(|| Ending::last(format.decode_part(&head).as_bytes()));
        let (mut added, content) = (Vec::new(), format.as_decoded(&self.content));
        let ending = ending.unwrap_or(Ending::Lf);
        endings::adapt(b"", content.as_bytes(), ending, &mut added);
        let masker = existing.masker();
        let restored = masker.view(tail.as_bytes()).restore_appended(&added)?;
        let bytes = format.encode_part(restored)?;
        let joins = !tail.is_empty()
            && !tail.ends_with('\n')
            && !content.is_empty()
            && !self.content.starts_with(['\r', '\n']);
        let remark = joins
            .then_some("The file did not end with a newline, so this continues its last line.");
        // Counting the lines of a long log would take too long, so the diff has no line numbers.
        let diff = diff::unified(b"", &added)
            .split_once('\n')
            .map(|(_, lines)| format!("@@ at the end @@\n{lines}"));
        let report = self.report(diff.unwrap_or_default(), remark, true);
        if existing.new_mode.is_some() {
            let old = existing.whole()?;
            return existing.rewrite(writer, Some(&old), &[&old[..], &bytes].concat(), report);
        }
        if !report.is_dry_run {
            existing.require_approval(|old| [old, &bytes].concat())?;
        }
        report.after(existing.layout, None, |diff| {
            writer.append(&existing.original(), Cursor::new(bytes), diff)
        })
    }
}
