//! Volumes, with kube-controller-manager's binder. The tests play the provisioner themselves.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::disks::{SELECTED_NODE, claim, class, mounting, volume};
use crate::harness::{Cluster, Must, Phase, ZONE, ensure, eventually, node, pod, spark};

fn claims(cluster: &Cluster) -> Api<PersistentVolumeClaim> {
    Api::namespaced(cluster.client(), "default")
}

/// Waits until the claim has a node that its volume is to be made for, other than `stale`.
async fn selected_node(cluster: &Cluster, claim: &str, stale: &str) -> String {
    eventually(&format!("a node for the claim {claim}"), async || {
        let annotations = claims(cluster).get(claim).await.must().metadata.annotations;
        let node = annotations.unwrap_or_default().remove(SELECTED_NODE);
        node.filter(|node| node != stale).ok_or("there is none")
    })
    .await
}

async fn provision(cluster: &Cluster, claim: &str, zone: &str) {
    let uid = claims(cluster).get(claim).await.must().metadata.uid;
    let mut made = volume(&format!("made-for-{claim}"), "dynamic", zone);
    made["spec"]["claimRef"] = json!({"namespace": "default", "name": claim, "uid": uid});
    cluster.create(made).await;
}

fn zone_of(node: &str) -> &str {
    node.split('-').next().unwrap()
}

async fn start() -> (Cluster, muster::sandbox::Muster) {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    for zone in ["east", "west"] {
        cluster.add_nodes(node(zone).zone(zone).cpu("16"), 2).await;
    }
    cluster.create_all([class("static", None), class("dynamic", Some("disks.example.com"))]).await;
    let muster = cluster.start_muster("").await;
    (cluster, muster)
}

#[tokio::test]
async fn pods_start_where_their_claims_are_bound_and_delay_no_others() {
    let (cluster, _muster) = start().await;

    // No provisioner ever answers this one.
    cluster
        .create_all([claim("never", "dynamic"), pod("stuck").spec(mounting("never")).into()])
        .await;
    selected_node(&cluster, "never", "").await;
    cluster.create(pod("plain")).await;
    cluster.reaches("plain", Phase::Running).await;

    cluster.create_all([volume("one", "static", "east"), volume("two", "static", "west")]).await;
    for name in ["left", "right"] {
        cluster.create_all([claim(name, "static"), pod(name).spec(mounting(name)).into()]).await;
    }
    for name in ["left", "right"] {
        let node = cluster.bound(name).await;
        let volume = claims(&cluster).get(name).await.must().spec.and_then(|spec| spec.volume_name);
        assert_eq!(volume.unwrap(), if zone_of(&node) == "east" { "one" } else { "two" });
    }
    cluster
        .create_all([claim("third", "static"), pod("third").spec(mounting("third")).into()])
        .await;
    let message = cluster.waits("third", "Unschedulable").await;
    assert!(message.contains("could not reach or get a volume"), "{message}");
    cluster.create(volume("three", "static", "west")).await;
    assert_eq!(zone_of(&cluster.bound("third").await), "west");

    // The provisioner gives up on the first node, and the pod moves to the other zone.
    let template = json!({"volumeClaimTemplate": {"spec": claim("", "dynamic")["spec"]}});
    cluster
        .create(pod("job").spec(json!({"volumes": [{"name": "tmp", "ephemeral": template}]})))
        .await;
    eventually("the ephemeral claim", async || claims(&cluster).get("job-tmp").await).await;
    let first = selected_node(&cluster, "job-tmp", "").await;
    let giving_up = Patch::Merge(json!({"metadata": {"annotations": {SELECTED_NODE: null}}}));
    claims(&cluster).patch("job-tmp", &PatchParams::default(), &giving_up).await.must();
    let second = selected_node(&cluster, "job-tmp", &first).await;
    assert_ne!(zone_of(&first), zone_of(&second));
    assert_eq!(cluster.pod("job").await.node(), None);
    provision(&cluster, "job-tmp", zone_of(&second)).await;
    assert_eq!(cluster.bound("job").await, second);

    assert_eq!(cluster.pod("stuck").await.node(), None);
}

#[tokio::test]
async fn executors_follow_their_claims() {
    let (cluster, _muster) = start().await;

    // Spark creates an executor first, and then its claim.
    cluster
        .submit(spark("fresh", 1).executors(|executor| executor.spec(mounting("scratch"))))
        .await;
    let executors = |app: &str| format!("spark-app-selector={app},spark-role=executor");
    eventually("the executor to ask for its claim", async || {
        let pods = cluster.pods(&executors("fresh")).await;
        let waiting = pods.first().and_then(|pod| pod.waiting());
        let names_it =
            waiting.is_some_and(|(_, message)| message.contains("scratch does not exist"));
        ensure(names_it, format!("{waiting:?}"))
    })
    .await;
    cluster.create(claim("scratch", "dynamic")).await;
    let node = selected_node(&cluster, "scratch", "").await;
    assert_eq!(cluster.placeholders().await.len(), 1, "the room is kept while the volume is made");
    provision(&cluster, "scratch", zone_of(&node)).await;
    let running = cluster.count_reaches(&executors("fresh"), 1, Phase::Running).await;
    assert_eq!(running[0].node(), Some(node.as_str()));

    // The placeholder is in the east, and the claim that the executor reuses is in the west.
    let mut reused: Value = claim("reused", "static");
    reused["spec"]["volumeName"] = json!("old");
    cluster.create_all([volume("old", "static", "west"), reused]).await;
    let in_the_east = json!({"nodeSelector": {ZONE: "east"}});
    let application = spark("again", 1).executors(|executor| executor.spec(mounting("reused")));
    cluster.submit(application.estimate(in_the_east)).await;
    let running = cluster.count_reaches(&executors("again"), 1, Phase::Running).await;
    assert_eq!(running[0].node().map(zone_of), Some("west"));
    cluster.none_left("muster.dev/placeholder=true").await;
    assert_eq!(cluster.refusals(), Vec::<String>::new());
}
