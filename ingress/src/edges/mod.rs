//! One module for each edge, behind one interface.

mod acme;
mod cloudflare;
mod funnel;
mod openai;
mod passive;

use std::{
    net::SocketAddr,
    path::Path,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub use self::openai::OPENAI_BRIDGE;
use crate::{Context, EdgeSpec, EdgeStatus, Finding, Inspection, link::Link};

trait Edge: Send + Sync {
    /// Brings the edge up and keeps it up. Returns only after `link.stop` is cancelled.
    fn run(self: Box<Self>, link: Link) -> BoxFuture<'static, ()>;

    fn inspect<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Inspection>;
}

fn edge(spec: &EdgeSpec, context: &Context) -> Box<dyn Edge> {
    match spec.clone() {
        EdgeSpec::Funnel => Box::new(funnel::Funnel),
        EdgeSpec::Local => Box::new(passive::Passive(context.gate_url())),
        EdgeSpec::External { origin } => Box::new(passive::Passive(origin)),
        EdgeSpec::Cloudflare { origin, auth } => {
            Box::new(cloudflare::Tunnel::Named { origin, auth })
        }
        EdgeSpec::Quick => Box::new(cloudflare::Tunnel::Quick),
        EdgeSpec::Acme { origin } => Box::new(acme::Acme(origin)),
        EdgeSpec::OpenAi {
            tunnel_id,
            key_file,
        } => Box::new(openai::Tunnel {
            id: tunnel_id,
            key_file,
        }),
    }
}

pub(crate) async fn run(spec: EdgeSpec, link: Link) {
    let (context, stop) = (link.context.clone(), link.stop.clone());
    // A run that was killed leaves Funnel pointing at the gate: a way in that nobody chose.
    let close_leftovers = async {
        if spec != EdgeSpec::Funnel {
            stop.run_until_cancelled(funnel::close_leftover(&context))
                .await;
        }
    };
    tokio::join!(edge(&spec, &context).run(link), close_leftovers);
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
    let mut inspection = edge(spec, context).inspect(context).await;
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
/// It takes no setting, so that a faulty one can't keep a way in open. While an edge runs, use
/// [`Ingress::withdraw`](crate::Ingress::withdraw), or it publishes again.
pub async fn withdraw(gate: SocketAddr, state_dir: &Path) -> Result<Withdrawal, Finding> {
    let context = Context::new(
        gate,
        state_dir.to_owned(),
        "edgeward".into(),
        Default::default(),
    );
    funnel::withdraw(&context).await
}
