//! Signing in to a provider by OAuth. A second edgeward is the server.

use serde_json::{Value, json};
use url::Url;

use super::{listed, when};
use crate::support::{
    Process, Sink, World, assert_has, assert_lacks, eventually, http, oauth::text,
};

/// A machine that has the other as the provider `laptop`, and has yet to sign in.
async fn add(world: &World, laptop: &World) {
    let url = format!("{}/mcp", laptop.gate());
    let added = world
        .run(&["providers", "add", "laptop", "--url", &url])
        .await;
    assert_has(&added.ok(), "edgeward providers login laptop");
}

async fn start_login(world: &World, flags: &[&str]) -> (Process, Url) {
    let login =
        Process::spawn(&mut world.command(&[&["providers", "login", "laptop"], flags].concat()));
    let printed = login.printed("paste").await;
    let page = printed
        .split_whitespace()
        .find(|word| word.starts_with("http"));
    (login, page.unwrap().parse().unwrap())
}

/// Where the laptop's consent page sends the browser.
async fn consent(laptop: &World, page: &Url, decision: &str) -> String {
    let mut form = Vec::from_iter(page.query_pairs().into_owned());
    form.extend([
        ("passphrase".into(), laptop.passphrase().await),
        ("decision".into(), decision.into()),
    ]);
    let answer = http()
        .post(format!("{}/authorize", laptop.gate()))
        .form(&form)
        .send()
        .await
        .unwrap();
    answer.headers()["location"].to_str().unwrap().to_owned()
}

async fn visit(url: &str) -> String {
    http().get(url).send().await.unwrap().text().await.unwrap()
}

pub(super) async fn sign_in(world: &World, laptop: &World, flags: &[&str]) {
    let (mut login, page) = start_login(world, flags).await;
    assert_has(
        &visit(&consent(laptop, &page, "allow").await).await,
        "Signed in to laptop",
    );
    assert!(login.exited().await.success());
}

fn stored_tokens(world: &World) -> Value {
    let login: String = (world
        .store()
        .query_row("SELECT login FROM providers", [], |row| row.get(0)))
    .unwrap();
    login.parse::<Value>().unwrap()["tokens"]["token_response"].take()
}

#[tokio::test]
async fn tokens_refresh_by_themselves_until_they_lapse() {
    let (world, laptop) = (World::new(), World::new());
    let ((mut instance, client), mut second) = (world.serve().await, laptop.start_local().await);
    add(&world, &laptop).await;
    assert_eq!(when(&world, "laptop", "blocked").await["sign_in"], "needed");
    assert_eq!(listed(&client, "laptop__").await, [""; 0]);
    sign_in(&world, &laptop, &[]).await;
    assert_eq!(when(&world, "laptop", "ready").await["sign_in"], "done");
    client.ok("laptop__overview", json!({})).await;

    // The server lets the access token expire early.
    let first = stored_tokens(&world);
    second.stop().await;
    laptop
        .store()
        .execute("DELETE FROM tokens WHERE kind = 'access'", [])
        .unwrap();
    let _second = laptop.start_local().await;
    client.ok("laptop__overview", json!({})).await;
    let refreshed = stored_tokens(&world);
    assert_ne!(refreshed["refresh_token"], first["refresh_token"]);

    // It expires by the clock while this machine is off.
    instance.kill().await;
    let age = "UPDATE providers SET login = json_set(login, '$.tokens.token_received_at', 1)";
    world.store().execute(age, []).unwrap();
    let instance = world.start_local().await;
    client.ok("laptop__overview", json!({})).await;
    let latest = stored_tokens(&world);
    assert_ne!(latest["refresh_token"], refreshed["refresh_token"]);

    let phone = Sink::start().await;
    world
        .run(&["notify", "add", "webhook", &phone.url])
        .await
        .ok();
    laptop.run(&["clients", "revoke", "edgeward"]).await.ok();
    assert_has(
        &client.err("laptop__overview", json!({})).await,
        "edgeward providers login laptop",
    );
    assert_has(
        &text(&when(&world, "laptop", "blocked").await["fault"]),
        "has expired",
    );
    let notice = eventually("the notice", async || {
        phone.notices("provider_sign_in").pop()
    })
    .await;
    assert_has(&text(&notice["text"]), "laptop");
    let status = world.run(&["status"]).await.stdout;
    assert_has(&status, "provider_sign_in_needed");
    let details = world.json(&["providers", "tools", "laptop"]).await;
    for name in ["access_token", "refresh_token"] {
        assert_lacks(
            &format!("{status}{details}{}", instance.stderr()),
            &text(&latest[name]),
        );
    }

    sign_in(&world, &laptop, &[]).await;
    client.ok("laptop__overview", json!({})).await;
    world.run(&["providers", "logout", "laptop"]).await.ok();
    assert_has(
        &client.err("laptop__overview", json!({})).await,
        "not signed in",
    );
}

#[tokio::test]
async fn only_the_answer_to_the_latest_request_counts_and_only_once() {
    let (world, laptop) = (World::new(), World::new());
    let (_instance, _second) = (world.start_local().await, laptop.start_local().await);
    add(&world, &laptop).await;

    let (mut login, page) = start_login(&world, &[]).await;
    let denied = consent(&laptop, &page, "deny").await;
    assert_has(
        &visit(&denied.replace("state=", "state=x")).await,
        "No sign-in waits",
    );
    assert_has(&visit(&denied).await, "The owner declined");
    assert!(!login.exited().await.success());
    assert_has(
        &visit(&consent(&laptop, &page, "allow").await).await,
        "No sign-in waits",
    );

    let (_login, page) = start_login(&world, &[]).await;
    let other_issuer = consent(&laptop, &page, "allow")
        .await
        .replace("iss=http", "iss=https");
    assert_has(&visit(&other_issuer).await, "issuer mismatch");
    assert_eq!(when(&world, "laptop", "blocked").await["sign_in"], "needed");
}

#[tokio::test]
async fn with_the_owners_own_client_and_a_pasted_answer() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let (world, laptop) = (World::new(), World::new());
    let ((_instance, client), _second) = (world.serve().await, laptop.start_local().await);
    add(&world, &laptop).await;
    let credentials = laptop.json(&["credentials"]).await;
    let secret = world.write(
        world.dir.join("secret"),
        text(&credentials["client_secret"]) + "\r\n",
    );
    let id = text(&credentials["client_id"]);
    let mut login = world.command(&[
        "providers",
        "login",
        "laptop",
        "--client-id",
        &id,
        "--client-secret-file",
    ]);
    let piped = std::process::Stdio::piped;
    let login = login
        .arg(secret)
        .stdin(piped())
        .stdout(piped())
        .stderr(piped());
    let mut login = login.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(login.stderr.take().unwrap()).lines();
    let page = loop {
        if let Ok(page) = Url::parse(lines.next_line().await.unwrap().unwrap().trim()) {
            break page;
        }
    };
    let pasted = format!(
        "http://localhost/wrong\n{}\n",
        consent(&laptop, &page, "allow").await
    );
    login
        .stdin
        .take()
        .unwrap()
        .write_all(pasted.as_bytes())
        .await
        .unwrap();
    assert!(login.wait_with_output().await.unwrap().status.success());
    client.ok("laptop__overview", json!({})).await;
    // A renewal needs no flags.
    assert_has(start_login(&world, &[]).await.1.as_str(), &id);

    // The tokens are for that URL alone.
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    world.write_config(&config.replace("/mcp", "/mcp/"));
    assert_has(
        &client.err("laptop__overview", json!({})).await,
        "not signed in",
    );
}
