//! A scheduler that starts under what release 0.1 stored. Keys and values are spelt out as 0.1 wrote
//! them, and must never follow a change in the code.

use serde_json::{Value, json};

use crate::harness::*;
use crate::insight::{assert_has, muster};
use crate::operations::{install, replica};
use crate::queues::queues;

const DRIVER: &str = r#"{"queue":"root.etl","started":"START","minMember":1}"#;
const EXECUTOR: &str = r#"{"queue":"root.etl","started":"START","minMember":2}"#;
const IN_MEMORY: &str =
    r#"{"queue":"root.etl","started":"START","minMember":2,"withoutPlaceholders":true}"#;
const LONE: &str = r#"{"queue":"root.etl","started":"2026-01-01T00:00:00.25Z"}"#;
const BLOCKS: &str = r#"{"apps":["default/etl"],"added":["karpenter.sh/do-not-disrupt"]}"#;
const EXCLUSIONS: &str = concat!(
    r#"{"nodeUid":"UID","exclusions":[{"scope":"namespace","namespace":"default","#,
    r#""since":"START","until":"END","reason":"its pods fail here and do well elsewhere","#,
    r#""failedTrials":1,"failurePercent":83,"#,
    r#""evidence":[{"pod":"default/a","cause":"exit code 53","at":"START"}]}]}"#,
);
const MANUAL: &str = concat!(
    r#"{"nodeUid":"UID","exclusions":[{"scope":"everyone","#,
    r#""since":"START","until":"END","reason":"its fan is broken"}]}"#,
);
const PLACEHOLDER: &str = "ph-etl-5e0c41a9b7";

/// For what lapses: it began a minute ago, and lasts for an hour.
fn dated(stored: &str) -> String {
    stored.replace("START", &minutes_from_now(-1)).replace("END", &minutes_from_now(60))
}

fn spark_pod(name: &str, role: &str) -> PodBuilder {
    let member = pod(name).label("spark-app-selector", "etl").label("spark-role", role);
    member.annotation("yunikorn.apache.org/task-group-name", &format!("spark-{role}"))
}

fn placeholder(driver: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": PLACEHOLDER,
            "namespace": "default",
            "labels": {
                "muster.dev/placeholder": "true",
                "sidecar.istio.io/inject": "false",
                "istio.io/dataplane-mode": "none",
                "kuma.io/sidecar-injection": "disabled",
            },
            "annotations": {
                "yunikorn.apache.org/app-id": "etl",
                "yunikorn.apache.org/task-group-name": "spark-executor",
                "muster.dev/record": dated(EXECUTOR),
                "karpenter.sh/do-not-disrupt": "true",
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "sidecar.istio.io/inject": "false",
                "linkerd.io/inject": "disabled",
                "consul.hashicorp.com/connect-inject": "false",
                "vault.hashicorp.com/agent-inject": "false",
                "appmesh.k8s.aws/sidecarInjectorWebhook": "disabled",
                "dapr.io/enabled": "false",
            },
            "ownerReferences": [{
                "apiVersion": "v1",
                "kind": "Pod",
                "name": "etl-driver",
                "uid": driver["metadata"]["uid"],
                "controller": true,
            }],
        },
        "spec": {
            "schedulerName": "muster",
            "nodeName": "reserved",
            "containers": [{
                "name": "pause",
                "image": "registry.k8s.io/pause:3.10.1",
                "imagePullPolicy": "IfNotPresent",
                "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "1"}},
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65535,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 0,
            "readinessGates": [{"conditionType": "muster.dev/never-ready"}],
        },
    })
}

/// Every node is full, held or excluded. No pod names the queue that its record does.
async fn leave_as_release_0_1_did(cluster: &Cluster) {
    let kept = node("kept")
        .cpu("2")
        .annotation("muster.dev/blocks", BLOCKS)
        .annotation("karpenter.sh/do-not-disrupt", "true")
        .annotation("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true");
    cluster.create_all([kept, node("reserved").cpu("1"), node("other").cpu("3")]).await;
    for (name, key, stored) in [
        ("failing", "muster.dev/exclusions", EXCLUSIONS),
        ("by-hand", "muster.dev/manual-exclusion", MANUAL),
    ] {
        let made = cluster.create(node(name).label("muster.dev/excluded", "true")).await;
        let stored = dated(stored).replace("UID", made["metadata"]["uid"].as_str().unwrap());
        cluster.kubectl(&["annotate", "node", name, &format!("{key}={stored}")]).await;
    }

    let bound = |pod: PodBuilder, node: &str, record: &str| {
        pod.on_node(node).annotation("muster.dev/record", &dated(record))
    };
    let groups = r#"[{"name":"spark-driver","minMember":1,"minResource":{"cpu":"1"}},
        {"name":"spark-executor","minMember":2,"minResource":{"cpu":"1"}}]"#;
    let driver =
        spark_pod("etl-driver", "driver").annotation("yunikorn.apache.org/task-groups", groups);
    let driver = cluster.create(bound(driver, "kept", DRIVER)).await;
    cluster.create(placeholder(&driver)).await;
    cluster
        .create_all([
            bound(spark_pod("etl-exec-1", "executor"), "kept", EXECUTOR),
            bound(pod("train-0").app("train").gang("2"), "other", IN_MEMORY),
            bound(pod("lone").app("lone"), "other", LONE),
        ])
        .await;
}

async fn node_annotations(cluster: &Cluster, name: &str) -> String {
    cluster.kubectl(&["get", "node", name, "-o=jsonpath={.metadata.annotations}"]).await
}

#[tokio::test]
async fn what_release_0_1_left_behind_carries_on() {
    let cluster = Cluster::start().await.with_kubelets().await;
    leave_as_release_0_1_did(&cluster).await;
    let marks = async || {
        let names = ["kept", "failing", "by-hand"];
        futures::future::join_all(names.map(|name| node_annotations(&cluster, name))).await
    };
    let before = marks().await;
    install(&cluster, &queues("{name: etl}, {name: default}")).await;
    let _scheduler = replica(&cluster, &[]).await;

    cluster.create(pod("new")).await;
    assert_has(&cluster.waits("new", "AwaitingNodes").await, &["2 had been excluded"]);
    assert_has(
        &muster(&cluster, &["apps"]).await,
        &[
            "etl root.etl Running 2/2 2+1/3 3 cpu",
            "train root.etl Running 1/1 1+1/2 2 cpu",
            "lone root.etl Running 1/1 - 1 cpu",
        ],
    );
    assert_has(&muster(&cluster, &["nodes"]).await, &["its fan is broken", "its pods fail here"]);
    assert!(!cluster.pod(PLACEHOLDER).await.is_deleting());
    assert_eq!(marks().await, before);

    cluster
        .create_all([spark_pod("etl-exec-2", "executor"), pod("train-1").app("train").gang("2")])
        .await;
    assert_eq!(cluster.bound("etl-exec-2").await, "reserved");
    assert_eq!(cluster.bound("train-1").await, "other");
    let holds_nothing =
        |pod: &SeenPod| pod.node().is_none() || pod.label(muster::model::keys::STAKE).is_some();
    assert!(cluster.placeholders().await.iter().all(holds_nothing));

    for name in ["etl-exec-1", "etl-exec-2", "etl-driver"] {
        cluster.finish(name, 0).await;
    }
    cluster.bound("new").await;
    let left = eventually("the kept node to be released", async || {
        let left = node_annotations(&cluster, "kept").await;
        ensure(!left.contains("muster.dev/blocks"), &left).map(|()| left)
    })
    .await;
    assert!(left.contains("scale-down-disabled") && !left.contains("do-not-disrupt"), "{left}");
    assert_eq!(cluster.refusals(), [""; 0]);
}
