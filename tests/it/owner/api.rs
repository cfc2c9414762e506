//! The owner's port, and who can't use it.

use serde_json::{Value, json};

use crate::support::{
    World, assert_has, assert_lacks, http,
    oauth::{answer, text},
};

async fn link_code(world: &World) -> String {
    world
        .run(&["panel"])
        .await
        .ok()
        .trim()
        .split_once("/#code=")
        .unwrap()
        .1
        .to_owned()
}

async fn sign_in(world: &World, code: &str) -> (u16, Value) {
    answer(
        http()
            .post(format!("{}/sign-in", world.panel()))
            .bearer_auth(code)
            .send()
            .await
            .unwrap(),
    )
    .await
}

async fn session(world: &World) -> String {
    text(&sign_in(world, &link_code(world).await).await.1["session"])
}

fn operation(world: &World, name: &str, key: &str, parameters: Value) -> reqwest::RequestBuilder {
    http()
        .post(format!("{}/api/{name}", world.panel()))
        .bearer_auth(key)
        .json(&parameters)
}

#[tokio::test]
async fn a_link_signs_in_once_and_nothing_else_does() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let code = link_code(&world).await;
    for key in ["", &mcp.token, &world.passphrase().await, &code] {
        assert_eq!(
            operation(&world, "credentials", key, json!({}))
                .send()
                .await
                .unwrap()
                .status(),
            401
        );
    }
    assert_eq!(sign_in(&world, &mcp.token).await.0, 401);
    let session = text(&sign_in(&world, &code).await.1["session"]);
    assert_eq!(sign_in(&world, &code).await.0, 401);
    assert_eq!(
        operation(&world, "credentials", &session, json!({}))
            .send()
            .await
            .unwrap()
            .status(),
        200
    );

    assert_eq!(
        crate::support::Mcp::new(&world.gate(), &session)
            .status()
            .await,
        401
    );
    for path in ["/api/credentials", "/sign-in", "/metrics"] {
        let on_the_gate = http()
            .post(format!("{}{path}", world.gate()))
            .bearer_auth(&session)
            .body("{}");
        assert_eq!(on_the_gate.send().await.unwrap().status(), 404);
    }
}

#[tokio::test]
async fn other_sites_rebound_names_and_proxies_are_refused_even_with_a_session() {
    let world = World::new();
    let _instance = world.start_local().await;
    let session = session(&world).await;
    for (name, value, status) in [
        ("origin", world.panel(), 200),
        ("host", "localhost:1234".to_owned(), 200),
        ("origin", "https://evil.example".to_owned(), 403),
        ("origin", world.gate(), 403),
        ("origin", "null".to_owned(), 403),
        ("host", format!("evil.example:{}", world.panel_port), 403),
        ("host", "127.0.0.1.evil.example".to_owned(), 403),
        ("x-forwarded-for", "203.0.113.7".to_owned(), 403),
    ] {
        let response = operation(&world, "status", &session, json!({}))
            .header(name, &value)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), status, "{name}: {value}");
        let page = http()
            .get(format!("{}/metrics", world.panel()))
            .header(name, &value)
            .send()
            .await
            .unwrap();
        assert_eq!(page.status(), status, "{name}: {value}");
    }
    let page = http().get(world.panel()).send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    for part in [
        "default-src 'none'",
        "script-src 'self';",
        "frame-ancestors 'none'",
    ] {
        assert_has(policy, part);
    }
    assert_lacks(policy, "unsafe");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_panel_stays_on_loopback_when_the_gate_does_not() {
    let mut world = World::new();
    let _instance = world.set("GATEKEEPER_HOST", "0.0.0.0").start_local().await;
    assert!(
        tokio::net::TcpStream::connect(("127.0.0.2", world.gate_port))
            .await
            .is_ok()
    );
    assert!(
        tokio::net::TcpStream::connect(("127.0.0.2", world.panel_port))
            .await
            .is_err()
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gate_on_one_network_address_is_also_on_loopback() {
    let mut world = World::new();
    let mut add = world.program(crate::support::program("ip"));
    crate::support::Output::of(add.args(["addr", "add", "203.0.113.2/32", "dev", "lo"]))
        .await
        .ok();
    let (_instance, local) = world.set("GATEKEEPER_HOST", "203.0.113.2").serve().await;
    let proxy = crate::support::Mcp::new(
        &format!("http://203.0.113.2:{}", world.gate_port),
        &local.token,
    );
    assert_eq!((local.status().await, proxy.status().await), (200, 200));
    assert_eq!(
        world.json(&["status"]).await["findings"][0]["code"],
        "gate_on_network"
    );
}

#[tokio::test]
async fn uploaded_credentials_are_checked_kept_private_and_kept_until_removed() {
    let world = World::new();
    world.run(&["edge", "save", "--local"]).await.ok();
    let _instance = world.start(&[]).await;
    let session = session(&world).await;
    let pick = async |parameters| {
        answer(
            operation(&world, "edge.pick", &session, parameters)
                .send()
                .await
                .unwrap(),
        )
        .await
    };
    let upload = |contents: &str| json!({"flags": {"origin": "mcp.example.com"}, "upload": {"flag": "tunnel", "bytes": contents.as_bytes()}});
    let uploads = || {
        std::fs::read_dir(world.state_dir().join("uploads"))
            .unwrap()
            .count()
    };

    let (status, refusal) = pick(upload("hello")).await;
    assert_eq!((status, uploads()), (400, 0));
    assert_has(&text(&refusal["error"]), "credentials");
    let secret = "c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2U=";
    let credentials = json!({"AccountTag": "0123456789abcdef0123456789abcdef", "TunnelSecret": secret, "TunnelID": "11111111-1111-4111-8111-111111111111"});
    let (status, change) = pick(upload(&credentials.to_string())).await;
    assert_eq!(
        (status, &change["edge"]["kind"], uploads()),
        (200, &json!("cloudflare"), 1)
    );
    assert_lacks(&world.run(&["audit", "--json"]).await.ok(), secret);

    assert_eq!(
        pick(json!({"flags": {"local": true}})).await.1["edge"]["kind"],
        "local"
    );
    let kept = json!({"flags": {"origin": "mcp.example.com"}, "upload": {"flag": "tunnel"}, "beside": true});
    assert_eq!(pick(kept.clone()).await.1["edge"]["source"], "added");
    assert_eq!(pick(upload("hello")).await.0, 400);
    assert_eq!(pick(upload(&credentials.to_string())).await.0, 200);
    let remove = async || {
        let request = operation(
            &world,
            "edge.uploads",
            &session,
            json!({"remove": "tunnel"}),
        );
        answer(request.send().await.unwrap()).await.1
    };
    assert_eq!(remove().await, json!([{"flag": "tunnel", "in_use": true}]));
    assert_eq!(uploads(), 1);
    pick(json!({"flags": {"local": true}})).await;
    assert_eq!((remove().await, uploads()), (json!([]), 0));
    assert_eq!(pick(kept).await.0, 400);
}

#[tokio::test]
async fn metrics_count_calls_and_hold_no_names() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    mcp.ok("overview", json!({})).await;
    mcp.err("read_text_file", json!({"path": "../private-name"}))
        .await;
    let metrics = http()
        .get(format!("{}/metrics", world.panel()))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    for line in [
        "edgeward_ready 1",
        r#"edgeward_events_total{kind="call",outcome="ok"} 1"#,
        r#"edgeward_events_total{kind="call",outcome="refused"} 1"#,
        "edgeward_call_duration_seconds_count 2",
    ] {
        assert_has(&metrics, line);
    }
    assert_lacks(&metrics, "private-name");
}
