//! The socket of OpenAI's tunnel. It has `/mcp` alone, since the tunnel can't carry a sign-in.
//!
//! tunnel-client proves itself with the key of this run, and its calls are those of one grant.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::any,
};
use edgeward_common::secret::Secret;
use edgeward_ingress::{OPENAI_CLIENT, OPENAI_KEY_HEADER};
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::json;

use super::{Gate, bearer, blocking, header_text};
use crate::access::oauth::{self, Session};

struct Tunnel {
    gate: Arc<Gate>,
    /// It never leaves this process.
    token: Mutex<Option<Secret>>,
}

pub fn router(gate: Arc<Gate>) -> Router {
    let token = Mutex::default();
    (Router::new().route("/mcp", any(call))).with_state(Arc::new(Tunnel { gate, token }))
}

async fn call(State(tunnel): State<Arc<Tunnel>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let gate = Arc::clone(&tunnel.gate);
    let key = header_text(&parts.headers, OPENAI_KEY_HEADER);
    if !key.is_some_and(|key| gate.supervisor.ingress().key().matches(key)) {
        return refusal("This port is for edgeward's own tunnel-client.");
    }
    parts.headers.remove(OPENAI_KEY_HEADER);
    parts.headers.remove(header::ORIGIN);
    match blocking(move || tunnel.session()).await {
        Ok(Some(session)) => bearer::serve(&gate, &session, parts, body).await,
        Ok(None) => refusal(&format!(
            "The client {OPENAI_CLIENT} is revoked or has expired. Its owner can see that with `edgeward clients list`."
        )),
        Err(error) => oauth::Error::from(error).into_response(),
    }
}

impl Tunnel {
    /// None while the grant is revoked or expired.
    fn session(&self) -> rusqlite::Result<Option<Arc<Session>>> {
        let (authority, mut token) = (&self.gate.authority, self.token.lock());
        let valid_session = |token: &Secret| -> rusqlite::Result<_> {
            let session = match authority.cached_session(token) {
                None => authority.load_session(token)?,
                cached => cached,
            };
            Ok(session.filter(|session| session.is_valid_at(&self.gate.origin())))
        };
        if let Some(session) = token.as_ref().map(valid_session).transpose()?.flatten() {
            return Ok(Some(session));
        }
        let grant = authority.bridge_grant(OPENAI_CLIENT)?;
        if !grant.is_live() {
            return Ok(None);
        }
        valid_session(token.insert(authority.issue_access(&grant)?))
    }
}

/// Not 401, which would send ChatGPT looking for a sign-in.
fn refusal(message: &str) -> Response {
    let error =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": message}});
    (StatusCode::FORBIDDEN, Json(error)).into_response()
}
