//! OpenAI's tunnel, against the tunnel-client stand-in.

use super::{standins::*, *};
use crate::support::{Output, assert_has, assert_lacks, program};

const ID: &str = "tunnel_0123456789abcdef0123456789abcdef";
const KEY: &str = "sk-made-up-for-tests";

/// Sends a request as ChatGPT would, and waits for its answer.
async fn ask(standins: &Standins, method: &str, params: Value) -> Value {
    let id = fastrand::u32(..);
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    standins.steer(|client: &mut TunnelClient| client.requests.push(request));
    let answer = async || {
        standins
            .state::<TunnelClient>()
            .responses
            .into_iter()
            .find(|answer| answer["id"] == id)
    };
    eventually("an answer through the tunnel", answer).await
}

fn set_network(standins: &Standins, network: Network) {
    standins.steer(|client: &mut TunnelClient| client.network = network);
}

#[tokio::test]
async fn calls_arrive_as_a_client_that_the_owner_can_see_limit_and_revoke() {
    let (mut world, standins) = machine_with::<TunnelClient>();
    let state = world.dir.join("state elsewhere");
    std::os::unix::fs::symlink(&state, world.state_dir()).unwrap();
    world
        .set("EDGEWARD_HOME", state)
        .set("OPENAI_API_KEY", KEY)
        .set("TUNNEL_CLIENT_HTTP_PROXY", "http://127.0.0.1:2")
        .set("MCP_SERVER_URL", "http://127.0.0.1:1");
    world.write("hello.txt", "hello");
    let _instance = world
        .start(&["--openai-tunnel", ID, "--root", "shared"])
        .await;
    up(&world).await;

    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "ChatGPT", "version": "1"}});
    ask(&standins, "initialize", hello).await;
    let read = json!({"name": "read_text_file", "arguments": {"path": "hello.txt"}});
    let answer = ask(&standins, "tools/call", read.clone()).await;
    assert_eq!(answer["result"]["content"][0]["text"], "hello", "{answer}");

    let env = nth_call::<TunnelClient>(&standins, 1).await.env;
    assert_eq!(env["CONTROL_PLANE_HTTP_PROXY"], "http://127.0.0.1:2");
    assert_eq!(world.json(&["status"]).await["state"], "verified");

    let clients = world.json(&["clients", "list"]).await;
    let client = &clients["clients"][0];
    assert_eq!(client["name"], "openai-tunnel", "{clients}");
    let id = client["id"].as_str().unwrap();
    world.run(&["clients", "profile", id, "observe"]).await.ok();
    let overview = ask(&standins, "tools/call", json!({"name": "overview"})).await;
    assert_has(&overview.to_string(), "`observe`");

    world.run(&["clients", "revoke", id]).await.ok();
    assert!(ask(&standins, "tools/call", read.clone()).await["error"].is_object());
    // A restart of the tunnel must not let it back in.
    signal(
        nth_call::<TunnelClient>(&standins, 1).await.pid,
        Signal::KILL,
    );
    nth_call::<TunnelClient>(&standins, 2).await;
    up(&world).await;
    let answer = ask(&standins, "tools/call", read.clone()).await;
    assert_has(&answer["error"].to_string(), "is revoked");
    world.run(&["clients", "restore", id]).await.ok();
    assert!(ask(&standins, "tools/call", read).await["result"].is_object());
}

#[tokio::test]
async fn a_call_that_waits_holds_up_no_other() {
    let (mut world, standins) = machine_with::<TunnelClient>();
    let script = format!(
        "#!/bin/sh\nuntil [ -e go ]; do {:?} 0.1; done\n",
        program("sleep")
    );
    let script = world.write(world.dir.join("wait"), script);
    Output::of(
        world
            .program(program("install"))
            .arg(script)
            .arg(&world.bin),
    )
    .await
    .ok();
    world.set("OPENAI_API_KEY", KEY);
    let _instance = world
        .start(&["--openai-tunnel", ID, "--root", "shared"])
        .await;
    world
        .run(&["commands", "add", "--yes", "wait", "--unconfined"])
        .await
        .ok();
    up(&world).await;
    let wait = json!({"name": "run_cmd", "arguments": {"command": "wait"}});
    let go = json!({"name": "write_file", "arguments": {"path": "go", "content": ""}});
    let (waited, _) = tokio::join!(
        ask(&standins, "tools/call", wait),
        ask(&standins, "tools/call", go)
    );
    assert_ne!(waited["result"]["isError"], true, "{waited}");
    assert_lacks(&waited.to_string(), "task-");
}

#[tokio::test]
async fn its_socket_serves_only_its_own_tunnel_client() {
    let (mut world, standins) = machine_with::<TunnelClient>();
    let instance = world
        .set("OPENAI_API_KEY", KEY)
        .start(&["--openai-tunnel", ID])
        .await;
    let call = nth_call::<TunnelClient>(&standins, 1).await;
    let key = &call.env["EDGEWARD_TUNNEL_KEY"];
    assert_lacks(&(call.args.join(" ") + &instance.stderr()), key);
    let local = world.client("local", "observe").await;
    let at_socket = Mcp {
        url: call
            .args
            .iter()
            .find(|arg| arg.ends_with("/mcp"))
            .unwrap()
            .clone(),
        ..local.clone()
    };
    let keyless = Mcp {
        token: key.clone(),
        ..local
    };
    for (client, key, status) in [
        (&at_socket, "", 403),
        (&at_socket, "guess", 403),
        (&keyless, key, 401),
        (&at_socket, key, 200),
    ] {
        let request = client
            .request("tools/list", json!({}))
            .header("edgeward-tunnel-key", key);
        assert_eq!(request.send().await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn up_means_polling_whatever_readyz_says() {
    let (mut world, standins) = machine_with::<TunnelClient>();
    let _instance = world
        .set("CONTROL_PLANE_API_KEY", KEY)
        .start(&["--openai-tunnel", ID])
        .await;
    up(&world).await;
    set_network(&standins, Network::Down);
    assert_has(
        &finding(&world, "tunnel_disconnected", "failing").await,
        "network is unreachable",
    );
    set_network(&standins, Network::Open);
    up(&world).await;
    assert_eq!(standins.calls::<TunnelClient>().len(), 1);
}

#[tokio::test]
async fn a_refused_key_blocks_and_is_never_shown() {
    let (world, standins) = machine_with::<TunnelClient>();
    set_network(&standins, Network::Refused);
    let file = world.write(
        world.home.join("key"),
        format!("\u{feff}export OPENAI_API_KEY=\"{KEY}\"\r\n"),
    );
    world
        .run(&[
            "edge",
            "save",
            "--openai-tunnel",
            ID,
            "--openai-key-file",
            "~/key",
        ])
        .await
        .ok();
    let instance = world.start(&[]).await;
    let text = finding(&world, "tunnel_credentials_refused", "blocked").await;
    let call = nth_call::<TunnelClient>(&standins, 1).await;
    assert_eq!(call.env["CONTROL_PLANE_API_KEY"], KEY);
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    assert_lacks(
        &[
            text,
            config,
            call.args.join(" "),
            instance.stdout(),
            instance.stderr(),
        ]
        .concat(),
        KEY,
    );

    set_network(&standins, Network::Open);
    world.write(file, "sk-another");
    up(&world).await;
}

#[tokio::test]
async fn a_missing_program_and_a_missing_key_are_named() {
    let world = World::new();
    let _instance = world.start(&["--openai-tunnel", ID]).await;
    finding(&world, "tunnel_client_missing", "blocked").await;
    Standins::new(&world).install::<TunnelClient>();
    assert_has(
        &finding(&world, "tunnel_credentials_missing", "blocked").await,
        "--openai-key-file",
    );
}
