//! Real nginx, Caddy and HAProxy: each fault is the first finding, and a sound set-up gives none.

use futures::StreamExt;
use serde_json::json;

use super::lab::*;
use crate::support::{Process, assert_has, soak};

/// The longest call, so that the supervisor's wait is short. A proxy that times out does so in half.
const LONGEST_CALL_MS: &str = "6000";

async fn start(proxy: Proxy, lines: &str) -> (Lab, Process) {
    let mut lab = Lab::new(NAME).await;
    lab.world.set("MCP_REQUEST_TIMEOUT_MS", LONGEST_CALL_MS);
    lab.run_proxy(proxy, lines).await;
    let instance = lab.start(&["--origin", NAME]).await;
    (lab, instance)
}

/// The lines that cause a fault, its code, words of its message, and who can see it.
type Fault = (&'static str, &'static str, &'static str, SeenBy);

#[derive(PartialEq)]
enum SeenBy {
    Doctor,
    ProbeToo,
}
use SeenBy::*;

async fn assert_each_is_named(proxy: Proxy, faults: &[Fault]) {
    let (mut lab, _instance) = start(proxy, "").await;
    for (lines, code, words, seen_by) in faults {
        eprintln!("{lines}");
        lab.run_proxy(proxy, lines).await;
        let report = lab.doctor_finds(code).await;
        assert_has(report["findings"][0]["message"].as_str().unwrap(), words);
        let is_error = report["findings"][0]["severity"] == "error";
        assert_eq!(report["state"] == "ready", !is_error);
        if *seen_by == ProbeToo {
            assert_has(&lab.probe_finds(URL, code).await.to_string(), words);
        }
    }
    lab.run_proxy(proxy, "").await;
    lab.finds_nothing(&["doctor"]).await;
}

const PATH: &str = "edge_path_blocked";
const HEADERS: &str = "edge_strips_headers";
const AGENT: &str = "edge_blocks_ai_clients";
const BODY: &str = "edge_body_limit";

#[tokio::test]
async fn faults_of_nginx() {
    #[rustfmt::skip]
    let faults = [
        ("if ($uri !~ '^/(mcp|.well-known/)') { return 404; }", PATH, "POST /register", ProbeToo),
        ("location /token { deny all; }", PATH, "POST /token", ProbeToo),
        ("location /token { return 444; }", PATH, "POST /token", ProbeToo),
        ("location /authorize { limit_except GET { deny all; } proxy_pass UPSTREAM; }", PATH, "POST /authorize", Doctor),
        ("location /authorize { proxy_pass UPSTREAM$uri; }", PATH, "without its query", Doctor),
        ("location /register { proxy_pass UPSTREAM/oauth/register; }", PATH, "arrives as", Doctor),
        ("location /token { default_type text/html; return 200 'Welcome'; }", PATH, "POST /token", ProbeToo),
        ("location /approve { return 404; }", PATH, "approval links", Doctor),
        ("location = /mcp { limit_except POST { deny all; } proxy_pass UPSTREAM; }", PATH, "GET /mcp", Doctor),
        ("large_client_header_buffers 4 1k;", PATH, "GET /authorize", Doctor),
        ("if ($http_user_agent = '') { return 403; }", AGENT, "no User-Agent", ProbeToo),
        ("location /token { if ($http_user_agent = '') { return 403; } proxy_pass UPSTREAM; }", AGENT, "POST /token", ProbeToo),
        ("proxy_set_header Mcp-Method '';", HEADERS, "Mcp-Method", Doctor),
        ("proxy_set_header MCP-Protocol-Version '';", HEADERS, "MCP-Protocol-Version", Doctor),
        ("if ($http_mcp_name) { return 403; }", HEADERS, "Mcp-Name", ProbeToo),
        ("proxy_pass_request_headers off; proxy_set_header Authorization $http_authorization; \
          proxy_set_header Content-Type $content_type;", HEADERS, "MCP-Protocol-Version", Doctor),
        ("location /token { auth_basic home; auth_basic_user_file /dev/null; proxy_pass UPSTREAM; }", "edge_login_wall", "/token", ProbeToo),
        ("client_max_body_size 1m;", BODY, "413", Doctor),
    ];
    assert_each_is_named(Proxy::Nginx, &faults).await;
}

#[tokio::test]
async fn faults_of_caddy() {
    #[rustfmt::skip]
    let faults = [
        ("@rest not path /mcp /.well-known/*\nrespond @rest 404", PATH, "POST /register", ProbeToo),
        // What Caddy answers for a path that no directive matches.
        ("@rest not path /mcp /.well-known/*\nrespond @rest 200", PATH, "POST /register", ProbeToo),
        ("@head method HEAD\nrespond @head 403", PATH, "HEAD /mcp", Doctor),
        ("uri /token strip_prefix /token", PATH, "POST /token", Doctor),
        ("@nameless header !User-Agent\nabort @nameless", AGENT, "no User-Agent", ProbeToo),
        ("@bots header User-Agent *GPT*\nrespond @bots 403", AGENT, "ChatGPT", ProbeToo),
        ("request_header -Mcp-Name", HEADERS, "Mcp-Name", Doctor),
        ("request_header -Authorization", "edge_strips_authorization", "Authorization", Doctor),
        ("request_body {\nmax_size 1MB\n}", BODY, "2 MB", Doctor),
        ("reverse_proxy /mcp 127.0.0.1:1", "edge_origin_down", "502", ProbeToo),
    ];
    assert_each_is_named(Proxy::Caddy, &faults).await;
}

#[tokio::test]
async fn faults_of_haproxy() {
    #[rustfmt::skip]
    let faults = [
        ("http-request deny unless { path_beg /mcp /.well-known/ }", PATH, "POST /register", ProbeToo),
        ("use_backend empty unless { path_beg /mcp /.well-known/ }", PATH, "POST /register", ProbeToo),
        ("http-request deny if { method DELETE }", PATH, "DELETE /mcp", Doctor),
        ("http-request deny unless { req.hdr(user-agent) -m found }", AGENT, "no User-Agent", ProbeToo),
        ("http-request del-header mcp- -m beg", HEADERS, "Mcp-Method", Doctor),
        ("http-request del-header authorization", "edge_strips_authorization", "Authorization", Doctor),
        ("http-request deny deny_status 413 if { req.hdr_val(content-length) gt 1000000 }", BODY, "2 MB", Doctor),
        ("use_backend empty if TRUE", "edge_origin_down", "503", ProbeToo),
    ];
    assert_each_is_named(Proxy::Haproxy, &faults).await;
}

/// The supervisor finds both unasked. After `doctor`, it sees that they are lifted.
async fn assert_limits_are_found(proxy: Proxy, lines: &str) {
    let (mut lab, instance) = start(proxy, lines).await;
    let both = |status: &_| codes(status) == [BODY, "edge_timeout"];
    let status = lab.world.status_when("both limits", both).await;
    assert_eq!(status["state"], "ready");
    assert_has(&status.to_string(), "A call may take 6 s");
    assert_has(&instance.stderr(), "edge_timeout");
    lab.run_proxy(proxy, "").await;
    let report = lab.doctor_finds("edge_timeout").await;
    assert_eq!(report["stages"][4]["mark"], "warned");
    let none = |status: &_| codes(status).is_empty();
    lab.world.status_when("the wait to pass", none).await;
}

#[tokio::test]
async fn limits_of_nginx() {
    assert_limits_are_found(
        Proxy::Nginx,
        "client_max_body_size 1m; proxy_read_timeout 3s;",
    )
    .await;
}

#[tokio::test]
async fn limits_of_caddy() {
    let lines = "request_body {\nmax_size 1MB\n}\n\
                 reverse_proxy /mcp UPSTREAM {\ntransport http {\nresponse_header_timeout 3s\n}\n}";
    assert_limits_are_found(Proxy::Caddy, lines).await;
}

#[tokio::test]
async fn limits_of_haproxy() {
    let lines =
        "timeout server 3s\nhttp-request deny if { req.hdr_val(content-length) gt 1000000 }";
    assert_limits_are_found(Proxy::Haproxy, lines).await;
}

#[tokio::test]
async fn sound_set_ups_give_no_finding() {
    let (mut lab, _instance) = start(Proxy::Nginx, "").await;
    #[rustfmt::skip]
    let set_ups = [
        (Proxy::Nginx, "proxy_http_version 1.1; proxy_set_header Host $host; proxy_buffering off; proxy_request_buffering off;"),
        (Proxy::Nginx, "gzip on; gzip_types *; gzip_proxied any; proxy_set_header Accept-Encoding '';"),
        (Proxy::Nginx, "limit_req zone=usual burst=20 nodelay;"),
        (Proxy::Nginx, "location ~ ^/(authorize|approve) { auth_basic home; auth_basic_user_file /dev/null; proxy_pass UPSTREAM; }"),
        (Proxy::Nginx, "if ($request_method = OPTIONS) { return 204; } location /owner { deny all; }"),
        (Proxy::Caddy, ""),
        (Proxy::Caddy, "encode zstd gzip\nheader Strict-Transport-Security max-age=31536000\nrequest_body {\nmax_size 16MB\n}"),
        (Proxy::Haproxy, ""),
        (Proxy::Haproxy, "option forwardfor\noption http-server-close\noption http-buffer-request\ncompression algo gzip"),
    ];
    for (proxy, lines) in set_ups {
        eprintln!("{lines}");
        lab.run_proxy(proxy, lines).await;
        lab.finds_nothing(&["doctor"]).await;
        lab.finds_nothing(&["probe", URL]).await;
    }
}

#[tokio::test]
async fn a_probe_outwaits_the_rate_limit_that_others_have_used_up() {
    let (lab, _instance) = start(Proxy::Nginx, "limit_req zone=usual burst=20 nodelay;").await;
    let http = lab.outside_http();
    for check in [&["doctor"][..], &["probe", URL]] {
        let burst = (0..40).map(|_| http.get(URL).send());
        futures::future::try_join_all(burst).await.unwrap();
        lab.finds_nothing(check).await;
    }
}

/// Caddy is on Go's transport, as cloudflared and Tailscale are: it reuses connections, and never
/// retries a POST. `SOAK=20` makes it 10,000 calls and 200 runs of `doctor`.
#[tokio::test]
async fn early_answers_to_others_cost_no_valid_call_through_caddy() {
    let (lab, _instance) = start(Proxy::Caddy, "").await;
    let client = lab.outside_client().await;
    let stale = lab.outside_http();
    let refused = std::cell::Cell::new(0);
    let pester = async |path: &str, bytes: usize| {
        loop {
            // In two pieces, so that the body arrives after the gate has answered.
            let pieces = futures::stream::iter([1, bytes - 1]).then(async |size| {
                tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                std::io::Result::Ok(vec![b' '; size])
            });
            let request = (stale.post(format!("https://{NAME}{path}")))
                .bearer_auth("stale")
                .header("content-length", bytes)
                .body(reqwest::Body::wrap_stream(pieces));
            let answer = request.send().await;
            let is_refused = answer.is_ok_and(|answer| answer.status().is_client_error());
            refused.set(refused.get() + usize::from(is_refused));
        }
    };
    let calls = futures::stream::iter(0..soak(500)).for_each_concurrent(4, async |_| {
        let call = json!({"name": "list_changes", "arguments": {}});
        assert!(client.rpc("tools/call", call).await["result"].is_object());
    });
    let doctors = async {
        for _ in 0..soak(10) {
            lab.finds_nothing(&["doctor"]).await;
        }
    };
    let pestering = [
        ("/mcp", 300),
        ("/mcp", 60_000),
        ("/mcp", 1 << 20),
        ("/token", 200_000),
        ("/nowhere", 3_000),
    ];
    tokio::select! {
        _ = futures::future::join_all(pestering.map(|(path, bytes)| pester(path, bytes))) => {}
        _ = async { tokio::join!(calls, doctors) } => {}
    }
    eprintln!("beside {} early answers", refused.get());
    assert!(refused.get() >= pestering.len());
}
