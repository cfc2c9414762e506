//! `transfer_file`: a link with which the owner fetches or brings a file. The gate serves it.
//!
//! A link grants nothing: it takes the owner's sign-in, and does only what its client may do then.

mod attachment;
pub mod download;
mod links;
pub mod upload;

use std::sync::Arc;

use attachment::Attachment;
pub use links::{Links, Pass};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    access::permit::{self, Profile},
    platform::fs::Kind,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{Access, Fault, Layout, Target},
};

#[derive(Deserialize, JsonSchema)]
pub struct TransferFile {
    /// For upload, a folder
    path: String,
    direction: Direction,
    /// ChatGPT only: save this file at once
    // Its phone apps have sent a bare string.
    #[schemars(with = "Option<Attachment>")]
    attachment: Option<serde_json::Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Download,
    Upload,
}

impl Tool for TransferFile {
    const NAME: &'static str = "transfer_file";
    const TITLE: &'static str = "Send or receive a file";
    const DESCRIPTION: &'static str =
        "Get a link for the user to download a file or folder, or to upload files.";
    const EFFECT: Effect = Effect::Adds;
    const PROFILE: Profile = Profile::Observe;
    const FILE_PARAMETERS: &'static [&'static str] = &["attachment"];

    fn subject(&self) -> String {
        format!("{} {}", self.direction, self.path)
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        let (path, direction) = (self.path, self.direction);
        let client = Arc::new(call.permit.principal().clone());
        permit::authorize(&client, direction.profile(), false)
            .map_err(|denied| ToolError::Refused(denied.to_string()))?;
        let target = call.blocking(move |call| direction.resolve(&call.workspace.layout(), &path));
        let target = target.await?;
        let mut text = String::new();
        if let Some(given) = self.attachment.filter(|_| direction == Direction::Upload) {
            match attachment::fetch(&call, &target, given).await {
                Ok(saved) => return Ok(Reply::text(saved)),
                Err(why) => text = format!("The attachment was not saved. {why} "),
            }
        }
        let id = call.state.files.links.add(target, direction, call.grant());
        let next = match direction {
            Direction::Download => "They sign in there and download it; a folder comes as a zip.",
            Direction::Upload => {
                "They sign in there and pick files. Once they say that it is done, list_changes gives the names."
            }
        };
        Ok(Reply::text(format!(
            "{text}Show the user this link, which works for an hour: {}/file/{id}\n{next}",
            call.origin
        )))
    }
}

impl Direction {
    /// The least that its client must have.
    pub fn profile(self) -> Profile {
        match self {
            Self::Download => Profile::Observe,
            Self::Upload => Profile::Operate,
        }
    }

    /// What the policy lets a link of this kind be about. A folder for uploads need not exist yet.
    fn resolve(self, layout: &Layout, typed: &str) -> Result<Target, ToolError> {
        if self == Self::Download {
            let target = layout.resolve(typed, None, Access::Read)?;
            if layout.kind(&target)? != Kind::Folder {
                layout.open(&target)?;
            }
            return Ok(target);
        }
        let target = layout.resolve(typed, None, Access::Write)?;
        match target.kind() {
            Ok(None | Some(Kind::Folder)) => Ok(target),
            Ok(Some(_)) => Err(layout.failure(&target, Fault::NotFolder).into()),
            Err(error) => Err(layout.failure(&target, error).into()),
        }
    }
}
