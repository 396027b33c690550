//! One scheduler, from its first start to its removal.

use muster::sandbox::{Muster, http_get};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{ENDLESS_LEASE, install, leads, metric, metric_reaches, one_queue, replica};
use crate::harness::*;

const BAD_QUEUES: &str = "partitions: [{name: default, queues: [{name: root, resourcez: {}}]}]";

#[tokio::test]
async fn no_bad_or_missing_config_map_lifts_a_limit() {
    let cluster = Cluster::start().await;
    install(&cluster, BAD_QUEUES).await;
    cluster.create(node("only").cpu("16")).await;
    cluster.create(pod("first").cpu("2")).await;
    let mut scheduler =
        Muster::spawn_scheduler(&cluster, muster_binary(), &[ENDLESS_LEASE]).await.must();
    let complaint = cluster.event("muster/muster", "InvalidConfiguration").await;
    assert!(
        complaint.contains("resourcez") && complaint.contains("nothing is scheduled"),
        "{complaint}"
    );
    cluster.stay_unbound("").await;
    http_get(scheduler.metrics_address(), "/healthz").await.must();
    let not_ready = http_get(scheduler.metrics_address(), "/readyz").await.unwrap_err();
    assert!(not_ready.to_string().contains("503"), "{not_ready}");

    cluster.configure("queues.yaml", &one_queue(3)).await;
    scheduler.ready().await.must();
    assert_eq!(cluster.event("first", "Scheduled").await, "Assigned default/first to only");
    assert_eq!(metric(&scheduler, "muster_config_valid").await, 1.0);
    metric_reaches(&scheduler, r#"muster_writes_total{kind="configuration",outcome="done"}"#, 1.0)
        .await;

    cluster.configure("queues.yaml", BAD_QUEUES).await;
    metric_reaches(&scheduler, "muster_config_errors_total", 2.0).await;
    assert_eq!(metric(&scheduler, "muster_config_valid").await, 0.0);
    cluster.create(pod("second").cpu("2")).await;
    let message = cluster.waits("second", "Queued").await;
    assert_eq!(cluster.event("second", "Queued").await, message);

    scheduler.restart().await.must();
    leads(&scheduler).await;
    cluster.create(pod("after-restart").cpu("4")).await;
    cluster.waits("after-restart", "Rejected").await;

    cluster.kubectl(&["delete", "configmap", "muster", "--namespace=muster"]).await;
    metric_reaches(&scheduler, "muster_config_errors_total", 2.0).await;
    scheduler.restart().await.must();
    cluster.create(pod("after-deletion").cpu("4")).await;
    cluster.waits("after-deletion", "Rejected").await;
    assert_eq!(cluster.pod("second").await.node(), None);

    let metadata = json!({"name": "muster", "namespace": "muster"});
    cluster.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})).await;
    cluster.bound("after-deletion").await;
}

#[tokio::test]
async fn it_outlasts_an_unreadable_pod_and_a_restart_of_the_api_server() {
    let mut cluster = Cluster::start().await;
    install(&cluster, "").await;
    cluster.create(node("only").cpu("4")).await;
    // Kubernetes takes a negative amount here, and Muster nowhere. The date is past its calendar.
    let patch = json!({"status": {
        "containerStatuses": [{"name": "main", "allocatedResources": {"cpu": "-1"}}],
        "conditions": [{"type": "Odd", "status": "True", "lastTransitionTime": "9999-12-31T23:59:59Z"}],
    }})
    .to_string();
    let add_odd_pod = async |cluster: &Cluster, name| {
        cluster.create(pod(name).scheduler("another").on_node("only")).await;
        cluster.kubectl(&["patch", "pod", name, "--subresource=status", "--patch", &patch]).await;
    };
    add_odd_pod(&cluster, "listed").await;
    let mut scheduler = replica(&cluster, &["--lease-duration=6s"]).await;
    add_odd_pod(&cluster, "watched").await;
    metric_reaches(&scheduler, r#"muster_undecodable_objects_total{resource="pods"}"#, 2.0).await;
    assert!(scheduler.process.log().contains("default/listed"));

    cluster.create(pod("large").cpu("3")).await;
    let message = cluster.waits("large", "Unschedulable").await;
    assert_eq!(cluster.event("large", "FailedScheduling").await, message);

    // The deletion happens where no watch can show it, so only a new list gives it away.
    scheduler.process.signal(Signal::STOP);
    cluster.api_server().signal(Signal::KILL);
    cluster.restart_api_server().await.must();
    cluster.kubectl(&["delete", "pod", "listed", "--force"]).await;
    cluster.restart_api_server().await.must();
    scheduler.process.signal(Signal::CONT);
    cluster.bound("large").await;
    assert!(metric(&scheduler, r#"muster_lists_total{resource="pods"}"#).await >= 2.0);

    scheduler.process.signal(Signal::TERM);
    assert!(scheduler.process.ended().await.must().success());
}

#[tokio::test]
async fn placeholders_pass_restricted_and_cleanup_removes_all_that_is_musters() {
    let cluster = Cluster::start().await;
    install(&cluster, "").await;
    cluster.create(node("gpu").cpu("8").resource("nvidia.com/gpu", "2")).await;
    let labelled = |labels: Value| json!({"labels": labels});
    let with_gpus = spark("train", 2)
        .executors(|pod| pod.resource("nvidia.com/gpu", "1"))
        .estimate(labelled(json!({"team": "ads", "spark-role": "executor"})));
    cluster.submit(with_gpus).await;
    cluster.submit(spark("typo", 1).estimate(labelled(json!({"team": "not a label"})))).await;
    let level = [("pod-security.kubernetes.io/enforce", "restricted")];
    cluster.create_namespace("default", &level).await.must();

    let mut scheduler = replica(&cluster, &[]).await;
    cluster.bound("train-driver").await;
    let placeholders = cluster.placeholders().await;
    assert_eq!(placeholders.len(), 2);
    for placeholder in &placeholders {
        assert_eq!(
            (placeholder.label("team"), placeholder.label("spark-role")),
            (Some("ads"), None)
        );
        assert_eq!(placeholder.annotation("karpenter.sh/do-not-disrupt"), Some("true"));
    }
    let refusal = cluster.event("typo-driver", "NoPlaceholders").await;
    assert!(refusal.contains("not a label"), "{refusal}");
    scheduler.process.signal(Signal::TERM);
    scheduler.process.ended().await.must();

    let marked = node("marked")
        .label("muster.dev/excluded", "true")
        .annotation("muster.dev/exclusions", "[]")
        .annotation("karpenter.sh/do-not-disrupt", "true")
        .merge(json!({"spec": {"taints": [
            {"key": "muster.dev/swap", "effect": "NoSchedule"},
            {"key": "theirs", "effect": "NoSchedule"},
            {"key": muster::engine::health::TAINT, "effect": "NoSchedule"},
        ]}}));
    cluster.create(marked).await;
    let cleanup =
        async || cluster.run(cluster.admin(), muster_binary(), ["cleanup"]).await.must().0;
    assert_eq!(cleanup().await, "placeholders deleted: 2\nnodes unmarked: 1\njobs resumed: 0\n");
    assert_eq!(cleanup().await, "placeholders deleted: 0\nnodes unmarked: 0\njobs resumed: 0\n");
    let left = cluster.kubectl(&["get", "node", "marked", "--output=yaml"]).await;
    assert!(
        !left.contains("muster") && left.contains("theirs") && left.contains("karpenter"),
        "{left}"
    );
    let left = cluster.kubectl(&["get", "leases,configmaps", "-n=muster", "--output=name"]).await;
    assert_eq!(left, "configmap/muster\n");
    assert_eq!(cluster.pods("").await.len(), 2, "the drivers stay");
}
