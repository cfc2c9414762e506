//! What a link gives: a file, or a folder as a zip.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use cap_std::fs::Metadata;
use edgeward_common::text::printable;
use jiff::{Timestamp, tz::TimeZone};
use zip::{DateTime, ZipWriter, write::SimpleFileOptions};

use super::Pass;
use crate::{
    platform::{
        disk,
        fs::{self, Kind},
    },
    tools::ToolError,
    workspace::{Access, escaped},
};

/// A zip's directory stays in memory until its end.
const MAX_ZIPPED_ENTRIES: u64 = 50_000;

pub enum Download {
    File(File, Metadata),
    Folder(Contents),
}

#[derive(Default)]
pub struct Contents {
    pub files: u64,
    pub bytes: u64,
    /// What is protected or can't be read, symlinks, and `.git`, which is of no use without its objects.
    pub left_out: u64,
    entries: u64,
}

impl Pass {
    /// Of the file that the owner gets.
    pub fn name(&self, download: &Download) -> String {
        let name = self.target().real().file_name().unwrap_or("files".as_ref());
        let name = printable(&name.to_string_lossy(), 255);
        match download {
            Download::File(..) => name,
            Download::Folder(_) => name + ".zip",
        }
    }

    /// Blocks, as all of these do.
    pub fn open(&self) -> Result<Download, ToolError> {
        if self.layout.kind(self.target())? != Kind::Folder {
            let (file, metadata) = self.layout.open(self.target())?;
            return Ok(Download::File(file, metadata));
        }
        match self.walk(|_, _| Ok(())) {
            Ok(contents) => Ok(Download::Folder(contents)),
            Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => Err(ToolError::Refused(
                "It holds over 50,000 files and folders. Ask for a link to a part of it."
                    .to_owned(),
            )),
            Err(error) => Err(self.layout.failure(self.target(), error).into()),
        }
    }

    /// After an error the zip must not be finished, or it would pass for a whole one.
    pub fn add_to(&self, zip: &mut ZipWriter<impl Write + io::Seek>) -> io::Result<()> {
        let above = self.target().real().parent().unwrap_or(Path::new(""));
        let add = |real: &Path, file: Option<&File>| {
            let parts = real.iter().skip(above.iter().count());
            // Names that are not UTF-8 must stay apart. Windows would take a backslash for a `/`.
            let parts: Vec<_> = parts
                .map(|part| part.to_str().map_or_else(|| escaped(part), Into::into))
                .map(|part| part.replace('\\', "%5C"))
                .collect();
            let Some(mut file) = file else {
                return Ok(zip.add_directory(parts.join("/"), SimpleFileOptions::default())?);
            };
            let metadata = file.metadata()?;
            let options = SimpleFileOptions::default()
                .compression_level(Some(1))
                .large_file(metadata.len() > 1 << 31)
                .unix_permissions(disk::mode(&metadata).unwrap_or(0o644))
                .last_modified_time(modified(&metadata).unwrap_or_default());
            zip.start_file(parts.join("/"), options)?;
            io::copy(&mut file, zip).map(drop)
        };
        self.walk(add).map(drop)
    }

    /// Each folder, and each file that the client could read, open.
    fn walk(
        &self,
        mut each: impl FnMut(&Path, Option<&File>) -> io::Result<()>,
    ) -> io::Result<Contents> {
        let (top, mut contents) = (self.target().real(), Contents::default());
        let mut waiting = vec![top.to_owned()];
        while let Some(folder) = waiting.pop() {
            let dir = match fs::open_dir(&folder) {
                Err(_) if folder != top => {
                    contents.left_out += 1;
                    continue;
                }
                dir => dir?,
            };
            each(&folder, None)?;
            let mut entries = Vec::new();
            fs::list(&dir, |name, kind| {
                contents.entries += 1;
                if contents.entries <= MAX_ZIPPED_ENTRIES {
                    entries.push((name.to_owned(), kind));
                }
            })?;
            if contents.entries > MAX_ZIPPED_ENTRIES {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            entries.sort_by(|one, other| one.0.cmp(&other.0));
            for (name, kind) in entries {
                let real = folder.join(&name);
                let open = || {
                    let file = fs::open_file_in(&dir, &name).ok()?;
                    let metadata = Metadata::from_file(&file).ok().filter(Metadata::is_file)?;
                    (self
                        .layout
                        .permits_content(&real, &file, &metadata, Access::Read))
                    .ok()?;
                    Some((file, metadata.len()))
                };
                let is_hidden = name == ".git" || self.layout.hides(&folder, &name, kind);
                if kind == Kind::Folder && !is_hidden {
                    waiting.push(real);
                } else if kind == Kind::File
                    && !is_hidden
                    && let Some((file, length)) = open()
                {
                    (contents.files, contents.bytes) =
                        (contents.files + 1, contents.bytes + length);
                    each(&real, Some(&file))?;
                } else {
                    contents.left_out += 1;
                }
            }
        }
        Ok(contents)
    }
}

/// A zip has local times.
fn modified(metadata: &std::fs::Metadata) -> Option<DateTime> {
    let time = Timestamp::try_from(metadata.modified().ok()?).ok()?;
    let time = time.to_zoned_datetime(TimeZone::system());
    let [month, day, hour, minute, second] = [
        time.month(),
        time.day(),
        time.hour(),
        time.minute(),
        time.second(),
    ]
    .map(i8::cast_unsigned);
    DateTime::from_date_and_time(
        time.year().cast_unsigned(),
        month,
        day,
        hour,
        minute,
        second,
    )
    .ok()
}
