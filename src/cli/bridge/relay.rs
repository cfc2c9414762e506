//! Carries one message to the gate and brings back the answer, across restarts of the instance.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use edgeward_common::secret::Secret;
use http::{HeaderValue, StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    cli::{
        Session, output,
        session::{ask, local_client},
    },
    instance::lock::Contact,
    mcp::{VERSION_HEADER, revision_headers},
    owner::{NOT_RUNNING, tokens::OpenBridge},
};

/// How long a message waits for an instance that was there before to come back.
const RESTART_PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(100);

pub struct Relay {
    session: Session,
    name: String,
    http: reqwest::Client,
    token: tokio::sync::Mutex<Option<Secret>>,
    has_connected: AtomicBool,
    /// What `initialize` agreed on, which HTTP repeats in a header.
    revision: Mutex<Option<HeaderValue>>,
}

impl Relay {
    pub fn new(session: Session, name: String) -> anyhow::Result<Self> {
        Ok(Self {
            session,
            name,
            http: local_client()?,
            token: Default::default(),
            has_connected: false.into(),
            revision: Mutex::default(),
        })
    }

    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Relaxed)
    }

    /// Says at once, on stderr, why calls would fail.
    pub async fn announce(&self) {
        let ready = async {
            self.token(&self.session.instance()?.context(NOT_RUNNING)?)
                .await
        };
        if let Err(error) = ready.await {
            output::error(&error);
        }
    }

    pub async fn answer(&self, message: &Value, body: Bytes) -> Option<String> {
        match self.exchange(message, body).await {
            Ok(answer) => answer,
            Err(fault) => Some(error(&message["id"], &format!("{fault:#}"))),
        }
    }

    async fn exchange(&self, message: &Value, body: Bytes) -> anyhow::Result<Option<String>> {
        let response = self.deliver(message, body).await?;
        let status = response.status();
        let text = response.text().await.map_err(|_| stopped_in_mid_call())?;
        if status == StatusCode::ACCEPTED {
            return Ok(None);
        }
        if !status.is_success() && !text.starts_with(r#"{"jsonrpc""#) {
            bail!("edgeward refused the message: {}", text.trim());
        }
        if message["method"] == "initialize" {
            let answer: Value = serde_json::from_str(&text)?;
            let agreed = answer["result"]["protocolVersion"].as_str();
            *self.revision.lock() = agreed.and_then(|revision| revision.parse().ok());
        }
        Ok(Some(text))
    }

    /// Sends again only what certainly did not run.
    async fn deliver(&self, message: &Value, body: Bytes) -> anyhow::Result<reqwest::Response> {
        let mut headers = revision_headers(message);
        if message["method"] != "initialize"
            && let Some(revision) = self.revision.lock().clone()
        {
            headers.entry(VERSION_HEADER).or_insert(revision);
        }
        let started = Instant::now();
        loop {
            // Looked up each time, so that the token never goes to whatever took the port since.
            if let Some(contact) = self.session.instance()? {
                let request = self
                    .http
                    .post(format!("{}/mcp", contact.gate))
                    .bearer_auth(self.token(&contact).await?.expose());
                let request = request
                    .header(header::CONTENT_TYPE, "application/json")
                    .headers(headers.clone());
                match request.body(body.clone()).send().await {
                    Ok(response) if response.status() == StatusCode::UNAUTHORIZED => {
                        *self.token.lock().await = None
                    }
                    Ok(response) => return Ok(response),
                    Err(error) if error.is_connect() => {}
                    Err(_) => return Err(stopped_in_mid_call()),
                }
            }
            if !self.has_connected() || started.elapsed() > RESTART_PATIENCE {
                bail!(NOT_RUNNING);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn token(&self, contact: &Contact) -> anyhow::Result<Secret> {
        let mut token = self.token.lock().await;
        if let Some(token) = &*token {
            return Ok(token.clone());
        }
        let name = self.name.clone();
        let opened = ask(contact, &OpenBridge { name }).await?;
        self.has_connected.store(true, Relaxed);
        Ok(token.insert(opened.token.into()).clone())
    }
}

fn stopped_in_mid_call() -> anyhow::Error {
    anyhow!(
        "edgeward stopped during this call, which may or may not have run; check before you repeat it"
    )
}

pub fn error(id: &Value, message: &str) -> String {
    let code = if id.is_null() { -32700 } else { -32000 };
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
}
