//! The `desktop` tool, under Xvfb with real windows.

#![cfg(target_os = "linux")]

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{Mcp, Process, World, assert_has, assert_lacks, eventually, program};

async fn has_tool(client: &Mcp) -> bool {
    client
        .tools()
        .await
        .iter()
        .any(|tool| tool["name"] == "desktop")
}

#[tokio::test]
async fn one_client_has_it_and_only_the_rights_that_it_was_given() {
    let world = World::new();
    let (_instance, first) = world.serve().await;
    let second = world.client("second", "autonomous").await;
    let (look, click) = (
        json!({"action": "screenshot"}),
        json!({"action": "click", "x": 1, "y": 1}),
    );
    assert!(!has_tool(&second).await);
    assert_has(&second.err("desktop", look.clone()).await, "on the machine");
    world.run(&["desktop", "give", "tester"]).await.failed(2);

    assert_has(
        &world
            .run(&["desktop", "give", "tester", "--screenshots"])
            .await
            .ok(),
        "DISPLAY is not set",
    );
    assert!(has_tool(&first).await);
    assert_has(
        &first.err("desktop", look.clone()).await,
        "import-environment",
    );
    assert_has(
        &first.err("desktop", click.clone()).await,
        "not been given control",
    );
    let status = world.json(&["status"]).await;
    assert_eq!(
        (&status["desktop"]["client"], &status["desktop"]["control"]),
        (&json!("tester"), &json!(false))
    );
    assert_has(&world.run(&["status"]).await.stdout, "can see your screen");
    let doctor = world.run(&["doctor"]).await.stdout;
    assert_has(&doctor, "desktop_given");
    assert_has(&doctor, "desktop_unavailable");
    first.ok("overview", json!({})).await;

    world
        .run(&["desktop", "give", "second", "--control"])
        .await
        .ok();
    assert!(!has_tool(&first).await);
    assert_has(
        &second.err("desktop", look).await,
        "not been given screenshots",
    );
    world
        .run(&["clients", "profile", "second", "observe"])
        .await
        .ok();
    assert_has(&second.err("desktop", click).await, "`observe` profile");
    world.run(&["desktop", "take"]).await.ok();
    assert!(!has_tool(&second).await);
    assert_eq!(world.json(&["status"]).await["desktop"], Value::Null);
}

/// Waits until the terminal has read that many lines.
async fn typed(world: &World, lines: usize) -> String {
    eventually("the text", async || {
        let text = std::fs::read_to_string(world.dir.join("typed")).ok()?;
        (text.matches('\n').count() >= lines).then_some(text)
    })
    .await
}

#[tokio::test]
async fn it_sees_clicks_types_and_scrolls() {
    let mut world = World::new();
    // Twice the size of a screenshot, and on this test's own network only.
    let flags = "-screen 0 2000x1600x24 -displayfd 1 -listen tcp -nolisten unix -nolisten local -noreset -ac";
    let screen = Process::spawn(world.program(program("Xvfb")).args(flags.split(' ')));
    let number = eventually("Xvfb", async || screen.stdout().trim().parse::<u16>().ok()).await;
    world
        .set("DISPLAY", format!("127.0.0.1:{number}"))
        .set("LANG", "C.UTF-8");
    let terminal = [
        "-bg",
        "#2040c0",
        "-geometry",
        "80x24+0+0",
        "-e",
        "/bin/sh",
        "-c",
        "/bin/cat >typed; echo ended >>typed",
    ];
    let _terminal = Process::spawn(world.program(program("xterm")).args(terminal));
    let mut events = world.program(program("stdbuf"));
    let events = Process::spawn(
        events
            .arg("-oL")
            .arg(program("xev"))
            .args(["-geometry", "400x400+1000+1000"]),
    );
    events.printed("Expose").await;
    let (_instance, client) = world.serve().await;
    let given = world
        .run(&["desktop", "give", "tester", "--screenshots", "--control"])
        .await
        .ok();
    assert_lacks(&given, "desktop_unavailable");

    let picture = eventually("the terminal's colour", async || {
        let answer = client
            .call("desktop", json!({"action": "screenshot"}))
            .await;
        let png = BASE64_STANDARD.decode(
            answer.result["content"][0]["data"]
                .as_str()
                .expect(&answer.text),
        );
        let picture = image::load_from_memory(&png.unwrap()).unwrap().into_rgb8();
        (picture.get_pixel(100, 100).0 == [0x20, 0x40, 0xc0]).then_some(picture)
    })
    .await;
    assert_eq!(picture.dimensions(), (1000, 800));

    let act = async |action: Value| client.ok("desktop", action).await;
    act(json!({"action": "click", "x": 600, "y": 650, "button": "right"})).await;
    assert_has(&events.printed("button 3").await, "root:(1201,1301)");
    act(json!({"action": "scroll", "down": 2, "right": -1})).await;
    assert_eq!(
        events.printed("button 6").await.matches("button 5").count(),
        4
    );
    act(json!({"action": "key", "text": "Shift+F5"})).await;
    events.printed("F5").await;

    act(json!({"action": "click", "x": 100, "y": 100})).await;
    // The layout lacks most of these, and the second line takes over the keys of the first.
    let mut expected = String::new();
    for line in [
        "Hello, <World> | éÉ€ Привет, съешь ещё этих булок\tx",
        "日本語のテキストを入力します ü",
    ] {
        act(json!({"action": "type", "text": format!("{line}!")})).await;
        for keys in ["BackSpace", "Enter"] {
            act(json!({"action": "key", "text": keys})).await;
        }
        expected += &format!("{line}\n");
        assert_eq!(typed(&world, expected.lines().count()).await, expected);
    }
    act(json!({"action": "key", "text": "ctrl+D"})).await;
    assert_eq!(typed(&world, 3).await, expected + "ended\n");
    assert_lacks(&world.run(&["audit"]).await.ok(), "World");

    for (action, why) in [
        (
            json!({"action": "type", "text": String::from_iter('一'..'伀')}),
            "in shorter parts",
        ),
        (
            json!({"action": "click", "x": 1000, "y": 0}),
            "outside the screenshot",
        ),
        (json!({"action": "click"}), "needs `x` and `y`"),
        (
            json!({"action": "key", "text": "ctrl+banana"}),
            "no key `banana`",
        ),
        (json!({"action": "scroll", "down": 5000}), "at most 50"),
        (
            json!({"action": "type", "text": "\u{1b}"}),
            "control character",
        ),
    ] {
        assert_has(&client.err("desktop", action).await, why);
    }
}
