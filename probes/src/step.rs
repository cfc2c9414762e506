//! The steps of a client's path, in the order that it takes them.

use edgeward_common::finding::Code;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter};
use ts_rs::TS;

/// Displays as the name that a person reads.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    TS,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Step {
    Url,
    Dns,
    Tcp,
    Tls,
    #[strum(serialize = "Edge")]
    Edge,
    #[strum(serialize = "OAuth")]
    Oauth,
}

impl Step {
    /// Where on the path a fault that a probe found lies.
    pub fn of(code: Code) -> Self {
        use Code::*;
        match code {
            UrlNotHttps | PortNot443 => Self::Url,
            ProbeOffline | DnsNoRecord | DnsNoIpv4 | DnsPrivateAddress | DnsResolversDisagree => {
                Self::Dns
            }
            TcpUnreachable | Ipv6Broken => Self::Tcp,
            TlsDropped
            | TlsExpired
            | TlsWrongName
            | TlsUntrusted
            | TlsExpiring
            | FunnelCertificateFailed => Self::Tls,
            McpUnprotected | OauthNoChallenge | OauthMetadataMissing | OauthOriginMismatch
            | OauthNoPkce | OauthNoRegistration => Self::Oauth,
            _ => Self::Edge,
        }
    }
}
