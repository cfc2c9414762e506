//! What is wrong, as data: a stable code, and words for a person.

use std::{collections::BTreeSet, fmt, io, path::Path};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};
use ts_rs::TS;

use crate::text::printable;

const MAX_TEXT_CHARS: usize = 4_000;
pub const MACOS_FOLDER_ACCESS: &str = "A service does not have Terminal's access to Documents, Desktop, Downloads, iCloud Drive and other \
    drives. Allow edgeward in System Settings, Privacy & Security, Full Disk Access, and again after each update. Or share a folder outside those.";

/// One fault and what to do about it. Both texts are safe to print, and hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, TS)]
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
            message: printable(message.as_ref(), MAX_TEXT_CHARS),
            remedy: printable(remedy.as_ref(), MAX_TEXT_CHARS),
        }
    }

    pub fn folder_unavailable(path: &Path) -> Self {
        let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
        if cfg!(target_os = "macos") && path.read_dir().is_err_and(is_denied) {
            let message = format!("macOS does not let edgeward open {}.", path.display());
            return Self::new(Code::FolderUnavailable, message, MACOS_FOLDER_ACCESS);
        }
        Self::new(
            Code::FolderUnavailable,
            format!(
                "The shared folder {} is missing, can't be opened, or its drive is not mounted.",
                path.display()
            ),
            "Mount or restore it, or stop sharing it with `edgeward folders remove`. If it is an ordinary folder now, run `edgeward folders forget-mount DIR`.",
        )
    }

    /// For a running instance, which keeps what it had.
    pub fn config_not_reloaded(fault: &str) -> Self {
        Self::config_invalid(&format!("{fault}; the last good settings stay in force"))
    }

    pub fn config_invalid(fault: &str) -> Self {
        let remedy = "Correct it; `edgeward config check` confirms.";
        Self::new(Code::ConfigInvalid, fault, remedy)
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Sorts with errors first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

/// The stable name of a finding. Each has a row in docs/troubleshooting.md.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, EnumIter, IntoStaticStr, TS)]
#[strum(serialize_all = "snake_case")]
#[ts(type = "string")]
pub enum Code {
    // What a probe sees, in the order that a client meets it.
    UrlNotHttps,
    #[strum(serialize = "port_not_443")]
    PortNot443,
    ProbeOffline,
    DnsNoRecord,
    DnsNoIpv4,
    DnsPrivateAddress,
    DnsResolversDisagree,
    TcpUnreachable,
    Ipv6Broken,
    TlsDropped,
    TlsExpired,
    TlsWrongName,
    TlsUntrusted,
    TlsExpiring,
    EdgeNoConnector,
    EdgeOriginDown,
    EdgeChallenge,
    EdgeBlocksAiClients,
    EdgeLoginWall,
    EdgeFlaky,
    HttpRedirect,
    HttpHostRefused,
    HttpUnexpected,
    WrongServer,
    EdgeStripsAuthorization,
    EdgeStripsHeaders,
    EdgePathBlocked,
    EdgeBodyLimit,
    EdgeTimeout,
    EdgeBuffersStreams,
    McpUnprotected,
    OauthNoChallenge,
    OauthMetadataMissing,
    OauthOriginMismatch,
    OauthNoPkce,
    OauthNoRegistration,

    // What an edge knows of itself.
    TailscaleMissing,
    TailscaleNotRunning,
    TailscaleLoggedOut,
    TailscaleBadVersion,
    TailscaleKeyExpiring,
    TailscaleRenamed,
    FunnelNotAllowed,
    FunnelPermissionDenied,
    FunnelPortInUse,
    FunnelNotApplied,
    FunnelDesync,
    FunnelCertificateFailed,
    FunnelLedgerDamaged,
    CloudflaredMissing,
    CloudflaredTooOld,
    TunnelExited,
    TunnelDisconnected,
    TunnelCredentialsMissing,
    TunnelCredentialsRefused,
    TunnelWrongRoute,
    TunnelSecondConnector,
    TunnelUdpBlocked,
    TunnelClientMissing,
    AcmeCannotListen,
    AcmeDnsNotReady,
    AcmeOrderFailed,
    AcmeRenewalFailed,
    EdgeStateUnwritable,

    // What the rest of the program finds.
    RedirectRefused,
    TokenNeverUsed,
    ProbePending,
    ProbeContradicted,
    RepairRunning,
    RepairFailed,
    NotRunning,
    ConfigInvalid,
    FileModeOpen,
    FolderUnavailable,
    ChangeInterrupted,
    SandboxIncomplete,
    DiskLow,
    NoFolder,
    StateUnwritable,
    AuditUnwritable,
    AuditDamaged,
    NoticeUndelivered,
    ProxyStillForwards,
    GateOnNetwork,
    GateUnreachable,
    Paused,
    VersionMismatch,
    ProviderBlocked,
    ProviderDown,
    ProviderChanged,
    ProviderToolUnfit,
    ProviderSignInNeeded,
    KeychainUnavailable,
    DesktopGiven,
    DesktopUnavailable,
    StoreDamaged,
    StoreTooNew,
    InstallRepairFailed,
    WithdrawalFailed,

    /// Read from another version of edgeward, as during an update or after a rollback.
    #[strum(disabled)]
    Unknown(&'static str),
}

impl Code {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown(name) => name,
            known => known.into(),
        }
    }

    /// The usual one. A finding may have another.
    pub fn severity(self) -> Severity {
        use Code::*;
        match self {
            ProbePending | RepairRunning | GateOnNetwork => Severity::Info,
            PortNot443
            | ProbeOffline
            | DnsResolversDisagree
            | Ipv6Broken
            | TlsExpiring
            | EdgeBodyLimit
            | EdgeTimeout
            | EdgeBuffersStreams
            | McpUnprotected
            | OauthNoRegistration
            | RedirectRefused
            | TokenNeverUsed
            | TailscaleKeyExpiring
            | TailscaleRenamed
            | FunnelLedgerDamaged
            | TunnelSecondConnector
            | TunnelUdpBlocked
            | AcmeRenewalFailed
            | ProbeContradicted
            | RepairFailed
            | FileModeOpen
            | FolderUnavailable
            | ChangeInterrupted
            | SandboxIncomplete
            | DiskLow
            | NoFolder
            | AuditDamaged
            | NoticeUndelivered
            | ProxyStillForwards
            | Paused
            | VersionMismatch
            | ProviderBlocked
            | ProviderDown
            | ProviderToolUnfit
            | ProviderSignInNeeded
            | DesktopGiven
            | DesktopUnavailable
            | ProviderChanged => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Each is kept once, for good, so that a code can be `Copy`.
        static UNKNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let name = String::deserialize(deserializer)?;
        let known = Self::iter().find(|code| code.as_str() == name);
        Ok(known.unwrap_or_else(|| {
            let mut names = UNKNOWN.lock();
            let name = names.get(&*name).copied().unwrap_or_else(|| name.leak());
            names.insert(name);
            Self::Unknown(name)
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_code_of_any_version_is_read_and_passed_on() {
        for code in Code::iter().chain([Code::Unknown("from_the_future")]) {
            assert_eq!(json!(code), code.as_str());
            assert_eq!(Code::deserialize(json!(code)).unwrap(), code);
        }
    }
}
