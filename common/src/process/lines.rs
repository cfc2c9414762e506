//! Reading a child's output line by line, in bounded memory.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// Lines of any bytes. What lies past the limit in a line is read and dropped.
#[derive(Debug)]
pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    max_bytes: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, max_bytes: usize) -> Self {
        Self {
            reader: BufReader::new(reader),
            line: Vec::new(),
            max_bytes,
        }
    }

    /// The next line without its ending, or `None` at the end. Cancel safe.
    ///
    /// The text is still the child's: make it printable before showing it.
    pub async fn next(&mut self) -> Option<String> {
        loop {
            let chunk = self.reader.fill_buf().await.unwrap_or_default();
            if chunk.is_empty() {
                return (!self.line.is_empty()).then(|| self.take_line());
            }
            let end = chunk.iter().position(|byte| *byte == b'\n');
            let length = end.unwrap_or(chunk.len());
            let room = self.max_bytes - self.line.len();
            self.line.extend_from_slice(&chunk[..length.min(room)]);
            self.reader.consume(length + usize::from(end.is_some()));
            if end.is_some() {
                return Some(self.take_line());
            }
        }
    }

    fn take_line(&mut self) -> String {
        let line = std::mem::take(&mut self.line);
        String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn long_and_broken_lines_do_not_spoil_the_next() {
        let input = [b"one\r\n\n", &[b'x'; 100_000][..], b"\n\xff\nlast"].concat();
        let mut lines = Lines::new(&input[..], 8);
        for expected in ["one", "", "xxxxxxxx", "\u{fffd}", "last"] {
            assert_eq!(lines.next().await.as_deref(), Some(expected));
        }
        assert_eq!(lines.next().await, None);
    }

    #[test]
    fn fuzz_lines() {
        let seeds = [
            &b"\x08\x04one\r\n\na longer line\n\xff\nlast"[..],
            b"\x01\x01\xc3\xa9\r",
        ];
        edgeward_fuzz::bytes(seeds, |input| {
            let [limit, pause, output @ ..] = input else {
                return;
            };
            let limit = usize::from(*limit) + 1;
            let (early, late) = output.split_at(output.len().min(usize::from(*pause)));
            let mut lines = Lines::new(early.chain(late), limit);
            let mut next = || lines.next().now_or_never().unwrap();
            for line in output.split_inclusive(|byte| *byte == b'\n') {
                let line = line.strip_suffix(b"\n").unwrap_or(line);
                let kept = String::from_utf8_lossy(&line[..line.len().min(limit)]);
                assert_eq!(next().as_deref(), kept.strip_suffix('\r').or(Some(&kept)));
            }
            assert_eq!(next(), None);
        });
    }
}
