//! Every owner operation, tried through the gate with and without fresh proof.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::phone::*;
use crate::support::{assert_has, assert_lacks};

/// It shows, narrows or undoes.
const SIGNED_IN: &str = r#"
    approvals.answer {"id": "x", "answer": "deny"}
    approvals.list {}
    audit {}
    callbacks "list"
    callbacks {"remove": "https://chat.example/cb"}
    changes.compare {"ids": ["change-1"]}
    changes.list {}
    changes.show {"id": "change-1"}
    changes.undo {"id": "change-1"}
    clients.change {"id": "tester", "change": {"profile": "observe"}}
    clients.change {"id": "tester", "change": "revoke"}
    clients.documents "list"
    clients.documents {"remove": "https://chat.example/client.json"}
    clients.list {}
    commands.list {}
    commands.remove {"prefix": "make"}
    connect.guide {}
    desktop.show {}
    desktop.take {}
    devices.list {}
    devices.remove {"id": "x"}
    doctor {}
    folders.access {"path": "SHARED", "read_only": true}
    folders.list {}
    folders.remove {"path": "/nowhere"}
    health {}
    network.close {"port": 3000}
    network.list {}
    network.remove {"rule": "example.com"}
    notify.list {}
    notify.test {}
    operations.list {}
    operations.switch {"names": ["disk"], "on": false}
    pause {"paused": true}
    preview {"operation": "clients.change", "parameters": {"id": "tester", "change": "revoke"}}
    providers.await_login {"name": "x"}
    providers.list {}
    providers.logout {"name": "x"}
    providers.remove {"name": "x"}
    providers.tools {"name": "x"}
    runs.list {"limit": 1}
    runs.show {"grant": "x", "at": "2027-01-01T00:00:00Z"}
    status {}
    tasks.cancel {"id": "x"}
    tasks.list {}
    tasks.show {"id": "x"}
"#;

/// It widens, within the sandbox and the shared folders.
const FRESH_PROOF: &str = r#"
    approvals.answer {"id": "x", "answer": "once"}
    approvals.answer {"id": "x", "answer": "hour"}
    approvals.answer {"id": "x", "answer": "project"}
    changes.undo {"id": "change-1", "force": true}
    clients.change {"id": "tester", "change": {"profile": "develop"}}
    network.allow {"rule": "example.com"}
    network.allow {"kind": "fetch", "rule": "git@example.com:app.git"}
    network.allow {"kind": "push", "rule": "main"}
    notify.add {"kind": "ntfy", "url": "https://ntfy.example.com/"}
    notify.link {"id": "x"}
    notify.remove {"id": "x"}
    pause {"paused": false}
"#;

/// It reaches beyond them, or shows a secret.
const MACHINE: &str = r#"
    bridge.open {"name": "x"}
    callbacks {"add": "https://chat.example/cb"}
    clients.change {"id": "tester", "change": {"profile": "autonomous"}}
    clients.documents {"add": "x"}
    commands.add {"prefix": "make", "unconfined": true}
    commands.add {"prefix": "make", "network": true}
    commands.add {"scripts": "/nowhere"}
    config.set {"key": "commands.sandbox", "value": "false"}
    config.show {}
    credentials {}
    desktop.give {"client": "tester", "screenshots": true}
    devices.invite {}
    door.set {"open": true}
    edge.add {"spec": {"kind": "local"}}
    edge.off {}
    edge.pick {"flags": {"local": true}}
    edge.remove {"kind": "quick"}
    edge.save {}
    edge.uploads {}
    folders.access {"path": "SHARED"}
    folders.add {"path": "/nowhere", "read_only": true}
    folders.add {"path": "SHARED", "read_only": true}
    folders.forget_mount {"path": "/nowhere"}
    network.allow {"rule": "127.0.0.1:21999"}
    network.allow {"kind": "fetch", "rule": "http://127.0.0.1:21999/app.git"}
    network.allow {"kind": "fetch", "rule": "me@localhost:private"}
    network.allow {"kind": "push", "rule": "main to ssh://127.0.0.1:21999/app"}
    network.open {"port": 3000}
    notify.add {"kind": "webhook", "url": "http://127.0.0.1:21999/"}
    notify.add {"kind": "webhook", "url": "https://localhost.:21999/"}
    operations.switch {"names": ["disk"], "on": true, "unconfined": true}
    operations.sudoers {}
    panel.link {}
    preview {"operation": "folders.add", "parameters": {"path": "/nowhere"}}
    providers.accept {"name": "x", "digest": "x"}
    providers.add {"name": "x"}
    providers.add_typed {"name": "x", "source": "", "secrets": ""}
    providers.login {"name": "x"}
    providers.secrets {"name": "x", "secrets": {}}
    providers.secrets_typed {"name": "x", "secrets": ""}
    providers.tools {"name": "x", "allow_all": true}
    service.keep {"folders": [], "variables": {}}
    token.create {"name": "x"}
"#;

fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.lines().filter_map(|row| row.trim().split_once(' '))
}

#[test]
fn every_operation_has_a_row() {
    let name = regex::Regex::new(r#"const NAME: &'static str = "(.+)""#).unwrap();
    let mut declared = BTreeSet::new();
    for entry in ignore::Walk::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/owner")) {
        let source = std::fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        declared.extend(name.captures_iter(&source).map(|found| found[1].to_owned()));
    }
    let walked = [SIGNED_IN, FRESH_PROOF, MACHINE].into_iter().flat_map(rows);
    let walked: BTreeSet<_> = walked.map(|(name, _)| name.to_owned()).collect();
    assert_eq!(
        Vec::from_iter(declared.symmetric_difference(&walked)),
        [""; 0]
    );
}

#[tokio::test]
async fn each_operation_asks_for_just_its_level() {
    let (world, _instance, _) = machine().await;
    let (stranger, fresh) = (Phone::stranger(&world), Phone::signed_in(&world).await);
    let (signed_in, _) = Phone::with_passkey(&world).await;
    let credentials = world.json(&["credentials"]).await;
    let mut wrong = Vec::new();
    for (table, codes) in [
        (MACHINE, ["signed_out", "machine_only", "machine_only"]),
        (FRESH_PROOF, ["signed_out", "needs_proof", ""]),
        (SIGNED_IN, ["signed_out", "", ""]),
    ] {
        for (name, parameters) in rows(table) {
            let parameters = parameters.replace("SHARED", world.shared.to_str().unwrap());
            let parameters: Value = serde_json::from_str(&parameters).unwrap();
            for (phone, code) in [&stranger, &signed_in, &fresh].into_iter().zip(codes) {
                let (_, answer) = phone.call(name, parameters.clone()).await;
                if answer["code"].as_str().unwrap_or_default() != code {
                    wrong.push(format!(
                        "{name} {parameters}: {code:?} was due, not {answer}"
                    ));
                }
                for secret in ["passphrase", "client_secret"] {
                    assert_lacks(&answer.to_string(), credentials[secret].as_str().unwrap());
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn bringing_work_back_takes_proof_and_stays_in_the_shared_folders() {
    let (world, _instance, mcp) = machine().await;
    let fresh = Phone::signed_in(&world).await;
    let (signed_in, _) = Phone::with_passkey(&world).await;
    let other = world.dir.join("other");
    std::fs::create_dir(&other).unwrap();
    let (folder, file) = (other.to_str().unwrap(), other.join("made.txt"));
    world.run(&["folders", "add", folder]).await.ok();
    mcp.ok("write_file", json!({"path": file, "content": "text"}))
        .await;
    let undo =
        async |phone: &Phone, id: &str| phone.call("changes.undo", json!({"id": id})).await.1;

    assert_eq!(undo(&signed_in, "change-1").await["id"], "change-2");
    assert_eq!(undo(&signed_in, "change-2").await["code"], "needs_proof");
    assert_eq!(undo(&fresh, "change-2").await["id"], "change-3");
    world.run(&["undo", "change-3"]).await.ok();
    world.run(&["folders", "remove", folder]).await.ok();
    assert_eq!(undo(&fresh, "change-4").await["code"], "machine_only");
    assert!(!file.exists());
}

#[tokio::test]
async fn no_diff_shows_a_secret_that_a_client_is_not_shown() {
    let (world, _instance, mcp) = machine().await;
    let token = format!("ghp_{}abc123", "aB3dE5gH7j".repeat(3));
    world.write("settings.js", format!("const token = \"{token}\";\n"));
    mcp.ok("delete_path", json!({"path": "settings.js"})).await;
    let phone = Phone::signed_in(&world).await;
    for (name, parameters) in [
        ("changes.show", json!({"id": "change-1"})),
        ("changes.compare", json!({"ids": ["change-1"]})),
    ] {
        let shown = phone.call(name, parameters).await.1.to_string();
        assert_has(&shown, "-const token");
        assert_lacks(&shown, &token);
    }
}

#[tokio::test]
async fn making_a_launchs_folder_read_only_does_not_share_it_for_good() {
    let (world, mut instance, _) = machine().await;
    let narrowed = json!({"path": world.shared, "read_only": true});
    let phone = Phone::signed_in(&world).await;
    assert_eq!(phone.call("folders.access", narrowed).await.0, 200);
    instance.kill().await;
    let mut instance = start(&world).await;
    let folders = async || world.json(&["folders", "list"]).await["folders"].take();
    assert_eq!(folders().await[0]["read_only"], true);
    instance.kill().await;
    let _instance = world.start(&["--origin", ORIGIN]).await;
    assert_eq!(folders().await, json!([]));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_clients_own_remote_on_the_machine_is_allowed_only_there() {
    let (world, _instance, _) = machine().await;
    let mcp = world.client("developer", "develop").await;
    let phone = Phone::signed_in(&world).await;
    for (url, code) in [
        ("me@localhost:private", json!("machine_only")),
        ("git@git.test:app.git", Value::Null),
    ] {
        mcp.call("run_cmd", json!({"command": format!("git clone {url}")}))
            .await;
        let waiting = world.json(&["approvals", "list"]).await;
        let mut waiting = waiting["approvals"].as_array().unwrap().iter();
        let request = waiting.find(|request| request["argv"][1] == url).unwrap();
        let once = json!({"id": request["id"], "answer": "once"});
        assert_eq!(phone.call("approvals.answer", once).await.1["code"], code);
    }
}
