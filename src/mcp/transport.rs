//! Hands requests to rmcp, first smoothing over what real clients send and rmcp would refuse.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use edgeward_common::json::has_more_values_than;
use http::{HeaderMap, HeaderValue, Request, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde_json::{Value, json, value::RawValue};

use super::{Caller, Dispatcher, handler::Handler};

pub const MAX_REQUEST_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 100_000;
const MAX_BATCH: usize = 32;
pub const VERSION_HEADER: &str = "mcp-protocol-version";
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const INVALID_REQUEST: i32 = -32600;

/// Marks a request whose headers were made by edgeward, and not by its client.
#[derive(Clone)]
pub struct Relayed;

pub struct Endpoint {
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
    for_relayed: StreamableHttpService<Handler, NeverSessionManager>,
}

impl Endpoint {
    pub fn new(dispatcher: Arc<Dispatcher>) -> Self {
        // Plain JSON, since some edges buffer streams. The gate has already checked Origin, and
        // proxies forward all sorts of Host.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_REQUEST_BYTES)
            .disable_allowed_hosts();
        let service = |checks_headers| {
            let handler = Handler {
                dispatcher: Arc::clone(&dispatcher),
                checks_headers,
            };
            StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config.clone())
        };
        Self {
            rmcp: service(true),
            for_relayed: service(false),
        }
    }

    pub async fn serve(&self, caller: Caller, mut parts: Parts, body: Bytes) -> Response {
        if has_more_values_than(MAX_VALUES, &body) {
            let why =
                format!("A request holds at most {MAX_VALUES} JSON values. Send less at once.");
            return refusal(StatusCode::PAYLOAD_TOO_LARGE, &why);
        }
        parts.extensions.insert(caller);
        // Clients send `*/*` or JSON alone, and the answer is JSON anyway.
        parts.headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        if body.trim_ascii_start().starts_with(b"[") {
            // Boxed, or every request would carry the room that a batch needs.
            return Box::pin(self.serve_batch(parts, body)).await;
        }
        repair_version_header(&mut parts, &body);
        self.serve_one(parts, body).await
    }

    async fn serve_one(&self, parts: Parts, body: Bytes) -> Response {
        let is_relayed = parts.extensions.get::<Relayed>().is_some();
        let service = if is_relayed {
            &self.for_relayed
        } else {
            &self.rmcp
        };
        service
            .handle(Request::from_parts(parts, Full::new(body)))
            .await
            .map(Body::new)
    }

    /// Revision 2025-03-26 alone has batches, and rmcp does not take them.
    async fn serve_batch(&self, parts: Parts, body: Bytes) -> Response {
        let version = parts.headers.get(VERSION_HEADER);
        if version.is_some_and(|version| version != "2025-03-26") {
            let why = "This protocol revision has no batches. Send one message a request.";
            return refusal(StatusCode::BAD_REQUEST, why);
        }
        let messages: Vec<&RawValue> = serde_json::from_slice(&body).unwrap_or_default();
        if !(1..=MAX_BATCH).contains(&messages.len()) {
            let why = format!("A batch is a JSON array of 1 to {MAX_BATCH} messages.");
            return refusal(StatusCode::BAD_REQUEST, &why);
        }
        let answers = messages.into_iter().map(|message| {
            self.answer_in_batch(parts.clone(), body.slice_ref(message.get().as_bytes()))
        });
        let answers: Vec<Value> = futures::future::join_all(answers)
            .await
            .into_iter()
            .flatten()
            .collect();
        if answers.is_empty() {
            StatusCode::ACCEPTED.into_response()
        } else {
            Json(answers).into_response()
        }
    }

    async fn answer_in_batch(&self, parts: Parts, message: Bytes) -> Option<Value> {
        let response = self.serve_one(parts, message.clone()).await;
        if response.status() == StatusCode::ACCEPTED {
            return None;
        }
        let body = response.into_body().collect().await.ok()?.to_bytes();
        Some(serde_json::from_slice(&body).unwrap_or_else(|_| {
            let id = serde_json::from_slice::<Value>(&message).unwrap_or_default()["id"].clone();
            invalid_request(&id, &String::from_utf8_lossy(&body))
        }))
    }
}

fn refusal(status: StatusCode, why: &str) -> Response {
    (status, Json(invalid_request(&Value::Null, why))).into_response()
}

fn invalid_request(id: &Value, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": INVALID_REQUEST, "message": message}})
}

/// Claude has sent a 2025-11-25 header over a 2026-07-28 body. The specification says to refuse
/// that; this one pairing is served instead, with the headers that the body's revision calls for.
fn repair_version_header(parts: &mut Parts, body: &[u8]) {
    let headers = &mut parts.headers;
    if headers
        .get(VERSION_HEADER)
        .is_none_or(|version| version != "2025-11-25")
        || memchr::memmem::find(body, b"2026-07-28").is_none()
    {
        return;
    }
    let message: Value = serde_json::from_slice(body).unwrap_or_default();
    if message["params"]["_meta"][VERSION_KEY] != "2026-07-28" || message["method"] == "initialize"
    {
        return;
    }
    parts.extensions.insert(Relayed);
    headers.remove(VERSION_HEADER);
    for (name, value) in &revision_headers(&message) {
        headers.entry(name).or_insert_with(|| value.clone());
    }
}

/// The headers that HTTP adds to a message that names its own revision, as from 2026-07-28 on.
pub fn revision_headers(message: &Value) -> HeaderMap {
    let revision = &message["params"]["_meta"][VERSION_KEY];
    [
        (VERSION_HEADER, revision),
        ("mcp-method", &message["method"]),
        ("mcp-name", &message["params"]["name"]),
    ]
    .into_iter()
    .filter(|_| revision.is_string())
    .filter_map(|(name, value)| {
        Some((
            header::HeaderName::from_static(name),
            value.as_str()?.parse().ok()?,
        ))
    })
    .collect()
}
