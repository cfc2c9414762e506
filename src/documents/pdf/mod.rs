//! A PDF's pages, as text or as a picture. One interpreter gives both, so the text comes from the
//! very glyphs that a person sees.

mod glyphs;
mod layout;

use std::{
    io::{self, Write},
    panic::{AssertUnwindSafe, catch_unwind},
};

use flate2::bufread::ZlibDecoder;
use hayro::{
    PixmapSettings, RenderCache, RenderSettings,
    hayro_interpret::{InterpreterCache, InterpreterSettings},
    hayro_syntax::{
        DecryptionError, Filter, LoadPdfError, Pdf,
        object::{Array, Stream},
        page::Page,
    },
    vello_cpu::color::palette::css::WHITE,
};
use image::{DynamicImage, RgbImage, RgbaImage};

use super::{Fault, Result};

pub fn open(bytes: Vec<u8>) -> Result<Pdf> {
    match Pdf::new(bytes) {
        Ok(pdf) if !pdf.pages().is_empty() => Ok(pdf),
        Err(LoadPdfError::Decryption(DecryptionError::PasswordProtected)) => Err(Fault::Password),
        Err(LoadPdfError::Decryption(_)) => Err(Fault::SaveAs("a PDF without encryption")),
        _ => Err(Fault::Damaged),
    }
}

pub fn write_text(bytes: Vec<u8>, out: &mut dyn Write) -> Result<()> {
    let is_cut_short = lacks_its_end(&bytes);
    let pdf = open(bytes)?;
    if is_cut_short {
        writeln!(out, "[This file is cut short, so parts may be missing.]")?;
    }
    let (pages, cache) = (pdf.pages(), InterpreterCache::new());
    for (number, page) in (1..).zip(pages.iter()) {
        let text = catch_unwind(AssertUnwindSafe(|| page_text(page, number, &cache)));
        let text = text.as_deref().unwrap_or("[This page can't be read.]\n");
        write!(out, "--- Page {number} of {} ---\n{text}", pages.len())?;
        // The next page may end this process.
        out.flush()?;
    }
    Ok(())
}

/// Some programs pad a file, or add a line of their own.
fn lacks_its_end(bytes: &[u8]) -> bool {
    let end = bytes.iter().rposition(|byte| *byte > b' ').unwrap_or(0);
    memchr::memmem::find(&bytes[end.saturating_sub(1024)..], b"%%EOF").is_none()
}

/// The interpreter draws what it can of damaged content, and says nothing.
fn is_damaged(page: &Page) -> bool {
    let is_whole = |stream: &Stream| {
        let packed = stream.raw_data();
        match stream.filters()[..] {
            [Filter::FlateDecode] if !packed.is_empty() => {
                io::copy(&mut ZlibDecoder::new(&*packed), &mut io::sink()).is_ok()
            }
            _ => stream.decoded_data().is_ok(),
        }
    };
    let page = page.raw();
    match (
        page.get::<Array>("Contents"),
        page.get::<Stream>("Contents"),
    ) {
        (Some(all), _) => {
            all.filter_iter::<Stream>().filter(is_whole).count() < all.raw_iter().count()
        }
        (None, Some(one)) => !is_whole(&one),
        (None, None) => page.get_ref("Contents").is_some(),
    }
}

fn page_text<'a>(page: &Page<'a>, number: usize, cache: &InterpreterCache<'a>) -> String {
    let seen = glyphs::of(page, cache);
    let mut text = layout::text(seen.glyphs);
    let missing = match (text.is_empty(), seen.has_pictures) {
        _ if is_damaged(page) => Some("This page is damaged, so text may be missing."),
        _ if seen.has_unknown => Some("Some characters on this page can't be read as text."),
        (true, false) if !seen.has_ink => return "[This page is blank.]\n".to_owned(),
        (true, _) => Some("This page has no text; it may be a scan."),
        (false, true) => Some("This page also has pictures."),
        (false, false) => None,
    };
    text.extend(
        seen.comments
            .iter()
            .map(|comment| format!("[Comment: {comment}]\n")),
    );
    text.extend(missing.map(|what| format!("[{what} See it by read_image with page={number}.]\n")));
    text
}

/// On white, with `side` pixels along its longer side.
pub fn render<'a>(page: &'a Page<'a>, side: u32) -> Option<RgbImage> {
    let (width, height) = page.render_dimensions();
    let scale = (side as f32 + 0.5) / width.max(height);
    let pixmap = hayro::render(
        page,
        &RenderCache::new(),
        &InterpreterSettings::default(),
        &RenderSettings::default(),
        &PixmapSettings {
            x_scale: scale,
            y_scale: scale,
            bg_color: WHITE,
        },
    );
    let pixels = pixmap.data_as_u8_slice().to_vec();
    let image = RgbaImage::from_raw(pixmap.width().into(), pixmap.height().into(), pixels)?;
    Some(DynamicImage::from(image).into_rgb8())
}
