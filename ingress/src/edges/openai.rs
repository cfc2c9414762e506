//! OpenAI's Secure MCP Tunnel. tunnel-client polls OpenAI, and posts calls to the edge's own socket.
//! Over stdio it would run them one at a time.
//!
//! The tunnel does not carry the consent page, so OAuth through it can't work. It is a client of
//! its own instead, which the owner can see, limit and revoke.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::{
    Code, Context, EdgeStatus, Finding, Inspection, Origin,
    context::{API_KEY_VARIABLES, openai_key_of_environment},
    http,
    link::Link,
    programs, secrets, storage,
    tunnel::{Connector, Heard, Invocation, Patience, Transport, keep},
};

/// The name under which the owner sees the tunnel in `edgeward clients list`.
pub const OPENAI_CLIENT: &str = "openai-tunnel";
/// Carries [`Ingress::key`](crate::Ingress::key). A connector's own `Authorization` would replace ours.
pub const OPENAI_KEY_HEADER: &str = "edgeward-tunnel-key";
const SOCKET_KEY_VARIABLE: &str = "EDGEWARD_TUNNEL_KEY";
/// It would send calls for our loopback socket to the proxy too.
const PROXY_FOR_ALL: &str = "TUNNEL_CLIENT_HTTP_PROXY";
const LAST_POLL_METRIC: &str = "commands_poll_last_successful_timestamp_seconds";
/// One long poll takes up to 30 s.
const STALE_AFTER_SECS: f64 = 75.0;
/// These would add targets or tunnels, move the log, or open its admin page.
const WITHHELD: &[&str] = &[
    "ALLOW_REMOTE_UI",
    "CLOUDFLARED_",
    "HARPOON_",
    "HEALTH_",
    "LOG_",
    "MCP_",
    "OPENAI_ADMIN_KEY",
    "OPEN_WEB_UI",
    "PID_FILE",
    "TUNNEL_CLIENT_CONFIG",
    "TUNNEL_CLIENT_PROFILE",
    PROXY_FOR_ALL,
];

pub(super) async fn run(tunnel_id: String, key_file: Option<PathBuf>, link: Link) {
    let client = TunnelClient {
        tunnel_id,
        key_file,
        url_file: link.context.file("tunnel-client.url"),
        failed_polls: FailedPolls::default(),
    };
    keep(client, link).await;
}

pub(super) async fn inspect(key_file: Option<&Path>) -> Inspection {
    let program = programs::find_with_version(TunnelClient::PROGRAM).await;
    let mut findings = Vec::from_iter(program.is_none().then(missing));
    findings.extend(key(key_file).err());
    Inspection {
        findings,
        programs: Vec::from_iter(program),
        ..Inspection::default()
    }
}

fn key(file: Option<&Path>) -> Result<SecretString, Finding> {
    match file {
        Some(file) => secrets::api_key(file).map_err(secrets::unusable),
        None => openai_key_of_environment().ok_or_else(|| {
            Finding::new(
                Code::TunnelCredentialsMissing,
                "The OpenAI tunnel has no API key.",
                "Save the key in a file and add --openai-key-file FILE, or start edgeward with CONTROL_PLANE_API_KEY set.",
            )
        }),
    }
}

struct TunnelClient {
    tunnel_id: String,
    key_file: Option<PathBuf>,
    /// Where the child writes the address of its health server.
    url_file: PathBuf,
    failed_polls: FailedPolls,
}

/// The failures since the last success. They show an outage sooner than the success grows stale.
#[derive(Default)]
struct FailedPolls {
    last_success: f64,
    count: u32,
}

impl FailedPolls {
    fn is_polling(&mut self, last_success: f64, now: f64) -> bool {
        if last_success != self.last_success {
            *self = Self {
                last_success,
                count: 0,
            };
        }
        // A success in the future is from before the clock was set back.
        self.count < 3 && (now - last_success).abs() < STALE_AFTER_SECS
    }
}

impl Connector for TunnelClient {
    const PROGRAM: &str = "tunnel-client";

    fn patience(&self) -> Patience {
        Patience {
            usual: Duration::from_secs(120),
            on_new_network: Duration::from_secs(45),
        }
    }

    fn secret_file(&self) -> Option<&Path> {
        self.key_file.as_deref()
    }

    async fn prepare(&mut self, context: &Context, _: Transport) -> Result<Invocation, Finding> {
        self.failed_polls = FailedPolls::default();
        let program = programs::find(Self::PROGRAM).ok_or_else(missing)?;
        let key = key(self.secret_file())?;
        storage::write(&self.url_file, b"")?;

        let [key_variable, _] = API_KEY_VARIABLES;
        let mut command = programs::command(&program, WITHHELD);
        command
            .env(key_variable, key.expose_secret())
            .env(SOCKET_KEY_VARIABLE, context.key.expose());
        let proxy = ["CONTROL_PLANE_HTTP_PROXY", PROXY_FOR_ALL]
            .into_iter()
            .find_map(std::env::var_os);
        command.envs(proxy.map(|proxy| ("CONTROL_PLANE_HTTP_PROXY", proxy)));
        command.args(["run", "--control-plane.tunnel-id", &self.tunnel_id]);
        command.args(["--control-plane.api-key", &format!("env:{key_variable}")]);
        command.args(["--mcp.server-url", &format!("{}/mcp", context.socket_url())]);
        let header = format!("{OPENAI_KEY_HEADER}: env:{SOCKET_KEY_VARIABLE}");
        command.args(["--mcp.extra-headers", &header]);
        command.args(["--health.listen-addr", "127.0.0.1:0", "--health.url-file"]);
        command.arg(&self.url_file).args(["--log.format", "json"]);
        Ok(Invocation {
            command,
            secrets: vec![key, context.key.expose().into()],
        })
    }

    fn hear(&mut self, line: &str) -> Option<Heard> {
        let Ok(entry) = serde_json::from_str::<Value>(line) else {
            return (!line.trim().is_empty()).then(|| Heard::Complaint(line.to_owned()));
        };
        let message = entry["msg"].as_str()?;
        let error = entry["error"].as_str().unwrap_or(message).to_owned();
        if !message.starts_with("poll") || !message.ends_with("backing off") {
            return (entry["level"] == "ERROR").then_some(Heard::Complaint(error));
        }
        self.failed_polls.count = self.failed_polls.count.saturating_add(1);
        Some(match entry["status_code"].as_u64() {
            // The body is left out, since OpenAI's errors quote a part of the key.
            Some(status @ (401 | 403 | 404)) => Heard::Refused(format!("HTTP {status}")),
            _ => Heard::Complaint(error),
        })
    }

    /// `/readyz` is no use here: it ignores whether OpenAI answers.
    async fn poll(&mut self, _: &Context) -> Option<bool> {
        let health = Origin::parse(&std::fs::read_to_string(&self.url_file).ok()?).ok();
        let health = health.filter(Origin::is_loopback)?;
        let metrics = http::status_page(&format!("{health}/metrics")).await?;
        let last_success = last_poll(&String::from_utf8_lossy(&metrics)).unwrap_or_default();
        Some(
            self.failed_polls
                .is_polling(last_success, Timestamp::now().as_second() as f64),
        )
    }

    fn refused(&self, why: &str) -> Finding {
        Finding::new(
            Code::TunnelCredentialsRefused,
            format!("OpenAI refused the API key for {} ({why}).", self.tunnel_id),
            "On platform.openai.com, check that the tunnel exists and that the key may use it. A changed key file is tried at once.",
        )
    }

    fn network_remedy(&self) -> &'static str {
        "edgeward keeps trying. Check that this machine reaches api.openai.com; \
         behind a proxy, set HTTPS_PROXY and start edgeward again, or run `edgeward service install` again."
    }

    fn describe(&self, _: &mut EdgeStatus, _: bool) {}
}

fn missing() -> Finding {
    Finding::new(
        Code::TunnelClientMissing,
        "tunnel-client is not installed.",
        "Install it from https://github.com/openai/tunnel-client. edgeward then continues by itself.",
    )
}

fn last_poll(metrics: &str) -> Option<f64> {
    let sample = metrics
        .lines()
        .find_map(|line| line.strip_prefix(LAST_POLL_METRIC))?;
    sample
        .rsplit('}')
        .next()?
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_metric_is_read_with_or_without_labels() {
        for sample in [" 1800000000", "{scope=\"a b\"} 1.8e+09 17"] {
            let page = format!("# HELP {LAST_POLL_METRIC} 5\n{LAST_POLL_METRIC}{sample}\n");
            assert_eq!(last_poll(&page), Some(1.8e9));
        }
    }

    #[test]
    fn polling_means_a_recent_success_and_no_run_of_failures() {
        let mut polls = FailedPolls::default();
        assert!(!polls.is_polling(0.0, 1000.0));
        assert!(polls.is_polling(1000.0, 1060.0));
        assert!(!polls.is_polling(1000.0, 1080.0));
        assert!(!polls.is_polling(1000.0, 100.0));
        polls.count = 3;
        assert!(!polls.is_polling(1000.0, 1010.0));
        assert!(polls.is_polling(1011.0, 1012.0));
    }
}
