//! The panel and the approval page, in real Chromium.

use serde_json::json;

use crate::support::{Output, TlsProxy, World, assert_has};

#[tokio::test]
async fn a_new_user_gets_from_nothing_to_verified_then_undoes_and_revokes() {
    let world = World::new();
    let file = world.write("notes.txt", "Buy milk\nCall the plumber\n");
    let proxy = TlsProxy::start(&world).await;
    let _instance = world.start(&[]).await;
    let mut script = world.browser_script("first-run.mjs").await;
    script
        .args([world.run(&["panel"]).await.ok().trim(), &proxy.origin])
        .arg(&world.shared);
    assert_eq!(
        Output::of(script.env("NODE_EXTRA_CA_CERTS", &proxy.ca_file))
            .await
            .ok(),
        "walked through\n"
    );
    assert_eq!(
        std::fs::read_to_string(file).unwrap(),
        "Buy milk\nCall the plumber\n"
    );
    assert_eq!(world.json(&["clients", "list"]).await["clients"], json!([]));
}

#[tokio::test]
async fn every_page_fits_works_and_keeps_clients_text_as_text() {
    let mut world = World::new();
    let _instance = world
        .with_system_programs()
        .start(&["--origin", "https://mcp.example.com", "--root", "shared"])
        .await;
    let mcp = world
        .client("<img src=x onerror=alert(1)>", "operate")
        .await;
    mcp.ok(
        "write_file",
        json!({"path": "<i>notes.html", "content": "<script>alert(1)</script>\n"}),
    )
    .await;
    mcp.err("run_cmd", json!({"command": "mkdir '<b>made'"}))
        .await;
    crate::support::oauth::register(
        &world,
        json!({"client_name": "<u>New chat", "redirect_uris": ["https://chat.example/cb"]}),
    )
    .await;

    let mut script = world.browser_script("panel-tour.mjs").await;
    script
        .args([world.run(&["panel"]).await.ok().trim(), &mcp.url])
        .env("TOKEN", &mcp.token);
    assert_eq!(Output::of(&mut script).await.ok(), "toured\n");
    assert!(world.shared.join("<b>made").is_dir());
    assert_has(
        &world.run(&["callbacks", "list"]).await.ok(),
        "https://chat.example/cb",
    );
}

#[tokio::test]
async fn a_request_is_approved_at_phone_size() {
    let mut world = World::new();
    let (_instance, mcp) = world.with_system_programs().serve().await;
    let command = json!({"command": "mkdir -p 'release notes'"});
    let refusal = mcp.err("run_cmd", command.clone()).await;
    let link = refusal
        .split_whitespace()
        .find(|word| word.contains("/approve/"))
        .unwrap();
    let seen = Output::of(
        world
            .browser_script("approval-in-chromium.mjs")
            .await
            .arg(link),
    )
    .await
    .ok();
    for part in [
        r#"mkdir -p "release notes""#,
        world.shared.to_str().unwrap(),
        "tester",
    ] {
        assert_has(&seen, part);
    }
    mcp.ok("run_cmd", command).await;
    assert!(world.shared.join("release notes").is_dir());
}
