//! Ways in which other MCP servers have been reported to fail with real clients.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::support::{
    World, assert_has, assert_lacks,
    oauth::{CLAUDE, Client, redirected_with, register, text},
};

fn modern() -> Value {
    json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}})
}

#[tokio::test]
async fn a_port_other_than_443_is_warned_of_at_setup() {
    let world = World::new();
    let instance = world.start(&["--origin", "https://box.example:8443"]).await;
    assert_has(&instance.printed("Next:").await, "port_not_443");
    let status = world.json(&["status"]).await;
    let warning = status["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["code"] == "port_not_443");
    assert_eq!(warning.unwrap()["severity"], "warning");
}

#[tokio::test]
async fn consent_answers_303_so_that_the_passphrase_is_not_posted_on() {
    let world = World::new();
    let _instance = world.start_local().await;
    let response = Client::pasted(&world, CLAUDE)
        .await
        .consent(&[])
        .send()
        .await
        .unwrap();
    assert_eq!(response.status(), 303);
    assert!(
        response.headers()["location"]
            .to_str()
            .unwrap()
            .starts_with(&format!("{CLAUDE}?code="))
    );
}

#[tokio::test]
async fn the_consent_page_has_no_form_action_to_block_the_redirect() {
    let world = World::new();
    let _instance = world.start_local().await;
    let page = Client::pasted(&world, CLAUDE).await.consent_page(&[]).await;
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_lacks(policy, "form-action");
    assert_has(policy, "frame-ancestors 'none'");
}

#[tokio::test]
async fn the_consent_form_passes_its_own_origin_check() {
    let world = World::new();
    let _instance = world.start(&["--origin", "https://box.example"]).await;
    let client = Client::pasted(&world, CLAUDE).await;
    assert_eq!(
        client.consent_page(&[]).await.headers()["referrer-policy"],
        "same-origin"
    );
    for (origin, status) in [
        ("https://box.example", 303),
        (&world.gate(), 303),
        ("null", 403),
        ("https://evil.example", 403),
    ] {
        assert_eq!(
            client
                .consent(&[])
                .header("origin", origin)
                .send()
                .await
                .unwrap()
                .status(),
            status,
            "{origin}"
        );
    }
}

#[tokio::test]
async fn a_loopback_callback_may_use_any_port() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, "http://localhost/callback").await;
    let client = Client {
        callback: "http://localhost:58135/callback".to_owned(),
        ..client
    };
    assert_eq!(client.consent_page(&[]).await.status(), 200);
    assert_eq!(client.mcp(&client.sign_in().await).status().await, 200);
    assert_eq!(
        client
            .consent_page(&[("redirect_uri", "http://localhost:58135/other")])
            .await
            .status(),
        400
    );
}

#[tokio::test]
async fn an_extra_grant_type_is_refused_alone() {
    let world = World::new();
    let _instance = world.start_local().await;
    let jwt = "urn:ietf:params:oauth:grant-type:jwt-bearer";
    let metadata = json!({"redirect_uris": [CLAUDE], "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token", jwt], "application_type": "web", "novel": {"a": 1}});
    let (status, registered) = register(&world, metadata).await;
    assert_eq!(status, 201);
    let client = Client {
        id: text(&registered["client_id"]),
        secret: None,
        ..Client::pasted(&world, CLAUDE).await
    };
    client.sign_in().await;
    let (status, refusal) = client
        .post("/token", &[("grant_type", jwt), ("assertion", "x")])
        .await;
    assert_eq!(
        (status, &refusal["error"]),
        (400, &json!("unsupported_grant_type"))
    );
}

#[tokio::test]
async fn one_unacceptable_callback_does_not_sink_a_registration() {
    let world = World::new();
    let _instance = world.start_local().await;
    let cursor = [
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "https://www.cursor.com/agents/mcp/oauth/callback",
        "http://localhost:8787/callback",
    ];
    let uris = [&["other://app/callback"], &cursor[..]].concat();
    let (status, registered) = register(
        &world,
        json!({"redirect_uris": uris, "token_endpoint_auth_method": "none"}),
    )
    .await;
    assert_eq!(
        (status, &registered["redirect_uris"]),
        (201, &json!(cursor))
    );
    assert_eq!(registered.get("client_secret"), None);
}

#[tokio::test]
async fn gemini_registers_six_callbacks_and_sends_a_long_state() {
    let world = World::new();
    let _instance = world.start_local().await;
    let uris: Vec<String> = ["", "-sandbox", "-test"]
        .iter()
        .flat_map(|host| ["r", "a"].map(|path| format!("https://oauth-redirect{host}.googleusercontent.com/{path}/user_bound_custom-mcp-1-box_example")))
        .collect();
    let (status, registered) = register(
        &world,
        json!({"redirect_uris": uris, "token_endpoint_auth_method": "client_secret_post"}),
    )
    .await;
    assert_eq!((status, &registered["redirect_uris"]), (201, &json!(uris)));
    let (id, secret) = (
        text(&registered["client_id"]),
        Some(text(&registered["client_secret"])),
    );
    let client = Client {
        id,
        secret,
        ..Client::pasted(&world, &uris[5]).await
    };
    let state = "a+/=&\"<".repeat(200);
    let response = client.consent(&[("state", &state)]).send().await.unwrap();
    assert_eq!(redirected_with(&response, "state"), Some(state));
    let tokens = client.sign_in().await;
    assert_eq!(
        client.refresh(&tokens).await.1["refresh_token"],
        tokens["refresh_token"]
    );
}

#[tokio::test]
async fn parallel_refreshes_all_succeed_and_so_does_a_late_one() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    let mut answers = futures::future::join_all([(); 5].map(|()| client.refresh(&tokens))).await;
    super::tokens::age_rotations(&world, 76);
    answers.push(client.refresh(&tokens).await);
    for (status, refreshed) in answers {
        assert_eq!(status, 200, "{refreshed}");
        assert_eq!(client.mcp(&refreshed).status().await, 200);
        assert_eq!(client.refresh(&refreshed).await.0, 200);
    }
    assert_eq!(client.mcp(&tokens).status().await, 200);
}

#[tokio::test]
async fn any_host_is_served() {
    let world = World::new();
    let _instance = world.start(&["--origin", "https://box.example"]).await;
    let mcp = world.client("tester", "operate").await;
    for host in [
        "box.example",
        "box.example:443",
        "localhost",
        "10.0.0.1:9999",
        "backend_pool",
        "[::1]:9999",
    ] {
        let response = mcp
            .request("tools/list", json!({}))
            .header("host", host)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 200, "{host}");
    }
}

#[tokio::test]
async fn hosted_clients_can_open_with_server_discover() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let ask = async |method: &str| {
        let request = mcp
            .request(method, modern())
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", method);
        request
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()["result"]
            .take()
    };
    assert!(
        ask("server/discover").await["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!("2026-07-28"))
    );
    let list = ask("tools/list").await;
    assert!(list["ttlMs"].is_u64());
    assert_eq!(list["cacheScope"], "private");
}

#[tokio::test]
async fn only_claudes_mismatch_of_header_and_body_is_served() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let mut call = modern();
    call["name"] = "overview".into();
    for (method, params) in [("tools/list", modern()), ("tools/call", call)] {
        for (header, status) in [
            ("2025-11-25", 200),
            ("2025-06-18", 400),
            ("2025-03-26", 400),
        ] {
            let response = mcp
                .request(method, params.clone())
                .header("mcp-protocol-version", header)
                .send()
                .await
                .unwrap();
            assert_eq!(response.status(), status, "{method} {header}");
            let answer: Value = response.json().await.unwrap();
            assert!(
                answer["result"]["resultType"] == "complete" || answer["error"]["code"] == -32020,
                "{answer}"
            );
        }
    }
    let wrong_method = mcp
        .request("tools/list", modern())
        .header("mcp-protocol-version", "2025-11-25")
        .header("mcp-method", "ping");
    assert_eq!(wrong_method.send().await.unwrap().status(), 400);
}

#[tokio::test]
async fn every_tool_name_suits_the_strictest_client() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let pattern = regex::Regex::new("^[a-z0-9_-]{1,64}$").unwrap();
    for tool in mcp.tools().await {
        assert!(pattern.is_match(&text(&tool["name"])), "{tool}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn sessions_that_are_never_closed_cost_no_memory() {
    let world = World::new();
    let (instance, mcp) = world.serve().await;
    let resident_kb_after = async |count| {
        for _ in 0..count {
            let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x".repeat(8_000), "version": "1"}});
            let response = mcp
                .request("initialize", hello)
                .send()
                .await
                .unwrap()
                .error_for_status()
                .unwrap();
            assert!(!response.headers().contains_key("mcp-session-id"));
            response.bytes().await.unwrap();
        }
        instance.memory_kb()
    };
    let before = resident_kb_after(200).await;
    let after = resident_kb_after(1_000).await;
    // Keeping the sessions would take 8,000 kB for their names alone.
    assert!(after < before + 2_000, "{before} kB grew to {after} kB");
}

#[tokio::test]
async fn any_accept_header_is_served() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    for accept in [
        "application/json",
        "*/*",
        "application/json, text/event-stream",
    ] {
        let response = mcp
            .request("tools/list", json!({}))
            .header("accept", accept)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 200, "{accept}");
        assert_eq!(response.headers()["content-type"], "application/json");
    }
}

/// One answer that states its length, or `None` if the connection has ended.
async fn read_answer(stream: &mut BufReader<TcpStream>) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream
            .read_line(&mut head)
            .await
            .ok()
            .filter(|read| *read > 0)?;
    }
    let length = head.split_once("content-length: ")?.1.lines().next()?;
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).await.ok()?;
    Some(head)
}

/// Go's proxies reuse any connection that is not said to close, and never retry a POST.
#[tokio::test]
async fn an_answer_that_comes_before_the_body_does_not_cost_the_next_call() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let connect = async || {
        BufReader::new(
            TcpStream::connect(("127.0.0.1", world.gate_port))
                .await
                .unwrap(),
        )
    };
    let head = |path: &str, token: &str, framing: &str| {
        format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n{framing}\r\n\r\n"
        )
    };
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let in_chunks = "transfer-encoding: chunked";
    let valid = format!(
        "{}{:x}\r\n{ping}\r\n0\r\n\r\n",
        head("/mcp", &mcp.token, in_chunks),
        ping.len()
    );

    let mut stream = connect().await;
    for (path, status) in [("/mcp", "401"), ("/nowhere", "404")] {
        let early = head(path, "stale", "content-length: 30000");
        stream.write_all(early.as_bytes()).await.unwrap();
        let answer = read_answer(&mut stream).await.unwrap();
        assert_has(&answer, &format!("HTTP/1.1 {status}"));
        assert_lacks(&answer, "connection: close");
        stream.write_all(&[b' '; 30000]).await.unwrap();
        stream.write_all(valid.as_bytes()).await.unwrap();
        let answer = read_answer(&mut stream)
            .await
            .expect("it closed unannounced");
        assert_has(&answer, "HTTP/1.1 200");
        assert_lacks(&answer, "connection: close");
    }

    for (path, framing, status) in [
        ("/mcp", "content-length: 1000000", "401"),
        ("/mcp", in_chunks, "401"),
        ("/token", "content-length: 1000000", "413"),
    ] {
        let mut stream = connect().await;
        stream
            .write_all(head(path, "stale", framing).as_bytes())
            .await
            .unwrap();
        let answer = read_answer(&mut stream).await.unwrap();
        assert_has(&answer, &format!("HTTP/1.1 {status}"));
        assert_has(&answer, "connection: close");
    }
}
