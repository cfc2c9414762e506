//! The HTTP proxy: `CONNECT`, and plain requests. It never looks inside TLS.

use std::{convert::Infallible, sync::Arc};

use axum::body::Body;
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, header};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::OwnedSemaphorePermit};

use super::{Gateway, RECHECK_EVERY, consent::Refusal, dial::Route};
use crate::{
    audit::Outcome,
    config::network::Destination,
    platform::{relay::relay, sandbox::Loopback},
};

const ACTION: &str = "network.connect";

pub async fn serve(gateway: Arc<Gateway>, stream: TcpStream, slot: OwnedSemaphorePermit) {
    let slot = Arc::new(slot);
    let service = service_fn(move |request| {
        let answering = answer(Arc::clone(&gateway), request, Arc::clone(&slot));
        async { Ok::<_, Infallible>(answering.await) }
    });
    let connection =
        hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
    let _ = connection.with_upgrades().await;
}

async fn answer(
    gateway: Arc<Gateway>,
    request: Request<Incoming>,
    slot: Arc<OwnedSemaphorePermit>,
) -> Response<Body> {
    if !Loopback::IS_PRIVATE && !has_password(&gateway, request.headers()) {
        let mut response = plain(
            StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            "Use $HTTPS_PROXY.",
        );
        let challenge = HeaderValue::from_static("Basic realm=\"edgeward\"");
        (response.headers_mut()).insert(header::PROXY_AUTHENTICATE, challenge);
        return response;
    }
    let Some(to) = destination(&request) else {
        let why = "This is a proxy. It takes CONNECT HOST:PORT, or a whole http:// URL.";
        return plain(StatusCode::BAD_REQUEST, why);
    };
    let subject = format!("{}:{}", to.host, to.port);
    let (status, outcome, why) = match pass_on(&gateway, &to, request, slot).await {
        Ok(response) => return response,
        Err(error) if error.is::<Refusal>() => {
            gateway.task.alert(&error.to_string());
            (StatusCode::FORBIDDEN, Outcome::Refused, error.to_string())
        }
        Err(error) => {
            let why = format!("{subject} is allowed, but can't be reached: {error:#}.");
            gateway.task.note(&why);
            (StatusCode::BAD_GATEWAY, Outcome::Failed, why)
        }
    };
    gateway.record(ACTION, &subject, outcome, &why);
    plain(status, &why)
}

fn has_password(gateway: &Gateway, headers: &HeaderMap) -> bool {
    let given = || {
        let value = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?;
        String::from_utf8(BASE64_STANDARD.decode(value.split_once(' ')?.1).ok()?).ok()
    };
    let password = |pair: &str| Some(gateway.password.matches(pair.split_once(':')?.1));
    given().and_then(|pair| password(&pair)) == Some(true)
}

fn destination<B>(request: &Request<B>) -> Option<Destination> {
    let uri = request.uri();
    let port = match uri.scheme_str() {
        _ if request.method() == Method::CONNECT => uri.port_u16()?,
        Some("http") => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Destination::new(uri.host()?, port).filter(|_| port != 0)
}

fn plain(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("edgeward: {text}\n")));
    *response.status_mut() = status;
    response
}

async fn pass_on(
    gateway: &Arc<Gateway>,
    to: &Destination,
    mut request: Request<Incoming>,
    slot: Arc<OwnedSemaphorePermit>,
) -> anyhow::Result<Response<Body>> {
    // First, since even the lookup of a name carries data out.
    let asked = to.clone();
    gateway
        .blocking(move |gateway| gateway.admit(&asked))
        .await??;
    let is_tunnel = request.method() == Method::CONNECT;
    let route = gateway.network().route(to, is_tunnel).await?;
    let mut stream = route.connect(is_tunnel).await?;
    gateway.record(ACTION, &format!("{}:{}", to.host, to.port), Outcome::Ok, "");
    let peer = match route {
        Route::Direct(_) => Some(stream.peer_addr()?),
        Route::Proxy(..) => None,
    };
    let withdrawn = withdrawn(Arc::clone(gateway), to.clone(), peer);
    if is_tunnel {
        spawn_until(gateway, withdrawn, async move {
            let _slot = slot;
            if let Ok(upgraded) = hyper::upgrade::on(request).await
                && let Ok(client) = upgraded.downcast::<TokioIo<TcpStream>>()
                && stream.write_all(&client.read_buf).await.is_ok()
            {
                relay(client.io.into_inner(), stream).await;
            }
        });
        return Ok(Response::default());
    }

    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    spawn_until(gateway, withdrawn, async { drop(connection.await) });
    // The host that was judged, whatever the request names besides.
    let authority = match to.port {
        80 => to.host.to_string(),
        port => format!("{}:{port}", to.host),
    };
    let path = (request.uri().path_and_query()).map_or("/", |path| path.as_str());
    *request.uri_mut() = match route {
        Route::Direct(_) => path.parse()?,
        Route::Proxy(..) => format!("http://{authority}{path}").parse()?,
    };
    let headers = request.headers_mut();
    drop_hop_headers(headers);
    headers.insert(header::HOST, authority.parse()?);
    if let Route::Proxy(proxy, _) = &route
        && let Some(credentials) = proxy.basic_auth()
    {
        headers.insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
    let mut response = sender.send_request(request).await?;
    drop_hop_headers(response.headers_mut());
    Ok(response.map(Body::new))
}

impl Gateway {
    /// Blocks.
    fn admit(&self, to: &Destination) -> Result<(), Refusal> {
        if let Some(address) = to.address() {
            self.network().check_address(to, address)?;
        }
        if self.may_connect(to)? {
            return Ok(());
        }
        let why = format!(
            "It was stopped at {}, which the owner has not allowed.",
            to.rule()
        );
        Err(self.ask(self.reach_host(to), &why, "repeat this exact call"))
    }
}

/// Ends once the owner no longer allows the connection.
async fn withdrawn(gateway: Arc<Gateway>, to: Destination, peer: Option<std::net::SocketAddr>) {
    loop {
        tokio::time::sleep(RECHECK_EVERY).await;
        let to = to.clone();
        let is_withdrawn = gateway.blocking(move |gateway| {
            peer.is_some_and(|peer| gateway.network().check_address(&to, peer).is_err())
                || matches!(gateway.may_connect(&to), Ok(false))
        });
        if is_withdrawn.await.unwrap_or(true) {
            return;
        }
    }
}

fn spawn_until(
    gateway: &Gateway,
    withdrawn: impl Future<Output = ()> + Send + 'static,
    work: impl Future<Output = ()> + Send + 'static,
) {
    let closed = gateway.closed.clone();
    tokio::spawn(async move {
        tokio::select! {
            () = work => {}
            () = withdrawn => {}
            () = closed.cancelled() => {}
        }
    });
}

fn drop_hop_headers(headers: &mut HeaderMap) {
    for name in "connection keep-alive proxy-authorization proxy-connection te upgrade".split(' ') {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::network::HostRule;

    #[test]
    fn fuzz_proxy_request() {
        let seeds = [
            "CONNECT Example.com.:443",
            "CONNECT [::ffff:10.0.0.1]:22",
            "GET http://me:x@0x7f.1:8080/a?b#c",
        ];
        edgeward_fuzz::text(seeds, |line| {
            let (method, target) = line.split_once(' ').unwrap_or_default();
            let request = Request::builder().method(method).uri(target).body(());
            let Some(to) = request.ok().as_ref().and_then(destination) else {
                return;
            };
            // What is judged, what the owner is offered and what is dialled are one host.
            let dialled = format!("{}:{}", to.host, to.port);
            assert_eq!(dialled.parse().ok(), to.address());
            assert_eq!(
                Destination::new(&to.host.to_string(), to.port).as_ref(),
                Some(&to)
            );
            let saved: HostRule = to.rule().to_string().parse().unwrap();
            assert!(saved.covers(&to));
        });
    }
}
