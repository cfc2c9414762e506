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
    text::{self, Format, endings::Ending},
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

type Facts = Vec<(&'static str, String)>;

impl GetFileInfo {
    fn describe(&self, call: &Call) -> Result<Reply, ToolError> {
        let layout = call.workspace.layout();
        let target = layout.resolve(&self.path, None, Access::Read)?;
        let failed = |error: io::Error| layout.failure(&target, error);
        let mut facts = vec![("real path", escaped(target.real().as_os_str()).into_owned())];
        let metadata = match layout.kind(&target)? {
            Kind::File | Kind::Link => {
                let (file, metadata) = layout.open(&target)?;
                facts.extend([
                    ("type", "file".to_owned()),
                    ("size", format!("{} bytes", metadata.len())),
                ]);
                facts.extend(
                    (metadata.nlink() > 1).then(|| ("hard links", metadata.nlink().to_string())),
                );
                facts.extend(content_facts(file, call).map_err(failed)?);
                metadata
            }
            Kind::Folder => {
                let (dir, mut entries) = (fs::open_dir(target.real()).map_err(failed)?, 0);
                fs::list(&dir, |_, _| entries += 1).map_err(failed)?;
                facts.extend([
                    ("type", "folder".to_owned()),
                    ("entries", entries.to_string()),
                ]);
                dir.dir_metadata().map_err(failed)?
            }
            Kind::Special => {
                facts.push(("type", "pipe, socket or device".to_owned()));
                target
                    .in_parent()
                    .and_then(|(dir, name)| dir.symlink_metadata(name))
                    .map_err(failed)?
            }
        };
        let modified = metadata
            .modified()
            .ok()
            .and_then(|time| jiff::Timestamp::try_from(time.into_std()).ok());
        facts.extend(modified.map(|time| ("modified", format!("{time:.0}"))));
        facts.extend(fs::mode(&metadata).map(|mode| ("mode", mode)));
        let is_locked = target
            .in_parent()
            .is_ok_and(|(dir, name)| !fs::is_writable(&dir, name));
        let refusal = layout
            .resolve(&self.path, None, Access::Write)
            .err()
            .map(|why| why.fault);
        let refusal = refusal.or(is_locked.then_some(Fault::NotWritable));
        facts.extend(refusal.map(|fault| ("not writable", format!("it {fault}"))));
        Ok(Reply::text(
            facts
                .iter()
                .map(|(name, value)| format!("{name}: {value}\n"))
                .collect::<String>(),
        ))
    }
}

fn content_facts(file: File, call: &Call) -> io::Result<Facts> {
    let mut source = BufReader::with_capacity(128 << 10, file);
    let head = source.fill_buf()?;
    let format = (!text::is_binary(head)).then(|| Format::of_head(head));
    let mut facts = vec![("content", format.map_or("binary", Format::name).to_owned())];
    let start = format
        .map(|format| format.decode_part(head))
        .unwrap_or_default();
    if let Some((_, Ending::CrLf)) = Ending::next(start.as_bytes(), 0) {
        facts.push(("first line ends with", "CRLF".to_owned()));
    }
    let counts_lines = format.is_some() && text::encoding_of(head).0 == encoding_rs::UTF_8;
    let (mut hasher, mut newlines, mut last_line) = (Hasher::new(), 0, 0);
    while let chunk @ [.., last] = source.fill_buf()? {
        if must_stop(call) {
            facts.push((
                "sha256",
                "not known; the file is too large to read in the time of one call".to_owned(),
            ));
            return Ok(facts);
        }
        hasher.add(chunk);
        newlines += memchr::memchr_iter(b'\n', chunk).count();
        last_line = usize::from(*last != b'\n');
        let length = chunk.len();
        source.consume(length);
    }
    facts.extend(counts_lines.then(|| ("lines", (newlines + last_line).to_string())));
    facts.push(("sha256", hasher.finish().to_string()));
    Ok(facts)
}
