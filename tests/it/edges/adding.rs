//! `edge add` and `edge remove`: what runs beside what, and what is kept.

use super::{standins::*, *};
use crate::support::{assert_has, assert_lacks};

async fn kinds_become(world: &World, kinds: &[&str]) -> Value {
    let fits = |status: &Value| {
        let edges = status["edges"].as_array().into_iter().flatten();
        let up = edges.filter(|edge| edge["phase"] == "up");
        up.map(|edge| edge["kind"].as_str().unwrap())
            .eq(kinds.iter().copied())
    };
    world.status_when("these edges to be up", fits).await
}

#[tokio::test]
async fn an_added_edge_outlives_a_restart_and_a_switch_but_not_local() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.install::<Tailscale>();
    assert_has(&world.run(&["edge", "add", "--quick"]).await.ok(), "added");
    let mut instance = world.start(&[]).await;
    let quick = kinds_become(&world, &["funnel", "quick"]).await["edges"][1]["origin"].take();
    assert_eq!(issuer(&world).await, "https://box.tail0.ts.net");

    world.run(&["edge", "save", "--origin", HOST]).await.ok();
    world.run(&["edge", "add", "--funnel"]).await.ok();
    let status = kinds_become(&world, &["external", "quick", "funnel"]).await;
    assert_eq!(status["edges"][1]["origin"], quick, "it was not restarted");
    assert_has(
        &world.run(&["status"]).await.stdout,
        quick.as_str().unwrap(),
    );

    world.run(&["edge", "remove", "funnel"]).await.ok();
    assert_eq!(standins.state::<Tailscale>().serve, json!({}));
    world.run(&["edge", "save", "--quick"]).await.ok();
    assert_eq!(
        kinds_become(&world, &["quick"]).await["edge"]["origin"],
        quick
    );
    world.run(&["edge", "add", "--funnel"]).await.ok();
    instance.stop().await;

    let _instance = world.start(&["--local"]).await;
    kinds_become(&world, &["local"]).await;
    world.run(&["edge", "add", "--funnel"]).await.ok();
    kinds_become(&world, &["local", "funnel"]).await;
}

#[tokio::test]
async fn a_broken_first_edge_is_reported_and_the_added_one_does_not_take_its_place() {
    let (world, _standins) = machine_with::<Cloudflared>();
    world.run(&["edge", "add", "--quick"]).await.ok();
    let _instance = world.start(&[]).await;
    assert_has(
        &finding(&world, "tailscale_missing", "blocked").await,
        "Edge funnel: ",
    );
    let status = kinds_become(&world, &["quick"]).await;
    assert_eq!(status["edge"]["kind"], "funnel");
    let url = format!("{}/mcp", status["edges"][1]["origin"].as_str().unwrap());
    assert_eq!(status["url"], url);
    assert_eq!(world.json(&["credentials"]).await["url"], url);
    let said = world.run(&["status"]).await.stdout;
    assert_has(&said, "Added edges run meanwhile");
    assert_lacks(&said, "(not public)");
}

#[tokio::test]
async fn edges_that_clash_are_refused_with_the_reason() {
    let world = World::new();
    world.run(&["edge", "save", "--origin", HOST]).await.ok();
    for (args, reason) in [
        ("add --origin other.example.com", "of this kind already"),
        (
            "add --acme --origin mcp.example.com",
            "of this origin already",
        ),
        ("add --local", "always served"),
        ("add", "name the edge to add"),
        ("remove external", "is the first edge"),
        ("remove ngrok", "cloudflare"),
    ] {
        let args: Vec<_> = ["edge"].into_iter().chain(args.split(' ')).collect();
        assert_has(&world.run(&args).await.failed(2), reason);
    }
    assert_has(
        &world.run(&["edge", "remove", "quick"]).await.ok(),
        "no such",
    );
    world.write_config(&"[[added_edges]]\nkind = \"quick\"\n".repeat(2));
    assert_has(&world.run(&["config", "check"]).await.failed(2), "keep one");
    world.write_config("[added_edges]\nkind = \"quick\"\n");
    let said = world.run(&["config", "check"]).await.failed(2);
    assert_has(&said, "double brackets");
}

#[tokio::test]
async fn an_added_edge_is_neither_replaced_nor_left_out_in_silence() {
    let world = World::new();
    let add = async |origin| world.run(&["edge", "add", "--origin", origin]).await.ok();
    assert_lacks(&add("one.example.com").await, "instead of");
    assert_has(&add("two.example.com").await, "instead of");

    let proxy = |table, origin| format!("{table}\nkind = \"external\"\norigin = \"{origin}\"\n");
    world.write_config(&(proxy("[edge]", HOST) + &proxy("[[added_edges]]", "two.example.com")));
    let warning = "`external` does not run";
    assert_has(&world.run(&["config", "check"]).await.ok(), warning);
    let _instance = world.start(&[]).await;
    assert_has(&world.json(&["status"]).await.to_string(), warning);
    world.run(&["edge", "remove", "external"]).await.ok();
    assert_lacks(&world.json(&["status"]).await.to_string(), warning);
}

#[tokio::test]
async fn a_backup_has_each_edge_with_its_secret_and_no_client_reads_that() {
    let (world, standins) = machine_with::<Cloudflared>();
    let key = world.write("key.txt", "sk-made-up-key-for-tests");
    let (tunnel, credentials) = (format!("tunnel_{:032}", 7), standins.credentials_file());
    let flags = ["--tunnel", credentials.to_str().unwrap(), "--origin", HOST];
    world
        .run(&[&["edge", "save"][..], &flags].concat())
        .await
        .ok();
    let flags = [
        "--openai-tunnel",
        &tunnel,
        "--openai-key-file",
        key.to_str().unwrap(),
    ];
    world
        .run(&[&["edge", "add"][..], &flags].concat())
        .await
        .ok();
    let (mut instance, mcp) = world.serve().await;
    assert_lacks(
        &mcp.err("read_text_file", json!({"path": "key.txt"})).await,
        "made-up",
    );
    instance.stop().await;
    let backup = world.dir.join("backup.tar");
    world.run(&["backup", backup.to_str().unwrap()]).await.ok();
    for lost in [&key, &credentials] {
        std::fs::remove_file(lost).unwrap();
    }
    std::fs::remove_dir_all(world.state_dir()).unwrap();

    for args in [["restore", backup.to_str().unwrap()], ["config", "show"]] {
        assert_has(&world.run(&args).await.ok(), "MCP Tunnel, added");
    }
    standins.install::<TunnelClient>();
    let _instance = world.start(&[]).await;
    kinds_become(&world, &["cloudflare", "openai"]).await;
}
