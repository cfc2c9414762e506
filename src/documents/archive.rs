//! What a zip or tar archive holds, and the content of a `.gz`.

use std::io::{self, BufRead, Read, Seek, Write};

use edgeward_common::text::printable;
use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;

use super::{Fault, Kind, MAX_UNPACKED_BYTES, Result};

const HEADING: &str = "--- An archive, which holds ---";

pub fn list_zip(zip: &ZipArchive<impl Read + Seek>, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{HEADING}")?;
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index)?;
        // macOS and Linux write UTF-8 without always saying so.
        let name = str::from_utf8(entry.name_raw()).map_or(entry.name()?, Into::into);
        let remark = match () {
            () if entry.is_dir() => String::new(),
            () if entry.is_symlink() => " (symlink)".to_owned(),
            () if entry.encrypted() => format!(" ({} bytes, needs a password)", entry.size()),
            () => format!(" ({} bytes)", entry.size()),
        };
        writeln!(out, "{}{remark}", shown(name.as_bytes()))?;
    }
    Ok(())
}

pub fn list_tar(mut source: impl Read + Seek, out: &mut dyn Write) -> Result<()> {
    let length = source.seek(io::SeekFrom::End(0))?;
    source.rewind()?;
    let mut archive = tar::Archive::new(source);
    list_entries(archive.entries_with_seek()?, out)?;
    // Seeking past the end of an archive that was cut short is no error.
    if archive.into_inner().stream_position()? > length {
        return Err(Fault::Damaged);
    }
    Ok(())
}

pub fn write_gzip(source: impl BufRead, out: &mut dyn Write) -> Result<()> {
    let mut unpacked = MultiGzDecoder::new(source).take(MAX_UNPACKED_BYTES + 1);
    let mut head = Vec::new();
    unpacked.by_ref().take(512).read_to_end(&mut head)?;
    let mut content = head.chain(&mut unpacked);
    let written = if Kind::of(&head) == Some(Kind::Tar) {
        list_entries(tar::Archive::new(content).entries()?, out)
    } else {
        io::copy(&mut content, out).map(drop).map_err(Fault::from)
    };
    if unpacked.limit() == 0 {
        return Err(Fault::UnpacksTooLarge);
    }
    written
}

fn list_entries(entries: tar::Entries<impl Read>, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{HEADING}")?;
    for entry in entries {
        let entry = entry?;
        let (name, kind) = (shown(&entry.path_bytes()), entry.header().entry_type());
        match entry.link_name_bytes() {
            _ if kind.is_pax_global_extensions() => {}
            _ if kind.is_dir() => writeln!(out, "{}/", name.trim_end_matches('/'))?,
            Some(destination) => writeln!(out, "{name} -> {}", shown(&destination))?,
            None => writeln!(out, "{name} ({} bytes)", entry.size())?,
        }
    }
    Ok(())
}

fn shown(name: &[u8]) -> String {
    printable(&String::from_utf8_lossy(name), 1000)
}
