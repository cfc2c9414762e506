//! What this process asks of the system for itself: stop signals, limits and descriptors.

use std::{io, time::Duration};

/// Starts listening at once, so that a signal during start-up is not lost.
#[cfg(unix)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Under nohup the owner has asked to outlive the terminal.
    let mut hangup = (!hangup_is_ignored())
        .then(|| signal(SignalKind::hangup()))
        .transpose()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn hangup_is_ignored() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows;
    let (mut interrupt, mut close) = (windows::ctrl_c()?, windows::ctrl_close()?);
    let (mut pause, mut shutdown) = (windows::ctrl_break()?, windows::ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = close.recv() => {}
            _ = pause.recv() => {}
            _ = shutdown.recv() => {}
        }
    })
}

/// Makes room for the listeners' connections, and keeps secrets out of core dumps.
/// Both are best efforts: the process works without them.
pub fn set_limits() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const DESCRIPTORS: u64 = 8192;
        let files = getrlimit(Resource::Nofile);
        if files.current.is_some_and(|current| current < DESCRIPTORS) {
            let current = Some(
                files
                    .maximum
                    .map_or(DESCRIPTORS, |most| most.min(DESCRIPTORS)),
            );
            let _ = setrlimit(Resource::Nofile, Rlimit { current, ..files });
        }
        let _ = setrlimit(
            Resource::Core,
            Rlimit {
                current: Some(0),
                ..getrlimit(Resource::Core)
            },
        );
    }
}

/// Keeps from every child what the parent left open for this process. The sandbox judges a file
/// or socket only as it is opened, so a command could use those freely.
#[cfg_attr(unix, allow(unsafe_code))]
pub fn withhold_descriptors() {
    #[cfg(unix)]
    {
        let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
        let numbers = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        for number in numbers.filter(|number| *number > libc::STDERR_FILENO) {
            // SAFETY: it touches no memory, and fails on a number that has been closed since.
            unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// The memory that this process may allocate, if whoever started it has set a limit.
pub fn memory_cap() -> Option<u64> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit};
        let limits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
        limits.into_iter().flatten().min()
    }
    #[cfg(not(unix))]
    None
}

/// Bounds this process, for a child that parses an untrusted file and writes none.
pub fn limit_self(memory_bytes: u64, cpu: Duration) {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        for (resource, most) in [
            (Resource::Data, memory_bytes),
            (Resource::Cpu, cpu.as_secs()),
            (Resource::Core, 0),
        ] {
            // It fails where the limit is already lower, or where the system has none.
            let _ = setrlimit(
                resource,
                Rlimit {
                    current: Some(most),
                    maximum: Some(most),
                },
            );
        }
    }
    #[cfg(not(unix))]
    let _ = (memory_bytes, cpu);
}

/// For a child whose stdin is a file, so that it can seek.
pub fn stdin_as_file() -> io::Result<std::fs::File> {
    #[cfg(unix)]
    let copy = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let copy = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    copy.map(Into::into)
}
