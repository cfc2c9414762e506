//! Several edges at once: the owner's nginx first, and a Cloudflare tunnel added beside it.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    lab::*,
    tunnels::{CLOUDFLARE, Tunnel},
};
use crate::{
    edges::standins::{Cloudflared, Network},
    support::{
        Mcp, Process, assert_has, assert_lacks, eventually, http, http_builder,
        oauth::{CLAUDE, Client},
    },
};

pub const PROXIED: &str = "own.example.com";

pub struct TwoEdges {
    pub tunnel: Tunnel,
    pub instance: Process,
}

impl TwoEdges {
    pub async fn start() -> Self {
        let mut tunnel = Tunnel::cloudflare().await;
        let lab = &mut tunnel.lab;
        lab.certificate = lab.authority.certify("*.example.com");
        for resolver in &lab.resolvers {
            resolver.set(PROXIED, &[ADDRESS]).await;
        }
        let own_proxy = format!(
            "error_page 418 = @own; if ($host = {PROXIED}) {{ return 418; }} location @own {{ proxy_pass {}; }}",
            lab.world.gate()
        );
        lab.proxy(&format!("{CLOUDFLARE} {own_proxy}")).await;
        let instance = lab.start(&["--origin", PROXIED]).await;
        let both = Self { tunnel, instance };
        assert_has(&both.add_tunnel().await, URL);
        both.states_become(["ready", "ready"]).await;
        both
    }

    async fn add_tunnel(&self) -> String {
        let flags = self.tunnel.flags.iter().map(String::as_str);
        let args: Vec<_> = ["edge", "add"].into_iter().chain(flags).collect();
        self.tunnel.lab.world.run(&args).await.ok()
    }

    async fn states_become(&self, states: [&str; 2]) -> Value {
        let fits = |status: &Value| (0..2).all(|at| status["edges"][at]["state"] == states[at]);
        let world = &self.tunnel.lab.world;
        world.status_when("the edges' states", fits).await
    }

    pub async fn client_of(&self, name: &str, callback: &str) -> Client {
        let lab = &self.tunnel.lab;
        let root = std::fs::read(&lab.authority.file).unwrap();
        let http = http_builder()
            .tls_certs_only([reqwest::Certificate::from_pem(&root).unwrap()])
            .resolve(name, format!("{ADDRESS}:443").parse().unwrap());
        Client {
            http: http.build().unwrap(),
            base: format!("https://{name}"),
            ..Client::public(&lab.world, callback).await
        }
    }

    /// Through the proxy, and through the tunnel.
    async fn sign_in(&self) -> [Mcp; 2] {
        let own = self.client_of(PROXIED, CLAUDE).await;
        let chatgpt = "https://chatgpt.com/connector_platform_oauth_redirect";
        let tunnelled = self.client_of(NAME, chatgpt).await;
        [
            own.mcp(&own.sign_in().await),
            tunnelled.mcp(&tunnelled.sign_in().await),
        ]
    }
}

#[tokio::test]
async fn each_edge_has_its_own_origin_grants_state_and_history() {
    let both = TwoEdges::start().await;
    let (lab, world) = (&both.tunnel.lab, &both.tunnel.lab.world);
    let [own, tunnelled] = both.sign_in().await;
    for (mcp, name, other) in [(&own, PROXIED, &tunnelled), (&tunnelled, NAME, &own)] {
        let metadata = format!("https://{name}/.well-known/oauth-authorization-server");
        let metadata: Value = (mcp.http.get(metadata).send().await.unwrap().json())
            .await
            .unwrap();
        assert_eq!(metadata["issuer"], format!("https://{name}"));
        let misplaced = Mcp {
            token: other.token.clone(),
            ..mcp.clone()
        };
        assert_eq!(misplaced.status().await, 401);
    }
    tunnelled.ok("overview", json!({})).await;
    let status = both.states_become(["ready", "verified"]).await;
    assert_eq!(
        (&status["edge"]["kind"], &status["clients"]),
        (&json!("external"), &json!(2))
    );
    assert_eq!(status["edges"][1]["origin"], format!("https://{NAME}"));
    assert_eq!(status["state"], "verified");
    let doctor = lab.finds_nothing(&["doctor"]).await;
    assert_eq!(doctor["added_edges"][0]["kind"], "cloudflare");
    assert_eq!(doctor["added_edges"][0]["stages"][1]["mark"], "passed");

    let standins = &both.tunnel.standins;
    standins.steer(|cloudflared: &mut Cloudflared| cloudflared.network = Network::Down);
    own.ok("overview", json!({})).await;
    let status = both.states_become(["verified", "needs_attention"]).await;
    assert_eq!(status["state"], "needs_attention");
    assert_eq!(status["edges"][0]["findings"], json!([]));
    let said = world.run(&["doctor"]).await.stdout;
    assert_has(&said, "Edge cloudflare: ");
    assert_has(&said, "Recent clients");
    assert_has(&said, "Clients still get in through: external.");
    assert_has(&said, "(Cloudflare Tunnel, added)");
    let metrics = http().get(format!("{}/metrics", world.panel())).send();
    let metrics = metrics.await.unwrap().text().await.unwrap();
    assert_has(&metrics, "edgeward_edge_ready{edge=\"external\"} 1");
    assert_has(&metrics, "edgeward_edge_ready{edge=\"cloudflare\"} 0");
    eventually("the tunnel's history to show its outage", async || {
        let tunnel = lab.health_of(json!({"edge": "cloudflare"})).await;
        let own = lab.health().await;
        assert!(tunnel["history"]["latency_ms"].as_f64() > Some(0.0));
        let availability = |health: &Value| health["history"]["availability"].as_f64();
        (availability(&tunnel) < availability(&own)).then_some(())
    })
    .await;

    let said = world.run(&["edge", "remove", "cloudflare"]).await.ok();
    assert_has(&said, &format!("{URL} must reconnect"));
    let status = world.json(&["status"]).await;
    assert_eq!(
        (&status["state"], &status["clients"], status["edges"].get(1)),
        (&json!("verified"), &json!(1), None)
    );
}

#[tokio::test]
async fn one_edge_is_killed_fifty_times_and_the_other_loses_no_call() {
    let both = TwoEdges::start().await;
    let (world, standins) = (&both.tunnel.lab.world, &both.tunnel.standins);
    let [own, tunnelled] = both.sign_in().await;
    let is_done = Arc::new(AtomicBool::new(false));
    let calling = tokio::spawn({
        let is_done = Arc::clone(&is_done);
        async move {
            let mut calls = 0;
            while !is_done.load(Ordering::Relaxed) {
                own.ok("list_changes", json!({})).await;
                calls += 1;
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            calls
        }
    });
    let mut killed = 0;
    for kill in 1..=50 {
        eventually("the tunnel to carry a call", async || {
            (tunnelled.status().await == 200).then_some(())
        })
        .await;
        killed = eventually("a new cloudflared", async || {
            let last = standins.calls::<Cloudflared>().pop()?;
            (last.pid != killed && standins.is_alive(&last)).then_some(last.pid)
        })
        .await;
        kill_process(Pid::from_raw(killed as i32).unwrap(), Signal::KILL).unwrap();
        // Or the pause before a restart would grow to 30 s.
        if kill % 3 == 0 {
            world.run(&["edge", "remove", "cloudflare"]).await.ok();
            both.add_tunnel().await;
        }
    }
    is_done.store(true, Ordering::Relaxed);
    assert!(calling.await.unwrap() >= 50);
    let status = both.states_become(["verified", "ready"]).await;
    assert_eq!(
        (&status["edge"]["epoch"], &status["edge"]["restarts"]),
        (&json!(1), &json!(0))
    );
}

#[tokio::test]
async fn off_stops_them_all() {
    let both = TwoEdges::start().await;
    let (world, standins) = (&both.tunnel.lab.world, &both.tunnel.standins);
    let [own, tunnelled] = both.sign_in().await;
    let said = world.run(&["edge", "off"]).await.ok();
    assert_has(&said, "Forgot the added edge: Cloudflare Tunnel");
    assert_has(&said, "still forwards");
    assert_eq!((own.status().await, tunnelled.status().await), (503, 502));
    let runs = standins.calls::<Cloudflared>();
    assert!(runs.iter().all(|run| !standins.is_alive(run)));
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    assert_lacks(&config, "cloudflare");
}

#[tokio::test]
async fn a_proxy_that_is_added_after_off_is_an_edge_like_any_other() {
    let mut lab = Lab::new(NAME).await;
    lab.proxy("proxy_set_header Host $host;").await;
    let world = &lab.world;
    world.run(&["edge", "save", "--origin", NAME]).await.ok();
    let _instance = lab.start(&[]).await;
    world.run(&["edge", "off"]).await.ok();
    world.run(&["edge", "add", "--origin", NAME]).await.ok();
    let client = lab.outside_client().await;
    client.ok("overview", json!({})).await;
    let status = lab.state_becomes("verified").await;
    assert_lacks(&status.to_string(), "proxy_still_forwards");
    assert_eq!(status["edges"][0]["state"], "ready");
}
