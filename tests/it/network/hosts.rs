//! Which hosts a command reaches.

use serde_json::json;

use super::lab::{FAR, Lab, MACHINE, NEIGHBOUR, fails, request_in, run, start, works};
use crate::{
    commands::allow,
    support::{User, assert_has, assert_lacks, eventually},
};

const GET: &str = "curl -fsS https://site.test/hello";

#[tokio::test]
async fn a_host_is_allowed_once_for_an_hour_or_always() {
    let lab = Lab::of(User::Ordinary).await;
    let (_instance, mcp) = lab.serve().await;
    let other = lab.world.client("other", "develop").await;
    let stopped = fails(&mcp, GET).await;
    assert_has(&stopped, "It was stopped at site.test");
    assert_eq!(request_in(&fails(&mcp, GET).await), request_in(&stopped));
    assert_lacks(&lab.internet.stdout(), "GET");
    assert_has(&lab.owner("approvals list").await, GET);

    let id = json!({"id": request_in(&stopped)});
    assert_has(
        &other.err("wait_for_approval", id.clone()).await,
        "no request",
    );
    let (waited, ()) = tokio::join!(mcp.ok("wait_for_approval", id), lab.approve(&stopped, ""));
    assert_has(&waited, "approved");
    fails(&other, GET).await;
    fails(&mcp, "curl -fsS -d data https://site.test/hello").await;
    assert_has(&works(&mcp, GET).await, "hello from site.test");

    let stopped = fails(&mcp, GET).await;
    lab.approve(&stopped, "--hour").await;
    works(&mcp, &format!("{GET} && curl -fsS http://site.test/hello")).await;
    works(&mcp, GET).await;
    assert_has(
        &fails(&mcp, "curl -fsS https://site.test:9000").await,
        "site.test:9000",
    );
    lab.owner(&format!("approvals deny {}", request_in(&stopped)))
        .await;
    let denied = fails(&mcp, GET).await;
    assert_has(&denied, "has denied it");
    assert_lacks(&denied, "/approve/");

    lab.approve(&fails(&other, GET).await, "--always").await;
    works(&mcp, GET).await;
    lab.owner("network remove site.test").await;
    assert_has(&fails(&other, GET).await, "/approve/");
    let audit = lab.owner("audit --json").await;
    assert_has(&audit, "network.connect");
    assert_has(&audit, "site.test:80");
}

#[tokio::test]
async fn a_line_that_needs_two_hosts_gets_through_on_two_answers() {
    let lab = Lab::new().await;
    let (_instance, mcp) = lab.serve().await;
    let line = format!("{GET} && curl -fsS https://other.test/hello");
    lab.approve(&fails(&mcp, &line).await, "").await;
    lab.approve(&fails(&mcp, &line).await, "").await;
    works(&mcp, &line).await;
    assert_has(&fails(&mcp, &line).await, "stopped at site.test");

    fails(
        &mcp,
        "for n in $(seq 30); do curl -fsS https://$n.test; done",
    )
    .await;
    assert!(lab.waiting().await.len() <= 5);
}

#[tokio::test]
async fn a_command_that_keeps_trying_gives_its_link_while_it_runs() {
    let lab = Lab::new().await;
    let (_instance, mcp) = lab.serve().await;
    let line = format!("until {GET}; do sleep 0.2; done");
    let running = mcp.ok("run_cmd", json!({"command": line})).await;
    assert_has(&running, "still running");
    lab.approve(&running, "").await;
    let id = crate::commands::word_at(&running, "task-");
    eventually("it to get through", async || {
        let page = mcp
            .ok("task_output", json!({"id": id, "waitSeconds": 5}))
            .await;
        page.contains("hello from site.test").then_some(())
    })
    .await;
}

#[tokio::test]
async fn nothing_gets_out_but_through_the_proxy_and_no_name_leads_inward() {
    let lab = Lab::new().await;
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow *.site.test").await;
    works(&mcp, "curl -fsS https://api.site.test/hello").await;
    let around = fails(&mcp, &format!("curl -fsS --noproxy '*' http://{FAR}/hello")).await;
    assert_has(&around, "$HTTPS_PROXY");
    let forged = "curl -fsS -H 'Host: other.test' http://api.site.test/hello";
    assert_has(&works(&mcp, forged).await, "hello from api.site.test");

    let gate = lab.world.gate_port;
    for place in [
        "inner.site.test",
        "loop.site.test",
        "own.site.test",
        NEIGHBOUR,
        MACHINE,
        &format!("[::ffff:{NEIGHBOUR}]"),
        &format!("127.0.0.1:{gate}"),
        &format!("localhost:{gate}"),
        &format!("0.0.0.0:{gate}"),
    ] {
        let line = format!("curl -fsS --noproxy '' 'http://{place}/hello'");
        assert_has(
            &fails(&mcp, &line).await,
            "on this machine or a private network",
        );
    }
    assert!(lab.waiting().await.is_empty());
    assert_has(
        &fails(&mcp, "curl -fsS https://no.site.test").await,
        "does not resolve",
    );

    lab.owner(&format!("network allow {NEIGHBOUR}:443")).await;
    works(&mcp, "curl -fsS https://inner.site.test/hello").await;
    fails(&mcp, "curl -fsS http://inner.site.test/hello").await;
    let panel = format!("127.0.0.1:{}", lab.world.panel_port);
    lab.owner(&format!("network allow {panel}")).await;
    fails(&mcp, &format!("curl -fsS --noproxy '' http://{panel}/")).await;
    fails(&mcp, &format!("curl -fsS http://{panel}/")).await;

    allow(&lab.world, &["curl", "--read-only"]).await;
    let observer = lab.world.client("observer", "observe").await;
    fails(&observer, "curl -fsS https://api.site.test/hello").await;
}

#[tokio::test]
async fn taking_a_host_back_closes_its_connections() {
    let lab = Lab::new().await;
    let (_instance, mcp) = lab.serve().await;
    lab.owner("network allow site.test:9000").await;
    let id = start(&mcp, "curl -sS --proxytunnel http://site.test:9000").await;
    eventually("the connection", async || {
        lab.owner("audit --json")
            .await
            .contains("network.connect")
            .then_some(())
    })
    .await;
    lab.owner("network remove site.test:9000").await;
    let ended = mcp
        .err("task_output", json!({"id": id, "waitSeconds": 40}))
        .await;
    assert_has(&ended, "Empty reply");
}

#[tokio::test]
async fn it_goes_through_the_machines_own_proxy() {
    let mut lab = Lab::new().await;
    let proxy = format!("http://staff:hunter2-proxy@{NEIGHBOUR}:3128");
    (lab.world
        .set("HTTPS_PROXY", &proxy)
        .set("http_proxy", &proxy))
    .set("NO_PROXY", "other.test");
    let (_instance, mcp) = lab.serve().await;
    for host in ["unresolved.test", "other.test", "inner.site.test"] {
        lab.owner(&format!("network allow {host}")).await;
    }
    let secure = "curl -fsS https://unresolved.test/hello";
    assert_has(
        &works(&mcp, &format!("env; {secure}")).await,
        "hello from unresolved.test",
    );
    let plain = works(&mcp, "curl -fsS http://unresolved.test/a?b").await;
    assert_has(&plain, "the proxy got http://unresolved.test/a?b");
    works(&mcp, "curl -fsS https://other.test/hello").await;
    fails(&mcp, "curl -fsS https://inner.site.test/hello").await;
    assert_eq!(lab.internet.stdout().matches("CONNECT").count(), 1);

    allow(&lab.world, &["curl", "--network"]).await;
    let operator = lab.world.client("operator", "operate").await;
    assert_has(&run(&operator, GET).await.text, "hello from site.test");
    assert_has(&lab.internet.stdout(), "CONNECT site.test:443");
}
