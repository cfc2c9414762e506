//! `commands`.

use super::{Exit, Session};

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _session: &Session) -> Exit {
    match command {}
}
