//! Gangs whose members' rules concern each other.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Cluster, HOSTNAME, Phase, SeenPod, ZONE, gang, node, pod, spark};

fn required(field: &str, labels: Value, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": key});
    json!({"affinity": {field: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn nodes_of(pods: &[SeenPod]) -> Vec<&str> {
    pods.iter().filter_map(SeenPod::node).collect::<BTreeSet<_>>().into_iter().collect()
}

#[tokio::test]
async fn members_count_against_each_other_before_they_exist() {
    let cluster = Cluster::start().await.with_kubelets().await;
    cluster.create(node("east").zone("east").cpu("10")).await;
    cluster.add_nodes(node("west").zone("west").cpu("6"), 2).await;
    let _muster = cluster.start_muster("").await;

    // The first member would pick the east, which cannot hold them all.
    let together = required("podAffinity", json!({"team": "a"}), ZONE);
    cluster.create_all(gang(pod("close").label("team", "a").cpu("2").spec(together), 6)).await;
    let running = cluster.count_reaches("team=a", 6, Phase::Running).await;
    assert_eq!(nodes_of(&running), ["west-0", "west-1"]);

    // Only one node has room, and no two executors may share it.
    let executors = json!({"spark-app-selector": "shy", "spark-role": "executor"});
    let apart = required("podAntiAffinity", executors, HOSTNAME);
    let shy = spark("shy", 2).executors(|executor| executor.spec(apart));
    cluster.submit(shy).await;
    let message = cluster.waits("shy-driver", "Unschedulable").await;
    assert!(message.contains("pod anti-affinity"), "{message}");
    cluster.create(node("north").zone("north")).await;
    let running = cluster.count_reaches("spark-role=executor", 2, Phase::Running).await;
    assert_eq!(nodes_of(&running), ["east", "north"]);
    assert_eq!(cluster.refusals(), Vec::<String>::new());
}
