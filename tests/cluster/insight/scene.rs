//! A small cluster with an application in every state.

use muster::sandbox::Muster;
use serde_json::json;

use super::muster;
use crate::harness::*;

/// An application id that would act on a page or a terminal, were it not kept as text.
pub const HOSTILE: &str = "<img src=x onerror=alert(1)>\u{1b}[2J/../?#";

/// With this max for `root.data.etl`.
pub fn queues(etl_cpus: u32) -> String {
    format!(
        "
partitions:
  - name: default
    preemption: {{enabled: false}}
    queues:
      - name: root
        submitacl: '*'
        queues:
          - name: data
            resources: {{guaranteed: {{vcore: 40, memory: 160Gi}}, max: {{vcore: 72, memory: 288Gi}}}}
            queues:
              - name: etl
                resources: {{guaranteed: {{vcore: 24, memory: 96Gi}}, max: {{vcore: {etl_cpus}, memory: 192Gi}}}}
              - name: adhoc
                resources: {{max: {{vcore: 16, memory: 64Gi}}}}
                limits:
                  - {{limit: each user, users: ['*'], maxresources: {{vcore: 12}}}}
                  - {{limit: analysts, groups: [analysts], maxapplications: 5}}
          - name: ml
            resources: {{guaranteed: {{vcore: 32, memory: 128Gi}}}}
"
    )
}

pub fn member(pod: PodBuilder, namespace: &str, queue: &str, cpus: u32) -> PodBuilder {
    let user = if namespace == "ml" { "ana" } else { "sue" };
    let user = json!({"user": user, "groups": ["analysts"]}).to_string();
    let pod =
        pod.namespace(namespace).queue(queue).annotation("yunikorn.apache.org/user.info", &user);
    pod.cpu(&cpus.to_string()).memory(&format!("{}Gi", cpus * 3))
}

pub async fn empty() -> (Cluster, Muster) {
    let cluster = Cluster::start().await.with_kubelets().await;
    let muster = cluster.start_muster("").await;
    (cluster, muster)
}

/// Fills an empty cluster. `data/backfill` waits for 8 more CPUs in `root.data.etl`.
pub async fn fill(cluster: &Cluster) {
    cluster.configure("queues.yaml", &queues(40)).await;
    eventually("the queues", async || {
        let queues = super::muster_as(cluster, cluster.admin(), &["queues"]).await?;
        ensure(queues.contains("adhoc"), queues)
    })
    .await;
    for namespace in ["data", "ml"] {
        cluster.create_namespace(namespace, &[]).await.must();
    }
    for zone in ["a", "b", "c"] {
        let template = node(&format!("node-{zone}")).cpu("8").memory("32Gi");
        cluster.add_nodes(template.zone(&format!("zone-{zone}")), 5).await;
    }
    cluster
        .create(
            pod("web").scheduler("default-scheduler").cpu("3").memory("8Gi").on_node("node-a-0"),
        )
        .await;
    muster(
        cluster,
        &["nodes", "exclude", "node-c-4", "--for", "6h", "--reason", "its disk is failing"],
    )
    .await;
    eventually("the exclusion", async || {
        let nodes = muster(cluster, &["nodes"]).await;
        ensure(nodes.contains("Excluded"), nodes)
    })
    .await;

    cluster.create(member(pod("notebook"), "data", "root.data.adhoc", 6).app("notebook")).await;
    cluster.reaches("data/notebook", Phase::Running).await;
    let etl = |pod| member(pod, "data", "root.data.etl", 4);
    cluster.submit(spark("nightly-rollup", 7).pods(etl)).await;
    cluster.count_reaches("spark-app-selector=nightly-rollup", 8, Phase::Running).await;
    let ml = |name, cpus| member(pod(name), "ml", "root.ml", cpus);
    cluster.create_all(gang(ml("embeddings", 4), 6).into_iter().take(4)).await;
    for index in 0..4 {
        cluster.reaches(&format!("ml/embeddings-{index}"), Phase::Running).await;
    }
    cluster.submit(spark("backfill", 3).pods(etl)).await;
    cluster.waits("data/backfill-driver", "Queued").await;
    cluster.submit(spark("hourly-sync", 1).pods(etl)).await;
    cluster.waits("data/hourly-sync-driver", "Queued").await;
    cluster.create_all(gang(ml("pretrain", 12), 2)).await;
    cluster.waits("ml/pretrain-1", "Unschedulable").await;
    cluster.create(member(pod("full-scan"), "data", "root.data.adhoc", 20).app("full-scan")).await;
    cluster.waits("data/full-scan", "Rejected").await;
}

pub async fn add_hostile(cluster: &Cluster) {
    let hostile = pod("hostile").annotation("yunikorn.apache.org/app-id", HOSTILE);
    cluster.create(hostile.annotation("yunikorn.apache.org/queue", "<b>\u{1b}[31m")).await;
    cluster.waits("hostile", "Rejected").await;
}
