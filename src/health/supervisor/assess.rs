//! From the edge's own account and the last probe to a state, and to findings without their echoes.

use std::{net::IpAddr, time::Instant};

use edgeward_common::finding::{Code, Finding};
use edgeward_ingress::{EdgeKind, EdgeStatus, Phase, Repair, State};
use edgeward_probes::{Diagnosis, Observation, Target, Verdict, diagnose, port_warning};
use http::StatusCode;

use super::readiness::{Ladder, Outcome, Standing};

/// A probe of our own gate, read in the light of the edge in use.
#[derive(Clone)]
pub struct Probed {
    pub diagnosis: Diagnosis,
    pub started: Instant,
    /// Set if it passed: an address at which it reached the gate.
    pub passed_at: Option<IpAddr>,
    pub stalled: bool,
    second_connector: bool,
}

impl Probed {
    /// `before` is how the previous probe came out.
    pub fn new(
        seen: &Observation,
        edge: &EdgeStatus,
        started: Instant,
        before: Option<Outcome>,
    ) -> Self {
        let mut diagnosis = diagnose(seen);
        let stalled = seen.has_stalled();
        // Relays drop a connection, but only the node itself sends an alert. A handshake that waits
        // after one is waiting for the next order.
        let had_no_certificate = before == Some(Outcome::Failed(Code::FunnelCertificateFailed));
        let is_dropped =
            (diagnosis.findings.first()).is_some_and(|first| first.code == Code::TlsDropped);
        if edge.kind == EdgeKind::Funnel
            && is_dropped
            && (seen.was_alerted() || (stalled && had_no_certificate))
        {
            diagnosis.explain(certificate_failed(seen.target.host()), seen);
        }
        // Nobody else can connect to a quick tunnel.
        let connector = edge.connector_id.as_deref();
        let connector = connector.filter(|_| edge.kind == EdgeKind::Cloudflare);
        // Our gate is up, so what only some requests meet lies behind another connector. One whose
        // gate is down says 502, but so does any tunnel once in a while.
        let meets_another = match diagnosis.flaky_cause {
            Some(Code::WrongServer) => true,
            Some(Code::EdgeOriginDown) => seen.times_answered(StatusCode::BAD_GATEWAY) > 1,
            _ => false,
        };
        let strays = connector.is_some() && seen.was_heard() && !stalled && meets_another;
        let other_tag =
            connector.is_some_and(|ours| seen.connectors().iter().any(|tag| *tag != ours));
        if strays {
            diagnosis.dismiss(Code::EdgeFlaky, seen);
        }
        // A quick tunnel is known to buffer, so that is no fault.
        if edge.kind == EdgeKind::Quick {
            diagnosis.dismiss(Code::EdgeBuffersStreams, seen);
        }
        let second_connector = strays || other_tag;
        if second_connector {
            diagnosis.warn_of(Code::TunnelSecondConnector);
        }
        Self {
            passed_at: (seen.address_heard()).filter(|_| diagnosis.verdict == Verdict::Reachable),
            diagnosis,
            started,
            second_connector,
            stalled,
        }
    }

    pub fn outcome(&self) -> Outcome {
        let findings = &self.diagnosis.findings;
        let is_spreading = findings
            .iter()
            .any(|finding| finding.code == Code::DnsResolversDisagree);
        match (self.diagnosis.verdict, findings.first()) {
            (_, Some(cause))
                if cause.code == Code::TlsDropped && (self.stalled || is_spreading) =>
            {
                Outcome::TlsLate
            }
            (Verdict::Unreachable, Some(cause)) => Outcome::Failed(cause.code),
            (Verdict::Reachable, _) => Outcome::Passed,
            _ => Outcome::Inconclusive,
        }
    }
}

/// All the evidence at one moment.
pub struct Assessment<'a> {
    pub edge: &'a EdgeStatus,
    pub standing: Standing,
    pub probed: Option<&'a Probed>,
    pub ladder: &'a Ladder,
    /// What the large and the slow call met.
    pub limits: &'a [Finding],
    /// A real client's tool call has succeeded since the edge came up.
    pub called: bool,
}

impl Assessment<'_> {
    pub fn state(&self) -> State {
        let proven = !self.edge.needs_probe() || self.standing == Standing::Reached;
        let undisputed = proven || matches!(self.standing, Standing::Unprobed | Standing::Refuted);
        match self.edge.phase {
            Phase::Blocked => State::Blocked,
            Phase::Up if self.called && undisputed => State::Verified,
            Phase::Up if proven => State::Ready,
            _ => State::NeedsAttention,
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let own = self.edge.findings.clone();
        let knows_why = own.iter().any(Finding::is_error);
        let mut outside = self
            .probed
            .map_or_else(|| self.before_a_probe(), |probed| self.outside(probed));
        outside.retain(|finding| !(knows_why && finding.is_error()));
        outside.retain(|finding| own.iter().all(|known| known.code != finding.code));
        own.into_iter()
            .chain(outside)
            .chain(self.repairs())
            .collect()
    }

    fn before_a_probe(&self) -> Vec<Finding> {
        let port = target(self.edge).as_ref().and_then(port_warning);
        let is_awaited = self.edge.phase == Phase::Up && self.state() == State::NeedsAttention;
        let pending = is_awaited.then(|| {
            Finding::new(
                Code::ProbePending,
                "The edge says that it is up, but no probe from outside has confirmed that yet.",
                "`edgeward status` shows the result in a few seconds.",
            )
        });
        port.into_iter().chain(pending).collect()
    }

    fn outside(&self, probed: &Probed) -> Vec<Finding> {
        let seen = &probed.diagnosis.findings;
        let mut findings = seen.clone();
        if let (Some(first), Some(cause)) = (findings.first_mut(), seen.first()) {
            match (self.standing, &self.edge.when_tls_dropped) {
                (Standing::Refuted, _) if cause.code != Code::ProbeOffline => {
                    *first = contradicted(first)
                }
                (Standing::Settling, _) => {
                    first.remedy = "Wait: the name or its certificate is new, and can take 10 minutes to arrive.".to_owned();
                }
                (_, Some(known)) if cause.code == Code::TlsDropped => *first = known.clone(),
                _ => {
                    if let Some(remedy) = own_remedy(cause.code, self.edge.kind) {
                        first.remedy = remedy.to_owned();
                    }
                }
            }
        }
        findings.extend(probed.second_connector.then(second_connector));
        findings.extend(self.limits.iter().cloned());
        findings
    }

    fn repairs(&self) -> Option<Finding> {
        if self.ladder.tried.is_empty()
            || !matches!(self.standing, Standing::Failing | Standing::Unprobed)
        {
            return None;
        }
        let tried: Vec<_> = self
            .ladder
            .tried
            .iter()
            .map(|&repair| in_words(repair))
            .collect();
        let tried = tried.join(", then ");
        if self.ladder.resting_until.is_none() {
            let message = format!("edgeward is repairing the edge. So far: {tried}.");
            return Some(Finding::new(
                Code::RepairRunning,
                message,
                "Give it a minute.",
            ));
        }
        let remedy = match self.edge.kind {
            EdgeKind::Funnel => {
                "If Funnel stays broken after a restart of Tailscale, pick another edge with `edgeward edge save`."
            }
            _ => {
                "In Cloudflare's dashboard, check that the tunnel is healthy and that the name points at it."
            }
        };
        let message =
            format!("edgeward tried {tried}, and that did not help. It will try again later.");
        Some(Finding::new(Code::RepairFailed, message, remedy))
    }
}

/// The URL that clients are given.
pub fn target(edge: &EdgeStatus) -> Option<Target> {
    Target::parse(&format!("{}/mcp", edge.origin.as_ref()?)).ok()
}

pub fn in_words(repair: Repair) -> &'static str {
    match repair {
        Repair::Reapply => "applying Funnel again",
        Repair::Toggle => "turning Funnel off and on",
        Repair::Restart => "restarting the tunnel",
    }
}

/// The probe's remedies fit any server. Knowing the edge, we can do better.
fn own_remedy(code: Code, kind: EdgeKind) -> Option<&'static str> {
    Some(match (code, kind) {
        (Code::DnsNoRecord, EdgeKind::Funnel) => {
            "Tailscale publishes this name. Check that HTTPS and MagicDNS are on in its admin console; if they are, \
             the problem is on Tailscale's side, and another edge is the way around it."
        }
        (Code::DnsNoRecord, EdgeKind::Cloudflare) => {
            "Route the name to the tunnel: `cloudflared tunnel route dns TUNNEL NAME`, or add it in the dashboard."
        }
        (Code::DnsNoRecord, EdgeKind::Quick) => {
            "Wait: if the temporary name stays gone, edgeward gets a new one."
        }
        (Code::TcpUnreachable, EdgeKind::Funnel | EdgeKind::Cloudflare | EdgeKind::Quick) => {
            "Check that this machine may connect out on port 443, and the provider's status page."
        }
        (Code::EdgeOriginDown, EdgeKind::External) => {
            "The gate is up. Point your proxy at the local URL that `edgeward status` shows."
        }
        _ => return None,
    })
}

fn contradicted(cause: &Finding) -> Finding {
    Finding::new(
        Code::ProbeContradicted,
        format!(
            "Real clients get through, but the probe from this machine does not ({}): {}",
            cause.code, cause.message
        ),
        "Nothing, if clients work: this machine may be unable to reach its own public address. \
         Run `edgeward probe URL` on another network to be sure.",
    )
}

fn second_connector() -> Finding {
    Finding::new(
        Code::TunnelSecondConnector,
        "Another cloudflared seems to run this tunnel and take some of its requests, so clients may fail at random.",
        "Stop the other one, here or on another machine. The tunnel's page in Cloudflare's dashboard lists its connectors.",
    )
}

fn certificate_failed(name: &str) -> Finding {
    Finding::new(
        Code::FunnelCertificateFailed,
        format!(
            "Tailscale can't get a certificate for {name}. Each connection starts a new order, and Let's Encrypt allows five failures an hour, so edgeward now probes rarely."
        ),
        format!(
            "To see why, run `tailscale cert --cert-file - {name}`. If it names a rate limit, wait until the time that it gives, or add another edge. Then run `edgeward doctor`."
        ),
    )
}
