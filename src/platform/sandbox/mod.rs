//! The kernel's wall around a command: Landlock, seccomp and namespaces on Linux, Seatbelt on macOS.

#[cfg(target_os = "linux")]
mod aliases;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
pub(super) mod linux;
#[cfg_attr(not(target_os = "linux"), path = "machine_loopback.rs")]
pub(super) mod loopback;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod namespaces;
#[cfg(target_os = "linux")]
mod private;
#[cfg(any(target_os = "macos", all(unix, test)))]
pub(super) mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
pub mod system;

use std::path::PathBuf;

pub use loopback::Loopback;
use serde::{Deserialize, Serialize};

/// All that one command may touch. Paths are absolute, and a granted one has no link in it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// May be read, listed and run.
    #[serde(with = "edgeward_common::os_text::list")]
    pub read: Vec<PathBuf>,
    /// Folders that may be listed at any depth, with no file opened.
    #[serde(with = "edgeward_common::os_text::list")]
    pub list: Vec<PathBuf>,
    #[serde(with = "edgeward_common::os_text::list")]
    pub write: Vec<PathBuf>,
    /// Neither read nor written, even inside the above. One that is missing can't be made.
    #[serde(with = "edgeward_common::os_text::list")]
    pub hidden: Vec<PathBuf>,
    /// Not written, even inside `write`. One that is missing can't be made.
    #[serde(with = "edgeward_common::os_text::list")]
    pub frozen: Vec<PathBuf>,
    pub substitutes: Vec<Substitute>,
    pub overlays: Vec<Overlay>,
    /// Inner ones first.
    pub private: Vec<Private>,
    /// The command's own folder, and the only place for Unix sockets.
    pub temp: Option<PathBuf>,
    pub network: Network,
    pub kernel: Kernel,
}

impl Plan {
    /// Once the command has ended. A private folder keeps what was made in it.
    pub fn remove_temp_mount_point(&self) {
        for (temp, private) in self.temp.iter().cycle().zip(&self.private) {
            if let Some(name) = temp
                .file_name()
                .filter(|_| temp.parent() == Some(&private.place))
            {
                let _ = std::fs::remove_dir(private.source.join(name));
            }
        }
    }
}

/// A folder that the command gets, to write, in the place of one that all programs share. What the
/// plan grants below that place stays in view. It takes mounts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Private {
    pub place: PathBuf,
    pub source: PathBuf,
    /// Links below the place that stay too.
    pub links: Vec<PathBuf>,
}

/// A folder that is hidden, and one that the command gets in its stead. Without mounts it finds
/// that one at its own path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Substitute {
    pub hidden: PathBuf,
    pub shown: PathBuf,
    pub writable: bool,
}

impl Substitute {
    pub fn read_only(hidden: PathBuf, shown: PathBuf) -> Self {
        Self {
            hidden,
            shown,
            writable: false,
        }
    }
}

/// A folder that is read as it is, while all writes go to `upper`. Without mounts it is only read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    pub lower: PathBuf,
    pub upper: PathBuf,
    /// Empty, beside `upper`, and for this command alone.
    pub work: PathBuf,
}

pub const CAN_MOUNT: bool = cfg!(target_os = "linux");

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Network {
    #[default]
    None,
    /// The network namespace of this process, which holds a [`Loopback`].
    LoopbackOf(u32),
    /// Of the machine's loopback.
    OnlyPort(u16),
    AllButPort(u16),
}

/// What Linux offers here. Other systems ignore it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Kernel {
    pub landlock_abi: i32,
    pub namespaces: bool,
}

impl Kernel {
    /// A program that is trusted needs no namespaces. For any other, [`shortfall`] comes first.
    pub fn with(namespaces: bool) -> Self {
        Self {
            #[cfg(target_os = "linux")]
            landlock_abi: landlock::abi(),
            #[cfg(not(target_os = "linux"))]
            landlock_abi: 0,
            namespaces,
        }
    }
}

/// Why the sandbox can't hold a command that runs a client's code, and the step that repairs it.
pub struct Shortfall {
    pub why: &'static str,
    pub remedy: String,
}

/// The first call blocks for a few milliseconds.
pub fn shortfall() -> Option<Shortfall> {
    #[cfg(target_os = "linux")]
    return linux::shortfall();
    #[cfg(not(target_os = "linux"))]
    missing().map(|why| Shortfall {
        why,
        remedy: if cfg!(windows) {
            "Run edgeward in WSL 2, which has the Linux sandbox."
        } else {
            "Run edgeward in a Linux virtual machine."
        }
        .to_owned(),
    })
}

/// Why this machine can't confine even a default command, if it can't.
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
    return linux::describe(landlock::abi());
    #[cfg(not(target_os = "linux"))]
    (
        "sandbox-exec".to_owned(),
        vec![
            "a process that leaves its group outlives its task",
            "`ps` runs outside it",
        ],
    )
}
