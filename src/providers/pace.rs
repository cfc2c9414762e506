//! Slows the reading of a provider that floods, so that it can't take the processor from others.
//!
//! Nothing is dropped: the provider waits, as it would for any slow reader.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::StreamExt;
use rmcp::{
    RoleClient,
    model::{ClientJsonRpcMessage, ServerJsonRpcMessage},
    transport::Transport,
};
use tokio::{
    io::{AsyncBufRead, AsyncRead},
    time::Instant,
};
use tokio_util::io::{ReaderStream, StreamReader};

use super::{connection::Signals, repair};

/// 2,000 a second.
pub const MESSAGE: Duration = Duration::from_micros(500);
/// 50,000 a second.
pub const LOG_LINE: Duration = Duration::from_micros(20);
/// 100 MB a second.
const BYTE: Duration = Duration::from_nanos(10);
/// A provider that has been quiet may spend this much at once.
const BURST: Duration = Duration::from_secs(1);
/// What each call earns, so that only their size can slow answers.
const MESSAGES_FOR_A_CALL: u32 = 4;

struct Pace {
    signals: Arc<Signals>,
    calls_seen: u32,
    spent: Duration,
    since: Instant,
}

impl Pace {
    fn new(signals: &Arc<Signals>) -> Self {
        Self {
            signals: Arc::clone(signals),
            calls_seen: signals.calls.load(Ordering::Relaxed),
            spent: Duration::ZERO,
            since: Instant::now(),
        }
    }

    fn spend(&mut self, cost: Duration) {
        let (calls, now) = (self.signals.calls.load(Ordering::Relaxed), Instant::now());
        let earned = (MESSAGE * MESSAGES_FOR_A_CALL) * calls.wrapping_sub(self.calls_seen);
        self.spent = self.spent.saturating_sub(now - self.since + earned) + cost;
        (self.calls_seen, self.since) = (calls, now);
    }

    /// Cancel safe.
    async fn wait(&self) {
        if let Some(excess) = self.spent.checked_sub(BURST) {
            tokio::time::sleep_until(self.since + excess).await;
        }
    }
}

/// A pipe on which each line costs `line`.
pub fn pipe(
    pipe: impl AsyncRead + Send + Unpin + 'static,
    line: Duration,
    signals: &Arc<Signals>,
) -> impl AsyncBufRead + Send + Unpin + 'static {
    let start = (
        ReaderStream::with_capacity(pipe, 64 << 10),
        Pace::new(signals),
    );
    let chunks = futures::stream::unfold(start, move |(mut chunks, mut pace)| async move {
        pace.wait().await;
        let chunk = chunks.next().await?;
        if let Ok(bytes) = &chunk {
            let lines = memchr::memchr_iter(b'\n', bytes).count();
            pace.spend(line * lines as u32 + BYTE * bytes.len() as u32);
        }
        Some((chunk, (chunks, pace)))
    });
    StreamReader::new(Box::pin(chunks.fuse()))
}

/// A transport on which each message costs [`MESSAGE`], and is repaired.
pub struct Paced<T>(T, Pace);

impl<T> Paced<T> {
    pub fn new(transport: T, signals: &Arc<Signals>) -> Self {
        Self(transport, Pace::new(signals))
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Paced<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.1.wait().await;
        let mut message = self.0.receive().await;
        message.iter_mut().for_each(repair::message);
        self.1.spend(MESSAGE);
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::providers::Secrets;

    async fn seconds_for(messages: u32, are_answers: bool) -> u64 {
        let signals = Arc::new(Signals::new(&Secrets::default()));
        let (mut pace, started) = (Pace::new(&signals), Instant::now());
        for _ in 0..messages {
            signals
                .calls
                .fetch_add(are_answers.into(), Ordering::Relaxed);
            pace.wait().await;
            pace.spend(MESSAGE);
        }
        started.elapsed().as_secs_f64().round() as u64
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_slowed_but_not_a_burst_or_answers() {
        assert_eq!(seconds_for(1_500, false).await, 0);
        assert_eq!(seconds_for(22_000, false).await, 10);
        assert_eq!(seconds_for(22_000, true).await, 0);
    }
}
