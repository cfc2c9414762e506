//! Input past each limit, and much of it at once, under a memory cap of 256 MB.

use futures::{StreamExt, future::join_all};
use serde_json::{Value, json};

use crate::support::{
    Mcp, Process, World, assert_has, eventually, http, http_builder,
    oauth::{CLAUDE, Client},
    program,
};

async fn serve_capped(world: &World) -> (Process, Mcp) {
    let mut capped = world.program(program("prlimit"));
    capped.args([
        "--data=268435456",
        env!("CARGO_BIN_EXE_edgeward"),
        "--local",
        "--root",
        "shared",
    ]);
    // Each worker's stack counts, and there is one for each core.
    capped.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2")]);
    let instance = world.start_with(&mut capped).await;
    (instance, world.client("tester", "operate").await)
}

/// All of its requests share one connection.
fn http2() -> reqwest::Client {
    let builder = http_builder().http2_prior_knowledge();
    builder.tls_certs_only([]).build().unwrap()
}

fn call(tool: &str, arguments: &str) -> bytes::Bytes {
    let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#).into()
}

async fn post(mcp: &Mcp, body: impl Into<reqwest::Body>) -> (u16, String) {
    let request = mcp.http.post(&mcp.url).bearer_auth(&mcp.token);
    let request = request
        .header("content-type", "application/json")
        .body(body);
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// A body that does not state its length.
fn pieces(count: usize) -> impl futures::Stream<Item = std::io::Result<&'static [u8]>> {
    futures::stream::repeat_with(|| Ok(&[b' '; 16 << 10][..])).take(count)
}

#[tokio::test]
async fn huge_values_are_refused() {
    let world = World::new();
    let (_instance, mcp) = serve_capped(&world).await;
    for body in [
        call(
            "edit_file",
            &format!(r#"{{"edits":[{}0]}}"#, "0,".repeat(8_000_000)),
        ),
        format!("[{}0]", "0,".repeat(8_000_000)).into(),
        call("edit_file", &"[".repeat(15_000_000)),
    ] {
        assert_eq!(post(&mcp, body).await.0, 413);
    }
    let only_text = format!(
        r#"{{"path":"a","edits":[{{"oldText":"a\"","newText":"{}"}}]}}"#,
        "[,".repeat(200_000)
    );
    assert_eq!(post(&mcp, call("edit_file", &only_text)).await.0, 200);
    for (tool, name, piece) in [
        ("read_text_file", "path", "a/"),
        ("search_content", "query", "(a|b)"),
        ("find_path", "query", "{a,b}*"),
        ("run_cmd", "command", "a "),
        ("run_operation", "id", "a"),
        ("task_output", "id", "a"),
        ("undo_change", "id", "1"),
    ] {
        let value = piece.repeat(14_000_000 / piece.len());
        let (_, answer) = post(&mcp, call(tool, &format!(r#"{{"{name}":"{value}"}}"#))).await;
        assert!(
            answer.contains(r#""isError":true"#) && answer.len() < 101_000,
            "{tool}"
        );
    }
    mcp.ok("overview", json!({})).await;
}

#[tokio::test]
async fn many_large_requests_take_turns() {
    let world = World::new();
    let (_instance, mcp) = serve_capped(&world).await;
    let content = "x".repeat(15 << 20);
    let body = call(
        "write_file",
        &format!(r#"{{"path":"/outside","content":"{content}"}}"#),
    );
    for (http, count) in [(http(), 10), (http2(), 3)] {
        let mcp = Mcp {
            http,
            ..mcp.clone()
        };
        let large = join_all((0..count).map(|_| post(&mcp, body.clone())));
        let (answers, _) = tokio::join!(large, mcp.ok("overview", json!({})));
        for (_, answer) in answers {
            assert_has(&answer, "outside the shared folders");
        }
    }
}

#[tokio::test]
async fn endless_bodies_are_refused_at_the_limit() {
    let world = World::new();
    let (_instance, mcp) = serve_capped(&world).await;
    // Over HTTP/1.1 the refusal closes the connection, and a client that still writes may miss it.
    let http = http2();
    let paths = ["/token", "/revoke", "/register", "/authorize", "/approve/a"];
    join_all(paths.into_iter().chain(["/mcp"; 20]).map(async |path| {
        let request = http.post(format!("{}{path}", world.gate()));
        let body = reqwest::Body::wrap_stream(pieces(usize::MAX));
        let response = request.bearer_auth(&mcp.token).body(body).send().await;
        assert_eq!(response.unwrap().status(), 413, "{path}");
    }))
    .await;
    mcp.ok("overview", json!({})).await;
}

#[tokio::test]
async fn strangers_unfinished_bodies_give_way_to_a_sign_in() {
    let world = World::new();
    let (_instance, mcp) = serve_capped(&world).await;
    let client = Client::public(&world, CLAUDE).await;
    let mut unfinished = futures::stream::FuturesUnordered::new();
    for connection in std::iter::repeat_with(http2).take(50) {
        unfinished.extend((0..100).map(|_| {
            let body = reqwest::Body::wrap_stream(pieces(4).chain(futures::stream::pending()));
            let request = connection.post(format!("{}/token", world.gate()));
            tokio::spawn(request.body(body).send())
        }));
    }
    for _ in 0..5_000 - 256 {
        let response = unfinished.next().await.unwrap().unwrap();
        assert_eq!(response.unwrap().status(), 408);
    }
    client.sign_in().await;
    mcp.ok("overview", json!({})).await;
}

#[tokio::test]
async fn results_are_cut_and_a_file_too_large_to_edit_is_refused() {
    let world = World::new();
    world.write("lines.txt", "a line of text\n".repeat(2_300_000));
    world.write("one-line.txt", "é".repeat(17 << 20));
    for number in 0..2_100 {
        world.write(format!("many/{number}"), "");
    }
    let (_instance, mcp) = serve_capped(&world).await;
    let eight_times = async |tool, arguments: Value, part| {
        let answers = join_all((0..8).map(|_| mcp.call(tool, arguments.clone()))).await;
        for answer in &answers {
            assert!(answer.text.chars().count() <= 100_001, "{tool}");
            assert_has(&answer.text, part);
        }
        let first_block = answers[0].result["content"][0]["text"].as_str();
        first_block.unwrap().lines().count()
    };
    for path in ["lines.txt", "one-line.txt"] {
        let edit = json!({"path": path, "edits": [{"oldText": "a", "newText": "b"}]});
        eight_times("edit_file", edit, "32 MiB").await;
        eight_times("read_text_file", json!({"path": path}), "Cut").await;
    }
    for (limit, shown) in [(Value::Null, 100), (json!(u32::MAX), 2_000)] {
        let search = json!({"query": "text", "path": "lines.txt", "limit": limit});
        assert_eq!(eight_times("search_content", search, "Cut").await, shown);
        let find = json!({"query": "*", "path": "many", "limit": limit});
        assert_eq!(eight_times("find_path", find, "Cut").await, shown);
    }
}

#[tokio::test]
async fn very_long_lines_are_searched_several_at_once() {
    let world = World::new();
    for (name, length) in [("a/under", 15 << 20), ("b/over", 17 << 20)] {
        world.write(name, format!("needle\n{} needle\n", "x".repeat(length)));
    }
    let (_instance, mcp) = serve_capped(&world).await;
    let search = json!({"query": "needle", "caseSensitive": true});
    for answer in join_all((0..8).map(|_| mcp.ok("search_content", search.clone()))).await {
        assert_eq!(answer.matches("needle").count(), 3, "{answer}");
        assert_has(&answer, "a line over 16 MiB");
    }
}

#[tokio::test]
async fn files_just_under_the_limit_are_edited_several_at_once() {
    let world = World::new();
    let names = ["a", "b", "c", "d"];
    for name in names {
        world.write(name, "a line of text\n".repeat(2_230_000) + "end\n");
    }
    let (_instance, mcp) = serve_capped(&world).await;
    let edit = |path| json!({"path": path, "edits": [{"oldText": "end", "newText": "END"}]});
    for answer in join_all(names.map(|name| mcp.ok("edit_file", edit(name)))).await {
        assert_has(&answer, "+END");
    }
}

#[tokio::test]
async fn tasks_are_limited_in_number_time_and_output() {
    let mut world = World::new();
    world.with_system_programs();
    world.run(&["commands", "add", "sh"]).await.ok();
    let (_instance, mcp) = serve_capped(&world).await;
    let too_long = json!({"command": "sh -c :", "timeoutSeconds": u64::MAX});
    assert_has(&mcp.err("run_cmd", too_long).await, "86400");
    let answers = join_all((0..16).map(|number| {
        let command =
            format!("sh -c 'yes {number} | head -c 70000000; touch done-{number}; sleep 600'");
        mcp.call("run_cmd", json!({"command": command, "background": true}))
    }))
    .await;
    let refused: Vec<_> = answers.iter().filter(|answer| answer.is_error).collect();
    assert_eq!(refused.len(), 8);
    assert_has(&refused[0].text, "8 tasks are already running");
    eventually("all of the output", async || {
        (world.shared.read_dir().unwrap().count() == 8).then_some(())
    })
    .await;
    let logs: Vec<_> = world
        .state_dir()
        .join("tasks")
        .read_dir()
        .unwrap()
        .collect();
    assert_eq!(logs.len(), 8);
    for log in logs {
        assert!((63 << 20..65 << 20).contains(&log.unwrap().metadata().unwrap().len()));
    }
    mcp.ok("overview", json!({})).await;
}

#[tokio::test]
async fn a_change_too_large_for_the_journal_is_refused() {
    let world = World::new();
    let file = std::fs::File::create(world.shared.join("huge")).unwrap();
    file.set_len(3 << 30).unwrap();
    drop(file);
    let (_instance, mcp) = serve_capped(&world).await;
    let overwrite = json!({"path": "huge", "content": "", "mode": "overwrite"});
    for (tool, arguments) in [
        ("delete_path", json!({"path": "huge"})),
        ("write_file", overwrite),
    ] {
        assert_has(&mcp.err(tool, arguments).await, "too large to journal");
    }
    assert_eq!(world.shared.join("huge").metadata().unwrap().len(), 3 << 30);
}

#[tokio::test]
async fn a_flood_of_large_registrations_stores_200_at_most() {
    let world = World::new();
    let (_instance, mcp) = serve_capped(&world).await;
    let callbacks = vec![format!("http://localhost/{}", "a".repeat(1_900)); 32];
    let body = json!({"redirect_uris": callbacks}).to_string();
    let flood = futures::stream::iter(0..400).for_each_concurrent(200, async |_| {
        let request = mcp.http.post(format!("{}/register", world.gate()));
        let status = request.body(body.clone()).send().await.unwrap().status();
        assert!(status == 201 || status == 429, "{status}");
    });
    flood.await;
    let stored = world
        .store()
        .query_row("SELECT count(*) FROM clients", [], |row| row.get(0));
    assert!((100..=200).contains(&stored.unwrap_or(0)));
    Client::public(&world, CLAUDE).await.sign_in().await;
}
