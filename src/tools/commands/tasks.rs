//! `task_output` and `task_cancel`.

use std::time::Duration;

use edgeward_ingress::printable;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout_at};

use super::reply;
use crate::{
    exec::tasks::{Outcome, RESULT_BYTES, Record},
    policy::Profile,
    tools::{Call, Effect, Reply, Tool, ToolError},
};

pub fn how_to_wait(id: &str, cursor: u64) -> String {
    format!(
        "Call `task_output` with id {id}, cursor {cursor} and waitSeconds 40 for more, or `task_cancel` to end it."
    )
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
        let grant = &call.permit.principal().grant;
        if let Some(task) = call
            .state
            .exec
            .tasks
            .running()
            .iter()
            .find(|task| task.id == self.id && task.identity.grant == *grant)
        {
            let until = call.deadline.min(
                Instant::now() + Duration::from_secs(self.wait_seconds.unwrap_or_default().into()),
            );
            let a_page_on = cursor.saturating_add(RESULT_BYTES as u64);
            call.cancel
                .run_until_cancelled(timeout_at(until, task.ended_or_past(a_page_on)))
                .await;
        }
        call.blocking(move |call| {
            // The state is read first, so that a task that has ended has no output still to come.
            let task = own_task(call, &self.id)?;
            let id = &task.id;
            let page = call.state.exec.tasks.page(&task, cursor);
            let page = page.map_err(|error| ToolError::Failed(format!("{}, but its output can't be read: {error}.", state(&task))))?;
            let page = page.ok_or_else(|| ToolError::Failed(format!("Cursor {cursor} is past the end of the output. Use the one from the last result, or 0.")))?;
            let next = match (page.left, &task.ending) {
                (0, None) => Some(how_to_wait(id, page.next)),
                (0, Some(_)) => None,
                (left, _) => Some(format!("{left} more bytes. Call `task_output` with id {id} and cursor {} for them.", page.next)),
            };
            Ok(reply(&state(&task), if page.text.is_empty() { "(no new output)" } else { &page.text }, task.ending.as_ref(), next))
        })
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
        let grant = &call.permit.principal().grant;
        let stopped = call.state.exec.tasks.stop_where(
            |task| task.id == self.id && task.identity.grant == *grant,
            &Outcome::Cancelled,
        );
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

/// Another grant's task looks just like one that does not exist.
fn own_task(call: &Call, id: &str) -> Result<Record, ToolError> {
    let task = call
        .state
        .exec
        .tasks
        .find(id)?
        .filter(|task| task.grant == call.permit.principal().grant);
    task.ok_or_else(|| {
        ToolError::Refused(format!("You have no task `{}`. `overview` lists your running ones; ended ones are kept for up to 7 days.", printable(id, 60)))
    })
}

fn state(task: &Record) -> String {
    format!("{}: {}", task.id, task.state())
}
