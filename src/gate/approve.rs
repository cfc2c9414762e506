//! `/approve/ID`: the owner answers a request from their phone. The model holds this link, so
//! without the passphrase it shows nothing, not even whether the request exists.

use axum::{
    Form,
    extract::{Path, State, rejection::FormRejection},
    response::Response,
};
use edgeward_common::secret::Secret;
use http::{HeaderMap, StatusCode};
use rusqlite::OptionalExtension;
use serde::Deserialize;

use super::{
    Gate, Shared, blocking,
    pages::{self, ApprovalPage, UnlockPage},
};
use crate::{
    access::approvals::{Approval, State as Answer},
    audit::{Entry, Kind},
};

#[derive(Deserialize)]
pub struct Fields {
    passphrase: Option<Secret>,
    ticket: Option<Secret>,
    answer: Option<Answer>,
}

pub async fn show() -> Response {
    pages::form(&UnlockPage { retry: None }, None)
}

pub async fn decide(
    State(gate): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    let Ok(Form(fields)) = form else {
        return pages::notice(
            StatusCode::BAD_REQUEST,
            "This form is malformed",
            "Open the link from your chat again.",
        );
    };
    let ticket = gate.authority.credentials().ticket(&id);
    if !fields
        .ticket
        .as_ref()
        .is_some_and(|given| ticket.matches(given.expose()))
        && let Err(retry) = pages::check_passphrase(
            &gate,
            &headers,
            fields.passphrase.as_ref(),
            "unverified",
            "approval",
        )
    {
        return pages::form(&UnlockPage { retry: Some(retry) }, Some(retry));
    }
    let page = blocking(move || {
        // One that was allowed can still be denied, which withdraws it.
        let open = gate
            .approvals
            .find(&id)?
            .filter(|approval| approval.state != Answer::Denied);
        match (
            open,
            fields.answer.filter(|answer| *answer != Answer::Waiting),
        ) {
            (None, _) => Ok(gone()),
            (Some(approval), None) => {
                let rights = approval.request.rights(&gate.policy.current().config);
                Ok(pages::form(
                    &ApprovalPage::new(&approval, rights, &ticket),
                    None,
                ))
            }
            (Some(approval), Some(answer)) => record(&gate, &headers, &approval, answer),
        }
    });
    page.await.unwrap_or_else(|error| {
        let advice = format!("All stands as it did, because {error}. Then open the link again.");
        pages::notice(
            StatusCode::SERVICE_UNAVAILABLE,
            "Your answer was not saved",
            &advice,
        )
    })
}

fn gone() -> Response {
    let advice = "It has expired, been used or been denied. Ask your chat to try again, and it will get a new link.";
    pages::notice(StatusCode::NOT_FOUND, "Nothing is waiting here", advice)
}

fn record(
    gate: &Gate,
    headers: &HeaderMap,
    approval: &Approval,
    answer: Answer,
) -> rusqlite::Result<Response> {
    let mut entry = Entry {
        edge: gate.route(headers, None).to_string(),
        ..Entry::new(Kind::Owner, "owner (approval page)", "approvals.answer", "")
    };
    approval.describe(&answer.to_string(), &mut entry);
    let save = || gate.approvals.answer(&approval.id, answer);
    let answered = gate.audit.around(entry, false, save)?.optional()?;
    let go_on = "Go back to your chat and tell it to try again.";
    Ok(match answer {
        _ if answered.is_none() => gone(),
        Answer::Once => pages::notice(StatusCode::OK, "Allowed once", go_on),
        Answer::Hour => pages::notice(StatusCode::OK, "Allowed for an hour", go_on),
        Answer::Denied | Answer::Waiting => pages::notice(
            StatusCode::OK,
            "Denied",
            "It will not happen. You can close this page.",
        ),
    })
}
