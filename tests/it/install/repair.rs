//! `repair`, and stores that can't be used.

use std::time::{Duration, SystemTime};

use crate::support::{World, assert_has};

#[tokio::test]
async fn it_removes_what_is_stale_and_keeps_secrets_and_policy() {
    let world = World::new();
    world
        .run(&["folders", "add", "shared", "--read-only"])
        .await
        .ok();
    let passphrase = world.passphrase().await;
    let state = world.state_dir();
    let config = std::fs::read(state.join("config.toml")).unwrap();
    let mut instance = world.start_local().await;
    assert_has(&world.run(&["repair"]).await.ok(), "Nothing needs fixing");
    instance.kill().await;
    let [stale, fresh] =
        ["edge/.tmpAb12Cd", ".tmpEf34Gh"].map(|name| world.write(state.join(name), ""));
    let file = std::fs::File::options().write(true).open(&stale).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(7200))
        .unwrap();
    drop(file);

    let said = world.run(&["repair"]).await.ok();

    assert_has(&said, "instance.json, left by an instance that was killed");
    assert_has(&said, ".tmpAb12Cd, a temporary file");
    assert!(!stale.exists() && fresh.exists());
    assert_eq!(
        world.json(&["repair"]).await["mended"],
        serde_json::json!([])
    );
    assert_eq!(world.passphrase().await, passphrase);
    assert_eq!(std::fs::read(state.join("config.toml")).unwrap(), config);
}

#[cfg(unix)]
#[tokio::test]
async fn it_repairs_modes_and_follows_no_link() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let world = World::new();
    world.passphrase().await;
    let state = world.state_dir();
    let (key, outside) = (
        world.write(state.join("edge/key.pem"), ""),
        world.write("a.txt", ""),
    );
    symlink(&outside, state.join("edge/link")).unwrap();
    let paths = [state.clone(), state.join("store.db"), key, outside];
    for (path, mode) in paths.iter().zip([0o755, 0o644, 0o066, 0o644]) {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    }
    assert_has(
        &world.run(&["repair"]).await.ok(),
        "store.db yours alone; its mode was 644",
    );
    assert_eq!(
        paths.map(|path| super::mode(&path)),
        [0o700, 0o600, 0o600, 0o644]
    );
}

#[tokio::test]
async fn another_programs_folder_is_left_alone() {
    let mut world = World::new();
    let theirs = world.dir.join("theirs");
    world.write(theirs.join("store.db"), "another program's");
    let draft = world.write(theirs.join(".tmp-draft"), "hours of work");
    let file = std::fs::File::options().write(true).open(&draft).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(7200))
        .unwrap();
    drop(file);
    world.set("EDGEWARD_HOME", &theirs);

    let error = world.run(&["repair"]).await.failed(1);

    assert_has(&error, "not a state folder");
    assert!(draft.exists());
}

#[tokio::test]
async fn malformed_settings_are_named_and_left() {
    let world = World::new();
    world.passphrase().await;
    world.write_config("[[folders]]\npath = '~'\nreadonly = true\n");
    let repair = world.run(&["repair"]).await;
    assert_has(&repair.stdout, "config.toml:3");
    repair.failed(1);
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    assert_has(&config, "readonly = true");
}

#[tokio::test]
async fn a_damaged_or_newer_store_is_reported_and_kept() {
    let world = World::new();
    let passphrase = world.passphrase().await;
    world.run(&["backup", "backup.tar"]).await.ok();
    let file = world.state_dir().join("store.db");
    world
        .store()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let newer = std::fs::read(&file).unwrap();
    world.run(&["restore", "backup.tar"]).await.ok();
    let good = std::fs::read(&file).unwrap();
    let mut torn = good.clone();
    torn[4096..].fill(0xAA);

    for (bytes, code) in [
        (newer, "store_too_new"),
        (
            b"not a store at all, only some text".repeat(200),
            "store_damaged",
        ),
        (good[..5000].to_vec(), "store_damaged"),
        (torn, "store_damaged"),
        (Vec::new(), "store_damaged"),
    ] {
        world.write(&file, &bytes);
        let error = world.run(&["--local"]).await.failed(1);
        assert_has(
            &error,
            if code == "store_too_new" {
                "from a newer edgeward"
            } else {
                "store"
            },
        );
        assert_eq!(world.json(&["repair"]).await["findings"][0]["code"], code);
        assert!(
            std::fs::read(&file).unwrap() == bytes,
            "{code}: it was changed"
        );

        let replaced =
            crate::support::oauth::text(&world.json(&["restore", "backup.tar"]).await["replaced"]);
        assert!(std::fs::read(std::path::Path::new(&replaced).join("store.db")).unwrap() == bytes);
        assert_eq!(world.passphrase().await, passphrase);
    }
}
