//! A client sheds no limit by signing in again.

use serde_json::{Value, json};

use super::{owner, words};
use crate::support::{
    User, World, assert_has, assert_lacks, eventually, for_every_user,
    oauth::{CLAUDE, Client, text},
};

for_every_user!(
    limits_outlast_signing_out_and_registering_anew,
    an_expiry_that_has_passed_is_not_shed,
    twins_are_told_apart_and_revoked_together,
);

async fn newest(world: &World) -> Value {
    let mut list = world.json(&["clients", "list"]).await;
    list["clients"].as_array_mut().unwrap().pop().unwrap()
}

async fn page(client: &Client) -> String {
    client.consent_page(&[]).await.text().await.unwrap()
}

async fn limits_outlast_signing_out_and_registering_anew(user: User) {
    let world = World::of(user);
    let (inside, outside) = (world.write("site/a.txt", ""), world.write("b.txt", ""));
    let _instance = world.start_local().await;
    let mut client = Client::public(&world, CLAUDE).await;
    let mut tokens = client.sign_in().await;
    owner(&world, "clients folders Claude shared/site").await;
    owner(&world, "clients profile Claude observe").await;
    owner(&world, "clients expire Claude 30d").await;
    let limited = newest(&world).await;
    for _ in 0..2 {
        client
            .post("/revoke", &[("token", &text(&tokens["refresh_token"]))])
            .await;
        assert_eq!(client.mcp(&tokens).status().await, 401);
        client = Client::public(&world, CLAUDE).await;
        let page = page(&client).await;
        assert_has(&page, "Only those that you chose");
        assert_has(&page, &text(&limited["expires"])[..10]);
        assert_has(&page, r#"value="observe" checked"#);
        assert_lacks(&page, world.shared.to_str().unwrap());
        tokens = client.sign_in().await;
        let again = newest(&world).await;
        for limit in ["folders", "profile", "expires"] {
            assert_eq!(again[limit], limited[limit]);
        }
    }
    let mcp = client.mcp(&tokens);
    mcp.ok("read_text_file", json!({"path": inside})).await;
    mcp.err("read_text_file", json!({"path": outside})).await;
    let other = Client::public(&world, "http://localhost:7777/callback").await;
    assert_lacks(&page(&other).await, "earlier limit");

    let lifted = world.run(&words("clients folders Claude")).await;
    assert_has(&lifted.stderr, "Claude gets all shared folders");
    owner(&world, "clients expire Claude never").await;
    client.sign_in().await;
    let free = newest(&world).await;
    assert_eq!(
        [&free["folders"], &free["expires"]],
        [&json!([]), &json!(null)]
    );
}

async fn an_expiry_that_has_passed_is_not_shed(user: User) {
    let world = World::of(user);
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let old = client.mcp(&client.sign_in().await);
    owner(&world, "clients expire Claude 1ms").await;
    eventually("the expiry", async || {
        (old.status().await == 401).then_some(())
    })
    .await;
    assert_has(&page(&client).await, "one more day");
    assert_eq!(client.mcp(&client.sign_in().await).status().await, 200);
    assert!(newest(&world).await["expires"].is_string());
    assert_eq!(old.status().await, 401);
}

async fn twins_are_told_apart_and_revoked_together(user: User) {
    let world = World::of(user);
    world.write("site/a.txt", "");
    let _instance = world.start_local().await;
    let client = Client::public(&world, CLAUDE).await;
    let mut twins = vec![client.mcp(&client.sign_in().await)];
    let first = text(&newest(&world).await["id"]);
    twins.push(client.mcp(&client.sign_in().await));
    assert_eq!(newest(&world).await["twins"], json!([first]));
    owner(&world, &format!("clients folders {first} shared/site")).await;
    twins.push(client.mcp(&client.sign_in().await));
    assert_eq!(
        newest(&world).await["folders"],
        json!([world.shared.join("site")])
    );

    let widened = world.run(&words("clients profile Claude autonomous")).await;
    assert_has(&widened.failed(1), "give one id");
    let said = owner(&world, &format!("clients revoke {first}")).await;
    assert_has(&said, "Claude still works");
    let code = client.code(&[]).await;
    assert_lacks(&owner(&world, "clients revoke Claude").await, "still works");
    for twin in twins {
        assert_eq!(twin.status().await, 401);
    }
    assert_eq!(
        client.exchange(&code, &[]).await.1["error"],
        "invalid_grant"
    );
}
