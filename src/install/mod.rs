//! Running as a service, updating, moving, repairing and removing an installation.

mod archive;
pub mod backup;
pub mod binary;
pub mod carry_over;
pub mod last_start;
pub mod layout;
pub mod release;
pub mod repair;
pub mod restore;
pub mod runner;
pub mod sealing;
pub mod service;
mod service_log;
pub mod store_file;
pub mod upgrade;

use std::path::Path;

use edgeward_ingress::{Choice, EdgeSpec, TunnelAuth};

use crate::{
    access::policy,
    config::{Config, Places, edges, file::ConfigFile},
};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn saved_config(places: &Places) -> anyhow::Result<Config> {
    let file = ConfigFile::in_folder(&places.state_dir);
    policy::load(&file).map_err(|fault| match file.offer_last_good() {
        Some(offer) if !format!("{fault:#}").contains(&offer) => {
            anyhow::anyhow!("{fault:#}; {offer}")
        }
        _ => fault,
    })
}

/// For a `config.toml` that is on its way into or out of a backup.
fn save_edge(staged: &ConfigFile, edge: &Choice) -> anyhow::Result<()> {
    staged.edit(|document| edges::save(document, edge), |_| Ok(()))
}

/// The same edge, with its one secret in the state folder's copy.
pub fn with_copied_secret(mut edge: Choice, state_dir: &Path) -> Choice {
    let file = state_dir.join(layout::edge_secret(&edge));
    match &mut edge.spec {
        EdgeSpec::Cloudflare {
            auth: TunnelAuth::Credentials(path) | TunnelAuth::Token(path),
            ..
        } => *path = file,
        EdgeSpec::OpenAi { key_file, .. } => *key_file = Some(file),
        _ => {}
    }
    edge
}
