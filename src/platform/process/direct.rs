//! Starts a program that needs no keeper, on Linux.
//!
//! The standard library can confine a child only after a `fork`, which copies edgeward's page
//! tables and slows all its threads. This borrows edgeward's memory until `exec`, as `posix_spawn` does.
#![allow(unsafe_code)]

use std::{
    convert::Infallible,
    ffi::{CString, OsStr, c_char, c_int, c_void},
    fs::File,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, process::ExitStatusExt},
    },
    path::Path,
    process::ExitStatus,
    ptr,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use tokio::{
    io::{Interest, unix::AsyncFd},
    process::{ChildStderr, ChildStdout},
};

use super::{Launch, die_with};
use crate::platform::sandbox::linux::Wall;

const STACK_BYTES: usize = 128 << 10;

/// Dropping it kills the process.
pub struct Child {
    /// None once the process has been reaped.
    handle: Option<AsyncFd<OwnedFd>>,
}

/// All that the child uses, made beforehand, since it must not allocate.
struct Orders {
    program: CString,
    argv: Strings,
    env: Strings,
    cwd: CString,
    streams: [OwnedFd; 3],
    wall: Option<Wall>,
    parent: Pid,
    failure: Option<io::Error>,
}

struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new<T: Into<Vec<u8>>>(items: impl Iterator<Item = T>) -> io::Result<Self> {
        let owned = items.map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let pointers = owned
            .iter()
            .map(|item| item.as_ptr())
            .chain([ptr::null()])
            .collect();
        Ok(Self {
            pointers,
            _owned: owned,
        })
    }
}

pub fn start(launch: &Launch) -> io::Result<(Child, ChildStdout, ChildStderr)> {
    let ((stdout, out), (stderr, err)) = (io::pipe()?, io::pipe()?);
    let input = File::open(launch.input.as_deref().unwrap_or(Path::new("/dev/null")))?;
    let name = launch.program.file_name().unwrap_or_default();
    let argv = [name]
        .into_iter()
        .chain(launch.args.iter().map(|argument| &**argument));
    let env = launch
        .env
        .iter()
        .map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let mut orders = Orders {
        program: CString::new(launch.program.as_os_str().as_bytes())?,
        argv: Strings::new(argv.map(OsStr::as_bytes))?,
        env: Strings::new(env)?,
        cwd: CString::new(launch.cwd.as_os_str().as_bytes())?,
        streams: [input.into(), out.into(), err.into()],
        wall: (launch.sandbox.as_ref())
            .map(|plan| Wall::build(plan, None))
            .transpose()?,
        parent: rustix::process::getpid(),
        failure: None,
    };
    let handle = clone(&mut orders)?;
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
    let handle = unsafe { AsyncFd::register_with_interest(handle, Interest::READABLE) }?;
    let child = Child {
        handle: Some(handle),
    };
    if let Some(failure) = orders.failure {
        return Err(failure);
    }
    let stdout = ChildStdout::from_std(OwnedFd::from(stdout).into())?;
    Ok((
        child,
        stdout,
        ChildStderr::from_std(OwnedFd::from(stderr).into())?,
    ))
}

/// Returns a descriptor for the child, once that has called `exec` or failed.
fn clone(orders: &mut Orders) -> io::Result<OwnedFd> {
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut handle: c_int = -1;
    // SAFETY: this thread sleeps while the child uses the stack and the orders, and no other thread
    // can reach them. Signals are blocked, so that none of edgeward's handlers runs in the child.
    // On success the kernel has put a new descriptor in `handle`.
    unsafe {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let top = stack.as_mut_ptr_range().end.cast();
        let result = match libc::clone(
            in_child,
            top,
            flags,
            ptr::from_mut(orders).cast(),
            &raw mut handle,
        ) {
            -1 => Err(io::Error::last_os_error()),

            _ => Ok(OwnedFd::from_raw_fd(handle)),
        };
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        result
    }
}

extern "C" fn in_child(orders: *mut c_void) -> c_int {
    // SAFETY: `clone` passes the orders, and leaves them alone until this has ended.
    let orders = unsafe { &mut *orders.cast::<Orders>() };
    orders.failure = orders.exec().err();
    1
}

impl Orders {
    /// Makes only system calls.
    fn exec(&self) -> io::Result<Infallible> {
        rustix::process::setsid()?;
        rustix::process::chdir(&self.cwd)?;
        for (target, stream) in (0..).zip(&self.streams) {
            // SAFETY: the child has its own table of descriptors.
            if unsafe { libc::dup2(stream.as_raw_fd(), target) } == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        self.wall.as_ref().map_or(Ok(()), Wall::enter)?;
        die_with(self.parent)?;
        // SAFETY: the child has its own signal actions, and both lists end in a null pointer.
        unsafe {
            for signal in [
                libc::SIGHUP,
                libc::SIGINT,
                libc::SIGPIPE,
                libc::SIGTERM,
                libc::SIGCHLD,
            ] {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = MaybeUninit::uninit();
            libc::sigemptyset(none.as_mut_ptr());
            libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), ptr::null_mut());
            libc::execve(
                self.program.as_ptr(),
                self.argv.pointers.as_ptr(),
                self.env.pointers.as_ptr(),
            );
        }
        Err(io::Error::last_os_error())
    }
}

impl Child {
    pub fn kill(&self) {
        if let Some(handle) = &self.handle {
            let _ = rustix::process::pidfd_send_signal(handle, Signal::KILL);
        }
    }

    /// Cancel safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = reap(self.handle.as_ref().ok_or(io::ErrorKind::NotFound)?).await;
        self.handle = None;
        status
    }
}

async fn reap(handle: &AsyncFd<OwnedFd>) -> io::Result<ExitStatus> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
    let ended = |handle: &OwnedFd| {
        rustix::process::waitid(WaitId::PidFd(handle.as_fd()), options)?
            .ok_or(io::ErrorKind::WouldBlock.into())
    };
    let status = handle.async_io(Interest::READABLE, ended).await?;
    let exited = status.exit_status().map(|code| code << 8);
    Ok(ExitStatus::from_raw(
        exited
            .or(status.terminating_signal())
            .unwrap_or(libc::SIGKILL),
    ))
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        if let (Some(handle), Ok(runtime)) =
            (self.handle.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move { reap(&handle).await });
        }
    }
}
