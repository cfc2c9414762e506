//! The wall clock jumps. libfaketime shifts it for the binary alone.

use serde_json::{Value, json};

use crate::support::{
    World, assert_has, assert_lacks,
    oauth::{CLAUDE, Client, answer},
    program,
};

const YEARS_AHEAD: &str = "+5y";
const DAYS_BEHIND: &str = "-40d";
const RIGHT: &str = "+0";

fn machine() -> World {
    let mut world = World::new();
    let library = std::process::Command::new(program("faketime"))
        .args(["-m", "-f", RIGHT, "printenv", "LD_PRELOAD"])
        .output();
    let (library, file) = (library.unwrap().stdout, world.dir.join("clock"));
    set_clock(&world, RIGHT);
    world
        .with_system_programs()
        .set("LD_PRELOAD", String::from_utf8(library).unwrap().trim())
        .set("FAKETIME_TIMESTAMP_FILE", file)
        .set("FAKETIME_NO_CACHE", "1")
        .set("FAKETIME_DONT_FAKE_MONOTONIC", "1")
        .set("NO_FAKE_STAT", "1");
    world
}

fn set_clock(world: &World, offset: &str) {
    let next = world.write(world.dir.join("next"), offset);
    std::fs::rename(next, world.dir.join("clock")).unwrap();
}

fn count(world: &World, rows: &str) -> u32 {
    let query = format!("SELECT count(*) FROM {rows}");
    world
        .store()
        .query_row(&query, [], |row| row.get(0))
        .unwrap()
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
        set_clock(&world, offset);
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
    set_clock(&world, DAYS_BEHIND);
    assert_eq!(client.mcp(&before).status().await, 200);
    set_clock(&world, YEARS_AHEAD);
    assert_eq!(client.mcp(&before).status().await, 401);
    let (_, during) = client.refresh(&before).await;
    assert_eq!(client.mcp(&during).status().await, 200);
    set_clock(&world, RIGHT);
    assert_eq!(client.mcp(&before).status().await, 200);
    assert_eq!(client.mcp(&during).status().await, 401);
    assert_eq!(client.refresh(&during).await.0, 200);
}

#[tokio::test]
async fn a_grant_that_expires_by_a_wrong_clock_is_only_held_up() {
    let world = machine();
    let log = world.write("log", "");
    let instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    world
        .run(&["clients", "expire", "Claude", "30d"])
        .await
        .ok();
    let mcp = client.mcp(&tokens);
    let command = json!({"command": format!("tail -f {}", log.display()), "background": true});
    mcp.ok("run_cmd", command).await;

    set_clock(&world, YEARS_AHEAD);
    instance.printed("the clock has jumped").await;
    let call = mcp.request("tools/list", json!({})).send().await.unwrap();
    for (status, error) in [answer(call).await, client.refresh(&tokens).await] {
        assert_eq!(status, 503);
        assert_has(&error.to_string(), "check the clock");
    }
    set_clock(&world, RIGHT);
    assert_eq!(mcp.status().await, 200);
    assert_eq!(client.refresh(&tokens).await.0, 200);
    assert_eq!(count(&world, "tasks WHERE ended_at IS NULL"), 1);
}

#[tokio::test]
async fn a_clock_that_goes_back_revives_no_expired_token() {
    let world = machine();
    let (_instance, mcp) = world.serve().await;
    world.run(&["clients", "expire", "tester", "1h"]).await.ok();
    for offset in ["+2h", DAYS_BEHIND] {
        set_clock(&world, offset);
        assert_ne!(mcp.status().await, 200, "{offset}");
    }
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
    set_clock(&world, YEARS_AHEAD);
    allow("during").await;
    for offset in [RIGHT, DAYS_BEHIND] {
        set_clock(&world, offset);
        mcp.ok("run_cmd", mkdir("before")).await;
        assert_has(&mcp.err("run_cmd", mkdir("during")).await, "/approve/");
    }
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

        set_clock(&world, offset);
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
