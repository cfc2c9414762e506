//! The official servers and a second edgeward as providers, each killed in mid-call.

use serde_json::{Value, json};

use super::{add, kill, listed, node, official, when};
use crate::support::{Mcp, Process, World, assert_has, assert_lacks, eventually, free_port};

/// Starts a call that does not end by itself, does `harm`, and checks what the caller is told.
async fn lost_in_mid_call(
    world: &World,
    client: &Mcp,
    tool: &str,
    arguments: Value,
    harm: impl AsyncFnOnce(),
) {
    let under_way = "SELECT count(*) FROM audit WHERE action = ?1 AND outcome = 'started'";
    let harm = async {
        eventually("the call to begin", async || {
            let count: i64 = world
                .store()
                .query_row(under_way, [tool], |row| row.get(0))
                .unwrap();
            (count > 0).then_some(())
        })
        .await;
        harm().await;
    };
    let (told, ()) = tokio::join!(client.err(tool, arguments), harm);
    assert_has(&told, "may or may not have run");
}

async fn lost_in_long_operation(world: &World, client: &Mcp, harm: impl AsyncFnOnce()) {
    let harm = async || {
        // Once this is answered, the long one has arrived too.
        client.ok("all__get-sum", json!({"a": 1, "b": 2})).await;
        harm().await;
    };
    lost_in_mid_call(
        world,
        client,
        "all__trigger-long-running-operation",
        json!({"duration": 600}),
        harm,
    )
    .await;
}

async fn works_again(client: &Mcp, tool: &str, arguments: Value) -> String {
    eventually("the provider to come back", async || {
        let answer = client.call(tool, arguments.clone()).await;
        (!answer.is_error).then_some(answer.text)
    })
    .await
}

async fn results_pass_intact(client: &Mcp) {
    assert_eq!(
        client.ok("all__echo", json!({"message": "héllo"})).await,
        "Echo: héllo"
    );
    let image = client.call("all__get-tiny-image", json!({})).await.result;
    assert_eq!(image["content"][1]["mimeType"], "image/png");
    assert!(
        image["content"][1]["data"]
            .as_str()
            .unwrap()
            .starts_with("iVBORw0KGgo")
    );
    let weather = client
        .call(
            "all__get-structured-content",
            json!({"location": "Chicago"}),
        )
        .await;
    assert_eq!(
        weather.result["structuredContent"],
        weather.text.parse::<Value>().unwrap()
    );
    assert_has(
        &client.err("all__get-sum", json!({"a": "one"})).await,
        "Input validation error",
    );
}

#[tokio::test]
async fn everything_over_stdio() {
    let mut world = World::new();
    world
        .set("OWNERS_SECRET", "not-for-providers")
        .set("ITS_KEY", "for-this-one");
    let (_instance, client) = world.serve().await;
    let server = [&node(), &official("everything"), "stdio"];
    add(&world, "all", &["--env", "ITS_KEY"], &server)
        .await
        .ok();
    add(&world, "other", &["--allow", "get-env"], &server)
        .await
        .ok();
    results_pass_intact(&client).await;

    let environment = client.ok("all__get-env", json!({})).await;
    assert_has(&environment, "for-this-one");
    for unwanted in ["not-for-providers", "PANEL_PORT", &client.token] {
        assert_lacks(&environment, unwanted);
    }
    assert_eq!(listed(&client, "other__").await, ["other__get-env"]);
    assert_lacks(
        &client.ok("other__get-env", json!({})).await,
        "for-this-one",
    );

    let pid = &when(&world, "all", "ready").await["pid"];
    lost_in_long_operation(&world, &client, async || kill(pid)).await;
    assert_eq!(
        client.ok("all__echo", json!({"message": "back"})).await,
        "Echo: back"
    );
    let again = when(&world, "all", "ready").await;
    assert_eq!(
        (&again["restarts"], &again["held_back"]),
        (&json!(1), &json!(0))
    );
}

#[tokio::test]
async fn everything_over_http() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let port = free_port();
    let start = async || {
        let mut command = world.program(node());
        let server = Process::spawn(
            command
                .args([&official("everything"), "streamableHttp"])
                .env("PORT", port.to_string()),
        );
        server.printed("listening").await;
        server
    };
    let mut server = start().await;
    let url = format!("http://127.0.0.1:{port}/mcp");
    world
        .run(&["providers", "add", "all", "--url", &url])
        .await
        .ok();
    results_pass_intact(&client).await;

    lost_in_long_operation(&world, &client, async || server.kill().await).await;
    assert_has(
        when(&world, "all", "down").await["fault"].as_str().unwrap(),
        "refused",
    );
    let mut server = start().await;
    assert_eq!(
        works_again(&client, "all__echo", json!({"message": "back"})).await,
        "Echo: back"
    );

    // It forgets its sessions while nobody calls.
    server.kill().await;
    let _server = start().await;
    assert_eq!(
        client.ok("all__echo", json!({"message": "again"})).await,
        "Echo: again"
    );
}

#[tokio::test]
async fn filesystem_over_stdio() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let server = [&node(), &official("filesystem"), "./shared"];
    add(&world, "fs", &[], &server).await.ok();
    let note = world.shared.join("note.txt");
    client
        .ok("fs__write_file", json!({"path": note, "content": "hello"}))
        .await;
    assert_eq!(std::fs::read_to_string(&note).unwrap(), "hello");

    // It says that its reading tools only read, which is not enough.
    let observer = world.client("watcher", "observe").await;
    assert_eq!(listed(&observer, "fs__").await, [""; 0]);
    assert_has(
        &observer
            .err("fs__read_text_file", json!({"path": note}))
            .await,
        "needs `operate`",
    );
    world
        .run(&["providers", "tools", "fs", "--read-only", "get_file_info"])
        .await
        .ok();
    assert_eq!(listed(&observer, "fs__").await, ["fs__get_file_info"]);
    assert_has(
        &observer
            .ok("fs__get_file_info", json!({"path": note}))
            .await,
        "size: 5",
    );

    // Reading a pipe that nobody writes never ends.
    let pipe = world.shared.join("pipe");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let pid = &when(&world, "fs", "ready").await["pid"];
    lost_in_mid_call(
        &world,
        &client,
        "fs__read_text_file",
        json!({"path": pipe}),
        async || {
            let writer = async || {
                tokio::net::unix::pipe::OpenOptions::new()
                    .open_sender(&pipe)
                    .ok()
            };
            let _writer = eventually("it to open the pipe", writer).await;
            kill(pid);
        },
    )
    .await;
    assert_eq!(
        client.ok("fs__read_text_file", json!({"path": note})).await,
        "hello"
    );
}

pub(super) async fn add_machine(world: &World, name: &str, other: &World) {
    let token = world.dir.join("token.txt");
    std::fs::write(&token, other.client(name, "operate").await.token + "\r\n").unwrap();
    let url = format!("{}/mcp", other.gate());
    let add = [
        "providers",
        "add",
        name,
        "--url",
        &url,
        "--token-file",
        token.to_str().unwrap(),
    ];
    world.run(&add).await.ok();
}

#[tokio::test]
async fn a_second_edgeward() {
    let (world, laptop) = (World::new(), World::new());
    let (_instance, client) = world.serve().await;
    let mut second = laptop.start_local().await;
    let far = super::Scripted::added(&laptop, "far").await;
    let url = format!("{}/mcp", laptop.gate());
    let wrong_token = [
        "providers",
        "add",
        "laptop",
        "--url",
        &url,
        "--header",
        "Authorization: Bearer x",
    ];
    let refusal = world.run(&wrong_token).await;
    assert_has(&refusal.failed(1), "wants a valid token");
    let wrong_url = format!("{}/sse", laptop.gate());
    let wrong_path = world
        .run(&["providers", "add", "laptop", "--url", &wrong_url])
        .await;
    assert_has(&wrong_path.failed(1), "404 Not Found; check the URL");
    add_machine(&world, "laptop", &laptop).await;
    let folder = laptop.shared.to_str().unwrap();
    assert_has(&client.ok("laptop__overview", json!({})).await, folder);
    assert_eq!(
        when(&world, "laptop", "ready").await["revision"],
        "2026-07-28"
    );

    // A hang-up travels both hops.
    let call = client.call("laptop__far__run", json!({"until": "never"}));
    tokio::select! {
        answer = call => panic!("{answer:?}"),
        () = far.saw("never", 1) => far.saw("notifications/cancelled", 1).await,
    }

    lost_in_mid_call(
        &world,
        &client,
        "laptop__far__run",
        json!({"until": "never"}),
        async || {
            far.saw("never", 2).await;
            second.kill().await;
        },
    )
    .await;
    when(&world, "laptop", "down").await;
    let _second = laptop.start_local().await;
    assert_has(
        &works_again(&client, "laptop__overview", json!({})).await,
        folder,
    );
}

/// As over `ssh HOST edgeward bridge`.
#[tokio::test]
async fn a_second_edgeward_over_stdio() {
    let (world, laptop) = (World::new(), World::new());
    let ((_instance, client), _second) = (world.serve().await, laptop.start_local().await);
    laptop.write("note.txt", "from the laptop");
    let state = format!("EDGEWARD_HOME={}", laptop.state_dir().display());
    add(
        &world,
        "laptop",
        &["--env", &state],
        &[env!("CARGO_BIN_EXE_edgeward"), "bridge"],
    )
    .await
    .ok();
    assert_eq!(
        client
            .ok("laptop__read_text_file", json!({"path": "note.txt"}))
            .await,
        "from the laptop"
    );
    assert_eq!(
        when(&world, "laptop", "ready").await["revision"],
        "2026-07-28"
    );
    assert_has(
        &client.ok("overview", json!({})).await,
        "laptop__task_output",
    );
}

#[tokio::test]
async fn two_edgewards_that_add_each_other_do_not_trade_tools_for_ever() {
    let (one, two) = (World::new(), World::new());
    let ((_one, client), _two) = (one.serve().await, two.start_local().await);
    add_machine(&one, "two", &two).await;
    add_machine(&two, "one", &one).await;
    for (world, name) in [(&one, "two"), (&two, "one")] {
        when(world, name, "ready").await;
        assert_eq!(
            world.json(&["providers", "accept", name]).await["changes"],
            json!([])
        );
    }
    assert_eq!(listed(&client, "two__one__").await, [""; 0]);
    client.ok("two__overview", json!({})).await;
}
