//! A small process between us and a child. It starts the child, confined if so asked, and ends
//! all that it started once it exits or we are gone. The guard stays outside the sandbox.
#![allow(unsafe_code)]

use std::{
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::ExitCode,
    sync::atomic::{AtomicI32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal, WaitOptions, getpid, kill_process_group},
};

use super::{Report, SANDBOX_HANDLE, STDIN_HANDLE, system, table};
use crate::process::{Class, Command, Sandbox};

/// A process that has become root, or is stuck in the kernel, can't be ended.
const GIVE_UP: Duration = Duration::from_secs(3);
const SWEEP_PAUSE: Duration = Duration::from_millis(2);
/// Leaves the processor to the owner's programs, and to whoever must end a fork loop.
const HEAVY_NICENESS: i32 = 10;

pub fn run<S: Sandbox>() -> ExitCode {
    serve::<S>().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn serve<S: Sandbox>() -> io::Result<()> {
    // Away from the owner's terminal: no Ctrl+C from it, and no password prompt on it.
    let _ = rustix::process::setsid();
    let signals = catch_signals()?;
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let command: Command<S> = serde_json::from_str(&line)?;
    drop(line);

    let last = match start(&command, &socket) {
        Ok(child) => {
            send(&socket, &Report::Started(child.as_raw_pid().unsigned_abs()));
            release_outputs();
            let mut watch = Watch {
                child,
                status: None,
                signals,
            };
            watch.until_end(&socket, command.grace);
            watch.sweep();
            Report::Ended(watch.status.unwrap_or(libc::SIGKILL))
        }
        Err(error) => Report::NotStarted(error.to_string()),
    };
    if let Some(temp) = &command.temp {
        let _ = crate::private::remove(temp);
    }
    send(&socket, &last);
    Ok(())
}

/// It fails only if nobody is left to hear it.
fn send(mut socket: &File, report: &Report) {
    let line = serde_json::to_string(report).unwrap_or_default() + "\n";
    let _ = socket.write_all(line.as_bytes());
}

/// Gives a socket that gets a byte for each signal. The guard outlasts those that would stop it,
/// since a service manager or `pkill` sends them to it and to its parent at once.
fn catch_signals() -> io::Result<UnixStream> {
    static SENDER: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn note(_signal: libc::c_int) {
        // SAFETY: `write` may be called in a handler, and the byte outlives the call.
        unsafe { libc::write(SENDER.load(Relaxed), b"!".as_ptr().cast(), 1) };
    }
    let (sender, receiver) = UnixStream::pair()?;
    sender.set_nonblocking(true)?;
    receiver.set_nonblocking(true)?;
    SENDER.store(sender.into_raw_fd(), Relaxed);
    for signal in [
        libc::SIGCHLD,
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
    ] {
        // SAFETY: the handler makes one system call. `exec` gives the child the default back.
        unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
    }
    Ok(receiver)
}

fn inherited(variable: &str) -> io::Result<Option<OwnedFd>> {
    let number = std::env::var(variable).ok();
    let Some(number) = number.and_then(|number| number.parse().ok()) else {
        return Ok(None);
    };
    // SAFETY: the parent left this descriptor open for the guard, which takes it once.
    let handle = unsafe { OwnedFd::from_raw_fd(number) };
    fcntl_setfd(&handle, FdFlags::CLOEXEC)?;
    Ok(Some(handle))
}

fn start<S: Sandbox>(command: &Command<S>, socket: &File) -> io::Result<Pid> {
    let guard = getpid();
    system::adopt_orphans()?;
    let mut child = command.to_std()?;
    let has_terminal = command.has_terminal;
    if !has_terminal {
        child.process_group(0);
    }
    if command.merges_outputs {
        child.stderr(io::stdout());
    }
    if let Some(stdin) = inherited(STDIN_HANDLE)? {
        child.stdin(stdin);
    }
    let mut handle = inherited(SANDBOX_HANDLE)?;
    let (sandbox, cwd) = (command.sandbox.clone(), command.cwd.clone());
    let heavy = command.limits.filter(|limits| limits.class == Class::Heavy);
    let socket = socket.try_clone()?;
    let prepare = move || {
        if has_terminal {
            rustix::process::setsid()?;
            rustix::process::ioctl_tiocsctty(io::stdin())?;
        }
        if let Some(limits) = heavy {
            let _ = rustix::process::nice(HEAVY_NICENESS);
            system::cap_threads(limits.processes);
        }
        if let Some(sandbox) = &sandbox {
            // `spawn` would pass on only the error's number.
            sandbox.enter(handle.take(), &cwd).inspect_err(|error| {
                let why = format!("the sandbox could not be set up: {error}");
                send(&socket, &Report::NotStarted(why));
            })?;
        }
        system::die_with(guard)
    };
    // SAFETY: the guard has one thread, so its fork holds no lock and may allocate.
    let id = unsafe { child.pre_exec(prepare) }.spawn()?.id();
    Pid::from_raw(id.cast_signed()).ok_or(io::ErrorKind::InvalidData.into())
}

/// So that the pipes close when the child closes them.
fn release_outputs() {
    if let Ok(null) = File::options().write(true).open("/dev/null") {
        for output in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            // SAFETY: the standard descriptors stay open, and no value owns them.
            unsafe { libc::dup2(null.as_raw_fd(), output) };
        }
    }
}

struct Watch {
    child: Pid,
    status: Option<i32>,
    signals: UnixStream,
}

impl Watch {
    /// Until the child exits, or `grace` after the socket has closed.
    fn until_end(&mut self, mut socket: &File, grace: Duration) {
        while self.is_running() {
            if self.sleep(Some(socket), None) {
                if !matches!(socket.read(&mut [0]), Ok(1)) {
                    break;
                }
                self.signal(Signal::TERM);
            }
        }
        if self.status.is_none() && !grace.is_zero() {
            self.signal(Signal::TERM);
            let end = Instant::now() + grace;
            while self.is_running() && Instant::now() < end {
                self.sleep(None, Some(end.saturating_duration_since(Instant::now())));
            }
        }
    }

    fn sweep(&mut self) {
        self.signal(Signal::KILL);
        // Only on Linux does having no child mean having no descendant.
        if cfg!(not(target_os = "linux")) {
            table::kill_tree(getpid());
        }
        let give_up = Instant::now() + GIVE_UP;
        while self.reap() && Instant::now() < give_up {
            table::kill_tree(getpid());
            self.sleep(None, Some(SWEEP_PAUSE));
        }
    }

    fn signal(&self, signal: Signal) {
        // It fails only if nothing is left to signal.
        let _ = kill_process_group(self.child, signal);
    }

    fn is_running(&mut self) -> bool {
        self.reap() && self.status.is_none()
    }

    /// Says whether the guard still has any child.
    fn reap(&mut self) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((id, status))) if id == self.child && self.status.is_none() => {
                    self.status = Some(status.as_raw());
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Wakes at a signal too. Says whether the socket can be read.
    fn sleep(&mut self, socket: Option<&File>, limit: Option<Duration>) -> bool {
        let socket = socket.map_or(-1, AsRawFd::as_raw_fd);
        let mut polled = [socket, self.signals.as_raw_fd()].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        let millis = limit.map_or(-1, |limit| limit.as_millis().clamp(1, 60_000) as i32);
        // SAFETY: the array outlives the call, and has two entries.
        unsafe { libc::poll(polled.as_mut_ptr(), 2, millis) };
        let _ = self.signals.read(&mut [0; 256]);
        polled[0].revents != 0
    }
}
