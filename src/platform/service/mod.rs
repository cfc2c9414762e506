//! The systems' service managers, behind one interface. All three compile everywhere.

pub mod account;
mod launchd;
mod logon_task;
mod systemd;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
pub use logon_task::{TASK_FILE, leave_console};
use serde::{Deserialize, Serialize};

/// In the state folder, where the system has no journal.
pub const LOG_FILE: &str = "service.log";
const LOG_LINES: usize = 8;

/// What a service runs. Its settings are in `config.toml`, so nothing here is secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub program: PathBuf,
    pub environment: BTreeMap<String, String>,
    /// May listen below port 1024. Only a system service can be granted that.
    pub low_ports: bool,
}

pub trait Manager {
    /// Such as "systemd user unit edgeward.service".
    fn title(&self) -> String;

    /// Where the rendered definition belongs.
    fn file(&self) -> PathBuf;

    fn render(&self, definition: &Definition) -> anyhow::Result<Vec<u8>>;

    /// Fails, with what to do, if the manager can't be used from here.
    fn reach(&self) -> anyhow::Result<()>;

    /// Has the file read, and the service started at each boot or login. Starts nothing now.
    fn register(&self) -> anyhow::Result<()>;

    fn is_registered(&self) -> bool;

    /// Also deletes the file.
    fn unregister(&self) -> anyhow::Result<()>;

    /// Starts the service, ending it first if it runs.
    fn restart(&self) -> anyhow::Result<()>;

    fn stop(&self) -> anyhow::Result<()>;

    /// Whether the process has ended since [`Manager::restart`]. False where the manager can't tell.
    fn has_died(&self) -> bool;

    /// Asks that the service run while nobody is logged in, where a user may ask that.
    fn outlive_login(&self) {}

    /// When the service runs, as a sentence, with what to do if that is less than always.
    fn lifetime(&self) -> String;

    /// The file, or the command that shows the log.
    fn log(&self) -> String;

    fn last_log_lines(&self) -> String;
}

/// The manager of this user's service `name`.
pub fn for_user(name: String, home: &Path, state_dir: &Path) -> Box<dyn Manager> {
    let state_dir = state_dir.to_owned();
    if cfg!(windows) {
        Box::new(logon_task::LogonTask { name, state_dir })
    } else if cfg!(target_os = "macos") {
        Box::new(launchd::Agent::new(name, home, state_dir))
    } else {
        Box::new(systemd::Unit::of_user(&name, home, state_dir))
    }
}

pub fn for_system(state_dir: &Path) -> Box<dyn Manager> {
    Box::new(systemd::Unit::of_system(state_dir.to_owned()))
}

/// Whether `setcap` has given the program rights. No copy of it has them.
pub fn has_capabilities(program: &Path) -> bool {
    #[cfg(target_os = "linux")]
    return rustix::fs::getxattr(program, "security.capability", &mut [0u8; 32][..]).is_ok();
    #[cfg(not(target_os = "linux"))]
    {
        let _ = program;
        false
    }
}

/// What a program printed, if it succeeded.
fn run(program: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let output = edgeward_common::process::unguarded(program)
        .args(arguments)
        .output()
        .with_context(|| format!("can't run {program}"))?;
    let [printed, complaint] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if !output.status.success() {
        bail!(
            "`{program} {}` failed ({}): {}",
            arguments.join(" "),
            output.status,
            complaint.trim()
        );
    }
    Ok(printed.trim().to_owned())
}

/// A line break would start a setting of its own in a unit, and XML can't hold the others.
fn plain(text: &(impl AsRef<std::ffi::OsStr> + ?Sized)) -> anyhow::Result<&str> {
    let text = text.as_ref();
    let plain = text
        .to_str()
        .filter(|text| !text.contains(char::is_control));
    plain.with_context(|| {
        format!("a service can't be given {text:?}, which is not plain text; rename it")
    })
}

fn last_lines_of(log: &Path) -> String {
    let bytes = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
}

fn user_id() -> u32 {
    #[cfg(unix)]
    return rustix::process::geteuid().as_raw();
    #[cfg(not(unix))]
    u32::MAX
}

#[cfg(test)]
fn awkward_definition() -> Definition {
    Definition {
        program: "/opt/R&D 100%/edgeward".into(),
        environment: [("PATH".to_owned(), r#"/a "b" <c>\d:/$e"#.to_owned())].into(),
        low_ports: false,
    }
}
