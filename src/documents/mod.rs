//! Text and pictures from PDFs, Office files, archives and images.
//!
//! A bad file can make a parser overflow its stack or exhaust the memory. So all but [`Kind::of`]
//! runs in a child of this binary, which limits itself and gets the file as its stdin.

mod archive;
mod heif;
mod odf;
mod package;
mod pdf;
pub mod picture;
mod prose;
mod sheet;
mod slides;
#[cfg(test)]
mod tests;
mod word;
mod xls;
mod xlsx;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    time::Duration,
};

pub use heif::Converter;
use package::Package;

use crate::platform::runtime;

const MAX_MEMORY: u64 = 1 << 30;
const MAX_CPU: Duration = Duration::from_secs(60);
const MAX_UNPACKED_BYTES: u64 = 256 << 20;

/// Marks the child's own reason for failing, among whatever the runtime prints.
const REASON: &str = "document-text: ";
/// The child's last word. An exit code is less sure: under Wine a stack overflow gives 0.
const FINISHED: &str = "document-text finished";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pdf,
    /// An archive, or an Office or OpenDocument file.
    Zip,
    /// The container of Office before 2007, and of any Office file with a password.
    Compound,
    Gzip,
    Tar,
}

impl Kind {
    /// By a file's first bytes, whatever it is called.
    pub fn of(head: &[u8]) -> Option<Self> {
        // Web servers are known to put a BOM or a blank line before a PDF.
        let start = head.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(head);
        match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            [0xD0, 0xCF, 0x11, 0xE0, 0xA1, 0xB1, ..] => Some(Self::Compound),
            [0x1F, 0x8B, 8, ..] => Some(Self::Gzip),
            _ if matches!(head.get(257..265), Some(b"ustar\x0000" | b"ustar  \0")) => {
                Some(Self::Tar)
            }
            _ => (start.trim_ascii_start().starts_with(b"%PDF-")).then_some(Self::Pdf),
        }
    }
}

/// Each goes on from "It can't be read:".
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it is damaged. Ask the user for another copy.")]
    Damaged,
    #[error("it needs a password. Ask the user for a copy without one.")]
    Password,
    #[error("it unpacks to more than 256 MiB. Ask the user for the part that you need.")]
    UnpacksTooLarge,
    #[error("it is larger than 128 MiB. Ask the user for the part that you need.")]
    TooLarge,
    #[error("its format is not supported. Ask the user to save it as {0}.")]
    SaveAs(&'static str),
}

type Result<T> = std::result::Result<T, Fault>;

macro_rules! means_damaged {
    ($($error:ty),*) => {$(
        impl From<$error> for Fault {
            fn from(_: $error) -> Self {
                Self::Damaged
            }
        }
    )*};
}
means_damaged!(io::Error, zip::result::ZipError, quick_xml::Error);

/// The child: prints the text of its stdin, and says whether that was all of it.
pub fn print_text() -> bool {
    let mut out = BufWriter::with_capacity(32 << 10, io::stdout().lock());
    let written = limited_stdin()
        .map_err(Fault::from)
        .and_then(|file| write_text(file, &mut out));
    let flushed = out.flush().map_err(Fault::from);
    written
        .and(flushed)
        .inspect(|()| eprint!("{FINISHED}"))
        .inspect_err(|fault| eprintln!("{REASON}{fault}"))
        .is_ok()
}

/// Why the child that printed this on its stderr stopped early, if it did.
pub fn reason_in(stderr: &str) -> Option<&str> {
    let own = stderr.lines().find_map(|line| line.strip_prefix(REASON));
    let died = "it is damaged, or needs more memory or time than it may have. Ask the user for a smaller or plainer copy.";
    own.or((!stderr.ends_with(FINISHED)).then_some(died))
}

fn limited_stdin() -> io::Result<File> {
    runtime::limit_self(MAX_MEMORY, MAX_CPU);
    // A panic is reported as damage, in its place.
    std::panic::set_hook(Box::new(|_| {}));
    runtime::stdin_as_file()
}

fn write_text(file: File, out: &mut dyn Write) -> Result<()> {
    let mut source = BufReader::new(file);
    match Kind::of(source.fill_buf()?).ok_or(Fault::Damaged)? {
        Kind::Pdf => pdf::write_text(whole(source)?, out),
        Kind::Compound => xls::write_text(whole(source)?, out),
        Kind::Gzip => archive::write_gzip(source, out),
        Kind::Tar => archive::list_tar(source, out),
        Kind::Zip => {
            let mut package = Package::open(source)?;
            if let Some(kind) = odf::Kind::of(&mut package) {
                return odf::write_text(&mut package, kind, out);
            }
            let main = package.main_part().unwrap_or_default();
            match main.split('/').next() {
                _ if main.ends_with(".bin") => Err(Fault::SaveAs("xlsx")),
                Some("word") => word::write_text(&mut package, &main, out),
                Some("ppt") => slides::write_text(&mut package, &main, out),
                Some("xl") => xlsx::write_text(&mut package, &main, out),
                _ => archive::list_zip(&package.zip, out),
            }
        }
    }
}

/// For the formats that are parsed in memory.
fn whole(mut source: BufReader<File>) -> Result<Vec<u8>> {
    let length = source.get_ref().metadata()?.len();
    if length > 128 << 20 {
        return Err(Fault::TooLarge);
    }
    let mut bytes = Vec::with_capacity(length as usize);
    io::Read::read_to_end(&mut source, &mut bytes)?;
    Ok(bytes)
}
