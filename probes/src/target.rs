//! The URL under test, and which addresses a hosted client would dial.

use std::{fmt, net::IpAddr};

use url::{Host, Url};

const MAX_URL_CHARS: usize = 2_000;

/// An MCP URL with a host and without credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(Url);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error(
        "that is no URL ({0}). Give the one that you add to the chat, like https://mcp.example.com/mcp"
    )]
    Malformed(url::ParseError),
    #[error("only https:// URLs can be probed. Give one like https://mcp.example.com/mcp")]
    Scheme,
    #[error("the URL holds a user name or password, which a probe never sends. Leave them out")]
    Credentials,
    #[error("a URL has at most {MAX_URL_CHARS} characters")]
    TooLong,
}

impl Target {
    /// Takes a URL as people type it. No scheme means `https://`, and no path means `/mcp`.
    /// A server that lives at the root is written with its slash.
    pub fn parse(typed: &str) -> Result<Self, TargetError> {
        let typed = typed.trim().trim_matches(['"', '\'', '<', '>']);
        if typed.len() > MAX_URL_CHARS {
            return Err(TargetError::TooLong);
        }
        let (scheme, rest) = typed.split_once("://").unwrap_or(("https", typed));
        let mut url = Url::parse(&format!("{scheme}://{rest}")).map_err(TargetError::Malformed)?;
        if !matches!(url.scheme(), "https" | "http") {
            return Err(TargetError::Scheme);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(TargetError::Credentials);
        }
        if url.path() == "/" && !rest.contains('/') {
            url.set_path("/mcp");
        }
        url.set_fragment(None);
        Ok(Self(url))
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        port_of(&self.0)
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or(443)
}

/// The address of a URL whose host needs no resolver.
pub(crate) fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.into()),
        Host::Domain(name) => (name.trim_end_matches('.').rsplit('.').next() == Some("localhost"))
            .then_some(IpAddr::from([127, 0, 0, 1])),
    }
}

/// Whether a hosted client refuses to dial this address. The documentation ranges count as public.
pub fn is_private(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let [first, second, ..] = ip.octets();
            let carrier_grade = first == 100 && (64..128).contains(&second);
            ip.is_loopback()
                || ip.is_private()
                || ip.is_link_local()
                || carrier_grade
                || first == 0
                || first >= 224
        }
        IpAddr::V6(ip) => {
            ip.is_loopback()
                || ip.is_unspecified()
                || ip.is_unique_local()
                || ip.is_unicast_link_local()
                || ip.is_multicast()
        }
    }
}

/// Whether the URL alone shows that no hosted client would call it.
pub(crate) fn is_internal(url: &Url) -> bool {
    url.scheme() != "https" || literal_address(url).is_some_and(is_private)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_taken_as_people_type_them() {
        for (typed, url) in [
            ("Box.Example.com", "https://box.example.com/mcp"),
            (
                " <https://box.example.com:443> ",
                "https://box.example.com/mcp",
            ),
            (
                "box.example.com:8443/v1/mcp#x",
                "https://box.example.com:8443/v1/mcp",
            ),
            ("https://box.example.com/", "https://box.example.com/"),
            ("HTTP://box.example.com/mcp/", "http://box.example.com/mcp/"),
        ] {
            assert_eq!(Target::parse(typed).unwrap().to_string(), url);
        }
    }

    #[test]
    fn what_is_no_web_url_is_refused() {
        assert_eq!(Target::parse("ftp://example.com"), Err(TargetError::Scheme));
        assert_eq!(
            Target::parse("https://me:pw@example.com"),
            Err(TargetError::Credentials)
        );
        assert_eq!(Target::parse(&"a".repeat(3_000)), Err(TargetError::TooLong));
        assert!(matches!(Target::parse(""), Err(TargetError::Malformed(_))));
        assert!(matches!(
            Target::parse("not a url"),
            Err(TargetError::Malformed(_))
        ));
    }

    #[test]
    fn private_ranges_end_where_they_should() {
        let private = "127.0.0.1 10.0.0.1 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.0 100.127.255.255 0.0.0.0 \
                       ::1 :: fd7a:115c:a1e0::1 fe80::1 ::ffff:10.0.0.1";
        let public = "100.63.255.255 100.128.0.0 172.32.0.1 203.0.113.1 192.0.2.1 2001:db8::1";
        for (list, expected) in [(private, true), (public, false)] {
            for ip in list.split_whitespace() {
                assert_eq!(is_private(ip.parse().unwrap()), expected, "{ip}");
            }
        }
    }
}
