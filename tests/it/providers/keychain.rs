//! Providers' secrets, with a real Secret Service.

use serde_json::json;

use super::{Scripted, login::sign_in, tool, when};
use crate::support::{Keyring, Output, World, assert_has, assert_lacks, eventually, program};

const TO_KEYCHAIN: [&str; 4] = ["config", "set", "secrets.store", "keychain"];

#[tokio::test]
async fn secrets_go_there_and_back_and_a_locked_keychain_loses_nothing() {
    let (mut world, laptop) = (World::new(), World::new());
    let mut keyring = Keyring::absent(&mut world).await;
    let ((mut instance, client), _second) = (world.serve().await, laptop.start_local().await);
    let (token, url) = (
        laptop.client("desk", "operate").await.token,
        format!("{}/mcp", laptop.gate()),
    );
    let header = format!("Authorization: Bearer {token}");
    world
        .run(&[
            "providers",
            "add",
            "keyed",
            "--url",
            &url,
            "--header",
            &header,
        ])
        .await
        .ok();
    Scripted::added(&world, "plain").await;
    assert_has(
        &world.run(&TO_KEYCHAIN).await.failed(1),
        "nothing was changed",
    );
    assert!(Keyring::lies_open(&world, &token));

    keyring.unlock(&world).await;
    world.run(&TO_KEYCHAIN).await.ok();
    world
        .run(&["providers", "add", "laptop", "--url", &url])
        .await
        .ok();
    sign_in(&world, &laptop, &[]).await;
    assert!(!Keyring::lies_open(&world, &token) && !Keyring::lies_open(&world, "ewr_"));
    let search = ["search", "service", "edgeward"];
    assert_has(
        &Output::of(world.program(program("secret-tool")).args(search))
            .await
            .ok(),
        "the key to its secrets",
    );
    let backup = world.dir.join("backup.tar").display().to_string();
    world.run(&["backup", &backup]).await.ok();

    instance.stop().await;
    keyring.lock(&world).await;
    let _instance = world.start_local().await;
    assert_has(
        &when(&world, "keyed", "blocked").await["fault"].to_string(),
        "keychain is locked",
    );
    assert_has(&world.run(&["status"]).await.stdout, "keychain_unavailable");
    client.ok("plain__run", json!({})).await;
    let replace = ["providers", "secrets", "keyed", "--header", "X: other"];
    assert_has(&world.run(&replace).await.failed(1), "keychain is locked");
    assert_has(
        &world.run(&["backup", "locked.tar"]).await.failed(1),
        "keychain is locked",
    );

    keyring.unlock(&world).await;
    for name in ["keyed", "laptop"] {
        when(&world, name, "ready").await;
        client.ok(&format!("{name}__overview"), json!({})).await;
    }
    world
        .run(&["config", "set", "secrets.store", "file"])
        .await
        .ok();
    assert!(Keyring::lies_open(&world, &token));
    let sealed = "SELECT count(*) FROM providers WHERE secrets || ifnull(login, '') LIKE '%edgeward-sealed%'";
    assert_eq!(world.store().query_row(sealed, [], |row| row.get(0)), Ok(0));

    // The backup opens on a machine that has no keychain.
    let elsewhere = World::new();
    elsewhere.run(&["restore", &backup]).await.ok();
    let _restored = elsewhere.start_local().await;
    when(&elsewhere, "keyed", "ready").await;
    assert_has(
        &elsewhere.run(&["status"]).await.stdout,
        "not yet where `secrets.store` says",
    );
}

async fn add_with_secret(world: &World, name: &'static str, secret: &str) {
    let provider = Scripted::new(world, name, &[tool("run", "Runs.")]);
    let variable = format!("API_TOKEN={secret}");
    provider.add(world, &["--env", &variable]).await.ok();
}

#[tokio::test]
async fn a_move_that_was_cut_short_is_finished_by_the_next_start() {
    let mut world = World::new();
    let mut keyring = Keyring::absent(&mut world).await;
    keyring.unlock(&world).await;
    add_with_secret(&world, "p", "hush-of-p").await;
    let copy = world.state_dir().join("decisions.json");
    let before = std::fs::read(&copy).unwrap();
    world.run(&TO_KEYCHAIN).await.ok();
    // As a kill leaves it once the last row is sealed.
    let scrubbed = world.state_dir().join("keychain-scrubbed");
    std::fs::remove_file(&scrubbed).unwrap();
    world.write(copy, before);
    assert!(Keyring::lies_open(&world, "hush-of-p"));

    let _instance = world.start_local().await;
    eventually("the move", async || scrubbed.exists().then_some(())).await;
    assert!(!Keyring::lies_open(&world, "hush-of-p"));
    when(&world, "p", "ready").await;
}

#[tokio::test]
async fn a_key_that_is_gone_is_named_and_holds_up_no_other_secret() {
    let mut world = World::new();
    let mut keyring = Keyring::absent(&mut world).await;
    keyring.unlock(&world).await;
    world.run(&TO_KEYCHAIN).await.ok();
    add_with_secret(&world, "a", "hush-of-a").await;
    let clear = ["clear", "service", "edgeward"];
    Output::of(world.program(program("secret-tool")).args(clear))
        .await
        .ok();
    add_with_secret(&world, "b", "hush-of-b").await;

    let _instance = world.start_local().await;
    when(&world, "a", "blocked").await;
    let status = world.run(&["status"]).await.stdout;
    assert_has(&status, "add it again");
    assert_lacks(&status, "Nothing is lost");
    let back = world.run(&["config", "unset", "secrets.store"]).await;
    assert_has(&back.failed(1), "lacks edgeward's key");
    assert!(Keyring::lies_open(&world, "hush-of-b"));
    world.run(&["providers", "remove", "a"]).await.ok();
    assert_lacks(&world.run(&["status"]).await.stdout, "keychain");
    // The version before the keychain would refuse even an empty table.
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    assert_lacks(&config, "[secrets]");
}
