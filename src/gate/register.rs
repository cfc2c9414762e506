//! `/register`: dynamic client registration (RFC 7591). Unknown fields and grant types are ignored.

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Gate, Shared, blocking, header_text,
    metadata::{AUTH_METHODS, GRANT_TYPES, uncached},
    unverified, visitor,
};
use crate::{
    access::oauth::{ClientMetadata, Error, OFFLINE_SCOPE, SCOPE, callbacks::Callback},
    audit::Outcome,
    health::attempts::{Step, Visitor},
};

const MAX_CALLBACKS: usize = 16;

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    redirect_uris: Vec<String>,
    client_name: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

pub async fn register(State(gate): Shared, headers: HeaderMap, body: Bytes) -> Response {
    let flood = gate
        .authority
        .admit_registration(claimed_address(&headers))
        .err();
    let answer = blocking(move || registered(&gate, &headers, &body, flood.is_none()));
    match (answer.await, flood) {
        (Ok(client), _) => (StatusCode::CREATED, uncached(client)).into_response(),
        (Err(error), Some(wait)) if error.code == Error::UNAVAILABLE => (
            StatusCode::TOO_MANY_REQUESTS,
            [(header::RETRY_AFTER, wait.seconds())],
            uncached(error),
        )
            .into_response(),
        (Err(error), _) => error.into_response(),
    }
}

fn claimed_address(headers: &HeaderMap) -> Option<&str> {
    header_text(headers, "x-forwarded-for")?
        .rsplit(',')
        .next()
        .map(str::trim)
}

/// Past the rate limit nothing is stored on the disk: neither the client nor an audit row.
fn registered(
    gate: &Gate,
    headers: &HeaderMap,
    body: &[u8],
    is_stored: bool,
) -> Result<Value, Error> {
    let log_refusal = |error: &Error| {
        gate.attempt_log.refused(
            visitor(headers),
            Step::Registration,
            error.description,
            None,
        );
    };
    let audit = |name: &str, callback: &str, outcome| {
        if is_stored {
            let who = &unverified(name);
            gate.audit_sign_in(headers, who, "register", callback, outcome);
        }
    };
    let metadata: Metadata = serde_json::from_slice(body)
        .map_err(|_| {
            Error::new(
                "invalid_client_metadata",
                "Send a JSON object with redirect_uris, a list of URLs.",
            )
        })
        .inspect_err(log_refusal)?;
    let policy = gate.policy.current();
    // One callback that we don't take must not sink the others.
    let (uris, callbacks): (Vec<&String>, Vec<Callback>) = (metadata.redirect_uris.iter())
        .filter_map(|uri| Some((uri, Callback::accept(uri, &policy.config.gate.callbacks)?)))
        .take(MAX_CALLBACKS)
        .unzip();
    let Some(first) = callbacks.first() else {
        let error = Error::new(
            "invalid_redirect_uri",
            "None of the redirect_uris is allowed. The owner can allow one with `edgeward callbacks add URL`.",
        );
        let (name, uri) = (
            metadata.client_name.as_deref(),
            metadata.redirect_uris.first().map(String::as_str),
        );
        gate.attempt_log.refused(
            Visitor {
                name,
                ..visitor(headers)
            },
            Step::Registration,
            "Its callback is not allowed.",
            uri,
        );
        audit(
            name.unwrap_or("no name"),
            uri.unwrap_or_default(),
            Outcome::Refused,
        );
        return Err(error);
    };
    // The RFC's default is a secret; a method that we lack is answered with the one all clients have.
    let method = metadata
        .token_endpoint_auth_method
        .as_deref()
        .unwrap_or("client_secret_basic");
    let method = AUTH_METHODS
        .into_iter()
        .find(|known| *known == method)
        .unwrap_or("none");
    let metadata = ClientMetadata::new(
        metadata.client_name.as_deref(),
        &callbacks,
        method != "none",
    );
    let registration = if is_stored {
        gate.authority.register(metadata)
    } else {
        gate.authority.register_sealed(metadata)
    };
    let registration = registration.inspect_err(log_refusal)?;

    let (client, name) = (&registration.client, registration.client.name_at(first));
    gate.attempt_log.reached(
        Visitor {
            client_id: Some(&client.id),
            name: Some(&name),
            ..visitor(headers)
        },
        Step::Registration,
    );
    audit(&name, first.url().as_str(), Outcome::Ok);
    let mut answer = json!({
        "client_id": client.id,
        "client_id_issued_at": jiff::Timestamp::now().as_second(),
        "client_name": client.claimed_name.as_ref().unwrap_or(&name),
        "redirect_uris": uris,
        "token_endpoint_auth_method": method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "scope": format!("{SCOPE} {OFFLINE_SCOPE}"),
    });
    if let Some(secret) = &registration.secret {
        answer["client_secret"] = secret.expose().into();
        answer["client_secret_expires_at"] = 0.into();
    }
    Ok(answer)
}
