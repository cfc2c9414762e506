//! What `tailscale status --json` says about this machine.

use std::collections::BTreeMap;

use edgeward_common::text::printable;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::IgnoredAny};

use crate::{Code, Finding, Origin, edges::version_numbers};

const KEY_WARNING: SignedDuration = SignedDuration::from_hours(14 * 24);
const PORTS_CAPABILITY: &str = "https://tailscale.com/cap/funnel-ports?ports=";

/// Any field may be null or absent.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Status {
    pub version: Option<String>,
    backend_state: Option<String>,
    #[serde(rename = "AuthURL")]
    auth_url: Option<String>,
    health: Option<Vec<String>>,
    #[serde(rename = "Self")]
    own: Option<Own>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Own {
    #[serde(rename = "DNSName")]
    dns_name: Option<String>,
    online: Option<bool>,
    key_expiry: Option<Timestamp>,
    expired: Option<bool>,
    cap_map: Option<BTreeMap<String, IgnoredAny>>,
}

/// A node that is logged in and running.
#[derive(Clone, Debug)]
pub(super) struct Node {
    pub origin: Origin,
    /// The tailnet's policy allows Funnel on port 443.
    pub allowed: bool,
    /// It is connected to the control plane.
    pub online: bool,
    pub fetching_certificate: bool,
    pub bad_version: Option<Finding>,
    pub key_expiry: Option<Timestamp>,
}

impl Status {
    pub fn into_node(self) -> Result<Node, Finding> {
        self.check_running()?;
        let own = self.own.unwrap_or_default();
        let origin = Origin::parse(own.dns_name.as_deref().unwrap_or_default()).map_err(|_| {
            Finding::new(
                Code::FunnelNotAllowed,
                "This machine has no name in its tailnet, and Funnel needs one.",
                "Turn on MagicDNS and HTTPS at https://login.tailscale.com/admin/dns.",
            )
        })?;
        let mut health = self.health.iter().flatten();
        Ok(Node {
            origin,
            allowed: allows_funnel(&own.cap_map.unwrap_or_default()),
            online: own.online.unwrap_or(true),
            fetching_certificate: health.any(|line| line.contains("Fetching TLS certificate")),
            bad_version: self.version.as_deref().and_then(bad_version),
            key_expiry: own.key_expiry,
        })
    }

    fn check_running(&self) -> Result<(), Finding> {
        let log_in = |message| {
            let remedy = match self
                .auth_url
                .as_deref()
                .filter(|url| url.starts_with("https://"))
            {
                Some(url) => format!("Log in at {}", printable(url, 300)),
                None => "Run `tailscale up`. For a first login on Linux, run `sudo tailscale up --operator=$USER`.".to_owned(),
            };
            Finding::new(Code::TailscaleLoggedOut, message, remedy)
        };
        if self
            .own
            .as_ref()
            .is_some_and(|own| own.expired == Some(true))
        {
            return Err(log_in("This machine's Tailscale key has expired."));
        }
        Err(match self.backend_state.as_deref().unwrap_or("NoState") {
            "Running" => return Ok(()),
            "NeedsLogin" => log_in("Tailscale is logged out."),
            "NeedsMachineAuth" => Finding::new(
                Code::TailscaleLoggedOut,
                "This machine waits for approval in its tailnet.",
                "Approve it at https://login.tailscale.com/admin/machines.",
            ),
            "Starting" => Finding::new(
                Code::TailscaleNotRunning,
                "Tailscale is still connecting.",
                "Wait. edgeward continues by itself once it has.",
            ),
            "InUseOtherUser" => Finding::new(
                Code::FunnelPermissionDenied,
                "Another user of this machine is using Tailscale.",
                "Run edgeward as that user, or have them quit Tailscale.",
            ),
            state => Finding::new(
                Code::TailscaleNotRunning,
                format!(
                    "Tailscale is not connected (its state is {}).",
                    printable(state, 30)
                ),
                "Run `tailscale up`.",
            ),
        })
    }
}

impl Node {
    pub fn key_warning(&self, now: Timestamp) -> Option<Finding> {
        let is_near = |expiry: &Timestamp| (now..now + KEY_WARNING).contains(expiry);
        Some(Finding::new(
            Code::TailscaleKeyExpiring,
            format!(
                "This machine's Tailscale key expires on {}, and Funnel stops with it.",
                self.key_expiry.filter(is_near)?.strftime("%Y-%m-%d")
            ),
            "Choose \"Disable key expiry\" for it at https://login.tailscale.com/admin/machines.",
        ))
    }

    pub fn when_tls_dropped(&self) -> Finding {
        match &self.bad_version {
            Some(finding) => finding.clone(),
            None if !self.online => Finding::new(
                Code::TailscaleNotRunning,
                "Tailscale runs, but can't reach its coordination server.",
                "Check this machine's network; `tailscale status` says more.",
            ),
            None => Finding::new(
                Code::FunnelDesync,
                "Funnel is on here, but Tailscale's public relays drop connections to this machine.",
                "If it stays so, restart the Tailscale daemon (`sudo systemctl restart tailscaled` on Linux). \
                 Then try removing and restoring the `funnel` attribute in the tailnet's policy.",
            ),
        }
    }
}

fn allows_funnel(capabilities: &BTreeMap<String, IgnoredAny>) -> bool {
    let has_443 = |ports: &str| {
        ports.split(',').any(|range| {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            matches!(
                (low.parse::<u16>(), high.parse::<u16>()),
                (Ok(..=443), Ok(443..))
            )
        })
    };
    let ports = capabilities
        .keys()
        .find_map(|key| key.strip_prefix(PORTS_CAPABILITY));
    capabilities.contains_key("funnel")
        && capabilities.contains_key("https")
        && ports.is_none_or(has_443)
}

fn bad_version(version: &str) -> Option<Finding> {
    let [1, 102, patch @ (0 | 1)] = version_numbers(version)? else {
        return None;
    };
    Some(Finding::new(
        Code::TailscaleBadVersion,
        format!("Tailscale 1.102.{patch} rejects every Funnel connection."),
        "Update to 1.102.2 or later (`tailscale update`).",
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(status: Value) -> Result<Node, Finding> {
        serde_json::from_value::<Status>(status)
            .unwrap()
            .into_node()
    }

    #[test]
    fn each_state_is_a_named_finding() {
        for (status, code) in [
            (
                json!({"BackendState": null, "Self": null, "Health": null}),
                Code::TailscaleNotRunning,
            ),
            (
                json!({"BackendState": "NeedsMachineAuth"}),
                Code::TailscaleLoggedOut,
            ),
            (
                json!({"BackendState": "InUseOtherUser"}),
                Code::FunnelPermissionDenied,
            ),
            (
                json!({"BackendState": "Running", "Self": {"Expired": true}}),
                Code::TailscaleLoggedOut,
            ),
            (
                json!({"BackendState": "Running", "Self": {"DNSName": ""}}),
                Code::FunnelNotAllowed,
            ),
        ] {
            assert_eq!(node(status).unwrap_err().code, code);
        }
    }

    #[test]
    fn port_443_must_be_among_the_allowed() {
        for (ports, allowed) in [
            ("443,8443", true),
            ("80,400-500", true),
            ("8443,10000", false),
        ] {
            let caps =
                json!({"funnel": null, "https": null, format!("{PORTS_CAPABILITY}{ports}"): null});
            let status = json!({"BackendState": "Running", "Self": {"DNSName": "a.ts.net.", "CapMap": caps}});
            assert_eq!(node(status).unwrap().allowed, allowed, "{ports}");
        }
    }

    #[test]
    fn exactly_two_versions_are_bad() {
        let versions = [
            "1.100.1",
            "1.102.0",
            "1.102.1-t0dfe",
            "1.102.2",
            "1.102.10",
            "dev",
        ];
        assert_eq!(
            versions.map(|v| bad_version(v).is_some()),
            [false, true, true, false, false, false]
        );
    }

    #[test]
    fn fuzz_tailscale_status() {
        let long_link = json!({"BackendState": "NeedsLogin", "AuthURL": "https://a/".repeat(90)});
        let seeds = [
            &long_link.to_string(),
            r#"{"BackendState":"NeedsLogin","AuthURL":"https://a/\u001b","Self":{"Expired":false}}"#,
            r#"{"BackendState":"Stopped\n","Health":null}"#,
            r#"{"Version":"1.102.1-t0","BackendState":"Running","Health":["Fetching TLS certificate"],
                "Self":{"DNSName":"a.ts.net.","Online":false,"KeyExpiry":"1970-01-02T00:00:00Z","CapMap":
                {"funnel":null,"https":[],"https://tailscale.com/cap/funnel-ports?ports=80,400-500":null}}}"#,
        ];
        edgeward_fuzz::text(seeds, |text| {
            let (Ok(status), Ok(json @ Value::Object(_))) = (
                serde_json::from_str::<Status>(text),
                serde_json::from_str(text),
            ) else {
                return;
            };
            let findings = match status.into_node() {
                Ok(node) => {
                    assert_eq!(json["BackendState"], "Running");
                    assert_ne!(json["Self"]["Expired"], true);
                    assert!(!node.allowed || json["Self"]["CapMap"].get("funnel").is_some());
                    [
                        Some(node.when_tls_dropped()),
                        node.key_warning(Timestamp::UNIX_EPOCH),
                    ]
                }
                Err(finding) => [Some(finding), None],
            };
            for Finding {
                message, remedy, ..
            } in findings.into_iter().flatten()
            {
                for shown in [message, remedy] {
                    assert!(!shown.contains(char::is_control) && shown.chars().count() <= 800);
                }
            }
        });
    }
}
