//! Starting, stopping and being killed: one instance, one child, and nothing left behind.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{standins::*, *};
use crate::support::{Output, assert_has, free_port, program};

fn children_of(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let list = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("children"));
    let lists: String = threads.flatten().flat_map(list).collect();
    lists
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .collect()
}

fn descriptors(pid: u32) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .count()
}

/// Saves another origin. That starts the tunnel afresh, with its failures forgiven.
async fn save_tunnel(world: &World, standins: &Standins, number: usize) {
    let (credentials, origin) = (
        standins.credentials_file(),
        format!("mcp{number}.example.com"),
    );
    world
        .run(&[
            "edge",
            "save",
            "--tunnel",
            credentials.to_str().unwrap(),
            "--origin",
            &origin,
        ])
        .await
        .ok();
}

#[tokio::test]
async fn a_hundred_random_kills_of_child_or_parent_leave_no_orphan_and_no_twin() {
    let (world, standins) = machine_with::<Cloudflared>();
    let mut random = fastrand::Rng::with_seed(3);
    let mut instance = start_tunnel(&world, &standins).await;
    for run in 1..=100 {
        let child = nth_call::<Cloudflared>(&standins, run).await;
        // Anywhere from the child's first instant to after it has connected.
        tokio::time::sleep(Duration::from_millis(random.u64(..40))).await;
        let how = random
            .choice([
                Signal::KILL,
                Signal::KILL,
                Signal::TERM,
                Signal::HUP,
                Signal::ABORT,
            ])
            .unwrap();
        if random.bool() {
            instance.signal(how);
            instance.exited().await;
            gone(&standins, &child).await;
            instance = start_tunnel(&world, &standins).await;
        } else {
            signal(child.pid, how);
        }
    }
    up(&world).await;
    instance.kill().await;
    let calls = standins.calls::<Cloudflared>();
    assert_eq!(calls.len(), 101);
    for call in &calls {
        assert!(!call.had_twin);
        gone(&standins, call).await;
    }
}

#[tokio::test]
async fn a_hundred_more_in_one_instance_leak_no_memory_descriptor_or_zombie() {
    let (world, standins) = machine_with::<Cloudflared>();
    save_tunnel(&world, &standins, 0).await;
    let instance = world.start(&[]).await;
    let mut warm = None;
    for round in 1..=50 {
        for kill in 1..=2 {
            let child = nth_call::<Cloudflared>(&standins, 3 * (round - 1) + kill).await;
            // The instance's one child is the guard, without which no tunnel may run.
            let guard = children_of(instance.pid).into_iter().max().unwrap();
            signal(
                if round % 5 == 0 && kill == 1 {
                    guard
                } else {
                    child.pid
                },
                Signal::KILL,
            );
        }
        nth_call::<Cloudflared>(&standins, 3 * round).await;
        save_tunnel(&world, &standins, round).await;
        if round == 10 {
            warm = Some((instance.memory_kb(), descriptors(instance.pid)));
        }
    }
    let (memory, open) = warm.unwrap();
    let is_flat = async || {
        (descriptors(instance.pid) <= open && children_of(instance.pid).len() == 1).then_some(())
    };
    eventually("descriptors and children to be as before", is_flat).await;
    assert!(
        instance.memory_kb() < memory + 2048,
        "{memory} kB grew to {}",
        instance.memory_kb()
    );
    assert!(
        standins
            .calls::<Cloudflared>()
            .iter()
            .all(|call| !call.had_twin)
    );
}

#[tokio::test]
async fn kill_9_also_ends_a_program_behind_a_wrapper_script() {
    let (mut world, standins) = machine_with::<Cloudflared>();
    let script = format!(
        "#!/bin/sh\n{}/cloudflared \"$@\"\nexit $?\n",
        world.bin.display()
    );
    let wrapper = world.write(world.dir.join("wrappers/cloudflared"), script);
    std::fs::set_permissions(
        &wrapper,
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let mut instance = world
        .set("PATH", wrapper.parent().unwrap())
        .start(&["--quick"])
        .await;
    up(&world).await;
    instance.kill().await;
    gone(&standins, standins.calls::<Cloudflared>().last().unwrap()).await;
}

#[tokio::test]
async fn ctrl_c_answers_a_call_under_way_and_then_kills_a_deaf_child() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.ignores_sigterm = true);
    let mut instance = start_tunnel(&world, &standins).await;
    up(&world).await;
    let child = nth_call::<Cloudflared>(&standins, 1).await;

    let token = world.client("slow", "observe").await.token;
    let body = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"overview"}}"#;
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {token}\r\nExpect: 100-continue\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        body.len()
    );
    let mut call = tokio::net::TcpStream::connect(("127.0.0.1", world.gate_port))
        .await
        .unwrap();
    call.write_all(head.as_bytes()).await.unwrap();
    call.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])
        .await
        .unwrap();
    instance.signal(Signal::INT);
    instance.printed("stopping").await;
    assert!(
        standins.is_alive(&child),
        "the answer leaves through the tunnel"
    );
    call.write_all(body.as_bytes()).await.unwrap();
    let mut answer = String::new();
    call.read_to_string(&mut answer).await.unwrap();
    assert_has(&answer, "\"content\"");

    assert!(instance.exited().await.success());
    gone(&standins, &child).await;
}

#[tokio::test]
async fn a_start_waits_for_the_lock_that_a_killed_instances_child_still_holds() {
    let world = World::new();
    world.start_local().await.kill().await;
    let inherited = std::fs::File::open(world.state_dir().join("instance.lock")).unwrap();
    inherited.lock().unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        inherited.unlock().unwrap();
    });

    let (_instance, mcp) = world.serve().await;

    assert_eq!(mcp.status().await, 200);
}

#[tokio::test]
async fn a_second_launch_starts_nothing_and_points_to_the_first() {
    let (mut world, standins) = machine_with::<Cloudflared>();
    let first = world.start(&["--quick"]).await;
    up(&world).await;
    world
        .set("GATEKEEPER_PORT", free_port().to_string())
        .set("PANEL_PORT", free_port().to_string());
    let said = world.run(&["--quick"]).await.failed(1);
    assert_has(&said, &format!("process {} at {}", first.pid, world.gate()));
    assert_eq!(standins.calls::<Cloudflared>().len(), 1);
}

#[tokio::test]
async fn no_edge_points_at_a_port_that_is_not_ours() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.install::<Tailscale>();
    let _squatter = std::net::TcpListener::bind(("127.0.0.1", world.gate_port)).unwrap();
    for flag in ["--quick", "--funnel"] {
        assert_has(&world.run(&[flag]).await.failed(2), "in use");
    }
    assert!(standins.calls::<Cloudflared>().is_empty() && standins.calls::<Tailscale>().is_empty());
}

#[tokio::test]
async fn a_network_change_and_sleep_are_noticed_and_end_a_long_wait() {
    let (world, standins) = machine_with::<Cloudflared>();
    standins.steer(|tunnel: &mut Cloudflared| tunnel.network = Network::Refused);
    let instance = start_tunnel(&world, &standins).await;
    finding(&world, "tunnel_credentials_refused", "blocked").await;
    standins.steer(|tunnel: &mut Cloudflared| tunnel.network = Network::Open);

    let add_address = ["address", "add", "192.0.2.7/32", "dev", "lo"];
    Output::of(world.program(program("ip")).args(add_address))
        .await
        .ok();
    instance.printed("the network changed").await;
    let wakes = up(&world).await["wakes"].as_u64();
    assert!(wakes >= Some(1));

    // A stopped process sees what a sleeping one does: a gap in the wall clock.
    instance.signal(Signal::STOP);
    tokio::time::sleep(Duration::from_millis(7500)).await;
    instance.signal(Signal::CONT);
    edge_when(&world, "the sleep to be noticed", |edge| {
        edge["wakes"].as_u64() > wakes
    })
    .await;
}
