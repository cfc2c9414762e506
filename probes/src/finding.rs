//! What a probe concludes: a stable code, and words for a person.

use serde::{Deserialize, Serialize};

/// How much a finding matters. Sorts with errors first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// The steps of a client's path, in the order that it takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Url,
    Dns,
    Tcp,
    Tls,
    Edge,
    Oauth,
}

impl Step {
    pub const ALL: [Step; 6] = [
        Step::Url,
        Step::Dns,
        Step::Tcp,
        Step::Tls,
        Step::Edge,
        Step::Oauth,
    ];

    /// The name that a person reads.
    pub fn label(self) -> &'static str {
        match self {
            Step::Url => "URL",
            Step::Dns => "DNS",
            Step::Tcp => "TCP",
            Step::Tls => "TLS",
            Step::Edge => "Edge",
            Step::Oauth => "OAuth",
        }
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $step:ident $severity:ident,)*) => {
        /// The stable name of a finding. Each has a row in docs/troubleshooting.md.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Code {
            pub const ALL: &'static [Code] = &[$(Code::$variant,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Code::$variant => $name,)* }
            }

            /// Where on the path the fault lies.
            pub fn step(self) -> Step {
                match self { $(Code::$variant => Step::$step,)* }
            }

            pub fn severity(self) -> Severity {
                match self { $(Code::$variant => Severity::$severity,)* }
            }
        }
    };
}

codes! {
    UrlNotHttps "url_not_https" Url Error,
    PortNot443 "port_not_443" Url Warning,
    ProbeOffline "probe_offline" Dns Warning,
    DnsNoRecord "dns_no_record" Dns Error,
    DnsNoIpv4 "dns_no_ipv4" Dns Error,
    DnsPrivateAddress "dns_private_address" Dns Error,
    DnsResolversDisagree "dns_resolvers_disagree" Dns Warning,
    TcpUnreachable "tcp_unreachable" Tcp Error,
    Ipv6Broken "ipv6_broken" Tcp Warning,
    TlsDropped "tls_dropped" Tls Error,
    TlsExpired "tls_expired" Tls Error,
    TlsWrongName "tls_wrong_name" Tls Error,
    TlsUntrusted "tls_untrusted" Tls Error,
    TlsExpiring "tls_expiring" Tls Warning,
    EdgeNoConnector "edge_no_connector" Edge Error,
    EdgeOriginDown "edge_origin_down" Edge Error,
    EdgeChallenge "edge_challenge" Edge Error,
    EdgeBlocksAiClients "edge_blocks_ai_clients" Edge Error,
    EdgeLoginWall "edge_login_wall" Edge Error,
    EdgeFlaky "edge_flaky" Edge Error,
    HttpRedirect "http_redirect" Edge Error,
    HttpHostRefused "http_host_refused" Edge Error,
    HttpUnexpected "http_unexpected" Edge Error,
    WrongServer "wrong_server" Edge Error,
    EdgeStripsAuthorization "edge_strips_authorization" Edge Error,
    EdgeBuffersStreams "edge_buffers_streams" Edge Warning,
    McpUnprotected "mcp_unprotected" Oauth Warning,
    OauthNoChallenge "oauth_no_challenge" Oauth Error,
    OauthMetadataMissing "oauth_metadata_missing" Oauth Error,
    OauthOriginMismatch "oauth_origin_mismatch" Oauth Error,
    OauthNoPkce "oauth_no_pkce" Oauth Error,
    OauthNoRegistration "oauth_no_registration" Oauth Warning,
}

/// One conclusion. Its text is safe to print: remote words in it are escaped and cut.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            code,
            severity: code.severity(),
            message: message.into(),
            remedy: remedy.into(),
        }
    }
}
