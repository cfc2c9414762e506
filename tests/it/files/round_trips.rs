//! What saves a chat a call.

use serde_json::json;

use super::{number_after, tree};
use crate::support::{World, assert_has, assert_lacks};

#[tokio::test]
async fn many_files_are_read_in_one_call() {
    let world = World::new();
    world.write("a.txt", "one\n");
    world.write("long.txt", "a line\n".repeat(10_000));
    world.write("longer.txt", "a line\n".repeat(100_000));
    world.write(".env", "KEY=hunter2");
    let (_instance, mcp) = world.serve().await;
    let read = async |paths| mcp.call("read_text_file", json!({"paths": paths})).await;

    let answer = read(json!(["a.txt", "missing.txt", ".env", "long.txt"])).await;
    assert!(!answer.is_error);
    assert_has(&answer.text, "==> a.txt <==\none\n");
    assert_has(
        &answer.text,
        "==> missing.txt <==\n[`missing.txt` does not exist",
    );
    assert_has(&answer.text, "is protected");
    assert_lacks(&answer.text, "hunter2");
    assert_eq!(answer.text.matches("a line\n").count(), 10_000);

    let answer = read(json!(["longer.txt", "a.txt"])).await;
    assert!(answer.text.len() < 100_000 && answer.text.ends_with("one\n"));
    let next = number_after("offset", &answer.text).unwrap() as usize;
    assert_eq!(answer.text.matches("a line\n").count(), next - 1);

    assert!(read(json!(["missing.txt", ".env"])).await.is_error);
    assert_has(&read(json!(vec!["a.txt"; 21])).await.text, "1 to 20");
}

#[tokio::test]
async fn a_search_gives_only_files_or_counts() {
    let world = World::new();
    world.write("a.txt", "hit\n".repeat(5000));
    world.write("b.txt", "miss\n");
    world.write("c/d.txt", "hit hit\nmiss\nhit\n");
    let (_instance, mcp) = world.serve().await;
    for (arguments, expected) in [
        (
            json!({"query": "hit", "output": "files"}),
            "a.txt\nc/d.txt\n",
        ),
        (
            json!({"query": "hit", "output": "count"}),
            "a.txt:5000\nc/d.txt:2\n",
        ),
        (
            json!({"query": "hit", "output": "count", "path": "b.txt"}),
            "No line matches.",
        ),
    ] {
        assert_eq!(
            mcp.ok("search_content", arguments).await.replace('\\', "/"),
            expected
        );
    }
    let first = json!({"query": "hit", "output": "files", "limit": 1});
    assert_has(
        &mcp.ok("search_content", first).await,
        "a.txt\n\n[Cut: stopped at 1 matching files",
    );
}

#[tokio::test]
async fn zero_means_unset_in_every_tool() {
    let mut world = World::new();
    world.write("a.txt", "one\n");
    let (_instance, mcp) = world.with_system_programs().serve().await;
    let tools = mcp.tools().await;
    for (name, mut arguments, expected) in [
        (
            "read_text_file",
            json!({"path": "a.txt", "paths": []}),
            "one\n",
        ),
        ("list_directory", json!({}), "a.txt"),
        ("find_path", json!({"query": "a"}), "a.txt"),
        ("search_content", json!({"query": "one"}), "a.txt:1:one"),
        ("list_changes", json!({"before": 0}), "change"),
        #[cfg(unix)]
        ("run_cmd", json!({"command": "ls"}), "a.txt"),
    ] {
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        for (parameter, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
            if schema["type"] == "integer" {
                arguments[parameter] = 0.into();
            }
        }
        assert_has(&mcp.ok(name, arguments).await, expected);
    }
}

#[tokio::test]
async fn a_copy_is_exact_leaves_secrets_behind_and_can_be_undone() {
    let world = World::new();
    let bytes: Vec<u8> = (0..=255).collect();
    world.write("app/deep/er/data.bin", &bytes);
    world.write("app/z.sh", "echo hi\n");
    #[cfg(unix)]
    {
        super::set_mode(&world.shared.join("app/z.sh"), 0o750);
        std::os::unix::fs::symlink("z.sh", world.shared.join("app/link")).unwrap();
    }
    let wanted = tree(&world.shared.join("app"));
    world.write("app/.env", "KEY=hunter2");
    world.write("app/.git/HEAD", "ref: refs/heads/main\n");
    world.write(
        "app/deep/plain.txt",
        "-----BEGIN PRIVATE KEY-----\nhunter2\n",
    );
    let before = tree(&world.shared);
    let (_instance, mcp) = world.serve().await;
    let copy = |from, to| json!({"source": from, "destination": to});

    assert_has(&mcp.ok("copy_path", copy("app", "new/copy")).await, "(3)");
    assert_eq!(tree(&world.shared.join("new/copy")), wanted);
    mcp.ok("undo_change", json!({})).await;
    for (from, to, why) in [
        ("app/.env", "leak.txt", "protected"),
        ("app/deep/plain.txt", "leak.txt", "protected"),
        ("app/z.sh", "app/.git/hooks/pre-commit", "protected"),
        ("app/z.sh", "app/.vscode/tasks.json", "approval"),
        ("app/z.sh", "app/deep/er/data.bin", "already exists"),
        ("app/z.sh", "app/deep", "whole new path"),
        ("app", "app/deep/again", "inside"),
        ("app/z.sh", "../outside", "outside"),
    ] {
        assert_has(&mcp.err("copy_path", copy(from, to)).await, why);
    }
    assert_eq!(tree(&world.shared), before);
    mcp.ok("copy_path", copy("app/deep/er/data.bin", "b.bin"))
        .await;
    assert_eq!(std::fs::read(world.shared.join("b.bin")).unwrap(), bytes);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_is_made_executable_and_undo_takes_that_back() {
    use std::os::unix::fs::MetadataExt;
    let world = World::new();
    let old = world.write("old.sh", "echo\n");
    super::set_mode(&old, 0o640);
    let (_instance, mcp) = world.serve().await;
    let mode = |name| world.shared.join(name).metadata().unwrap().mode() & 0o777;
    mcp.ok(
        "write_file",
        json!({"path": "new.sh", "content": "echo\n", "executable": true}),
    )
    .await;
    assert_eq!(mode("new.sh") & 0o700, 0o700);
    for (content, how, expected) in [
        ("echo\n", "overwrite", "echo\n"),
        ("true\n", "overwrite", "true\n"),
        ("", "append", "echo\n"),
        ("true\n", "append", "echo\ntrue\n"),
    ] {
        let arguments =
            json!({"path": "old.sh", "content": content, "mode": how, "executable": true});
        mcp.ok("write_file", arguments).await;
        assert_eq!(
            (mode("old.sh"), &*std::fs::read_to_string(&old).unwrap()),
            (0o750, expected)
        );
        mcp.ok("undo_change", json!({})).await;
        assert_eq!(
            (mode("old.sh"), &*std::fs::read_to_string(&old).unwrap()),
            (0o640, "echo\n")
        );
    }
    // Models send false for what they don't mean.
    mcp.ok(
        "write_file",
        json!({"path": "new.sh", "content": "", "mode": "overwrite", "executable": false}),
    )
    .await;
    assert_eq!(mode("new.sh") & 0o700, 0o700);
}

#[tokio::test]
async fn many_files_are_edited_as_one_change_or_not_at_all() {
    let world = World::new();
    for name in ["a.txt", "b/c.txt", ".vscode/tasks.json"] {
        world.write(name, "one\r\ntwo\r\n");
    }
    let before = tree(&world.shared);
    let (_instance, mcp) = world.serve().await;
    let edit = |path, old| json!({"path": path, "oldText": old, "newText": "new"});
    let with =
        |last| json!({"path": "a.txt", "edits": [edit("", "one"), edit("./a.txt", "two"), last]});

    assert_has(
        &mcp.err("edit_file", with(edit("b/c.txt", "three"))).await,
        "Edit 3 of 3",
    );
    assert_has(
        &mcp.err("edit_file", with(edit(".vscode/tasks.json", "one")))
            .await,
        "approval",
    );
    // This one fails only when its turn to be written comes.
    #[cfg(target_os = "linux")]
    {
        let _writer = std::fs::File::options()
            .append(true)
            .open(world.shared.join("b/c.txt"))
            .unwrap();
        assert_has(
            &mcp.err("edit_file", with(edit("b/c.txt", "one"))).await,
            "open for writing",
        );
    }
    assert_eq!(tree(&world.shared), before);

    let answer = mcp.ok("edit_file", with(edit("b/c.txt", "one"))).await;
    assert_has(&answer, "==> a.txt <==\n@@");
    for (name, expected) in [("a.txt", "new\r\nnew\r\n"), ("b/c.txt", "new\r\ntwo\r\n")] {
        assert_eq!(
            std::fs::read_to_string(world.shared.join(name)).unwrap(),
            expected
        );
    }
    assert_eq!(
        mcp.ok("list_changes", json!({}))
            .await
            .matches("change-")
            .count(),
        1
    );
    mcp.ok("undo_change", json!({"id": super::id_of(&answer)}))
        .await;
    assert_eq!(tree(&world.shared), before);
}
