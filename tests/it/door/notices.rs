//! `notify`, and what reaches the phone. Those about edges are in `probing/news.rs`.

use serde_json::json;

use super::phone::*;
use crate::support::{
    Sink, World, assert_has, assert_lacks, eventually,
    oauth::{CLAUDE, Client, text},
};

async fn add(world: &World, kind: &str, url: &str) -> String {
    text(&world.json(&["notify", "add", kind, url]).await["id"])
}

#[tokio::test]
async fn targets_are_checked_tested_and_never_shown() {
    let (world, sink) = (World::new(), Sink::start().await);
    for (kind, url, fault) in [
        ("webhook", "http://hooks.example.com/s3cret", "use https://"),
        ("webhook", "s3cret", "not a URL"),
        ("webhook", "file:///s3cret", "not a URL"),
        (
            "heartbeat",
            "https://a.example/s3cret and more",
            "not a URL",
        ),
        ("ntfy", "https://ntfy.example.com/", "lacks a topic"),
    ] {
        let error = world.run(&["notify", "add", kind, url]).await.failed(2);
        assert_has(&error, fault);
        assert_lacks(&error, "s3cret");
    }
    assert_has(
        &world.run(&["notify", "test"]).await.failed(1),
        "notify add",
    );
    for (typed, link) in [
        (&[][..], "https://ntfy.sh/edgeward-"),
        (
            &[" ntfy.example.com/topic/\n"],
            "https://ntfy.example.com/topic",
        ),
    ] {
        let added = world
            .json(&[&["notify", "add", "ntfy"], typed].concat())
            .await;
        assert_has(&text(&added["link"]["url"]), link);
        world
            .run(&["notify", "remove", &text(&added["id"])])
            .await
            .ok();
    }

    let hook = format!("{}/s3cret", sink.url);
    let id = add(&world, "webhook", &hook).await;
    assert_eq!(add(&world, "webhook", &hook).await, id);
    add(
        &world,
        "ntfy",
        &format!("{}/topic", sink.url.replace("//", "//me:s3cret@")),
    )
    .await;
    add(&world, "heartbeat", &format!("{}/ping", sink.url)).await;
    world.run(&["notify", "test"]).await.ok();
    let notice = sink.notice("test", 0).await;
    assert_eq!(notice["content"], notice["text"]);
    let topic = &sink.at("/topic")[0];
    assert_has(&topic.body, "This is a test");
    assert_eq!(topic.request.headers["authorization"], "Basic bWU6czNjcmV0");
    assert_eq!(sink.at("/ping")[0].request.method, "GET");

    sink.answer_with(404);
    let failed = world.run(&["notify", "test", &id]).await;
    assert_eq!(failed.code, Some(1));
    assert_has(&failed.stdout, "404");
    for command in [
        &["notify", "list"][..],
        &["--json", "notify", "list"],
        &["audit"],
        &["config", "show"],
    ] {
        assert_lacks(&world.run(command).await.ok(), "s3cret");
    }
}

#[tokio::test]
async fn requests_are_told_by_a_link_alone_and_a_burst_is_merged() {
    let (world, _instance, mcp) = machine().await;
    let sink = Sink::start().await;
    add(&world, "webhook", &format!("{}/hook", sink.url)).await;
    add(&world, "ntfy", &format!("{}/topic", sink.url)).await;
    // One that takes connections and never answers holds up neither the others nor a call.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    add(
        &world,
        "webhook",
        &format!("http://{}/", silent.local_addr().unwrap()),
    )
    .await;

    let link = format!("{ORIGIN}/approve/{}", asks(&mcp, "mkdir private-0").await);
    let notice = sink.notice("approval", 0).await;
    assert_eq!(notice["url"], link);
    assert_has(&text(&notice["text"]), &link);
    let topic = eventually("ntfy's", async || sink.at("/topic").pop()).await;
    assert_eq!(topic.request.headers["click"], link);
    let commands = Vec::from_iter((1..=8).map(|number| format!("mkdir private-{number}")));
    futures::future::join_all(commands.iter().map(|command| asks(&mcp, command))).await;
    let merged = eventually("all nine", async || {
        (sink.notices("approval").pop())
            .filter(|last| text(&last["text"]).starts_with("9 requests"))
    })
    .await;
    assert_eq!(merged["url"], format!("{ORIGIN}/owner#home"));
    assert!(sink.notices("approval").len() <= 3);
    let all = format!("{:?}{:?}", sink.at("/hook"), sink.at("/topic"));
    for private in [
        "private-",
        "mkdir",
        "tester",
        world.shared.to_str().unwrap(),
    ] {
        assert_lacks(&all, private);
    }
}

#[tokio::test]
async fn sign_ins_and_new_passkeys_are_told_after_an_outage_but_no_answered_request() {
    let (world, instance, mcp) = machine().await;
    let sink = Sink::start().await;
    add(&world, "webhook", &format!("{}/s3cret", sink.url)).await;
    sink.answer_with(503);
    let id = asks(&mcp, "mkdir made").await;
    eventually("a try", async || sink.at("/s3cret").pop()).await;
    world.run(&["approvals", "deny", &id]).await.ok();
    Client::public(&world, CLAUDE).await.sign_in().await;
    Phone::with_passkey(&world).await;
    assert_has(&world.run(&["notify", "list"]).await.ok(), "503");
    let doctor = world.run(&["doctor"]).await.stdout;
    assert_has(&doctor, "notice_undelivered");
    assert_lacks(&doctor, "s3cret");
    sink.answer_with(200);
    sink.notice("sign_in", 2).await;
    let told = json!(sink.notices("sign_in")).to_string();
    for part in [
        "A client signed in",
        "A browser signed in",
        "A passkey was added",
    ] {
        assert_has(&told, part);
    }
    assert!(sink.notices("approval").is_empty());
    assert_lacks(&world.run(&["status"]).await.stdout, "notice_undelivered");
    assert_lacks(&instance.stderr(), "s3cret");
}
