//! A running task ends when it loses something that it ran with, and only then.

use serde_json::json;

use super::owner;
use crate::{
    commands::{allow, approve, machine_of, word_at},
    support::{
        Mcp, Process, User, World, assert_has, eventually, for_every_user,
        oauth::{CLAUDE, Client, text},
    },
};

for_every_user!(
    a_reader_ends_with_its_folder_or_its_lifted_protection,
    a_command_ends_with_its_rule_or_its_folder,
    a_task_says_what_became_of_its_client,
    a_pause_ends_every_task,
);

/// Shares `shared`, and `notes` as a saved folder.
async fn with_notes(user: User) -> (World, Process, Mcp) {
    let world = machine_of(user);
    world.write("a.txt", "a\n");
    world.write("../notes/diary.txt", "dear\n");
    let (instance, mcp) = world.serve().await;
    owner(&world, "folders add notes").await;
    (world, instance, mcp)
}

async fn add_rule(world: &World, rule: &[&str]) {
    let needed = (!world.user.has_namespaces()).then_some("--unconfined");
    allow(world, &[rule, needed.as_slice()].concat()).await;
}

async fn start(mcp: &Mcp, command: &str) -> String {
    let call = json!({"command": command, "background": true});
    word_at(&mcp.ok("run_cmd", call).await, "task-")
}

async fn state(world: &World, task: &str) -> String {
    text(&world.json(&["tasks", "show", task]).await["state"])
}

async fn assert_runs(world: &World, task: &str) {
    assert_eq!(state(world, task).await, "still running");
}

/// For an end that no command waits for.
async fn end_of(world: &World, task: &str) -> String {
    eventually("the task to end", async || {
        Some(state(world, task).await).filter(|state| state != "still running")
    })
    .await
}

fn edit_by_hand(world: &World, old: &str, new: &str) {
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    assert_has(&config, old);
    world.write_config(&config.replace(old, new));
}

async fn a_reader_ends_with_its_folder_or_its_lifted_protection(user: User) {
    let (world, _instance, mcp) = with_notes(user).await;
    let env = world.write(".env", "PORT=1\n");
    owner(
        &world,
        &format!("config set files.unprotect {}", env.display()),
    )
    .await;
    let diary = start(&mcp, "tail -f ../notes/diary.txt").await;
    let lifted = start(&mcp, "tail -f .env").await;
    let other = start(&mcp, "tail -f a.txt").await;

    owner(&world, "folders add notes --read-only").await;
    assert_runs(&world, &diary).await;
    owner(&world, "folders remove notes").await;
    let told = mcp.call("task_output", json!({"id": diary})).await.text;
    assert_has(
        &told,
        "ended, because the owner no longer lets its client read",
    );
    assert_has(&told, "diary.txt");

    assert_runs(&world, &lifted).await;
    owner(&world, "config unset files.unprotect").await;
    assert_has(&state(&world, &lifted).await, ".env");
    assert_runs(&world, &other).await;
}

async fn a_command_ends_with_its_rule_or_its_folder(user: User) {
    let (world, _instance, mcp) = with_notes(user).await;
    world.write("../notes/old/a.txt", "");
    let mut tasks = Vec::new();
    for line in ["sleep 301", "sleep 302", "sleep 303"] {
        add_rule(&world, &[line]).await;
        tasks.push(start(&mcp, line).await);
    }
    world.run(&["commands", "remove", "sleep 301"]).await.ok();
    assert_has(&state(&world, &tasks[0]).await, "the rule that allowed it");
    edit_by_hand(&world, "sleep 302", "sleep 0");
    assert_has(&end_of(&world, &tasks[1]).await, "the rule that allowed it");
    owner(&world, "folders add home").await;
    assert_runs(&world, &tasks[2]).await;
    owner(&world, "folders add notes/old --read-only").await;
    assert_has(&state(&world, &tasks[2]).await, "notes/old read-only");

    let task = start(&mcp, "sleep 303").await;
    owner(&world, "folders remove home").await;
    assert_has(
        &state(&world, &task).await,
        "no longer lets its client read",
    );
}

#[tokio::test]
async fn a_confined_command_ends_with_each_of_its_rights() {
    let (world, _instance, mcp) = with_notes(User::Root).await;
    owner(&world, "config set commands.env [\"EDITOR\"]").await;
    owner(&world, "config set files.unprotect .npmrc").await;
    allow(&world, &["sleep 301", "--read-only"]).await;
    allow(&world, &["sleep 302", "--network"]).await;
    let (reader, online) = (
        start(&mcp, "sleep 301").await,
        start(&mcp, "sleep 302").await,
    );
    allow(&world, &["sleep 302"]).await;
    assert_has(&state(&world, &online).await, "narrowed the rights");
    owner(&world, "folders add notes --read-only").await;
    allow(&world, &["sleep 301", "--read-only", "--network"]).await;
    assert_runs(&world, &reader).await;
    owner(&world, "config unset commands.env").await;
    assert_has(&state(&world, &reader).await, "`commands.env`");

    let call = json!({"command": "sleep 304", "background": true});
    approve(&world, &mcp.err("run_cmd", call).await).await;
    let approved = start(&mcp, "sleep 304").await;
    world.run(&["commands", "remove", "sleep 302"]).await.ok();
    assert_runs(&world, &approved).await;
    owner(&world, "config unset files.unprotect").await;
    assert_has(&state(&world, &approved).await, "protected a path again");
}

#[tokio::test]
async fn an_approved_command_ends_when_the_approval_is_withdrawn() {
    let (world, _instance, mcp) = with_notes(User::Root).await;
    mcp.err("run_cmd", json!({"command": "sleep 300"})).await;
    let id = text(&world.json(&["approvals", "list"]).await["approvals"][0]["id"]);
    owner(&world, &format!("approvals allow {id} --hour")).await;
    let task = start(&mcp, "sleep 300").await;
    owner(&world, &format!("approvals deny {id}")).await;
    assert_has(&state(&world, &task).await, "withdrew its approval");
}

#[tokio::test]
async fn an_operation_ends_with_its_recipe() {
    let mut world = machine_of(User::Root);
    world.set("MCP_REQUEST_TIMEOUT_MS", "4000");
    let recipe = |id| {
        format!("[operations.recipes.{id}]\ndescription = \"Waits\"\nargv = [\"sleep\", \"300\"]\n")
    };
    world.write_config(&[recipe("gone"), recipe("kept")].concat());
    let (_instance, mcp) = world.serve().await;
    let begin = async |id| word_at(&mcp.ok("run_operation", json!({"id": id})).await, "task-");
    let gone = begin("gone").await;
    edit_by_hand(&world, "300", "301");
    assert_has(&end_of(&world, &gone).await, "changed the operation `gone`");
    let kept = begin("kept").await;
    owner(
        &world,
        "config set operations.recipes.kept.description Sleeps",
    )
    .await;
    owner(&world, "config unset operations.recipes.gone").await;
    assert_runs(&world, &kept).await;
    owner(&world, "config unset operations.recipes.kept").await;
    assert_has(&state(&world, &kept).await, "the operation `kept`");
}

async fn a_task_says_what_became_of_its_client(user: User) {
    let (world, _instance, mcp) = with_notes(user).await;
    add_rule(&world, &["sleep"]).await;
    let writer = start(&mcp, "sleep 300").await;
    let diary = start(&mcp, "tail -f ../notes/diary.txt").await;
    let reader = start(&mcp, "tail -f a.txt").await;
    owner(&world, "clients profile tester observe").await;
    assert_has(&state(&world, &writer).await, "profile to `observe`");
    owner(&world, "clients folders tester shared").await;
    assert_has(
        &state(&world, &diary).await,
        "no longer lets its client read",
    );
    assert_runs(&world, &reader).await;
    owner(&world, "clients expire tester 1s").await;
    assert_has(&end_of(&world, &reader).await, "access expired");

    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    let task = start(&client.mcp(&tokens), "tail -f a.txt").await;
    client
        .post("/revoke", &[("token", &text(&tokens["refresh_token"]))])
        .await;
    assert_has(&end_of(&world, &task).await, "signed out");
    let task = start(&client.mcp(&client.sign_in().await), "tail -f a.txt").await;
    owner(&world, "clients revoke Claude").await;
    assert_has(&state(&world, &task).await, "the owner revoked its client");
}

async fn a_pause_ends_every_task(user: User) {
    let (world, _instance, mcp) = with_notes(user).await;
    let task = start(&mcp, "tail -f a.txt").await;
    owner(&world, "pause").await;
    assert_has(&state(&world, &task).await, "the owner paused");
    owner(&world, "resume").await;
    assert_runs(&world, &start(&mcp, "tail -f a.txt").await).await;
}
