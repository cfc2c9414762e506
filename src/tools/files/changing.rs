//! What the tools that change files share: the lock, the file as it is now, and the answer.

pub mod asking;

use std::{
    cell::Cell,
    fs::File,
    io::{self, Cursor, Read, Seek},
    path::Path,
};

use cap_std::fs::Metadata;

use super::{
    must_stop,
    text::{Format, Named},
};
use crate::{
    platform::disk,
    tasks::Outcome,
    tools::{Call, Reply, ToolError},
    workspace::{
        Access, Fault, Layout, PathError, Target,
        journal::{Author, Change, Digest, Original, Writer},
        masking::Masker,
        size,
    },
};

/// The largest file that is edited in memory.
pub const MAX_EDITED_BYTES: usize = 32 << 20;

/// Runs `work` with no other change under way, so what it reads is still there when it writes.
pub async fn with_journal_lock(
    call: Call,
    work: impl FnOnce(&Call, &Layout, &mut Writer) -> Result<Reply, ToolError> + Send + 'static,
) -> Result<Reply, ToolError> {
    // Waiting here and not for the journal's lock keeps the threads free for reads.
    call.blocking_in_turn(&call.state.files.changes, move |call| {
        let (layout, principal) = (call.workspace.layout(), call.permit.principal());
        // A command's sandbox covers protected files only where they were when it started.
        let has_carried = Cell::new(false);
        let may_carry = |to: &Path| {
            if (call.tasks.all_running().iter()).any(|task| task.ending().is_none()) {
                return Err(Fault::CommandRuns);
            }
            has_carried.set(true);
            // An env file in it may be one that a client wrote.
            Ok(call.state.files.env_trust.expose(&[to.to_owned()])?)
        };
        let author = Author::Client {
            grant: &principal.grant,
            name: &principal.name,
            layout: &layout,
            may_push_out: &|changes| asking::to_push_out(call, &layout, changes),
            may_carry: &may_carry,
        };
        let writer = call.state.files.journal.writer(author);
        let mut writer = writer.map_err(|fault| ToolError::Failed(format!("The file {fault}")))?;
        if must_stop(call) {
            return Err(ToolError::Failed(
                "Nothing was changed: other changes took all the time. Try again.".to_owned(),
            ));
        }
        let answer = work(call, &layout, &mut writer);
        if has_carried.get() {
            let why = "a repository was moved just as it started. Run the command again".to_owned();
            call.tasks.stop_where(|_| true, &Outcome::Withdrawn { why });
        }
        answer
    })
    .await
}

/// The answer of a tool that has no more to say.
pub fn changed(layout: &Layout, change: &Change) -> Reply {
    Reply::text(summary(layout, change))
}

/// Such as `change-3: deleted a.txt.`
pub fn summary(layout: &Layout, change: &Change) -> String {
    let what = change.describe(|path| layout.shown(path));
    format!("{}: {what}.", change.id)
}

/// An ordinary file that is about to be changed.
pub struct Existing<'a> {
    call: &'a Call,
    pub layout: &'a Layout,
    target: &'a Target,
    file: File,
    metadata: Metadata,
    /// The mode that a rewrite gives it, if that is another.
    pub new_mode: Option<u32>,
}

impl<'a> Existing<'a> {
    pub fn open(call: &'a Call, layout: &'a Layout, target: &'a Target) -> Result<Self, ToolError> {
        let (file, metadata) = layout.open_for(target, Access::Write)?;
        let existing = Self {
            call,
            layout,
            target,
            file,
            metadata,
            new_mode: None,
        };
        let writable = existing.original().check_writable();
        writable.map_err(|fault| layout.failure(target, fault))?;
        Ok(existing)
    }

    pub fn original(&self) -> Original<'_> {
        Original {
            target: self.target,
            file: &self.file,
            metadata: &self.metadata,
        }
    }

    pub fn length(&self) -> u64 {
        self.metadata.len()
    }

    pub fn name(&self) -> String {
        self.layout.shown(self.target.real())
    }

    fn reading<T>(
        &self,
        offset: u64,
        read: impl FnOnce(&File) -> io::Result<T>,
    ) -> Result<T, ToolError> {
        let read = (&self.file)
            .seek(io::SeekFrom::Start(offset))
            .and_then(|_| read(&self.file));
        Ok(read.map_err(|error| self.layout.failure(self.target, error))?)
    }

    pub fn read(&self, offset: u64, most: usize) -> Result<Vec<u8>, ToolError> {
        let mut bytes = Vec::with_capacity(self.length().min(most as u64) as usize);
        self.reading(offset, |file| {
            file.take(most as u64).read_to_end(&mut bytes)
        })?;
        Ok(bytes)
    }

    /// All of it, if it is small enough to edit.
    pub fn whole(&self) -> Result<Vec<u8>, ToolError> {
        if self.length() > MAX_EDITED_BYTES as u64 {
            return Err(ToolError::Refused(format!(
                "`{}` is {}, and a file to edit is at most 32 MiB. write_file can still append to it.",
                self.name(),
                size(self.length())
            )));
        }
        self.read(0, MAX_EDITED_BYTES)
    }

    /// `None` if it is binary.
    pub fn format(&self, head: &[u8], named: Named) -> Result<Option<Format>, ToolError> {
        let confirm = |format: Format| self.reading(0, |file| format.confirmed(file));
        Format::of_head(head, named).map(confirm).transpose()
    }

    pub fn make_executable(&mut self) -> Result<(), ToolError> {
        self.new_mode = disk::executable_mode(&self.reading(0, File::metadata)?);
        Ok(())
    }

    pub fn expect(&self, sha256: Option<&str>) -> Result<(), ToolError> {
        let Some(expected) = sha256 else {
            return Ok(());
        };
        if self.reading(0, |file| Digest::of(file))?.is(expected) {
            return Ok(());
        }
        Err(ToolError::Failed(format!(
            "`{}` does not have `expectedSha256`, so it has changed, and was left alone. Read it again; get_file_info gives its hash.",
            self.name()
        )))
    }

    /// For the text of this file.
    pub fn masker(&self) -> Masker {
        self.call.masker(self.target.real().parent())
    }

    /// Passes at once unless the owner's tools run the file. `new` gives its bytes from the old ones.
    pub fn require_approval(&self, new: impl FnOnce(&[u8]) -> Vec<u8>) -> Result<(), ToolError> {
        asking::to_write(self.call, self.layout, self.target.real(), new)
    }

    /// `old` is the whole file, if it was small enough to read.
    pub fn rewrite(
        &self,
        writer: &Writer,
        old: Option<&[u8]>,
        new: &[u8],
        report: Report,
    ) -> Result<Reply, ToolError> {
        if old == Some(new) && self.new_mode.is_none() {
            return Ok(Reply::text(format!(
                "`{}` already has this content; nothing was changed.",
                self.name()
            )));
        }
        if !report.is_dry_run {
            self.require_approval(|_| new.to_vec())?;
        }
        let digest = Digest::of_bytes(new);
        report.after(self.layout, Some(&digest), |diff| {
            writer.rewrite(
                &self.original(),
                Cursor::new(new),
                &digest,
                self.new_mode,
                diff,
            )
        })
    }
}

/// What the answer will say about a change that is worked out but not yet made.
pub struct Report {
    pub diff: String,
    pub remark: Option<String>,
    pub is_dry_run: bool,
    /// The caller has just sent every line of it.
    pub omits_diff: bool,
}

impl Report {
    pub fn after(
        self,
        layout: &Layout,
        digest: Option<&Digest>,
        change: impl FnOnce(&str) -> Result<Change, PathError>,
    ) -> Result<Reply, ToolError> {
        let mut text = if self.is_dry_run {
            "Dry run: this would work, and nothing was changed.".to_owned()
        } else {
            let hash = digest.map(|digest| format!(" SHA-256 is now {digest}."));
            summary(layout, &change(&self.diff)?) + &hash.unwrap_or_default()
        };
        text.extend(self.remark.map(|remark| format!(" {remark}")));
        if !self.diff.is_empty() && (self.is_dry_run || !self.omits_diff) {
            text = format!("{text}\n{}", self.diff);
        }
        Ok(Reply::text(text))
    }
}

/// For new text that is not ASCII, in a file that is not UTF-8.
pub fn mixed_encodings(name: &str) -> ToolError {
    ToolError::Failed(format!(
        "`{name}` is not UTF-8 and its encoding is unknown, so only ASCII can be added without damaging it. Nothing was changed. Set `encoding`, such as windows-1252, gbk or shift_jis."
    ))
}

/// For a file that has no [`Document`](super::text::Document) in its format.
pub fn not_valid(name: &str, format: Option<Format>) -> ToolError {
    let what = format.map_or("binary".to_owned(), |format| {
        format!("not valid {}, or damaged", format.name())
    });
    ToolError::Failed(format!(
        "`{name}` is {what}, so it can't be edited as text. Nothing was changed. If you gave `encoding`, check it."
    ))
}
