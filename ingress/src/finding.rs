//! What is wrong with an edge, as data.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident,)*) => {
        /// The stable name of a finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn severity(self) -> Severity {
                match self {
                    $(Self::$variant => Severity::$severity,)*
                }
            }
        }
    };
}

codes! {
    TailscaleMissing "tailscale_missing" Error,
    TailscaleNotRunning "tailscale_not_running" Error,
    TailscaleLoggedOut "tailscale_logged_out" Error,
    TailscaleBadVersion "tailscale_bad_version" Error,
    TailscaleKeyExpiring "tailscale_key_expiring" Warning,
    TailscaleRenamed "tailscale_renamed" Warning,
    FunnelNotAllowed "funnel_not_allowed" Error,
    FunnelPermissionDenied "funnel_permission_denied" Error,
    FunnelPortInUse "funnel_port_in_use" Error,
    FunnelNotApplied "funnel_not_applied" Error,
    FunnelDesync "funnel_desync" Error,
    FunnelLedgerDamaged "funnel_ledger_damaged" Warning,
    CloudflaredMissing "cloudflared_missing" Error,
    CloudflaredTooOld "cloudflared_too_old" Error,
    TunnelExited "tunnel_exited" Error,
    TunnelDisconnected "tunnel_disconnected" Error,
    TunnelCredentialsMissing "tunnel_credentials_missing" Error,
    TunnelCredentialsRefused "tunnel_credentials_refused" Error,
    TunnelWrongRoute "tunnel_wrong_route" Error,
    TunnelSecondConnector "tunnel_second_connector" Warning,
    TunnelUdpBlocked "tunnel_udp_blocked" Warning,
    TunnelClientMissing "tunnel_client_missing" Error,
    AcmeCannotListen "acme_cannot_listen" Error,
    AcmeDnsNotReady "acme_dns_not_ready" Error,
    AcmeOrderFailed "acme_order_failed" Error,
    AcmeRenewalFailed "acme_renewal_failed" Warning,
    EdgeStateUnwritable "edge_state_unwritable" Error,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}

/// One fault and what to do about it. Both texts are safe to print, and hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} {remedy}")]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(code: Code, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        Self {
            code,
            severity: code.severity(),
            message: edgeward_common::text::printable(message.as_ref(), 800),
            remedy: edgeward_common::text::printable(remedy.as_ref(), 800),
        }
    }
}
