//! Keeps an answer that comes before its request's body from harming the next request.
//!
//! Left to itself, hyper closes such a connection without saying so. A proxy then sends another
//! client's call down it, and answers that call with 502.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderMap, HeaderValue, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use parking_lot::Mutex;

/// A connection with more than this left to skip is not used again.
const MAX_SKIPPED_BYTES: u64 = 64 << 10;
const SKIP_TIME: Duration = Duration::from_secs(2);

/// A request's body, held both by its handler and by the listener.
#[derive(Clone)]
pub struct SharedBody(Arc<Mutex<Incoming>>);

impl SharedBody {
    pub fn new(body: Incoming) -> Self {
        Self(Arc::new(Mutex::new(body)))
    }

    /// Discards what the handler left of an HTTP/1 body, and says if the connection will close.
    pub fn skip_the_rest(self, answer: &mut HeaderMap) {
        let Some(mut body) = Arc::into_inner(self.0).map(Mutex::into_inner) else {
            return;
        };
        if matches!(body.frame().now_or_never(), Some(None)) {
            return;
        }
        let left = body.size_hint().exact();
        if left.is_none_or(|left| left > MAX_SKIPPED_BYTES) {
            answer.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        // Also before closing: unread bytes would reset the connection, and the answer with it.
        tokio::spawn(tokio::time::timeout(SKIP_TIME, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}

impl Body for SharedBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut *self.0.lock()).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().size_hint()
    }
}
