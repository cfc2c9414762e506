//! Turning public access off holds behind a proxy that edgeward can't stop.

use serde_json::json;

use super::owner;
use crate::support::{
    Mcp, Nginx, User, World, assert_has, assert_lacks, for_every_user, free_port, http,
};

const ORIGIN: &str = "https://box.example";

for_every_user!(a_forwarded_request_is_refused_while_public_access_is_off);

async fn status_with(mcp: &Mcp, (name, value): (&str, &str)) -> u16 {
    let request = mcp.request("tools/list", json!({})).header(name, value);
    request.send().await.unwrap().status().as_u16()
}

async fn a_forwarded_request_is_refused_while_public_access_is_off(user: User) {
    let marks = [("x-forwarded-for", "203.0.113.7"), ("host", "box.example")];
    let world = World::of(user);
    let mcp = world.client("nightly", "operate").await;
    for (flags, off) in [
        (&[][..], "edge off"),
        (&[], "edge save --local"),
        (&["--origin", ORIGIN], "edge off"),
    ] {
        owner(&world, &format!("edge save --origin {ORIGIN}")).await;
        let mut instance = world.start(flags).await;
        let mcp = Mcp::new(&world.gate(), &mcp.token);
        assert_eq!(status_with(&mcp, marks[0]).await, 200);
        assert_has(&owner(&world, off).await, "still forwards");
        assert_has(&world.run(&["status"]).await.stdout, "proxy_still_forwards");
        for mark in marks {
            assert_eq!(status_with(&mcp, mark).await, 503, "{off}");
            let page = http().get(format!("{}/authorize", world.gate()));
            assert_eq!(
                page.header(mark.0, mark.1).send().await.unwrap().status(),
                503
            );
        }
        assert_eq!(mcp.status().await, 200);
        assert_eq!(
            status_with(&mcp, ("host", "host.docker.internal:9999")).await,
            200
        );

        owner(&world, &format!("edge save --origin {ORIGIN}")).await;
        assert_eq!(status_with(&mcp, marks[0]).await, 200);
        assert_lacks(&world.run(&["status"]).await.stdout, "proxy_still_forwards");
        instance.stop().await;
    }
}

#[tokio::test]
async fn a_proxy_that_sets_no_header_is_refused_and_reported() {
    let world = World::new();
    let (_instance, local) = world.serve().await;
    let address = format!("127.0.0.1:{}", free_port());
    let server = format!(
        "server {{ listen {address}; location / {{ proxy_pass {}; proxy_http_version 1.0; }} }}",
        world.gate()
    );
    let _nginx = Nginx::start(&world, &server, &address).await;
    assert_eq!(
        Mcp::new(&format!("http://{address}"), &local.token)
            .status()
            .await,
        503
    );
    assert_has(&world.run(&["status"]).await.stdout, "proxy_still_forwards");
}
