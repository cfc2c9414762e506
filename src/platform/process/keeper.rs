//! A small process between edgeward and a command. It reads a [`Launch`] as one line of stdin,
//! starts it confined, and ends all that it started once it exits or stdin closes. Stdin also
//! closes when edgeward is killed. The keeper stays outside the sandbox, and exits as the command did.

use std::{
    io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::ExitCode,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group};

use super::Launch;

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// A process that has become root, or is stuck in the kernel, can't be ended.
const GIVE_UP: Duration = Duration::from_secs(3);
/// What a shell exits with when it can't start a program.
const CANNOT_START: u8 = 126;

enum Event {
    Stop,
    Exited(WaitStatus),
    NoneLeft,
}

pub fn run() -> ExitCode {
    let status = read_launch().and_then(|launch| {
        let status = start(&launch).and_then(watch);
        if let Some(temp) = &launch.temp {
            remove(temp);
        }
        status
    });
    match status {
        Ok(status) => exit_like(status),
        Err(error) => {
            eprintln!("edgeward: the command could not be started: {error}");
            ExitCode::from(CANNOT_START)
        }
    }
}

/// Go's module cache and many test suites leave folders that are read-only.
fn remove(temp: &Path) {
    if std::fs::remove_dir_all(temp).is_ok() {
        return;
    }
    let mut waiting = vec![temp.to_owned()];
    while let Some(path) = waiting.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700));
            let entries = path.read_dir().into_iter().flatten().flatten();
            waiting.extend(entries.map(|entry| entry.path()));
        }
    }
    let _ = std::fs::remove_dir_all(temp);
}

fn read_launch() -> io::Result<Launch> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

fn start(launch: &Launch) -> io::Result<Pid> {
    // Away from the owner's terminal: no Ctrl-C from it, and no password prompt on it.
    let _ = rustix::process::setsid();
    let mut command = launch.command()?;
    command.process_group(0);
    #[cfg(target_os = "linux")]
    linux::prepare(&mut command, launch)?;
    let id = command.spawn()?.id();
    Pid::from_raw(id as i32).ok_or(io::ErrorKind::InvalidData.into())
}

fn watch(command: Pid) -> io::Result<Option<WaitStatus>> {
    let events = listen(command)?;
    let mut event = events.recv().ok();
    if matches!(event, Some(Event::Stop)) {
        let _ = kill_process_group(command, Signal::TERM);
        event = events.recv_timeout(GRACE).ok();
    }
    let _ = kill_process_group(command, Signal::KILL);
    let mut status = None;
    let give_up = Instant::now() + GIVE_UP;
    while Instant::now() < give_up {
        match event {
            Some(Event::Exited(exited)) => status = Some(exited),
            Some(Event::NoneLeft) => break,
            #[cfg(target_os = "linux")]
            None => linux::kill_children(),
            _ => {}
        }
        event = match events.recv_timeout(Duration::from_millis(2)) {
            Err(RecvTimeoutError::Disconnected) => break,
            other => other.ok(),
        };
    }
    Ok(status)
}

fn listen(command: Pid) -> io::Result<Receiver<Event>> {
    let (reaper, events) = mpsc::channel();
    let lifeline = reaper.clone();
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        lifeline.send(Event::Stop)
    })?;
    thread::Builder::new().spawn(move || {
        while let Ok(Some((child, status))) =
            rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))
        {
            if child == command {
                reaper.send(Event::Exited(status))?;
            }
        }
        reaper.send(Event::NoneLeft)
    })?;
    Ok(events)
}

#[allow(unsafe_code)]
fn exit_like(status: Option<WaitStatus>) -> ExitCode {
    if let Some(signal) = status.and_then(WaitStatus::terminating_signal) {
        // SAFETY: restoring a signal's default action and raising it touch no memory.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    status
        .and_then(WaitStatus::exit_status)
        .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8))
}

#[cfg(target_os = "linux")]
pub(super) mod linux {
    use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

    use rustix::io::{FdFlags, fcntl_setfd};

    use super::*;
    use crate::platform::{process::die_with, sandbox};

    /// Names the descriptor that the keeper has inherited.
    const PORT_RULES: &str = "PORT_RULES";

    /// Runs in edgeward, which makes those rules once for all commands.
    #[allow(unsafe_code)]
    pub async fn lend_port_rules(
        keeper: &mut tokio::process::Command,
        launch: &Launch,
    ) -> io::Result<()> {
        let Some(barred) = launch.sandbox.as_ref().and_then(sandbox::Plan::barred_port) else {
            return Ok(());
        };
        let rules =
            tokio::task::spawn_blocking(move || sandbox::linux::port_rules(barred)).await??;
        keeper.env(PORT_RULES, rules.as_raw_fd().to_string());
        // SAFETY: the fork makes one system call.
        unsafe { keeper.pre_exec(move || Ok(fcntl_setfd(&rules, FdFlags::empty())?)) };
        Ok(())
    }

    #[allow(unsafe_code)]
    fn take_port_rules() -> io::Result<Option<OwnedFd>> {
        let number = std::env::var(PORT_RULES).ok();
        let Some(number) = number.and_then(|number| number.parse().ok()) else {
            return Ok(None);
        };
        // SAFETY: edgeward left this descriptor open for the keeper, which takes it once.
        let rules = unsafe { OwnedFd::from_raw_fd(number) };
        fcntl_setfd(&rules, FdFlags::CLOEXEC)?;
        Ok(Some(rules))
    }

    #[allow(unsafe_code)]
    pub fn prepare(command: &mut std::process::Command, launch: &Launch) -> io::Result<()> {
        let keeper = rustix::process::getpid();
        // Orphans become the keeper's children, so neither `setsid` nor a double fork gets away.
        rustix::process::set_child_subreaper(Some(keeper))?;
        let (plan, cwd) = (launch.sandbox.clone(), launch.cwd.clone());
        let mut ports = take_port_rules()?;
        // SAFETY: the keeper has only one thread so far, so its fork holds no lock and may allocate.
        unsafe {
            command.pre_exec(move || {
                let confined = plan.as_ref().map_or(Ok(()), |plan| {
                    sandbox::linux::confine(plan, ports.take(), &cwd)
                });
                confined.inspect_err(|error| {
                    eprintln!("edgeward: the sandbox could not be set up: {error}")
                })?;
                die_with(keeper)
            });
        }
        Ok(())
    }

    pub fn kill_children() {
        let keeper = std::process::id().to_string();
        for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(id) = entry
                .file_name()
                .to_str()
                .and_then(|name| Pid::from_raw(name.parse().ok()?))
            else {
                continue;
            };
            // `id (name) state parent …`, where the name may hold any byte.
            let stat = std::fs::read(entry.path().join("stat")).unwrap_or_default();
            let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
            if after_name.split(|byte| *byte == b' ').nth(2) == Some(keeper.as_bytes()) {
                let _ = rustix::process::kill_process(id, Signal::KILL);
            }
        }
    }
}
