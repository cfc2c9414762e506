//! cloudflared 2026.8.2, as recorded against a mock edge. Its pauses are much shorter.

use std::{env, fs, path::Path, process::exit, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    fail,
    flags::Flags,
    proxy, record_call, serve,
    steering::{Cloudflared, Network, Steering},
};

struct Tunnel {
    connector: String,
    /// Empty unless this is a quick tunnel.
    quick_name: String,
    connected: bool,
    /// -1 until the dashboard pushes routes.
    config_version: i32,
    routes: Vec<(String, String)>,
}

type Shared = Arc<Mutex<Tunnel>>;

pub async fn main(folder: &Path, args: &[String]) {
    let steering = Cloudflared::load(folder);
    if args == ["--version"] {
        let version = steering.version.as_deref().unwrap_or("2026.8.2");
        return println!("cloudflared version {version} (built 2026-08-20-1200 UTC)");
    }
    let _running = record_call(folder, Cloudflared::PROGRAM);
    let (flags, named) = read_command_line(args);
    let secret = named.map(|ids| read_secret(&flags, ids));
    let tunnel = Arc::new(Mutex::new(Tunnel {
        connector: format!("{:08x}-b882-4933-978f-c928530fa838", fastrand::u32(..)),
        quick_name: if named.is_none() {
            request_quick_name(&steering)
        } else {
            String::new()
        },
        connected: false,
        config_version: -1,
        routes: local_routes(&flags),
    }));
    log(
        "info",
        &format!("Generated Connector ID: {}", tunnel.lock().connector),
        json!({}),
    );
    let metrics = serve(
        flags.get("metrics").unwrap_or("127.0.0.1:20241"),
        metrics(&tunnel),
    )
    .await;
    log(
        "info",
        &format!("Starting metrics server on {metrics}/metrics"),
        json!({}),
    );
    if let Some(edge) = steering.edge {
        serve(
            &edge.to_string(),
            Router::new().fallback(visit).with_state(tunnel.clone()),
        )
        .await;
    }
    if steering.hostile_log {
        flood(secret.as_deref().unwrap_or_default());
    }
    let http2 = flags.get("protocol") == Some("http2");
    tokio::select! {
        () = stay_connected(folder, &tunnel, http2) => {}
        () = terminated(steering.ignores_sigterm) => {
            log("info", "Unregistered tunnel connection", json!({"connIndex": 0}));
            log("error", "no more connections active and exiting", json!({}));
        }
    }
}

/// The flags, and for `run` the words after them.
fn read_command_line(args: &[String]) -> (Flags, Option<&[String]>) {
    fn misused<T>(complaint: String) -> T {
        println!("Incorrect Usage. {complaint}");
        exit(0)
    }
    let [command, args @ ..] = args else {
        fail(1, "no command")
    };
    assert_eq!(command, "tunnel");
    let mut flags = Flags::default();
    let valued = [
        "config",
        "output",
        "metrics",
        "grace-period",
        "url",
        "protocol",
        "loglevel",
    ];
    let rest = flags.read(args, &["no-autoupdate", "no-prechecks"], &valued);
    let named = match rest.unwrap_or_else(misused) {
        [] => None,
        [run, args @ ..] if run == "run" => {
            let valued = ["credentials-file", "token-file", "token", "url", "protocol"];
            Some(flags.read(args, &[], &valued).unwrap_or_else(misused))
        }
        [other, ..] => misused(format!("no command {other}")),
    };
    (flags, named)
}

fn read_secret(flags: &Flags, ids: &[String]) -> String {
    if ids.len() > 1 {
        fail(
            255,
            "\"cloudflared tunnel run\" accepts only one argument, the ID or name of the tunnel to run.",
        );
    }
    let token = env::var("TUNNEL_TOKEN").ok().or_else(|| {
        let text = fs::read_to_string(flags.get("token-file")?);
        Some(text.unwrap_or_else(|error| fail(255, &format!("Failed to read token file: {error}"))))
    });
    if let Some(token) = token {
        let decoded = BASE64_STANDARD.decode(token.trim()).unwrap_or_default();
        if serde_json::from_slice::<Value>(&decoded).is_err() {
            fail(
                255,
                "Provided Tunnel token is not valid.\nSee 'cloudflared tunnel run --help'.",
            );
        }
        return token;
    }
    if ids.is_empty() {
        fail(
            255,
            "\"cloudflared tunnel run\" requires the ID or name of the tunnel to run as the last command line argument or in the configuration file.",
        );
    }
    let file = flags.get("credentials-file").unwrap_or_default();
    let Ok(bytes) = fs::read(file) else {
        fail(
            1,
            &format!("Tunnel credentials file '{file}' doesn't exist or is not a file"),
        );
    };
    let Ok(credentials) = serde_json::from_slice::<Value>(&bytes) else {
        fail(1, "Invalid JSON when parsing tunnel credentials file");
    };
    credentials["TunnelSecret"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

fn request_quick_name(steering: &Cloudflared) -> String {
    if env::var_os("TUNNEL_NAME").is_some() {
        fail(
            1,
            "failed to create tunnel: couldn't create client to talk to Cloudflare Tunnel backend",
        );
    }
    log(
        "info",
        "Requesting new quick Tunnel on trycloudflare.com...",
        json!({}),
    );
    if steering.network == Network::Refused {
        let error = "invalid character 'e' looking for beginning of value";
        let fields = json!({"error": error, "status_code": "429 Too Many Requests"});
        log(
            "error",
            "Error unmarshaling QuickTunnel response: error code: 1015",
            fields,
        );
        fail(1, &format!("failed to unmarshal quick Tunnel: {error}"));
    }
    let name = format!("some-words-{}.trycloudflare.com", fastrand::u32(..));
    log("info", &format!("|  https://{name}  |"), json!({}));
    name
}

/// Ingress rules in a config file, and `TUNNEL_HELLO_WORLD`, silently beat `--url`.
fn local_routes(flags: &Flags) -> Vec<(String, String)> {
    let config = match flags.get("config") {
        Some(file) => fs::read_to_string(file)
            .unwrap_or_else(|_| fail(1, &format!("open {file}: no such file or directory"))),
        None => fs::read_to_string(env::home_dir().unwrap().join(".cloudflared/config.yml"))
            .unwrap_or_default(),
    };
    let service = if config.contains("ingress:") {
        "http_status:404"
    } else if env::var_os("TUNNEL_HELLO_WORLD").is_some() {
        "hello_world"
    } else {
        flags.get("url").unwrap_or("http_status:503")
    };
    vec![(String::new(), service.to_owned())]
}

async fn stay_connected(folder: &Path, tunnel: &Shared, http2: bool) {
    for tick in 0_u64.. {
        let mut steering = Cloudflared::load(folder);
        if let Some(code) = steering.exit {
            exit(code);
        }
        let is_new = steering.is_new || !tunnel.lock().quick_name.is_empty();
        if is_new && tick < 50 && steering.network == Network::Open {
            steering.network = Network::Refused;
        }
        dial(&mut tunnel.lock(), &steering, http2, tick % 25 == 5);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

fn dial(tunnel: &mut Tunnel, steering: &Cloudflared, http2: bool, retry_is_due: bool) {
    let reachable = match steering.network {
        Network::Open => true,
        Network::UdpBlocked => http2,
        Network::Down | Network::Refused => false,
    };
    if reachable && !tunnel.connected {
        let protocol = if http2 { "http2" } else { "quic" };
        let fields = json!({"connIndex": 0, "location": "tst01", "protocol": protocol});
        log("info", "Registered tunnel connection", fields);
    } else if tunnel.connected && !reachable {
        log(
            "info",
            "Lost connection with the edge",
            json!({"connIndex": 0}),
        );
    } else if !reachable && retry_is_due {
        let (message, error) = match steering.network {
            // By its source, the reason is lost over QUIC.
            Network::Refused if !http2 => (
                "Serve tunnel error",
                "control stream encountered a failure while serving",
            ),
            Network::Refused => (
                "Register tunnel error from server side",
                "Unauthorized: Invalid tunnel secret",
            ),
            _ if http2 => (
                "Unable to establish connection with Cloudflare edge",
                "dial tcp: i/o timeout",
            ),
            _ => (
                "Failed to dial a quic connection",
                "failed to dial to edge with quic: timeout: no recent network activity",
            ),
        };
        log("error", message, json!({"connIndex": 0, "error": error}));
    }
    tunnel.connected = reachable;

    let mut pushed = steering.dashboard.clone();
    pushed.push((String::new(), "http_status:404".into()));
    if reachable && !steering.dashboard.is_empty() && tunnel.routes != pushed {
        tunnel.routes = pushed;
        tunnel.config_version += 2;
        log(
            "info",
            "Updated to new configuration",
            json!({"version": tunnel.config_version}),
        );
    }
}

fn metrics(tunnel: &Shared) -> Router {
    let ready = async |State(tunnel): State<Shared>| {
        let tunnel = tunnel.lock();
        let (status, count) = if tunnel.connected { (200, 4) } else { (503, 0) };
        let body =
            json!({"status": status, "readyConnections": count, "connectorId": tunnel.connector});
        (StatusCode::from_u16(status).unwrap(), Json(body))
    };
    let config = async |State(tunnel): State<Shared>| {
        let tunnel = tunnel.lock();
        let rule =
            |(host, service): &(_, _)| json!({"hostname": host, "path": null, "service": service});
        let ingress: Vec<_> = tunnel.routes.iter().map(rule).collect();
        Json(json!({"version": tunnel.config_version, "config": {"ingress": ingress}}))
    };
    let quick =
        async |State(tunnel): State<Shared>| Json(json!({"hostname": tunnel.lock().quick_name}));
    Router::new()
        .route("/ready", get(ready))
        .route("/config", get(config))
        .route("/quicktunnel", get(quick))
        .route("/healthcheck", get("OK"))
        .with_state(tunnel.clone())
}

async fn visit(State(tunnel): State<Shared>, request: Request) -> Response {
    let (service, connector, buffered) = {
        let tunnel = tunnel.lock();
        if !tunnel.connected {
            return (StatusCode::from_u16(530).unwrap(), "error code: 1033").into_response();
        }
        let host = &request.headers()["host"];
        let route = tunnel
            .routes
            .iter()
            .find(|(name, _)| name.is_empty() || host == name);
        (
            route.unwrap().1.clone(),
            tunnel.connector.clone(),
            !tunnel.quick_name.is_empty(),
        )
    };
    proxy::forward(request, &service, &connector, buffered).await
}

fn flood(secret: &str) -> ! {
    for _ in 0..500 {
        log(
            "error",
            "failed to serve incoming request",
            json!({"error": secret}),
        );
    }
    eprintln!("{}", "x".repeat(4 << 20));
    fail(
        1,
        &format!("\x1b]0;title\x07 cannot use {secret} {}", "y".repeat(5000)),
    )
}

async fn terminated(ignored: bool) {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).unwrap().recv().await;
    }
    if ignored || cfg!(not(unix)) {
        std::future::pending::<()>().await;
    }
}

/// Goes on when nobody reads, so that a closed pipe does not hide an orphan.
fn log(level: &str, message: &str, mut fields: Value) {
    use std::io::Write;
    fields["level"] = level.into();
    fields["message"] = message.into();
    fields["time"] = jiff::Timestamp::now().to_string().into();
    std::io::stderr()
        .write_all(format!("{fields}\n").as_bytes())
        .ok();
}
