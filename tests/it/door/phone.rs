//! A browser and its authenticator, in software, so that a test can get each detail wrong.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use reqwest::{RequestBuilder, Response};
use ring::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::support::{
    Mcp, Process, World, http,
    oauth::{answer, text},
};

pub const HOST: &str = "door.example.com";
pub const ORIGIN: &str = "https://door.example.com";
/// The user was present, and was verified.
pub const TOUCHED: u8 = 0b101;

/// Behind a proxy that the tests play themselves.
pub async fn machine() -> (World, Process, Mcp) {
    let mut world = World::new();
    let instance = start(world.with_system_programs()).await;
    let mcp = world.client("tester", "operate").await;
    (world, instance, mcp)
}

pub async fn start(world: &World) -> Process {
    world.start(&["--origin", ORIGIN, "--root", "shared"]).await
}

/// Gives the request's id.
pub async fn asks(mcp: &Mcp, command: &str) -> String {
    let refusal = mcp.err("run_cmd", json!({"command": command})).await;
    let (_, id) = refusal.split_once("/approve/").expect(&refusal);
    id.chars().take_while(char::is_ascii_lowercase).collect()
}

pub async fn page(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub struct Phone {
    gate: String,
    pub cookie: String,
}

impl Phone {
    pub fn stranger(world: &World) -> Self {
        Self {
            gate: world.gate(),
            cookie: String::new(),
        }
    }

    pub async fn signed_in(world: &World) -> Self {
        let (mut phone, passphrase) = (Self::stranger(world), world.passphrase().await);
        let form = phone.post("/owner").form(&[("passphrase", passphrase)]);
        assert_eq!(phone.send(form).await.status(), 303);
        phone
    }

    /// From then on it proves itself by a touch.
    pub async fn with_passkey(world: &World) -> (Self, Passkey) {
        let (phone, passkey) = (Self::signed_in(world).await, Passkey::new());
        let (status, body) = phone.enrol(&passkey).await;
        assert_eq!(status, 200, "{body}");
        (phone, passkey)
    }

    pub async fn enrol(&self, passkey: &Passkey) -> (u16, Value) {
        let (status, options) =
            answer(self.post("/owner/passkeys/begin").send().await.unwrap()).await;
        if status != 200 {
            return (status, options);
        }
        let finish = self
            .post("/owner/passkeys/finish")
            .json(&passkey.create(&options));
        answer(finish.send().await.unwrap()).await
    }

    /// Keeps the cookie that it is given.
    pub async fn send(&mut self, request: RequestBuilder) -> Response {
        let response = request.send().await.unwrap();
        if let Some(cookie) = response.headers().get("set-cookie") {
            self.cookie = cookie
                .to_str()
                .unwrap()
                .split(';')
                .next()
                .unwrap()
                .to_owned();
        }
        response
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        (http().get(format!("{}{path}", self.gate))).header("cookie", &self.cookie)
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.post_from(ORIGIN, path)
    }

    pub fn post_from(&self, origin: &str, path: &str) -> RequestBuilder {
        let request = http().post(format!("{}{path}", self.gate));
        request
            .header("cookie", &self.cookie)
            .header("origin", origin)
    }

    pub async fn call(&self, name: &str, parameters: Value) -> (u16, Value) {
        self.call_signed(name, parameters, "").await
    }

    pub async fn call_signed(&self, name: &str, parameters: Value, signed: &str) -> (u16, Value) {
        let request = self.post(&format!("/owner/api/{name}")).json(&parameters);
        answer(request.header("x-passkey", signed).send().await.unwrap()).await
    }

    pub async fn is_signed_in(&self) -> bool {
        page(self.post("/owner/api/status").body("{}")).await.0 == 200
    }

    /// As the pages' script asks for it.
    pub async fn challenge(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let ask = self
            .post(path)
            .form(&[fields, &[("passkey", "ask")]].concat());
        text(&answer(ask.send().await.unwrap()).await.1["challenge"])
    }
}

pub struct Passkey {
    id: [u8; 16],
    key: EcdsaKeyPair,
}

impl Passkey {
    pub fn new() -> Self {
        let (kind, random) = (&ECDSA_P256_SHA256_ASN1_SIGNING, SystemRandom::new());
        let key = EcdsaKeyPair::generate_pkcs8(kind, &random).unwrap();
        Self {
            id: edgeward_common::secret::random_bytes(),
            key: EcdsaKeyPair::from_pkcs8(kind, key.as_ref(), &random).unwrap(),
        }
    }

    /// The counter stays at zero, as that of a synced passkey does.
    fn data(host: &str, flags: u8) -> Vec<u8> {
        [
            digest(&SHA256, host.as_bytes()).as_ref(),
            &[flags, 0, 0, 0, 0],
        ]
        .concat()
    }

    fn credential(&self, response: Value) -> Value {
        let id = BASE64.encode(self.id);
        json!({"id": id, "rawId": id, "type": "public-key", "response": response})
    }

    fn create(&self, options: &Value) -> Value {
        let client =
            json!({"type": "webauthn.create", "challenge": options["challenge"], "origin": ORIGIN});
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let cose_key = [
            b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20",
            x,
            b"\x22\x58\x20",
            y,
        ]
        .concat();
        let head = Self::data(&text(&options["rp"]["id"]), TOUCHED | 0x40);
        let data = [&head[..], &[0; 16], &[0, 16], &self.id, &cose_key].concat();
        let object = [
            &b"\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58"[..],
            &[data.len() as u8],
            &data,
        ]
        .concat();
        self.credential(json!({
            "attestationObject": BASE64.encode(object),
            "clientDataJSON": BASE64.encode(client.to_string()),
        }))
    }

    pub fn touch(&self, challenge: &str) -> String {
        self.sign(challenge, json!({}), HOST, TOUCHED)
    }

    /// `changes` are made to the client's data.
    pub fn sign(&self, challenge: &str, changes: Value, host: &str, flags: u8) -> String {
        let mut client = json!({"type": "webauthn.get", "challenge": challenge, "origin": ORIGIN});
        (client.as_object_mut().unwrap()).extend(changes.as_object().unwrap().clone());
        let (client, data) = (client.to_string(), Self::data(host, flags));
        let signed = [&data, digest(&SHA256, client.as_bytes()).as_ref()].concat();
        let response = json!({
            "authenticatorData": BASE64.encode(data),
            "clientDataJSON": BASE64.encode(client),
            "signature": BASE64.encode(self.key.sign(&SystemRandom::new(), &signed).unwrap()),
        });
        self.credential(response).to_string()
    }

    /// Another key under this one's id.
    pub fn lookalike(&self) -> Self {
        Self {
            id: self.id,
            ..Self::new()
        }
    }
}
