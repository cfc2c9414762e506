//! A request with a probe's ticket is answered here, on any path, and reaches no handler.

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use http_body_util::{BodyExt, Limited};

use super::Shared;
use crate::mcp::MAX_REQUEST_BYTES;

pub async fn answer(State(gate): Shared, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let Some(claim) = gate.supervisor.echo().claim(&head) else {
        return next.run(Request::from_parts(head, body)).await;
    };
    let (mut body, mut bytes) = (Limited::new(body, MAX_REQUEST_BYTES), 0);
    while let Some(Ok(frame)) = body.frame().await {
        bytes += frame.data_ref().map_or(0, |data| data.len());
    }
    claim.answer(bytes).await.map(Body::from_stream)
}
