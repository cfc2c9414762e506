//! Discovery, registration and consent.

use serde_json::{Value, json};

use crate::support::{
    World, assert_has, assert_lacks, http,
    oauth::{CLAUDE, Client, VERIFIER, answer, redirected_with, register},
};

const ORIGIN: &str = "https://box.example";

#[tokio::test]
async fn metadata_names_the_one_origin_whatever_the_request_says() {
    let world = World::new();
    let _instance = world.start(&["--origin", "BOX.example:443/mcp/"]).await;
    let get = async |path: &str| {
        let request = http().get(format!("{}/.well-known/{path}", world.gate()));
        let request = request
            .header("host", "evil.example")
            .header("x-forwarded-host", "evil.example");
        request.send().await.unwrap().json::<Value>().await.unwrap()
    };
    for path in ["oauth-protected-resource", "oauth-protected-resource/mcp"] {
        let resource = get(path).await;
        assert_eq!(resource["resource"], "https://box.example/mcp");
        assert_eq!(
            (
                &resource["authorization_servers"],
                &resource["scopes_supported"]
            ),
            (&json!([ORIGIN]), &json!(["mcp"]))
        );
    }
    for path in [
        "oauth-authorization-server",
        "oauth-authorization-server/mcp",
        "openid-configuration",
    ] {
        let server = get(path).await;
        assert_eq!(
            (&server["issuer"], &server["token_endpoint"]),
            (&json!(ORIGIN), &json!("https://box.example/token"))
        );
        assert_eq!(server["code_challenge_methods_supported"], json!(["S256"]));
        assert_eq!(
            server["authorization_response_iss_parameter_supported"],
            true
        );
        assert_eq!(server["client_id_metadata_document_supported"], true);
    }
}

#[tokio::test]
async fn without_a_token_every_method_gets_the_challenge() {
    let world = World::new();
    let _instance = world.start(&["--origin", ORIGIN]).await;
    let token = world.client("tester", "operate").await.token;
    let plain = r#"Bearer resource_metadata="https://box.example/.well-known/oauth-protected-resource/mcp", scope="mcp""#;
    for method in ["POST", "GET", "HEAD", "DELETE"] {
        let url = format!("{}/mcp?access_token={token}", world.gate());
        let response = http()
            .request(method.parse().unwrap(), url)
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 401, "{method}");
        assert_eq!(response.headers()["www-authenticate"], plain);
    }
    let response = http()
        .post(format!("{}/mcp", world.gate()))
        .bearer_auth("wrong")
        .send()
        .await
        .unwrap();
    assert_eq!(
        response.headers()["www-authenticate"],
        format!(r#"{plain}, error="invalid_token""#)
    );
}

#[tokio::test]
async fn the_pasted_client_signs_in_by_post_or_basic_and_only_with_its_secret() {
    let world = World::new();
    let _instance = world.start(&["--origin", ORIGIN]).await;
    let client = Client::pasted(&world, CLAUDE).await;
    let response = client
        .consent(&[("scope", "mcp offline_access other")])
        .send()
        .await
        .unwrap();
    assert_eq!(redirected_with(&response, "iss").unwrap(), ORIGIN);
    let code = redirected_with(&response, "code").unwrap();
    for secret in ["", "wrong"] {
        let (status, refusal) = client.exchange(&code, &[("client_secret", secret)]).await;
        assert_eq!((status, &refusal["error"]), (401, &json!("invalid_client")));
    }
    let form = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("code_verifier", VERIFIER),
    ];
    let basic = http()
        .post(format!("{}/token", world.gate()))
        .basic_auth(&client.id, client.secret.as_ref())
        .form(&form);
    let response = basic.send().await.unwrap();
    assert_eq!(response.headers()["cache-control"], "no-store");
    let (_, tokens) = answer(response).await;
    assert_eq!(
        (&tokens["scope"], &tokens["expires_in"]),
        (&json!("mcp offline_access"), &json!(3600))
    );
    assert_eq!(client.mcp(&tokens).status().await, 200);
    assert_eq!(client.mcp(&client.sign_in().await).status().await, 200);
}

#[tokio::test]
async fn a_bad_request_goes_back_to_a_trusted_callback_with_iss() {
    let world = World::new();
    let _instance = world.start(&["--origin", ORIGIN]).await;
    let client = Client::pasted(&world, CLAUDE).await;
    for (change, error) in [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge", "short"), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("code_challenge_method", ""), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("resource", "https://box.example/other"), "invalid_target"),
    ] {
        for response in [
            client.consent_page(&[change]).await,
            client.consent(&[change]).send().await.unwrap(),
        ] {
            let seen =
                ["error", "iss", "state", "code"].map(|name| redirected_with(&response, name));
            assert_eq!(
                seen,
                [Some(error), Some(ORIGIN), Some("s"), None].map(|value| value.map(str::to_owned)),
                "{change:?}"
            );
        }
    }
    for resource in [
        "https://box.example/mcp",
        "https://box.example/",
        "https://BOX.example:443/mcp/",
    ] {
        assert_eq!(
            client
                .consent_page(&[("resource", resource)])
                .await
                .status(),
            200,
            "{resource}"
        );
    }
}

#[tokio::test]
async fn nothing_is_sent_to_an_unknown_callback_until_the_owner_adds_it() {
    let world = World::new();
    let _instance = world.start_local().await;
    let own = "https://chat.example/oauth/callback";
    let client = Client::pasted(&world, own).await;
    for response in [
        client.consent_page(&[]).await,
        client.consent(&[]).send().await.unwrap(),
        client
            .consent_page(&[("client_id", "unknown"), ("redirect_uri", CLAUDE)])
            .await,
        client.consent_page(&[("redirect_uri", "")]).await,
    ] {
        assert_eq!(
            (
                response.status().as_u16(),
                response.headers().get("location")
            ),
            (400, None)
        );
    }
    let (status, refusal) = register(&world, json!({"redirect_uris": [own]})).await;
    assert_eq!(
        (status, &refusal["error"]),
        (400, &json!("invalid_redirect_uri"))
    );

    world.run(&["callbacks", "add", own]).await.ok();
    client.sign_in().await;
    assert_eq!(
        client
            .consent_page(&[("redirect_uri", &format!("{own}/more"))])
            .await
            .status(),
        400
    );
    world.run(&["callbacks", "remove", own]).await.ok();
    assert_eq!(client.consent_page(&[]).await.status(), 400);
    assert_has(
        &world
            .run(&["callbacks", "add", "http://chat.example/cb"])
            .await
            .failed(2),
        "use https",
    );
}

#[tokio::test]
async fn the_consent_page_names_the_client_and_its_callback_as_text() {
    let world = World::new();
    let _instance = world.start_local().await;
    let (_, registered) = register(
        &world,
        json!({"client_name": "<b>Me</b>\u{202e}", "redirect_uris": [CLAUDE]}),
    )
    .await;
    let client = Client::pasted(&world, CLAUDE).await;
    let changes = [
        ("client_id", registered["client_id"].as_str().unwrap()),
        ("state", "\"><script>"),
    ];
    let page = client.consent_page(&changes).await.text().await.unwrap();
    for part in ["Let <bdi>Claude</bdi>", "<dd>claude.ai ", "&#60;b&#62;Me"] {
        assert_has(&page, part);
    }
    for part in ["<b>", "<script", "\u{202e}", "autonomous"] {
        assert_lacks(&page, part);
    }
    assert_eq!(
        client
            .consent(&[("profile", "autonomous")])
            .send()
            .await
            .unwrap()
            .status(),
        400
    );
}

#[tokio::test]
async fn the_passphrase_works_as_a_phone_types_it_and_nothing_else_does() {
    let world = World::new();
    let _instance = world.start_local().await;
    let client = Client::pasted(&world, CLAUDE).await;
    let right = &client.passphrase;
    for typed in [
        format!(" {} ", right.to_uppercase()),
        right.replace('-', " "),
        right.replace('-', "–"),
        right.replace('-', ""),
    ] {
        client.code(&[("passphrase", &typed)]).await;
    }
    for typed in ["", "-", &right[..right.len() - 1], &format!("{right}a")] {
        let response = client
            .consent(&[("passphrase", typed)])
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 403, "{typed}");
        assert_lacks(&response.text().await.unwrap(), &right[..9]);
    }
}

#[tokio::test]
async fn a_code_is_bound_to_its_verifier_client_and_callback_and_works_once() {
    let world = World::new();
    let _instance = world.start_local().await;
    let (client, other) = (
        Client::public(&world, CLAUDE).await,
        Client::public(&world, CLAUDE).await,
    );
    let code = client.code(&[]).await;
    for (change, error) in [
        (("code_verifier", "another"), "invalid_grant"),
        (("code_verifier", ""), "invalid_request"),
        (("client_id", other.id.as_str()), "invalid_grant"),
        (
            ("redirect_uri", "https://claude.com/api/mcp/auth_callback"),
            "invalid_grant",
        ),
        (("resource", "https://other.example/mcp"), "invalid_target"),
    ] {
        assert_eq!(
            client.exchange(&code, &[change]).await.1["error"],
            error,
            "{change:?}"
        );
    }
    let (_, tokens) = client.exchange(&code, &[]).await;
    assert_eq!(client.mcp(&tokens).status().await, 200);
    assert_eq!(
        client.exchange(&code, &[]).await.1["error"],
        "invalid_grant"
    );
    assert_eq!(client.mcp(&tokens).status().await, 401);
}
