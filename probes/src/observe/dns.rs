//! Asks each outside resolver separately, with no cache and no hosts file.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use hickory_resolver::{
    TokioResolver,
    config::{NameServerConfig, ResolveHosts, ResolverConfig},
    net::{DnsError, NetError, runtime::TokioRuntimeProvider},
    proto::{
        op::ResponseCode,
        rr::{Name, RecordType},
    },
};
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::tls::Trust;
use crate::{
    observation::{Answer, Family, Lookup, Resolution},
    settings::{ProbeSettings, Resolver},
    target::{literal_address, port_of},
};

/// For one question, tries over UDP included.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long port 53 has before DNS over HTTPS is asked as well.
const HEAD_START: Duration = Duration::from_millis(600);
/// How long the other resolvers have once one has given an address.
const GRACE: Duration = Duration::from_millis(600);

pub async fn resolve(url: &Url, settings: &ProbeSettings, trust: &Trust) -> Resolution {
    let mut resolution = Resolution {
        literal: literal_address(url),
        ..Resolution::default()
    };
    let (None, Some(host)) = (resolution.literal, url.host_str()) else {
        return resolution;
    };
    let started = Instant::now();
    let questions = |plain: bool| {
        let resolvers = settings
            .resolvers
            .iter()
            .filter(move |resolver| resolver.is_plain() == plain);
        resolvers.flat_map(|resolver| [Family::V4, Family::V6].map(|family| (resolver, family)))
    };
    let look_up = |(resolver, family)| look_up(host, resolver, family, settings, trust);
    let mut pending: FuturesUnordered<_> = questions(true).map(look_up).collect();
    let mut in_reserve = Some(questions(false));
    let mut until = started + HEAD_START;
    let mut has_address = false;
    loop {
        if let Ok(Some(lookup)) = timeout_at(until, pending.next()).await {
            resolution.lookups.push(lookup);
            if !has_address && resolution.public_addresses().iter().any(IpAddr::is_ipv4) {
                has_address = true;
                until = Instant::now() + GRACE.max(started.elapsed().min(PATIENCE / 2));
            }
            continue;
        }
        let looks_right = has_address && !resolution.lookups.iter().any(Lookup::has_private);
        let Some(reserve) = in_reserve.take().filter(|_| !looks_right) else {
            break;
        };
        pending.extend(reserve.map(look_up));
        until = Instant::now() + PATIENCE;
    }
    let rank = |lookup: &Lookup| {
        settings
            .resolvers
            .iter()
            .position(|resolver| *resolver == lookup.resolver)
    };
    resolution
        .lookups
        .sort_by_key(|lookup| (rank(lookup), lookup.family == Family::V6));
    // A resolver that never replied is still one that was asked.
    for resolver in &settings.resolvers {
        let was_asked = resolver.is_plain() || !has_address;
        if was_asked
            && !resolution
                .lookups
                .iter()
                .any(|lookup| lookup.resolver == *resolver)
        {
            resolution.lookups.push(Lookup {
                resolver: resolver.clone(),
                family: Family::V4,
                answer: Answer::Silent,
            });
        }
    }
    resolution.took = started.elapsed();
    resolution
}

async fn look_up(
    host: &str,
    resolver: &Resolver,
    family: Family,
    settings: &ProbeSettings,
    trust: &Trust,
) -> Lookup {
    let answer = async {
        let server = match resolver {
            Resolver::Plain(address) => plain_server(address),
            Resolver::Https { url, address } => {
                let name = url.host_str()?.trim_matches(['[', ']']);
                let address = match address {
                    Some(address) => *address,
                    None => bootstrap(name, settings, trust).await?,
                };
                on_port(
                    NameServerConfig::https(address, name.into(), Some(url.path().into())),
                    port_of(url),
                )
            }
        };
        ask(server, host, family, trust).await
    };
    let answer = timeout(PATIENCE, answer)
        .await
        .ok()
        .flatten()
        .unwrap_or(Answer::Silent);
    Lookup {
        resolver: resolver.clone(),
        family,
        answer,
    }
}

/// The address of a resolver that was given by name.
async fn bootstrap(name: &str, settings: &ProbeSettings, trust: &Trust) -> Option<IpAddr> {
    let plain = settings
        .resolvers
        .iter()
        .filter_map(|resolver| match resolver {
            Resolver::Plain(address) => Some(plain_server(address)),
            Resolver::Https { .. } => None,
        });
    let mut answers: FuturesUnordered<_> = plain
        .map(|server| ask(server, name, Family::V4, trust))
        .collect();
    while let Some(answer) = answers.next().await {
        if let Some(Answer::Addresses(addresses)) = answer {
            return addresses.first().copied();
        }
    }
    None
}

fn plain_server(address: &SocketAddr) -> NameServerConfig {
    on_port(NameServerConfig::udp_and_tcp(address.ip()), address.port())
}

fn on_port(mut server: NameServerConfig, port: u16) -> NameServerConfig {
    for connection in &mut server.connections {
        connection.port = port;
    }
    server
}

async fn ask(
    server: NameServerConfig,
    host: &str,
    family: Family,
    trust: &Trust,
) -> Option<Answer> {
    let config = ResolverConfig::from_name_servers(vec![server]);
    let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
        .with_tls_config(trust.plain_config());
    let options = builder.options_mut();
    options.cache_size = 0;
    options.use_hosts_file = ResolveHosts::Never;
    options.timeout = PATIENCE;
    options.attempts = 0;
    let resolver = builder.build().ok()?;
    let record = match family {
        Family::V4 => RecordType::A,
        Family::V6 => RecordType::AAAA,
    };
    // The URL's host is ASCII already. One that DNS can't spell has no record.
    let Ok(name) = Name::from_ascii(format!("{}.", host.trim_end_matches('.'))) else {
        return Some(Answer::NoRecord);
    };
    match resolver.lookup(name, record).await {
        Ok(lookup) => {
            let addresses: Vec<_> = lookup
                .answers()
                .iter()
                .filter_map(|record| record.data.ip_addr())
                .collect();
            Some(if addresses.is_empty() {
                Answer::NoRecord
            } else {
                Answer::Addresses(addresses)
            })
        }
        Err(NetError::Dns(DnsError::NoRecordsFound(_))) => Some(Answer::NoRecord),
        // A forwarder that is cut off fails every question. One that knows the root blames the zone.
        Err(NetError::Dns(DnsError::ResponseCode(ResponseCode::ServFail))) => resolver
            .lookup(".", RecordType::NS)
            .await
            .ok()
            .map(|_| Answer::ZoneBroken),
        Err(_) => None,
    }
}
