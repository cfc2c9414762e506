//! Real children, under real guards.

use std::process::ExitCode;

use edgeward_common::process::{GUARD_ARGUMENT, run_guard};

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(GUARD_ARGUMENT) {
        return run_guard::<()>();
    }
    #[cfg(unix)]
    unix::all();
    ExitCode::SUCCESS
}

#[cfg(unix)]
mod unix {
    use std::{os::unix::process::ExitStatusExt, time::Duration};

    use edgeward_common::process::{Child, Command, Lines};
    use tokio::process::ChildStdout;

    const PATIENCE: Duration = Duration::from_secs(20);

    #[tokio::main(flavor = "current_thread")]
    pub async fn all() {
        dropping_kills_grandchildren_too().await;
        what_a_child_leaves_running_is_killed().await;
        stopping_asks_first_and_then_kills().await;
        no_child_runs_on_without_its_guard().await;
    }

    /// Starts a script, and waits for its first line. Its output ends when all that share it have.
    async fn script(text: &str) -> (Child, Lines<ChildStdout>) {
        let mut command = Command::new("/bin/sh");
        let mut child = command.args(["-c", text]).spawn().await.unwrap();
        let mut lines = Lines::new(child.stdout.take().unwrap(), 100);
        assert_eq!(lines.next().await.as_deref(), Some("ready"));
        (child, lines)
    }

    async fn assert_all_gone(mut lines: Lines<ChildStdout>) {
        assert_eq!(tokio::time::timeout(PATIENCE, lines.next()).await, Ok(None));
    }

    async fn dropping_kills_grandchildren_too() {
        let (child, lines) = script("sleep 100 & echo ready; wait").await;
        drop(child);
        assert_all_gone(lines).await;
    }

    async fn what_a_child_leaves_running_is_killed() {
        let (mut child, lines) = script("sleep 100 & echo ready; exit 3").await;
        assert_eq!(child.wait().await.unwrap().code(), Some(3));
        assert_all_gone(lines).await;
    }

    async fn stopping_asks_first_and_then_kills() {
        let (mut polite, _lines) =
            script("trap 'sleep 0.2; exit 7' TERM; echo ready; while :; do sleep 0.1; done").await;
        assert_eq!(polite.stop(PATIENCE).await.unwrap().code(), Some(7));
        let (mut deaf, _lines) = script("trap '' TERM; echo ready; sleep 100").await;
        let status = deaf.stop(Duration::from_millis(50)).await.unwrap();
        assert_eq!(status.signal(), Some(9));
    }

    async fn no_child_runs_on_without_its_guard() {
        let (mut child, lines) = script("sleep 100 & echo ready; kill -9 $PPID; wait").await;
        assert_eq!(child.wait().await.unwrap().signal(), Some(9));
        assert_all_gone(lines).await;
    }
}
