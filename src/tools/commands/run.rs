//! `run_cmd` and `run_operation`.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::time::{Instant, timeout_at};

use super::{reply, with_screen};
use crate::{
    access::{
        approvals::{Approval, Request, State, Subject},
        permit::Profile,
    },
    exec::{Basis, Caller, Context, Decision, Input, Script},
    tasks::{
        DEFAULT_TIME_LIMIT, Identity, MAX_TIME_LIMIT, NoRoom, Recheck, TIME_TO_SAVE, Task, Terms,
    },
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::masking::{Masker, holds_mask},
};

/// A program in a terminal that has been silent for this long probably waits for a key.
const AT_PROMPT_AFTER: Duration = Duration::from_secs(1);
/// One that keeps drawing, or never does, may wait for one too.
const TERMINAL_WAIT: Duration = Duration::from_secs(10);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunCmd {
    /// A shell line. It writes in the project of `cwd`, or of a leading `cd DIR &&`.
    command: String,
    /// Default: the first shared folder.
    cwd: Option<String>,
    /// Return a task id at once. For servers, instead of `&`.
    background: Option<bool>,
    /// Give it a terminal, for prompts, REPLs and full-screen programs. Type with `task_input`.
    terminal: Option<bool>,
    /// End it after this long. Default 1800; in the background 86400, which is the most.
    timeout_seconds: Option<u64>,
}

impl Tool for RunCmd {
    const NAME: &'static str = "run_cmd";
    const TITLE: &'static str = "Run a command";
    const DESCRIPTION: &'static str = "Runs a shell line, and returns its exit code, stdout and stderr. `overview` says what you may run. One that takes longer than the call continues as a task: follow it with `task_output`. What it changes in the sandbox can be undone.";
    const EFFECT: Effect = Effect::Runs;
    const PROFILE: Profile = Profile::Observe;

    fn subject(&self) -> String {
        self.cwd.as_ref().map_or_else(
            || self.command.clone(),
            |cwd| format!("{} (in {cwd})", self.command),
        )
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let background = self.background.unwrap_or_default();
        let time_limit = match self.timeout_seconds {
            Some(seconds) if seconds > MAX_TIME_LIMIT.as_secs() => {
                return Err(ToolError::Refused(format!(
                    "`timeoutSeconds` can be at most {}.",
                    MAX_TIME_LIMIT.as_secs()
                )));
            }
            Some(seconds @ 1..) => Duration::from_secs(seconds),
            _ if background => MAX_TIME_LIMIT,
            _ => DEFAULT_TIME_LIMIT,
        };
        let input = match self.terminal {
            Some(true) => Input::Terminal,
            _ if background && call.permit.principal().may_use(Profile::Operate) => Input::Pipe,
            _ => Input::None,
        };
        if holds_mask(&self.command) {
            return Err(ToolError::Refused(
                "Nothing was run: the line holds a redaction marker, which it would take for the secret itself. Leave that part out, or use edit_file, which keeps the secrets behind the markers.".to_owned(),
            ));
        }
        let prepare = move |call: &Call| {
            let context = context(call, self.cwd.as_deref(), &self.command)?;
            let Decision { script, ask } = context.decide(&self.command, input, &call.permit)?;
            let run = Run {
                identity: call.identity(self.command.trim().to_owned(), context.cwd.clone()),
                masker: context.masker(),
                script,
                ask,
                time_limit,
                background,
            };
            Ok((run, context.working_folder(&self.command)))
        };
        let (run, folder) = call.blocking(prepare).await?;
        let mut reply = run.go(&call).await?;
        let folder = folder.to_string_lossy().into_owned();
        call.introduce(folder, &mut reply).await;
        Ok(reply)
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
            let mut context = context(call, None, "")?;
            let filled = context.operation(&self.id, &self.params.unwrap_or_default())?;
            let basis = Basis::Operation(self.id.clone());
            let request = Request {
                operation: Some(self.id.clone()),
                argv: filled.argv,
                cwd: context.cwd.clone(),
            };
            let cause = match request.is_elevated() {
                true => "runs as root",
                false => "is destructive",
            };
            let why = format!(
                "The operation `{}` {cause}, so it needs the owner's approval.",
                self.id
            );
            let command = request.command_line();
            Ok(Run {
                masker: call.masker(Some(&context.cwd)).for_output_of(&command),
                identity: call.identity(command, context.cwd.clone()),
                script: Script::of_job(&context, &call.permit, filled.job, basis),
                ask: filled.destructive.then(|| (Subject::from(&request), why)),
                time_limit: filled.time_limit.unwrap_or(DEFAULT_TIME_LIMIT),
                background: false,
            })
        };
        call.blocking(prepare).await?.go(&call).await
    }
}

fn context(call: &Call, cwd: Option<&str>, line: &str) -> Result<Context, ToolError> {
    let exec = &call.state.exec;
    let context = exec.context(&call.policy, &call.workspace, cwd, &call.cancel)?;
    let asker = call.clone();
    let caller = Caller {
        permit: call.permit.clone(),
        approvals: call.approvals.clone(),
        origin: call.origin.clone(),
        line: call.network.for_line(),
        masker: (call.masker(Some(&context.working_folder(line)))).for_output_of(line),
        way_back: Arc::new(move |aside, place| {
            (asker.ask_to_move(aside, place)).unwrap_or_else(|error| error.to_string())
        }),
    };
    Ok(context.for_caller(caller))
}

struct Run {
    identity: Identity,
    script: Script,
    masker: Masker,
    ask: Option<(Subject, String)>,
    time_limit: Duration,
    background: bool,
}

impl Run {
    async fn go(self, call: &Call) -> Result<Reply, ToolError> {
        let (tasks, background) = (&call.tasks, self.background);
        let no_room = |error: NoRoom| ToolError::Refused(format!("{error}."));
        if let Some(task) = tasks.attach(&self.identity) {
            let mut reply = follow(call, &task, background).await;
            reply.0.content.push(rmcp::model::ContentBlock::text(
                "[The same command was already running, so it was not started again.]",
            ));
            return Ok(reply);
        }

        let mut recheck = self.script.recheck();
        if let Some((subject, why)) = self.ask {
            // An approval for one run must not be used up by a refusal.
            tasks.check_room().map_err(no_room)?;
            let approved = (call.blocking(move |call| approved(call, subject, &why))).await?;
            let takes_more = self.script.input == Input::Terminal;
            recheck = while_approved(call, approved, takes_more, recheck);
        }
        let terms = Terms {
            time_limit: self.time_limit,
            keep_at: call.deadline,
            brief: self.script.only_reads && !background,
        };
        let task = tasks
            .start(self.identity, terms, recheck, |task| {
                task.output().mask_with(&self.masker);
                self.script.start(task)
            })
            .map_err(no_room)?;
        Ok(follow(call, &task, background).await)
    }
}

/// Gives the request that the owner has approved: this one, or any in its project. Blocks.
fn approved(call: &Call, subject: Subject, why: &str) -> Result<Request, ToolError> {
    if let Some(any) = subject.project.as_deref().map(Request::of_project) {
        let stands = |answer: &Approval| {
            answer.state == State::Hour && answer.grant == call.grant() && answer.request == any
        };
        if call.approvals.list()?.iter().any(stands) {
            return Ok(any);
        }
    }
    let request = subject.request.clone();
    call.approval(subject, why).map(|()| request)
}

/// The owner withdraws an approval that stands by denying it. A terminal `takes_more` commands, so
/// it lasts no longer than the project's hour.
fn while_approved(
    call: &Call,
    request: Request,
    takes_more: bool,
    mut recheck: Recheck,
) -> Recheck {
    let approvals = call.approvals.clone();
    Box::new(move |policy, client| {
        let Ok(mut answers) = approvals.list() else {
            return recheck(policy, client);
        };
        answers.retain(|answer| answer.grant == client.grant && answer.request == request);
        if answers.iter().any(|answer| answer.state == State::Denied) {
            return Some("the owner withdrew its approval".to_owned());
        }
        if takes_more && request.argv.is_empty() && answers.is_empty() {
            return Some("the hour that the owner allowed is over".to_owned());
        }
        recheck(policy, client)
    })
}

async fn follow(call: &Call, task: &Arc<Task>, background: bool) -> Reply {
    let until = call.deadline - TIME_TO_SAVE;
    if task.has_terminal() && !background {
        let until = until.min(Instant::now() + TERMINAL_WAIT);
        let _ = timeout_at(until, task.ended_or_quiet(AT_PROMPT_AFTER)).await;
    } else if !background {
        tokio::select! {
            _ = timeout_at(until, task.ended()) => {}
            () = task.alerted() => {}
        }
    }
    let ended = !background && task.ending().is_some();
    if ended || !call.tasks.keep(task).await {
        let _ = timeout_at(call.deadline, task.ended()).await;
    }
    let (id, ending, output) = (&task.id, task.ending(), task.output());
    task.note_read(output.end());
    let state = match ending {
        None => format!("{id}: still running"),
        Some(ending) if background => format!("{id}: {}", ending.outcome),
        Some(ending) => ending.outcome.to_string(),
    };
    let next = match ending {
        None => Some(super::tasks::how_to_wait(Some(&**task), id, output.end())),
        Some(_) if output.is_cut() => Some(format!(
            "The output is cut. `task_output` with id {id} and cursor 0 pages through all of it."
        )),
        Some(_) => None,
    };
    let text = with_screen(&output.summary(), output.screen());
    reply(&state, &text, ending, next)
}
