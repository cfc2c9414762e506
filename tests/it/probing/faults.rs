//! Each fault on a client's path, made for real, and named first by `probe` and by `doctor`.

use serde_json::json;

use super::lab::*;
use crate::support::{Authority, World, assert_has, assert_lacks};

/// A test named for its code, in which these nginx directives cause it. The message says `words`.
macro_rules! caused_by_nginx {
    ($($test:ident: $code:literal, $directives:expr, $words:literal;)*) => {$(
        #[tokio::test]
        async fn $test() {
            let (lab, _instance) = Lab::own_edge($directives).await;
            assert_has(&lab.both_find($code).await, $words);
        }
    )*};
}

const SERVER_METADATA: &str = "location /.well-known/oauth-authorization-server";

/// Has nginx edit the gate's documents on their way out.
fn rewriting(location: &str, from: &[&str], to: &str) -> String {
    let filters = String::from_iter(
        from.iter()
            .map(|from| format!("sub_filter '{from}' '{to}'; ")),
    );
    format!(
        "{location} {{ proxy_pass UPSTREAM; sub_filter_types *; sub_filter_once off; {filters}}}"
    )
}

caused_by_nginx! {
    no_connector: "edge_no_connector", "return 530 'error code: 1033';", "no tunnel is connected";
    proxy_to_a_dead_port: "edge_origin_down", "location /mcp { proxy_pass http://127.0.0.1:1; }", "502";
    proxy_that_hangs_up: "edge_origin_down", "return 444;", "no HTTP reply";
    challenge: "edge_challenge", "add_header cf-mitigated challenge always; return 403;", "/mcp";
    challenge_on_discovery_only: "edge_challenge",
        "location /.well-known { add_header cf-mitigated challenge always; return 403; }", "/.well-known/";
    bot_rule: "edge_blocks_ai_clients", "if ($http_user_agent ~ Claude-User) { return 403; }", "Claude-User";
    bot_rule_that_hangs_up: "edge_blocks_ai_clients", "if ($http_user_agent ~* 'openai|gpt') { return 444; }", "ChatGPT";
    cloudflare_access: "edge_login_wall",
        "return 302 https://team.cloudflareaccess.com/cdn-cgi/access/login/x?kid=1;", "cloudflareaccess.com";
    basic_auth: "edge_login_wall", "auth_basic home; auth_basic_user_file /dev/null;", "login of its own";
    slash_redirect_to_an_inner_port: "http_redirect", "location /mcp/ { proxy_pass UPSTREAM; }", "/mcp/";
    host_check: "http_host_refused", "return 421 'Invalid Host header';", "Invalid Host header";
    firewall_rule: "http_unexpected", "deny all;", "403";
    rate_limit: "http_unexpected", "limit_req zone=slow;", "rate limit";
    rate_limit_that_says_429: "http_unexpected", "limit_req zone=slow; limit_req_status 429;", "rate limit";
    challenge_header_hidden: "oauth_no_challenge", "proxy_hide_header WWW-Authenticate;", "no WWW-Authenticate";
    well_known_not_forwarded: "oauth_metadata_missing", "location /.well-known { return 404; }", "protected resource";
    server_metadata_is_a_web_page: "oauth_metadata_missing",
        "location ~ authorization-server|openid { return 200 '<html>'; }", "no JSON object";
    inner_origin_in_metadata: "oauth_origin_mismatch",
        &rewriting("location /.well-known", &["https://mcp.example.com"], "http://127.0.0.1:9999"), "http://127.0.0.1:9999";
    inner_port_in_an_endpoint: "oauth_origin_mismatch", &rewriting(SERVER_METADATA, &["/token"], ":9999/token"), "token_endpoint";
    no_pkce: "oauth_no_pkce", &rewriting(SERVER_METADATA, &["S256"], "plain"), "S256";
    no_registration: "oauth_no_registration",
        &rewriting(SERVER_METADATA, &["registration_endpoint", "client_id_metadata"], "other"), "register";
}

#[tokio::test]
async fn another_port() {
    let mut lab = Lab::new(NAME).await;
    lab.relay(ADDRESS, 8443).await;
    lab.proxy("").await;
    let _instance = lab.start(&["--origin", "mcp.example.com:8443"]).await;
    lab.probe_finds("mcp.example.com:8443", "port_not_443")
        .await;
    assert_eq!(lab.doctor_finds("port_not_443").await["state"], "ready");
    lab.probe_finds("http://mcp.example.com/mcp", "url_not_https")
        .await;
}

#[tokio::test]
async fn no_resolver_answers() {
    let mut lab = Lab::new(NAME).await;
    let _silent = tokio::net::UdpSocket::bind("203.0.113.60:53")
        .await
        .unwrap();
    lab.world.set(
        "PROBE_RESOLVERS",
        "203.0.113.60,203.0.113.61,https://203.0.113.62",
    );
    let _instance = lab.start(&["--origin", NAME]).await;
    assert_has(
        &lab.both_find("probe_offline").await,
        "203.0.113.60, 203.0.113.61, https://203.0.113.62/dns-query",
    );
}

#[tokio::test]
async fn faults_of_the_name() {
    let (lab, _instance) = Lab::own_edge("").await;
    for (addresses, code) in [
        (&[][..], "dns_no_record"),
        (&[IPV6_ADDRESS], "dns_no_ipv4"),
        (&["100.101.102.103"], "dns_private_address"),
        (&[ADDRESS, "fd7a:115c:a1e0::1"], "dns_private_address"),
        (&[SECOND_ADDRESS], "tcp_unreachable"),
        (&["198.51.100.1"], "tcp_unreachable"),
        (&[ADDRESS, SECOND_ADDRESS], "edge_flaky"),
    ] {
        lab.publish(addresses).await;
        lab.both_find(code).await;
    }
    lab.publish(&[ADDRESS]).await;
    lab.resolvers[1].set(NAME, &[]).await;
    assert_has(
        &lab.both_find("dns_resolvers_disagree").await,
        "but 203.0.113.54 has no address",
    );
}

#[tokio::test]
async fn ipv6_that_leads_to_a_closed_port() {
    let (lab, _instance) = Lab::own_edge("").await;
    lab.add_ipv6();
    lab.publish(&[ADDRESS, IPV6_ADDRESS]).await;
    lab.both_find("ipv6_broken").await;
}

#[tokio::test]
async fn tls_that_is_dropped() {
    let (lab, _instance) = Lab::own_edge("").await;
    lab.fate(|| Fate::Drop);
    lab.both_find("tls_dropped").await;
}

#[tokio::test]
async fn a_failure_that_only_doctor_saw_is_probed_again_without_waiting_for_the_interval() {
    let (lab, _instance) = Lab::own_edge("").await;
    lab.state_becomes("ready").await;
    lab.fate(|| Fate::Drop);
    lab.doctor_finds("tls_dropped").await;
    let (dialled, mut dials) = tokio::sync::mpsc::unbounded_channel();
    lab.fate(move || {
        dialled.send(()).ok();
        Fate::Pass
    });
    // Half of the interval, and fifteen times what it should take.
    let next_probe = tokio::time::timeout(std::time::Duration::from_secs(30), dials.recv()).await;
    assert_eq!(next_probe, Ok(Some(())));
    lab.state_becomes("ready").await;
}

#[tokio::test]
async fn tls_that_hangs() {
    let (lab, _instance) = Lab::own_edge("").await;
    lab.fate(|| Fate::Hang);
    let (probe, _) = tokio::join!(
        lab.probe_finds(URL, "tls_dropped"),
        lab.doctor_finds("tls_dropped")
    );
    assert_has(&probe.to_string(), "no answer in time");
}

#[tokio::test]
async fn a_connection_that_is_dropped_now_and_then() {
    let mut lab = Lab::new(NAME).await;
    lab.proxy("").await;
    // With no resolver it makes no probes, whose connections would be counted too.
    let mut start = lab.world.command(&["--origin", NAME]);
    start.env("PROBE_RESOLVERS", "127.0.0.1:1");
    let _instance = lab.world.start_with(&mut start).await;
    (lab.world)
        .status_when("the edge to be up", |status| {
            status["edge"]["phase"] == "up"
        })
        .await;
    for position in [0, 2] {
        let mut count = 0..;
        lab.fate(move || {
            if count.next() == Some(position) {
                Fate::Drop
            } else {
                Fate::Pass
            }
        });
        assert_eq!(
            lab.probe_finds(URL, "edge_flaky").await["flaky_cause"],
            "tls_dropped"
        );
    }
}

#[tokio::test]
async fn an_edge_that_drops_half_is_never_blamed_on_anything_else() {
    let (lab, _instance) = Lab::own_edge("keepalive_timeout 0;").await;
    let mut dice = fastrand::Rng::with_seed(4);
    lab.fate(move || if dice.bool() { Fate::Drop } else { Fate::Pass });
    for command in [&["probe", URL][..], &["doctor"]].repeat(5) {
        let report = lab.world.json(command).await;
        assert!(
            matches!(codes(&report)[..], [] | ["edge_flaky"] | ["tls_dropped"]),
            "{report:#}"
        );
    }
}

#[tokio::test]
async fn faults_of_the_certificate() {
    let (mut lab, _instance) = Lab::own_edge("").await;
    for (from, to, code) in [
        (-90, -1, "tls_expired"),
        (1, 90, "tls_expired"),
        (-85, 5, "tls_expiring"),
    ] {
        lab.certify_days(from, to).await;
        lab.both_find(code).await;
    }
    lab.certificate = lab.authority.certify("other.example.com");
    lab.proxy("").await;
    assert_has(&lab.both_find("tls_wrong_name").await, "other.example.com");
    lab.certificate = Authority::new(&lab.world.shared).certify(NAME);
    lab.proxy("").await;
    lab.both_find("tls_untrusted").await;
}

#[tokio::test]
async fn another_edgeward_under_the_same_name() {
    let mut lab = Lab::new(NAME).await;
    let other = World::new();
    let _twin = other.start(&["--origin", NAME]).await;
    lab.upstream = other.gate();
    lab.proxy("").await;
    let _instance = lab.start(&["--origin", NAME]).await;
    lab.finds_nothing(&["probe", URL]).await;
    assert_eq!(
        lab.doctor_finds("wrong_server").await["state"],
        "needs_attention"
    );
}

#[tokio::test]
async fn a_web_site_in_place_of_the_gate() {
    let (lab, _instance) = Lab::own_edge("default_type text/html; return 200 'Welcome';").await;
    lab.probe_finds(URL, "http_unexpected").await;
    lab.doctor_finds("wrong_server").await;
}

#[tokio::test]
async fn a_wrong_path_on_our_own_gate() {
    let (lab, _instance) = Lab::own_edge("").await;
    let report = lab
        .probe_finds("mcp.example.com/sse", "http_unexpected")
        .await;
    assert_has(&report.to_string(), "Check the URL's path");
    lab.finds_nothing(&["probe", "mcp.example.com/"]).await;
}

#[tokio::test]
async fn a_proxy_that_strips_authorization() {
    let (lab, _instance) = Lab::own_edge("proxy_set_header Authorization '';").await;
    assert_eq!(
        lab.doctor_finds("edge_strips_authorization").await["state"],
        "needs_attention"
    );
}

#[tokio::test]
async fn a_proxy_that_buffers() {
    let (lab, _instance) =
        Lab::own_edge("proxy_ignore_headers X-Accel-Buffering; proxy_buffering on;").await;
    assert_eq!(
        lab.doctor_finds("edge_buffers_streams").await["state"],
        "ready"
    );
}

#[tokio::test]
async fn an_open_server_is_left_with_no_session() {
    let mut lab = Lab::new(NAME).await;
    let log = lab.world.dir.join("access.log");
    let result = json!({"jsonrpc": "2.0", "id": 1, "result": {}});
    let server = format!(
        "default_type application/json; add_header Mcp-Session-Id s1; return 200 '{result}';"
    );
    lab.proxy(&format!("access_log {}; {server}", log.display()))
        .await;
    lab.probe_finds(URL, "mcp_unprotected").await;
    crate::support::eventually("each session to be ended", async || {
        let log = std::fs::read_to_string(&log).unwrap();
        (log.matches("\"POST /mcp").count() == 6 && log.matches("\"DELETE /mcp").count() == 6)
            .then_some(())
    })
    .await;
}

#[tokio::test]
async fn metadata_cannot_steer_the_probe_into_a_private_network() {
    let from = "[\"https://mcp.example.com\"]";
    let (lab, _instance) = Lab::own_edge(&rewriting(
        "location /.well-known",
        &[from],
        "[\"https://inner.example.com\"]",
    ))
    .await;
    let inner = std::net::TcpListener::bind("127.0.0.1:443").unwrap();
    for resolver in &lab.resolvers {
        resolver.set("inner.example.com", &["127.0.0.1"]).await;
    }
    lab.both_find("oauth_origin_mismatch").await;
    lab.probe_finds("https://inner.example.com/mcp", "dns_private_address")
        .await;
    lab.probe_finds("https://127.0.0.1/mcp", "dns_private_address")
        .await;
    inner.set_nonblocking(true).unwrap();
    assert!(
        inner.accept().is_err(),
        "the probe dialled a private address"
    );
}

#[tokio::test]
async fn endless_and_hostile_replies_are_cut_and_escaped() {
    use axum::{Router, body::Body, http::StatusCode, routing::any};
    let mut lab = Lab::new(NAME).await;
    let endless = async || {
        let piece = "Invalid Host header \u{1b}[2J\u{1b}]0;title\u{7}\u{202e}\n".repeat(100);
        (
            StatusCode::FORBIDDEN,
            Body::from_stream(futures::stream::repeat(Ok::<_, String>(piece))),
        )
    };
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", lab.world.gate_port))
        .await
        .unwrap();
    tokio::spawn(axum::serve(listener, Router::new().fallback(any(endless))).into_future());
    lab.proxy("").await;
    let report = lab.probe_finds(URL, "http_host_refused").await;
    let message = report["findings"][0]["message"].as_str().unwrap();
    assert!(message.len() < 400, "{message}");
    ["\u{1b}", "\u{7}", "\u{202e}", "\n"]
        .iter()
        .for_each(|raw| assert_lacks(message, raw));
}

#[tokio::test]
async fn a_retry_over_the_same_connection_keeps_what_its_handshake_showed() {
    let (lab, _instance) = Lab::own_edge("location /mcp { proxy_pass http://127.0.0.1:1; }").await;
    let report = lab.doctor_finds("edge_origin_down").await;
    assert_has(&report["stages"][3].to_string(), "valid until");
}
