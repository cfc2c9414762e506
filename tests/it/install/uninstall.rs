//! `uninstall`.

use serde_json::json;

use super::machine::Machine;
use crate::{
    edges::standins::{Standins, Tailscale},
    support::{Output, assert_has, eventually, program},
};

#[tokio::test]
async fn it_removes_service_and_binary_and_keeps_the_state() {
    let machine = Machine::with_service().await;
    let passphrase = machine.world.passphrase().await;
    assert_has(&machine.run(&["uninstall"]).await.failed(2), "--yes");
    machine.run(&["service", "status"]).await.ok();

    assert_has(
        &machine.run(&["uninstall", "--yes"]).await.ok(),
        "Kept the state",
    );

    assert!(!machine.binary.exists() && !machine.unit().exists());
    machine.world.run(&["status"]).await.failed(1);
    assert_eq!(machine.world.passphrase().await, passphrase);
}

#[tokio::test]
async fn it_withdraws_the_funnel_handler() {
    let machine = Machine::new().await;
    let standins = Standins::new(&machine.world);
    standins.install::<Tailscale>();
    let is_published = || {
        standins
            .state::<Tailscale>()
            .serve
            .to_string()
            .contains("127.0.0.1")
    };
    machine.run(&["service", "install", "--wait", "0"]).await;
    eventually("Funnel to be on", async || is_published().then_some(())).await;

    let said = machine.run(&["uninstall", "--yes", "--purge"]).await.ok();

    assert_has(&said, "Removed the Funnel handler");
    assert!(!is_published(), "{}", standins.state::<Tailscale>().serve);
    assert!(!machine.world.state_dir().exists(), "{said}");
}

#[tokio::test]
async fn on_a_terminal_it_asks() {
    let machine = Machine::new().await;
    for (answer, stays) in [("\n", true), ("y\n", false)] {
        let typed = machine.world.write("typed", answer);
        let mut terminal = machine.on_a_terminal(&["uninstall"]);
        terminal.stdin(std::fs::File::open(typed).unwrap());
        assert_has(&Output::of(&mut terminal).await.stdout, "Continue? [y/N]");
        assert_eq!(machine.binary.exists(), stays);
    }
}

#[tokio::test]
async fn purge_leaves_nothing_of_a_used_state_and_all_that_is_shared() {
    let machine = Machine::with_service().await;
    let world = &machine.world;
    std::os::unix::fs::symlink(program("ls"), world.bin.join("ls")).unwrap();
    let client = world.client("tester", "operate").await;
    let task = json!({"command": "ls", "background": true});
    let file = world.write("a.txt", "mine");
    client.ok("run_cmd", task).await;
    let append = json!({"path": "a.txt", "content": "!", "mode": "append"});
    client.ok("write_file", append).await;
    machine.run(&["backup", "backup.tar"]).await.ok();
    machine.run(&["restore", "backup.tar"]).await.ok();

    let said = machine.run(&["uninstall", "--yes", "--purge"]).await.ok();

    assert!(!world.state_dir().exists(), "{said}");
    assert!(file.exists());
}

#[tokio::test]
async fn purge_deletes_only_what_is_edgewards() {
    let mut machine = Machine::new().await;
    let documents = machine.world.dir.join("documents");
    let thesis = machine.world.write(documents.join("thesis.txt"), "years");
    let theirs = machine.world.write(documents.join("tasks/list.txt"), "");
    // Another program may have a file of this name.
    machine.world.write(documents.join("store.db"), "");
    machine.world.set("EDGEWARD_HOME", &documents);
    let purge = ["uninstall", "--yes", "--purge"];
    assert_has(
        &machine.run(&purge).await.failed(1),
        "lacks edgeward's marker",
    );
    assert!(theirs.exists() && machine.binary.exists());

    assert_has(
        &machine.run(&["credentials"]).await.failed(1),
        "holds other files",
    );
    machine.world.write(documents.join(".edgeward-state"), "");
    machine.world.passphrase().await;
    machine.world.set("MCP_DATA_DIR", documents.join("tasks"));
    assert_has(
        &machine.run(&purge).await.failed(1),
        "holds the shared folder",
    );
    assert!(theirs.exists() && machine.binary.exists());

    machine.world.unset("MCP_DATA_DIR");
    assert_has(
        &machine.run(&purge).await.ok(),
        "thesis.txt, which is not edgeward's",
    );
    assert!(thesis.exists() && !documents.join("store.db").exists());
}

#[tokio::test]
async fn it_leaves_a_run_in_the_foreground_alone() {
    let machine = Machine::new().await;
    let _instance = machine.world.start_local().await;
    let error = machine.run(&["uninstall", "--yes", "--purge"]).await;
    assert_has(&error.failed(1), "runs in the foreground");
    assert!(machine.binary.exists());
}
