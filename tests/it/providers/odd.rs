//! One odd definition, or one odd block, harms nothing else.

use serde_json::{Value, json};

use super::{Scripted, listed, tool, when};
use crate::support::{Mcp, Output, World, assert_has};

fn with_input(name: &str, schema: Value) -> Value {
    json!({"name": name, "inputSchema": schema})
}

fn with_output(name: &str, schema: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "outputSchema": schema})
}

fn counted() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
}

fn repairable() -> Vec<Value> {
    let of = |property: Value| json!({"type": "object", "properties": {"a": property}});
    vec![
        tool("run", "Runs."),
        with_input(
            "null_required",
            json!({"type": "object", "properties": null, "required": null}),
        ),
        with_input("null_schema", Value::Null),
        json!({"name": "no_schema", "description": 7, "title": [], "icons": "x", "_meta": 1}),
        with_input(
            "quoted_schema",
            of(json!({"type": "string"})).to_string().into(),
        ),
        with_input(
            "php",
            json!({"properties": [], "required": "a", "$schema": 4}),
        ),
        with_input(
            "draft_3",
            json!({"type": ["object", "null"], "properties": {
            "a": {"type": "string", "required": true}, "b": true, "c": "number", "d": {"default": null, "enum": null},
        }, "required": ["c", "c", 1]}),
        ),
        with_input(
            "bad_header",
            of(json!({"type": "array", "x-mcp-header": "no good"})),
        ),
        with_input(
            "header",
            of(json!({"type": "string", "x-mcp-header": "Region"})),
        ),
        json!({"name": "hints", "inputSchema": {}, "annotations": {"readOnlyHint": "yes", "title": null}}),
        with_output("counted", counted()),
        with_output("list_out", json!({"type": "array"})),
        with_output("lost_ref", of(json!({"$ref": "#/$defs/gone"}))),
        with_output("file_ref", of(json!({"$ref": "other.json"}))),
        with_output("bad_type", of(json!({"type": "int"}))),
        with_output(
            "python",
            of(
                json!({"type": "string", "pattern": "(?P<x>a)\\Z", "format": "uri", "id": "x", "nullable": true}),
            ),
        ),
    ]
}

fn past_repair() -> Vec<Value> {
    vec![
        with_input("number", json!(5)),
        with_input("of_text", json!({"type": "string"})),
        with_input("bad_property", json!({"properties": {"a": 5}})),
        tool("twin", "One."),
        tool("twin", "Another."),
        json!({"description": "No name."}),
    ]
}

/// What the official TypeScript and Python clients made of the list and the calls, five in all.
pub(super) async fn official_reports(world: &World, client: &Mcp, calls: &[Value]) -> Vec<Value> {
    let mut reports = Vec::new();
    for script in ["every-tool.mjs", "every-tool.py"] {
        let mut command = world.script(script);
        command
            .args([&client.url, &json!(calls).to_string()])
            .env("TOKEN", &client.token);
        let printed = Output::of(&mut command).await.ok();
        reports.extend(serde_json::from_str::<Vec<Value>>(&printed).unwrap());
    }
    assert_eq!(reports.len(), 5);
    reports
}

#[tokio::test]
async fn each_definition_is_repaired_or_named_on_every_transport() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let (all, mut servers) = ([repairable(), past_repair()].concat(), Vec::new());
    let modes = ["stdio", "json", "events"];
    for mode in modes {
        let provider = Scripted::new(&world, mode, &all);
        provider.set("mode", mode);
        provider.set("page", "100");
        if mode == "stdio" {
            let shown = provider.add(&world, &[]).await.ok();
            assert_has(&shown, "two different tools have its name");
        } else {
            servers.push(provider.add_by_url(&world).await);
        }
        assert_eq!(listed(&client, mode).await.len(), repairable().len());
        let unfit = json!(["#22", "bad_property", "number", "of_text", "twin"]);
        assert_eq!(when(&world, mode, "ready").await["unfit"], unfit);
        let refusal = client.err(&format!("{mode}__number"), json!({})).await;
        assert_has(&refusal, "its input schema is no JSON object");
    }
    assert_has(&world.run(&["status"]).await.stdout, "provider_tool_unfit");

    let tools = client.tools().await;
    let served = |name: &str| {
        tools
            .iter()
            .find(|tool| tool["name"] == format!("stdio__{name}"))
            .unwrap()
    };
    assert_eq!(
        served("null_required")["inputSchema"],
        json!({"type": "object"})
    );
    assert_eq!(
        served("draft_3")["inputSchema"],
        json!({"type": "object", "required": ["c", "a"], "properties": {
            "a": {"type": "string"}, "b": {}, "c": {"type": "number"}, "d": {"default": null},
        }})
    );
    assert_eq!(
        served("quoted_schema")["inputSchema"]["properties"]["a"]["type"],
        "string"
    );
    assert_eq!(served("counted")["outputSchema"], counted());
    for name in ["list_out", "lost_ref", "file_ref", "bad_type"] {
        assert_eq!(served(name).get("outputSchema"), None, "{name}");
    }

    let names = Vec::from_iter(tools.iter().map(|tool| &tool["name"]));
    let calls = [
        json!({"name": "json__null_schema", "arguments": {}}),
        json!({"name": "stdio__header", "arguments": {"a": "eu"}}),
        json!({"name": "stdio__python", "arguments": {"result": {"structuredContent": {"a": null}}}}),
    ];
    for report in official_reports(&world, &client, &calls).await {
        assert_eq!(
            report,
            json!({"tools": names, "errors": [false, false, false]})
        );
    }
}

#[tokio::test]
async fn each_block_is_repaired_or_named() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::new(
        &world,
        "p",
        &[tool("run", ""), with_output("counted", counted())],
    );
    provider.add(&world, &[]).await.ok();
    let (png, text) = (
        "iVBORw0KGgo=",
        |text: &str| json!({"type": "text", "text": text}),
    );
    let image = json!({"type": "image", "data": png, "mimeType": "image/png"});
    let held = |kind, why| {
        text(&format!(
            "[The provider's {kind} block is held back here, because {why}.]"
        ))
    };
    let (odd, repaired): (Vec<Value>, Vec<Value>) = [
        (json!("bare"), text("bare")),
        (json!({"type": "text", "text": {"a": 1}, "annotations": 5}), text(r#"{"a":1}"#)),
        (json!({"type": "json", "json": 1}), text(r#"{"type":"json","json":1}"#)),
        (json!({"type": "image", "data": "data:image/png;base64,iVBORw0K\nGgo"}), image.clone()),
        (json!({"type": "image", "data": png, "mime_type": "image/png"}), image),
        (json!({"type": "image", "data": "https://x.example/a.png", "mimeType": "image/png"}), held("image", "its data is not base64")),
        (json!({"type": "audio"}), held("audio", "a field that it needs is missing")),
        (json!({"type": "resource_link", "uri": "x://a", "size": -1}), json!({"type": "resource_link", "uri": "x://a", "name": "x://a"})),
        (json!({"type": "resource_link", "uri": "/a/b", "name": "b"}), json!({"type": "resource_link", "uri": "file:///a/b", "name": "b"})),
        (json!({"type": "resource", "resource": {"uri": "b.txt", "text": "t"}}), json!({"type": "resource", "resource": {"uri": "urn:b.txt", "text": "t"}})),
        (
            json!({"type": "text", "text": "t", "annotations": {"priority": 5, "lastModified": "yesterday"}}),
            json!({"type": "text", "text": "t", "annotations": {}}),
        ),
    ]
    .into_iter()
    .unzip();
    let mut calls = Vec::new();
    let mut answer = async |tool: &str, result: Value| {
        calls.push(json!({"name": tool, "arguments": {"result": result}}));
        client.call(tool, json!({"result": result})).await
    };
    let blocks = answer("p__run", json!({"content": odd, "isError": "false"})).await;
    assert_eq!(blocks.result["content"], json!(repaired));
    assert_eq!(
        answer(
            "p__run",
            json!({"content": "words", "_meta": {"progressToken": []}})
        )
        .await
        .text,
        "words"
    );
    assert_eq!(
        answer("p__run", json!({"structuredContent": [1, 2]}))
            .await
            .text,
        "[1,2]"
    );
    let as_text = answer("p__counted", json!({"content": [text(r#"{"n": 1}"#)]})).await;
    assert_eq!(as_text.result["structuredContent"], json!({"n": 1}));
    let broken = answer("p__counted", json!({"structuredContent": {"n": "many"}})).await;
    assert_has(&broken.text, "{\"n\":\"many\"}\n[The call succeeded");
    answer("p__counted", json!({"content": [text("done")]})).await;
    answer(
        "p__counted",
        json!({"structuredContent": {"why": "no"}, "isError": true}),
    )
    .await;
    for report in official_reports(&world, &client, &calls).await {
        assert_eq!(
            report["errors"],
            json!([false, false, false, false, true, true, true])
        );
    }
}

#[tokio::test]
async fn marked_arguments_go_as_headers_on_each_hop() {
    let (world, laptop) = (World::new(), World::new());
    let ((_instance, client), _second) = (world.serve().await, laptop.start_local().await);
    let marked = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    Scripted::new(&laptop, "p", &[with_input("deploy", marked)])
        .add(&laptop, &[])
        .await
        .ok();
    super::real::add_machine(&world, "laptop", &laptop).await;
    // The laptop refuses a call whose header is missing.
    assert_eq!(
        client
            .ok("laptop__p__deploy", json!({"region": "eu"}))
            .await,
        "deploy"
    );

    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": "laptop__p__deploy", "arguments": {"region": "eu"}, "_meta": meta});
    let send = async |client: &Mcp, region: &str| {
        let request = (client.request("tools/call", params.clone()))
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", "laptop__p__deploy")
            .header("mcp-param-region", region);
        request.send().await.unwrap().json::<Value>().await.unwrap()
    };
    assert_eq!(send(&client, "us").await["error"]["code"], -32020);
    let signed = &send(&client, "eu").await["result"]["_meta"];
    assert_eq!(
        signed["io.modelcontextprotocol/serverInfo"]["name"],
        "edgeward"
    );

    // A client on stdio has no headers.
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let input = std::fs::File::open(world.write("line", format!("{message}\n"))).unwrap();
    let bridged = Output::of(world.command(&["bridge"]).stdin(input))
        .await
        .json();
    assert_eq!(bridged["result"]["content"][0]["text"], "deploy");

    let mut suite = world.script("conformance.mjs");
    suite.args([
        "server",
        &world.gate(),
        "http-custom-header-server-validation@2026-07-28",
    ]);
    crate::gate::conformance::assert_passed(
        &Output::of(suite.env("TOKEN", &client.token)).await.json(),
    );
}
