use std::{fs, os::unix::fs::symlink, sync::Arc};

use serde_json::json;

use super::{edit, tree, write};
use crate::support::{Mcp, World, assert_has, assert_lacks};

const KEY: &str = "-----BEGIN EC PRIVATE KEY-----\nSECRET\n-----END EC PRIVATE KEY-----\n";

async fn assert_unreadable(mcp: &Mcp, path: &str, why: &str) {
    for tool in ["read_text_file", "read_image", "get_file_info"] {
        assert_has(&mcp.err(tool, json!({"path": path})).await, why);
    }
    assert_has(
        &mcp.err("search_content", json!({"query": ".", "path": path}))
            .await,
        why,
    );
    assert_unwritable(mcp, path, why).await;
}

async fn assert_unwritable(mcp: &Mcp, path: &str, why: &str) {
    assert_has(&mcp.err("edit_file", edit(path, "SECRET", "x")).await, why);
    for mode in ["overwrite", "append"] {
        assert_has(&mcp.err("write_file", write(path, "x", mode)).await, why);
    }
}

async fn assert_immovable(mcp: &Mcp, path: &str, why: &str) {
    assert_has(&mcp.err("delete_path", json!({"path": path})).await, why);
    assert_has(
        &mcp.err(
            "move_file",
            json!({"source": path, "destination": "elsewhere"}),
        )
        .await,
        why,
    );
}

async fn assert_searches_find_nothing(mcp: &Mcp, name: &str) {
    let found = mcp
        .ok(
            "search_content",
            json!({"query": "SECRET", "includeIgnored": true}),
        )
        .await;
    assert!(found.starts_with("No line matches"), "{found}");
    assert_lacks(
        &mcp.ok("find_path", json!({"query": "*", "includeIgnored": true}))
            .await,
        name,
    );
    assert_lacks(&mcp.ok("list_directory", json!({"depth": 9})).await, name);
}

#[tokio::test]
async fn nothing_outside_the_shared_folders_is_reached() {
    let world = World::new();
    let outside = world.dir.join("shared-too");
    let file = world.write(outside.join("hidden"), "SECRET");
    world.write("inside", "");
    let link = |to: &str, name| symlink(to, world.shared.join(name)).unwrap();
    link("../shared-too", "away");
    link("../shared-too/new", "dangling");
    link("circle", "circle");
    let (_instance, mcp) = world.serve().await;
    let before = tree(&outside);
    for path in [
        "../shared-too/hidden",
        file.to_str().unwrap(),
        "away/hidden",
        "none/../away/hidden",
        "away/../shared-too/none",
        "dangling",
        "~/x",
        "away/hidden/x",
    ] {
        assert_unreadable(&mcp, path, "outside the shared folders").await;
    }
    assert_immovable(&mcp, "away/hidden", "outside").await;
    for (tool, arguments) in [
        ("list_directory", json!({"path": "away"})),
        ("find_path", json!({"query": "*", "path": ".."})),
        ("create_directory", json!({"path": "away/new"})),
        (
            "move_file",
            json!({"source": "inside", "destination": "away/new"}),
        ),
    ] {
        assert_has(&mcp.err(tool, arguments).await, "outside");
    }
    assert_unreadable(&mcp, "circle", "form a loop").await;
    assert_searches_find_nothing(&mcp, "hidden").await;
    mcp.ok("delete_path", json!({"path": "away"})).await;
    assert_eq!(tree(&outside), before);
}

#[tokio::test]
async fn secrets_are_neither_read_nor_written_under_any_name() {
    let world = World::new();
    let named = [
        ".env",
        "app/.ENV.production",
        "app/.env.",
        "x/.ssh/hidden",
        "x/.\u{17f}sh/hidden",
        "d/.docker/config.json",
        "k/id_rsa",
        "k/tls.key",
        "h/.bash_history",
    ];
    for name in named {
        world.write(name, "SECRET");
    }
    world.write("certs/server.pem", KEY);
    world.write(
        "certs/account.json",
        json!({"private_key": KEY}).to_string(),
    );
    let at = |name| world.shared.join(name);
    symlink(".env", at("alias")).unwrap();
    fs::create_dir_all(at("twins/deep")).unwrap();
    for twin in ["app/twin", "twins/deep/twin"] {
        fs::hard_link(at(".env"), at(twin)).unwrap();
    }
    fs::hard_link(
        world.write(world.home.join(".aws/credentials"), "SECRET"),
        at("aws-twin"),
    )
    .unwrap();
    world.write("dotfiles/gnupg/hidden", "SECRET");
    symlink(at("dotfiles/gnupg"), world.home.join(".gnupg")).unwrap();
    symlink(
        world.write("dotfiles/hidden-config", "SECRET"),
        world.home.join(".aws/config"),
    )
    .unwrap();
    let open = [
        ".env.example",
        "app/.env.local.sample",
        "k/id_rsa.pub",
        "certs/ca.pem",
        "environment.ts",
        "docs/keys.md",
    ];
    for name in open {
        world.write(name, "Such a file holds -----BEGIN PRIVATE KEY-----");
    }
    let (_instance, mcp) = world.serve().await;
    let before = tree(&world.shared);

    let unnamed = [
        "certs/server.pem",
        "certs/account.json",
        "alias",
        "app/twin",
        "aws-twin",
        "dotfiles/gnupg/hidden",
        "dotfiles/hidden-config",
        "new/.netrc",
    ];
    for path in named.iter().chain(&unnamed) {
        assert_unreadable(&mcp, path, "is protected").await;
    }
    for path in [
        ".env",
        "app",
        "x",
        "d/.docker",
        "certs",
        "certs/server.pem",
        "dotfiles",
        "app/twin",
        "aws-twin",
        "twins",
    ] {
        assert_immovable(&mcp, path, "protected").await;
    }
    assert_searches_find_nothing(&mcp, "hidden").await;
    assert_eq!(tree(&world.shared), before);
    for path in open {
        mcp.ok("edit_file", edit(path, "Such", "No such")).await;
    }
}

#[tokio::test]
async fn with_the_home_folder_shared_what_the_machine_runs_is_only_read() {
    let mut world = World::new();
    world.shared = world.home.clone();
    let path = std::env::join_paths([world.home.join("tools/bin"), ".".into(), "".into()]).unwrap();
    world.set("PATH", path);
    let readable = [
        "p/.git/config",
        "p/.GIT/hooks/x",
        "bare.git/hooks/x",
        ".gitconfig",
        ".zshrc",
        "tools/bin/ls",
        "dotfiles/bashrc",
    ];
    for name in readable {
        world.write(name, "text");
    }
    symlink("dotfiles/bashrc", world.home.join(".bashrc")).unwrap();
    world.write("staged/autostart/run.desktop", "");
    world.write("staged/.config/note", "");
    symlink("staged", world.home.join("shortcut")).unwrap();
    let settings = world.write("own/settings", "# SECRET\n");
    let _instance = world
        .start(&[
            "--local",
            "--root",
            "~",
            "--env-file",
            settings.to_str().unwrap(),
        ])
        .await;
    let mcp = world.client("tester", "operate").await;

    for path in readable {
        assert_eq!(
            mcp.ok("read_text_file", json!({"path": path})).await,
            "text"
        );
        assert_unwritable(&mcp, path, "is protected").await;
        assert_immovable(&mcp, path, "is protected").await;
    }
    for path in [
        "new/.git",
        ".config/autostart/x.desktop",
        ".config/systemd/user/x.service",
        "tools/bin/git",
        ".profile",
    ] {
        assert_has(
            &mcp.err("write_file", write(path, "", "create")).await,
            "is protected",
        );
        assert_has(
            &mcp.err("create_directory", json!({"path": path})).await,
            "is protected",
        );
    }
    for path in [
        "~/.edgeward/store.db",
        ".EDGEWARD/config.toml",
        "own/settings",
    ] {
        assert_unreadable(&mcp, path, "It can never be unprotected").await;
    }
    for path in ["p", "tools", "own", "dotfiles", ".bashrc", "~"] {
        assert_immovable(&mcp, path, "protected").await;
    }
    for (source, destination) in [
        ("staged", ".config"),
        ("shortcut", ".config"),
        ("staged", "other/.config"),
        ("staged/autostart", "p/.git/x"),
    ] {
        assert_has(
            &mcp.err(
                "move_file",
                json!({"source": source, "destination": destination}),
            )
            .await,
            "protected",
        );
    }
    assert_searches_find_nothing(&mcp, "store.db").await;
    mcp.ok("write_file", write("p/.gitignore", "", "create"))
        .await;
}

#[tokio::test]
async fn the_owner_can_lift_a_protection_but_not_edgewards_own() {
    let mut world = World::new();
    world.shared = world.home.clone();
    for name in [
        "a/.env",
        "b/.env",
        ".npmrc",
        ".netrc",
        ".ssh/config",
        ".ssh/id_rsa",
    ] {
        world.write(name, "text");
    }
    let (_instance, mcp) = world.serve().await;
    world.write_config("[files]\nunprotect = [\"~/a/.env\", \".npmrc\", \"git\", \"~/.ssh/config\", \"~/.edgeward\"]\n");
    for path in ["a/.env", ".npmrc", ".ssh/config", "p/.git/config"] {
        mcp.ok("write_file", write(path, "new", "overwrite")).await;
    }
    for path in ["b/.env", ".netrc", ".ssh/id_rsa", ".edgeward/config.toml"] {
        assert_unreadable(&mcp, path, "is protected").await;
    }
    world.write_config("[files]\nunprotect = [\"enviroment\"]\n");
    assert_has(
        &world.run(&["config", "check"]).await.stderr,
        "is no protection",
    );
}

#[tokio::test]
async fn a_read_only_folder_holds_inside_a_writable_one_and_against_undo() {
    let world = World::new();
    world.write("parent/kept/a", "SECRET");
    world.write("free", "");
    symlink("parent/kept", world.shared.join("shortcut")).unwrap();
    let (_instance, mcp) = world.serve().await;
    mcp.ok("write_file", write("parent/kept/b", "", "create"))
        .await;
    world
        .run(&[
            "folders",
            "add",
            world.shared.join("parent/kept").to_str().unwrap(),
            "--read-only",
        ])
        .await
        .ok();
    let before = tree(&world.shared);
    for path in ["parent/kept/a", "shortcut/a"] {
        assert_has(
            &mcp.ok("get_file_info", json!({"path": path})).await,
            "not writable",
        );
        assert_unwritable(&mcp, path, "read-only").await;
        assert_immovable(&mcp, path, "read-only").await;
    }
    assert_immovable(&mcp, "parent", "shared folder").await;
    assert_has(
        &mcp.err(
            "move_file",
            json!({"source": "free", "destination": "shortcut/new"}),
        )
        .await,
        "read-only",
    );
    assert_has(&mcp.err("undo_change", json!({})).await, "read-only");
    assert_eq!(tree(&world.shared), before);
}

#[tokio::test]
async fn a_grant_limited_to_a_subfolder_sees_only_that() {
    let world = World::new();
    world.write("mine/a", "mine");
    let (_instance, full) = world.serve().await;
    full.ok("write_file", write("theirs/hidden", "SECRET", "create"))
        .await;
    let limited = world.client("limited", "operate").await;
    let mine = world.shared.join("mine");
    world
        .run(&["clients", "folders", "limited", mine.to_str().unwrap()])
        .await
        .ok();
    assert_eq!(
        limited.ok("read_text_file", json!({"path": "a"})).await,
        "mine"
    );
    assert_unreadable(&limited, "../theirs/hidden", "outside").await;
    assert_unreadable(&limited, "~/a", "outside").await;
    assert_searches_find_nothing(&limited, "hidden").await;
    assert_eq!(
        limited.ok("list_changes", json!({})).await,
        "There are no changes."
    );
    assert_has(
        &limited.err("undo_change", json!({"id": "change-1"})).await,
        "no change-1",
    );
    assert_immovable(&limited, ".", "shared folder").await;

    fs::remove_dir_all(world.shared.join("mine")).unwrap();
    assert_has(
        &limited.err("write_file", write("a", "", "create")).await,
        "unavailable",
    );
    symlink("theirs", world.shared.join("mine")).unwrap();
    assert_unreadable(&limited, "hidden", "a symlink that a client could change").await;
}

#[tokio::test]
async fn a_shared_folder_replaced_by_a_link_shares_nothing_more() {
    let world = World::new();
    world.write(world.dir.join("outside/hidden"), "SECRET");
    let inner = world.write("inner/a", "").parent().unwrap().to_owned();
    let (mut instance, mcp) = world.serve().await;
    world
        .run(&["folders", "add", inner.to_str().unwrap()])
        .await
        .ok();
    instance.stop().await;
    fs::remove_dir_all(&inner).unwrap();
    symlink("../outside", &inner).unwrap();
    let _instance = world.start_local().await;
    assert_unreadable(&mcp, "inner/hidden", "share its real path").await;
    assert_searches_find_nothing(&mcp, "hidden").await;
}

#[tokio::test]
async fn a_folder_that_goes_away_is_not_made_anew_and_works_when_it_is_back() {
    let world = World::new();
    world.write("a", "text");
    let (_instance, mcp) = world.serve().await;
    mcp.ok("read_text_file", json!({"path": "a"})).await;
    fs::rename(&world.shared, world.dir.join("unmounted")).unwrap();
    assert_unreadable(&mcp, "a", "missing or unmounted").await;
    assert!(!world.shared.exists());
    fs::rename(world.dir.join("unmounted"), &world.shared).unwrap();
    assert_eq!(mcp.ok("read_text_file", json!({"path": "a"})).await, "text");
}

#[tokio::test]
async fn a_link_swapped_in_during_a_call_leads_nowhere() {
    let world = World::new();
    let outside = world.dir.join("outside");
    world.write(outside.join("a"), "SECRET");
    world.write(outside.join("hidden"), "SECRET");
    world.write("folder/a", "plain");
    let (folder, link) = (world.shared.join("folder"), world.shared.join("link"));
    symlink(&outside, &link).unwrap();
    let before = tree(&outside);
    let (_instance, mcp) = world.serve().await;
    // It swaps for as long as the test holds the other handle, so a failure stops it too.
    let running = Arc::new(());
    let watched = Arc::downgrade(&running);
    let swapper = std::thread::spawn(move || {
        while watched.strong_count() > 0 {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });
    let mut reads = 0;
    for round in 0..150 {
        for (tool, arguments) in [
            ("read_text_file", json!({"path": "folder/a"})),
            ("search_content", json!({"query": "secret"})),
            ("list_directory", json!({"path": "folder"})),
            (
                "write_file",
                write("folder/a", &format!("plain {round}"), "overwrite"),
            ),
            ("write_file", write("folder/new/b", "", "create")),
            ("delete_path", json!({"path": "folder/hidden"})),
        ] {
            let answer = mcp.call(tool, arguments).await;
            assert_lacks(&answer.text, "SECRET");
            assert!(
                answer.is_error || !answer.text.contains("hidden"),
                "{}",
                answer.text
            );
            reads += usize::from(answer.text.starts_with("plain"));
        }
    }
    drop(running);
    swapper.join().unwrap();
    assert!(reads > 0);
    assert_eq!(tree(&outside), before);
}
