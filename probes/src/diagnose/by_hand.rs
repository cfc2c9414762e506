//! The `dig` and `curl` lines with which a person can see a finding for themselves.

use std::net::IpAddr;

use http::Method;

use super::ShownBy;
use crate::{
    observation::{Family, Lookup, Observation},
    settings::Resolver,
    target::port_of,
};

/// Short enough to read. Any request draws the challenge, and an open server answers it too.
const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
const MAX_WORD_BYTES: usize = 500;

pub fn lines(seen: &Observation, shown_by: Option<ShownBy>) -> Vec<String> {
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

fn curl(seen: &Observation, request: ShownBy) -> Option<String> {
    let url = &request.exchange.url;
    let is_head = request
        .request
        .is_some_and(|sent| sent.method == Method::HEAD);
    let mut words = vec![if is_head { "-I" } else { "-i" }.to_owned()];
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
    let mut url = url.clone();
    match request.request {
        Some(sent) if !is_head => {
            option("-X", sent.method.as_str());
            for (name, value) in &sent.headers {
                option("-H", &format!("{name}: {value}"));
            }
            if (1..=MAX_WORD_BYTES).contains(&sent.body.len()) {
                option("-d", &sent.body);
            }
            if url.as_str().len() > MAX_WORD_BYTES {
                url.set_query(None);
            }
        }
        None if url == *seen.target.url() => option("--json", PING),
        _ => {}
    }
    words.push(url.to_string());
    command("curl", &words).filter(|_| {
        matches!(url.scheme(), "https" | "http") && url.as_str().len() <= MAX_WORD_BYTES
    })
}

/// Quotes for a POSIX shell, leaving bare the marks that these commands are usually written with.
fn command(program: &str, words: &[String]) -> Option<String> {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word
                .chars()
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
