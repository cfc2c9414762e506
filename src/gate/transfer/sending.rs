//! Streams a download, a few pieces ahead of its reader.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    ops::Range,
    sync::Arc,
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use edgeward_common::secret::digest_of;
use http::{HeaderMap, StatusCode, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::{Semaphore, mpsc};
use zip::ZipWriter;

use crate::{
    gate::{header_text, listener::Connection, pages},
    platform::fs::Stamp,
    tools::files::transfer::{Pass, download::Download},
};

const PIECE_BYTES: usize = 256 << 10;
/// Each holds a thread.
static DOWNLOADS: Semaphore = Semaphore::const_new(8);

pub fn respond(
    pass: Arc<Pass>,
    download: Download,
    asked: &HeaderMap,
    connection: Arc<Connection>,
) -> Response {
    let Ok(turn) = DOWNLOADS.try_acquire() else {
        let advice = "Try again when one of the eight has ended.";
        return pages::notice(
            StatusCode::TOO_MANY_REQUESTS,
            "Other downloads are running",
            advice,
        );
    };
    let name = pass.name(&download);
    let name = utf8_percent_encode(&name, NON_ALPHANUMERIC);
    let mut head = Response::builder()
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .header(
            header::CONTENT_DISPOSITION,
            format!("attachment; filename*=UTF-8''{name}"),
        )
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; sandbox",
        )
        .header("cross-origin-resource-policy", "same-origin")
        .header(header::CACHE_CONTROL, "no-store, no-transform")
        .header("x-accel-buffering", "no");
    let mut part = None;
    if let Download::File(file, metadata) = download {
        let stamp = digest_of(&format!("{:?}", Stamp::of(&metadata)));
        let (tag, length) = (format!("\"{}\"", hex::encode(&stamp[..12])), metadata.len());
        let is_same = header_text(asked, header::IF_RANGE).is_none_or(|known| known == tag);
        let wanted = header_text(asked, header::RANGE).filter(|_| is_same);
        let wanted = wanted.and_then(|range| range_in(range, length));
        if let Some(Range { start, end }) = wanted {
            let range = format!("bytes {start}-{}/{length}", end - 1);
            head = (head.status(StatusCode::PARTIAL_CONTENT)).header(header::CONTENT_RANGE, range);
        }
        let range = wanted.unwrap_or(0..length);
        head = head
            .header(header::ETAG, tag)
            .header(header::ACCEPT_RANGES, "bytes")
            .header(header::CONTENT_LENGTH, range.end - range.start);
        part = Some((file, range));
    }

    let (sender, mut pieces) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let fail = |error| drop(sender.blocking_send(Err(error)));
        let mut out = BufWriter::with_capacity(PIECE_BYTES, Pieces(Some(sender.clone())));
        match part {
            Some((file, range)) => send_file(file, range, &mut out).unwrap_or_else(fail),
            None => {
                let mut zip = ZipWriter::new_stream(&mut out);
                // Dropping it finishes it, so the error must go out before.
                let added = pass.add_to(&mut zip).map_err(fail);
                if added.is_ok() {
                    zip.finish().map_or_else(|error| fail(error.into()), drop);
                }
            }
        }
        let _ = out.flush();
    });
    let body = futures::stream::poll_fn(move |context| {
        connection.note_progress();
        pieces.poll_recv(context)
    });
    let response = head.body(Body::from_stream(body));
    response.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// The one range with which a browser goes on after a break. Any other gets the whole file.
fn range_in(header: &str, length: u64) -> Option<Range<u64>> {
    let (start, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let end = match last {
        "" => length,
        _ => last.parse::<u64>().ok()?.saturating_add(1).min(length),
    };
    Some(start.parse().ok()?..end).filter(|range| !range.is_empty())
}

fn send_file(mut file: File, range: Range<u64>, out: &mut impl Write) -> io::Result<()> {
    file.seek(io::SeekFrom::Start(range.start))?;
    io::copy(&mut file.take(range.end - range.start), out).map(drop)
}

/// Fails once when the reader has gone, and then takes whatever is written while cleaning up.
struct Pieces(Option<mpsc::Sender<io::Result<Bytes>>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let has_gone = |sender: &mut mpsc::Sender<_>| {
            (sender.blocking_send(Ok(Bytes::copy_from_slice(bytes)))).is_err()
        };
        match self.0.take_if(has_gone) {
            Some(_) => Err(io::ErrorKind::BrokenPipe.into()),
            None => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::range_in;

    #[test]
    fn fuzz_range() {
        assert_eq!(range_in("bytes=2-4", 100), Some(2..5));
        let seeds = [
            "bytes=8-",
            "bytes=0-18446744073709551615",
            "bytes=-5",
            "bytes=100-",
        ];
        edgeward_fuzz::text(seeds, |header| {
            assert!(range_in(header, 100).is_none_or(|it| it.start < it.end && it.end <= 100));
        });
    }
}
