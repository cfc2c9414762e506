//! Starts a client's command within the owner's limits, and reads what it prints.

use std::{io, path::PathBuf, time::Duration};

use edgeward_common::process::{Child, Class, Exceeded, Limits, Resource, machine_memory};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{ChildStderr, ChildStdout},
};

use super::Context;
use crate::platform::{process::handles_for, sandbox::Plan};

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// For a default command. Even `observe` may run hundreds of these at once.
const MAX_LIGHT_BYTES: u64 = 384 << 20;
const DEFAULT_PROCESSES: u64 = 512;

pub type Command = edgeward_common::process::Command<Plan>;

impl Context {
    /// `Light` is for the default commands, which start no other program.
    pub(super) fn command(&self, program: PathBuf, class: Class) -> Command {
        let config = &self.policy.config.commands;
        let half_of_machine = || machine_memory().map_or(u64::MAX, |bytes| bytes / 2);
        let mut limits = Limits {
            class,
            memory_bytes: (config.memory_mb)
                .map_or_else(half_of_machine, |mb| u64::from(mb.get()) << 20),
            processes: (config.processes).map_or(DEFAULT_PROCESSES, |count| count.get().into()),
        };
        let mut arg0 = None;
        if class == Class::Light {
            limits.memory_bytes = limits.memory_bytes.min(MAX_LIGHT_BYTES);
            limits.processes = DEFAULT_PROCESSES;
            // Its complaints then begin with `grep:`. Other programs may find their files by the path.
            arg0 = program
                .file_name()
                .map(|name| name.to_string_lossy().into_owned());
        }
        Command {
            program,
            arg0,
            cwd: self.cwd.clone(),
            env: super::environment::minimal(),
            limits: Some(limits),
            grace: GRACE,
            ..Command::default()
        }
    }
}

/// Dropping the child ends its whole tree.
pub async fn spawn(command: &Command) -> io::Result<(Child, ChildStdout, ChildStderr)> {
    let mut child = command
        .spawn_with(handles_for(command.sandbox.as_ref()).await?)
        .await?;
    let pipes = child.stdout.take().zip(child.stderr.take());
    let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((child, stdout, stderr))
}

pub async fn drain<E: From<io::Error>>(
    mut pipe: impl AsyncRead + Unpin,
    mut each: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut buffer = Vec::with_capacity(64 << 10);
    while pipe.read_buf(&mut buffer).await? > 0 {
        each(&buffer)?;
        buffer.clear();
    }
    Ok(())
}

/// Says which limit ended a command, and what to do next.
pub fn explain(exceeded: Exceeded) -> String {
    let (limit, setting) = match exceeded.resource {
        Resource::Memory => (
            format!("{} MB of memory", exceeded.limit >> 20),
            "commands.memory_mb",
        ),
        Resource::Processes => (
            format!("{} processes", exceeded.limit),
            "commands.processes",
        ),
    };
    let (what, advice) = if exceeded.together {
        (
            format!(
                "the commands running at once passed their joint limit of {limit}, and it was the largest"
            ),
            "Run fewer at once",
        )
    } else {
        (
            format!("it passed its limit of {limit}"),
            "Give it less to do at once",
        )
    };
    let owner = match exceeded.class {
        Class::Light => "A default command gets little; one that the owner adds gets",
        Class::Heavy => "In config.toml, the owner can raise",
    };
    format!("{what}, so it was ended with all that it started. {advice}. {owner} `{setting}`.")
}
