//! What the gate tells edgeward's own probes.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use http::HeaderMap;

use super::Gate;

/// The echo is served on `/mcp` itself, with the headers of a real stream, so that it meets the
/// same proxy rules. Without a live ticket there is nothing here.
pub fn answer(gate: &Gate, headers: &HeaderMap) -> Option<Response> {
    let events = gate.supervisor.echo().answer(headers)?;
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
    ];
    Some((headers, Body::from_stream(events)).into_response())
}
