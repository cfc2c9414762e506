//! Which resolvers a probe asks, which roots it trusts, and how often it runs.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use url::{Host, Url};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_RESOLVERS: usize = 8;
const DEFAULT_RESOLVERS: [&str; 4] = [
    "1.1.1.1",
    "8.8.8.8",
    "https://cloudflare-dns.com",
    "https://dns.google",
];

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

    /// The error names every fault in the list.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let (mut resolvers, mut faults) = (Vec::new(), Vec::new());
        for item in list.split([',', ' ', ';']).filter(|item| !item.is_empty()) {
            match Self::parse(item) {
                Some(resolver) if resolvers.contains(&resolver) => {}
                Some(resolver) => resolvers.push(resolver),
                None => faults.push(format!(
                    "{item:?} is neither IP[:PORT] nor an https:// URL. \
                     Write it like 9.9.9.9,https://dns.quad9.net/dns-query"
                )),
            }
        }
        if !resolvers.iter().any(Self::is_plain) {
            for resolver in &resolvers {
                if let Self::Https { url, address: None } = resolver {
                    faults.push(format!(
                        "no resolver in the list can look up the host of {url}. \
                         Put its IP address in the URL, or add a plain resolver"
                    ));
                }
            }
        }
        match resolvers.len() {
            _ if !faults.is_empty() => Err(faults.join("; ")),
            1..=MAX_RESOLVERS => Ok(resolvers),
            _ => Err(format!("name 1 to {MAX_RESOLVERS} resolvers, or unset it")),
        }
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
    pub ca_file: Option<CaFile>,
}

impl Default for ProbeSettings {
    fn default() -> Self {
        Self {
            resolvers: DEFAULT_RESOLVERS
                .into_iter()
                .filter_map(Resolver::parse)
                .collect(),
            interval: DEFAULT_INTERVAL,
            ca_file: None,
        }
    }
}

/// Roots to trust beside Mozilla's.
#[derive(Clone, Debug)]
pub struct CaFile {
    pub(crate) path: PathBuf,
    pub(crate) roots: Arc<RootCertStore>,
}

impl CaFile {
    pub fn read(path: PathBuf) -> Result<Self, String> {
        let fault =
            |why: &str| format!("{path:?} {why}. Give a PEM file with BEGIN CERTIFICATE blocks");
        let text = std::fs::read_to_string(&path)
            .map_err(|error| fault(&format!("can't be read as text: {error}")))?;
        // Pasted certificates often arrive indented or behind a byte order mark.
        let lines = text.trim_start_matches('\u{feff}').lines();
        let lines: Vec<_> = lines.map(str::trim).collect();
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()) {
            let added = certificate
                .ok()
                .and_then(|certificate| roots.add(certificate).ok());
            added.ok_or_else(|| fault("holds a damaged certificate"))?;
        }
        if roots.is_empty() {
            return Err(fault("holds no certificate"));
        }
        let roots = Arc::new(roots);
        Ok(Self { path, roots })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(resolvers: &[Resolver]) -> Vec<String> {
        resolvers.iter().map(Resolver::to_string).collect()
    }

    #[test]
    fn defaults_are_two_public_resolvers_and_then_their_https() {
        let settings = ProbeSettings::default();
        assert_eq!(
            names(&settings.resolvers),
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
    fn a_list_is_read_as_people_type_it() {
        let list = "127.0.0.1:5353, ::1,[::1]:53, https://doh.example/q,";
        assert_eq!(
            names(&Resolver::parse_list(list).unwrap()),
            ["127.0.0.1:5353", "::1", "https://doh.example/q"]
        );
    }

    #[test]
    fn every_fault_of_a_list_is_named_at_once() {
        let fault = Resolver::parse_list("dns.example,https://doh.example").unwrap_err();
        assert!(fault.contains("dns.example") && fault.contains("doh.example"));
    }

    #[test]
    fn a_list_of_nothing_is_refused() {
        assert!(Resolver::parse_list(",").is_err());
    }
}
