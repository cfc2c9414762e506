//! Prometheus counts of what the audit records. No label holds a client's text.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use super::{Entry, Kind};

pub(super) struct Metrics {
    events: Family<[(&'static str, &'static str); 2], Counter>,
    call_time: Histogram,
    pub dropped: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            events: Family::default(),
            call_time: Histogram::new(exponential_buckets(0.000_25, 4.0, 10)),
            dropped: Counter::default(),
        }
    }
}

impl Metrics {
    pub fn count(&self, entry: &Entry) {
        self.events
            .get_or_create(&[
                ("kind", entry.kind.into()),
                ("outcome", entry.outcome.into()),
            ])
            .inc();
        if let (Kind::Call, Some(micros)) = (entry.kind, entry.duration_us) {
            self.call_time.observe(micros as f64 / 1e6);
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "events",
            "Calls, sign-ins, owner changes and repairs",
            self.events.clone(),
        );
        registry.register_with_unit(
            "call_duration",
            "Time of a tool call",
            Unit::Seconds,
            self.call_time.clone(),
        );
        registry.register(
            "audit_dropped",
            "Rows that the store could not take",
            self.dropped.clone(),
        );
    }
}
