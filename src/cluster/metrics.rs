//! The daemon's own metrics. Every label has a bounded set of values.

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use foldhash::HashSet;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;
use prometheus::{
    CounterVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec,
    Opts, Registry,
};

use crate::model::{Text, Used};

/// Placement rules can make a queue for each user.
const MOST_LABELS: usize = 500;

/// The values that one label has had. Further ones are `other`.
#[derive(Default)]
struct Labels(Mutex<HashSet<Text>>);

impl Labels {
    fn of<'a>(&self, name: &'a Text) -> &'a str {
        let mut known = self.0.lock().expect("a panic ends the process");
        if known.len() < MOST_LABELS {
            known.insert(name.clone());
        }
        if known.contains(name) { name } else { "other" }
    }
}

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub(super) struct Metrics {
    registry: Registry,
    pub writes: IntCounterVec,
    pub retries: IntCounterVec,
    pub request_seconds: HistogramVec,
    pub pending_writes: IntGaugeVec,
    pub dropped_events: IntCounter,
    pub lists: IntCounterVec,
    pub watch_errors: IntCounterVec,
    pub undecodable: IntCounterVec,
    pub config_valid: IntGauge,
    pub config_errors: IntCounter,
    pub leader: IntGauge,
    pub lease_errors: IntCounter,
    pub store_errors: IntCounterVec,
    preempted: IntCounterVec,
    waits: HistogramVec,
    resource_seconds: CounterVec,
    queues: Labels,
    namespaces: Labels,
}

fn add<C: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<C>) -> C {
    let metric = metric.expect("metric names are valid");
    registry.register(Box::new(metric.clone())).expect("metric names are distinct");
    metric
}

impl Metrics {
    fn new() -> Self {
        let registry = Registry::new();
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
        let counters = |name, help, labels: &[&str]| {
            add(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let latency = HistogramOpts::new(
            "muster_write_request_seconds",
            "How long the API server took to answer one request of a write.",
        )
        .buckets(vec![0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0]);
        let pending = Opts::new("muster_pending_writes", "Writes that are waiting or in flight.");
        let waits = HistogramOpts::new(
            "muster_wait_seconds",
            "From an application's submission to its first bind.",
        )
        .buckets(vec![1.0, 10.0, 60.0, 300.0, 900.0, 3600.0, 4.0 * 3600.0, 24.0 * 3600.0]);
        let used = Opts::new(
            "muster_resource_seconds_total",
            "Pods' requests, in cores, bytes or units, times seconds.",
        );
        Self {
            writes: counters(
                "muster_writes_total",
                "Writes whose outcome is known.",
                &["kind", "outcome"],
            ),
            retries: counters("muster_write_retries_total", "Requests sent again.", &["kind"]),
            request_seconds: add(&registry, HistogramVec::new(latency, &["kind"])),
            pending_writes: add(&registry, IntGaugeVec::new(pending, &["lane"])),
            dropped_events: counter(
                "muster_dropped_events_total",
                "Kubernetes events dropped because too many were waiting.",
            ),
            lists: counters(
                "muster_lists_total",
                "Complete lists. Any after the first follow a broken watch.",
                &["resource"],
            ),
            watch_errors: counters(
                "muster_watch_errors_total",
                "Lists and watches that failed.",
                &["resource"],
            ),
            undecodable: counters(
                "muster_undecodable_objects_total",
                "Versions of objects that could be read only in part, or not at all.",
                &["resource"],
            ),
            config_valid: gauge(
                "muster_config_valid",
                "1 if the ConfigMap as it stands is the configuration in force.",
            ),
            config_errors: counter("muster_config_errors_total", "ConfigMap edits not taken."),
            leader: gauge("muster_leader", "1 on the replica that schedules."),
            lease_errors: counter("muster_lease_errors_total", "Lease requests that failed."),
            store_errors: counters(
                "muster_store_errors_total",
                "Failures to read or write the store, and losses of its parts.",
                &["operation"],
            ),
            preempted: counters(
                "muster_preempted_pods_total",
                "Pods that were preempted, by their queue.",
                &["queue"],
            ),
            waits: add(&registry, HistogramVec::new(waits, &["queue"])),
            resource_seconds: add(
                &registry,
                CounterVec::new(used, &["queue", "namespace", "resource"]),
            ),
            queues: Labels::default(),
            namespaces: Labels::default(),
            registry,
        }
    }

    pub fn count_preempted(&self, queue: &Text) {
        self.preempted.with_label_values(&[self.queues.of(queue)]).inc();
    }

    pub fn count_wait(&self, queue: &Text, wait: Duration) {
        self.waits.with_label_values(&[self.queues.of(queue)]).observe(wait.as_secs_f64());
    }

    pub fn count_usage(&self, used: &Used) {
        for (payer, amounts) in &used.amounts {
            let (queue, namespace) =
                (self.queues.of(&payer.queue), self.namespaces.of(&payer.namespace));
            for (resource, seconds) in amounts {
                self.resource_seconds
                    .with_label_values(&[queue, namespace, resource])
                    .inc_by(*seconds);
            }
        }
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }
}
