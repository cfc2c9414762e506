//! Each thing that can be wrong with Tailscale is named, and fixing it needs no restart.

use super::{standins::*, *};
use crate::support::{assert_has, assert_lacks};

async fn blocks_until_fixed(fault: impl FnOnce(&mut Tailscale), code: &str, remedy: &str) {
    let (world, standins) = machine_with::<Tailscale>();
    standins.steer(fault);
    let _instance = world.start(&[]).await;
    assert_has(&finding(&world, code, "blocked").await, remedy);
    assert_calls_work(&world.client("local", "observe").await).await;
    let is_waiting =
        |call: &Call| call.args.contains(&"--bg".to_owned()) && standins.is_alive(call);
    if code == "funnel_not_allowed" && remedy.starts_with("https") {
        assert!(!standins.calls::<Tailscale>().iter().any(is_waiting));
    }

    standins.steer(|node: &mut Tailscale| {
        *node = Tailscale {
            serve: node.serve.take(),
            ..Tailscale::default()
        }
    });
    assert_eq!(up(&world).await["origin"], "https://box.tail0.ts.net");
    assert_lacks(&world.json(&["status"]).await.to_string(), code);
}

#[tokio::test]
async fn not_installed() {
    let world = World::new();
    let _instance = world.start(&[]).await;
    assert_has(
        &finding(&world, "tailscale_missing", "blocked").await,
        "tailscale.com/download",
    );
    Standins::new(&world).install::<Tailscale>();
    up(&world).await;
}

#[tokio::test]
async fn daemon_down_or_stopped() {
    blocks_until_fixed(
        |node| node.daemon_running = false,
        "tailscale_not_running",
        "start tailscaled",
    )
    .await;
    blocks_until_fixed(
        |node| node.backend_state = "Stopped".into(),
        "tailscale_not_running",
        "tailscale up",
    )
    .await;
    blocks_until_fixed(
        |node| node.backend_state = "Starting".into(),
        "tailscale_not_running",
        "Wait.",
    )
    .await;
}

#[tokio::test]
async fn logged_out() {
    let link = "https://login.tailscale.com/a/";
    blocks_until_fixed(
        |node| node.backend_state = "NeedsLogin".into(),
        "tailscale_logged_out",
        link,
    )
    .await;
    // `tailscale login` is denied to an operator, and with sudo it drops the operator.
    blocks_until_fixed(
        |node| (node.backend_state, node.has_login_link) = ("NeedsLogin".into(), false),
        "tailscale_logged_out",
        "Run `tailscale up`. For a first login on Linux, run `sudo tailscale up --operator=$USER`",
    )
    .await;
}

#[tokio::test]
async fn not_allowed_whether_the_cli_hangs_exits_0_or_is_slow() {
    let link = "https://login.tailscale.com/f/funnel?node=nABC123CNTRL";
    for policy in [
        Policy::DeniedAndHangs,
        Policy::DeniedAndExitsZero,
        Policy::DeniedSlowly,
    ] {
        blocks_until_fixed(|node| node.policy = policy, "funnel_not_allowed", link).await;
    }
}

#[tokio::test]
async fn shields_up() {
    blocks_until_fixed(
        |node| node.shields_up = true,
        "funnel_not_allowed",
        "--shields-up=false",
    )
    .await;
}

#[tokio::test]
async fn not_the_operator() {
    let remedy = "sudo tailscale set --operator=$USER";
    blocks_until_fixed(
        |node| node.operator = false,
        "funnel_permission_denied",
        remedy,
    )
    .await;
}

#[tokio::test]
async fn a_version_that_rejects_every_connection() {
    blocks_until_fixed(
        |node| node.version = "1.102.1".into(),
        "tailscale_bad_version",
        "1.102.2",
    )
    .await;
}

#[tokio::test]
async fn a_policy_that_is_taken_away_is_noticed_and_stopping_does_not_hang() {
    let (world, standins) = machine_with::<Tailscale>();
    let mut instance = world.start(&[]).await;
    up(&world).await;
    standins.steer(|node: &mut Tailscale| node.policy = Policy::DeniedAndHangs);
    finding(&world, "funnel_not_allowed", "blocked").await;
    instance.stop().await;
    assert_eq!(standins.state::<Tailscale>().serve, json!({}));
}

#[tokio::test]
async fn a_key_about_to_expire_is_a_warning() {
    let (world, standins) = machine_with::<Tailscale>();
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(72);
    standins.steer(|node: &mut Tailscale| node.key_expiry = Some(soon.to_string()));
    let _instance = world.start(&[]).await;
    assert_has(
        &finding(&world, "tailscale_key_expiring", "up").await,
        &soon.to_string()[..10],
    );
}

#[tokio::test]
async fn a_renamed_node_is_followed_and_named() {
    let (world, standins) = machine_with::<Tailscale>();
    let instance = world.start(&[]).await;
    up(&world).await;
    standins.steer(|node: &mut Tailscale| node.name = "den.tail0.ts.net".into());
    let text = finding(&world, "tailscale_renamed", "up").await;
    assert_has(&text, "from box.tail0.ts.net to den.tail0.ts.net");
    assert_eq!(issuer(&world).await, "https://den.tail0.ts.net");
    assert_eq!(
        standins.state::<Tailscale>().serve["AllowFunnel"]["den.tail0.ts.net:443"],
        true
    );
    instance.printed("clients must reconnect").await;
}
