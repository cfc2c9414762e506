//! On small file systems that only the instance has mounted, and without root's rights.

use std::path::PathBuf;

use serde_json::json;

use super::{edit, set_mode, tree, write};
use crate::support::{Process, World, assert_has, program};

/// Mounts 1 MiB at `at`, and gives the path by which the test sees it.
async fn start_with_small_disk(world: &World, at: PathBuf) -> (Process, PathBuf) {
    std::fs::create_dir_all(&at).unwrap();
    let mut command = world.program(program("unshare"));
    command.args([
        "--mount",
        "/bin/sh",
        "-c",
        r#""$0" -t tmpfs -o size=1m tmpfs "$1" && exec "$2" --local --root "$3""#,
    ]);
    command.args([
        &program("mount"),
        &at,
        &env!("CARGO_BIN_EXE_edgeward").into(),
        &world.shared,
    ]);
    let instance = world.start_with(&mut command).await;
    let seen = format!("/proc/{}/root{}", instance.pid, at.display());
    (instance, seen.into())
}

#[tokio::test]
async fn a_full_disk_leaves_the_old_file_whole() {
    let world = World::new();
    let large = "x".repeat(2 << 20);
    world.write("large/file", &large);
    let (_instance, disk) = start_with_small_disk(&world, world.shared.join("disk")).await;
    let mcp = world.client("tester", "operate").await;
    world.write(disk.join("plain"), "old\n");
    std::fs::hard_link(world.write(disk.join("linked"), "old\n"), disk.join("twin")).unwrap();
    let before = (tree(&disk), tree(&world.shared));
    for (tool, arguments) in [
        ("edit_file", edit("disk/plain", "old", &large)),
        ("edit_file", edit("disk/linked", "old", &large)),
        ("write_file", write("disk/plain", &large, "append")),
        (
            "write_file",
            write("disk/new/folders/file", &large, "create"),
        ),
        (
            "move_file",
            json!({"source": "large", "destination": "disk/large"}),
        ),
    ] {
        assert_has(&mcp.err(tool, arguments).await, "The disk is full");
        assert!((tree(&disk), tree(&world.shared)) == before, "{tool}");
    }
    assert_eq!(
        mcp.ok("list_changes", json!({})).await,
        "There are no changes."
    );
    assert_has(
        &mcp.err("delete_path", json!({"path": "disk"})).await,
        "mounted there",
    );
}

#[tokio::test]
async fn with_a_full_journal_nothing_is_changed() {
    let world = World::new();
    world.write("large", "x".repeat(2 << 20) + "end");
    let (_instance, _) = start_with_small_disk(&world, world.state_dir().join("journal")).await;
    let mcp = world.client("tester", "operate").await;
    let before = tree(&world.shared);
    assert_has(
        &mcp.err("edit_file", edit("large", "end", "")).await,
        "the journal can't be used",
    );
    assert_has(
        &mcp.err("delete_path", json!({"path": "large"})).await,
        "the journal can't be used",
    );
    assert!(tree(&world.shared) == before);
    mcp.ok("write_file", write("large", "small enough", "append"))
        .await;
}

#[tokio::test]
async fn a_folder_moves_between_file_systems_and_back() {
    let world = World::new();
    set_mode(&world.write("p/bin/run", "#!/bin/sh"), 0o755);
    std::os::unix::fs::symlink("bin/run", world.shared.join("p/link")).unwrap();
    let before = tree(&world.shared.join("p"));
    let (_instance, disk) = start_with_small_disk(&world, world.shared.join("disk")).await;
    let mcp = world.client("tester", "operate").await;
    mcp.ok(
        "move_file",
        json!({"source": "p", "destination": "disk/new/q"}),
    )
    .await;
    assert_eq!(
        (tree(&disk.join("new/q")), tree(&world.shared).len()),
        (before.clone(), 1)
    );
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(
        (tree(&world.shared.join("p")), tree(&disk).len()),
        (before, 0)
    );
}

#[tokio::test]
async fn without_special_rights_modes_are_obeyed() {
    let world = World::new();
    let file = world.write("p/closed/a", "old");
    world.write("p/dark/a", "old");
    set_mode(&world.shared.join("p/closed"), 0o555);
    set_mode(&world.shared.join("p/dark"), 0o000);
    let mut command = world.program(program("setpriv"));
    command.args([
        "--bounding-set=-all",
        "--inh-caps=-all",
        "--ambient-caps=-all",
        env!("CARGO_BIN_EXE_edgeward"),
        "--local",
        "--root",
    ]);
    let _instance = world.start_with(command.arg(&world.shared)).await;
    let mcp = world.client("tester", "operate").await;
    assert_has(
        &mcp.ok("search_content", json!({"query": "old"})).await,
        "can't be read (p/dark)",
    );
    assert_has(
        &mcp.err("write_file", write("p/closed/b", "", "create"))
            .await,
        "lacks the right",
    );
    assert_has(
        &mcp.err("delete_path", json!({"path": "p"})).await,
        "`p/closed` is marked read-only",
    );
    // No temporary file can be made beside it, but the file itself can be written.
    mcp.ok("edit_file", edit("p/closed/a", "old", "new")).await;
    assert_eq!(std::fs::read(file).unwrap(), b"new");
}
