//! `create_directory`, `move_file` and `delete_path`.

use std::io::Read;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    changing::{asking, changed, with_journal_lock},
    text::{self, Format, diff},
};
use crate::{
    platform::fs::Kind,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, Layout, Target},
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
            let moves_a_folder = layout.kind(&from)? == Kind::Folder;
            let there = layout.resolve(&self.destination, None, Access::Read)?;
            let is_other_folder = there != from && matches!(there.kind(), Ok(Some(Kind::Folder)));
            if is_other_folder || (!moves_a_folder && self.destination.ends_with(std::path::is_separator)) {
                let inside = there.real().join(from.real().file_name().unwrap_or_default());
                return Err(ToolError::Failed(format!(
                    "`destination` names a folder, and nothing was moved. To move into it, give the whole new path: `{}`.",
                    layout.shown(&inside)
                )));
            }
            let to = layout.resolve(&self.destination, None, Access::Rename)?;
            asking::to_move(call, layout, from.real(), to.real())?;
            Ok(changed(layout, &writer.rename(&from, &to)?))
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
        "Delete a file, a link, or a folder with all in it. Can be undone.";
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
    (!text::is_binary(&head))
        .then(|| diff::unified(Format::of_head(&head).decode_part(&head).as_bytes(), b""))
}
