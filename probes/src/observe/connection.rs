//! Requests to one address, with no proxy and no redirect, bounded in size and time.

use std::{
    error::Error,
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT},
};
use reqwest::{Client, RequestBuilder, Response};
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use super::{
    Depth, Probe,
    tls::{Handshake, Watch},
};
use crate::{
    echo::{Echo, MARK_HEADER, TICKET_HEADER, Ticket},
    observation::{
        Agent, Certificate, EchoExchange, Exchange, Failure, Heard, NO_ANSWER, Outcome, Reply,
        TcpFailure, Times, is_lost,
    },
    target::port_of,
};

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"edgeward-probe","version":"1"}}}"#;
const OWN_AGENT: &str = concat!("edgeward-probe/", env!("CARGO_PKG_VERSION"));
const SESSION_HEADER: &str = "mcp-session-id";

const MAX_BODY_BYTES: usize = 64 << 10;
/// For one request, from dialling to the end of the body.
const PATIENCE: Duration = Duration::from_secs(6);
/// Many machines have an IPv6 route that leads nowhere, and hosted clients don't need one.
const IPV6_PATIENCE: Duration = Duration::from_millis(750);
/// A request that fails at once is tried again, to tell a flaky edge from a dead one.
const TRIES: usize = 3;
const QUICK_FAILURE: Duration = Duration::from_millis(1_500);

#[derive(Clone, Copy)]
pub enum Request {
    Initialize(Option<Agent>),
    Document,
}

pub struct Connection<'a> {
    probe: &'a Probe<'a>,
    address: IpAddr,
    client: Client,
    watch: Arc<Watch>,
}

impl<'a> Connection<'a> {
    /// Requests for `url`'s origin will go to `address`.
    pub fn new(probe: &'a Probe<'a>, url: &Url, address: IpAddr) -> Self {
        let (tls, watch) = probe.trust.watched_config();
        let client = Client::builder()
            .tls_backend_preconfigured(tls)
            .resolve(
                url.host_str().unwrap_or_default(),
                SocketAddr::new(address, port_of(url)),
            )
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .user_agent(OWN_AGENT)
            .build()
            .expect("reqwest and this crate use one rustls");
        Self {
            probe,
            address,
            client,
            watch,
        }
    }

    pub fn certificate(&self) -> Option<Certificate> {
        self.watch.handshake.lock().certificate.clone()
    }

    /// The first request on this connection, with the times of its first try.
    pub async fn open(&self, url: &Url, ask: Request) -> (Exchange, Times) {
        let times = OnceLock::new();
        let attempt = async || {
            *self.watch.handshake.lock() = Handshake::default();
            let started = Instant::now();
            let outcome = tokio::select! {
                outcome = self.fetch(url, ask) => outcome,
                () = self.ipv6_leads_nowhere() => Err(Failure::Tcp(TcpFailure::TimedOut)),
            };
            let Handshake {
                began, verified, ..
            } = *self.watch.handshake.lock();
            times.get_or_init(|| Times {
                tcp: began.map(|began| began - started),
                tls: began
                    .zip(verified)
                    .map(|(began, verified)| verified - began),
                http: verified
                    .filter(|_| outcome.is_ok())
                    .map(|verified| verified.elapsed()),
            });
            (outcome, ())
        };
        let (exchange, ()) = self.persist(url, attempt).await;
        (exchange, times.into_inner().unwrap_or_default())
    }

    pub async fn exchange(&self, url: &Url, ask: Request) -> Exchange {
        let attempt = || async { (self.fetch(url, ask).await, ()) };
        self.persist(url, attempt).await.0
    }

    pub async fn echo(&self, url: &Url, echo: &Echo) -> EchoExchange {
        let attempt = || self.echo_once(url, echo.ticket());
        let (exchange, heard) = self.persist(url, attempt).await;
        EchoExchange { exchange, heard }
    }

    /// Runs `attempt` until it no longer fails quickly. If every run fails, the first one counts.
    async fn persist<T, F: Future<Output = (Outcome, T)>>(
        &self,
        url: &Url,
        attempt: impl Fn() -> F,
    ) -> (Exchange, T) {
        let started = Instant::now();
        let (outcome, mut seen) = attempt().await;
        let mut exchange = Exchange::new(url, outcome);
        if matches!(self.probe.depth, Depth::Sample) || self.address.is_ipv6() {
            return (exchange, seen);
        }
        for _ in 1..TRIES {
            if !exchange.is_lost() || started.elapsed() > QUICK_FAILURE {
                break;
            }
            let (again, seen_again) = attempt().await;
            if !is_lost(&again) {
                exchange.hiccup = Some(std::mem::replace(&mut exchange.outcome, again));
                seen = seen_again;
            }
        }
        (exchange, seen)
    }

    async fn ipv6_leads_nowhere(&self) {
        sleep(IPV6_PATIENCE).await;
        if self.address.is_ipv4() || self.watch.handshake.lock().began.is_some() {
            std::future::pending().await
        }
    }

    async fn fetch(&self, url: &Url, ask: Request) -> Outcome {
        let request = match ask {
            Request::Initialize(None) => self.initialize(url),
            Request::Initialize(Some(agent)) => {
                self.initialize(url).header(USER_AGENT, agent.user_agent)
            }
            Request::Document => self
                .request(Method::GET, url)
                .header(ACCEPT, "application/json"),
        };
        let mut reading = self.send(request).await?;
        // A stream may stay open for good; its first event is enough.
        while reading.more().await && !reading.reply.is_stream() {}
        if let Some(session) = reading.reply.headers.get(SESSION_HEADER) {
            // An open server began a session for us. Leave nothing behind.
            let _ = self
                .send(
                    self.request(Method::DELETE, url)
                        .header(SESSION_HEADER, session),
                )
                .await;
        }
        Ok(reading.reply)
    }

    async fn echo_once(&self, url: &Url, ticket: Ticket) -> (Outcome, Option<Heard>) {
        let request = self
            .initialize(url)
            .header(TICKET_HEADER, &ticket.id)
            .header(AUTHORIZATION, ticket.bearer());
        let mut reading = match self.send(request).await {
            Ok(reading) => reading,
            Err(failure) => return (Err(failure), None),
        };
        let mut heard = None;
        while reading.more().await {
            heard = heard.or_else(|| ticket.redeem(&reading.reply.body));
        }
        (Ok(reading.reply), heard)
    }

    fn initialize(&self, url: &Url) -> RequestBuilder {
        self.request(Method::POST, url)
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "application/json, text/event-stream")
            .body(INITIALIZE)
    }

    fn request(&self, method: Method, url: &Url) -> RequestBuilder {
        let request = self.client.request(method, url.clone());
        match self.probe.mark {
            Some(mark) => request.header(MARK_HEADER, mark),
            None => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Reading, Failure> {
        let deadline = self.probe.deadline.min(Instant::now() + PATIENCE);
        match timeout_at(deadline, request.send()).await {
            Ok(Ok(response)) => {
                let reply = Reply {
                    status: response.status(),
                    headers: response.headers().clone(),
                    body: String::new(),
                };
                Ok(Reading {
                    reply,
                    response,
                    deadline,
                })
            }
            Ok(Err(error)) => Err(self.failure(Some(&error))),
            Err(_) => Err(self.failure(None)),
        }
    }

    /// Names the stage at which a request failed. No error means that time ran out.
    fn failure(&self, error: Option<&reqwest::Error>) -> Failure {
        let causes = || {
            std::iter::successors(error.map(|error| error as &dyn Error), |&error| {
                error.source()
            })
        };
        let why = causes()
            .last()
            .map_or_else(|| NO_ANSWER.to_owned(), |cause| cause.to_string());
        let kind = causes()
            .find_map(|cause| cause.downcast_ref::<std::io::Error>())
            .map(std::io::Error::kind);
        let handshake = self.watch.handshake.lock();
        if let Some(fault) = handshake.fault {
            Failure::Certificate(fault)
        } else if kind == Some(ErrorKind::ConnectionRefused) {
            Failure::Tcp(TcpFailure::Refused)
        } else if handshake.began.is_none() && kind != Some(ErrorKind::ConnectionReset) {
            let timed_out = error.is_none() || kind == Some(ErrorKind::TimedOut);
            Failure::Tcp(if timed_out {
                TcpFailure::TimedOut
            } else {
                TcpFailure::NoRoute
            })
        } else if handshake.verified.is_none() || error.is_some_and(reqwest::Error::is_connect) {
            Failure::TlsDropped(why)
        } else {
            Failure::Http(why)
        }
    }
}

struct Reading {
    reply: Reply,
    response: Response,
    deadline: Instant,
}

impl Reading {
    /// Adds the next piece of the body, unless it has ended or is over a limit.
    async fn more(&mut self) -> bool {
        let room = MAX_BODY_BYTES.saturating_sub(self.reply.body.len());
        if room == 0 || Instant::now() >= self.deadline {
            return false;
        }
        let Ok(Ok(Some(piece))) = timeout_at(self.deadline, self.response.chunk()).await else {
            return false;
        };
        self.reply
            .body
            .push_str(&String::from_utf8_lossy(&piece[..piece.len().min(room)]));
        true
    }
}
