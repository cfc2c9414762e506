//! Running a short command to its end.

use std::{io, process::ExitStatus, time::Duration};

use tokio::io::{AsyncRead, AsyncReadExt};

use super::Command;

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

pub struct Captured {
    /// `None` if the program was killed before its end.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    /// What it printed is kept even if it hangs.
    pub async fn capture(&self, limit: Duration) -> io::Result<Captured> {
        self.capture_until(limit, |_| false).await
    }

    /// The same, but the program is killed as soon as its stdout so far `is_enough`.
    pub async fn capture_until(
        &self,
        limit: Duration,
        is_enough: impl Fn(&[u8]) -> bool,
    ) -> io::Result<Captured> {
        let mut child = self.spawn().await?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let (out, err) = (
            read(child.stdout.take(), &mut stdout, is_enough),
            read(child.stderr.take(), &mut stderr, |_| false),
        );
        let finished = async { tokio::try_join!(async { Ok(child.wait().await) }, out, err) };
        let finished = tokio::time::timeout(limit, finished).await;
        Ok(Captured {
            status: finished
                .ok()
                .and_then(Result::ok)
                .map(|all| all.0)
                .transpose()?,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }
}

struct Enough;

async fn read(
    pipe: Option<impl AsyncRead + Unpin>,
    into: &mut Vec<u8>,
    is_enough: impl Fn(&[u8]) -> bool,
) -> Result<(), Enough> {
    if let Some(mut pipe) = pipe.map(|pipe| pipe.take(MAX_OUTPUT_BYTES)) {
        while let Ok(1..) = pipe.read_buf(into).await {
            if is_enough(into) {
                return Err(Enough);
            }
        }
    }
    Ok(())
}
