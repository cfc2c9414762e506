//! The operations for an absent owner, and those that run as root.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::*;
use crate::support::{Output, Process, assert_has, assert_lacks, program};

async fn operate(mcp: &Mcp, id: &str, params: &Value) -> Answer {
    mcp.call("run_operation", json!({"id": id, "params": params}))
        .await
}

async fn approved(world: &World, mcp: &Mcp, id: &str, params: Value) -> Answer {
    approve(world, &operate(mcp, id, &params).await.text).await;
    operate(mcp, id, &params).await
}

#[tokio::test]
async fn a_process_is_ended_by_pid_and_name_and_the_disk_is_surveyed() {
    let world = machine();
    let (_instance, mcp) = world.serve().await;
    world
        .run(&["operations", "enable", "process_end", "disk_usage"])
        .await
        .ok();
    let mut stuck = Process::spawn(world.program(program("sleep")).arg("300"));
    let wrong = approved(
        &world,
        &mcp,
        "process_end",
        json!({"pid": stuck.pid, "name": "node"}),
    )
    .await;
    assert_has(&wrong.text, "no such process");
    assert!(stuck.is_running());
    approved(
        &world,
        &mcp,
        "process_end",
        json!({"pid": stuck.pid, "name": "sleep"}),
    )
    .await;
    assert!(!stuck.exited().await.success());

    world.write(
        world.home.join("videos/large"),
        Vec::from_iter((0..8 << 20).map(|_| fastrand::u8(..))),
    );
    let largest = stdout_of(&operate(&mcp, "disk_usage", &json!({})).await.text);
    assert_has(largest.lines().nth(1).unwrap(), "/videos");
}

#[tokio::test]
async fn a_recipe_that_sudoers_cannot_spell_out_is_refused() {
    let world = machine();
    for (recipe, why) in [
        (
            "argv = ['kill', '{x}']\nparams.x.type = 'text'",
            "must be a `choice`",
        ),
        ("argv = ['rm', '/var/tmp/*']", "can't spell"),
        (
            "argv = ['ls', '{x}']\nparams.x = { type = 'choice', choices = ['a, ALL'] }",
            "can't spell",
        ),
        ("argv = ['ls']\nenv.LD_PRELOAD = 'x'", "no `env`"),
    ] {
        world.write_config(&format!(
            "[operations.recipes.x]\nelevated = true\n{recipe}\n"
        ));
        assert_has(&world.run(&["config", "check"]).await.failed(2), why);
    }
}

/// `/etc` and `/usr/bin` are overlays in a mount namespace of this test's own.
const SCRATCH_MOUNTS: &str = r#"
    set -e
    mkdir layers && mount -t tmpfs none layers
    for top in /etc /usr/bin; do
      mkdir -p "layers$top/upper" "layers$top/work"
      mount -t overlay none -o "lowerdir=$top,upperdir=$PWD/layers$top/upper,workdir=$PWD/layers$top/work" $top
    done
    mount -t tmpfs -o mode=755 none /run
    cp "$1" /run/edgeward
    echo "person:x:4321:4321::$HOME:/bin/sh" >>/etc/passwd
    echo "person:*:19000::::::" >>/etc/shadow
    echo "127.0.0.1 $(hostname)" >>/etc/hosts
    rm -f /usr/bin/systemctl
    printf '#!/bin/sh\necho "$(id -un) did $*"\n' >/usr/bin/systemctl && chmod 755 /usr/bin/systemctl
    chown -R 4321:4321 home shared
    echo mounted
    exec sleep 1000
"#;

const ELEVATED: &str = r#"
[operations.recipes.whoami]
argv = ["id"]
elevated = true

[operations.recipes.where]
argv = ["pwd"]
elevated = true

[operations.recipes.say]
argv = ["echo", "--level={level}", "a:b,c"]
params.level = { type = "integer", min = 1, max = 2 }
elevated = true
"#;

/// It takes root, so `tests/run` leaves it out for others, and says so.
#[tokio::test]
async fn with_real_sudo() {
    let world = machine();
    world.write_config(ELEVATED);
    let script = world.write(world.home.join("mine.sh"), "id");
    std::fs::set_permissions(&world.dir, PermissionsExt::from_mode(0o755)).unwrap();
    let mut unshare = world.program(program("unshare"));
    unshare.args([
        "--mount",
        "--propagation=private",
        "/bin/sh",
        "-c",
        SCRATCH_MOUNTS,
        "sh",
        env!("CARGO_BIN_EXE_edgeward"),
    ]);
    let namespace = Process::spawn(unshare.env("PATH", "/usr/bin:/bin"));
    namespace.printed("mounted").await;
    let as_person = |words: &[&str]| {
        let mut command = world.program(program("nsenter"));
        command.args([
            "--mount",
            "--target",
            &namespace.pid.to_string(),
            "--setuid=4321",
            "--setgid=4321",
        ]);
        command.args(words).env("PATH", "/usr/bin:/bin");
        command
    };
    let edgeward = async |args: &[&str]| Output::of(as_person(&["/run/edgeward"]).args(args)).await;
    let start = [
        "/run/edgeward",
        "--local",
        "--root",
        world.shared.to_str().unwrap(),
    ];
    let _instance = world.start_with(&mut as_person(&start)).await;
    let token = edgeward(&["token", "create", "chat", "--profile", "autonomous"])
        .await
        .ok();
    let mcp = Mcp::new(&world.gate(), token.trim());

    let enable = ["operations", "enable", "service_restart"];
    assert_has(&edgeward(&enable).await.failed(1), "operations.services");
    edgeward(&["config", "set", "operations.services", "nginx,getty@tty1"])
        .await
        .ok();
    edgeward(&enable).await.ok();
    let lines = edgeward(&["operations", "sudoers"]).await.ok();
    let commands = lines
        .lines()
        .filter_map(|line| line.strip_prefix("person ALL = (root) CWD=/ NOPASSWD: /usr/bin/"));
    assert_eq!(
        Vec::from_iter(commands),
        [
            r"echo --level\=1 a\:b\,c",
            r"echo --level\=2 a\:b\,c",
            "systemctl restart -- nginx",
            "systemctl restart -- getty@tty1",
            r#"pwd """#,
            r#"id """#
        ]
    );
    let nginx = json!({"service": "nginx"});
    let run = async |id: &str, params: &Value, answer: &[&str]| {
        let refusal = operate(&mcp, id, params).await.text;
        let request = word_at(&refusal, "/approve/");
        assert_has(&refusal, "runs as root");
        let allow = [
            "approvals",
            "allow",
            request.trim_start_matches("/approve/"),
        ];
        let always = edgeward(&[&allow[..], &["--always"]].concat()).await;
        assert_has(&always.failed(2), "asks each time");
        assert_has(
            &edgeward(&[&allow, answer].concat()).await.ok(),
            "Allowed once",
        );
        operate(&mcp, id, params).await
    };
    let early = run("service_restart", &nginx, &[]).await;
    assert!(early.is_error);
    assert_has(&early.text, "operations sudoers");

    let installed = world.write(
        format!("/proc/{}/root/etc/sudoers.d/edgeward", namespace.pid),
        &lines,
    );
    std::fs::set_permissions(installed, PermissionsExt::from_mode(0o440)).unwrap();
    assert!(!std::path::Path::new("/etc/sudoers.d/edgeward").exists());
    assert_has(
        &run("service_restart", &nginx, &["--hour"]).await.text,
        "root did restart -- nginx",
    );
    // Each run needs its own approval.
    assert_has(
        &operate(&mcp, "service_restart", &nginx).await.text,
        "/approve/",
    );
    assert_has(
        &run("say", &json!({"level": 2}), &[]).await.text,
        "--level=2 a:b,c\n",
    );
    let who = run("whoami", &json!({}), &[]).await.text;
    assert_has(&who, "uid=0(root)");
    assert_lacks(&who, "password");
    // Another program of the user's can't choose the folder that it runs in.
    let elsewhere = ["/bin/sh", "-c", "cd /usr && sudo -n pwd"];
    assert_eq!(Output::of(&mut as_person(&elsewhere)).await.ok(), "/\n");
    assert_has(
        &operate(&mcp, "service_restart", &json!({"service": "ssh"}))
            .await
            .text,
        "one of nginx",
    );
    for other in [
        "id -u",
        "systemctl restart -- ssh",
        "systemctl restart -- nginx ssh",
        "echo --level=3 a:b,c",
    ] {
        let refused = Output::of(as_person(&["/usr/bin/sudo", "-n"]).args(other.split(' '))).await;
        assert_has(&refused.failed(1), "password is required");
    }

    let (script, home) = (script.display(), world.home.display());
    for (word, is_open) in [
        (format!("{script}"), true),
        (format!("--config={script}"), true),
        (format!("-f{script}"), true),
        (format!("/etc:{home}"), true),
        (format!("{home}/not/yet"), true),
        (format!("etc/..{script}"), true),
        ("/etc/passwd,/etc/not/yet,/dev/null".to_owned(), false),
    ] {
        let argv = format!("['sh', '{word}']");
        let set = ["config", "set", "operations.recipes.whoami.argv", &argv];
        edgeward(&set).await.ok();
        let shown = edgeward(&["operations", "sudoers"]).await;
        if is_open {
            let said = shown.failed(1);
            assert_has(&said, "others than root can change");
            assert_has(&said, "operations disable whoami");
        } else {
            shown.ok();
        }
    }
}
