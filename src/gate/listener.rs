//! Serves HTTP/1.1 and cleartext HTTP/2, with limits that keep idle strangers from crowding out clients.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use axum::Router;
use http::{HeaderMap, Version, header};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::ServiceExt;

use super::unread::SharedBody;

const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_STREAMS: u32 = 128;
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(15);
/// Longer than the 90 s for which tunnels keep an idle connection, so that they close first.
const IDLE_TIME: Duration = Duration::from_secs(100);

type RouterFor = Arc<dyn Fn(Option<&str>) -> Router + Send + Sync>;

/// One open connection. Every request carries it as an extension.
#[derive(Default)]
pub struct Connection {
    trusted: AtomicBool,
    started: AtomicU64,
    ended: AtomicU64,
    evicted: CancellationToken,
}

impl Connection {
    /// It has carried a valid token, so it is the last to be closed for room.
    pub fn trust(&self) {
        self.trusted.store(true, Ordering::Relaxed);
    }

    /// A response that is still being sent keeps it open, as a new request would.
    pub fn note_progress(&self) {
        self.started.fetch_add(1, Ordering::Relaxed);
        self.ended.fetch_add(1, Ordering::Relaxed);
    }

    /// Ends once no request has arrived or been running for a whole period.
    async fn gone_quiet(&self) {
        let (mut period, mut seen) = (FIRST_REQUEST_TIME, 0);
        loop {
            tokio::time::sleep(period).await;
            if self.started.load(Ordering::Relaxed) == seen {
                return;
            }
            (period, seen) = (IDLE_TIME, self.ended.load(Ordering::Relaxed));
        }
    }
}

struct Running(Arc<Connection>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Ordering::Relaxed);
    }
}

/// Accepts until `stop`, then returns once the requests under way have been answered.
/// `router_for` is given each request's host.
pub async fn serve(
    listener: TcpListener,
    router_for: impl Fn(Option<&str>) -> Router + Send + Sync + 'static,
    stop: CancellationToken,
) {
    let router_for: RouterFor = Arc::new(router_for);
    let open: Arc<Mutex<BTreeMap<u64, Arc<Connection>>>> = Arc::default();
    let tasks = TaskTracker::new();
    for number in 0.. {
        let stream = match stop.run_until_cancelled(listener.accept()).await {
            None => break,
            Some(Ok((stream, _))) => stream,
            Some(Err(_out_of_descriptors)) => {
                evict_one(&mut open.lock());
                tokio::time::sleep(Duration::from_millis(5)).await;
                continue;
            }
        };
        let connection = Arc::new(Connection::default());
        {
            let mut open = open.lock();
            if open.len() >= MAX_CONNECTIONS {
                evict_one(&mut open);
            }
            open.insert(number, Arc::clone(&connection));
        }
        let (open, served) = (
            Arc::clone(&open),
            serve_connection(stream, Arc::clone(&router_for), connection, stop.clone()),
        );
        tasks.spawn(async move {
            served.await;
            open.lock().remove(&number);
        });
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

/// Closes the oldest connection that never carried a token, or failing that the oldest.
fn evict_one(open: &mut BTreeMap<u64, Arc<Connection>>) {
    let stranger = open
        .iter()
        .find(|(_, connection)| !connection.trusted.load(Ordering::Relaxed));
    let number = stranger
        .or(open.first_key_value())
        .map(|(number, _)| *number);
    if let Some(connection) = number.and_then(|number| open.remove(&number)) {
        connection.evicted.cancel();
    }
}

async fn serve_connection(
    stream: TcpStream,
    router_for: RouterFor,
    connection: Arc<Connection>,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let service =
        hyper::service::service_fn(|mut request: http::Request<hyper::body::Incoming>| {
            connection.started.fetch_add(1, Ordering::Relaxed);
            request.extensions_mut().insert(Arc::clone(&connection));
            let running = Running(Arc::clone(&connection));
            let request = request.map(SharedBody::new);
            // An HTTP/2 stream ends by itself.
            let body = (request.version() < Version::HTTP_2).then(|| request.body().clone());
            let response = router_for(host_of(&request)).oneshot(request);
            async move {
                let _running = running;
                response.await.map(|mut response| {
                    if let Some(body) = body {
                        body.skip_the_rest(response.headers_mut());
                    }
                    response
                })
            }
        });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(MAX_HEAD_BYTES);
    // Streams that wait for their turn must not use up the window of the one being read.
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(MAX_STREAMS * STREAM_WINDOW_BYTES)
        .max_header_list_size(MAX_HEAD_BYTES as u32);
    let mut served = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        _ = served.as_mut() => return,
        () = connection.evicted.cancelled() => return,
        () = connection.gone_quiet() => return,
        () = stop.cancelled() => {}
    }
    if connection.started.load(Ordering::Relaxed) > 0 {
        served.as_mut().graceful_shutdown();
        let _ = served.await;
    }
}

/// With its port. HTTP/2 has it in the URI.
pub fn host_of<B>(request: &http::Request<B>) -> Option<&str> {
    let in_uri = request.uri().authority().map(|host| host.as_str());
    in_uri.or_else(|| header_text(request.headers(), header::HOST))
}

pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The credentials of an `Authorization` header with this scheme.
pub fn authorization<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    given
        .eq_ignore_ascii_case(scheme)
        .then(|| credentials.trim())
}
