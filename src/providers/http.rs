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

use super::{
    connection::Signals,
    post::{challenged, post},
    repair,
};

pub type HttpError = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Http {
    pub plain: reqwest::Client,
    pub signed_in: Option<AuthClient<reqwest::Client>>,
    pub signals: Arc<Signals>,
}

impl Http {
    /// Another than `rejected`. None if there is no sign-in, or it has lapsed.
    async fn token(&self, rejected: Option<String>) -> Result<Option<String>, HttpError> {
        let Some(client) = self.signed_in.clone() else {
            return Ok(None);
        };
        // A refresh spends the old token, so it is finished even if its call is cancelled.
        let found = tokio::spawn(async move {
            let manager = client.auth_manager.lock().await;
            let token = manager.get_access_token().await?;
            // Of the calls that were rejected together, only the first refreshes.
            if rejected.as_ref() != Some(&token) {
                return Ok(token);
            }
            manager.refresh_token().await?;
            manager.get_access_token().await
        });
        match found.await? {
            Ok(token) => {
                self.signals.token.lock().clone_from(&token);
                Ok(Some(token))
            }
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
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
                if let Some(Ok(mut message)) = event.data.as_deref().map(serde_json::from_str) {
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
        let request = match &message {
            JsonRpcMessage::Request(sent) => Some(&sent.request),
            _ => None,
        };
        let is_list = matches!(request, Some(ClientRequest::ListToolsRequest(_)));
        let is_call = matches!(request, Some(ClientRequest::CallToolRequest(_)));
        let expects_headers = headers.keys().any(|name| name == "mcp-method");
        let send = |token: Option<String>| {
            let (uri, session, headers) = (uri.clone(), session.clone(), headers.clone());
            let (http, message) = (&self.plain, &message);
            async move {
                if is_list || is_call {
                    let mut request = http.post(&*uri).headers(headers.into_iter().collect());
                    if let Some(token) = token {
                        request = request.bearer_auth(token);
                    }
                    return post(request.json(message), session, limits).await;
                }
                let message = message.clone();
                let posted = http.post_message_with_response_limits(
                    uri, message, session, token, headers, limits,
                );
                posted.await.map_err(|error| match error {
                    HttpError::UnexpectedServerResponse(said) if said.starts_with("HTTP 401") => {
                        challenged(None)
                    }
                    other => other,
                })
            }
        };
        let posted = async {
            let token = self.token(None).await?;
            let posted = send(token.clone()).await;
            if token.is_some()
                && matches!(posted, Err(HttpError::AuthRequired(_)))
                && let Some(fresh) = self.token(token).await?
            {
                return send(Some(fresh)).await;
            }
            posted
        };
        let posted = posted.await;
        if let Err(HttpError::AuthRequired(refusal)) = &posted {
            *self.signals.challenge.lock() = Some(refusal.www_authenticate_header.clone());
        }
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
        // No refresh: it would overwrite the sign-in that takes this one's place.
        let token = Some(self.signals.token.lock().clone()).filter(|token| !token.is_empty());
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
        let token = self.token(None).await?;
        (self.plain)
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, most)
            .await
    }
}
