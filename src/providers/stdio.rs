//! rmcp's stdio transport, with each line looked at before rmcp reads it.
//!
//! A tool's result is parsed at once. rmcp would try it as each of twenty other messages, and copy
//! it several times on the way. And rmcp drops a line that it can't parse without a word, which
//! leaves its call waiting. So broken text is repaired, and an answer that is past repair fails its call.

use std::{io, pin::Pin, sync::LazyLock};

use bytes::Bytes;
use edgeward_common::json::has_more_values_than;
use futures::StreamExt;
use regex::{Captures, Regex};
use rmcp::{
    RoleClient,
    model::{
        CallToolResult, ClientJsonRpcMessage, ContentBlock, CustomResult, RequestId,
        ServerJsonRpcMessage, ServerResult,
    },
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde::Deserialize;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt},
    process::ChildStdin,
    sync::mpsc,
};
use tokio_util::io::StreamReader;

use super::{
    connection::{MAX_MESSAGE_BYTES, MAX_MESSAGE_VALUES},
    repair,
};

/// The rest of a line that is too long goes to rmcp in pieces of this size.
const PIECE_BYTES: usize = 64 << 10;

pub struct StdioTransport {
    rmcp: AsyncRwTransport<RoleClient, Pin<Box<dyn AsyncRead + Send>>, ChildStdin>,
    results: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl StdioTransport {
    pub fn new(stdout: impl AsyncBufRead + Send + Unpin + 'static, stdin: ChildStdin) -> Self {
        let (found, results) = mpsc::channel(1);
        let filter = LineFilter {
            stdout,
            found,
            is_mid_line: false,
        };
        let rest = futures::stream::unfold(filter, async |mut filter| {
            Some((filter.next_for_rmcp().await.transpose()?, filter))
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

struct LineFilter<R> {
    stdout: R,
    found: mpsc::Sender<ServerJsonRpcMessage>,
    is_mid_line: bool,
}

impl<R: AsyncBufRead + Unpin> LineFilter<R> {
    /// Sends on the messages that it can read. None at the end of the output.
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
            let is_whole = !is_rest && (!self.is_mid_line || line.len() < most);
            if is_whole && has_more_values_than(MAX_MESSAGE_VALUES, &line) {
                if let Some(id) = answered_id(&String::from_utf8_lossy(&line)) {
                    let _ = self.found.send(too_many_values(id)).await;
                }
                continue;
            }
            if is_rest || self.is_mid_line {
                return Ok(Some(line.into()));
            }
            let Some(message) = parsed(&line) else {
                return Ok(Some(line.into()));
            };
            let _ = self.found.send(message).await;
        }
    }
}

fn too_many_values(id: RequestId) -> ServerJsonRpcMessage {
    let why = format!(
        "The provider's answer holds over {MAX_MESSAGE_VALUES} JSON values, which is the limit. The call has run. Ask for less."
    );
    let result = CallToolResult::error(vec![ContentBlock::text(why)]);
    ServerJsonRpcMessage::response(ServerResult::CallToolResult(result), id)
}

/// None if it is no message, and answers no request either.
pub fn parsed(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    as_result(line).or_else(|| as_message(&repaired(line)))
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

fn as_message(line: &str) -> Option<ServerJsonRpcMessage> {
    let line = line.trim_start_matches('\u{feff}');
    // No request is content with null for a result.
    let null = ServerResult::CustomResult(CustomResult(serde_json::Value::Null));
    let invalid = |id| ServerJsonRpcMessage::response(null, id);
    let mut parsed = serde_json::from_str(line).ok();
    parsed.iter_mut().for_each(repair::message);
    parsed.or_else(|| answered_id(line).map(invalid))
}

/// The request that a line means to answer, going by its outermost keys alone. Whatever else a
/// provider prints there, even a log of its messages, answers none.
fn answered_id(line: &str) -> Option<RequestId> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"[\[\]{}]|"(?:[^"\\]|\\.)*"(?:[ \t]*:)?"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    if !line.trim_start().starts_with('{') {
        return None;
    }
    let (mut depth, mut id, mut is_rpc) = (0, None, false);
    for token in TOKEN.find_iter(line) {
        let key = token.as_str().strip_suffix(':').map(str::trim_end);
        match (token.as_str(), key.filter(|_| depth == 1)) {
            ("{" | "[", _) => depth += 1,
            ("}" | "]", _) => depth -= 1,
            (_, Some(r#""method""#)) => return None,
            (_, Some(r#""jsonrpc""#)) => is_rpc = true,
            (_, Some(r#""id""#)) if id.is_none() => id = Some(&line[token.end()..]),
            _ => {}
        }
    }
    let mut value = serde_json::Deserializer::from_str(id.filter(|_| is_rpc)?);
    RequestId::deserialize(&mut value).ok()
}

/// Puts U+FFFD for bytes that are not UTF-8, and for the half of an emoji that JavaScript writes
/// when it has cut a string.
pub fn repaired(line: &[u8]) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i-u)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let repair = |escape: &Captures| escape.get(1).map_or(&escape[0], |_| "\u{fffd}").to_owned();
    ESCAPE
        .replace_all(&String::from_utf8_lossy(line), repair)
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_known_by_its_outermost_keys() {
        for (line, id) in [
            (
                r#"{"jsonrpc": "2.0", "id": 7, "result": {"x": NaN}}"#,
                Some(7),
            ),
            (
                r#"{"result":{"id":1,"method":"}\"{","x":[NaN]},"jsonrpc":"2.0","id":7}"#,
                Some(7),
            ),
            (r#"{"jsonrpc":"2.0","id":7,"result":{"cut": "he"#, Some(7)),
            (
                r#"{"jsonrpc":"2.0","id":7,"method":"ping","params":NaN}"#,
                None,
            ),
            (
                r#"{"level":30,"id":7,"sent":{"jsonrpc":"2.0","id":7}}"#,
                None,
            ),
            (r#"Sending {"jsonrpc":"2.0","id":7,"result":{}}"#, None),
        ] {
            assert_eq!(answered_id(line), id.map(RequestId::Number), "{line}");
        }
    }

    #[test]
    fn only_broken_text_is_repaired() {
        let whole = r#""é \ud83d\uDE00 \\ud83d \ud7ff""#;
        assert_eq!(repaired(whole.as_bytes()), whole);
        assert_eq!(
            repaired(b"\\ud83d \\uDE00 \\\\\\ud83d\\ud83d\\ude00 \xe9"),
            "\u{fffd} \u{fffd} \\\\\u{fffd}\\ud83d\\ude00 \u{fffd}"
        );
    }
}
