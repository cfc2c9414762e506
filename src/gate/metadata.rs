//! Discovery documents: RFC 9728 for the resource, RFC 8414 for the authorization server.

use axum::{Json, extract::State, response::IntoResponse};
use edgeward_ingress::Origin;
use http::{HeaderMap, header};
use serde_json::{Value, json};

use super::Shared;
use crate::access::oauth::{OFFLINE_SCOPE, SCOPE};

pub const AUTH_METHODS: [&str; 3] = ["none", "client_secret_post", "client_secret_basic"];
pub const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

/// The origin can change, and a cache would go on naming the old one.
pub fn uncached(document: impl serde::Serialize) -> impl IntoResponse {
    (
        [
            (header::CACHE_CONTROL, "no-store"),
            (header::PRAGMA, "no-cache"),
        ],
        Json(document),
    )
}

pub async fn resource(State(gate): Shared, headers: HeaderMap) -> impl IntoResponse {
    gate.discovered(&headers);
    resource_document(&gate.origin(), "/mcp")
}

/// A client that was given the bare origin refuses a resource below it.
pub async fn root_resource(State(gate): Shared, headers: HeaderMap) -> impl IntoResponse {
    gate.discovered(&headers);
    resource_document(&gate.origin(), "/")
}

/// Claude wants the resource exactly as it was typed.
pub async fn slashed_resource(State(gate): Shared, headers: HeaderMap) -> impl IntoResponse {
    gate.discovered(&headers);
    resource_document(&gate.origin(), "/mcp/")
}

fn resource_document(origin: &Origin, path: &str) -> impl IntoResponse + use<> {
    uncached(json!({
        "resource": format!("{origin}{path}"),
        "resource_name": "edgeward",
        "authorization_servers": [origin],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }))
}

pub async fn server(State(gate): Shared, headers: HeaderMap) -> impl IntoResponse {
    gate.discovered(&headers);
    uncached(server_document(&gate.origin()))
}

/// For clients that look only here. Their parsers insist on these fields; no ID token is issued.
pub async fn openid(State(gate): Shared, headers: HeaderMap) -> impl IntoResponse {
    gate.discovered(&headers);
    let origin = gate.origin();
    let mut document = server_document(&origin);
    document["jwks_uri"] = format!("{origin}/.well-known/jwks.json").into();
    document["subject_types_supported"] = json!(["public"]);
    document["id_token_signing_alg_values_supported"] = json!(["RS256"]);
    uncached(document)
}

pub async fn no_keys() -> impl IntoResponse {
    Json(json!({"keys": []}))
}

fn server_document(origin: &Origin) -> Value {
    json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "revocation_endpoint": format!("{origin}/revoke"),
        "scopes_supported": [SCOPE, OFFLINE_SCOPE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "code_challenge_methods_supported": ["S256"],
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    })
}
