//! Providers' secrets, with a real Secret Service.

use serde_json::json;

use super::{Scripted, login::sign_in, when};
use crate::support::{Keyring, Output, World, assert_has, program};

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
