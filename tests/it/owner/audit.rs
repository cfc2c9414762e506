//! The audit.

use serde_json::{Value, json};

use crate::support::{
    Process, World, assert_has, assert_lacks,
    oauth::{CLAUDE, Client, text},
};

async fn rows(world: &World, filter: &[&str]) -> Vec<Value> {
    let lines = world
        .run(&[&["audit", "--json"], filter].concat())
        .await
        .ok();
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

fn in_brief(rows: &[Value]) -> Vec<String> {
    rows.iter()
        .map(|row| {
            ["kind", "who", "edge", "action", "outcome"]
                .map(|field| text(&row[field]))
                .join(" ")
        })
        .collect()
}

#[tokio::test]
async fn it_says_who_did_what_through_which_edge_and_holds_no_content_or_secret() {
    let world = World::new();
    world.write("a.txt", "contents-read");
    let _instance = world
        .start(&["--origin", "https://box.example", "--root", "shared"])
        .await;
    let client = Client::public(&world, CLAUDE).await;
    client
        .consent(&[("passphrase", "mistyped-passphrase")])
        .send()
        .await
        .unwrap();
    let tokens = client.sign_in().await;
    let (remote, local) = (client.mcp(&tokens), world.client("laptop", "observe").await);
    remote.ok("read_text_file", json!({"path": "a.txt"})).await;
    remote
        .ok(
            "write_file",
            json!({"path": "b.txt", "content": "contents-written"}),
        )
        .await;
    local.err("delete_path", json!({"path": "b.txt"})).await;
    local
        .err("read_text_file", json!({"path": "gone\u{1b}[2J"}))
        .await;

    let all = rows(&world, &["--all"]).await;
    assert_eq!(
        in_brief(&all)[3..],
        [
            "sign_in Claude external token ok",
            "owner owner (command line) local token.create ok",
            "call Claude external read_text_file ok",
            "call Claude external write_file ok",
            "call laptop local delete_path refused",
            "call laptop local read_text_file failed",
        ]
    );
    assert_eq!(
        [&all[1]["action"], &all[1]["outcome"], &all[7]["subject"]],
        ["consent", "refused", "b.txt"]
    );
    assert!(all[6]["duration_us"].as_u64().unwrap() > 0);
    let everything = json!(all).to_string() + &world.run(&["audit"]).await.ok();
    for secret in [
        "contents-",
        "mistyped",
        &client.passphrase,
        &local.token,
        &remote.token,
        "\u{1b}",
    ] {
        assert_lacks(&everything, secret);
    }

    for (filter, count) in [
        (&["--client", "LAPTOP"][..], 2),
        (
            &[
                "--client",
                all[5]["grant"].as_str().unwrap(),
                "--kind",
                "call",
            ],
            2,
        ),
        (&["--tool", "read_text_file", "--outcome", "ok"], 1),
        (&["--search", "b.txt", "--since", "1h"], 2),
        (&["--search", "%"], 0),
        (&["--kind", "sign_in", "--outcome", "refused"], 1),
        (&["--outcome", "refused"], 2),
        (&["--outcome", "failed", "--search", "gone"], 1),
        (&["--flagged"], 0),
        (&["--since", "0s"], 0),
        (&["-n", "3"], 3),
    ] {
        assert_eq!(rows(&world, filter).await.len(), count, "{filter:?}");
    }
}

#[tokio::test]
async fn a_change_whose_row_cannot_be_written_is_not_made() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let fault =
        "CREATE TRIGGER fault BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'disk is full'); END";
    world.store().execute(fault, []).unwrap();
    assert_has(
        &mcp.err("write_file", json!({"path": "a.txt", "content": "x"}))
            .await,
        "audit",
    );
    assert_has(
        &world.run(&["folders", "add", "home"]).await.failed(1),
        "nothing was changed",
    );
    assert!(!world.shared.join("a.txt").exists());
    assert_eq!(
        world.json(&["folders", "list"]).await["folders"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    mcp.ok("overview", json!({})).await;

    assert_eq!(
        world.json(&["status"]).await["findings"][0]["code"],
        "audit_unwritable"
    );
    world.run(&["pause"]).await.ok();
    world.run(&["resume"]).await.failed(1);
    assert_eq!(world.json(&["status"]).await["paused"], true);

    world.store().execute("DROP TRIGGER fault", []).unwrap();
    let kept = in_brief(&rows(&world, &["--kind", "call"]).await);
    assert_eq!(
        kept,
        [
            "call tester local write_file refused",
            "call tester local overview ok"
        ]
    );
}

#[tokio::test]
async fn a_change_keeps_its_row_through_a_crash_and_a_read_through_a_stop() {
    let world = World::new();
    let (mut instance, mcp) = world.serve().await;
    mcp.ok("write_file", json!({"path": "a.txt", "content": "x"}))
        .await;
    instance.kill().await;
    let (mut instance, mcp) = world.serve().await;
    mcp.ok("overview", json!({})).await;
    instance.stop().await;
    let actions: Vec<Value> = rows(&world, &["--kind", "call"])
        .await
        .into_iter()
        .map(|mut row| row["action"].take())
        .collect();
    assert_eq!(actions, ["write_file", "overview"]);
}

#[tokio::test]
async fn following_prints_new_rows() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let follower = Process::spawn(&mut world.command(&["audit", "--follow"]));
    follower.printed("token.create").await;
    mcp.ok("overview", json!({})).await;
    assert_eq!(
        follower.printed("tester  overview").await.lines().count(),
        2
    );
}

#[tokio::test]
async fn export_gives_every_row_and_the_oldest_go_past_a_million() {
    let world = World::new();
    world.run(&["pause"]).await.ok();
    let many = "WITH RECURSIVE n(i) AS (SELECT 994001 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
                INSERT INTO audit SELECT i, 0, 'call', 'x', NULL, 'local', 'overview', '', 'ok', 1, 0, NULL FROM n";
    world.store().execute(many, []).unwrap();
    assert_eq!(rows(&world, &["--all"]).await.len(), 6_001);
    world.run(&["resume"]).await.ok();
    let owners = rows(&world, &["--kind", "owner"]).await;
    assert_eq!(
        (owners.len(), &owners[0]["subject"]),
        (1, &json!("resumed"))
    );
}

#[tokio::test]
async fn the_end_of_a_fault_is_noticed_with_no_further_call() {
    let world = World::new();
    let _instance = world.start_local().await;
    let fault = "CREATE TRIGGER fault BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'no'); END";
    world.store().execute(fault, []).unwrap();
    world.run(&["token", "create", "x"]).await.failed(1);
    world.store().execute("DROP TRIGGER fault", []).unwrap();
    world
        .status_when("no finding", |status| status["findings"] == json!([]))
        .await;
}

#[cfg(unix)]
#[tokio::test]
async fn following_failures_shows_one_that_ends_after_a_later_one() {
    let mut world = World::new();
    world.write("log", "");
    let (_instance, mcp) = world.with_system_programs().serve().await;
    let read = async |path| mcp.err("read_text_file", json!({"path": path})).await;
    read("first").await;
    let follower = Process::spawn(&mut world.command(&["audit", "-f", "--outcome", "failed"]));
    follower.printed("first").await;
    let slow = json!({"command": "tail -f log", "timeoutSeconds": 2});
    tokio::join!(mcp.err("run_cmd", slow), async {
        crate::support::eventually("its row", async || {
            rows(&world, &["--tool", "run_cmd"]).await.pop()
        })
        .await;
        read("second").await;
    });
    follower.printed("second").await;
    assert_eq!(follower.printed("tail -f").await.lines().count(), 3);
}
