//! `create_directory`, `move_file`, `copy_path` and `delete_path`.

use std::io::Read;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    changing::{asking, changed, summary, with_journal_lock},
    text::{Format, diff},
};
use crate::{
    platform::fs::Kind,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, Fault, Layout, Target, journal::Selection},
};

#[derive(Deserialize, JsonSchema)]
pub struct CreateDirectory {
    path: String,
}

impl Tool for CreateDirectory {
    const NAME: &'static str = "create_directory";
    const TITLE: &'static str = "Make a folder";
    const DESCRIPTION: &'static str = "Make a folder and any missing parents.";
    const EFFECT: Effect = Effect::Adds;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        with_journal_lock(call, move |_, layout, writer| {
            let target = layout.resolve(&self.path, None, Access::Write)?;
            if matches!(target.kind(), Ok(Some(Kind::Folder))) {
                return Ok(Reply::text(format!(
                    "The folder `{}` already exists.",
                    layout.shown(target.real())
                )));
            }
            Ok(changed(layout, &writer.create_folder(&target)?))
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct MoveFile {
    source: String,
    /// The whole new path; must not exist
    destination: String,
}

impl Tool for MoveFile {
    const NAME: &'static str = "move_file";
    const TITLE: &'static str = "Move or rename";
    const DESCRIPTION: &'static str =
        "Move or rename a file or folder. Never overwrites. Can be undone.";
    const EFFECT: Effect = Effect::Destroys;

    fn subject(&self) -> String {
        format!("{} -> {}", self.source, self.destination)
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        with_journal_lock(call, move |call, layout, writer| {
            let from = layout.resolve(&self.source, None, Access::Rename)?;
            let to = destination(layout, &from, &self.destination)?;
            asking::to_move(call, layout, from.real(), to.real())?;
            Ok(changed(layout, &writer.rename(&from, &to)?))
        })
        .await
    }
}

fn destination(layout: &Layout, from: &Target, typed: &str) -> Result<Target, ToolError> {
    let is_from_folder = layout.kind(from)? == Kind::Folder;
    let there = layout.resolve(typed, None, Access::Read)?;
    let is_other_folder = there != *from && matches!(there.kind(), Ok(Some(Kind::Folder)));
    if is_other_folder || (!is_from_folder && typed.ends_with(std::path::is_separator)) {
        let inside = there
            .real()
            .join(from.real().file_name().unwrap_or_default());
        return Err(ToolError::Failed(format!(
            "`destination` names a folder, and nothing was changed. To put it in there, give the whole new path: `{}`.",
            layout.shown(&inside)
        )));
    }
    Ok(layout.resolve(typed, None, Access::Rename)?)
}

#[derive(Deserialize, JsonSchema)]
pub struct CopyPath {
    source: String,
    /// The whole new path; must not exist
    destination: String,
}

impl Tool for CopyPath {
    const NAME: &'static str = "copy_path";
    const TITLE: &'static str = "Copy";
    const DESCRIPTION: &'static str = "Copy a file or folder. Can be undone.";
    const EFFECT: Effect = Effect::Adds;

    fn subject(&self) -> String {
        format!("{} -> {}", self.source, self.destination)
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        with_journal_lock(call, move |call, layout, writer| {
            let from = layout.resolve(&self.source, None, Access::Read)?;
            let to = destination(layout, &from, &self.destination)?;
            if matches!(to.kind(), Ok(Some(_))) {
                return Err(layout.failure(&to, Fault::Exists).into());
            }
            if to.real().starts_with(from.real()) {
                return Err(ToolError::Failed(
                    "`destination` lies inside `source`, and nothing was changed. Choose a path beside it.".to_owned(),
                ));
            }
            let selection = Selection::of(layout, &from, &to)?;
            asking::to_copy(call, layout, (from.real(), to.real()), &selection)?;
            let mut text = summary(layout, &writer.copy(&from, &to, &selection)?);
            if let count @ 1.. = selection.left_out.len() {
                text += &format!(" Left out: protected paths such as `.git` and `.env`, and pipes or sockets ({count}).");
            }
            Ok(Reply::text(text))
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct DeletePath {
    path: String,
}

impl Tool for DeletePath {
    const NAME: &'static str = "delete_path";
    const TITLE: &'static str = "Delete a file or folder";
    const DESCRIPTION: &'static str =
        "Delete a file, a symlink, or a folder with its contents. Can be undone.";
    const EFFECT: Effect = Effect::Destroys;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        with_journal_lock(call, move |call, layout, writer| {
            let target = layout.resolve(&self.path, None, Access::Rename)?;
            let diff = match layout.kind(&target)? {
                Kind::File => removal_diff(layout, &target).unwrap_or_default(),
                _ => String::new(),
            };
            asking::to_delete(call, layout, target.real())?;
            Ok(changed(layout, &writer.delete(&target, &diff)?))
        })
        .await
    }
}

/// For the owner, who sees it in the list of changes.
fn removal_diff(layout: &Layout, target: &Target) -> Option<String> {
    let (file, _) = layout.open(target).ok()?;
    let mut head = Vec::new();
    file.take(256 << 10).read_to_end(&mut head).ok()?;
    let text = Format::of_head(&head, None)?.decode_part(&head);
    Some(diff::unified(text.as_bytes(), b""))
}
