//! Starting a client's command: confined, within limits, and under a guard that ends its whole tree.

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use edgeward_common::process::{
    self, Child, Class, Exceeded, Handles, Limits, Sandbox, machine_memory, run_guard,
};
use tokio::process::{ChildStderr, ChildStdout};

use super::sandbox::Plan;

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// Even `observe` may run hundreds of these at once.
const MAX_SOLITARY_BYTES: u64 = 384 << 20;
const DEFAULT_PROCESSES: u64 = 512;

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: PathBuf,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// A file to read as stdin, which is otherwise empty.
    pub input: Option<PathBuf>,
    pub sandbox: Option<Plan>,
    /// Removed at the end, even if edgeward has been killed.
    pub temp: Option<PathBuf>,
    /// The program is known to start no other, and to need little memory.
    pub solitary: bool,
    /// The owner's limits, where they have set them.
    pub max_memory_bytes: Option<u64>,
    pub max_processes: Option<u64>,
}

impl Command {
    fn limits(&self) -> Limits {
        let half_of_machine = || machine_memory().map_or(u64::MAX, |bytes| bytes / 2);
        let memory_bytes = self.max_memory_bytes.unwrap_or_else(half_of_machine);
        if self.solitary {
            Limits {
                class: Class::Light,
                memory_bytes: memory_bytes.min(MAX_SOLITARY_BYTES),
                processes: DEFAULT_PROCESSES,
            }
        } else {
            Limits {
                class: Class::Heavy,
                memory_bytes,
                processes: self.max_processes.unwrap_or(DEFAULT_PROCESSES),
            }
        }
    }

    fn command(&self) -> process::Command<Plan> {
        // Its complaints then begin with `grep:`. Other programs may find their files by the path.
        let name = self.program.file_name().filter(|_| self.solitary);
        process::Command {
            program: self.program.clone(),
            arg0: name.map(|name| name.to_string_lossy().into_owned()),
            args: self.args.clone(),
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            input: self.input.clone(),
            sandbox: self.sandbox.clone(),
            limits: Some(self.limits()),
            grace: GRACE,
            temp: self.temp.clone(),
        }
    }
}

impl Sandbox for Plan {
    #[cfg(target_os = "linux")]
    fn enter(&self, ports: Option<std::os::fd::OwnedFd>, cwd: &std::path::Path) -> io::Result<()> {
        super::sandbox::linux::confine(self, ports, cwd)
    }

    #[cfg(target_os = "macos")]
    #[allow(clippy::disallowed_methods, reason = "the guard starts it")]
    fn wrapper(&self) -> io::Result<Option<std::process::Command>> {
        let mut command = std::process::Command::new(super::sandbox::seatbelt::PROGRAM);
        command.args(super::sandbox::seatbelt::arguments(self));
        Ok(Some(command))
    }

    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    fn wrapper(&self) -> io::Result<Option<std::process::Command>> {
        Err(io::Error::other("this system has no sandbox"))
    }
}

/// Dropping it ends the tree.
pub struct Process(Child);

impl Process {
    pub async fn spawn(command: &Command) -> io::Result<(Self, ChildStdout, ChildStderr)> {
        let handles = Handles {
            #[cfg(target_os = "linux")]
            sandbox: port_rules(command).await?,
            ..Handles::default()
        };
        let mut child = command.command().spawn_with(handles).await?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Self(child), stdout, stderr))
    }

    /// Cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }

    /// Begins to end the tree; [`Process::wait`] returns when it is gone.
    pub fn stop(&mut self) {
        self.0.kill();
    }

    /// Says which limit ended it, if one did, and what to do next.
    pub fn over_limit(&self) -> Option<String> {
        self.0.exceeded().map(explain)
    }
}

/// Made here, once for all commands.
#[cfg(target_os = "linux")]
async fn port_rules(command: &Command) -> io::Result<Option<std::os::fd::OwnedFd>> {
    let Some(barred) = command.sandbox.as_ref().and_then(Plan::barred_port) else {
        return Ok(None);
    };
    let rules = tokio::task::spawn_blocking(move || super::sandbox::linux::port_rules(barred));
    rules.await?.map(Some)
}

fn explain(exceeded: Exceeded) -> String {
    use edgeward_common::process::Resource;
    let (limit, setting) = match exceeded.resource {
        Resource::Memory => (
            format!("{} MB of memory", exceeded.limit >> 20),
            "commands.memory_mb",
        ),
        Resource::Processes => (
            format!("{} processes", exceeded.limit),
            "commands.processes",
        ),
    };
    let (what, advice) = if exceeded.together {
        (
            format!(
                "the commands running at once passed their joint limit of {limit}, and it was the largest"
            ),
            "Run fewer at once",
        )
    } else {
        (
            format!("it passed its limit of {limit}"),
            "Give it less to do at once",
        )
    };
    let owner = match exceeded.class {
        Class::Light => "A default command gets little; one that the owner adds gets",
        Class::Heavy => "In config.toml, the owner can raise",
    };
    format!("{what}, so it was ended with all that it started. {advice}. {owner} `{setting}`.")
}

/// Does the job of a hidden entry point, if this process was started as one. It must run before
/// any thread has started.
pub fn run_as_helper() -> Option<ExitCode> {
    match std::env::args_os().nth(1)?.to_str()? {
        process::GUARD_ARGUMENT => Some(run_guard::<Plan>()),
        #[cfg(target_os = "linux")]
        super::sandbox::linux::TRIAL_ARGUMENT => {
            let failed = super::sandbox::linux::try_namespaces().is_err();
            Some(u8::from(failed).into())
        }
        _ => None,
    }
}

/// The signal that ended a process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    status.code().and(None)
}
