//! One request's way from Cloudflare's edge, through cloudflared, to a service.

use std::sync::LazyLock;

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};

/// As Go's transport: it keeps connections for 90 s, and sends no POST again that one of them lost.
pub static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    #[expect(deprecated, reason = "reqwest wants a provider even for plain HTTP")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.redirect(reqwest::redirect::Policy::none());
    client.retry(reqwest::retry::never()).build().unwrap()
});

pub async fn forward(request: Request, service: &str, connector: &str, buffered: bool) -> Response {
    if !service.starts_with("http://") {
        return StatusCode::NOT_FOUND.into_response();
    }
    let (head, body) = request.into_parts();
    let url = format!("{service}{}", head.uri.path_and_query().unwrap());
    let mut sent = (CLIENT.request(head.method, url).headers(head.headers))
        .header("Cf-Warp-Tag-Id", connector);
    if !body.is_end_stream() {
        // The headers go ahead of the body, so the service may answer before it has it.
        sent = sent.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    let Ok(reply) = sent.send().await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    let (status, mut headers) = (reply.status(), reply.headers().clone());
    headers.remove("transfer-encoding");
    let body = if buffered {
        Body::from(reply.bytes().await.unwrap_or_default())
    } else {
        Body::from_stream(reply.bytes_stream())
    };
    (status, headers, body).into_response()
}
