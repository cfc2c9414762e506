//! The limited child that decodes an image.

use std::process::ExitCode;

use super::Exit;
use crate::tools::files::read_image;

pub fn run() -> Exit {
    read_image::print_picture()?;
    Ok(ExitCode::SUCCESS)
}
