//! Passes one TCP connection on to another.

use tokio::net::TcpStream;

/// Copies both ways, until both have ended or one fails.
#[cfg(not(target_os = "linux"))]
pub async fn relay(mut one: TcpStream, mut other: TcpStream) {
    const BUFFER: usize = 64 << 10;
    let _ = tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER, BUFFER).await;
}

/// Copies both ways, until both have ended or one fails.
#[cfg(target_os = "linux")]
pub async fn relay(one: TcpStream, other: TcpStream) {
    let _ = tokio::try_join!(pass(&one, &other), pass(&other, &one));
}

/// Through a pipe, which takes over the socket's pages, so that no byte is copied.
#[cfg(target_os = "linux")]
async fn pass(from: &TcpStream, to: &TcpStream) -> std::io::Result<()> {
    use rustix::{
        net::{Shutdown, shutdown},
        pipe::{PipeFlags, SpliceFlags, pipe_with, splice},
    };
    use tokio::io::Interest;
    const MAX_BYTES: usize = 1 << 20;
    const FLAGS: SpliceFlags = SpliceFlags::NONBLOCK;
    let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    loop {
        // The pipe is empty here, so only the socket can make this wait.
        let fill = || Ok(splice(from, None, &inlet, None, MAX_BYTES, FLAGS)?);
        let mut held = from.async_io(Interest::READABLE, fill).await?;
        if held == 0 {
            return Ok(shutdown(to, Shutdown::Write)?);
        }
        while held > 0 {
            let drain = || Ok(splice(&outlet, None, to, None, held, FLAGS)?);
            held -= to.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}
