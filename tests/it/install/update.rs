//! `update` and `rollback`.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    machine::{Machine, VERSION},
    releases::{Releases, new_key, newer_version},
};
use crate::support::{Output, assert_has};

/// A version 9.9.9 that passes the trial run, and does `otherwise` when it is run in any other way.
fn script(reads_format: u32, otherwise: &str) -> String {
    let real = env!("CARGO_BIN_EXE_edgeward");
    format!(
        r#"#!/bin/sh
claim() {{ '{real}' "$@" | /bin/sed 's/"{VERSION}"/"9.9.9"/; s/"reads_format": [0-9]*/"reads_format": {reads_format}/'; }}
case $1 in step | --json) claim "$@" ;; *) {otherwise} ;; esac
"#
    )
}

fn store_format(machine: &Machine) -> u32 {
    let store = machine.world.store();
    store
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap()
}

fn both(version: &str) -> (String, serde_json::Value) {
    (version.to_owned(), json!(version))
}

#[tokio::test]
async fn update_and_rollback_keep_clients_connected() {
    let mut machine = Machine::with_service().await;
    let releases = Releases::start(&mut machine.world).await;
    let client = machine.world.client("tester", "observe").await;
    assert_has(
        &machine.run(&["rollback"]).await.failed(1),
        "no version to go back to",
    );
    releases.publish_newer_build(&machine.world).await;

    let check = releases
        .update(&machine, &["--check", "--json"])
        .await
        .json();
    assert_eq!(
        check,
        json!({"current": VERSION, "latest": newer_version(), "available": true})
    );
    assert_eq!(machine.versions().await, both(VERSION));

    releases.update(&machine, &[]).await.ok();
    assert_eq!(machine.versions().await, both(&newer_version()));
    assert_eq!(client.status().await, 200);
    assert_has(&releases.update(&machine, &[]).await.ok(), "is up to date");

    // An update that fails does not cost the way back.
    releases
        .publish(&machine.world, "9.9.9", script(99, "exit 1"))
        .await;
    releases.update(&machine, &[]).await.failed(1);
    machine.run(&["rollback"]).await.ok();
    assert_eq!(machine.versions().await, both(VERSION));
    assert_eq!(client.status().await, 200);
}

#[tokio::test]
async fn a_bad_download_changes_nothing() {
    let mut machine = Machine::new().await;
    let mut releases = Releases::start(&mut machine.world).await;
    let world = &machine.world;
    let good = script(99, "exit 1");
    let refused = async |releases: &Releases, reason: &str| {
        assert_has(&releases.update(&machine, &[]).await.failed(1), reason);
        assert_eq!(machine.versions().await.0, VERSION);
        assert_eq!(
            machine.binary.parent().unwrap().read_dir().unwrap().count(),
            1
        );
    };
    releases.publish(world, "9.9.9", &good).await;
    for (served, reason) in [
        (good[..20].to_owned(), "cut short, at 20 of"),
        (good.replace("exit 1", "exit 2"), "SHA-256 differs"),
        (format!("{good}more"), "is longer than"),
    ] {
        world.write(releases.binary(), served);
        refused(&releases, reason).await;
    }

    std::fs::remove_file(releases.binary()).unwrap();
    refused(&releases, "502").await;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", releases.fallback_port));
    let listener = listener.await.unwrap();
    let hang_up_half_way = async {
        let (mut connection, _) = listener.accept().await.unwrap();
        assert_ne!(connection.read(&mut [0; 4096]).await.unwrap(), 0);
        let half = format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n#!",
            good.len()
        );
        connection.write_all(half.as_bytes()).await.unwrap();
    };
    tokio::join!(
        hang_up_half_way,
        refused(&releases, "was cut short; try again")
    );

    releases.publish(world, "9.9.9", "#!/bin/sh\nexit 3").await;
    refused(&releases, "does not run on this machine").await;
    releases.publish(world, "9.9.10", &good).await;
    refused(&releases, "the manifest says 9.9.10").await;

    let manifest = releases.folder.join("release.json");
    let signed = std::fs::read_to_string(&manifest).unwrap();
    world.write(&manifest, signed.replace("9.9.10", "9.9.9"));
    refused(&releases, "does not carry the release key's signature").await;
    releases.publish(world, "9.9.9", &good).await;
    releases.key = new_key(world, "stranger").await;
    refused(&releases, "does not carry the release key's signature").await;
    assert_eq!(
        world
            .state_dir()
            .join("versions")
            .read_dir()
            .unwrap()
            .count(),
        1
    );
}

#[tokio::test]
async fn an_older_release_an_untrusted_server_and_plain_http_are_not_used() {
    let mut machine = Machine::new().await;
    let mut releases = Releases::start(&mut machine.world).await;
    releases.publish(&machine.world, "0.0.1", "old").await;
    assert_has(&releases.update(&machine, &[]).await.ok(), "is up to date");
    machine.world.unset("SSL_CERT_FILE");
    assert_has(
        &releases.update(&machine, &[]).await.failed(1),
        "certificate",
    );
    releases.manifest = releases.manifest.replace("https", "http");
    assert_has(&releases.update(&machine, &[]).await.failed(2), "https://");
}

#[tokio::test]
async fn a_version_that_migrates_the_store_and_dies_is_undone() {
    let mut machine = Machine::with_service().await;
    let releases = Releases::start(&mut machine.world).await;
    let client = machine.world.client("tester", "observe").await;
    let format = store_format(&machine);
    let migrate = r#"/usr/bin/python3 -c 'import sqlite3; sqlite3.connect("store.db").execute("PRAGMA user_version = 99")'"#;
    let dying = script(99, &format!("{migrate}; echo out of luck; exit 1"));
    releases.publish(&machine.world, "9.9.9", dying).await;

    let error = releases.update(&machine, &[]).await.failed(1);

    for part in [
        "out of luck",
        "Went back to",
        "The newer one is kept in",
        "runs again: ready",
    ] {
        assert_has(&error, part);
    }
    assert_eq!(machine.versions().await, both(VERSION));
    assert_eq!(
        (store_format(&machine), client.status().await),
        (format, 200)
    );
}

#[tokio::test]
async fn a_version_that_runs_and_cannot_be_reached_is_undone() {
    let mut machine = Machine::with_service().await;
    let releases = Releases::start(&mut machine.world).await;
    let real = env!("CARGO_BIN_EXE_edgeward");
    let unreachable = script(
        99,
        &format!("exec '{real}' --origin https://mcp.example.com"),
    );
    releases.publish(&machine.world, "9.9.9", unreachable).await;
    let is_undone = async || {
        let error = releases.update(&machine, &["--wait", "1"]).await.failed(1);
        assert_has(&error, "an edge was healthy");
        assert_eq!(machine.versions().await, both(VERSION));
    };
    is_undone().await;
    machine.run(&["service", "status"]).await.ok();
    // Also beside an edge that was down already: there is no Tailscale here.
    machine.run(&["edge", "add", "--funnel"]).await.ok();
    is_undone().await;
}

#[tokio::test]
async fn rollback_past_a_migration_asks_first_and_revives_no_client() {
    let mut machine = Machine::with_service().await;
    let releases = Releases::start(&mut machine.world).await;
    let world = &machine.world;
    let (kept, revoked) = (
        world.client("kept", "observe").await,
        world.client("revoked", "observe").await,
    );
    releases.publish_newer_build(world).await;
    releases.update(&machine, &[]).await.ok();
    // As if that version had a newer format.
    machine.run(&["step", "save-store"]).await.ok();
    machine.run(&["clients", "revoke", "revoked"]).await.ok();
    machine.run(&["credentials", "rotate"]).await.ok();
    let passphrase = world.passphrase().await;
    world
        .store()
        .pragma_update(None, "user_version", 99)
        .unwrap();

    assert_has(&machine.run(&["rollback"]).await.failed(1), "--with-store");
    assert_eq!(machine.versions().await, both(&newer_version()));
    machine.run(&["rollback", "--with-store"]).await.ok();
    assert_eq!(machine.versions().await, both(VERSION));
    assert_eq!((kept.status().await, revoked.status().await), (200, 401));
    assert_eq!(machine.world.passphrase().await, passphrase);
}

#[tokio::test]
async fn with_no_service_the_binary_is_swapped_and_nothing_is_started() {
    let mut machine = Machine::new().await;
    let releases = Releases::start(&mut machine.world).await;
    let _foreground = machine.world.start_local().await;
    releases.publish_newer_build(&machine.world).await;
    let shown = Output::of(&mut machine.on_a_terminal(&releases.arguments()))
        .await
        .ok();
    assert_has(&shown, "MiB of ");
    assert_has(&shown, "Restart it");
    assert_eq!(machine.versions().await, (newer_version(), json!(VERSION)));
}

#[tokio::test]
async fn a_build_with_no_channel_says_how_it_was_installed() {
    let machine = Machine::new().await;
    assert_has(
        &machine.run(&["update"]).await.failed(1),
        "Replace it the same way",
    );
    let record = machine
        .binary
        .ancestors()
        .nth(2)
        .unwrap()
        .join(".crates2.json");
    for (source, advice) in [
        (
            "git+https://git.example.com/e?tag=v1#abc",
            "--git https://git.example.com/e edgeward",
        ),
        ("path+file:///my%20src/edgeward", "from /my src/edgeward."),
        (
            "registry+https://example.com/index",
            "`cargo install --locked edgeward`",
        ),
    ] {
        let installs = json!({"installs": {"other 1.0.0 (git+x)": {}, format!("edgeward 0.1.0 ({source})"): {}}});
        machine.world.write(&record, installs.to_string());
        assert_has(&machine.run(&["update", "--check"]).await.failed(1), advice);
    }
}

#[tokio::test]
async fn ctrl_c_does_not_reach_the_steps_of_an_update() {
    let mut machine = Machine::with_service().await;
    let releases = Releases::start(&mut machine.world).await;
    // A terminal signals only processes of its own session. Field 6 is the session's leader.
    let seen = machine.world.dir.join("sessions");
    let note = format!(
        "#!/bin/sh\n[ $1 = --no-open ] || /usr/bin/cut -d' ' -f1,6 /proc/$$/stat >>'{}'",
        seen.display()
    );
    let version = script(store_format(&machine), "exit 1").replace("#!/bin/sh", &note);
    releases.publish(&machine.world, "9.9.9", version).await;
    releases.update(&machine, &[]).await.failed(1);
    let seen = std::fs::read_to_string(seen).unwrap();
    let leads_a_session = |line: &str| {
        line.split_once(' ')
            .is_some_and(|(id, leader)| id == leader)
    };
    assert!(
        !seen.is_empty() && seen.lines().all(leads_a_session),
        "{seen}"
    );
}
