//! The state folder's disk fills up, or is read-only.

use std::{io::Write, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{
    Mcp, Process, World, assert_has, assert_lacks,
    oauth::{CLAUDE, Client, register},
    program,
};

/// A small disk as the state folder, which only this thread and what it starts can see.
struct Disk(PathBuf);

impl Disk {
    #[allow(unsafe_code)]
    fn of(world: &World) -> Self {
        use rustix::thread::{UnshareFlags, unshare_unsafe};
        // SAFETY: only unsharing the table of descriptors is unsafe, and this does not.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
        run("mount", &["--make-rprivate", "/"]);
        let disk = Self(world.state_dir());
        std::fs::create_dir(&disk.0).unwrap();
        run(
            "mount",
            &["-t", "tmpfs", "-o", "size=4m", "tmpfs", disk.path()],
        );
        disk
    }

    fn path(&self) -> &str {
        self.0.to_str().unwrap()
    }

    fn fill(&self) {
        let mut filler = std::fs::File::create(self.0.join("filler")).unwrap();
        filler.write_all(&vec![0; 5 << 20]).unwrap_err();
    }

    fn free(&self) {
        std::fs::remove_file(self.0.join("filler")).unwrap();
    }

    /// Files that are already open stay writable: the system makes no disk read-only under them.
    fn cover_read_only(&self) {
        run("mount", &["--bind", "-o", "ro", self.path(), self.path()]);
    }

    fn uncover(&self) {
        run("umount", &["--lazy", self.path()]);
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.uncover();
    }
}

fn run(name: &str, args: &[&str]) {
    let status = std::process::Command::new(program(name))
        .args(args)
        .status();
    assert!(status.unwrap().success(), "{name} {args:?}");
}

fn overwrite(content: &str) -> Value {
    json!({"path": "a.txt", "content": content, "mode": "overwrite"})
}

const FULL: &str = "state folder is full; free some space";

#[tokio::test]
async fn a_full_disk_is_named_everywhere_and_loses_nothing() {
    let world = World::new();
    let disk = Disk::of(&world);
    let file = world.write("a.txt", "old");
    let instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let (tokens, code) = (client.sign_in().await, client.code(&[]).await);
    let mcp = client.mcp(&tokens);
    disk.fill();

    assert_has(&mcp.err("write_file", overwrite("new")).await, FULL);
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "a.txt"})).await,
        "old"
    );
    for (status, error) in [
        client.refresh(&tokens).await,
        client.exchange(&code, &[]).await,
        register(&world, json!({"redirect_uris": [CLAUDE]})).await,
    ] {
        assert_eq!(status, 503);
        assert_has(&error.to_string(), FULL);
    }
    for command in [
        &["token", "create", "x"][..],
        &["credentials", "rotate"],
        &["folders", "add", "home"],
        &["config", "set", "gate.port", "1"],
        &["clients", "revoke", "Claude"],
    ] {
        assert_has(&world.run(command).await.failed(1), FULL);
    }
    assert_has(&world.json(&["status"]).await["findings"].to_string(), FULL);
    world.run(&["audit"]).await.ok();

    disk.free();
    world
        .status_when("the fault to end", |status| status["findings"] == json!([]))
        .await;
    assert_eq!(world.passphrase().await, client.passphrase);
    assert_eq!(client.refresh(&tokens).await.0, 200);
    assert_eq!(client.exchange(&code, &[]).await.0, 200);
    mcp.ok("write_file", overwrite("new")).await;
    mcp.ok("undo_change", json!({})).await;
    assert_eq!(std::fs::read(file).unwrap(), b"old");
    let refused = world.run(&["audit", "--outcome", "refused"]).await.ok();
    assert_has(&refused, "write_file a.txt");
    assert_has(&refused, "token.create");
    assert!(
        instance.stderr().lines().count() < 10,
        "{}",
        instance.stderr()
    );
}

#[tokio::test]
async fn on_a_full_disk_the_brake_works_and_an_approval_stands_as_it_did() {
    let mut world = World::new();
    let disk = Disk::of(&world);
    let (_instance, mcp) = world.with_system_programs().serve().await;
    mcp.err("run_cmd", json!({"command": "mkdir made"})).await;
    let waiting = world.json(&["approvals", "list"]).await;
    let id = waiting["approvals"][0]["id"].as_str().unwrap();
    let fields = [
        ("passphrase", &*world.passphrase().await),
        ("answer", "once"),
    ];
    disk.fill();

    let page = mcp.http.post(format!("{}/approve/{id}", world.gate()));
    let page = page.form(&fields).send().await.unwrap();
    assert_eq!(page.status(), 503);
    assert_has(&page.text().await.unwrap(), FULL);
    assert_eq!(world.json(&["approvals", "list"]).await, waiting);
    assert_has(
        &world.run(&["pause"]).await.failed(1),
        "paused, but only until",
    );
    assert_has(&mcp.err("overview", json!({})).await, "paused");
    disk.free();
    world.run(&["resume"]).await.ok();
    mcp.ok("overview", json!({})).await;
}

#[tokio::test]
async fn a_start_on_a_full_or_read_only_disk_says_so_and_harms_nothing() {
    let world = World::new();
    let disk = Disk::of(&world);
    let refusals = async || {
        let (start, command) = (["--local", "--root", "shared"], ["token", "create", "x"]);
        [
            world.run(&start).await.failed(1),
            world.run(&command).await.failed(1),
        ]
    };
    let mut token = None;
    // First with no store, then with one.
    for _ in 0..2 {
        disk.fill();
        for error in refusals().await {
            assert_has(&error, "full");
            assert_lacks(&error, "repair");
        }
        disk.free();
        disk.cover_read_only();
        for error in refusals().await {
            assert_has(&error, "Read-only file system");
            assert_has(&error, "mount its disk for writing");
        }
        disk.uncover();
        let (mut instance, mcp) = world.serve().await;
        let first = token.get_or_insert(mcp.token.clone());
        assert_eq!(Mcp::new(&world.gate(), first).status().await, 200);
        instance.stop().await;
        // Closing the last connection folds the log into the store, which then needs new room.
        world.run(&["clients", "list"]).await.ok();
    }
}

#[tokio::test]
async fn a_folder_that_becomes_read_only_is_named_and_the_owner_keeps_control() {
    let world = World::new();
    let disk = Disk::of(&world);
    let file = world.write("a.txt", "old");
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    let mcp = client.mcp(&tokens);
    disk.cover_read_only();

    assert_has(
        &mcp.err("write_file", overwrite("new")).await,
        "Read-only file system",
    );
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "a.txt"})).await,
        "old"
    );
    for command in [
        &["folders", "add", "home"][..],
        &["config", "set", "gate.port", "1"],
    ] {
        let error = world.run(command).await.failed(1);
        assert_has(&error, "config.toml: Read-only file system");
        assert_has(&error, "mount its disk for writing");
    }
    world.run(&["status"]).await.ok();
    assert_has(
        &world.json(&["doctor"]).await.to_string(),
        "state_unwritable",
    );
    world.run(&["pause"]).await.ok();
    assert_has(&mcp.err("overview", json!({})).await, "paused");
    world.run(&["resume"]).await.ok();

    disk.uncover();
    assert_eq!(client.refresh(&tokens).await.0, 200);
    mcp.ok("write_file", overwrite("new")).await;
    world.run(&["config", "set", "gate.port", "1"]).await.ok();
    assert_eq!(std::fs::read(file).unwrap(), b"new");
}

/// As when the system makes a failing disk read-only, which no mount can do to open files.
#[tokio::test]
async fn a_store_that_becomes_read_only_is_named_and_loses_nothing() {
    let world = World::new();
    let instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    let mcp = client.mcp(&tokens);
    let mut failing = world.program(program("strace"));
    failing.args([
        "-f",
        "-e",
        "trace=pwrite64",
        "-e",
        "inject=pwrite64:error=EROFS",
        "-p",
    ]);
    let mut fault = Process::spawn(failing.arg(instance.pid.to_string()));
    fault.printed("attached").await;

    let (status, refusal) = client.refresh(&tokens).await;
    assert_eq!(status, 503);
    for error in [
        refusal.to_string(),
        mcp.err("write_file", overwrite("new")).await,
        world.run(&["token", "create", "x"]).await.failed(1),
    ] {
        assert_has(
            &error,
            "read-only or failing; check its free space and how it is mounted",
        );
    }
    mcp.ok("overview", json!({})).await;

    fault.stop().await;
    assert_eq!(client.refresh(&tokens).await.0, 200);
    mcp.ok("write_file", overwrite("new")).await;
    assert_has(&world.run(&["audit"]).await.ok(), "overview");
}
