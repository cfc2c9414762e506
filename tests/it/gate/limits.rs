//! What a stranger can try is limited, and a client with a token never notices.

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{
    World, assert_has, eventually, http,
    oauth::{CLAUDE, Client, register, text},
};

const LOCAL: &str = "http://localhost:7777/callback";
const BEHIND_PROXY: [&str; 2] = ["--origin", "https://box.example"];

#[tokio::test]
async fn a_flood_of_guesses_locks_out_neither_clients_nor_the_owner() {
    let world = World::new();
    let _instance = world.start(&BEHIND_PROXY).await;
    let client = Client::public(&world, CLAUDE).await;
    let tokens = client.sign_in().await;
    let guess = async |passphrase: &str, number: u32| {
        let request = client
            .consent(&[("passphrase", passphrase)])
            .header("x-forwarded-for", format!("203.0.113.{number}"));
        request.send().await.unwrap()
    };
    // First a stranger, then someone who has seen how the passphrase starts.
    for start in ["wrong", &client.passphrase[..14]] {
        let answers = futures::future::join_all((0..40).map(|number| guess(start, number))).await;
        let throttled: Vec<_> = answers
            .iter()
            .filter(|answer| answer.status() == 429)
            .collect();
        assert!(throttled.len() >= 20, "{}", throttled.len());
        assert!(
            throttled[0].headers()["retry-after"]
                .to_str()
                .unwrap()
                .parse::<u32>()
                .unwrap()
                <= 7
        );
        assert_eq!(
            client.mcp(&client.refresh(&tokens).await.1).status().await,
            200
        );
        if start == "wrong" {
            client.sign_in().await;
        }
    }
}

#[tokio::test]
async fn a_flood_of_registrations_is_not_stored_and_keeps_no_client_out() {
    let world = World::new();
    let mut instance = world.start(&BEHIND_PROXY).await;
    let (http, started) = (http(), std::time::Instant::now());
    let stored_after_flood = async |source: fn(u32) -> String| {
        let requests = (0..150).map(|number| {
            http.post(format!("{}/register", world.gate()))
                .json(&json!({"redirect_uris": [CLAUDE]}))
                .header("x-forwarded-for", source(number))
                .send()
        });
        for response in futures::future::join_all(requests).await {
            assert_eq!(response.unwrap().status(), 201);
        }
        let count = "SELECT count(*) FROM clients";
        let stored: u32 = world
            .store()
            .query_row(count, [], |row| row.get(0))
            .unwrap();
        u64::from(stored).saturating_sub(started.elapsed().as_secs())
    };
    assert!(stored_after_flood(|_| "203.0.113.1".to_owned()).await <= 30);
    assert!(
        (50..=100).contains(&stored_after_flood(|number| format!("198.51.100.{number}")).await)
    );

    let mut clients = Vec::new();
    for method in ["none", "client_secret_post"] {
        let metadata = json!({"client_name": "Mine", "redirect_uris": [LOCAL], "token_endpoint_auth_method": method});
        let sealed = eventually("a registration past the limit", async || {
            let (_, client) = register(&world, metadata.clone()).await;
            text(&client["client_id"]).contains('.').then_some(client)
        })
        .await;
        clients.push(Client {
            id: text(&sealed["client_id"]),
            secret: sealed["client_secret"].as_str().map(str::to_owned),
            ..Client::pasted(&world, LOCAL).await
        });
    }
    instance.stop().await;
    let _instance = world.start_local().await;
    for client in &clients {
        assert_has(
            &client.consent_page(&[]).await.text().await.unwrap(),
            "Mine",
        );
        let tokens = client.sign_in().await;
        assert_eq!(
            client.mcp(&client.refresh(&tokens).await.1).status().await,
            200
        );
        let altered = client.id.replacen("client-", "client-x", 1);
        for change in [("redirect_uri", CLAUDE), ("client_id", &altered)] {
            assert_eq!(client.consent_page(&[change]).await.status(), 400);
        }
    }
    let wrong_secret = [("token", "x"), ("client_secret", "wrong")];
    assert_eq!(clients[1].post("/revoke", &wrong_secret).await.0, 401);
}

#[tokio::test]
async fn the_oldest_registrations_without_a_grant_go_first() {
    let world = World::new();
    let _instance = world.start_local().await;
    let (connected, idle) = (
        Client::public(&world, CLAUDE).await,
        Client::public(&world, CLAUDE).await,
    );
    let tokens = connected.sign_in().await;
    let others = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
                  INSERT INTO clients SELECT 'other' || i, NULL, NULL, '[]', 0 FROM n";
    world.store().execute(others, []).unwrap();
    assert_eq!(idle.consent_page(&[]).await.status(), 200);
    Client::public(&world, CLAUDE).await;
    assert_eq!(idle.consent_page(&[]).await.status(), 400);
    assert_eq!(connected.refresh(&tokens).await.0, 200);
    assert_eq!(
        world
            .store()
            .query_row("SELECT count(*) FROM clients", [], |row| row
                .get::<_, u32>(0)),
        Ok(201)
    );
}

#[tokio::test]
async fn a_body_past_its_limit_is_refused_before_it_is_sent() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    for (path, limit) in [
        ("/mcp", 16 << 20),
        ("/register", 64 << 10),
        ("/token", 64 << 10),
        ("/authorize", 64 << 10),
    ] {
        let mut stream = TcpStream::connect(("127.0.0.1", world.gate_port))
            .await
            .unwrap();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {}\r\ncontent-length: {}\r\n\r\n",
            mcp.token,
            limit + 1
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut start = [0; 12];
        tokio::io::AsyncReadExt::read_exact(&mut stream, &mut start)
            .await
            .unwrap();
        assert_eq!(&start, b"HTTP/1.1 413", "{path}");
    }
    let just_under = json!({"_meta": {"padding": "x".repeat((16 << 20) - 200)}});
    assert_eq!(
        mcp.request("ping", just_under)
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
}
