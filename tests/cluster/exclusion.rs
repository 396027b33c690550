//! Bad nodes, on a real API server.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Node};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use muster::engine::health::{EXCLUSIONS, MANUAL_EXCLUSION, READMIT, Scope, Stored, TAINT};
use muster::model::keys::EXCLUDED;
use muster::sandbox::pretend::{Autoscaler, NodeGroup, remove_node, script};
use muster::sandbox::{Identity, http_get};
use serde_json::json;

use crate::harness::*;

const HOSTNAME: &str = "kubernetes.io/hostname";

async fn get_node(cluster: &Cluster, name: &str) -> Node {
    Api::all(cluster.client()).get(name).await.must()
}

fn stored(node: &Node) -> Option<Stored> {
    node.annotations().get(EXCLUSIONS).map(|json| serde_json::from_str(json).must())
}

fn is_tainted(node: &Node) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == TAINT)
}

async fn node_becomes(cluster: &Cluster, name: &str, what: &str, holds: impl Fn(&Node) -> bool) {
    eventually(&format!("node {name} to {what}"), async || {
        let node = get_node(cluster, name).await;
        ensure(holds(&node), format!("it has {:?} and {:?}", node.labels(), node.annotations()))
    })
    .await;
}

async fn becomes_excluded(cluster: &Cluster, name: &str, scope: Scope) {
    node_becomes(cluster, name, &format!("be excluded for {scope}"), |node| {
        node.labels().contains_key(EXCLUDED)
            && stored(node).is_some_and(|it| it.exclusions.iter().any(|it| it.scope == scope))
    })
    .await;
}

async fn becomes_clean(cluster: &Cluster, name: &str) {
    node_becomes(cluster, name, "be clean", |node| {
        let keys = [EXCLUSIONS, MANUAL_EXCLUSION, READMIT];
        !node.labels().contains_key(EXCLUDED)
            && !is_tainted(node)
            && !keys.iter().any(|key| node.annotations().contains_key(*key))
    })
    .await;
}

async fn node_event(cluster: &Cluster, node: &str, reason: &str) -> String {
    let about = format!("involvedObject.kind=Node,involvedObject.name={node},reason={reason}");
    eventually(&format!("a {reason} event about {node}"), async || {
        let events = Api::<Event>::all(cluster.client());
        let mut found = events.list(&ListParams::default().fields(&about)).await.must().items;
        found.pop().and_then(|event| event.message).ok_or("there is none")
    })
    .await
}

/// Four applications of the namespace each fail on `bad` and then succeed on `good`.
async fn testify(cluster: &Cluster, namespace: &str) {
    for (node, phase) in [("bad", Phase::Failed), ("good", Phase::Succeeded)] {
        for app in ["a", "b", "c", "d"] {
            let name = format!("{app}-{node}");
            let member = pod(&name).namespace(namespace).app(app).run_for("10ms");
            cluster.create(member.node_selector(HOSTNAME, node)).await;
            cluster.reaches(&format!("{namespace}/{name}"), phase).await;
        }
    }
}

async fn muster_nodes(cluster: &Cluster, who: &Identity, args: &[&str]) -> Result<String, String> {
    let outcome = cluster.run(who, muster_binary(), ["nodes"].iter().chain(args)).await;
    outcome.map(|(output, _)| output).map_err(|error| error.to_string())
}

/// A pod that takes `bad` whenever it may.
fn keen(name: &str) -> PodBuilder {
    let term =
        json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["bad"]}]});
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution":
        [{"weight": 100, "preference": term}]});
    pod(name).spec(json!({"affinity": {"nodeAffinity": preferred}}))
}

#[tokio::test]
async fn one_broken_node_in_ten_costs_a_few_pods_and_no_job() {
    const JOBS: usize = 200;
    const ATTEMPTS: usize = 4;
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(node("bad").cpu("16").fails_pods("200ms", 1)).await;
    cluster.add_nodes(node("good").cpu("16"), 9).await;
    let attempt = |job: &str, number| pod(&format!("{job}-{number}")).app(job).run_for("2s");

    let arrivals = async {
        let mut pace = tokio::time::interval(Duration::from_millis(125));
        pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        for job in 0..JOBS {
            pace.tick().await;
            cluster.create(attempt(&format!("job-{job}"), 0)).await;
        }
    };
    let mut failures = BTreeMap::<String, usize>::new();
    let retries = async {
        let (mut seen, mut succeeded) = (0, 0);
        while succeeded < JOBS {
            let entries = eventually("a pod to make progress", async || {
                let entries = cluster.journal().entries(seen);
                ensure(!entries.is_empty(), format!("{succeeded} succeeded")).map(|()| entries)
            });
            for entry in entries.await {
                seen += 1;
                succeeded += usize::from(entry.step == Step::Succeeded);
                if entry.step == Step::Failed {
                    let job = entry.pod.label("applicationId").unwrap();
                    let failed = failures.entry(job.into()).or_default();
                    *failed += 1;
                    assert!(*failed < ATTEMPTS, "{job} was lost");
                    cluster.create(attempt(job, *failed)).await;
                }
            }
        }
    };
    tokio::join!(arrivals, retries);
    let failed: usize = failures.values().sum();
    assert!((1..=10).contains(&failed), "{failed} pods failed");
}

#[tokio::test]
async fn a_node_climbs_the_ladder_stays_there_over_a_restart_and_is_replaced_clean() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let mut muster =
        cluster.start_muster_with(&[("settings.yaml", "exclusion: {taint: true}")]).await;
    cluster.create_all([node("bad").fails_pods("10ms", 53), node("good").cpu("16")]).await;
    for namespace in ["etl", "ml", "web"] {
        cluster.create_namespace(namespace, &[]).await.must();
    }

    testify(&cluster, "etl").await;
    becomes_excluded(&cluster, "bad", Scope::Namespace { namespace: "etl".into() }).await;
    let bad = get_node(&cluster, "bad").await;
    assert!(!is_tainted(&bad), "a taint would bind other namespaces");
    let evidence = &stored(&bad).unwrap().exclusions[0].evidence;
    let evidence: Vec<_> = evidence.iter().map(|it| format!("{}: {}", it.pod, it.cause)).collect();
    assert_eq!(evidence, ["a", "b", "c", "d"].map(|app| format!("etl/{app}-bad: exit code 53")));
    assert!(node_event(&cluster, "bad", "NodeExcluded").await.contains("excluded for a namespace"));

    testify(&cluster, "ml").await;
    becomes_excluded(&cluster, "bad", Scope::Everyone).await;
    node_becomes(&cluster, "bad", "be tainted", is_tainted).await;
    eventually("the metrics", async || {
        let page = http_get(muster.scheduler.metrics_address(), "/metrics").await.must();
        ensure(page.contains("muster_excluded_nodes{scope=\"everyone\"} 1"), page)
    })
    .await;

    muster.scheduler.restart().await.must();
    cluster.create(keen("keen").namespace("web")).await;
    assert_eq!(cluster.bound("web/keen").await, "good");
    cluster.create(pod("tied").namespace("web").node_selector(HOSTNAME, "bad")).await;
    assert!(cluster.waits("web/tied", "AwaitingNodes").await.contains("excluded"));
    cluster.configure("settings.yaml", "exclusion: {taint: true, escapeAfter: 1s}").await;
    assert_eq!(cluster.bound("web/tied").await, "bad");

    let copied = get_node(&cluster, "bad").await.annotations()[EXCLUSIONS].clone();
    remove_node(&cluster.client(), "bad").await.must();
    cluster.create(node("bad").label(EXCLUDED, "true").annotation(EXCLUSIONS, &copied)).await;
    becomes_clean(&cluster, "bad").await;
    cluster.create(keen("fresh").namespace("etl")).await;
    assert_eq!(cluster.bound("etl/fresh").await, "bad");
}

#[tokio::test]
async fn a_mended_node_returns_through_a_trial() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let settings = "exclusion: {duration: 2s, avoidFor: 0s, vouchAfter: 1h, escapeAfter: 1h}";
    let _muster = cluster.start_muster_with(&[("settings.yaml", settings)]).await;
    cluster.create_all([node("bad").fails_pods("10ms", 1), node("good")]).await;
    testify(&cluster, "default").await;
    node_event(&cluster, "bad", "NodeOnTrial").await;
    let mend = [script::RUN_FOR, script::EXIT_CODE].map(|key| format!("{key}-"));
    cluster.kubectl(&["annotate", "node", "bad", &mend[0], &mend[1]]).await;

    let tied = |name| pod(name).label("batch", "trial").node_selector(HOSTNAME, "bad");
    cluster.create_all(["one", "two", "three"].map(tied)).await;
    assert!(cluster.waits("three", "Unschedulable").await.contains("on trial"));
    for name in ["one", "two", "three"] {
        cluster.reaches(name, Phase::Running).await;
        cluster.finish(name, 0).await;
    }
    assert!(node_event(&cluster, "bad", "NodeReadmitted").await.contains("passed its trial"));
    becomes_clean(&cluster, "bad").await;
}

#[tokio::test]
async fn executors_leave_a_node_that_kills_them_and_a_dead_driver_blames_none() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    let bad = node("bad").cpu("64").fails_pods("50ms", 53);
    cluster
        .create_all([bad.annotation(script::ONLY, "spark-app-selector=etl"), node("good")])
        .await;
    let on = |name| move |pod: PodBuilder| pod.node_selector(HOSTNAME, name);

    cluster.submit(spark("crash", 3).pods(on("bad"))).await;
    let crashed = "spark-app-selector=crash,spark-role=executor";
    cluster.count_reaches(crashed, 3, Phase::Running).await;
    cluster.finish("crash-driver", 1).await;
    cluster.count_reaches(crashed, 3, Phase::Failed).await;

    cluster.submit(spark("etl", 3).driver(on("good")).run_for("500ms")).await;
    cluster.reaches("etl-driver", Phase::Succeeded).await;
    let etl = Scope::Application { namespace: "default".into(), application: "etl".into() };
    node_becomes(&cluster, "bad", "be excluded for etl alone", |node| {
        stored(node).is_some_and(|it| it.exclusions.iter().map(|it| &it.scope).eq([&etl]))
    })
    .await;
    assert!(!get_node(&cluster, "bad").await.labels().contains_key(EXCLUDED));
    assert!(cluster.refusals().is_empty());
}

#[tokio::test]
async fn a_node_is_excluded_by_hand_replaced_by_an_autoscaler_and_readmitted() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(node("bad")).await;
    let admin = cluster.admin();

    let tenant = cluster.tenant("alice", &[], "team").await;
    let refusal = muster_nodes(&cluster, &tenant, &["exclude", "bad"]).await.unwrap_err();
    assert!(refusal.contains("forbidden"), "{refusal}");
    let refusal = muster_nodes(&cluster, admin, &["readmit", "bda"]).await.unwrap_err();
    assert!(refusal.contains("there is no node called bda"), "{refusal}");
    let refusal =
        muster_nodes(&cluster, admin, &["exclude", "bad", "--for", "2"]).await.unwrap_err();
    assert!(refusal.contains("unit"), "{refusal}");

    let exclude = ["exclude", "bad", "--for", "2h", "--reason", "disk \"sdb\" is slow"];
    muster_nodes(&cluster, admin, &exclude).await.must();
    assert!(node_event(&cluster, "bad", "NodeExcluded").await.contains("disk \"sdb\" is slow"));
    assert_eq!(get_node(&cluster, "bad").await.labels()[EXCLUDED], "true");

    let group = NodeGroup::of(node("new"));
    let autoscaler = Autoscaler::start(cluster.client(), group);
    cluster.create(pod("waiting")).await;
    assert!(cluster.bound("waiting").await.starts_with("new"));
    cluster.none_left("muster.dev/placeholder=true").await;
    assert_eq!(autoscaler.ordered(), 1);

    muster_nodes(&cluster, admin, &["readmit", "node/bad"]).await.must();
    becomes_clean(&cluster, "bad").await;
    cluster.create(keen("keen")).await;
    assert_eq!(cluster.bound("keen").await, "bad");

    muster_nodes(&cluster, admin, &["exclude", "bad", "--for", "1s"]).await.must();
    becomes_clean(&cluster, "bad").await;
}
