//! `/approve/ID`: the owner answers a request from their phone. The model holds this link, so to
//! anyone else it shows nothing, not even whether the request exists.

use std::time::Duration;

use axum::{
    Form,
    extract::{Path, State, rejection::FormRejection},
    response::{IntoResponse, Response},
};
use edgeward_common::secret::Secret;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;

use super::{
    Gate, Shared, blocking,
    door::{Declined, Visitor},
    pages::{self, ApprovalPage, ProofFields, UnlockPage},
    proof::{Occasion, Offered, Retry},
};
use crate::{
    access::approvals::{self, Approval},
    store::clock,
};

const TICKET_LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Deserialize)]
pub struct Fields {
    #[serde(flatten)]
    offered: Offered,
    ticket: Option<Secret>,
    answer: Option<String>,
    /// As the page showed it.
    was: Option<approvals::State>,
}

/// Stands in the page for "the owner gave proof for this request a moment ago".
fn ticket(gate: &Gate, id: &str, end: i64) -> Secret {
    let signature = gate
        .authority
        .credentials()
        .ticket(&format!("approval\0{end}\0{id}"));
    format!("{end}.{}", signature.expose()).into()
}

fn is_good_ticket(gate: &Gate, id: &str, given: &Secret) -> bool {
    let end = given
        .expose()
        .split('.')
        .next()
        .and_then(|end| end.parse().ok());
    end.is_some_and(|end| {
        clock::unexpired(TICKET_LIFETIME).contains(&end)
            && ticket(gate, id, end).matches(given.expose())
    })
}

/// One visit of the owner's to one request.
struct Review<'a> {
    gate: &'a Gate,
    headers: &'a HeaderMap,
    id: &'a str,
    ticket: Option<Secret>,
    is_proved: bool,
    /// Why the proof that was just given failed.
    retry: Option<Retry>,
}

pub async fn show(State(gate): Shared, Path(id): Path<String>, headers: HeaderMap) -> Response {
    let Some(session) = gate.session(&headers) else {
        return locked(&gate, None);
    };
    blocking(move || {
        let review = Review {
            gate: &gate,
            headers: &headers,
            id: &id,
            ticket: None,
            is_proved: session.is_fresh,
            retry: None,
        };
        review.page(None)
    })
    .await
}

pub async fn decide(
    State(gate): Shared,
    Path(id): Path<String>,
    headers: HeaderMap,
    form: Result<Form<Fields>, FormRejection>,
) -> Response {
    match form {
        Ok(Form(fields)) => blocking(move || unlock_and_answer(&gate, &headers, &id, fields)).await,
        Err(_) => malformed(),
    }
}

fn unlock_and_answer(gate: &Gate, headers: &HeaderMap, id: &str, fields: Fields) -> Response {
    let session = gate.session(headers);
    let given = fields
        .ticket
        .filter(|given| is_good_ticket(gate, id, given));
    let mut review = Review {
        gate,
        headers,
        id,
        is_proved: given.is_some() || session.as_ref().is_some_and(|session| session.is_fresh),
        ticket: given,
        retry: None,
    };
    let mut cookie = HeaderMap::new();
    let is_denial = fields.answer.as_deref() == Some(pages::DENIAL);
    let needs_proof = !(review.is_proved || is_denial && session.is_some());
    if needs_proof {
        let terms = format!("{id}\0{:?}\0{:?}", fields.answer, fields.was);
        let occasion = Occasion {
            who: "unverified",
            action: "approval",
            terms: &terms,
        };
        match gate.prove(headers, &fields.offered, occasion) {
            Ok(proof) => {
                cookie = gate.remember(headers, &fields.offered, &proof);
                review.ticket = Some(ticket(gate, id, clock::after(TICKET_LIFETIME)));
                review.is_proved = true;
            }
            Err(retry) if session.is_none() => return locked(gate, Some(retry)),
            Err(retry) => {
                review.retry = Some(retry);
                return review.page(None);
            }
        }
    }
    let page = match &fields.answer {
        Some(answer) => review.answer(answer, fields.was),
        None => review.page(None),
    };
    (cookie, page).into_response()
}

impl Review<'_> {
    fn with_request(&self, then: impl FnOnce(Approval) -> Response) -> Response {
        match self.gate.approvals.find(self.id) {
            Ok(Some(approval)) => then(approval),
            Ok(None) => {
                let advice = "It has been used, has expired, or was closed when its client’s access changed. If your chat still needs it, ask it to try again, and it will get a new link.";
                pages::notice(StatusCode::NOT_FOUND, "Nothing is waiting here", advice)
            }
            Err(error) => not_saved(&error),
        }
    }

    /// `declined` is why the answer that was just given was not taken.
    fn page(&self, declined: Option<&str>) -> Response {
        self.with_request(|approval| self.page_of(approval, declined))
    }

    fn page_of(&self, approval: Approval, declined: Option<&str>) -> Response {
        let gate = self.gate;
        let page = ApprovalPage {
            card: approval.card(),
            rights: approval.request.rights(&gate.policy.current().config),
            approval,
            ticket: self.ticket.as_ref().map_or("", Secret::expose),
            proof: (!self.is_proved).then(|| ProofFields::new(gate, self.headers, self.retry)),
            declined,
            has_panel: gate.door_is_open(),
        };
        let response = pages::form(&page, self.retry);
        match declined {
            Some(_) => (StatusCode::CONFLICT, response).into_response(),
            None => response,
        }
    }

    fn answer(&self, value: &str, was: Option<approvals::State>) -> Response {
        self.with_request(|approval| {
            let mut choices = pages::choices(&approval).into_iter();
            let Some(choice) = choices.find(|choice| pages::value_of(choice) == value) else {
                return malformed();
            };
            let visitor = Visitor {
                who: "owner (approval page)".to_owned(),
                edge: self.gate.route(self.headers, None).to_string(),
                is_proved: self.is_proved,
            };
            let app = self.gate.owner_app.clone();
            match app.answer(approval.id, &choice, was, visitor) {
                // Not read again: a chat that waits may have used it up already.
                Ok(approval) => self.page_of(approval, None),
                Err(Declined::Refused(why)) => self.page(Some(&why)),
                Err(Declined::Failed(error)) => not_saved(&error),
            }
        })
    }
}

fn locked(gate: &Gate, retry: Option<Retry>) -> Response {
    let proof = ProofFields::new(gate, &HeaderMap::new(), retry);
    pages::form(&UnlockPage { proof }, retry)
}

fn malformed() -> Response {
    pages::notice(
        StatusCode::BAD_REQUEST,
        "This form is malformed",
        "Open the link from your chat again.",
    )
}

fn not_saved(error: &dyn std::fmt::Display) -> Response {
    let advice = format!("Nothing was changed: {error:#}. Then open the link again.");
    pages::notice(
        StatusCode::SERVICE_UNAVAILABLE,
        "Your answer was not saved",
        &advice,
    )
}
