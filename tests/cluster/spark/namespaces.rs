//! Namespace policies that count, refuse or change pods, placeholders among them.

use muster::sandbox::{Options, objects};
use serde_json::{Value, json};

use super::{executors_of, placeholders_made};
use crate::harness::*;

/// Gives every pod of the namespace `injected` a sidecar, and heeds no opt-out.
const INJECTOR: &str = r#"
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: injector}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: injected}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          [JSONPatch{op: "add", path: "/spec/containers/-", value: Object.spec.containers{
            name: "proxy", image: "proxy",
            resources: Object.spec.containers.resources{requests: {"cpu": "500m"}}}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: injector}
spec: {policyName: injector}
"#;

/// A driver and two executors of 1 CPU and 1408Mi each, in a namespace of the same name.
fn application(name: &str) -> SparkBuilder {
    let limited = |pod: PodBuilder| pod.namespace(name).resource("memory", "1408Mi");
    spark(name, 2).plain_submit("").pods(limited)
}

fn policy(kind: &str, namespace: &str, spec: Value) -> Value {
    let metadata = json!({"name": "policy", "namespace": namespace});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
}

async fn runs_whole(cluster: &Cluster, name: &str) {
    cluster.count_reaches(&executors_of(name), 2, Phase::Running).await;
    cluster.none_left("muster.dev/placeholder").await;
    cluster.finish(&format!("{name}/{name}-driver"), 0).await;
    cluster.none_left(&executors_of(name)).await;
    assert_eq!(cluster.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_resource_quota_of_the_jobs_real_size_is_enough() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(node("a")).await;
    let quotas = [
        ("requests", json!({"requests.cpu": "3", "requests.memory": "4224Mi"})),
        ("limits", json!({"limits.memory": "4224Mi"})),
        ("count", json!({"pods": "3"})),
    ];
    for (name, hard) in quotas {
        cluster.create_namespace(name, &[]).await.must();
        cluster.create(policy("ResourceQuota", name, json!({"hard": hard}))).await;
        eventually("the quota to be in force", async || {
            let used = "jsonpath={.items[0].status.used}";
            let used = cluster.kubectl(&["get", "quota", "-n", name, "-o", used]).await;
            ensure(!used.is_empty(), "it has no status")?;
            let driver = application(name).driver_pod().into();
            objects::dry_run(&cluster.client(), &driver).await.map_err(|error| error.to_string())
        })
        .await;
        cluster.submit(application(name)).await;
        runs_whole(&cluster, name).await;
    }
}

#[tokio::test]
async fn limit_ranges_pod_security_and_injectors_do_not_break_a_gang() {
    let api_server_args = vec![
        "--feature-gates=MutatingAdmissionPolicy=true".into(),
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true".into(),
    ];
    let options = Options { api_server_args, ..Options::default() };
    let cluster = Cluster::with(&options).await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.apply_yaml(INJECTOR).await;
    cluster.add_nodes(node("n").cpu("2").resource("ephemeral-storage", "1Gi"), 3).await;

    // Its default limits are below what the pods request, and it adds a request of its own.
    let range = json!({
        "type": "Container",
        "default": {"cpu": "100m", "memory": "64Mi", "ephemeral-storage": "1Gi"},
        "maxLimitRequestRatio": {"cpu": "1"},
    });
    cluster.create_namespace("ranged", &[]).await.must();
    cluster.create(policy("LimitRange", "ranged", json!({"limits": [range]}))).await;
    cluster.submit(application("ranged").pods(|pod| pod.resource("cpu", "1"))).await;
    runs_whole(&cluster, "ranged").await;
    let made = placeholders_made(&cluster, "ranged").await;
    assert_eq!(made[0], "1 cpu, 1408Mi memory, 1Gi ephemeral-storage");

    let restricted = [("pod-security.kubernetes.io/enforce", "restricted")];
    cluster.create_namespace("restricted", &restricted).await.must();
    let hardened = json!({"securityContext": {
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }});
    cluster.submit(application("restricted").pods(|pod| pod.container(hardened.clone()))).await;
    runs_whole(&cluster, "restricted").await;
    assert_eq!(placeholders_made(&cluster, "restricted").await, ["1 cpu, 1408Mi memory"; 2]);

    cluster.create_namespace("injected", &[]).await.must();
    eventually("the injector to act", async || {
        let probe = pod("probe").namespace("injected").into();
        let stored =
            objects::dry_run(&cluster.client(), &probe).await.map_err(|it| it.to_string())?;
        ensure(stored["spec"]["containers"][1]["name"] == "proxy", "there is no sidecar")
    })
    .await;
    cluster.submit(application("injected")).await;
    runs_whole(&cluster, "injected").await;
    assert_eq!(placeholders_made(&cluster, "injected").await[0], "1500m cpu, 1408Mi memory");
}
