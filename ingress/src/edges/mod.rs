//! One module for each edge, each with a `run` and an `inspect`.

mod acme;
mod cloudflare;
mod funnel;
mod openai;

use std::{
    net::SocketAddr,
    path::Path,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

pub use self::{
    funnel::close_leftover,
    openai::{OPENAI_CLIENT, OPENAI_KEY_HEADER},
};
use crate::{Context, EdgeSpec, EdgeStatus, Finding, Inspection, Origin, Phase, link::Link};

/// Brings the edge up and keeps it up. Returns only after `link.stop` is cancelled.
pub(crate) async fn run(spec: EdgeSpec, link: Link) {
    match spec {
        EdgeSpec::Funnel => funnel::run(link).await,
        EdgeSpec::Local => run_passive(link.context.gate_url(), link).await,
        EdgeSpec::External { origin } => run_passive(origin, link).await,
        EdgeSpec::Cloudflare { origin, auth } => {
            cloudflare::run(cloudflare::Tunnel::Named { origin, auth }, link).await;
        }
        EdgeSpec::Quick => cloudflare::run(cloudflare::Tunnel::Quick, link).await,
        EdgeSpec::Acme { origin } => acme::run(origin, link).await,
        EdgeSpec::OpenAi {
            tunnel_id,
            key_file,
        } => openai::run(tunnel_id, key_file, link).await,
    }
}

/// For loopback and the owner's own proxy, edgeward starts nothing.
async fn run_passive(origin: Origin, link: Link) {
    link.reporter.update(|status| {
        status.origin = Some(origin);
        status.phase = Phase::Up;
    });
    link.stop.cancelled().await;
}

/// Marks a name as brand new, so that it is neither looked up too early nor repaired in vain.
fn announce_new_name(status: &mut EdgeStatus, may_take: Duration) {
    let now = Instant::now();
    status.lookup_after = Some(now + Duration::from_secs(10));
    status.settling_until = Some(now + may_take);
}

/// The first three numbers of a version such as `1.102.1-t0dfe672b3`.
fn version_numbers(version: &str) -> Option<[u32; 3]> {
    let mut numbers = version.split(['.', '-', '+']).map(|part| part.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

/// Takes a fresh look at what the edge needs. It changes nothing, and may run beside an instance.
pub async fn inspect(spec: &EdgeSpec, context: &Context) -> Inspection {
    let mut inspection = match spec {
        EdgeSpec::Funnel => funnel::inspect(context).await,
        EdgeSpec::Local => Inspection {
            origin: Some(context.gate_url()),
            ..Inspection::default()
        },
        EdgeSpec::External { .. } => Inspection::default(),
        EdgeSpec::Cloudflare { auth, .. } => cloudflare::inspect(Some(auth)).await,
        EdgeSpec::Quick => cloudflare::inspect(None).await,
        EdgeSpec::Acme { origin } => acme::inspect(origin, context).await,
        EdgeSpec::OpenAi { key_file, .. } => openai::inspect(key_file.as_deref()).await,
    };
    inspection.origin = inspection.origin.or_else(|| spec.fixed_origin().cloned());
    inspection.findings.sort_by_key(|finding| finding.severity);
    inspection
}

/// What [`withdraw`] found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    /// Our Funnel handler was there, and is gone.
    Removed,
    /// Funnel leads to the gate through a handler that the user made, which stays.
    LeftUsersHandler,
    Nothing,
}

/// Removes what edgeward has published and what outlives it: its Funnel handler.
///
/// It takes no setting, so that a faulty one can't keep a way in open. [Stop](crate::Ingress::stop)
/// a running Funnel first, or it publishes again.
pub async fn withdraw(gate: SocketAddr, state_dir: &Path) -> Result<Withdrawal, Finding> {
    let context = Context::new(
        gate,
        state_dir.to_owned(),
        "edgeward".into(),
        Default::default(),
    );
    funnel::withdraw(&context).await
}
