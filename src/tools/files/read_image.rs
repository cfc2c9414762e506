//! `read_image`: a picture that a chat can show: scaled down, upright, and under 1 MB.
//!
//! A limited child decodes it, since a failed allocation ends the process that makes it.

use std::{
    fs::File,
    io::{self, Cursor, Read, Write},
    time::Duration,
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
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use crate::{
    platform::runtime,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, size},
};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// A photograph of 50 megapixels fits.
const MAX_DECODED_BYTES: u64 = 160 << 20;
/// Models scale anything larger down themselves.
const MAX_SIDE: u32 = 1568;
/// Under 1 MB in base64.
const MAX_BYTES: usize = 740_000;
const MAX_DECODER_BYTES: u64 = 1 << 30;
const MAX_DECODER_CPU: Duration = Duration::from_secs(60);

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
        let (file, name) = call.blocking(move |call| self.open(call)).await?;
        let _turn = call.state.files.decoders.acquire().await;
        let decoded = decode(file).await.map_err(|error| {
            ToolError::Failed(format!(
                "The image decoder can't be run ({error}). Ask the owner to run `edgeward doctor`."
            ))
        })?;
        let picture = decoded.map_err(|fault| fault.explain(&name))?;
        let ((width, height), (shown_width, shown_height)) = (picture.full_size, picture.size);
        let scaled = if picture.size == picture.full_size {
            String::new()
        } else {
            format!(", shown at {shown_width}x{shown_height}")
        };
        Ok(Reply::blocks(vec![
            ContentBlock::image(picture.base64, picture.mime_type),
            ContentBlock::text(format!("{name}: {width}x{height}{scaled}")),
        ]))
    }
}

impl ReadImage {
    fn open(&self, call: &Call) -> Result<(File, String), ToolError> {
        let layout = call.workspace.layout();
        let target = layout.resolve(&self.path, None, Access::Read)?;
        let ((file, metadata), name) = (layout.open(&target)?, layout.shown(target.real()));
        if metadata.len() > MAX_FILE_BYTES {
            let size = size(metadata.len());
            return Err(ToolError::Refused(format!(
                "`{name}` is {size}, and an image is at most 64 MiB. Ask the user for a smaller copy."
            )));
        }
        Ok((file, name))
    }
}

#[derive(Serialize, Deserialize)]
struct Picture {
    base64: String,
    mime_type: String,
    size: (u32, u32),
    full_size: (u32, u32),
}

#[derive(Serialize, Deserialize)]
enum Fault {
    Unreadable(String),
    TooManyPixels,
    Unsupported,
    Damaged,
    DecoderDied,
}

impl Fault {
    fn explain(self, name: &str) -> ToolError {
        match self {
            Self::Unreadable(why) => ToolError::Failed(format!("`{name}` can't be read: {why}.")),
            Self::TooManyPixels => ToolError::Refused(format!(
                "`{name}` has too many pixels (the limit is 160 MiB decoded, about 50 megapixels). Ask the user for a smaller copy."
            )),
            Self::Unsupported => ToolError::Failed(format!(
                "`{name}` is no PNG, JPEG, GIF, WebP or BMP that can be shown. Use read_text_file for SVG or PDF; HEIC, AVIF and TIFF must be converted first."
            )),
            Self::Damaged => ToolError::Failed(format!(
                "`{name}` is a damaged image. Ask the user for another copy."
            )),
            Self::DecoderDied => ToolError::Refused(format!(
                "`{name}` needs more memory or time than it may have here, or is damaged. Ask the user for a smaller copy."
            )),
        }
    }
}

async fn decode(file: File) -> io::Result<Result<Picture, Fault>> {
    let mut child = super::decoder::spawn("fit-image", file).await?;
    let mut answer = Vec::new();
    if let Some(stdout) = &mut child.stdout {
        stdout.read_to_end(&mut answer).await?;
    }
    Ok(serde_json::from_slice(&answer).unwrap_or(Err(Fault::DecoderDied)))
}

/// The child: reads an image from stdin, and prints the picture or the fault.
pub fn print_picture() -> io::Result<()> {
    runtime::limit_self(MAX_DECODER_BYTES, MAX_DECODER_CPU);
    let mut bytes = Vec::new();
    let answer = match io::stdin().take(MAX_FILE_BYTES).read_to_end(&mut bytes) {
        Err(error) => Err(Fault::Unreadable(error.to_string())),
        Ok(_) => fit(bytes).map_err(|error| match error {
            ImageError::Limits(_) => Fault::TooManyPixels,
            ImageError::Unsupported(_) => Fault::Unsupported,
            _ => Fault::Damaged,
        }),
    };
    let mut stdout = io::stdout();
    stdout.write_all(&serde_json::to_vec(&answer)?)?;
    stdout.flush()
}

fn fit(bytes: Vec<u8>) -> ImageResult<Picture> {
    let format = image::guess_format(&bytes)?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(&bytes), format);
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

    let picture = |bytes: &[u8], format: ImageFormat, image: &DynamicImage| Picture {
        base64: BASE64_STANDARD.encode(bytes),
        mime_type: format.to_mime_type().to_owned(),
        size: image.dimensions(),
        full_size,
    };
    if is_small
        && bytes.len() <= MAX_BYTES
        && orientation == Orientation::NoTransforms
        && matches!(format, ImageFormat::Png | ImageFormat::Jpeg)
    {
        return Ok(picture(&bytes, format, &image));
    }

    // Screenshots and drawings stay sharp if they can.
    if format != ImageFormat::Jpeg {
        let mut bytes = Vec::new();
        // Trying every filter on every row is slow, and saves little.
        let png = PngEncoder::new_with_quality(&mut bytes, CompressionType::Fast, FilterType::Up);
        image.write_with_encoder(png)?;
        if bytes.len() <= MAX_BYTES {
            return Ok(picture(&bytes, ImageFormat::Png, &image));
        }
    }
    let mut image = DynamicImage::from(on_white(image));
    loop {
        let mut bytes = Vec::new();
        image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 82))?;
        if bytes.len() <= MAX_BYTES {
            return Ok(picture(&bytes, ImageFormat::Jpeg, &image));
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
