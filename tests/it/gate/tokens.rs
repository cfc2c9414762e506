//! The life of a grant: refresh, revocation, audience, and restarts.

use serde_json::json;

use crate::support::{
    Mcp, World, assert_has,
    oauth::{CLAUDE, Client, text},
};

/// As if every rotation so far had happened this much earlier.
pub fn age_rotations(world: &World, seconds: i64) {
    let aged = world.store().execute(
        "UPDATE tokens SET rotated_at = rotated_at - ?1 WHERE rotated_at",
        [seconds * 1000],
    );
    assert!(aged.unwrap() > 0);
}

#[tokio::test]
async fn grants_survive_kill_9_and_no_token_is_on_the_disk() {
    let world = World::new();
    let (mut instance, named) = world.serve().await;
    let client = Client::public(&world, CLAUDE).await;
    let first = client.sign_in().await;
    let (_, second) = client.refresh(&first).await;
    instance.kill().await;

    let tokens = [&first, &second]
        .map(|tokens| {
            [
                text(&tokens["access_token"]),
                text(&tokens["refresh_token"]),
            ]
        })
        .concat();
    for file in std::fs::read_dir(world.state_dir()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        for token in tokens.iter().chain([&named.token]) {
            assert_eq!(memchr::memmem::find(&bytes, token.as_bytes()), None);
        }
    }

    let _instance = world.start_local().await;
    let client = Client {
        http: crate::support::http(),
        ..client
    };
    assert_eq!(client.mcp(&first).status().await, 200);
    assert_eq!(Mcp::new(&world.gate(), &named.token).status().await, 200);
    // The answer to a refresh may have been lost in the crash.
    assert_eq!(
        client.refresh(&first).await.1["refresh_token"],
        second["refresh_token"]
    );
    assert_eq!(client.refresh(&second).await.0, 200);
}

#[tokio::test]
async fn a_replay_after_the_grace_ends_the_grant() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let (first, bystander) = (client.sign_in().await, client.sign_in().await);
    let (_, second) = client.refresh(&first).await;
    assert_ne!(first["refresh_token"], second["refresh_token"]);
    age_rotations(&world, 200);
    assert_eq!(client.refresh(&first).await.0, 200);
    age_rotations(&world, 101);
    assert_eq!(client.refresh(&first).await.1["error"], "invalid_grant");
    assert_eq!(client.refresh(&second).await.1["error"], "invalid_grant");
    assert_eq!(client.mcp(&second).status().await, 401);
    assert_eq!(client.mcp(&bystander).status().await, 200);
}

#[tokio::test]
async fn a_confidential_clients_refresh_token_never_rotates() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::pasted(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    for _ in 0..2 {
        let (_, refreshed) = client.refresh(&tokens).await;
        assert_eq!(refreshed["refresh_token"], tokens["refresh_token"]);
        assert_ne!(refreshed["access_token"], tokens["access_token"]);
    }
}

#[tokio::test]
async fn a_token_works_only_as_what_it_is_and_for_whom_it_is() {
    let world = World::new();
    let _instance = world.start_local().await;
    let (client, other) = (
        Client::public(&world, CLAUDE).await,
        Client::public(&world, CLAUDE).await,
    );
    let tokens = client.sign_in().await;
    let swapped =
        json!({"access_token": tokens["refresh_token"], "refresh_token": tokens["access_token"]});
    assert_eq!(client.mcp(&swapped).status().await, 401);
    assert_eq!(client.refresh(&swapped).await.1["error"], "invalid_grant");
    assert_eq!(other.refresh(&tokens).await.1["error"], "invalid_grant");
    assert_eq!(
        other
            .post("/revoke", &[("token", &text(&tokens["refresh_token"]))])
            .await
            .0,
        200
    );
    assert_eq!(client.mcp(&tokens).status().await, 200);
}

#[tokio::test]
async fn revoking_an_access_token_spares_the_grant_and_a_refresh_token_does_not() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let first = client.sign_in().await;
    assert_eq!(client.mcp(&first).status().await, 200);
    client
        .post("/revoke", &[("token", &text(&first["access_token"]))])
        .await;
    assert_eq!(client.mcp(&first).status().await, 401);
    let (_, second) = client.refresh(&first).await;
    assert_eq!(client.mcp(&second).status().await, 200);
    client
        .post("/revoke", &[("token", &text(&second["refresh_token"]))])
        .await;
    assert_eq!(client.mcp(&second).status().await, 401);
    assert_eq!(world.json(&["clients", "list"]).await["clients"], json!([]));
}

#[tokio::test]
async fn an_expired_access_token_is_refused_and_can_be_refreshed() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    world
        .store()
        .execute("UPDATE tokens SET expires_at = expires_at - 86400000", [])
        .unwrap();
    assert_eq!(client.mcp(&tokens).status().await, 401);
    assert_eq!(
        client.mcp(&client.refresh(&tokens).await.1).status().await,
        200
    );
}

#[tokio::test]
async fn a_token_made_for_one_origin_is_refused_at_another() {
    let world = World::new();
    world
        .run(&["edge", "save", "--origin", "https://old.example"])
        .await
        .ok();
    let _instance = world.start(&[]).await;
    let client = Client::public(&world, CLAUDE).await;
    let (tokens, named) = (
        client.sign_in().await,
        world.client("laptop", "operate").await,
    );

    assert_has(
        &world
            .run(&["edge", "save", "--origin", "https://new.example"])
            .await
            .ok(),
        "reconnect",
    );
    assert_eq!(client.mcp(&tokens).status().await, 401);
    assert_eq!(client.refresh(&tokens).await.1["error"], "invalid_grant");
    assert_eq!(named.status().await, 200);
    assert_eq!(
        world.json(&["clients", "list"]).await["clients"][0]["state"],
        "old_url"
    );

    world.run(&["edge", "save", "--local"]).await.ok();
    assert_eq!(client.mcp(&tokens).status().await, 503);

    world
        .run(&["edge", "save", "--origin", "https://old.example"])
        .await
        .ok();
    assert_eq!(client.mcp(&tokens).status().await, 200);
}

#[tokio::test]
async fn a_named_token_made_while_nothing_runs_works_later() {
    let world = World::new();
    let printed = world
        .run(&[
            "token",
            "create",
            "nightly",
            "--profile",
            "observe",
            "--expires",
            "30d",
        ])
        .await
        .ok();
    assert_eq!(printed.lines().count(), 1);
    let _instance = world.start_local().await;
    assert_has(
        &Mcp::new(&world.gate(), printed.trim())
            .ok("overview", json!({}))
            .await,
        "nightly, with the profile `observe`",
    );
    assert_has(
        &world
            .run(&["token", "create", "x", "--expires", "soon"])
            .await
            .failed(2),
        "like 30d",
    );
    assert_has(
        &world
            .run(&["token", "create", "a\u{1b}[2J"])
            .await
            .failed(2),
        "printable",
    );
}
