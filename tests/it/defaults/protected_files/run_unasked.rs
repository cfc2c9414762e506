//! What the owner's tools run unasked changes only with the owner's approval.

use serde_json::{Value, json};

use super::{on_disk, writing};
use crate::{
    commands::{approve, by_hand, word_at},
    defaults::projects,
    support::{Mcp, User, World, assert_has, assert_lacks, for_every_user, http},
};

for_every_user!(
    a_hook_is_written_only_as_approved,
    all_that_tools_run_on_opening_a_folder_asks,
    what_a_repositorys_config_names_asks,
    moves_deletes_and_undos_ask,
    no_bare_repository_is_completed_unasked,
    the_owner_sees_all_that_would_be_written,
);

/// Gives the one request that a call files, and takes it off the list, which holds only ten.
async fn asks(world: &World, mcp: &Mcp, tool: &str, arguments: Value) -> String {
    assert_has(&mcp.err(tool, arguments).await, "/approve/");
    let taken = "DELETE FROM approvals RETURNING request";
    (world.store().query_row(taken, [], |row| row.get(0))).unwrap()
}

/// Gives the diff that the owner saw.
async fn approved(world: &World, mcp: &Mcp, tool: &str, arguments: Value) -> String {
    let refusal = mcp.err(tool, arguments.clone()).await;
    let waiting = world.json(&["approvals", "list"]).await;
    approve(world, &refusal).await;
    mcp.ok(tool, arguments).await;
    let diff = waiting["approvals"][0]["change"]["diff"].as_str();
    diff.unwrap().to_owned()
}

async fn a_hook_is_written_only_as_approved(user: User) {
    let world = projects(user).await;
    world.write("app/.husky/_/h", "echo checked\n");
    by_hand(&world, "git -C app config core.hooksPath .husky/_").await;
    let (_instance, mcp) = world.serve().await;
    let append = |line| json!({"path": "app/.husky/_/h", "content": line, "mode": "append"});
    let refusal = mcp.err("write_file", append("echo more\n")).await;
    assert_eq!(on_disk(&world, "app/.husky/_/h").unwrap(), "echo checked\n");
    assert_has(&world.run(&["approvals", "list"]).await.ok(), "+echo more");

    approve(&world, &refusal).await;
    assert_has(
        &mcp.err("write_file", append("echo else\n")).await,
        "/approve/",
    );
    mcp.ok("write_file", append("echo more\n")).await;
    assert_has(
        &mcp.err("write_file", append("echo more\n")).await,
        "/approve/",
    );
    let edit = json!({"path": "app/.husky/_/h", "edits": [{"oldText": "more", "newText": "less"}]});
    assert_has(&mcp.err("edit_file", edit).await, "/approve/");
    let read = mcp
        .ok("read_text_file", json!({"path": "app/.husky/_/h"}))
        .await;
    assert_has(&read, "echo checked\necho more");
    assert_lacks(&read, "else");
}

async fn all_that_tools_run_on_opening_a_folder_asks(user: User) {
    let world = projects(user).await;
    let (_instance, mcp) = world.serve().await;
    let asking = ".vscode/tasks.json .envrc .mcp.json lefthook.yml .config/lefthook-local.toml
        .pre-commit-config.yaml a.code-workspace .idea/workspace.xml .nvim.lua sub/.Claude/settings.json
        .cursor/hooks.json opencode.json mise.toml .devcontainer/devcontainer.json .vscode/.env";
    for name in asking.split_whitespace() {
        let path = format!("app/{name}");
        asks(&world, &mcp, "write_file", writing(&path, "run\n")).await;
        assert_eq!(on_disk(&world, &path), None);
    }
    let ordinary = "Makefile package.json AGENTS.md CLAUDE.md src/lefthook.go src/hooks/use.js
        node_modules/a/.vscode/tasks.json .claude/worktrees/a/main.rs";
    for name in ordinary.split_whitespace() {
        mcp.ok("write_file", writing(&format!("app/{name}"), "x\n"))
            .await;
    }
    world.write_config("[files]\nunprotect = [\"editors\"]\n");
    mcp.ok("write_file", writing("app/.vscode/tasks.json", "{}"))
        .await;
    asks(&world, &mcp, "write_file", writing("app/.envrc", "run\n")).await;
}

async fn what_a_repositorys_config_names_asks(user: User) {
    let world = projects(user).await;
    let lines = r#"cd app
        git config include.path ../team.conf
        printf '[Core] hooksPath = "tools/my hooks" # ours\n' >team.conf
        git config core.fsmonitor 'bin/watch --quiet'
        mkdir -p .git/hooks .zed; ln -s ../../scripts/check .git/hooks/pre-commit
        ln -s ../tools/zed.json .zed/tasks.json
        ln -s ../common/vscode .vscode
        git worktree add -q ../linked
        git config --global core.hooksPath "$PWD/../global-hooks"
        git -C ../other config core.hooksPath ../team-hooks"#;
    by_hand(&world, lines).await;
    let (_instance, mcp) = world.serve().await;
    for path in [
        "app/team.conf",
        "app/tools/my hooks/pre-push",
        "app/bin/watch",
        "app/scripts/check",
        "app/tools/zed.json",
        "common/vscode/tasks.json",
        "linked/tools/my hooks/pre-push",
        "global-hooks/pre-commit",
        "team-hooks/pre-commit",
    ] {
        asks(&world, &mcp, "write_file", writing(path, "run\n")).await;
    }
    mcp.ok("write_file", writing("app/scripts/build", "x\n"))
        .await;
    mcp.ok("write_file", writing("draft/my hooks/pre-push", "run\n"))
        .await;
    let moving = json!({"source": "draft", "destination": "app/tools"});
    assert_has(&asks(&world, &mcp, "move_file", moving).await, "+run");
}

async fn moves_deletes_and_undos_ask(user: User) {
    let world = projects(user).await;
    world.write("app/draft/tasks.json", "first\n");
    let (_instance, mcp) = world.serve().await;
    let moving = json!({"source": "app/draft", "destination": "app/.vscode"});
    approve(&world, &mcp.err("move_file", moving.clone()).await).await;
    mcp.ok("write_file", writing("app/draft/tasks.json", "swapped\n"))
        .await;
    assert_has(
        &approved(&world, &mcp, "move_file", moving).await,
        "+swapped",
    );
    world.store().execute("DELETE FROM approvals", []).unwrap();

    let tasks = "app/.vscode/tasks.json";
    let away = json!({"source": tasks, "destination": "app/tasks.json"});
    asks(&world, &mcp, "move_file", away).await;
    asks(&world, &mcp, "undo_change", json!({})).await;
    approved(&world, &mcp, "write_file", writing(tasks, "second\n")).await;
    let undo = approved(&world, &mcp, "undo_change", json!({})).await;
    assert_has(&undo, "-second\n+swapped");
    approved(&world, &mcp, "delete_path", json!({"path": "app/.vscode"})).await;
    assert_eq!(on_disk(&world, tasks), None);
    let undo = approved(&world, &mcp, "undo_change", json!({})).await;
    assert_has(&undo, "tasks.json @@\n@@ -0,0 +1 @@\n+swapped");
    assert_eq!(on_disk(&world, tasks).unwrap(), "swapped\n");

    mcp.ok("write_file", writing("node_modules/a/.envrc", "run\n"))
        .await;
    let out = json!({"source": "node_modules/a", "destination": "a"});
    assert_has(&asks(&world, &mcp, "move_file", out).await, "+run");
}

async fn no_bare_repository_is_completed_unasked(user: User) {
    let world = projects(user).await;
    let (_instance, mcp) = world.serve().await;
    let (head, config) = ("ref: refs/heads/main\n", "[core]\nfsmonitor = run\n");
    mcp.ok("write_file", writing("app/a/HEAD", head)).await;
    mcp.ok("write_file", writing("app/b/config", config)).await;
    for path in ["a/config", "a/hooks/post-checkout", "a/commondir", "b/HEAD"] {
        asks(
            &world,
            &mcp,
            "write_file",
            writing(&format!("app/{path}"), config),
        )
        .await;
    }
    let moving = json!({"source": "app/a/HEAD", "destination": "app/b/HEAD"});
    asks(&world, &mcp, "move_file", moving).await;
}

async fn the_owner_sees_all_that_would_be_written(user: User) {
    let world = projects(user).await;
    let (_instance, mcp) = world.serve().await;
    let padded = format!("{}{}<b>last\u{1b}[2K\n", "#\n".repeat(500), " ".repeat(500));
    let refusal = mcp.err("write_file", writing("app/.envrc", &padded)).await;
    let link = word_at(&refusal, "/approve/");
    let unlock = http().post(format!("{}{link}", world.gate()));
    let page = unlock.form(&[("passphrase", world.passphrase().await)]);
    let page = page.send().await.unwrap().text().await.unwrap();
    assert_has(&page, r"last\u{1b}[2K");
    assert_lacks(&page, "<b>last");
    assert_has(
        &world.run(&["approvals", "list"]).await.ok(),
        r"<b>last\u{1b}[2K",
    );
    let always = [
        "approvals",
        "allow",
        link.trim_start_matches("/approve/"),
        "--always",
    ];
    assert_has(&world.run(&always).await.stderr, "files.unprotect");

    let huge = writing("app/.envrc", &"# padding\n".repeat(30_000));
    assert_has(&mcp.err("write_file", huge).await, "too large to show");
}
