//! Nodes that are taken away.

use muster::sandbox::pretend::remove_node;
use serde_json::{Value, json};

use super::{executor, idle_driver, queues};
use crate::harness::*;

fn volume_in_zone_a(name: &str) -> Value {
    let zone = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "storageClassName": "disks",
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOncePod"],
            "csi": {"driver": "disks.example.com", "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [zone]}},
        },
    })
}

fn claim(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "storageClassName": "disks",
            "accessModes": ["ReadWriteOncePod"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    })
}

#[tokio::test]
async fn replacements_for_a_lost_node_start_first_on_their_old_claims() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let config = [("queues.yaml", &*queues(3)), ("settings.yaml", "gangs: {replacementHold: 1h}")];
    let _muster = cluster.start_muster_with(&config).await;
    let spot = |name, zone| node(name).cpu("2").zone(zone).label("pool", "spot");
    cluster.create_all([node("steady").cpu("1"), spot("lost", "a"), spot("far", "b")]).await;
    cluster
        .apply_yaml(
            "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disks},
              provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}",
        )
        .await;
    cluster.create_all(["disk-0", "disk-1"].map(volume_in_zone_a)).await;

    let on_spot = |pod: PodBuilder| pod.node_selector("pool", "spot");
    let application = spark("etl", 2).queue("root.main").executors(on_spot);
    cluster
        .create(idle_driver(application.driver(|it| it.node_selector(HOSTNAME, "steady"))))
        .await;
    let driver = cluster.reaches("etl-driver", Phase::Running).await;
    let with_claim = |id, claim: &str| {
        let volume = json!({"name": "scratch", "persistentVolumeClaim": {"claimName": claim}});
        on_spot(executor(&driver, id)).spec(json!({"volumes": [volume]}))
    };
    // Spark creates each pod before its claim.
    for (id, name) in [(1, "claim-1"), (2, "claim-2")] {
        cluster.create(with_claim(id, name)).await;
        cluster.create(claim(name)).await;
    }
    for name in ["etl-exec-1", "etl-exec-2"] {
        assert_eq!(cluster.reaches(name, Phase::Running).await.node(), Some("lost"));
    }

    // One rival wants the quota, and the other wants the next node.
    cluster.create_all(gang(pod("quota").queue("root.main").label("rival", "true"), 2)).await;
    let wants_zone = pod("room").cpu("2").node_selector(ZONE, "a").label("rival", "true");
    cluster.create(wants_zone.queue("root.other")).await;
    cluster.waits("quota-0", "Queued").await;
    cluster.waits("room", "Unschedulable").await;

    remove_node(&cluster.client(), "lost").await.must();
    cluster.stay_unbound("rival").await;
    cluster.create_all([with_claim(3, "claim-1"), with_claim(4, "claim-2")]).await;
    for name in ["etl-exec-3", "etl-exec-4"] {
        cluster.waits(name, "Unschedulable").await;
    }
    cluster.create(spot("next", "a")).await;
    for name in ["etl-exec-3", "etl-exec-4"] {
        assert_eq!(cluster.reaches(name, Phase::Running).await.node(), Some("next"));
    }
    cluster.stay_unbound("rival").await;
    assert_eq!(cluster.pod("etl-driver").await.status.phase, Phase::Running);
    assert_eq!(cluster.refusals(), [""; 0]);
}

#[tokio::test]
async fn placeholders_leave_a_node_that_is_marked_for_interruption() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    let spot = |name| node(name).label("pool", "spot");
    cluster.create_all([node("steady"), spot("doomed")]).await;
    let tolerant = |pod: PodBuilder| {
        pod.node_selector("pool", "spot").spec(json!({"tolerations": [{"operator": "Exists"}]}))
    };
    cluster.create(idle_driver(spark("etl", 2).executors(tolerant))).await;
    let driver = cluster.reaches("etl-driver", Phase::Running).await;
    let are_on = async |node: &str| {
        eventually(&format!("two placeholders on {node}"), async || {
            let all = cluster.placeholders().await;
            let nodes: Vec<_> = all.iter().map(SeenPod::node).collect();
            ensure(nodes == [Some(node); 2], format!("they are on {nodes:?}"))
        })
        .await;
    };
    are_on("doomed").await;

    cluster.create(spot("sound")).await;
    let notice = "aws-node-termination-handler/spot-itn:NoSchedule";
    cluster.kubectl(&["taint", "node", "doomed", notice]).await;
    are_on("sound").await;
    for id in 1..=3 {
        cluster.create(tolerant(executor(&driver, id))).await;
        assert_eq!(cluster.bound(&format!("etl-exec-{id}")).await, "sound");
    }
}
