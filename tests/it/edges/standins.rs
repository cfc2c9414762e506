//! Installs and steers the stand-ins of `tests/standins/`.
//!
//! ```ignore
//! let standins = Standins::new();           // put `standins.folder()` on the product's PATH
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

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
pub use steering::*;
use tempfile::TempDir;

pub const TUNNEL_ID: &str = "11111111-1111-4111-8111-111111111111";
pub const TUNNEL_SECRET: &str = "bWFkZS11cC1zZWNyZXQtZm9yLXRlc3RzLW9ubHktMDE=";

pub struct Standins(TempDir);

impl Standins {
    /// An empty folder of programs.
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn install<P: Steering>(&self) {
        let product = Path::new(env!("CARGO_BIN_EXE_edgeward"));
        let binary = product.with_file_name("examples").join("standin");
        assert!(
            binary.exists(),
            "run `cargo build --workspace --examples` first"
        );
        std::os::unix::fs::symlink(binary, self.folder().join(P::PROGRAM)).unwrap();
    }

    pub fn steer<P: Steering>(&self, change: impl FnOnce(&mut P)) {
        P::update(self.folder(), change);
    }

    pub fn state<P: Steering>(&self) -> P {
        P::load(self.folder())
    }

    pub fn calls<P: Steering>(&self) -> Vec<Call> {
        let text = fs::read_to_string(self.folder().join(format!("{}.calls", P::PROGRAM)));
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
        command.is_ok_and(|command| command.starts_with(self.folder().to_str().unwrap()))
    }

    /// Writes a file for `--tunnel`.
    pub fn credentials_file(&self) -> PathBuf {
        let credentials = json!({
            "AccountTag": "account", "TunnelSecret": TUNNEL_SECRET, "TunnelID": TUNNEL_ID, "Endpoint": "",
        });
        let path = self.folder().join(format!("{TUNNEL_ID}.json"));
        fs::write(&path, credentials.to_string()).unwrap();
        path
    }
}

/// The token of the same tunnel, as the dashboard shows it.
pub fn tunnel_token() -> String {
    BASE64_STANDARD.encode(json!({"a": "account", "t": TUNNEL_ID, "s": TUNNEL_SECRET}).to_string())
}
