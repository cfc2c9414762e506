//! Signs in as a client and its user's browser would, one request at a time.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use reqwest::Response;
use serde_json::{Value, json};
use url::Url;

use super::{Mcp, World};

pub const VERIFIER: &str = "a-verifier-of-the-length-that-rfc-7636-asks-for-0123456789";
pub const CLAUDE: &str = "https://claude.ai/api/mcp/auth_callback";

#[derive(Clone)]
pub struct Client {
    pub http: reqwest::Client,
    /// Where requests are sent.
    pub base: String,
    pub id: String,
    pub secret: Option<String>,
    pub callback: String,
    pub passphrase: String,
}

pub fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not text: {value}"))
        .to_owned()
}

pub async fn register(world: &World, metadata: Value) -> (u16, Value) {
    answer(
        super::http()
            .post(format!("{}/register", world.gate()))
            .json(&metadata)
            .send()
            .await
            .unwrap(),
    )
    .await
}

pub async fn answer(response: Response) -> (u16, Value) {
    (response.status().as_u16(), response.json().await.unwrap())
}

/// One parameter of the URL that a response redirects to.
pub fn redirected_with(response: &Response, name: &str) -> Option<String> {
    let url = Url::parse(response.headers().get("location")?.to_str().unwrap()).unwrap();
    url.query_pairs()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

impl Client {
    /// The confidential client whose id and secret the owner pastes.
    pub async fn pasted(world: &World, callback: &str) -> Self {
        let credentials = world.json(&["credentials"]).await;
        Self {
            http: super::http(),
            base: world.gate(),
            id: text(&credentials["client_id"]),
            secret: Some(text(&credentials["client_secret"])),
            callback: callback.to_owned(),
            passphrase: text(&credentials["passphrase"]),
        }
    }

    /// A public client that registers itself.
    pub async fn public(world: &World, callback: &str) -> Self {
        let metadata = json!({"client_name": "Test client", "redirect_uris": [callback], "token_endpoint_auth_method": "none"});
        let (status, client) = register(world, metadata).await;
        assert_eq!(status, 201, "{client}");
        Self {
            id: text(&client["client_id"]),
            secret: None,
            ..Self::pasted(world, callback).await
        }
    }

    /// A valid authorization request, with `changes` made to it. An empty value leaves one out.
    pub fn params(&self, changes: &[(&str, &str)]) -> Vec<(String, String)> {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(
            &ring::digest::SHA256,
            VERIFIER.as_bytes(),
        ));
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", &self.callback),
            ("state", "s"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        changed(&usual, changes)
    }

    pub async fn consent_page(&self, changes: &[(&str, &str)]) -> Response {
        self.http
            .get(format!("{}/authorize", self.base))
            .query(&self.params(changes))
            .send()
            .await
            .unwrap()
    }

    /// The consent form, filled in with the right passphrase unless `changes` has another.
    pub fn consent(&self, changes: &[(&str, &str)]) -> reqwest::RequestBuilder {
        let mut fields = self.params(changes);
        if !changes.iter().any(|(name, _)| *name == "passphrase") {
            fields.push(("passphrase".to_owned(), self.passphrase.clone()));
        }
        self.http
            .post(format!("{}/authorize", self.base))
            .form(&fields)
    }

    pub async fn code(&self, changes: &[(&str, &str)]) -> String {
        let response = self.consent(changes).send().await.unwrap();
        redirected_with(&response, "code").unwrap_or_else(|| panic!("no code: {response:?}"))
    }

    /// Posts to `/token` or `/revoke`, with this client's id and secret.
    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> (u16, Value) {
        let own = [
            ("client_id", self.id.as_str()),
            ("client_secret", self.secret.as_deref().unwrap_or_default()),
        ];
        answer(
            self.http
                .post(format!("{}{path}", self.base))
                .form(&changed(&own, fields))
                .send()
                .await
                .unwrap(),
        )
        .await
    }

    pub async fn exchange(&self, code: &str, changes: &[(&str, &str)]) -> (u16, Value) {
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", &self.callback),
        ];
        self.post("/token", &[&usual, changes].concat()).await
    }

    /// The token response of a whole sign-in.
    pub async fn sign_in(&self) -> Value {
        let (status, tokens) = self.exchange(&self.code(&[]).await, &[]).await;
        assert_eq!(status, 200, "{tokens}");
        tokens
    }

    pub async fn refresh(&self, tokens: &Value) -> (u16, Value) {
        self.post(
            "/token",
            &[
                ("grant_type", "refresh_token"),
                ("refresh_token", &text(&tokens["refresh_token"])),
            ],
        )
        .await
    }

    pub fn mcp(&self, tokens: &Value) -> Mcp {
        Mcp {
            http: self.http.clone(),
            ..Mcp::new(&self.base, &text(&tokens["access_token"]))
        }
    }
}

/// Later values replace earlier ones of the same name, and empty ones are left out.
fn changed(usual: &[(&str, &str)], changes: &[(&str, &str)]) -> Vec<(String, String)> {
    let fields: std::collections::BTreeMap<&str, &str> =
        usual.iter().chain(changes).copied().collect();
    fields
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect()
}
