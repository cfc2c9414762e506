//! A host that a command asks for, and the owner's rules about hosts.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    str::FromStr,
};

use url::Host;

/// The public package sources, with the hosts that their downloads come from.
const REGISTRIES: &str = "registry.npmjs.org registry.npmjs.com registry.yarnpkg.com repo.yarnpkg.com jsr.io npm.jsr.io
    nodejs.org pypi.org pypi.python.org files.pythonhosted.org conda.anaconda.org repo.anaconda.com
    crates.io index.crates.io static.crates.io static.rust-lang.org proxy.golang.org sum.golang.org
    repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org
    maven.google.com repo.clojars.org rubygems.org index.rubygems.org api.nuget.org globalcdn.nuget.org
    repo.packagist.org packagist.org repo.hex.pm builds.hex.pm pub.dev hackage.haskell.org
    cran.r-project.org cloud.r-project.org cpan.metacpan.org cdn.cocoapods.org";
/// Those that a name without a port stands for.
const WEB_PORTS: [u16; 2] = [80, 443];
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Destination {
    pub host: Host,
    pub port: u16,
}

impl Destination {
    /// Every spelling of a name or an address comes out the same.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self {
            host: parse_host(host)?,
            port,
        })
    }

    /// None for a name.
    pub fn address(&self) -> Option<SocketAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some((address, self.port).into()),
            Host::Ipv6(address) => Some((address, self.port).into()),
        }
    }

    pub fn is_registry(&self) -> bool {
        let is_listed = |name: &str| REGISTRIES.split_whitespace().any(|known| known == name);
        WEB_PORTS.contains(&self.port)
            && matches!(&self.host, Host::Domain(name) if is_listed(name))
    }

    /// The narrowest one that covers it.
    pub fn rule(&self) -> HostRule {
        self.address().map_or_else(
            || HostRule::Name {
                name: self.host.to_string(),
                is_wildcard: false,
                port: Some(self.port).filter(|port| !WEB_PORTS.contains(port)),
            },
            HostRule::Address,
        )
    }
}

fn parse_host(text: &str) -> Option<Host> {
    let is_label = |label: &str| {
        !label.is_empty() && (label.chars()).all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) if name == "localhost" => Some(Host::Ipv4(Ipv4Addr::LOCALHOST)),
        Host::Domain(name) => (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label))
            .then_some(Host::Domain(name)),
        Host::Ipv6(address) => {
            Some((address.to_ipv4_mapped()).map_or(Host::Ipv6(address), Host::Ipv4))
        }
        address => Some(address),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostRule {
    Registries,
    Name {
        name: String,
        /// It stands for all that lie below the name.
        is_wildcard: bool,
        port: Option<u16>,
    },
    /// The only kind that opens a private address.
    Address(SocketAddr),
}

super::written_as_text!(HostRule);

impl HostRule {
    pub fn covers(&self, to: &Destination) -> bool {
        match (self, &to.host) {
            (Self::Registries, _) => to.is_registry(),
            (Self::Address(address), _) => to.address() == Some(*address),
            (
                Self::Name {
                    name,
                    is_wildcard,
                    port,
                },
                Host::Domain(asked),
            ) => {
                let fits = |before: &str| match is_wildcard {
                    true => before.ends_with('.'),
                    false => before.is_empty(),
                };
                asked.strip_suffix(name).is_some_and(fits)
                    && port.map_or(WEB_PORTS.contains(&to.port), |port| port == to.port)
            }
            (Self::Name { .. }, _) => false,
        }
    }
}

impl FromStr for HostRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "write `registries`, or a host such as `example.com`, `*.example.com`, `example.com:8443` or `127.0.0.1:5432`, with no scheme or path";
        if text == "registries" {
            return Ok(Self::Registries);
        }
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => {
                let port = port.parse().ok().filter(|port| *port != 0);
                (host, Some(port.ok_or(FORMS)?))
            }
            None => (text, None),
        };
        let below = host.strip_prefix("*.");
        let to = Destination::new(below.unwrap_or(host), port.unwrap_or_default()).ok_or(FORMS)?;
        let name = to.host.to_string();
        match to.address() {
            Some(_) if below.is_some() => Err(FORMS),
            Some(_) if port.is_none() => Err("an address needs its port, as in `127.0.0.1:5432`"),
            Some(address) => Ok(Self::Address(address)),
            None if below.is_some() && !name.contains('.') => {
                Err("that wildcard covers a whole top-level domain; name a domain in it")
            }
            None if name == "registries" && port.is_none() => Err(FORMS),
            None => Ok(Self::Name {
                name,
                is_wildcard: below.is_some(),
                port,
            }),
        }
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registries => f.write_str("registries"),
            Self::Address(address) => address.fmt(f),
            Self::Name {
                name,
                is_wildcard,
                port,
            } => {
                write!(f, "{}{name}", if *is_wildcard { "*." } else { "" })?;
                // A machine called `registries` must not read back as all of them.
                let port = port.or((name == "registries").then_some(443));
                port.map_or(Ok(()), |port| write!(f, ":{port}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_what_it_names_and_no_lookalike() {
        for (rule, host, port, covered) in [
            ("example.com", "EXAMPLE.com.", 443, true),
            ("example.com", "example.com", 22, false),
            ("example.com", "www.example.com", 443, false),
            ("example.com", "badexample.com", 443, false),
            ("*.example.com", "a.b.example.com", 80, true),
            ("*.example.com", "example.com", 443, false),
            ("*.example.com", "badexample.com", 443, false),
            ("example.com:8443", "example.com", 443, false),
            ("registries", "pypi.org", 443, true),
            ("registries", "pypi.org.example.com", 443, false),
            ("localhost:5432", "0x7f.1", 5432, true),
            ("127.0.0.1:5432", "[::ffff:127.0.0.1]", 5432, true),
            ("127.0.0.1:5432", "127.0.0.1", 5433, false),
        ] {
            let to = Destination::new(host, port).unwrap();
            let parsed: HostRule = rule.parse().unwrap();
            assert_eq!(parsed.covers(&to), covered, "{rule} {host}:{port}");
        }
        for bad in [
            "",
            "*",
            "*.com",
            "https://a.b",
            "a.b/c",
            "10.0.0.1",
            "a.b:0",
        ] {
            assert!(bad.parse::<HostRule>().is_err(), "{bad}");
        }
        let lookalike = Destination::new("registries", 443).unwrap().rule();
        assert_ne!(lookalike.to_string().parse(), Ok(HostRule::Registries));
    }

    #[test]
    fn fuzz_host_rule() {
        let seeds = [
            "*.bücher.example:8443",
            "[::1]:5432",
            "registries",
            "localhost:80",
        ];
        edgeward_fuzz::text(seeds, |text| {
            if let Ok(rule) = text.parse::<HostRule>() {
                assert_eq!(rule.to_string().parse(), Ok(rule));
            }
        });
    }
}
