//! Other programs write at the worst moment, which `strace` holds open.

use std::{fs, io::Write, path::Path, time::Duration};

use serde_json::{Value, json};

use super::read;
use crate::{
    files::{edit, tree, write},
    support::{Answer, Mcp, Process, User, World, assert_has, eventually, for_every_user, program},
};

for_every_user!(
    work_after_a_crash_is_left_alone,
    a_save_between_check_and_rename_is_kept,
    no_save_of_a_busy_editor_is_lost,
    a_file_that_a_program_is_writing_is_not_replaced,
    a_delete_that_outlasts_its_call_is_audited_as_done,
);

/// `injection` is what strace does to the system call that it starts with.
async fn start_traced(world: &World, injection: &str, more: &[&str]) -> Process {
    let (strace, log) = (program("strace"), world.dir.join("trace"));
    let trace = format!("--trace={}", injection.split_once(':').unwrap().0);
    let inject = format!("--inject={injection}");
    let (strace, log) = (strace.to_str().unwrap(), log.to_str().unwrap());
    let launcher = [&[strace, "-Dfqq", "-o", log, &trace, &inject], more].concat();
    let args = ["--local", "--root", world.shared.to_str().unwrap()];
    world
        .start_with(&mut world.command_under(&launcher, &args))
        .await
}

fn append(path: &Path, text: &str) {
    let mut file = fs::File::options().append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn save_in_place(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
}

fn save_by_rename(path: &Path, text: &str) {
    fs::write(path.with_extension("swp"), text).unwrap();
    fs::rename(path.with_extension("swp"), path).unwrap();
}

async fn work_after_a_crash_is_left_alone(user: User) {
    let world = World::of(user);
    let path = world.write("linked", "old old old\n");
    fs::hard_link(&path, world.shared.join("twin")).unwrap();
    let only_it = ["-P", path.to_str().unwrap()];
    let mut instance = start_traced(&world, "ftruncate:signal=KILL", &only_it).await;
    let mcp = world.client("tester", "operate").await;
    let call = json!({"name": "write_file", "arguments": write("linked", "new", "overwrite")});
    assert!(mcp.request("tools/call", call).send().await.is_err());
    instance.exited().await;
    append(&path, "own\n");
    let left = read(&world, "linked");

    let _instance = world.start_local().await;
    assert_eq!(read(&world, "twin"), left);
    assert_has(&world.run(&["changes"]).await.ok(), "linked (interrupted)");
    assert_has(
        &world.run(&["status"]).await.stdout,
        "change-1 was interrupted",
    );
    world.run(&["undo", "1", "--force"]).await.ok();
    assert_eq!(read(&world, "twin"), "old old old\n");
    let status = world.json(&["status"]).await.to_string();
    assert!(!status.contains("change_interrupted"), "{status}");
}

/// Makes a call, and runs each of `saves` while one more of its renames is about to happen.
async fn call_around(
    world: &World,
    mcp: &Mcp,
    (tool, arguments): (&str, Value),
    saves: &[&dyn Fn()],
) -> Answer {
    let renames = || {
        let trace = fs::read_to_string(world.dir.join("trace")).unwrap();
        trace.matches("RENAME_").count()
    };
    let known = renames();
    let saving = async {
        for (earlier, save) in saves.iter().enumerate() {
            eventually("a rename", async || {
                (renames() > known + earlier).then_some(())
            })
            .await;
            save();
        }
    };
    tokio::join!(mcp.call(tool, arguments), saving).0
}

async fn a_save_between_check_and_rename_is_kept(user: User) {
    let world = World::of(user);
    let _instance = start_traced(&world, "renameat2:delay_enter=500ms", &["--seccomp-bpf"]).await;
    let mcp = world.client("tester", "operate").await;
    let path = world.write("p/a", "old");
    mcp.ok("edit_file", edit("p/a", "old", "new")).await;
    let change = || ("write_file", write("p/a", "the client's", "overwrite"));
    let delete = |path| ("delete_path", json!({"path": path}));
    for (call, save, text) in [
        (
            ("undo_change", json!({})),
            save_by_rename as fn(&Path, &str),
            "one",
        ),
        (change(), save_in_place, "two"),
        (delete("p"), save_by_rename, "three"),
    ] {
        let answer = call_around(&world, &mcp, call, &[&|| save(&path, text)]).await;
        assert_has(&answer.text, "changed by another program");
        assert_eq!(read(&world, "p/a"), text);
    }

    // A second save comes before the first can be put back.
    let undo_newest = async || {
        let newest = world.json(&["changes"]).await["changes"][0].take();
        assert_has(
            newest["summary"].as_str().unwrap(),
            "another program's version",
        );
        world
            .run(&["undo", newest["id"].as_str().unwrap(), "--force"])
            .await
            .ok();
    };
    let (four, five) = (
        || save_in_place(&path, "four"),
        || save_by_rename(&path, "five"),
    );
    call_around(&world, &mcp, change(), &[&four, &five]).await;
    assert_eq!(read(&world, "p/a"), "four");
    undo_newest().await;
    assert_eq!(read(&world, "p/a"), "five");

    let answer = call_around(&world, &mcp, delete("p/a"), &[&four, &five]).await;
    assert_has(&answer.text, "that version is kept as change-");
    assert_eq!(read(&world, "p/a"), "five");
    fs::remove_file(&path).unwrap();
    undo_newest().await;
    assert_eq!(read(&world, "p/a"), "four");
    assert_eq!(tree(&world.shared).len(), 2);
}

async fn no_save_of_a_busy_editor_is_lost(user: User) {
    let world = World::of(user);
    let (_instance, mcp) = world.serve().await;
    fs::hard_link(world.write("linked", ""), world.shared.join("twin")).unwrap();
    let rewrite =
        |path: &Path, line: &str| save_by_rename(path, &(fs::read_to_string(path).unwrap() + line));
    for (name, save) in [
        ("appended", append as fn(&Path, &str)),
        ("linked", append),
        ("renamed", rewrite),
    ] {
        let path = world.write(name, "mark\n");
        let line = move |n| format!("{name} {n}\n");
        let editor = std::thread::spawn(move || {
            for n in 0..50 {
                save(&path, &line(n));
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        while !editor.is_finished() {
            mcp.call("edit_file", edit(name, "mark", "mark.")).await;
        }
        editor.join().unwrap();
        // On a slow disk, every edit so far may have been refused.
        mcp.ok("edit_file", edit(name, "mark", "mark.")).await;
        let copies = tree(&world.state_dir().join("journal")).into_values();
        let kept: String = copies
            .map(|(_, bytes)| String::from_utf8(bytes).unwrap())
            .collect();
        let kept = kept + &read(&world, name);
        assert_has(&kept, "mark.");
        let lost: Vec<_> = (0..50).filter(|n| !kept.contains(&line(*n))).collect();
        assert!(lost.is_empty(), "{name}: {lost:?}");
    }
}

async fn a_file_that_a_program_is_writing_is_not_replaced(user: User) {
    let world = World::of(user);
    let path = world.write("log", "old\n");
    let (_instance, mcp) = world.serve().await;
    let mut log = fs::File::options().append(true).open(&path).unwrap();
    assert_has(
        &mcp.err("edit_file", edit("log", "old", "new")).await,
        "open for writing",
    );
    mcp.ok("write_file", write("log", "added\n", "append"))
        .await;
    log.write_all(b"own\n").unwrap();
    drop(log);
    let _reader = fs::File::open(&path).unwrap();
    mcp.ok("edit_file", edit("log", "old", "new")).await;
    assert_eq!(read(&world, "log"), "new\nadded\nown\n");
}

async fn a_delete_that_outlasts_its_call_is_audited_as_done(user: User) {
    let world = World::of(user);
    world.write_config("[gate]\nrequest_timeout_ms = 5000\n");
    let path = world.write("a", "old");
    let _instance = start_traced(&world, "renameat2:delay_enter=6s", &["--seccomp-bpf"]).await;
    let mcp = world.client("tester", "operate").await;
    assert_has(
        &mcp.err("delete_path", json!({"path": "a"})).await,
        "may still finish",
    );
    let outcome = eventually("the delete's outcome", async || {
        let query =
            "SELECT outcome FROM audit WHERE action = 'delete_path' AND outcome != 'started'";
        world
            .store()
            .query_row(query, [], |row| row.get::<_, String>(0))
            .ok()
    })
    .await;
    assert_eq!((&*outcome, path.exists()), ("ok", false));
}
