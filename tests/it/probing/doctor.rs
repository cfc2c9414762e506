//! `doctor`: the checks of this machine, the trace of clients, and what it prints.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::process::Signal;
use serde_json::json;

use super::lab::*;
use crate::support::{
    Mcp, Output, assert_has, assert_lacks, eventually,
    oauth::{self, CLAUDE, Client},
    program,
};

#[tokio::test]
async fn with_nothing_running_it_says_so_and_makes_nothing() {
    let mut lab = Lab::new(NAME).await;
    assert_eq!(
        codes(&lab.world.json(&["doctor"]).await),
        ["tailscale_missing", "not_running"]
    );
    lab.world.set("PUBLIC_ORIGIN", NAME);
    let report = lab.doctor_finds("not_running").await;
    assert_eq!(
        (&report["state"], &report["edge"]["source"]),
        (&"not_configured".into(), &"env".into())
    );
    assert_eq!(fs::read_dir(&lab.world.home).unwrap().count(), 0);

    lab.world.write_config("[gate]\nprot = 1\n");
    assert_has(
        &lab.doctor_finds("config_invalid").await.to_string(),
        "config.toml",
    );
}

#[tokio::test]
async fn it_prints_the_path_then_the_cause_the_remedy_and_the_proof() {
    let (lab, _instance) = Lab::own_edge("").await;
    let healthy = lab.world.run(&["doctor"]).await.ok();
    for part in [
        "✓ Config",
        "✓ File modes",
        "✓ Folders",
        "✓ Disk",
        "✓ Gate",
        "✓ Version",
        "✓ OAuth",
        " ms ",
        "State: ready",
    ] {
        assert_has(&healthy, part);
    }
    lab.fate(|| Fate::Drop);
    let broken = lab.world.run(&["doctor"]).await.stdout;
    let parts = [
        "✓ TCP",
        "✗ TLS",
        "· Edge",
        "(tls_dropped)",
        "Check that",
        "dig @203.0.113.53",
        "curl -i --resolve",
    ];
    let places = parts.map(|part| {
        broken
            .find(part)
            .unwrap_or_else(|| panic!("no {part:?} in {broken}"))
    });
    assert!(places.is_sorted(), "{broken}");
    let credentials = lab.world.json(&["credentials"]).await;
    let all = healthy + &broken + &lab.world.json(&["doctor"]).await.to_string();
    ["passphrase", "client_secret"]
        .iter()
        .for_each(|name| assert_lacks(&all, credentials[name].as_str().unwrap()));
}

#[tokio::test]
async fn until_a_probe_is_back_the_state_is_not_ready() {
    let lab = Lab::new(NAME).await;
    lab.relay(ADDRESS, 8443).await;
    lab.fate(|| Fate::Hang);
    let instance = lab.world.start(&["--origin", "mcp.example.com:8443"]).await;
    assert_has(&instance.printed("(probe_pending)").await, "(port_not_443)");
    assert_eq!(
        lab.world.json(&["status"]).await["state"],
        "needs_attention"
    );
}

#[tokio::test]
async fn faults_of_this_machine() {
    let lab = Lab::new(NAME).await;
    let _instance = lab.world.start_local().await;
    assert_eq!(lab.finds_nothing(&["doctor"]).await["state"], "ready");

    let store = lab.world.state_dir().join("store.db");
    fs::set_permissions(&store, fs::Permissions::from_mode(0o644)).unwrap();
    assert_has(
        &lab.doctor_finds("file_mode_open").await.to_string(),
        &format!("chmod go= {}", store.display()),
    );
    assert_eq!(
        fs::metadata(&store).unwrap().permissions().mode() & 0o777,
        0o644,
        "doctor changes nothing"
    );
    fs::set_permissions(&store, fs::Permissions::from_mode(0o600)).unwrap();

    lab.world.run(&["pause"]).await.ok();
    lab.doctor_finds("paused").await;
    lab.world.run(&["resume"]).await.ok();

    fs::remove_dir(&lab.world.shared).unwrap();
    lab.doctor_finds("folder_unavailable").await;

    lab.world.write_config("nonsense");
    lab.doctor_finds("config_invalid").await;
}

#[tokio::test]
async fn what_status_knows_doctor_shows_too() {
    let mut lab = Lab::new(NAME).await;
    lab.world.set("GATEKEEPER_HOST", "0.0.0.0");
    let _instance = lab.world.start_local().await;
    lab.doctor_finds("gate_on_network").await;
}

#[tokio::test]
async fn a_disk_that_is_nearly_full() {
    let mut lab = Lab::new(NAME).await;
    lab.world
        .set("PUBLIC_ORIGIN", NAME)
        .set("MOUNT", program("mount"));
    let script = r#""$MOUNT" -t tmpfs -o size=1m tmpfs "$HOME" && exec "$0" doctor --json"#;
    let mut command = lab.world.program(program("unshare"));
    command.args([
        "--mount",
        "/bin/sh",
        "-c",
        script,
        env!("CARGO_BIN_EXE_edgeward"),
    ]);
    assert_eq!(
        codes(&Output::of(&mut command).await.json()),
        ["disk_low", "not_running"]
    );
}

#[tokio::test]
async fn a_newer_version_on_disk() {
    let lab = Lab::new(NAME).await;
    let installed = lab.world.dir.join("edgeward");
    // By another process, so that no child of a parallel test inherits the file open for writing.
    Output::of(
        lab.world
            .program(program("cp"))
            .arg(env!("CARGO_BIN_EXE_edgeward"))
            .arg(&installed),
    )
    .await
    .ok();
    let _instance = lab
        .world
        .start_with(lab.world.program(&installed).arg("--local"))
        .await;
    let newer = lab
        .world
        .write("newer", "#!/bin/sh\necho edgeward 99.0.0\n");
    Output::of(
        lab.world
            .program(program("install"))
            .arg(newer)
            .arg(&installed),
    )
    .await
    .ok();
    assert_has(
        &lab.doctor_finds("version_mismatch").await.to_string(),
        "99.0.0 is installed",
    );
}

#[tokio::test]
async fn an_instance_that_hangs() {
    let lab = Lab::new(NAME).await;
    let instance = lab.world.start_local().await;
    instance.signal(Signal::STOP);
    assert_eq!(
        lab.doctor_finds("gate_unreachable").await["state"],
        "needs_attention"
    );
}

#[tokio::test]
async fn a_refused_callback_is_shown_until_it_is_allowed() {
    let (lab, _instance) = Lab::own_edge("").await;
    let callback = "https://chat.example.net/callback";
    let metadata = json!({"client_name": "New\u{1b}[2JChat", "redirect_uris": [callback]});
    assert_eq!(oauth::register(&lab.world, metadata).await.0, 400);
    let report = lab.doctor_finds("redirect_refused").await;
    assert_eq!(
        (&report["state"], &report["clients"][0]["refusal"]["step"]),
        (&"ready".into(), &"registration".into())
    );
    let text = lab.world.run(&["doctor"]).await.ok();
    assert_has(
        &text,
        "✓ discovery  ✗ registration  · consent  · token  · first call",
    );
    assert_has(&text, &format!("edgeward callbacks add {callback}"));

    lab.world.run(&["callbacks", "add", callback]).await.ok();
    lab.finds_nothing(&["doctor"]).await;
}

#[tokio::test]
async fn an_old_token_and_a_refused_origin_show_as_attempts_with_their_cause() {
    let (lab, mut instance) = Lab::own_edge("").await;
    instance.stop().await;
    instance = lab.start(&["--origin", "old.example.com"]).await;
    let client = Client::public(&lab.world, CLAUDE).await;
    let mcp = client.mcp(&client.sign_in().await);
    instance.stop().await;
    let _instance = lab.start(&["--origin", NAME]).await;
    let unknown = Mcp {
        token: "ewa_gone".into(),
        ..mcp.clone()
    };
    for (mcp, header, cause) in [
        (
            &mcp,
            ("user-agent", "Moved"),
            "Its token is for https://old.example.com",
        ),
        (
            &unknown,
            ("user-agent", "Forgotten"),
            "unknown here, or was revoked",
        ),
        (
            &mcp,
            ("origin", "https://chat.example.net"),
            "a web page at https://chat.example.net",
        ),
    ] {
        let request = mcp
            .request("tools/list", json!({}))
            .header(header.0, header.1);
        assert!(request.send().await.unwrap().status().is_client_error());
        let report = lab.finds_nothing(&["doctor"]).await;
        assert_has(&report["clients"][0]["refusal"].to_string(), cause);
    }
    assert_has(
        &lab.world.run(&["doctor"]).await.ok(),
        &format!("add {URL} again"),
    );
}

#[tokio::test]
async fn a_token_that_is_never_used() {
    let (lab, _instance) = Lab::own_edge("").await;
    let client = Client::public(&lab.world, CLAUDE).await;
    let tokens = client.sign_in().await;
    lab.world
        .status_when("the warning", |status| {
            codes(status) == ["token_never_used"]
        })
        .await;
    assert_eq!(
        lab.doctor_finds("token_never_used").await["clients"][0]["reached"],
        "token"
    );

    client.mcp(&tokens).ok("overview", json!({})).await;
    let report = lab.finds_nothing(&["doctor"]).await;
    assert_eq!(
        (&report["state"], &report["clients"][0]["reached"]),
        (&"verified".into(), &"first_call".into())
    );
}

#[tokio::test]
async fn the_last_probe_and_the_history_are_data_and_survive_a_restart() {
    let (lab, mut instance) = Lab::own_edge("").await;
    let passed = |health: &serde_json::Value| -> u64 {
        health["history"]["slices"]
            .as_array()
            .unwrap()
            .iter()
            .map(|slice| slice["passed"].as_u64().unwrap())
            .sum()
    };
    let health = eventually("a probe in the history", async || {
        Some(lab.health().await).filter(|health| passed(health) == 1)
    })
    .await;
    assert_eq!(health["last_probe"]["stages"].as_array().unwrap().len(), 6);
    assert!(health["last_probe"]["latency_ms"].as_f64().unwrap() > 0.0);

    instance.kill().await;
    let _instance = lab.start(&["--origin", NAME]).await;
    let health = eventually("both runs", async || {
        Some(lab.health().await).filter(|health| passed(health) == 2)
    })
    .await;
    let incidents = health["history"]["incidents"].as_array().unwrap();
    assert_eq!(
        incidents
            .iter()
            .map(|incident| &incident["kind"])
            .collect::<Vec<_>>(),
        ["start", "start"]
    );
}
