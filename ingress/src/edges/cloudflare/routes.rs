//! Where cloudflared sends our host name. Routes from the dashboard replace `--url`.

use std::net::SocketAddr;

use edgeward_common::text::printable;
use serde_json::Value;

use crate::{Code, Finding, Origin, origin::leads_to_gate};

/// Reads the reply to `/config`. The first rule that matches wins, as in cloudflared.
pub(super) fn check(
    config: &Value,
    origin: &Origin,
    gate: SocketAddr,
    socket: SocketAddr,
) -> Option<Finding> {
    let host = origin.host();
    let rules = config["config"]["ingress"].as_array()?;
    let rule = rules.iter().find(|rule| covers(rule, host));
    let service = rule
        .and_then(|rule| rule["service"].as_str())
        .unwrap_or("http_status:404");
    if leads_to_gate(service, gate) || leads_to_gate(service, socket) {
        return None;
    }
    let message = if service.starts_with("http_status:") {
        format!("The tunnel has no route for all of {host}.")
    } else {
        format!(
            "The tunnel sends {host} to {}, not to edgeward.",
            printable(service, 100)
        )
    };
    let remedy = format!(
        "In Cloudflare's dashboard, give the tunnel the public hostname {host}, with no path, and the service {}.",
        Origin::loopback(gate)
    );
    Some(Finding::new(Code::TunnelWrongRoute, message, remedy))
}

/// A rule for some paths only does not count: OAuth needs the whole host.
fn covers(rule: &Value, host: &str) -> bool {
    let pattern = rule["hostname"]
        .as_str()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let host_matches = match pattern.strip_prefix('*') {
        Some(suffix) => host.ends_with(suffix),
        None => pattern.is_empty() || pattern == host,
    };
    let path = rule["path"]
        .as_str()
        .unwrap_or_default()
        .trim_start_matches('^');
    host_matches && matches!(path, "" | "*" | ".*" | "/" | "/*" | "/.*")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_rule_for_the_whole_host_decides() {
        let (gate, other) = ("http://localhost:9999", "http://localhost:3000");
        for (rules, fault) in [
            (vec![("", None, gate)], None),
            (
                vec![
                    ("app.example.com", None, other),
                    ("MCP.example.com", None, gate),
                ],
                None,
            ),
            (vec![("*.example.com", Some(".*"), gate)], None),
            (
                vec![
                    ("mcp.example.com", Some("^/blog"), other),
                    ("*", None, gate),
                ],
                None,
            ),
            (
                vec![
                    ("*.example.com", None, other),
                    ("mcp.example.com", None, gate),
                ],
                Some(other),
            ),
            (
                vec![("mcp.example.com", None, "https://localhost:9999")],
                Some("https://"),
            ),
            (
                vec![
                    ("mcp.example.com", Some("mcp"), gate),
                    ("", None, "http_status:404"),
                ],
                Some("no route"),
            ),
        ] {
            let rule =
                |(host, path, service)| json!({"hostname": host, "path": path, "service": service});
            let config =
                json!({"config": {"ingress": rules.into_iter().map(rule).collect::<Vec<_>>()}});
            let origin = Origin::parse("mcp.example.com").unwrap();
            match (
                check(
                    &config,
                    &origin,
                    ([127, 0, 0, 1], 9999).into(),
                    ([127, 0, 0, 1], 40_000).into(),
                ),
                fault,
            ) {
                (Some(finding), Some(fault)) => {
                    assert!(finding.message.contains(fault), "{finding}")
                }
                (finding, fault) => assert!(finding.is_none() && fault.is_none(), "{config}"),
            }
        }
    }
}
