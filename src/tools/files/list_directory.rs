//! `list_directory`: a folder's entries, sorted, to some depth.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    answer::Lines,
    search::{Folder, MAX_RESULTS, Omission, Walk},
};
use crate::{
    platform::fs::{self, Kind},
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Fault, escaped, size},
};

const MAX_DEPTH: usize = 64;

#[derive(Deserialize, JsonSchema)]
pub struct ListDirectory {
    /// Default: the first shared folder
    path: Option<String>,
    /// Levels; default 1
    depth: Option<usize>,
    /// Entries to skip
    offset: Option<usize>,
}

impl Tool for ListDirectory {
    const NAME: &'static str = "list_directory";
    const TITLE: &'static str = "List a folder";
    const DESCRIPTION: &'static str = "List a folder's entries, with sizes. Folders end in /.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        self.path.clone().unwrap_or_default()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        call.blocking(move |call| self.list(call)).await
    }
}

impl ListDirectory {
    fn list(self, call: &Call) -> Result<Reply, ToolError> {
        let layout = call.workspace.layout();
        let path = self.path.as_deref().unwrap_or(".");
        let walk = Walk::new(call, &layout, false).starting_at(Some(path))?;
        let folder = walk
            .open_start(0)
            .map_err(|error| Fault::from(error).at(path))?;
        let skip = self.offset.unwrap_or(0);
        let mut lister = Lister {
            walk: &walk,
            depth: self.depth.unwrap_or(1).min(MAX_DEPTH),
            skip,
            seen: 0,
            lines: Lines::default(),
        };
        let is_whole = lister.add(&folder);
        let mut notes = walk.notes(is_whole);
        if !is_whole {
            notes.insert(
                0,
                format!(
                    "Cut: there are more entries. Call again with offset={}, or lower `depth`.",
                    lister.seen
                ),
            );
        }
        Ok(lister.lines.reply(
            if skip > 0 {
                "There are no more entries."
            } else {
                "There is nothing to list."
            },
            &notes,
        ))
    }
}

struct Lister<'a> {
    walk: &'a Walk<'a>,
    depth: usize,
    skip: usize,
    seen: usize,
    lines: Lines,
}

impl Lister<'_> {
    /// Says whether all of it fitted.
    fn add(&mut self, folder: &Folder) -> bool {
        let dir = fs::open_dir(&folder.path).ok();
        for index in 0..folder.listing.count() {
            let (name, kind) = (folder.listing.name(index), folder.listing.kind(index));
            if self.walk.layout.hides(&folder.path, name, kind) {
                self.walk
                    .left_out
                    .add(Omission::Protected, &folder.path, name);
                continue;
            }
            let child = (kind == Kind::Folder && folder.depth + 1 < self.depth).then(|| match self
                .walk
                .omission(folder, index)
            {
                Some(_) => Err("/ (ignored; list it by its own path)"),
                None => self
                    .walk
                    .open_child(folder, index)
                    .map_err(|_| "/ (can't be read)"),
            });
            if self.seen >= self.skip {
                let detail = match (kind, &child) {
                    (_, Some(Err(why))) => Some((*why).to_owned()),
                    (Kind::Folder, _) => Some("/".to_owned()),
                    (Kind::Special, _) => Some(" (pipe, socket or device)".to_owned()),
                    (Kind::File, _) => dir.as_ref().and_then(|dir| {
                        Some(format!(
                            " ({})",
                            size(dir.symlink_metadata(name).ok()?.len())
                        ))
                    }),
                    (Kind::Link, _) => dir.as_ref().and_then(|dir| {
                        Some(format!(
                            " -> {}",
                            escaped(dir.read_link_contents(name).ok()?.as_os_str())
                        ))
                    }),
                };
                let path = Path::new(self.walk.relative(folder)).join(name);
                let line = format!(
                    "{}{}",
                    escaped(path.as_os_str()),
                    detail.unwrap_or_default()
                );
                if self.seen - self.skip == MAX_RESULTS || !self.lines.push(&line) {
                    return false;
                }
            }
            self.seen += 1;
            if let Some(Ok(child)) = child
                && (self.walk.must_stop() || !self.add(&child))
            {
                return false;
            }
        }
        true
    }
}
