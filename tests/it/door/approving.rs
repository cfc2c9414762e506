//! An answer means what the screen said, however often and from wherever it is given.

use serde_json::{Value, json};

use super::phone::*;
use crate::support::{World, assert_has, assert_lacks};

async fn listed(world: &World) -> Value {
    world.json(&["approvals", "list"]).await
}

#[tokio::test]
async fn a_denial_says_that_it_stands_and_can_be_changed() {
    let (world, _instance, mcp) = machine().await;
    let (phone, id) = (
        Phone::signed_in(&world).await,
        asks(&mcp, "mkdir made").await,
    );
    let link = format!("/approve/{id}");
    world.run(&["approvals", "deny", &id]).await.ok();
    let (_, denied) = page(phone.get(&link)).await;
    for part in ["can’t ask for it again", "in 15 minutes", "Allow once"] {
        assert_has(&denied, part);
    }
    assert_eq!(listed(&world).await["denied"][0]["id"], id);

    let (status, stale) = page(
        phone
            .post(&link)
            .form(&[("answer", "once"), ("was", "waiting")]),
    )
    .await;
    assert_eq!(status, 409);
    assert_has(&stale, "denied meanwhile");
    let always = json!({"id": id, "answer": "always", "was": "waiting"});
    assert_ne!(phone.call("approvals.answer", always).await.0, 200);
    assert_lacks(&world.run(&["commands", "list"]).await.ok(), "mkdir made");

    assert_eq!(
        page(
            phone
                .post(&link)
                .form(&[("answer", "once"), ("was", "denied")])
        )
        .await
        .0,
        200
    );
    mcp.ok("run_cmd", json!({"command": "mkdir made"})).await;
}

#[tokio::test]
async fn a_reload_does_not_move_the_end_of_an_hour() {
    let (world, _instance, mcp) = machine().await;
    let phone = Phone::signed_in(&world).await;
    let link = format!("/approve/{}", asks(&mcp, "mkdir made").await);
    let allow = async || {
        page(
            phone
                .post(&link)
                .form(&[("answer", "hour"), ("was", "waiting")]),
        )
        .await
        .1
    };
    assert_has(&allow().await, "in 60 minutes");
    let later = "UPDATE approvals SET expires_at = expires_at - 30 * 60000";
    world.store().execute(later, []).unwrap();
    let before = listed(&world).await;
    assert_has(&allow().await, "Allowed for an hour");
    assert_eq!(listed(&world).await, before);
}

#[tokio::test]
async fn always_leaves_a_rule_and_nothing_to_withdraw() {
    let (world, _instance, mcp) = machine().await;
    let id = asks(&mcp, "mkdir made").await;
    for _ in 0..2 {
        world
            .run(&["approvals", "allow", &id, "--always"])
            .await
            .ok();
    }
    assert_has(
        &mcp.ok("wait_for_approval", json!({"id": id})).await,
        "approved",
    );
    assert_eq!(listed(&world).await["standing"], json!([]));
    assert_has(
        &world.run(&["approvals", "deny", &id]).await.failed(1),
        "remove that rule",
    );
    world.run(&["commands", "remove", "mkdir made"]).await.ok();
    assert_ne!(asks(&mcp, "mkdir made").await, id);
}

#[tokio::test]
async fn a_request_is_closed_when_its_client_is_lowered_or_expires() {
    let (world, _instance, mcp) = machine().await;
    let lowered = asks(&mcp, "mkdir made").await;
    let expired = asks(&world.client("other", "operate").await, "mkdir made").await;
    world
        .run(&["clients", "profile", "tester", "observe"])
        .await
        .ok();
    let expire = "UPDATE grants SET expires_at = 1 WHERE name = 'other'";
    world.store().execute(expire, []).unwrap();
    assert_eq!(listed(&world).await["approvals"], json!([]));
    let phone = Phone::signed_in(&world).await;
    for id in [lowered, expired] {
        let allow = phone
            .post(&format!("/approve/{id}"))
            .form(&[("answer", "once")]);
        assert_eq!(page(allow).await.0, 404);
    }
}

#[tokio::test]
async fn a_script_shows_line_by_line_and_names_stay_readable() {
    let (world, _instance, mcp) = machine().await;
    let script = format!(
        "{}touch ملف हिन्दी ไทย\nrm -rf proj",
        "echo \"a\"\n".repeat(300)
    );
    let id = asks(&mcp, &format!("sh -c '{script}'")).await;
    let on_page = page(
        Phone::signed_in(&world)
            .await
            .get(&format!("/approve/{id}")),
    )
    .await
    .1;
    for shown in [on_page, world.run(&["approvals", "list"]).await.ok()] {
        for part in ["ملف", "हिन्दी ไทย\n", "rm -rf proj", " lines"] {
            assert_has(&shown, part);
        }
        assert_lacks(&shown, "\\n");
    }
}

#[tokio::test]
async fn a_request_is_closed_when_its_folder_turns_read_only() {
    let (world, _instance, mcp) = machine().await;
    let id = asks(&mcp, "mkdir made").await;
    world.run(&["network", "allow", "example.com"]).await.ok();
    assert_eq!(listed(&world).await["approvals"][0]["id"], id);
    world
        .run(&["folders", "add", "shared", "--read-only"])
        .await
        .ok();
    let is_closed = async || (listed(&world).await["approvals"] == json!([])).then_some(());
    crate::support::eventually("it to be closed", is_closed).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_whole_line_can_be_allowed_for_good_or_with_its_project() {
    let (world, _instance, mcp) = machine().await;
    let line = "mkdir -p a && touch a/b";
    let id = asks(&mcp, line).await;
    world
        .run(&["approvals", "allow", &id, "--always"])
        .await
        .ok();
    for _ in 0..2 {
        mcp.ok("run_cmd", json!({"command": line})).await;
    }

    let phone = Phone::signed_in(&world).await;
    let link = format!("/approve/{}", asks(&mcp, "mkdir one && mkdir two").await);
    let (_, shown) = page(phone.get(&link)).await;
    assert_has(&shown, "<span>mkdir one &#38;&#38; mkdir two\n");
    assert_has(&shown, r#"value="project""#);
    let (_, allowed) = page(phone.post(&link).form(&[("answer", "project")])).await;
    assert_has(&allowed, "any command in a project");
    mcp.ok("run_cmd", json!({"command": "mkdir three"})).await;
    page(phone.post(&link).form(&[("answer", "denied")])).await;
    asks(&mcp, "mkdir four").await;
}

#[tokio::test]
async fn a_scripts_second_line_does_not_pass_for_an_argument_in_the_audit() {
    let (world, _instance, mcp) = machine().await;
    asks(&mcp, "echo one\nrm -rf proj").await;
    assert_has(&world.run(&["audit"]).await.ok(), "echo one ↵ rm -rf proj");
}
