//! Who is let in under `/owner`, and what signs them out.

use serde_json::json;

use super::phone::*;
use crate::support::{
    assert_has, assert_lacks,
    oauth::{CLAUDE, Client, text},
};

#[tokio::test]
async fn only_the_passphrase_opens_it_and_gives_a_guarded_cookie() {
    let (world, _instance, mcp) = machine().await;
    let (mut phone, passphrase) = (Phone::stranger(&world), world.passphrase().await);
    let (status, form) = page(phone.get("/owner").bearer_auth(&mcp.token)).await;
    assert_eq!((status, form.matches("<form").count()), (200, 1));
    assert_has(&form, r#"name="passphrase""#);
    for key in [&mcp.token, &passphrase] {
        phone.cookie = format!("__Host-edgeward={key}");
        for path in ["/owner/api/status", "/owner/passkeys/begin"] {
            assert_eq!(
                page(phone.post(path).bearer_auth(key).body("{}")).await.0,
                401
            );
        }
        assert_eq!(page(phone.get("/owner/app.js")).await.0, 401);
    }
    let (status, again) = page(phone.post("/owner").form(&[("passphrase", &mcp.token)])).await;
    assert_eq!(status, 403);
    assert_has(&again, "not the passphrase");
    assert_has(&again, "edgeward credentials");

    let form = phone
        .post("/owner")
        .form(&[("passphrase", &*passphrase), ("next", "//other.example")]);
    let response = phone.send(form).await;
    assert_eq!(response.headers()["location"], "/owner");
    for part in ["__Host-", "Secure", "HttpOnly", "SameSite=", "Path=/;"] {
        assert_has(response.headers()["set-cookie"].to_str().unwrap(), part);
    }
    let app = phone.get("/owner").send().await.unwrap();
    let policy = app.headers()["content-security-policy"].to_str().unwrap();
    assert_has(policy, "script-src 'self';");
    assert_lacks(policy, "unsafe");

    let secret = phone.cookie.split_once('=').unwrap().1;
    assert_eq!(
        crate::support::Mcp::new(&world.gate(), secret)
            .status()
            .await,
        401
    );
    let saved: String = (world.store())
        .query_row("SELECT credential FROM devices", [], |row| row.get(0))
        .unwrap();
    assert_lacks(&saved, secret);
    for origin in [
        "https://other.example",
        "https://claude.ai",
        "null",
        &world.gate(),
    ] {
        let pause = phone
            .post_from(origin, "/owner/api/pause")
            .body(r#"{"paused": true}"#);
        assert_eq!(page(pause).await.0, 403, "{origin}");
    }
    assert_eq!(phone.call("status", json!({})).await.1["paused"], false);
    assert_eq!(phone.call("pause", json!({"paused": true})).await.0, 200);
    assert_has(&world.run(&["audit"]).await.ok(), "owner (panel, browser-");
}

#[tokio::test]
async fn a_session_outlasts_a_restart_but_no_removal_rotation_move_or_month() {
    let (world, mut instance, _) = machine().await;
    let (removed, kept) = (
        Phone::signed_in(&world).await,
        Phone::signed_in(&world).await,
    );
    let id = text(&removed.call("session.get", json!({})).await.1["browser"]);
    assert_has(&world.run(&["devices", "list"]).await.ok(), &id);
    world.run(&["devices", "remove", &id]).await.ok();
    world.run(&["devices", "remove", &id]).await.failed(1);
    instance.kill().await;
    let mut instance = world
        .start(&["--origin", "https://moved.example.com"])
        .await;
    let moved = kept.post_from("https://moved.example.com", "/owner/api/status");
    assert_eq!(page(moved.body("{}")).await.0, 401);
    instance.kill().await;
    let mut instance = start(&world).await;
    assert!(kept.is_signed_in().await && !removed.is_signed_in().await);

    let (with_passkey, _) = Phone::with_passkey(&world).await;
    world.run(&["credentials", "rotate"]).await.ok();
    assert!(!kept.is_signed_in().await && !with_passkey.is_signed_in().await);
    assert_eq!(world.json(&["devices", "list"]).await["devices"], json!([]));

    let unused = Phone::signed_in(&world).await;
    instance.kill().await;
    let month = "UPDATE devices SET last_used_at = last_used_at - 31 * 86400000";
    world.store().execute(month, []).unwrap();
    let _instance = start(&world).await;
    assert!(!unused.is_signed_in().await);
}

#[tokio::test]
async fn a_passphrase_is_fresh_for_twelve_hours() {
    let (world, mut instance, _) = machine().await;
    let phone = Phone::signed_in(&world).await;
    let resume = async || phone.call("pause", json!({"paused": false})).await;
    assert_eq!(resume().await.0, 200);
    instance.kill().await;
    let later = "UPDATE devices SET credential = json_set(credential, '$.cookie.fresh_until',
        credential ->> '$.cookie.fresh_until' - 12 * 3600000)";
    world.store().execute(later, []).unwrap();
    let _instance = start(&world).await;
    assert_eq!(resume().await.1["code"], "needs_proof");
    assert_eq!(phone.enrol(&Passkey::new()).await.1["code"], "needs_proof");
    for (passphrase, status) in [("wrong".to_owned(), 403), (world.passphrase().await, 200)] {
        let again = phone
            .post("/owner/sign-in")
            .json(&json!({"passphrase": passphrase}));
        assert_eq!((page(again).await.0, resume().await.0), (status, status));
    }
}

#[tokio::test]
async fn a_closed_door_serves_nothing_and_only_the_machine_opens_it() {
    let (world, _instance, mcp) = machine().await;
    let (phone, id) = (
        Phone::signed_in(&world).await,
        asks(&mcp, "mkdir private").await,
    );
    assert_eq!(phone.call("door.set", json!({"open": false})).await.0, 200);
    let passphrase = [("passphrase", world.passphrase().await)];
    for request in [
        phone.get("/owner"),
        phone.get("/owner/icon.svg"),
        phone.post("/owner").form(&passphrase),
        phone.post("/owner/api/door.set").body(r#"{"open": true}"#),
    ] {
        assert_eq!(page(request).await.0, 404);
    }
    let link = format!("/approve/{id}");
    assert_lacks(&page(phone.get(&link)).await.1, "private");
    assert_has(
        &page(phone.post(&link).form(&passphrase)).await.1,
        "mkdir private",
    );
    world
        .run(&["config", "set", "panel.remote", "true"])
        .await
        .ok();
    assert!(phone.is_signed_in().await);
}

#[tokio::test]
async fn consent_signs_the_browser_in_if_asked_and_shows_folders_only_then() {
    let (world, _instance, _) = machine().await;
    world.write("tax-returns/a", "");
    let (client, mut phone) = (
        Client::public(&world, CLAUDE).await,
        Phone::stranger(&world),
    );
    phone.send(client.consent(&[])).await;
    assert!(!phone.is_signed_in().await);
    phone.send(client.consent(&[("remember", "on")])).await;
    assert!(phone.is_signed_in().await);

    client.sign_in().await;
    world
        .run(&["clients", "folders", "Claude", "shared/tax-returns"])
        .await
        .ok();
    let consent = async |phone: &Phone| {
        page(phone.get("/authorize").query(&client.params(&[])))
            .await
            .1
    };
    assert_has(&consent(&phone).await, "tax-returns");
    assert_lacks(&consent(&Phone::stranger(&world)).await, "tax-returns");
    assert_lacks(
        &page(client.consent(&[("passphrase", "wrong")])).await.1,
        "tax-returns",
    );
    assert_eq!(
        page(phone.post("/authorize").form(&client.params(&[])))
            .await
            .0,
        403
    );
}

#[tokio::test]
async fn a_wait_ends_with_the_next_change_and_looking_changes_nothing() {
    let (world, _instance, mcp) = machine().await;
    let phone = Phone::signed_in(&world).await;
    let count =
        async |after| phone.call("events.wait", json!({"after": after})).await.1["count"].as_i64();
    let seen = crate::support::eventually("a quiet moment", async || {
        let before = count(None).await;
        for name in [
            "status",
            "approvals.list",
            "audit",
            "clients.list",
            "changes.list",
        ] {
            phone.call(name, json!({})).await;
        }
        before
            .zip(count(None).await)
            .filter(|(before, now)| before == now)
    })
    .await;
    let (later, _) = tokio::join!(count(Some(seen.0)), asks(&mcp, "mkdir made"));
    assert!(later > Some(seen.0));
}

#[tokio::test]
async fn a_restore_brings_back_no_device_that_was_removed() {
    let (world, mut instance, _) = machine().await;
    let (lost, kept) = (
        Phone::with_passkey(&world).await.0,
        Phone::signed_in(&world).await,
    );
    world.run(&["backup", "backup.tar"]).await.ok();
    let passkey = text(&world.json(&["devices", "list"]).await["devices"][1]["id"]);
    world.run(&["devices", "remove", &passkey]).await.ok();
    instance.stop().await;
    world.run(&["restore", "backup.tar"]).await.ok();
    let _instance = start(&world).await;
    assert!(kept.is_signed_in().await && !lost.is_signed_in().await);
    assert_lacks(&world.run(&["devices", "list"]).await.ok(), &passkey);
}

#[tokio::test]
async fn the_mcp_url_in_a_browser_is_a_page_and_still_a_challenge() {
    let (world, _instance, _) = machine().await;
    let visit = Phone::stranger(&world)
        .get("/mcp")
        .header("accept", "text/html,*/*");
    let response = visit.send().await.unwrap();
    assert_eq!(response.status(), 401);
    assert!(response.headers().contains_key("www-authenticate"));
    assert_has(
        response.headers()["content-type"].to_str().unwrap(),
        "text/html",
    );
    assert_has(&response.text().await.unwrap(), &format!(">{ORIGIN}/mcp<"));
}
