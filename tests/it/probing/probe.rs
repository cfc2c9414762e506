//! The `probe` command: its figures, its words, and its input.

use super::lab::*;
use crate::support::{Output, Process, assert_has, assert_lacks};

#[tokio::test]
async fn count_gives_each_address_its_failure_rate_and_times() {
    let (lab, _instance) = Lab::own_edge("").await;
    lab.state_becomes("ready").await;
    let report = lab
        .finds_nothing(&["probe", URL, "--count", "10", "--every", "1ms"])
        .await;
    let row = &report["addresses"][0];
    assert_eq!(
        (&row["address"], &row["tries"], &row["failures"]),
        (&ADDRESS.into(), &10.into(), &0.into())
    );
    for stage in [
        &report["dns"]["stages"]["dns"],
        &row["stages"]["tcp"],
        &row["stages"]["tls"],
        &row["stages"]["edge"],
    ] {
        assert!(
            stage["p50_ms"].as_f64().unwrap() <= stage["p95_ms"].as_f64().unwrap(),
            "{report:#}"
        );
    }

    lab.publish(&[ADDRESS, SECOND_ADDRESS]).await;
    let text = lab.world.run(&["probe", URL, "--count", "4"]).await;
    assert_eq!(text.code, Some(1));
    for part in [
        "0/4 (0.0%)",
        "4/4 (100.0%)",
        "4 tcp_unreachable",
        "(edge_flaky)",
        "Verdict: unreachable",
    ] {
        assert_has(&text.stdout, part);
    }
}

#[tokio::test]
async fn count_measures_the_share_of_dropped_connections() {
    let mut lab = Lab::new(NAME).await;
    lab.http2 = true;
    lab.proxy("default_type application/json; return 200 '{}';")
        .await;
    let mut count = 1..;
    lab.fate(move || {
        if count.next().unwrap() % 4 == 0 {
            Fate::Drop
        } else {
            Fate::Pass
        }
    });
    let report = lab
        .world
        .json(&["probe", URL, "--count", "40", "--every", "1ms"])
        .await;
    assert_eq!(codes(&report), ["edge_flaky", "mcp_unprotected"]);
    assert_eq!(report["addresses"][0]["failure_rate"], 0.25);
    assert_eq!(
        report["addresses"][0]["causes"],
        serde_json::json!({"tls_dropped": 10})
    );
}

#[tokio::test]
async fn ctrl_c_ends_a_count_with_the_figures_so_far() {
    let lab = Lab::new(NAME).await;
    let (sender, mut connections) = tokio::sync::mpsc::unbounded_channel();
    lab.fate(move || sender.send(()).map_or(Fate::Drop, |()| Fate::Drop));
    let mut probe = Process::spawn(&mut lab.world.command(&["probe", URL, "--count", "100000"]));
    for _ in 0..5 {
        connections.recv().await;
    }
    probe.signal(rustix::process::Signal::INT);
    assert_eq!(probe.exited().await.code(), Some(1));
    assert_has(&probe.stdout(), "(100.0%)");
}

#[tokio::test]
async fn the_lines_to_run_by_hand_show_the_fault() {
    let (mut lab, _instance) =
        Lab::own_edge("if ($http_user_agent ~ Claude-User) { return 403; }").await;
    let report = lab.probe_finds(URL, "edge_blocks_ai_clients").await;
    lab.world.with_system_programs();
    for (line, shows) in [(0, ADDRESS), (1, "403 Forbidden")] {
        let line = report["by_hand"][line].as_str().unwrap();
        assert_has(
            &Output::of(lab.world.program("/bin/sh").args(["-c", line]))
                .await
                .ok(),
            shows,
        );
    }
}

#[tokio::test]
async fn bad_input_exits_2_and_no_run_makes_a_state_folder() {
    let lab = Lab::new(NAME).await;
    for (args, words) in [
        (&["ftp://example.com"][..], "only https://"),
        (&["not a url"], "no URL"),
        (&["https://me:hunter2@example.com"], "password"),
        (&[URL, "--count", "0"], "--count"),
        (&[URL, "--count", "2", "--every", "5"], "with its unit"),
    ] {
        assert_has(
            &lab.world.run(&[&["probe"], args].concat()).await.failed(2),
            words,
        );
    }
    for name in [
        "other.example.com",
        "my_box.example.com",
        "bücher.example",
        "nas.local",
        &"a".repeat(70),
    ] {
        lab.probe_finds(name, "dns_no_record").await;
    }
    assert!(!lab.world.state_dir().exists());
}

#[tokio::test]
async fn only_the_settings_that_it_uses_can_stop_it() {
    let mut lab = Lab::new(NAME).await;
    lab.proxy("default_type application/json; return 200 '{}';")
        .await;
    for name in [
        "PUBLIC_ORIGIN",
        "GATEKEEPER_PORT",
        "MCP_DATA_DIR",
        "PROBE_INTERVAL_SECS",
        "ACME_EMAIL",
    ] {
        lab.world.set(name, "no such thing");
    }
    lab.probe_finds(URL, "mcp_unprotected").await;

    lab.world.set("PROBE_CA_FILE", "missing.pem");
    lab.world.write_config("[probe\n");
    let error = lab.world.run(&["probe", URL]).await.failed(2);
    assert_has(&error, "PROBE_CA_FILE");
    assert_has(&error, "config.toml:1");
    assert_lacks(&error, "ACME_EMAIL");
}
