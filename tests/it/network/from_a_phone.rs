//! A whole piece of work, with the owner far from the machine.

use std::cell::Cell;

use serde_json::{Value, json};

use super::lab::{Lab, request_in};
use crate::{
    commands::by_hand,
    support::{assert_has, assert_lacks, http},
};

const SERVER: &str = "const greet = require('greet')
require('http').createServer((_, response) => response.end(greet('wrold'))).listen(3000)\n";
const TEST: &str = "fetch('http://localhost:3000').then(response => response.text())
  .then(text => require('assert').equal(text, 'Hello, world!'))\n";

/// Opens the link in a result, and taps a button. Gives the page as the owner read it.
async fn tap(lab: &Lab, passphrase: &str, result: &str, button: &str) -> String {
    let link = format!("{}/approve/{}", lab.world.gate(), request_in(result));
    let post = async |fields: &[(&str, &str)]| {
        let response = http().post(&link).form(fields).send().await.unwrap();
        assert_eq!(response.status(), 200);
        response.text().await.unwrap()
    };
    let page = post(&[("passphrase", passphrase)]).await;
    assert_has(&page, &format!("value=\"{button}\""));
    post(&[("passphrase", passphrase), ("answer", button)]).await;
    page
}

async fn installs_serves_fixes_and_pushes(lab: Lab, url: &str) {
    lab.make_project(url).await;
    lab.world.write(
        "app/package.json",
        r#"{"scripts": {"test": "node test.js"}}"#,
    );
    lab.world.write("app/.gitignore", "node_modules\n");
    lab.world.write("app/server.js", SERVER);
    lab.world.write("app/test.js", TEST);
    let publish =
        "cd app; git add -A; git commit -qm Start; GIT_SSL_CAINFO=$SSL_CERT_FILE git push -q";
    by_hand(&lab.world, publish).await;
    let (_instance, mcp) = lab.serve().await;
    let passphrase = lab.world.passphrase().await;

    let calls = Cell::new(0);
    let call = async |tool: &str, arguments: Value, succeeds: bool| {
        calls.set(calls.get() + 1);
        let answer = mcp.call(tool, arguments).await;
        assert_eq!(!answer.is_error, succeeds, "{}", answer.text);
        assert_lacks(&answer.text, "hunter2");
        answer.text
    };
    let run = async |line: &str, succeeds| {
        call("run_cmd", json!({"command": line, "cwd": "app"}), succeeds).await
    };
    // The link comes with the command's failure, or before it.
    let stopped = async |line: &str| {
        calls.set(calls.get() + 1);
        mcp.call("run_cmd", json!({"command": line, "cwd": "app"}))
            .await
            .text
    };
    let approve = async |result: &str, button: &str| {
        let waiting = call("wait_for_approval", json!({"id": request_in(result)}), true);
        let (answer, page) = tokio::join!(waiting, tap(&lab, &passphrase, result, button));
        assert_has(&answer, "approved");
        page
    };

    let page = approve(&stopped("npm install greet").await, "hour-registries").await;
    assert_has(&page, "registry.npmjs.org");
    run("npm install greet", true).await;
    let serve = json!({"command": "node --watch server.js", "cwd": "app", "background": true});
    call("run_cmd", serve, true).await;
    let get = "curl -s --retry 30 --retry-delay 1 --retry-all-errors localhost:3000";
    assert_has(
        &run(&format!("{get} && npm test"), false).await,
        "Hello, wrold!",
    );
    let fix = json!({"path": "app/server.js", "edits": [{"oldText": "wrold", "newText": "world"}]});
    call("edit_file", fix, true).await;
    run(
        &format!("until {get} | grep world; do sleep 0.2; done; npm test"),
        true,
    )
    .await;
    let pushing = stopped("git add -A && git commit -m 'Greet the world' && git push").await;
    let page = approve(&pushing, "once").await;
    for part in [
        "origin",
        "branch main",
        "Greet the world",
        "package-lock.json",
        "server.js",
    ] {
        assert_has(&page, part);
    }
    run("git push", true).await;

    assert_eq!(lab.at_remote("log -1 --format=%s").await, "Greet the world");
    assert_has(&lab.at_remote("show main:server.js").await, "'world'");
    assert!(calls.get() <= 12, "{} calls", calls.get());
    assert!(lab.waiting().await.is_empty());
}

#[tokio::test]
async fn over_ssh() {
    let mut lab = Lab::new().await;
    lab.start_sshd().await;
    let url = lab.ssh_url("app");
    installs_serves_fixes_and_pushes(lab, &url).await;
}

#[tokio::test]
async fn over_https() {
    let lab = Lab::new().await;
    lab.store_password().await;
    installs_serves_fixes_and_pushes(lab, "https://git.test/app.git").await;
}
