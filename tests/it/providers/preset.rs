//! The Playwright preset, with the real server and real Chromium.

use serde_json::json;

use super::{in_tests, listed, odd::official_reports};
use crate::support::{Process, World, assert_has, assert_lacks, free_port};

#[tokio::test]
async fn a_browser_that_runs_no_code_and_reaches_no_file() {
    let mut world = World::new();
    let add = ["providers", "add", "browser", "--preset", "playwright"];
    assert_has(&world.run(&add).await.failed(1), "install Node.js");
    // There is no registry here, so npx finds the pinned version above its working folder.
    std::os::unix::fs::symlink(
        in_tests("clients/node_modules"),
        world.home.join("node_modules"),
    )
    .unwrap();
    world.with_system_programs();
    let page = r#"<title>Shop</title><button onclick="this.textContent = 'Bought'">Buy</button>"#;
    world.write("shop.html", page);
    let secret = world.write(world.home.join("private.txt"), "hunter2");
    let port = free_port().to_string();
    let site = Process::spawn(
        world
            .script("serve-files.mjs")
            .arg(&world.shared)
            .arg(&port),
    );
    site.printed("listening").await;
    let (_instance, client) = world.serve().await;
    assert_has(&world.run(&add).await.ok(), "your local network");

    let tools = listed(&client, "browser__").await.join(" ");
    for left_out in ["evaluate", "run_code", "upload", "drop"] {
        assert_lacks(&tools, left_out);
    }
    client
        .err("browser__browser_run_code_unsafe", json!({"code": "1"}))
        .await;
    let browse = async |tool: &str, arguments| {
        client
            .call(&format!("browser__browser_{tool}"), arguments)
            .await
    };
    let opened = browse(
        "navigate",
        json!({"url": format!("http://127.0.0.1:{port}/shop.html")}),
    )
    .await;
    assert_has(&opened.text, "Shop");
    let snapshot = browse("snapshot", json!({})).await.text;
    let button = snapshot
        .split_once("\"Buy\" [ref=")
        .unwrap_or_else(|| panic!("{snapshot}"))
        .1;
    let clicked = browse("click", json!({"target": button.split(']').next()})).await;
    assert!(!clicked.is_error, "{}", clicked.text);
    assert_has(&browse("snapshot", json!({})).await.text, "Bought");
    assert_has(
        &browse("take_screenshot", json!({}))
            .await
            .result
            .to_string(),
        "image/png",
    );

    let saved = browse("snapshot", json!({"filename": ".npmrc"})).await;
    assert_has(&saved.text, "does not allow the argument `filename`");
    let served = client.tools().await;
    assert!(
        served
            .iter()
            .all(|tool| tool["inputSchema"]["properties"].get("filename").is_none())
    );
    let unset = world
        .run(&["config", "unset", "providers.browser.deny_arguments"])
        .await;
    assert_has(&unset.failed(2), "the arguments that you deny");
    for scheme in [
        "file://",
        "FILE://",
        "view-source:file://",
        " file://",
        "view-source:view-source:file://",
    ] {
        let url = format!("{scheme}{}", secret.display());
        for (tool, arguments) in [
            ("navigate", json!({"url": url})),
            ("tabs", json!({"action": "new", "url": url})),
        ] {
            let seen =
                browse(tool, arguments).await.text + &browse("snapshot", json!({})).await.text;
            assert_lacks(&format!("{tool} {url}: {seen}"), "hunter2");
        }
    }
    official_reports(&world, &client, &[]).await;
}
