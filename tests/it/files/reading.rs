use serde_json::json;

use super::{body, note, number_after, utf16};
use crate::support::{World, assert_has};

#[tokio::test]
async fn gives_the_lines_asked_for_as_they_are() {
    let world = World::new();
    world.write("a.txt", "one\r\ntwo\nthree\nfour");
    world.write("empty.txt", "");
    let (_instance, mcp) = world.serve().await;
    for (mut arguments, expected) in [
        (json!({}), "one\r\ntwo\nthree\nfour"),
        (json!({"head": 2}), "one\r\ntwo\n"),
        (json!({"tail": 2}), "three\nfour"),
        (json!({"tail": 9}), "one\r\ntwo\nthree\nfour"),
        (json!({"offset": 2, "limit": 2}), "two\nthree\n"),
        (
            json!({"head": 0, "tail": 0, "offset": 0, "limit": 1}),
            "one\r\n",
        ),
        (
            json!({"offset": 5}),
            "[Nothing is there: the last line is line 4.]",
        ),
        (
            json!({"offset": u64::MAX, "limit": u64::MAX}),
            "[Nothing is there: the last line is line 4.]",
        ),
    ] {
        arguments["path"] = json!("a.txt");
        assert_eq!(mcp.ok("read_text_file", arguments).await, expected);
    }
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "empty.txt"})).await,
        "[The file is empty.]"
    );
    assert_has(
        &mcp.err(
            "read_text_file",
            json!({"path": "a.txt", "head": 1, "tail": 1}),
        )
        .await,
        "two calls",
    );
}

#[tokio::test]
async fn decodes_what_a_bom_names_and_flags_other_bytes() {
    let world = World::new();
    world.write("bom.txt", b"\xEF\xBB\xBFn=1");
    world.write("le.txt", b"\xFF\xFEo\0k\0");
    world.write("be.txt", utf16("é\r\n😀\r\n", u16::to_be_bytes));
    world.write("legacy.txt", b"caf\xE9\n");
    let (_instance, mcp) = world.serve().await;
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "bom.txt"})).await,
        "n=1"
    );
    for (arguments, text, remark) in [
        (json!({"path": "le.txt"}), "ok", "UTF-16LE"),
        (json!({"path": "be.txt"}), "é\r\n😀\r\n", "UTF-16BE"),
        (json!({"path": "be.txt", "tail": 1}), "😀\r\n", "UTF-16BE"),
        (json!({"path": "be.txt", "offset": 2}), "😀\r\n", "UTF-16BE"),
        (json!({"path": "legacy.txt"}), "caf\u{fffd}\n", "not UTF-8"),
    ] {
        let answer = mcp.call("read_text_file", arguments).await;
        assert_eq!(body(&answer), text);
        assert_has(note(&answer), remark);
    }
}

#[tokio::test]
async fn following_the_notes_reads_a_whole_file() {
    let world = World::new();
    let text = "a short line\n".repeat(10_000) + &"é€".repeat(120_000) + "\nthe end\n";
    world.write("long.txt", &text);
    let (_instance, mcp) = world.serve().await;
    let (mut read, mut offset, mut skip) = (String::new(), Some(1), None);
    while offset.is_some() {
        let answer = mcp
            .call(
                "read_text_file",
                json!({"path": "long.txt", "offset": offset, "skipBytes": skip}),
            )
            .await;
        assert!(answer.text.chars().count() <= 100_000);
        read += body(&answer);
        (offset, skip) = (
            number_after("offset", note(&answer)),
            number_after("skipBytes", note(&answer)),
        );
    }
    assert!(read == text);
    let answer = mcp
        .call("read_text_file", json!({"path": "long.txt", "tail": 2}))
        .await;
    assert_eq!(body(&answer), "the end\n");
    assert_has(note(&answer), "Cut");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_line_of_two_gigabytes_takes_little_memory() {
    use std::os::unix::fs::FileExt;
    let world = World::new();
    let path = world.write("huge.log", "needle\n".to_owned() + &"x".repeat(500_000));
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(b"\nlast line\n", 2 << 30).unwrap();
    let (instance, mcp) = world.serve().await;
    let before = super::peak_memory(instance.pid);
    assert_eq!(
        mcp.ok("read_text_file", json!({"path": "huge.log", "tail": 1}))
            .await,
        "last line\n"
    );
    assert_has(
        &mcp.ok("read_text_file", json!({"path": "huge.log", "offset": 2}))
            .await,
        "Cut inside line 2",
    );
    let found = mcp.ok("search_content", json!({"query": "needle"})).await;
    assert_has(&found, "huge.log:1:needle");
    assert_has(&found, "a line over 16 MiB (huge.log)");
    assert!(super::peak_memory(instance.pid) < before + 64);
}

#[tokio::test]
async fn what_is_not_text_gets_a_clear_answer() {
    let world = World::new();
    world.write("program", b"\x7fELF\0\0\0");
    world.write("docs/photo", b"\x89PNG\r\n\x1a\n\0\0\0\r");
    let (_instance, mcp) = world.serve().await;
    let refusal = async |path: &str| mcp.err("read_text_file", json!({"path": path})).await;
    assert_has(&refusal("program").await, "binary file of 7 B");
    assert_has(&refusal("docs/photo").await, "read_image");
    assert_has(&refusal("docs").await, "list_directory");
    assert_has(&refusal("a\0b").await, "NUL");
    assert!(refusal(&"a".repeat(100_000)).await.len() < 600);
    #[cfg(unix)]
    {
        let made = std::process::Command::new("mkfifo")
            .arg(world.shared.join("pipe"))
            .status();
        assert!(made.unwrap().success());
        assert_has(&refusal("pipe").await, "pipe, socket or device");
        assert_has(
            &mcp.ok("search_content", json!({"query": "zzz"})).await,
            "No line matches",
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn names_are_found_as_people_type_them() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};
    let world = World::new();
    let (real, link) = (world.home.join("real"), world.dir.join("link"));
    for name in [
        "a b.txt",
        "cafe\u{301}/menu.txt",
        "Shot 9.41\u{202f}AM.txt",
        "two\nlines",
        "\u{1ec7}",
        "e\u{323}\u{302}",
    ] {
        world.write(real.join(name), "found");
    }
    world.write(real.join(OsStr::from_bytes(b"latin\xE9")), "found");
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let _instance = world
        .start(&["--local", "--root", link.to_str().unwrap()])
        .await;
    let mcp = world.client("reader", "observe").await;
    let (real, link) = (real.display(), link.display());
    for path in [
        "a b.txt",
        "./caf\u{e9}/../a b.txt",
        "~/real/a b.txt",
        "$HOME/real/a b.txt",
        &format!("{real}/a b.txt"),
        &format!("{link}//a b.txt"),
        &format!("file://{link}/a%20b.txt"),
        "caf\u{e9}/menu.txt",
        "Shot 9.41 AM.txt",
        "\u{1ec7}",
    ] {
        assert_eq!(
            mcp.ok("read_text_file", json!({"path": path})).await,
            "found"
        );
    }
    assert_has(
        &mcp.err("read_text_file", json!({"path": "\u{ea}\u{323}"}))
            .await,
        "several names",
    );
    for (query, shown) in [
        ("latin", "latin\\xE9"),
        ("lines", "two\\nlines"),
        ("CAF\u{c9}/m", "cafe\u{301}/menu.txt"),
    ] {
        assert_eq!(
            mcp.ok("find_path", json!({"query": query})).await,
            format!("{shown}\n")
        );
        assert_eq!(
            mcp.ok("read_text_file", json!({"path": shown})).await,
            "found"
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_miss_suggests_near_names() {
    let world = World::new();
    for name in ["src/main.rs", "README.md", ".env"] {
        world.write(name, "");
    }
    let (_instance, mcp) = world.serve().await;
    for typed in [
        "src/mian.rs",
        "scr/main.rs",
        "src/main.ts",
        "src\\main.rs",
        "shared/src/main.rs",
    ] {
        assert_has(
            &mcp.err("read_text_file", json!({"path": typed})).await,
            "Did you mean `src/main.rs`?",
        );
    }
    assert_has(
        &mcp.err("read_text_file", json!({"path": "readme"})).await,
        "`README.md`",
    );
    assert_has(
        &mcp.err("list_directory", json!({"path": "srcs"})).await,
        "`src`",
    );
    crate::support::assert_lacks(
        &mcp.err("read_text_file", json!({"path": "env"})).await,
        ".env",
    );
}

#[tokio::test]
async fn lists_a_folder_in_order_and_in_pages() {
    let world = World::new();
    for name in [
        "p/b.txt",
        "p/a/deep/x",
        "p/node_modules/m/index.js",
        "p/.env",
    ] {
        world.write(name, "12345");
    }
    for n in 0..2100 {
        world.write(format!("many/{n:04}"), "");
    }
    let (_instance, mcp) = world.serve().await;
    assert_eq!(mcp.ok("list_directory", json!({})).await, "many/\np/\n");
    let answer = mcp
        .call("list_directory", json!({"path": "p", "depth": 2}))
        .await;
    assert_eq!(
        body(&answer).replace('\\', "/"),
        "a/\na/deep/\nb.txt (5 B)\nnode_modules/ (ignored; list it by its own path)\n"
    );
    assert_eq!(note(&answer), "[Left out: protected paths (1).]");
    let first = mcp.call("list_directory", json!({"path": "many"})).await;
    let rest = mcp
        .call(
            "list_directory",
            json!({"path": "many", "offset": number_after("offset", note(&first))}),
        )
        .await;
    let all: String = (0..2100).map(|n| format!("{n:04} (0 B)\n")).collect();
    assert_eq!(body(&first).to_owned() + &rest.text, all);
    assert_has(
        &mcp.err("list_directory", json!({"path": "p/b.txt"})).await,
        "not a folder",
    );
}

#[tokio::test]
async fn parameters_are_taken_as_models_mean_them() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let empty = json!({"path": "f", "content": "", "mode": ""});
    mcp.ok("write_file", empty).await;
    let edits = json!([{"oldText": "", "newText": "a\nb\n"}]).to_string();
    let quoted = json!({"path": "f", "edits": edits, "dryRun": "false"});
    mcp.ok("edit_file", quoted).await;
    for head in [json!(1.0), json!("1")] {
        let arguments = json!({"path": "f", "head": head});
        assert_eq!(mcp.ok("read_text_file", arguments).await, "a\n");
    }
    mcp.ok("undo_change", json!({"id": ""})).await;
}
