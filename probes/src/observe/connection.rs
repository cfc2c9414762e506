//! Requests to one address, with no proxy and no redirect, bounded in size and time.

use std::{
    error::Error,
    io::ErrorKind,
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::Method;
use reqwest::{Client, Response};
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use super::{
    Depth, Probe,
    tls::{Handshake, Watch},
};
use crate::{
    echo::{Echo, Manner, TICKET_HEADER, Ticket},
    observation::{
        Certificate, EchoExchange, Exchange, Failure, Heard, NO_ANSWER, Outcome, Reply, TcpFailure,
        Times, is_lost,
    },
    request::{PROBE_HEADER, Request},
    target::port_of,
};

const SESSION_HEADER: &str = "mcp-session-id";

const MAX_BODY_BYTES: usize = 64 << 10;
/// Many machines have an IPv6 route that leads nowhere, and hosted clients don't need one.
const IPV6_PATIENCE: Duration = Duration::from_millis(750);
/// A request that fails at once is tried again, to tell a flaky edge from a dead one.
pub const TRIES: usize = 3;
const QUICK_FAILURE: Duration = Duration::from_millis(1_500);
/// Enough for two probes at once behind a limit of 10 requests a second.
const RATE_LIMIT_PAUSES: usize = 4;
const RATE_LIMIT_PAUSE: Duration = Duration::from_secs(1);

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
    pub async fn open(&self, request: &Request) -> (Exchange, Times) {
        let times = OnceLock::new();
        let attempt = async || {
            let earlier = std::mem::take(&mut *self.watch.handshake.lock());
            let started = Instant::now();
            let outcome = tokio::select! {
                outcome = self.fetch(request) => outcome,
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
            if began.is_none() && outcome.is_ok() {
                // It went over the connection of the try before.
                *self.watch.handshake.lock() = earlier;
            }
            (outcome, ())
        };
        let (exchange, ()) = self.persist(&request.url, attempt).await;
        (exchange, times.into_inner().unwrap_or_default())
    }

    pub async fn exchange(&self, request: &Request) -> Exchange {
        let attempt = || async { (self.fetch(request).await, ()) };
        self.persist(&request.url, attempt).await.0
    }

    pub async fn echo(&self, url: &Url, echo: &Echo) -> EchoExchange {
        let attempt = || async {
            let ticket = echo.ticket(Manner::Stream);
            let request = Request::initialize(url).with("Authorization", ticket.bearer());
            self.present(request, &ticket).await
        };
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
        let attempt = || self.outwait_rate_limit(&attempt);
        let (outcome, mut seen) = attempt().await;
        let mut exchange = Exchange::new(url, outcome);
        // An alert is no accident, and each handshake may have a certificate ordered.
        let is_alert = matches!(exchange.outcome, Err(Failure::TlsAlert(_)));
        if matches!(self.probe.depth, Depth::Sample) || self.address.is_ipv6() || is_alert {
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

    /// A probe's own requests, or another probe's, may have used up the burst that a limit allows.
    pub async fn outwait_rate_limit<T, F: Future<Output = (Outcome, T)>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> (Outcome, T) {
        let mut tried = attempt().await;
        for _ in 0..RATE_LIMIT_PAUSES {
            let is_limited = tried.0.as_ref().is_ok_and(Reply::is_rate_limit);
            let is_sample = matches!(self.probe.depth, Depth::Sample);
            if !is_limited || is_sample || !self.probe.has_time_left() {
                break;
            }
            sleep(RATE_LIMIT_PAUSE).await;
            tried = attempt().await;
        }
        tried
    }

    async fn ipv6_leads_nowhere(&self) {
        sleep(IPV6_PATIENCE).await;
        if self.address.is_ipv4() || self.watch.handshake.lock().began.is_some() {
            std::future::pending().await
        }
    }

    /// One try.
    pub async fn fetch(&self, request: &Request) -> Outcome {
        let mut reading = self.send(request).await?;
        // A stream may stay open for good; its first event is enough.
        while reading.more().await && !reading.reply.is_stream() {}
        let session = reading.reply.header(SESSION_HEADER);
        if !session.is_empty() {
            // An open server began a session for us. Leave nothing behind.
            let end = Request::new(Method::DELETE, &request.url).with(SESSION_HEADER, session);
            let _ = self.send(&end).await;
        }
        Ok(reading.reply)
    }

    /// One try with a ticket. It counts as heard only if the gate's answer came back too.
    pub async fn present(&self, request: Request, ticket: &Ticket) -> (Outcome, Option<Heard>) {
        let request = request.with(TICKET_HEADER, &ticket.id);
        let mut reading = match self.send(&request).await {
            Ok(reading) => reading,
            Err(failure) => return (Err(failure), None),
        };
        // The answer to HEAD has no room for a proof.
        let mut is_proven = request.method == Method::HEAD && reading.reply.status.is_success();
        let mut heard = None;
        while reading.more().await {
            if !is_proven && ticket.redeem(&reading.reply.body) {
                (is_proven, heard) = (true, ticket.heard(&request));
            }
        }
        let heard = heard.or_else(|| ticket.heard(&request).filter(|_| is_proven));
        (Ok(reading.reply), heard)
    }

    async fn send(&self, request: &Request) -> Result<Reading, Failure> {
        let agent = Some(("User-Agent", request.agent)).filter(|(_, name)| !name.is_empty());
        let own = (request.headers.iter()).map(|(name, value)| (*name, value.as_str()));
        let mut builder = (self.client).request(request.method.clone(), request.url.clone());
        for (name, value) in own.chain(agent).chain([(PROBE_HEADER, "1")]) {
            builder = builder.header(name, value);
        }
        if !request.body.is_empty() {
            builder = builder.body(request.body.clone());
        }
        let deadline = (self.probe.deadline).min(Instant::now() + self.probe.patience);
        match timeout_at(deadline, builder.send()).await {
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
        } else if let Some(alert) = causes()
            .find_map(alert)
            .filter(|_| handshake.verified.is_none())
        {
            Failure::TlsAlert(alert)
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

/// The name of the alert, if that is what `error` is. An `io::Error` hides its own cause from `source`.
fn alert(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref::<std::io::Error>() {
        return alert(error.get_ref()?);
    }
    match error.downcast_ref()? {
        rustls::Error::AlertReceived(description) => Some(format!("{description:?}")),
        _ => None,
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
