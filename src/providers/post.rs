//! Posts a call or a request for the list over HTTP, and repairs the answer's text before it is parsed.
//!
//! rmcp's own client drops a whole answer for half an emoji, and keeps its bytes to itself.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use edgeward_common::text::printable;
use futures::{StreamExt, TryStreamExt};
use http::{StatusCode, header};
use rmcp::{
    model::JsonRpcMessage,
    transport::{
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            AuthRequiredError, InsufficientScopeError, StreamableHttpPostResponse as Response,
            StreamableHttpResponseLimits as Limits,
        },
    },
};
use sse_stream::SseStream;

use super::{http::HttpError, stdio};

pub async fn post(
    request: reqwest::RequestBuilder,
    session: Option<Arc<str>>,
    limits: Limits,
) -> Result<Response, HttpError> {
    let mut request = request.header(header::ACCEPT, "text/event-stream, application/json");
    if let Some(session) = &session {
        request = request.header("mcp-session-id", &**session);
    }
    let mut response = request.send().await?;
    let text_of = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let kind = text_of(header::CONTENT_TYPE).unwrap_or_default();
    let status = response.status();
    match (status, text_of(header::WWW_AUTHENTICATE)) {
        (StatusCode::UNAUTHORIZED, challenge) => return Err(challenged(challenge)),
        (StatusCode::FORBIDDEN, Some(challenge)) => {
            let lack = InsufficientScopeError::new(challenge, None);
            return Err(HttpError::InsufficientScope(lack));
        }
        (StatusCode::NOT_FOUND, _) if session.is_some() => return Err(HttpError::SessionExpired),
        (StatusCode::ACCEPTED | StatusCode::NO_CONTENT, _) => return Ok(Response::Accepted),
        _ => {}
    }
    if status.is_success() && kind.to_ascii_lowercase().starts_with("text/event-stream") {
        let events = events(response, limits.max_sse_event_size);
        return Ok(Response::Sse(events, None));
    }
    let (mut body, max_size) = (Vec::new(), limits.max_json_response_size);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_size {
            return Err(HttpError::ResponseBodyTooLarge { max_size });
        }
        body.extend_from_slice(&chunk);
    }
    match stdio::parsed(&body) {
        Some(message) if status.is_success() || matches!(message, JsonRpcMessage::Error(_)) => {
            Ok(Response::Json(message, None))
        }
        _ => {
            let start = printable(&String::from_utf8_lossy(&body), 1_000);
            let fault = format!("HTTP {status}: {start}");
            Err(HttpError::UnexpectedServerResponse(fault.into()))
        }
    }
}

/// A server may leave out the header, and name its authorization server only in its metadata.
pub fn challenged(challenge: Option<String>) -> HttpError {
    HttpError::AuthRequired(AuthRequiredError::new(challenge.unwrap_or_default()))
}

fn events(response: reqwest::Response, most: usize) -> BoxedSseResponse {
    let since_event = Arc::new(AtomicUsize::new(0));
    let (pending, mut decoder) = (Arc::clone(&since_event), encoding_rs::UTF_8.new_decoder());
    let text = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        if pending.fetch_add(chunk.len(), Ordering::Relaxed) + chunk.len() > most {
            return Err(io::Error::other(format!("an event is over {most} bytes")));
        }
        let room = decoder.max_utf8_buffer_length(chunk.len());
        let mut text = String::with_capacity(room.unwrap_or_default());
        let _ = decoder.decode_to_string(&chunk, &mut text, false);
        Ok(Bytes::from(text))
    });
    let events = SseStream::from_bytes_stream(text).map_ok(move |mut event| {
        since_event.store(0, Ordering::Relaxed);
        event.data = event.data.map(|data| stdio::repaired(data.as_bytes()));
        event
    });
    events.boxed()
}
