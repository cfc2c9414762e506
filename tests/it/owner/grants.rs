//! Limiting, ending and pausing clients, with no restart.

use serde_json::json;

use crate::support::{
    Mcp, World, assert_has, assert_lacks, eventually,
    oauth::{CLAUDE, Client},
};

#[tokio::test]
async fn a_grant_shows_its_client_profile_and_last_use_and_can_be_changed() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let (_, tokens) = client
        .exchange(&client.code(&[("profile", "observe")]).await, &[])
        .await;
    let listed = async || world.json(&["clients", "list"]).await["clients"][0].take();
    let grant = listed().await;
    assert_eq!(
        [&grant["name"], &grant["profile"], &grant["last_used"]],
        [&json!("Claude"), &json!("observe"), &json!(null)]
    );

    let (mcp, write) = (
        client.mcp(&tokens),
        json!({"path": "a.txt", "content": "x"}),
    );
    assert_has(
        &mcp.err("write_file", write.clone()).await,
        "`observe` profile",
    );
    eventually("the last use", async || {
        listed().await["last_used"].is_string().then_some(())
    })
    .await;
    world
        .run(&["clients", "profile", "claude", "operate"])
        .await
        .ok();
    mcp.ok("write_file", write).await;

    world
        .run(&["clients", "revoke", grant["id"].as_str().unwrap()])
        .await
        .ok();
    assert_eq!(mcp.status().await, 401);
    assert_eq!(client.refresh(&tokens).await.1["error"], "invalid_grant");
}

#[tokio::test]
async fn a_grant_can_be_limited_to_some_folders_and_never_gains_by_it() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let (inside, outside) = (
        world.write("site/a.txt", "inside"),
        world.write("b.txt", "needle"),
    );
    let extra = world.write("../extra/c.txt", "extra");
    assert_has(
        &world
            .run(&["clients", "folders", "tester", "extra"])
            .await
            .failed(2),
        "no shared folder",
    );
    world
        .run(&["clients", "folders", "tester", "shared/site"])
        .await
        .ok();
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": inside})).await,
        "inside"
    );
    mcp.err("read_text_file", json!({"path": outside})).await;
    assert_lacks(
        &mcp.ok("search_content", json!({"query": "needle"})).await,
        "b.txt",
    );

    world.run(&["folders", "add", "extra"]).await.ok();
    world
        .run(&["clients", "folders", "tester", "extra"])
        .await
        .ok();
    world.run(&["folders", "remove", "extra"]).await.ok();
    for path in [&inside, &extra] {
        mcp.err("read_text_file", json!({"path": path})).await;
    }
    world.run(&["clients", "folders", "tester"]).await.ok();
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": outside})).await,
        "needle"
    );
}

#[tokio::test]
async fn a_folder_is_shared_made_read_only_and_removed_from_the_next_call() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let file = world.write("../home/My Notes/a.txt", "x");
    let (read, append) = (
        json!({"path": file}),
        json!({"path": file, "content": "y", "mode": "append"}),
    );
    mcp.err("read_text_file", read.clone()).await;
    world.run(&["folders", "add", "~/My Notes/"]).await.ok();
    mcp.ok("write_file", append.clone()).await;
    world
        .run(&["folders", "add", "home/My Notes", "--read-only"])
        .await
        .ok();
    assert_has(&mcp.err("write_file", append).await, "read-only");
    assert_eq!(
        world.json(&["folders", "list"]).await["folders"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    world.run(&["folders", "remove", "~/My Notes"]).await.ok();
    mcp.err("read_text_file", read).await;

    assert_has(
        &world.run(&["folders", "remove", "shared"]).await.failed(1),
        "--root",
    );
    assert_has(
        &world.run(&["folders", "add", "missing"]).await.failed(2),
        "does not exist",
    );
    assert_has(
        &world
            .run(&["folders", "add", "~/.edgeward"])
            .await
            .failed(2),
        "never shared",
    );
}

#[tokio::test]
async fn an_expiry_ends_a_grant_that_is_in_use() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    world.run(&["clients", "expire", "Claude", "1h"]).await.ok();
    assert!(
        client.refresh(&tokens).await.1["expires_in"]
            .as_u64()
            .unwrap()
            <= 3_600
    );
    world.run(&["clients", "expire", "Claude", "1s"]).await.ok();
    eventually("the expiry", async || {
        (client.mcp(&tokens).status().await == 401).then_some(())
    })
    .await;
    assert_eq!(client.refresh(&tokens).await.1["error"], "invalid_grant");
    assert_eq!(
        world.json(&["clients", "list"]).await["clients"][0]["state"],
        "expired"
    );
}

#[tokio::test]
async fn a_pause_holds_across_a_crash_and_works_with_a_broken_config() {
    let world = World::new();
    let (mut instance, mcp) = world.serve().await;
    world.write_config("[broken");
    world.run(&["pause"]).await.ok();
    assert_has(&mcp.err("overview", json!({})).await, "paused");
    instance.kill().await;
    world.write_config("");

    let _instance = world.start_local().await;
    let mcp = Mcp::new(&world.gate(), &mcp.token);
    for tool in mcp.tools().await {
        assert_has(
            &mcp.err(tool["name"].as_str().unwrap(), json!({})).await,
            "paused",
        );
    }
    assert_eq!(world.json(&["status"]).await["paused"], true);
    world.run(&["resume"]).await.ok();
    mcp.ok("overview", json!({})).await;
}

#[tokio::test]
async fn rotating_ends_the_old_secrets_at_once_and_keeps_grants() {
    let world = World::new();
    let _instance = world.start_local().await;
    let old = Client::pasted(&world, CLAUDE).await;
    let (tokens, unused_code) = (old.sign_in().await, old.code(&[]).await);
    world.run(&["credentials", "rotate"]).await.ok();
    let new = Client::pasted(&world, CLAUDE).await;
    assert_eq!(old.consent(&[]).send().await.unwrap().status(), 403);
    assert_eq!(old.refresh(&tokens).await.1["error"], "invalid_client");
    assert_eq!(
        new.exchange(&unused_code, &[]).await.1["error"],
        "invalid_grant"
    );
    assert_eq!(new.mcp(&tokens).status().await, 200);
    assert_eq!(new.refresh(&tokens).await.0, 200);
    new.sign_in().await;
}

#[tokio::test]
async fn signing_in_again_keeps_the_limits() {
    let world = World::new();
    let outside = world.write("b.txt", "");
    world.write("site/a.txt", "");
    let _instance = world.start_local().await;
    Client::public(&world, CLAUDE).await.sign_in().await;
    world
        .run(&["clients", "folders", "Claude", "shared/site"])
        .await
        .ok();
    world
        .run(&["clients", "profile", "Claude", "observe"])
        .await
        .ok();
    let again = Client::public(&world, CLAUDE).await;
    assert_has(
        &again.consent_page(&[]).await.text().await.unwrap(),
        r#"value="observe" checked"#,
    );
    again
        .mcp(&again.sign_in().await)
        .err("read_text_file", json!({"path": outside}))
        .await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_grant_that_ends_or_narrows_loses_its_tasks_and_no_other_does() {
    let mut world = World::new();
    let _instance = world.with_system_programs().start_local().await;
    world.run(&["commands", "add", "sleep"]).await.ok();
    for name in ["revoked", "expired", "narrowed", "widened"] {
        let command = json!({"command": "sleep 300", "background": true});
        world
            .client(name, "operate")
            .await
            .ok("run_cmd", command)
            .await;
    }
    for change in [
        &["profile", "widened", "autonomous"][..],
        &["revoke", "revoked"],
        &["expire", "expired", "1s"],
        &["profile", "narrowed", "observe"],
    ] {
        world.run(&[&["clients"], change].concat()).await.ok();
    }
    let running = "SELECT group_concat(name) FROM tasks JOIN grants ON grants.id = grant_id WHERE ending IS NULL";
    eventually("three tasks to end", async || {
        (world
            .store()
            .query_row(running, [], |row| row.get::<_, String>(0))
            .unwrap()
            == "widened")
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn restoring_by_name_means_the_revoked_one() {
    let world = World::new();
    world.run(&["token", "create", "Cursor"]).await.ok();
    let revoked = "INSERT INTO grants (id, kind, name, profile, created_at, revoked_at)
                   VALUES ('grant-bridge', 'bridge', 'Cursor', 'operate', 0, 1)";
    world.store().execute(revoked, []).unwrap();
    let restored = world.json(&["clients", "restore", "Cursor"]).await;
    assert_eq!(
        [&restored["id"], &restored["state"]],
        ["grant-bridge", "active"]
    );
}
