//! Joins the sandbox to the guard under which every child starts.

use std::{
    io,
    process::{ExitCode, ExitStatus},
};

use edgeward_common::process::{self, Handles, Sandbox, run_guard};

use super::sandbox::Plan;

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

/// The rules for ports are made here, once for all commands.
pub async fn handles_for(plan: Option<&Plan>) -> io::Result<Handles> {
    #[cfg(target_os = "linux")]
    if let Some(barred) = plan.and_then(Plan::barred_port) {
        let rules = tokio::task::spawn_blocking(move || super::sandbox::linux::port_rules(barred));
        return Ok(Handles {
            sandbox: Some(rules.await??),
            ..Handles::default()
        });
    }
    let _ = plan;
    Ok(Handles::default())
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
        #[cfg(target_os = "linux")]
        super::sandbox::loopback::HOLDER_ARGUMENT => {
            Some(u8::from(super::sandbox::loopback::hold().is_err()).into())
        }
        _ => None,
    }
}

/// False only if this process can see that no other has the id.
pub fn may_exist(pid: u32) -> bool {
    #[cfg(unix)]
    return (pid.try_into().ok())
        .and_then(rustix::process::Pid::from_raw)
        .is_none_or(|pid| rustix::process::test_kill_process(pid) != Err(rustix::io::Errno::SRCH));
    #[cfg(not(unix))]
    {
        let _ = pid;
        true
    }
}

/// The signal that ended a process, if one did.
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    status.code().and(None)
}
