//! The probe's I/O: resolve the name, then walk a client's path on every address at once.

mod connection;
mod dns;
mod errands;
mod limits;
mod tls;

use std::{net::IpAddr, time::Duration};

use futures::future::join_all;
use http::StatusCode;
use jiff::Timestamp;
use tokio::time::Instant;
use url::Url;

pub use self::limits::try_limit;
use self::{connection::Connection, tls::Trust};
use crate::{
    echo::Echo,
    metadata,
    observation::{Agent, Discovery, Exchange, Failure, Observation, Reply, Resolution, Walk},
    request::Request,
    settings::ProbeSettings,
    target::{Target, is_internal},
};

/// No probe takes longer, unless it is told to wait for a certificate.
pub const BUDGET: Duration = Duration::from_secs(13);
/// For one request, from dialling to the end of the body.
const PATIENCE: Duration = Duration::from_secs(6);
/// No try begins with less of the probe's time left, since it would fail for that reason alone.
const MIN_TIME_LEFT: Duration = Duration::from_secs(2);
/// Several, because a second connector takes only a share of the requests.
const ECHOES: usize = 3;

const AGENTS: [Agent; 5] = [
    Agent {
        client: "Claude",
        user_agent: "Claude-User",
    },
    Agent {
        client: "Claude",
        user_agent: "python-httpx/0.28.1",
    },
    Agent {
        client: "ChatGPT",
        user_agent: "openai-mcp/1.0.0",
    },
    Agent {
        client: "ChatGPT",
        user_agent: "ChatGPT-User/1.0",
    },
    Agent::NAMELESS,
];

/// How much a probe asks.
#[derive(Clone, Copy)]
pub enum Depth<'a> {
    /// One connection and one request to each address, never repeated: a sample for statistics.
    Sample,
    /// All that can be asked of any MCP server.
    Full,
    /// That, and the echo that only this process's own gate can answer.
    OwnGate(&'a Echo),
    /// The same, where each handshake without a certificate has one ordered: if the first address
    /// shows that there is none, no other is dialled. Requests wait this much longer for the order.
    OwnGateSparingly(&'a Echo, Duration),
}

impl<'a> Depth<'a> {
    fn echo(self) -> Option<&'a Echo> {
        match self {
            Self::Sample | Self::Full => None,
            Self::OwnGate(echo) | Self::OwnGateSparingly(echo, _) => Some(echo),
        }
    }
}

/// Walks a hosted client's path to `target`. It registers nothing and changes nothing.
pub async fn observe(target: &Target, settings: &ProbeSettings, depth: Depth<'_>) -> Observation {
    let (at, started) = (Timestamp::now(), Instant::now());
    let for_certificate = match depth {
        Depth::OwnGateSparingly(_, time) => time,
        _ => Duration::ZERO,
    };
    let probe = Probe {
        target,
        settings,
        depth,
        trust: Trust::new(settings),
        patience: PATIENCE + for_certificate,
        deadline: started + BUDGET + for_certificate,
    };
    let dns = if target.is_https() {
        dns::resolve(target.url(), settings, &probe.trust).await
    } else {
        Default::default()
    };
    let walks = probe.walk_all(&dns.public_addresses()).await;
    Observation {
        target: target.clone(),
        at,
        own_gate: depth.echo().is_some(),
        ca_file: settings
            .ca_file
            .as_ref()
            .map(|file| file.path.display().to_string()),
        dns,
        walks,
    }
}

/// A probe's first step alone: what the outside resolvers say of the target's name.
pub async fn resolve(target: &Target, settings: &ProbeSettings) -> Resolution {
    dns::resolve(target.url(), settings, &Trust::new(settings)).await
}

struct Probe<'a> {
    target: &'a Target,
    settings: &'a ProbeSettings,
    depth: Depth<'a>,
    trust: Trust,
    patience: Duration,
    deadline: Instant,
}

impl Probe<'_> {
    fn has_time_left(&self) -> bool {
        Instant::now() + MIN_TIME_LEFT < self.deadline
    }

    async fn walk_all(&self, mut addresses: &[IpAddr]) -> Vec<Walk> {
        let mut walks = Vec::new();
        if let (Depth::OwnGateSparingly(..), [first, rest @ ..]) = (self.depth, addresses) {
            let walk = self.walk(*first).await;
            let has_no_certificate = match &walk.challenge.outcome {
                Err(Failure::TlsAlert(_)) => true,
                Err(failure @ Failure::TlsDropped(_)) => failure.is_stall(),
                _ => false,
            };
            addresses = if has_no_certificate { &[] } else { rest };
            walks.push(walk);
        }
        walks.extend(join_all(addresses.iter().map(|&address| self.walk(address))).await);
        walks
    }

    async fn walk(&self, address: IpAddr) -> Walk {
        let url = self.target.url();
        let connection = Connection::new(self, url, address);
        let (challenge, times) = connection.open(&Request::initialize(url)).await;
        let mut walk = Walk {
            address,
            times,
            certificate: connection.certificate(),
            challenge,
            agents: Vec::new(),
            discovery: Discovery::default(),
            echoes: Vec::new(),
            errands: Vec::new(),
        };
        let goes_on = |reply: &&Reply| reply.status.is_success() || reply.status.is_client_error();
        let Some(reply) = walk
            .challenge
            .reply()
            .filter(goes_on)
            .filter(|_| !matches!(self.depth, Depth::Sample))
        else {
            return walk;
        };
        let as_agent = async |agent: Agent| {
            let request = Request::initialize(url).sent_as(agent.user_agent);
            (agent, connection.exchange(&request).await)
        };
        let echoes = match self.depth.echo() {
            Some(echo) => (0..ECHOES).map(|_| connection.echo(url, echo)).collect(),
            None => Vec::new(),
        };
        (walk.agents, walk.discovery, walk.echoes) = tokio::join!(
            join_all(AGENTS.map(as_agent)),
            self.discover(&connection, reply),
            join_all(echoes)
        );
        walk.errands = self.run_errands(&connection, &walk).await;
        walk
    }

    async fn discover(&self, connection: &Connection<'_>, challenge: &Reply) -> Discovery {
        if challenge.status != StatusCode::UNAUTHORIZED {
            return Discovery::default();
        }
        let started = Instant::now();
        let resource = self
            .find(
                connection,
                metadata::resource_urls(self.target.url(), challenge),
            )
            .await;
        let document = resource.last().and_then(metadata::document);
        let issuer = document
            .as_ref()
            .and_then(metadata::issuer)
            .and_then(|issuer| Url::parse(issuer).ok());
        let server = self
            .find(
                connection,
                issuer
                    .as_ref()
                    .map(metadata::server_urls)
                    .unwrap_or_default(),
            )
            .await;
        Discovery {
            resource,
            server,
            took: started.elapsed(),
        }
    }

    /// Tries `urls`, which share an origin, until one gives a document.
    async fn find(&self, connection: &Connection<'_>, urls: Vec<Url>) -> Vec<Exchange> {
        let Some(first) = urls.first() else {
            return Vec::new();
        };
        let elsewhere;
        let connection = if first.origin() == self.target.url().origin() {
            connection
        } else if let Some(address) = self.address_elsewhere(first).await {
            elsewhere = Connection::new(self, first, address);
            &elsewhere
        } else {
            return vec![Exchange::new(first, Err(Failure::NoAddress))];
        };
        let mut exchanges = Vec::new();
        for url in &urls {
            let exchange = connection.exchange(&Request::document(url)).await;
            let is_last = exchange.outcome.is_err() || metadata::document(&exchange).is_some();
            exchanges.push(exchange);
            if is_last {
                break;
            }
        }
        exchanges
    }

    /// A server may send clients to another host to sign in. It can't steer the probe into a
    /// private network that way, and our own gate never names another host.
    async fn address_elsewhere(&self, url: &Url) -> Option<IpAddr> {
        if self.depth.echo().is_some() || is_internal(url) {
            return None;
        }
        let resolved =
            tokio::time::timeout_at(self.deadline, dns::resolve(url, self.settings, &self.trust))
                .await;
        resolved
            .ok()?
            .public_addresses()
            .into_iter()
            .find(IpAddr::is_ipv4)
    }
}
