//! What the gate tells edgeward's own probes.

use std::sync::Arc;

use axum::Router;
use http::HeaderMap;

use super::Gate;

pub fn routes() -> Router<Arc<Gate>> {
    Router::new()
}

/// Probes pose as clients, but must not show up as one in the trace.
pub fn is_probe(_gate: &Gate, _headers: &HeaderMap) -> bool {
    false
}
