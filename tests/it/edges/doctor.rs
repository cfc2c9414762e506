//! `doctor` names what each edge lacks, with nothing running, and changes nothing.

use super::{
    pebble::{Pebble, set_default_address},
    standins::*,
    *,
};
use crate::support::{assert_has, assert_lacks};

async fn first_finding(world: &World, flags: &[&str]) -> Value {
    world.run(&[&["edge", "save"], flags].concat()).await.ok();
    let code = world.json(&["doctor"]).await["findings"][0]["code"].take();
    assert!(!world.state_dir().join("edge").exists());
    code
}

#[tokio::test]
async fn cloudflare_and_openai() {
    let world = World::new();
    let standins = Standins::new(&world);
    assert_eq!(
        first_finding(&world, &["--quick"]).await,
        "cloudflared_missing"
    );

    standins.install::<Cloudflared>();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.version = Some("2024.12.2".into()));
    world.write(world.home.join("token"), tunnel_token());
    let by_token = ["--tunnel-token", "~/token", "--origin", HOST];
    assert_eq!(
        first_finding(&world, &by_token).await,
        "cloudflared_too_old"
    );
    assert_lacks(
        &world.json(&["doctor"]).await.to_string(),
        &tunnel_token()[..30],
    );
    assert!(standins.calls::<Cloudflared>().is_empty());

    let openai = ["--openai-tunnel", &format!("tunnel_{:032}", 1)];
    assert_eq!(
        first_finding(&world, &openai).await,
        "tunnel_client_missing"
    );
    standins.install::<TunnelClient>();
    assert_eq!(
        first_finding(&world, &openai).await,
        "tunnel_credentials_missing"
    );
}

#[tokio::test]
async fn funnel() {
    let (world, standins) = machine_with::<Tailscale>();
    standins.steer(|node: &mut Tailscale| node.policy = Policy::DeniedAndHangs);
    assert_eq!(
        first_finding(&world, &["--funnel"]).await,
        "funnel_not_allowed"
    );
    standins.steer(|node: &mut Tailscale| node.backend_state = "NeedsLogin".into());
    assert_eq!(
        first_finding(&world, &["--funnel"]).await,
        "tailscale_logged_out"
    );
    for call in standins.calls::<Tailscale>() {
        assert_has(&call.args.join(" "), "status --json");
    }
}

#[tokio::test]
async fn acme() {
    let mut world = World::new();
    let pebble = Pebble::start(&mut world, 3600, 443).await;
    set_default_address("").await;
    world.set("PROBE_RESOLVERS", "127.0.0.1:8053");
    assert_eq!(
        first_finding(&world, &["--acme", "--origin", HOST]).await,
        "acme_dns_not_ready"
    );
    assert_eq!(pebble.orders(), 0);
}
