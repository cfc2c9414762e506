//! The panel and the approval page, in real Chromium.

use serde_json::json;
use tokio::process::Command;

use crate::{
    edges::standins::{Cloudflared, Standins},
    probing::lab::{ADDRESS, Lab, NAME},
    support::{Output, TlsProxy, World, assert_has},
};

/// A script of `tests/clients/panel`. It opens the panel by itself.
async fn script(world: &World, name: &str) -> Command {
    let mut script = world.browser_script(&format!("panel/{name}")).await;
    script.env("EDGEWARD", env!("CARGO_BIN_EXE_edgeward"));
    script
}

async fn passes(script: &mut Command) {
    assert_eq!(Output::of(script).await.ok(), "passed\n");
}

async fn passes_on_a_local_instance(name: &str) {
    let mut world = World::new();
    let _instance = world.with_system_programs().start_local().await;
    passes(&mut script(&world, name).await).await;
}

#[tokio::test]
async fn a_new_user_gets_from_nothing_to_verified_then_undoes_and_revokes() {
    let world = World::new();
    let proxy = TlsProxy::start(&world).await;
    let _instance = world.start(&[]).await;
    let mut script = script(&world, "first-run.mjs").await;
    script.arg(&proxy.origin);
    passes(script.env("NODE_EXTRA_CA_CERTS", &proxy.ca_file)).await;
    assert_eq!(world.json(&["clients", "list"]).await["clients"], json!([]));
}

#[tokio::test]
async fn every_page_fits_works_and_keeps_clients_text_as_text() {
    let mut world = World::new();
    let _instance = world
        .with_system_programs()
        .start(&["--origin", "https://mcp.example.com", "--root", "shared"])
        .await;
    passes(&mut script(&world, "tour.mjs").await).await;
}

#[tokio::test]
async fn a_press_does_once_what_the_owner_aimed_at() {
    passes_on_a_local_instance("presses.mjs").await;
}

#[tokio::test]
async fn the_panel_reports_what_really_happened() {
    passes_on_a_local_instance("truth.mjs").await;
}

#[tokio::test]
async fn edges_are_added_compared_removed_and_switched_back() {
    let mut lab = Lab::new(NAME).await;
    lab.proxy("").await;
    let standins = Standins::new(&lab.world);
    standins.install::<Cloudflared>();
    let _instance = lab.start(&[]).await;
    let mut script = script(&lab.world, "edges.mjs").await;
    passes(script.arg(standins.credentials_file())).await;
}

#[tokio::test]
async fn requests_are_answered_as_they_were_shown() {
    passes_on_a_local_instance("requests.mjs").await;
}

#[tokio::test]
async fn a_provider_is_signed_in_to() {
    passes_on_a_local_instance("provider-sign-in.mjs").await;
}

#[tokio::test]
async fn the_desktop_is_shown_and_taken_back() {
    passes_on_a_local_instance("desktop.mjs").await;
}

/// Behind nginx, at a public name, sharing `shared`.
async fn from_outside(name: &str, http2: bool) -> String {
    let mut lab = Lab::new(NAME).await;
    lab.http2 = http2;
    lab.proxy("").await;
    lab.world.with_system_programs();
    let _instance = lab.start(&["--origin", NAME, "--root", "shared"]).await;
    lab.state_becomes("ready").await;
    let mut script = script(&lab.world, name).await;
    script
        .args([NAME, ADDRESS])
        .env("NODE_EXTRA_CA_CERTS", &lab.authority.file);
    Output::of(&mut script).await.ok()
}

#[tokio::test]
async fn a_phone_does_it_all_with_one_passphrase() {
    assert_eq!(from_outside("phone.mjs", false).await, "passed\n");
}

/// With `--nocapture`, these two also print how long it took.
#[tokio::test]
async fn the_first_view_is_small_and_needs_one_round_of_reads() {
    print!("{}", from_outside("first-view.mjs", false).await);
}

#[tokio::test]
async fn the_first_view_is_so_over_http2_too() {
    print!("{}", from_outside("first-view.mjs", true).await);
}

#[tokio::test]
async fn a_request_is_approved_at_phone_size() {
    let mut world = World::new();
    let (_instance, mcp) = world.with_system_programs().serve().await;
    let command = json!({"command": "mkdir -p 'release notes'"});
    let refusal = mcp.err("run_cmd", command.clone()).await;
    let link = refusal
        .split_whitespace()
        .find(|word| word.contains("/approve/"))
        .unwrap();
    let seen = Output::of(
        world
            .browser_script("approval-in-chromium.mjs")
            .await
            .arg(link),
    )
    .await
    .ok();
    for part in [
        r#"mkdir -p "release notes""#,
        world.shared.to_str().unwrap(),
        "tester",
    ] {
        assert_has(&seen, part);
    }
    mcp.ok("run_cmd", command).await;
    assert!(world.shared.join("release notes").is_dir());
}
