//! Looks the name up before an order is spent on it.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hickory_resolver::Resolver;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;

use crate::{Code, Context, Finding, Origin};

/// Fails only on evidence. If no resolver answers, the order may go ahead.
pub(super) async fn check(origin: &Origin, context: &Context) -> Result<(), Finding> {
    let host = origin.host();
    let lookups = context
        .resolvers
        .iter()
        .map(|resolver| addresses(host, *resolver));
    let answers: Vec<_> = futures::future::join_all(lookups)
        .await
        .into_iter()
        .flatten()
        .collect();
    // A private authority can reach private addresses.
    let is_public_authority = context
        .acme
        .directory
        .domain()
        .is_some_and(|name| name.ends_with(".letsencrypt.org"));
    let found = answers.concat();
    let message = match found.first() {
        None if !answers.is_empty() => {
            format!("{host} has no address in public DNS, so no certificate was ordered.")
        }
        Some(address) if is_public_authority && found.iter().all(is_private) => {
            format!(
                "{host} leads to {address}, which Let's Encrypt can't reach, so no certificate was ordered."
            )
        }
        _ => return Ok(()),
    };
    let remedy = format!(
        "Give {host} an A record with this machine's public address. edgeward then goes on by itself."
    );
    Err(Finding::new(Code::AcmeDnsNotReady, message, remedy))
}

/// `None` if the resolver did not answer.
async fn addresses(host: &str, resolver: SocketAddr) -> Option<Vec<IpAddr>> {
    let mut server = NameServerConfig::udp(resolver.ip());
    server
        .connections
        .iter_mut()
        .for_each(|connection| connection.port = resolver.port());
    let config = ResolverConfig::from_name_servers(vec![server]);
    let mut builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
    let options = builder.options_mut();
    options.timeout = Duration::from_secs(2);
    options.attempts = 1;
    options.use_hosts_file = ResolveHosts::Never;
    options.ip_strategy = LookupIpStrategy::Ipv4thenIpv6;
    match builder.build().ok()?.lookup_ip(format!("{host}.")).await {
        Ok(found) => Some(found.iter().collect()),
        Err(error) => error.is_no_records_found().then(Vec::new),
    }
}

fn is_private(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(ip) => {
            let shared_space = matches!(ip.octets(), [100, 64..=127, ..]);
            ip.is_loopback() || ip.is_private() || ip.is_link_local() || shared_space
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}
