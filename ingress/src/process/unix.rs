//! A child in the process group of a watchdog.
//!
//! Linux's parent-death signal was the alternative. It misses grandchildren, such as the real
//! program behind a wrapper script, follows threads and not processes, and macOS lacks it.

use std::io;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdout, Command};

/// `read` returns when the pipe from us closes, which the kernel sees to however we end.
const WATCHDOG: &str = "trap '' HUP INT TERM; read _; kill -s KILL 0";

#[derive(Debug)]
pub(super) struct Tree {
    child: Child,
    /// Leads the group. It is reaped only after this is dropped, so its id, which is the group's,
    /// can't be reused while we may still signal it.
    watchdog: Child,
    /// Ends when the watchdog does.
    watchdog_alive: Option<ChildStdout>,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|error| io::Error::other(format!("/bin/sh can't be started: {error}")))?;
        let group = group_of(&watchdog).ok_or(io::ErrorKind::NotFound)?;
        let child = command.process_group(group.as_raw_pid()).spawn()?;
        Ok(Self {
            child,
            watchdog_alive: watchdog.stdout.take(),
            watchdog,
        })
    }

    pub fn take_pipes(&mut self) -> super::Pipes {
        (
            self.child.stdin.take(),
            self.child.stdout.take(),
            self.child.stderr.take(),
        )
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(alive) = &mut self.watchdog_alive {
            tokio::select! {
                status = self.child.wait() => return status,
                // No child may run unguarded.
                _ = alive.read_u8() => self.kill(),
            }
        }
        self.child.wait().await
    }

    pub fn terminate(&mut self) {
        // A watchdog that has not reached its `trap` yet dies too, which must not cut the grace.
        self.watchdog_alive = None;
        self.signal(Signal::TERM);
    }

    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.start_kill().ok();
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = group_of(&self.watchdog) {
            // It fails only if nothing is left to signal.
            kill_process_group(group, signal).ok();
        }
    }
}

fn group_of(leader: &Child) -> Option<Pid> {
    Pid::from_raw(leader.id()?.try_into().ok()?)
}
