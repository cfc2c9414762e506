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
/// All that a model writes fits. These have room of their own, so that a stalled upload holds up none.
const MEDIUM_BYTES: usize = 1 << 20;
/// A request takes several times its size while it is served.
const MEDIUM_BYTES_AT_ONCE: usize = 8 << 20;
const LARGE_BYTES_AT_ONCE: usize = 24 << 20;

pub struct Bodies {
    /// Oldest first. Each is cancelled when it has arrived, or to make room.
    arriving: Mutex<VecDeque<CancellationToken>>,
    /// One permit a byte, in both.
    medium_room: Semaphore,
    large_room: Semaphore,
}

impl Default for Bodies {
    fn default() -> Self {
        Self {
            arriving: Mutex::default(),
            medium_room: Semaphore::new(MEDIUM_BYTES_AT_ONCE),
            large_room: Semaphore::new(LARGE_BYTES_AT_ONCE),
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

    /// A small one never waits. Another waits for room, which holds its sender back.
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
        let stated = stated.map(|stated| stated as usize);
        let read = async {
            let (mut bytes, mut room, mut most) = (Vec::new(), None, SMALL_BYTES);
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| Refusal::CutShort)?;
                let data = frame.into_data().unwrap_or_default();
                let length = bytes.len() + data.len();
                if length > limit {
                    return Err(Refusal::Over(limit));
                }
                if length > most {
                    let (pool, largest) = if stated.unwrap_or(length) <= MEDIUM_BYTES {
                        (&self.medium_room, MEDIUM_BYTES)
                    } else {
                        (&self.large_room, limit)
                    };
                    most = stated.unwrap_or(largest);
                    room = pool.acquire_many(most as u32).await.ok();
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

#[cfg(test)]
mod tests {
    use futures::{StreamExt, future::join_all, stream};

    use super::*;

    /// A body that does not state its length.
    fn pieces(bytes: usize) -> impl futures::Stream<Item = std::io::Result<Vec<u8>>> {
        stream::repeat_with(|| Ok(vec![0; SMALL_BYTES])).take(bytes / SMALL_BYTES)
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_uploads_hold_up_no_medium_request() {
        let bodies = Bodies::default();
        let stalled = [2 * SMALL_BYTES, 2 * MEDIUM_BYTES, 2 * MEDIUM_BYTES]
            .map(|sent| bodies.of_mcp(Body::from_stream(pieces(sent).chain(stream::pending()))));
        let medium = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let stated = Body::from(vec![0; MEDIUM_BYTES]);
            for body in [stated, Body::from_stream(pieces(MEDIUM_BYTES))] {
                let read = bodies.of_mcp(body).await.ok();
                assert_eq!(read.map(|(bytes, _)| bytes.len()), Some(MEDIUM_BYTES));
            }
        };
        tokio::select! {
            biased;
            _ = join_all(stalled) => panic!("it waited until the uploads timed out"),
            () = medium => {}
        }
    }

    #[tokio::test]
    async fn a_body_that_turns_out_large_holds_just_its_own_size() {
        let bodies = Bodies::default();
        let read = bodies.of_mcp(Body::from_stream(pieces(3 << 20))).await;
        assert!(read.is_ok());
        assert_eq!(
            [&bodies.medium_room, &bodies.large_room].map(Semaphore::available_permits),
            [MEDIUM_BYTES_AT_ONCE, LARGE_BYTES_AT_ONCE - (3 << 20)]
        );
    }
}
