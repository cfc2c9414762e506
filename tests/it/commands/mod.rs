//! Commands, tasks and operations.
#![cfg(unix)]

mod allowing;
mod defaults;
#[cfg(target_os = "linux")]
pub mod disks;
mod git;
mod lines;
#[cfg(target_os = "linux")]
mod maintenance;
mod operations;
mod projects;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod shell;
mod tasks;
#[cfg(target_os = "linux")]
mod undo;

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::support::{Answer, Mcp, Output, Process, User, World, assert_lacks};

/// In every file that no command may show.
pub const SECRET: &str = "hunter2-secret";
pub const KEY: &str =
    "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2-secret\n-----END OPENSSH PRIVATE KEY-----\n";
pub const NO_SANDBOX: &str = "[commands]\nsandbox = false\n";

pub fn machine() -> World {
    machine_of(User::Root)
}

pub fn machine_of(user: User) -> World {
    let mut world = World::of(user);
    world.with_system_programs();
    world
}

pub async fn serve_in(world: &World, root: &Path) -> (Process, Mcp) {
    let args = ["--local", "--root", root.to_str().unwrap()];
    (
        world.start(&args).await,
        world.client("tester", "operate").await,
    )
}

pub async fn allow(world: &World, args: &[&str]) {
    world
        .run(&[&["commands", "add", "--yes"], args].concat())
        .await
        .ok();
}

pub async fn run(mcp: &Mcp, command: &str) -> Answer {
    mcp.call("run_cmd", json!({"command": command})).await
}

pub async fn to_the_end(mcp: &Mcp, command: &str) -> Answer {
    let mut answer = run(mcp, command).await;
    while answer.text.contains(": still running") {
        answer = mcp
            .call(
                "task_output",
                json!({"id": word_at(&answer.text, "task-"), "waitSeconds": 40}),
            )
            .await;
    }
    answer
}

/// The stdout of a command that must succeed.
pub async fn stdout(mcp: &Mcp, command: &str) -> String {
    stdout_of(&mcp.ok("run_cmd", json!({"command": command})).await)
}

#[track_caller]
pub fn stdout_of(text: &str) -> String {
    let rest = text
        .split_once("--- stdout ---\n")
        .unwrap_or_else(|| panic!("no stdout in: {text}"))
        .1;
    rest.split("--- stderr ---\n").next().unwrap().to_owned()
}

/// The text for a command that must not even start.
pub async fn refusal(mcp: &Mcp, command: &str) -> String {
    let text = mcp.err("run_cmd", json!({"command": command})).await;
    assert!(!text.contains("--- stdout ---"), "`{command}` ran: {text}");
    assert_lacks(&text, SECRET);
    text
}

pub fn script(world: &World, path: impl AsRef<Path>, body: &str) -> PathBuf {
    let path = world.write(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path
}

/// Runs shell lines in the shared folder, as the owner at the machine.
pub async fn by_hand(world: &World, lines: &str) -> String {
    let mut command = world.program("/bin/sh");
    for who in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{who}_NAME"), "Test")
            .env(format!("GIT_{who}_EMAIL"), "test@example.com");
    }
    Output::of(command.args(["-ec", lines]).current_dir(&world.shared))
        .await
        .ok()
}

/// The first word of a text that starts with `start`.
#[track_caller]
pub fn word_at(text: &str, start: &str) -> String {
    let rest = &text[text
        .find(start)
        .unwrap_or_else(|| panic!("no {start} in: {text}"))..];
    rest.split([' ', ':', ',', '\n']).next().unwrap().to_owned()
}

pub async fn approve(world: &World, refusal: &str) {
    let link = word_at(refusal, "/approve/");
    world
        .run(&["approvals", "allow", link.trim_start_matches("/approve/")])
        .await
        .ok();
}
