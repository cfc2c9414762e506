//! Passes one connection's bytes to the gate and back.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

/// How long either side may refuse to take bytes.
const STALL_LIMIT: Duration = Duration::from_secs(60);
/// How long the gate may say nothing. It ends idle connections much sooner by itself.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);

/// Ends when the gate closes. `copy_bidirectional` would wait for the client too, which a stranger
/// could put off for ever.
pub(super) async fn splice(
    client: impl AsyncRead + AsyncWrite,
    gate: SocketAddr,
) -> io::Result<()> {
    let mut gate = TcpStream::connect(gate).await?;
    gate.set_nodelay(true)?;
    let (from_gate, to_gate) = gate.split();
    let (from_client, to_client) = tokio::io::split(client);
    let requests = async {
        // The gate may have answered early and closed, and that answer must still go out.
        pump(from_client, to_gate, Duration::MAX).await.ok();
        std::future::pending().await
    };
    tokio::select! {
        result = requests => result,
        result = pump(from_gate, to_client, SILENCE_LIMIT) => result,
    }
}

async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    silence_limit: Duration,
) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(16 * 1024);
    // A side that fails is passed on as a side that closed.
    while let Ok(Ok(1..)) = timeout(silence_limit, from.read_buf(&mut buffer)).await {
        let write = async {
            to.write_all(&buffer).await?;
            to.flush().await
        };
        timeout(STALL_LIMIT, write).await??;
        buffer.clear();
    }
    timeout(STALL_LIMIT, to.shutdown()).await?
}
