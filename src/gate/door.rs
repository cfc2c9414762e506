//! `/owner`: signs the owner in, and lets only them through to their app.
//!
//! The cookie is checked before a byte of the body is read, and a client's token is never looked at.

use std::sync::Arc;

use axum::{
    Extension, Form, Json, Router,
    extract::{Path, Request, State, rejection::FormRejection},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use bytes::Bytes;
use edgeward_common::secret::Secret;
use futures::future::BoxFuture;
use http::{HeaderMap, StatusCode, header, request::Parts};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    ApiError, Gate, Shared, blocking, bodies, guards, header_text,
    listener::Connection,
    pages::{self, EnrolPage, ProofFields, SignInPage},
    proof::{Occasion, Offered, Retry, browser_name},
};
use crate::{
    access::{
        approvals::{self, Approval},
        card::Choice,
        devices::{Challenge, Session, can_have_passkeys},
    },
    audit::{Entry, Kind},
    events::Event,
};

/// Where the gate serves the owner's app.
pub const PATH: &str = "/owner";
/// Holds a passkey's answer to the challenge of this very request.
const PASSKEY_HEADER: &str = "x-passkey";
/// Browsers fetch these with no cookie, to put the app on the home screen.
const PUBLIC_FILES: [&str; 3] = ["manifest.webmanifest", "icon.svg", "icon.png"];

const SIGNING_IN: Occasion = Occasion {
    who: "unverified",
    action: "panel",
    terms: "",
};

/// What lies behind the door. The gate says who is there, and the app what they may do.
pub trait OwnerApp: Send + Sync {
    /// The page has the empty name.
    fn file(&self, name: &str, headers: &HeaderMap) -> Response;

    fn call(
        self: Arc<Self>,
        name: String,
        body: Bytes,
        visit: Visit,
    ) -> BoxFuture<'static, Response>;

    /// For the approval page. Blocks.
    fn answer(
        self: Arc<Self>,
        id: String,
        choice: &Choice,
        was: Option<approvals::State>,
        visitor: Visitor,
    ) -> Result<Approval, Declined>;
}

pub enum Declined {
    /// In words for the owner.
    Refused(String),
    Failed(anyhow::Error),
}

/// The owner, from afar.
#[derive(Clone)]
pub struct Visitor {
    /// As the audit names them, and their way in.
    pub who: String,
    pub edge: String,
    /// By a recent passphrase, or by a touch for this very request.
    pub is_proved: bool,
}

/// What the app is told of the browser that it runs in. The default is one on the machine.
#[derive(Default, Serialize, ts_rs::TS)]
#[ts(rename = "Session")]
pub struct Browser {
    /// Its id among the devices.
    browser: Option<String>,
    has_passkey: bool,
    can_enrol: bool,
}

/// A signed-in browser's request.
pub struct Visit {
    pub visitor: Visitor,
    pub browser: Browser,
    /// None if no passkey works at this origin.
    challenge: Option<Challenge>,
}

impl Visit {
    pub fn ask_for_proof(&self) -> Response {
        let error = "Confirm with a passkey or the passphrase that it is you.";
        ApiError {
            challenge: self.challenge.map(|challenge| challenge.to_string()),
            ..ApiError::coded("needs_proof", error)
        }
        .respond(StatusCode::FORBIDDEN)
    }
}

pub fn router(gate: &Arc<Gate>) -> Router<Arc<Gate>> {
    let state = || Arc::clone(gate);
    let front = get(front).post(sign_in_by_form);
    let signed_in = Router::new()
        .route("/owner/api/{name}", post(perform))
        .route("/owner/passkeys/begin", post(begin_enrolment))
        .route("/owner/passkeys/finish", post(finish_enrolment))
        .layer(from_fn_with_state(state(), bodies::small))
        .layer(from_fn_with_state(state(), require_session));
    Router::new()
        .route(PATH, front.clone())
        .route("/owner/", front)
        .route("/owner/enrol", get(async || pages::form(&EnrolPage, None)))
        .route("/owner/sign-in", post(sign_in_by_script))
        .route("/owner/{file}", get(file))
        .layer(from_fn_with_state(state(), bodies::small))
        .merge(signed_in)
        .layer(from_fn_with_state(state(), guards::own_origin))
        .layer(from_fn_with_state(state(), require_open))
}

async fn require_open(State(gate): Shared, request: Request, next: Next) -> Response {
    if !gate.door_is_open() {
        return pages::not_found().await;
    }
    if !gate.is_at_origin(request.headers()) {
        let advice = format!(
            "Open {}{PATH}, or run “edgeward panel” on the machine.",
            gate.origin()
        );
        return pages::notice(
            StatusCode::FORBIDDEN,
            "This is not the panel’s address",
            &advice,
        );
    }
    next.run(request).await
}

fn signed_out() -> Response {
    ApiError::coded("signed_out", "Sign in first.").respond(StatusCode::UNAUTHORIZED)
}

async fn require_session(State(gate): Shared, mut request: Request, next: Next) -> Response {
    let Some(session) = gate.session(request.headers()) else {
        return signed_out();
    };
    if let Some(connection) = request.extensions().get::<Arc<Connection>>() {
        connection.trust();
    }
    request.extensions_mut().insert(session);
    next.run(request).await
}

async fn front(State(gate): Shared, headers: HeaderMap) -> Response {
    match gate.session(&headers) {
        Some(_) => gate.owner_app.file("", &headers),
        None => sign_in_form(&gate, None, None),
    }
}

async fn file(State(gate): Shared, Path(name): Path<String>, headers: HeaderMap) -> Response {
    if PUBLIC_FILES.contains(&name.as_str()) || gate.session(&headers).is_some() {
        gate.owner_app.file(&name, &headers)
    } else {
        signed_out()
    }
}

/// For another page of the gate that only the owner may see. It comes back to `path`.
pub(super) fn sign_in_page(gate: &Gate, path: &str) -> Response {
    if gate.door_is_open() {
        return sign_in_form(gate, Some(path), None);
    }
    let advice = "This page needs it. On the machine, run “edgeward config set panel.remote true”.";
    pages::notice(
        StatusCode::FORBIDDEN,
        "Signing in remotely is turned off",
        advice,
    )
}

fn sign_in_form(gate: &Gate, next: Option<&str>, retry: Option<Retry>) -> Response {
    let proof = ProofFields::new(gate, &HeaderMap::new(), retry);
    pages::form(&SignInPage { proof, next }, retry)
}

#[derive(Default, Deserialize)]
struct SignIn {
    #[serde(flatten)]
    offered: Offered,
    next: Option<String>,
}

fn is_own_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_".contains(c);
    path.starts_with('/') && !path.starts_with("//") && path.chars().all(is_plain)
}

async fn sign_in_by_form(
    State(gate): Shared,
    headers: HeaderMap,
    form: Result<Form<SignIn>, FormRejection>,
) -> Response {
    let SignIn { offered, next } = form.map(|Form(fields)| fields).unwrap_or_default();
    blocking(move || {
        let next = next.as_deref().filter(|path| is_own_path(path));
        match gate.prove(&headers, &offered, SIGNING_IN) {
            Ok(proof) => {
                let no_store = [(header::CACHE_CONTROL, "no-store")];
                let onwards = Redirect::to(next.unwrap_or(PATH));
                (gate.sign_in(&headers, &proof), no_store, onwards).into_response()
            }
            Err(retry) => sign_in_form(&gate, next, Some(retry)),
        }
    })
    .await
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Given {
    Passphrase(Secret),
    Invitation(Secret),
}

/// Also how a browser that is signed in gives the passphrase again.
async fn sign_in_by_script(State(gate): Shared, headers: HeaderMap, body: Bytes) -> Response {
    let Ok(given) = serde_json::from_slice(&body) else {
        let error = r#"The body is not {"passphrase": "…"}."#;
        return ApiError::new(error).respond(StatusCode::BAD_REQUEST);
    };
    blocking(move || {
        let proof = match given {
            Given::Passphrase(typed) => {
                let offered = Offered {
                    passphrase: Some(typed),
                    ..Offered::default()
                };
                let proof = gate.prove(&headers, &offered, SIGNING_IN);
                proof.map_err(|retry| (pages::status_of(retry), ApiError::new(retry)))
            }
            Given::Invitation(code) => {
                let error =
                    "This link was already used, or has expired. Make a new one on the machine.";
                let proof = gate
                    .authority
                    .prove_by_invitation(&gate.origin(), code.expose());
                proof.ok_or((StatusCode::FORBIDDEN, ApiError::new(error)))
            }
        };
        match proof {
            Ok(proof) => (gate.sign_in(&headers, &proof), Json(json!({}))).into_response(),
            Err((status, error)) => error.respond(status),
        }
    })
    .await
}

async fn perform(
    State(gate): Shared,
    Extension(session): Extension<Session>,
    Path(name): Path<String>,
    parts: Parts,
    body: Bytes,
) -> Response {
    let visit = gate.visit(&session, &parts, &body);
    let response = Arc::clone(&gate.owner_app).call(name, body, visit).await;
    super::gzip::if_accepted(&parts.headers, response).await
}

async fn begin_enrolment(
    State(gate): Shared,
    Extension(session): Extension<Session>,
    parts: Parts,
) -> Response {
    let visit = gate.visit(&session, &parts, b"");
    if !visit.visitor.is_proved {
        return visit.ask_for_proof();
    }
    blocking(move || answer(gate.authority.begin_enrolment(&session, &gate.origin()))).await
}

async fn finish_enrolment(
    State(gate): Shared,
    Extension(session): Extension<Session>,
    parts: Parts,
    made: Bytes,
) -> Response {
    let Visitor { who, edge, .. } = gate.visit(&session, &parts, &made).visitor;
    blocking(move || {
        let (devices, name) = (gate.authority.devices(), browser_name(&parts.headers));
        let entry = Entry {
            edge,
            ..Entry::new(Kind::Owner, &who, "passkeys.add", &name)
        };
        let add = || devices.finish_enrolment(&session, &gate.origin(), &name, &made);
        let added = gate.audit.around(entry, false, add);
        answer(added.unwrap_or_else(|error| Err(error.into())).map(|id| {
            gate.events.publish(Event::NewPasskey);
            json!({"id": id})
        }))
    })
    .await
}

fn answer(result: anyhow::Result<serde_json::Value>) -> Response {
    match result {
        Ok(value) => Json(value).into_response(),
        Err(error) => ApiError::new(format!("{error:#}")).respond(StatusCode::CONFLICT),
    }
}

impl Gate {
    fn visit(&self, session: &Session, parts: &Parts, body: &[u8]) -> Visit {
        let (authority, origin) = (&self.authority, self.origin());
        let request = format!("request\0{}\0{}\0", session.browser, parts.uri.path());
        let purpose = [request.as_bytes(), body].concat();
        let is_touched = header_text(&parts.headers, PASSKEY_HEADER).is_some_and(|signed| {
            authority
                .prove_by_passkey(&origin, &purpose, signed)
                .is_some()
        });
        let devices = authority.devices();
        let has_passkey = devices.has_passkey(&origin);
        Visit {
            visitor: Visitor {
                who: format!("owner (panel, {})", session.browser),
                edge: self.route(&parts.headers, None).to_string(),
                is_proved: session.is_fresh || is_touched,
            },
            browser: Browser {
                browser: Some(session.browser.clone()),
                has_passkey,
                can_enrol: can_have_passkeys(&origin),
            },
            challenge: has_passkey.then(|| devices.challenge(&origin, &purpose)),
        }
    }
}
