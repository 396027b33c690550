//! The control plane and the stand-ins that every other test relies on.

use muster::sandbox::Tool;
use muster::sandbox::pretend::{Autoscaler, NodeGroup, remove_node, script};

use crate::harness::*;

#[tokio::test]
async fn the_control_plane_knows_its_users_and_survives_a_restart() {
    let mut cluster = Cluster::with_controllers().await;
    let alice = cluster.tenant("alice", &["analysts", "staff"], "team").await;
    let (who, _) = cluster.tool(Tool::Kubectl, &alice, &["auth", "whoami"]).await.must();
    assert!(who.contains("alice") && who.contains("analysts staff"), "{who}");
    let refused = cluster.tool(Tool::Kubectl, &alice, &["get", "nodes"]).await.unwrap_err();
    assert!(refused.to_string().contains("forbidden"), "{refused}");

    cluster.restart_api_server().await.must();
    let account = cluster.service_account("team", "default").await.must();
    let (who, _) = cluster.tool(Tool::Kubectl, &account, &["auth", "whoami"]).await.must();
    assert!(who.contains("system:serviceaccount:team:default"), "{who}");
}

#[tokio::test]
async fn pretend_kubelets_run_refuse_fail_and_stop_pods() {
    let cluster = Cluster::start().await.with_kubelets().await;
    cluster.create_all([node("good").cpu("2"), node("bad").fails_pods("10ms", 53)]).await;

    cluster.create(pod("tenant").cpu("2").on_node("good")).await;
    cluster.create(pod("extra").on_node("good")).await;
    let refused = cluster.reaches("extra", Phase::Failed).await;
    assert_eq!(refused.status.reason.as_deref(), Some("OutOfcpu"));

    cluster.reaches("tenant", Phase::Running).await;
    cluster.delete("tenant").await;
    cluster.delete("extra").await;
    cluster.none_left("").await;
    cluster.create(pod("brief").cpu("2").run_for("10ms").on_node("good")).await;
    assert_eq!(cluster.reaches("brief", Phase::Succeeded).await.exit_code(), Some(0));
    assert_eq!(cluster.refusals().len(), 1, "{:?}", cluster.refusals());

    cluster.create(pod("victim").on_node("bad")).await;
    assert_eq!(cluster.reaches("victim", Phase::Failed).await.exit_code(), Some(53));

    cluster.create(pod("typo").run_for("soon").on_node("good")).await;
    cluster.wait_until("typo", "be noticed", |pod| pod.condition("Ready").is_some()).await;
    let shown = cluster.kubectl(&["get", "pod", "typo", "-o=jsonpath={..waiting.message}"]).await;
    assert!(shown.contains(script::RUN_FOR) && shown.contains("soon"), "{shown}");
    cluster.finish("typo", 7).await;
    assert_eq!(cluster.reaches("typo", Phase::Failed).await.exit_code(), Some(7));

    cluster.create(pod("stranded").on_node("good")).await;
    remove_node(&cluster.client(), "good").await.must();
    assert_eq!(cluster.pods("").await.len(), 1, "only the pod on the other node is left");
}

#[tokio::test]
async fn a_pretend_driver_gets_nodes_from_the_autoscaler_and_replaces_its_executors() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _scheduler = cluster.start_kube_scheduler().await.must();
    let group = NodeGroup::of(node("auto").cpu("2"));
    let autoscaler = Autoscaler::start(cluster.client(), group);
    let by_default = |pod: PodBuilder| pod.scheduler("default-scheduler");
    cluster.create(by_default(pod("huge").cpu("3"))).await;
    cluster.submit(spark("etl", 4).pods(by_default)).await;

    let executors = cluster.count_reaches("spark-role=executor", 4, Phase::Running).await;
    cluster.finish(executors[0].name(), 1).await;
    cluster.count_reaches("spark-exec-id=5", 1, Phase::Running).await;
    assert_eq!(autoscaler.ordered(), 3);

    cluster.finish("etl-driver", 0).await;
    cluster.reaches("etl-driver", Phase::Succeeded).await;
    cluster.none_left("spark-role=executor").await;

    cluster.submit(spark("brief", 1).pods(by_default).run_for("100ms")).await;
    cluster.reaches("brief-driver", Phase::Succeeded).await;
    cluster.submit(spark("doomed", 1).pods(by_default).executors(|pod| pod.fails("0s", 1))).await;
    assert_eq!(cluster.reaches("doomed-driver", Phase::Failed).await.exit_code(), Some(11));
    assert_eq!(cluster.refusals(), [""; 0]);
}
