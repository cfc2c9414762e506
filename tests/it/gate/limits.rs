//! What a stranger can try is limited, and a client with a token never notices.

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{
    World, http,
    oauth::{CLAUDE, Client, register},
};

#[tokio::test]
async fn a_flood_of_guesses_locks_out_neither_clients_nor_the_owner() {
    let world = World::new();
    let _instance = world.start_local().await;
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
async fn registrations_are_limited_by_source_and_overall() {
    let world = World::new();
    let _instance = world.start_local().await;
    let (client, http) = (Client::public(&world, CLAUDE).await, http());
    let tokens = client.sign_in().await;
    let from = async |source: String| {
        let request = http
            .post(format!("{}/register", world.gate()))
            .json(&json!({"redirect_uris": ["x"]}));
        request
            .header("x-forwarded-for", source)
            .send()
            .await
            .unwrap()
            .status()
            .as_u16()
    };
    let refused = |statuses: Vec<u16>| statuses.into_iter().filter(|status| *status == 429).count();
    assert!(
        refused(futures::future::join_all((0..150).map(|_| from("203.0.113.1".to_owned()))).await)
            > 100
    );
    assert_eq!(
        register(&world, json!({"redirect_uris": [CLAUDE]})).await.0,
        201
    );
    assert!(
        refused(
            futures::future::join_all((0..150).map(|number| from(format!("198.51.100.{number}"))))
                .await
        ) > 40
    );
    assert_eq!(client.refresh(&tokens).await.0, 200);
    Client::pasted(&world, CLAUDE).await.sign_in().await;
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
