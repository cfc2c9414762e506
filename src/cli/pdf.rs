//! The limited child that reads a PDF.

use std::process::ExitCode;

use super::Exit;
use crate::tools::files::pdf;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args) -> Exit {
    Ok(if pdf::print_text() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
