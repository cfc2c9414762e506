//! `providers add` and `providers import`, with what people really type and save.

use serde_json::json;

use super::{Scripted, add, in_tests, listed, node, official, tool, when};
use crate::support::{World, assert_has, assert_lacks};

#[tokio::test]
async fn bad_input_is_explained_and_adds_nothing() {
    let world = World::new();
    for (line, code, why) in [
        ("a__b -- x", 2, "can't name a provider"),
        ("p", 2, "--url"),
        ("p -- nosuchprogram", 1, "there is no program nosuchprogram"),
        ("p --url example.com/mcp", 1, "write it whole"),
        ("p --url http://203.0.113.9/mcp", 1, "unencrypted"),
        ("p --url http://127.0.0.1:1/mcp", 1, "can't be reached"),
        (
            "p --url http://127.0.0.1:1/mcp --header nocolon",
            2,
            "'Name: value'",
        ),
        ("p --url http://127.0.0.1:1/mcp --env A=b", 1, "--header"),
        ("p --env UNSET -- x", 2, "not set here"),
    ] {
        let args: Vec<&str> = ["providers", "add"]
            .into_iter()
            .chain(line.split(' '))
            .collect();
        assert_has(&world.run(&args).await.failed(code), why);
    }
    assert_eq!(
        world.json(&["providers", "list"]).await["providers"],
        json!([])
    );
    let provider = Scripted::added(&world, "p").await;
    assert_has(
        &provider.add(&world, &[]).await.failed(1),
        "there already is a provider p",
    );
    let many: Vec<_> = (0..501)
        .map(|number| tool(&format!("t{number}"), ""))
        .collect();
    assert_has(
        &Scripted::new(&world, "many", &many)
            .add(&world, &[])
            .await
            .failed(1),
        "more than 500 tools",
    );
}

#[tokio::test]
async fn code_that_a_client_can_write_is_never_run() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::new(&world, "p", &[tool("run", "Runs.")]);
    let script = std::fs::read(in_tests("it/providers/scripted.mjs")).unwrap();
    let folder = provider.folder.to_str().unwrap();
    world.write("server.mjs", &script);
    let refusal = add(&world, "p", &[], &[&node(), "shared/server.mjs", folder]).await;
    assert_has(&refusal.failed(1), "clients can write");
    assert_eq!(provider.log(), "");

    world.write(world.dir.join("code/server.mjs"), &script);
    add(&world, "p", &[], &[&node(), "code/server.mjs", folder])
        .await
        .ok();
    client.ok("p__run", json!({})).await;
    world.run(&["folders", "add", "code"]).await.ok();
    when(&world, "p", "blocked").await;
    assert_has(&client.err("p__run", json!({})).await, "is blocked");
    assert_has(&world.run(&["status"]).await.ok(), "provider_blocked");
    world
        .run(&["folders", "add", "code", "--read-only"])
        .await
        .ok();
    when(&world, "p", "ready").await;
}

#[tokio::test]
async fn an_editors_file_is_imported_server_by_server() {
    let mut world = World::new();
    world.set("MY_KEY", "hush-from-shell");
    let (_instance, client) = world.serve().await;
    let bridge = world.json(&["bridge", "--config", "cursor"]).await;
    let mut file: serde_json::Value = bridge[0]["text"].as_str().unwrap().parse().unwrap();
    let servers = &mut file["mcpServers"];
    servers["My Files"] =
        json!({"command": node(), "args": [official("filesystem"), "${workspaceFolder}/shared"]});
    servers["all"] = json!({"command": node(), "args": [official("everything")], "env": {"KEY": "${env:MY_KEY}"}});
    servers["broken"] = json!({"command": "nosuchprogram"});
    let saved = format!("\u{feff}// As Notepad saves it.\n{file:#}").replace('\n', "\r\n");
    world.write(world.dir.join(".cursor/mcp.json"), saved);

    let outcomes = async || {
        let imported = world
            .run(&["--json", "providers", "import", ".cursor/mcp.json"])
            .await;
        assert_eq!(imported.code, Some(1));
        let report = imported.json();
        let servers = report["servers"].as_array().unwrap().iter();
        json!(servers.map(|server| &server["outcome"]).collect::<Vec<_>>())
    };
    assert_eq!(
        outcomes().await,
        json!(["skipped", "added", "added", "failed"])
    );
    assert_eq!(
        outcomes().await,
        json!(["skipped", "skipped", "skipped", "failed"])
    );
    let allowed = client
        .ok("my-files__list_allowed_directories", json!({}))
        .await;
    assert_has(&allowed, world.shared.to_str().unwrap());
    assert_has(
        &client.ok("all__get-env", json!({})).await,
        "hush-from-shell",
    );
    assert_eq!(listed(&client, "edgeward__").await, [""; 0]);
    assert_lacks(
        &std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap(),
        "hush-",
    );

    world.write("bad.json", "{\n\"mcpServers\": {\n oops");
    assert_has(
        &world
            .run(&["providers", "import", "shared/bad.json"])
            .await
            .failed(2),
        "line 3",
    );
}

#[tokio::test]
async fn claude_codes_servers_for_one_project_are_named_and_can_be_imported() {
    let world = World::new();
    let provider = Scripted::new(&world, "db", &[tool("run", "Runs.")]);
    let [node, args @ ..] = provider.command();
    let project = world.dir.join("my app");
    std::fs::create_dir(&project).unwrap();
    let working = json!({"command": node, "args": args});
    let file = json!({"mcpServers": {}, "projects": {
        "/other": {"mcpServers": {"db": {"command": "nosuchprogram"}}},
        "/plain": {"mcpServers": {}},
        project.to_str().unwrap(): {"mcpServers": {"db": working, "off": working}, "disabledMcpServers": ["off"]},
    }});
    world.write(world.dir.join("claude.json"), file.to_string());
    let import = async |flags: &[&str]| {
        let args = [&["providers", "import", "claude.json"], flags].concat();
        world.run(&args).await
    };
    let told = import(&[]).await.ok();
    assert_has(
        &told,
        "db: skipped, because it belongs to one project; import it with --project /other\n",
    );
    assert_has(&told, "my app'");
    assert_has(
        &import(&["--project", "/plain"]).await.failed(2),
        "no server for the project",
    );
    let told = import(&["--project", "my app/"]).await.ok();
    assert_has(&told, "db: added as db");
    assert_has(&told, "off: skipped, because it is disabled there");
}

#[tokio::test]
async fn secrets_outlast_a_slip_in_the_config_and_go_on_the_owners_word() {
    let world = World::new();
    let provider = Scripted::new(&world, "mail", &[tool("run", "Runs.")]);
    provider.add(&world, &["--env", "KEY=hush-kept"]).await.ok();
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    let list = async || world.json(&["providers", "list"]).await;

    world.write_config(&config.replace("providers.mail", "providers.mial"));
    world.start_local().await.stop().await;
    add(&world, "mail", &[], &["nosuchprogram"]).await.failed(1);
    assert_has(
        &world.run(&["providers", "list"]).await.ok(),
        "`edgeward providers remove mail`",
    );
    world.write_config(&config);
    assert_eq!(list().await["providers"][0]["secrets"], json!(["KEY"]));
    assert_eq!(list().await["left_over"], json!([]));

    world.write_config("# No providers.\n");
    world.run(&["providers", "remove", "mail"]).await.ok();
    world.write_config(&config);
    assert_eq!(list().await["providers"][0]["secrets"], json!([]));
}
