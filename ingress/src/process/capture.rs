//! Running an edge's program.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::GuardedChild;
use crate::context::API_KEY_VARIABLES;

const MAX_OUTPUT_BYTES: u64 = 4 << 20;

/// A command with piped output and no input. It inherits neither the OpenAI key nor variables
/// that start with one of `withheld`.
pub(crate) fn command(program: &Path, withheld: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    for (name, _) in std::env::vars_os() {
        // Windows reads names in any case.
        let upper = name.to_string_lossy().to_ascii_uppercase();
        if withheld
            .iter()
            .chain(&API_KEY_VARIABLES)
            .any(|prefix| upper.starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) struct Captured {
    /// `None` if the program was killed at the time limit.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a short command. What it printed is kept even if it hangs.
pub(crate) async fn capture(command: Command, limit: Duration) -> io::Result<Captured> {
    let mut child = GuardedChild::spawn(command)?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let (out, err) = (
        read(child.stdout.take(), &mut stdout),
        read(child.stderr.take(), &mut stderr),
    );
    let finished = tokio::time::timeout(limit, async { tokio::join!(child.wait(), out, err).0 });
    Ok(Captured {
        status: finished.await.ok().transpose()?,
        stdout: String::from_utf8_lossy(&stdout).into_owned(),
        stderr: String::from_utf8_lossy(&stderr).into_owned(),
    })
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) {
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES).read_to_end(into).await.ok();
    }
}
