//! Runs what has been allowed, and says how it ended.

use std::{io, process::ExitStatus, sync::Arc, time::Duration};

use edgeward_common::process::Class;

use super::{
    enforcer::{self, Enforcer},
    process::{self, Command},
};
use crate::{
    config::commands::Rights,
    platform::{process::signal_of, sandbox::Plan},
    tasks::{Ending, Outcome, Stream, Task},
};

/// How long the pipes may stay open after the command, held by a process that could not be ended.
const DRAIN_TIME: Duration = Duration::from_millis(500);

const NETWORK_SIGNS: [&str; 10] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "failed to lookup address",
    "connection refused",
    "eai_again",
    "enotfound",
    "enetunreach",
    "econnrefused",
];
const FILE_SIGNS: [&str; 8] = [
    "resource busy",
    "ebusy",
    "permission denied",
    "read-only file system",
    "operation not permitted",
    "eacces",
    "erofs",
    "eperm",
];

#[derive(Default)]
pub struct Job {
    /// Run in turn. There are several only when a search has more files than one line can name.
    pub(super) steps: Vec<Command>,
    pub(super) temp: Option<tempfile::TempDir>,
    pub(super) notes: Vec<String>,
    pub(super) answers_with_one: bool,
    pub(super) needs_output: bool,
    /// Set if the owner could loosen its sandbox.
    pub(super) confined: Option<Rights>,
    pub(super) enforcer: Option<enforcer::Request>,
    pub(super) way_back: Option<enforcer::WayBack>,
}

impl Job {
    pub(super) fn of(steps: Vec<Command>) -> Self {
        Self {
            steps,
            ..Self::default()
        }
    }

    pub(super) fn plans(&mut self) -> impl Iterator<Item = &mut Plan> {
        self.steps
            .iter_mut()
            .filter_map(|step| step.sandbox.as_mut())
    }

    /// Whether it is a default command.
    pub fn only_reads(&self) -> bool {
        self.steps.iter().all(|step| {
            step.limits
                .is_some_and(|limits| limits.class == Class::Light)
        })
    }

    pub async fn run(mut self, task: Arc<Task>) -> Ending {
        let mut outcome = self
            .run_enforced(&task)
            .await
            .unwrap_or_else(|error| Outcome::Failed {
                why: format!("it could not be started: {error}"),
            });
        if self.needs_output
            && outcome.is_success()
            && task.output().sample(Stream::Out).trim().is_empty()
        {
            let why = "it exited with code 0 and gave no answer. The owner may have to sign in to it on the machine";
            outcome = Outcome::Failed {
                why: why.to_owned(),
            };
        }
        if let Some(rights) = self.confined.filter(|_| !outcome.is_success()) {
            let output = task.output();
            self.notes.extend(blame_sandbox(
                &[output.sample(Stream::Out), output.sample(Stream::Err)].concat(),
                rights,
            ));
        }
        if let Some(temp) = self.temp {
            let _ = tokio::task::spawn_blocking(|| drop(temp)).await;
        }
        Ending {
            outcome,
            notes: self.notes,
        }
    }

    async fn run_enforced(&mut self, task: &Task) -> io::Result<Outcome> {
        let Some((request, command)) = self.enforcer.take().zip(self.steps.first_mut()) else {
            return self.run_steps(task).await;
        };
        let enforcer = Enforcer::begin(request, command, task)
            .await
            .map_err(io::Error::other)?;
        let outcome = enforcer.watch(task, self.run_steps(task)).await;
        let stderr = task.output().sample(Stream::Err).to_owned();
        let (notes, failure) = enforcer.finish(stderr, self.way_back.take()).await;
        self.notes.extend(notes);
        Ok(failure.map_or(outcome?, |why| Outcome::Failed { why }))
    }

    async fn run_steps(&self, task: &Task) -> io::Result<Outcome> {
        let mut overall = 1;
        for step in &self.steps {
            let (status, over_limit) = run_step(step, task).await?;
            if let Some(why) = over_limit {
                return Ok(Outcome::Failed { why });
            }
            if let Some(signal) = signal_of(status) {
                return Ok(Outcome::Signalled { signal });
            }
            // As grep has it: an error outranks a match, and a match outranks none.
            let code = status.code().unwrap_or(-1);
            if overall == 1 || overall == 0 && code != 1 {
                overall = code;
            }
            if task.is_stopped() {
                break;
            }
        }
        Ok(Outcome::Exited {
            code: overall,
            success: overall == 0 || overall == 1 && self.answers_with_one,
        })
    }
}

/// Also says which limit ended it, if one did.
async fn run_step(step: &Command, task: &Task) -> io::Result<(ExitStatus, Option<String>)> {
    let (mut child, stdout, stderr) = process::spawn(step).await?;
    let into = |stream| {
        move |part: &[u8]| {
            task.write(stream, part);
            io::Result::Ok(())
        }
    };
    let mut copying = std::pin::pin!(async {
        tokio::join!(
            process::drain(stdout, into(Stream::Out)),
            process::drain(stderr, into(Stream::Err))
        )
    });
    let (mut copied, mut stopping) = (false, false);
    let status = loop {
        tokio::select! {
            _ = &mut copying, if !copied => copied = true,
            () = task.stopped(), if !stopping => {
                stopping = true;
                child.kill();
            }
            status = child.wait() => break status,
        }
    };
    let over_limit = child.exceeded().map(process::explain);
    drop(child);
    if !copied {
        let _ = tokio::time::timeout(DRAIN_TIME, copying).await;
    }
    Ok((status?, over_limit))
}

fn blame_sandbox(output: &str, rights: Rights) -> Option<String> {
    let output = output.to_lowercase();
    let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let network = "It has no network; the owner can allow that with `edgeward commands add 'PREFIX' --network`, or `network = true` in an operation.";
    let files = if rights.read_only {
        "It is read-only, so it can write only $TMPDIR; the owner can add it again without `--read-only`, or allow more reading under `commands.read` in config.toml."
    } else {
        "It can write only the project that holds `cwd`, $TMPDIR and its own layer over the package caches. It can't read secret files, and can't change `.git` or what tools run unasked; only `git` itself can commit. The owner can lift one file with `files.unprotect`, or allow a path under `commands.read` or `commands.write`, in config.toml."
    };
    // On macOS, a refused socket reads "operation not permitted".
    let offline =
        !rights.network && (shows(&NETWORK_SIGNS) || shows(&["operation not permitted", "eperm"]));
    let sockets = "It can't reach the machine's Unix sockets, such as Docker's; only `--unconfined` allows that.";
    let denied = shows(&FILE_SIGNS);
    let causes: Vec<&str> = [
        (offline, network),
        (denied, files),
        (denied && shows(&[".sock", "unix", ".s.pgsql"]), sockets),
    ]
    .into_iter()
    .filter_map(|(seen, cause)| seen.then_some(cause))
    .collect();
    (!causes.is_empty()).then(|| format!("The sandbox may be the cause. {}", causes.join(" ")))
}
