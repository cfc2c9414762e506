//! Checks where a request comes from, before any handler.

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use edgeward_common::text::printable;
use edgeward_ingress::Origin;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version, header};
use url::Url;

use super::{Gate, Shared, header_text, listener::host_of, pages};
use crate::{
    access::oauth::{
        self,
        callbacks::{extension_origin, is_client_origin},
    },
    health::attempts::Step,
};

const PROXY_HEADERS: [&str; 8] = [
    "forwarded",
    "via",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "cf-connecting-ip",
    "tailscale-funnel-request",
];

/// The owner's own proxy goes on forwarding after public access is turned off.
pub async fn private(State(gate): Shared, request: Request, next: Next) -> Response {
    if gate.supervisor.is_private() && is_forwarded(&request) {
        // A page that reaches the gate by DNS rebinding has a public name too, and is no proxy.
        let is_rebound = !PROXY_HEADERS
            .iter()
            .any(|name| request.headers().contains_key(*name))
            && (request.headers().get(header::ORIGIN))
                .is_some_and(|origin| !is_known_origin(&gate, origin));
        return if is_rebound {
            foreign_origin()
        } else {
            refuse_forwarded(&gate)
        };
    }
    next.run(request).await
}

/// Not 401, so that the client keeps its grant.
pub fn refuse_forwarded(gate: &Gate) -> Response {
    gate.supervisor.saw_proxy();
    oauth::Error::new(
        oauth::Error::UNAVAILABLE,
        "The owner has turned off public access.",
    )
    .into_response()
}

/// A proxy connects from loopback too, so only its marks tell. A bare `proxy_pass` of nginx leaves
/// just one: it speaks HTTP/1.0, which no MCP client does.
fn is_forwarded(request: &Request) -> bool {
    let headers = request.headers();
    request.version() == Version::HTTP_10
        || PROXY_HEADERS.iter().any(|name| headers.contains_key(*name))
        || host_of(request).is_some_and(is_public_name)
}

/// Containers on this machine reach it by an address, a bare name or one like `host.docker.internal`.
fn is_public_name(host: &str) -> bool {
    let name = host.split(':').next().unwrap_or_default();
    name.trim_end_matches('.')
        .rsplit_once('.')
        .is_some_and(|(_, last)| {
            last.parse::<u8>().is_err() && !["localhost", "internal"].contains(&last)
        })
}

/// Lets through requests with no `Origin`, and those from our own pages or a client's, with CORS.
/// Refusing the rest is what stops a web page from reaching the gate by DNS rebinding.
pub async fn client_origins(State(gate): Shared, request: Request, next: Next) -> Response {
    let Some(origin) = request.headers().get(header::ORIGIN).cloned() else {
        return next.run(request).await;
    };
    // `/mcp` serves an extension only with the token that is bound to it.
    let may_be_bound = extension_of(request.headers()).is_some()
        && matches!(request.uri().path(), "/" | "/mcp" | "/mcp/");
    if !may_be_bound && !is_known_origin(&gate, &origin) {
        let reason = format!(
            "It calls from a web page at {}. Only the origins of allowed callbacks may: see `edgeward callbacks add`.",
            printable(&String::from_utf8_lossy(origin.as_bytes()), 100)
        );
        gate.turned_away(request.headers(), Step::Discovery, &reason);
        return foreign_origin();
    }
    let mut response = if request.method() == Method::OPTIONS {
        let asked = request
            .headers()
            .get(header::ACCESS_CONTROL_REQUEST_HEADERS)
            .cloned();
        let headers = [
            (
                header::ACCESS_CONTROL_ALLOW_METHODS,
                HeaderValue::from_static("GET, POST, DELETE"),
            ),
            (
                header::ACCESS_CONTROL_ALLOW_HEADERS,
                asked.unwrap_or(HeaderValue::from_static("authorization")),
            ),
            (
                header::ACCESS_CONTROL_MAX_AGE,
                HeaderValue::from_static("600"),
            ),
        ];
        (StatusCode::NO_CONTENT, headers).into_response()
    } else {
        next.run(request).await
    };
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("www-authenticate, retry-after"),
    );
    headers.append(header::VARY, HeaderValue::from_static("origin"));
    response
}

fn is_known_origin(gate: &Gate, origin: &HeaderValue) -> bool {
    let url = origin.to_str().ok().and_then(|text| Url::parse(text).ok());
    url.is_some_and(|url| {
        is_own(url.as_str(), &gate.origin())
            || is_client_origin(&url, &gate.policy.current().config.gate.callbacks)
    })
}

pub fn extension_of(headers: &HeaderMap) -> Option<String> {
    extension_origin(header_text(headers, header::ORIGIN)?)
}

pub fn wrong_extension() -> Response {
    let why = "A token that is bound to a browser extension works only from there, and an extension needs such a token: `edgeward token create NAME --origin ORIGIN`.\n";
    (StatusCode::FORBIDDEN, why).into_response()
}

fn foreign_origin() -> Response {
    (
        StatusCode::FORBIDDEN,
        "Pages from this Origin may not call the gate.\n",
    )
        .into_response()
}

/// A form may be posted only from the gate's own page, at its public or its local address.
pub async fn own_origin(State(gate): Shared, request: Request, next: Next) -> Response {
    let foreign = request.method() == Method::POST
        && request.headers().contains_key(header::ORIGIN)
        && !header_text(request.headers(), header::ORIGIN).is_some_and(|origin| {
            let local = gate.supervisor.local_origin();
            is_own(origin, &gate.origin())
                || Origin::parse(origin)
                    .is_ok_and(|origin| origin.is_loopback() && origin.port() == local.port())
        });
    if foreign {
        let advice = format!(
            "Open it again from your chat. The page's address should start with {}.",
            gate.origin()
        );
        return pages::notice(
            StatusCode::FORBIDDEN,
            "This form came from another site",
            &advice,
        );
    }
    next.run(request).await
}

fn is_own(origin: &str, own: &Origin) -> bool {
    Origin::parse(origin).is_ok_and(|origin| origin == *own)
}
