//! A provider's call that outlasts the request limit.

use serde_json::{Value, json};

use super::{Scripted, tool, when};
use crate::support::{Mcp, Process, World, assert_has};

async fn impatient(world: &mut World) -> (Process, Mcp, Scripted) {
    let mut typed = tool("typed", "Promises structured content.");
    typed["outputSchema"] = json!({"type": "object"});
    let provider = Scripted::new(world, "p", &[tool("run", "Runs."), typed]);
    provider.add(world, &[]).await.ok();
    let (instance, client) = world.set("MCP_REQUEST_TIMEOUT_MS", "2000").serve().await;
    when(world, "p", "ready").await;
    (instance, client, provider)
}

fn id_in(text: &str) -> Value {
    assert_has(text, "still running");
    text.split(':').next().unwrap().into()
}

#[tokio::test]
async fn it_becomes_a_task_whose_result_is_whole_even_after_a_restart() {
    let mut world = World::new();
    let (mut instance, client, provider) = impatient(&mut world).await;
    let image = json!({"type": "image", "data": "AAAA", "mimeType": "image/png"});
    let arguments =
        json!({"until": "go", "result": {"content": [image], "structuredContent": {"n": 1}}});
    let id = id_in(&client.ok("p__run", arguments.clone()).await);
    assert_eq!(
        id_in(&client.ok("p__run", arguments).await),
        id,
        "a repeat attaches"
    );
    provider.saw("tools/call", 1).await;
    assert_eq!(provider.log().matches("tools/call").count(), 1);
    assert_has(
        &client.ok("overview", json!({})).await,
        id.as_str().unwrap(),
    );
    let stranger = world.client("stranger", "operate").await;
    stranger.err("task_output", json!({"id": id})).await;

    provider.set("go", "");
    let result = crate::support::eventually("the result", async || {
        let answer = client
            .call("task_output", json!({"id": id, "waitSeconds": 1}))
            .await;
        (!answer.text.contains("still running")).then_some(answer.result)
    })
    .await;
    assert_eq!(
        (&result["content"][1], &result["structuredContent"]),
        (&image, &json!({"n": 1}))
    );
    instance.stop().await;
    let _instance = world.start_local().await;
    assert_eq!(
        client.call("task_output", json!({"id": id})).await.result,
        result
    );
}

#[tokio::test]
async fn cancelling_the_task_reaches_the_provider() {
    let mut world = World::new();
    let (_instance, client, provider) = impatient(&mut world).await;
    let id = id_in(&client.err("p__typed", json!({"until": "never"})).await);
    assert_has(
        &client.ok("task_cancel", json!({"id": id})).await,
        "cancelled",
    );
    provider.saw("notifications/cancelled", 1).await;
}

#[tokio::test]
async fn the_task_ends_when_its_tool_is_no_longer_allowed() {
    let mut world = World::new();
    let (_instance, client, provider) = impatient(&mut world).await;
    let id = id_in(&client.ok("p__run", json!({"until": "never"})).await);
    for (allowed, state) in [
        ("run", "still running"),
        ("typed", "no longer lets its client use `p__run`"),
    ] {
        world
            .run(&["providers", "tools", "p", "--allow", allowed])
            .await
            .ok();
        assert_has(
            &client.call("task_output", json!({"id": id})).await.text,
            state,
        );
    }
    provider.saw("notifications/cancelled", 1).await;
}

#[tokio::test]
async fn revoking_a_client_cancels_a_call_that_is_no_task_yet() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::added(&world, "p").await;
    let (told, _) = tokio::join!(client.err("p__run", json!({"until": "never"})), async {
        provider.saw("never", 1).await;
        world.run(&["clients", "revoke", "tester"]).await.ok()
    });
    assert_has(&told, "revoked");
    provider.saw("notifications/cancelled", 1).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_loses_no_result_and_no_secret() {
    let mut world = World::new();
    let flags = rustix::mount::MountFlags::empty();
    let disk = crate::commands::disks::Disk::at(world.state_dir(), flags);
    let (mut instance, client, provider) = impatient(&mut world).await;
    let set_secret = async |secret| {
        world
            .run(&["providers", "secrets", "p", "--env", secret])
            .await
    };
    set_secret("OLD=1").await.ok();
    when(&world, "p", "ready").await;
    let id = id_in(&client.ok("p__run", json!({"until": "go"})).await);
    let result = async || {
        let answer = client.call("task_output", json!({"id": id})).await;
        (answer.result["content"][1]["text"] == "run").then_some(())
    };

    disk.fill();
    provider.set("go", "");
    crate::support::eventually("the result", result).await;
    assert_has(&set_secret("NEW=2").await.failed(1), "nothing was changed");
    disk.free();
    instance.stop().await;
    let _instance = world.start_local().await;
    result().await.unwrap();
    let details = world.json(&["providers", "tools", "p"]).await;
    assert_eq!(details["secrets"], json!(["OLD"]));
}
