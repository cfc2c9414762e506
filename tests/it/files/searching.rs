use std::time::Duration;

use serde_json::{Value, json};

use super::{body, note, utf16};
use crate::support::{Mcp, World, assert_has, assert_lacks, eventually};

async fn lines(mcp: &Mcp, tool: &str, arguments: Value) -> Vec<String> {
    let answer = mcp.call(tool, arguments).await;
    let lines = body(&answer)
        .lines()
        .filter(|line| !line.starts_with("No "));
    lines.map(|line| line.replace('\\', "/")).collect()
}

#[tokio::test]
async fn find_path_gives_the_best_first() {
    let world = World::new();
    let deep = "d/".repeat(70) + "user";
    for name in [
        "abuser.rs",
        "old_user.rs",
        "users.rs",
        "z/User.rs",
        "user/x.md",
        &deep,
        "other.rs",
        "é.md",
        "app/[id].tsx",
    ] {
        world.write(name, "");
    }
    let (_instance, mcp) = world.serve().await;
    let find = async |query: &str| lines(&mcp, "find_path", json!({"query": query})).await;
    assert_eq!(
        find("USER").await,
        [
            "user/",
            &deep,
            "z/User.rs",
            "users.rs",
            "old_user.rs",
            "abuser.rs",
            "user/x.md"
        ]
    );
    assert_eq!(find("z/us").await, ["z/User.rs"]);
    assert_eq!(find("user/").await, ["user/", "user/x.md"]);
    assert_eq!(find("[id]").await, ["app/[id].tsx"]);
    assert_eq!(find("user*.rs").await, ["users.rs", "z/User.rs"]);
    assert_eq!(find("?.MD").await, ["é.md", "user/x.md"]);
    assert_eq!(find("z/**/*.{rs,md}").await, ["z/User.rs"]);
    assert_eq!(find("u*/").await, ["user/"]);
    assert_eq!(
        lines(&mcp, "find_path", json!({"query": "user", "path": "user"})).await,
        [""; 0]
    );
    let cut = mcp
        .call("find_path", json!({"query": "user", "limit": 1}))
        .await;
    assert_eq!(body(&cut), "user/\n");
    assert_has(note(&cut), "more match");
    assert_has(
        &mcp.err("find_path", json!({"query": "*.{rs"})).await,
        "glob is not valid",
    );
}

#[tokio::test]
async fn both_searches_skip_ignored_paths_unless_asked_and_say_so() {
    let world = World::new();
    world.write(".gitignore", "\u{feff}*.log\r\n/out/\r\n!keep.log\r\n");
    world.write("sub/.gitignore", "local*\n!build\n");
    world.write("repo/.git/info/exclude", "*.bak\n");
    let kept = [
        "hit.txt",
        "keep.log",
        "repo/own.log",
        "sub/build/hit",
        "sub/out/hit",
    ];
    let skipped = [
        "a.log",
        "out/hit",
        "sub/b.log",
        "sub/local.txt",
        "node_modules/m/hit",
        "repo/x.bak",
        "target/hit",
    ];
    for name in kept.iter().chain(&skipped) {
        world.write(name, "needle");
    }
    let (_instance, mcp) = world.serve().await;
    let hits = |names: &[&str]| {
        names
            .iter()
            .map(|name| format!("{name}:1:needle"))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        lines(&mcp, "search_content", json!({"query": "needle"})).await,
        hits(&kept)
    );
    assert_eq!(
        lines(
            &mcp,
            "search_content",
            json!({"query": "needle", "path": "sub"})
        )
        .await,
        hits(&kept[3..])
    );
    assert_eq!(
        lines(
            &mcp,
            "search_content",
            json!({"query": "needle", "path": "node_modules"})
        )
        .await,
        hits(&skipped[4..5])
    );
    assert_eq!(
        lines(
            &mcp,
            "search_content",
            json!({"query": "needle", "includeIgnored": true})
        )
        .await
        .len(),
        12
    );
    assert_eq!(
        lines(&mcp, "find_path", json!({"query": "*.log"})).await,
        ["keep.log", "repo/own.log"]
    );
    assert_eq!(
        lines(
            &mcp,
            "find_path",
            json!({"query": "*.log", "includeIgnored": true})
        )
        .await
        .len(),
        4
    );
    for tool in ["find_path", "search_content"] {
        assert_has(
            &mcp.ok(tool, json!({"query": "absent"})).await,
            "`includeIgnored` adds (out, ",
        );
    }
}

#[tokio::test]
async fn search_content_reads_files_as_they_are_saved() {
    let world = World::new();
    world.write(
        "a.rs",
        "one\r\nfn Main()\r\nthree\r\nfour\r\nfive\r\nmain\r\n",
    );
    world.write("b.ts", utf16("x\nmain é\n", u16::to_le_bytes));
    world.write("c.js", "é".repeat(5000) + "main" + &"y".repeat(5000));
    world.write("d.bin", b"main\0");
    world.write("e.md", b"\xEF\xBB\xBFmain caf\xE9");
    let (_instance, mcp) = world.serve().await;
    let search = async |arguments| lines(&mcp, "search_content", arguments).await;
    assert_eq!(search(json!({"query": "^main$"})).await, ["a.rs:6:main"]);
    assert_eq!(
        search(json!({"query": "Main", "caseSensitive": true})).await,
        ["a.rs:2:fn Main()"]
    );
    assert_eq!(
        search(json!({"query": "main(", "literal": true})).await,
        ["a.rs:2:fn Main()"]
    );
    assert_eq!(
        search(json!({"query": "^main", "glob": "*.ts, *.md"})).await,
        ["b.ts:2:main é", "e.md:1:main caf\u{fffd}"]
    );
    assert_eq!(
        search(json!({"query": "^main", "glob": "!*.{ts,md}"})).await,
        ["a.rs:6:main"]
    );
    assert_eq!(
        search(json!({"query": "main", "path": "a.rs", "context": 1})).await,
        [
            "a.rs-1-one",
            "a.rs:2:fn Main()",
            "a.rs-3-three",
            "--",
            "a.rs-5-five",
            "a.rs:6:main"
        ]
    );
    assert_eq!(
        search(json!({"query": "main", "context": 1, "limit": 1})).await,
        ["a.rs-1-one", "a.rs:2:fn Main()", "a.rs-3-three"]
    );
    let long = &search(json!({"query": "main", "path": "c.js"})).await[0];
    assert!(
        long.len() < 500 && long.contains("émainy") && long.ends_with('…'),
        "{long}"
    );
    assert_has(
        &mcp.ok("search_content", json!({"query": "main"})).await,
        "binary files (d.bin)",
    );
    assert_has(
        &mcp.err("search_content", json!({"query": "main("})).await,
        "`literal`",
    );
}

#[tokio::test]
async fn an_accent_is_found_whether_or_not_it_is_part_of_its_letter() {
    let world = World::new();
    world.write("a.md", "caf\u{e9}\nCafe\u{301}\ncafe\n");
    let (_instance, mcp) = world.serve().await;
    let search = async |query| lines(&mcp, "search_content", json!({"query": query})).await;
    for query in ["caf\u{e9}", "^cafe\u{301}|tea"] {
        assert_eq!(
            search(query).await,
            ["a.md:1:caf\u{e9}", "a.md:2:Cafe\u{301}"]
        );
    }
    assert_eq!(search("caf[\u{e9}]").await, ["a.md:1:caf\u{e9}"]);
}

#[tokio::test]
async fn a_limit_holds_over_all_files_and_gives_the_same_ones_each_time() {
    let world = World::new();
    for n in 0..5000 {
        world.write(format!("{:02}/{n:04}.txt", n / 100), "match\nmatch\n");
    }
    world.write(
        "wide/lines.txt",
        format!("wide {}\n", "x".repeat(300)).repeat(2000),
    );
    let (_instance, mcp) = world.serve().await;
    for limit in [10, 1500, 1500] {
        let expected: Vec<_> = (0..limit)
            .map(|n| format!("{:02}/{:04}.txt:{}:match", n / 200, n / 2, n % 2 + 1))
            .collect();
        assert_eq!(
            lines(
                &mcp,
                "search_content",
                json!({"query": "match", "limit": limit})
            )
            .await,
            expected
        );
    }
    assert_has(
        &mcp.ok("search_content", json!({"query": "match"})).await,
        "stopped at 100 matching lines",
    );
    assert_lacks(
        &mcp.ok(
            "search_content",
            json!({"query": "match", "path": "00", "limit": 200}),
        )
        .await,
        "Cut",
    );
    assert_eq!(
        lines(&mcp, "find_path", json!({"query": ".txt", "limit": 9999}))
            .await
            .len(),
        2000
    );
    let wide = mcp
        .ok("search_content", json!({"query": "wide", "limit": 2000}))
        .await;
    assert!(wide.chars().count() <= 100_000);
    assert_has(&wide, "One result holds no more");
}

#[tokio::test]
async fn kept_listings_never_hide_a_change() {
    let world = World::new();
    let rules = world.write(".gitignore", "*.aaa\n");
    world.write("a/b/old.txt", "");
    world.write("a/b/x.bbb", "");
    let (_instance, mcp) = world.serve().await;
    let find = async || lines(&mcp, "find_path", json!({"query": "?*.???"})).await;
    // Only what has stayed the same for a moment is kept.
    let written = rules.metadata().unwrap().modified().unwrap();
    eventually("the tree to age", async || {
        (written.elapsed().ok()? > Duration::from_millis(300)).then_some(())
    })
    .await;
    assert_eq!(find().await, ["a/b/old.txt", "a/b/x.bbb"]);
    world.write(".gitignore", "*.bbb\n");
    assert_eq!(find().await, ["a/b/old.txt"]);
    let mut path = world.shared.join("a/b/old.txt");
    for n in 0..30 {
        let renamed = path.with_file_name(format!("{n:03}.txt"));
        std::fs::rename(std::mem::replace(&mut path, renamed.clone()), renamed).unwrap();
        assert_eq!(find().await, [format!("a/b/{n:03}.txt")]);
    }
}

#[tokio::test]
async fn a_search_covers_every_shared_folder_once() {
    let world = World::new();
    let other = world.write(world.dir.join("other/hit-2"), "");
    world.write("inner/hit-1", "");
    let inner = world.shared.join("inner");
    let roots = [&world.shared, other.parent().unwrap(), &inner]
        .map(|root| root.to_str().unwrap().to_owned());
    let _instance = world
        .start(&[
            "--local", "--root", &roots[0], "--root", &roots[1], "--root", &roots[2],
        ])
        .await;
    let found = lines(
        &world.client("reader", "observe").await,
        "find_path",
        json!({"query": "hit"}),
    )
    .await;
    assert_eq!(
        found,
        [
            other.to_str().unwrap().replace('\\', "/"),
            "inner/hit-1".to_owned()
        ]
    );
}

// NTFS allows a file 1,024 names.
#[cfg(unix)]
#[tokio::test]
async fn a_search_stops_when_its_time_is_up_and_says_so() {
    let mut world = World::new();
    world.set("MCP_REQUEST_TIMEOUT_MS", "8000");
    // 300 GB to read, under 20,000 names.
    let first = world.write("0.txt", "a line of text\n".repeat(1 << 20));
    for n in 1..20_000 {
        std::fs::hard_link(&first, world.shared.join(format!("{n}.txt"))).unwrap();
    }
    let (_instance, mcp) = world.serve().await;
    let answer = mcp
        .ok(
            "search_content",
            json!({"query": "Q", "caseSensitive": true}),
        )
        .await;
    assert_has(&answer, "The time ran out");
}

#[tokio::test]
async fn globs_and_paths_work_as_models_type_them() {
    let world = World::new();
    let [id, next, a, b] = [
        "app/[user-id]/p.tsx",
        "next.js/n.md",
        "src/a.rs",
        "src/ui/b.tsx",
    ];
    for name in [id, next, a, b] {
        world.write(name, "hit");
    }
    let (_instance, mcp) = world.serve().await;
    let absolute = |rest| format!("{}/{rest}", world.shared.display());
    for (path, glob, expected) in [
        (".", "src", &[a, b][..]),
        (".", "ui/", &[b]),
        (".", "!src", &[id, next]),
        (".", "!**/ui,!*.js", &[id, next, a]),
        (".", "*.tsx, !src/**", &[id]),
        (".", "!*.rs,!*.tsx", &[next]),
        (".", "*.{rs,ts},*.md", &[next, a]),
        (".", "[ab].*", &[a, b]),
        (".", "app/[user-id]/*.tsx", &[id]),
        (".", &absolute("src/*.rs"), &[a]),
        ("src", "src/**/*.tsx", &[b]),
    ] {
        let arguments = json!({"query": "hit", "path": path, "glob": glob});
        let expected: Vec<_> = expected
            .iter()
            .map(|name| format!("{name}:1:hit"))
            .collect();
        assert_eq!(
            lines(&mcp, "search_content", arguments).await,
            expected,
            "{glob}"
        );
    }
    for (path, query, expected) in [
        (".", &*absolute(a), a),
        (".", &absolute("src/*.rs"), a),
        (".", "app/[user-id]/*", id),
        ("src", "src/ui/b", b),
    ] {
        let arguments = json!({"query": query, "path": path});
        assert_eq!(
            lines(&mcp, "find_path", arguments).await,
            [expected],
            "{query}"
        );
    }
}

#[tokio::test]
async fn an_empty_result_names_its_likely_cause() {
    let world = World::new();
    world.write("src/ui/a.rs", "f(x)");
    world.write("menu.csv", b"caf\xE9 noir");
    let (_instance, mcp) = world.serve().await;
    for (arguments, why) in [
        (json!({"query": "f", "glob": ".rs"}), "let none through"),
        (json!({"query": "f(x)"}), "set `literal`"),
        (json!({"query": "café"}), "`encoding` decodes (menu.csv)"),
        (json!({"query": "caf.*noir"}), "not UTF-8"),
    ] {
        assert_has(&mcp.ok("search_content", arguments).await, why);
    }
    let plain = json!({"query": "absent", "glob": "*.csv"});
    assert_eq!(mcp.ok("search_content", plain).await, "No line matches.");
    assert_has(
        &mcp.ok("find_path", json!({"query": "ui/*.rs"})).await,
        "`**/`",
    );
}
