//! Approving from the phone and on the machine.

use serde_json::json;

use crate::support::{Mcp, Process, World, assert_has, assert_lacks, http};

async fn machine() -> (World, Process, Mcp) {
    let mut world = World::new();
    world.write("sub/keep", "");
    world.write_config("[operations.recipes.wipe]\ndescription = \"Wipes\"\nargv = [\"rm\", \"sub/keep\"]\ndestructive = true\n");
    let (instance, mcp) = world.with_system_programs().serve().await;
    (world, instance, mcp)
}

fn id_in(refusal: &str) -> String {
    let link = regex::Regex::new(r"http://127\.0\.0\.1:\d+/approve/(\w+)").unwrap();
    link.captures(refusal)
        .unwrap_or_else(|| panic!("no link in {refusal}"))[1]
        .to_owned()
}

async fn asks(mcp: &Mcp, command: &str) -> String {
    id_in(&mcp.err("run_cmd", json!({"command": command})).await)
}

async fn post(world: &World, id: &str, fields: &[(&str, &str)]) -> (u16, String) {
    let response = http()
        .post(format!("{}/approve/{id}", world.gate()))
        .form(fields)
        .send()
        .await
        .unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn the_link_alone_shows_and_grants_nothing() {
    let (world, _instance, mcp) = machine().await;
    let (id, other) = (
        asks(&mcp, "mkdir '<b>secret name'").await,
        asks(&mcp, "mkdir other").await,
    );
    let page = async |id: &str| {
        let request = http()
            .get(format!("{}/approve/{id}?answer=once", world.gate()))
            .bearer_auth(&mcp.token);
        request.send().await.unwrap().text().await.unwrap()
    };
    assert_eq!(page(&id).await, page("unknown").await);

    let passphrase = world.passphrase().await;
    let (_, unlocked) = post(&world, &other, &[("passphrase", &passphrase)]).await;
    let ticket = regex::Regex::new(r#"name="ticket" value="([^"]+)""#)
        .unwrap()
        .captures(&unlocked)
        .unwrap()[1]
        .to_owned();
    for credential in [
        ("passphrase", "wrong"),
        ("passphrase", &mcp.token),
        ("ticket", ""),
        ("ticket", &ticket),
    ] {
        let (status, page) = post(&world, &id, &[credential, ("answer", "once")]).await;
        assert_eq!(status, 403);
        assert_lacks(&page, "secret name");
    }
    assert_eq!(
        post(
            &world,
            &id,
            &[("passphrase", &passphrase), ("answer", "always")]
        )
        .await
        .0,
        400
    );
    let (_, shown) = post(&world, &id, &[("passphrase", &passphrase)]).await;
    for part in [
        "mkdir &#34;&#60;b&#62;secret name&#34;",
        world.shared.to_str().unwrap(),
        "tester",
    ] {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, &passphrase);
    assert_eq!(asks(&mcp, "mkdir '<b>secret name'").await, id);
}

#[tokio::test]
async fn once_is_bound_to_grant_arguments_and_folder_and_is_used_up() {
    let (world, _instance, mcp) = machine().await;
    world
        .run(&["approvals", "allow", &asks(&mcp, "mkdir -p made").await])
        .await
        .ok();
    asks(&world.client("other", "operate").await, "mkdir -p made").await;
    asks(&mcp, "mkdir -p made more").await;
    id_in(
        &mcp.err("run_cmd", json!({"command": "mkdir -p made", "cwd": "sub"}))
            .await,
    );
    mcp.ok("run_cmd", json!({"command": "mkdir -p made"})).await;
    assert!(world.shared.join("made").is_dir());
    asks(&mcp, "mkdir -p made").await;
}

#[tokio::test]
async fn an_hour_allows_repeats_until_it_is_over() {
    let (world, _instance, mcp) = machine().await;
    let id = asks(&mcp, "mkdir -p made").await;
    assert_eq!(
        post(
            &world,
            &id,
            &[
                ("passphrase", &world.passphrase().await),
                ("answer", "hour")
            ]
        )
        .await
        .0,
        200
    );
    let minutes_pass = |minutes: i64| {
        world
            .store()
            .execute(
                "UPDATE approvals SET expires_at = expires_at - ?1",
                [minutes * 60_000],
            )
            .unwrap()
    };
    for minutes in [0, 50] {
        minutes_pass(minutes);
        mcp.ok("run_cmd", json!({"command": "mkdir -p made"})).await;
    }
    minutes_pass(10);
    let unanswered = asks(&mcp, "mkdir -p made").await;
    minutes_pass(15);
    assert_has(
        &world
            .run(&["approvals", "allow", &unanswered])
            .await
            .failed(1),
        "expired",
    );
}

#[tokio::test]
async fn an_hour_can_be_seen_and_withdrawn() {
    let (world, _instance, mcp) = machine().await;
    let id = asks(&mcp, "mkdir made").await;
    world.run(&["approvals", "allow", &id, "--hour"]).await.ok();
    assert_eq!(
        world.json(&["approvals", "list"]).await["standing"][0]["id"],
        id
    );
    assert_has(&world.run(&["audit"]).await.ok(), "hour: mkdir made");
    post(
        &world,
        &id,
        &[
            ("passphrase", &world.passphrase().await),
            ("answer", "denied"),
        ],
    )
    .await;
    assert_has(
        &mcp.err("run_cmd", json!({"command": "mkdir made"})).await,
        "denied",
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_approved_command_is_still_confined() {
    let (world, _instance, mcp) = machine().await;
    let outside = world.home.join("outside");
    let command = format!("mkdir {}", outside.display());
    world
        .run(&["approvals", "allow", &asks(&mcp, &command).await])
        .await
        .ok();
    assert_has(
        &mcp.call("run_cmd", json!({"command": command})).await.text,
        "mkdir: ",
    );
    assert!(!outside.exists());
}

#[tokio::test]
async fn a_denial_stands_and_a_new_request_takes_the_place_of_the_oldest() {
    let (world, _instance, mcp) = machine().await;
    world
        .run(&["approvals", "deny", &asks(&mcp, "mkdir no").await])
        .await
        .ok();
    assert_has(
        &mcp.err("run_cmd", json!({"command": "mkdir no"})).await,
        "denied",
    );
    for number in 0..10 {
        asks(&mcp, &format!("mkdir {number}")).await;
    }
    let newest = asks(&mcp, "mkdir more").await;
    let waiting = world.json(&["approvals", "list"]).await["approvals"].take();
    assert_eq!(waiting.as_array().unwrap().len(), 10);
    assert_eq!(waiting[0]["command"], "mkdir 1");
    assert_eq!(waiting[9]["id"], newest);
    world.run(&["clients", "revoke", "tester"]).await.ok();
    assert_eq!(
        world.json(&["approvals", "list"]).await["approvals"],
        json!([])
    );
}

#[tokio::test]
async fn always_adds_a_command_but_never_a_destructive_operation() {
    let (world, _instance, mcp) = machine().await;
    world
        .run(&[
            "approvals",
            "allow",
            &asks(&mcp, "mkdir -p 'a b'").await,
            "--always",
        ])
        .await
        .ok();
    world
        .client("other", "operate")
        .await
        .ok("run_cmd", json!({"command": "mkdir -p 'a b'"}))
        .await;

    let id = id_in(&mcp.err("run_operation", json!({"id": "wipe"})).await);
    world
        .run(&["approvals", "allow", &id, "--always"])
        .await
        .failed(2);
    assert!(world.shared.join("sub/keep").exists());
    world.run(&["approvals", "allow", &id]).await.ok();
    mcp.ok("run_operation", json!({"id": "wipe"})).await;
    assert!(!world.shared.join("sub/keep").exists());
}

#[tokio::test]
async fn a_request_says_whether_it_has_the_network() {
    let (world, _instance, mcp) = machine().await;
    let passphrase = world.passphrase().await;
    let shows = async |id: &str, on_page, on_terminal| {
        assert_has(
            &post(&world, id, &[("passphrase", &passphrase)]).await.1,
            on_page,
        );
        assert_has(&world.run(&["approvals", "list"]).await.ok(), on_terminal);
    };
    let command = asks(&mcp, "mkdir made").await;
    shows(
        &command,
        "only the hosts that you allow",
        "writes, allowed hosts only",
    )
    .await;
    let set = async |key, value| world.run(&["config", "set", key, value]).await.ok();
    set("operations.recipes.wipe.network", "true").await;
    let operation = id_in(&mcp.err("run_operation", json!({"id": "wipe"})).await);
    shows(&operation, "With the whole network", "writes, network").await;
    set("commands.sandbox", "false").await;
    shows(&command, "Unconfined", "unconfined").await;
}
