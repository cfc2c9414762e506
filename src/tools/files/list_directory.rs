//! `list_directory`: a folder's entries, sorted, to some depth.

use std::{ffi::OsStr, path::Path};

use cap_std::fs::Dir;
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
        let seen = lister.seen;
        let cut = (!is_whole).then(|| {
            format!("Cut: there are more entries. Call again with offset={seen}, or lower `depth`.")
        });
        let if_empty = match skip {
            0 => "There is nothing to list.",
            _ => "There are no more entries.",
        };
        Ok(lister.lines.reply(if_empty, &walk.notes(cut)))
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
        let (walk, dir) = (self.walk, fs::open_dir(&folder.path).ok());
        for index in 0..folder.listing.count() {
            let (name, kind) = (folder.listing.name(index), folder.listing.kind(index));
            if walk.layout.hides(&folder.path, name, kind) {
                walk.leave_out(Omission::Protected, folder, index);
                continue;
            }
            let enters = kind == Kind::Folder && folder.depth + 1 < self.depth;
            let child = enters.then(|| match walk.omission(folder, index) {
                Some(_) => Err("/ (ignored; list it by its own path)"),
                None => walk
                    .open_child(folder, index)
                    .map_err(|_| "/ (can't be read)"),
            });
            if self.seen >= self.skip {
                let detail = match &child {
                    Some(Err(why)) => (*why).to_owned(),
                    _ => detail(dir.as_ref(), name, kind).unwrap_or_default(),
                };
                let path = Path::new(walk.relative(folder)).join(name);
                let line = format!("{}{detail}", escaped(path.as_os_str()));
                if self.seen - self.skip == MAX_RESULTS || !self.lines.push(&line) {
                    return false;
                }
            }
            self.seen += 1;
            if let Some(Ok(child)) = child
                && (walk.must_stop() || !self.add(&child))
            {
                return false;
            }
        }
        true
    }
}

/// What follows an entry's name.
fn detail(dir: Option<&Dir>, name: &OsStr, kind: Kind) -> Option<String> {
    Some(match kind {
        Kind::Folder => "/".to_owned(),
        Kind::Special => " (pipe, socket or device)".to_owned(),
        Kind::File => format!(" ({})", size(dir?.symlink_metadata(name).ok()?.len())),
        Kind::Link => {
            let target = dir?.read_link_contents(name).ok()?;
            format!(" -> {}", escaped(target.as_os_str()))
        }
    })
}
