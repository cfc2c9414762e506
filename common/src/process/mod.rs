//! Child processes that can't outlive us or use up the machine, and bounded reading of what they print.
//!
//! On Unix each child is started by a [guard](run_guard), which is this same binary. On Windows it
//! joins a job object.
#![allow(clippy::disallowed_methods, reason = "every child starts here")]

mod capture;
mod command;
mod limits;
mod lines;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::{
    fs::File,
    io,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

pub use capture::Captured;
pub use command::{Command, Sandbox};
pub use limits::{Class, Exceeded, Limits, Resource};
pub use lines::Lines;
pub use os::machine_memory;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

/// The first argument with which a binary that starts children must call [`run_guard`].
pub const GUARD_ARGUMENT: &str = "__keep";

/// Starts one child, and ends all that it started once it exits or its parent is gone. No thread
/// may have been started yet.
pub fn run_guard<S: Sandbox>() -> ExitCode {
    #[cfg(unix)]
    return os::guard::run::<S>();
    #[cfg(not(unix))]
    ExitCode::FAILURE
}

/// On Linux it is still the running version after an update has replaced the file.
pub fn own_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// For the few children that can't have a guard: those started where there is no async runtime,
/// and those of an update, during which the guard's binary may be another version's.
///
/// It is off our terminal. Ctrl+C then can't end it half way through a step, and one that runs as
/// another account can't type into root's shell.
#[cfg_attr(unix, allow(unsafe_code))]
pub fn unguarded(program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    #[cfg(unix)]
    {
        use std::os::unix::process::CommandExt;
        // SAFETY: `setsid` is one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    }
    #[cfg(windows)]
    {
        use std::os::windows::process::CommandExt;
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }
    command
}

/// What a child gets that is already open.
#[derive(Default)]
pub struct Handles {
    /// In place of [`Command::input`].
    pub stdin: Option<Stdin>,
    /// Takes both stdout and stderr, which are otherwise piped.
    pub log: Option<File>,
    /// For [`Sandbox::enter`].
    #[cfg(unix)]
    pub sandbox: Option<std::os::fd::OwnedFd>,
}

pub enum Stdin {
    Piped,
    File(File),
}

impl From<Stdin> for Handles {
    fn from(stdin: Stdin) -> Self {
        Self {
            stdin: Some(stdin),
            ..Self::default()
        }
    }
}

/// A child that dies, with its descendants, when this value is dropped or this process ends in
/// any way, `kill -9` included. Ctrl+C in the terminal does not reach it.
///
/// On macOS, a descendant escapes if it starts a session of its own and its parent exits.
pub struct Child {
    /// The pipes, to be taken.
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    tree: os::Tree,
}

impl<S: Sandbox> Command<S> {
    pub async fn spawn(&self) -> io::Result<Child> {
        self.spawn_with(Handles::default()).await
    }

    pub async fn spawn_with(&self, handles: Handles) -> io::Result<Child> {
        os::spawn(self, handles).await
    }
}

impl Child {
    /// The child's process id, until it has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.tree.id()
    }

    /// Waits for the child to end, and kills what it left running. Cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.tree.wait().await
    }

    /// Asks the child and its process group to end: SIGTERM, or on Windows a kill.
    pub fn terminate(&mut self) {
        self.tree.terminate();
    }

    /// Kills the child and its descendants, after its [`Command::grace`].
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

    /// The limit for which it was killed, if it was.
    pub fn exceeded(&self) -> Option<Exceeded> {
        self.tree.exceeded()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.tree.kill();
    }
}
