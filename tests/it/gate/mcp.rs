//! The MCP endpoint and the dispatcher behind it.

use serde_json::{Value, json};

use crate::support::{World, assert_has};

#[tokio::test]
async fn every_revision_that_has_initialize_is_agreed_to() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    for revision in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let hello = json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        let result = mcp.rpc("initialize", hello).await["result"].take();
        assert_eq!(result["protocolVersion"], revision);
        assert!((100..=1_500).contains(&result["instructions"].as_str().unwrap().chars().count()));
        let call = mcp
            .request("tools/call", json!({"name": "overview"}))
            .header("mcp-protocol-version", revision);
        let answer: Value = call
            .header("mcp-session-id", "stale")
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        assert_eq!(answer["result"]["isError"], false);
    }
    assert_eq!(
        mcp.http
            .get(&mcp.url)
            .bearer_auth(&mcp.token)
            .send()
            .await
            .unwrap()
            .status(),
        405
    );
}

#[tokio::test]
async fn batches_are_served_for_2025_03_26_alone() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let note = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let ping = |id| json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
    let batch = json!([ping(7), note, ping(8), 5]);
    let answers: Value = mcp.post(&batch).send().await.unwrap().json().await.unwrap();
    assert_eq!(
        [&answers[0]["id"], &answers[1]["id"], &answers[2]["id"]],
        [&json!(7), &json!(8), &json!(null)]
    );
    assert!(answers[2]["error"].is_object());
    assert_eq!(mcp.post(&json!([note])).send().await.unwrap().status(), 202);
    assert_eq!(
        mcp.post(&batch)
            .header("mcp-protocol-version", "2025-06-18")
            .send()
            .await
            .unwrap()
            .status(),
        400
    );
    for size in [0, 33] {
        assert_eq!(
            mcp.post(&json!(vec![ping(1); size]))
                .send()
                .await
                .unwrap()
                .status(),
            400
        );
    }
}

#[tokio::test]
async fn origin_is_checked_when_present() {
    let world = World::new();
    let _instance = world.start(&["--origin", "https://box.example"]).await;
    let mcp = world.client("tester", "operate").await;
    for (origin, status) in [
        ("https://box.example", 200),
        ("https://claude.ai", 200),
        ("https://chatgpt.com", 200),
        ("http://localhost:6274", 200),
        ("https://evil.example", 403),
        ("https://claude.ai.evil.example", 403),
        ("http://box.example", 403),
        ("null", 403),
    ] {
        let response = mcp
            .request("tools/list", json!({}))
            .header("origin", origin)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{origin}");
        assert_eq!(
            response
                .headers()
                .get("access-control-allow-origin")
                .is_some(),
            status == 200
        );
    }
    let preflight = mcp
        .http
        .request(reqwest::Method::OPTIONS, &mcp.url)
        .header("origin", "http://localhost:6274");
    assert_eq!(preflight.send().await.unwrap().status(), 204);
}

#[tokio::test]
async fn bad_calls_say_what_to_correct() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    world.write("a.txt", "one\n");
    assert_eq!(
        mcp.rpc("tools/call", json!({"name": "no_such_tool"})).await["error"]["code"],
        -32602
    );
    assert_has(&mcp.err("read_text_file", json!({})).await, "`path`");
    assert_has(
        &mcp.err("read_text_file", json!({"path": "a.txt", "head": "many"}))
            .await,
        "head",
    );
    assert_has(
        &mcp.err("read_text_file", json!({"path": "a.txt", "lines": 1}))
            .await,
        "It takes: path",
    );
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "a.txt", "head": null}))
            .await,
        "one\n"
    );
}

#[tokio::test]
async fn overview_gives_the_folders_and_their_instructions() {
    let world = World::new();
    world.write("AGENTS.md", "Run the tests with make.\n");
    let (_instance, mcp) = world.serve().await;
    let overview = mcp.ok("overview", json!({})).await;
    for part in [
        world.shared.to_str().unwrap(),
        "`operate`",
        "Run the tests with make.",
    ] {
        assert_has(&overview, part);
    }
}

#[tokio::test]
async fn the_tool_list_is_small_annotated_and_plain() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let tools = mcp.tools().await;
    let list = json!(tools).to_string();
    assert!(list.len() < 16_000, "{} bytes", list.len());
    for unwelcome in [r#""type":["#, r#""format":"#, "$ref", "anyOf", "oneOf"] {
        assert!(!list.contains(unwelcome), "{unwelcome} in {list}");
    }
    for tool in &tools {
        assert!(
            tool["title"].is_string() && tool["annotations"]["readOnlyHint"].is_boolean(),
            "{tool}"
        );
    }
}

#[tokio::test]
async fn the_tool_definitions_are_pinned() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    insta::assert_json_snapshot!(mcp.tools().await);
}
