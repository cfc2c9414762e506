//! Looks the name up before an order is spent on it.

use crate::{Code, Context, Finding, Origin, Published};

/// Fails only on evidence. If no resolver answers, the order may go ahead.
pub(super) async fn check(origin: &Origin, context: &Context) -> Result<(), Finding> {
    let Some(dns) = &context.dns else {
        return Ok(());
    };
    let host = origin.host();
    // A private authority can reach private addresses.
    let is_public_authority = context
        .acme
        .directory
        .domain()
        .is_some_and(|name| name.ends_with(".letsencrypt.org"));
    let message = match dns.look_up(origin).await {
        Some(Published::NoAddress) => {
            format!("{host} has no address in public DNS, so no certificate was ordered.")
        }
        Some(Published::OnlyPrivateAddresses(address)) if is_public_authority => {
            format!(
                "{host} leads to {address}, which Let's Encrypt can't reach, so no certificate was ordered."
            )
        }
        _ => return Ok(()),
    };
    let remedy = format!(
        "Give {host} an A record with this machine's public address. edgeward then continues by itself."
    );
    Err(Finding::new(Code::AcmeDnsNotReady, message, remedy))
}
