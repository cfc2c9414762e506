//! Running a short command to its end.

use std::{io, process::ExitStatus, time::Duration};

use tokio::io::{AsyncRead, AsyncReadExt};

use super::Command;

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

pub struct Captured {
    /// `None` if the program was killed at the time limit.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

impl Command {
    /// What it printed is kept even if it hangs.
    pub async fn capture(&self, limit: Duration) -> io::Result<Captured> {
        let mut child = self.spawn().await?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let (out, err) = (
            read(child.stdout.take(), &mut stdout),
            read(child.stderr.take(), &mut stderr),
        );
        let finished =
            tokio::time::timeout(limit, async { tokio::join!(child.wait(), out, err).0 });
        Ok(Captured {
            status: finished.await.ok().transpose()?,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) {
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES).read_to_end(into).await.ok();
    }
}
