//! Installs and steers the stand-ins of `tests/standins/`.
//!
//! ```text
//! let standins = Standins::new(&world);
//! standins.install::<Tailscale>();
//! standins.steer(|node: &mut Tailscale| node.desync = Some(Cure::Toggle));
//! standins.state::<Tailscale>().desync;     // None once the product has toggled Funnel
//! standins.calls::<Tailscale>();            // every run so far
//! ```
//!
//! A Funnel that edgeward has just turned on counts as settling, and is not repaired until a probe
//! has passed. So let it become ready first, and break it then.

#[path = "../../standins/steering.rs"]
mod steering;

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::{
    fs,
    path::{Path, PathBuf},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
pub use steering::*;

use crate::support::World;

pub const TUNNEL_ID: &str = "11111111-1111-4111-8111-111111111111";
pub const TUNNEL_SECRET: &str = "bWFkZS11cC1zZWNyZXQtZm9yLXRlc3RzLW9ubHktMDE=";

/// The folder that is a world's `PATH`.
pub struct Standins(PathBuf);

impl Standins {
    /// Nothing is installed yet.
    pub fn new(world: &World) -> Self {
        Self(world.bin.clone())
    }

    pub fn install<P: Steering>(&self) {
        let product = Path::new(env!("CARGO_BIN_EXE_edgeward"));
        let binary = product.with_file_name("examples").join("standin");
        assert!(
            binary.exists(),
            "run `cargo build --workspace --examples` first"
        );
        symlink(binary, self.0.join(P::PROGRAM)).unwrap();
    }

    pub fn steer<P: Steering>(&self, change: impl FnOnce(&mut P)) {
        P::update(&self.0, change);
    }

    pub fn state<P: Steering>(&self) -> P {
        P::load(&self.0)
    }

    pub fn calls<P: Steering>(&self) -> Vec<Call> {
        let text = fs::read_to_string(self.0.join(format!("{}.calls", P::PROGRAM)));
        let text = text.unwrap_or_default();
        let whole_lines = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        whole_lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Whether this run is still alive. Its command line proves that the id was not reused.
    pub fn is_alive(&self, call: &Call) -> bool {
        let command = fs::read_to_string(format!("/proc/{}/cmdline", call.pid));
        command.is_ok_and(|command| command.starts_with(self.0.to_str().unwrap()))
    }

    /// Writes a file for `--tunnel`.
    pub fn credentials_file(&self) -> PathBuf {
        let credentials = json!({
            "AccountTag": "account", "TunnelSecret": TUNNEL_SECRET, "TunnelID": TUNNEL_ID, "Endpoint": "",
        });
        let path = self.0.join(format!("{TUNNEL_ID}.json"));
        fs::write(&path, credentials.to_string()).unwrap();
        path
    }
}

/// The token of the same tunnel, as the dashboard shows it.
pub fn tunnel_token() -> String {
    BASE64_STANDARD.encode(json!({"a": "account", "t": TUNNEL_ID, "s": TUNNEL_SECRET}).to_string())
}
