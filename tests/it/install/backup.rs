//! `backup` and `restore`.

use std::path::Path;

use serde_json::json;

use crate::support::{
    World, assert_has,
    oauth::{CLAUDE, Client, text},
};

const ORIGIN: &str = "https://mcp.example.com";

async fn back_up(world: &World) -> String {
    text(&world.json(&["backup", "backup.tar", "--force"]).await["file"])
}

#[tokio::test]
async fn clients_still_work_on_another_machine() {
    let old = World::new();
    old.run(&["edge", "save", "--origin", ORIGIN]).await.ok();
    old.write(old.home.join("notes/a.txt"), "on the old machine");
    old.write(old.dir.join("gone/a.txt"), "");
    let config = std::fs::read_to_string(old.state_dir().join("config.toml")).unwrap();
    old.write_config(&format!(
        "{config}\n# Mine.\n[[folders]]\npath = '~/notes'\n"
    ));
    old.run(&["folders", "add", "gone"]).await.ok();
    let _running = old.start(&[]).await;
    let mut client = Client::public(&old, CLAUDE).await;
    let tokens = client.sign_in().await;
    let busy = client.mcp(&tokens);
    let file = tokio::select! {
        file = back_up(&old) => file,
        () = async { loop { busy.ok("overview", json!({})).await; } } => unreachable!(),
    };
    #[cfg(unix)]
    assert_eq!(super::mode(file.as_ref()), 0o600);
    std::fs::rename(old.dir.join("gone"), old.dir.join("away")).unwrap();

    let new = World::new();
    new.write(new.home.join("notes/a.txt"), "on the new machine");
    assert_has(
        &new.run(&["restore", &file]).await.ok(),
        "gone is not on this machine",
    );

    let _running = new.start(&[]).await;
    client.base = new.gate();
    let read = json!({"path": "a.txt"});
    assert_eq!(
        client.mcp(&tokens).ok("read_text_file", read).await,
        "on the new machine"
    );
    assert_eq!(client.refresh(&tokens).await.0, 200);
    assert_eq!(new.passphrase().await, client.passphrase);
    let mode: String = new
        .store()
        .pragma_query_value(None, "journal_mode", |row| row.get(0))
        .unwrap();
    assert_eq!(mode, "wal");
    assert_has(
        &new.run(&["restore", &file]).await.failed(1),
        "runs in the foreground",
    );
}

#[tokio::test]
async fn the_edge_and_its_secret_come_along_also_from_flags() {
    for is_saved in [true, false] {
        move_a_tunnel(is_saved).await;
    }
}

async fn move_a_tunnel(is_saved: bool) {
    let (old, new) = (World::new(), World::new());
    let secret = json!({
        "AccountTag": "0123456789abcdef0123456789abcdef",
        "TunnelSecret": "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=",
        "TunnelID": "6ff42ae2-765d-4adf-8112-31c55c1551ef",
    });
    let credentials = old.write(old.home.join("tunnel.json"), secret.to_string());
    let flags = ["--tunnel", "~/tunnel.json", "--origin", ORIGIN];
    old.write_config("# Mine.\n");
    if is_saved {
        old.run(&[&["edge", "save"], &flags[..]].concat())
            .await
            .ok();
    } else {
        old.start(&flags).await.stop().await;
    }
    let config = |world: &World| std::fs::read_to_string(world.state_dir().join("config.toml"));
    let before = config(&old).unwrap();
    let file = back_up(&old).await;
    assert_eq!(config(&old).unwrap(), before);
    std::fs::remove_file(credentials).unwrap();

    let said = new.run(&["restore", &file]).await.ok();

    assert_has(&said, "Cloudflare Tunnel, the saved edge");
    assert_has(&config(&new).unwrap(), "# Mine.");
    let saved = text(&new.json(&["config", "show"]).await["saved"]["edge"]["credentials_file"]);
    assert!(Path::new(&saved).starts_with(new.state_dir()), "{saved}");
    assert_eq!(std::fs::read_to_string(saved).unwrap(), secret.to_string());
}

#[tokio::test]
async fn a_machine_that_ran_with_local_is_not_published_by_a_restore() {
    let (old, new) = (World::new(), World::new());
    old.start_local().await.stop().await;
    new.run(&["restore", &back_up(&old).await]).await.ok();
    assert_eq!(new.json(&["status"]).await["edge"]["kind"], "local");
}

#[tokio::test]
async fn a_faulty_setting_does_not_hide_a_shared_folder_from_backup() {
    let mut world = World::new();
    world.passphrase().await;
    world.set("MCP_DATA_DIR", "shared").set("PANEL_PORT", "x");
    let error = world.run(&["backup", "shared/b.tar"]).await.failed(1);
    assert_has(&error, "clients can read");
}

#[tokio::test]
async fn restore_keeps_what_it_replaces_and_revives_no_client() {
    let mut world = World::new();
    let revoked = world.client("revoked", "observe").await;
    let file = back_up(&world).await;
    world.run(&["clients", "revoke", "revoked"]).await.ok();
    world.run(&["credentials", "rotate"]).await.ok();
    world.run(&["folders", "add", "shared"]).await.ok();
    let second = world.passphrase().await;

    let replaced = text(&world.json(&["restore", &file]).await["replaced"]);

    world.set("EDGEWARD_HOME", replaced);
    assert_eq!(world.passphrase().await, second);
    assert_eq!(
        world.json(&["folders", "list"]).await["folders"][0]["source"],
        "saved"
    );
    world.unset("EDGEWARD_HOME");
    assert_eq!(world.passphrase().await, second);
    let _instance = world.start_local().await;
    assert_eq!(revoked.status().await, 401);
}

#[tokio::test]
async fn restore_does_not_end_a_pause() {
    let world = World::new();
    let client = world.client("tester", "observe").await;
    let file = back_up(&world).await;
    world.run(&["pause"]).await.ok();

    assert_has(&world.run(&["restore", &file]).await.ok(), "are paused");

    let _instance = world.start_local().await;
    assert_has(&client.err("overview", json!({})).await, "paused");
}

#[tokio::test]
async fn restore_says_when_it_cannot_tell_who_was_revoked() {
    let world = World::new();
    world.passphrase().await;
    let file = back_up(&world).await;
    let said = world.run(&["restore", &file]).await.ok();
    assert!(!said.contains("works again"), "{said}");

    world.write(world.state_dir().join("store.db"), "no store".repeat(600));
    assert_has(&world.run(&["restore", &file]).await.ok(), "works again");
}

#[tokio::test]
async fn a_bad_file_is_refused_before_anything_changes() {
    let world = World::new();
    world.run(&["edge", "save", "--local"]).await.ok();
    let good = std::fs::read(back_up(&world).await).unwrap();
    world.run(&["credentials", "rotate"]).await.ok();
    let passphrase = world.passphrase().await;
    let entries = || world.state_dir().read_dir().unwrap().count();
    let flipped = |at: usize| {
        let mut bytes = good.clone();
        bytes[at] ^= 1;
        bytes
    };
    let setting = memchr::memmem::find(&good, b"kind = \"local\"").unwrap();
    let store = world.store();
    let format: u32 = store
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap();
    store
        .pragma_update(None, "user_version", format + 1)
        .unwrap();
    let newer = std::fs::read(back_up(&world).await).unwrap();
    store.pragma_update(None, "user_version", format).unwrap();
    let before = entries();

    for (bytes, reason) in [
        (Vec::new(), "not a file that"),
        (
            b"\x1f\x8b a compressed file".repeat(100),
            "if it is compressed",
        ),
        (good[..good.len() / 2].to_vec(), "cut short or damaged"),
        (good[..setting].to_vec(), "cut short or damaged"),
        (flipped(5_000), "cut short or damaged"),
        (flipped(setting), "cut short or damaged"),
        (newer, "newer format"),
    ] {
        world.write(world.dir.join("bad.tar"), bytes);
        let error = world.run(&["restore", "bad.tar"]).await.failed(1);
        assert_has(&error, reason);
        assert_has(&error, "nothing was changed");
        assert_eq!(entries(), before);
    }
    assert_eq!(world.passphrase().await, passphrase);
}

#[tokio::test]
async fn a_backup_goes_neither_where_clients_can_read_nor_over_another_file() {
    let world = World::new();
    assert_has(
        &world.run(&["backup", "b.tar"]).await.failed(1),
        "nothing to back up",
    );
    let _instance = world.start_local().await;
    let mine = world.write(world.dir.join("mine.txt"), "mine");
    for (arguments, reason) in [
        (["shared/b.tar", "--force"], "clients can read"),
        (["mine.txt", "--json"], "--force"),
        (
            ["~/.edgeward/store.db", "--force"],
            "part of edgeward's state",
        ),
        (["home", "--force"], "is a folder"),
        (["missing/b.tar", "--force"], "can't write"),
    ] {
        let error = world.run(&[&["backup"], &arguments[..]].concat()).await;
        assert_has(&error.failed(1), reason);
    }
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "mine");
    let said = world.run(&["backup", "~/.edgeward/backup.tar"]).await.ok();
    assert_has(&said, ".env: folders, GATEKEEPER_PORT");
}
