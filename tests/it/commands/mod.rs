//! Commands, tasks and operations.
#![cfg(unix)]

mod allowing;
mod defaults;
#[cfg(target_os = "linux")]
pub mod disks;
mod git;
mod operations;
mod projects;
#[cfg(target_os = "linux")]
mod sandbox;
mod tasks;

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::support::{Answer, Mcp, Output, Process, World, assert_lacks, program};

/// In every file that no command may show.
const SECRET: &str = "hunter2-secret";
const KEY: &str =
    "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2-secret\n-----END OPENSSH PRIVATE KEY-----\n";
const NO_SANDBOX: &str = "[commands]\nsandbox = false\n";

fn machine() -> World {
    let mut world = World::new();
    world.with_system_programs();
    world
}

/// Who runs edgeward, and what the kernel lets them do.
#[derive(Clone, Copy, Debug, PartialEq)]
enum User {
    Same,
    #[cfg(target_os = "linux")]
    Unprivileged,
    /// As on Ubuntu 24.04, and in many containers.
    #[cfg(target_os = "linux")]
    WithoutNamespaces,
}

async fn serve_as(world: &World, user: User, root: &Path) -> (Process, Mcp) {
    let wrappers: &[&str] = match user {
        User::Same => &["env"],
        #[cfg(target_os = "linux")]
        User::Unprivileged => &["unshare", "--map-user=1000", "--map-group=1000"],
        #[cfg(target_os = "linux")]
        User::WithoutNamespaces => &[
            "unshare",
            "--map-root-user",
            "sh",
            "-c",
            "echo 1 >/proc/sys/user/max_user_namespaces && exec unshare --map-user=1000 --map-group=1000 \"$@\"",
            "sh",
        ],
    };
    let mut command = world.program(program(wrappers[0]));
    command
        .args(&wrappers[1..])
        .args([env!("CARGO_BIN_EXE_edgeward"), "--local", "--root"])
        .arg(root);
    (
        world.start_with(&mut command).await,
        world.client("tester", "operate").await,
    )
}

async fn allow(world: &World, args: &[&str]) {
    world.run(&[&["commands", "add"], args].concat()).await.ok();
}

async fn run(mcp: &Mcp, command: &str) -> Answer {
    mcp.call("run_cmd", json!({"command": command})).await
}

/// The stdout of a command that must succeed.
async fn stdout(mcp: &Mcp, command: &str) -> String {
    stdout_of(&mcp.ok("run_cmd", json!({"command": command})).await)
}

#[track_caller]
fn stdout_of(text: &str) -> String {
    let rest = text
        .split_once("--- stdout ---\n")
        .unwrap_or_else(|| panic!("no stdout in: {text}"))
        .1;
    rest.split("--- stderr ---\n").next().unwrap().to_owned()
}

/// The text for a command that must not even start.
async fn refusal(mcp: &Mcp, command: &str) -> String {
    let text = mcp.err("run_cmd", json!({"command": command})).await;
    assert!(!text.contains("--- stdout ---"), "`{command}` ran: {text}");
    assert_lacks(&text, SECRET);
    text
}

fn script(world: &World, path: impl AsRef<Path>, body: &str) -> PathBuf {
    let path = world.write(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path
}

/// Runs shell lines in the shared folder, as the owner at the machine.
async fn by_hand(world: &World, lines: &str) -> String {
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
fn word_at(text: &str, start: &str) -> String {
    let rest = &text[text
        .find(start)
        .unwrap_or_else(|| panic!("no {start} in: {text}"))..];
    rest.split([' ', ':', ',', '\n']).next().unwrap().to_owned()
}

async fn approve(world: &World, refusal: &str) {
    let link = word_at(refusal, "/approve/");
    world
        .run(&["approvals", "allow", link.trim_start_matches("/approve/")])
        .await
        .ok();
}
