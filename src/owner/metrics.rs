//! What a Prometheus scraper gets. It holds counts and states only, so it needs no key.

use edgeward_ingress::EdgeKind;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::{Registry, Unit},
};

use super::Owner;

type ByEdge<M> = Family<[(&'static str, String); 1], M>;

pub fn text(owner: &Owner) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("edgeward");
    owner.app.audit.register_metrics(&mut registry);
    let edges = owner.live.as_ref().map(|live| &live.edges);
    let is_ready = edges.is_some_and(|edges| edges.report().state.is_healthy());
    for (name, help, on) in [
        ("ready", "1 while the state is ready or verified", is_ready),
        (
            "paused",
            "1 while the owner has paused all calls",
            owner.app.pause.is_on(),
        ),
    ] {
        let gauge = Gauge::<i64>::default();
        gauge.set(on.into());
        registry.register(name, help, gauge);
    }

    let (ready, restarts) = (ByEdge::<Gauge>::default(), ByEdge::<Counter>::default());
    let latency = ByEdge::<Gauge<f64, std::sync::atomic::AtomicU64>>::default();
    let label = |kind: EdgeKind| [("edge", kind.to_string())];
    for edge in edges.iter().flat_map(|edges| edges.all()) {
        let (summary, label) = (edge.summary(None), label(edge.kind()));
        (ready.get_or_create(&label)).set(summary.state.is_healthy().into());
        restarts.get_or_create(&label).inc_by(summary.edge.restarts);
        if let Some(ms) = edge.last_probe().and_then(|probe| probe.latency_ms) {
            latency.get_or_create(&label).set(ms / 1e3);
        }
    }
    registry.register("edge_ready", "1 while the edge is ready or verified", ready);
    registry.register("edge_restarts", "Restarts of the edge", restarts);
    registry.register_with_unit("edge_latency", "Of the last probe", Unit::Seconds, latency);

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}
