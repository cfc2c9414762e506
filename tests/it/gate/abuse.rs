//! Floods and long runs, on loopback. `SOAK=N` makes the floods N times as long.

use futures::StreamExt;
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::{
    Mcp, Process, World, assert_has, eventually, http,
    oauth::{CLAUDE, Client},
    soak,
};

fn descriptors(instance: &Process) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", instance.pid))
        .unwrap()
        .count()
}

async fn sixteen_at_once(count: usize, work: impl AsyncFn(usize)) {
    futures::stream::iter(0..count)
        .for_each_concurrent(16, |number| work(number))
        .await;
}

#[tokio::test]
async fn a_client_is_served_among_idle_connections_and_a_flood_that_leaves_little_behind() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .unwrap();
    let world = World::new();
    let (instance, connected) = world.serve().await;
    connected.ok("overview", json!({})).await;
    let mut idle = Vec::new();
    for number in 0..2_000 {
        let mut stream = TcpStream::connect(("127.0.0.1", world.gate_port))
            .await
            .unwrap();
        let start: &[u8] = [
            &b""[..],
            b"POST /mcp HTTP/1.1\r\nhost: a",
            b"POST /token HTTP/1.1\r\ncontent-length: 99\r\n\r\na",
        ][number % 3];
        stream.write_all(start).await.unwrap();
        idle.push(stream);
    }
    let (stranger, guesser) = (http(), Client::pasted(&world, CLAUDE).await);
    let started = std::time::Instant::now();
    sixteen_at_once(soak(1_500), async |number| {
        let post = |path| stranger.post(format!("{}{path}", world.gate()));
        let request = match number % 5 {
            0 => post("/mcp"),
            1 => post("/mcp").bearer_auth(number),
            2 => post("/register")
                .json(&json!({"client_name": number.to_string(), "redirect_uris": [CLAUDE]})),
            3 => post("/token").form(&[
                ("grant_type", "refresh_token"),
                ("client_id", &number.to_string()),
            ]),
            _ => guesser.consent(&[("passphrase", "wrong")]),
        };
        let status = request.send().await.unwrap().status();
        assert!(status.is_client_error() || status == 201, "{status}");
        if number % 100 == 0 {
            connected.ok("overview", json!({})).await;
            Mcp::new(&world.gate(), &connected.token)
                .ok("overview", json!({}))
                .await;
        }
    })
    .await;
    assert!(descriptors(&instance) < 1_100);
    let rows = world
        .run(&["audit", "--all", "--kind", "sign_in"])
        .await
        .ok()
        .lines()
        .count();
    assert!(
        rows as u64 <= 112 + started.elapsed().as_secs(),
        "{rows} rows"
    );
    assert!(
        instance.stderr().lines().count() < 5,
        "{}",
        instance.stderr()
    );
    drop(idle);
    eventually("the connections to close", async || {
        (descriptors(&instance) < 100).then_some(())
    })
    .await;
}

#[tokio::test]
async fn mixed_calls_leave_memory_and_descriptors_flat() {
    let world = World::new();
    world.write("a.txt", "needle\n".repeat(500));
    let (instance, mcp) = world.serve().await;
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let after = async |count| {
        sixteen_at_once(count, async |number| match number % 10 {
            0 => drop(mcp.rpc("initialize", hello.clone()).await),
            1 => drop(mcp.tools().await),
            2 => assert_has(&mcp.ok("find_path", json!({"query": "a."})).await, "a.txt"),
            3 => assert_has(
                &mcp.ok("list_directory", json!({"path": "."})).await,
                "a.txt",
            ),
            4 => drop(
                mcp.err(
                    "read_text_file",
                    json!({"path": format!("missing-{number}")}),
                )
                .await,
            ),
            _ => assert_has(
                &mcp.ok("read_text_file", json!({"path": "a.txt"})).await,
                "needle",
            ),
        })
        .await;
        (instance.memory_kb(), descriptors(&instance))
    };
    let (warm, later) = (after(soak(1_000)).await, after(soak(3_000)).await);
    eprintln!("(kB, descriptors): {warm:?}, then {later:?}");
    assert!(later.0 < warm.0 + 6_000 && later.1 < warm.1 + 20);
}

#[tokio::test]
async fn memory_is_given_back_after_large_calls() {
    let world = World::new();
    world.write("big.txt", "x".repeat(20 << 20) + "\n0\n");
    let (instance, mcp) = world.serve().await;
    let edit = async |path: &str, old: u8| {
        let edits = [json!({"oldText": old.to_string(), "newText": (old + 1).to_string()})];
        mcp.ok("edit_file", json!({"path": path, "edits": edits}))
            .await;
    };
    world.write("small.txt", "0\n");
    edit("small.txt", 0).await;
    let before = instance.memory_kb();
    for old in 0..3 {
        edit("big.txt", old).await;
    }
    eventually("the memory to be given back", async || {
        (instance.memory_kb() < before + 10_000).then_some(())
    })
    .await;
}
