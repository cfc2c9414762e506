//! A client's own loopback.

use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpListener};

use super::lab::{fails, start, works};
use crate::{
    commands::machine_of,
    support::{Mcp, User, assert_has, eventually, free_port, http},
};

async fn serve_page(mcp: &Mcp, address: &str, port: u16) -> String {
    let id = start(
        mcp,
        &format!("/usr/bin/python3 -m http.server -b {address} {port}"),
    )
    .await;
    let get =
        format!("curl -fsS --retry 50 --retry-delay 1 --retry-connrefused localhost:{port}/page");
    assert_has(&works(mcp, &get).await, "a page");
    id
}

async fn a_server_is_its_clients_until_the_owner_opens_it(user: User) {
    let world = machine_of(user);
    world.write("app/page", "a page");
    let _instance = world.start_local().await;
    let mine = world.client("mine", "develop").await;
    let other = world.client("other", "develop").await;
    let (port, second) = (free_port(), free_port());
    let (text, url) = (port.to_string(), format!("http://127.0.0.1:{port}/page"));
    assert_has(
        &world.run(&["network", "open", &text]).await.failed(1),
        "no client's server",
    );
    let task = serve_page(&mine, "127.0.0.1", port).await;
    let own_remote = format!(
        "git init -q --bare a.git && git -C a.git update-server-info && git ls-remote http://localhost:{port}/a.git"
    );
    works(&mine, &own_remote).await;
    fails(&other, &format!("curl -fsS {url}")).await;
    assert!(http().get(&url).send().await.is_err());
    let listed = world.json(&["network", "list"]).await;
    assert_eq!(listed["ports"].as_array().unwrap().len(), 1, "{listed}");
    assert_eq!(listed["ports"][0]["client"], "mine");

    let opened = world.run(&["network", "open", &text]).await.ok();
    assert_has(&opened, &format!("open at http://127.0.0.1:{port}/"));
    let page = async |url: &str| http().get(url).send().await.unwrap().text().await.unwrap();
    assert_eq!(page(&url).await, "a page");
    fails(&other, &format!("curl -fsS {url}")).await;
    fails(&other, &format!("curl -fsS --noproxy '' {url}")).await;
    mine.ok("task_cancel", json!({"id": task})).await;
    serve_page(&mine, "::1", port).await;
    assert_eq!(page(&url).await, "a page");

    serve_page(&other, "127.0.0.1", port).await;
    assert_has(
        &world.run(&["network", "open", &text]).await.failed(1),
        "--client",
    );
    let for_other = ["network", "open", &text, "--client", "other"];
    assert_has(&world.run(&for_other).await.failed(1), "--at");
    let elsewhere = second.to_string();
    world
        .run(&[&for_other[..], &["--at", &elsewhere]].concat())
        .await
        .ok();
    assert_eq!(
        page(&format!("http://127.0.0.1:{second}/page")).await,
        "a page"
    );
    world
        .run(&["network", "close", &text, "--client", "mine"])
        .await
        .ok();
    eventually("the port to close", async || {
        http().get(&url).send().await.err()
    })
    .await;
}

#[tokio::test]
async fn root_opens_a_clients_server() {
    a_server_is_its_clients_until_the_owner_opens_it(User::Root).await;
}

#[tokio::test]
async fn an_ordinary_user_opens_a_clients_server() {
    a_server_is_its_clients_until_the_owner_opens_it(User::Ordinary).await;
}

#[tokio::test]
async fn a_database_that_the_owner_names_needs_no_proxy() {
    let world = machine_of(User::Ordinary);
    world.write("app/page", "");
    let port = free_port();
    let database = TcpListener::bind(("127.0.0.1", port)).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = database.accept().await {
            stream.write_all(b"a row\n").await.unwrap();
        }
    });
    let _instance = world.start_local().await;
    let mcp = world.client("tester", "develop").await;
    let (query, rule) = (
        format!("cat </dev/tcp/127.0.0.1/{port}"),
        format!("localhost:{port}"),
    );
    assert_has(
        &fails(&mcp, &query).await,
        "edgeward network allow 127.0.0.1:PORT",
    );
    world.run(&["network", "allow", &rule]).await.ok();
    assert_has(&works(&mcp, &query).await, "a row");
    assert_eq!(world.json(&["network", "list"]).await["ports"], json!([]));
    world.run(&["network", "remove", &rule]).await.ok();
    fails(&mcp, &query).await;
}
