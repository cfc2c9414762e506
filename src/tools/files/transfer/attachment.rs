//! A file of the chat, which ChatGPT hands over as a URL.

use std::time::Duration;

use edgeward_common::text::{printable, with_causes};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::upload;
use crate::{
    tools::{Call, ToolError},
    workspace::Target,
};

/// ChatGPT's own limit.
const MAX_BYTES: u64 = 512 << 20;
const SAVING_TIME: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
pub struct Attachment {
    download_url: String,
    file_id: String,
    #[expect(dead_code, reason = "ChatGPT wants it in the schema")]
    mime_type: Option<String>,
    file_name: Option<String>,
}

/// The model chooses the URL, so any other host could be told secrets, or be on the local network.
/// ChatGPT also uses Azure accounts, but anybody can open one with a name like theirs.
fn is_on_a_file_host(url: &Url) -> bool {
    let name = url
        .domain()
        .and_then(|host| host.strip_suffix(".oaiusercontent.com"));
    url.scheme() == "https"
        && url.port().is_none()
        && name.is_some_and(|name| !name.is_empty() && !name.contains('.'))
}

/// Gives the change in words.
pub async fn fetch(
    call: &Call,
    folder: &Target,
    given: serde_json::Value,
) -> Result<String, ToolError> {
    let failed = |why: &str| ToolError::Failed(why.to_owned());
    let attachment = serde_json::from_value::<Attachment>(given).ok();
    let located = attachment.and_then(|file| Some((Url::parse(&file.download_url).ok()?, file)));
    let (url, attachment) = located.ok_or_else(|| failed("It came without a URL."))?;
    if !is_on_a_file_host(&url) {
        return Err(failed(
            "Only ChatGPT's hosts under oaiusercontent.com are fetched from.",
        ));
    }
    let name = attachment.file_name.filter(|name| !name.is_empty());
    let name = name.unwrap_or(attachment.file_id);
    let broken = |error: reqwest::Error| {
        let cause = printable(&with_causes(&error.without_url()), 200);
        failed(&format!("Fetching it failed: {cause}."))
    };
    let too_large = || failed("It is larger than 512 MiB.");

    let receive = async {
        let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let request = client
            .user_agent("edgeward")
            .build()
            .map_err(broken)?
            .get(url);
        let mut response = request.send().await.map_err(broken)?;
        if response.status() != http::StatusCode::OK {
            return Err(failed(&format!("Its host answered {}.", response.status())));
        }
        let length = Some(response.content_length().unwrap_or(0));
        let length = length
            .filter(|length| *length <= MAX_BYTES)
            .ok_or_else(too_large)?;
        let (target, wanted) = (folder.clone(), name.clone());
        let begun = call.blocking(move |call| {
            upload::begin(&call.workspace.layout(), &target, &wanted, length)
        });
        let mut arriving = begun.await?;
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if arriving.length + chunk.len() as u64 > MAX_BYTES {
                return Err(too_large());
            }
            let added = call.blocking(move |_| Ok(arriving.add(&chunk).map(|()| arriving)));
            arriving =
                (added.await?).map_err(|error| failed(&format!("Writing it failed: {error}.")))?;
        }
        Ok(arriving)
    };
    let received = tokio::time::timeout_at(call.deadline - SAVING_TIME, receive).await;
    let arriving = received.map_err(|_| failed("The time ran out."))??;
    let folder = folder.clone();
    call.blocking(move |call| {
        let author = (call.permit.principal(), &*call.workspace.layout());
        upload::save(&call.state, author, &folder, &name, arriving).map(|(_, change)| change)
    })
    .await
}
