//! The precedence, bad flags, and switching a running instance.

use serde_json::json;

use super::{standins::*, *};
use crate::support::{assert_has, assert_lacks};

const FUNNEL: &str = "https://box.tail0.ts.net";

/// Starts with the given ranks set, and checks that the winner alone is started.
async fn highest_rank_wins(flag: bool, env: bool, saved: bool, expected: [&str; 3]) {
    let (mut world, standins) = machine_with::<Cloudflared>();
    standins.install::<Tailscale>();
    if saved {
        world
            .run(&["edge", "save", "--origin", "saved.example.com"])
            .await
            .ok();
    }
    world.set("PUBLIC_ORIGIN", if env { "env.example.com" } else { "" });
    let _instance = if flag {
        start_tunnel(&world, &standins).await
    } else {
        world.start(&[]).await
    };

    let edge = up(&world).await;
    assert_eq!([&edge["source"], &edge["kind"], &edge["origin"]], expected);
    assert_eq!(issuer(&world).await, edge["origin"]);
    assert_eq!(standins.calls::<Cloudflared>().is_empty(), !flag);
    assert_eq!(
        standins.calls::<Tailscale>().is_empty(),
        flag || env || saved
    );
}

#[tokio::test]
async fn each_rank_beats_every_combination_below_it() {
    for (env, saved) in [(true, true), (true, false), (false, true), (false, false)] {
        highest_rank_wins(true, env, saved, ["flag", "cloudflare", ORIGIN]).await;
    }
    for saved in [true, false] {
        highest_rank_wins(
            false,
            true,
            saved,
            ["env", "external", "https://env.example.com"],
        )
        .await;
    }
    highest_rank_wins(
        false,
        false,
        true,
        ["saved", "external", "https://saved.example.com"],
    )
    .await;
    highest_rank_wins(false, false, false, ["default", "funnel", FUNNEL]).await;
}

#[tokio::test]
async fn every_edge_flag_outranks_the_rest_and_can_be_saved() {
    let mut world = World::new();
    world.set("ACME_DIRECTORY", "https://127.0.0.1:1/dir");
    let token = world.write(world.home.join("token"), tunnel_token());
    let credentials = Standins::new(&world).credentials_file();
    let tunnel_id = format!("tunnel_{:032}", 1);
    for (flags, kind) in [
        (
            &["--tunnel", credentials.to_str().unwrap(), "--origin", HOST][..],
            "cloudflare",
        ),
        (
            &["--tunnel-token", token.to_str().unwrap(), "--origin", HOST],
            "cloudflare",
        ),
        (&["--quick"], "quick"),
        (&["--acme", "--origin", HOST], "acme"),
        (&["--openai-tunnel", &tunnel_id], "openai"),
        (&["--origin", HOST], "external"),
        (&["--funnel"], "funnel"),
        (&["--local"], "local"),
    ] {
        let mut instance = world
            .set("PUBLIC_ORIGIN", "env.example.com")
            .start(flags)
            .await;
        let edge = &world.json(&["status"]).await["edge"];
        assert_eq!([&edge["source"], &edge["kind"]], ["flag", kind]);
        instance.stop().await;

        world
            .unset("PUBLIC_ORIGIN")
            .run(&[&["edge", "save"], flags].concat())
            .await
            .ok();
        let mut instance = world.start(&[]).await;
        let edge = &world.json(&["status"]).await["edge"];
        assert_eq!([&edge["source"], &edge["kind"]], ["saved", kind]);
        instance.stop().await;
    }
}

#[tokio::test]
async fn a_broken_edge_never_falls_through_to_a_lower_one() {
    let (world, standins) = machine_with::<Tailscale>();
    let _instance = start_tunnel(&world, &standins).await;
    finding(&world, "cloudflared_missing", "blocked").await;
    standins.install::<Cloudflared>();
    up(&world).await;
    assert!(standins.calls::<Tailscale>().is_empty());
}

#[tokio::test]
async fn bad_flags_exit_2_with_every_fault_and_start_nothing() {
    let (world, standins) = machine_with::<Cloudflared>();
    let credentials = standins.credentials_file();
    let credentials = credentials.to_str().unwrap();
    for (flags, faults) in [
        (
            &["--tunnel", credentials][..],
            &["--tunnel needs --origin"][..],
        ),
        (&["--acme"], &["--acme needs --origin"]),
        (
            &["--acme", "--origin", "203.0.113.7"],
            &["public host name"],
        ),
        (
            &["--quick", "--origin", HOST],
            &["--quick takes no --origin"],
        ),
        (&["--local", "--funnel"], &["--funnel and --local"]),
        (
            &["--origin", "https://example.com/tools"],
            &["path (/tools)"],
        ),
        (&["--openai-tunnel", "nope"], &["`tunnel_` and 32"]),
        (
            &[
                "--tunnel",
                "nope.json",
                "--quick",
                "--origin",
                "http://example.com",
            ],
            &[
                "nope.json does not exist",
                "--tunnel and --quick",
                "https://",
            ],
        ),
    ] {
        for command in [&[][..], &["edge", "save"]] {
            let error = world.run(&[command, flags].concat()).await.failed(2);
            faults.iter().for_each(|fault| assert_has(&error, fault));
        }
    }
    assert!(standins.calls::<Cloudflared>().is_empty());
    assert!(!world.state_dir().join("config.toml").exists());
}

#[tokio::test]
async fn save_and_reset_switch_a_running_instance() {
    let (world, standins) = machine_with::<Tailscale>();
    standins.install::<Cloudflared>();
    let instance = world.start(&[]).await;
    up(&world).await;

    let credentials = standins.credentials_file();
    let save = [
        "edge",
        "save",
        "--tunnel",
        credentials.to_str().unwrap(),
        "--origin",
        HOST,
    ];
    assert_has(
        &world.run(&save).await.ok(),
        &format!("{FUNNEL}/mcp must reconnect"),
    );
    assert_eq!(up(&world).await["kind"], "cloudflare");
    assert_eq!(issuer(&world).await, ORIGIN);
    assert_lacks(&standins.state::<Tailscale>().serve.to_string(), "Proxy");
    instance.printed("clients must reconnect").await;

    assert_lacks(&world.run(&save).await.ok(), "reconnect");
    assert_has(&world.run(&["edge", "reset"]).await.ok(), "must reconnect");
    assert_eq!(up(&world).await["origin"], FUNNEL);
    let calls = standins.calls::<Cloudflared>();
    assert!(calls.len() == 1 && !standins.is_alive(&calls[0]));
}

#[tokio::test]
async fn an_outranked_save_says_so_and_switches_nothing() {
    let (mut world, standins) = machine_with::<Cloudflared>();
    world.set("PUBLIC_ORIGIN", HOST);
    for (flags, by) in [
        (&["--local"][..], "The flag"),
        (&[], "PUBLIC_ORIGIN overrides"),
    ] {
        let mut instance = world.start(flags).await;
        let before = up(&world).await;
        for command in [&["edge", "save", "--quick"][..], &["edge", "reset"]] {
            assert_has(&world.run(command).await.ok(), by);
            assert_eq!(up(&world).await, before);
        }
        instance.stop().await;
    }
    assert!(standins.calls::<Cloudflared>().is_empty());
}

#[tokio::test]
async fn off_stops_even_a_tunnel_that_a_flag_chose() {
    let (world, standins) = machine_with::<Cloudflared>();
    world
        .run(&["edge", "save", "--origin", "saved.example.com"])
        .await
        .ok();
    let _instance = start_tunnel(&world, &standins).await;
    up(&world).await;
    let said = world.run(&["edge", "off"]).await.ok();
    assert_has(&said, "publishes again");
    assert_has(&said, "https://saved.example.com");
    assert!(!standins.is_alive(&standins.calls::<Cloudflared>()[0]));
    assert_eq!(world.json(&["status"]).await["edge"]["phase"], "off");
    assert_eq!(issuer(&world).await, json!(world.gate()));

    world.run(&["edge", "reset"]).await.ok();
    assert_eq!(world.json(&["status"]).await["edge"]["phase"], "off");
    let credentials = standins.credentials_file();
    let same = ["--tunnel", credentials.to_str().unwrap(), "--origin", HOST];
    let said = world
        .run(&[&["edge", "save"][..], &same].concat())
        .await
        .ok();
    assert_lacks(&said, "nothing switches");
    up(&world).await;
}

#[tokio::test]
async fn saving_an_edge_that_cannot_come_up_says_why() {
    let world = World::new();
    let _instance = world.start(&[]).await;
    let said = world.run(&["edge", "save", "--quick"]).await.ok();
    assert_has(&said, "cloudflared is not installed");
    assert_has(&said, "(not public)");
}

#[tokio::test]
async fn leaving_an_own_proxy_says_that_it_still_forwards() {
    let world = World::new();
    let _instance = world.start(&[]).await;
    for command in [&["edge", "off"][..], &["edge", "save", "--local"]] {
        assert_lacks(
            &world.run(&["edge", "save", "--origin", HOST]).await.ok(),
            "still forwards",
        );
        assert_has(
            &world.run(command).await.ok(),
            &format!("{ORIGIN} still forwards"),
        );
    }
}
