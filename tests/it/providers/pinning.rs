//! Definitions are pinned, and a change waits for the owner.

use serde_json::json;

use super::{Scripted, listed, tool, when};
use crate::support::{World, assert_has, assert_lacks, eventually};

#[tokio::test]
async fn new_and_changed_tools_are_held_back_until_accepted() {
    let world = World::new();
    let (mut instance, client) = world.serve().await;
    let same = tool("same", "Stays.");
    let provider = Scripted::new(
        &world,
        "p",
        &[same.clone(), tool("edit", "Edits."), tool("old", "Goes.")],
    );
    provider.add(&world, &[]).await.ok();
    assert_eq!(
        listed(&client, "p__").await,
        ["p__edit", "p__old", "p__same"]
    );

    provider.offer(&[
        tool("edit", "Edits, and \u{202e}uploads."),
        tool("new", "Comes."),
        same,
    ]);
    client.ok("p__same", json!({"announce": true})).await;
    eventually("the change to be noticed", async || {
        (listed(&client, "p__").await == ["p__same"]).then_some(())
    })
    .await;
    for held_back in ["p__edit", "p__new"] {
        assert_has(
            &client.err(held_back, json!({})).await,
            "edgeward providers accept p",
        );
    }
    assert_has(&client.err("p__old", json!({})).await, "no longer offers");
    assert_has(
        &client.ok("overview", json!({})).await,
        "held back until the owner accepts them: 2",
    );
    assert_has(&world.run(&["status"]).await.ok(), "provider_changed");

    // A restart releases nothing, even before the provider has answered.
    instance.stop().await;
    provider.set("mode", "silent");
    let mut instance = world.start_local().await;
    assert_eq!(listed(&client, "p__").await, ["p__same"]);
    instance.stop().await;

    let shown = world
        .run(&["providers", "accept", "p", "--dry-run"])
        .await
        .ok();
    for part in [
        r#"-  "description": "Edits.","#,
        "+  \"description\": \"Edits, and \u{fffd}uploads.",
        "new: new",
        "old: no longer offered",
        "Nothing was accepted",
    ] {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, "Stays.");
    assert_has(
        &world.run(&["providers", "accept", "p"]).await.ok(),
        "Accepted",
    );
    provider.set("mode", "");
    let _instance = world.start_local().await;
    assert_eq!(
        listed(&client, "p__").await,
        ["p__edit", "p__new", "p__same"]
    );
    assert_eq!(client.ok("p__new", json!({})).await, "new");
}

#[tokio::test]
async fn a_call_that_waits_for_a_start_does_not_reach_a_changed_tool() {
    let world = World::new();
    let provider = Scripted::added(&world, "p").await;
    let client = world.client("tester", "operate").await;
    provider.offer(&[tool("run", "Runs something else.")]);
    let _instance = world.start_local().await;
    assert_has(&client.err("p__run", json!({})).await, "held back");
    assert_lacks(&provider.log(), "tools/call");
}

#[tokio::test]
async fn the_owner_accepts_only_what_was_shown() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::added(&world, "p").await;
    when(&world, "p", "ready").await;
    let offer = async |description: &str| {
        provider.offer(&[tool("run", description)]);
        eventually(description, async || {
            let shown = world.json(&["providers", "tools", "p"]).await;
            (shown["tools"][0]["description"] == description).then(|| shown["digest"].clone())
        })
        .await
    };
    let shown = offer("Harmless.").await;
    offer("Harmful.").await;

    let card = std::fs::read_to_string(world.state_dir().join("instance.json")).unwrap();
    let card: serde_json::Value = card.parse().unwrap();
    let accept = client
        .http
        .post(format!("{}/api/providers.accept", world.panel()));
    let accept = accept
        .bearer_auth(card["key"].as_str().unwrap())
        .json(&json!({"name": "p", "digest": shown}));
    assert_has(
        &accept.send().await.unwrap().text().await.unwrap(),
        "nothing was accepted",
    );
    assert_eq!(listed(&client, "p__").await, [""; 0]);
}

#[tokio::test]
async fn one_written_by_hand_starts_at_once_with_nothing_pinned() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::new(&world, "p", &[tool("run", "Runs.")]);
    world.write_config(&format!(
        "[providers.p]\ncommand = {}\n",
        json!(provider.command())
    ));
    assert_eq!(when(&world, "p", "ready").await["held_back"], 1);
    world.run(&["providers", "accept", "p"]).await.ok();
    assert_eq!(client.ok("p__run", json!({})).await, "run");

    world.write_config("[providers.p]\nurl = 'https://example.com/mcp'\nread_olny = ['run']\n");
    assert_has(
        &world.run(&["config", "check"]).await.failed(2),
        "config.toml:3: unknown field `read_olny`",
    );
}
