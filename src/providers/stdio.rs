//! rmcp's stdio transport, with two things done to each line before rmcp reads it.
//!
//! A tool's result is parsed at once. rmcp would try it as each of twenty other messages, and copy
//! it several times on the way. And broken text is mended: rmcp drops such a line without a word,
//! which leaves its call waiting for good.

use std::{io, pin::Pin, sync::LazyLock};

use bytes::Bytes;
use futures::StreamExt;
use regex::{Captures, Regex};
use rmcp::{
    RoleClient,
    model::{CallToolResult, ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerResult},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt},
    process::ChildStdin,
    sync::mpsc,
};
use tokio_util::io::StreamReader;

use super::connection::MAX_MESSAGE_BYTES;

/// The rest of a line that is too long goes to rmcp in pieces of this size.
const PIECE_BYTES: usize = 64 << 10;

pub struct StdioTransport {
    rmcp: AsyncRwTransport<RoleClient, Pin<Box<dyn AsyncRead + Send>>, ChildStdin>,
    results: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl StdioTransport {
    pub fn new(stdout: impl AsyncBufRead + Send + Unpin + 'static, stdin: ChildStdin) -> Self {
        let (found, results) = mpsc::channel(1);
        let sieve = Sieve {
            stdout,
            found,
            is_mid_line: false,
        };
        let rest = futures::stream::unfold(sieve, async |mut sieve| {
            Some((sieve.next_for_rmcp().await.transpose()?, sieve))
        });
        let rest: Pin<Box<dyn AsyncRead + Send>> = Box::pin(StreamReader::new(rest.fuse()));
        Self {
            rmcp: AsyncRwTransport::new(rest, stdin).with_max_line_length(MAX_MESSAGE_BYTES),
            results,
        }
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.rmcp.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        tokio::select! {
            biased;
            Some(result) = self.results.recv() => Some(result),
            // A provider may answer and exit at once.
            message = self.rmcp.receive() => message.or_else(|| self.results.try_recv().ok()),
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.rmcp.close().await
    }
}

struct Sieve<R> {
    stdout: R,
    found: mpsc::Sender<ServerJsonRpcMessage>,
    is_mid_line: bool,
}

impl<R: AsyncBufRead + Unpin> Sieve<R> {
    /// Sends on the results that come first. None at the end of the output.
    async fn next_for_rmcp(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            let (mut line, is_rest) = (Vec::new(), self.is_mid_line);
            let most = if is_rest {
                PIECE_BYTES
            } else {
                MAX_MESSAGE_BYTES
            };
            let mut bounded = (&mut self.stdout).take(most as u64);
            if bounded.read_until(b'\n', &mut line).await? == 0 {
                return Ok(None);
            }
            self.is_mid_line = !line.ends_with(b"\n");
            if is_rest || self.is_mid_line {
                return Ok(Some(line.into()));
            }
            let Some(result) = as_result(&line) else {
                return Ok(Some(mended(&line).into()));
            };
            let _ = self.found.send(result).await;
        }
    }
}

fn as_result(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    #[derive(Deserialize)]
    struct Answer {
        id: RequestId,
        result: CallToolResult,
    }
    let Answer { id, result } = serde_json::from_slice(line).ok()?;
    let result = ServerResult::CallToolResult(result);
    Some(ServerJsonRpcMessage::response(result, id))
}

/// Puts U+FFFD for bytes that are not UTF-8, and for the half of an emoji that JavaScript writes
/// when it has cut a string.
fn mended(line: &[u8]) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i-u)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mend = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| "\u{fffd}").to_owned();
    ESCAPE
        .replace_all(&String::from_utf8_lossy(line), mend)
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_broken_text_is_mended() {
        let whole = r#""é \ud83d\uDE00 \\ud83d \ud7ff""#;
        assert_eq!(mended(whole.as_bytes()), whole);
        assert_eq!(
            mended(b"\\ud83d \\uDE00 \\\\\\ud83d\\ud83d\\ude00 \xe9"),
            "\u{fffd} \u{fffd} \\\\\u{fffd}\\ud83d\\ude00 \u{fffd}"
        );
    }
}
