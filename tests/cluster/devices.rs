//! Devices and topology, with the real controller manager making and freeing claims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::api::ListParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config, Event, watcher};
use muster::model::keys;
use muster::sandbox::{Muster, Options, objects};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

async fn with_gpus(nodes: usize, each: usize) -> (Cluster, Muster) {
    let api_server_args = vec![
        "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true".into(),
        "--runtime-config=resource.k8s.io/v1alpha3=true".into(),
    ];
    let options = Options { api_server_args, controllers: true, ..Options::default() };
    let cluster = Cluster::with(&options).await.with_kubelets().await;
    cluster.create(gpu_class()).await;
    cluster.create(claim_template("one", gpu_claim(1, &[]))).await;
    for at in 0..nodes {
        let name = format!("n-{at}");
        cluster.create(node(&name).cpu("32").label(RACK, &format!("r{}", at % 2))).await;
        cluster.create(gpus(&name, each, "a10", "24Gi")).await;
    }
    let muster = cluster.start_muster("").await;
    (cluster, muster)
}

fn claims(cluster: &Cluster) -> kube::Api<kube::api::DynamicObject> {
    objects::api_for(&cluster.client(), &device_object("ResourceClaim", "", json!({}))).must()
}

fn devices_of(claim: &Value) -> Vec<String> {
    let results = claim["status"]["allocation"]["devices"]["results"].as_array();
    results
        .into_iter()
        .flatten()
        .map(|it| format!("{}/{}", it["pool"].as_str().unwrap(), it["device"].as_str().unwrap()))
        .collect()
}

async fn none_allocated(cluster: &Cluster) {
    eventually("every claim to be freed", async || {
        let all = claims(cluster).list(&ListParams::default()).await.must();
        let held: Vec<_> = all.iter().flat_map(|it| devices_of(&it.data)).collect();
        ensure(held.is_empty(), format!("{held:?}"))
    })
    .await;
}

/// For each pod that a claim was last allocated for, whether another claim had its device then.
type CameSecond = Arc<Mutex<BTreeMap<String, bool>>>;

fn follow_allocations(cluster: &Cluster) -> CameSecond {
    let (found, api) = (CameSecond::default(), claims(cluster));
    let (mut held, shared) = (BTreeMap::<String, Vec<String>>::new(), found.clone());
    tokio::spawn(watcher(api, Config::default()).default_backoff().for_each(move |event| {
        match event {
            Ok(Event::Apply(claim) | Event::InitApply(claim)) => {
                let (name, devices) = (claim.metadata.name.unwrap(), devices_of(&claim.data));
                if held.remove(&name).is_none_or(|old| old != devices) && !devices.is_empty() {
                    let pod = claim.data["status"]["reservedFor"][0]["name"].as_str().unwrap();
                    let is_second = held.values().flatten().any(|it| devices.contains(it));
                    shared.lock().unwrap().insert(pod.into(), is_second);
                }
                held.insert(name, devices);
            }
            Ok(Event::Delete(claim)) => drop(held.remove(&claim.metadata.name.unwrap())),
            _ => {}
        }
        async {}
    }));
    found
}

#[tokio::test]
async fn a_job_gets_its_gpus_in_one_rack_and_explain_says_which_selector_finds_too_few() {
    let (cluster, _muster) = with_gpus(3, 2).await;
    let mut train = job(pod("train").claims("one").label("part", "train").gang("auto"), 4);
    train["metadata"]["annotations"] = json!({keys::WITHIN[0]: RACK, keys::SCHEDULE: "true"});
    cluster.create(train).await;
    let running = cluster.count_reaches("part=train", 4, Phase::Running).await;
    let nodes: BTreeSet<_> = running.iter().filter_map(|it| it.node()).collect();
    assert_eq!(nodes, ["n-0", "n-2"].into());

    let selector = format!("device.attributes['{GPU}'].model == 'h100'");
    cluster.create(claim_template("newer", gpu_claim(1, &[&selector]))).await;
    cluster.create(pod("picky").claims("newer")).await;
    let phrase = format!("has 6 in the cluster, 0 pass `{selector}`");
    cluster
        .wait_until("picky", "name its selector", |it| {
            it.waiting().is_some_and(|it| it.1.contains(&phrase))
        })
        .await;
    let explained = crate::insight::muster(&cluster, &["explain", "picky"]).await;
    assert!(explained.contains("Devices") && explained.contains(&phrase), "{explained}");
    let kinds = "nodes,pods,deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates";
    let dump = cluster.kubectl(&["get", kinds, "-A", "-o=json"]).await.replace("a10", "h100");
    let dump = cluster.write_file("dump.json", &dump).must();
    let forecast = std::process::Command::new(muster_binary())
        .args(["simulate", "-c"])
        .arg(dump)
        .output()
        .must();
    let forecast = String::from_utf8(forecast.stdout).must();
    assert!(forecast.contains("room for 1 pod on n-1"), "{forecast}");
    cluster.apply(gpus("n-1", 2, "h100", "80Gi")).await;
    assert_eq!(cluster.bound("picky").await, "n-1");
    for pod in running.iter().map(|it| it.name()).chain(["picky"]) {
        cluster.finish(pod, 0).await;
    }
    none_allocated(&cluster).await;
}

#[tokio::test]
async fn a_spark_gang_holds_the_gpus_of_its_executors_and_a_class_serves_a_plain_request() {
    let (cluster, _muster) = with_gpus(2, 2).await;
    let mut class = gpu_class();
    class["spec"]["extendedResourceName"] = json!("example.com/gpu");
    class["spec"]["config"] = json!([{"opaque": {"driver": GPU, "parameters": {"mode": "plain"}}}]);
    cluster.apply(class).await;
    let rule = json!({"deviceSelector": {"pool": "n-0", "device": "gpu-0"}, "taint": {"key": "worn", "effect": "NoSchedule"}});
    let mut rule = device_object("DeviceTaintRule", "worn", rule);
    rule["apiVersion"] = json!("resource.k8s.io/v1alpha3");
    cluster.create(rule).await;
    cluster.create(pod("plain").resource("example.com/gpu", "2")).await;
    assert_eq!(cluster.bound("plain").await, "n-1");
    let mapping = cluster
        .kubectl(&["get", "pod/plain", "-o=jsonpath={.status.extendedResourceClaimStatus}"])
        .await;
    let name = serde_json::from_str::<Value>(&mapping).must()["resourceClaimName"].clone();
    let claim = claims(&cluster).get(name.as_str().unwrap()).await.must().data;
    assert_eq!(devices_of(&claim), ["n-1/gpu-0", "n-1/gpu-1"]);
    assert_eq!(claim["status"]["allocation"]["devices"]["config"][0]["source"], "FromClass");

    cluster
        .submit(spark("etl", 3).executors(|it| it.claims("one")).estimate(
            json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}),
        ))
        .await;
    let message = cluster.waits("etl-driver", "Unschedulable").await;
    assert!(message.contains("1 have a taint"), "{message}");
    cluster.finish("plain", 0).await;
    cluster.count_reaches("spark-role=executor", 3, Phase::Running).await;
}

/// `MUSTER_KILLS` sets the number of kills.
#[tokio::test]
async fn through_kills_no_device_is_given_twice_and_no_claim_is_left_allocated() {
    let kills = std::env::var("MUSTER_KILLS").map_or(3, |it| it.parse().must());
    let (cluster, mut muster) = with_gpus(4, 4).await;
    let (came_second, mut random) = (follow_allocations(&cluster), fastrand::Rng::with_seed(0));
    for round in 0..kills {
        let member = |name: &str| {
            pod(&format!("{name}{round}")).claims("one").label("part", "all").run_for("1s")
        };
        cluster.create_all(gang(member("team"), 4)).await;
        cluster.create_all((0..6).map(|at| member(&format!("lone{at}-")))).await;
        tokio::time::sleep(Duration::from_millis(random.u64(..150))).await;
        muster.scheduler.process.signal(Signal::KILL);
        muster.scheduler.process.ended().await.must();
        cluster.kubectl(&["delete", "lease/muster", "-n", "muster"]).await;
        muster.scheduler = Muster::spawn_scheduler(&cluster, muster_binary(), &[]).await.must();
        answer(&muster.scheduler, "status", |it| it["role"] == "leader").await;
    }
    cluster.count_reaches("part=all,!muster.dev/placeholder", kills * 10, Phase::Succeeded).await;
    none_allocated(&cluster).await;
    let came_second = came_second.lock().unwrap();
    assert_eq!(
        (came_second.len(), came_second.values().filter(|it| **it).count()),
        (kills * 10, 0)
    );
}

#[tokio::test]
async fn beside_kube_scheduler_no_pod_is_bound_on_a_device_that_was_held_and_a_later_conflict_is_told()
 {
    let (cluster, _muster) = with_gpus(2, 32).await;
    let (came_second, _rival) =
        (follow_allocations(&cluster), cluster.start_kube_scheduler().await.must());
    let member = |name: String| pod(&name).cpu("100m").memory("1Mi").claims("one");
    cluster.create(member("warm".into()).scheduler("default-scheduler")).await;
    cluster.bound("warm").await;
    let pair = |at| {
        [
            member(format!("ours-{at}")).label("part", "ours"),
            member(format!("theirs-{at}")).scheduler("default-scheduler"),
        ]
    };
    futures::future::join_all((0..25).flat_map(pair).map(|it| cluster.create(it))).await;
    cluster.count_reaches("part=ours", 25, Phase::Running).await;
    eventually("the watch to show each pod's last allocation to be the first", async || {
        let found = came_second.lock().unwrap();
        ensure(
            (0..25).all(|at| found.get(&format!("ours-{at}")) == Some(&false)),
            format!("{found:?}"),
        )
    })
    .await;

    let all = claims(&cluster).list(&ListParams::default()).await.must();
    let own =
        all.iter().find(|it| it.data["status"]["reservedFor"][0]["name"] == "ours-0").unwrap();
    cluster.create(device_object("ResourceClaim", "later", gpu_claim(1, &[]))).await;
    let status = json!({"status": own.data["status"]}).to_string();
    cluster
        .kubectl(&[
            "patch",
            "resourceclaim/later",
            "--subresource=status",
            "--type=merge",
            "-p",
            &status,
        ])
        .await;
    let message = cluster.event("ours-0", "DeviceConflict").await;
    assert!(message.contains(&devices_of(&own.data)[0]), "{message}");
}

#[tokio::test]
async fn the_examples_run() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let _muster = cluster.start_muster("").await;
    cluster.create(gpu_class()).await;
    for (name, rack, memory) in [("a", "1", "24Gi"), ("b", "2", "80Gi"), ("c", "1", "24Gi")] {
        cluster.create(node(name).cpu("8").label(RACK, rack)).await;
        cluster.create(gpus(name, 4, "any", memory)).await;
    }
    cluster.kubectl(&["apply", "-f", "examples/gpus.yaml", "-f", "examples/rack.yaml"]).await;
    for (job, nodes) in [("train", ["b", "b"]), ("allreduce", ["a", "c"])] {
        let pods = cluster.count_reaches(&format!("job-name={job}"), 2, Phase::Running).await;
        assert_eq!(BTreeSet::from_iter(pods.iter().filter_map(|it| it.node())), nodes.into());
    }
}
