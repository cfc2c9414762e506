//! Starting a command so that its whole process tree can be ended, and dies with edgeward.
//!
//! On Unix a [`keeper`] sees to that. On Linux the default commands, which start nothing, skip it
//! for speed. Windows has job objects.

#[cfg(target_os = "linux")]
mod direct;
#[cfg(unix)]
mod keeper;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::PathBuf,
    process::{ExitCode, ExitStatus, Stdio},
};

use serde::{Deserialize, Serialize};
use tokio::process::{ChildStderr, ChildStdout, Command};

use super::sandbox::Plan;

/// The first argument that makes edgeward a keeper.
pub const KEEPER_ARGUMENT: &str = "__keep";
/// Still the running version after an update has replaced the file.
#[cfg(target_os = "linux")]
pub(super) const OWN_PROGRAM: &str = "/proc/self/exe";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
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
    /// The program is known to start no other.
    pub solitary: bool,
}

impl Launch {
    fn command(&self) -> io::Result<std::process::Command> {
        let mut command = match &self.sandbox {
            #[cfg(target_os = "macos")]
            Some(plan) => {
                let mut command = std::process::Command::new(super::sandbox::seatbelt::PROGRAM);
                command
                    .args(super::sandbox::seatbelt::arguments(plan))
                    .arg(&self.program);
                command
            }
            #[cfg(not(any(target_os = "linux", target_os = "macos")))]
            Some(_) => return Err(io::Error::other("this system has no sandbox")),
            _ => std::process::Command::new(&self.program),
        };
        command
            .args(&self.args)
            .current_dir(&self.cwd)
            .env_clear()
            .envs(self.env.iter().cloned());
        command.stdin(
            self.input
                .as_ref()
                .map(File::open)
                .transpose()?
                .map_or_else(Stdio::null, Stdio::from),
        );
        Ok(command)
    }
}

/// Dropping it ends the tree.
pub struct Process(Running);

enum Running {
    #[cfg(target_os = "linux")]
    Direct(direct::Child),
    /// The keeper ends the tree when its stdin closes.
    #[cfg(unix)]
    Kept(
        Box<tokio::process::Child>,
        Option<tokio::process::ChildStdin>,
    ),
    #[cfg(windows)]
    InJob(Box<dyn process_wrap::tokio::ChildWrapper>),
}

type Started = (Process, ChildStdout, ChildStderr);

impl Process {
    /// The calling thread must outlive the process, since Linux ties a child's life to it.
    pub async fn spawn(launch: &Launch) -> io::Result<Started> {
        // Without Landlock the kernel may also be too old for a direct start.
        #[cfg(target_os = "linux")]
        if launch.solitary && super::sandbox::missing().is_none() {
            let (child, stdout, stderr) = direct::start(launch)?;
            return Ok((Self(Running::Direct(child)), stdout, stderr));
        }
        start(launch).await
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        match &mut self.0 {
            #[cfg(target_os = "linux")]
            Running::Direct(child) => child.wait().await,
            #[cfg(unix)]
            Running::Kept(keeper, _) => keeper.wait().await,
            // A job object's own `wait` would also wait for what the command left behind.
            #[cfg(windows)]
            Running::InJob(job) => job.inner_mut().wait().await,
        }
    }

    /// Begins to end the tree; [`Process::wait`] returns when it is gone.
    pub fn stop(&mut self) {
        match &mut self.0 {
            #[cfg(target_os = "linux")]
            Running::Direct(child) => child.kill(),
            #[cfg(unix)]
            Running::Kept(_, lifeline) => *lifeline = None,
            #[cfg(windows)]
            Running::InJob(job) => drop(job.start_kill()),
        }
    }
}

fn piped(command: std::process::Command) -> Command {
    let mut command = Command::from(command);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[cfg(unix)]
async fn start(launch: &Launch) -> io::Result<Started> {
    use tokio::io::AsyncWriteExt;

    #[cfg(target_os = "linux")]
    let mut keeper = piped(std::process::Command::new(OWN_PROGRAM));
    #[cfg(not(target_os = "linux"))]
    let mut keeper = piped(std::process::Command::new(std::env::current_exe()?));
    keeper.env_clear();
    let mut orders = serde_json::to_vec(launch)?;
    orders.push(b'\n');
    #[cfg(target_os = "linux")]
    keeper::linux::lend_port_rules(&mut keeper, launch).await?;
    let mut child = keeper
        .arg0("edgeward")
        .arg(KEEPER_ARGUMENT)
        .stdin(Stdio::piped())
        .spawn()?;
    let mut lifeline = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    lifeline.write_all(&orders).await?;
    let pipes = child.stdout.take().zip(child.stderr.take());
    let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((
        Process(Running::Kept(Box::new(child), Some(lifeline))),
        stdout,
        stderr,
    ))
}

#[cfg(target_os = "linux")]
fn die_with(parent: rustix::process::Pid) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    if rustix::process::getppid() == Some(parent) {
        Ok(())
    } else {
        Err(io::ErrorKind::BrokenPipe.into())
    }
}

#[cfg(windows)]
async fn start(launch: &Launch) -> io::Result<Started> {
    use process_wrap::tokio::{CommandWrap, JobObject, KillOnDrop};
    let mut job = CommandWrap::from(piped(launch.command()?))
        .wrap(KillOnDrop)
        .wrap(JobObject)
        .spawn()?;
    let pipes = job.stdout().take().zip(job.stderr().take());
    let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((Process(Running::InJob(job)), stdout, stderr))
}

/// The hidden entry point. It must run before any thread has started.
pub fn keep() -> ExitCode {
    #[cfg(target_os = "linux")]
    if std::env::args_os().nth(2).is_some() {
        return ExitCode::from(u8::from(super::sandbox::linux::try_namespaces().is_err()));
    }
    #[cfg(unix)]
    return keeper::run();
    #[cfg(not(unix))]
    ExitCode::FAILURE
}

/// The signal that ended a process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    status.code().and(None)
}
