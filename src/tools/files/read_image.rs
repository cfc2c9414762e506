//! `read_image`: an image, or a page of a PDF.

use std::{fs::File, path::PathBuf};

use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    documents::{
        Converter,
        picture::{Fault, MAX_FILE_BYTES},
    },
    exec::is_client_writable,
    platform::fs,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::size,
};

#[derive(Deserialize, JsonSchema)]
pub struct ReadImage {
    path: String,
    /// Of a PDF, from 1
    page: Option<usize>,
}

impl Tool for ReadImage {
    const NAME: &'static str = "read_image";
    const TITLE: &'static str = "View an image";
    const DESCRIPTION: &'static str = "View an image or a PDF's page, scaled down if it is large.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        self.path.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let page = self.page.unwrap_or(1);
        let (file, name, converter) = call.blocking(move |call| self.open(call)).await?;
        let decoder = &call.state.files.decoder;
        let picture = decoder.picture(file, page, converter.as_deref()).await;
        let picture = picture.map_err(|fault| explain(fault, &name))?;
        let ((width, height), (shown_width, shown_height)) = (picture.full_size, picture.size);
        let mut caption = format!("{name}: {width}x{height}");
        if picture.size != picture.full_size {
            caption += &format!(", shown at {shown_width}x{shown_height}");
        }
        caption.extend(
            picture
                .pages
                .map(|pages| format!(", page {page} of {pages}")),
        );
        Ok(Reply::blocks(vec![
            ContentBlock::image(picture.base64, picture.mime_type),
            ContentBlock::text(caption),
        ]))
    }
}

impl ReadImage {
    /// With its name, and the converter that it needs.
    fn open(&self, call: &Call) -> Result<(File, String, Option<PathBuf>), ToolError> {
        let layout = call.workspace.layout();
        let (target, (file, metadata)) = layout.open_named(&self.path)?;
        let name = layout.shown(target.real());
        if metadata.len() > MAX_FILE_BYTES {
            let size = size(metadata.len());
            return Err(ToolError::Refused(format!(
                "`{name}` is {size}, and an image or PDF is at most 128 MiB. Ask the user for a smaller copy."
            )));
        }
        let mut head = [0; 12];
        fs::peek(&file, &mut head).map_err(|error| layout.failure(&target, error))?;
        let converter = Converter::is_needed_for(&head)
            .then(|| Converter::find(|program| !is_client_writable(&call.policy, program)));
        Ok((file, name, converter.flatten()))
    }
}

fn explain(fault: Fault, name: &str) -> ToolError {
    const INSTALL: &str = "Ask the owner to install libheif's tools (Debian, Ubuntu: `libheif-examples` and `libheif-plugin-libde265`; Fedora: `libheif-tools`), or ImageMagick on Windows";
    match fault {
        Fault::Unreadable(why) => ToolError::Failed(format!("`{name}` can't be read: {why}")),
        Fault::NoSuchPage(pages) => ToolError::Failed(format!("`{name}` ends with page {pages}.")),
        Fault::TooManyPixels => ToolError::Refused(format!(
            "`{name}` has too many pixels (the limit is 160 MiB decoded, about 50 megapixels). Ask the user for a smaller copy."
        )),
        Fault::Unsupported => ToolError::Failed(format!(
            "`{name}` is no PNG, JPEG, GIF, WebP, BMP, TIFF, HEIC or PDF that can be shown. Use read_text_file for SVG and Office files."
        )),
        Fault::UnsupportedTiff => ToolError::Failed(format!(
            "`{name}` is a kind of TIFF that can't be shown, such as Group 3 fax, YCbCr or one with a palette. Have it converted to PDF or PNG."
        )),
        Fault::NoConverter => ToolError::Failed(format!(
            "`{name}` is HEIC or AVIF, and this machine has no converter for it. {INSTALL}."
        )),
        Fault::NotConverted => ToolError::Failed(format!(
            "`{name}` is damaged, or this machine's converter lacks its codec. {INSTALL}, or ask the user for a JPEG."
        )),
        Fault::Damaged => ToolError::Failed(format!(
            "`{name}` is a damaged image. Ask the user for another copy."
        )),
        Fault::DecoderDied => ToolError::Refused(format!(
            "`{name}` needs more memory or time than it may have here, or is damaged. Ask the user for a smaller copy."
        )),
    }
}
