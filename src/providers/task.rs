//! A provider's call that outlasts the request limit goes on as a task, as a command does.

use std::{path::PathBuf, sync::Arc};

use edgeward_common::secret::digest_of;
use futures::future::BoxFuture;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool};
use tokio::time::{Instant, timeout_at};

use super::{Providers, catalog};
use crate::{
    tasks::{DEFAULT_TIME_LIMIT, Ending, Identity, Outcome, Recheck, TIME_TO_SAVE, Task, Terms},
    tools::{Call, Reply, ToolError},
};

/// Dropping it tells the provider that the call is cancelled.
pub type Answer = BoxFuture<'static, Result<CallToolResult, ToolError>>;

/// The arguments may be a file's contents, so only their digest is kept.
pub fn identity(call: &Call, tool: &Tool, arguments: &JsonObject) -> Identity {
    let digest = digest_of(&serde_json::to_string(arguments).unwrap_or_default());
    let command = format!("{} (arguments {})", tool.name, hex::encode(&digest[..8]));
    call.identity(command, PathBuf::new())
}

/// A repeat of a call that is already a task waits for that task, and `answer` never starts.
pub async fn within_limit(
    call: &Call,
    providers: Providers,
    tool: &Tool,
    identity: Identity,
    mut answer: Answer,
) -> Result<Reply, ToolError> {
    let (tasks, deadline) = (&call.tasks, call.deadline - TIME_TO_SAVE);
    if let Some(task) = tasks.attach(&identity) {
        let _ = timeout_at(deadline, task.ended()).await;
        return outcome_so_far(call, tool, task).await;
    }
    if let Ok(answer) = timeout_at(deadline, &mut answer).await {
        return answer.map(Reply);
    }
    let terms = Terms {
        time_limit: DEFAULT_TIME_LIMIT,
        keep_at: Instant::now(),
        brief: false,
    };
    let task = tasks.start(identity, terms, recheck(providers, tool), |task| finish(task, answer)).map_err(|no_room| {
        ToolError::Failed(format!("The provider has not answered in time, and the call was cancelled; it may have partly run. It can't continue as a task: {no_room}."))
    })?;
    // On a slow disk the save goes on, and the client still learns the task's id.
    let _ = timeout_at(call.deadline, tasks.keep(&task)).await;
    outcome_so_far(call, tool, task).await
}

fn recheck(providers: Providers, tool: &Tool) -> Recheck {
    let name = tool.name.clone();
    Box::new(move |_, client| {
        let found = providers.find(&name);
        let is_allowed = found.is_some_and(|found| {
            found.entry.allowed && client.may_use(found.profile()) && catalog::is_open_to(client)
        });
        (!is_allowed).then(|| format!("the owner no longer lets its client use `{name}`"))
    })
}

async fn finish(task: Arc<Task>, answer: Answer) -> Ending {
    let answer = tokio::select! {
        answer = answer => answer,
        () = task.stopped() => return Outcome::Cancelled.into(),
    };
    let failure =
        |error: ToolError| CallToolResult::error(vec![ContentBlock::text(error.to_string())]);
    let result = answer.unwrap_or_else(failure);
    task.set_result(&result);
    Outcome::Answered {
        success: result.is_error != Some(true),
    }
    .into()
}

async fn outcome_so_far(call: &Call, tool: &Tool, task: Arc<Task>) -> Result<Reply, ToolError> {
    let record = task.record();
    if record.ending.is_some() {
        return call
            .blocking(move |call| {
                let result = call.tasks.result(&record.id);
                result
                    .map(Reply)
                    .ok_or_else(|| ToolError::Failed(format!("{}: {}", record.id, record.state())))
            })
            .await;
    }
    let id = &record.id;
    let mut reply = Reply::text(format!(
        "{id}: still running\n[Don't repeat the call. Call `task_output` with id {id} and waitSeconds 40 for its result, or `task_cancel` to end it.]"
    ));
    // Clients throw away a success that lacks the structured content that its tool promises.
    reply.0.is_error = Some(tool.output_schema.is_some());
    Ok(reply)
}
