//! `task_output`, `task_input` and `task_cancel`.

use std::{sync::Arc, time::Duration};

use edgeward_common::text::printable;
use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::{reply, with_screen};
use crate::{
    access::permit::Profile,
    tasks::{InputError, Outcome, Page, RESULT_BYTES, Record, Task},
    tools::{Call, Effect, Reply, Tool, ToolError},
};

/// How long `task_input` waits for an answer, and the silence that it takes for the end of one.
const ANSWER_WAIT: Duration = Duration::from_secs(5);
const ANSWERED_AFTER: Duration = Duration::from_millis(500);
const MAX_INPUT_BYTES: usize = 64 << 10;

/// After the notes that the task has so far.
pub fn how_to_wait(task: Option<&Task>, id: &str, cursor: u64) -> String {
    let (typing, seconds) = match task.is_some_and(Task::has_terminal) {
        true => ("`task_input` to type, ", 5),
        false => ("", 40),
    };
    let mut notes = task.map(Task::notes).unwrap_or_default();
    notes.push(format!(
        "Call {typing}`task_output` with id {id}, cursor {cursor} and waitSeconds {seconds} for more, or `task_cancel` to end it."
    ));
    notes.join("]\n[")
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskOutput {
    id: String,
    /// From the last result. Default 0, the start.
    cursor: Option<u64>,
    /// Wait up to this long for the task to end. Default 0.
    wait_seconds: Option<u32>,
}

impl Tool for TaskOutput {
    const NAME: &'static str = "task_output";
    const TITLE: &'static str = "Read a task's output";
    const DESCRIPTION: &'static str = "Returns a task's state and a page of its output, and can wait for it to end. Works after a restart too.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        self.id.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let cursor = self.cursor.unwrap_or_default();
        if let Some(task) = running(&call, &self.id) {
            let wait = Duration::from_secs(self.wait_seconds.unwrap_or_default().into());
            let until = call.deadline.min(Instant::now() + wait);
            let a_page_on = cursor.saturating_add(RESULT_BYTES as u64);
            tokio::select! {
                _ = timeout_at(until, task.ended_or_past(a_page_on)) => {}
                () = task.alerted() => {}
                () = call.cancel.cancelled() => {}
            }
        }
        call.blocking(move |call| read(call, &self.id, cursor))
            .await
    }
}

fn read(call: &Call, id: &str, cursor: u64) -> Result<Reply, ToolError> {
    // The state is read first, so that a task that has ended has no output still to come.
    let (tasks, task) = (&call.tasks, own_task(call, id)?);
    let state = state(&task);
    if let Some(mut result) = task.ending.as_ref().and_then(|_| tasks.result(id)) {
        result.content.insert(0, ContentBlock::text(state));
        return Ok(Reply(result));
    }
    let unreadable =
        |error| ToolError::Failed(format!("{state}, but its output can't be read: {error}."));
    let Some(Page { text, next, left }) = tasks.page(id, cursor).map_err(unreadable)? else {
        return Err(ToolError::Failed(format!(
            "Cursor {cursor} is past the end. Use the last one given, or 0."
        )));
    };
    let running = running(call, id);
    running.iter().for_each(|task| task.note_read(next));
    let screen = running
        .as_ref()
        .filter(|_| left == 0)
        .and_then(|task| task.output().screen());
    let text = with_screen(&text, screen);
    let advice = match (left, &task.ending) {
        (0, None) => Some(how_to_wait(running.as_deref(), id, next)),
        (0, Some(_)) => None,
        _ => Some(format!(
            "{left} more bytes. Call `task_output` with id {id} and cursor {next} for them."
        )),
    };
    let text = if text.is_empty() {
        "(no new output)"
    } else {
        &text
    };
    Ok(reply(&state, text, task.ending.as_ref(), advice))
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskInput {
    id: String,
    /// Sent as it is: end a line with \n. In a terminal, \u0003 is Ctrl+C and \u001b[A is Up.
    text: Option<String>,
    /// Then end its input.
    close: Option<bool>,
}

impl Tool for TaskInput {
    const NAME: &'static str = "task_input";
    const TITLE: &'static str = "Type into a task";
    const DESCRIPTION: &'static str =
        "Writes to the stdin or terminal of a running task, and returns its new output or screen.";
    const EFFECT: Effect = Effect::Runs;

    fn subject(&self) -> String {
        format!("{} {}", self.id, self.text.as_deref().unwrap_or_default())
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let text = self.text.unwrap_or_default();
        if text.len() > MAX_INPUT_BYTES {
            let why = "`text` is longer than 64 KiB. Send it in parts, or put it in a file.";
            return Err(ToolError::Refused(why.to_owned()));
        }
        let Some(task) = running(&call, &self.id) else {
            let task = call.blocking(move |call| own_task(call, &self.id)).await?;
            return Err(ToolError::Failed(format!(
                "{}. Nothing was sent. `task_output` has its output.",
                state(&task)
            )));
        };
        let refuse = |error: InputError| ToolError::Failed(format!("{} {error}.", task.id));
        let (cursor, answered) = (task.read_to(), task.ended_or_quiet(ANSWERED_AFTER));
        (task.type_in(&text, self.close.unwrap_or_default())).map_err(refuse)?;
        let until = call.deadline.min(Instant::now() + ANSWER_WAIT);
        (call.cancel.run_until_cancelled(timeout_at(until, answered))).await;
        call.blocking(move |call| read(call, &self.id, cursor))
            .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TaskCancel {
    id: String,
}

impl Tool for TaskCancel {
    const NAME: &'static str = "task_cancel";
    const TITLE: &'static str = "Cancel a task";
    const DESCRIPTION: &'static str =
        "Ends one of your tasks, with every process that it started. Its output stays readable.";
    const EFFECT: Effect = Effect::Destroys;
    const PROFILE: Profile = Profile::Observe;

    fn subject(&self) -> String {
        self.id.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let is_meant = |task: &Task| is_own(&call, task, &self.id);
        let stopped = call.tasks.stop_where(is_meant, &Outcome::Cancelled);
        for task in &stopped {
            let _ = timeout_at(call.deadline, task.ended()).await;
        }
        let task = call.blocking(move |call| own_task(call, &self.id)).await?;
        Ok(Reply::text(match task.ending {
            None => format!(
                "{}: it has been told to end. `task_output` shows when it has.",
                task.id
            ),
            Some(_) if stopped.is_empty() => format!("{}. It had already ended.", state(&task)),
            Some(_) => state(&task),
        }))
    }
}

fn running(call: &Call, id: &str) -> Option<Arc<Task>> {
    (call.tasks.running().into_iter()).find(|task| is_own(call, task, id))
}

fn is_own(call: &Call, task: &Task, id: &str) -> bool {
    task.id == id && task.identity.grant == call.grant()
}

/// Another grant's task looks just like one that does not exist.
fn own_task(call: &Call, id: &str) -> Result<Record, ToolError> {
    let task = call
        .tasks
        .find(id)?
        .filter(|task| task.grant == call.grant());
    task.ok_or_else(|| {
        let id = printable(id, 60);
        let advice =
            "`overview` lists your running ones; of the ended ones, only the newest are kept";
        ToolError::Refused(format!("You have no task `{id}`. {advice}."))
    })
}

fn state(task: &Record) -> String {
    format!("{}: {}", task.id, task.state())
}
