//! Findings about TCP, TLS and the certificate.

use std::net::SocketAddr;

use edgeward_common::finding::{Code, Finding};
use jiff::{SignedDuration, Timestamp};
use url::Url;

use super::{Fault, list, quote};
use crate::{
    observation::{CertificateFault, Failure, Observation, TcpFailure, Walk},
    target::port_of,
};

const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);
const RENEW: &str = "Renew it, and find out why it was not renewed by itself.";

pub fn explain(url: &Url, walk: &Walk, failure: &Failure) -> Finding {
    let address = SocketAddr::new(walk.address, port_of(url));
    let unreachable = |how: &str| {
        Finding::new(
            Code::TcpUnreachable,
            format!("{address} {how}."),
            "Check that DNS names the right address, that the proxy listens there, and that firewall and router let \
             the port through. Some routers don't let a machine reach its own public address: try from another network.",
        )
    };
    match failure {
        Failure::Tcp(TcpFailure::Refused) => unreachable("refuses connections"),
        Failure::Tcp(TcpFailure::TimedOut) => unreachable("does not answer"),
        Failure::Tcp(TcpFailure::NoRoute) | Failure::NoAddress => {
            unreachable("can't be reached: no route leads there")
        }
        Failure::TlsDropped(why) => Finding::new(
            Code::TlsDropped,
            format!(
                "{address} takes the connection, but TLS ends before a certificate comes ({}).",
                quote(why)
            ),
            "Check that what listens there speaks TLS and has a certificate for this name. \
             With Tailscale Funnel, turn Funnel off and on again.",
        ),
        Failure::TlsAlert(alert) => Finding::new(
            Code::TlsDropped,
            format!(
                "{address} ends TLS with the alert {alert}, as a server does that has no certificate for the name."
            ),
            "Read that server's log for why it has none. With Tailscale Funnel, run `tailscale cert NAME` on the machine.",
        ),
        Failure::Certificate(fault) => {
            certificate(url.host_str().unwrap_or_default(), walk, *fault)
        }
        Failure::Http(why) => Finding::new(
            Code::EdgeOriginDown,
            format!(
                "{address} completes TLS, but gives no HTTP reply ({}).",
                quote(why)
            ),
            super::edge::ORIGIN_DOWN_REMEDY,
        ),
    }
}

fn certificate(host: &str, walk: &Walk, fault: CertificateFault) -> Finding {
    let subject = format!("The certificate at {}", walk.address);
    match (fault, &walk.certificate) {
        (CertificateFault::Expired, Some(certificate)) => Finding::new(
            Code::TlsExpired,
            format!(
                "{subject}, or one that signed it, has expired. Its own end is {}.",
                day(certificate.not_after)
            ),
            format!("{RENEW} If that day has not come yet, check this machine's clock."),
        ),
        (CertificateFault::NotYetValid, Some(certificate)) => Finding::new(
            Code::TlsExpired,
            format!("{subject} is not valid until {}.", certificate.not_before),
            "Check the clock of this machine, and of the one that made the certificate.",
        ),
        (CertificateFault::WrongName, Some(certificate)) => Finding::new(
            Code::TlsWrongName,
            format!(
                "{subject} is for {}, not for {host}.",
                quote(&list(certificate.names.iter().take(8)))
            ),
            "Get a certificate for this name, or point the name at the right server. \
             Cloudflare's free certificate covers only one level of subdomain.",
        ),
        (_, certificate) => Finding::new(
            Code::TlsUntrusted,
            format!(
                "{subject} does not lead to a public authority. Its issuer is {}.",
                certificate
                    .as_ref()
                    .map_or("unreadable".to_owned(), |certificate| quote(
                        &certificate.issuer
                    ))
            ),
            "Serve a certificate from a public authority, with its whole chain (fullchain.pem). \
             If this network inspects TLS, put its root in PROBE_CA_FILE.",
        ),
    }
}

/// Renewal is usual with a third of the lifetime left, so a quarter means that it is overdue.
pub fn expiring<'a>(seen: &Observation, walk: &'a Walk) -> Option<Fault<'a>> {
    let certificate = walk.certificate.as_ref()?;
    let lifetime = certificate.not_after.duration_since(certificate.not_before);
    let overdue = certificate.not_after.duration_since(seen.at) < EXPIRY_NOTICE.min(lifetime / 4);
    overdue.then(|| {
        let message = format!(
            "The certificate at {} expires on {}.",
            walk.address,
            day(certificate.not_after)
        );
        Fault::at(
            Finding::new(Code::TlsExpiring, message, RENEW),
            walk,
            &walk.challenge,
        )
    })
}

pub fn day(moment: Timestamp) -> String {
    moment.strftime("%F").to_string()
}
