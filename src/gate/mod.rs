//! The public side: OAuth, the owner's pages, and `/mcp`. It is the same behind every edge.

mod api_error;
mod approve;
mod authorize;
mod bearer;
mod bodies;
pub mod door;
mod echo;
mod guards;
pub mod gzip;
pub mod listener;
mod metadata;
mod pages;
mod proof;
mod provider_callback;
mod register;
pub mod sockets;
mod token;
mod transfer;
mod tunnel;
mod unread;

use std::sync::Arc;

pub use api_error::ApiError;
use axum::{
    Router,
    middleware::from_fn_with_state,
    routing::{any, get, post},
};
use edgeward_ingress::{EdgeKind, Origin};
use http::{HeaderMap, header};
pub use pages::ICON;
use tokio::sync::Semaphore;

use crate::{
    access::{
        approvals::Approvals,
        oauth::{self, Authority, Grant},
        pause::Pause,
        policy::LivePolicy,
    },
    audit::{Audit, Entry, Kind, Outcome},
    events::Bus,
    gate::listener::{authorization, header_text},
    health::{
        attempts::{AttemptLog, Step, Visitor},
        edges::Edges,
        supervisor::{Socket, Supervisor},
    },
    mcp::{Endpoint, Route},
    providers::{CALLBACK_PATH, Providers},
    tools::ToolState,
};

/// As one edge sees it.
#[derive(Clone)]
pub struct Gate {
    pub authority: Authority,
    pub approvals: Approvals,
    pub audit: Audit,
    pub policy: LivePolicy,
    pub pause: Pause,
    pub tools: Arc<ToolState>,
    pub providers: Providers,
    pub edges: Edges,
    /// Of the edge whose requests it serves, and where they arrive.
    pub supervisor: Supervisor,
    pub socket: Socket,
    pub attempt_log: AttemptLog,
    pub mcp: Arc<Endpoint>,
    pub bodies: Arc<bodies::Bodies>,
    pub events: Bus,
    pub owner_app: Arc<dyn door::OwnerApp>,
}

type Shared = axum::extract::State<Arc<Gate>>;

impl Gate {
    fn router_of(&self, edge: &Supervisor, socket: Socket) -> Router {
        let gate = Arc::new(Self {
            supervisor: edge.clone(),
            socket,
            ..self.clone()
        });
        if (edge.kind(), socket) == (EdgeKind::OpenAi, Socket::Own) {
            return tunnel::router(gate);
        }
        let small_body = from_fn_with_state(Arc::clone(&gate), bodies::small);
        let mut api = Router::new();
        // Clients ask for each with and without the resource's path.
        for (name, document) in [
            ("oauth-protected-resource", get(metadata::resource)),
            ("oauth-authorization-server", get(metadata::server)),
        ] {
            api = api
                .route(&format!("/.well-known/{name}"), document.clone())
                .route(&format!("/.well-known/{name}/mcp"), document);
        }
        let api = api
            .route(
                "/.well-known/oauth-protected-resource/",
                get(metadata::root_resource),
            )
            .route(
                "/.well-known/oauth-protected-resource/mcp/",
                get(metadata::slashed_resource),
            )
            .route("/.well-known/openid-configuration", get(metadata::openid))
            .route("/.well-known/jwks.json", get(metadata::no_keys))
            .route("/register", post(register::register))
            .route("/token", post(token::token))
            .route("/revoke", post(token::revoke))
            .layer(small_body.clone())
            .route("/", any(bearer::root))
            .route("/mcp", any(bearer::mcp))
            .route("/mcp/", any(bearer::mcp))
            .layer(from_fn_with_state(
                Arc::clone(&gate),
                guards::client_origins,
            ));
        let pages = Router::new()
            .route("/authorize", get(authorize::show).post(authorize::decide))
            .route(CALLBACK_PATH, get(provider_callback::finish))
            .route("/approve/{id}", get(approve::show).post(approve::decide))
            .layer(small_body)
            .layer(from_fn_with_state(Arc::clone(&gate), guards::own_origin))
            .route("/favicon.ico", get(pages::favicon));
        api.merge(pages)
            .merge(door::router(&gate))
            .merge(transfer::router(&gate))
            .fallback(pages::not_found)
            .layer(from_fn_with_state(Arc::clone(&gate), guards::private))
            .layer(from_fn_with_state(Arc::clone(&gate), echo::answer))
            .with_state(gate)
    }

    /// The edge's origin, which all metadata names.
    fn origin(&self) -> Origin {
        self.supervisor.origin()
    }

    fn route(&self, headers: &HeaderMap, grant: Option<&Grant>) -> Route {
        self.supervisor.route(self.socket, headers, grant)
    }

    fn discovered(&self, headers: &HeaderMap) {
        self.attempt_log.reached(visitor(headers), Step::Discovery);
    }

    fn turned_away(&self, headers: &HeaderMap, step: Step, reason: &str) {
        (self.attempt_log).refused(visitor(headers), step, reason, None);
    }

    fn audit_sign_in(
        &self,
        headers: &HeaderMap,
        who: &str,
        action: &str,
        subject: &str,
        outcome: Outcome,
    ) {
        self.audit.record(Entry {
            edge: self.route(headers, None).to_string(),
            outcome,
            ..Entry::new(Kind::SignIn, who, action, subject)
        });
    }

    fn audit_grant(&self, headers: &HeaderMap, grant: &Grant, action: &str) {
        self.audit.record(Entry {
            grant: Some(grant.id.clone()),
            edge: self.route(headers, Some(grant)).to_string(),
            ..Entry::new(
                Kind::SignIn,
                &grant.name,
                action,
                &grant.profile.to_string(),
            )
        });
    }
}

fn visitor(headers: &HeaderMap) -> Visitor<'_> {
    Visitor {
        agent: header_text(headers, header::USER_AGENT).unwrap_or_default(),
        is_probe: headers.contains_key(edgeward_probes::PROBE_HEADER),
        ..Visitor::default()
    }
}

/// How the audit names someone who has proved nothing, so that they can't pose as the owner there.
fn unverified(claimed_name: &str) -> String {
    format!("unverified: {claimed_name}")
}

/// The origin that a `resource` parameter names. Clients send it with and without `/mcp` or a slash.
fn resource_origin(resource: Option<&str>) -> Result<Option<Origin>, oauth::Error> {
    let resource = resource.filter(|resource| !resource.is_empty());
    resource
        .map(|resource| Origin::parse(resource).map_err(|_| oauth::Error::wrong_resource()))
        .transpose()
}

/// Runs store work off the async threads. It takes turns, so that a flood can't start hundreds of them.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static TURNS: Semaphore = Semaphore::const_new(8);
    in_turn(&TURNS, work).await
}

async fn in_turn<T: Send + 'static>(
    turns: &'static Semaphore,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let turn = turns.acquire().await;
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    })
    .await
    .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
