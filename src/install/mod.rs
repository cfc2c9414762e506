//! Running as a service, updating, moving, mending and removing an installation.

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
pub mod service;
mod service_log;
pub mod store_file;
pub mod upgrade;

use std::path::PathBuf;

use edgeward_ingress::{EdgeSpec, TunnelAuth};

use crate::{
    access::policy,
    config::{
        Config, Places,
        file::{self, ConfigFile},
    },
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
fn save_edge(staged: &ConfigFile, edge: &EdgeSpec) -> anyhow::Result<()> {
    let table = file::table_of(edge)?;
    staged.edit(
        |document| file::set(document, "edge", Some(table.into())),
        |_| Ok(()),
    )
}

/// The same edge, with its one secret in `file`.
pub fn with_secret_in(mut spec: EdgeSpec, file: PathBuf) -> EdgeSpec {
    match &mut spec {
        EdgeSpec::Cloudflare {
            auth: TunnelAuth::Credentials(path) | TunnelAuth::Token(path),
            ..
        } => *path = file,
        EdgeSpec::OpenAi { key_file, .. } => *key_file = Some(file),
        _ => {}
    }
    spec
}
