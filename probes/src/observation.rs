//! What a probe saw, with no judgement. Text in here came from strangers: never print it raw.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use edgeward_common::finding::Code;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use url::Url;

use crate::{
    errand::Errand,
    settings::Resolver,
    target::{Target, is_private},
};

/// The most addresses that one probe dials. IPv4 comes first.
const MAX_ADDRESSES: usize = 16;
/// A [`Failure`]'s words when time ran out.
pub(crate) const NO_ANSWER: &str = "no answer in time";
/// Twice what nginx takes by default.
pub(crate) const LARGE_BODY_BYTES: usize = 2 << 20;

#[derive(Clone, Debug)]
pub struct Observation {
    pub target: Target,
    pub at: Timestamp,
    /// Whether the target is this process's own gate, which must then answer the echo.
    pub own_gate: bool,
    /// `PROBE_CA_FILE`, for the lines that repeat the probe by hand.
    pub ca_file: Option<String>,
    pub dns: Resolution,
    /// One for each address that was dialled.
    pub walks: Vec<Walk>,
}

impl Observation {
    /// Whether some request provably reached this process.
    pub fn was_heard(&self) -> bool {
        self.walks.iter().any(Walk::was_heard)
    }

    /// An IPv4 address at which one did.
    pub fn address_heard(&self) -> Option<IpAddr> {
        let heard = self.walks.iter().filter(|walk| walk.was_heard());
        heard.map(|walk| walk.address).find(IpAddr::is_ipv4)
    }

    /// Whether the server itself ended a handshake, as one with no certificate does.
    pub fn was_alerted(&self) -> bool {
        self.exchanges_over_ipv4()
            .any(|exchange| matches!(exchange.outcome, Err(Failure::TlsAlert(_))))
    }

    /// Whether some request over IPv4 was left waiting on an open connection.
    pub fn has_stalled(&self) -> bool {
        self.exchanges_over_ipv4()
            .any(|exchange| exchange.outcome.as_ref().is_err_and(Failure::is_stall))
    }

    /// How many requests over IPv4 got this status at their first try.
    pub fn times_answered(&self, status: StatusCode) -> usize {
        self.exchanges_over_ipv4()
            .filter_map(|exchange| exchange.first_try().as_ref().ok())
            .filter(|reply| reply.status == status)
            .count()
    }

    fn exchanges_over_ipv4(&self) -> impl Iterator<Item = &Exchange> {
        let walks = self.walks.iter().filter(|walk| walk.address.is_ipv4());
        walks.flat_map(|walk| {
            // An errand that fails every time says something of its path, and nothing of the edge.
            let errands = walk.errands.iter().map(|done| &done.sent.exchange);
            walk.exchanges()
                .chain(errands.filter(|exchange| exchange.hiccup.is_some()))
        })
    }

    /// The cloudflared connectors that carried an echo to the gate.
    pub fn connectors(&self) -> BTreeSet<&str> {
        let heard = self.walks.iter().flat_map(Walk::heard);
        heard
            .filter_map(|heard| heard.connector.as_deref())
            .collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Resolution {
    /// Set in place of lookups when the URL's host is an address.
    pub literal: Option<IpAddr>,
    pub lookups: Vec<Lookup>,
    pub took: Duration,
}

impl Resolution {
    /// The lookups to believe. A private answer on port 53 is somebody's interception when DNS
    /// over HTTPS, which can't be forged, says otherwise.
    pub fn trusted(&self) -> impl Iterator<Item = &Lookup> {
        let secure = || {
            self.lookups
                .iter()
                .filter(|lookup| !lookup.resolver.is_plain())
        };
        let intercepted = secure()
            .any(|lookup| lookup.family == Family::V4 && lookup.is_answered())
            && !secure().any(Lookup::has_private)
            && self.lookups.iter().any(Lookup::has_private);
        self.lookups.iter().filter(move |lookup| {
            lookup.is_answered() && !(intercepted && lookup.resolver.is_plain())
        })
    }

    /// The addresses that a hosted client might dial.
    pub fn public_addresses(&self) -> Vec<IpAddr> {
        let all = self
            .trusted()
            .flat_map(Lookup::addresses)
            .copied()
            .chain(self.literal);
        all.filter(|&ip| !is_private(ip))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .take(MAX_ADDRESSES)
            .collect()
    }
}

/// One question to one resolver.
#[derive(Clone, Debug)]
pub struct Lookup {
    pub resolver: Resolver,
    pub family: Family,
    pub answer: Answer,
}

impl Lookup {
    pub fn addresses(&self) -> &[IpAddr] {
        match &self.answer {
            Answer::Addresses(addresses) => addresses,
            _ => &[],
        }
    }

    pub fn is_answered(&self) -> bool {
        self.answer != Answer::Silent
    }

    pub fn has_private(&self) -> bool {
        self.addresses().iter().copied().any(is_private)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Addresses(Vec<IpAddr>),
    /// The name does not exist, or has no record of this kind.
    NoRecord,
    /// The resolver works, but the domain's own name servers fail it.
    ZoneBroken,
    /// No usable reply, which says nothing about the name.
    Silent,
}

/// Everything that was asked of one address.
#[derive(Clone, Debug)]
pub struct Walk {
    pub address: IpAddr,
    pub times: Times,
    pub certificate: Option<Certificate>,
    /// A client's first request: `initialize`, with no token.
    pub challenge: Exchange,
    /// The same request under each AI client's User-Agent.
    pub agents: Vec<(Agent, Exchange)>,
    pub discovery: Discovery,
    pub echoes: Vec<EchoExchange>,
    pub errands: Vec<ErrandExchange>,
}

impl Walk {
    pub fn was_heard(&self) -> bool {
        self.echoes.iter().any(|echo| echo.heard.is_some())
    }

    /// What the gate got of each request that it answered.
    pub(crate) fn heard(&self) -> impl Iterator<Item = &Heard> {
        let errands = self.errands.iter().map(|done| &done.sent);
        (self.echoes.iter().chain(errands)).filter_map(|echo| echo.heard.as_ref())
    }

    /// All but the errands.
    pub(crate) fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        (self.agents.iter().map(|(_, exchange)| exchange))
            .chain([&self.challenge])
            .chain(self.echoes.iter().map(|echo| &echo.exchange))
            .chain(self.discovery.resource.iter().chain(&self.discovery.server))
    }
}

/// How long each stage of the first request took. A stage that did not finish has no time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub tcp: Option<Duration>,
    pub tls: Option<Duration>,
    pub http: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Certificate {
    pub issuer: String,
    pub names: Vec<String>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Agent {
    pub client: &'static str,
    /// Empty for none at all.
    pub user_agent: &'static str,
}

impl Agent {
    /// Claude is reported to send some requests of a sign-in like this.
    pub(crate) const NAMELESS: Self = Self {
        client: "Claude",
        user_agent: "",
    };
}

pub type Outcome = Result<Reply, Failure>;

/// One request and what came of it.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub url: Url,
    pub outcome: Outcome,
    /// What the first try got, when that failed and a later try did not.
    pub hiccup: Option<Outcome>,
}

impl Exchange {
    pub(crate) fn new(url: &Url, outcome: Outcome) -> Self {
        Self {
            url: url.clone(),
            outcome,
            hiccup: None,
        }
    }

    pub fn reply(&self) -> Option<&Reply> {
        self.outcome.as_ref().ok()
    }

    /// No reply, or a server's error: what any request may meet on an edge that is flaky.
    pub fn is_lost(&self) -> bool {
        is_lost(&self.outcome)
    }

    pub fn first_try(&self) -> &Outcome {
        self.hiccup.as_ref().unwrap_or(&self.outcome)
    }
}

pub(crate) fn is_lost(outcome: &Outcome) -> bool {
    outcome.as_ref().map_or(true, |reply| {
        reply.status.is_server_error() && !reply.is_rate_limit()
    })
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The start of the body.
    pub body: String,
}

impl Reply {
    /// The header's first value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }

    /// nginx's limits answer with its own 503 page by default. For a server that it can't reach, it
    /// says 502 or 504.
    pub(crate) fn is_rate_limit(&self) -> bool {
        const NGINX: [&str; 2] = ["nginx", "openresty"];
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => true,
            // The answer to HEAD has no page.
            StatusCode::SERVICE_UNAVAILABLE if self.body.is_empty() => {
                self.header("content-type") == "text/html"
                    && NGINX
                        .iter()
                        .any(|name| self.header("server").starts_with(name))
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                self.body
                    .contains("<h1>503 Service Temporarily Unavailable</h1>")
                    && NGINX
                        .iter()
                        .any(|name| self.body.contains(&format!("<center>{name}")))
            }
            _ => false,
        }
    }

    pub fn is_stream(&self) -> bool {
        self.header("content-type").starts_with("text/event-stream")
    }
}

/// Why a request got no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The host, named by a document, has no public address.
    NoAddress,
    Tcp(TcpFailure),
    /// The handshake ended before a certificate came.
    TlsDropped(String),
    /// The server ended it, with this alert.
    TlsAlert(String),
    Certificate(CertificateFault),
    /// The connection stood, but no HTTP reply came.
    Http(String),
}

impl Failure {
    pub(crate) fn is_stall(&self) -> bool {
        matches!(self, Self::TlsDropped(why) | Self::Http(why) if why == NO_ANSWER)
    }

    /// Such a failure can't depend on the request's path, headers or size.
    pub(crate) fn is_before_sending(&self) -> bool {
        !matches!(self, Self::Http(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TcpFailure {
    Refused,
    NoRoute,
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateFault {
    Expired,
    NotYetValid,
    WrongName,
    Untrusted,
}

/// The requests for the two OAuth documents. In each list only the last can have succeeded.
#[derive(Clone, Debug, Default)]
pub struct Discovery {
    pub resource: Vec<Exchange>,
    pub server: Vec<Exchange>,
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub struct EchoExchange {
    pub exchange: Exchange,
    /// Set when the reply came from this very process.
    pub heard: Option<Heard>,
}

#[derive(Clone, Debug)]
pub struct ErrandExchange {
    pub errand: Errand,
    pub sent: EchoExchange,
    /// It was refused with no `User-Agent`, and served with one.
    pub passes_when_named: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Heard {
    /// Those that the gate needs, and that were removed or replaced on the way.
    pub lost_headers: Vec<&'static str>,
    pub damage: Option<Damage>,
    /// The first event came only once the stream had ended.
    pub buffered: bool,
    /// The request's `Cf-Warp-Tag-Id`.
    pub connector: Option<String>,
}

/// What else the edge did to a request that arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Damage {
    /// With the method and path that arrived.
    Rewritten(String),
    QueryLost,
    BodyCut,
}

/// A call that an edge's limits may refuse, although all others pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trial {
    /// One of 2 MB.
    Body,
    /// One that is answered only after this time.
    Wait(Duration),
}

impl Trial {
    /// Of the finding if it fails.
    pub fn code(self) -> Code {
        match self {
            Self::Body => Code::EdgeBodyLimit,
            Self::Wait(_) => Code::EdgeTimeout,
        }
    }
}

#[derive(Clone, Debug)]
pub enum TrialResult {
    Carried,
    /// Repeatedly, while a small and quick call passed.
    Refused {
        outcome: Outcome,
        after: Duration,
    },
    /// The link was too slow, or the edge failed for another reason.
    Unknown,
}
