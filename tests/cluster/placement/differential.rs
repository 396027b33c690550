//! Muster and kube-scheduler must find the same nodes for every pod.
//!
//! kube-scheduler is given an extender that refuses each node that passed its filters, with the
//! node's name as the reason. So no pod is placed, and each one's condition lists its nodes.

use std::collections::{BTreeMap, BTreeSet};

use axum::{Json, Router, routing};
use futures::{StreamExt, stream};
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Config as WatcherConfig, watcher};
use muster::sandbox::{Options, PATIENCE, Tool};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::random::Random;
use super::rig::Rig;
use crate::harness::{Cluster, Must};

const PROBES_PER_CLUSTER: usize = 100;
/// The last ones have rare cases: attachments of volumes from before CSI, and equally large claims.
const USUAL_SEEDS: [usize; 8] = [0, 1, 2, 3, 4, 5, 152, 160];
const FITS: &str = "fits:";
const IN_FLIGHT: usize = 8;

/// Part of what kube-scheduler says for each of its rules. A run has to meet them all.
const REFUSALS: [&str; 21] = [
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient ephemeral-storage",
    "Insufficient example.com/gpu",
    "Too many pods",
    "were unschedulable",
    "untolerated taint",
    "node affinity/selector",
    "free ports",
    "pod affinity rules",
    "match pod anti-affinity rules",
    "existing pods anti-affinity rules",
    "topology spread constraints",
    "PersistentVolume's node affinity",
    "available volume zone",
    "available persistent volumes to bind",
    "enough free storage",
    "exceed max volume count",
    "no available disk",
    "ReadWriteOncePod",
    "unbound immediate",
];

const DEVICE_GATES: &str = "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true";
const DEVICE_REFUSALS: [&str; 2] =
    ["cannot allocate all claims", "resourceclaim not available on the node"];

#[tokio::test]
async fn every_pod_fits_on_the_same_nodes_as_under_kube_scheduler() {
    let unprotected = "--disable-admission-plugins=StorageObjectInUseProtection".to_owned();
    let cluster =
        Cluster::with(&Options { api_server_args: vec![unprotected], ..Options::default() }).await;
    cluster
        .create(json!({
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "heavy"},
            "handler": "heavy",
            "overhead": {"podFixed": {"cpu": "600m", "memory": "1Gi"}},
        }))
        .await;
    compare(&cluster, &USUAL_SEEDS, &REFUSALS, &[], populate).await;
}

#[tokio::test]
async fn every_pod_with_devices_fits_on_the_same_nodes_as_under_kube_scheduler() {
    let api_server_args =
        vec![DEVICE_GATES.into(), "--runtime-config=resource.k8s.io/v1alpha3=true".into()];
    let cluster = Cluster::with(&Options { api_server_args, ..Options::default() }).await;
    compare(&cluster, &[0, 1, 2, 3], &DEVICE_REFUSALS, &[DEVICE_GATES], populate_with_devices)
        .await;
}

/// `MUSTER_DIFFERENTIAL_CASES` sets how many pods are compared, each on every node of its cluster.
async fn compare(
    cluster: &Cluster,
    seeds: &[usize],
    refusals: &[&str],
    flags: &[&str],
    populate: impl AsyncFn(&Cluster, Random) -> (Vec<Value>, Vec<Value>),
) {
    let cases = std::env::var("MUSTER_DIFFERENTIAL_CASES").map(|cases| cases.parse().must());
    let seeds = cases
        .map_or(seeds.to_vec(), |cases| (0..usize::div_ceil(cases, PROBES_PER_CLUSTER)).collect());
    let cases = seeds.len() * PROBES_PER_CLUSTER;
    let extender = TcpListener::bind("127.0.0.1:0").await.must();
    let url = format!("http://{}", extender.local_addr().must());
    tokio::spawn(
        axum::serve(extender, Router::new().route("/filter", routing::post(refuse_all)))
            .into_future(),
    );

    let (mut pairs, mut fitting, mut disagreements) = (0, 0, Vec::new());
    let mut refusals = BTreeMap::from_iter(refusals.iter().map(|refusal| (*refusal, 0)));
    for seed in seeds {
        let (objects, probes) = populate(cluster, Random::new(seed as u64, 10)).await;
        let messages = kube_scheduler_verdicts(cluster, &url, flags).await;
        let mut rig = Rig::with(&objects);
        for probe in &probes {
            let message = &messages[probe["metadata"]["name"].as_str().unwrap()];
            let named =
                message.split(FITS).skip(1).filter_map(|rest| rest.split([',', '.']).next());
            let (theirs, ours): (BTreeSet<_>, _) =
                (named.map(str::to_owned).collect(), rig.verdict(probe));
            pairs += rig.framework.nodes().all().len();
            fitting += theirs.len();
            refusals
                .iter_mut()
                .for_each(|(refusal, count)| *count += usize::from(message.contains(refusal)));
            if ours != theirs {
                let (labels, spec) = (&probe["metadata"]["labels"], &probe["spec"]);
                let named = spec["resourceClaims"].as_array().into_iter().flatten();
                let claims = named.flat_map(|own| {
                    objects.iter().filter(|it| it["metadata"]["name"] == own["name"])
                });
                let claims: Value = claims.map(|it| it["spec"].clone()).collect();
                disagreements.push(format!(
                    "seed {seed}: {ours:?} against \"{message}\": {labels} {claims} {spec}"
                ));
            }
        }
        clear(cluster, &objects).await;
    }
    println!(
        "{cases} pods; {fitting} of {pairs} pairs of pod and node fit; pods by refusal: {refusals:#?}"
    );
    assert!(
        disagreements.is_empty(),
        "{} disagreements:\n{}",
        disagreements.len(),
        disagreements.join("\n")
    );
    assert!(refusals.values().all(|count| *count > 0), "a rule never came up");
}

async fn refuse_all(Json(request): Json<Value>) -> Json<Value> {
    let nodes = request["NodeNames"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let reasons: Value = nodes.map(|node| (node, format!("{FITS}{node}"))).collect();
    Json(json!({"NodeNames": [], "FailedAndUnresolvableNodes": reasons}))
}

/// Returns the cluster's objects and the waiting pods, as the API server stored them.
async fn populate(cluster: &Cluster, mut random: Random) -> (Vec<Value>, Vec<Value>) {
    let (namespaces, others): (Vec<_>, Vec<_>) =
        random.cluster(3).into_iter().partition(|object| object["kind"] == "Namespace");
    let mut objects = Vec::new();
    for mut namespace in namespaces {
        namespace["metadata"]["uid"].take();
        objects.push(cluster.apply(namespace).await);
    }
    let stored = stream::iter(others).map(|object| store(cluster, object)).buffered(IN_FLIGHT);
    objects.extend(stored.collect::<Vec<_>>().await);

    let probes = (0..PROBES_PER_CLUSTER).map(|at| random.probe(&format!("p{at}")));
    let with_claim = async |(pod, claim): (Value, Option<Value>)| {
        let pod = store(cluster, pod).await;
        let Some(mut claim) = claim else { return (pod, None) };
        let owner = &mut claim["metadata"]["ownerReferences"][0]["uid"];
        if *owner == pod["metadata"]["name"] {
            *owner = pod["metadata"]["uid"].clone();
        }
        (pod, Some(store(cluster, claim).await))
    };
    let (probes, claims): (Vec<_>, Vec<_>) =
        stream::iter(probes).map(with_claim).buffered(IN_FLIGHT).unzip().await;
    objects.extend(claims.into_iter().flatten());
    random.rng.shuffle(&mut objects);
    (objects, probes)
}

async fn populate_with_devices(cluster: &Cluster, mut random: Random) -> (Vec<Value>, Vec<Value>) {
    let mut objects = random.device_cluster();
    let (probes, claims): (Vec<_>, Vec<_>) =
        (0..PROBES_PER_CLUSTER).map(|at| random.device_probe(&format!("p{at}"))).unzip();
    objects.extend(claims.into_iter().flatten());
    objects.sort_by_key(|object| object["kind"] == "Node");
    let store_all = |all: Vec<Value>| {
        stream::iter(all).map(|it| store(cluster, it)).buffered(IN_FLIGHT).collect::<Vec<_>>()
    };
    let mut objects = store_all(objects).await;
    // The pods are cleared with their namespace.
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}));
    (objects, store_all(probes).await)
}

fn api_for(cluster: &Cluster, object: &Value) -> Api<DynamicObject> {
    muster::sandbox::objects::api_for(&cluster.client(), object).must()
}

/// Creates an object, and then brings about its status and its deletion, which creation ignores.
async fn store(cluster: &Cluster, mut object: Value) -> Value {
    let is_deleting = !object["metadata"]["deletionTimestamp"].take().is_null();
    object["metadata"]["uid"].take();
    if is_deleting {
        object["metadata"]["finalizers"] = json!(["example.com/hold"]);
    }
    let (api, name) = (api_for(cluster, &object), object["metadata"]["name"].as_str().unwrap());
    let mut stored = cluster.create(object.clone()).await;
    if object["kind"] != "Node" && object["status"].is_object() {
        let status = Patch::Merge(json!({"status": object["status"]}));
        stored = json!(api.patch_status(name, &PatchParams::default(), &status).await.must());
    }
    if is_deleting {
        stored = json!(api.delete(name, &DeleteParams::default()).await.must().unwrap_left());
    }
    stored
}

async fn clear(cluster: &Cluster, objects: &[Value]) {
    let mut collections = BTreeMap::new();
    for object in objects {
        let metadata = &object["metadata"];
        if metadata["finalizers"].is_array() {
            let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
            let name = metadata["name"].as_str().unwrap();
            api_for(cluster, object).patch(name, &PatchParams::default(), &release).await.must();
        }
        let pods =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": metadata["name"]}});
        let sample = if object["kind"] == "Namespace" { &pods } else { object };
        let api = api_for(cluster, sample);
        collections.insert(api.resource_url().to_owned(), api);
    }
    for api in collections.values() {
        let at_once = DeleteParams::default().grace_period(0);
        api.delete_collection(&at_once, &ListParams::default()).await.must();
    }
}

/// Each waiting pod's message. A new process has seen every object before it judges the first pod.
async fn kube_scheduler_verdicts(
    cluster: &Cluster,
    extender: &str,
    flags: &[&str],
) -> BTreeMap<String, String> {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false},
        "clientConnection": {"kubeconfig": cluster.admin().kubeconfig(), "qps": 1e5, "burst": 100_000},
        "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        "extenders": [
            {"urlPrefix": extender, "filterVerb": "filter", "nodeCacheCapable": true, "httpTimeout": "60s"},
        ],
    });
    let config = cluster.write_file("judge.json", &config.to_string()).must();
    let args = [format!("--config={}", config.display()), "--secure-port=0".into()];
    let args = args.into_iter().chain(flags.iter().map(ToString::to_string));
    let _scheduler =
        cluster.spawn(cluster.admin(), &Tool::KubeScheduler.path().await.must(), args).must();

    let pods = api_for(cluster, &json!({"apiVersion": "v1", "kind": "Pod"}));
    let waiting = WatcherConfig::default().fields("spec.nodeName=");
    let mut changes = std::pin::pin!(watcher(pods, waiting).default_backoff().applied_objects());
    let mut messages = BTreeMap::new();
    while messages.len() < PROBES_PER_CLUSTER {
        let pod = timeout(PATIENCE, changes.next()).await.must().unwrap().must();
        if let Some(message) = pod.data["status"]["conditions"][0]["message"].as_str() {
            messages.insert(pod.metadata.name.unwrap(), message.to_owned());
        }
    }
    messages
}
