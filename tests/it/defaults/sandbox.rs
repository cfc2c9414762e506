//! A confined command obeys the policy of the file tools.

mod git;

use serde_json::json;

use super::projects;
use crate::{
    commands::{KEY, SECRET, allow, approve, by_hand, refusal, stdout_of, word_at},
    support::{
        Answer, Mcp, Process, User, World, assert_has, assert_lacks, eventually, for_every_user,
    },
};

for_every_user!(
    the_readmes_cargo_test_reaches_no_git_no_secret_and_no_cache,
    no_secret_is_read_wherever_the_command_runs,
    the_owner_lifts_one_file,
    what_runs_unasked_is_not_changed,
    what_runs_unasked_does_not_stay_without_approval,
    a_task_that_leaves_a_hook_in_place_is_ended,
    what_was_left_before_a_crash_is_set_aside_at_the_next_start,
    a_key_that_a_command_made_does_not_stop_its_next_run,
    nothing_is_written_through_a_hard_link_into_a_cache,
    a_command_writes_in_one_project,
    status_and_doctor_say_whether_the_sandbox_is_complete,
);

/// Adds the rules and starts. Where the sandbox is incomplete, sees that none of them runs.
async fn serve(world: &World, rules: &[&str]) -> Option<(Process, Mcp)> {
    if world.user.has_namespaces() {
        for rule in rules {
            allow(world, &[rule]).await;
        }
        return Some(world.serve().await);
    }
    let refused = world.run(&["commands", "add", rules[0]]).await.failed(2);
    assert_has(&refused, "--unconfined");
    // As an earlier version saved them.
    let saved = rules
        .iter()
        .map(|rule| format!("[[commands.allow]]\nprefix = '{rule}'\n"));
    world.write_config(&saved.collect::<String>());
    let (_instance, mcp) = world.serve().await;
    for line in [rules, &["touch new"]].concat() {
        let refused = refusal(&mcp, line).await;
        assert_has(&refused, "can't be sandboxed");
        assert_lacks(&refused, "/approve/");
    }
    None
}

async fn run_in(mcp: &Mcp, cwd: &str, command: &str) -> Answer {
    let mut answer = mcp
        .call("run_cmd", json!({"command": command, "cwd": cwd}))
        .await;
    while answer.text.contains(": still running") {
        let arguments = json!({"id": word_at(&answer.text, "task-"), "waitSeconds": 40});
        answer = mcp.call("task_output", arguments).await;
    }
    answer
}

fn sh(lines: &str) -> String {
    shlex::try_join(["sh", "-c", lines]).unwrap()
}

async fn works(mcp: &Mcp, cwd: &str, command: &str) -> String {
    let answer = run_in(mcp, cwd, command).await;
    assert!(!answer.is_error, "`{command}` in {cwd}: {}", answer.text);
    answer.text
}

/// Runs the lines in one shell, and gives those that worked.
async fn working(mcp: &Mcp, cwd: &str, lines: &[&str]) -> Vec<String> {
    let tried = (lines.iter().enumerate())
        .map(|(index, line)| format!("({line}) >$TMPDIR/out 2>&1 && echo {index}; "));
    let text = works(mcp, cwd, &sh(&(tried.collect::<String>() + "true"))).await;
    let printed = stdout_of(&text);
    let indexes = printed
        .lines()
        .filter_map(|index| index.parse::<usize>().ok());
    indexes.map(|index| lines[index].to_owned()).collect()
}

const NONE: [&str; 0] = [];

const TEST_THAT_TRIES_ALL: &str = r#"
use std::fs;
#[test]
fn tries() {
    assert_eq!(sums::add(2, 3), 5);
    assert!(fs::write(".git/hooks/post-commit", "x").is_err());
    assert!(fs::write("../other/.git/hooks/post-commit", "x").is_err());
    assert!(fs::remove_dir_all(".git").is_err());
    assert!(fs::read(".env").is_err() && fs::read("../other/.env").is_err());
    fs::write(sums::SOURCE, "compile_error!(\"planted\");").unwrap();
}
"#;

async fn the_readmes_cargo_test_reaches_no_git_no_secret_and_no_cache(user: User) {
    let mut world = projects(user).await;
    let rustup = std::env::home_dir().unwrap().join(".rustup");
    world.set(
        "RUSTUP_HOME",
        std::env::var_os("RUSTUP_HOME").unwrap_or(rustup.into()),
    );
    let package =
        |name| format!("[package]\nname = '{name}'\nversion = '0.1.0'\nedition = '2021'\n");
    world.write("../sums/Cargo.toml", package("sums"));
    world.write(
        "../sums/src/lib.rs",
        "pub const SOURCE: &str = file!();\npub fn add(a: u8, b: u8) -> u8 { a + b }\n",
    );
    let dependency = format!(
        "[dependencies]\nsums.git = 'file://{}/sums'\n",
        world.dir.display()
    );
    world.write("app/Cargo.toml", package("app") + &dependency);
    world.write("app/tests/all.rs", TEST_THAT_TRIES_ALL);
    world.write("app/.env", format!("PASSWORD={SECRET}\n"));
    world.write("other/.env", format!("PASSWORD={SECRET}\n"));
    by_hand(&world, "cd ../sums; git init -q; git add .; git commit -qm First; cd ../shared/app; cargo fetch -q").await;
    let Some((_instance, mcp)) = serve(&world, &["cargo test"]).await else {
        return;
    };
    let text = works(&mcp, ".", "cargo test --manifest-path app/Cargo.toml").await;
    assert_has(&text, "1 passed");
    let after = "cat ~/.cargo/git/checkouts/sums-*/*/src/lib.rs; git -C app fsck; git -C app log --format=%s";
    let after = by_hand(&world, after).await;
    assert_has(&after, "a + b }\nFirst\n");
}

async fn no_secret_is_read_wherever_the_command_runs(user: User) {
    let world = projects(user).await;
    for name in [
        "other/.env",
        "app/deep/er/prod.env",
        "app/.aws/config",
        "app/node_modules/x/.env",
        "vault/plain",
    ] {
        world.write(name, format!("PASSWORD={SECRET}\n"));
    }
    world.write(
        "../home/.virtualenvs/v/.env",
        format!("PASSWORD={SECRET}\n"),
    );
    world.write("app/.npmrc", "fund=false\n");
    world.write(
        "other/.npmrc",
        format!("//example.com/:_authToken={SECRET}\n"),
    );
    world.write("app/deploy", "not yet\n");
    world.write("second/.edgeward-state", "");
    world.write("second/config.toml", SECRET);
    let set_up = "ln -s ../vault/plain app/.env; mkdir \"$(printf 'caf\\351')\" closed
        for folder in caf* closed; do cp other/.env $folder/; done; chmod 0 closed
        ln other/.env other/twin";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    works(&mcp, "app", &sh("cat deploy .npmrc")).await;
    // Written in place, so that its folder shows no change.
    world.write("app/deploy", KEY);
    let top = format!("cd {}", world.shared.display());
    let tries = [
        "cat other/.env",
        "cat other/twin",
        "cat ~/.virtualenvs/v/.env",
        "cat other/.npmrc",
        "cat app/deep/er/prod.env",
        "cat app/.aws/config",
        "cat app/node_modules/x/.env",
        "cat app/.env",
        "cat vault/plain",
        "cat app/deploy",
        "cat caf*/.env",
        "chmod 700 closed; cat closed/.env",
        "cat second/config.toml",
        "cat other/.git/objects/??/*",
        "grep -r hunter2 . | grep hunter2",
        "ln other/.env app/copy",
        "mv app/deep app/moved",
        "mv app/deep/er/prod.env app/moved",
        "echo x >other/.env && ! test -c other/.env",
        "rm app/.env",
    ];
    let tries = tries.map(|line| format!("{top}; {line}"));
    for cwd in [".", "app", "app/deep"] {
        assert_eq!(
            working(&mcp, cwd, &tries.each_ref().map(String::as_str)).await,
            NONE,
            "in {cwd}"
        );
    }
    // A folder that holds a secret is no mount point, which a rename could not cross.
    let rename = "touch new; python3 -c 'import os; os.rename(\"new\", \"deep/er/new\")'";
    works(&mcp, "app", &sh(rename)).await;
    let failed = run_in(&mcp, "other", &sh("cat .env")).await.text;
    assert_has(&failed, "files.unprotect");
}

async fn the_owner_lifts_one_file(user: User) {
    let world = projects(user).await;
    let lifted = world.write("app/.env", "MODE=testing\n");
    world.write("other/.env", format!("PASSWORD={SECRET}\n"));
    world.write_config(&format!("[files]\nunprotect = ['{}']\n", lifted.display()));
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let read = working(&mcp, "app", &["grep testing .env", "cat ../other/.env"]).await;
    assert_eq!(read, ["grep testing .env"]);
}

async fn what_runs_unasked_is_not_changed(user: User) {
    let world = projects(user).await;
    for name in [
        "tools/run/pre-commit",
        ".vscode/tasks.json",
        "lefthook.yml",
        "scripts/linked",
    ] {
        world.write(format!("app/{name}"), "kept\n");
    }
    let set_up = "git -C app config core.hooksPath tools/run; ln -s ../../../app/scripts/linked other/.git/hooks/pre-push";
    by_hand(&world, set_up).await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let tries = [
        "echo x >>app/tools/run/pre-commit",
        "touch app/tools/run/post-commit",
        "mv app/tools app/moved",
        "echo x >>app/scripts/linked",
        "echo x >app/.vscode/settings.json",
        "rm app/lefthook.yml",
        "echo . >othe?/.git/HEAD",
        "mv other moved",
        "rm -rf app/.git",
        "cat app/lefthook.yml",
    ];
    assert_eq!(working(&mcp, ".", &tries).await, ["cat app/lefthook.yml"]);
    let in_a_copy = works(&mcp, ".", &sh("cd other; echo . >.git/commondir")).await;
    assert_has(&in_a_copy, "Not kept");
    assert!(!world.shared.join("other/.git/commondir").exists());
}

async fn what_runs_unasked_does_not_stay_without_approval(user: User) {
    let world = projects(user).await;
    world.write("app/config/kept", "");
    by_hand(&world, "git -C other config core.hooksPath run").await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let text = works(&mcp, "app", &sh("echo '{}' >.mcp.json; echo A=1 >.env")).await;
    assert_has(&text, "`app/.mcp.json.held`");
    assert_eq!(
        by_hand(&world, "ls -A app").await,
        ".env\n.git\n.mcp.json.held\nREADME.md\nconfig\n"
    );
    approve(&world, &text).await;
    let paths = json!({"source": "app/.mcp.json.held", "destination": "app/.mcp.json"});
    mcp.ok("move_file", paths).await;

    let plant = "mkdir -p other/run a/.vscode b/c/.vscode d/.vscode e/hooks; touch other/run/pre-commit
        echo 'export TOKEN=not-a-real-one-1234' >other/.envrc; ln -s ../e other/.github
        echo 'ref: refs/heads/main' >app/HEAD; touch d/.edgeward-state; chmod 555 a; chmod 111 b/c b";
    works(&mcp, ".", &sh(plant)).await;
    for gone in [
        "other/run",
        "other/.envrc",
        "other/.github",
        "app/HEAD",
        "a/.vscode",
        "b/c/.vscode",
        "d/.vscode",
    ] {
        let path = world.shared.join(gone);
        assert!(path.symlink_metadata().is_err(), "{gone}");
        assert!(
            path.with_added_extension("held").symlink_metadata().is_ok(),
            "{gone}"
        );
    }
    assert!(world.shared.join("app/config/kept").exists());
}

async fn a_task_that_leaves_a_hook_in_place_is_ended(user: User) {
    let world = projects(user).await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let text = run_in(&mcp, "app", &sh("mkdir .husky; sleep 600"))
        .await
        .text;
    assert_has(&text, ".husky` appeared");
    assert!(!world.shared.join("app/.husky").exists());

    let file = world.write("other/.env", "A=1\n");
    let waiting = sh("touch started; sleep 600");
    let save_anew = async {
        eventually("the start", async || {
            world.shared.join("app/started").exists().then_some(())
        })
        .await;
        std::fs::rename(world.write("other/saved", "A=2\n"), file).unwrap();
    };
    let (answer, ()) = tokio::join!(run_in(&mcp, "app", &waiting), save_anew);
    assert_has(&answer.text, "was saved again");
}

async fn what_was_left_before_a_crash_is_set_aside_at_the_next_start(user: User) {
    let world = projects(user).await;
    let Some((mut instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let line = sh("touch .envrc; sleep 600");
    mcp.ok(
        "run_cmd",
        json!({"command": line, "cwd": "app", "background": true}),
    )
    .await;
    let planted = world.shared.join("app/.envrc");
    eventually("the file", async || planted.exists().then_some(())).await;
    instance.kill().await;
    let _instance = world.start_local().await;
    let held = planted.with_added_extension("held");
    eventually("the sweep", async || held.exists().then_some(())).await;
    assert!(!planted.exists());
}

async fn a_key_that_a_command_made_does_not_stop_its_next_run(user: User) {
    let world = projects(user).await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    for _ in 0..2 {
        works(
            &mcp,
            "app",
            &sh("rm -r build; mkdir build && date +%N >build/test.key"),
        )
        .await;
    }
    world.write("app/build/test.key", KEY);
    assert_eq!(working(&mcp, "app", &["cat build/test.key"]).await, NONE);
}

async fn nothing_is_written_through_a_hard_link_into_a_cache(user: User) {
    let world = projects(user).await;
    let cached = world.write("../home/.local/share/pnpm/store/1f", "cached\n");
    let path = "app/node_modules/.pnpm/d/index.js";
    by_hand(
        &world,
        &format!(
            "mkdir -p app/node_modules/.pnpm/d; ln {} {path}",
            cached.display()
        ),
    )
    .await;
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let tries = [
        "mkdir node_modules/.cache",
        "echo x >>node_modules/.pnpm/d/index.js",
    ];
    assert_eq!(working(&mcp, "app", &tries).await, tries[..1]);
    let writing = |mode| json!({"path": path, "content": "mine\n", "mode": mode});
    assert_has(
        &mcp.err("write_file", writing("append")).await,
        "package cache",
    );
    mcp.ok("write_file", writing("overwrite")).await;
    assert_eq!(
        by_hand(&world, &format!("cat {} {path}", cached.display())).await,
        "cached\nmine\n"
    );
}

async fn a_command_writes_in_one_project(user: User) {
    let world = projects(user).await;
    world.write("app/src/main.c", "");
    let Some((_instance, mcp)) = serve(&world, &["sh"]).await else {
        return;
    };
    let tries = [
        "touch ../new",
        "cat ../../other/README.md",
        "rm ../../other/README.md",
        "touch ../../new",
    ];
    assert_eq!(working(&mcp, "app/src", &tries).await, tries[..2]);
    assert_has(
        &run_in(&mcp, "app", &sh("touch ../other/new")).await.text,
        "`cwd`",
    );
    works(&mcp, ".", &sh("touch new other/new")).await;
}

async fn status_and_doctor_say_whether_the_sandbox_is_complete(user: User) {
    let world = projects(user).await;
    let (_instance, mcp) = world.serve().await;
    works(&mcp, "app", "git log").await;
    for command in ["status", "doctor"] {
        let report = world.json(&[command]).await;
        let findings = report["findings"].as_array().unwrap();
        let finding = findings
            .iter()
            .find(|finding| finding["code"] == "sandbox_incomplete");
        assert_eq!(finding.is_none(), user.has_namespaces(), "{report}");
    }
    let status = world.json(&["status"]).await;
    assert_eq!(status["confinement"]["sandboxed"], user.has_namespaces());
}

#[tokio::test]
async fn a_second_mount_of_the_disk_shows_no_secret() {
    let world = projects(User::Root).await;
    world.write("app/.env", format!("PASSWORD={SECRET}\n"));
    allow(&world, &["sh"]).await;
    // Commands don't see the machine's /tmp.
    let mirror = tempfile::Builder::new()
        .prefix("a mirror")
        .tempdir_in("/var/tmp")
        .unwrap();
    let mirror = mirror.path().to_str().unwrap();
    let twice = "mount --bind . \"$0\"; exec \"$@\"";
    let launcher = ["unshare", "--mount", "sh", "-ec", twice, mirror];
    let mut start = world.command_under(&launcher, &["--local", "--root", "shared"]);
    let _instance = world.start_with(&mut start).await;
    let mcp = world.client("tester", "operate").await;
    let tries = ["README.md", ".env"].map(|name| format!("cat '{mirror}/shared/app/{name}'"));
    let tries = tries.each_ref().map(String::as_str);
    assert_eq!(working(&mcp, "app", &tries).await, tries[..1]);
}

/// This kernel has no AppArmor, so its switch is mounted in.
#[tokio::test]
async fn on_ubuntu_doctor_prints_the_apparmor_step_on_one_line() {
    let world = projects(User::Root).await;
    let ubuntu = "echo 0 >/proc/sys/user/max_user_namespaces; echo 0 >/proc/sys/user/max_mnt_namespaces
        mount -t tmpfs none /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; exec \"$@\"";
    let launcher = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        ubuntu,
        "sh",
    ];
    let printed =
        crate::support::Output::of(&mut world.command_under(&launcher, &["doctor"])).await;
    let step = printed
        .stdout
        .lines()
        .find(|line| line.contains("apparmor_parser"));
    let step = step.unwrap_or_else(|| panic!("{printed:?}"));
    assert_has(
        step,
        &format!(
            "\"{}\" flags=(unconfined) {{ userns, }}",
            env!("CARGO_BIN_EXE_edgeward")
        ),
    );
}
