//! The notices about edges, and the heartbeat.

use serde_json::json;

use super::{lab::*, tunnels::Tunnel};
use crate::support::{PATIENCE, Sink, World, assert_has, eventually, oauth::text};

async fn sink(world: &World) -> Sink {
    let sink = Sink::start().await;
    for kind in ["webhook", "heartbeat"] {
        let url = format!("{}/{kind}", sink.url);
        world.run(&["notify", "add", kind, &url]).await.ok();
    }
    sink
}

/// The long task shares this test, since both must wait in real time.
#[tokio::test]
async fn a_minutes_outage_is_told_with_its_cause_and_end_and_so_is_a_long_task() {
    let mut lab = Lab::new(NAME).await;
    lab.world
        .set("PROBE_INTERVAL_SECS", "2")
        .with_system_programs();
    lab.proxy("return 502;").await;
    let sink = sink(&lab.world).await;
    lab.world.run(&["commands", "add", "sleep"]).await.ok();
    let _instance = lab.start(&["--origin", NAME, "--root", "shared"]).await;
    let mcp = lab.world.client("tester", "operate").await;
    for command in ["sleep 1", "sleep 31"] {
        mcp.ok("run_cmd", json!({"command": command, "background": true}))
            .await;
    }
    tokio::time::sleep(PATIENCE / 2).await;
    assert_has(
        &text(&sink.notice("edge_down", 0).await["text"]),
        "edge_origin_down",
    );
    assert!(sink.at("/heartbeat").is_empty());
    assert_has(
        &text(&sink.notice("task_ended", 0).await["text"]),
        "A task finished after",
    );

    lab.proxy("").await;
    let back = sink.notice("edge_up", 0).await;
    assert_has(&text(&back["url"]), &format!("https://{NAME}/owner"));
    eventually("a ping", async || sink.at("/heartbeat").pop()).await;
    assert_eq!(sink.at("/heartbeat").len(), 1);
    assert_eq!(
        ["edge_down", "task_ended"].map(|event| sink.notices(event).len()),
        [1, 1]
    );
}

#[tokio::test]
async fn a_quick_tunnels_new_url_is_told_once_it_works() {
    let tunnel = Tunnel::quick().await;
    let sink = sink(&tunnel.lab.world).await;
    let _instance = tunnel.start().await;
    let notice = sink.notice("url_changed", 0).await;
    let status = tunnel.lab.state_becomes("ready").await;
    assert_has(&text(&notice["text"]), &text(&status["url"]));
    assert_eq!(sink.notices("url_changed").len(), 1);
}
