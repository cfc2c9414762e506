//! A child in a job object, which Windows kills when our handle to it closes.

use std::{
    io,
    process::{ExitStatus, Stdio},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};

use super::{Child, Command, Exceeded, Handles, Sandbox, Stdin, command::outputs};

/// Gives the child a hidden console of its own, where Ctrl+C does not reach it.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// Unknown here, where no limit is enforced.
pub fn machine_memory() -> Option<u64> {
    None
}

pub(super) struct Tree(Box<dyn ChildWrapper>);

pub(super) async fn spawn<S: Sandbox>(command: &Command<S>, handles: Handles) -> io::Result<Child> {
    let mut command = tokio::process::Command::from(command.to_std()?);
    let (stdout, stderr) = outputs(handles.log)?;
    command.stdout(stdout).stderr(stderr);
    if let Some(stdin) = handles.stdin {
        command.stdin(match stdin {
            Stdin::Piped => Stdio::piped(),
            Stdin::File(file) => file.into(),
        });
    }
    let mut job = CommandWrap::from(command)
        .wrap(CreationFlags(CREATE_NO_WINDOW))
        .wrap(KillOnDrop)
        .wrap(JobObject)
        .spawn()?;
    Ok(Child {
        stdin: job.stdin().take(),
        stdout: job.stdout().take(),
        stderr: job.stderr().take(),
        tree: Tree(job),
    })
}

impl Tree {
    pub fn id(&self) -> Option<u32> {
        self.0.id()
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        // The job's own `wait` would also wait for what the child left behind.
        let status = self.0.inner_mut().wait().await;
        self.kill();
        status
    }

    pub fn terminate(&mut self) {
        self.kill();
    }

    pub fn kill(&mut self) {
        // It fails only if nothing is left to kill.
        self.0.start_kill().ok();
    }

    pub fn exceeded(&self) -> Option<Exceeded> {
        None
    }
}
