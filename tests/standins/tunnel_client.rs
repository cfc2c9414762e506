//! `tunnel-client run` with a stdio MCP command, after its source and documentation.

use std::{
    env, fs,
    path::Path,
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use axum::{Router, routing::get};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::Command,
};

use crate::{
    fail,
    flags::Flags,
    record_call, serve,
    steering::{Network, Steering, TunnelClient},
};

pub async fn main(folder: &Path, args: &[String]) {
    if args == ["--version"] {
        return println!("0.0.13");
    }
    let _running = record_call(folder, TunnelClient::PROGRAM);
    let flags = read_command_line(args);
    let key = match flags
        .get("control-plane.api-key")
        .and_then(|key| key.split_once(':'))
    {
        Some(("env", name)) => env::var(name).ok(),
        Some(("file", path)) => fs::read_to_string(path).ok(),
        _ => None,
    };
    let key = key.unwrap_or_else(|| fail(1, "control plane API key is required"));
    let words = flags.get("mcp.command").and_then(shlex::split);
    let words = words.unwrap_or_else(|| fail(1, "main channel is required"));
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let mut requests = server.stdin.take().unwrap();
    let mut responses = BufReader::new(server.stdout.take().unwrap()).lines();

    let last_poll = Arc::new(AtomicI64::new(0));
    serve_health(&flags, last_poll.clone()).await;
    let mut ticks = tokio::time::interval(Duration::from_millis(20));
    let mut delivered = TunnelClient::load(folder).requests.len();
    for tick in 0_u64.. {
        tokio::select! {
            _ = ticks.tick() => {}
            line = responses.next_line() => {
                let Ok(Some(line)) = line else { fail(1, "the MCP command ended") };
                let response = serde_json::from_str(&line).unwrap();
                TunnelClient::update(folder, |client| client.responses.push(response));
            }
        }
        let client = TunnelClient::load(folder);
        if matches!(client.network, Network::Open | Network::UdpBlocked) {
            last_poll.store(jiff::Timestamp::now().as_second(), Ordering::Relaxed);
            for request in &client.requests[delivered..] {
                requests
                    .write_all(format!("{request}\n").as_bytes())
                    .await
                    .unwrap();
            }
            delivered = client.requests.len();
        } else if tick % 25 == 5 {
            log_failed_poll(client.network, &key);
        }
    }
    server.wait().await.unwrap();
}

fn read_command_line(args: &[String]) -> Flags {
    let valued = [
        "control-plane.tunnel-id",
        "control-plane.api-key",
        "mcp.command",
        "health.listen-addr",
        "health.url-file",
        "log.format",
        "log.level",
    ];
    let mut flags = Flags::default();
    assert_eq!(args[0], "run");
    if let Err(complaint) = flags.read(&args[1..], &[], &valued) {
        fail(1, &format!("Error: {complaint}"));
    }
    if flags
        .get("control-plane.tunnel-id")
        .is_none_or(|id| id.len() != 39)
    {
        fail(1, "invalid tunnel ID");
    }
    if env::var_os("MCP_SERVER_URL").is_some() {
        fail(1, "mcp config: duplicate channel \"main\"");
    }
    flags
}

/// `/readyz` is 200 whatever the control plane says.
async fn serve_health(flags: &Flags, last_poll: Arc<AtomicI64>) {
    let metrics = move || async move {
        let name = "commands_poll_last_successful_timestamp_seconds";
        let seconds = last_poll.load(Ordering::Relaxed) as f64;
        format!("# TYPE {name} gauge\n{name}{{otel_scope_name=\"controlplane\"}} {seconds:e}\n")
    };
    let app = Router::new()
        .route("/healthz", get("live"))
        .route("/readyz", get("ready"))
        .route("/metrics", get(metrics));
    let address = serve(
        flags.get("health.listen-addr").unwrap_or("127.0.0.1:8080"),
        app,
    )
    .await;
    if let Some(file) = flags.get("health.url-file") {
        fs::write(file, format!("http://{address}")).unwrap();
    }
}

fn log_failed_poll(network: Network, key: &str) {
    let mut line = json!({"level": "WARN", "msg": "poll failed; backing off", "retry_in_ms": 500});
    if network == Network::Refused {
        line["error"] = format!("controlplane client: unexpected status 401: bad key {key}").into();
        line["status_code"] = 401.into();
    } else {
        line["error"] = "dial tcp: connect: network is unreachable".into();
    }
    println!("{line}");
}
