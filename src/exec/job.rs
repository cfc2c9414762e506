//! Runs what has been allowed, and says how it ended.

use std::{io, sync::Arc};

use edgeward_common::process::Class;

use super::{
    Context, Input,
    causes::Evidence,
    enforcer::{self, Enforcer},
    network,
    new_secrets::SecretWatch,
    process::Command,
    streams::Streams,
};
use crate::{
    config::commands::Rights,
    platform::{process::signal_of, sandbox::Plan},
    tasks::{Ending, Outcome, Stream, Task},
};

#[derive(Default)]
pub struct Job {
    /// Run in turn. There are several only when a search has more files than one line can name.
    pub(super) steps: Vec<Command>,
    pub(super) temp: Option<tempfile::TempDir>,
    pub(super) notes: Vec<String>,
    pub(super) if_it_fails: Option<&'static str>,
    pub(super) answers_with_one: bool,
    pub(super) needs_output: bool,
    /// The owner has approved this very line.
    pub(super) approved: bool,
    pub(super) input: Input,
    pub(super) streams: Streams,
    /// Set while a confined one runs.
    pub(super) context: Option<Context>,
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

    pub(super) async fn run(mut self, task: Arc<Task>, context: &Context) -> Ending {
        self.context = self.confined.map(|_| context.clone());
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
        let advice = self.if_it_fails.filter(|_| !outcome.is_success());
        self.notes.extend(advice.map(str::to_owned));
        if self.only_reads() && self.temp.is_none() {
            let notes = self.notes;
            return Ending { outcome, notes };
        }
        let plan = self.steps.first_mut().and_then(|step| step.sandbox.take());
        let evidence = Evidence {
            output: {
                let output = task.output();
                [Stream::Out, Stream::Err]
                    .map(|stream| output.sample(stream))
                    .join("\n")
            },
            failed: !outcome.is_success(),
            input: self.input,
            confined: self.confined.zip(plan),
        };
        let (context, temp) = (context.clone(), self.temp);
        let clear_up = move || {
            drop(temp);
            (evidence.confined.iter()).for_each(|(_, plan)| plan.remove_temp_mount_point());
            context.causes(&evidence)
        };
        (self.notes).extend(
            tokio::task::spawn_blocking(clear_up)
                .await
                .unwrap_or_default(),
        );
        Ending {
            outcome,
            notes: self.notes,
        }
    }

    async fn run_enforced(&mut self, task: &Arc<Task>) -> io::Result<Outcome> {
        let Some((request, command)) = self.enforcer.take().zip(self.steps.first_mut()) else {
            return self.run_steps(task).await;
        };
        let gateway = network::open(&request, command, task).await?;
        let enforcer = Enforcer::begin(request, command, task)
            .await
            .map_err(io::Error::other)?;
        let outcome = enforcer.watch(task, self.run_steps(task)).await;
        drop(gateway);
        let printed = [Stream::Out, Stream::Err].map(|it| task.output().sample(it).to_owned());
        let failed = !outcome.as_ref().is_ok_and(Outcome::is_success);
        let finishing = enforcer.finish(printed.concat(), failed, self.way_back.take());
        let (notes, failure) = finishing.await;
        self.notes.extend(notes);
        Ok(failure.map_or(outcome?, |why| Outcome::Failed { why }))
    }

    async fn run_steps(&self, task: &Task) -> io::Result<Outcome> {
        let mut overall = 1;
        for step in &self.steps {
            let watch = (self.context.as_ref().zip(step.sandbox.as_ref()))
                .map(|(context, plan)| SecretWatch::new(context, plan));
            let (status, over_limit) = tokio::select! {
                ended = self.streams.run(step, self.input, task) => ended?,
                never = SecretWatch::run(watch, task) => match never {},
            };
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
