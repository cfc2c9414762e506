//! Funnel changes only what is ours, against the tailscale stand-in.

use super::{standins::*, *};
use crate::support::{assert_has, assert_lacks, free_port, http};

const SITE: &str = "box.tail0.ts.net:443";

fn serving(handlers: Value, public: bool) -> Value {
    let mut serve = json!({"TCP": {"443": {"HTTPS": true}}, "Web": {SITE: {"Handlers": handlers}}});
    if public {
        serve["AllowFunnel"] = json!({SITE: true});
    }
    serve
}

fn parked() -> Value {
    json!({"Text": "edgeward is not running."})
}

fn proxy(target: &str) -> Value {
    json!({"Proxy": target})
}

fn ours(world: &World) -> Value {
    proxy(&format!("http://127.0.0.1:{}", funnel_port(world)))
}

fn set(standins: &Standins, serve: &Value) {
    standins.steer(|node: &mut Tailscale| node.serve = serve.clone());
}

fn serve(standins: &Standins) -> Value {
    standins.state::<Tailscale>().serve
}

/// The commands so far that were not just looking.
fn changes(standins: &Standins) -> Vec<String> {
    let commands = standins
        .calls::<Tailscale>()
        .into_iter()
        .map(|call| call.args.join(" "));
    commands
        .filter(|command| !command.contains("status --json"))
        .collect()
}

#[tokio::test]
async fn a_clean_stop_parks_the_handler_and_the_next_start_swaps_it_back() {
    let (world, standins) = machine_with::<Tailscale>();
    for how in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut instance = world.start(&[]).await;
        assert_eq!(up(&world).await["origin"], "https://box.tail0.ts.net");
        assert_eq!(serve(&standins), serving(json!({"/": ours(&world)}), true));
        instance.signal(how);
        instance.exited().await;
        assert_eq!(serve(&standins), serving(json!({"/": parked()}), true));
    }
    let on = format!("funnel --bg --https=443 {}", funnel_port(&world));
    let one_run = [
        on.as_str(),
        "funnel --bg --https=443 text:edgeward is not running.",
    ];
    assert_eq!(changes(&standins), one_run.repeat(3));
}

#[tokio::test]
async fn after_a_crash_the_handler_is_still_ours() {
    let (mut world, standins) = machine_with::<Tailscale>();
    for _ in 0..2 {
        let mut instance = world.start(&[]).await;
        up(&world).await;
        instance.kill().await;
    }
    assert_eq!(
        changes(&standins).len(),
        1,
        "a start that finds it right changes nothing"
    );

    world.gate_port = free_port();
    world.set("GATEKEEPER_PORT", world.gate_port.to_string());
    let mut instance = world.start(&[]).await;
    up(&world).await;
    assert_eq!(serve(&standins), serving(json!({"/": ours(&world)}), true));
    instance.kill().await;

    let _instance = world.start(&["--local"]).await;
    let closed = serving(json!({"/": parked()}), true);
    eventually("--local to close the way in", async || {
        (serve(&standins) == closed).then_some(())
    })
    .await;
}

#[tokio::test]
async fn what_the_user_serves_is_neither_replaced_nor_published() {
    let app = || proxy("http://127.0.0.1:3000");
    for (users, named) in [
        (serving(json!({"/": app()}), true), "http://127.0.0.1:3000"),
        (
            serving(json!({"/": {"Path": "/srv/www"}}), false),
            "already serves",
        ),
        (
            serving(json!({"/wiki": app()}), false),
            "/wiki to your tailnet only",
        ),
        (
            serving(json!({"/": parked(), "/wiki": app()}), false),
            "--set-path=/wiki off",
        ),
        (
            serving(json!({"/mcp": app()}), true),
            "edgeward needs that path",
        ),
        (
            json!({"TCP": {"443": {"TCPForward": "127.0.0.1:22"}}}),
            "plain TCP",
        ),
        (
            json!({"Foreground": {"a1": serving(json!({"/": app()}), true)}}),
            "some terminal",
        ),
    ] {
        let (world, standins) = machine_with::<Tailscale>();
        set(&standins, &users);
        let mut instance = world.start(&[]).await;
        assert_has(
            &finding(&world, "funnel_port_in_use", "blocked").await,
            named,
        );
        instance.stop().await;
        assert_eq!((serve(&standins), changes(&standins)), (users, vec![]));
    }
}

#[tokio::test]
async fn it_goes_on_when_the_port_is_freed_and_repairs_a_reset() {
    let (world, standins) = machine_with::<Tailscale>();
    set(
        &standins,
        &serving(json!({"/": proxy("http://127.0.0.1:3000")}), false),
    );
    let _instance = world.start(&[]).await;
    finding(&world, "funnel_port_in_use", "blocked").await;
    let ours = serving(json!({"/": ours(&world)}), true);
    for _ in 0..2 {
        set(&standins, &json!({}));
        eventually("Funnel to be on", async || {
            (serve(&standins) == ours).then_some(())
        })
        .await;
        up(&world).await;
    }
}

#[tokio::test]
async fn a_handler_that_the_user_made_for_the_gate_is_left_as_found() {
    for public in [true, false] {
        let (world, standins) = machine_with::<Tailscale>();
        let handlers = json!({"/": proxy(&format!("http://localhost:{}/", world.gate_port))});
        set(&standins, &serving(handlers.clone(), public));
        let mut instance = world.start(&[]).await;
        up(&world).await;
        let running = if public {
            handlers.clone()
        } else {
            json!({"/": ours(&world)})
        };
        assert_eq!(serve(&standins), serving(running, true));
        instance.stop().await;
        let said = world.run(&["edge", "off"]).await.ok();
        assert_eq!(said.contains("did not make"), public, "{said}");
        assert_eq!(serve(&standins), serving(handlers, public));
        assert_eq!(changes(&standins).is_empty(), public);
    }
}

#[tokio::test]
async fn stopping_does_not_publish_what_the_user_added_meanwhile() {
    let (world, standins) = machine_with::<Tailscale>();
    let mut instance = world.start(&[]).await;
    up(&world).await;
    let wiki = proxy("http://127.0.0.1:3000");
    // What `tailscale serve --set-path=/wiki 3000` leaves: it turns Funnel off.
    set(
        &standins,
        &serving(json!({"/": ours(&world), "/wiki": wiki}), false),
    );
    instance.stop().await;
    assert_eq!(
        serve(&standins),
        serving(json!({"/": parked(), "/wiki": wiki}), false)
    );
}

#[tokio::test]
async fn off_withdraws_ours_wholly_and_nothing_else() {
    for running in [true, false] {
        for users in [
            json!({}),
            serving(json!({"/blog": proxy("http://127.0.0.1:3000")}), true),
        ] {
            let (world, standins) = machine_with::<Tailscale>();
            set(&standins, &users);
            let mut instance = world.start(&[]).await;
            up(&world).await;
            if !running {
                instance.stop().await;
            }
            assert_has(
                &world.run(&["edge", "off"]).await.ok(),
                "Removed what edgeward had published",
            );
            if !running {
                instance = world.start(&[]).await;
            }
            assert_eq!(up(&world).await["kind"], "local");
            instance.stop().await;
            assert_eq!(serve(&standins), users);
        }
    }
}

#[tokio::test]
async fn off_withdraws_whatever_setting_is_faulty() {
    let (mut world, standins) = machine_with::<Tailscale>();
    let mut instance = world.start(&[]).await;
    up(&world).await;
    instance.kill().await;
    world.set("ACME_EMAIL", "me").set("PANEL_PORT", "x");
    assert_has(
        &world.run(&["edge", "off"]).await.ok(),
        "Removed what edgeward had published",
    );
    assert_eq!(serve(&standins), json!({}));
    let status = world.json(&["status"]).await;
    assert_eq!(status["findings"][0]["code"], "config_invalid");
    assert_eq!(status["edge"]["kind"], "local");
}

#[tokio::test]
async fn off_fails_aloud_when_it_cannot_withdraw() {
    let (world, standins) = machine_with::<Tailscale>();
    let mut instance = world.start(&[]).await;
    up(&world).await;
    standins.steer(|node: &mut Tailscale| node.daemon_running = false);
    instance.stop().await;
    assert_has(&instance.stderr(), "Funnel may still lead to port");
    assert_has(
        &world.run(&["edge", "off"]).await.failed(1),
        "Funnel may still be on",
    );
    standins.steer(|node: &mut Tailscale| node.daemon_running = true);
    world.run(&["edge", "off"]).await.ok();
    assert_eq!(serve(&standins), json!({}));
}

#[tokio::test]
async fn a_users_handler_that_a_crash_left_off_is_put_back_and_stays_theirs() {
    for (flag, public) in [("--funnel", true), ("--funnel", false), ("--local", true)] {
        let (world, standins) = machine_with::<Tailscale>();
        let target = format!("http://localhost:{}/", world.gate_port);
        // What a toggle has written when it turns the handler off.
        let ledger = json!({"box.tail0.ts.net": {"lifted": {"target": target, "public": public}}});
        world.write(
            world.state_dir().join("edge/funnel.json"),
            ledger.to_string(),
        );
        let mut instance = world.start(&[flag]).await;
        let handlers = json!({"/": proxy(&target)});
        let running = if public {
            handlers.clone()
        } else {
            json!({"/": ours(&world)})
        };
        let is_back = async || (serve(&standins) == serving(running.clone(), true)).then_some(());
        eventually("the handler to be back", is_back).await;
        instance.stop().await;
        assert_eq!(serve(&standins), serving(handlers, public));
    }
}

#[tokio::test]
async fn a_daemon_that_is_still_logging_in_is_not_taken_for_empty() {
    let (world, standins) = machine_with::<Tailscale>();
    let users = serving(json!({"/": proxy("http://127.0.0.1:3000")}), false);
    set(&standins, &users);
    standins.steer(|node: &mut Tailscale| node.still_logging_in = true);
    let _instance = world.start(&[]).await;
    finding(&world, "funnel_port_in_use", "blocked").await;
    assert_eq!((serve(&standins), changes(&standins)), (users, vec![]));
}

#[tokio::test]
async fn our_handler_is_still_ours_after_a_switch_of_accounts() {
    let (world, standins) = machine_with::<Tailscale>();
    let mut instance = world.start(&[]).await;
    up(&world).await;
    let home = standins.state::<Tailscale>();
    standins.steer(|node: &mut Tailscale| {
        node.name = "box.work.ts.net".into();
        node.serve = json!({});
        node.policy = Policy::DeniedAndExitsZero;
    });
    finding(&world, "funnel_not_allowed", "blocked").await;
    standins.steer(|node: &mut Tailscale| *node = home);
    up(&world).await;
    instance.stop().await;
    assert_eq!(serve(&standins), serving(json!({"/": parked()}), true));
}

#[tokio::test]
async fn a_borrowed_handler_is_made_private_again_though_the_gate_has_moved() {
    let (mut world, standins) = machine_with::<Tailscale>();
    let users = serving(json!({"/": proxy(&world.gate())}), false);
    set(&standins, &users);
    let mut instance = world.start(&[]).await;
    up(&world).await;
    instance.kill().await;
    world.set("GATEKEEPER_PORT", free_port().to_string());
    world.run(&["edge", "off"]).await.ok();
    assert_eq!(serve(&standins), users);
}

#[tokio::test]
async fn off_names_any_funnel_of_the_users_that_still_leads_to_the_gate() {
    let (world, standins) = machine_with::<Tailscale>();
    let root = serving(json!({"/": proxy(&world.gate())}), true);
    let path = json!({"/mcp": proxy(&format!("{}/mcp", world.gate()))});
    let other_port = serde_json::from_str(&root.to_string().replace(":443", ":8443")).unwrap();
    for users in [
        json!({"Foreground": {"a1": root}}),
        serving(path, true),
        other_port,
    ] {
        set(&standins, &users);
        assert_has(
            &world.run(&["edge", "off"]).await.ok(),
            "still leads to the gate",
        );
        assert_eq!(serve(&standins), users);
    }
}

#[tokio::test]
async fn off_closes_the_way_in_when_nothing_can_be_saved_and_reset_opens_it_again() {
    let (world, standins) = machine_with::<Tailscale>();
    let _instance = world.start(&[]).await;
    up(&world).await;
    let no_audit = "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, ''); END";
    world.store().execute(no_audit, []).unwrap();
    world.write_config("oops = [");
    let said = world.run(&["edge", "off"]).await.failed(1);
    assert_has(&said, "the edge is off");
    assert_lacks(&said, "nothing was changed");
    assert_eq!(serve(&standins), json!({}));

    world.store().execute("DROP TRIGGER full", []).unwrap();
    world.write_config("");
    world.run(&["edge", "reset"]).await.ok();
    assert_eq!(up(&world).await["kind"], "funnel");
}

#[tokio::test]
async fn a_neighbours_target_is_not_taken_for_the_link_that_allows_funnel() {
    let (world, standins) = machine_with::<Tailscale>();
    let nas = json!({"/nas": proxy("https://localhost:5001")});
    set(&standins, &serving(nas, true));
    let _instance = world.start(&[]).await;
    up(&world).await;
    standins.steer(|node: &mut Tailscale| node.policy = Policy::DeniedAndExitsZero);
    assert_lacks(
        &finding(&world, "funnel_not_allowed", "blocked").await,
        "localhost",
    );
}

#[tokio::test]
async fn a_handler_that_a_reboot_leaves_behind_leads_nowhere() {
    for borrowed in [false, true] {
        let (world, standins) = machine_with::<Tailscale>();
        if borrowed {
            set(
                &standins,
                &serving(json!({"/": proxy(&world.gate())}), false),
            );
        }
        let mut instance = world.start(&[]).await;
        up(&world).await;
        standins.steer(|node: &mut Tailscale| node.daemon_running = false);
        instance.stop().await;
        assert_has(&instance.stderr(), "Funnel may still lead to port");
        let _next_program = std::net::TcpListener::bind(("127.0.0.1", world.gate_port)).unwrap();
        assert_eq!(serve(&standins), serving(json!({"/": ours(&world)}), true));
        let left = format!("127.0.0.1:{}", funnel_port(&world));
        assert!(std::net::TcpStream::connect(left).is_err());
    }
}

#[tokio::test]
async fn a_program_on_the_private_port_is_taken_off_the_internet() {
    let (world, standins) = machine_with::<Tailscale>();
    let mut instance = world.start(&[]).await;
    up(&world).await;
    instance.kill().await;
    let taken = funnel_port(&world);
    let _other = std::net::TcpListener::bind(format!("127.0.0.1:{taken}")).unwrap();
    let _instance = world.start(&[]).await;
    up(&world).await;
    assert_ne!(funnel_port(&world), taken);
    assert_eq!(serve(&standins), serving(json!({"/": ours(&world)}), true));
}

#[tokio::test]
async fn what_the_released_version_left_is_taken_over_without_a_toggle() {
    for claim in ["targets", "borrowed"] {
        let (world, standins) = machine_with::<Tailscale>();
        let (gate, is_ours) = (world.gate(), claim == "targets");
        set(&standins, &serving(json!({"/": proxy(&gate)}), true));
        let claimed = if is_ours { json!([gate]) } else { json!(gate) };
        let ledger = json!({"box.tail0.ts.net": {claim: claimed}});
        world.write(
            world.state_dir().join("edge/funnel.json"),
            ledger.to_string(),
        );
        let mut instance = world.start(&[]).await;
        up(&world).await;
        let port = funnel_port(&world);
        assert_eq!(
            changes(&standins),
            [format!("funnel --bg --https=443 {port}")]
        );
        let through_funnel = client_at(&world, &format!("http://127.0.0.1:{port}"), http()).await;
        assert_calls_work(&through_funnel).await;
        instance.stop().await;
        let left = if is_ours { parked() } else { proxy(&gate) };
        assert_eq!(serve(&standins), serving(json!({"/": left}), is_ours));
    }
}
