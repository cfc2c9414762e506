//! A journal of 4 MiB, in which a copy is large from 32 KiB.

use serde_json::json;

use super::read;
use crate::{
    commands::approve,
    files::edit,
    support::{Mcp, Process, User, World, assert_has, for_every_user},
};

for_every_user!(
    build_output_goes_before_a_thesis,
    many_edits_keep_a_thesis_and_the_first_version,
    a_recent_only_copy_is_not_pushed_out_unasked,
);

async fn with_deleted_thesis(world: &World) -> (Process, Mcp) {
    world.write_config("[files]\njournal_mb = 4\n");
    world.write("thesis/one.tex", "years of work");
    let (instance, mcp) = world.serve().await;
    mcp.ok("delete_path", json!({"path": "thesis"})).await;
    (instance, mcp)
}

async fn assert_thesis_comes_back(world: &World) {
    let copies = world.state_dir().join("journal").read_dir().unwrap();
    let bytes: u64 = copies
        .map(|copy| copy.unwrap().metadata().unwrap().len())
        .sum();
    assert!(bytes <= 4 << 20, "{bytes}");
    world.run(&["undo", "change-1"]).await.ok();
    assert_eq!(read(world, "thesis/one.tex"), "years of work");
}

async fn build_output_goes_before_a_thesis(user: User) {
    let world = World::of(user);
    let (_instance, mcp) = with_deleted_thesis(&world).await;
    world.write("film", vec![1; 200 << 10]);
    mcp.ok("delete_path", json!({"path": "film"})).await;
    let mut answers = Vec::new();
    for target in ["a/target", "b/target", "c/target"] {
        world.write(format!("{target}/debug/app"), vec![0; 1500 << 10]);
        answers.push(mcp.ok("delete_path", json!({"path": target})).await);
    }
    assert_eq!(answers[0], "change-3: deleted a/target/.");
    assert_has(&answers[1], "would push out change-3 (deleted a/target/).");
    assert_has(
        &answers[2],
        "change-3 (deleted a/target/) can no longer be undone",
    );
    assert_thesis_comes_back(&world).await;
    world.run(&["undo", "change-2"]).await.ok();
}

async fn many_edits_keep_a_thesis_and_the_first_version(user: User) {
    let world = World::of(user);
    let (_instance, mcp) = with_deleted_thesis(&world).await;
    let first = "a line\n".repeat(9000) + "v0.";
    world.write("data", &first);
    for n in 0..69 {
        let (old, new) = (format!("v{n}."), format!("v{}.", n + 1));
        mcp.ok("edit_file", edit("data", &old, &new)).await;
    }
    assert_thesis_comes_back(&world).await;
    mcp.ok("undo_change", json!({})).await;
    assert!(read(&world, "data").ends_with("v68."));
    world.run(&["undo", "change-2", "--force"]).await.ok();
    assert!(read(&world, "data") == first);
}

async fn a_recent_only_copy_is_not_pushed_out_unasked(user: User) {
    let world = World::of(user);
    let (_instance, mcp) = with_deleted_thesis(&world).await;
    for name in ["film-1", "film-2", "target/app", "note"] {
        world.write(name, vec![0; if name == "note" { 9 } else { 1500 << 10 }]);
    }
    let delete = async |path| mcp.call("delete_path", json!({"path": path})).await;
    assert!(!delete("film-1").await.is_error && !delete("film-2").await.is_error);
    let refusal = delete("target").await;
    assert!(refusal.is_error && world.shared.join("target/app").exists());
    assert_has(
        &refusal.text,
        "would push out that of change-2 (deleted film-1)",
    );
    assert!(!delete("note").await.is_error);
    approve(&world, &refusal.text).await;
    assert_has(
        &delete("target").await.text,
        "change-2 (deleted film-1) can no longer be undone",
    );
    world.write("other", vec![0; 2500 << 10]);
    assert!(delete("other").await.is_error);

    let age = "UPDATE changes SET at = at - 8 * 86400000";
    world.store().execute(age, []).unwrap();
    assert!(!delete("other").await.is_error);
    assert_thesis_comes_back(&world).await;
}
