//! Clients whose id is the URL of a metadata document.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use crate::support::{
    Authority, Process, World, assert_has, assert_lacks, free_port,
    oauth::{CLAUDE, Client},
};

async fn by_document(world: &World, id: &str, callback: &str) -> Client {
    Client {
        id: id.to_owned(),
        secret: None,
        ..Client::pasted(world, callback).await
    }
}

async fn refusal(client: &Client) -> String {
    let page = client.consent_page(&[]).await;
    assert_eq!(page.status(), 400, "{} at {}", client.id, client.callback);
    page.text().await.unwrap()
}

/// The test has no network, so none of these is fetched.
#[tokio::test]
async fn the_known_products_sign_in_and_only_at_their_own_callbacks() {
    let world = World::new();
    let mut instance = world.start_local().await;
    let (claude, chatgpt) = (
        "https://claude.ai/oauth/mcp-oauth-client-metadata",
        "https://chatgpt.com/oauth/client.json",
    );
    let (stable, loopback) = (
        "https://chatgpt.com/connector_platform_oauth_redirect",
        "http://localhost:51234/callback",
    );
    for (name, id, callback) in [
        ("Claude", claude, CLAUDE),
        (
            "Claude Code",
            "https://claude.ai/oauth/claude-code-client-metadata",
            loopback,
        ),
        ("ChatGPT", chatgpt, stable),
        (
            "ChatGPT",
            "https://chatgpt.com/oauth/Ab-1_c/client.json",
            "https://chatgpt.com/connector/oauth/Ab-1_c",
        ),
        (
            "ChatGPT",
            "https://chatgpt.com/oauth/Ab-1_c/client.json?token_endpoint_auth_method=none",
            "https://chatgpt.com/connector/oauth/Ab-1_c",
        ),
        (
            "Zed",
            "https://zed.dev/oauth/client-metadata.json",
            loopback,
        ),
        (
            "Codex",
            "https://chatgpt.com/oauth/codex/x1/client.json",
            "http://127.0.0.1:5/callback/x1",
        ),
        (
            "Grok",
            "https://grok.com/oauth/mcp-client.json",
            "https://grok.com/connectors-oauth-exchange-code/",
        ),
        (
            "Gemini",
            "https://accountlinking.google.com/clientidmetadata/user_bound_provider/user_bound_custom-mcp-1-box_example",
            "https://oauth-redirect.googleusercontent.com/r/user_bound_custom-mcp-1-box_example",
        ),
        (
            "VS Code",
            "https://vscode.dev/oauth/client-metadata.json",
            "http://127.0.0.1:33418/",
        ),
        (
            "Cursor",
            "https://cursor.com/oauth/mcp-client.json",
            "cursor://anysphere.cursor-mcp/oauth/callback",
        ),
    ] {
        if name == "Codex" {
            // Or the passphrase would be tried too often.
            instance.stop().await;
            instance = world.start_local().await;
        }
        let client = by_document(&world, id, callback).await;
        let tokens = client.sign_in().await;
        assert_has(&client.mcp(&tokens).ok("overview", json!({})).await, name);
        let (status, refreshed) = client.refresh(&tokens).await;
        assert_eq!(
            (
                status,
                refreshed["refresh_token"] == tokens["refresh_token"]
            ),
            (200, name == "Gemini")
        );
    }
    for (id, callback) in [
        (claude, stable),
        (claude, loopback),
        (chatgpt, "https://app.example/cb"),
    ] {
        assert_has(
            &refusal(&by_document(&world, id, callback).await).await,
            "callback is not allowed",
        );
    }
    for id in [
        "https://chatgpt.com/oauth/a/b/client.json",
        "https://chatgpt.com.example/oauth/client.json",
    ] {
        assert_has(
            &refusal(&by_document(&world, id, stable).await).await,
            "clients documents add",
        );
    }

    // The owner is never handed a stranger's words as a command to copy.
    for id in [
        "https://app.example/$(id)",
        "https://app.example/a;id",
        "https://app.example/a?b&id",
    ] {
        assert_lacks(
            &refusal(&by_document(&world, id, stable).await).await,
            "app.example",
        );
    }

    // ChatGPT may sign its request, and name itself only there.
    let client = by_document(&world, chatgpt, stable).await;
    let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"iss": chatgpt, "sub": chatgpt}).to_string());
    let assertion = format!("e30.{claims}.c2ln");
    let signed = [("client_id", ""), ("client_assertion", assertion.as_str())];
    assert_eq!(
        client.exchange(&client.code(&[]).await, &signed).await.0,
        200
    );
}

#[tokio::test]
async fn another_is_fetched_only_once_the_owner_has_added_it() {
    let mut world = World::new();
    let (authority, port) = (Authority::new(&world.dir), free_port().to_string());
    let (certificate, key) = authority.certify("127.0.0.1");
    world.set("SSL_CERT_FILE", &authority.file);
    let mut site = world.script("serve-files.mjs");
    let mut site = Process::spawn(site.arg(&world.shared).arg(&port).args([certificate, key]));
    site.printed("listening").await;
    let url = |path: &str| format!("https://127.0.0.1:{port}/{path}");
    let publish = |path: &str, id: &str, callback: &str| {
        let document = json!({
            "client_id": url(id), "client_name": "Notes", "redirect_uris": [callback, "https://app.example/cb"],
            "token_endpoint_auth_method": "private_key_jwt", "grant_types": ["jwt-bearer"],
        });
        world.write(path, format!("\u{feff}{document}"));
    };
    publish("client.json", "client.json", "http://localhost/first");
    let mut instance = world.start_local().await;
    let mut client = by_document(&world, &url("client.json"), "http://localhost:9/first").await;
    assert_has(&refusal(&client).await, "clients documents add");
    assert_eq!(site.stdout().matches("GET").count(), 0);

    let add = async |url: &str| world.run(&["clients", "documents", "add", url]).await;
    assert_has(
        &add(&client.id).await.ok(),
        "https://app.example/cb works only once you allow it",
    );
    let signed_in = client.mcp(&client.sign_in().await);
    assert_has(&signed_in.ok("overview", json!({})).await, "Notes");
    refusal(&by_document(&world, &client.id, "https://app.example/cb").await).await;

    publish("other.json", "client.json", "http://localhost/first");
    world.write("large.json", " ".repeat(20_000));
    for (path, why) in [
        ("other.json", "not its own URL"),
        ("moved", "302"),
        ("gone", "404"),
        ("large.json", "16 KiB"),
    ] {
        assert_has(&add(&url(path)).await.failed(1), why);
    }
    for typed in [
        url(""),
        url("a/../client.json"),
        url("client.json#x"),
        client.id.replace("https", "http"),
    ] {
        add(&typed).await.failed(2);
    }

    // An hour later it is fetched again, and if that fails the copy serves.
    let age = || {
        world
            .store()
            .execute("UPDATE client_documents SET tried_at = 0", [])
            .unwrap()
    };
    publish("client.json", "client.json", "http://localhost/second");
    client.callback = "http://localhost:9/second".to_owned();
    refusal(&client).await;
    age();
    assert_eq!(client.consent_page(&[]).await.status(), 200);
    site.kill().await;
    age();
    assert_eq!(client.consent_page(&[]).await.status(), 200);

    world
        .run(&["clients", "documents", "remove", &client.id])
        .await
        .ok();
    refusal(&client).await;
    assert_eq!(signed_in.status().await, 401);
    instance.stop().await;
    world
        .run(&["edge", "save", "--origin", "https://box.example"])
        .await
        .ok();
    assert_has(&add(&client.id).await.failed(1), "private address");
}
