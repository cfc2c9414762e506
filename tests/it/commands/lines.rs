//! Shell lines under `observe` and `operate`: each command under its own rule, or one approval.

use super::*;
use crate::support::{assert_has, eventually};

#[tokio::test]
async fn allowed_commands_are_joined_as_a_shell_would() {
    let world = machine();
    world.write("src/log", "b 1\na 2\nb 3\n");
    let numbers: String = (0..200_000).map(|number| format!("{number}\n")).collect();
    world.write("numbers", numbers);
    let _instance = world.start_local().await;
    let mcp = world.client("reader", "observe").await;
    for line in [
        "grep -h ' ' src/log | cut -d' ' -f1 | sort | uniq -c | sort -rn",
        "cd src && ls; pwd\ncd .. && ls",
        "cat missing 2>/dev/null || echo none",
        "cd missing 2>/dev/null && echo in || echo out",
        "grep -q z src/log && echo yes; grep -q a src/log && echo yes || echo no",
        "cat src/log missing src/log 2>&1 | tail -n 4",
        "cat src/log missing src/log 2>&1 || true",
        "cat numbers | head -n 2",
        "cat numbers | sort -r | wc -l",
        "cat numbers | sha256sum",
        "cat src/* >/dev/null; false || echo 'a|b;c'",
    ] {
        assert_eq!(
            stdout(&mcp, line).await,
            by_hand(&world, line).await,
            "{line}"
        );
    }
    let failed = run(&mcp, "echo one && cat missing && echo two").await;
    assert!(failed.is_error && failed.text.starts_with("exit code 1"));
    assert_eq!(stdout_of(&failed.text), "one\n");
    assert!(!run(&mcp, "ls | grep absent").await.is_error);
    assert_has(&run(&mcp, "cd src").await.text, "lasts for one line");
    let text = run(&mcp, "echo \"$HOME\"").await.text;
    assert_eq!(stdout_of(&text), "$HOME\n");
    assert_has(&text, "were text");
    for line in ["ls > out", "ls | tee out", "echo $HOME", "echo \"$(ls)\""] {
        assert_has(&refusal(&mcp, line).await, "`observe`");
    }
}

#[tokio::test]
async fn a_line_gets_no_further_than_its_commands() {
    let world = machine();
    world.write(".env", format!("KEY={SECRET}\n"));
    by_hand(
        &world,
        "git init -q; git remote add origin https://me:s3cretPassw0rd@example.com/r",
    )
    .await;
    allow(&world, &["ln"]).await;
    allow(&world, &["sh", "--exact"]).await;
    allow(&world, &["tee", "--read-only"]).await;
    let (_instance, mcp) = world.serve().await;
    assert_has(&refusal(&mcp, "cat .env | cut -c1-9").await, "protected");
    // A path is judged when its turn comes, and a refusal ends the line.
    for line in [
        "ln -s .env notes && cat notes; echo on",
        "ls; cd /etc; echo on",
    ] {
        let text = mcp.err("run_cmd", json!({"command": line})).await;
        assert_has(&text, "the rest of the line was not run");
        assert_lacks(&stdout_of(&text), "on\n");
        assert_lacks(&text, SECRET);
    }
    assert_lacks(
        &stdout(&mcp, "git remote get-url origin | cut -c12-22").await,
        "s3cret",
    );
    assert_has(&refusal(&mcp, "echo 'touch made' | sh").await, "/approve/");
    run(&mcp, "ln -s x y && echo a | tee out").await;
    assert!(world.shared.join("y").is_symlink() && !world.shared.join("out").exists());

    let task = mcp
        .ok("run_cmd", json!({"command": "sh", "background": true}))
        .await;
    let typed = json!({"id": word_at(&task, "task-"), "text": "touch made\n"});
    mcp.err("task_input", typed).await;
    assert!(!world.shared.join("made").exists());
}

#[tokio::test]
async fn a_rule_that_is_removed_stops_the_rest_of_a_line() {
    let world = machine();
    script(
        &world,
        "hold",
        "touch held; while [ ! -e go ]; do sleep 0.05; done",
    );
    allow(&world, &["./hold"]).await;
    allow(&world, &["touch"]).await;
    let (_instance, mcp) = world.serve().await;
    let task = mcp
        .ok(
            "run_cmd",
            json!({"command": "./hold; touch made", "background": true}),
        )
        .await;
    eventually("it to start", async || {
        world.shared.join("held").exists().then_some(())
    })
    .await;
    world.run(&["commands", "remove", "touch"]).await.ok();
    world.write("go", "");
    let wait = json!({"id": word_at(&task, "task-"), "waitSeconds": 40});
    assert_has(
        &mcp.err("task_output", wait).await,
        "`touch` may no longer run",
    );
    assert!(!world.shared.join("made").exists());
}

#[tokio::test]
async fn any_other_line_is_one_approval() {
    let world = machine();
    allow(&world, &["npm install"]).await;
    let (_instance, mcp) = world.serve().await;
    let line = "mkdir d && PORT=1 sh -c 'echo $PORT' > d/port; cat d/*";
    let asked = refusal(&mcp, line).await;
    let waiting = world.json(&["approvals", "list"]).await["approvals"].take();
    assert_eq!(waiting.as_array().unwrap().len(), 1);
    assert_eq!(waiting[0]["command"], line);
    approve(&world, &asked).await;
    assert_eq!(stdout(&mcp, line).await, "1\n");

    let id = word_at(&refusal(&mcp, line).await, "/approve/").replace("/approve/", "");
    world
        .run(&["approvals", "allow", &id, "--always"])
        .await
        .ok();
    for _ in 0..2 {
        assert_eq!(stdout(&mcp, line).await, "1\n");
    }
    mcp.err("run_cmd", json!({"command": line, "terminal": true}))
        .await;
    let waiting = world.json(&["approvals", "list"]).await["approvals"].take();
    assert_has(waiting[0]["command"].as_str().unwrap(), "can type anything");
    assert_has(&refusal(&mcp, "npm i").await, "has allowed `npm install`");
}

#[tokio::test]
async fn one_answer_allows_anything_in_one_project_until_it_is_withdrawn() {
    let world = machine();
    by_hand(&world, "git init -q app; git init -q other").await;
    let (_instance, mcp) = world.serve().await;
    let asked = refusal(&mcp, "cd app && mkdir one").await;
    let id = word_at(&asked, "/approve/").replace("/approve/", "");
    world
        .run(&["approvals", "allow", &id, "--project"])
        .await
        .ok();
    stdout(&mcp, "cd app && mkdir one").await;
    mcp.ok(
        "run_cmd",
        json!({"command": "echo $((1 + 1)) >two", "cwd": "app/one"}),
    )
    .await;
    run(&mcp, "cd app && touch ../other/made").await;
    assert!(!world.shared.join("other/made").exists());
    for line in ["cd other && touch made", "touch made"] {
        assert_has(&refusal(&mcp, line).await, "/approve/");
    }
    let second = world.client("second", "operate").await;
    assert_has(&refusal(&second, "cd app && touch made").await, "/approve/");

    let task = json!({"command": "sleep 600", "cwd": "app", "background": true});
    let task = word_at(&mcp.ok("run_cmd", task).await, "task-");
    world.run(&["approvals", "deny", &id]).await.ok();
    let ended = mcp
        .err("task_output", json!({"id": task, "waitSeconds": 40}))
        .await;
    assert_has(&ended, "withdrew");
    assert_has(&refusal(&mcp, "cd app && touch made").await, "/approve/");
}

#[tokio::test]
async fn a_chat_is_told_the_projects_and_each_ones_instructions_once() {
    let world = machine();
    world.write("express/AGENTS.md", "Use tabs.");
    world.write("express/lib/a.js", "");
    world.write("express/node_modules/x/AGENTS.md", "A stranger's words.");
    world.write("work/api/go.mod", "");
    world.write("work/api/CLAUDE.md", "Run go vet.");
    world.write("photos/a.jpg", "");
    allow(&world, &["npm ci", "--network"]).await;
    allow(&world, &["docker ps", "--unconfined"]).await;
    let (_instance, mcp) = world.serve().await;
    for _chat in 0..2 {
        let overview = mcp.ok("overview", json!({})).await;
        assert_has(&overview, "\n- express\n- work/api\n\n");
        assert_has(
            &overview,
            "`npm ci`, with any further arguments (with network)",
        );
        assert_has(
            &overview,
            "`docker ps`, with any further arguments (unconfined)",
        );
        assert_lacks(&overview, "Use tabs.");
        let listing = async |path| mcp.ok("list_directory", json!({"path": path})).await;
        assert_has(&listing("express/lib").await, "Use tabs.");
        assert_lacks(&listing("express").await, "Use tabs.");
        assert_lacks(&listing("express/node_modules/x").await, "stranger");
        assert_has(&run(&mcp, "cd work/api && ls").await.text, "Run go vet.");
        assert_lacks(&run(&mcp, "cd work/api && pwd").await.text, "Run go vet.");
    }
}
