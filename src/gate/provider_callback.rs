//! Where a provider's authorization server sends the owner's browser back to.

use axum::{extract::State, response::Response};
use http::{HeaderMap, StatusCode, Uri};
use url::Url;

use super::{Shared, pages};
use crate::audit::Outcome;

/// It needs no session: only whoever started the sign-in knows its `state`.
pub async fn finish(State(gate): Shared, headers: HeaderMap, uri: Uri) -> Response {
    let landed = Url::parse(&format!(
        "{}/?{}",
        gate.origin(),
        uri.query().unwrap_or_default()
    ));
    let finished = match landed {
        Ok(landed) => gate.providers.finish_login(landed).await,
        Err(_) => None,
    };
    let Some((name, outcome)) = finished else {
        let advice = "It has been used, or is over 15 minutes old. Start again from the panel, or with “edgeward providers login”.";
        return pages::notice(
            StatusCode::BAD_REQUEST,
            "No sign-in waits for this answer",
            advice,
        );
    };
    let audit = |outcome| gate.audit_sign_in(&headers, "owner", "provider", name.as_str(), outcome);
    match outcome {
        Ok(()) => {
            audit(Outcome::Ok);
            pages::notice(
                StatusCode::OK,
                &format!("Signed in to {name}"),
                "You can close this page.",
            )
        }
        Err(why) => {
            audit(Outcome::Failed);
            pages::notice(
                StatusCode::BAD_REQUEST,
                &format!("The sign-in to {name} failed"),
                &why,
            )
        }
    }
}
