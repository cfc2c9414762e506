//! One request to one target.

use std::time::Duration;

use edgeward_common::text::{printable, with_causes};
use http::{StatusCode, header};
use jiff::Timestamp;
use reqwest::{Client, RequestBuilder, redirect};
use serde_json::json;

use super::{
    Message,
    targets::{self, Delivery, Kind, Target},
};
use crate::store::Store;

const ANSWER_TIME: Duration = Duration::from_secs(15);
const LONGEST_WAIT_SECONDS: u64 = 60 * 60;

struct Failure {
    /// It never holds the URL.
    why: String,
    /// The least time until another try. None if another would fail too.
    retry_after: Option<Duration>,
}

/// Gives how it went, which is also saved with the target, and the least wait if another try may
/// go better. A heartbeat takes no message.
pub async fn send(
    store: &Store,
    target: &Target,
    message: Option<&Message>,
) -> (Delivery, Option<Duration>) {
    let failure = deliver(target, message).await.err();
    let retry_after = failure.as_ref().and_then(|failure| failure.retry_after);
    let delivery = Delivery {
        at: Timestamp::now(),
        error: failure.map(|failure| failure.why),
    };
    let (store, id, saved) = (store.clone(), target.id.clone(), delivery.clone());
    let _ = tokio::task::spawn_blocking(move || targets::note(&store, &id, &saved)).await;
    (delivery, retry_after)
}

async fn deliver(target: &Target, message: Option<&Message>) -> Result<(), Failure> {
    let unreached = |error: reqwest::Error| Failure {
        why: format!(
            "it was not reached ({})",
            printable(&with_causes(&error.without_url()), 300)
        ),
        retry_after: Some(Duration::ZERO),
    };
    let client = client(target).map_err(unreached)?;
    let response = request(&client, target, message)
        .send()
        .await
        .map_err(unreached)?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let asked = response.headers().get(header::RETRY_AFTER);
    let asked = asked.and_then(|seconds| seconds.to_str().ok()?.parse::<u64>().ok());
    let may_pass = status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    let advice = if may_pass { "" } else { "; check the URL" };
    Err(Failure {
        why: format!("it answered {status}{advice}"),
        retry_after: may_pass
            .then(|| Duration::from_secs(asked.unwrap_or(0).min(LONGEST_WAIT_SECONDS))),
    })
}

/// Made anew each time: notices are rare, and an idle client would hold the root certificates.
fn client(target: &Target) -> reqwest::Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("edgeward/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(ANSWER_TIME);
    if target.address.expose().scheme() == "http" {
        builder = builder.no_proxy().tls_certs_only([]);
    }
    builder.build()
}

fn request(client: &Client, target: &Target, message: Option<&Message>) -> RequestBuilder {
    let address = target.address.expose().clone();
    match (target.kind, message) {
        (Kind::Ntfy, Some(message)) => {
            let post = (client.post(address).header("title", "edgeward"))
                .header(
                    "priority",
                    if message.is_urgent { "high" } else { "default" },
                )
                .body(message.text.clone());
            (message.url.iter()).fold(post, |post, url| post.header("click", url))
        }
        (
            Kind::Webhook,
            Some(Message {
                event, text, url, ..
            }),
        ) => {
            // Slack shows only `text`, and Discord only `content`.
            let text = (url.as_ref()).map_or(text.clone(), |url| format!("{text}\n{url}"));
            let body = json!({"event": event, "text": text, "url": url, "content": text});
            client.post(address).json(&body)
        }
        (Kind::Heartbeat, _) | (_, None) => client.get(address),
    }
}
