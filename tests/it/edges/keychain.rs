//! A tunnel's secret, with a real Secret Service.

use super::{standins::*, *};
use crate::support::{Keyring, assert_has};

#[tokio::test]
async fn a_locked_keychain_blocks_the_edge_until_it_opens() {
    let (mut world, _standins) = machine_with::<Cloudflared>();
    let mut keyring = Keyring::absent(&mut world).await;
    keyring.unlock(&world).await;
    let token = tunnel_token();
    // As the panel keeps one.
    let kept = world.write(world.state_dir().join("uploads/tunnel_token-abc"), &token);
    let save = [
        "edge",
        "save",
        "--tunnel-token",
        kept.to_str().unwrap(),
        "--origin",
        HOST,
    ];
    world.run(&save).await.ok();
    world
        .run(&["config", "set", "secrets.store", "keychain"])
        .await
        .ok();
    assert!(!Keyring::lies_open(&world, &token));
    world.run(&["backup", "backup.tar"]).await.ok();
    let backup = std::fs::read(world.dir.join("backup.tar")).unwrap();
    assert_eq!(String::from_utf8_lossy(&backup).matches(&token).count(), 2);

    keyring.lock(&world).await;
    let _instance = world.start(&[]).await;
    assert_has(
        &finding(&world, "keychain_unavailable", "blocked").await,
        "Nothing is lost",
    );
    keyring.unlock(&world).await;
    up(&world).await;
    assert!(!Keyring::lies_open(&world, &token));

    world.run(&["config", "unset", "secrets.store"]).await.ok();
    assert_eq!(std::fs::read_to_string(kept).unwrap(), token);
}
