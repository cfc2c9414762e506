//! Set-ups that work give no finding, however often they are probed.

use std::time::Duration;

use futures::StreamExt;

use super::{lab::*, resolver::Resolver};
use crate::support::{assert_has, soak};

/// `doctor` makes every request of `probe`, and the echoes too. `SOAK=20` makes it 200 runs.
async fn doctor_many_times(lab: &Lab, at_once: usize) {
    let runs = futures::stream::iter(0..soak(10)).map(|_| lab.finds_nothing(&["doctor"]));
    let reports: Vec<_> = runs.buffer_unordered(at_once).collect().await;
    assert!(
        reports
            .iter()
            .all(|report| report["state"] == "ready" && report["stages"][5]["mark"] == "passed")
    );
    assert_eq!(
        reports.last().unwrap()["clients"],
        serde_json::json!([]),
        "probes are no clients"
    );
}

#[tokio::test]
async fn a_bare_proxy_gives_no_finding_in_many_runs() {
    let (lab, _instance) = Lab::own_edge("").await;
    doctor_many_times(&lab, 2).await;
}

#[tokio::test]
async fn two_slow_addresses_give_no_finding_in_many_runs() {
    let mut lab = Lab::new(NAME).await;
    lab.http2 = true;
    lab.proxy("").await;
    lab.relay(SECOND_ADDRESS, 443).await;
    // This machine has no route to the third.
    lab.publish(&[ADDRESS, SECOND_ADDRESS, IPV6_ADDRESS]).await;
    lab.fate(|| Fate::Delay(Duration::from_millis(80)));
    let _instance = lab.start(&["--origin", NAME]).await;
    doctor_many_times(&lab, 8).await;
}

#[tokio::test]
async fn ipv6_is_walked_where_the_machine_has_it() {
    let (lab, _instance) = Lab::own_edge("").await;
    lab.add_ipv6();
    lab.relay(IPV6_ADDRESS, 443).await;
    lab.publish(&[ADDRESS, IPV6_ADDRESS]).await;
    assert_eq!(
        lab.finds_nothing(&["probe", URL]).await["stages"][2]["detail"],
        "port 443 open on 2 of 2"
    );
}

#[tokio::test]
async fn https_resolves_where_port_53_is_blocked_or_intercepted() {
    let (mut lab, _instance) = Lab::own_edge("").await;
    let secure = Resolver::https("203.0.113.55", "203.0.113.55", &lab.authority).await;
    secure.set(NAME, &[ADDRESS]).await;
    let _blocked = tokio::net::UdpSocket::bind("203.0.113.60:53")
        .await
        .unwrap();
    lab.publish(&["100.101.102.103"]).await;
    for plain in ["", "203.0.113.60", RESOLVERS[0]] {
        lab.world
            .set("PROBE_RESOLVERS", format!("{plain},https://203.0.113.55"));
        let report = lab.finds_nothing(&["probe", URL]).await;
        assert_eq!(
            report["stages"][1]["detail"],
            "203.0.113.1 from https://203.0.113.55/dns-query"
        );
    }
}

#[tokio::test]
async fn an_https_resolver_may_be_given_by_name() {
    let (mut lab, _instance) = Lab::own_edge("").await;
    let secure = Resolver::https("203.0.113.55", "doh.example.com", &lab.authority).await;
    secure.set(NAME, &[ADDRESS]).await;
    lab.resolvers[0]
        .set("doh.example.com", &["203.0.113.55"])
        .await;
    lab.publish(&["10.0.0.1"]).await;
    lab.world.set(
        "PROBE_RESOLVERS",
        format!("{},https://doh.example.com", RESOLVERS[0]),
    );
    lab.finds_nothing(&["probe", URL]).await;
}

#[tokio::test]
async fn a_dead_resolver_and_proxy_settings_change_nothing() {
    let (mut lab, _instance) = Lab::own_edge("").await;
    lab.world
        .set("PROBE_RESOLVERS", format!("203.0.113.60,{}", RESOLVERS[0]));
    lab.world
        .set("HTTPS_PROXY", "http://127.0.0.1:1")
        .set("ALL_PROXY", "http://127.0.0.1:1");
    lab.finds_nothing(&["probe", URL]).await;
}

#[tokio::test]
async fn sign_in_may_be_on_another_host() {
    let mut lab = Lab::new(NAME).await;
    lab.relay(SECOND_ADDRESS, 443).await;
    for resolver in &lab.resolvers {
        resolver.set("auth.example.com", &[SECOND_ADDRESS]).await;
    }
    lab.certificate = lab.authority.certify("*.example.com");
    let issuer = "https://auth.example.com/tenant";
    let resource = serde_json::json!({"resource": URL, "authorization_servers": [issuer]});
    let server = serde_json::json!({
        "issuer": issuer, "authorization_endpoint": format!("{issuer}/a"), "token_endpoint": format!("{issuer}/t"),
        "code_challenge_methods_supported": ["S256"], "client_id_metadata_document_supported": true,
    });
    lab.proxy(&format!(
        "location = /mcp {{ add_header WWW-Authenticate Bearer always; return 401; }} \
         location = /.well-known/oauth-protected-resource {{ return 200 '{resource}'; }} \
         location = /tenant/.well-known/openid-configuration {{ return 200 '{server}'; }} \
         location /.well-known {{ return 404; }}"
    ))
    .await;
    lab.finds_nothing(&["probe", URL]).await;
}

#[tokio::test]
async fn a_probe_registers_nothing_and_leaves_strangers_nothing() {
    let mut lab = Lab::new(NAME).await;
    let log = lab.world.dir.join("access.log");
    lab.proxy(&format!("access_log {} nosy;", log.display()))
        .await;
    let _instance = lab.start(&["--origin", NAME]).await;
    lab.state_becomes("ready").await;
    lab.finds_nothing(&["probe", URL]).await;
    let attempts = &lab.finds_nothing(&["doctor"]).await["clients"];
    assert_eq!(attempts, &serde_json::json!([]));

    let log = std::fs::read_to_string(log).unwrap();
    for path in ["/register|-|", "/authorize|", "/token|-|", "/revoke|"] {
        assert_has(&log, path);
    }
    for table in ["clients", "grants", "audit WHERE kind = 'sign_in'"] {
        let count = format!("SELECT count(*) FROM {table}");
        let rows = lab.world.store().query_row(&count, [], |row| row.get(0));
        assert_eq!(rows, Ok(0), "{table}");
    }
    assert_has(&log, "Claude-User");
    let ticket = log
        .lines()
        .filter_map(|line| line.rsplit('|').next())
        .find(|ticket| *ticket != "-");
    let replay = crate::support::http().post(format!("{}/mcp", lab.world.gate()));
    assert_eq!(
        replay
            .header("edgeward-echo", ticket.unwrap())
            .send()
            .await
            .unwrap()
            .status(),
        401
    );
}

#[tokio::test]
async fn a_named_token_verifies_over_http2_too() {
    let (lab, _instance) = Lab::own_edge("").await;
    let gate = ([127, 0, 0, 1], lab.world.gate_port).into();
    let http = crate::support::http_builder().tls_certs_only([]);
    let mut client = lab.world.client("script", "operate").await;
    client.http = http
        .http2_prior_knowledge()
        .resolve(NAME, gate)
        .build()
        .unwrap();
    client.url = format!("http://{NAME}/mcp");
    client.ok("overview", serde_json::json!({})).await;
    lab.state_becomes("verified").await;
}
