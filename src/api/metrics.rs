//! Metrics that are read from the engine at each scrape.

use prometheus::Gauge;
use prometheus::core::Collector;
use prometheus::proto::MetricFamily;

use crate::cluster::EngineHandle;

pub async fn gather(handle: &EngineHandle) -> Vec<MetricFamily> {
    let overdue = handle.ask(|engine, now| engine.next_deadline().map(|due| now.since(due))).await;
    let Ok(overdue) = overdue else { return Vec::new() };
    let help = "How long the engine's next piece of work has been due.";
    let gauge = Gauge::new("muster_engine_overdue_seconds", help).expect("the name is valid");
    gauge.set(overdue.unwrap_or_default().as_secs_f64());
    gauge.collect()
}
