//! The faults of Tailscale and Cloudflare, through their stand-ins, each named first by `doctor`.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::lab::*;
use crate::{
    edges::standins::{Cloudflared, Cure, Network, Policy, Standins, Tailscale},
    support::{Process, World, free_port},
};

/// A lab whose edge is run by a stand-in.
pub struct Tunnel {
    pub lab: Lab,
    pub standins: Arc<Standins>,
    pub flags: Vec<String>,
}

impl Tunnel {
    async fn without_program(name: &str) -> Self {
        let mut lab = Lab::new(name).await;
        let standins = Arc::new(Standins::new(&lab.world));
        lab.world.set("PROBE_INTERVAL_SECS", "1");
        Self {
            lab,
            standins,
            flags: Vec::new(),
        }
    }

    /// Funnel is already on, so its name is not new. The relay drops TLS while it is out of step.
    pub async fn funnel() -> Self {
        let mut tunnel = Self::without_program(&Tailscale::default().name).await;
        let (site, gate) = (format!("{}:443", tunnel.lab.name), tunnel.lab.world.gate());
        tunnel.standins.install::<Tailscale>();
        tunnel.standins.steer(|node: &mut Tailscale| {
            node.serve = json!({
                "TCP": {"443": {"HTTPS": true}},
                "Web": {&site: {"Handlers": {"/": {"Proxy": gate}}}},
                "AllowFunnel": {&site: true},
            });
        });
        tunnel
            .lab
            .proxy("proxy_set_header Host $host; proxy_set_header Tailscale-Funnel-Request ?1;")
            .await;
        let standins = tunnel.standins.clone();
        tunnel.lab.fate(move || {
            let node = standins.state::<Tailscale>();
            let is_on = node.desync.is_none() && node.serve["AllowFunnel"][&site] == true;
            if let Some(seconds) = node.orders_fail_after.filter(|_| is_on) {
                standins.steer(|node: &mut Tailscale| node.orders += 1);
                Fate::Alert(Duration::from_secs(seconds))
            } else if is_on && !node.version.starts_with("1.102.0") {
                Fate::Pass
            } else {
                Fate::Drop
            }
        });
        tunnel
    }

    /// nginx ends TLS in front of the stand-in, which plays the rest of Cloudflare.
    pub async fn cloudflare() -> Self {
        let mut tunnel = Self::without_program(NAME).await;
        let edge = ([127, 0, 0, 1], free_port()).into();
        tunnel.standins.install::<Cloudflared>();
        tunnel
            .standins
            .steer(|cloudflared: &mut Cloudflared| cloudflared.edge = Some(edge));
        tunnel.lab.upstream = format!("http://{edge}");
        tunnel.lab.proxy(CLOUDFLARE).await;
        let credentials = tunnel.standins.credentials_file();
        std::fs::set_permissions(
            &credentials,
            std::os::unix::fs::PermissionsExt::from_mode(0o400),
        )
        .unwrap();
        tunnel.flags = ["--tunnel", credentials.to_str().unwrap(), "--origin", NAME]
            .map(str::to_owned)
            .into();
        tunnel
    }

    pub async fn quick() -> Self {
        let mut tunnel = Self::cloudflare().await;
        tunnel.flags = vec!["--quick".to_owned()];
        tunnel.lab.name = "*.trycloudflare.com".to_owned();
        tunnel.lab.certificate = tunnel.lab.authority.certify(&tunnel.lab.name);
        tunnel.lab.publish(&[ADDRESS]).await;
        tunnel.lab.proxy(CLOUDFLARE).await;
        tunnel
    }

    pub async fn start(&self) -> Process {
        self.lab
            .world
            .start(&self.flags.iter().map(String::as_str).collect::<Vec<_>>())
            .await
    }

    /// The running instance comes to name it first, and so does `doctor`, in this state.
    pub async fn finds(&self, code: &str, state: &str) -> Value {
        let fits =
            |status: &Value| status["findings"][0]["code"] == code && status["state"] == state;
        self.lab.world.status_when(code, fits).await;
        let report = self.lab.doctor_finds(code).await;
        assert_eq!(report["state"], state);
        report
    }
}

pub const CLOUDFLARE: &str = "proxy_set_header Host $host; proxy_buffering off;";

macro_rules! caused_by {
    ($edge:ident, $program:ty; $($test:ident: $code:literal, $state:literal, $change:expr;)*) => {$(
        #[tokio::test]
        async fn $test() {
            let tunnel = Tunnel::$edge().await;
            tunnel.standins.steer::<$program>($change);
            let _instance = tunnel.start().await;
            tunnel.finds($code, $state).await;
        }
    )*};
}

caused_by! { funnel, Tailscale;
    daemon_down: "tailscale_not_running", "blocked", |node| node.daemon_running = false;
    logged_out: "tailscale_logged_out", "blocked", |node| node.backend_state = "NeedsLogin".into();
    bad_version: "tailscale_bad_version", "blocked", |node| node.version = "1.102.0".into();
    key_expiring: "tailscale_key_expiring", "ready",
        |node| node.key_expiry = Some((jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48)).to_string());
    policy_lacks_the_node: "funnel_not_allowed", "blocked", |node| node.policy = Policy::DeniedAndExitsZero;
    not_the_operator: "funnel_permission_denied", "blocked", |node| (node.operator, node.serve) = (false, json!({}));
    port_taken: "funnel_port_in_use", "blocked",
        |node| node.serve["Web"]["box.tail0.ts.net:443"]["Handlers"]["/"] = json!({"Proxy": "http://127.0.0.1:3000"});
    out_of_step: "funnel_desync", "needs_attention", |node| node.desync = Some(Cure::Nothing);
}

caused_by! { cloudflare, Cloudflared;
    too_old: "cloudflared_too_old", "blocked", |cloudflared| cloudflared.version = Some("2020.1.0".into());
    crash_loop: "tunnel_exited", "needs_attention", |cloudflared| cloudflared.exit = Some(1);
    credentials_refused: "tunnel_credentials_refused", "blocked", |cloudflared| cloudflared.network = Network::Refused;
    dashboard_route: "tunnel_wrong_route", "blocked",
        |cloudflared| cloudflared.dashboard = vec![(NAME.into(), "http://127.0.0.1:3000".into())];
    udp_blocked: "tunnel_udp_blocked", "ready", |cloudflared| cloudflared.network = Network::UdpBlocked;
}

#[tokio::test]
async fn programs_that_are_not_installed() {
    let mut tunnel = Tunnel::cloudflare().await;
    tunnel.lab.world.set("PATH", "");
    let mut instance = tunnel.start().await;
    tunnel.finds("cloudflared_missing", "blocked").await;
    instance.stop().await;
    let _instance = tunnel.lab.start(&[]).await;
    tunnel.finds("tailscale_missing", "blocked").await;
}

#[tokio::test]
async fn healthy_tunnels_give_no_finding_and_name_their_programs() {
    let tunnel = Tunnel::cloudflare().await;
    let _instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    crate::support::assert_has(
        &tunnel.lab.finds_nothing(&["doctor"]).await["checks"].to_string(),
        "cloudflared 2026.8.2",
    );
}

#[tokio::test]
async fn a_quick_tunnel_is_ready_although_it_buffers() {
    let tunnel = Tunnel::quick().await;
    let _instance = tunnel.start().await;
    assert_eq!(codes(&tunnel.lab.state_becomes("ready").await), [""; 0]);
}

#[tokio::test]
async fn a_second_connector_on_this_machine() {
    let mut tunnel = Tunnel::cloudflare().await;
    tunnel.lab.upstream = tunnel.lab.world.gate();
    tunnel
        .lab
        .proxy("proxy_set_header Cf-Warp-Tag-Id 9f3e9cd9-5e2f-4b4c-9111-85f7011a2525;")
        .await;
    let _instance = tunnel.start().await;
    tunnel.finds("tunnel_second_connector", "ready").await;
}

#[tokio::test]
async fn a_second_connector_on_another_machine() {
    let mut tunnel = Tunnel::cloudflare().await;
    let other = World::new();
    let _twin = other.start(&["--origin", NAME]).await;
    // Cloudflare steers at random. Tickets are random too, so some echoes go each way.
    let steering = format!(
        "location = /mcp {{ if ($http_edgeward_echo ~ '^[0-4]') {{ proxy_pass {}; }} proxy_pass UPSTREAM; }}",
        other.gate()
    );
    tunnel.lab.proxy(&format!("{CLOUDFLARE} {steering}")).await;
    let _instance = tunnel.start().await;
    let status = tunnel
        .lab
        .world
        .status_when("the warning", |status| {
            codes(status) == ["tunnel_second_connector"]
        })
        .await;
    assert_eq!(status["state"], "ready");
}

#[tokio::test]
async fn one_stray_502_is_no_second_connector_and_several_are() {
    let mut tunnel = Tunnel::cloudflare().await;
    let _instance = tunnel.start().await;
    for (agents, code, state) in [
        ("Claude-User", "edge_flaky", "needs_attention"),
        ("Claude-User|openai", "tunnel_second_connector", "ready"),
    ] {
        let strays = format!("if ($http_user_agent ~ '{agents}') {{ return 502; }}");
        tunnel.lab.proxy(&format!("{CLOUDFLARE} {strays}")).await;
        tunnel.finds(code, state).await;
    }
}
