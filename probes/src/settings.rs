//! Which resolvers a probe asks, which roots it trusts, and how often it runs.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use url::{Host, Url};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_INTERVAL_SECS: u64 = 86_400;
const MAX_RESOLVERS: usize = 8;
const PUBLIC_RESOLVERS: [Ipv4Addr; 2] = [Ipv4Addr::new(1, 1, 1, 1), Ipv4Addr::new(8, 8, 8, 8)];

/// Resolvers that may be given by name. Others need an address, or a plain resolver beside them.
const KNOWN_HTTPS_RESOLVERS: [(&str, Ipv4Addr); 3] = [
    ("cloudflare-dns.com", Ipv4Addr::new(1, 1, 1, 1)),
    ("dns.google", Ipv4Addr::new(8, 8, 8, 8)),
    ("dns.quad9.net", Ipv4Addr::new(9, 9, 9, 9)),
];

/// One outside resolver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Resolver {
    /// DNS over UDP, and over TCP for long answers.
    Plain(SocketAddr),
    /// DNS over HTTPS. Without an address, the plain resolvers are asked for the URL's host.
    Https { url: Url, address: Option<IpAddr> },
}

impl Resolver {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<SocketAddr>() {
            return (address.port() != 0).then_some(Self::Plain(address));
        }
        if let Ok(ip) = text.trim_matches(['[', ']']).parse() {
            return Some(Self::Plain(SocketAddr::new(ip, 53)));
        }
        let mut url = Url::parse(text)
            .ok()
            .filter(|url| url.scheme() == "https")?;
        if url.path() == "/" {
            url.set_path("/dns-query");
        }
        let address = match url.host()? {
            Host::Ipv4(ip) => Some(ip.into()),
            Host::Ipv6(ip) => Some(ip.into()),
            Host::Domain("localhost") => Some(Ipv4Addr::LOCALHOST.into()),
            Host::Domain(name) => KNOWN_HTTPS_RESOLVERS
                .iter()
                .find(|(known, _)| *known == name)
                .map(|&(_, ip)| ip.into()),
        };
        Some(Self::Https { url, address })
    }

    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain(_))
    }
}

impl fmt::Display for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(address) if address.port() == 53 => address.ip().fmt(f),
            Self::Plain(address) => address.fmt(f),
            Self::Https { url, .. } => url.fmt(f),
        }
    }
}

/// The settings of all probes. Cheap to make and to clone.
#[derive(Clone, Debug)]
pub struct ProbeSettings {
    /// Plain ones are asked first; those over HTTPS when that fails or looks intercepted.
    pub resolvers: Vec<Resolver>,
    /// Between probes of a healthy edge.
    pub interval: Duration,
    /// `PROBE_CA_FILE`, as it was given.
    pub ca_file: Option<String>,
    pub(crate) extra_roots: Arc<RootCertStore>,
}

impl ProbeSettings {
    /// Reads `PROBE_RESOLVERS`, `PROBE_CA_FILE` and `PROBE_INTERVAL_SECS` through `var`, and
    /// names every fault at once. An empty value counts as unset.
    pub fn new(var: &dyn Fn(&str) -> Option<String>) -> Result<Self, Vec<String>> {
        let value = |name| {
            var(name)
                .map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let mut faults = Vec::new();
        let resolvers = match value("PROBE_RESOLVERS") {
            Some(list) => parse_resolvers(&list, &mut faults),
            None => default_resolvers(),
        };
        let ca_file = value("PROBE_CA_FILE");
        let extra_roots = ca_file
            .as_deref()
            .and_then(|path| read_roots(path).map_err(|fault| faults.push(fault)).ok())
            .unwrap_or_else(RootCertStore::empty);
        let interval = value("PROBE_INTERVAL_SECS")
            .and_then(|text| {
                parse_interval(&text)
                    .map_err(|fault| faults.push(fault))
                    .ok()
            })
            .unwrap_or(DEFAULT_INTERVAL);
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Self {
            resolvers,
            interval,
            ca_file,
            extra_roots: Arc::new(extra_roots),
        })
    }
}

fn default_resolvers() -> Vec<Resolver> {
    let plain = PUBLIC_RESOLVERS.map(|ip| ip.to_string());
    let https = ["https://cloudflare-dns.com", "https://dns.google"];
    plain
        .iter()
        .map(String::as_str)
        .chain(https)
        .filter_map(Resolver::parse)
        .collect()
}

fn parse_resolvers(list: &str, faults: &mut Vec<String>) -> Vec<Resolver> {
    let faults_before = faults.len();
    let mut resolvers = Vec::new();
    for item in list.split([',', ' ', ';']).filter(|item| !item.is_empty()) {
        match Resolver::parse(item) {
            Some(resolver) if resolvers.contains(&resolver) => {}
            Some(resolver) => resolvers.push(resolver),
            None => faults.push(format!(
                "PROBE_RESOLVERS: {item:?} is neither IP[:PORT] nor an https:// URL. \
                 Write it like 9.9.9.9,https://dns.quad9.net/dns-query"
            )),
        }
    }
    if !resolvers.iter().any(Resolver::is_plain) {
        for resolver in &resolvers {
            if let Resolver::Https { url, address: None } = resolver {
                faults.push(format!(
                    "PROBE_RESOLVERS: no resolver in the list can look up the host of {url}. \
                     Put its IP address in the URL, or add a plain resolver"
                ));
            }
        }
    }
    if faults.len() == faults_before && !(1..=MAX_RESOLVERS).contains(&resolvers.len()) {
        faults.push(format!(
            "PROBE_RESOLVERS: name 1 to {MAX_RESOLVERS} resolvers, or unset it"
        ));
    }
    resolvers
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(secs @ 1..=MAX_INTERVAL_SECS) => Ok(Duration::from_secs(secs)),
        _ => Err(format!(
            "PROBE_INTERVAL_SECS: {text:?} is not a whole number of seconds from 1 to {MAX_INTERVAL_SECS}"
        )),
    }
}

fn read_roots(path: &str) -> Result<RootCertStore, String> {
    let fault = |why: &dyn fmt::Display| {
        format!("PROBE_CA_FILE: {path:?} {why}. Give a PEM file with BEGIN CERTIFICATE blocks")
    };
    let text = std::fs::read_to_string(path)
        .map_err(|error| fault(&format_args!("can't be read as text: {error}")))?;
    // Pasted certificates often arrive indented or behind a byte order mark.
    let lines: Vec<_> = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
        .collect();
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()) {
        let added = certificate
            .ok()
            .and_then(|certificate| roots.add(certificate).ok());
        added.ok_or_else(|| fault(&"holds a damaged certificate"))?;
    }
    if roots.is_empty() {
        return Err(fault(&"holds no certificate"));
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> Result<ProbeSettings, Vec<String>> {
        ProbeSettings::new(&|name| {
            pairs
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.to_string())
        })
    }

    fn names(settings: &ProbeSettings) -> Vec<String> {
        settings.resolvers.iter().map(Resolver::to_string).collect()
    }

    #[test]
    fn defaults_are_two_public_resolvers_and_then_their_https() {
        let settings = read(&[("PROBE_RESOLVERS", " ")]).unwrap();
        assert_eq!(
            names(&settings),
            [
                "1.1.1.1",
                "8.8.8.8",
                "https://cloudflare-dns.com/dns-query",
                "https://dns.google/dns-query"
            ]
        );
        assert_eq!(settings.interval, Duration::from_secs(60));
    }

    #[test]
    fn a_given_list_replaces_the_defaults() {
        let list = "127.0.0.1:5353, ::1,[::1]:53, https://doh.example/q,";
        let settings = read(&[("PROBE_RESOLVERS", list)]).unwrap();
        assert_eq!(
            names(&settings),
            ["127.0.0.1:5353", "::1", "https://doh.example/q"]
        );
    }

    #[test]
    fn every_fault_is_named_at_once() {
        let faults = read(&[
            ("PROBE_RESOLVERS", "dns.example,https://doh.example"),
            ("PROBE_CA_FILE", "no-such-file.pem"),
            ("PROBE_INTERVAL_SECS", "0"),
        ])
        .unwrap_err();
        let keys: Vec<_> = faults
            .iter()
            .filter_map(|fault| fault.split(':').next())
            .collect();
        assert_eq!(
            keys,
            [
                "PROBE_RESOLVERS",
                "PROBE_RESOLVERS",
                "PROBE_CA_FILE",
                "PROBE_INTERVAL_SECS"
            ]
        );
    }

    #[test]
    fn a_list_of_nothing_is_refused() {
        assert!(read(&[("PROBE_RESOLVERS", ",")]).is_err());
    }
}
