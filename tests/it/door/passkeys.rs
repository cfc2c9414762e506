//! A touch counts once, for the request that it was given for.

use serde_json::json;

use super::phone::*;
use crate::support::{
    Output, TlsProxy, World, assert_has,
    oauth::{CLAUDE, Client, redirected_with, text},
};

#[tokio::test]
async fn a_touch_is_bound_to_its_operation_parameters_and_browser() {
    let (world, _instance, mcp) = machine().await;
    let (phone, passkey) = Phone::with_passkey(&world).await;
    let (other_phone, _) = Phone::with_passkey(&world).await;
    let (id, other) = (asks(&mcp, "mkdir one").await, asks(&mcp, "mkdir two").await);
    let allow = json!({"id": id, "answer": "once"});
    let challenge = text(&phone.call("approvals.answer", allow.clone()).await.1["challenge"]);
    let signed = passkey.touch(&challenge);
    for (phone, name, parameters) in [
        (
            &phone,
            "approvals.answer",
            json!({"id": other, "answer": "once"}),
        ),
        (
            &phone,
            "approvals.answer",
            json!({"id": id, "answer": "hour"}),
        ),
        (&phone, "pause", json!({"paused": false})),
        (&other_phone, "approvals.answer", allow.clone()),
    ] {
        assert_eq!(phone.call_signed(name, parameters, &signed).await.0, 403);
    }
    for faulty in [
        passkey.sign(
            &challenge,
            json!({"origin": "https://other.example"}),
            HOST,
            TOUCHED,
        ),
        passkey.sign(
            &challenge,
            json!({"type": "webauthn.create"}),
            HOST,
            TOUCHED,
        ),
        passkey.sign(&challenge, json!({"crossOrigin": true}), HOST, TOUCHED),
        passkey.sign(&challenge, json!({}), "example.com", TOUCHED),
        passkey.sign(&challenge, json!({}), HOST, 0b001),
        passkey.sign(&challenge, json!({}), HOST, 0b100),
        passkey.lookalike().touch(&challenge),
        Passkey::new().touch(&challenge),
        passkey.touch("AAAA"),
        "{}".to_owned(),
    ] {
        assert_eq!(
            phone
                .call_signed("approvals.answer", allow.clone(), &faulty)
                .await
                .0,
            403
        );
    }
    for status in [200, 403] {
        assert_eq!(
            phone
                .call_signed("approvals.answer", allow.clone(), &signed)
                .await
                .0,
            status
        );
    }
    mcp.ok("run_cmd", json!({"command": "mkdir one"})).await;
}

#[tokio::test]
async fn on_the_pages_a_touch_is_bound_to_the_form() {
    let (world, _instance, mcp) = machine().await;
    let ((phone, passkey), stranger) = (Phone::with_passkey(&world).await, Phone::stranger(&world));
    let client = Client::public(&world, CLAUDE).await;
    let params = client.params(&[("profile", "observe")]);
    let fields = Vec::from_iter(params.iter().map(|(name, value)| (&**name, &**value)));
    let signed = passkey.touch(&stranger.challenge("/authorize", &fields).await);
    for (profile, state, passes) in [
        ("operate", "s", false),
        ("observe", "other", false),
        ("observe", "s", true),
        ("observe", "s", false),
    ] {
        let changes = [
            ("passphrase", ""),
            ("passkey", &signed),
            ("profile", profile),
            ("state", state),
        ];
        let response = client.consent(&changes).send().await.unwrap();
        assert_eq!(redirected_with(&response, "code").is_some(), passes);
    }

    let link = format!("/approve/{}", asks(&mcp, "mkdir one").await);
    let other = format!("/approve/{}", asks(&mcp, "mkdir two").await);
    assert_eq!(
        page(phone.post(&link).form(&[("answer", "once")])).await.0,
        403
    );
    let signed = passkey.touch(&phone.challenge(&link, &[("answer", "once")]).await);
    for (link, answer, status) in [
        (&other, "once", 403),
        (&link, "hour", 403),
        (&link, "once", 200),
    ] {
        let form = [("answer", answer), ("passkey", &signed)];
        assert_eq!(page(phone.post(link).form(&form)).await.0, status);
    }
    assert_has(
        &page(phone.post(&other).form(&[("answer", "denied")]))
            .await
            .1,
        "Denied",
    );
}

#[tokio::test]
async fn a_passkey_outlasts_a_restart_and_its_removal_signs_its_browsers_out() {
    let (world, mut instance, _) = machine().await;
    let (first, passkey) = Phone::with_passkey(&world).await;
    instance.kill().await;
    let _instance = start(&world).await;
    let sign_in = async || {
        let mut phone = Phone::stranger(&world);
        let signed = passkey.touch(&phone.challenge("/owner", &[]).await);
        phone
            .send(phone.post("/owner").form(&[("passkey", signed)]))
            .await;
        phone
    };
    let second = sign_in().await;
    assert_eq!(
        second.call("pause", json!({"paused": false})).await.1["code"],
        "needs_proof"
    );
    let devices = world.json(&["devices", "list"]).await;
    assert_eq!(devices["devices"][1]["kind"], "passkey");
    world
        .run(&["devices", "remove", &text(&devices["devices"][1]["id"])])
        .await
        .ok();
    for phone in [first, second, sign_in().await] {
        assert!(!phone.is_signed_in().await);
    }
}

#[tokio::test]
async fn an_invitation_works_once_and_not_after_a_rotation() {
    let (world, _instance, _) = machine().await;
    let invite = async || text(&world.json(&["devices", "add"]).await["url"]);
    let accept = async |link: &str| {
        let (mut phone, code) = (Phone::stranger(&world), link.split_once('#').unwrap().1);
        phone
            .send(
                phone
                    .post("/owner/sign-in")
                    .json(&json!({"invitation": code})),
            )
            .await;
        phone.enrol(&Passkey::new()).await.0
    };
    let (link, late) = (invite().await, invite().await);
    assert_has(&link, &format!("{ORIGIN}/owner/enrol#"));
    assert_eq!((accept(&link).await, accept(&link).await), (200, 401));
    world.run(&["credentials", "rotate"]).await.ok();
    assert_eq!(accept(&late).await, 401);
}

#[tokio::test]
async fn in_chromium_each_page_takes_one_touch() {
    let mut world = World::new();
    let proxy = TlsProxy::start(&world).await;
    let flags = ["--origin", &proxy.origin, "--root", "shared"];
    let _instance = world.with_system_programs().start(&flags).await;
    let mcp = world.client("tester", "operate").await;
    let commands = [
        "mkdir one",
        "mkdir two",
        "sh -c 'echo \"building\"\nmv ملف.txt קובץ.txt\ncat हिन्दी.md\nrm -rf proj'",
    ];
    let client = Client::public(&world, "http://localhost:21998/callback").await;
    let consent =
        url::Url::parse_with_params(&format!("{}/authorize", proxy.origin), client.params(&[]));
    let mut script = world.browser_script("passkeys-in-chromium.mjs").await;
    script.args([
        &text(&world.json(&["devices", "add"]).await["url"]),
        consent.unwrap().as_str(),
    ]);
    for command in commands {
        script.arg(format!(
            "{}/approve/{}",
            proxy.origin,
            asks(&mcp, command).await
        ));
    }
    assert_eq!(Output::of(&mut script).await.ok(), "touched\n");
    for command in &commands[..2] {
        mcp.ok("run_cmd", json!({"command": command})).await;
    }
    assert_has(
        &mcp.err("run_cmd", json!({"command": commands[2]})).await,
        "denied",
    );
}
