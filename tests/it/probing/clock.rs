//! The wall clock jumps under a running edge.

use super::{lab::Lab, tunnels::Tunnel};
use crate::support::eventually;

/// In the day that the clock now shows.
async fn probes_passed(lab: &Lab) -> u64 {
    let health = lab.health().await;
    let slices = health["history"]["slices"].as_array().unwrap().iter();
    slices.map(|slice| slice["passed"].as_u64().unwrap()).sum()
}

#[tokio::test]
async fn probes_go_on_and_the_history_and_the_name_are_kept() {
    let mut tunnel = Tunnel::quick().await;
    tunnel.lab.world.with_own_clock();
    let _instance = tunnel.start().await;
    let lab = &tunnel.lab;
    let origin = lab.state_becomes("ready").await["edge"]["origin"].take();
    let before = eventually("a probe", async || {
        Some(probes_passed(lab).await).filter(|passed| *passed > 0)
    })
    .await;

    for (wakes, offset) in (1..).zip(["+5y", "-3d"]) {
        lab.world.set_clock(offset);
        let noticed = |status: &serde_json::Value| status["edge"]["wakes"].as_u64() >= Some(wakes);
        lab.world.status_when("a wake", noticed).await;
        let so_far = probes_passed(lab).await;
        eventually("another probe", async || {
            (probes_passed(lab).await > so_far).then_some(())
        })
        .await;
    }

    lab.world.set_clock("+0");
    assert_eq!(
        lab.health().await["history"]["incidents"][0]["kind"],
        "start"
    );
    assert!(probes_passed(lab).await >= before);
    assert_eq!(lab.state_becomes("ready").await["edge"]["origin"], origin);
}
