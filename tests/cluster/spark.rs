//! Spark applications: inferred gangs, autoscalers, spot loss and the block service.

mod autoscaler;
mod blocks;
mod namespaces;
mod spot;
mod submit;
mod tasks;
mod tenants;

use muster::sandbox::pretend::script;
use serde_json::json;

use crate::harness::*;

/// The queues `root.main`, which has at most this many CPUs, and `root.other`.
fn queues(cpus: usize) -> String {
    let main = json!({"name": "main", "resources": {"max": {"vcore": cpus}}});
    let root = json!({"name": "root", "submitacl": "*", "queues": [main, {"name": "other"}]});
    let rules = json!([{"name": "provided"}]);
    json!({"partitions": [{"name": "default", "placementrules": rules, "queues": [root]}]})
        .to_string()
}

fn executors_of(app: &str) -> String {
    format!("spark-app-selector={app},spark-role=executor")
}

/// A driver whose executors the test creates itself, with [`executor`].
fn idle_driver(application: SparkBuilder) -> PodBuilder {
    application.driver_pod().annotation(script::EXECUTORS, "0")
}

fn executor(driver: &SeenPod, id: usize) -> PodBuilder {
    let app = driver.label("spark-app-selector").unwrap();
    let owner = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "name": driver.name(),
        "uid": driver.uid(),
        "controller": true,
    });
    pod(&format!("{app}-exec-{id}"))
        .memory("1408Mi")
        .label("spark-app-selector", app)
        .label("spark-role", "executor")
        .merge(json!({"metadata": {"ownerReferences": [owner]}}))
}

/// The placeholders that have been created in a namespace, as they were then.
async fn placeholders_made(cluster: &Cluster, namespace: &str) -> Vec<String> {
    eventually("a placeholder in the journal", async || {
        let wanted = |pod: &SeenPod| pod.is_placeholder() && pod.namespace() == namespace;
        let made = cluster.journal().pods(Step::Created, wanted);
        let sizes: Vec<_> = made.iter().map(|(_, pod)| pod.request().to_string()).collect();
        ensure(!sizes.is_empty(), "there is none").map(|()| sizes)
    })
    .await
}
