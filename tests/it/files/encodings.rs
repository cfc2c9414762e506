//! Legacy encodings, and lines that end with CR.

use serde_json::{Value, json};

use super::{body, edit, note, write};
use crate::support::{World, assert_has, assert_lacks};

fn with(mut arguments: Value, encoding: &str) -> Value {
    arguments["encoding"] = encoding.into();
    arguments
}

#[tokio::test]
async fn a_named_encoding_is_read_searched_and_edited() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    // The second byte of 表 is a backslash.
    for (label, word, other) in [
        ("windows-1252", "Müller", "Søren €"),
        ("gbk", "合同", "发票"),
        ("shift_jis", "表示", "請求書"),
    ] {
        let encoding = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap();
        let bytes = |text: String| encoding.encode(&text).0.into_owned();
        let name = format!("{label}/a.csv");
        let file = world.write(&name, bytes(format!("id;name\r\n1;{word}\r\n")));
        let (read, search) = (json!({"path": name}), json!({"path": label, "query": word}));
        for (tool, arguments) in [("read_text_file", &read), ("search_content", &search)] {
            assert_has(note(&mcp.call(tool, arguments.clone()).await), "`encoding`");
        }
        let refusal = mcp.err("edit_file", edit(&name, "1;", other)).await;
        assert_has(&refusal, "`encoding`");

        let answer = mcp.call("read_text_file", with(read, label)).await;
        assert_eq!(body(&answer), format!("id;name\r\n1;{word}\r\n"));
        let last = with(json!({"path": name, "tail": 1}), label);
        assert_eq!(
            body(&mcp.call("read_text_file", last).await),
            format!("1;{word}\r\n")
        );
        let found = mcp.ok("search_content", with(search, label)).await;
        assert_has(&found, &format!("a.csv:2:1;{word}\n"));
        mcp.ok("edit_file", with(edit(&name, word, other), label))
            .await;
        let line = format!("2;{word}\n");
        mcp.ok("write_file", with(write(&name, &line, "append"), label))
            .await;
        let expected = bytes(format!("id;name\r\n1;{other}\r\n2;{word}\r\n"));
        assert_eq!(std::fs::read(&file).unwrap(), expected);

        let refusal = mcp
            .err("edit_file", with(edit(&name, word, "😀"), label))
            .await;
        assert_has(&refusal, "has no '😀'");
        assert_eq!(std::fs::read(&file).unwrap(), expected);
        for (name, mode) in [(name, "overwrite"), (format!("{label}/new.txt"), "create")] {
            mcp.ok("write_file", with(write(&name, word, mode), label))
                .await;
            assert_eq!(
                std::fs::read(world.shared.join(name)).unwrap(),
                bytes(word.into())
            );
        }
    }
}

#[tokio::test]
async fn a_wrong_encoding_damages_nothing_and_unmasks_nothing() {
    let world = World::new();
    let file = world.write("a.txt", b"caf\xE9\n");
    world.write("wide.txt", b"h\0i\0\n\0");
    let token = format!("ghp_{}", "a1B2c3".repeat(6));
    world.write("token.txt", format!("{token}\n"));
    let (_instance, mcp) = world.serve().await;
    let read = |path, encoding| with(json!({"path": path}), encoding);
    assert_has(
        &mcp.err("read_text_file", read("a.txt", "klingon")).await,
        "windows-1252",
    );
    assert_has(
        &mcp.ok("read_text_file", read("a.txt", "gbk")).await,
        "wrong `encoding`",
    );
    let refusal = mcp
        .err("edit_file", with(edit("a.txt", "c", "C"), "gbk"))
        .await;
    assert_has(&refusal, "not valid GBK");
    assert_eq!(std::fs::read(file).unwrap(), b"caf\xE9\n");
    assert_eq!(
        body(
            &mcp.call("read_text_file", read("wide.txt", "utf-16le"))
                .await
        ),
        "hi\n"
    );
    for encoding in ["utf-16le", "latin1"] {
        let text = mcp.ok("read_text_file", read("token.txt", encoding)).await;
        assert_has(&text, "[redacted:");
        assert_lacks(&text, &token);
    }
}

#[tokio::test]
async fn a_lone_cr_ends_a_line_in_a_file_without_lf() {
    let world = World::new();
    let file = world.write("mac.csv", "id,name\r1,Ann\r2,Bob\r");
    let progress = "50%\r".repeat(50_000) + "done\n";
    world.write("progress.log", format!("{progress}next\n"));
    let (_instance, mcp) = world.serve().await;
    let now = || std::fs::read_to_string(&file).unwrap();
    for (arguments, expected) in [
        (json!({"path": "mac.csv", "head": 1}), "id,name\r"),
        (
            json!({"path": "mac.csv", "offset": 2, "limit": 1}),
            "1,Ann\r",
        ),
        (json!({"path": "mac.csv", "tail": 1}), "2,Bob\r"),
        (json!({"path": "progress.log", "offset": 2}), "next\n"),
    ] {
        assert_eq!(mcp.ok("read_text_file", arguments).await, expected);
    }
    assert_has(
        &mcp.ok("get_file_info", json!({"path": "mac.csv"})).await,
        "lines: 3\n",
    );
    assert_eq!(
        mcp.ok("search_content", json!({"query": "^2,b"})).await,
        "mac.csv:3:2,Bob\n"
    );

    let answer = mcp
        .ok("write_file", write("mac.csv", "3,Cy\n", "append"))
        .await;
    assert_lacks(&answer, "did not end");
    mcp.ok(
        "edit_file",
        edit("mac.csv", "Ann\n2,Bob", "Ann\n9,Di\n2,Bo"),
    )
    .await;
    mcp.ok("edit_file", edit("mac.csv", "Bo\r3", "Bo\r4")).await;
    assert_eq!(now(), "id,name\r1,Ann\r9,Di\r2,Bo\r4,Cy\r");
    mcp.ok("write_file", write("mac.csv", "a\nb\n", "overwrite"))
        .await;
    assert_eq!(now(), "a\rb\r");
    let convert = json!([{"oldText": "\r", "newText": "\n", "replaceAll": true}]);
    mcp.ok("edit_file", json!({"path": "mac.csv", "edits": convert}))
        .await;
    assert_eq!(now(), "a\nb\n");
}
