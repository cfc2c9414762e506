//! The supervisor at work: the states, the ladder, and when it holds still.

use serde_json::{Value, json};

use super::{
    lab::*,
    tunnels::{CLOUDFLARE, Tunnel},
};
use crate::{
    edges::standins::{Cloudflared, Cure, Tailscale},
    support::{assert_has, eventually},
};

impl Tunnel {
    /// A Funnel that an earlier run of edgeward turned on, with one change.
    async fn own_funnel() -> Self {
        let tunnel = Self::funnel().await;
        tunnel
            .standins
            .steer(|node: &mut Tailscale| node.serve = json!({}));
        tunnel.lab.start(&[]).await.kill().await;
        tunnel
    }

    fn desync(&self, cure: Cure) {
        self.standins
            .steer(|node: &mut Tailscale| node.desync = Some(cure));
    }

    /// The runs of `tailscale` that could change something, as `on` or `off`.
    fn changes(&self) -> Vec<&'static str> {
        let calls = self.standins.calls::<Tailscale>().into_iter();
        let changes = calls.filter(|call| {
            !call
                .args
                .iter()
                .any(|arg| arg == "status" || arg == "version")
        });
        changes
            .map(|call| {
                if call.args.last().unwrap() == "off" {
                    "off"
                } else {
                    "on"
                }
            })
            .collect()
    }

    /// Waits until the history has this many more probes with this result.
    async fn more_probes(&self, result: &str, more: u64) {
        let count = async || -> u64 {
            let health = self.lab.health().await;
            health["history"]["slices"]
                .as_array()
                .unwrap()
                .iter()
                .map(|slice| slice[result].as_u64().unwrap())
                .sum()
        };
        let before = count().await;
        eventually("more probes", async || {
            (count().await >= before + more).then_some(())
        })
        .await;
    }

    /// Waits for the audit to have exactly these repairs.
    async fn audited(&self, expected: &[(&str, &str)]) {
        let rows = || -> Vec<(String, String)> {
            let store = self.lab.world.store();
            let mut query = store
                .prepare("SELECT action, subject FROM audit WHERE kind = 'repair' ORDER BY id")
                .unwrap();
            query
                .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))
                .unwrap()
                .map(Result::unwrap)
                .collect()
        };
        let rows = eventually("the audit", async || {
            Some(rows()).filter(|rows| rows.len() >= expected.len())
        })
        .await;
        assert_eq!(
            rows.iter()
                .map(|(action, subject)| (&**action, &**subject))
                .collect::<Vec<_>>(),
            expected
        );
    }
}

fn has(status: &Value, code: &str) -> bool {
    codes(status).contains(&code)
}

/// With the default timings. The wait for `ready` gives up after 60 s.
#[tokio::test]
async fn a_funnel_that_says_on_but_drops_tls_is_ready_again_by_itself() {
    let mut tunnel = Tunnel::own_funnel().await;
    tunnel.lab.world.unset("PROBE_INTERVAL_SECS");
    tunnel.desync(Cure::Toggle);
    let instance = tunnel.start().await;
    tunnel
        .lab
        .world
        .status_when("the first failure", |status| has(status, "funnel_desync"))
        .await;
    assert_eq!(codes(&tunnel.lab.state_becomes("ready").await), [""; 0]);
    assert_eq!(tunnel.changes(), ["on", "on", "off", "on"]);
    tunnel
        .audited(&[("reapply", "tls_dropped"), ("toggle", "tls_dropped")])
        .await;
    assert_has(&instance.stderr(), "turning Funnel off and on");
    let health = tunnel.lab.health().await;
    let repairs = health["history"]["incidents"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|incident| incident.get("repair"));
    assert_eq!(
        json!(repairs.collect::<Vec<_>>()),
        json!(["reapply", "toggle"])
    );
}

#[tokio::test]
async fn the_ladder_stops_at_the_rung_that_works() {
    let tunnel = Tunnel::funnel().await;
    let _instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    tunnel.desync(Cure::Reapply);
    tunnel.audited(&[("reapply", "tls_dropped")]).await;
    tunnel.more_probes("passed", 2).await;
    assert_eq!(tunnel.changes(), ["on"]);
}

#[tokio::test]
async fn when_nothing_helps_the_owner_is_told_and_a_restart_brings_no_second_toggle() {
    let tunnel = Tunnel::own_funnel().await;
    let mut instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    tunnel.desync(Cure::Nothing);
    for _ in 0..2 {
        let status = tunnel
            .lab
            .world
            .status_when("the ladder's end", |status| has(status, "repair_failed"))
            .await;
        assert_eq!(codes(&status), ["funnel_desync", "repair_failed"]);
        assert_has(
            status["next_step"].as_str().unwrap(),
            "restart the Tailscale daemon",
        );
        instance.kill().await;
        instance = tunnel.start().await;
    }
    assert_eq!(tunnel.changes(), ["on", "on", "off", "on", "on"]);
}

#[tokio::test]
async fn funnel_is_never_turned_off_under_another_handler() {
    let tunnel = Tunnel::own_funnel().await;
    tunnel.standins.steer(|node: &mut Tailscale| {
        node.serve["Web"]["box.tail0.ts.net:443"]["Handlers"]["/photos"] =
            json!({"Proxy": "http://127.0.0.1:3000"});
    });
    tunnel.desync(Cure::Toggle);
    let _instance = tunnel.start().await;
    tunnel
        .lab
        .world
        .status_when("the ladder's end", |status| has(status, "repair_failed"))
        .await;
    assert_eq!(tunnel.changes(), ["on", "on"]);
}

/// An order that fails at once, and one that takes longer than a usual probe waits.
#[tokio::test]
async fn a_certificate_order_that_fails_is_named_and_not_repeated() {
    let tunnel = Tunnel::own_funnel().await;
    tunnel.lab.relay(SECOND_ADDRESS, 443).await;
    tunnel.lab.publish(&[ADDRESS, SECOND_ADDRESS]).await;
    let orders = || tunnel.standins.state::<Tailscale>().orders;
    for (seconds, expected) in [(0, 1), (8, 2)] {
        tunnel.standins.steer(|node: &mut Tailscale| {
            (node.orders_fail_after, node.orders) = (Some(seconds), 0);
            node.health = vec![format!(
                "Fetching TLS certificate via ACME for: {}",
                node.name
            )];
        });
        let mut instance = tunnel.start().await;
        let is_named = |status: &Value| codes(status) == ["funnel_certificate_failed"];
        let status = tunnel.lab.world.status_when("the cause", is_named).await;
        assert_has(status["next_step"].as_str().unwrap(), "tailscale cert");
        assert_eq!(orders(), expected);
        let report = tunnel.lab.doctor_finds("funnel_certificate_failed").await;
        assert_eq!(report["stages"][3]["mark"], "failed");
        assert_eq!(orders(), expected + 1);

        tunnel
            .standins
            .steer(|node: &mut Tailscale| node.orders_fail_after = None);
        tunnel.lab.finds_nothing(&["doctor"]).await;
        tunnel.more_probes("passed", 1).await;
        instance.kill().await;
    }
    assert_eq!(tunnel.changes(), ["on"]);
}

#[tokio::test]
async fn nothing_is_repaired_while_real_traffic_arrives() {
    let tunnel = Tunnel::funnel().await;
    let _instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    let client = tunnel.lab.outside_client().await;
    client.ok("overview", json!({})).await;
    tunnel.desync(Cure::Reapply);
    tunnel.lab.state_becomes("needs_attention").await;
    client.ok("overview", json!({})).await;
    tunnel.more_probes("failed", 5).await;
    tunnel.finds("probe_contradicted", "verified").await;
    assert_eq!(tunnel.changes(), [""; 0]);
}

#[tokio::test]
async fn nothing_is_repaired_when_the_probe_cannot_tell() {
    let mut tunnel = Tunnel::funnel().await;
    tunnel
        .lab
        .world
        .set("PROBE_RESOLVERS", "https://203.0.113.60");
    tunnel.desync(Cure::Reapply);
    let _instance = tunnel.start().await;
    tunnel.more_probes("inconclusive", 5).await;
    tunnel.finds("probe_offline", "needs_attention").await;
    assert_eq!(tunnel.changes(), [""; 0]);
}

#[tokio::test]
async fn a_new_name_is_not_looked_up_at_once_and_is_repaired_only_once_it_has_arrived() {
    let tunnel = Tunnel::funnel().await;
    tunnel
        .standins
        .steer(|node: &mut Tailscale| node.serve = json!({}));
    tunnel.lab.publish(&[]).await;
    let _instance = tunnel.start().await;
    tunnel
        .lab
        .world
        .status_when("Funnel to be on", |status| status["edge"]["phase"] == "up")
        .await;
    assert_eq!(
        tunnel.lab.world.json(&["doctor"]).await["stages"],
        json!([])
    );
    let report = tunnel.finds("dns_no_record", "needs_attention").await;
    assert_has(report["findings"][0]["remedy"].as_str().unwrap(), "Wait");
    assert_eq!(tunnel.changes(), ["on"]);

    tunnel.desync(Cure::Toggle);
    tunnel.lab.publish(&[ADDRESS]).await;
    tunnel.lab.state_becomes("ready").await;
    assert_eq!(tunnel.changes(), ["on", "on", "off", "on"]);
}

#[tokio::test]
async fn only_a_call_over_the_public_path_verifies() {
    let tunnel = Tunnel::funnel().await;
    let _instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    let local = tunnel.lab.world.client("laptop", "operate").await;
    let from_tailnet = local
        .request("tools/call", json!({"name": "overview"}))
        .header("host", &tunnel.lab.name);
    assert_eq!(
        from_tailnet
            .header("x-forwarded-for", "100.101.102.104")
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
    assert_eq!(tunnel.lab.world.json(&["status"]).await["state"], "ready");

    tunnel
        .lab
        .outside_client()
        .await
        .ok("overview", json!({}))
        .await;
    assert_eq!(
        tunnel.lab.finds_nothing(&["doctor"]).await["state"],
        "verified"
    );
}

#[tokio::test]
async fn a_live_cloudflared_with_no_connector_is_restarted() {
    let mut tunnel = Tunnel::cloudflare().await;
    let _instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    tunnel.lab.proxy("return 530 'error code: 1033';").await;
    tunnel.audited(&[("restart", "edge_no_connector")]).await;
    tunnel.lab.proxy(CLOUDFLARE).await;
    tunnel.lab.state_becomes("ready").await;
    assert_eq!(tunnel.standins.calls::<Cloudflared>().len(), 2);
    tunnel.audited(&[("restart", "edge_no_connector")]).await;
}

#[tokio::test]
async fn a_crash_is_audited_and_takes_verified_back_to_ready() {
    let tunnel = Tunnel::cloudflare().await;
    let _instance = tunnel.start().await;
    tunnel.lab.state_becomes("ready").await;
    tunnel
        .lab
        .outside_client()
        .await
        .ok("overview", json!({}))
        .await;
    tunnel.lab.state_becomes("verified").await;
    let child =
        rustix::process::Pid::from_raw(tunnel.standins.calls::<Cloudflared>()[0].pid as i32)
            .unwrap();
    rustix::process::kill_process(child, rustix::process::Signal::KILL).unwrap();
    tunnel.audited(&[("restart", "the edge had stopped")]).await;
    tunnel.lab.state_becomes("ready").await;
}

#[tokio::test]
async fn a_bot_rule_is_not_repaired() {
    let mut tunnel = Tunnel::cloudflare().await;
    tunnel
        .lab
        .proxy(&format!(
            "{CLOUDFLARE} if ($http_user_agent ~ Claude-User) {{ return 403; }}"
        ))
        .await;
    let _instance = tunnel.start().await;
    tunnel.more_probes("failed", 5).await;
    tunnel
        .finds("edge_blocks_ai_clients", "needs_attention")
        .await;
    assert_eq!(tunnel.standins.calls::<Cloudflared>().len(), 1);
}
