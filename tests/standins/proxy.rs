//! One request's way from Cloudflare's edge, through cloudflared, to a service.

use axum::{
    body::{Body, to_bytes},
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};

pub async fn forward(request: Request, service: &str, connector: &str, buffered: bool) -> Response {
    if !service.starts_with("http://") {
        return StatusCode::NOT_FOUND.into_response();
    }
    #[expect(deprecated, reason = "reqwest wants a provider even for plain HTTP")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap();
    let (head, body) = request.into_parts();
    let sent = client
        .request(
            head.method,
            format!("{service}{}", head.uri.path_and_query().unwrap()),
        )
        .headers(head.headers)
        .header("Cf-Warp-Tag-Id", connector)
        .body(to_bytes(body, usize::MAX).await.unwrap());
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
