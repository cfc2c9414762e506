//! HEIC and AVIF, which phones take photos in. The one Rust decoder for HEIC is under the AGPL, so
//! a program of the system converts them.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use edgeward_common::{private, process::unguarded};

/// libheif's two names, macOS's own, and ImageMagick.
const PROGRAMS: [&str; 4] = ["heif-dec", "heif-convert", "sips", "magick"];

#[derive(clap::Args)]
pub struct Converter {
    #[arg(long, requires = "scratch")]
    pub program: Option<PathBuf>,
    /// An empty private folder. The parent removes it, since this process may be killed.
    #[arg(long)]
    pub scratch: Option<PathBuf>,
}

impl Converter {
    pub fn is_needed_for(head: &[u8]) -> bool {
        const BRANDS: [&[u8]; 8] = [
            b"heic", b"heix", b"hevc", b"heim", b"mif1", b"msf1", b"avif", b"avis",
        ];
        head.get(4..8) == Some(b"ftyp") && head.get(8..12).is_some_and(|own| BRANDS.contains(&own))
    }

    /// The first on `PATH` that may be run.
    pub fn find(is_trusted: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        let found = PROGRAMS.iter().flat_map(which::which_all).flatten();
        found
            .filter(|path| path.is_absolute() && is_trusted(path))
            .find(|path| dunce::canonicalize(path).is_ok_and(|real| is_trusted(&real)))
    }

    /// `None` if there is no program.
    pub(super) fn to_jpeg(&self, bytes: &[u8]) -> Option<io::Result<Vec<u8>>> {
        Some(convert(
            self.program.as_ref()?,
            self.scratch.as_ref()?,
            bytes,
        ))
    }
}

fn convert(program: &Path, scratch: &Path, bytes: &[u8]) -> io::Result<Vec<u8>> {
    io::Write::write_all(&mut private::open(&scratch.join("in.heic"))?, bytes)?;
    let arguments: &[&str] = match program.file_stem().and_then(|name| name.to_str()) {
        Some("sips") => &["-s", "format", "jpeg", "in.heic", "--out", "out.jpg"],
        Some("magick") => &["heic:in.heic[0]", "out.jpg"],
        _ => &["in.heic", "out.jpg"],
    };
    let status = unguarded(program)
        .args(arguments)
        .current_dir(scratch)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    if !status.success() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    // libheif numbers the images of a burst.
    std::fs::read(scratch.join("out.jpg")).or_else(|_| std::fs::read(scratch.join("out-1.jpg")))
}
