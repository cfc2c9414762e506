//! `doctor`.

use super::{Exit, Session};

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub async fn run(_args: Args, _session: &Session) -> Exit {
    anyhow::bail!("this build has no probes")
}
