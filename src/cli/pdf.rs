//! The limited child that reads a PDF.

use super::Exit;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args) -> Exit {
    anyhow::bail!("this build reads no PDF")
}
