//! The edges, through the real binary. They look at `/proc` and use `ip`, so they need Linux.

#![cfg(target_os = "linux")]

mod acme;
mod adding;
mod choosing;
mod cloudflare;
mod doctor;
mod funnel;
mod funnel_faults;
mod keychain;
mod lifecycle;
mod openai;
mod own_proxy;
mod pebble;
mod secret_files;
pub mod standins;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use self::standins::{Call, Standins, Steering};
use crate::support::{Mcp, Process, World, eventually, http_builder};

const HOST: &str = "mcp.example.com";
const ORIGIN: &str = "https://mcp.example.com";

/// A machine with one stand-in installed.
fn machine_with<P: Steering>() -> (World, Standins) {
    let world = World::new();
    let standins = Standins::new(&world);
    standins.install::<P>();
    (world, standins)
}

async fn start_tunnel(world: &World, standins: &Standins) -> Process {
    let credentials = standins.credentials_file();
    world
        .start(&[
            "--tunnel",
            credentials.to_str().unwrap(),
            "--origin",
            ORIGIN,
        ])
        .await
}

/// Waits until the edge is up, and returns the status's `edge`.
async fn up(world: &World) -> Value {
    edge_when(world, "the edge to be up", |edge| edge["phase"] == "up").await
}

async fn edge_when(world: &World, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
    world
        .status_when(what, |status| fits(&status["edge"]))
        .await["edge"]
        .take()
}

/// Waits for this finding in this phase, and returns its message and remedy. An error must be the
/// first finding.
async fn finding(world: &World, code: &str, phase: &str) -> String {
    let find = |status: &Value| {
        let mut findings = status["findings"].as_array()?.iter().enumerate();
        let (place, finding) = findings.find(|(_, finding)| finding["code"] == code)?;
        let fits =
            status["edge"]["phase"] == phase && (place == 0 || finding["severity"] != "error");
        fits.then(|| format!("{} {}", finding["message"], finding["remedy"]))
    };
    let status = world
        .status_when(code, |status| find(status).is_some())
        .await;
    assert_eq!(status["state"] == "blocked", phase == "blocked");
    find(&status).unwrap()
}

/// Waits for the run with this number, counted from 1.
async fn nth_call<P: Steering>(standins: &Standins, number: usize) -> Call {
    eventually("a run of the stand-in", async || {
        standins.calls::<P>().into_iter().nth(number - 1)
    })
    .await
}

async fn gone(standins: &Standins, call: &Call) {
    eventually("the child to end", async || {
        (!standins.is_alive(call)).then_some(())
    })
    .await;
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A builder of clients that find [`HOST`] on loopback, and trust this root alone.
fn visitor(root_pem: &[u8]) -> reqwest::ClientBuilder {
    http_builder()
        .resolve(HOST, ([127, 0, 0, 1], 443).into())
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(root_pem).unwrap())
}

/// A client with a new token, that goes to `origin`.
async fn client_at(world: &World, origin: &str, http: reqwest::Client) -> Mcp {
    let name = format!("visitor-{}", fastrand::u32(..));
    Mcp {
        http,
        url: format!("{origin}/mcp"),
        ..world.client(&name, "observe").await
    }
}

async fn assert_calls_work(client: &Mcp) {
    assert!(!client.ok("overview", json!({})).await.is_empty());
}

/// The private port that Funnel was given.
fn funnel_port(world: &World) -> String {
    std::fs::read_to_string(world.state_dir().join("edge/funnel-port.json")).unwrap()
}

/// The origin that the gate names to clients.
async fn issuer(world: &World) -> Value {
    let url = format!("{}/.well-known/oauth-authorization-server", world.gate());
    let metadata = crate::support::http().get(url).send().await.unwrap();
    metadata.json::<Value>().await.unwrap()["issuer"].take()
}
