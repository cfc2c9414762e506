//! `edgeward bridge`.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use super::{Scripted, add, node, official};
use crate::support::{PATIENCE, Process, World, assert_has};

async fn official_client_works_across_a_restart(revision: &str) {
    let world = World::new();
    add(&world, "all", &[], &[&node(), &official("everything")])
        .await
        .ok();
    let mut instance = world.start_local().await;
    let settings = world.run(&["bridge", "--config", "cursor"]).await.ok();
    let mut client =
        Process::spawn(
            world
                .script("bridge.mjs")
                .args([&settings, revision, "restarted"]),
        );
    client.printed("connected").await;
    instance.kill().await;
    let _instance = world.start_local().await;
    world.write(world.dir.join("restarted"), "");

    assert!(client.exited().await.success());
    let report: Value = client.stdout().parse().unwrap();
    assert_eq!(
        (&report["revision"], &report["image"]),
        (&json!(revision), &json!("image/png"))
    );
    assert!(
        report["tools"]
            .as_array()
            .unwrap()
            .contains(&json!("task_board"))
    );
    assert!(report["weather"]["temperature"].is_number());
    assert_has(report["overview"].as_str().unwrap(), "connected as Cursor");
}

#[tokio::test]
async fn the_official_client_on_the_old_protocol() {
    official_client_works_across_a_restart("2025-11-25").await;
}

#[tokio::test]
async fn the_official_client_on_2026_07_28() {
    official_client_works_across_a_restart("2026-07-28").await;
}

struct Bridge {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Bridge {
    fn start(world: &World) -> Self {
        let mut command = world.command(&["bridge", "--name", "editor"]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, answers }
    }

    async fn send(&mut self, line: impl AsRef<[u8]>) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin
            .write_all(&[line.as_ref(), b"\n"].concat())
            .await
            .unwrap();
    }

    async fn begin(&mut self, id: u32, tool: &str, arguments: Value) {
        let params = json!({"name": tool, "arguments": arguments});
        self.send(
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
                .to_string(),
        )
        .await;
    }

    async fn answer(&mut self) -> String {
        let line = tokio::time::timeout(PATIENCE, self.answers.next_line()).await;
        line.unwrap().unwrap().unwrap()
    }

    async fn overview(&mut self) -> String {
        self.begin(1, "overview", json!({})).await;
        self.answer().await
    }
}

#[tokio::test]
async fn it_says_when_no_instance_runs_and_works_once_one_does() {
    let mut world = World::new();
    let alone = world.run(&["bridge"]).await;
    assert_eq!(alone.stdout, "");
    assert_has(
        &alone.failed(1),
        "edgeward is not running; start it with `edgeward`",
    );

    let mut bridge = Bridge::start(&world);
    assert_has(&bridge.overview().await, "edgeward is not running");
    let mut instance = world.start_local().await;
    assert_has(&bridge.overview().await, "connected as editor");

    // A call made while it is away waits for it, and finds it on another port.
    instance.stop().await;
    bridge.begin(2, "overview", json!({})).await;
    world.set("GATEKEEPER_PORT", crate::support::free_port().to_string());
    let _instance = world.start_local().await;
    assert_has(&bridge.answer().await, "connected as editor");

    // What is under way when the client closes its end is still answered.
    bridge.begin(3, "overview", json!({})).await;
    bridge.child.stdin.take();
    assert_has(&bridge.answer().await, r#""id":3"#);
    assert!(bridge.child.wait().await.unwrap().success());
}

#[tokio::test]
async fn it_is_a_client_like_any_other() {
    let world = World::new();
    let _instance = world.start_local().await;
    let mut bridge = Bridge::start(&world);
    assert_has(&bridge.overview().await, "profile `operate`");
    let id: String = world
        .store()
        .query_row("SELECT id FROM grants WHERE name = 'editor'", [], |row| {
            row.get(0)
        })
        .unwrap();
    world
        .run(&["clients", "profile", &id, "observe"])
        .await
        .ok();
    assert_has(&bridge.overview().await, "profile `observe`");
    assert_has(&Bridge::start(&world).overview().await, "profile `observe`");
    world.run(&["clients", "revoke", &id]).await.ok();
    for bridge in [&mut bridge, &mut Bridge::start(&world)] {
        assert_has(
            &bridge.overview().await,
            "the owner has revoked the client editor",
        );
    }
}

#[tokio::test]
async fn calls_overlap_and_can_be_cancelled_or_cut_short() {
    let world = World::new();
    let provider = Scripted::added(&world, "p").await;
    let mut instance = world.start_local().await;
    let mut bridge = Bridge::start(&world);
    for id in [7, 8] {
        bridge.begin(id, "p__run", json!({"until": "never"})).await;
    }
    provider.saw("never", 2).await;
    bridge
        .send(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}"#)
        .await;
    provider.saw("notifications/cancelled", 1).await;
    assert_has(&bridge.overview().await, r#""id":1"#);

    instance.kill().await;
    let answer = bridge.answer().await;
    assert_has(&answer, r#""id":8"#);
    assert_has(&answer, "may or may not have run");
}

#[tokio::test]
async fn a_bad_line_gets_an_error_and_spoils_nothing() {
    let world = World::new();
    let _instance = world.start_local().await;
    let mut bridge = Bridge::start(&world);
    for line in [&b"{not json"[..], b"\xff\xfe", &vec![b'x'; 17 << 20]] {
        bridge.send(line).await;
        assert_has(&bridge.answer().await, "-32700");
    }
    // Lines that arrive together with a bad one are not left waiting.
    let ping = br#"{"jsonrpc":"2.0","id":"a","method":"ping"}"#;
    bridge
        .send([b"\xff\n\r\n", &ping[..], b"\r"].concat())
        .await;
    assert_has(&bridge.answer().await, "-32700");
    assert_has(&bridge.answer().await, r#""id":"a","result""#);
    bridge
        .send(r#"{"jsonrpc":"2.0","id":5,"method":"no/such"}"#)
        .await;
    assert_has(&bridge.answer().await, r#""id":5,"error""#);
    bridge.send(r#"{"id":6,"method":7}"#).await;
    assert_has(&bridge.answer().await, r#""id":6,"error""#);
}

#[tokio::test]
async fn the_printed_settings_parse_and_name_this_program() {
    let mut world = World::new();
    let state = world.dir.join("it's here");
    world.set("EDGEWARD_HOME", &state);
    let recipes = world.json(&["bridge", "--config"]).await;
    let recipes = recipes.as_array().unwrap();
    assert_eq!(recipes.len(), 5);
    for recipe in recipes {
        let (client, text) = (
            recipe["client"].as_str().unwrap(),
            recipe["text"].as_str().unwrap(),
        );
        let server: Value = match client {
            "Claude Code" => shlex::split(text).unwrap().last().unwrap().parse().unwrap(),
            "Codex" => {
                toml_edit::de::from_str::<Value>(text).unwrap()["mcp_servers"]["edgeward"].take()
            }
            "VS Code" => text.parse::<Value>().unwrap()["servers"]["edgeward"].take(),
            _ => text.parse::<Value>().unwrap()["mcpServers"]["edgeward"].take(),
        };
        assert_eq!(server["command"], env!("CARGO_BIN_EXE_edgeward"));
        assert_eq!(server["args"], json!(["bridge", "--name", client]));
        assert_eq!(server["env"]["EDGEWARD_HOME"], json!(state));
    }
}
