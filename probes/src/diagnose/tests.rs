//! Judgements that need no network. The fault lab in `tests/it/probing` covers each code for real.

use std::net::IpAddr;

use edgeward_common::finding::Severity;
use http::{HeaderName, HeaderValue, StatusCode};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{observation::*, settings::Resolver, target::Target};

const ORIGIN: &str = "https://mcp.example.com";
const ADDRESS: [u8; 4] = [203, 0, 113, 1];

fn reply(status: u16, headers: &[(&'static str, &str)], body: &str) -> Outcome {
    let header = |&(name, value): &(&'static str, &str)| {
        Some((
            HeaderName::from_static(name),
            HeaderValue::from_bytes(value.as_bytes()).ok()?,
        ))
    };
    let headers = headers.iter().filter_map(header).collect();
    Ok(Reply {
        status: StatusCode::from_u16(status).unwrap(),
        headers,
        body: body.to_owned(),
    })
}

fn exchange(path: &str, outcome: Outcome) -> Exchange {
    Exchange {
        url: format!("{ORIGIN}{path}").parse().unwrap(),
        outcome,
        hiccup: None,
    }
}

fn lookup(resolver: Resolver, addresses: &[IpAddr]) -> Lookup {
    let answer = if addresses.is_empty() {
        Answer::NoRecord
    } else {
        Answer::Addresses(addresses.to_vec())
    };
    Lookup {
        resolver,
        family: Family::V4,
        answer,
    }
}

fn plain(last: u8) -> Resolver {
    Resolver::Plain(([192, 0, 2, last], 53).into())
}

fn with_documents(resource: &Value, server: &Value) -> Observation {
    let document = |path, value: &Value| vec![exchange(path, reply(200, &[], &value.to_string()))];
    let mut seen = failing(reply(401, &[("www-authenticate", "Bearer")], ""));
    seen.walks[0].discovery.resource =
        document("/.well-known/oauth-protected-resource/mcp", resource);
    seen.walks[0].discovery.server = document("/.well-known/oauth-authorization-server", server);
    seen
}

fn documents() -> (Value, Value) {
    let resource = json!({"resource": format!("{ORIGIN}/mcp"), "authorization_servers": [ORIGIN]});
    let server = json!({
        "issuer": ORIGIN,
        "authorization_endpoint": format!("{ORIGIN}/authorize"),
        "token_endpoint": format!("{ORIGIN}/token"),
        "registration_endpoint": format!("{ORIGIN}/register"),
        "code_challenge_methods_supported": ["S256"],
    });
    (resource, server)
}

pub fn healthy() -> Observation {
    let (resource, server) = documents();
    with_documents(&resource, &server)
}

/// One address, whose first request has this outcome.
pub fn failing(outcome: Outcome) -> Observation {
    Observation {
        target: Target::parse(ORIGIN).unwrap(),
        at: Timestamp::UNIX_EPOCH,
        own_gate: false,
        ca_file: None,
        dns: Resolution {
            lookups: vec![lookup(plain(1), &[ADDRESS.into()])],
            ..Resolution::default()
        },
        walks: vec![Walk {
            address: ADDRESS.into(),
            times: Times::default(),
            certificate: None,
            challenge: exchange("/mcp", outcome),
            agents: Vec::new(),
            discovery: Discovery::default(),
            echoes: Vec::new(),
            errands: Vec::new(),
        }],
    }
}

fn codes(seen: &Observation) -> Vec<&'static str> {
    diagnose(seen)
        .findings
        .iter()
        .map(|finding| finding.code.as_str())
        .collect()
}

#[test]
fn replies_are_told_apart() {
    let html = ("content-type", "text/html");
    let json = ("content-type", "application/json");
    for (outcome, code) in [
        (
            reply(503, &[html], "<title>Just a moment...</title>"),
            "edge_challenge",
        ),
        (reply(524, &[], ""), "edge_origin_down"),
        (
            reply(503, &[("server", "nginx")], "no available server"),
            "edge_origin_down",
        ),
        (
            reply(302, &[("location", "/oauth2/start?rd=x")], ""),
            "edge_login_wall",
        ),
        (
            reply(200, &[html], "<input type=\"password\">"),
            "edge_login_wall",
        ),
        (
            reply(307, &[("location", "/lessons/mcp/")], ""),
            "http_redirect",
        ),
        (
            reply(403, &[json], "{\"error\":\"Invalid Host header\"}"),
            "http_host_refused",
        ),
        (
            reply(200, &[html], "<input name=p type='password'>"),
            "edge_login_wall",
        ),
        (
            reply(404, &[html], "<input type=\"password\">"),
            "http_unexpected",
        ),
        (
            reply(200, &[html], "<style>input[type=\"password\"]{}</style>"),
            "http_unexpected",
        ),
        (reply(403, &[json], "{}"), "oauth_no_challenge"),
        (reply(403, &[html], "denied"), "http_unexpected"),
        (reply(200, &[html], "<h1>Welcome</h1>"), "http_unexpected"),
        (
            reply(400, &[json], "{\"jsonrpc\":\"2.0\",\"error\":{}}"),
            "mcp_unprotected",
        ),
        (
            reply(
                401,
                &[(
                    "www-authenticate",
                    "Bearer resource_metadata=http://a/b, scope=x",
                )],
                "",
            ),
            "oauth_origin_mismatch",
        ),
    ] {
        assert_eq!(codes(&failing(outcome.clone())), [code], "{outcome:?}");
    }
}

#[test]
fn metadata_is_compared_as_clients_compare_it() {
    for (field, value, expected) in [
        ("resource", "https://MCP.example.com:443/mcp/", None),
        ("issuer", "https://mcp.example.com/", None),
        ("token_endpoint", "https://tokens.example.net/token", None),
        ("resource", ORIGIN, Some(Severity::Warning)),
        (
            "resource",
            "https://mcp.example.com/m",
            Some(Severity::Error),
        ),
        (
            "resource",
            "https://mcp.example.com.evil.example/mcp",
            Some(Severity::Error),
        ),
        ("issuer", "https://old.example.com", Some(Severity::Error)),
        (
            "token_endpoint",
            "https://mcp.example.com:9999/token",
            Some(Severity::Error),
        ),
        (
            "authorization_endpoint",
            "https://localhost/authorize",
            Some(Severity::Error),
        ),
    ] {
        let (mut resource, mut server) = documents();
        (if field == "resource" {
            &mut resource
        } else {
            &mut server
        })[field] = value.into();
        let findings = diagnose(&with_documents(&resource, &server)).findings;
        let found: Vec<_> = findings
            .iter()
            .map(|finding| (finding.code, finding.severity))
            .collect();
        assert_eq!(
            found,
            Vec::from_iter(expected.map(|severity| (Code::OauthOriginMismatch, severity))),
            "{value}"
        );
    }
}

#[test]
fn a_request_lost_on_a_flaky_edge_is_no_bot_rule_and_no_missing_document() {
    let agent = Agent {
        client: "Claude",
        user_agent: "Claude-User",
    };
    for lost in [
        Err(Failure::TlsDropped("eof".into())),
        Err(Failure::Http(NO_ANSWER.into())),
        reply(502, &[], ""),
    ] {
        let mut seen = healthy();
        seen.walks[0].agents = vec![(agent, exchange("/mcp", lost.clone()))];
        seen.walks[0].discovery.server[0].outcome = lost;
        assert_eq!(codes(&seen), ["edge_flaky"]);
    }
}

#[test]
fn a_refusal_by_a_rule_is_no_missing_document_and_no_other_server() {
    let mut seen = healthy();
    seen.walks[0].discovery.server[0].outcome = reply(429, &[], "");
    assert_eq!(codes(&seen), ["http_unexpected"]);
    for status in [403, 429] {
        let mut seen = healthy();
        seen.own_gate = true;
        seen.walks[0].echoes = vec![EchoExchange {
            exchange: exchange("/mcp", reply(status, &[], "")),
            heard: None,
        }];
        assert_eq!(codes(&seen), ["http_unexpected"]);
    }
}

#[test]
fn different_public_answers_are_no_disagreement() {
    let mut seen = healthy();
    seen.dns
        .lookups
        .push(lookup(plain(2), &[[203, 0, 113, 2].into()]));
    assert_eq!(codes(&seen), [""; 0]);
}

#[test]
fn one_private_address_among_public_ones_is_refused() {
    let mut seen = healthy();
    seen.dns.lookups = vec![lookup(plain(1), &[ADDRESS.into(), [10, 0, 0, 1].into()])];
    assert_eq!(codes(&seen), ["dns_private_address"]);
}

#[test]
fn short_lived_certificates_are_not_always_expiring() {
    for (age_hours, left_hours, expected) in
        [(72, 72, 0), (130, 14, 1), (1_700, 460, 0), (1_900, 260, 1)]
    {
        let mut seen = healthy();
        seen.walks[0].certificate = Some(Certificate {
            issuer: String::new(),
            names: Vec::new(),
            not_before: seen.at - jiff::SignedDuration::from_hours(age_hours),
            not_after: seen.at + jiff::SignedDuration::from_hours(left_hours),
        });
        assert_eq!(
            codes(&seen).len(),
            expected,
            "{age_hours} h old, {left_hours} h left"
        );
    }
}

#[test]
fn stages_after_the_broken_one_are_unchecked() {
    let diagnosis = diagnose(&failing(Err(Failure::TlsDropped("eof".into()))));
    let marks: Vec<_> = diagnosis.stages.iter().map(|stage| stage.mark).collect();
    assert_eq!(
        marks,
        [
            Mark::Passed,
            Mark::Passed,
            Mark::Passed,
            Mark::Failed,
            Mark::Unchecked,
            Mark::Unchecked
        ]
    );
    assert_eq!(diagnosis.by_hand[0], "dig @192.0.2.1 mcp.example.com A");
    assert!(diagnosis.by_hand[1].starts_with("curl -i --resolve mcp.example.com:443:203.0.113.1 "));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn remote_text_never_comes_out_raw_or_long(
        status in prop::sample::select(vec![200, 302, 400, 401, 403, 404, 421, 502]),
        text in "(https://x/|Bearer resource_metadata=|host header)?[a\u{1b}\u{7}\u{9b}\u{202e}\n\t\"'é ]{0,600}",
        field in prop::sample::select(vec!["resource", "issuer", "token_endpoint"]),
    ) {
        let headers = ["location", "server", "www-authenticate"].map(|name| (name, text.as_str()));
        let (mut resource, mut server) = documents();
        (if field == "resource" { &mut resource } else { &mut server })[field] = text.as_str().into();
        for seen in [
            failing(reply(status, &headers, &text)),
            failing(Err(Failure::Http(text.clone()))),
            with_documents(&resource, &server),
        ] {
            let diagnosis = diagnose(&seen);
            let findings = diagnosis.findings.iter().flat_map(|finding| [&finding.message, &finding.remedy]);
            for shown in findings.chain(&diagnosis.by_hand).chain(diagnosis.stages.iter().map(|stage| &stage.detail)) {
                prop_assert!(!shown.contains(|c: char| c.is_control() || c == '\u{202e}'), "{shown:?}");
                prop_assert!(shown.len() < 1_400, "{shown}");
            }
        }
    }
}
