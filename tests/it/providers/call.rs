//! `edgeward call`.

use serde_json::json;

use super::{Scripted, audited};
use crate::support::{Output, World, assert_has};

#[tokio::test]
async fn a_script_is_a_client_like_any_other() {
    let world = World::new();
    assert_has(
        &world.run(&["call", "overview"]).await.failed(1),
        "not running",
    );
    let _instance = world.start_local().await;
    let text = "C:\\dir \"é\"\r\n\x1b[2J";
    let draft = world.write(world.dir.join("draft"), format!("\u{feff}{text}"));
    let content = format!("content={}", draft.display());
    let write = [
        "call",
        "write_file",
        "--arg",
        "path=a=b.txt",
        "--file",
        &content,
        "--name",
        "editor",
    ];
    world.run(&write).await.ok();
    assert_eq!(
        std::fs::read_to_string(world.shared.join("a=b.txt")).unwrap(),
        text
    );

    world.write("notes.txt", "one\ntwo");
    let read = ["call", "read_text_file", r#"{"path": "notes.txt"}"#];
    assert_eq!(world.run(&read).await.ok(), "one\ntwo");
    assert_eq!(world.json(&read).await["content"][0]["text"], "one\ntwo");
    let input = std::fs::File::open(world.write("input", read[2])).unwrap();
    let piped = Output::of(world.command(&["call", "read_text_file", "-"]).stdin(input)).await;
    assert_eq!(piped.ok(), "one\ntwo");
    assert_has(
        &world
            .run(&["call", "overview", "{path: x}"])
            .await
            .failed(2),
        "--arg",
    );
    assert_has(
        &world.run(&["call", "nothing"]).await.failed(1),
        "no tool `nothing`",
    );

    world
        .run(&["clients", "profile", "editor", "observe"])
        .await
        .ok();
    let refused = world.run(&write).await;
    assert_has(&refused.stdout, "`observe` profile");
    refused.failed(1);
    assert_eq!(audited(&world, "write_file", 2).await[1].0, "refused");
    world.run(&["clients", "revoke", "editor"]).await.ok();
    assert_has(&world.run(&write).await.failed(1), "revoked");

    Scripted::added(&world, "p").await;
    let image = json!({"result": {"content": [{"type": "image", "data": "QUJD", "mimeType": "image/png"}]}});
    let save = ["call", "p__run", &image.to_string(), "--save", "picture"];
    world.run(&save).await.ok();
    assert_eq!(std::fs::read(world.dir.join("picture")).unwrap(), b"ABC");
    assert_has(&world.run(&save).await.failed(1), "exists");
}
