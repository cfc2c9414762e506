//! `/token` and `/revoke`, with the client's secret by post or by basic authentication.

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    response::{IntoResponse, Response},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use edgeward_common::secret::Secret;
use http::{HeaderMap, StatusCode, header};
use serde::Deserialize;
use serde_json::json;

use super::{Gate, Shared, authorization, blocking, metadata::uncached, resource_origin, visitor};
use crate::{
    access::oauth::{Client, Error, Exchange, Tokens},
    audit::Outcome,
    health::attempts::{Step, Visitor},
};

#[derive(Deserialize)]
pub struct Fields {
    grant_type: Option<String>,
    client_id: Option<String>,
    client_secret: Option<Secret>,
    client_assertion: Option<Secret>,
    code: Option<Secret>,
    code_verifier: Option<Secret>,
    redirect_uri: Option<String>,
    refresh_token: Option<Secret>,
    resource: Option<String>,
    /// The one to revoke.
    token: Option<Secret>,
}

type Posted = Result<Form<Fields>, FormRejection>;

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        match self.code {
            Self::INVALID_CLIENT => {
                let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="edgeward""#)];
                (StatusCode::UNAUTHORIZED, challenge, uncached(self)).into_response()
            }
            Self::UNAVAILABLE => (StatusCode::SERVICE_UNAVAILABLE, uncached(self)).into_response(),
            _ => (StatusCode::BAD_REQUEST, uncached(self)).into_response(),
        }
    }
}

pub async fn token(
    State(gate): Shared,
    headers: HeaderMap,
    posted: Posted,
) -> Result<Response, Error> {
    let fields = with_basic_credentials(posted, &headers)?;
    let tokens = blocking(move || {
        let visitor = Visitor {
            client_id: fields.client_id.as_deref(),
            ..visitor(&headers)
        };
        let issued =
            issue(&gate, &headers, &fields).inspect(|_| gate.attempt_log.got_token(visitor));
        issued.inspect_err(|error| {
            gate.attempt_log
                .refused(visitor, Step::Token, error.description, None);
            // Anybody can cause the other refusals at any rate, so they go to the attempt log alone.
            if *error == Error::replayed() {
                let who = fields.client_id.as_deref().unwrap_or_default();
                gate.audit_sign_in(&headers, who, "token", error.description, Outcome::Refused);
            }
        })
    })
    .await?;
    let answer = json!({
        "access_token": tokens.access.expose(),
        "token_type": "Bearer",
        "expires_in": tokens.expires_in().as_secs(),
        "refresh_token": tokens.refresh.expose(),
        "scope": tokens.grant.scope,
    });
    Ok(uncached(answer).into_response())
}

fn issue(gate: &Gate, headers: &HeaderMap, fields: &Fields) -> Result<Tokens, Error> {
    match fields.grant_type.as_deref() {
        Some("authorization_code") => exchange(gate, headers, fields),
        Some("refresh_token") => refresh(gate, headers, fields),
        Some(_) => Err(Error::new(
            "unsupported_grant_type",
            "Use authorization_code or refresh_token.",
        )),
        None => Err(Error::request("grant_type is missing.")),
    }
}

fn exchange(gate: &Gate, headers: &HeaderMap, fields: &Fields) -> Result<Tokens, Error> {
    let client = client(gate, fields)?;
    let exchange = Exchange {
        code: fields
            .code
            .as_ref()
            .ok_or(Error::request("code is missing."))?,
        verifier: fields.code_verifier.as_ref().ok_or(Error::request(
            "code_verifier is missing; PKCE is required.",
        ))?,
        callback: fields.redirect_uri.as_deref().filter(|uri| !uri.is_empty()),
        audience: resource_origin(fields.resource.as_deref())?,
    };
    let tokens = gate.authority.exchange_code(&client, &exchange)?;
    let grant = &tokens.grant;
    let visitor = Visitor {
        client_id: Some(&client.id),
        name: Some(&grant.name),
        grant: Some(&grant.id),
        ..visitor(headers)
    };
    gate.attempt_log.reached(visitor, Step::Token);
    gate.audit_grant(headers, grant, "token");
    gate.events.publish(crate::events::Event::ClientSignedIn);
    tracing::info!(
        "{} signed in, with the {} profile ({})",
        grant.name,
        grant.profile,
        grant.id
    );
    Ok(tokens)
}

fn refresh(gate: &Gate, headers: &HeaderMap, fields: &Fields) -> Result<Tokens, Error> {
    let client = client(gate, fields)?;
    let token = fields
        .refresh_token
        .as_ref()
        .ok_or(Error::request("refresh_token is missing."))?;
    let asked = resource_origin(fields.resource.as_deref())?;
    let tokens = gate
        .authority
        .refresh(&client, token, &gate.origin(), asked.as_ref())?;
    gate.audit_grant(headers, &tokens.grant, "refresh");
    Ok(tokens)
}

pub async fn revoke(
    State(gate): Shared,
    headers: HeaderMap,
    posted: Posted,
) -> Result<Response, Error> {
    let fields = with_basic_credentials(posted, &headers)?;
    blocking(move || {
        let client = client(&gate, &fields)?;
        let token = fields
            .token
            .as_ref()
            .ok_or(Error::request("token is missing."))?;
        if let Some(grant) = gate.authority.revoke_token(&client, token)? {
            gate.audit_grant(&headers, &grant, "revoke");
        }
        Ok(uncached(json!({})).into_response())
    })
    .await
}

fn client(gate: &Gate, fields: &Fields) -> Result<Client, Error> {
    let id = fields
        .client_id
        .as_deref()
        .ok_or(Error::new(Error::INVALID_CLIENT, "client_id is missing."))?;
    gate.authority
        .authenticate_client(id, fields.client_secret.as_ref())
}

/// ChatGPT and Gemini may name themselves only in a signed assertion. It is not verified, and so
/// counts for no more than the `client_id` of a public client.
fn subject_of(assertion: &Secret) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD
        .decode(assertion.expose().split('.').nth(1)?)
        .ok()?;
    let claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
    claims["sub"].as_str().map(str::to_owned)
}

/// Our secrets have no character that basic authentication would escape.
fn with_basic_credentials(posted: Posted, headers: &HeaderMap) -> Result<Fields, Error> {
    let Form(mut fields) = posted.map_err(|_| {
        Error::request("Send application/x-www-form-urlencoded, with each parameter once.")
    })?;
    if let Some(encoded) = authorization(headers, "Basic") {
        let decoded = BASE64_STANDARD
            .decode(encoded)
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        let (id, secret) =
            (decoded.as_deref().and_then(|pair| pair.split_once(':'))).ok_or(Error::new(
                Error::INVALID_CLIENT,
                "The basic credentials are malformed.",
            ))?;
        let id = &*percent_encoding::percent_decode_str(id).decode_utf8_lossy();
        if fields
            .client_id
            .as_deref()
            .is_some_and(|posted| posted != id)
        {
            return Err(Error::request(
                "client_id differs between the header and the body.",
            ));
        }
        (fields.client_id, fields.client_secret) =
            (Some(id.to_owned()), Some(secret.to_owned().into()));
    }
    fields.client_id =
        (fields.client_id.take()).or_else(|| subject_of(fields.client_assertion.as_ref()?));
    Ok(fields)
}
