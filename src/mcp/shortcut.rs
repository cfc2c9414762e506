//! Answers a plainly valid `tools/call` or `tools/list` directly.
//!
//! rmcp starts a whole service for each stateless request, which costs more than most calls do.
//! This only recognises; it refuses nothing. Whatever is in any way unusual goes to rmcp.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode, header};
use parking_lot::RwLock;
use rmcp::model::{JsonObject, ListToolsResult, RequestId, ServerResult};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tokio_util::sync::CancellationToken;

use super::{Caller, Dispatcher, VERSION_HEADER, transport::VERSION_KEY};

/// One for each profile and era is the usual need.
const LISTS_KEPT: usize = 6;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    #[serde(default)]
    params: Params,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Params {
    name: Option<String>,
    arguments: JsonObject,
    #[serde(rename = "_meta")]
    meta: JsonObject,
}

#[derive(Clone, Copy, PartialEq)]
enum Era {
    Initialize,
    Discover,
}

pub(super) struct Shortcut {
    dispatcher: Arc<Dispatcher>,
    /// Comparing two lists is quick, since their schemas are shared; writing one out is not.
    written_lists: RwLock<Vec<(Era, ListToolsResult, Box<RawValue>)>>,
}

impl Shortcut {
    pub fn new(dispatcher: Arc<Dispatcher>) -> Self {
        Self {
            dispatcher,
            written_lists: RwLock::default(),
        }
    }

    /// None if rmcp must look at it. Nothing has run in that case.
    pub async fn answer(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Response> {
        let message: Message = serde_json::from_slice(body).ok()?;
        let era = era(&message, headers)?;
        match (message.method, message.params.name) {
            ("tools/list", None) => self.list(caller, era, &message.id),
            ("tools/call", Some(name)) => Some(
                self.call(caller, era, &message.id, name, message.params.arguments)
                    .await,
            ),
            _ => None,
        }
    }

    fn list(&self, caller: &Caller, era: Era, id: &RequestId) -> Option<Response> {
        let list = self.dispatcher.list(&caller.principal);
        if let Some((.., written)) = self
            .written_lists
            .read()
            .iter()
            .find(|kept| kept.0 == era && kept.1 == list)
        {
            return Some(respond(id, written, written.get().len()));
        }
        let written =
            to_raw_value(&shaped(ServerResult::ListToolsResult(list.clone()), era)).ok()?;
        let response = respond(id, &written, written.get().len());
        let mut kept = self.written_lists.write();
        kept.insert(0, (era, list, written));
        kept.truncate(LISTS_KEPT);
        Some(response)
    }

    async fn call(
        &self,
        caller: &Caller,
        era: Era,
        id: &RequestId,
        name: String,
        arguments: JsonObject,
    ) -> Response {
        let (dispatcher, caller, caller_gone) = (
            Arc::clone(&self.dispatcher),
            caller.clone(),
            CancellationToken::new(),
        );
        let _on_hanging_up = caller_gone.clone().drop_guard();
        // A task of its own, so that the call is wound up and audited even if the caller hangs up.
        match tokio::spawn(async move {
            dispatcher
                .call(&caller, &name, arguments, &caller_gone)
                .await
        })
        .await
        {
            Ok(Ok(result)) => {
                let text = result
                    .content
                    .iter()
                    .filter_map(|block| block.as_text())
                    .map(|block| block.text.len())
                    .sum::<usize>();
                respond(
                    id,
                    &shaped(ServerResult::CallToolResult(result), era),
                    text + text / 8,
                )
            }
            Ok(Err(error)) => {
                axum::Json(serde_json::json!({"jsonrpc": "2.0", "id": id, "error": error}))
                    .into_response()
            }
            Err(_panic) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

/// The protocol's era, if headers and body agree on it in the plainest way.
fn era(message: &Message, headers: &HeaderMap) -> Option<Era> {
    let is_just = |name: &str, expected: Option<&str>| {
        headers
            .get_all(name)
            .iter()
            .map(|value| value.as_bytes())
            .eq(expected.map(str::as_bytes))
    };
    if message.jsonrpc != "2.0" || !is_just("content-type", Some("application/json")) {
        return None;
    }
    let meta = &message.params.meta;
    match meta.get(VERSION_KEY) {
        None => [
            Some("2025-11-25"),
            Some("2025-06-18"),
            Some("2025-03-26"),
            None,
        ]
        .into_iter()
        .any(|revision| is_just(VERSION_HEADER, revision))
        .then_some(Era::Initialize),
        Some(revision) => (revision == "2026-07-28"
            && meta
                .get("io.modelcontextprotocol/clientCapabilities")
                .is_some_and(|capabilities| capabilities.is_object())
            && is_just(VERSION_HEADER, revision.as_str())
            && is_just("mcp-method", Some(message.method))
            && is_just("mcp-name", message.params.name.as_deref()))
        .then_some(Era::Discover),
    }
}

fn shaped(mut result: ServerResult, era: Era) -> ServerResult {
    if era == Era::Discover {
        result.fill_missing_result_type();
        result.fill_missing_cache_hints();
    } else {
        result.strip_result_type_for_legacy_peer();
        result.strip_cache_hints_for_legacy_peer();
        result.strip_non_object_output_for_legacy_peer();
    }
    result
}

fn respond(id: &RequestId, result: &impl Serialize, expected_bytes: usize) -> Response {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        jsonrpc: &'a str,
        id: &'a RequestId,
        result: &'a T,
    }
    let mut body = Vec::with_capacity(expected_bytes + 256);
    match serde_json::to_writer(
        &mut body,
        &Envelope {
            jsonrpc: "2.0",
            id,
            result,
        },
    ) {
        Ok(()) => (
            [(
                header::CONTENT_TYPE,
                header::HeaderValue::from_static("application/json"),
            )],
            body,
        )
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
