//! The state folders that each version wrote, in `tests/fixtures`. Every later one must open them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{
    Mcp, Output, World, assert_has,
    oauth::{Client, text},
    program,
};

fn fixtures() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let entries = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = entries.filter(|entry| entry.is_dir()).collect();
    let own = concat!("state-", env!("CARGO_PKG_VERSION"), "-format-");
    let is_own = |fixture: &PathBuf| fixture.to_str().unwrap().contains(own);
    assert!(fixtures.iter().any(is_own), "run tests/fixtures/make-state");
    fixtures
}

/// A machine whose home is a copy of the fixture, and what its client holds.
async fn unpack(fixture: &Path) -> (World, Value) {
    let mut world = World::new();
    // Its grants are for the default port, which is free in the test's own network.
    world.gate_port = 9999;
    world.unset("GATEKEEPER_PORT");
    let mut copy = world.program(program("cp"));
    Output::of(copy.arg("-rT").arg(fixture).arg(&world.home))
        .await
        .ok();
    let held = std::fs::read(world.home.join("client.json")).unwrap();
    let held: Value = serde_json::from_slice(&held).unwrap();
    make_recent(&world, &held);
    (world, held)
}

/// As if it had just been written, or its tokens and its journal would have expired.
fn make_recent(world: &World, held: &Value) {
    let age = jiff::Timestamp::now().as_millisecond() - held["made"].as_i64().unwrap();
    let store = world.store();
    let names = |query: &str| -> Vec<String> {
        let mut query = store.prepare(query).unwrap();
        let rows = query.query_map([], |row| row.get(0)).unwrap();
        rows.map(Result::unwrap).collect()
    };
    for table in names("SELECT name FROM sqlite_schema WHERE type = 'table'") {
        let some_row = names(&format!("SELECT '' FROM {table} LIMIT 1"));
        assert!(!some_row.is_empty(), "make-state leaves {table} empty");
        let times = format!(
            "SELECT name FROM pragma_table_info('{table}') WHERE name = 'at' OR name GLOB '*_at'"
        );
        for time in names(&times) {
            let shift = format!("UPDATE {table} SET {time} = {time} + ?1");
            store.execute(&shift, [age]).unwrap();
        }
    }
}

async fn assert_everything_works(world: &World, held: &Value) {
    let mut at_its_path = world.program(program("unshare"));
    at_its_path
        .args([
            "--mount",
            "/bin/sh",
            "-ec",
            r#""$1" --bind "$HOME" /mnt; HOME=/mnt exec "$2""#,
            "sh",
        ])
        .arg(program("mount"))
        .arg(env!("CARGO_BIN_EXE_edgeward"));
    let mut instance = world.start_with(&mut at_its_path).await;

    assert_eq!(world.passphrase().await, held["passphrase"]);
    assert_eq!(world.json(&["status"]).await["paused"], true);
    world.run(&["resume"]).await.ok();
    let script = Mcp::new(&world.gate(), &text(&held["token"]));
    let board = script.ok("task_board", json!({"action": "list"})).await;
    assert_has(&board, "Read the notes");
    for (command, part) in [
        (&["approvals", "list"][..], "wipe"),
        (&["audit"], "edit_file"),
        (&["commands", "list"], "make test"),
        (&["providers", "tools", "peer"], "read_text_file"),
    ] {
        assert_has(&world.run(command).await.ok(), part);
    }

    let client = Client {
        id: text(&held["client_id"]),
        secret: None,
        ..Client::pasted(world, "").await
    };
    let output = json!({"id": held["task"]});
    assert_has(
        &client.mcp(held).ok("task_output", output).await,
        "second draft",
    );
    let (status, tokens) = client.refresh(held).await;
    assert_eq!(status, 200, "{tokens}");
    client.mcp(&tokens).ok("undo_change", json!({})).await;
    let notes = std::fs::read_to_string(world.home.join("shared/notes.txt"));
    assert_eq!(notes.unwrap(), "first draft\n");
    instance.stop().await;
}

#[tokio::test]
async fn every_state_folder_opens() {
    for fixture in fixtures() {
        let (world, held) = unpack(&fixture).await;
        assert_everything_works(&world, &held).await;
    }
}

#[tokio::test]
async fn every_state_folder_survives_backup_purge_and_restore() {
    for fixture in fixtures() {
        let (world, held) = unpack(&fixture).await;
        world.run(&["backup", "backup.tar"]).await.ok();
        assert_eq!(world.json(&["step", "purge"]).await, json!([]));
        assert!(!world.state_dir().exists());
        world.run(&["restore", "backup.tar"]).await.ok();
        assert_everything_works(&world, &held).await;
    }
}

#[tokio::test]
async fn every_backup_restores_on_a_new_machine() {
    let mut with_backup = fixtures();
    with_backup.retain(|fixture| fixture.join("backup.tar").exists());
    assert!(!with_backup.is_empty());
    for fixture in with_backup {
        let (world, held) = unpack(&fixture).await;
        std::fs::remove_dir_all(world.state_dir()).unwrap();
        world.run(&["restore", "~/backup.tar"]).await.ok();
        make_recent(&world, &held);
        assert_everything_works(&world, &held).await;
    }
}

#[tokio::test]
async fn an_older_versions_backup_takes_back_no_later_decision() {
    for fixture in fixtures() {
        if !fixture.join("backup.tar").exists() {
            continue;
        }
        let (world, _) = unpack(&fixture).await;
        world.run(&["credentials", "rotate"]).await.ok();
        world.run(&["clients", "revoke", "script"]).await.ok();
        let decided = async || {
            (
                world.passphrase().await,
                world.json(&["clients", "list"]).await["clients"]
                    .as_array()
                    .unwrap()
                    .len(),
            )
        };
        let before = decided().await;
        world.run(&["restore", "~/backup.tar"]).await.ok();
        assert_eq!(decided().await, before);
    }
}
