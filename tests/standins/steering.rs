//! The files through which a test steers a stand-in. Both sides compile this module.
//!
//! The default of each is a healthy program. A running stand-in sees changes within 20 ms.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::SocketAddr,
    path::Path,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub trait Steering: Default + Serialize + DeserializeOwned {
    const PROGRAM: &str;

    fn load(folder: &Path) -> Self {
        let saved = fs::read(folder.join(format!("{}.json", Self::PROGRAM)));
        saved.map_or_else(
            |_| Self::default(),
            |bytes| serde_json::from_slice(&bytes).unwrap(),
        )
    }

    fn update<T>(folder: &Path, change: impl FnOnce(&mut Self) -> T) -> T {
        let file = |suffix| folder.join(format!("{}.{suffix}", Self::PROGRAM));
        let lock = File::create(file("lock")).unwrap();
        lock.lock().unwrap();
        let mut steering = Self::load(folder);
        let result = change(&mut steering);
        fs::write(file("new"), serde_json::to_vec(&steering).unwrap()).unwrap();
        fs::rename(file("new"), file("json")).unwrap();
        result
    }
}

/// One run of a stand-in. `--version` is not recorded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub pid: u32,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Another run of the same program was alive when this one began.
    pub had_twin: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cloudflared {
    /// 2026.8.2 unless set.
    pub version: Option<String>,
    pub network: Network,
    /// Exits with this code, at its start or as soon as it is set.
    pub exit: Option<i32>,
    /// Routes that the dashboard pushes after connecting: host name and service.
    pub dashboard: Vec<(String, String)>,
    /// The tunnel was just made, and is refused at first. A quick tunnel always is.
    pub is_new: bool,
    pub ignores_sigterm: bool,
    /// Floods its log with huge lines and escape sequences, and dies quoting its secret.
    pub hostile_log: bool,
    /// Plays Cloudflare's edge here, in plain HTTP. A quick tunnel buffers responses.
    pub edge: Option<SocketAddr>,
}

impl Steering for Cloudflared {
    const PROGRAM: &str = "cloudflared";
}

/// What happens when a tunnel dials its service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    #[default]
    Open,
    Down,
    UdpBlocked,
    /// The credentials or the key are refused. A new quick tunnel gets 429.
    Refused,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tailscale {
    pub version: String,
    pub daemon_running: bool,
    pub backend_state: String,
    /// The node's name, without the trailing dot.
    pub name: String,
    /// RFC 3339.
    pub key_expiry: Option<String>,
    pub health: Vec<String>,
    pub policy: Policy,
    pub operator: bool,
    pub shields_up: bool,
    /// What `funnel status --json` prints.
    pub serve: serde_json::Value,
    /// The next `funnel status` comes before the daemon has logged in, and so prints `{}`.
    pub still_logging_in: bool,
    /// While set, the control plane does not know that Funnel is on, so a test should drop TLS.
    /// The stand-in clears it when the cure is applied.
    pub desync: Option<Cure>,
    /// While set, the node has no certificate: each handshake starts an order, which fails after
    /// this many seconds. A test should count it in `orders`, and end it with an alert.
    pub orders_fail_after: Option<u64>,
    pub orders: u32,
    /// There is none after `tailscale logout`, or once the key has expired.
    pub has_login_link: bool,
}

impl Default for Tailscale {
    fn default() -> Self {
        Self {
            version: "1.103.0".into(),
            daemon_running: true,
            backend_state: "Running".into(),
            name: "box.tail0.ts.net".into(),
            key_expiry: None,
            health: Vec::new(),
            policy: Policy::Allowed,
            operator: true,
            shields_up: false,
            serve: serde_json::json!({}),
            still_logging_in: false,
            desync: None,
            orders_fail_after: None,
            orders: 0,
            has_login_link: true,
        }
    }
}

impl Steering for Tailscale {
    const PROGRAM: &str = "tailscale";
}

/// Whether the tailnet allows Funnel, and if not, what the CLI does after printing the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    Allowed,
    DeniedAndHangs,
    DeniedAndExitsZero,
    /// The control plane takes 4 s to give the link. Then the CLI hangs.
    DeniedSlowly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cure {
    Reapply,
    Toggle,
    Nothing,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TunnelClient {
    pub network: Network,
    /// JSON-RPC messages from ChatGPT. Each is posted to the MCP server once.
    pub requests: Vec<serde_json::Value>,
    /// What the MCP server has answered.
    pub responses: Vec<serde_json::Value>,
}

impl Steering for TunnelClient {
    const PROGRAM: &str = "tunnel-client";
}
