//! `/file/ID`: the page behind a link of `transfer_file`, the download, and the parts of an upload.
//!
//! Only the signed-in owner gets past the first step, and a file is never served as a page.

mod sending;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Path, Query, Request, State},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderMap, Method, StatusCode};

use super::{
    ApiError, Gate, Shared, blocking, door, guards,
    listener::Connection,
    pages::{self, TransferPage},
};
use crate::{
    access::permit,
    audit::{Entry, Kind, Outcome},
    tools::files::transfer::{Direction, Pass, download::Download, upload::Part},
    workspace::size,
};

pub fn router(gate: &Arc<Gate>) -> Router<Arc<Gate>> {
    Router::new()
        .route("/file/{id}", get(page))
        .route("/file/{id}/content", get(download))
        .route("/file/{id}/parts", post(upload))
        .route_layer(from_fn_with_state(Arc::clone(gate), require_pass))
        .route_layer(from_fn_with_state(Arc::clone(gate), guards::own_origin))
}

/// A stranger learns nothing, not even whether the link exists.
async fn require_pass(
    State(gate): Shared,
    Path(id): Path<String>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_script = request.method() == Method::POST;
    if gate.session(request.headers()).is_none() || !gate.is_at_origin(request.headers()) {
        if is_script {
            let error = ApiError::coded("signed_out", "Reload the page, and sign in.");
            return error.respond(StatusCode::UNAUTHORIZED);
        }
        let mut page = door::sign_in_page(&gate, &format!("/file/{id}"));
        if request.uri().path().ends_with("/content") {
            // Or the browser would save the form as the file.
            *page.status_mut() = StatusCode::FORBIDDEN;
        }
        return page;
    }
    if let Some(connection) = request.extensions().get::<Arc<Connection>>() {
        connection.trust();
    }
    match blocking(move || gate.pass(&id)).await {
        Ok(pass) => {
            request.extensions_mut().insert(Arc::new(pass));
            next.run(request).await
        }
        Err(why) if is_script => ApiError::new(why).respond(StatusCode::GONE),
        Err(why) => no_longer(&why),
    }
}

fn no_longer(why: &str) -> Response {
    pages::notice(StatusCode::GONE, "This link does not work", why)
}

impl Gate {
    /// Blocks.
    fn pass(&self, id: &str) -> Result<Pass, String> {
        let link = self.tools.files.links.find(id).ok_or(
            "A link lasts an hour, or until edgeward restarts. Ask the chat for a new one.",
        )?;
        let grant = self
            .authority
            .grant(&link.grant)
            .map_err(|error| error.to_string())?;
        let grant = (grant.filter(|grant| grant.is_live()))
            .ok_or("The chat that made it is no longer connected.")?;
        let principal = Arc::new(grant.principal());
        let permit = permit::authorize(&principal, link.direction.profile(), self.pause.is_on());
        let permit = permit.map_err(|denied| match denied {
            permit::Denied::Paused => "edgeward is paused. Resume it, then open the link again.",
            _ => "The chat that made it may now only read.",
        })?;
        let (policy, state) = (self.policy.current(), Arc::clone(&self.tools));
        Pass::new(link, permit, &policy.workspace, state).map_err(|error| error.to_string())
    }

    fn audit_entry(&self, headers: &HeaderMap, pass: &Pass, subject: &str) -> Entry {
        let browser = self.session(headers).map(|session| session.browser);
        let who = format!("owner (link, {})", browser.unwrap_or_default());
        Entry {
            grant: Some(pass.link.grant.clone()),
            edge: self.route(headers, None).to_string(),
            ..Entry::new(
                Kind::Owner,
                &who,
                &format!("file.{}", pass.link.direction),
                subject,
            )
        }
    }
}

/// It may take long, and only the owner gets here, so it takes none of the gate's turns.
async fn slowly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

async fn page(Path(id): Path<String>, Extension(pass): Extension<Arc<Pass>>) -> Response {
    slowly(move || {
        let mut page = TransferPage {
            id: &id,
            client: &pass.permit.principal().name,
            path: pass.path(),
            download: None,
            left_out: 0,
        };
        if pass.link.direction == Direction::Download {
            let download = match pass.open() {
                Ok(download) => download,
                Err(error) => return no_longer(&error.to_string()),
            };
            let amount = match &download {
                Download::File(_, metadata) => size(metadata.len()),
                Download::Folder(contents) => {
                    page.left_out = contents.left_out;
                    let plural = if contents.files == 1 { "" } else { "s" };
                    format!(
                        "{} in {} file{plural}",
                        size(contents.bytes),
                        contents.files
                    )
                }
            };
            page.download = Some((pass.name(&download), amount));
        }
        pages::form(&page, None)
    })
    .await
}

async fn download(
    State(gate): Shared,
    Extension(pass): Extension<Arc<Pass>>,
    Extension(connection): Extension<Arc<Connection>>,
    headers: HeaderMap,
) -> Response {
    if pass.link.direction != Direction::Download {
        return pages::not_found().await;
    }
    slowly(move || match pass.open() {
        Ok(download) => {
            gate.audit
                .record(gate.audit_entry(&headers, &pass, &pass.path()));
            sending::respond(pass, download, &headers, connection)
        }
        Err(error) => no_longer(&error.to_string()),
    })
    .await
}

async fn upload(
    State(gate): Shared,
    Extension(pass): Extension<Arc<Pass>>,
    Query(part): Query<Part>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    if pass.link.direction != Direction::Upload {
        return pages::not_found().await;
    }
    let (bytes, _room) = match gate.bodies.of_mcp(body).await {
        Ok(read) => read,
        Err(refusal) => return refusal.into_response(),
    };
    let mut latest = Arc::clone(&pass.link.upload).lock_owned().await;
    let subject = format!("{} into {}", part.name, pass.path());
    let (mut entry, audit) = (
        gate.audit_entry(&headers, &pass, &subject),
        gate.audit.clone(),
    );
    slowly(move || {
        let (outcome, has_ended) = pass.receive(&mut latest, &part, &bytes);
        if let Err(why) = &outcome {
            entry.outcome = Outcome::Failed;
            entry.set_reason(why);
        }
        if has_ended {
            audit.record(entry);
        }
        match outcome {
            Ok(progress) => Json(progress).into_response(),
            Err(why) => ApiError::new(why).respond(StatusCode::CONFLICT),
        }
    })
    .await
}
