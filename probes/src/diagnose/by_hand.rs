//! The `dig` and `curl` lines with which a person can see a finding for themselves.

use std::net::IpAddr;

use super::Request;
use crate::{
    observation::{Family, Lookup, Observation},
    settings::Resolver,
    target::port_of,
};

/// Short enough to read. Any request draws the challenge, and an open server answers it too.
const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

pub fn lines(seen: &Observation, shown_by: Option<Request>) -> Vec<String> {
    let mut lookups = seen.dns.lookups.iter();
    let dig = |lookup: &Lookup| dig(seen.target.host(), lookup);
    let Some(request) = shown_by else {
        let asked = lookups.filter(|lookup| lookup.family == Family::V4);
        return asked.filter_map(dig).collect();
    };
    let gave_address = lookups.find(|lookup| lookup.addresses().contains(&request.walk.address));
    let dug = gave_address.and_then(dig);
    dug.into_iter().chain(curl(seen, request)).collect()
}

fn dig(host: &str, lookup: &Lookup) -> Option<String> {
    let (mut words, port) = match &lookup.resolver {
        Resolver::Plain(address) => (
            vec![format!("@{}", address.ip())],
            Some(address.port()).filter(|&port| port != 53),
        ),
        Resolver::Https { url, .. } => (
            vec![
                format!("@{}", url.host_str()?.trim_matches(['[', ']'])),
                format!("+https={}", url.path()),
            ],
            url.port(),
        ),
    };
    words.extend(
        port.into_iter()
            .flat_map(|port| ["-p".to_owned(), port.to_string()]),
    );
    let record = if lookup.family == Family::V4 {
        "A"
    } else {
        "AAAA"
    };
    words.extend([host, record].map(str::to_owned));
    command("dig", &words)
}

fn curl(seen: &Observation, request: Request) -> Option<String> {
    let url = &request.exchange.url;
    let mut words = vec!["-i".to_owned()];
    let mut option = |name: &str, value: &str| words.extend([name, value].map(str::to_owned));
    if url.origin() == seen.target.url().origin() && seen.dns.literal.is_none() {
        let address = match request.walk.address {
            IpAddr::V4(ip) => ip.to_string(),
            IpAddr::V6(ip) => format!("[{ip}]"),
        };
        option(
            "--resolve",
            &format!("{}:{}:{address}", url.host_str()?, port_of(url)),
        );
    }
    if let Some(file) = &seen.ca_file {
        option("--cacert", file);
    }
    if let Some(agent) = request.agent {
        option("-A", agent.user_agent);
    }
    if url == seen.target.url() {
        option("--json", PING);
    }
    words.push(url.to_string());
    command("curl", &words)
        .filter(|_| matches!(url.scheme(), "https" | "http") && url.as_str().len() <= 500)
}

/// Quotes for a POSIX shell, leaving bare the marks that these commands are usually written with.
fn command(program: &str, words: &[String]) -> Option<String> {
    let is_plain = |word: &str| {
        word.chars()
            .all(|c| c.is_ascii_alphanumeric() || "@+=:./-_".contains(c))
    };
    let quoted = words.iter().map(|word| {
        if is_plain(word) {
            Some(word.into())
        } else {
            shlex::try_quote(word).ok()
        }
    });
    Some(format!(
        "{program} {}",
        quoted.collect::<Option<Vec<_>>>()?.join(" ")
    ))
}
