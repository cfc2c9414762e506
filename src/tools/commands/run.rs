//! `run_cmd` and `run_operation`.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::reply;
use crate::{
    access::{
        approvals::{Approval, Request, State},
        permit::Profile,
    },
    config::commands::split::split,
    exec::{Basis, Caller, Context, Decision, Job},
    tasks::{
        DEFAULT_TIME_LIMIT, Identity, MAX_TIME_LIMIT, NoRoom, Recheck, TIME_TO_SAVE, Task, Terms,
    },
    tools::{Call, Effect, Reply, Tool, ToolError},
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunCmd {
    /// One line, quoted as for a shell. No pipes, redirects, `&&` or variables.
    command: String,
    /// Default: the first shared folder.
    cwd: Option<String>,
    /// Return a task id at once.
    background: Option<bool>,
    /// End it after this long. Default 1800, at most 7200.
    timeout_seconds: Option<u64>,
}

impl Tool for RunCmd {
    const NAME: &'static str = "run_cmd";
    const TITLE: &'static str = "Run a command";
    const DESCRIPTION: &'static str = "Runs one program, with no shell, and returns its exit code, stdout and stderr. `overview` lists the allowed commands. One that outlasts the call goes on as a task: follow it with `task_output`. What a command changes can't be undone.";
    const EFFECT: Effect = Effect::Runs;
    const PROFILE: Profile = Profile::Observe;

    fn subject(&self) -> String {
        self.cwd.as_ref().map_or_else(
            || self.command.clone(),
            |cwd| format!("{} (in {cwd})", self.command),
        )
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let time_limit = self
            .timeout_seconds
            .map_or(DEFAULT_TIME_LIMIT, Duration::from_secs);
        if time_limit.is_zero() || time_limit > MAX_TIME_LIMIT {
            return Err(ToolError::Refused(format!(
                "`timeoutSeconds` must be from 1 to {}.",
                MAX_TIME_LIMIT.as_secs()
            )));
        }
        let prepare = move |call: &Call| {
            let context = context(call, self.cwd.as_deref())?;
            let client = call.permit.principal();
            let (decision, basis) = if context.has_shell(client.profile) {
                context.shell_job(&self.command, client.profile)?
            } else {
                let words =
                    split(&self.command).map_err(|error| ToolError::Refused(error.to_string()))?;
                context.decide(words, client.profile)?
            };
            let (mut job, approval) = match decision {
                Decision::Run(job) => (job, None),
                Decision::Ask { job, argv, why } => {
                    let request = Request {
                        operation: None,
                        argv,
                        cwd: context.cwd.clone(),
                    };
                    (job, Some((request, why)))
                }
            };
            Ok(Run {
                identity: call.identity(self.command.trim().to_owned(), context.cwd.clone()),
                recheck: context.recheck(basis, &mut job, client),
                job,
                approval,
                time_limit,
                background: self.background.unwrap_or_default(),
            })
        };
        call.blocking(prepare).await?.go(&call).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RunOperation {
    id: String,
    /// The operation's parameters, by name.
    params: Option<Map<String, Value>>,
}

impl Tool for RunOperation {
    const NAME: &'static str = "run_operation";
    const TITLE: &'static str = "Run an operation";
    const DESCRIPTION: &'static str = "Runs one of the owner's named operations, which `overview` lists with their parameters. The result is like that of `run_cmd`.";
    const EFFECT: Effect = Effect::Runs;

    fn subject(&self) -> String {
        match self.params.as_ref().filter(|params| !params.is_empty()) {
            Some(params) => format!("{} {}", self.id, Value::Object(params.clone())),
            None => self.id.clone(),
        }
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let prepare = move |call: &Call| {
            let mut context = context(call, None)?;
            let mut filled = context.operation(&self.id, &self.params.unwrap_or_default())?;
            let basis = Basis::Operation(self.id.clone());
            let recheck = context.recheck(basis, &mut filled.job, call.permit.principal());
            let why = format!(
                "The operation `{}` is destructive, so it needs the owner's approval.",
                self.id
            );
            let request = Request {
                operation: Some(self.id),
                argv: filled.argv,
                cwd: context.cwd.clone(),
            };
            Ok(Run {
                identity: call.identity(request.command_line(), context.cwd.clone()),
                job: filled.job,
                recheck,
                approval: filled.destructive.then_some((request, why)),
                time_limit: filled.time_limit.unwrap_or(DEFAULT_TIME_LIMIT),
                background: false,
            })
        };
        call.blocking(prepare).await?.go(&call).await
    }
}

fn context(call: &Call, cwd: Option<&str>) -> Result<Context, ToolError> {
    let asker = call.clone();
    let caller = Caller {
        permit: call.permit.clone(),
        approvals: call.approvals.clone(),
        origin: call.origin.clone(),
        way_back: Arc::new(move |aside, place| {
            (asker.ask_to_move(aside, place)).unwrap_or_else(|error| error.to_string())
        }),
    };
    let exec = &call.state.exec;
    Ok(exec.context(&call.policy, &call.workspace, cwd, &call.cancel, caller)?)
}

struct Run {
    identity: Identity,
    job: Job,
    recheck: Recheck,
    approval: Option<(Request, String)>,
    time_limit: Duration,
    background: bool,
}

impl Run {
    async fn go(mut self, call: &Call) -> Result<Reply, ToolError> {
        let (tasks, background) = (&call.tasks, self.background);
        let no_room = |error: NoRoom| ToolError::Refused(format!("{error}."));
        if let Some(task) = tasks.attach(&self.identity) {
            let mut reply = follow(call, &task, background).await;
            reply.0.content.push(rmcp::model::ContentBlock::text(
                "[The same command was already running, so it was not started again.]",
            ));
            return Ok(reply);
        }

        if let Some((request, why)) = self.approval {
            // An approval for one run must not be used up by a refusal.
            tasks.check_room().map_err(no_room)?;
            let asked = request.clone();
            call.blocking(move |call| call.approval(&asked, &why))
                .await?;
            self.recheck = until_denied(call, request, self.recheck);
        }
        let (cwd, command) = (self.identity.cwd.clone(), self.identity.command.clone());
        let masker = call
            .blocking(move |call| Ok(call.masker(Some(&cwd)).for_output_of(&command)))
            .await?;
        let terms = Terms {
            time_limit: self.time_limit,
            keep_at: call.deadline,
            brief: self.job.only_reads() && !background,
        };
        let task = tasks
            .start(self.identity, terms, self.recheck, |task| {
                task.output().mask_with(&masker);
                self.job.run(task)
            })
            .map_err(no_room)?;
        Ok(follow(call, &task, background).await)
    }
}

/// The owner withdraws an approval that stands by denying it.
fn until_denied(call: &Call, request: Request, mut recheck: Recheck) -> Recheck {
    let approvals = call.approvals.clone();
    Box::new(move |policy, client| {
        let denies = |answer: &Approval| {
            answer.state == State::Denied
                && answer.grant == client.grant
                && answer.request == request
        };
        if approvals.list().is_ok_and(|all| all.iter().any(denies)) {
            return Some("the owner withdrew its approval".to_owned());
        }
        recheck(policy, client)
    })
}

async fn follow(call: &Call, task: &Arc<Task>, background: bool) -> Reply {
    let ended = !background
        && tokio::time::timeout_at(call.deadline - TIME_TO_SAVE, task.ended())
            .await
            .is_ok();
    if !ended && !call.tasks.keep(task).await {
        task.ended().await;
    }
    let (id, ending, output) = (&task.id, task.ending(), task.output());
    let state = match ending {
        None => format!("{id}: still running"),
        Some(ending) if background => format!("{id}: {}", ending.outcome),
        Some(ending) => ending.outcome.to_string(),
    };
    let next = match ending {
        None => Some(super::tasks::how_to_wait(id, output.end())),
        Some(_) if output.is_cut() => Some(format!(
            "The output is cut. `task_output` with id {id} and cursor 0 pages through all of it."
        )),
        Some(_) => None,
    };
    reply(&state, &output.summary(), ending, next)
}
