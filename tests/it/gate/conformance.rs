//! The official conformance suite. docs/testing.md lists what is left out, and why.

use serde_json::Value;

use crate::support::{Output, World, free_port, oauth::Client};

/// Checks of things that edgeward does not offer.
const LEFT_OUT: &[&str] = &[
    // These call the suite's own diagnostic tools.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
    // These need subscriptions.
    "sep-2575-server-sends-subscription-ack",
    "sep-2575-server-tags-subscription-id",
    "sep-2575-server-honors-notification-filter",
    "sep-2575-server-sends-prompts-list-changed-on-subscription",
    "sep-2575-server-sends-tools-list-changed-on-subscription",
    // These need prompts or resources.
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2549-resources-read-caching-hints",
];

/// Fails on any other check that did not pass, and on a scenario that passed none.
pub fn assert_passed(results: &Value) {
    let mut faults = Vec::new();
    for (scenario, checks) in results.as_object().unwrap() {
        let checks = checks.as_array().unwrap();
        assert!(
            checks.iter().any(|check| check["status"] == "SUCCESS"),
            "{scenario} passed nothing: {checks:#?}"
        );
        let failed = checks.iter().filter(|check| {
            !["SUCCESS", "INFO"]
                .iter()
                .any(|good| check["status"] == *good)
        });
        let unexplained = failed.filter(|check| !LEFT_OUT.iter().any(|id| check["id"] == *id));
        faults.extend(unexplained.map(|check| {
            format!(
                "{scenario} {} {}: {}",
                check["id"], check["status"], check["errorMessage"]
            )
        }));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

async fn server_passes(revision: &str, scenarios: &[&str]) {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let mut suite = world.script("conformance.mjs");
    suite
        .args(["server", &world.gate()])
        .args(scenarios.iter().map(|name| format!("{name}@{revision}")));
    assert_passed(&Output::of(suite.env("TOKEN", &mcp.token)).await.json());
}

#[tokio::test]
async fn as_a_server_of_2025_11_25() {
    let scenarios = [
        "server-initialize",
        "ping",
        "tools-list",
        "dns-rebinding-protection",
    ];
    server_passes("2025-11-25", &scenarios).await;
}

#[tokio::test]
async fn as_a_server_of_2026_07_28() {
    let scenarios = [
        "server-stateless",
        "tools-list",
        "dns-rebinding-protection",
        "http-header-validation",
        "caching",
        "server-sse-multiple-streams",
    ];
    server_passes("2026-07-28", &scenarios).await;
}

#[tokio::test]
async fn as_an_authorization_server() {
    let world = World::new();
    let _instance = world.start_local().await;
    let port = free_port().to_string();
    let client = Client::public(&world, &format!("http://127.0.0.1:{port}/callback")).await;
    let mut suite = world.script("conformance.mjs");
    suite
        .args(["authorization", &world.gate(), &client.id, &port])
        .env("PASSPHRASE", &client.passphrase);
    let results = Output::of(&mut suite).await.json();
    assert_passed(&results);
    let ids: Vec<&Value> = results["authorization"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| &check["id"])
        .collect();
    for id in [
        "authorization-server-metadata",
        "authorization-server-metadata-cimd",
        "authorization-code-grant",
    ] {
        assert!(
            ids.iter().any(|seen| *seen == id),
            "{id} did not run: {ids:?}"
        );
    }
}

#[tokio::test]
async fn as_the_client_of_a_provider() {
    let world = World::new();
    let _instance = world.start_local().await;
    let mut suite = world.script("conformance.mjs");
    suite.args([
        "client",
        &world.gate(),
        "auth/metadata-var3",
        "auth/scope-step-up",
        "auth/authorization-server-migration",
        "http-custom-headers",
    ]);
    suite.env("EDGEWARD", env!("CARGO_BIN_EXE_edgeward"));
    assert_passed(&Output::of(&mut suite).await.json());
}
