//! The public origin: what every edge reduces to.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use ts_rs::TS;
use url::{Host, Url};

/// A scheme, host and port in canonical form. It is HTTPS unless the host is loopback.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, TS)]
#[serde(try_from = "String", into = "String")]
#[ts(type = "string")]
pub struct Origin {
    text: String,
    host: String,
    port: u16,
}

/// Why some text is not an origin. It never repeats a password or a query.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OriginError {
    #[error("the origin is empty; write it like https://mcp.example.com")]
    Empty,
    #[error("the origin is not a URL ({0}); write it like https://mcp.example.com")]
    Malformed(String),
    #[error("the origin must use https://, because tokens would cross the network in the clear")]
    PlainHttp,
    #[error("the origin must use https://, not {0}://")]
    Scheme(String),
    #[error(
        "the origin must not have a path ({0}), because OAuth discovery lives at the root of the host; give edgeward a host name of its own"
    )]
    Path(String),
    #[error("the origin must not have a user name, a password, a query or a fragment")]
    Extras,
}

impl Origin {
    /// Reads an origin as people type it: with a trailing slash or `/mcp`, capitals, `:443` or no
    /// scheme.
    pub fn parse(typed: &str) -> Result<Self, OriginError> {
        let url = parse_url(typed.trim())?;
        if !matches!(url.scheme(), "https" | "http") {
            return Err(OriginError::Scheme(url.scheme().to_owned()));
        }
        let has_login = !url.username().is_empty() || url.password().is_some();
        if has_login || url.query().is_some() || url.fragment().is_some() {
            return Err(OriginError::Extras);
        }
        let path = url.path().trim_end_matches('/');
        if !path.is_empty() && !path.eq_ignore_ascii_case("/mcp") {
            return Err(OriginError::Path(edgeward_common::text::printable(
                url.path(),
                80,
            )));
        }
        let host = match url.host() {
            Some(Host::Domain(name)) => Host::Domain(host_name(name)?),
            Some(address) => address,
            None => return Err(OriginError::Empty),
        };
        let port = url.port_or_known_default().filter(|port| *port != 0);
        let port = port.ok_or_else(|| OriginError::Malformed("invalid port number".into()))?;
        let origin = Self::assemble(url.scheme(), host, port);
        if url.scheme() == "http" && !origin.is_loopback() {
            return Err(OriginError::PlainHttp);
        }
        Ok(origin)
    }

    /// The plain HTTP origin at which this machine reaches a listener bound to `address`.
    pub fn loopback(address: SocketAddr) -> Self {
        let address = dialable(address);
        let host = match address.ip() {
            IpAddr::V4(ip) => Host::Ipv4(ip),
            IpAddr::V6(ip) => Host::Ipv6(ip),
        };
        Self::assemble("http", host, address.port())
    }

    fn assemble(scheme: &str, host: Host<&str>, port: u16) -> Self {
        let mut text = format!("{scheme}://{host}");
        if !matches!((scheme, port), ("https", 443) | ("http", 80)) {
            text = format!("{text}:{port}");
        }
        let host = host.to_string().replace(['[', ']'], "");
        Self { text, host, port }
    }

    /// The whole origin, with no trailing slash.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name or address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn is_https(&self) -> bool {
        self.text.starts_with("https:")
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|ip| ip.is_loopback())
    }

    pub(crate) fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }
}

fn parse_url(typed: &str) -> Result<Url, OriginError> {
    if typed.is_empty() {
        return Err(OriginError::Empty);
    }
    // The URL parser would drop tabs and line breaks, and so join two values into one.
    if typed.contains(char::is_whitespace) {
        return Err(OriginError::Malformed("it has a space in it".into()));
    }
    let url = if typed.contains("://") {
        Url::parse(typed)
    } else {
        Url::parse(&format!("https://{typed}"))
    };
    url.map_err(|error| OriginError::Malformed(error.to_string()))
}

/// URLs allow quotes, commas and more in a host. DNS does not, and neither do our headers.
fn host_name(name: &str) -> Result<&str, OriginError> {
    let name = name.strip_suffix('.').unwrap_or(name);
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let is_label = |label: &str| (1..=63).contains(&label.len()) && label.chars().all(allowed);
    if name.len() <= 253 && name.split('.').all(is_label) {
        Ok(name)
    } else {
        Err(OriginError::Malformed("invalid host name".into()))
    }
}

/// Where to connect to reach a listener bound to `address`.
pub(crate) fn dialable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

/// Whether a proxy's `target` leads to the root of the gate, however it is spelled.
pub(crate) fn leads_to_gate(target: &str, gate: SocketAddr) -> bool {
    let Ok(url) = Url::parse(target) else {
        return false;
    };
    let ip = dialable(gate).ip();
    let same_host = match url.host() {
        Some(Host::Domain(name)) => name == "localhost" && ip.is_loopback(),
        Some(Host::Ipv4(host)) => host == ip || host == gate.ip(),
        Some(Host::Ipv6(host)) => host == ip || host == gate.ip(),
        None => false,
    };
    same_host
        && url.scheme() == "http"
        && url.port_or_known_default() == Some(gate.port())
        && url.path() == "/"
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl FromStr for Origin {
    type Err = OriginError;

    fn from_str(typed: &str) -> Result<Self, OriginError> {
        Self::parse(typed)
    }
}

impl TryFrom<String> for Origin {
    type Error = OriginError;

    fn try_from(typed: String) -> Result<Self, OriginError> {
        Self::parse(&typed)
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_origin() {
        for typed in [
            "https://mcp.example.com",
            "https://mcp.example.com/",
            "https://mcp.example.com/mcp",
            "HTTPS://MCP.Example.COM:443/MCP/",
            "mcp.example.com",
            "mcp.example.com:443/mcp",
            " https://mcp.example.com.\r\n",
        ] {
            assert_eq!(
                Origin::parse(typed).unwrap().as_str(),
                "https://mcp.example.com"
            );
        }
    }

    #[test]
    fn ports_and_addresses_are_kept() {
        let origin = Origin::parse("http://[::1]:9999/").unwrap();
        assert_eq!(
            (origin.as_str(), origin.host()),
            ("http://[::1]:9999", "::1")
        );
        assert!(origin.is_loopback());
        let mapped = Origin::parse("[::ffff:192.0.2.1]").unwrap();
        assert_eq!(mapped.as_str(), "https://[::ffff:c000:201]");
        assert_eq!(Origin::parse("a.example:8443").unwrap().port(), 8443);
        let any = Origin::loopback("0.0.0.0:9999".parse().unwrap());
        assert_eq!(any.as_str(), "http://127.0.0.1:9999");
    }

    #[test]
    fn refusals_name_the_reason() {
        for (typed, reason) in [
            ("", "empty"),
            ("http://mcp.example.com", "in the clear"),
            ("http://localhost.example.com", "in the clear"),
            ("ftp://mcp.example.com", "not ftp://"),
            ("https://example.com/tools/mcp", "/tools/mcp"),
            ("https://me:secret@example.com", "password"),
            ("https://example.com/?key=1", "query"),
            ("https://a.example,b.example", "host name"),
            ("https://a\".example", "host name"),
            ("https://a.example\nb.example", "space"),
            ("https://example.com:0", "port"),
        ] {
            let error = Origin::parse(typed).unwrap_err().to_string();
            assert!(error.contains(reason), "{typed}: {error}");
        }
    }

    #[test]
    fn a_target_is_compared_as_a_url() {
        let gate = "127.0.0.1:9999".parse().unwrap();
        for target in ["http://127.0.0.1:9999", "http://localhost:9999/"] {
            assert!(leads_to_gate(target, gate), "{target}");
        }
        for target in [
            "http://127.0.0.1:99990",
            "http://127.0.0.1:999",
            "https://127.0.0.1:9999",
            "http://127.0.0.1:9999/app",
            "http://192.0.2.1:9999",
            "http_status:404",
        ] {
            assert!(!leads_to_gate(target, gate), "{target}");
        }
    }

    #[test]
    fn fuzz_origin() {
        let seeds = [
            "HTTPS://MCP.Example.COM.:443/MCP/",
            "bücher.example:8443",
            "http://localhost:9999",
            "http://0x7f.1",
            "https://[2001:db8::ff:1.2.3.4]",
            "https://me:secret@example.com/a?b#c",
        ];
        edgeward_fuzz::text(seeds, |typed| {
            let origin = match Origin::parse(typed) {
                Ok(origin) => origin,
                Err(error) => return assert!(!error.to_string().contains(char::is_control)),
            };
            assert_eq!(Origin::parse(origin.as_str()).as_ref(), Ok(&origin));
            let is_plain = |c: char| c.is_ascii_alphanumeric() || ":/[]._-".contains(c);
            assert!(origin.as_str().chars().all(is_plain));

            // Clients compare it with what their own URL parser makes of it.
            let url = Url::parse(origin.as_str()).unwrap();
            assert_eq!(url.origin().ascii_serialization(), origin.as_str());
            assert!(url.scheme() == "https" || origin.is_loopback());
            let scheme = if typed.contains("://") {
                ""
            } else {
                "https://"
            };
            let meant = Url::parse(&format!("{scheme}{}", typed.trim())).unwrap();
            assert_eq!(
                meant.host_str().unwrap().trim_matches(['[', ']', '.']),
                origin.host()
            );
            assert_eq!(meant.port_or_known_default(), Some(origin.port()));
        });
    }
}
