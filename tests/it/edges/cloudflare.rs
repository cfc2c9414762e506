//! Named and quick tunnels, against the cloudflared stand-in.

use super::{standins::*, *};
use crate::support::{assert_has, assert_lacks, free_port, http};

/// Has the stand-in play Cloudflare's edge, and returns the URL of that.
fn play_edge(standins: &Standins) -> String {
    let address = ([127, 0, 0, 1], free_port()).into();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.edge = Some(address));
    format!("http://{address}")
}

fn set_network(standins: &Standins, network: Network) {
    standins.steer(|tunnel: &mut Cloudflared| tunnel.network = network);
}

#[tokio::test]
async fn the_users_config_and_variables_cannot_redirect_it() {
    let (mut world, standins) = machine_with::<Cloudflared>();
    world.write(
        world.home.join(".cloudflared/config.yml"),
        "ingress:\n  - service: http_status:404\n",
    );
    world
        .set("TUNNEL_TOKEN", "other")
        .set("TUNNEL_HELLO_WORLD", "1")
        .set("HTTPS_PROXY", "http://127.0.0.1:1");
    world.set("HTTP_PROXY", "http://127.0.0.1:1");
    let edge = play_edge(&standins);
    let _instance = start_tunnel(&world, &standins).await;
    up(&world).await;
    assert_calls_work(&client_at(&world, &edge, http()).await).await;

    let [call] = &standins.calls::<Cloudflared>()[..] else {
        panic!("not one run")
    };
    let own = world.state_dir().join("edge");
    let socket = &call.args[call.args.len() - 2];
    assert!(socket.starts_with("http://127.0.0.1:") && *socket != world.gate());
    let expected = format!(
        "tunnel --config {0}/cloudflared.yml --no-autoupdate --output json --metrics 127.0.0.1:0 \
         --grace-period 2s run --credentials-file {0}/cloudflared-secret --url {socket} {TUNNEL_ID}",
        own.display(),
    );
    assert_eq!(call.args.join(" "), expected);
    assert!(call.env.keys().all(|name| !name.starts_with("TUNNEL_")));
    assert!(call.env.contains_key("HTTPS_PROXY"));
}

#[tokio::test]
async fn exit_0_is_a_failure_and_the_gate_serves_through_the_crash_loop() {
    let (world, standins) = machine_with::<Cloudflared>();
    let instance = start_tunnel(&world, &standins).await;
    let epoch = up(&world).await["epoch"].as_u64();
    let client = world.client("local", "observe").await;

    standins.steer(|tunnel: &mut Cloudflared| tunnel.exit = Some(0));
    assert_has(
        &finding(&world, "tunnel_exited", "failing").await,
        "exit status: 0",
    );
    for run in 2..=5 {
        nth_call::<Cloudflared>(&standins, run).await;
        assert_calls_work(&client).await;
    }
    standins.steer(|tunnel: &mut Cloudflared| tunnel.exit = None);
    let edge = up(&world).await;
    assert!(edge["epoch"].as_u64() > epoch && edge["restarts"].as_u64() >= Some(4));
    assert_eq!(
        instance.stderr().matches("tunnel_exited").count(),
        1,
        "a loop is logged once"
    );
}

#[tokio::test]
async fn a_lost_connection_that_comes_back_keeps_the_child() {
    let (world, standins) = machine_with::<Cloudflared>();
    let _instance = world.start(&["--quick"]).await;
    let origin = up(&world).await["origin"].take();
    set_network(&standins, Network::Down);
    finding(&world, "tunnel_disconnected", "failing").await;
    set_network(&standins, Network::Open);
    assert_eq!(up(&world).await["origin"], origin);
    assert_eq!(standins.calls::<Cloudflared>().len(), 1);
}

/// Takes the 30 s for which a child may go without a connection.
#[tokio::test]
async fn a_frozen_child_is_killed_and_replaced() {
    let (world, standins) = machine_with::<Cloudflared>();
    let _instance = start_tunnel(&world, &standins).await;
    up(&world).await;
    let frozen = nth_call::<Cloudflared>(&standins, 1).await;
    signal(frozen.pid, Signal::STOP);
    finding(&world, "tunnel_disconnected", "failing").await;
    up(&world).await;
    assert!(!standins.is_alive(&frozen) && !nth_call::<Cloudflared>(&standins, 2).await.had_twin);
}

#[tokio::test]
async fn a_new_tunnel_connects_though_it_is_refused_at_first() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.is_new = true);
    let _instance = start_tunnel(&world, &standins).await;
    up(&world).await;
    assert_eq!(standins.calls::<Cloudflared>().len(), 1);
}

#[tokio::test]
async fn refused_credentials_block_until_the_file_changes() {
    let (world, standins) = machine_with::<Cloudflared>();
    set_network(&standins, Network::Refused);
    let _instance = start_tunnel(&world, &standins).await;
    assert_has(
        &finding(&world, "tunnel_credentials_refused", "blocked").await,
        "Invalid tunnel secret",
    );
    // The first run was over QUIC, where cloudflared does not say why it failed.
    gone(&standins, &nth_call::<Cloudflared>(&standins, 2).await).await;
    set_network(&standins, Network::Open);
    standins.credentials_file();
    up(&world).await;
    let calls = standins.calls::<Cloudflared>();
    let over_http2 = calls.iter().map(|call| call.args.contains(&"http2".into()));
    assert_eq!(Vec::from_iter(over_http2), [false, true, false]);
}

#[tokio::test]
async fn a_dashboard_route_to_another_port_is_named() {
    let (world, standins) = machine_with::<Cloudflared>();
    let route = |host: &str, service: String| {
        standins.steer(|tunnel: &mut Cloudflared| tunnel.dashboard = vec![(host.into(), service)]);
    };
    route(HOST, "http://localhost:3000".into());
    let token = world.write(world.home.join("token"), tunnel_token());
    let _instance = world
        .start(&["--tunnel-token", token.to_str().unwrap(), "--origin", HOST])
        .await;
    let text = finding(&world, "tunnel_wrong_route", "blocked").await;
    assert_has(&text, "http://localhost:3000");
    assert_has(&text, &world.gate());

    route(HOST, format!("http://localhost:{}", world.gate_port));
    up(&world).await;
    route("other.example.com", world.gate());
    assert_has(
        &finding(&world, "tunnel_wrong_route", "blocked").await,
        "no route",
    );
    assert_eq!(standins.calls::<Cloudflared>().len(), 1);
}

#[tokio::test]
async fn blocked_udp_falls_back_to_http2() {
    for quick in [false, true] {
        let (world, standins) = machine_with::<Cloudflared>();
        set_network(&standins, Network::UdpBlocked);
        let _instance = if quick {
            world.start(&["--quick"]).await
        } else {
            start_tunnel(&world, &standins).await
        };
        finding(&world, "tunnel_udp_blocked", "up").await;
        let calls = standins.calls::<Cloudflared>();
        assert_eq!(calls.len(), 2);
        assert_has(&calls[1].args.join(" "), "--protocol http2");
    }
}

#[tokio::test]
async fn an_outage_that_ends_over_http2_is_no_blocked_udp() {
    let (world, standins) = machine_with::<Cloudflared>();
    let _instance = start_tunnel(&world, &standins).await;
    up(&world).await;
    set_network(&standins, Network::Down);
    let fallback = nth_call::<Cloudflared>(&standins, 2).await;
    assert_has(&fallback.args.join(" "), "--protocol http2");
    set_network(&standins, Network::Open);
    up(&world).await;
    assert_lacks(&world.json(&["status"]).await.to_string(), "udp_blocked");
    signal(fallback.pid, Signal::KILL);
    let next = nth_call::<Cloudflared>(&standins, 3).await;
    assert_lacks(&next.args.join(" "), "http2");
}

#[tokio::test]
async fn an_old_version_blocks_until_it_is_updated() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.version = Some("2025.4.2".into()));
    let _instance = start_tunnel(&world, &standins).await;
    assert_has(
        &finding(&world, "cloudflared_too_old", "blocked").await,
        "2025.6.1",
    );
    assert!(standins.calls::<Cloudflared>().is_empty());
    standins.steer(|tunnel: &mut Cloudflared| tunnel.version = Some("2025.10.0".into()));
    up(&world).await;
}

#[tokio::test]
async fn it_is_found_in_the_usual_places_but_never_in_the_working_folder() {
    let (mut world, _standins) = machine_with::<Cloudflared>();
    let mut instance = world.set("PATH", "bin").start(&["--quick"]).await;
    finding(&world, "cloudflared_missing", "blocked").await;
    instance.stop().await;
    let bin = world.bin.clone();
    let _instance = world
        .set("EDGEWARD_PROGRAM_DIRS", bin)
        .start(&["--quick"])
        .await;
    up(&world).await;
}

#[tokio::test]
async fn a_quick_origin_follows_the_name_and_calls_work_though_buffered() {
    let (mut world, standins) = machine_with::<Cloudflared>();
    let edge = play_edge(&standins);
    let instance = world.set("TUNNEL_NAME", "mine").start(&["--quick"]).await;
    let first = up(&world).await["origin"].take();
    assert_has(first.as_str().unwrap(), ".trycloudflare.com");
    instance.printed("Passphrase").await;
    assert_has(&instance.stdout(), "temporary");
    let client = client_at(&world, &edge, http()).await;
    assert_calls_work(&client).await;

    signal(
        nth_call::<Cloudflared>(&standins, 1).await.pid,
        Signal::KILL,
    );
    let renamed = |edge: &Value| edge["phase"] == "up" && edge["origin"] != first;
    let second = edge_when(&world, "a new name", renamed).await["origin"].take();
    assert_has(second.as_str().unwrap(), ".trycloudflare.com");
    assert_eq!(issuer(&world).await, second);
    instance.printed("clients must reconnect").await;
    assert_calls_work(&client).await;
}

#[tokio::test]
async fn a_rate_limited_quick_tunnel_is_not_asked_for_in_a_loop() {
    let (world, standins) = machine_with::<Cloudflared>();
    set_network(&standins, Network::Refused);
    let _instance = world.start(&["--quick"]).await;
    assert_has(
        &finding(&world, "tunnel_credentials_refused", "blocked").await,
        "too many requests",
    );
    assert_calls_work(&world.client("local", "observe").await).await;
    assert_eq!(standins.calls::<Cloudflared>().len(), 1);
}
