//! The first start, the banner, and what the state folder holds.

use serde_json::json;

use crate::support::{Mcp, World, assert_has, assert_lacks, oauth::text};

#[tokio::test]
async fn a_bare_start_serves_locally_and_says_how_to_go_public() {
    let world = World::new();
    let mut instance = world.start(&[]).await;
    let banner = instance.printed("Local clients work meanwhile").await;
    let folder = world.home.join("edgeward");
    for part in [
        "Tailscale Funnel, the default",
        &format!("{}/mcp", world.gate()),
        folder.to_str().unwrap(),
        "Next:",
        "--quick",
    ] {
        assert_has(&banner, part);
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    let status = world.json(&["status"]).await;
    assert_eq!(
        (&status["state"], &status["findings"][0]["code"]),
        (&json!("blocked"), &json!("tailscale_missing"))
    );
    let mcp = world.client("tester", "operate").await;
    mcp.ok("overview", json!({})).await;

    let credentials = world.json(&["credentials"]).await;
    assert!(instance.stop().await.success());
    let seen = instance.stdout()
        + &instance.stderr()
        + &status.to_string()
        + &world.run(&["audit"]).await.ok();
    for secret in [
        &text(&credentials["passphrase"]),
        &text(&credentials["client_secret"]),
        &mcp.token,
        "#code=",
        "\u{1b}",
    ] {
        assert_lacks(&seen, secret);
    }
}

#[tokio::test]
async fn the_default_folder_is_shared_only_if_it_began_empty() {
    let world = World::new();
    let file = world.write("../home/edgeward/Cargo.toml", "a checkout");
    let mut instance = world.start(&["--local"]).await;
    let (mcp, read) = (
        world.client("tester", "operate").await,
        json!({"path": file}),
    );
    mcp.err("read_text_file", read.clone()).await;
    assert_eq!(
        world.json(&["status"]).await["findings"][0]["code"],
        "no_folder"
    );
    instance.stop().await;

    std::fs::remove_file(&file).unwrap();
    world.start(&["--local"]).await.stop().await;
    world.write(&file, "made since");
    let _instance = world.start(&["--local"]).await;
    let mcp = Mcp::new(&world.gate(), &mcp.token);
    mcp.ok("read_text_file", read.clone()).await;
    world
        .run(&["folders", "add", "~/edgeward", "--read-only"])
        .await
        .ok();
    world.run(&["folders", "remove", "~/edgeward"]).await.ok();
    mcp.err("read_text_file", read).await;
}

#[tokio::test]
async fn credentials_are_made_once_and_reused() {
    let world = World::new();
    let at_once = futures::future::join_all([(); 4].map(|()| world.json(&["credentials"]))).await;
    let _instance = world.start_local().await;
    let running = world.json(&["credentials"]).await;
    assert!(at_once.iter().all(|credentials| *credentials == running));
    let letters = text(&running["passphrase"]).replace('-', "");
    assert!(letters.bytes().all(|letter| letter.is_ascii_lowercase()));
    assert!(letters.len() as f64 * 23_f64.log2() >= 80.0);
    assert_ne!(World::new().passphrase().await, running["passphrase"]);
}

#[cfg(unix)]
#[tokio::test]
async fn the_state_folder_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let mut world = World::new();
    world.set("EDGEWARD_HOME", "~/.edgeward");
    std::fs::create_dir(world.state_dir()).unwrap();
    let (_instance, _) = world.serve().await;
    world
        .run(&["config", "set", "gate.request_timeout_ms", "30000"])
        .await
        .ok();
    for entry in ignore::WalkBuilder::new(world.state_dir())
        .standard_filters(false)
        .build()
    {
        let entry = entry.unwrap();
        assert_eq!(
            entry.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{entry:?}"
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_terminal_is_shown_the_passphrase_and_a_panel_link() {
    let world = World::new();
    let line = format!(
        "exec '{}' --local --no-open",
        env!("CARGO_BIN_EXE_edgeward")
    );
    let mut terminal = world.program(crate::support::program("script"));
    let mut terminal = crate::support::Process::spawn(terminal.args(["-qfc", &line, "/dev/null"]));
    let screen = terminal.printed("Next:").await;
    assert_has(&screen, &world.passphrase().await);
    assert_has(&screen, &format!("{}/#code=", world.panel()));
    terminal.kill().await;
    // Losing the terminal stops it.
    world
        .status_when("it to stop", |status| status["state"] == "not_configured")
        .await;
}

#[tokio::test]
async fn status_with_nothing_running_is_parseable_and_makes_nothing() {
    let world = World::new();
    let output = world.run(&["status", "--json"]).await;
    let status = output.json();
    assert_eq!(
        (output.code, &status["schema"], &status["state"]),
        (Some(1), &json!(1), &json!("not_configured"))
    );
    assert_eq!(
        (&status["edge"]["kind"], &status["edge"]["source"]),
        (&json!("funnel"), &json!("default"))
    );
    assert!(!world.state_dir().exists());
    world.write_config("[gate\n");
    assert_eq!(
        world.json(&["status"]).await["findings"][0]["code"],
        "config_invalid"
    );
}

#[tokio::test]
async fn a_busy_port_gets_one_clear_message() {
    let world = World::new();
    for (port, variable) in [
        (world.gate_port, "GATEKEEPER_PORT"),
        (world.panel_port, "PANEL_PORT"),
    ] {
        let _taken = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
        let message = world.run(&["--local"]).await.failed(2);
        assert_eq!(
            message,
            format!(
                "error: port {port} is in use by another program; stop that one, or set {variable} to a free port\n"
            )
        );
    }
}

#[tokio::test]
async fn a_store_that_is_damaged_or_newer_is_refused_and_kept() {
    let world = World::new();
    let token = world.client("tester", "operate").await.token;
    let format: u32 = world
        .store()
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap();
    world
        .store()
        .pragma_update(None, "user_version", format + 1)
        .unwrap();
    assert_has(
        &world.run(&["--local"]).await.failed(1),
        "from a newer edgeward",
    );
    world
        .store()
        .pragma_update(None, "user_version", format)
        .unwrap();
    let mut instance = world.start_local().await;
    assert_eq!(Mcp::new(&world.gate(), &token).status().await, 200);
    instance.stop().await;
    world
        .store()
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();

    let damage = "not a database ".repeat(500);
    let store = world.write(world.state_dir().join("store.db"), &damage);
    assert_has(&world.run(&["--local"]).await.failed(1), "left as it is");
    assert_eq!(std::fs::read_to_string(store).unwrap(), damage);
}
