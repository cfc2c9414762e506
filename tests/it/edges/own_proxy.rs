//! The nginx and Caddy snippets of docs/edges.md, in the real programs.

use super::*;
use crate::support::{Authority, Nginx, program};

fn snippet(language: &str, world: &World) -> String {
    let page = include_str!("../../../docs/edges.md");
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```")
        .unwrap()
        .0
        .replace("http://127.0.0.1:9999", &world.gate())
}

/// Large requests and `Authorization` pass, and the gate names the public origin.
async fn assert_it_carries_mcp(world: &World, authority: &Authority) {
    let _instance = world.start(&["--origin", ORIGIN]).await;
    let http = visitor(&std::fs::read(&authority.file).unwrap())
        .build()
        .unwrap();
    let url = format!("{ORIGIN}/.well-known/oauth-protected-resource");
    let metadata = eventually("the proxy to answer", async || {
        http.get(&url).send().await.ok()
    })
    .await;
    assert_eq!(
        metadata.json::<Value>().await.unwrap()["resource"],
        format!("{ORIGIN}/mcp")
    );

    let client = client_at(world, ORIGIN, http).await;
    assert_calls_work(&client).await;
    let padded = json!({"_meta": {"padding": "x".repeat(8 << 20)}});
    assert!(client.rpc("tools/list", padded).await["result"].is_object());
    // No resolver answers here, and a probe that can't tell must not undo what the calls proved.
    let status = world
        .status_when("a probe", |status| {
            status.to_string().contains("probe_offline")
        })
        .await;
    assert_eq!(status["state"], "verified");
}

#[tokio::test]
async fn the_nginx_snippet_works() {
    let world = World::new();
    let authority = Authority::new(&world.dir);
    let (certificate, key) = authority.certify(HOST);
    let server = snippet("nginx", &world)
        .replace(
            "/etc/letsencrypt/live/mcp.example.com/fullchain.pem",
            certificate.to_str().unwrap(),
        )
        .replace(
            "/etc/letsencrypt/live/mcp.example.com/privkey.pem",
            key.to_str().unwrap(),
        );
    let _nginx = Nginx::start(&world, &server, "127.0.0.1:443").await;
    assert_it_carries_mcp(&world, &authority).await;
}

#[tokio::test]
async fn the_caddy_snippet_works() {
    let world = World::new();
    let authority = Authority::new(&world.dir);
    let (certificate, key) = authority.certify(HOST);
    // A certificate of its own keeps Caddy from ordering one.
    let site =
        snippet("caddy", &world).replacen("{\n", &format!("{{\ntls {certificate:?} {key:?}\n"), 1);
    let file = world.write(
        world.dir.join("Caddyfile"),
        format!("{{\nadmin off\n}}\n{site}"),
    );
    let _caddy = Process::spawn(
        world
            .program(program("caddy"))
            .args(["run", "--config"])
            .arg(file),
    );
    assert_it_carries_mcp(&world, &authority).await;
}
