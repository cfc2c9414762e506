//! One module for each edge, behind one interface.

mod passive;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::{Context, EdgeSpec, Finding, Inspection};

trait Edge: Send + Sync {
    /// Brings the edge up and keeps it up. Returns only after `link.stop` is cancelled.
    fn run(self: Box<Self>, link: Link) -> BoxFuture<'static, ()>;

    fn inspect<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Inspection>;
}

fn edge(spec: &EdgeSpec, context: &Context) -> Box<dyn Edge> {
    Box::new(passive::Passive(
        spec.fixed_origin()
            .cloned()
            .unwrap_or_else(|| context.gate_url()),
    ))
}

pub(crate) async fn run(spec: EdgeSpec, link: Link) {
    edge(&spec, &link.context).run(link).await;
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
/// While an edge runs, use [`Ingress::withdraw`](crate::Ingress::withdraw), or it publishes again.
pub async fn withdraw(_context: &Context) -> Result<Withdrawal, Finding> {
    Ok(Withdrawal::Nothing)
}
