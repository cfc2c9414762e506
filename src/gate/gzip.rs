//! Smaller answers for the owner's app, since a phone's link is slow and few edges compress.

use std::io::Write;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, HeaderValue, StatusCode, header};

use super::header_text;

/// Anything smaller fits in one packet.
const MIN_BYTES: usize = 1_000;

pub fn is_accepted(request: &HeaderMap) -> bool {
    let accepted = header_text(request, header::ACCEPT_ENCODING).unwrap_or_default();
    accepted.split(',').any(|coding| coding.trim() == "gzip")
}

/// None where it is not worth it.
pub fn compress(plain: &[u8]) -> Option<Bytes> {
    if plain.len() < MIN_BYTES {
        return None;
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).ok()?;
    encoder.finish().ok().map(Bytes::from)
}

pub fn mark(response: &mut HeaderMap) {
    response.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
}

/// For a response whose body is in memory, and that nothing caches.
pub(super) async fn if_accepted(request: &HeaderMap, response: Response) -> Response {
    if !is_accepted(request) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let plain = axum::body::to_bytes(body, usize::MAX)
        .await
        .unwrap_or_default();
    let compressed = tokio::task::spawn_blocking(move || {
        let gzipped = compress(&plain).inspect(|_| mark(&mut parts.headers));
        Response::from_parts(parts, Body::from(gzipped.unwrap_or(plain)))
    });
    (compressed.await).unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
