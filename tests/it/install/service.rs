//! `service`, for a user.

use std::fs::read_to_string;

use serde_json::json;

use super::machine::{Machine, assert_systemd_accepts};
use crate::support::{Output, Process, assert_has, assert_lacks, eventually, program};

#[tokio::test]
async fn it_keeps_what_worked_in_the_foreground() {
    let mut machine = Machine::new().await;
    let world = &mut machine.world;
    world.write("hello.txt", "hello\n");
    world.write(world.dir.join("notes/a.txt"), "");
    world.write(
        world.dir.join(".env"),
        "MCP_REQUEST_TIMEOUT_MS=1234\nOTHER=hunter2\n",
    );
    world
        .run(&["folders", "add", "notes", "--read-only"])
        .await
        .ok();
    let (bin, tools) = (
        world.bin.clone(),
        world.dir.join(r#"odd "tools" 5%d $HOME\"#),
    );
    let path = std::env::join_paths([&tools, &bin]).unwrap();
    world.set("PATH", &path);
    let (mut foreground, client) = world.serve().await;
    let refusal = machine.run(&["service", "install"]).await.failed(1);
    assert_has(&refusal, "runs in the foreground");
    foreground.stop().await;
    std::fs::remove_file(machine.world.dir.join(".env")).unwrap();
    machine.world.set("PATH", &bin);

    let said = machine.run(&["service", "install"]).await.ok();

    assert_has(&said, "installed and ready");
    assert_has(&said, "lingering is on");
    let world = &machine.world;
    let read = client.ok("read_text_file", json!({"path": "hello.txt"}));
    assert_eq!(read.await, "hello\n");
    let status = world.json(&["status"]).await;
    assert_eq!(status["edge"]["kind"], "local");
    assert_eq!(status["folders"][1]["read_only"], true);
    let config = read_to_string(world.state_dir().join("config.toml")).unwrap();
    assert_has(&config, "request_timeout_ms = 1234");
    let environment = read_to_string(format!("/proc/{}/environ", status["pid"])).unwrap();
    assert_has(&environment, &format!("PATH={}\0", path.display()));
    let written = read_to_string(machine.unit()).unwrap() + &machine.journal();
    for secret in [&world.passphrase().await, &client.token, "hunter2", "ewo_"] {
        assert_lacks(&written, secret);
    }
    let mut verify = world.program(program("systemd-analyze"));
    verify.args(["verify", "--user"]).arg(machine.unit());
    assert_systemd_accepts(verify.env("XDG_RUNTIME_DIR", &world.dir)).await;

    machine.run(&["service", "install"]).await.ok();
    assert_eq!(world.json(&["status"]).await["pid"], status["pid"]);
    assert_eq!(
        read_to_string(world.state_dir().join("config.toml")).unwrap(),
        config
    );
}

#[tokio::test]
async fn it_gets_the_proxy_unless_that_holds_a_password() {
    let mut machine = Machine::new().await;
    machine.world.set("HTTPS_PROXY", "http://127.0.0.1:3128");
    machine.run(&["service", "install", "--local"]).await.ok();
    let pid = &machine.world.json(&["status"]).await["pid"];
    let environment = read_to_string(format!("/proc/{pid}/environ")).unwrap();
    assert_has(&environment, "HTTPS_PROXY=http://127.0.0.1:3128");

    machine
        .world
        .set("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:3128");
    let said = machine.run(&["service", "install"]).await;
    assert_has(&said.stderr, "HTTPS_PROXY holds a password");
    assert_lacks(
        &(read_to_string(machine.unit()).unwrap() + &said.stderr),
        "hunter2",
    );
}

#[tokio::test]
async fn later_choices_outrank_the_last_run() {
    let machine = Machine::new().await;
    let world = &machine.world;
    let flags = ["--origin", "https://old.example.com", "--root", "shared"];
    world.start(&flags).await.stop().await;
    world.run(&["edge", "save", "--local"]).await.ok();
    let installed = machine.json(&["service", "install"]).await;
    assert_eq!(installed["edge"]["kind"], "local");

    world.run(&["folders", "remove", "shared"]).await.ok();
    let again = machine.json(&["service", "install"]).await;
    assert_eq!(again["folders"], serde_json::json!([]), "{again}");
}

#[tokio::test]
async fn status_restart_and_uninstall() {
    let machine = Machine::with_service().await;
    let passphrase = machine.world.passphrase().await;
    let status = machine.json(&["service", "status"]).await;
    assert_eq!(status["enabled"], true);
    assert_eq!(status["health"]["state"], "ready");
    let restarted = machine.json(&["service", "restart"]).await;
    assert_eq!(restarted["health"]["state"], "ready");
    assert_ne!(restarted["health"]["pid"], status["health"]["pid"]);

    for removed in [true, false] {
        let result = machine.json(&["service", "uninstall"]).await;
        assert_eq!(result["removed"], removed);
    }
    assert!(!machine.unit().exists());
    machine.run(&["status"]).await.failed(1);
    let status = machine.run(&["service", "status"]).await;
    assert_has(&status.stdout, "No service is installed");
    status.failed(1);
    assert_eq!(machine.world.passphrase().await, passphrase);
}

#[tokio::test]
async fn a_service_that_does_not_start_is_no_success() {
    let machine = Machine::new().await;
    let _taken = std::net::TcpListener::bind(("127.0.0.1", machine.world.gate_port)).unwrap();
    let error = machine.run(&["service", "install", "--local"]).await;
    assert_has(&error.failed(1), "is in use by another program");
}

#[tokio::test]
async fn an_edge_that_does_not_work_is_no_success_and_its_key_stays_out_of_the_unit() {
    let mut machine = Machine::new().await;
    machine
        .world
        .write(machine.world.bin.join("deny-linger"), "");
    let tunnel = format!("tunnel_{:032}", 7);
    let install = [
        "service",
        "install",
        "--openai-tunnel",
        &tunnel,
        "--wait",
        "1",
    ];
    assert_has(&machine.run(&install).await.failed(1), "API key");

    let key = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz";
    machine.world.set("OPENAI_API_KEY", key);
    let output = machine.run(&install).await;

    assert_has(&output.stdout, "clients can't reach it yet");
    assert_has(&output.stdout, "sudo loginctl enable-linger");
    let state = machine.world.state_dir();
    let config = read_to_string(state.join("config.toml")).unwrap();
    assert_has(&config, "edge-secret");
    assert_eq!(read_to_string(state.join("edge-secret")).unwrap(), key);
    let unit = read_to_string(machine.unit()).unwrap();
    assert_lacks(
        &[config, unit, machine.journal(), output.failed(1)].concat(),
        key,
    );
}

#[tokio::test]
async fn without_systemd_nothing_is_changed() {
    let machine = Machine::new().await;
    std::fs::remove_file(machine.world.bin.join("systemctl")).unwrap();
    let error = machine.run(&["service", "install", "--local"]).await;
    assert_has(&error.failed(1), "your own supervisor");
    assert_eq!(machine.world.home.read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn repair_puts_back_a_missing_unit() {
    let machine = Machine::with_service().await;
    let unit = read_to_string(machine.unit()).unwrap();
    std::fs::remove_file(machine.unit()).unwrap();
    assert_has(
        &machine.run(&["repair"]).await.ok(),
        "Put back the systemd user unit",
    );
    assert_eq!(read_to_string(machine.unit()).unwrap(), unit);
}

#[tokio::test]
async fn a_failed_restore_says_that_the_service_is_stopped() {
    let machine = Machine::with_service().await;
    let world = &machine.world;
    machine.run(&["backup", "backup.tar"]).await.ok();
    world.write(world.state_dir().join("replaced"), "in the way");

    let error = machine.run(&["restore", "backup.tar"]).await.failed(1);

    assert_has(&error, "the service is left stopped");
    machine.run(&["service", "status"]).await.failed(1);
    machine.run(&["service", "restart"]).await.ok();
}

#[tokio::test]
async fn restore_restarts_the_service() {
    let machine = Machine::with_service().await;
    let before = machine.world.client("before", "observe").await;
    machine.run(&["backup", "backup.tar"]).await.ok();
    let after = machine.world.client("after", "observe").await;
    let restored = machine.json(&["restore", "backup.tar"]).await;
    assert_eq!(restored["health"]["state"], "ready");
    assert_eq!((before.status().await, after.status().await), (200, 401));
}

#[tokio::test]
async fn the_logon_tasks_runner_restarts_the_instance_and_takes_it_along() {
    let machine = Machine::with_service().await;
    let world = &machine.world;
    let mut stop = world.program(world.bin.join("systemctl"));
    Output::of(stop.args(["--user", "stop", "edgeward.service"]))
        .await
        .ok();
    let mut runner = Process::spawn(world.command(&["service", "run"]).arg(world.state_dir()));
    let first = world.status_when("a start", |status| status["state"] == "ready");
    let pid = first.await["pid"].as_i64().unwrap();

    let instance = rustix::process::Pid::from_raw(pid as i32).unwrap();
    rustix::process::kill_process(instance, rustix::process::Signal::TERM).unwrap();
    let is_another =
        |status: &serde_json::Value| status["pid"].as_i64().is_some_and(|now| now != pid);
    let ready_again = async || {
        world
            .run(&["--json", "status"])
            .await
            .stdout
            .parse()
            .ok()
            .filter(is_another)
    };
    eventually("a restart", ready_again).await;
    assert_has(
        &read_to_string(world.state_dir().join("service.log")).unwrap(),
        "stopping",
    );

    runner.kill().await;
    eventually("the instance to end", async || {
        world
            .run(&["status"])
            .await
            .stdout
            .contains("not running")
            .then_some(())
    })
    .await;
}
