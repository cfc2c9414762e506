//! Our own TLS on port 443, with certificates from Pebble.

use std::{
    collections::BTreeSet, os::unix::fs::PermissionsExt, path::PathBuf, sync::Arc, time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{
    pebble::{Pebble, set_default_address},
    *,
};
use crate::{
    probing::resolver::Resolver,
    support::{Authority, Nginx, Output, PATIENCE, assert_has, program},
};

const FLAGS: [&str; 5] = ["--acme", "--origin", HOST, "--root", "shared"];
const NINETY_DAYS: u64 = 90 * 24 * 3600;

async fn machine(lifetime_secs: u64) -> (World, Pebble) {
    let mut world = World::new();
    let pebble = Pebble::start(&mut world, lifetime_secs, 443).await;
    (world, pebble)
}

fn files(world: &World) -> Vec<PathBuf> {
    let folder = std::fs::read_dir(world.state_dir().join("edge/acme"))
        .unwrap()
        .next();
    std::fs::read_dir(folder.unwrap().unwrap().path())
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect()
}

#[tokio::test]
async fn a_real_client_calls_a_tool_over_our_tls_and_a_restart_orders_nothing() {
    let (mut world, pebble) = machine(NINETY_DAYS).await;
    world.write("hello.txt", "hello over TLS");
    let mut instance = world
        .set("ACME_EMAIL", "owner@example.com")
        .start(&FLAGS)
        .await;
    up(&world).await;

    let resolver = "const dns = require('dns'), { lookup } = dns; dns.lookup = (_, ...rest) => lookup('127.0.0.1', ...rest);";
    let mut client = world.script("official.mjs");
    client
        .args([&format!("{ORIGIN}/mcp"), "legacy"])
        .env("PASSPHRASE", world.passphrase().await);
    client.env(
        "NODE_OPTIONS",
        format!(
            "--require={}",
            world.write("resolver.cjs", resolver).display()
        ),
    );
    client.env("NODE_EXTRA_CA_CERTS", world.write("root.pem", &pebble.root));
    assert_has(&Output::of(&mut client).await.ok(), "hello over TLS");

    assert_eq!(files(&world).len(), 3);
    for file in files(&world) {
        assert_eq!(
            file.metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{file:?}"
        );
    }
    instance.kill().await;
    let _instance = world.start(&FLAGS).await;
    up(&world).await;
    for (http, version) in [
        (visitor(&pebble.root), reqwest::Version::HTTP_2),
        (
            visitor(&pebble.root).http1_only(),
            reqwest::Version::HTTP_11,
        ),
    ] {
        let client = client_at(&world, ORIGIN, http.build().unwrap()).await;
        assert_eq!(
            client
                .request("ping", json!({}))
                .send()
                .await
                .unwrap()
                .version(),
            version
        );
        let padded = json!({"_meta": {"padding": "x".repeat(3 << 20)}});
        assert!(client.rpc("tools/list", padded).await["result"].is_object());
    }
    assert_eq!(pebble.orders(), 1);
}

#[tokio::test]
async fn a_renewal_under_load_loses_no_request_and_no_connection() {
    // Renewal is due after 24 s, which leaves a busy machine 12 s for it.
    let (world, pebble) = machine(36).await;
    let _instance = world.start(&FLAGS).await;
    up(&world).await;
    let fresh = visitor(&pebble.root)
        .tls_info(true)
        .http1_only()
        .pool_max_idle_per_host(0);
    let fresh = client_at(&world, ORIGIN, fresh.build().unwrap()).await;
    let lasting = Mcp {
        http: visitor(&pebble.root).tls_info(true).build().unwrap(),
        ..fresh.clone()
    };
    let certificate_seen_by = async |client: &Mcp| {
        let reply = client
            .request("tools/call", json!({"name": "overview"}))
            .send()
            .await
            .unwrap();
        let tls = reply.extensions().get::<reqwest::tls::TlsInfo>().unwrap();
        let certificate = tls.peer_certificate().unwrap().to_vec();
        assert_has(&reply.text().await.unwrap(), "\"content\"");
        certificate
    };

    let first = certificate_seen_by(&lasting).await;
    let load = async {
        let mut seen = BTreeSet::from([first.clone()]);
        while seen.len() < 2 {
            let calls = (0..4).map(|_| certificate_seen_by(&fresh));
            let (new, old) = tokio::join!(
                futures::future::join_all(calls),
                certificate_seen_by(&lasting)
            );
            assert!(old == first, "the open connection was dropped");
            seen.extend(new);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, load)
        .await
        .expect("no renewal");
    assert!(certificate_seen_by(&lasting).await == first);
    assert_eq!(up(&world).await["epoch"], 1);
}

/// Has the authority ask for renewal at once, as before a revocation.
async fn advise_renewal(
    world: &mut World,
    pebble: &Pebble,
    mut entries: Value,
    locations: &str,
) -> Nginx {
    let [start, end] = [2, 1].map(|hours| Timestamp::now() - SignedDuration::from_hours(hours));
    let advice = json!({"suggestedWindow": {"start": start, "end": end}});
    let advice = format!(
        "location /ari/ {{ add_header Retry-After 21600; return 200 '{advice}'; }} {locations}"
    );
    entries["renewalInfo"] = "https://127.0.0.1:14001/ari".into();
    pebble.extend(world, entries, &advice).await
}

/// Skips the hour of rest that follows a successful order.
fn forget_schedule(world: &World) {
    let schedule = files(world)
        .into_iter()
        .find(|file| file.to_str().unwrap().ends_with("schedule.json"));
    std::fs::remove_file(schedule.unwrap()).unwrap();
}

#[tokio::test]
async fn the_authoritys_advice_brings_renewal_forward() {
    let (mut world, pebble) = machine(NINETY_DAYS).await;
    let _directory = advise_renewal(&mut world, &pebble, json!({}), "").await;
    for _ in 0..2 {
        let mut instance = world.start(&FLAGS).await;
        instance.printed("got a certificate").await;
        up(&world).await;
        instance.stop().await;
        forget_schedule(&world);
    }
}

#[tokio::test]
async fn a_failed_renewal_keeps_the_certificate_and_honours_retry_after_across_restarts() {
    let (mut world, pebble) = machine(NINETY_DAYS).await;
    let directory = pebble.extend(&mut world, json!({}), "").await;
    let mut instance = world.start(&FLAGS).await;
    up(&world).await;
    instance.stop().await;
    forget_schedule(&world);
    drop(directory);
    eventually("nginx to end", async || {
        TcpStream::connect("127.0.0.1:14001").await.err()
    })
    .await;

    let problem = json!({"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many certificates"});
    let log = world.dir.join("orders.log");
    let refusal = format!(
        "location /order {{ access_log {log:?}; add_header Retry-After 172800 always; return 429 '{problem}'; }}"
    );
    let entries = json!({"newOrder": "https://127.0.0.1:14001/order"});
    let _directory = advise_renewal(&mut world, &pebble, entries, &refusal).await;
    for _ in 0..2 {
        let mut instance = world.start(&FLAGS).await;
        let text = finding(&world, "acme_renewal_failed", "up").await;
        assert_has(&text, "too many certificates");
        let next: Timestamp = text
            .rsplit(' ')
            .next()
            .unwrap()
            .trim_end_matches(['.', '"'])
            .parse()
            .unwrap();
        assert!(
            next > Timestamp::now() + SignedDuration::from_hours(47),
            "{text}"
        );
        assert_calls_work(&client_at(&world, ORIGIN, visitor(&pebble.root).build().unwrap()).await)
            .await;
        instance.stop().await;
    }
    assert_eq!(std::fs::read_to_string(log).unwrap().lines().count(), 1);
}

#[tokio::test]
async fn no_order_is_spent_before_the_name_resolves() {
    let (mut world, pebble) = machine(NINETY_DAYS).await;
    set_default_address("").await;
    let _instance = world
        .set("PROBE_RESOLVERS", "127.0.0.1:8053")
        .start(&FLAGS)
        .await;
    assert_has(
        &finding(&world, "acme_dns_not_ready", "blocked").await,
        "A record",
    );
    assert_eq!(pebble.orders(), 0);
    set_default_address("127.0.0.1").await;
    up(&world).await;
}

#[tokio::test]
async fn the_name_is_also_looked_up_over_https() {
    let (mut world, pebble) = machine(NINETY_DAYS).await;
    let authority = Authority::new(&world.shared);
    let resolver = Resolver::https("127.0.0.53", "127.0.0.53", &authority).await;
    // Nothing answers on port 53, and a space parts the two as well as a comma.
    world
        .set("PROBE_RESOLVERS", "127.0.0.53 https://127.0.0.53")
        .set("PROBE_CA_FILE", &authority.file)
        .set("ACME_LISTEN", "127.0.0.1:443");
    let _instance = world.start(&FLAGS).await;
    finding(&world, "acme_dns_not_ready", "blocked").await;
    assert_eq!(pebble.orders(), 0);
    resolver.set(HOST, &["127.0.0.1"]).await;
    up(&world).await;
}

#[tokio::test]
async fn a_wait_that_was_set_by_a_clock_years_ahead_does_not_last_years() {
    let (world, pebble) = machine(NINETY_DAYS).await;
    let then = Timestamp::now() + SignedDuration::from_hours(5 * 365 * 24);
    let schedule = json!({"planned_at": then, "not_before": then + SignedDuration::from_secs(1)});
    let file = format!("edge/acme/127.0.0.1-14000-dir/{HOST}.schedule.json");
    world.write(world.state_dir().join(file), schedule.to_string());
    let _instance = world.start(&FLAGS).await;
    up(&world).await;
    assert_eq!((pebble.orders(), files(&world).len()), (1, 3));
}

#[tokio::test]
async fn a_failed_validation_is_explained_and_not_repeated_by_a_restart() {
    let mut world = World::new();
    let pebble = Pebble::start(&mut world, NINETY_DAYS, 444).await;
    for _ in 0..2 {
        let mut instance = world.start(&FLAGS).await;
        assert_has(
            &finding(&world, "acme_order_failed", "failing").await,
            "port 443 is open",
        );
        instance.stop().await;
    }
    assert_eq!(pebble.orders(), 1);
}

#[tokio::test]
async fn a_port_that_is_forbidden_or_taken_gets_its_remedy() {
    let (world, _pebble) = machine(NINETY_DAYS).await;
    let product = env!("CARGO_BIN_EXE_edgeward");
    let mut unprivileged = world.program(program("setpriv"));
    unprivileged
        .args([
            "--bounding-set=-net_bind_service",
            "--inh-caps=-all",
            product,
        ])
        .args(FLAGS);
    let mut instance = world.start_with(&mut unprivileged).await;
    let text = finding(&world, "acme_cannot_listen", "blocked").await;
    assert_has(&text, "sudo setcap cap_net_bind_service=+ep /");
    instance.stop().await;

    let squatter = std::net::TcpListener::bind("0.0.0.0:443").unwrap();
    let _instance = world.start(&FLAGS).await;
    assert_has(
        &finding(&world, "acme_cannot_listen", "blocked").await,
        "Stop the program",
    );
    drop(squatter);
    up(&world).await;
}

#[tokio::test]
async fn idle_and_trickling_strangers_are_dropped_and_a_client_is_served_meanwhile() {
    let (world, pebble) = machine(NINETY_DAYS).await;
    let _instance = world.start(&FLAGS).await;
    up(&world).await;
    let mut silent = Vec::new();
    for _ in 0..300 {
        silent.push(TcpStream::connect("127.0.0.1:443").await.unwrap());
    }
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(&pebble.root).unwrap())
        .unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default()
        .unwrap()
        .clone();
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let tls = tokio_rustls::TlsConnector::from(Arc::new(
        config.with_root_certificates(roots).with_no_client_auth(),
    ));
    let socket = TcpStream::connect("127.0.0.1:443").await.unwrap();
    let mut trickling = tls.connect(HOST.try_into().unwrap(), socket).await.unwrap();
    trickling
        .write_all(b"GET / HTTP/1.1\r\nX-Slow: ")
        .await
        .unwrap();

    assert_calls_work(&client_at(&world, ORIGIN, visitor(&pebble.root).build().unwrap()).await)
        .await;
    let all_dropped = async {
        while trickling.write_all(b"x").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        for mut socket in silent {
            assert_eq!(socket.read(&mut [0]).await.unwrap_or_default(), 0);
        }
    };
    tokio::time::timeout(PATIENCE, all_dropped)
        .await
        .expect("a stranger was kept");
}
