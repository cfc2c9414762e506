//! The owner's port: the actions as JSON, the panel's files, and metrics.
//!
//! It takes no cookie, so another tab has nothing to ride on, and a gate token means nothing here.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use edgeward_ingress::Origin;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Frontend, Owner, actions, panel};
use crate::{
    config::Faults,
    gate::listener::{authorization, header_text},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The body of every refusal or failure.
#[derive(Serialize, Deserialize)]
pub struct ApiError {
    pub error: String,
}

pub fn router(owner: Arc<Owner>) -> Router {
    Router::new()
        .route("/api/{name}", post(perform))
        .route("/sign-in", post(sign_in))
        .route("/metrics", get(metrics))
        .fallback(get(panel::asset))
        .layer(middleware::from_fn_with_state(Arc::clone(&owner), guard))
        .with_state(owner)
}

fn refuse(status: StatusCode, error: impl Into<String>) -> Response {
    let error = error.into();
    (status, Json(ApiError { error })).into_response()
}

async fn guard(State(owner): State<Arc<Owner>>, request: Request, next: Next) -> Response {
    let mut response = if is_direct(request.headers()) && owner.live.is_some() {
        next.run(request).await
    } else {
        refuse(
            StatusCode::FORBIDDEN,
            "The panel answers only its own pages, on this machine. Run `edgeward panel`.",
        )
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Addressed to loopback by name, which DNS rebinding can't fake, from no other site, and through
/// no proxy. The port is free, so that `ssh -L` works.
fn is_direct(headers: &HeaderMap) -> bool {
    let own = header_text(headers, header::HOST).map(|host| format!("http://{host}"));
    own.is_some_and(|own| {
        Origin::parse(&own).is_ok_and(|origin| origin.is_loopback())
            && headers
                .get(header::ORIGIN)
                .is_none_or(|origin| *origin == own)
    }) && ["forwarded", "x-forwarded-for", "x-forwarded-host"]
        .iter()
        .all(|name| !headers.contains_key(*name))
}

fn frontend(owner: &Owner, headers: &HeaderMap) -> Option<Frontend> {
    let (live, key) = (owner.live.as_ref()?, authorization(headers, "Bearer")?);
    if live.contact.key.matches(key) {
        Some(Frontend::Cli)
    } else {
        live.sessions.is_open(key).then_some(Frontend::Panel)
    }
}

async fn perform(
    State(owner): State<Arc<Owner>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(frontend) = frontend(&owner, &headers) else {
        return refuse(
            StatusCode::UNAUTHORIZED,
            "Sign in with the link that `edgeward panel` prints.",
        );
    };
    let Some(action) = actions().into_iter().find(|action| action.name == name) else {
        return refuse(
            StatusCode::NOT_FOUND,
            "The running edgeward is another version, and lacks this action. Restart it.",
        );
    };
    let Ok(parameters) = serde_json::from_slice::<Value>(&body) else {
        return refuse(StatusCode::BAD_REQUEST, "The body is not JSON.");
    };
    let result = (action.perform)(Arc::clone(&owner), parameters, frontend).await;
    owner.app.end_disallowed_tasks().await;
    match result {
        Ok(output) => Json(output).into_response(),
        Err(error) if error.is::<Faults>() => refuse(StatusCode::BAD_REQUEST, format!("{error:#}")),
        Err(error) => refuse(StatusCode::CONFLICT, format!("{error:#}")),
    }
}

/// Trades a link's one-time code for a session.
async fn sign_in(State(owner): State<Arc<Owner>>, headers: HeaderMap) -> Response {
    match authorization(&headers, "Bearer").and_then(|code| panel::sign_in(&owner, code)) {
        Some(session) => Json(serde_json::json!({"session": session.expose()})).into_response(),
        None => refuse(
            StatusCode::UNAUTHORIZED,
            "This link was already used, or has expired.",
        ),
    }
}

async fn metrics(State(owner): State<Arc<Owner>>) -> Response {
    match super::metrics::text(&owner) {
        Ok(text) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
