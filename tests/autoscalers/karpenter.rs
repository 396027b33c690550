//! `KARPENTER` is the program, and `KARPENTER_SOURCE` the directory that it was built in.

use std::collections::BTreeSet;

use futures::future::join_all;
use kube::{Api, ResourceExt};
use muster::model::keys;
use muster::sandbox::{Port, Process, objects};
use serde_json::{Value, json};

use crate::cloud::{Cloud, POOL, in_pool, path_in};
use crate::cluster::harness::*;

const SMALL: &[&str] = &["s-4x"];
const MANY: &[&str] = &["c-8x", "s-8x", "m-8x", "c-16x", "s-16x", "m-16x", "c-32x", "s-32x"];

async fn start() -> (Process, Cloud) {
    let (program, source) = (path_in("KARPENTER"), path_in("KARPENTER_SOURCE"));
    let cloud = Cloud::start().await;
    for directory in ["kwok/charts/crds", "kwok/apis/crds"] {
        cloud.kubectl(&["create", "-f", source.join(directory).to_str().unwrap()]).await;
    }
    let class = json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}});
    cloud.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await;
    cloud
        .kubectl(&[
            "apply",
            "-f",
            cloud.write_file("class.json", &class.to_string()).must().to_str().unwrap(),
        ])
        .await;
    let [metrics, health] = [(); 2].map(|()| Port::reserve().must().address().port());
    let args = [
        "--disable-leader-election".into(),
        format!("--metrics-port={metrics}"),
        format!("--health-probe-port={health}"),
    ];
    (cloud.spawn(cloud.admin(), &program, args).must(), cloud)
}

/// A namespace, and a NodePool that consolidates at once unless `more` says otherwise.
async fn pool(cloud: &Cloud, name: &str, types: &[&str], more: Value) {
    let types: Vec<_> = types.iter().map(|it| format!("{it}-amd64-linux")).collect();
    let mut spec = json!({
        "template": {"metadata": {"labels": {POOL: name}}, "spec": {
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
            "requirements": [
                {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": types},
                {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
            ],
        }},
        "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
    });
    json_patch::merge(&mut spec, &more);
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec});
    objects::apply(&cloud.client(), &pool).await.must();
    cloud.create_namespace(name, &[]).await.must();
}

async fn pool_with_excluded_node(cloud: &Cloud, name: &str) {
    pool(cloud, name, SMALL, json!({})).await;
    cloud.create(node(&format!("{name}-bad")).label(POOL, name).cpu("8")).await;
    cloud.exclude(&format!("{name}-bad")).await;
}

fn gang_job(pool: &str, cpu: &str, size: usize) -> Value {
    job(in_pool(pool, "gang", cpu).gang("auto"), size)
}

async fn part_of_a_gang_fits_beside_an_excluded_node(cloud: &Cloud) {
    pool_with_excluded_node(cloud, "part").await;
    cloud.create(node("part-good").label(POOL, "part")).await;
    cloud.create(gang_job("part", "3", 3)).await;
    cloud.stays_running("part", 3, 2).await;
}

async fn none_of_a_gang_fits_beside_an_excluded_node(cloud: &Cloud) {
    pool_with_excluded_node(cloud, "none").await;
    cloud.create(gang_job("none", "3", 6)).await;
    cloud.stays_running("none", 6, 6).await;
}

async fn a_lone_pod_is_not_moved_towards_an_excluded_node(cloud: &Cloud) {
    pool_with_excluded_node(cloud, "lone").await;
    cloud.create(job(in_pool("lone", "one", "3"), 1)).await;
    cloud.stays_running("lone", 1, 1).await;
}

async fn a_gang_is_bought_in_one_zone(cloud: &Cloud, name: String) {
    pool(cloud, &name, SMALL, json!({})).await;
    let term =
        json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"spark-app-name": "pi"}}});
    let together = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let placed =
        |pod: PodBuilder| pod.namespace(&name).label(POOL, &name).node_selector(POOL, &name);
    let application = spark("pi", 2).pods(|pod| placed(pod).cpu("3").spec(together.clone()));
    let labels = json!({"labels": {"spark-app-name": "pi"}});
    cloud.submit(application.estimate(labels)).await;
    cloud.runs(&name, 3).await;
    assert_eq!(cloud.bought(&name), 3, "{name}");
}

async fn a_running_gang_is_not_consolidated(cloud: &Cloud) {
    pool(cloud, "kept", &["s-4x", "s-8x"], json!({})).await;
    cloud.create(gang_job("kept", "1", 3)).await;
    cloud.create(job(in_pool("kept", "short", "4").label(POOL, "other").run_for("10s"), 1)).await;
    cloud.runs("kept", 3).await;
    cloud.count_reaches("pool=other", 1, Phase::Succeeded).await;
    cloud.stays_running("kept", 3, cloud.bought("kept")).await;
}

async fn a_gang_that_loses_a_node_is_made_whole_before_the_next_starts(cloud: &Cloud) {
    pool(cloud, "lost", &["s-8x"], json!({})).await;
    let quota = r#"yunikorn.apache.org/namespace.quota={"cpu":"12"}"#;
    cloud.kubectl(&["annotate", "namespace", "lost", quota]).await;
    cloud.create(gang_job("lost", "2", 6)).await;
    let first = cloud.runs("lost", 6).await;
    cloud.create(job(in_pool("lost", "next", "2").label(POOL, "next").gang("auto"), 3)).await;
    let lost = first[0].node().unwrap();
    let nodes = Api::<k8s_openapi::api::core::v1::Node>::all(cloud.client());
    nodes.delete(lost, &Default::default()).await.must();
    for pod in first.iter().filter(|pod| pod.node() == Some(lost)) {
        cloud.delete(&format!("lost/{}", pod.name())).await;
    }
    eventually("the gang to be whole again", async || {
        ensure(
            cloud.runs("lost", 6).await.iter().all(|pod| pod.node() != Some(lost)),
            "it has not moved",
        )
    })
    .await;
    cloud.stay_unbound("pool=next").await;
}

async fn nodes_that_cannot_complete_a_gang_are_given_back(cloud: &Cloud) {
    pool(cloud, "limit", SMALL, json!({"limits": {"cpu": 12}})).await;
    cloud.create(gang_job("limit", "3", 6)).await;
    eventually("nodes to come and go", async || {
        let left: Vec<_> = cloud.nodes("limit").await.iter().map(ResourceExt::name_any).collect();
        ensure(cloud.bought("limit") > 0 && left.is_empty(), format!("{left:?}"))
    })
    .await;
}

async fn a_large_gang_is_bought_in_batches(cloud: &Cloud) {
    pool(cloud, "large", &["s-64x"], json!({})).await;
    let rest = json!({"name": "rest", "minMember": 701, "minResource": {"cpu": "1", "memory": "1Gi"}, "nodeSelector": {POOL: "large"}});
    let lead =
        json!({"name": "lead", "minMember": 1, "minResource": {"cpu": "1", "memory": "1Gi"}});
    let groups = json!([lead, rest]).to_string();
    let lead = in_pool("large", "lead", "1").annotation(keys::TASK_GROUP_NAME, "lead");
    cloud.create(lead.annotation(keys::TASK_GROUPS, &groups)).await;
    cloud.bound("large/lead").await;
    assert_eq!(cloud.bought("large"), 702_usize.div_ceil(63));
}

#[tokio::test(flavor = "multi_thread")]
async fn karpenter_buys_what_gangs_lack_and_leaves_them_alone() {
    let (_karpenter, cloud) = &start().await;
    tokio::join!(
        part_of_a_gang_fits_beside_an_excluded_node(cloud),
        none_of_a_gang_fits_beside_an_excluded_node(cloud),
        a_lone_pod_is_not_moved_towards_an_excluded_node(cloud),
        join_all((0..6).map(|at| a_gang_is_bought_in_one_zone(cloud, format!("zone-{at}")))),
        a_running_gang_is_not_consolidated(cloud),
        a_gang_that_loses_a_node_is_made_whole_before_the_next_starts(cloud),
        nodes_that_cannot_complete_a_gang_are_given_back(cloud),
    );
    a_large_gang_is_bought_in_batches(cloud).await;
    assert_eq!(cloud.refusals(), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn spark_gangs_that_ask_for_one_zone_each_start_in_one() {
    let (_karpenter, cloud) = &start().await;
    let one = async |at: usize| {
        let (name, executors) = (format!("within-{at}"), 2 + at % 4);
        pool(cloud, &name, SMALL, json!({})).await;
        let placed = |pod: PodBuilder| {
            pod.namespace(&name).label(POOL, &name).node_selector(POOL, &name).cpu("3")
        };
        let application = spark("pi", executors).pods(placed);
        cloud.submit(application.driver(|it| it.annotation(keys::WITHIN[0], ZONE))).await;
        let (pods, nodes) = (cloud.runs(&name, 1 + executors).await, cloud.nodes(&name).await);
        let used =
            nodes.iter().filter(|node| pods.iter().any(|it| it.node() == Some(&node.name_any())));
        let zones: BTreeSet<_> = used.map(|node| node.labels()[ZONE].clone()).collect();
        assert_eq!(zones.len(), 1, "{name}");
        println!("{name}: {} nodes bought for {} members", cloud.bought(&name), 1 + executors);
        zones
    };
    let zones: BTreeSet<_> = join_all((0..20).map(one)).await.into_iter().flatten().collect();
    assert!(zones.len() > 1, "Karpenter had no choice of zone");
}

/// A lead and one or two groups of up to 20 members, as (count, CPUs, GiB).
fn random_groups(seed: u64) -> Vec<(usize, u32, u32)> {
    let mut random = fastrand::Rng::with_seed(seed);
    let counts = [1, random.usize(1..=20), random.usize(0..=20) * usize::from(random.bool())];
    counts
        .into_iter()
        .filter(|it| *it > 0)
        .map(|count| (count, random.u32(1..=4), random.u32(1..=16)))
        .collect()
}

/// The nodes bought for a gang under Muster, or for the same pods under kube-scheduler.
async fn nodes_for(cloud: &Cloud, seed: u64, scheduler: &str) -> usize {
    let (name, groups) = (&format!("{scheduler}-{seed}"), random_groups(seed));
    let member = |group: usize, at: usize| {
        let (_, cpu, memory) = groups[group];
        let pod = in_pool(name, &format!("g{group}-{at}"), &cpu.to_string());
        pod.memory(&format!("{memory}Gi")).scheduler(scheduler)
    };
    cloud.create_namespace(name, &[]).await.must();
    if scheduler == "muster" {
        let stated = groups.iter().enumerate().map(|(at, (count, cpu, memory))| {
            let size = json!({"cpu": cpu, "memory": format!("{memory}Gi")});
            json!({"name": format!("g{at}"), "minMember": count, "minResource": size, "nodeSelector": {POOL: name}})
        });
        let lead =
            member(0, 0).annotation(keys::TASK_GROUPS, &Value::from_iter(stated).to_string());
        cloud.create(lead.annotation(keys::TASK_GROUP_NAME, "g0")).await;
    } else {
        let all = groups.iter().enumerate().flat_map(|(at, it)| (0..it.0).map(move |n| (at, n)));
        cloud.create_all(all.map(|(group, at)| member(group, at)).collect::<Vec<_>>()).await;
    }
    // The pool comes last, so that Karpenter sees either's pods all at once.
    let size: usize = groups.iter().map(|it| it.0).sum();
    let pods = Api::<SeenPod>::namespaced(cloud.client(), name);
    let all_are = async |what: &str, holds: fn(&SeenPod) -> bool| {
        eventually(&format!("the pods of {name} to be {what}"), async || {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            let count =
                pods.list(&Default::default()).await.must().iter().filter(|it| holds(it)).count();
            ensure(count >= size, format!("{count} of {size} are"))
        })
        .await;
    };
    all_are("shown", |pod| pod.waiting().is_some_and(|it| it.0 == "Unschedulable")).await;
    pool(cloud, name, MANY, json!({"disruption": {"consolidateAfter": "Never"}})).await;
    all_are("bound", |pod| pod.node().is_some()).await;
    if scheduler == "muster" {
        cloud.bound(&format!("{name}/g0-0")).await;
    }
    cloud.bought(name)
}

#[tokio::test(flavor = "multi_thread")]
async fn karpenter_buys_no_more_for_random_gangs_than_under_kube_scheduler() {
    let mut totals = [0, 0];
    // Each wave has an empty cluster, and each gang a pool of its own.
    for wave in 0..4 {
        let (_karpenter, cloud) = &start().await;
        let _kube_scheduler = cloud.start_kube_scheduler().await.must();
        for (total, scheduler) in totals.iter_mut().zip(["muster", "default-scheduler"]) {
            let bought =
                join_all((0..25).map(|at| nodes_for(cloud, wave * 25 + at, scheduler))).await;
            *total += bought.into_iter().sum::<usize>();
        }
    }
    let [ours, theirs] = totals;
    println!("100 gangs started on {ours} nodes, and their pods under kube-scheduler on {theirs}");
    assert!(ours * 10 <= theirs * 11);
}
