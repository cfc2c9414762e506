//! `/mcp`: the token is checked before the method, the headers or a byte of the body.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use edgeward_common::secret::Secret;
use edgeward_ingress::Origin;
use http::{StatusCode, Uri, header, request::Parts};
use tokio::sync::Semaphore;

use super::{Gate, Shared, authorization, guards, in_turn, pages};
use crate::{
    access::oauth::{self, GrantKind, SCOPE, Session},
    gate::listener::Connection,
    health::attempts::Step,
    mcp::{Caller, Relayed},
};

/// Apart from the sign-in routes' turns, so that a call never waits behind a write.
static LOOKUPS: Semaphore = Semaphore::const_new(2);

/// People leave `/mcp` off a connector's URL. Only a browser's visit is not a client's request.
pub async fn root(gate: Shared, request: Request) -> Response {
    if request.method().is_safe() && !request.headers().contains_key(header::AUTHORIZATION) {
        return pages::not_found().await;
    }
    mcp(gate, request).await
}

pub async fn mcp(State(gate): Shared, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    // HTTP/2 names the host in the URI, and the route is told from the header.
    if let Some(Ok(host)) = parts.uri.authority().map(|host| host.as_str().parse()) {
        parts.headers.entry(header::HOST).or_insert(host);
    }
    let origin = gate.origin();
    let Some(token) = authorization(&parts.headers, "Bearer") else {
        let mut refusal = challenge(&origin, &parts.uri, false);
        let accepted = super::header_text(&parts.headers, header::ACCEPT).unwrap_or_default();
        if parts.method.is_safe() && accepted.starts_with("text/html") {
            // The challenge stays, for a client that only sounds like a browser.
            refusal.headers_mut().remove(header::CONTENT_TYPE);
            return (refusal.into_parts().0.headers, pages::address(&gate)).into_response();
        }
        gate.discovered(&parts.headers);
        return refusal;
    };
    let token = Secret::from(token.to_owned());
    let mut session = gate.authority.cached_session(&token);
    if session.is_none() {
        let authority = gate.authority.clone();
        session = match in_turn(&LOOKUPS, move || authority.load_session(&token)).await {
            Ok(session) => session,
            Err(error) => return oauth::Error::from(error).into_response(),
        };
    }
    let Some(session) = session.take_if(|session| session.is_valid_at(&origin)) else {
        if let Some(reason) = why_stale(session.as_deref(), &origin) {
            gate.turned_away(&parts.headers, Step::Token, &reason);
        }
        return challenge(&origin, &parts.uri, true);
    };
    if guards::extension_of(&parts.headers) != session.grant.extension {
        return guards::wrong_extension();
    }
    if session.grant.kind == GrantKind::Bridge {
        parts.extensions.insert(Relayed);
    }
    if session
        .grant
        .audience
        .as_ref()
        .is_some_and(|audience| !audience.is_loopback())
        && gate.supervisor.is_private()
    {
        // It signed in from outside, so it came through a proxy, if one that left no mark.
        return guards::refuse_forwarded(&gate);
    }
    serve(&gate, &session, parts, body).await
}

/// None for an access token that has merely run out: its client refreshes it.
fn why_stale(session: Option<&Session>, origin: &Origin) -> Option<String> {
    let cause = match session.map(|session| &session.grant) {
        None => "Its token is unknown here, or was revoked".to_owned(),
        Some(grant) if !grant.is_live() => "Its access has ended".to_owned(),
        Some(grant) => {
            let old = grant.audience.as_ref().filter(|_| !grant.is_for(origin))?;
            format!("Its token is for {old}, another URL")
        }
    };
    Some(format!(
        "{cause}. If it does not ask you to sign in, remove the connector and add {origin}/mcp again."
    ))
}

/// A request of a client that has proved itself.
pub async fn serve(gate: &Gate, session: &Session, parts: Parts, body: Body) -> Response {
    let origin = gate.origin();
    if let Some(connection) = parts.extensions.get::<Arc<Connection>>() {
        connection.trust();
    }
    if gate.authority.note_use(session) {
        gate.attempt_log.first_call(&session.grant.id);
    }
    let route = gate.route(&parts.headers, Some(&session.grant));
    gate.supervisor.saw_request(route);
    let caller = Caller {
        principal: Arc::clone(&session.principal),
        route,
        origin: if origin.is_loopback() {
            gate.edges.origin_for_owner()
        } else {
            origin
        },
    };
    match gate.bodies.of_mcp(body).await {
        Ok((body, _room)) => gate.mcp.serve(caller, parts, body).await,
        Err(refusal) => refusal.into_response(),
    }
}

/// A request with no token gets no `error`, as RFC 6750 says; Grok gives up when it sees one.
fn challenge(origin: &Origin, uri: &Uri, had_token: bool) -> Response {
    let path = uri.path();
    let mut challenge = format!(
        r#"Bearer resource_metadata="{origin}/.well-known/oauth-protected-resource{path}", scope="{SCOPE}""#
    );
    let body = if had_token {
        challenge.push_str(r#", error="invalid_token""#);
        oauth::Error::new("invalid_token", "The token is unknown, expired or revoked.")
    } else {
        oauth::Error::new(
            "unauthorized",
            "Add this URL to your chat as a connector, and sign in there.",
        )
    };
    (
        StatusCode::UNAUTHORIZED,
        [(header::WWW_AUTHENTICATE, challenge)],
        Json(body),
    )
        .into_response()
}
