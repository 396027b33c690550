//! The scheduler as a process: probes, restarts, failover, and an API server that misbehaves.
//!
//! `MUSTER_TEST_KILLS`, `MUSTER_TEST_APPS`, `MUSTER_TEST_SWAPS` and `MUSTER_TEST_PODS` make the
//! tests larger.

mod churn;
mod failover;
mod lifecycle;
mod limits;
mod protobuf;
mod proxy;
mod tunnel;
mod writes;

use muster::sandbox::{Muster, Service, http_get};

use crate::harness::*;

/// Longer than any test waits, so a test that passes with it has not waited for a lease to run out.
pub const ENDLESS_LEASE: &str = "--lease-duration=10m";

fn size(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().must())
}

/// A `queues.yaml` with the one queue `root.default`, which takes the `default` namespace's pods.
fn one_queue(cpus: usize) -> String {
    let queue = format!("{{name: default, resources: {{max: {{vcore: {cpus}}}}}}}");
    format!(
        "partitions: [{{name: default, queues: [{{name: root, submitacl: '*', queues: [{queue}]}}]}}]"
    )
}

/// The shipped manifest, with no webhook and no scheduler yet.
pub async fn install(cluster: &Cluster, queues: &str) {
    Muster::install(cluster, None, &[("queues.yaml", queues)]).await.must();
}

/// A scheduler under its own service account, once it is ready.
pub async fn replica(cluster: &Cluster, args: &[&str]) -> Service {
    let mut scheduler = Muster::spawn_scheduler(cluster, muster_binary(), args).await.must();
    scheduler.ready().await.must();
    scheduler
}

/// The sum of the series that start with `series`.
async fn metric(scheduler: &Service, series: &str) -> f64 {
    let text =
        eventually("metrics", async || http_get(scheduler.metrics_address(), "/metrics").await);
    let text = text.await;
    let values = text.lines().filter(|line| line.starts_with(series));
    values.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().must()).sum()
}

pub async fn metric_reaches(scheduler: &Service, series: &str, wanted: f64) {
    eventually(&format!("{series} to be {wanted}"), async || {
        let value = metric(scheduler, series).await;
        ensure(value == wanted, value)
    })
    .await;
}

pub async fn leads(scheduler: &Service) {
    metric_reaches(scheduler, "muster_leader", 1.0).await;
}
