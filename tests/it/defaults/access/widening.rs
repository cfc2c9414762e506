//! A removal never widens, and a widening says so first.

use serde_json::json;

use super::{owner, words};
use crate::{
    commands::{allow, machine_of, refusal},
    defaults::projects,
    support::{User, World, assert_has, for_every_user},
};

for_every_user!(
    a_read_only_folder_stays_so_until_the_owner_agrees,
    removing_the_last_folder_shares_nothing,
    an_unconfined_rule_with_free_arguments_asks,
);

async fn a_read_only_folder_stays_so_until_the_owner_agrees(user: User) {
    let world = World::of(user);
    world.write("notes/old/a.txt", "");
    let (_instance, mcp) = world.serve().await;
    owner(&world, "folders add shared/notes --read-only").await;
    let write = json!({"path": "notes/old/b.txt", "content": "x"});
    for (line, code, said) in [
        ("folders remove shared/notes", 1, "would become writable"),
        ("config unset folders", 2, "would become writable"),
        ("config set folders []", 2, "would become writable"),
        ("folders add shared/notes", 2, "is read-only now"),
        ("folders add shared/notes/old", 2, "is read-only now"),
    ] {
        assert_has(&world.run(&words(line)).await.failed(code), said);
        assert_has(&mcp.err("write_file", write.clone()).await, "read-only");
    }
    owner(&world, "folders add shared/notes --yes").await;
    mcp.ok("write_file", write).await;
    assert_has(
        &owner(&world, "folders remove shared/notes").await,
        "Clients still reach it",
    );
}

#[tokio::test]
async fn a_removal_while_stopped_minds_the_last_root() {
    let world = World::new();
    world.write("notes/a.txt", "");
    owner(&world, "folders add shared/notes --read-only").await;
    world.start_local().await.stop().await;
    let removal = world.run(&words("folders remove shared/notes")).await;
    assert_has(&removal.failed(1), "would become writable");
}

async fn removing_the_last_folder_shares_nothing(user: User) {
    let world = World::of(user);
    world.write_config(&format!("[[folders]]\npath = {:?}\n", world.shared));
    let mut instance = world.start(&["--local"]).await;
    let mcp = world.client("tester", "operate").await;
    world.write_config("# By hand.\n");
    let write = json!({"path": "~/edgeward/a.txt", "content": "x"});
    mcp.err("write_file", write.clone()).await;
    owner(&world, "folders add shared").await;
    assert_has(
        &owner(&world, "folders remove shared").await,
        "No folder is shared",
    );
    mcp.err("write_file", write).await;
    instance.stop().await;
    let _instance = world.start(&["--local"]).await;
    assert_eq!(world.json(&["status"]).await["folders"], json!([]));
    assert!(!world.home.join("edgeward").exists());
}

async fn an_unconfined_rule_with_free_arguments_asks(user: User) {
    let world = projects(user).await;
    let (_instance, mcp) = world.serve().await;
    let add = ["commands", "add", "git push", "--unconfined"];
    let said = world.run(&add).await.failed(2);
    assert_has(&said, "run any command as you");
    assert_has(&said, "--yes");
    assert_eq!(
        world.json(&["commands", "list"]).await["commands"],
        json!([])
    );

    world.run(&[&add[..], &["--exact"]].concat()).await.ok();
    refusal(
        &mcp,
        "git push --receive-pack='touch X; git-receive-pack' other",
    )
    .await;
    let agreed = world.run(&[&add[..], &["--yes"]].concat()).await;
    assert_has(&agreed.stderr, "run any command as you");
    assert_eq!(
        world.json(&["commands", "list"]).await["commands"][1]["unconfined"],
        true
    );
    world.run(&add).await.ok();
}

#[tokio::test]
async fn a_narrow_rule_is_not_dropped_for_a_wider_one() {
    let world = machine_of(User::Root);
    allow(&world, &["npm", "--network"]).await;
    allow(&world, &["npm test", "--read-only"]).await;
    assert_has(
        &world
            .run(&words("commands remove npm test"))
            .await
            .failed(1),
        "under the wider rule `npm`",
    );
    assert_has(
        &world.run(&words("commands add npm test")).await.failed(2),
        "is read-only now",
    );
    owner(&world, "commands remove npm").await;
    owner(&world, "commands remove npm test").await;
}

#[tokio::test]
async fn unsetting_a_limit_is_refused() {
    let world = World::new();
    let config = "[edge]\nkind = \"local\"\n\n[providers.mail]\nurl = \"http://127.0.0.1:1/mcp\"\nallow = [\"read\"]\n\n\
        [operations.recipes.wipe]\nargv = [\"true\"]\ndestructive = true\nread_only = true\nnetwork = true\n";
    world.write_config(config);
    for (key, said) in [
        ("edge", "edgeward edge reset"),
        ("providers.mail.allow", "every tool of mail"),
        ("operations.recipes.wipe.destructive", "`wipe`"),
        ("operations.recipes.wipe.read_only", "`wipe`"),
    ] {
        assert_has(&world.run(&["config", "unset", key]).await.failed(2), said);
    }
    let saved = std::fs::read_to_string(world.state_dir().join("config.toml"));
    assert_eq!(saved.unwrap(), config);
    owner(&world, "config unset operations.recipes.wipe.network").await;
}
