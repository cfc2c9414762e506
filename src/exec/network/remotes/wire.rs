//! Git's pkt-line format, as gitprotocol-common(5) has it.

use std::{io, time::Duration};

use anyhow::ensure;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::shim::{Answer, Hello};

pub const FLUSH: &[u8] = b"0000";
pub const DELIMITER: &[u8] = b"0001";
pub const RESPONSE_END: &[u8] = b"0002";
/// Of one packet's data, less a byte for the side band.
const MAX_DATA_BYTES: usize = 65_515;
const MAX_HELLO_BYTES: u64 = 16 << 10;
const MAX_REQUEST_BYTES: usize = 16 << 20;
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// One packet, cut to fit.
pub fn packet(data: impl AsRef<[u8]>) -> Vec<u8> {
    let data = data.as_ref();
    let data = &data[..data.len().min(MAX_DATA_BYTES + 1)];
    [format!("{:04x}", data.len() + 4).as_bytes(), data].concat()
}

/// A packet for each line, and a flush.
pub fn section(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<u8> {
    let line = |line: &str| packet(format!("{line}\n"));
    let packets = lines.into_iter().flat_map(|one| line(one.as_ref()));
    packets.chain(FLUSH.iter().copied()).collect()
}

pub fn on_band(band: u8, data: &[u8]) -> Vec<u8> {
    let packets = (data.chunks(MAX_DATA_BYTES)).map(|part| packet([&[band], part].concat()));
    packets.flatten().collect()
}

/// How much data follows these four bytes.
pub fn data_length(head: &[u8]) -> io::Result<usize> {
    let length = str::from_utf8(head).ok();
    let length = length.and_then(|digits| usize::from_str_radix(digits, 16).ok());
    let malformed = || io::Error::other("that is not git's protocol");
    Ok(length.ok_or_else(malformed)?.saturating_sub(4))
}

/// With its four bytes of length. None at the end.
pub async fn read_packet(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let mut packet = vec![0; 4];
    if from.read(&mut packet[..1]).await? == 0 {
        return Ok(None);
    }
    from.read_exact(&mut packet[1..]).await?;
    packet.resize(4 + data_length(&packet)?, 0);
    from.read_exact(&mut packet[4..]).await?;
    Ok(Some(packet))
}

/// The connection to a shim.
pub struct Wire(pub BufReader<TcpStream>);

impl Wire {
    pub fn new(stream: TcpStream) -> Self {
        Self(BufReader::with_capacity(64 << 10, stream))
    }

    pub async fn hello(&mut self) -> io::Result<Hello> {
        let mut line = String::new();
        (&mut self.0)
            .take(MAX_HELLO_BYTES)
            .read_line(&mut line)
            .await?;
        Ok(serde_json::from_str(&line)?)
    }

    pub async fn answer(&mut self, answer: &Answer) -> io::Result<()> {
        let line = serde_json::to_string(answer)? + "\n";
        self.send(line.as_bytes()).await
    }

    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await
    }

    /// Git prints it, and exits.
    pub async fn fail(&mut self, why: &str) -> io::Result<()> {
        self.send(&packet(format!("ERR edgeward: {why}"))).await
    }

    /// Closing with bytes unread would reset the connection, and the last words would be lost.
    pub async fn close(mut self) {
        let _ = self.0.shutdown().await;
        let mut nowhere = tokio::io::sink();
        let draining = tokio::io::copy_buf(&mut self.0, &mut nowhere);
        let _ = tokio::time::timeout(CLOSING_TIME, draining).await;
    }

    /// The lines up to the next flush. There are none when git has no more to ask.
    pub async fn request(&mut self) -> anyhow::Result<Vec<String>> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while let Some(packet) = read_packet(&mut self.0).await? {
            if packet == FLUSH {
                return Ok(lines);
            }
            bytes += packet.len() + size_of::<String>();
            ensure!(
                bytes <= MAX_REQUEST_BYTES,
                "That names too many refs. Name fewer."
            );
            if packet != DELIMITER {
                lines.push(
                    str::from_utf8(&packet[4..])?
                        .trim_end_matches('\n')
                        .to_owned(),
                );
            }
        }
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn fuzz_git_packets() {
        let seeds = [
            section(["command=fetch", "want 1"]),
            b"00010002000aabc".to_vec(),
        ];
        edgeward_fuzz::bytes(seeds, |bytes| {
            let (mut rest, mut read) = (bytes, Vec::new());
            while let Some(Ok(Some(packet))) = read_packet(&mut rest).now_or_never() {
                assert!((4..=0xffff).contains(&packet.len()));
                read.extend(packet);
            }
            assert!(bytes.starts_with(&read));
            let framed = packet(bytes);
            let again = read_packet(&mut &*framed).now_or_never().unwrap();
            assert_eq!(again.unwrap().unwrap()[4..], *bytes);
        });
    }
}
