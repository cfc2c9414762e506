use std::fs::read;

use serde_json::json;

use super::{edit, tree, utf16, write};
use crate::support::{World, assert_has, assert_lacks};

#[tokio::test]
async fn only_the_requested_bytes_change() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let [le, be] = [u16::to_le_bytes, u16::to_be_bytes].map(|unit| move |text| utf16(text, unit));
    let cases: &[(&[u8], _, &[u8])] = &[
        (b"a\r\nb\nc\r\n", edit("f", "a", "x"), b"x\r\nb\nc\r\n"),
        (
            b"a\r\nb\r\n",
            edit("f", "a\nb", "a\nnew\nb"),
            b"a\r\nnew\r\nb\r\n",
        ),
        (b"\xEF\xBB\xBFn=1", edit("f", "1", "2"), b"\xEF\xBB\xBFn=2"),
        (b"n=1", edit("f", "1", "$0\\1"), b"n=$0\\1"),
        (
            b"caf\xE9\nn=1\n",
            edit("f", "n=1", "n=2"),
            b"caf\xE9\nn=2\n",
        ),
        (
            &le("ok\r\n"),
            edit("f", "ok", "né\n😀"),
            &le("né\r\n😀\r\n"),
        ),
        (b"", edit("f", "", "first"), b"first"),
        (
            b"\xEF\xBB\xBFa\r\nb\n",
            write("f", "z\na\nb\n", "overwrite"),
            b"\xEF\xBB\xBFz\r\na\r\nb\n",
        ),
        (
            b"\xEF\xBB\xBFa",
            write("f", "\u{feff}b", "overwrite"),
            b"\xEF\xBB\xBFb",
        ),
        (b"a\r\n", edit("f", "\r\n", "\n"), b"a\n"),
        (b"a\n", write("f", "a\r\n", "overwrite"), b"a\r\n"),
        (b"a\n", write("f", "b\r\n", "overwrite"), b"b\r\n"),
        (&be("a\r\n"), write("f", "é\n", "overwrite"), &be("é\r\n")),
        (b"\0\x01", write("f", "text", "overwrite"), b"text"),
        (b"a\r\n", write("f", "b\n", "append"), b"a\r\nb\r\n"),
        (&le("a\r\n"), write("f", "é\n", "append"), &le("a\r\né\r\n")),
    ];
    for (before, arguments, after) in cases {
        let path = world.write("f", before);
        mcp.ok(
            if arguments["edits"].is_null() {
                "write_file"
            } else {
                "edit_file"
            },
            arguments.clone(),
        )
        .await;
        assert_eq!(read(&path).unwrap(), *after, "{arguments}");
        mcp.ok("undo_change", json!({})).await;
        assert_eq!(read(&path).unwrap(), *before, "undoing {arguments}");
    }
}

#[tokio::test]
async fn what_would_damage_a_file_is_refused() {
    let world = World::new();
    world.write("legacy", b"caf\xE9\nn=1\n");
    world.write("late", [&b"a\n".repeat(50_000)[..], b"caf\xE9\n"].concat());
    world.write("shift-jis", b"a\\b\n\x95\\\n");
    world.write("decomposed", "cafe\u{301}");
    world.write("broken16", b"\xFF\xFEa\0\x00\xD8b\0");
    world.write("binary", b"a\0b");
    world.write("log", "many lines\n");
    world.write("folder/a", "a");
    world.write("big", "a\n".repeat((16 << 20) + 1));
    let locked = world.write("locked", "a");
    let mut permissions = locked.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(locked, permissions).unwrap();
    let (_instance, mcp) = world.serve().await;
    let before = tree(&world.shared);
    let moving = |source, destination| json!({"source": source, "destination": destination});
    for (tool, arguments, why) in [
        ("edit_file", edit("legacy", "n=1", "é"), "only ASCII"),
        (
            "write_file",
            write("legacy", "caf\u{fffd}\nn=2\n", "overwrite"),
            "only ASCII",
        ),
        ("write_file", write("legacy", "é", "append"), "only ASCII"),
        ("write_file", write("late", "é", "append"), "only ASCII"),
        (
            "edit_file",
            edit("legacy", "caf\u{fffd}", "x"),
            "text beside them",
        ),
        ("edit_file", edit("decomposed", "café", "x"), "cafe\\u{301}"),
        (
            "edit_file",
            json!({"path": "shift-jis", "edits": [{"oldText": "\\", "newText": "/", "replaceAll": true}]}),
            "line 2 right after",
        ),
        ("edit_file", edit("broken16", "a", "b"), "damaged"),
        ("edit_file", edit("binary", "a", "b"), "binary"),
        ("write_file", write("binary", "a", "append"), "binary"),
        ("edit_file", edit("big", "a", "b"), "at most 32 MiB"),
        ("edit_file", edit("locked", "a", "b"), "read-only"),
        ("edit_file", edit("log", "", "b"), "empty `oldText`"),
        (
            "edit_file",
            json!({"path": "log", "edits": []}),
            "1 to 1000",
        ),
        (
            "edit_file",
            json!({"path": "log", "edits": [{"oldText": "many", "newText": "", "replace_all": true}]}),
            "replace_all",
        ),
        (
            "write_file",
            json!({"path": "log", "content": "one line"}),
            "already exists",
        ),
        (
            "write_file",
            json!({"path": "log", "content": "", "mode": "overwrite", "expectedSha256": "0".repeat(64)}),
            "has changed",
        ),
        (
            "write_file",
            json!({"path": "gone", "content": "", "mode": "overwrite", "expectedSha256": "0".repeat(64)}),
            "does not exist",
        ),
        (
            "write_file",
            write("folder", "", "overwrite"),
            "is a folder",
        ),
        ("write_file", write("new/", "", "create"), "file's name"),
        (
            "write_file",
            write("log/below", "", "create"),
            "can't be used",
        ),
        // Wine calls such a name missing.
        #[cfg(unix)]
        (
            "write_file",
            write(&format!("new/{}", "n".repeat(300)), "", "create"),
            "can't be used",
        ),
        ("create_directory", json!({"path": "log"}), "already exists"),
        ("move_file", moving("log", "legacy"), "already exists"),
        ("move_file", moving("log", "log"), "already exists"),
        ("move_file", moving("log", "folder"), "whole new path"),
        ("move_file", moving("folder", "folder/in/side"), "inside it"),
        ("move_file", moving("lgo", "new"), "`log`"),
        ("delete_path", json!({"path": ""}), "shared folder"),
    ] {
        assert_has(&mcp.err(tool, arguments).await, why);
    }
    assert!(tree(&world.shared) == before);
    assert_eq!(
        mcp.ok("list_changes", json!({})).await,
        "There are no changes."
    );
}

#[tokio::test]
async fn several_edits_all_apply_or_none_and_a_miss_says_where_to_look() {
    let world = World::new();
    let text = "fn main() {\n\tlet total = add(1, 2);\n\tprint(total);\n}\nprint(total);\n";
    let path = world.write("a.rs", text);
    let (_instance, mcp) = world.serve().await;
    let with = |old: &str, all: bool| json!({"path": "a.rs", "edits": [{"oldText": "main", "newText": "start"}, {"oldText": old, "newText": "show()", "replaceAll": all}]});
    assert_has(
        &mcp.err("edit_file", with("print(total)", false)).await,
        "matches more than once: at lines 3, 5.",
    );
    let spacing = mcp
        .err(
            "edit_file",
            with("    let total = add(1, 2);\n    print(total);", false),
        )
        .await;
    assert_has(&spacing, "Edit 2 of 2");
    assert_has(
        &spacing,
        "line 2, and differs only in white space:\n\tlet total = add(1, 2);\n\tprint(total);\n",
    );
    assert_has(
        &mcp.err("edit_file", with("let totl = add(1, 3);", false))
            .await,
        "starts at line 2:",
    );
    assert_has(
        &mcp.err("edit_file", with("quite unrelated", false)).await,
        "Nothing like it",
    );

    let diff = "@@ -1,5 +1,5 @@\n-fn main() {\n+fn start() {\n \tlet total = add(1, 2);\n-\tprint(total);\n+\tshow();\n }\n-print(total);\n+show();\n";
    let mut dry = with("print(total)", true);
    dry["dryRun"] = json!(true);
    assert_has(&mcp.ok("edit_file", dry).await, diff);
    mcp.ok(
        "write_file",
        json!({"path": "new/b", "content": "b", "dryRun": true}),
    )
    .await;
    assert_eq!(
        (read(&path).unwrap(), tree(&world.shared).len()),
        (text.into(), 1)
    );
    let done = mcp.ok("edit_file", with("print(total)", true)).await;
    assert_has(&done, diff);
    assert_has(&done, "3 places");
}

#[tokio::test]
async fn a_hash_guards_against_a_stale_copy() {
    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    assert_has(
        &mcp.ok("write_file", json!({"path": "new/a", "content": "abc"}))
            .await,
        ABC,
    );
    let info = mcp.ok("get_file_info", json!({"path": "new/a"})).await;
    assert_has(
        &info,
        &format!("type: file\nsize: 3 bytes\ncontent: UTF-8\nlines: 1\nsha256: {ABC}\n"),
    );
    assert_lacks(&info, "not writable");
    assert_has(
        &mcp.ok("get_file_info", json!({"path": "new"})).await,
        "type: folder\nentries: 1\n",
    );
    let mut guarded = edit("new/a", "a", "aa");
    guarded["expectedSha256"] = json!(ABC.to_uppercase());
    mcp.ok("edit_file", guarded.clone()).await;
    assert_has(&mcp.err("edit_file", guarded).await, "has changed");
}

#[tokio::test]
async fn two_clients_editing_one_file_lose_no_update() {
    let world = World::new();
    let numbered = |word: &str| {
        (0..40)
            .map(|n| format!("<{word} {n}>\n"))
            .collect::<String>()
    };
    let path = world.write("list", numbered("open"));
    let (_instance, first) = world.serve().await;
    let clients = [first, world.client("second", "operate").await];
    let edits = (0..40).map(|n| {
        clients[n % 2].ok(
            "edit_file",
            edit("list", &format!("<open {n}>"), &format!("<done {n}>")),
        )
    });
    futures::future::join_all(edits).await;
    assert_eq!(std::fs::read_to_string(path).unwrap(), numbered("done"));
    let creations = clients
        .iter()
        .map(|client| client.call("write_file", write("once", &client.token, "create")));
    assert_eq!(
        futures::future::join_all(creations)
            .await
            .iter()
            .filter(|answer| answer.is_error)
            .count(),
        1
    );
}

#[cfg(unix)]
#[tokio::test]
async fn modes_links_and_open_logs_stay_as_they_were() {
    use std::io::Write;
    let world = World::new();
    for (name, mode) in [
        ("script", 0o755),
        ("private", 0o600),
        ("linked", 0o640),
        ("real", 0o644),
    ] {
        super::set_mode(&world.write(name, "n=1"), mode);
    }
    let at = |name| world.shared.join(name);
    std::fs::hard_link(at("linked"), at("twin")).unwrap();
    std::os::unix::fs::symlink("real", at("alias")).unwrap();
    rustix::fs::setxattr(
        at("script"),
        "user.tag",
        b"red",
        rustix::fs::XattrFlags::empty(),
    )
    .unwrap();
    let mut expected = tree(&world.shared);
    let (_instance, mcp) = world.serve().await;
    for name in ["script", "private", "linked", "alias"] {
        mcp.ok("edit_file", edit(name, "1", "22")).await;
    }
    expected
        .values_mut()
        .filter(|(_, bytes)| bytes == b"n=1")
        .for_each(|(_, bytes)| *bytes = b"n=22".into());
    assert_eq!(tree(&world.shared), expected);
    assert_eq!(
        rustix::fs::getxattr(at("script"), "user.tag", &mut [0u8; 9][..]),
        Ok(3)
    );

    let mut log = std::fs::File::options()
        .append(true)
        .open(world.write("log", "1\n"))
        .unwrap();
    mcp.ok("write_file", write("log", "2\n", "append")).await;
    log.write_all(b"3\n").unwrap();
    assert_eq!(read(at("log")).unwrap(), b"1\n2\n3\n");
}

#[tokio::test]
async fn the_definitions_leave_room_for_the_other_tools() {
    let world = World::new();
    let (_instance, mcp) = world.serve().await;
    let tools = mcp.tools().await;
    let place = |name| tools.iter().position(|tool| tool["name"] == name).unwrap();
    let bytes = json!(tools[place("read_text_file")..=place("undo_change")])
        .to_string()
        .len();
    assert!(bytes < 9000, "{bytes}");
}

#[tokio::test]
async fn an_overwrite_sent_twice_keeps_the_line_endings() {
    let world = World::new();
    let path = world.write("f", "a\r\nb\r\n");
    let (_instance, mcp) = world.serve().await;
    let arguments = write("f", "a\nc\n", "overwrite");
    mcp.ok("write_file", arguments.clone()).await;
    assert_has(
        &mcp.ok("write_file", arguments).await,
        "nothing was changed",
    );
    assert_eq!(read(path).unwrap(), b"a\r\nc\r\n");
}
