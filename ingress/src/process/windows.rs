//! A child in a job object, which Windows kills when our handle to it closes.

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;

/// Gives the child a hidden console of its own, where Ctrl+C does not reach it.
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

#[derive(Debug)]
pub(super) struct Tree(Box<dyn ChildWrapper>);

impl Tree {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        command
            .wrap(CreationFlags(CREATE_NO_WINDOW))
            .wrap(KillOnDrop)
            .wrap(JobObject);
        command.spawn().map(Self)
    }

    pub fn take_pipes(&mut self) -> super::Pipes {
        (
            self.0.stdin().take(),
            self.0.stdout().take(),
            self.0.stderr().take(),
        )
    }

    pub fn id(&self) -> Option<u32> {
        self.0.id()
    }

    /// Waits for the child alone, not for the whole job.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    pub fn terminate(&mut self) {
        self.kill();
    }

    pub fn kill(&mut self) {
        // It fails only if nothing is left to kill.
        self.0.start_kill().ok();
    }
}
