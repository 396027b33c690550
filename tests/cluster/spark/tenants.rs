//! The block service in the chart, and what keeps its namespaces apart.

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::Api;
use kube::api::PostParams;
use muster::engine::block_service::USES_SERVICE;
use muster::model::Occupant;
use muster::sandbox::{Options, Tool, objects};
use muster::spark::submitted_gang;
use serde_json::{Value, json};

use crate::harness::*;

const NAME: &str = "muster-block-service";

/// `namespaces` is as in `--set`, below `blockService.namespaces`. Muster's servers do not run.
pub async fn install(cluster: &Cluster, namespaces: &str) -> muster::sandbox::Result<()> {
    let values = namespaces.split(',').map(|it| format!("--set=blockService.namespaces.{it}"));
    let values: Vec<_> = values.collect();
    let mut args = vec!["upgrade", "--install", "muster", "manifests/chart", "--namespace=muster"];
    // Pods of these namespaces never wait for the webhook.
    args.extend(["--create-namespace", "--set=webhook.excludedNamespaces={default,etl,ads}"]);
    args.extend(values.iter().map(String::as_str));
    cluster.tool(Tool::Helm, cluster.admin(), &args).await.map(drop)
}

async fn with_tenants() -> Cluster {
    let api_server_args = vec!["--allow-privileged=true".into()];
    let cluster = Cluster::with(&Options { api_server_args, ..Options::default() }).await;
    for name in ["etl", "ads"] {
        cluster.create_namespace(name, &[]).await.must();
    }
    install(&cluster, "etl=true,ads=true").await.must();
    cluster
}

/// Its `spark.conf` and its executors' template.
async fn settings(cluster: &Cluster, namespace: &str) -> (String, String) {
    let api = Api::<ConfigMap>::namespaced(cluster.client(), namespace);
    let mut files = api.get(NAME).await.must().data.unwrap();
    (files.remove("spark.conf").unwrap(), files.remove("executor.yaml").unwrap())
}

async fn secret(cluster: &Cluster, namespace: &str, name: &str) -> Value {
    json!(Api::<Secret>::namespaced(cluster.client(), namespace).get(name).await.must().data)
}

async fn executor(cluster: &Cluster, namespace: &str) -> Value {
    let mut pod = objects::from_yaml(&settings(cluster, namespace).await.1).must().remove(0);
    pod["metadata"]["name"] = json!("executor");
    pod["spec"]["containers"][0]["image"] = json!("spark");
    pod
}

async fn try_in(cluster: &Cluster, namespace: &str, pod: &Value) -> Result<(), String> {
    let pods = Api::<Pod>::namespaced(cluster.client(), namespace);
    let trial = PostParams { dry_run: true, ..PostParams::default() };
    let outcome = pods.create(&trial, &serde_json::from_value(pod.clone()).must()).await;
    outcome.map(drop).map_err(|error| error.to_string())
}

#[tokio::test]
async fn each_namespace_has_its_own_port_user_and_secret_which_an_upgrade_keeps() {
    let cluster = with_tenants().await;
    let (etl, key) = (settings(&cluster, "etl").await, secret(&cluster, "etl", NAME).await);
    let port = |conf: &str| conf.lines().find(|it| it.contains("service.port")).map(String::from);
    assert_ne!(port(&etl.0), port(&settings(&cluster, "ads").await.0));
    assert_eq!(key, secret(&cluster, NAME, "blocks-etl").await);
    assert_ne!(key, secret(&cluster, "ads", NAME).await);

    let inferred = submitted_gang(&Occupant::default(), &etl.0, Some(&etl.1)).must();
    let executors = &inferred.gang.groups[1];
    assert!(inferred.uses_block_service && executors.labels.has(USES_SERVICE, "true"));
    assert!(executors.shape.host_ports.is_empty(), "executors can share a node");

    install(&cluster, "etl=true,ads=false,default.port=7338").await.must();
    assert_eq!((settings(&cluster, "etl").await, secret(&cluster, "etl", NAME).await), (etl, key));
    let services = cluster.kubectl(&["get", "daemonsets", "-n", NAME, "-o=name"]).await;
    assert_eq!(services, "daemonset.apps/blocks-default\ndaemonset.apps/blocks-etl\n");
    let clash = install(&cluster, "etl.port=7338,default.port=7338").await.unwrap_err();
    assert!(clash.to_string().contains("set blockService.namespaces.etl.port"), "{clash}");
}

#[tokio::test]
async fn a_namespaces_pods_get_its_own_directory_and_user_and_no_more_of_the_node() {
    let cluster = with_tenants().await;
    let (own, others) = (executor(&cluster, "etl").await, executor(&cluster, "ads").await);
    let refusal = eventually("the policy to hold", async || {
        try_in(&cluster, "etl", &others).await.err().ok_or("it was admitted")
    });
    assert!(refusal.await.contains("/var/lib/muster-block-service/etl/apps"));
    try_in(&cluster, "etl", &own).await.must();
    let plain = Value::from(pod("plain").scheduler("default-scheduler").namespace("etl"));
    try_in(&cluster, "etl", &plain).await.must();

    let context = "/spec/containers/0/securityContext";
    let sidecar = json!([{"name": "side", "image": "any"}]);
    let changes = [
        (&own, "/spec", "securityContext", others["spec"]["securityContext"].clone()),
        (&own, "/spec", "initContainers", sidecar),
        (&own, "/spec/volumes/0/hostPath", "path", json!("/var/lib/muster-block-service")),
        (&own, context, "runAsUser", json!(0)),
        (&own, context, "allowPrivilegeEscalation", json!(true)),
        (&own, context, "capabilities", json!({"drop": ["ALL"], "add": ["DAC_OVERRIDE"]})),
        (&plain, "/spec", "hostNetwork", json!(true)),
        (&plain, "/spec", "hostPID", json!(true)),
        (&plain, "/spec", "securityContext", json!({"seccompProfile": {"type": "Unconfined"}})),
        (&plain, "/spec/containers/0", "ports", json!([{"containerPort": 80, "hostPort": 80}])),
        (&plain, "/spec/containers/0", "securityContext", json!({"privileged": true})),
        (
            &plain,
            "/spec/containers/0",
            "securityContext",
            json!({"capabilities": {"add": ["SYS_ADMIN"]}}),
        ),
    ];
    for (pod, parent, field, value) in changes {
        let mut pod = pod.clone();
        pod.pointer_mut(parent).unwrap()[field] = value;
        let refusal = try_in(&cluster, "etl", &pod).await.expect_err(field);
        assert!(
            refusal.contains("muster-blocks-etl") && !refusal.contains("resulted in error"),
            "{refusal}"
        );
    }
}
