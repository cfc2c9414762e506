//! Cloudflare tunnels through cloudflared: by credentials file, by token, or quick.

mod log;
mod routes;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::text::printable;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{announce_new_name, version_numbers};
use crate::{
    Code, Context, EdgeStatus, Finding, Inspection, Origin, Phase, Program, TunnelAuth, http,
    link::Link,
    programs,
    secrets::{self, TunnelSecret},
    storage,
    tunnel::{Connector, Heard, Invocation, Patience, Transport, keep},
};

/// The first version with `--output json`. `--token-file` is older.
const MIN_VERSION: &str = "2025.6.1";
const DOWNLOADS: &str = "https://github.com/cloudflare/cloudflared/releases";

pub(super) enum Tunnel {
    Named { origin: Origin, auth: TunnelAuth },
    Quick,
}

pub(super) async fn run(tunnel: Tunnel, link: Link) {
    let cloudflared = Cloudflared {
        tunnel,
        secret_copy: link.context.file("cloudflared-secret"),
        child: ChildFacts::default(),
    };
    keep(cloudflared, link).await;
}

/// A quick tunnel has no `auth`.
pub(super) async fn inspect(auth: Option<&TunnelAuth>) -> Inspection {
    let mut inspection = Inspection::default();
    match find().await {
        Ok(program) => {
            inspection.findings.extend(check_version(&program).err());
            inspection.programs.push(program);
        }
        Err(missing) => inspection.findings.push(missing),
    }
    let unusable = auth.and_then(|auth| read_secret(auth).err());
    inspection.findings.extend(unusable);
    inspection
}

struct Cloudflared {
    tunnel: Tunnel,
    /// cloudflared reads this clean copy, since the owner's file may be in any form.
    secret_copy: PathBuf,
    child: ChildFacts,
}

/// What the current child has told us.
#[derive(Default)]
struct ChildFacts {
    metrics: Option<SocketAddr>,
    connector_id: Option<String>,
    quick_origin: Option<Origin>,
    wrong_route: Option<Finding>,
}

impl Connector for Cloudflared {
    const PROGRAM: &str = "cloudflared";

    fn patience(&self) -> Patience {
        let (usual, on_new_network) = match self.tunnel {
            Tunnel::Named { .. } => (30, 10),
            // A restart costs the name, and with it every client.
            Tunnel::Quick => (120, 90),
        };
        Patience {
            usual: Duration::from_secs(usual),
            on_new_network: Duration::from_secs(on_new_network),
        }
    }

    fn secret_file(&self) -> Option<&Path> {
        match &self.tunnel {
            Tunnel::Named { auth, .. } => Some(auth.path()),
            Tunnel::Quick => None,
        }
    }

    async fn prepare(
        &mut self,
        context: &Context,
        transport: Transport,
    ) -> Result<Invocation, Finding> {
        self.child = ChildFacts::default();
        let program = find().await?;
        check_version(&program)?;
        // Without a config file of ours, the rules in the user's would silently beat `--url`.
        let config = context.file("cloudflared.yml");
        storage::write(&config, b"{}\n")?;

        // A misplaced flag makes cloudflared exit 0, so the order here matters.
        let mut command = programs::command(&program.path, &["TUNNEL_"]);
        command.args(["tunnel", "--config"]).arg(config);
        command.args(["--no-autoupdate", "--output", "json"]);
        command.args(["--metrics", "127.0.0.1:0", "--grace-period", "2s"]);
        let socket = context.socket_url();
        let mut route = vec!["--url", socket.as_str()];
        match (transport, &self.tunnel) {
            (Transport::Fallback, _) => route.extend(["--protocol", "http2"]),
            // A quick tunnel is otherwise QUIC only.
            (Transport::Preferred, Tunnel::Quick) => route.extend(["--protocol", "auto"]),
            (Transport::Preferred, Tunnel::Named { .. }) => {}
        }
        let Tunnel::Named { auth, .. } = &self.tunnel else {
            command.args(route);
            return Ok(Invocation {
                command,
                secrets: Vec::new(),
            });
        };
        let secret = read_secret(auth)?;
        storage::write(
            &self.secret_copy,
            secret.clean_file.expose_secret().as_bytes(),
        )?;
        let (flag, id) = match auth {
            TunnelAuth::Credentials(_) => ("--credentials-file", Some(secret.id.to_string())),
            TunnelAuth::Token(_) => ("--token-file", None),
        };
        command
            .args(["run", flag])
            .arg(&self.secret_copy)
            .args(route)
            .args(id);
        Ok(Invocation {
            command,
            secrets: vec![secret.clean_file, secret.secret],
        })
    }

    fn hear(&mut self, line: &str) -> Option<Heard> {
        let line = log::Line::parse(line);
        self.child.metrics = self.child.metrics.or_else(|| line.metrics_address());
        line.classify()
    }

    async fn poll(&mut self, context: &Context) -> Option<bool> {
        let metrics = self.child.metrics?;
        let ready = page(metrics, "ready").await?;
        self.child.connector_id = ready["connectorId"].as_str().map(|id| printable(id, 64));
        if ready["readyConnections"].as_u64()? == 0 {
            return Some(false);
        }
        match &self.tunnel {
            Tunnel::Named { origin, auth } => {
                // cloudflared has read it by now, and a sealed secret must not lie open beside itself.
                let is_sealed = |kept: Vec<u8>| edgeward_common::keychain::is_sealed(&kept);
                if self.secret_copy.exists() && std::fs::read(auth.path()).is_ok_and(is_sealed) {
                    std::fs::remove_file(&self.secret_copy).ok();
                }
                if let Some(config) = page(metrics, "config").await {
                    self.child.wrong_route =
                        routes::check(&config, origin, context.gate, context.target());
                }
            }
            Tunnel::Quick => {
                let name = page(metrics, "quicktunnel").await?;
                self.child.quick_origin = Some(Origin::parse(name["hostname"].as_str()?).ok()?);
            }
        }
        Some(true)
    }

    fn refused(&self, why: &str) -> Finding {
        let remedy = match &self.tunnel {
            Tunnel::Named { auth: TunnelAuth::Credentials(file), .. } => format!(
                "The tunnel was deleted or its secret changed. Check `cloudflared tunnel list`, and replace {}.",
                file.display()
            ),
            Tunnel::Named { auth: TunnelAuth::Token(file), .. } => format!(
                "Copy the tunnel's current token from Cloudflare's dashboard into {}.",
                file.display()
            ),
            Tunnel::Quick => "edgeward asks for a new quick tunnel in a minute. For a URL that lasts, use Funnel or a named tunnel.".into(),
        };
        Finding::new(
            Code::TunnelCredentialsRefused,
            format!("Cloudflare refused the tunnel ({why})."),
            remedy,
        )
    }

    fn network_remedy(&self) -> &'static str {
        "edgeward keeps trying. Check that this machine is online and may connect out to port 7844."
    }

    fn describe(&self, status: &mut EdgeStatus, is_udp_blocked: bool) {
        status.connector_id.clone_from(&self.child.connector_id);
        if matches!(self.tunnel, Tunnel::Quick) && status.origin != self.child.quick_origin {
            status.origin.clone_from(&self.child.quick_origin);
            announce_new_name(status, Duration::from_mins(2));
        }
        if status.phase != Phase::Up {
            return;
        }
        if let Some(finding) = &self.child.wrong_route {
            status.phase = Phase::Blocked;
            status.findings.push(finding.clone());
        }
        if is_udp_blocked {
            status.findings.push(Finding::new(
                Code::TunnelUdpBlocked,
                "QUIC did not get through to Cloudflare, so the tunnel runs over HTTP/2.",
                "It works as it is. For QUIC, allow outgoing UDP to port 7844.",
            ));
        }
    }
}

impl Drop for Cloudflared {
    fn drop(&mut self) {
        // A quick tunnel may run beside the named one whose copy it is.
        if self.secret_file().is_some() {
            std::fs::remove_file(&self.secret_copy).ok();
        }
    }
}

async fn page(metrics: SocketAddr, name: &str) -> Option<Value> {
    serde_json::from_slice(&http::status_page(&format!("http://{metrics}/{name}")).await?).ok()
}

async fn find() -> Result<Program, Finding> {
    let found = programs::find_with_version(Cloudflared::PROGRAM).await;
    found.ok_or_else(|| {
        Finding::new(
            Code::CloudflaredMissing,
            "cloudflared is not installed.",
            format!("Install it from {DOWNLOADS}. edgeward then continues by itself."),
        )
    })
}

/// A build that states no version is given its chance.
fn check_version(program: &Program) -> Result<(), Finding> {
    let version = program.version.as_deref().unwrap_or_default();
    if version_numbers(version).is_none_or(|numbers| Some(numbers) >= version_numbers(MIN_VERSION))
    {
        return Ok(());
    }
    Err(Finding::new(
        Code::CloudflaredTooOld,
        format!(
            "{} is version {version}; edgeward needs {MIN_VERSION} or later.",
            program.path.display()
        ),
        format!("Update it with your package manager or from {DOWNLOADS}."),
    ))
}

fn read_secret(auth: &TunnelAuth) -> Result<TunnelSecret, Finding> {
    let secret = match auth {
        TunnelAuth::Credentials(path) => secrets::credentials(path),
        TunnelAuth::Token(path) => secrets::token(path),
    };
    secret.map_err(secrets::unusable)
}
