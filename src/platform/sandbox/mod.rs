//! The kernel's wall around a command: Landlock, seccomp and namespaces on Linux, Seatbelt on macOS.

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
pub(super) mod linux;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(any(target_os = "macos", all(unix, test)))]
pub(super) mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
pub mod system;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// All that one command may touch. Paths are absolute, and a granted one has no link in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// May be read, listed and run.
    pub read: Vec<PathBuf>,
    /// Folders that may be listed at any depth, with no file opened.
    pub list: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Neither read nor written, even inside the above. One that is missing can't be made.
    pub hidden: Vec<PathBuf>,
    /// Not written, even inside `write`. One that is missing can't be made.
    pub frozen: Vec<PathBuf>,
    /// Not written, where that can be had without freezing the folder above too.
    pub frozen_if_cheap: Vec<PathBuf>,
    /// The command's own folder, and the only place for Unix sockets.
    pub temp: Option<PathBuf>,
    pub network: Network,
    pub kernel: Kernel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    #[default]
    None,
    AllButPort(u16),
}

/// What Linux offers here. Other systems leave it at the default.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    pub landlock_abi: i32,
    pub namespaces: bool,
}

impl Kernel {
    /// Enough for a program that is trusted, and free to find out.
    pub fn basic() -> Self {
        #[cfg(target_os = "linux")]
        return Self {
            landlock_abi: landlock::abi(),
            namespaces: false,
        };
        #[cfg(not(target_os = "linux"))]
        Self::default()
    }

    /// The first call blocks for a few milliseconds, while a child tries the namespaces out.
    pub fn full() -> Self {
        #[cfg(target_os = "linux")]
        return Self {
            namespaces: linux::namespaces_work(),
            ..Self::basic()
        };
        #[cfg(not(target_os = "linux"))]
        Self::default()
    }
}

/// Why this machine can't confine a command, if it can't.
pub fn missing() -> Option<&'static str> {
    #[cfg(target_os = "linux")]
    return linux::missing();
    #[cfg(target_os = "macos")]
    return (!std::path::Path::new(seatbelt::PROGRAM).exists())
        .then_some("this macOS has no sandbox-exec");
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    Some("edgeward has no sandbox for this operating system")
}

/// The name of what confines, and what it lets through on this machine that it stops on others.
pub fn describe() -> (String, Vec<&'static str>) {
    #[cfg(target_os = "linux")]
    return linux::describe(Kernel::full());
    #[cfg(not(target_os = "linux"))]
    (
        "sandbox-exec".to_owned(),
        vec![
            "a process that leaves its group outlives its task",
            "`ps` runs outside it",
        ],
    )
}
