//! `tunnel-client run` with an HTTP target, after its source and documentation.

use std::{
    env, fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use axum::{Router, routing::get};
use serde_json::{Value, json};

use crate::{
    fail,
    flags::Flags,
    proxy::CLIENT,
    record_call, serve,
    steering::{Network, Steering, TunnelClient},
};

pub async fn main(folder: &Path, args: &[String]) {
    if args == ["--version"] {
        return println!("0.0.13");
    }
    let _running = record_call(folder, TunnelClient::PROGRAM);
    let flags = read_command_line(args);
    let key = flags.get("control-plane.api-key").and_then(resolve);
    let key = key.unwrap_or_else(|| fail(1, "control plane API key is required"));
    let url = flags.get("mcp.server-url");
    let url = url.unwrap_or_else(|| fail(1, "main channel is required"));
    let post = |message: &Value| {
        let mut request = CLIENT.post(url).json(message);
        if let Some((name, value)) = flags
            .get("mcp.extra-headers")
            .and_then(|header| header.split_once(": "))
        {
            request = request.header(name, resolve(value).unwrap_or(value.to_owned()));
        }
        request.header("accept", "application/json, text/event-stream")
    };
    // A connector that finds metadata asks its user to sign in, which the tunnel can't carry.
    let metadata = url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp");
    if CLIENT
        .get(metadata)
        .send()
        .await
        .is_ok_and(|reply| reply.status() != 404)
    {
        fail(1, "the MCP server advertises OAuth");
    }

    let last_poll = Arc::new(AtomicI64::new(0));
    let mut delivered = TunnelClient::load(folder).requests.len();
    serve_health(&flags, last_poll.clone()).await;
    for tick in 0_u64.. {
        let client = TunnelClient::load(folder);
        if matches!(client.network, Network::Open | Network::UdpBlocked) {
            last_poll.store(jiff::Timestamp::now().as_second(), Ordering::Relaxed);
            for message in &client.requests[delivered..] {
                let (folder, id) = (folder.to_owned(), message["id"].clone());
                let request = post(message);
                tokio::spawn(async move {
                    let response = answer(request, id).await;
                    TunnelClient::update(&folder, |client| client.responses.push(response));
                });
            }
            delivered = client.requests.len();
        } else if tick % 25 == 5 {
            log_failed_poll(client.network, &key);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn resolve(reference: &str) -> Option<String> {
    match reference.split_once(':')? {
        ("env", name) => env::var(name).ok(),
        ("file", path) => fs::read_to_string(path).ok(),
        _ => None,
    }
}

async fn answer(request: reqwest::RequestBuilder, id: Value) -> Value {
    let message = match request.send().await {
        _ if env::var_os("TUNNEL_CLIENT_HTTP_PROXY").is_some() => "it went to the proxy".to_owned(),
        Ok(reply) if reply.status().is_success() => return reply.json().await.unwrap(),
        Ok(reply) => reply.text().await.unwrap(),
        Err(error) => error.to_string(),
    };
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": message}})
}

fn read_command_line(args: &[String]) -> Flags {
    let valued = [
        "control-plane.tunnel-id",
        "control-plane.api-key",
        "mcp.server-url",
        "mcp.extra-headers",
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
