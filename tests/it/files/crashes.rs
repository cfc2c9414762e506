//! `kill -9` during changes.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{edit, tree, write};
use crate::support::{Mcp, World, assert_has};

/// Each path's bytes; a folder has none.
type Contents = BTreeMap<PathBuf, Vec<u8>>;

fn contents(folders: &[PathBuf]) -> Contents {
    folders
        .iter()
        .flat_map(|top| {
            tree(top)
                .into_iter()
                .map(|(path, (_, bytes))| (top.join(path), bytes))
        })
        .collect()
}

fn count(world: &World, condition: &str) -> i64 {
    world
        .store()
        .query_row(
            &format!("SELECT count(*) FROM changes WHERE {condition}"),
            [],
            |row| row.get(0),
        )
        .unwrap()
}

/// A call for each kind of change, and whether it stays atomic even before the recovery.
fn calls(world: &World, other_disk: &std::path::Path) -> Vec<(&'static str, Value, bool)> {
    let long = "new line\n".repeat(20_000);
    world.write("plain", "old line\n".repeat(20_000) + "end");
    std::fs::hard_link(
        world.write("linked", "old line\n".repeat(10_000)),
        world.shared.join("twin"),
    )
    .unwrap();
    for n in 0..12 {
        world.write(format!("folder/{}/{n}", n % 3), n.to_string());
    }
    vec![
        ("edit_file", edit("plain", "end", &long), true),
        ("write_file", write("linked", &long, "overwrite"), false),
        ("write_file", write("plain", &long, "append"), false),
        ("write_file", write("new/deep/file", &long, "create"), false),
        ("delete_path", json!({"path": "folder"}), true),
        (
            "move_file",
            json!({"source": "folder", "destination": "renamed"}),
            true,
        ),
        (
            "move_file",
            json!({"source": "folder", "destination": other_disk.join("folder")}),
            false,
        ),
    ]
}

/// Makes a change and undoes it, again and again, until the instance is gone.
async fn keep_changing(
    mcp: Mcp,
    tool: &'static str,
    arguments: Value,
    mut is_made: bool,
    answered: &mut i64,
) {
    loop {
        let call = if is_made {
            json!({"name": "undo_change"})
        } else {
            json!({"name": tool, "arguments": arguments})
        };
        let Ok(response) = mcp.request("tools/call", call).send().await else {
            return;
        };
        let Ok(answer) = response.text().await else {
            return;
        };
        assert_has(&answer, "\"change-");
        (is_made, *answered) = (!is_made, *answered + 1);
    }
}

#[tokio::test]
async fn two_hundred_kills_leave_each_file_old_or_new_and_the_journal_agrees() {
    let world = World::new();
    let other_disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let folders = [world.shared.clone(), other_disk.path().to_owned()];
    let calls = calls(&world, other_disk.path());
    let start = async || {
        world
            .start(&[
                "--local",
                "--root",
                folders[0].to_str().unwrap(),
                "--root",
                folders[1].to_str().unwrap(),
            ])
            .await
    };
    let mut instance = start().await;
    let mcp = world.client("tester", "operate").await;
    let settled = || count(&world, "state = 'done' AND grant_id IS NOT NULL");
    let (old, mut random, mut kills, mut caught_midway) =
        (contents(&folders), fastrand::Rng::with_seed(6), 0, 0);

    for (index, (tool, arguments, is_atomic)) in calls.iter().enumerate() {
        let started = Instant::now();
        mcp.ok(tool, arguments.clone()).await;
        let new = contents(&folders);
        mcp.ok("undo_change", json!({})).await;
        let one_round = started.elapsed().min(Duration::from_millis(100));
        while kills < (index + 1) * 200 / calls.len() {
            let (known, mut answered) = (settled(), 0);
            // A new client each time, since the old one's connection is dead.
            let client = Mcp::new(&world.gate(), &mcp.token);
            // The first call after a start is slow, and the kill would come before any change.
            client.ok("overview", json!({})).await;
            let changing = keep_changing(
                client,
                tool,
                arguments.clone(),
                known % 2 == 1,
                &mut answered,
            );
            let killing = async {
                tokio::time::sleep(one_round.mul_f64(0.2 + random.f64())).await;
                instance.kill().await;
            };
            tokio::join!(changing, killing);
            kills += 1;
            caught_midway += count(&world, "state = 'pending'");
            let mut at_once = contents(&folders);
            at_once.retain(|path, _| !path.to_string_lossy().contains("/.edgeward-"));
            assert!(
                !is_atomic || at_once == old || at_once == new,
                "{tool}, kill {kills}, before the restart"
            );

            instance = start().await;
            let made = settled();
            assert!(
                (answered..=answered + 1).contains(&(made - known)),
                "{tool}, kill {kills}"
            );
            assert_eq!(count(&world, "state != 'done'"), 0, "{tool}, kill {kills}");
            let now = contents(&folders);
            assert!(
                now == *if made % 2 == 1 { &new } else { &old },
                "{tool}, kill {kills}: {:?}",
                now.keys()
            );
        }
        if settled() % 2 == 1 {
            mcp.ok("undo_change", json!({})).await;
        }
        assert!(contents(&folders) == old);
    }
    assert!(
        caught_midway >= 10,
        "only {caught_midway} of {kills} kills came during a change"
    );
    eprintln!("{caught_midway} of {kills} kills came during a change");
}

/// A kill seldom lands inside one `write`, so these states are made by hand.
#[tokio::test]
async fn a_half_written_file_is_put_back_and_later_work_is_kept() {
    let world = World::new();
    std::fs::hard_link(world.write("linked", "old old"), world.shared.join("twin")).unwrap();
    for name in ["log", "busy-log", "edited"] {
        world.write(name, "old\n");
    }
    let (mut instance, mcp) = world.serve().await;
    mcp.ok("write_file", write("linked", "new new", "overwrite"))
        .await;
    mcp.ok("write_file", write("log", "added\n", "append"))
        .await;
    mcp.ok("write_file", write("busy-log", "added\n", "append"))
        .await;
    mcp.ok("edit_file", edit("edited", "old", "new")).await;
    instance.kill().await;
    world
        .store()
        .execute("UPDATE changes SET state = 'pending'", [])
        .unwrap();
    let cases = [
        ("linked", "new old", "old old"),
        ("log", "old\nadd", "old\n"),
        ("busy-log", "old\nother\n", "old\nother\n"),
        ("edited", "own", "own"),
    ];
    for (name, left, _) in cases {
        world.write(name, left);
    }

    let _instance = world.start_local().await;
    let read = |name| std::fs::read_to_string(world.shared.join(name)).unwrap();
    for (name, _, recovered) in cases {
        assert_eq!(read(name), recovered);
    }
    let listed = mcp.ok("list_changes", json!({})).await;
    assert_has(&listed, "edgeward's recovery: changed linked");
    assert_has(&listed, "changed edited (interrupted)");
    world.run(&["undo", "change-4", "--force"]).await.ok();
    assert_eq!(read("edited"), "old\n");
}
