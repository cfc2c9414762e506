//! Reads the bodies of requests, within limits on each one's size and pace, and on the memory of all.

use std::{collections::VecDeque, time::Duration};

use axum::{
    body::Body,
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Shared;
use crate::mcp::MAX_REQUEST_BYTES;

const SMALL_BYTES: usize = 64 << 10;
const SMALL_TIME: Duration = Duration::from_secs(15);
/// One HTTP/2 connection can hold many open, so the limit on connections does not bound these.
const MAX_STRANGERS_ARRIVING: usize = 256;
const MCP_TIME: Duration = Duration::from_secs(120);
/// A request takes several times its size while it is served.
const LARGE_BYTES_AT_ONCE: usize = 24 << 20;

pub struct Bodies {
    /// Oldest first. Each is cancelled when it has arrived, or to make room.
    arriving: Mutex<VecDeque<CancellationToken>>,
    /// One permit a byte.
    room: Semaphore,
}

impl Default for Bodies {
    fn default() -> Self {
        Self {
            arriving: Mutex::default(),
            room: Semaphore::new(LARGE_BYTES_AT_ONCE),
        }
    }
}

pub enum Refusal {
    Over(usize),
    CutShort,
    Slow,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Over(limit) => (
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("A request here holds at most {limit} bytes.\n"),
            ),
            Self::CutShort => (
                StatusCode::BAD_REQUEST,
                "The request's body was cut short.\n".to_owned(),
            ),
            Self::Slow => (
                StatusCode::REQUEST_TIMEOUT,
                "The request's body came too slowly, or waited too long behind others. Send it again.\n"
                    .to_owned(),
            ),
        }
        .into_response()
    }
}

/// For the routes that need no token.
pub async fn small(State(gate): Shared, request: Request, next: Next) -> Result<Response, Refusal> {
    let (parts, body) = request.into_parts();
    let (pushed_out, arriving) = gate.bodies.note_arriving();
    let read = pushed_out.run_until_cancelled(gate.bodies.read(body, SMALL_BYTES, SMALL_TIME));
    let (body, _) = read.await.ok_or(Refusal::Slow)??;
    drop(arriving);
    Ok(next.run(Request::from_parts(parts, body.into())).await)
}

/// A body, and the room that it takes until it has been answered.
type Read<'a> = (Bytes, Option<SemaphorePermit<'a>>);

impl Bodies {
    pub async fn of_mcp(&self, body: Body) -> Result<Read<'_>, Refusal> {
        self.read(body, MAX_REQUEST_BYTES, MCP_TIME).await
    }

    /// The oldest gives way, since a real client's body comes at once.
    fn note_arriving(&self) -> (CancellationToken, DropGuard) {
        let token = CancellationToken::new();
        let mut arriving = self.arriving.lock();
        arriving.retain(|other| !other.is_cancelled());
        if arriving.len() >= MAX_STRANGERS_ARRIVING
            && let Some(oldest) = arriving.pop_front()
        {
            oldest.cancel();
        }
        arriving.push_back(token.clone());
        (token.clone(), token.drop_guard())
    }

    /// A large one waits for room, which holds its sender back. A small one never waits.
    async fn read(
        &self,
        mut body: Body,
        limit: usize,
        time: Duration,
    ) -> Result<Read<'_>, Refusal> {
        let stated = body.size_hint().exact();
        if stated.is_some_and(|stated| stated > limit as u64) {
            return Err(Refusal::Over(limit));
        }
        let most = stated.map_or(limit, |stated| stated as usize);
        let read = async {
            let (mut bytes, mut room) = (Vec::new(), None);
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| Refusal::CutShort)?;
                let data = frame.into_data().unwrap_or_default();
                let length = bytes.len() + data.len();
                if length > limit {
                    return Err(Refusal::Over(limit));
                }
                if length > SMALL_BYTES && room.is_none() {
                    room = self.room.acquire_many(most as u32).await.ok();
                    bytes.reserve_exact(most - bytes.len());
                }
                bytes.extend_from_slice(&data);
            }
            bytes.shrink_to_fit();
            let room = room.and_then(|mut room| room.split(bytes.len()));
            Ok((bytes.into(), room))
        };
        let read = tokio::time::timeout(time, read).await;
        read.map_err(|_| Refusal::Slow)?
    }
}
