//! The official MCP clients, through a real nginx that ends TLS, and consent in real Chromium.

use serde_json::json;

use crate::support::{Output, TlsProxy, World, assert_has};

/// Discovers, registers, passes consent, refreshes, lists tools and reads a file.
async fn walks_the_whole_way(script: &str, path: &str, mode: &str, revision: &str) {
    let mut world = World::new();
    world.write("hello.txt", "hello from the machine\n");
    let proxy = TlsProxy::start(&world).await;
    world.set("PUBLIC_ORIGIN", &proxy.origin);
    let _instance = world.start(&["--root", "shared"]).await;

    let mut client = world.script(script);
    client
        .args([&format!("{}{path}", proxy.origin), mode])
        .env("PASSPHRASE", world.passphrase().await);
    client
        .env("NODE_EXTRA_CA_CERTS", &proxy.ca_file)
        .env("SSL_CERT_FILE", &proxy.ca_file);
    let report: serde_json::Value = Output::of(&mut client).await.ok().parse().unwrap();

    assert_eq!(report["revision"], revision);
    assert_eq!(
        (&report["consents"], &report["refreshed"]),
        (&json!(1), &json!(true))
    );
    assert_eq!(report["text"], "hello from the machine\n");
    for tool in [
        "overview",
        "read_text_file",
        "list_directory",
        "find_path",
        "search_content",
    ] {
        assert!(
            report["tools"].as_array().unwrap().contains(&json!(tool)),
            "{report}"
        );
    }
    assert_eq!(world.json(&["status"]).await["state"], "verified");
}

#[tokio::test]
async fn typescript_on_the_old_protocol() {
    walks_the_whole_way("official.mjs", "/mcp", "legacy", "2025-11-25").await;
}

#[tokio::test]
async fn typescript_on_2026_07_28() {
    walks_the_whole_way("official.mjs", "/mcp", "2026-07-28", "2026-07-28").await;
}

#[tokio::test]
async fn python_on_the_old_protocol() {
    walks_the_whole_way("official.py", "/mcp", "legacy", "2025-11-25").await;
}

#[tokio::test]
async fn python_on_2026_07_28() {
    walks_the_whole_way("official.py", "/mcp", "auto", "2026-07-28").await;
}

#[tokio::test]
async fn a_url_that_lacks_its_path_or_ends_in_a_slash() {
    walks_the_whole_way("official.mjs", "", "legacy", "2025-11-25").await;
    walks_the_whole_way("official.mjs", "/mcp/", "2026-07-28", "2026-07-28").await;
    walks_the_whole_way("official.py", "", "auto", "2026-07-28").await;
}

#[tokio::test]
async fn consent_in_chromium_reaches_a_callback_on_another_origin() {
    let world = World::new();
    let _instance = world.start_local().await;
    let mut script = world.browser_script("consent-in-chromium.mjs").await;
    let overview = Output::of(script.arg(format!("{}/mcp", world.gate())))
        .await
        .ok();
    assert_has(&overview, "TypeScript client, with the profile `observe`");
}
