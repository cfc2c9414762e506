//! The backup file: a tar of plain files in one folder, ending in a list of their SHA-256 sums.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    path::{Component, Path},
};

use anyhow::{Context, bail, ensure};
use edgeward_common::private;
use ring::digest;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

const FOLDER: &str = "edgeward-backup/";
const CONTENTS: &str = "contents.json";
const MAX_CONTENTS_BYTES: u64 = 256 << 20;
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub version: String,
    pub made: jiff::Timestamp,
    pub sha256: BTreeMap<String, String>,
}

pub struct Writer<'a> {
    tar: tar::Builder<BufWriter<&'a File>>,
    contents: Contents,
    stop: &'a CancellationToken,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a File, stop: &'a CancellationToken) -> Self {
        Self {
            stop,
            tar: tar::Builder::new(BufWriter::with_capacity(BUFFER_BYTES, file)),
            contents: Contents {
                version: super::VERSION.to_owned(),
                made: jiff::Timestamp::now(),
                sha256: BTreeMap::new(),
            },
        }
    }

    /// `name` has `/` between its parts. The source may grow or shrink meanwhile.
    pub fn add(&mut self, name: &str, source: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_mtime(self.contents.made.as_second().unsigned_abs());
        let mut entry = self
            .tar
            .append_writer(&mut header, format!("{FOLDER}{name}"))?;
        let sum = copy_and_hash(source, &mut entry, self.stop)?;
        self.contents.sha256.insert(name.to_owned(), sum);
        entry.finish()
    }

    pub fn finish(mut self) -> io::Result<()> {
        let contents = serde_json::to_vec_pretty(&self.contents)?;
        self.add(CONTENTS, contents.as_slice())?;
        self.tar.into_inner()?.into_inner()?.sync_all()
    }
}

/// Unpacks into an empty folder, and fails unless every file is there and whole.
pub fn unpack(file: File, into: &Path, stop: &CancellationToken) -> anyhow::Result<Contents> {
    const FOREIGN: &str = "it is not a file that `edgeward backup` wrote; if it is compressed or encrypted, undo that first";
    const DAMAGED: &str = "it is cut short or damaged; copy it again, or use another backup";
    let mut tar = tar::Archive::new(BufReader::with_capacity(BUFFER_BYTES, file));
    let mut sums = BTreeMap::new();
    for entry in tar.entries()? {
        let fault = if sums.is_empty() { FOREIGN } else { DAMAGED };
        // The library's own message would repeat bytes of the file.
        let Some((name, entry)) = entry.ok().and_then(|entry| Some((name_of(&entry)?, entry)))
        else {
            bail!(fault);
        };
        if name == CONTENTS {
            let contents: Option<Contents> =
                serde_json::from_reader(entry.take(MAX_CONTENTS_BYTES)).ok();
            return contents
                .filter(|contents| contents.sha256 == sums)
                .context(DAMAGED);
        }
        let path = into.join(&name);
        ensure!(!path.exists(), DAMAGED);
        private::create_dir(path.parent().unwrap_or(into))?;
        let mut copy = private::open(&path)?;
        sums.insert(name, copy_and_hash(entry, &mut copy, stop)?);
        copy.sync_all()?;
    }
    bail!(if sums.is_empty() { FOREIGN } else { DAMAGED })
}

/// None for a link, a device, or a name that would lead out of the folder.
fn name_of(entry: &tar::Entry<impl Read>) -> Option<String> {
    let path = String::from_utf8(entry.path_bytes().into_owned()).ok()?;
    let name = path.strip_prefix(FOLDER)?;
    let stays_inside = Path::new(name)
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
    (stays_inside && entry.header().entry_type().is_file()).then(|| name.to_owned())
}

pub fn check_not_stopped(stop: &CancellationToken) -> io::Result<()> {
    if stop.is_cancelled() {
        return Err(io::Error::other("interrupted"));
    }
    Ok(())
}

fn copy_and_hash(
    source: impl Read,
    sink: &mut impl Write,
    stop: &CancellationToken,
) -> io::Result<String> {
    use std::io::BufRead;
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    let mut hash = digest::Context::new(&digest::SHA256);
    loop {
        check_not_stopped(stop)?;
        let chunk = source.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(hash.finish()));
        }
        hash.update(chunk);
        sink.write_all(chunk)?;
        let length = chunk.len();
        source.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_outside_the_folder() {
        for (name, kind) in [
            ("edgeward-backup/../escaped", tar::EntryType::Regular),
            ("edgeward-backup//escaped", tar::EntryType::Regular),
            ("edgeward-backup/link", tar::EntryType::Symlink),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            let file = scratch.path().join("backup.tar");
            std::fs::write(&file, header.as_bytes()).unwrap();

            let result = unpack(
                File::open(file).unwrap(),
                &scratch.path().join("into"),
                &CancellationToken::new(),
            );
            assert!(result.is_err_and(|error| error.to_string().contains("not a file that")));
            assert_eq!(scratch.path().read_dir().unwrap().count(), 1, "{name}");
        }
    }
}
