//! What an autoscaler is shown where it could be misled, and absent members as admission makes them.

use muster::model::keys;
use muster::sandbox::pretend::{Autoscaler, NodeGroup};
use serde_json::{Value, json};

use crate::harness::*;

const MEMBERS: &str = "applicationId=gang,!muster.dev/placeholder";

async fn stays(
    cluster: &Cluster,
    autoscaler: &Autoscaler,
    selector: &str,
    pods: usize,
    nodes: usize,
) {
    cluster.count_reaches(selector, pods, Phase::Running).await;
    cluster.none_left(keys::PLACEHOLDER).await;
    consistently("its pods and its nodes to stay", async || {
        let found = (cluster.pods(selector).await.len(), autoscaler.ordered());
        ensure(found == (pods, nodes), format!("{found:?}"))
    })
    .await;
}

fn object(api_version: &str, kind: &str, rest: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "it", "namespace": "default"}});
    json_patch::merge(&mut object, &rest);
    object
}

#[tokio::test]
async fn an_excluded_node_misleads_neither_a_purchase_nor_a_template_nor_consolidation() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create_all([node("good"), node("new-0").cpu("8")]).await;
    cluster
        .create(
            pod("keeper")
                .on_node("new-0")
                .scheduler("other")
                .annotation(keys::DO_NOT_DISRUPT, "true"),
        )
        .await;
    cluster
        .run(cluster.admin(), muster_binary(), ["nodes", "exclude", "new-0", "--for", "1h"])
        .await
        .must();
    eventually("the exclusion", async || {
        ensure(cluster.kubectl(&["get", "events", "-A"]).await.contains("NodeExcluded"), "no event")
    })
    .await;

    cluster.create_all(gang(pod("gang").cpu("3"), 3)).await;
    cluster.waits("gang-2", "AwaitingNodes").await;
    let group = NodeGroup { consolidates: true, ..NodeGroup::of(node("new")) };
    let autoscaler = Autoscaler::start(cluster.client(), group);
    stays(&cluster, &autoscaler, MEMBERS, 3, 2).await;

    cluster.create(pod("lone").cpu("3").label("lone", "true")).await;
    stays(&cluster, &autoscaler, "lone,!muster.dev/placeholder", 1, 3).await;
    assert_eq!(cluster.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_gang_with_zone_affinity_is_bought_in_one_zone_and_keeps_its_own_annotations() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"team": "ads"}}});
    let together = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let member = pod("gang").cpu("3").label("team", "ads").spec(together);
    cluster.create_all(gang(member.annotation(keys::DO_NOT_DISRUPT, "false"), 3)).await;
    cluster.waits("gang-2", "AwaitingNodes").await;
    let group = NodeGroup { zones: &["a", "b", "c"], ..NodeGroup::of(node("new")) };
    let autoscaler = Autoscaler::start(cluster.client(), group);
    stays(&cluster, &autoscaler, MEMBERS, 3, 3).await;
    let member = cluster.pod("gang-0").await;
    assert_eq!(keys::EVICTION_KEYS.map(|key| member.annotation(key)), [Some("false"); 2]);
}

#[tokio::test]
async fn placeholders_have_what_admission_adds_and_break_no_label_or_budget() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create_all([node("plain").cpu("64"), node("boxed").label("boxed", "yes")]).await;
    let class = json!({
        "metadata": {"namespace": null},
        "handler": "boxed",
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"boxed": "yes"}},
    });
    let limits = json!({"spec": {"limits": [{"type": "Container", "default": {"memory": "2Gi"}}]}});
    let budget =
        json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"team": "ads"}}}});
    cluster.create(object("node.k8s.io/v1", "RuntimeClass", class)).await;
    cluster.create(object("v1", "LimitRange", limits)).await;
    cluster.create(object("policy/v1", "PodDisruptionBudget", budget)).await;
    let boxed = pod("probe").spec(json!({"runtimeClassName": "it"})).into();
    eventually("admission to know the class", async || {
        muster::sandbox::objects::dry_run(&cluster.client(), &boxed).await
    })
    .await;

    let labels = json!({"team": "ads", "executor": "{{APP_ID}}-{{EXECUTOR_ID}}"});
    let groups = json!([
        {"name": "lead", "minMember": 1, "minResource": {"cpu": "1"}},
        {"name": "rest", "minMember": 2, "minResource": {"cpu": "1"}, "runtimeClassName": "it", "labels": labels},
    ]);
    let lead = pod("lead").annotation(keys::TASK_GROUPS, &groups.to_string());
    cluster.create(lead.annotation(keys::TASK_GROUP_NAME, "lead")).await;
    for placeholder in cluster.count_reaches(keys::PLACEHOLDER, 2, Phase::Running).await {
        assert_eq!(placeholder.node(), Some("boxed"));
        assert_eq!(placeholder.request().to_string(), "1250m cpu, 2Gi memory");
    }
    consistently("the budget to be counted", async || {
        let conditions =
            cluster.kubectl(&["get", "pdb", "it", "-o=jsonpath={.status.conditions}"]).await;
        ensure(!conditions.contains("SyncFailed"), conditions)
    })
    .await;
}

#[tokio::test]
async fn a_waiting_gang_leaves_half_of_a_resource_quota_and_says_when_its_placeholders_are_refused()
{
    let cluster = Cluster::with_controllers().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(object("v1", "ResourceQuota", json!({"spec": {"hard": {"cpu": "21"}}}))).await;
    eventually("the quota's status", async || {
        let used = cluster.kubectl(&["get", "quota", "it", "-o=jsonpath={.status.used.cpu}"]).await;
        ensure(used == "0", used)
    })
    .await;
    cluster.submit(spark("wide", 20)).await;
    cluster.waits("wide-driver", "AwaitingNodes").await;
    cluster.count_reaches(keys::PLACEHOLDER, 10, Phase::Pending).await;
    cluster.create(pod("next").cpu("5")).await;

    cluster.create_namespace("strict", &[]).await.must();
    let limits = json!({"metadata": {"namespace": "strict"}, "spec": {"limits": [{"type": "Container", "max": {"cpu": "2"}}]}});
    cluster.create(object("v1", "LimitRange", limits)).await;
    cluster
        .submit(spark("big", 50).pods(|it| it.namespace("strict")).executors(|it| it.cpu("3")))
        .await;
    assert!(cluster.event("strict/big-driver", "PlaceholderRefused").await.contains("maximum cpu"));
}
