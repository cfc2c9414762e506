//! Files of the state folder that are emptied, deleted or garbled, and commands that are cut short.

use std::{fs, os::unix::fs::FileExt};

use rustix::process::Signal;
use serde_json::json;

use super::{a_write, in_state, run_all};
use crate::support::{Process, User, World, assert_has, assert_lacks, eventually, for_every_user};

for_every_user!(
    lost_settings_stop_the_start_and_the_last_good_are_offered,
    the_last_rule_can_still_be_deleted_by_hand,
    the_brake_holds_without_the_lock_file_or_the_card,
    a_damaged_audit_page_costs_only_its_rows,
    an_interrupted_backup_leaves_nothing,
    commands_give_up_on_a_suspended_instance,
);
for_every_user!(
    a_damaged_funnel_ledger_is_a_finding,
    the_funnel_ledger_is_on_disk_before_the_change
);

async fn lost_settings_stop_the_start_and_the_last_good_are_offered(user: User) {
    let world = World::of(user);
    run_all(
        &world,
        &[
            &["edge", "save", "--local"],
            &["folders", "add", "shared", "--read-only"],
        ],
    )
    .await;
    let file = in_state(&world, "config.toml");
    let good = fs::read_to_string(&file).unwrap();
    let up_to = |part| Some(&good[..good.find(part).unwrap()]);
    for left in [
        Some(""),
        up_to("[edge]"),
        up_to("[[folders]]"),
        up_to("read_only"),
        up_to("rue"),
        None,
    ] {
        match left {
            Some(text) => world.write_config(text),
            None => fs::remove_file(&file).unwrap(),
        }
        let refusal = world.run(&["--root", "shared"]).await.failed(2);
        assert_has(&refusal, "config.last-good.toml");
        // Or the edit would make the loss the last good file.
        assert_ne!(world.run(&["edge", "off"]).await.code, Some(0));
    }

    fs::copy(in_state(&world, "config.last-good.toml"), &file).unwrap();
    let _instance = world.start(&["--root", "shared"]).await;
    let status = world.json(&["status"]).await;
    assert_eq!(status["edge"]["kind"], "local");
    assert_eq!(status["folders"][0]["read_only"], true);
}

async fn the_last_rule_can_still_be_deleted_by_hand(user: User) {
    let world = World::of(user);
    let edge = "[edge]\nkind = 'local'\n";
    world.write_config(&format!("{edge}[[commands.allow]]\nprefix = 'make test'\n"));
    world.start(&[]).await.stop().await;
    world.write_config(edge);
    assert_lacks(&world.run(&["commands", "list"]).await.ok(), "make test");

    world.write_config("");
    assert_has(
        &world.run(&["config", "check"]).await.failed(2),
        "if you meant it",
    );
    fs::remove_file(in_state(&world, "config.last-good.toml")).unwrap();
    world.run(&["config", "check"]).await.ok();
}

async fn the_brake_holds_without_the_lock_file_or_the_card(user: User) {
    let mut world = World::of(user);
    let (_instance, mcp) = world.serve().await;
    mcp.ok("write_file", a_write()).await;
    let remove = |name| fs::remove_file(in_state(&world, name)).unwrap();

    remove("instance.lock");
    world.run(&["pause"]).await.ok();
    assert_has(&mcp.err("write_file", a_write()).await, "paused");

    remove("instance.lock");
    remove("instance.json");
    world.run(&["clients", "revoke", "tester"]).await.ok();
    assert_eq!(mcp.status().await, 401);

    remove("instance.lock");
    world.set("GATEKEEPER_PORT", "0").set("PANEL_PORT", "0");
    assert_has(&world.run(&["--local"]).await.failed(1), "already running");
}

/// Garbles the page that holds the audit row with this number, of 2,000 new ones.
fn damage_audit(world: &World, row: u32) {
    let store = world.store();
    let fill = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
        INSERT INTO audit SELECT NULL, 0, 'call', 'x', NULL, 'local', 'filler', 'row ' || i || '.', 'ok', 0, 0, NULL FROM n";
    store
        .execute("DELETE FROM audit WHERE action = 'filler'", [])
        .unwrap();
    store.execute(fill, []).unwrap();
    store
        .execute_batch("PRAGMA secure_delete = ON; VACUUM")
        .unwrap();
    drop(store);
    let file = in_state(world, "store.db");
    let bytes = fs::read(&file).unwrap();
    let at = memchr::memmem::rfind(&bytes, format!("row {row}.").as_bytes()).unwrap();
    let file = fs::File::options().write(true).open(file).unwrap();
    file.write_all_at(&[0xAA; 4096], at as u64 / 4096 * 4096)
        .unwrap();
}

async fn a_damaged_audit_page_costs_only_its_rows(user: User) {
    let world = World::of(user);
    let mcp = world.client("tester", "operate").await;
    let assert_repaired = async || {
        assert_has(&world.run(&["repair"]).await.ok(), "Nothing needs fixing");
        let count = "SELECT count(*) FROM audit WHERE action = 'filler'";
        let kept: u32 = world
            .store()
            .query_row(count, [], |row| row.get(0))
            .unwrap();
        assert!((1850..2000).contains(&kept), "{kept}");
    };

    damage_audit(&world, 1000);
    assert_has(
        &world.run(&["backup", "b.tar"]).await.ok(),
        "audit was damaged",
    );
    assert_repaired().await;

    damage_audit(&world, 2000);
    let mut instance = world.start_local().await;
    mcp.ok("write_file", a_write()).await;
    let status = world.run(&["status"]).await.ok();
    assert_has(&status, "audit was damaged");
    assert_lacks(&status, "some space");
    assert_has(&world.run(&["audit"]).await.ok(), "audit.repair");
    instance.stop().await;
    assert_repaired().await;
}

async fn an_interrupted_backup_leaves_nothing(user: User) {
    let world = World::of(user);
    world.passphrase().await;
    let large = world.write(in_state(&world, "tasks/large.log"), "");
    let large = fs::File::options().write(true).open(large).unwrap();
    large.set_len(8 << 30).unwrap();

    let mut backup = Process::spawn(&mut world.command(&["backup", "bin/b.tar"]));
    eventually("a partial file", async || {
        world.bin.read_dir().unwrap().next()
    })
    .await
    .unwrap();
    backup.signal(Signal::INT);

    assert_eq!(backup.exited().await.code(), Some(1));
    assert_has(&backup.stderr(), "interrupted");
    assert_eq!(world.bin.read_dir().unwrap().count(), 0);
    let names = world.state_dir().read_dir().unwrap().flatten();
    let names: Vec<_> = names.map(|entry| entry.file_name()).collect();
    assert_lacks(&format!("{names:?}"), ".tmp");
}

async fn commands_give_up_on_a_suspended_instance(user: User) {
    let world = World::of(user);
    let (instance, mcp) = world.serve().await;
    instance.signal(Signal::STOP);
    let (status, pause) = tokio::join!(world.run(&["status"]), world.run(&["pause"]));
    assert_has(&status.failed(1), &format!("kill -CONT {}", instance.pid));
    assert_has(&pause.failed(1), "not confirmed");

    instance.signal(Signal::CONT);
    world.run(&["pause"]).await.ok();
    assert_has(&mcp.err("overview", json!({})).await, "paused");
}

fn with_tailscale(user: User) -> World {
    use crate::edges::standins::{Standins, Tailscale};
    let world = World::of(user);
    Standins::new(&world).install::<Tailscale>();
    world
}

async fn a_damaged_funnel_ledger_is_a_finding(user: User) {
    let world = with_tailscale(user);
    let findings_once_up = async || {
        let mut instance = world.start(&[]).await;
        let status = world
            .status_when("Funnel", |status| status["edge"]["phase"] == "up")
            .await;
        instance.stop().await;
        status["findings"].to_string()
    };
    assert_lacks(&findings_once_up().await, "funnel_ledger_damaged");

    world.write(in_state(&world, "edge/funnel.json"), "{\"box.tail0");
    assert_has(&findings_once_up().await, "funnel_ledger_damaged");
    // It outlasts the writing of a new ledger.
    assert_has(&findings_once_up().await, "funnel.damaged");

    fs::remove_file(in_state(&world, "edge/funnel.damaged")).unwrap();
    assert_lacks(&findings_once_up().await, "funnel_ledger_damaged");
}

async fn the_funnel_ledger_is_on_disk_before_the_change(user: User) {
    let world = with_tailscale(user);
    let strace = crate::support::program("strace");
    let traced = [
        strace.to_str().unwrap(),
        "-Dfy",
        "-o",
        "trace",
        "-e",
        "trace=/^rename,fsync,execve",
    ];
    let _instance = world
        .start_with(&mut world.command_under(&traced, &[]))
        .await;
    let before_change = eventually("the change", async || {
        let trace = fs::read_to_string(world.dir.join("trace")).ok()?;
        Some(trace.split_once("\"--bg\"")?.0.to_owned())
    })
    .await;
    let (_, after_rename) = before_change.rsplit_once("edge/funnel.json").unwrap();
    assert_has(after_rename, ".edgeward/edge>");
}
