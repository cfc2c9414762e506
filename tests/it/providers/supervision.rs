//! A slow, dead or flooding provider harms nothing but itself.

use serde_json::json;

use super::{Scripted, listed, tool, when};
use crate::support::{World, assert_has, assert_lacks};

#[tokio::test]
async fn bad_providers_delay_no_start_list_or_call() {
    let world = World::new();
    let modes = [
        "silent",
        "leak",
        "flood-stderr",
        "flood-garbage",
        "flood-notices",
        "flood-one-line",
    ];
    let mut bad = Vec::new();
    for mode in modes {
        let provider = Scripted::added(&world, mode).await;
        provider.set("mode", mode);
        bad.push(provider);
    }
    Scripted::added(&world, "good").await;
    let (mut instance, client) = world.serve().await;
    for provider in &bad {
        provider.saw("started", 2).await;
    }
    for _ in 0..50 {
        assert_eq!(client.ok("good__run", json!({})).await, "run");
    }
    for mode in modes {
        assert_eq!(listed(&client, &format!("{mode}__")).await.len(), 1);
    }
    // All of that came before the slow ones had run out of time to start.
    when(&world, "silent", "starting").await;
    when(&world, "leak", "down").await;
    let overview = client.ok("overview", json!({})).await;
    for line in ["- good: ready", "- leak: down", "- silent: starting"] {
        assert_has(&overview, line);
    }
    assert_has(
        &client.err("leak__run", json!({})).await,
        "is down, so nothing was done",
    );
    #[cfg(target_os = "linux")]
    assert!(
        instance.memory_kb() < 100_000,
        "{} kB",
        instance.memory_kb()
    );
    assert!(instance.stderr().len() < 2_000, "{}", instance.stderr());
    assert!(instance.stop().await.success());
}

#[tokio::test]
async fn a_provider_with_all_its_calls_stuck_refuses_only_its_own() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let slow = Scripted::added(&world, "slow").await;
    Scripted::added(&world, "good").await;
    let stuck = (0..64).map(|_| client.ok("slow__run", json!({"until": "go"})));
    tokio::join!(futures::future::join_all(stuck), async {
        slow.saw("tools/call", 64).await;
        assert_has(
            &client.err("slow__run", json!({})).await,
            "already has 64 calls",
        );
        client.ok("good__run", json!({})).await;
        slow.set("go", "");
    });
}

#[tokio::test]
async fn the_owner_sees_why_it_is_down_without_its_secrets() {
    let world = World::new();
    let provider = Scripted::new(&world, "p", &[tool("run", "Runs.")]);
    let [node, script, folder] = provider.command();
    let add = async || {
        let command = [&node, &script, &folder, "--api-key", "hush-in-argument"];
        super::add(
            &world,
            "p",
            &["--env", "API_TOKEN=hush-in-variable"],
            &command,
        )
        .await
    };
    provider.set("mode", "leak");
    let refusal = add().await.failed(1);
    provider.set("mode", "");
    add().await.ok();
    provider.set("mode", "leak");
    let (instance, client) = world.serve().await;
    when(&world, "p", "down").await;
    let details = world.run(&["providers", "tools", "p"]).await.ok();
    for report in [&refusal, &details] {
        assert_has(report, "exit status: 3");
        assert_has(report, "can't sign in with [secret] or [secret]");
    }
    let (status, told) = (
        world.run(&["status"]).await.ok(),
        client.err("p__run", json!({})).await,
    );
    assert_has(&status, "provider_down");
    let doctor = world.run(&["doctor"]).await.stdout;
    assert_has(&doctor, "The provider p is down");
    assert_lacks(&told, "sign in");
    let config = std::fs::read_to_string(world.state_dir().join("config.toml")).unwrap();
    for report in [refusal, details, status, doctor, config, instance.stderr()] {
        assert_lacks(&report, "hush-");
        assert_lacks(&report, "\x1b");
    }

    provider.set("mode", "");
    when(&world, "p", "ready").await;
    assert_lacks(&world.run(&["status"]).await.ok(), "provider_down");
}

#[tokio::test]
async fn an_error_for_the_list_of_tools_restarts_nothing() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::added(&world, "p").await;
    let pid = when(&world, "p", "ready").await["pid"].take();
    provider.set("busy", "yes");
    let lists = provider.log().matches("tools/list").count();
    for more in 1..=2 {
        client.ok("p__run", json!({"announce": true})).await;
        provider.saw("tools/list", lists + more).await;
    }
    assert_eq!(client.ok("p__run", json!({})).await, "run");
    assert_eq!(when(&world, "p", "ready").await["pid"], pid);
}

#[tokio::test]
async fn an_old_server_that_exits_on_discovery_works() {
    let world = World::new();
    let (_instance, client) = world.serve().await;
    let provider = Scripted::new(&world, "p", &[tool("run", "Runs.")]);
    provider.set("mode", "strict");
    provider.add(&world, &[]).await.ok();
    assert_eq!(client.ok("p__run", json!({})).await, "run");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_provider_ends_with_its_removal_or_the_instance() {
    let world = World::new();
    let (mut instance, client) = world.serve().await;
    let gone = async |pid: serde_json::Value| {
        let stat = format!("/proc/{pid}/stat");
        let has_ended = async || {
            std::fs::read_to_string(&stat)
                .map_or(Some(()), |stat| stat.contains(") Z").then_some(()))
        };
        crate::support::eventually("the provider to end", has_ended).await;
    };
    let mut pids = Vec::new();
    for name in ["first", "second"] {
        Scripted::added(&world, name).await;
        pids.push(when(&world, name, "ready").await["pid"].take());
    }
    let data = world.write(
        world.state_dir().join("providers/first/memory.jsonl"),
        "kept",
    );
    let removed = world.run(&["providers", "remove", "first"]).await.ok();
    assert_has(&removed, "Its own files stay");
    assert_eq!(std::fs::read_to_string(data).unwrap(), "kept");
    assert_eq!(listed(&client, "first__").await, [""; 0]);
    gone(pids.remove(0)).await;
    let names: String = world
        .store()
        .query_row("SELECT group_concat(name) FROM providers", [], |row| {
            row.get(0)
        })
        .unwrap();
    assert_eq!(names, "second");
    assert_eq!(when(&world, "second", "ready").await["pid"], pids[0]);
    instance.kill().await;
    gone(pids.remove(0)).await;
}
