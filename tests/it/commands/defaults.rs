//! The default commands. Those about the first wall run with the sandbox off.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::assert_has;

#[tokio::test]
async fn every_example_of_the_rules_runs_and_changes_nothing() {
    let rules: toml_edit::DocumentMut = include_str!("../../../src/exec/rules/defaults.toml")
        .parse()
        .unwrap();
    for config in ["[commands]\n", NO_SANDBOX] {
        let world = machine();
        world.write_config(config);
        by_hand(
            &world,
            "mkdir src docs; echo one >a.txt; echo two >b.txt; echo '// TODO one' >src/main.rs; echo x >docs/x.md
             git init -qb main; git add .; git commit -qm first; git tag -am v1 v1; git remote add origin ../origin
             echo two >>a.txt; git commit -qam second; echo three >>a.txt; touch -t 202001010000 b.txt",
        )
        .await;
        let snapshot = "find . -type f -exec cksum {} + | sort";
        let before = by_hand(&world, snapshot).await;
        let (_instance, _) = world.serve().await;
        let mcp = world.client("reader", "observe").await;
        for (name, rule) in rules.iter() {
            let examples = |key: &str| {
                rule[key]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|line| line.as_str().unwrap())
            };
            let is_here =
                cfg!(target_os = "linux") || which::which(name.split(' ').next().unwrap()).is_ok();
            for line in examples("allows").filter(|_| is_here) {
                let text = mcp.ok("run_cmd", json!({"command": line})).await;
                assert!(
                    text.ends_with("--- stderr ---\n"),
                    "`{line}` complained: {text}"
                );
            }
            for line in examples("refuses") {
                refusal(&mcp, line).await;
            }
        }
        assert_eq!(by_hand(&world, snapshot).await, before);
    }
}

#[tokio::test]
async fn a_result_has_the_exit_code_and_both_streams() {
    let world = machine();
    world.write("a.txt", "one\n");
    let (_instance, mcp) = world.serve().await;
    assert_eq!(
        run(&mcp, "cat a.txt").await.text,
        "exit code 0\n--- stdout ---\none\n--- stderr ---\n"
    );
    let failed = run(&mcp, "cat a.txt missing").await;
    assert!(failed.is_error);
    assert_has(
        &failed.text,
        "exit code 1\n--- stdout ---\none\n--- stderr ---\ncat: missing: No such file",
    );
    assert_has(
        &mcp.ok("run_cmd", json!({"command": "grep two a.txt"}))
            .await,
        "exit code 1",
    );
    assert_eq!(stdout(&mcp, "cat").await, "", "stdin is empty");
    assert_has(
        &mcp.err("run_cmd", json!({"command": "ls", "cwd": "a.txt"}))
            .await,
        "is not a folder",
    );
    assert_has(
        &mcp.err("run_cmd", json!({"command": "ls", "cwd": "/"}))
            .await,
        "outside the shared folders",
    );
}

#[tokio::test]
async fn a_line_that_no_shell_would_run_is_refused_with_what_to_do() {
    let world = machine();
    let (_instance, mcp) = world.serve().await;
    for (line, advice) in [
        ("cat 'a", "never closed"),
        (" # a", "empty"),
        ("a\0", "NUL"),
    ] {
        assert_has(&refusal(&mcp, line).await, advice);
    }
    assert_has(&refusal(&mcp, &"x".repeat(70_000)).await, "64 KiB");
}

fn hide_secrets(world: &World) {
    world.write("app/notes.txt", "no secret here\n");
    world.write("app/.env", SECRET);
    world.write("app/.env.example", "secret=\n");
    world.write("app/deploy", KEY);
    world.write("app/deep/.aws/credentials-of-mine", SECRET);
    let outside = world.write(world.dir.join("outside/file"), SECRET);
    symlink(&outside, world.shared.join("app/link")).unwrap();
    symlink(
        outside.parent().unwrap(),
        world.shared.join("app/folder-link"),
    )
    .unwrap();
    symlink(".env", world.shared.join("app/innocent")).unwrap();
    std::fs::hard_link(world.shared.join("app/.env"), world.shared.join("app/twin")).unwrap();
    // The policy and the program must not read a quoted `~` in two ways.
    symlink(outside.parent().unwrap(), world.shared.join("~")).unwrap();
    for name in [
        ".env",
        "link",
        "deploy",
        "twin",
        "innocent",
        "notes.txt",
        "folder-link/file",
        "deep/.aws/credentials-of-mine",
    ] {
        world.write(Path::new("blank").join(name.replace(".env", "env")), "");
    }
}

#[tokio::test]
async fn the_rules_alone_keep_operands_to_the_policy() {
    let world = machine();
    world.write_config(NO_SANDBOX);
    hide_secrets(&world);
    by_hand(&world, "mkfifo pipe").await;
    let (_instance, mcp) = world.serve().await;
    let paths = "app/.env app/deploy app/link app/innocent app/twin app/folder-link/file ../outside/file '~/file'
        app/folder-link/../outside/file ~/.edgeward/store.db /proc/self/environ app/deep/.aws";
    for path in paths.split_whitespace() {
        for command in [
            "cat",
            "head -1",
            "tail -c 99",
            "wc",
            "grep -r .",
            "sort",
            "file",
            "stat",
            "ls",
            "du",
            "diff app/notes.txt",
            "cat --",
        ] {
            assert_lacks(
                &refusal(&mcp, &format!("{command} {path}")).await,
                "/approve/",
            );
        }
    }
    refusal(&mcp, "cat pipe").await;
    for line in ["ls -Ra app", "find app -name '*'", "du -a app"] {
        assert_has(&refusal(&mcp, line).await, "app/deep/.aws");
    }
    for line in ["du -sh app", "find app -maxdepth 2", "ls -la app"] {
        assert_lacks(&stdout(&mcp, line).await, "credentials-of-mine");
    }
}

#[tokio::test]
async fn commands_that_walk_leave_protected_files_out_and_say_so() {
    for config in ["[commands]\n", NO_SANDBOX] {
        let world = machine();
        world.write_config(config);
        hide_secrets(&world);
        let (_instance, mcp) = world.serve().await;
        for line in [
            "grep -r secret app",
            "grep -Rn secret",
            "grep secret app/* app/.*",
            "diff -rN app blank",
            "diff -N app blank",
        ] {
            let text = run(&mcp, line).await.text;
            assert_lacks(&text, SECRET);
            assert_has(&text, "no secret here");
            assert_has(&text, "Left out, as protected");
        }
        assert_eq!(
            stdout(&mcp, "grep -r secret").await,
            "app/.env.example:secret=\napp/notes.txt:no secret here\n"
        );
        assert_eq!(
            stdout(&mcp, "grep -rl secret . --include=*.{txt,md}").await,
            "./app/notes.txt\n"
        );
        assert_eq!(stdout(&mcp, "grep -rl secret --exclude-dir=app").await, "");
        refusal(&mcp, "diff blank/link app").await;
        assert_lacks(
            &run(
                &mcp,
                "echo app/folder-link/* app/*/* app/*/file app/deep/.aws/*",
            )
            .await
            .text,
            "folder-link/file",
        );
    }
}

#[tokio::test]
async fn a_search_of_more_files_than_one_line_holds_misses_none() {
    let world = machine();
    let long = "n".repeat(200);
    for index in 0..3_000 {
        world.write(
            format!("many/{index:04}{long}"),
            if index % 2_000 == 5 {
                "needle\n"
            } else {
                "hay\n"
            },
        );
    }
    let (_instance, mcp) = world.serve().await;
    let text = mcp
        .ok("run_cmd", json!({"command": "grep -rh needle many"}))
        .await;
    assert_has(&text, "exit code 0\n--- stdout ---\nneedle\nneedle\n---");
}

#[tokio::test]
async fn a_files_name_never_becomes_a_flag() {
    let world = machine();
    world.write_config(NO_SANDBOX);
    world.write("-oout", "b\n");
    world.write("é x", "a\n");
    let (_instance, mcp) = world.serve().await;
    assert_eq!(stdout(&mcp, "sort *").await, "a\nb\n");
    assert_eq!(stdout(&mcp, "sort -- -oout").await, "b\n");
    assert_eq!(stdout(&mcp, "cat 'e\u{301} x'").await, "a\n");
    assert!(!world.shared.join("out").exists());
}

#[tokio::test]
async fn ps_shows_no_environment() {
    let mut world = machine();
    // Other tests have the usual secret in their command lines.
    let secret = "only-in-the-environment";
    world.set("TOKEN", secret).write_config(NO_SANDBOX);
    let (instance, mcp) = world.serve().await;
    assert_has(
        &stdout(&mcp, &format!("ps -ww -p {} -o args", instance.pid)).await,
        "--local",
    );
    for flags in [
        "e",
        "axeww",
        "-ex",
        "-axe -ww",
        "-eu",
        "-wwu e",
        "-wwU e",
        "-e wwax",
        "-wwxo e",
        "-ww --sort e",
        "-- axe",
        "-ww -eo environ",
    ] {
        assert_lacks(&run(&mcp, &format!("ps {flags}")).await.text, secret);
    }
}

#[tokio::test]
async fn a_bare_name_never_resolves_where_a_client_can_write() {
    let mut world = machine();
    for folder in ["bin", "."] {
        script(&world, format!("{folder}/ls"), "echo planted");
    }
    symlink(
        script(&world, "real-cat", "echo planted"),
        world.bin.join("cat"),
    )
    .unwrap();
    world.set(
        "PATH",
        format!(
            "{}/bin:.::shared:{}:/usr/bin:/bin",
            world.shared.display(),
            world.bin.display()
        ),
    );
    allow(&world, &["sh"]).await;
    let (_instance, mcp) = world.serve().await;
    for line in ["ls bin", "sh -c 'ls bin'"] {
        assert_eq!(stdout(&mcp, line).await, "ls\n");
    }
    assert_eq!(stdout(&mcp, "cat").await, "");
    assert_has(&refusal(&mcp, "./ls").await, "not an allowed command");
}
