//! The `develop` profile: any line, in the sandbox.

use super::*;
use crate::support::{assert_has, eventually};

async fn develop(world: &World) -> (Process, Mcp) {
    (
        world.start_local().await,
        world.client("dev", "develop").await,
    )
}

async fn fails(mcp: &Mcp, line: &str) -> String {
    let text = mcp.err("run_cmd", json!({"command": line})).await;
    assert!(text.starts_with("exit code"), "`{line}`: {text}");
    assert_lacks(&text, SECRET);
    text
}

#[tokio::test]
async fn a_line_runs_in_a_real_shell_and_writes_in_one_project() {
    let world = machine();
    by_hand(&world, "git init -q one; git init -q two").await;
    let (_instance, mcp) = develop(&world).await;
    let line = "cd one && cat >run.sh <<'E'\n#!/bin/sh\necho $PORT\nE\nchmod +x run.sh; for n in 1 2; do PORT=$n ./run.sh; done | diff - <(seq 2) && echo same >/dev/stdout";
    let unset = json!({"command": line, "timeoutSeconds": 0, "cwd": "", "terminal": false});
    assert_eq!(stdout_of(&mcp.ok("run_cmd", unset).await), "same\n");
    assert_has(
        &fails(&mcp, "cd one && touch ../two/new").await,
        "`two/new` is in another",
    );
    stdout(&mcp, "cd two && touch new").await;
    assert!(!run(&mcp, "cd one && ls | grep absent").await.is_error);
    assert_has(&run(&mcp, "sleep 600 &").await.text, "`background`");

    let free = world.client("free", "autonomous").await;
    stdout(&free, "echo $((1 + 1)) > ../outside | cat").await;
    assert_eq!(by_hand(&world, "cat ../outside").await, "2\n");
}

#[tokio::test]
async fn a_command_keeps_the_wider_rights_of_its_own_rule_and_lends_them_to_no_other() {
    let world = machine();
    world.write(world.dir.join("outside"), "out\n");
    allow(&world, &["head", "--unconfined"]).await;
    let (_instance, mcp) = develop(&world).await;
    assert_eq!(stdout(&mcp, "head ../outside | tr a-z A-Z").await, "OUT\n");
    fails(&mcp, "head /dev/null && cat ../outside").await;
    fails(&mcp, "echo $(head ../outside) | grep out && true || exit 3").await;
}

#[tokio::test]
async fn tmp_and_the_cache_folder_are_the_clients_own() {
    for user in [User::Root, User::Ordinary] {
        let world = machine_of(user);
        let owners = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        world.write(world.home.join(".cache/mail/inbox"), SECRET);
        world.write(world.home.join(".cache/pre-commit/db"), "hook\n");
        let (mut instance, mcp) = develop(&world).await;
        let name = format!("/tmp/of-{}", world.dir.file_name().unwrap().display());
        stdout(&mcp, &format!("echo a >{name}; mkdir ~/.cache/any; echo b >~/.cache/any/f; echo more >>~/.cache/pre-commit/db")).await;
        let read = format!("cat {name} ~/.cache/any/f ~/.cache/pre-commit/db");
        assert_eq!(stdout(&mcp, &read).await, "a\nb\nhook\nmore\n");
        assert!(!Path::new(&name).exists() && !world.home.join(".cache/any").exists());
        assert_eq!(
            by_hand(&world, "cat ~/.cache/pre-commit/db").await,
            "hook\n"
        );
        let other = world.client("other", "develop").await;
        assert_eq!(stdout_of(&fails(&other, &read).await), "hook\n");
        fails(&mcp, &format!("cat {}", owners.path().display())).await;
        assert_has(
            &fails(&mcp, "cat ~/.cache/mail/inbox").await,
            "\"~/.cache/mail\" to `commands.read`",
        );
        assert_eq!(
            stdout(&mcp, "ls -d /tmp/edgeward-*.tmp | wc -l").await,
            "1\n"
        );

        instance.stop().await;
        let _instance = world.start_local().await;
        assert_eq!(stdout_of(&fails(&mcp, &read).await), "b\nhook\nmore\n");
    }
}

#[tokio::test]
async fn a_secret_in_the_owners_cache_is_named_as_one() {
    let world = machine();
    world.write(world.home.join(".cache/huggingface/token"), SECRET);
    let (_instance, mcp) = develop(&world).await;
    let text = fails(&mcp, "cat ~/.cache/huggingface/token").await;
    assert_has(&text, "is a secret");
    assert_lacks(&text, "`commands.read`");
}

/// As nyc does, under a new name at each run, so that no setting could open it.
#[tokio::test]
async fn a_scratch_folder_in_home_gets_a_remedy_that_works() {
    let world = machine();
    script(&world, "cover", "mkdir ~/.cover-$$ && echo covered");
    let (_instance, mcp) = develop(&world).await;
    assert_has(&fails(&mcp, "./cover").await, "`HOME=$TMPDIR`");
    assert_eq!(stdout(&mcp, "HOME=$TMPDIR ./cover").await, "covered\n");
}

#[tokio::test]
async fn a_toolchain_works_wherever_it_is_installed() {
    let mut world = machine();
    let program = "cat \"$(dirname \"$(readlink -f \"$0\")\")/../data/name\"";
    for name in ["unpacked", "linked", "project"] {
        let prefix = world.home.join("apps").join(name);
        script(&world, prefix.join("bin").join(name), program);
        world.write(prefix.join("data/name"), format!("{name}\n"));
        world.write(prefix.join("lib/part"), "");
    }
    world.write(world.home.join("apps/project/.git/HEAD"), "");
    world.write(
        world.home.join("apps/unpacked/data/credentials.json"),
        SECRET,
    );
    world.write(world.home.join("diary"), SECRET);
    world.write("tool", "");
    let packages = world.home.join("js/node_modules");
    world.write(packages.join("other/name"), "packaged\n");
    let packaged = script(
        &world,
        packages.join("one/cli"),
        "cat ~/js/node_modules/other/name",
    );
    std::os::unix::fs::symlink(packaged, world.bin.join("packaged")).unwrap();
    by_hand(
        &world,
        "ln -s ~/apps/linked/bin/linked \"$PWD/tool\" ../bin/",
    )
    .await;
    let apps = world.home.join("apps");
    let path = [
        world.bin.clone(),
        apps.join("unpacked/bin"),
        apps.join("project/bin"),
        "/usr/bin".into(),
        "/bin".into(),
    ];
    world.set("PATH", std::env::join_paths(path).unwrap());
    world.set("UNPACKED_HOME", apps.join("unpacked"));
    let (_instance, mcp) = develop(&world).await;
    let works = stdout(
        &mcp,
        "unpacked && linked && packaged && basename $UNPACKED_HOME",
    )
    .await;
    assert_eq!(works, "unpacked\nlinked\npackaged\nunpacked\n");
    fails(&mcp, "project").await;
    fails(&mcp, "cat ~/apps/unpacked/data/credentials.json").await;
    // The owner's link leads through a place that a command can change.
    stdout(&mcp, "ln -s ~/diary new").await;
    by_hand(&world, "mv new tool; touch ../bin/another").await;
    fails(&mcp, "cat ~/diary").await;
}

#[tokio::test]
async fn a_result_names_what_the_sandbox_barred_and_a_remedy_that_works() {
    let world = machine();
    world.write(world.home.join(".tool/conf"), "conf\n");
    world.write("app/.env", format!("KEY={SECRET}\n"));
    world.write(".vscode/tasks.json", "{}");
    let (_instance, mcp) = develop(&world).await;
    for (line, remedy) in [
        ("cat app/.env", "`app/.env` is a secret"),
        ("echo >.vscode/tasks.json", "`edit_file`"),
        ("mv app other", "`app` holds a protected path"),
        ("python3 -c 'input()'", "`terminal`"),
    ] {
        assert_has(&fails(&mcp, line).await, remedy);
    }
    assert_has(
        &run(&mcp, "cat app/.env 2>&1 | tail -n 1").await.text,
        "`files.unprotect`",
    );
    for line in ["cat missing", "exit 1", "ls /no/such/place"] {
        assert_lacks(&fails(&mcp, line).await, "sandbox");
    }
    for (line, list) in [("cat ~/.tool/conf", "read"), ("touch ~/.tool/new", "write")] {
        let key = format!("commands.{list}");
        assert_has(&fails(&mcp, line).await, &format!("\"~/.tool\" to `{key}`"));
        world
            .run(&["config", "set", &key, "[\"~/.tool\"]"])
            .await
            .ok();
        stdout(&mcp, line).await;
    }
}

#[tokio::test]
async fn what_a_linked_env_file_leads_to_is_hidden_wherever_it_lies() {
    let world = machine();
    world.write(world.dir.join("settings/live"), format!("KEY={SECRET}\n"));
    world.write(world.dir.join("settings/plain"), "plain\n");
    world.write("config/dev", format!("KEY={SECRET}\n"));
    world.write_config(&format!(
        "[commands]\nread = ['{}/settings']\n",
        world.dir.display()
    ));
    let links = "git init -q app; cd app; ln -s ../../settings/live .env; ln -s ../config/dev .env.dev; ln -s /dev/null .env.none";
    by_hand(&world, links).await;
    let (_instance, mcp) = develop(&world).await;
    assert_eq!(
        stdout(&mcp, "cat ../settings/plain /dev/null").await,
        "plain\n"
    );
    for path in [".env", "../../settings/live", ".env.dev", "../config/dev"] {
        fails(&mcp, &format!("cd app && base64 {path}")).await;
    }
}

#[tokio::test]
async fn a_task_is_ended_when_a_secret_is_saved_where_it_reads() {
    let world = machine();
    by_hand(&world, "git init -q app; git init -q other").await;
    let (_instance, mcp) = develop(&world).await;
    stdout(
        &mcp,
        "cd app && echo A=1 >.env.own && sleep 2.5 && cat .env.own",
    )
    .await;
    for secret in ["app/.env", "other/.env"] {
        let id = start(&mcp, "cd app && echo up; sleep 600", "background").await;
        sees(&mcp, &id, "---\nup").await;
        world.write(secret, format!("KEY={SECRET}\n"));
        sees(
            &mcp,
            &id,
            &format!("ended, because the secret `{secret}` was saved"),
        )
        .await;
    }
}

#[tokio::test]
async fn a_line_is_held_to_the_owners_limits() {
    let world = machine();
    world.write_config("[commands]\nmemory_mb = 64\nprocesses = 20\n");
    let (_instance, mcp) = develop(&world).await;
    for (line, setting) in [
        (
            "for n in $(seq 40); do sleep 600 & done; wait",
            "commands.processes",
        ),
        (
            "perl -e '$x = \"x\" x 200e6; sleep 600' | cat",
            "commands.memory_mb",
        ),
    ] {
        assert_has(&to_the_end(&mcp, line).await.text, setting);
    }
}

/// Waits until a task shows this, in its output or on its screen.
async fn sees(mcp: &Mcp, id: &str, wanted: &str) -> String {
    eventually(wanted, async || {
        let text = mcp.call("task_output", json!({"id": id})).await.text;
        text.contains(wanted).then_some(text)
    })
    .await
}

async fn start(mcp: &Mcp, line: &str, how: &str) -> String {
    word_at(
        &mcp.ok("run_cmd", json!({"command": line, how: true})).await,
        "task-",
    )
}

#[tokio::test]
async fn a_background_task_reads_what_is_typed() {
    let world = machine();
    let (_instance, mcp) = develop(&world).await;
    let id = start(
        &mcp,
        "while read -r name; do echo hello $name; done; echo bye",
        "background",
    )
    .await;
    mcp.ok("task_input", json!({"id": id, "text": "one\n"}))
        .await;
    sees(&mcp, &id, "hello one").await;
    let other = world.client("other", "develop").await;
    assert_has(
        &other
            .err("task_input", json!({"id": id, "text": "x\n"}))
            .await,
        "no task",
    );
    let new = mcp
        .ok(
            "task_input",
            json!({"id": id, "text": "two\n", "close": true}),
        )
        .await;
    assert_lacks(&new, "hello one");
    assert_has(
        &sees(&mcp, &id, "exit code 0").await,
        "hello one\nhello two\nbye\n",
    );
    assert_has(
        &mcp.err("task_input", json!({"id": id, "text": "x"})).await,
        "Nothing was sent",
    );
}

const MENU: &str = "
import curses
def menu(screen):
    row = 0
    while True:
        for index, name in enumerate(['apples', 'pears']):
            screen.addstr(2 + index, 4, ('> ' if index == row else '  ') + name)
        key = screen.getch()
        if key == 10:
            return row
        row = int(key == curses.KEY_DOWN)
print('chose', curses.wrapper(menu))
";

#[tokio::test]
async fn a_terminal_drives_a_repl_and_a_full_screen_program() {
    for user in [User::Root, User::Ordinary] {
        let world = machine_of(user);
        world.write("menu.py", MENU);
        world.write(".env", format!("API_TOKEN={SECRET}-0123456789\n"));
        world.write("copy", format!("{:>110} {SECRET}-0123456789\n", "token"));
        let (_instance, mcp) = develop(&world).await;
        let own = "/usr/bin/python3 -c 'import os; print(os.ttyname(os.openpty()[1]))'";
        assert_eq!(stdout(&mcp, own).await, "/dev/pts/0\n");
        let size = json!({"command": "test -t 1 && stty size >/dev/stderr", "terminal": true});
        assert_has(&mcp.ok("run_cmd", size).await, "30 120");

        let id = start(&mcp, "/usr/bin/python3 -q", "terminal").await;
        sees(&mcp, &id, "--- screen ---\n>>>").await;
        for (text, shown) in [
            ("6 * 7\n", ">>> 6 * 7\n42\n>>>"),
            ("print(open('copy').read())\n", "token [redacted:"),
            (
                "print('sleep' * 2); __import__('time').sleep(600)\n",
                "sleepsleep",
            ),
            ("\u{3}", "KeyboardInterrupt"),
            (
                "print(*range(100), sep='\\n', file=open('/dev/tty', 'w'))\n",
                "99\n>>>",
            ),
        ] {
            mcp.ok("task_input", json!({"id": id, "text": text})).await;
            assert!(!sees(&mcp, &id, shown).await.contains("hunter2"));
        }
        mcp.ok("task_input", json!({"id": id, "close": true})).await;
        let numbers: String = (0..100).map(|number| format!("{number}\n")).collect();
        assert_has(&sees(&mcp, &id, "exit code 0").await, &numbers);

        let id = start(&mcp, "/usr/bin/python3 menu.py 2>/dev/stderr", "terminal").await;
        sees(&mcp, &id, "\n\n    > apples\n      pears").await;
        mcp.ok("task_input", json!({"id": id, "text": "\u{1b}[B"}))
            .await;
        sees(&mcp, &id, "      apples\n    > pears").await;
        mcp.ok("task_input", json!({"id": id, "text": "\n"})).await;
        assert_has(&sees(&mcp, &id, "exit code 0").await, "chose 1");
    }
}

#[tokio::test]
async fn the_file_tools_refuse_what_a_secret_link_leads_sideways_to() {
    let world = machine();
    world.write("config/prod", format!("KEY={SECRET}\n"));
    world.write("config/plain", "plain\n");
    by_hand(&world, "mkdir app; ln -s ../config/prod app/.env").await;
    let (_instance, mcp) = world.serve().await;
    let read = async |path: &str| mcp.call("read_text_file", json!({"path": path})).await;
    assert_has(&read("config/prod").await.text, "env files hold secrets");
    assert_has(&read("config/plain").await.text, "plain");
    assert!(run(&mcp, "cut -c5-9 config/prod").await.is_error);
    by_hand(&world, "rm app/.env").await;
    assert!(!read("config/prod").await.is_error);
}

#[tokio::test]
async fn its_own_tmp_is_not_blamed_on_the_sandbox() {
    let world = machine_of(User::Ordinary);
    let (_instance, mcp) = develop(&world).await;
    for line in [
        "cat /tmp/not/there",
        "echo 'cannot find x in /tmp' >&2; false",
        "touch /tmp/closed-here; chmod 0 /tmp/closed-here; cat /tmp/closed-here",
    ] {
        assert_lacks(&fails(&mcp, line).await, "outside what commands");
    }
}

#[tokio::test]
async fn a_tmp_that_fills_the_state_disk_is_emptied() {
    let world = machine();
    let flags = rustix::mount::MountFlags::empty();
    let _disk = disks::Disk::at(world.state_dir().join("caches"), flags);
    let (_instance, mcp) = develop(&world).await;
    stdout(&mcp, "echo kept >/tmp/small").await;
    assert_eq!(stdout(&mcp, "cat /tmp/small; true").await, "kept\n");
    let said = run(&mcp, "head -c 3M /dev/zero >/tmp/big").await.text;
    assert_has(&said, "were emptied");
    stdout(&mcp, "test ! -e /tmp/big && touch /tmp/new").await;
    let line = "head -c 3M /dev/zero >/tmp/big; sleep 600";
    assert_has(&run(&mcp, line).await.text, "filling the machine's disk");
}
