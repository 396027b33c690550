//! `CLUSTER_AUTOSCALER` is the program.

use std::path::Path;

use kube::ResourceExt;
use muster::sandbox::{Port, Process};
use serde_json::{Value, json};

use crate::cloud::{Cloud, POOL, in_pool, path_in};
use crate::cluster::harness::*;

/// Each pool is a node group, with its largest size. A node has 4 CPUs, and half of one more, as
/// the autoscaler expects a kube-proxy on it.
const GROUPS: [(&str, u32); 5] =
    [("job", 20), ("spark", 20), ("copied", 20), ("lone", 20), ("limit", 3)];

async fn start() -> (Process, Cloud) {
    let (program, cloud) = (path_in("CLUSTER_AUTOSCALER"), Cloud::start().await);
    let template = |(name, most): (&str, u32)| {
        let node = node(name)
            .cpu("4500m")
            .label(POOL, name)
            .merge(json!({"metadata": {"labels": {HOSTNAME: null}}}));
        Value::from(
            node.annotation("cluster-autoscaler.kwok.nodegroup/max-count", &most.to_string()),
        )
    };
    let templates = json!({"apiVersion": "v1", "kind": "List", "items": GROUPS.map(template)});
    let config = json!({
        "apiVersion": "v1alpha1",
        "readNodesFrom": "configmap",
        "configmap": {"name": "templates"},
        "nodegroups": {"fromNodeLabelKey": POOL},
        "nodes": {"skipTaint": true},
    });
    for (name, key, text) in
        [("templates", "templates", templates), ("kwok-provider-config", "config", config)]
    {
        let metadata = json!({"name": name, "namespace": "default"});
        let data = json!({key: text.to_string()});
        cloud.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})).await;
    }
    let args = [
        "KWOK_PROVIDER_MODE=local",
        "POD_NAMESPACE=default",
        program.to_str().unwrap(),
        "--cloud-provider=kwok",
        &format!("--kubeconfig={}", cloud.admin().kubeconfig().display()),
        &format!("--address={}", Port::reserve().must()),
        "--leader-elect=false",
        "--scan-interval=2s",
        "--kube-client-qps=100",
        "--scale-down-delay-after-add=0s",
        "--scale-down-unneeded-time=15s",
        "--unremovable-node-recheck-timeout=5s",
        "--scale-down-utilization-threshold=0.9",
    ];
    (cloud.spawn(cloud.admin(), Path::new("env"), args).must(), cloud)
}

async fn a_job_starts_from_no_nodes(cloud: &Cloud) {
    cloud.create(job(in_pool("job", "gang", "1").gang("auto"), 10)).await;
    cloud.stays_running("job", 10, 3).await;
}

async fn spark_starts_from_no_nodes(cloud: &Cloud) {
    let placed =
        |pod: PodBuilder| pod.namespace("spark").label(POOL, "spark").node_selector(POOL, "spark");
    cloud.submit(spark("pi", 7).pods(|pod| placed(pod).cpu("2"))).await;
    cloud.stays_running("spark", 8, 4).await;
}

/// The group's only node is excluded, and so is what its template is copied from.
async fn exclude_the_only_node(cloud: &Cloud, pool: &str) {
    let keeper = in_pool(pool, "keeper", "100m").label(POOL, "keeper");
    cloud.create(keeper).await;
    cloud.bound(&format!("{pool}/keeper")).await;
    cloud.exclude(&cloud.nodes(pool).await[0].name_any()).await;
    // Several scans, in which the template is made afresh.
    tokio::time::sleep(std::time::Duration::from_secs(8)).await;
}

async fn a_group_grows_past_its_excluded_node(cloud: &Cloud) {
    exclude_the_only_node(cloud, "copied").await;
    cloud.create(job(in_pool("copied", "gang", "3").gang("auto"), 3)).await;
    cloud.stays_running("copied", 3, 4).await;
}

async fn a_lone_pod_is_not_moved_towards_an_excluded_node(cloud: &Cloud) {
    exclude_the_only_node(cloud, "lone").await;
    cloud.create(job(in_pool("lone", "one", "1"), 1)).await;
    cloud.stays_running("lone", 1, 2).await;
}

async fn nodes_that_cannot_complete_a_gang_are_given_back(cloud: &Cloud) {
    cloud.create(job(in_pool("limit", "gang", "3").gang("auto"), 4)).await;
    eventually("nodes to come and go", async || {
        let left = cloud.nodes("limit").await.len();
        ensure(cloud.bought("limit") == 3 && left == 0, format!("{left} are left"))
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cluster_autoscaler_buys_what_gangs_lack_and_leaves_them_alone() {
    let (_autoscaler, cloud) = &start().await;
    for (name, _) in GROUPS {
        cloud.create_namespace(name, &[]).await.must();
    }
    tokio::join!(
        a_job_starts_from_no_nodes(cloud),
        spark_starts_from_no_nodes(cloud),
        a_group_grows_past_its_excluded_node(cloud),
        a_lone_pod_is_not_moved_towards_an_excluded_node(cloud),
        nodes_that_cannot_complete_a_gang_are_given_back(cloud),
    );
    assert_eq!(cloud.refusals(), [""; 0]);
}
