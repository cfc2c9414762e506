//! Whole repositories are moved and deleted, with the protected files in them.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::tree;
use crate::support::{Output, World, assert_has};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nhunter2\n";

/// With a clone at `app`, after `more` has run in the shared folder.
async fn world_with(more: &str) -> World {
    let mut world = World::new();
    world.write("../origin/a.txt", "one\n");
    let script = format!(
        "cd origin && git init -q && git add . && git -c user.name=T -c user.email=t@example.com commit -qm one
        cd ../shared && git clone -q ../origin app && {more}"
    );
    let mut shell = world.with_system_programs().program("sh");
    Output::of(shell.args(["-ec", &script])).await.ok();
    world
}

fn moving(from: &str, to: &str) -> Value {
    json!({"source": from, "destination": to})
}

#[tokio::test]
async fn a_whole_repository_is_moved_deleted_and_brought_back() {
    let world = world_with("git -C app worktree add -q ../side").await;
    let secrets = [".env", "web/.env", ".aws/config", "auth.json", "tls.txt"];
    world.write("app/.env", "KEY=hunter2");
    world.write("app/web/index.js", "");
    symlink("../.env", world.shared.join("app/web/.env")).unwrap();
    world.write("app/.aws/config", "hunter2");
    world.write("app/auth.json", r#"{"token": "hunter2"}"#);
    world.write("app/tls.txt", KEY);
    let before = tree(&world.shared);
    let (_instance, mcp) = world.serve().await;

    for path in [
        "app/.git",
        "app/.git/objects",
        "app/.env",
        "app/web",
        "side",
    ] {
        for (tool, arguments) in [
            ("delete_path", json!({"path": path})),
            ("move_file", moving(path, "elsewhere")),
        ] {
            assert_has(&mcp.err(tool, arguments).await, "protected");
        }
    }
    // The key, and then `auth.json`, would be no secret there.
    for place in ["node_modules/app", "locales"] {
        assert_has(
            &mcp.err("move_file", moving("app", place)).await,
            "protected",
        );
    }
    mcp.ok("move_file", moving("app", "archive/renamed")).await;
    assert!(world.shared.join("archive/renamed/.git/HEAD").is_file());
    for secret in secrets {
        let read = json!({"path": format!("archive/renamed/{secret}")});
        assert_has(&mcp.err("read_text_file", read).await, "protected");
    }
    let deleted = mcp.ok("delete_path", json!({"path": "archive"})).await;
    assert_has(&deleted, "secret files");
    assert!(!world.shared.join("archive").exists());
    mcp.ok("undo_change", json!({})).await;
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(tree(&world.shared), before);
}

#[tokio::test]
async fn what_a_repository_protects_outside_itself_stays_protected() {
    let world = world_with(
        "git clone -q app hooked && git -C hooked config core.hooksPath ../hooks
        echo KEY=hunter2 >settings && ln -s ../settings app/.env",
    )
    .await;
    let before = tree(&world.shared);
    let (_instance, mcp) = world.serve().await;
    // From there `../hooks` is a folder that the client may write.
    for (path, why) in [("app", ".env"), ("hooked", "approval")] {
        assert_has(&mcp.err("move_file", moving(path, "deep/er")).await, why);
        assert_has(&mcp.err("delete_path", json!({"path": path})).await, why);
    }
    assert_eq!(tree(&world.shared), before);
}

#[tokio::test]
async fn a_clients_env_file_is_still_doubted_after_a_move() {
    let world = world_with("true").await;
    let (mut instance, mcp) = world.serve().await;
    let planted = json!({"path": "app/.env", "content": "PANEL_PORT=1234\n"});
    mcp.ok("write_file", planted).await;
    mcp.ok("move_file", moving("app", "moved")).await;
    instance.stop().await;
    let mut start = world.command(&["--local"]);
    let refusal = Output::of(start.current_dir(world.shared.join("moved"))).await;
    assert_has(&refusal.stderr, "a client could have written it");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_repository_arrives_within_reach_of_a_running_command() {
    let world = world_with("echo KEY=hunter2 >app/.env").await;
    let _instance = world.start_local().await;
    let mcp = world.client("tester", "develop").await;
    let waiting = json!({"command": "echo started; sleep 600", "background": true});
    let task = mcp.ok("run_cmd", waiting).await;
    let task = &regex::Regex::new(r"task-\w+")
        .unwrap()
        .captures(&task)
        .unwrap()[0];
    crate::support::eventually("the command to start", async || {
        let output = mcp
            .ok("task_output", json!({"id": task, "waitSeconds": 0}))
            .await;
        output.lines().any(|line| line == "started").then_some(())
    })
    .await;

    assert_has(
        &mcp.err("move_file", moving("app", "moved")).await,
        "running command",
    );
    let deleted = mcp.ok("delete_path", json!({"path": "app"})).await;
    let undo = json!({"id": super::id_of(&deleted)});
    assert_has(
        &mcp.err("undo_change", undo.clone()).await,
        "running command",
    );
    assert!(tree(&world.shared).is_empty());
    mcp.ok("task_cancel", json!({"id": task})).await;
    crate::support::eventually("the command to end", async || {
        (!mcp.call("undo_change", undo.clone()).await.is_error).then_some(())
    })
    .await;
    assert!(world.shared.join("app/.env").is_file());
}
