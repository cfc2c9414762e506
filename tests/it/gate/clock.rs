//! The wall clock jumps.

use serde_json::{Value, json};

use crate::support::{
    Mcp, World, assert_has, assert_lacks,
    oauth::{CLAUDE, Client, answer},
};

const YEARS_AHEAD: &str = "+5y";
const DAYS_BEHIND: &str = "-40d";
const RIGHT: &str = "+0";

fn machine() -> World {
    let mut world = World::new();
    world.with_system_programs().with_own_clock();
    world
}

fn count(world: &World, rows: &str) -> u32 {
    let query = format!("SELECT count(*) FROM {rows}");
    world
        .store()
        .query_row(&query, [], |row| row.get(0))
        .unwrap()
}

async fn write(mcp: &Mcp, path: &str) {
    mcp.ok("write_file", json!({"path": path, "content": "x"}))
        .await;
}

/// Makes one of each thing that is dropped by its age.
async fn work(mcp: &Mcp, name: &str) {
    write(mcp, name).await;
    mcp.ok("task_board", json!({"action": "create", "title": name}))
        .await;
    let command = json!({"command": format!("echo {name}"), "background": true});
    let started = mcp.ok("run_cmd", command).await;
    let id = started.split(':').next().unwrap();
    mcp.ok("task_output", json!({"id": id, "waitSeconds": 30}))
        .await;
}

#[tokio::test]
async fn a_wrong_clock_drops_no_history_even_at_the_start() {
    let world = machine();
    let (mut instance, mcp) = world.serve().await;
    world.set_clock(DAYS_BEHIND);
    work(&mcp, "behind").await;
    world.set_clock(RIGHT);
    // As if many more had come since, for the newest 200 never expire.
    let many_more = "UPDATE sqlite_sequence SET seq = 500 WHERE name = 'changes'";
    world.store().execute(many_more, []).unwrap();
    work(&mcp, "right").await;
    world.set_clock(YEARS_AHEAD);
    work(&mcp, "ahead").await;

    instance.stop().await;
    let audited = count(&world, "audit");
    let (_instance, mcp) = world.serve().await;
    work(&mcp, "restarted").await;
    world.set_clock(RIGHT);
    work(&mcp, "corrected").await;

    for rows in ["changes", "tasks", "board WHERE state = 'open'"] {
        assert_eq!(count(&world, rows), 5, "{rows}");
    }
    assert!(count(&world, "audit") > audited);
    world.run(&["undo", "change-1"]).await.ok();
    assert!(!world.shared.join("behind").exists());
}

#[tokio::test]
async fn a_jump_between_parallel_refreshes_signs_nobody_out() {
    let world = machine();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let mut tokens = client.sign_in().await;
    for offset in [
        YEARS_AHEAD,
        RIGHT,
        DAYS_BEHIND,
        RIGHT,
        "+2h",
        RIGHT,
        "-2h",
        RIGHT,
    ] {
        let (_, first) = client.refresh(&tokens).await;
        world.set_clock(offset);
        let (status, second) = client.refresh(&tokens).await;
        assert_eq!(status, 200, "{offset}: {second}");
        assert_eq!(first["refresh_token"], second["refresh_token"]);
        assert_eq!(client.mcp(&second).status().await, 200, "{offset}");
        tokens = second;
    }
}

#[tokio::test]
async fn an_access_token_is_neither_lost_nor_made_to_last_for_years() {
    let world = machine();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let before = client.sign_in().await;
    world.set_clock(DAYS_BEHIND);
    assert_eq!(client.refresh(&before).await.0, 200);
    world.set_clock(YEARS_AHEAD);
    assert_eq!(client.mcp(&before).status().await, 401);
    let (_, during) = client.refresh(&before).await;
    assert_eq!(client.mcp(&during).status().await, 200);
    world.set_clock(RIGHT);
    assert_eq!(client.mcp(&before).status().await, 200);
    assert_eq!(client.mcp(&during).status().await, 401);
    assert_eq!(client.refresh(&during).await.0, 200);
}

#[tokio::test]
async fn a_grant_that_expires_by_a_wrong_clock_is_only_held_up() {
    let world = machine();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    world
        .run(&["clients", "expire", "Claude", "30d"])
        .await
        .ok();
    let mcp = client.mcp(&tokens);
    world.set_clock(YEARS_AHEAD);
    assert_eq!(mcp.status().await, 401);
    assert_eq!(client.refresh(&tokens).await.0, 400);
    world.set_clock(RIGHT);
    assert_eq!(mcp.status().await, 200);
    assert_eq!(client.refresh(&tokens).await.0, 200);
}

#[tokio::test]
async fn a_token_made_after_the_clock_is_corrected_lasts_no_longer_than_asked() {
    let world = machine();
    world.set_clock(YEARS_AHEAD);
    world.run(&["token", "create", "first"]).await.ok();
    world.set_clock(RIGHT);
    let brief = ["token", "create", "brief", "--expires", "1h"];
    world.run(&brief).await.ok();
    let within_the_hour = "grants WHERE expires_at / 1000 - unixepoch() BETWEEN 1 AND 3600";
    assert_eq!(count(&world, within_the_hour), 1);
}

#[tokio::test]
async fn an_approval_is_neither_lost_nor_made_to_last_for_years() {
    let world = machine();
    let (_instance, mcp) = world.serve().await;
    let mkdir = |name: &str| json!({"command": format!("mkdir -p {name}")});
    let allow = async |name| {
        mcp.err("run_cmd", mkdir(name)).await;
        let waiting = world.json(&["approvals", "list"]).await;
        let id = waiting["approvals"][0]["id"].as_str().unwrap();
        world.run(&["approvals", "allow", id, "--hour"]).await.ok();
        mcp.ok("run_cmd", mkdir(name)).await;
    };
    allow("before").await;
    world.set_clock(YEARS_AHEAD);
    allow("during").await;
    world.set_clock(RIGHT);
    mcp.ok("run_cmd", mkdir("before")).await;
    assert_has(&mcp.err("run_cmd", mkdir("during")).await, "/approve/");
    let standing = world.json(&["approvals", "list"]).await["standing"].to_string();
    assert_lacks(&standing, "during");
}

#[tokio::test]
async fn codes_registrations_panel_sessions_and_rate_limits_ignore_the_wall_clock() {
    let world = machine();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let panel = async |path: &str, key: &str| -> (u16, Value) {
        let request = client.http.post(format!("{}{path}", world.panel()));
        answer(request.bearer_auth(key).body("{}").send().await.unwrap()).await
    };
    let guess = async || {
        let guess = client.consent(&[("passphrase", "wrong")]);
        guess.send().await.unwrap()
    };
    for offset in [YEARS_AHEAD, RIGHT, DAYS_BEHIND] {
        let link = world.run(&["panel"]).await.ok();
        let (_, opened) = panel("/sign-in", link.trim().split_once("code=").unwrap().1).await;
        let (code, idle) = (client.code(&[]).await, Client::public(&world, CLAUDE).await);
        while guess().await.status() != 429 {}

        world.set_clock(offset);
        let mut guesses = futures::future::join_all((0..10).map(|_| guess())).await;
        guesses.retain(|guess| guess.status() == 429);
        assert!(guesses.len() > 5, "{offset}");
        assert_eq!(guesses[0].headers()["retry-after"].len(), 1, "under 10 s");
        assert_eq!(client.exchange(&code, &[]).await.0, 200);
        Client::public(&world, CLAUDE).await;
        assert_eq!(idle.consent_page(&[]).await.status(), 200);
        let session = opened["session"].as_str().unwrap();
        assert_eq!(panel("/api/status", session).await.0, 200);
    }
}
