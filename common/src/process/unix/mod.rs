//! Our side of a [`guard`].
//!
//! The guard's stdin is a socket. We send the [`Command`] as one line, and it sends [`Report`]s.
//! Any further byte asks for SIGTERM. Closing the socket, which the kernel sees to however we end,
//! asks for the kill.

pub(super) mod guard;
mod monitor;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;
mod table;

use std::{
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal},
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    process::ChildStdin,
};

use super::{
    Child, Command, Exceeded, GUARD_ARGUMENT, Handles, Sandbox, Stdin, command::outputs,
    own_program,
};

/// The variables that name the descriptors which a guard has inherited.
const STDIN_HANDLE: &str = "STDIN_HANDLE";
const SANDBOX_HANDLE: &str = "SANDBOX_HANDLE";

/// Started ahead, since that takes as long as a quick command does.
static SPARE: Mutex<Option<Guard>> = Mutex::new(None);

#[derive(Serialize, Deserialize)]
enum Report {
    Started(u32),
    NotStarted(String),
    /// The child's wait status. All that it started is gone too.
    Ended(i32),
}

#[allow(unsafe_code)]
pub fn machine_memory() -> Option<u64> {
    // SAFETY: `sysconf` only returns a number.
    let value = |name| u64::try_from(unsafe { libc::sysconf(name) }).ok();
    value(libc::_SC_PHYS_PAGES)?.checked_mul(value(libc::_SC_PAGESIZE)?)
}

struct Guard {
    process: tokio::process::Child,
    socket: UnixStream,
}

impl Guard {
    #[allow(unsafe_code)]
    fn start(inherited: Vec<(&str, OwnedFd)>, log: Option<File>) -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (stdout, stderr) = outputs(log)?;
        let mut command = tokio::process::Command::new(own_program()?);
        command.arg0("edgeward").arg(GUARD_ARGUMENT).env_clear();
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(stdout)
            .stderr(stderr);
        for (variable, handle) in inherited {
            command.env(variable, handle.as_raw_fd().to_string());
            // SAFETY: the fork makes one system call.
            unsafe { command.pre_exec(move || Ok(fcntl_setfd(&handle, FdFlags::empty())?)) };
        }
        Ok(Self {
            socket: UnixStream::from_std(ours)?,
            process: command.spawn()?,
        })
    }

    fn take_spare() -> Option<Self> {
        let mut spare = SPARE.lock().take()?;
        matches!(spare.process.try_wait(), Ok(None)).then_some(spare)
    }

    fn start_spare() {
        if SPARE.lock().is_none()
            && let Ok(spare) = Self::start(Vec::new(), None)
        {
            *SPARE.lock() = Some(spare);
        }
    }
}

pub(super) async fn spawn<S: Sandbox>(command: &Command<S>, handles: Handles) -> io::Result<Child> {
    let mut line = serde_json::to_vec(command)?;
    line.push(b'\n');
    let (stdin, input): (_, Option<OwnedFd>) = match handles.stdin {
        None => (None, None),
        Some(Stdin::File(file)) => (None, Some(file.into())),
        Some(Stdin::Piped) => {
            let (theirs, ours) = io::pipe()?;
            let ours = ChildStdin::from_std(OwnedFd::from(ours).into())?;
            (Some(ours), Some(theirs.into()))
        }
    };
    let inherited: Vec<_> = [(STDIN_HANDLE, input), (SANDBOX_HANDLE, handles.sandbox)]
        .into_iter()
        .filter_map(|(variable, handle)| Some((variable, handle?)))
        .collect();
    // Children with limits are the ones that a client waits for, one after another.
    let wants_spare = command.limits.is_some() && inherited.is_empty() && handles.log.is_none();
    let spare = wants_spare.then(Guard::take_spare).flatten();
    let Guard {
        mut process,
        socket,
    } = spare.map_or_else(|| Guard::start(inherited, handles.log), Ok)?;

    let guard_id = pid_of(&process).ok_or(io::ErrorKind::NotFound)?;
    let watch = |limits| monitor::watch(guard_id, limits);
    let watched = command.limits.map(watch).transpose()?;
    let (reports, mut lifeline) = socket.into_split();
    lifeline.write_all(&line).await?;
    let mut reports = BufReader::new(reports).lines();
    if wants_spare {
        tokio::task::spawn_blocking(Guard::start_spare);
    }
    let id = match next_report(&mut reports).await {
        Some(Report::Started(id)) => Some(id),
        Some(Report::NotStarted(why)) => return Err(io::Error::other(why)),
        // The guard was killed, which `wait` deals with.
        _ => None,
    };
    Ok(Child {
        stdin,
        stdout: process.stdout.take(),
        stderr: process.stderr.take(),
        tree: Tree {
            id,
            watched,
            lifeline: Some(lifeline),
            reports,
            status: None,
            guard: process,
        },
    })
}

type Reports = Lines<BufReader<OwnedReadHalf>>;

async fn next_report(reports: &mut Reports) -> Option<Report> {
    serde_json::from_str(&reports.next_line().await.ok()??).ok()
}

fn pid_of(process: &tokio::process::Child) -> Option<Pid> {
    Pid::from_raw(process.id()?.try_into().ok()?)
}

pub(super) struct Tree {
    id: Option<u32>,
    watched: Option<Arc<monitor::Watched>>,
    lifeline: Option<OwnedWriteHalf>,
    reports: Reports,
    status: Option<ExitStatus>,
    /// Reaped only after this is dropped, so its id, by which the tree is known, can't be reused.
    guard: tokio::process::Child,
}

impl Tree {
    pub fn id(&self) -> Option<u32> {
        self.id.filter(|_| self.status.is_none())
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.status {
            return Ok(status);
        }
        let status = match next_report(&mut self.reports).await {
            Some(Report::Ended(status)) => status,
            // The guard was killed, and no child may run unguarded.
            _ => {
                if let Some(guard) = pid_of(&self.guard) {
                    tokio::task::spawn_blocking(move || table::kill_tree(guard)).await?;
                }
                libc::SIGKILL
            }
        };
        Ok(*self.status.insert(ExitStatus::from_raw(status)))
    }

    pub fn terminate(&mut self) {
        if let Some(lifeline) = &self.lifeline {
            // It fails only if the guard is gone.
            let _ = rustix::io::write(lifeline.as_ref(), b"\n");
        }
    }

    pub fn kill(&mut self) {
        self.lifeline = None;
        // Somebody may have stopped it.
        if let Some(guard) = pid_of(&self.guard) {
            let _ = rustix::process::kill_process(guard, Signal::CONT);
        }
    }

    pub fn exceeded(&self) -> Option<Exceeded> {
        self.watched.as_ref()?.exceeded.get().copied()
    }
}
