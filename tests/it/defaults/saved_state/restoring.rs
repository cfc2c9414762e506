//! Going back in time takes back nothing that the owner has decided since.

use std::fs;

use serde_json::{Value, json};

use super::{a_write, back_up, in_state, run_all};
use crate::support::{
    Mcp, User, World, assert_has, assert_lacks, for_every_user,
    oauth::{CLAUDE, Client},
};

for_every_user!(
    a_restore_keeps_the_owners_last_word,
    also_when_the_store_and_the_settings_are_damaged,
    a_return_to_the_older_store_keeps_it_too,
    a_backup_from_later_use_elsewhere_outranks_this_machine,
    a_client_that_refreshed_since_the_backup_stays_connected,
    restoring_too_old_a_backup_first_costs_no_client,
);
for_every_user!(a_killed_restore_revives_no_client);

/// With a wide set-up, and the client `tester`.
async fn generous(user: User) -> (World, Mcp) {
    let world = World::of(user);
    world.write("site/a.txt", "");
    world.write(world.dir.join("diary/a.txt"), "");
    let commands: [&[&str]; 4] = [
        &["edge", "save", "--local"],
        &["folders", "add", "shared"],
        &["folders", "add", "diary"],
        &["commands", "add", "make deploy", "--unconfined", "--yes"],
    ];
    run_all(&world, &commands).await;
    let client = world.client("tester", "operate").await;
    (world, client)
}

async fn narrow(world: &World) {
    let commands: [&[&str]; 6] = [
        &["credentials", "rotate"],
        &["clients", "profile", "tester", "observe"],
        &["clients", "folders", "tester", "shared/site"],
        &["clients", "expire", "tester", "1h"],
        &["commands", "remove", "make deploy"],
        &["folders", "remove", "diary"],
    ];
    run_all(world, &commands).await;
}

async fn decided(world: &World) -> Value {
    json!([
        world.passphrase().await,
        world.json(&["clients", "list"]).await,
        world.json(&["config", "show"]).await["saved"],
    ])
}

/// Narrows everything, has `go_back` undo that, and sees that it has not.
async fn assert_it_holds(world: &World, client: &Mcp, go_back: impl Future<Output = ()>) {
    narrow(world).await;
    let before = decided(world).await;
    go_back.await;
    assert_eq!(decided(world).await, before);
    let _instance = world.start(&[]).await;
    assert_has(&client.err("write_file", a_write()).await, "observe");
}

async fn a_restore_keeps_the_owners_last_word(user: User) {
    let (world, client) = generous(user).await;
    back_up(&world).await;
    assert_it_holds(&world, &client, async {
        let said = world.run(&["restore", "backup.tar"]).await.ok();
        assert_has(&said, "stay as you last set them");
        assert_has(&said, "config.from-backup.toml");
        assert_lacks(&world.run(&["audit"]).await.ok(), "rotate");
    })
    .await;
}

async fn also_when_the_store_and_the_settings_are_damaged(user: User) {
    let (world, client) = generous(user).await;
    back_up(&world).await;
    assert_it_holds(&world, &client, async {
        world.write(in_state(&world, "store.db"), "no store".repeat(600));
        world.write_config("");
        world.run(&["restore", "backup.tar"]).await.ok();
    })
    .await;
}

/// The steps of `update` and of `rollback --with-store`.
async fn a_return_to_the_older_store_keeps_it_too(user: User) {
    let (world, client) = generous(user).await;
    world.run(&["step", "save-store"]).await.ok();
    assert_it_holds(&world, &client, async {
        world.run(&["step", "carry-over"]).await.ok();
        // As for a version that can learn nothing from the newer store.
        fs::remove_file(in_state(&world, "decisions.json")).unwrap();
        world.write(in_state(&world, "store.db"), "a later format".repeat(600));
        world.run(&["step", "return-store"]).await.ok();
    })
    .await;
}

async fn a_backup_from_later_use_elsewhere_outranks_this_machine(user: User) {
    let (old, client) = generous(user).await;
    back_up(&old).await;
    let new = World::of(user);
    let backup = old.dir.join("backup.tar");
    let backup = backup.to_str().unwrap();
    new.run(&["restore", backup]).await.ok();
    let commands: [&[&str]; 4] = [
        &["credentials", "rotate"],
        &["clients", "profile", "tester", "observe"],
        &["commands", "remove", "make deploy"],
        &["backup", backup, "--force"],
    ];
    run_all(&new, &commands).await;

    old.run(&["restore", backup]).await.ok();

    assert_eq!(decided(&old).await, decided(&new).await);
    let _instance = old.start(&[]).await;
    assert_has(&client.err("write_file", a_write()).await, "observe");
}

async fn a_client_that_refreshed_since_the_backup_stays_connected(user: User) {
    let world = World::of(user);
    let mut instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let first = client.sign_in().await;
    back_up(&world).await;
    let (_, second) = client.refresh(&first).await;
    instance.stop().await;

    world.run(&["restore", "backup.tar"]).await.ok();

    let _instance = world.start_local().await;
    client.mcp(&second).ok("overview", json!({})).await;
    assert_eq!(client.refresh(&second).await.0, 200);

    // Another machine can't know of the refresh, and says so.
    let backup = world.dir.join("backup.tar");
    let said = World::of(user)
        .run(&["restore", backup.to_str().unwrap()])
        .await
        .ok();
    assert_has(&said, "may ask you to connect it again");
}

async fn restoring_too_old_a_backup_first_costs_no_client(user: User) {
    let world = World::of(user);
    world.passphrase().await;
    back_up(&world).await;
    let later = world.client("later", "observe").await;
    world.run(&["backup", "later.tar"]).await.ok();
    for (backup, status) in [("backup.tar", 401), ("later.tar", 200)] {
        world.run(&["restore", backup]).await.ok();
        let mut instance = world.start_local().await;
        assert_eq!(later.status().await, status);
        instance.stop().await;
    }
}

async fn a_killed_restore_revives_no_client(user: User) {
    let world = World::of(user);
    world.run(&["edge", "save", "--local"]).await.ok();
    let revoked = world.client("revoked", "observe").await;
    let mut instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    back_up(&world).await;
    world.run(&["clients", "revoke", "revoked"]).await.ok();
    // Of this one, only the store's log knows.
    let refresh = tokens["refresh_token"].as_str().unwrap();
    client.post("/revoke", &[("token", refresh)]).await;
    instance.kill().await;

    let strace = crate::support::program("strace");
    let killed_at_rename = [
        strace.to_str().unwrap(),
        "--trace=/^rename",
        "--inject=/^rename:error=EIO:signal=KILL",
    ];
    let mut restore = world.command_under(&killed_at_rename, &["restore", "backup.tar"]);
    let killed = crate::support::Output::of(&mut restore).await;
    assert_has(&killed.stderr, ".edgeward/store.db");
    assert_has(&killed.stderr, "killed by SIGKILL");
    assert!(!in_state(&world, "store.db-wal").exists());
    world.run(&["restore", "backup.tar"]).await.ok();

    let _instance = world.start_local().await;
    assert_eq!(revoked.status().await, 401);
    assert_eq!(client.mcp(&tokens).status().await, 401);
}
