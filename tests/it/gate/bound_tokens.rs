//! What limits a valid token: an extension's origin, a rate, and its lifetime.

use serde_json::json;

use crate::support::{
    Mcp, Output, World, assert_has, http,
    oauth::{CLAUDE, Client, text},
};

#[tokio::test]
async fn a_token_of_an_extension_works_from_there_and_nowhere_else() {
    let world = World::new();
    let (_instance, unbound) = world.serve().await;
    let mut script = world.browser_script("extension-in-chromium.mjs").await;
    script.args([env!("CARGO_BIN_EXE_edgeward"), &unbound.url, &unbound.token]);
    let report: serde_json::Value = Output::of(&mut script).await.ok().parse().unwrap();
    assert_has(&text(&report["own"]["text"]), "clipper");
    let statuses = ["own", "other", "unbound"].map(|asker| &report[asker]["status"]);
    assert_eq!(json!(statuses), json!([200, 403, 403]));

    assert_has(
        &world.run(&["clients", "list"]).await.ok(),
        "token for chrome-extension://",
    );
    let bound = Mcp::new(&world.gate(), &text(&report["token"]));
    assert_eq!(bound.status().await, 403);
    let from_page = bound
        .request("tools/list", json!({}))
        .header("origin", "http://localhost:3000");
    assert_eq!(from_page.send().await.unwrap().status(), 403);
    let register = http()
        .post(format!("{}/register", world.gate()))
        .header("origin", "chrome-extension://abc");
    assert_eq!(register.send().await.unwrap().status(), 403);
    let of_site = world
        .run(&["token", "create", "x", "--origin", "https://example.com"])
        .await;
    assert_has(&of_site.failed(2), "chrome-extension://ID");
}

#[tokio::test]
async fn the_owner_sets_the_rate_of_each_client_and_the_lifetime_of_tokens() {
    let world = World::new();
    let (_instance, busy) = world.serve().await;
    let other = world.client("other", "observe").await;
    world
        .run(&["config", "set", "gate.calls_per_minute", "1"])
        .await
        .ok();
    busy.ok("overview", json!({})).await;
    assert_has(&busy.err("overview", json!({})).await, "Try again in");
    other.ok("overview", json!({})).await;
    world
        .run(&["config", "set", "gate.calls_per_minute", "100"])
        .await
        .ok();
    busy.ok("overview", json!({})).await;

    world
        .run(&["config", "set", "gate.token_minutes", "1440"])
        .await
        .ok();
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    assert_eq!(
        (&tokens["expires_in"], client.mcp(&tokens).status().await),
        (&json!(86_400), 200)
    );
}
