//! Child processes that can't outlive us, and bounded reading of what they print.

mod capture;
mod lines;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

pub(crate) use capture::{Captured, capture, command};
pub use lines::Lines;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

/// A child that dies, with its descendants, when this value is dropped or this process ends in
/// any way, `kill -9` included.
///
/// On Unix the child joins the process group of a watchdog, a `/bin/sh` that kills the group when
/// a pipe from us closes. A descendant that leaves the group on purpose escapes. On Windows the
/// child joins a job object. Either way Ctrl+C in the terminal does not reach it, and no signal
/// ever goes to a process id that could have been reused.
#[derive(Debug)]
pub struct GuardedChild {
    /// The pipes that the command asked for, to be taken.
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    tree: os::Tree,
}

impl GuardedChild {
    /// May be called on any thread of a tokio runtime. Do not set a process group on `command`.
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut tree = os::Tree::spawn(command)?;
        let (stdin, stdout, stderr) = tree.take_pipes();
        Ok(Self {
            stdin,
            stdout,
            stderr,
            tree,
        })
    }

    /// The child's process id, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.tree.id()
    }

    /// Waits for the child to end, then kills what it left running. Cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.tree.wait().await;
        self.tree.kill();
        status
    }

    /// Asks the child and its descendants to end: SIGTERM, or on Windows a kill.
    pub fn terminate(&mut self) {
        self.tree.terminate();
    }

    /// Kills the child and its descendants.
    pub fn kill(&mut self) {
        self.tree.kill();
    }

    /// Asks the child to end, and kills it after `grace`.
    pub async fn stop(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        self.terminate();
        if let Ok(status) = tokio::time::timeout(grace, self.wait()).await {
            return status;
        }
        self.kill();
        self.wait().await
    }
}

impl Drop for GuardedChild {
    fn drop(&mut self) {
        self.tree.kill();
    }
}

type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Stdio;

    use super::*;

    /// Starts a script, and waits for its first line. Its output ends when all that share it have.
    async fn script(text: &str) -> (GuardedChild, Lines<ChildStdout>) {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", text]).stdout(Stdio::piped());
        let mut child = GuardedChild::spawn(command).unwrap();
        let mut lines = Lines::new(child.stdout.take().unwrap(), 100);
        assert_eq!(lines.next().await.as_deref(), Some("ready"));
        (child, lines)
    }

    async fn assert_all_gone(mut lines: Lines<ChildStdout>) {
        assert_eq!(
            tokio::time::timeout(Duration::from_secs(20), lines.next()).await,
            Ok(None)
        );
    }

    #[tokio::test]
    async fn dropping_kills_grandchildren_too() {
        let (child, lines) = script("sleep 100 & echo ready; wait").await;
        drop(child);
        assert_all_gone(lines).await;
    }

    #[tokio::test]
    async fn what_a_child_leaves_running_is_killed() {
        let (mut child, lines) = script("sleep 100 & echo ready; exit 3").await;
        assert_eq!(child.wait().await.unwrap().code(), Some(3));
        assert_all_gone(lines).await;
    }

    #[tokio::test]
    async fn stopping_asks_first_and_then_kills() {
        let (mut polite, _) =
            script("trap 'sleep 0.2; exit 7' TERM; echo ready; while :; do sleep 0.1; done").await;
        assert_eq!(
            polite.stop(Duration::from_secs(20)).await.unwrap().code(),
            Some(7)
        );
        let (mut deaf, _) = script("trap '' TERM; echo ready; sleep 100").await;
        assert_eq!(
            deaf.stop(Duration::from_millis(50)).await.unwrap().signal(),
            Some(9)
        );
    }
}
