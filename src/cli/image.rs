//! The limited child that decodes an image.

use std::process::ExitCode;

use super::Exit;
use crate::tools::files::pdf;

pub fn run() -> Exit {
    pdf::print_picture()?;
    Ok(ExitCode::SUCCESS)
}
