//! The owner's port: the actions as JSON, the panel's files, and metrics.
//!
//! It takes no cookie, so another tab has nothing to ride on, and a gate token means nothing here.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use bytes::Bytes;
use edgeward_ingress::Origin;
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, Frontend, Needs, Owner, actions, panel};
use crate::{
    config::Faults,
    gate::{
        door::Browser,
        listener::{authorization, header_text},
    },
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The two operations that are no actions: they tell of the connection, and hold no thread.
pub(super) const SESSION: &str = "session.get";
const WAIT: &str = "events.wait";
/// Shorter than any proxy's patience.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Malformed(pub serde_json::Error);

#[derive(Debug, thiserror::Error)]
#[error("The running edgeward is another version, and lacks this action. Restart it.")]
struct Unknown;

pub fn router(owner: Arc<Owner>) -> Router {
    Router::new()
        .route("/api/{name}", post(perform))
        .route("/sign-in", post(sign_in))
        .route("/metrics", get(metrics))
        .fallback(get(own_file))
        .layer(middleware::from_fn_with_state(Arc::clone(&owner), guard))
        .with_state(owner)
}

fn refuse(status: StatusCode, error: impl Into<String>) -> Response {
    ApiError::new(error.into()).respond(status)
}

async fn guard(State(owner): State<Arc<Owner>>, request: Request, next: Next) -> Response {
    guarded(if is_direct(request.headers()) && owner.live.is_some() {
        next.run(request).await
    } else {
        refuse(
            StatusCode::FORBIDDEN,
            "The panel answers only its own pages, on this machine. Run `edgeward panel`.",
        )
    })
}

/// With the headers that all of the app's answers have, at both doors.
pub(super) fn guarded(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        let header = response.headers_mut().entry(name);
        header.or_insert(HeaderValue::from_static(value));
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
    if name == SESSION {
        return Json(Browser::default()).into_response();
    }
    match call(owner, &name, &body, frontend).await {
        Ok(output) => Json(output).into_response(),
        Err(error) => refusal(&error),
    }
}

/// One operation, from either door.
pub(super) async fn call(
    owner: Arc<Owner>,
    name: &str,
    body: &[u8],
    frontend: Frontend,
) -> anyhow::Result<Value> {
    if name == WAIT {
        return Ok(wait(&owner, serde_json::from_slice(body).map_err(Malformed)?).await);
    }
    let action = actions().into_iter().find(|action| action.name == name);
    let perform = action.ok_or(Unknown)?.perform;
    let parameters = serde_json::from_slice(body).map_err(Malformed)?;
    let result = perform(Arc::clone(&owner), parameters, frontend).await;
    owner.app.end_disallowed_tasks().await;
    result
}

pub(super) fn refusal(error: &anyhow::Error) -> Response {
    let text = format!("{error:#}");
    if error.is::<Needs>() {
        ApiError::coded("machine_only", text).respond(StatusCode::FORBIDDEN)
    } else if error.is::<Malformed>() {
        ApiError::coded("malformed", text).respond(StatusCode::BAD_REQUEST)
    } else if error.is::<Unknown>() {
        ApiError::coded("unknown", text).respond(StatusCode::NOT_FOUND)
    } else if error.is::<Faults>() {
        refuse(StatusCode::BAD_REQUEST, text)
    } else {
        refuse(StatusCode::CONFLICT, text)
    }
}

#[derive(Deserialize)]
struct Wait {
    /// The count of changes that the caller has seen.
    after: Option<i64>,
}

/// A long poll, since some tunnels hold streams back.
async fn wait(owner: &Owner, Wait { after }: Wait) -> Value {
    let mut changes = owner.app.store.events().changes();
    let _ = tokio::time::timeout(
        LONGEST_WAIT,
        changes.wait_for(|count| Some(*count) != after),
    )
    .await;
    let count = *changes.borrow();
    json!({"count": count})
}

async fn own_file(uri: Uri, headers: HeaderMap) -> Response {
    file("", uri.path().trim_start_matches('/'), &headers)
}

/// `prefix` is the door's path, and `name` what follows it and its slash.
pub(super) fn file(prefix: &str, name: &str, headers: &HeaderMap) -> Response {
    panel::files::serve(prefix, name, headers)
        .unwrap_or_else(|| StatusCode::NOT_FOUND.into_response())
}

/// Trades a link's one-time code for a session.
async fn sign_in(State(owner): State<Arc<Owner>>, headers: HeaderMap) -> Response {
    match authorization(&headers, "Bearer").and_then(|code| panel::sign_in(&owner, code)) {
        Some(session) => Json(json!({"session": session.expose()})).into_response(),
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
