//! `get_file_info`: what a path is, and a file's SHA-256.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
};

use cap_fs_ext::MetadataExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    must_stop,
    text::{Format, endings::Ending},
};
use crate::{
    platform::fs::{self, Kind},
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, Fault, escaped, journal::Hasher},
};

#[derive(Deserialize, JsonSchema)]
pub struct GetFileInfo {
    path: String,
}

impl Tool for GetFileInfo {
    const NAME: &'static str = "get_file_info";
    const TITLE: &'static str = "Describe a path";
    const DESCRIPTION: &'static str =
        "Give a path's type, size, time and mode, and a file's line count and SHA-256.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        call.blocking(move |call| self.describe(call)).await
    }
}

#[derive(Default)]
struct Facts(String);

impl Facts {
    fn add(&mut self, name: &str, value: impl std::fmt::Display) {
        self.0 += &format!("{name}: {value}\n");
    }
}

impl GetFileInfo {
    fn describe(&self, call: &Call) -> Result<Reply, ToolError> {
        let layout = call.workspace.layout();
        let target = layout.resolve(&self.path, None, Access::Read)?;
        let failed = |error: io::Error| layout.failure(&target, error);
        let mut facts = Facts::default();
        facts.add("real path", escaped(target.real().as_os_str()));
        let metadata = match layout.kind(&target)? {
            Kind::File | Kind::Link => {
                let (file, metadata) = layout.open(&target)?;
                facts.add("type", "file");
                facts.add("size", format!("{} bytes", metadata.len()));
                if metadata.nlink() > 1 {
                    facts.add("hard links", metadata.nlink());
                }
                add_content(&mut facts, file, call).map_err(failed)?;
                metadata
            }
            Kind::Folder => {
                let (dir, mut entries) = (fs::open_dir(target.real()).map_err(failed)?, 0);
                fs::list(&dir, |_, _| entries += 1).map_err(failed)?;
                facts.add("type", "folder");
                facts.add("entries", entries);
                dir.dir_metadata().map_err(failed)?
            }
            Kind::Special => {
                facts.add("type", "pipe, socket or device");
                let (dir, name) = target.in_parent().map_err(failed)?;
                dir.symlink_metadata(name).map_err(failed)?
            }
        };
        if let Ok(time) = metadata.modified()
            && let Ok(time) = jiff::Timestamp::try_from(time.into_std())
        {
            facts.add("modified", format!("{time:.0}"));
        }
        if let Some(mode) = fs::mode(&metadata) {
            facts.add("mode", mode);
        }
        let is_locked = target
            .in_parent()
            .is_ok_and(|(dir, name)| !fs::is_writable(&dir, name));
        let refusal = match layout.resolve(&self.path, None, Access::Write) {
            Err(why) => Some(why.fault),
            Ok(_) => is_locked.then_some(Fault::NotWritable),
        };
        if let Some(fault) = refusal {
            facts.add("not writable", format!("it {fault}"));
        }
        Ok(Reply::text(facts.0))
    }
}

fn add_content(facts: &mut Facts, file: File, call: &Call) -> io::Result<()> {
    let mut source = BufReader::with_capacity(128 << 10, file);
    let head = source.fill_buf()?;
    let format = Format::of_head(head, None);
    let content = match format {
        Some(format) if format.is_unknown(head) => "not UTF-8",
        _ => format.map_or("binary", Format::name),
    };
    facts.add("content", content);
    let start = format
        .map(|format| format.decode_part(head))
        .unwrap_or_default();
    let format = format
        .map(|format| format.confirmed(&mut source))
        .transpose()?;
    let has_cr_lines = format.is_some_and(|format| format.has_cr_lines);
    if has_cr_lines {
        facts.add("lines end with", "CR");
    } else if let Some((_, Ending::CrLf)) = Ending::next(start.as_bytes(), 0) {
        facts.add("first line ends with", "CRLF");
    }
    let (counts_lines, end) = (
        format.is_some_and(Format::is_utf8),
        if has_cr_lines { b'\r' } else { b'\n' },
    );
    let (mut hasher, mut newlines, mut last_line) = (Hasher::new(), 0, 0);
    while let chunk @ [.., last] = source.fill_buf()? {
        if must_stop(call) {
            let why = "not known; the file is too large to read in the time of one call";
            facts.add("sha256", why);
            return Ok(());
        }
        hasher.add(chunk);
        newlines += memchr::memchr_iter(end, chunk).count();
        last_line = usize::from(*last != end);
        let length = chunk.len();
        source.consume(length);
    }
    if counts_lines {
        facts.add("lines", newlines + last_line);
    }
    facts.add("sha256", hasher.finish());
    Ok(())
}
