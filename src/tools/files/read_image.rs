//! `read_image`: a picture that a chat can show: scaled down, upright, and under 1 MB.

use std::{
    io::{Cursor, Read},
    sync::Arc,
};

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
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, size},
};

const LARGEST_FILE: u64 = 64 << 20;
/// A photograph of 50 megapixels fits.
const MOST_DECODED_BYTES: u64 = 160 << 20;
/// Models scale anything larger down themselves.
const LONGEST_SIDE: u32 = 1568;
/// Under 1 MB in base64.
const MOST_BYTES: usize = 740_000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadImage {
    path: String,
}

impl Tool for ReadImage {
    const NAME: &'static str = "read_image";
    const TITLE: &'static str = "View an image";
    const DESCRIPTION: &'static str =
        "View a PNG, JPEG, GIF, WebP or BMP image, scaled down if it is large.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let turn = Arc::clone(&call.state.files.decoders).acquire_owned().await;
        call.blocking(move |call| {
            let _turn = turn;
            self.read(call)
        })
        .await
    }
}

impl ReadImage {
    fn read(&self, call: &Call) -> Result<Reply, ToolError> {
        let layout = call.workspace.layout();
        let target = layout.resolve(&self.path, None, Access::Read)?;
        let ((file, metadata), name) = (layout.open(&target)?, layout.shown(target.real()));
        if metadata.len() > LARGEST_FILE {
            let size = size(metadata.len());
            return Err(ToolError::Refused(format!(
                "`{name}` is {size}, and an image is at most 64 MiB. Ask the user for a smaller copy."
            )));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(LARGEST_FILE)
            .read_to_end(&mut bytes)
            .map_err(|error| layout.failure(&target, error))?;
        let picture = fit(bytes).map_err(|error| match error {
            ImageError::Limits(_) => ToolError::Refused(format!(
                "`{name}` has too many pixels (the limit is 160 MiB decoded, about 50 megapixels). Ask the user for a smaller copy."
            )),
            ImageError::Unsupported(_) => ToolError::Failed(format!(
                "`{name}` is no PNG, JPEG, GIF, WebP or BMP that can be shown. Use read_text_file for SVG or PDF; HEIC, AVIF and TIFF must be converted first."
            )),
            _ => ToolError::Failed(format!("`{name}` is a damaged image. Ask the user for another copy.")),
        })?;
        let ((width, height), (shown_width, shown_height)) = (picture.full_size, picture.size);
        let scaled = if picture.size == picture.full_size {
            String::new()
        } else {
            format!(", shown at {shown_width}x{shown_height}")
        };
        Ok(Reply::blocks(vec![
            ContentBlock::image(
                BASE64_STANDARD.encode(&picture.bytes),
                picture.format.to_mime_type(),
            ),
            ContentBlock::text(format!("{name}: {width}x{height}{scaled}")),
        ]))
    }
}

struct Picture {
    bytes: Vec<u8>,
    format: ImageFormat,
    size: (u32, u32),
    full_size: (u32, u32),
}

fn fit(bytes: Vec<u8>) -> ImageResult<Picture> {
    let format = image::guess_format(&bytes)?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MOST_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    let (width, height) = image.dimensions();
    let is_small = width.max(height) <= LONGEST_SIDE;
    if is_small
        && bytes.len() <= MOST_BYTES
        && orientation == Orientation::NoTransforms
        && matches!(format, ImageFormat::Png | ImageFormat::Jpeg)
    {
        return Ok(Picture {
            bytes,
            format,
            size: (width, height),
            full_size: (width, height),
        });
    }
    if !is_small {
        image = image.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    }
    let was_wide = image.width() > image.height();
    image.apply_orientation(orientation);
    let full_size = if was_wide == (image.width() > image.height()) {
        (width, height)
    } else {
        (height, width)
    };

    // Screenshots and drawings stay sharp if they can.
    if format != ImageFormat::Jpeg {
        let mut bytes = Vec::new();
        // Trying every filter on every row is slow, and saves little.
        let png = PngEncoder::new_with_quality(&mut bytes, CompressionType::Fast, FilterType::Up);
        image.write_with_encoder(png)?;
        if bytes.len() <= MOST_BYTES {
            return Ok(Picture {
                bytes,
                format: ImageFormat::Png,
                size: image.dimensions(),
                full_size,
            });
        }
    }
    let mut image = DynamicImage::from(on_white(image));
    loop {
        let mut bytes = Vec::new();
        image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 82))?;
        if bytes.len() <= MOST_BYTES {
            return Ok(Picture {
                bytes,
                format: ImageFormat::Jpeg,
                size: image.dimensions(),
                full_size,
            });
        }
        // The size goes by the area. Aim a little lower, so that one more try is enough.
        let scale = (MOST_BYTES as f64 / bytes.len() as f64).sqrt() * 0.95;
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
