//! Commands on Windows, where a job object holds each tree of processes.

use std::os::windows::fs::OpenOptionsExt;

use serde_json::json;

use crate::support::{Mcp, Process, World, assert_has, eventually};

async fn machine() -> (World, Process, Mcp) {
    let mut world = World::new();
    world.write("fail.cmd", "@echo out\r\n@echo err 1>&2\r\n@exit 3\r\n");
    world.write("wait.cmd", "@ping -n 600 127.0.0.1 >held.txt\r\n");
    let instance = world.with_system_programs().start_local().await;
    let client = world.client("tester", "autonomous").await;
    (world, instance, client)
}

/// The command and its child each have the file open for as long as they live.
async fn until_held(world: &World, held: bool) {
    let mut alone = std::fs::File::options();
    alone.read(true).share_mode(0);
    let file = world.shared.join("held.txt");
    let fits = || match alone.open(&file) {
        Ok(_) => !held,
        Err(_) => held && file.exists(),
    };
    eventually("the tree to start or end", async || fits().then_some(())).await;
}

#[tokio::test]
async fn a_command_gives_its_output_and_code() {
    let (_world, _instance, client) = machine().await;
    let result = client
        .err("run_cmd", json!({"command": "cmd /c fail.cmd"}))
        .await;
    for part in ["exit code 3", "stdout ---\nout", "stderr ---\nerr"] {
        assert_has(&result, part);
    }
}

#[tokio::test]
async fn a_tree_ends_with_its_task_and_with_the_instance() {
    let (world, mut instance, client) = machine().await;
    let wait = json!({"command": "cmd /c wait.cmd", "background": true});
    let started = client.ok("run_cmd", wait.clone()).await;
    let id = regex::Regex::new(r"task-\w+")
        .unwrap()
        .find(&started)
        .unwrap();
    until_held(&world, true).await;
    client.call("task_cancel", json!({"id": id.as_str()})).await;
    until_held(&world, false).await;

    client.ok("run_cmd", wait).await;
    until_held(&world, true).await;
    instance.kill().await;
    until_held(&world, false).await;
}
