//! rmcp's HTTP client, with a provider's sign-in, and with each list repaired before rmcp reads it.
//!
//! rmcp learns from a list which arguments to repeat as headers, so it has to understand that list.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};

use futures::{StreamExt, TryStreamExt};
use http::{HeaderName, HeaderValue};
use rmcp::{
    model::{
        ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage, ServerResult,
    },
    transport::{
        auth::{AuthClient, AuthError},
        common::client_side_sse::BoxedSseResponse,
        streamable_http_client::{
            StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Response,
            StreamableHttpResponseLimits as Limits,
        },
    },
};

use super::{connection::Signals, repair, stdio};

pub type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Http {
    pub plain: reqwest::Client,
    pub signed_in: Option<AuthClient<reqwest::Client>>,
    pub signals: Arc<Signals>,
}

impl Http {
    /// None if there is no sign-in, or it has lapsed.
    async fn token(&self) -> Result<Option<String>, HttpError> {
        let Some(client) = self.signed_in.clone() else {
            return Ok(None);
        };
        // A refresh spends the old token, so it is finished even if its call is cancelled.
        match tokio::spawn(async move { client.get_access_token().await }).await? {
            Ok(token) => {
                self.signals.token.lock().clone_from(&token);
                Ok(Some(token))
            }
            Err(AuthError::AuthorizationRequired) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

/// Whether only a new sign-in helps. A server that has forgotten our registration says so in words.
fn wants_sign_in(error: &HttpError) -> bool {
    match error {
        HttpError::AuthRequired(_) => true,
        HttpError::Auth(AuthError::TokenRefreshFailed(why)) => {
            why.contains("invalid_client") || why.contains("unauthorized_client")
        }
        _ => false,
    }
}

fn repair_list(message: &mut ServerJsonRpcMessage, expects_headers: bool) {
    repair::message(message);
    if let JsonRpcMessage::Response(response) = message
        && let ServerResult::ListToolsResult(list) = &mut response.result
        && expects_headers
    {
        repair::hold_back_bad_headers(list);
    }
}

fn with_list_repaired(response: Response, expects_headers: bool) -> Response {
    match response {
        Response::Json(mut message, session) => {
            repair_list(&mut message, expects_headers);
            Response::Json(message, session)
        }
        Response::Sse(events, session) => {
            let events = events.map_ok(move |mut event| {
                let text = event
                    .data
                    .as_ref()
                    .map(|data| stdio::mended(data.as_bytes()));
                if let Some(Ok(mut message)) = text.as_deref().map(serde_json::from_str) {
                    repair_list(&mut message, expects_headers);
                    event.data = serde_json::to_string(&message).ok();
                }
                event
            });
            Response::Sse(events.boxed(), session)
        }
        other => other,
    }
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
        limits: Limits,
    ) -> Result<Response, HttpError> {
        let is_list = matches!(&message, JsonRpcMessage::Request(sent) if matches!(sent.request, ClientRequest::ListToolsRequest(_)));
        let expects_headers = headers.keys().any(|name| name == "mcp-method");
        let posted = async {
            match (self.token().await?, &self.signed_in) {
                (token @ Some(_), Some(client)) => {
                    (client.post_message_with_response_limits(
                        uri, message, session, token, headers, limits,
                    ))
                    .await
                }
                _ => {
                    (self.plain.post_message_with_response_limits(
                        uri, message, session, None, headers, limits,
                    ))
                    .await
                }
            }
        };
        let posted = posted.await;
        let is_challenged = posted.as_ref().is_err_and(wants_sign_in);
        (self.signals.is_challenged).store(is_challenged, Ordering::Relaxed);
        match posted? {
            response if is_list => Ok(with_list_repaired(response, expects_headers)),
            response => Ok(response),
        }
    }

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Response, HttpError> {
        self.post_message_with_response_limits(
            uri,
            message,
            session,
            None,
            headers,
            Limits::default(),
        )
        .await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let token = self.token().await?;
        self.plain
            .delete_session(uri, session, token, headers)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxedSseResponse, HttpError> {
        let most = super::connection::MAX_MESSAGE_BYTES;
        self.get_stream_with_max_sse_event_size(uri, session, last_event, None, headers, most)
            .await
    }

    async fn get_stream_with_max_sse_event_size(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
        most: usize,
    ) -> Result<BoxedSseResponse, HttpError> {
        let token = self.token().await?;
        (self.plain)
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, most)
            .await
    }
}
