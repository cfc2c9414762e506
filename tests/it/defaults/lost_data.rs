//! Undo keeps what matters, and nothing is overwritten without a copy.

mod drives;
mod full_journal;
mod other_writers;

use serde_json::json;

use crate::{
    commands::by_hand,
    files::{edit, write},
    support::{User, World, assert_has, assert_lacks, for_every_user},
};

for_every_user!(a_refused_undo_names_the_cause_and_what_force_would_do);
for_every_user!(a_name_that_is_not_utf8_is_changed_and_undone);

fn read(world: &World, path: &str) -> String {
    std::fs::read_to_string(world.shared.join(path)).unwrap()
}

async fn a_refused_undo_names_the_cause_and_what_force_would_do(user: User) {
    let world = World::of(user);
    for name in ["edited", "log", "twice"] {
        world.write(name, "old\n");
    }
    let (_instance, mcp) = world.serve().await;
    mcp.ok("write_file", write("made", "new\n", "create")).await;
    mcp.ok("edit_file", edit("edited", "old", "new")).await;
    mcp.ok("write_file", write("log", "new\n", "append")).await;
    by_hand(
        &world,
        "for name in made edited log; do echo damage >>$name; done",
    )
    .await;
    for (id, effect) in [
        ("1", "--force` would delete it"),
        ("2", "--force` would replace all of it"),
        ("3", "--force` would cut off all after its first 4 bytes"),
    ] {
        for refusal in [
            world.run(&["undo", id]).await.failed(1),
            mcp.err("undo_change", json!({"id": id})).await,
        ] {
            let refusal = refusal.split_whitespace().collect::<Vec<_>>().join(" ");
            assert_has(&refusal, "another program did that");
            assert_has(&refusal, effect);
            assert_lacks(&refusal, "First undo");
        }
    }
    world.run(&["undo", "1", "--force"]).await.ok();
    assert!(!world.shared.join("made").exists());
    world.run(&["undo", "4"]).await.ok();
    assert_eq!(read(&world, "made"), "new\ndamage\n");

    mcp.ok("edit_file", edit("twice", "old", "new")).await;
    mcp.ok("edit_file", edit("twice", "new", "newer")).await;
    let undo_first = async || mcp.err("undo_change", json!({"id": 6})).await;
    assert_has(
        &undo_first().await,
        "in this order: change-7 (changed twice).",
    );
    mcp.ok("undo_change", json!({"id": 7})).await;
    std::fs::remove_file(world.shared.join("twice")).unwrap();
    assert_has(
        &undo_first().await,
        "deleted since, and the journal has no later change",
    );
}

async fn a_name_that_is_not_utf8_is_changed_and_undone(user: User) {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let world = World::of(user);
    world.write(OsStr::from_bytes(b"d\xE9j\xE0/caf\xE9"), "old");
    let before = crate::files::tree(&world.shared);
    let (_instance, mcp) = world.serve().await;
    let (folder, file) = (r"d\xE9j\xE0", r"d\xE9j\xE0/caf\xE9");
    let moved = format!("{folder}/new/moved");
    mcp.ok("edit_file", edit(file, "old", "new")).await;
    mcp.ok("move_file", json!({"source": file, "destination": moved}))
        .await;
    mcp.ok("delete_path", json!({"path": folder})).await;
    let listed = world.json(&["changes"]).await;
    assert_has(listed["changes"][1]["moved_from"].as_str().unwrap(), file);
    for id in ["3", "2", "1"] {
        world.run(&["undo", id]).await.ok();
    }
    assert_eq!(crate::files::tree(&world.shared), before);
}
