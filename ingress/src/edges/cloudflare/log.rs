//! cloudflared's log: JSON lines, except for fatal errors, which are plain text.

use std::net::SocketAddr;

use serde::Deserialize;

use crate::tunnel::Heard;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Line {
    level: String,
    message: String,
    error: String,
    status_code: serde_json::Value,
    suggested_protocol: String,
}

impl Line {
    pub fn parse(text: &str) -> Self {
        if text.starts_with('{') {
            // One that was cut short, as a visitor's long URL can make it, tells nothing.
            return serde_json::from_str(text).unwrap_or_default();
        }
        Self {
            level: "fatal".into(),
            message: text.trim().into(),
            ..Self::default()
        }
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        let address = self.message.strip_prefix("Starting metrics server on ")?;
        let address: SocketAddr = address.strip_suffix("/metrics")?.parse().ok()?;
        address.ip().is_loopback().then_some(address)
    }

    pub fn classify(self) -> Option<Heard> {
        let rate_limited = self
            .status_code
            .as_str()
            .is_some_and(|code| code.starts_with("429"));
        match self.message.as_str() {
            // One request's failure. Its error can quote what a visitor sent.
            "" | "failed to serve incoming request" | "Request failed" => None,
            "Registered tunnel connection"
            | "Unregistered tunnel connection"
            | "Lost connection with the edge"
            | "Connection terminated"
            | "Updated to new configuration" => Some(Heard::Change),
            _ if self.error.contains("Unauthorized") => Some(Heard::Unauthorized(Some(self.error))),
            _ if rate_limited => Some(Heard::Refused("too many requests".into())),
            "Failed to dial a quic connection" if !self.error.contains("unreachable") => {
                Some(Heard::QuicFailed)
            }
            // All that is said of a refusal over QUIC. Over HTTP/2 the reason is given.
            _ if self
                .error
                .starts_with("control stream encountered a failure") =>
            {
                Some(Heard::Unauthorized(None))
            }
            "precheck complete" if self.suggested_protocol == "http2" => Some(Heard::QuicFailed),
            // What every shutdown says, and the hint after a fatal error.
            "no more connections active and exiting" => None,
            hint if hint.starts_with("See 'cloudflared") => None,
            _ if !matches!(self.level.as_str(), "error" | "fatal") => None,
            _ if self.error.is_empty() => Some(Heard::Complaint(self.message)),
            message => Some(Heard::Complaint(format!("{message}: {}", self.error))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded() -> Vec<(&'static str, Option<Heard>)> {
        let complaint = |text: &str| Some(Heard::Complaint(text.into()));
        vec![
            (
                r#"{"connIndex":0,"event":0,"level":"info","location":"tst01","message":"Registered tunnel connection","protocol":"http2"}"#,
                Some(Heard::Change),
            ),
            (
                r#"{"connIndex":0,"error":"Unauthorized: Invalid tunnel secret","level":"error","message":"Register tunnel error from server side"}"#,
                Some(Heard::Unauthorized(Some(
                    "Unauthorized: Invalid tunnel secret".into(),
                ))),
            ),
            (
                r#"{"error":"failed to dial to edge with quic: timeout: no recent network activity","level":"error","message":"Failed to dial a quic connection"}"#,
                Some(Heard::QuicFailed),
            ),
            (
                r#"{"connIndex":0,"error":"control stream encountered a failure while serving","level":"error","message":"Serve tunnel error"}"#,
                Some(Heard::Unauthorized(None)),
            ),
            (
                r#"{"hard_fail":false,"level":"info","message":"precheck complete","suggested_protocol":"http2"}"#,
                Some(Heard::QuicFailed),
            ),
            (
                r#"{"error":"invalid character 'e'","level":"error","message":"Error unmarshaling QuickTunnel response: error code: 1015","status_code":"429 Too Many Requests"}"#,
                Some(Heard::Refused("too many requests".into())),
            ),
            (
                r#"{"error":"some other refusal","level":"error","message":"Initiating shutdown"}"#,
                complaint("Initiating shutdown: some other refusal"),
            ),
            (
                "Provided Tunnel token is not valid.",
                complaint("Provided Tunnel token is not valid."),
            ),
            ("See 'cloudflared tunnel run --help'.", None),
            (
                r#"{"error":"Unable to reach the origin service.","event":1,"level":"error"}"#,
                None,
            ),
            (
                r#"{"level":"warn","message":"Unable to lookup protocol percentage."}"#,
                None,
            ),
        ]
    }

    #[test]
    fn recorded_lines_are_classified() {
        for (line, expected) in recorded() {
            assert_eq!(Line::parse(line).classify(), expected, "{line}");
        }
    }

    #[test]
    fn only_a_loopback_metrics_address_is_believed() {
        let address = |host| {
            let line =
                format!(r#"{{"message":"Starting metrics server on {host}:38459/metrics"}}"#);
            Line::parse(&line).metrics_address()
        };
        assert_eq!(address("127.0.0.1"), "127.0.0.1:38459".parse().ok());
        assert_eq!(address("192.0.2.1"), None);
    }

    #[test]
    fn fuzz_cloudflared_log() {
        let more = [
            r#"{"message":"Starting metrics server on [::1]:1/metrics"}"#,
            r#"invalid header field value for "Unauthorized""#,
        ];
        let seeds = recorded().into_iter().map(|(line, _)| line).chain(more);
        edgeward_fuzz::text(seeds, |text| {
            let line = Line::parse(text);
            assert!(
                line.metrics_address()
                    .is_none_or(|address| address.ip().is_loopback())
            );
            assert_ne!(line.classify(), Some(Heard::Complaint(String::new())));

            // Whatever a visitor gets into the log says nothing about the tunnel, whole or cut.
            for message in ["", "failed to serve incoming request", "Request failed"] {
                let line = serde_json::json!({"level": "error", "error": text, "message": message});
                let line = line.to_string();
                assert_eq!(Line::parse(&line).classify(), None);
                assert_eq!(Line::parse(&line[..line.len() - 2]).classify(), None);
            }
        });
    }
}
