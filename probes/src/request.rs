//! One request of a probe, as data.

use http::Method;
use url::Url;

/// On every request, since probes pose as clients but must not show up as one. It grants nothing.
pub const PROBE_HEADER: &str = "Edgeward-Probe";
pub(crate) const OWN_AGENT: &str = concat!("edgeward-probe/", env!("CARGO_PKG_VERSION"));
pub(crate) const JSON: &str = "application/json";

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"edgeward-probe","version":"1"}}}"#;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    /// Empty for no `User-Agent` at all.
    pub agent: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Request {
    pub(crate) fn new(method: Method, url: &Url) -> Self {
        Self {
            method,
            url: url.clone(),
            agent: OWN_AGENT,
            headers: Vec::new(),
            body: String::new(),
        }
    }

    pub(crate) fn post(url: &Url, content_type: &str, body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::new(Method::POST, url).with("Content-Type", content_type)
        }
    }

    pub(crate) fn message(url: &Url, body: impl Into<String>) -> Self {
        Self::post(url, JSON, body).with("Accept", "application/json, text/event-stream")
    }

    /// A client's first request.
    pub(crate) fn initialize(url: &Url) -> Self {
        Self::message(url, INITIALIZE)
    }

    pub(crate) fn document(url: &Url) -> Self {
        Self::new(Method::GET, url).with("Accept", JSON)
    }

    pub(crate) fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub(crate) fn sent_as(self, agent: &'static str) -> Self {
        Self { agent, ..self }
    }
}
