use std::fs;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::json;

#[cfg(unix)]
use super::set_mode;
use super::{edit, id_of, tree, utf16, write};
use crate::support::{World, assert_has, assert_lacks};

#[tokio::test]
async fn any_sequence_undone_in_reverse_restores_the_tree() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let mut made = std::collections::BTreeSet::new();
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let top = world.shared.join(seed.to_string());
        world.write(top.join("a"), "x\r\ny\n");
        world.write(top.join("b/a"), utf16("x é\r\n", u16::to_be_bytes));
        world.write(top.join("b/b/a"), b"x caf\xE9");
        world.write(top.join("b/b/c"), b"\0x");
        #[cfg(unix)]
        {
            set_mode(&top.join("a"), 0o755);
            set_mode(&top.join("b/b"), 0o750);
            symlink("a", top.join("b/c")).unwrap();
        }

        let mut history = Vec::new();
        for step in 0..40 {
            let before = tree(&top);
            let mut path = |wants_existing: bool| {
                let existing = random.choice(before.keys()).filter(|_| wants_existing);
                let names: Vec<_> = (0..random.usize(1..4))
                    .map(|_| random.choice(["a", "b", "c", "d"]).unwrap())
                    .collect();
                format!(
                    "{seed}/{}",
                    existing.map_or(names.join("/"), |path| path.display().to_string())
                )
            };
            let (old, new) = (path(true), path(false));
            let (tool, arguments) = match random.usize(..8) {
                0 => ("write_file", write(&new, &format!("x{step}\n"), "create")),
                1 => (
                    "write_file",
                    write(&old, &format!("{step}\nx\n"), "overwrite"),
                ),
                2 => ("write_file", write(&old, "more\n", "append")),
                3 => ("edit_file", edit(&old, "x", &format!("x\n{step}"))),
                4 => ("create_directory", json!({"path": new})),
                5 => ("move_file", json!({"source": old, "destination": new})),
                6 => ("delete_path", json!({"path": old})),
                _ => (
                    "undo_change",
                    json!({"id": history.last().map_or("change-0", |(id, _): &(String, _)| id)}),
                ),
            };
            let answer = mcp.call(tool, arguments).await;
            match id_of(&answer.text).filter(|_| !answer.is_error) {
                Some(id) => history.push((id, before)),
                None => assert_eq!(tree(&top), before, "seed {seed}: {}", answer.text),
            }
            made.extend((!answer.is_error).then_some(tool));
        }
        for (id, before) in history.iter().rev() {
            mcp.ok("undo_change", json!({"id": id})).await;
            assert_eq!(tree(&top), *before, "seed {seed}, {id}");
        }
    }
    assert_eq!(made.len(), 6, "{made:?}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_deleted_folder_comes_back_whole_after_a_restart() {
    let world = World::new();
    for n in 0..50 {
        world.write(format!("p/many/{n}"), n.to_string());
    }
    let at = |name| world.shared.join(name);
    let outside = world.write(world.dir.join("outside/keep"), "kept");
    fs::create_dir(at("p/empty")).unwrap();
    set_mode(&at("p/empty"), 0o700);
    set_mode(&world.write("p/run\n.sh", "#!/bin/sh"), 0o555);
    fs::hard_link(at("p/many/0"), at("p/twin")).unwrap();
    symlink(outside.parent().unwrap(), at("p/away")).unwrap();
    symlink("nowhere", at("p/dangling")).unwrap();
    let modified =
        || ["p/many", "p/twin"].map(|name| at(name).metadata().unwrap().modified().unwrap());
    let before = (tree(&world.shared), modified());

    let (mut instance, mcp) = world.serve().await;
    assert_eq!(
        mcp.ok("delete_path", json!({"path": "p"})).await,
        "change-1: deleted p/."
    );
    assert!(tree(&world.shared).is_empty() && outside.exists());
    instance.kill().await;
    let _instance = world.start_local().await;
    assert_eq!(
        mcp.ok("undo_change", json!({})).await,
        "change-2: restored p/ (undoing change-1)."
    );
    assert_eq!((tree(&world.shared), modified()), before);
    assert_eq!(at("p/twin").metadata().unwrap().nlink(), 2);
}

#[tokio::test]
async fn undo_refuses_once_the_file_has_changed() {
    let world = World::new();
    for name in ["edited", "appended", "moved", "deleted", "vanished"] {
        world.write(name, "old");
    }
    let (_instance, mcp) = world.serve().await;
    for (tool, arguments, later, why) in [
        (
            "edit_file",
            edit("edited", "old", "new"),
            "edited",
            "has changed since",
        ),
        (
            "write_file",
            write("appended", "new", "append"),
            "appended",
            "has changed since",
        ),
        (
            "write_file",
            write("created", "new", "create"),
            "created",
            "has changed since",
        ),
        (
            "create_directory",
            json!({"path": "folder"}),
            "folder/inside",
            "has changed since",
        ),
        (
            "move_file",
            json!({"source": "moved", "destination": "there"}),
            "there",
            "has changed since",
        ),
        (
            "delete_path",
            json!({"path": "deleted"}),
            "deleted",
            "already exists",
        ),
    ] {
        mcp.ok(tool, arguments).await;
        world.write(later, "own");
        let before = tree(&world.shared);
        assert_has(&mcp.err("undo_change", json!({})).await, why);
        assert_eq!(tree(&world.shared), before);
    }
    mcp.ok("edit_file", edit("vanished", "old", "new")).await;
    fs::remove_file(world.shared.join("vanished")).unwrap();
    assert_has(
        &mcp.err("undo_change", json!({})).await,
        "moved or deleted since",
    );

    mcp.ok("write_file", write("made/for/file", "", "create"))
        .await;
    let neighbour = world.write("made/neighbour", "own");
    mcp.ok("undo_change", json!({})).await;
    assert!(neighbour.exists() && !world.shared.join("made/for").exists());
}

#[tokio::test]
async fn undo_steps_back_through_the_callers_own_changes() {
    let world = World::new();
    let path = world.write("a", "1\n");
    let (_instance, mcp) = world.serve().await;
    let other = world.client("other", "operate").await;
    let content = || fs::read_to_string(&path).unwrap();
    mcp.ok("edit_file", edit("a", "1", "2")).await;
    mcp.ok("edit_file", edit("a", "2", "3")).await;
    other.ok("write_file", write("b", "", "create")).await;
    assert_eq!(
        mcp.ok("undo_change", json!({})).await,
        "change-4: changed a (undoing change-2).\n@@ -1 +1 @@\n-3\n+2\n"
    );
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(content(), "1\n");
    assert_has(&mcp.err("undo_change", json!({})).await, "no change left");
    assert_has(
        &mcp.err("undo_change", json!({"id": 1})).await,
        "already undone by change-5",
    );
    assert_has(
        &mcp.err("undo_change", json!({"id": "change-99"})).await,
        "no change-99",
    );
    assert_has(
        &mcp.err("undo_change", json!({"id": "last"})).await,
        "looks like change-12",
    );
    mcp.ok("undo_change", json!({"id": "5"})).await;
    assert_eq!(content(), "2\n");
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(content(), "1\n");

    let listed = mcp
        .ok("list_changes", json!({"limit": 2, "before": "change-4"}))
        .await;
    assert_has(&listed, "Z other: created b\nchange-2 ");
    assert_has(&listed, "Z you: changed a (undone by change-4)\n");
    assert_has(&listed, "before=change-2");
}

#[tokio::test]
async fn the_owner_sees_and_undoes_changes_with_or_without_an_instance() {
    let world = World::new();
    let name = if cfg!(windows) { "a" } else { "a\x1b[2J" };
    let path = world.write(name, "\told\n");
    let (mut instance, mcp) = world.serve().await;
    mcp.ok("edit_file", edit(name, "old", "new\x1b[2J")).await;
    let listed = world.json(&["changes"]).await;
    let change = &listed["changes"][0];
    assert_eq!(
        [
            &change["id"],
            &change["author"],
            &change["action"],
            &change["path"]
        ],
        ["change-1", "tester", "changed", path.to_str().unwrap()]
    );
    let shown =
        world.run(&["changes", "change-1"]).await.ok() + &world.run(&["changes"]).await.ok();
    assert_has(&shown, "-    old\n+    new\\u{1b}[2J\n");
    assert_lacks(&shown, "\x1b");

    fs::write(&path, "later work").unwrap();
    assert_has(&world.run(&["undo", "1"]).await.failed(1), "--force");
    assert_has(
        &world.run(&["undo", "1", "--force"]).await.ok(),
        "edgeward undo change-2",
    );
    assert_eq!(fs::read(&path).unwrap(), b"\told\n");
    instance.stop().await;
    world.run(&["undo", "change-2"]).await.ok();
    assert_eq!(fs::read(&path).unwrap(), b"later work");
    assert_has(&world.run(&["undo", "77"]).await.failed(1), "no change-77");
}

#[cfg(unix)]
#[tokio::test]
async fn what_the_journal_cannot_keep_is_not_changed() {
    let world = World::new();
    let huge = world.write("big/huge.log", "a line\n".repeat(20_000));
    fs::File::options()
        .write(true)
        .open(&huge)
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
    world.write("sockets/a", "");
    let _socket = std::os::unix::net::UnixListener::bind(world.shared.join("sockets/s")).unwrap();
    let (_instance, mcp) = world.serve().await;
    assert_has(
        &mcp.err("delete_path", json!({"path": "big"})).await,
        "too large to journal",
    );
    assert_has(
        &mcp.err("write_file", write("big/huge.log", "", "overwrite"))
            .await,
        "too large to journal",
    );
    assert_has(
        &mcp.err("delete_path", json!({"path": "sockets"})).await,
        "`sockets/s`",
    );
    // These two need no copy of it.
    mcp.ok("write_file", write("big/huge.log", "more\n", "append"))
        .await;
    mcp.ok(
        "move_file",
        json!({"source": "big", "destination": "moved"}),
    )
    .await;
    mcp.ok("undo_change", json!({})).await;
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(huge.metadata().unwrap().len(), 2 << 30);

    mcp.ok("write_file", write("sockets/a", "new", "overwrite"))
        .await;
    fs::write(world.state_dir().join("journal/5"), "damaged").unwrap();
    assert_has(&mcp.err("undo_change", json!({})).await, "damaged");
}

#[tokio::test]
async fn the_journal_forgets_the_oldest_by_age() {
    let world = World::new();
    world.write("a", "0");
    let (_instance, mcp) = world.serve().await;
    let change = async |n: u32| {
        mcp.ok("write_file", write("a", &n.to_string(), "overwrite"))
            .await
    };
    let oldest = || {
        world
            .store()
            .query_row("SELECT min(id) FROM changes", [], |row| {
                row.get::<_, i64>(0)
            })
            .unwrap()
    };
    for n in 1..=3 {
        change(n).await;
    }
    change(4).await;

    // As after a jump of the clock, which alone loses nothing.
    world
        .store()
        .execute(
            "UPDATE changes SET at = at - 31 * 86400000 WHERE id < 4",
            [],
        )
        .unwrap();
    change(5).await;
    assert_eq!(oldest(), 1);
    world
        .store()
        .execute(
            "UPDATE sqlite_sequence SET seq = 500 WHERE name = 'changes'",
            [],
        )
        .unwrap();
    change(6).await;
    assert_eq!(oldest(), 4);
    assert!(!world.state_dir().join("journal/1").exists());
}
