//! What rmcp's errors mean. The words may hold the provider's secrets until they are cleaned.

use std::error::Error;

use rmcp::{
    ServiceError,
    service::ClientInitializeError,
    transport::{DynamicTransportError, auth::WWWAuthenticateParams},
};

use super::http::HttpError;

const WANTS_TOKEN: &str = "it wants a valid token, which `--token-file` or `--header` gives";

pub fn describe(error: &ServiceError) -> String {
    match error {
        _ if error.is_authorization_required() => WANTS_TOKEN.to_owned(),
        ServiceError::TransportSend(error) => root_cause(error),
        ServiceError::TransportClosed => "the connection was lost".to_owned(),
        ServiceError::ResponseTooLarge { .. } => "its answer is over 16 MiB".to_owned(),
        other => other.to_string(),
    }
}

pub fn describe_start(error: ClientInitializeError) -> String {
    let why = match error {
        _ if error.is_authorization_required() => return WANTS_TOKEN.to_owned(),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => {
            return describe_start(*fallback);
        }
        ClientInitializeError::TransportError { error, .. } if did_not_connect(&error) => {
            return format!("it can't be reached: {}", root_cause(&error));
        }
        ClientInitializeError::TransportError { error, .. } => {
            // An error page follows the status.
            let cause = root_cause(&error);
            let cause = cause
                .split('<')
                .next()
                .unwrap_or_default()
                .trim_end_matches([':', ' ']);
            match error.error.is::<HttpError>() {
                true => format!("{cause}; check the URL, which usually ends in /mcp"),
                false => cause.to_owned(),
            }
        }
        other => other.to_string(),
    };
    format!("it does not answer as an MCP server: {why}")
}

/// Whether an HTTP server failed a call before any tool could see it.
pub fn was_turned_away(error: &ServiceError) -> bool {
    match error {
        _ if error.is_authorization_required() => true,
        ServiceError::TransportSend(error) => did_not_connect(error),
        // The official TypeScript servers say this of a session that they have forgotten, where
        // the specification has a 404, on which rmcp starts a new session by itself.
        ServiceError::McpError(error) => {
            error.code.0 == -32000 && error.message.starts_with("Bad Request")
        }
        _ => false,
    }
}

/// The scopes that a call was refused for want of.
pub fn lacking_scopes(error: &ServiceError, url: &url::Url) -> Option<Vec<String>> {
    let challenge = WWWAuthenticateParams::parse(error.auth_challenge()?, url);
    let scopes = challenge.scope.as_deref()?.split_whitespace();
    (challenge.is_insufficient_scope()).then(|| scopes.map(str::to_owned).collect())
}

/// Whether the provider itself answered, though not with what was asked for.
pub fn was_answered(error: &ServiceError) -> bool {
    matches!(
        error,
        ServiceError::McpError(_) | ServiceError::UnexpectedResponse
    ) && !was_turned_away(error)
}

fn did_not_connect(error: &DynamicTransportError) -> bool {
    match error.error.downcast_ref() {
        Some(HttpError::Client(error)) => error.is_connect(),
        // There was no token to send.
        Some(HttpError::Auth(_)) => true,
        _ => false,
    }
}

/// The outer errors name Rust types and the whole URL.
fn root_cause(error: &DynamicTransportError) -> String {
    let error: &(dyn Error + 'static) = match error.error.downcast_ref() {
        Some(HttpError::Client(inner)) => inner,
        Some(HttpError::ResponseBodyTooLarge { max_size }) => {
            return format!("its answer is over {max_size} bytes, which is the limit");
        }
        _ => &*error.error,
    };
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
