//! Figures for Prometheus.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type ByStatus = Family<[(&'static str, String); 1], Counter>;

pub struct Metrics {
    pub registry: Registry,
    pub active_goals: Gauge,
    pub queued_tasks: Gauge,
    pub leased_tasks: Gauge,
    pub daemons: Gauge,
    pub event_clients: Gauge,
    pub ended_tasks: ByStatus,
    pub lost_leases: Counter,
    pub turn_seconds: Histogram,
    pub failed_turns: Counter,
    pub requests: ByStatus,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("muster");
        let to = &mut registry;
        let seconds = Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        Self {
            active_goals: add(to, "active_goals", "Goals with an open task or a timer", Gauge::default()),
            queued_tasks: add(to, "queued_tasks", "Tasks that wait to start", Gauge::default()),
            leased_tasks: add(to, "leased_tasks", "Tasks that daemons hold", Gauge::default()),
            daemons: add(to, "daemons", "Daemons connected to this server", Gauge::default()),
            event_clients: add(to, "event_clients", "Open event streams on this server", Gauge::default()),
            ended_tasks: add(to, "ended_tasks", "Tasks that ended through this server", Family::default()),
            lost_leases: add(to, "lost_leases", "Leases that expired or that a daemon disowned", Counter::default()),
            turn_seconds: add(to, "commit_seconds", "Time to apply a group of inputs and commit it", seconds),
            failed_turns: add(to, "failed_commits", "Groups of inputs that could not be stored", Counter::default()),
            requests: add(to, "http_requests", "HTTP responses", Family::default()),
            registry,
        }
    }
}

pub fn count(family: &ByStatus, status: &str) {
    family.get_or_create(&[("status", status.into())]).inc();
}
