//! Findings about the URL and its name.

use std::net::IpAddr;

use edgeward_common::finding::{Code, Finding};

use super::list;
use crate::{
    observation::{Answer, Family, Lookup, Observation},
    target::{Target, is_private},
};

pub fn judge(seen: &Observation) -> Vec<Finding> {
    if !seen.target.is_https() {
        return vec![Finding::new(
            Code::UrlNotHttps,
            "The URL starts with http://, and hosted clients connect only over HTTPS.",
            "Put the server behind an edge that ends TLS, and probe its https:// URL.",
        )];
    }
    port_warning(&seen.target)
        .into_iter()
        .chain(name(seen))
        .collect()
}

/// The one finding that needs no probe.
pub fn port_warning(target: &Target) -> Option<Finding> {
    (target.is_https() && target.port() != 443).then(|| {
        Finding::new(
            Code::PortNot443,
            format!(
                "The URL uses port {}. claude.ai is widely reported to connect to port 443 only.",
                target.port()
            ),
            "Serve on port 443 if Claude is to connect.",
        )
    })
}

fn name(seen: &Observation) -> Option<Finding> {
    let host = seen.target.host();
    if let Some(ip) = seen.dns.literal {
        return if is_private(ip) {
            Some(private(host, ip))
        } else {
            ip.is_ipv6().then(|| no_ipv4(host))
        };
    }
    let for_ipv4: Vec<_> = seen
        .dns
        .trusted()
        .filter(|lookup| lookup.family == Family::V4)
        .collect();
    if for_ipv4.is_empty() {
        return Some(offline(&seen.dns.lookups));
    }
    let private_at = |lookup: &Lookup| {
        let same_resolver = seen
            .dns
            .trusted()
            .filter(|other| other.resolver == lookup.resolver);
        same_resolver
            .flat_map(Lookup::addresses)
            .copied()
            .find(|&ip| is_private(ip))
    };
    let (good, bad): (Vec<&Lookup>, Vec<&Lookup>) = for_ipv4
        .iter()
        .partition(|lookup| !lookup.addresses().is_empty() && private_at(lookup).is_none());
    let private_address = bad.iter().find_map(|lookup| private_at(lookup));
    let resolvers = |lookups: &[&Lookup]| list(lookups.iter().map(|lookup| &lookup.resolver));
    if bad.is_empty() {
        None
    } else if !good.is_empty() {
        let says = private_address.map_or("has no address for it".to_owned(), |ip| {
            format!("gives the private {ip}")
        });
        Some(Finding::new(
            Code::DnsResolversDisagree,
            format!(
                "{} resolves {host}, but {} {says}. Some clients won't find it.",
                resolvers(&good),
                resolvers(&bad)
            ),
            "For a new or changed name, wait: resolvers remember an absence for 5 to 30 minutes. \
             If it lasts, check that all the domain's name servers hold the record.",
        ))
    } else if let Some(ip) = private_address {
        Some(private(host, ip))
    } else if !seen.dns.public_addresses().is_empty() {
        Some(no_ipv4(host))
    } else if bad.iter().all(|lookup| lookup.answer == Answer::ZoneBroken) {
        Some(Finding::new(
            Code::DnsNoRecord,
            format!(
                "The name servers of {host} fail (SERVFAIL at {}), so no client can find it.",
                resolvers(&bad)
            ),
            "Check the domain's name servers and its DNSSEC records at the registrar.",
        ))
    } else {
        Some(Finding::new(
            Code::DnsNoRecord,
            format!(
                "Public DNS has no address for {host} (asked {}), so no client can find it.",
                resolvers(&bad)
            ),
            "Check the spelling, and add the name's record at your DNS provider. A new name can take 10 minutes to appear.",
        ))
    }
}

fn offline(lookups: &[Lookup]) -> Finding {
    Finding::new(
        Code::ProbeOffline,
        format!(
            "No outside resolver answered (asked {}), so the probe can't tell whether clients get through.",
            list(lookups.iter().map(|lookup| &lookup.resolver))
        ),
        "Check this machine's network. If it blocks those resolvers, name one that it allows in PROBE_RESOLVERS.",
    )
}

fn private(host: &str, ip: IpAddr) -> Finding {
    Finding::new(
        Code::DnsPrivateAddress,
        format!(
            "{host} leads to the private address {ip}. It may work from here, but hosted clients refuse it."
        ),
        "Publish only public addresses for the name. With no public address, use a tunnel or Tailscale Funnel.",
    )
}

fn no_ipv4(host: &str) -> Finding {
    Finding::new(
        Code::DnsNoIpv4,
        format!("{host} has only an IPv6 address, and Claude connects over IPv4 only."),
        "Add an A record, or put a tunnel in front.",
    )
}
