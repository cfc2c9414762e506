//! A picture that a chat can show: scaled down, upright, and under 1 MB.

use std::io::{self, Cursor, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, GenericImageView, ImageDecoder, ImageError, ImageFormat, ImageReader,
    ImageResult, Limits, Rgb, RgbImage,
    codecs::{
        jpeg::JpegEncoder,
        png::{CompressionType, FilterType, PngEncoder},
    },
    metadata::Orientation,
};
use serde::{Deserialize, Serialize};

use super::{Converter, Kind, pdf};

pub const MAX_FILE_BYTES: u64 = 128 << 20;
/// A photograph of 50 megapixels fits.
const MAX_DECODED_BYTES: u64 = 160 << 20;
/// Models scale anything larger down themselves.
const MAX_SIDE: u32 = 1568;
/// Under 1 MB in base64.
const MAX_BYTES: usize = 740_000;

#[derive(Serialize, Deserialize)]
pub struct Picture {
    pub base64: String,
    pub mime_type: String,
    pub size: (u32, u32),
    pub full_size: (u32, u32),
    /// Of a PDF, or of a TIFF with several.
    pub pages: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub enum Fault {
    /// Goes on from "It can't be read:".
    Unreadable(String),
    /// It has only so many.
    NoSuchPage(usize),
    TooManyPixels,
    Unsupported,
    UnsupportedTiff,
    NoConverter,
    NotConverted,
    Damaged,
    DecoderDied,
}

impl From<ImageError> for Fault {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Limits(_) => Self::TooManyPixels,
            ImageError::Unsupported(_) => Self::Unsupported,
            _ => Self::Damaged,
        }
    }
}

/// The child: prints the picture of its stdin, or the fault. Pages count from 1.
pub fn print(page: usize, converter: &Converter) -> io::Result<()> {
    let mut bytes = Vec::new();
    let read = super::limited_stdin()?
        .take(MAX_FILE_BYTES)
        .read_to_end(&mut bytes);
    let answer = read
        .map_err(|error| Fault::Unreadable(format!("{error}.")))
        .and_then(|_| picture(bytes, page.saturating_sub(1), converter));
    let mut stdout = io::stdout();
    stdout.write_all(&serde_json::to_vec(&answer)?)?;
    stdout.flush()
}

fn picture(mut bytes: Vec<u8>, index: usize, converter: &Converter) -> Result<Picture, Fault> {
    if Kind::of(&bytes) == Some(Kind::Pdf) {
        let pdf = pdf::open(bytes).map_err(|fault| Fault::Unreadable(fault.to_string()))?;
        let count = pdf.pages().len();
        let page = pdf.pages().get(index).ok_or(Fault::NoSuchPage(count))?;
        let image = pdf::render(page, MAX_SIDE).ok_or(Fault::Damaged)?;
        return Ok(Picture {
            pages: Some(count),
            ..encoded(image.into(), true)?
        });
    }
    if Converter::is_needed_for(&bytes) {
        let converted = converter.to_jpeg(&bytes).ok_or(Fault::NoConverter)?;
        bytes = converted.map_err(|_| Fault::NotConverted)?;
    }
    let pages = tiff_pages(&bytes);
    let is_tiff = !pages.is_empty();
    let pages = Some(pages).filter(|pages| pages.len() > 1);
    if let Some(pages) = &pages {
        // The decoder reads the page that the header points to.
        bytes[4..8].copy_from_slice(pages.get(index).ok_or(Fault::NoSuchPage(pages.len()))?);
    }
    let fitted = fit(&bytes).map_err(|error| match error {
        ImageError::Unsupported(_) if is_tiff => Fault::UnsupportedTiff,
        _ => error.into(),
    });
    Ok(Picture {
        pages: pages.map(|pages| pages.len()),
        ..fitted?
    })
}

/// Where each page of a TIFF starts, as the file spells it. Scanners and faxes write several.
pub(super) fn tiff_pages(bytes: &[u8]) -> Vec<[u8; 4]> {
    let is_big_endian = bytes.starts_with(b"MM\0*");
    let number = |digits: &[u8]| {
        let add = |number: usize, digit: &u8| (number << 8) | usize::from(*digit);
        if is_big_endian {
            digits.iter().fold(0, add)
        } else {
            digits.iter().rfold(0, add)
        }
    };
    let pointer_at = |at: usize| {
        let pointer: [u8; 4] = *bytes.get(at..)?.first_chunk()?;
        (1..bytes.len())
            .contains(&number(&pointer))
            .then_some(pointer)
    };
    let next = |pointer: &[u8; 4]| {
        let start = number(pointer);
        pointer_at(start + 2 + 12 * number(bytes.get(start..start + 2)?))
    };
    let first = pointer_at(4).filter(|_| is_big_endian || bytes.starts_with(b"II*\0"));
    // The pointers may go in a circle.
    std::iter::successors(first, next).take(10_000).collect()
}

fn fit(bytes: &[u8]) -> ImageResult<Picture> {
    let format = image::guess_format(bytes)?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    let (width, height) = image.dimensions();
    let is_small = width.max(height) <= MAX_SIDE;
    if !is_small {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    let was_wide = image.width() > image.height();
    image.apply_orientation(orientation);
    let full_size = if was_wide == (image.width() > image.height()) {
        (width, height)
    } else {
        (height, width)
    };

    let picture = if is_small
        && bytes.len() <= MAX_BYTES
        && orientation == Orientation::NoTransforms
        && matches!(format, ImageFormat::Png | ImageFormat::Jpeg)
    {
        Picture::new(bytes, format, &image)
    } else {
        encoded(image, format != ImageFormat::Jpeg)?
    };
    Ok(Picture {
        full_size,
        ..picture
    })
}

impl Picture {
    fn new(bytes: &[u8], format: ImageFormat, image: &DynamicImage) -> Self {
        Self {
            base64: BASE64_STANDARD.encode(bytes),
            mime_type: format.to_mime_type().to_owned(),
            size: image.dimensions(),
            full_size: image.dimensions(),
            pages: None,
        }
    }
}

/// Screenshots, drawings and pages stay sharp if they can.
fn encoded(mut image: DynamicImage, may_be_sharp: bool) -> ImageResult<Picture> {
    // PNG has no floating point, which TIFF has.
    if image.color().bytes_per_pixel() > 8 {
        image = image.into_rgba8().into();
    }
    if may_be_sharp {
        let mut bytes = Vec::new();
        // Trying every filter on every row is slow, and saves little.
        let png = PngEncoder::new_with_quality(&mut bytes, CompressionType::Fast, FilterType::Up);
        image.write_with_encoder(png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Picture::new(&bytes, ImageFormat::Png, &image));
        }
    }
    let mut image = DynamicImage::from(on_white(image));
    loop {
        let mut bytes = Vec::new();
        image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 82))?;
        if bytes.len() <= MAX_BYTES {
            return Ok(Picture::new(&bytes, ImageFormat::Jpeg, &image));
        }
        // The size goes by the area. Aim a little lower, so that one more try is enough.
        let scale = (MAX_BYTES as f64 / bytes.len() as f64).sqrt() * 0.95;
        let side = (f64::from(image.width().max(image.height())) * scale) as u32;
        image = image.thumbnail(side, side);
    }
}

/// JPEG has no transparency, and dropping it would turn a clear background black.
fn on_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|channel| (channel * alpha / 255 + 255 - alpha) as u8))
    })
}
