//! A proxy that goes on forwarding after public access was turned off. edgeward can't stop it.

use std::time::{Duration, Instant};

use edgeward_common::finding::{Code, Finding};
use edgeward_ingress::{EdgeKind, Phase};

use super::Supervisor;

/// Nothing tells that a proxy has stopped, other than its silence.
const REPORTED_FOR: Duration = Duration::from_secs(60 * 60);

impl Supervisor {
    /// Whether the owner wants this machine's clients served, and no others.
    pub fn is_private(&self) -> bool {
        let status = self.0.status.borrow();
        status.kind == EdgeKind::Local || status.phase == Phase::Off
    }

    /// A forwarded request was refused, or the owner's proxy has just ceased to be the edge.
    pub fn saw_proxy(&self) {
        *self.0.proxy_seen.lock() = Some(Instant::now());
    }

    /// The owner's proxy is an edge again.
    pub fn forget_proxy(&self) {
        *self.0.proxy_seen.lock() = None;
    }

    pub(super) fn proxy_finding(&self) -> Option<Finding> {
        let seen = (*self.0.proxy_seen.lock())?;
        (self.is_private() && seen.elapsed() < REPORTED_FOR).then(|| {
            Finding::new(
                Code::ProxyStillForwards,
                "Public access is off, but a proxy still forwards to the gate, or did in the last hour. Forwarded requests are refused.",
                "Stop the proxy, since edgeward can't. To use it, run `edgeward edge save --origin URL`.",
            )
        })
    }
}
