//! A PDF's pages, as text or as a picture. One interpreter gives both, so the text comes from the
//! very glyphs that a person sees.

mod glyphs;
mod layout;

use std::{
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
};

use hayro::{
    PixmapSettings, RenderCache, RenderSettings,
    hayro_interpret::{InterpreterCache, InterpreterSettings},
    hayro_syntax::{DecryptionError, LoadPdfError, Pdf, page::Page},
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
    let pdf = open(bytes)?;
    let (pages, cache) = (pdf.pages(), InterpreterCache::new());
    for (number, page) in (1..).zip(pages.iter()) {
        let text = catch_unwind(AssertUnwindSafe(|| page_text(page, number, &cache)));
        let text = text.ok().flatten();
        let text = text.as_deref().unwrap_or("[This page can't be read.]\n");
        write!(out, "--- Page {number} of {} ---\n{text}", pages.len())?;
        // The next page may end this process.
        out.flush()?;
    }
    Ok(())
}

fn page_text<'a>(page: &Page<'a>, number: usize, cache: &InterpreterCache<'a>) -> Option<String> {
    let seen = glyphs::of(page, cache)?;
    let mut text = layout::text(seen.glyphs);
    let missing = match (text.is_empty(), seen.has_pictures) {
        _ if seen.has_unknown => Some("Some characters on this page can't be read as text."),
        (true, false) if !seen.has_ink => return Some("[This page is blank.]\n".to_owned()),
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
    Some(text)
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
