//! `wait_for_approval`.

use std::time::Duration;

use edgeward_common::text::printable;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::{Call, Effect, Reply, Tool, ToolError};
use crate::access::{
    approvals::{DENIED, State},
    permit::Profile,
};

/// A request also ends by expiring or being withdrawn, so the store is the one place that knows.
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Deserialize, JsonSchema)]
pub struct WaitForApproval {
    /// The last part of the approval link.
    id: String,
}

impl Tool for WaitForApproval {
    const NAME: &'static str = "wait_for_approval";
    const TITLE: &'static str = "Wait for the owner's answer";
    const DESCRIPTION: &'static str =
        "Waits until the owner has answered a request. Show them its link first.";
    const EFFECT: Effect = Effect::Reads;
    const PROFILE: Profile = Profile::Operate;

    fn subject(&self) -> String {
        self.id.clone()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let id = self.id.rsplit('/').next().unwrap_or_default().trim();
        loop {
            let wanted = id.to_owned();
            let found = call.blocking(move |call| Ok(call.approvals.find(&wanted)?));
            let own = found.await?.filter(|found| found.grant == call.grant());
            let is_time_up =
                Instant::now() + LOOK_EVERY * 2 >= call.deadline || call.cancel.is_cancelled();
            return match own.map(|approval| approval.state) {
                Some(State::Waiting) if !is_time_up => {
                    sleep(LOOK_EVERY).await;
                    continue;
                }
                Some(State::Waiting) => Ok(Reply::text(format!(
                    "No answer yet. The link is {}/approve/{id}. Call this again to wait on, or after a few tries ask the owner to say when they have answered.",
                    call.origin
                ))),
                Some(State::Denied) => Err(ToolError::Refused(DENIED.to_owned())),
                Some(_) => Ok(Reply::text("The owner has approved it. Continue.")),
                None => Err(ToolError::Failed(format!(
                    "You have no request `{}`: it has expired, or was approved and used. Make the call that needed it again.",
                    printable(id, 60)
                ))),
            };
        }
    }
}
