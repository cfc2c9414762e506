//! Runs the jobs of one call as a shell would: piped together, and one pipeline after another.
//!
//! Each command is judged when its turn comes, and runs with the rights of its own rule.

use std::{collections::VecDeque, path::PathBuf, sync::Arc};

use edgeward_common::text::printable;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{
    Basis, Context, ExecError, Input, Job,
    line::{Line, Pipeline, Route, Simple},
    streams::{Sink, Source, Streams},
};
use crate::{
    access::{
        permit::{Permit, Principal},
        policy::Policy,
    },
    config::commands::Rights,
    tasks::{Ending, Outcome, Recheck, Stream, Task},
    workspace::masking::Masker,
};

/// These show none of their input, and a mask in it would make their answer wrong.
const COUNTERS: [&str; 5] = ["wc", "cmp", "md5sum", "sha1sum", "sha256sum"];

pub fn is_builtin(program: &str) -> bool {
    ["cd", "true", "false", ":"].contains(&program)
}

/// How the commands that have no rule run, in a line that may hold any.
#[derive(Clone)]
pub struct Others {
    pub project: PathBuf,
    pub rights: Rights,
    /// By the owner's answer, and not by the profile.
    pub approved: bool,
}

impl Others {
    pub fn basis(&self, argv: Vec<String>) -> Basis {
        match self.approved {
            true => Basis::Approval(argv),
            false => Basis::Line(argv),
        }
    }
}

pub struct Script {
    context: Context,
    client: Permit,
    /// The pipeline that is due.
    stages: Vec<Stage>,
    rest: VecDeque<Pipeline>,
    others: Option<Others>,
    warrants: Arc<Mutex<Warrants>>,
    pub input: Input,
    /// All its commands are default ones.
    pub only_reads: bool,
    pub(super) notes: Vec<String>,
}

struct Stage {
    /// An error is the exit code and the complaint of what needs no process.
    job: Result<Job, (i32, String)>,
    routes: [Route; 2],
    is_counter: bool,
}

#[derive(Default)]
struct Warrants {
    running: Vec<Recheck>,
    /// The owner's choices, as the task was last told them.
    latest: Option<(Arc<Policy>, Principal)>,
}

impl Script {
    fn new(context: &Context, client: &Permit, input: Input) -> Self {
        Self {
            context: context.clone(),
            client: client.clone(),
            stages: Vec::new(),
            rest: VecDeque::new(),
            others: None,
            warrants: Arc::default(),
            input,
            only_reads: false,
            notes: Vec::new(),
        }
    }

    pub fn of_job(context: &Context, client: &Permit, mut job: Job, basis: Basis) -> Self {
        let mut script = Self::new(context, client, job.input);
        let warrant = context.recheck(basis, &mut job, client.principal());
        script.warrants.lock().running.push(warrant);
        script.stages.push(Stage {
            job: Ok(job),
            routes: Simple::default().routes,
            is_counter: false,
        });
        script
    }

    /// Fails if its first pipeline is refused.
    pub(super) fn of_line(
        context: &Context,
        client: &Permit,
        line: &Line,
        input: Input,
        others: Option<Others>,
    ) -> Result<Self, ExecError> {
        let mut script = Self {
            rest: line.pipelines.iter().flatten().cloned().collect(),
            others,
            ..Self::new(context, client, input)
        };
        let first = script.rest.pop_front().unwrap_or_default();
        script.prepare(first, line.lone().is_some())?;
        if let (true, Some(stage)) = (script.rest.is_empty(), script.stages.first()) {
            script.input = stage.job.as_ref().map_or(Input::None, |job| job.input);
        }
        Ok(script)
    }

    pub fn recheck(&self) -> Recheck {
        let warrants = Arc::clone(&self.warrants);
        Box::new(move |policy, client| {
            let mut warrants = warrants.lock();
            warrants.latest = Some((Arc::clone(policy), client.clone()));
            (warrants.running.iter_mut()).find_map(|warrant| warrant(policy, client))
        })
    }

    /// Blocks. Unless it `is_all` of the line, a command that can't start just fails.
    fn prepare(&mut self, pipeline: Pipeline, is_all: bool) -> Result<(), ExecError> {
        self.warrants.lock().running.clear();
        let is_alone = pipeline.commands.len() == 1;
        for (index, command) in pipeline.commands.into_iter().enumerate() {
            let job = match command.program() {
                "cd" if is_alone => self.change_folder(&command).map(|()| Err(0)),
                "false" => Ok(Err(1)),
                program if is_builtin(program) => Ok(Err(0)),
                _ => self.job(&command, index > 0).map(Ok),
            };
            let job = match job {
                Ok(job) => job.map_err(|code| (code, String::new())),
                Err(ExecError::Failed(why)) if !is_all => {
                    let complaint = why.rsplit("--- stderr ---\n").next().unwrap_or_default();
                    Err((1, format!("{}\n", complaint.trim_end())))
                }
                Err(error) => return Err(error),
            };
            self.stages.push(Stage {
                job,
                routes: command.routes,
                is_counter: COUNTERS.contains(&command.program()),
            });
        }
        Ok(())
    }

    fn change_folder(&mut self, command: &Simple) -> Result<(), ExecError> {
        match &command.words[1..] {
            [folder] if !folder.text.starts_with('-') => {
                self.context = self.context.inside(folder)?;
                Ok(())
            }
            _ => Err(ExecError::Refused(
                "`cd` takes one shared folder here. Name it.".to_owned(),
            )),
        }
    }

    fn job(&self, command: &Simple, is_piped: bool) -> Result<Job, ExecError> {
        let (client, others) = (self.client.principal(), self.others.as_ref());
        let (mut job, basis) =
            (self.context).command_job(command, client.profile, self.input, is_piped, others)?;
        let mut warrant = self.context.recheck(basis, &mut job, client);
        let mut warrants = self.warrants.lock();
        let latest = warrants.latest.as_ref();
        if let Some(why) = latest.and_then(|(policy, client)| warrant(policy, client)) {
            let program = printable(command.program(), 80);
            return Err(ExecError::Refused(format!(
                "`{program}` may no longer run, because {why}."
            )));
        }
        warrants.running.push(warrant);
        Ok(job)
    }

    /// The task takes input from when this returns.
    pub fn start(self, task: Arc<Task>) -> impl Future<Output = Ending> {
        let is_terminal = self.input == Input::Terminal;
        let typed = (self.input != Input::None).then(|| Source::of(task.open_input(is_terminal)));
        self.run(task, typed)
    }

    async fn run(mut self, task: Arc<Task>, typed: Option<Source>) -> Ending {
        let outcome = loop {
            let outcome = self.run_stages(&task, typed.clone()).await;
            let succeeded = matches!(outcome, Outcome::Exited { code: 0, .. });
            let is_due = |next: &Pipeline| next.after.is_none_or(|wanted| wanted == succeeded);
            let next = std::iter::from_fn(|| self.rest.pop_front()).find(is_due);
            let goes_on = !task.is_stopped() && !matches!(outcome, Outcome::Failed { .. });
            let Some(next) = next.filter(|_| goes_on) else {
                break outcome;
            };
            let prepared;
            (self, prepared) = self.prepare_later(next, &task).await;
            match prepared {
                Ok(()) if !task.is_stopped() => {}
                Ok(()) => break outcome,
                Err(error) => {
                    let why = format!("the rest of the line was not run. {error}");
                    break Outcome::Failed { why };
                }
            }
        };
        Ending {
            outcome,
            notes: self.notes,
        }
    }

    async fn prepare_later(mut self, next: Pipeline, task: &Task) -> (Self, Result<(), ExecError>) {
        // The call may have been answered long ago.
        let cancel = CancellationToken::new();
        self.context.cancel = cancel.clone();
        let mut preparing = tokio::task::spawn_blocking(move || {
            self.context = (self.context).under(&self.context.policy, self.client.principal());
            let prepared = self.prepare(next, false);
            (self, prepared)
        });
        let done = tokio::select! {
            done = &mut preparing => done,
            () = task.stopped() => {
                cancel.cancel();
                preparing.await
            }
        };
        // The task reports it, as it does any other.
        done.unwrap_or_else(|panic| std::panic::resume_unwind(Box::new(panic)))
    }

    /// Gives the outcome of the last.
    async fn run_stages(&mut self, task: &Arc<Task>, typed: Option<Source>) -> Outcome {
        let masker = self.context.caller.as_ref().map(|caller| &caller.masker);
        let stages = wire(std::mem::take(&mut self.stages), typed, masker);
        let context = &self.context;
        let runs = stages.into_iter().map(async |(job, streams)| match job {
            Ok(job) => Job { streams, ..job }.run(Arc::clone(task), context).await,
            Err((code, complaint)) => {
                streams.err.write(task, complaint.as_bytes()).await;
                let success = code == 0;
                Outcome::Exited { code, success }.into()
            }
        });
        let mut last = Outcome::Cancelled;
        for Ending { outcome, notes } in join_all(Vec::from_iter(runs)).await {
            for note in notes {
                if !self.notes.contains(&note) {
                    self.notes.push(note);
                }
            }
            // A limit that one has passed must not hide behind the exit code of the next.
            if !matches!(last, Outcome::Failed { .. }) {
                last = outcome;
            }
        }
        last
    }
}

type Wired = (Result<Job, (i32, String)>, Streams);

/// Joins each stage's stdout to the next one's stdin.
fn wire(stages: Vec<Stage>, typed: Option<Source>, masker: Option<&Masker>) -> Vec<Wired> {
    let (mut wired, mut out, mut is_only_shown) = (Vec::new(), Sink::Task(Stream::Out), true);
    for (index, stage) in stages.into_iter().enumerate().rev() {
        is_only_shown &= stage.job.as_ref().is_ok_and(Job::only_reads);
        let [to_out, to_err] = stage.routes.map(|route| match route {
            Route::Out => out.clone(),
            Route::Err => Sink::Task(Stream::Err),
            Route::Nowhere => Sink::Nowhere,
        });
        let takes_typing = (stage.job.as_ref()).is_ok_and(|job| job.input != Input::None);
        let mut streams = Streams {
            input: typed.clone().filter(|_| takes_typing),
            out: to_out,
            err: to_err,
            merged: stage.routes[0] == stage.routes[1],
        };
        if index > 0 {
            // `cut` would leave pieces of a secret that no mask knows.
            let masker = masker.filter(|_| is_only_shown && !stage.is_counter);
            let source;
            (out, source) = Source::pipe(masker);
            streams.input = Some(source);
        }
        wired.push((stage.job, streams));
    }
    wired.reverse();
    wired
}
