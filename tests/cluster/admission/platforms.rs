//! The chart under imitations of what managed clusters do. None of this has run on a real cloud.

use muster::sandbox::Options;

use super::install::{CHART, helm, play_the_cleanup_job};
use super::*;

const CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/zz-muster";
const GKE_SCHEDULER: &str = "gke.io/optimize-utilization-scheduler";
const GPU: &str = "nvidia.com/gpu";

/// All three large clouds add the toleration for a GPU at admission.
async fn cloud(more: &[String]) -> Cluster {
    let args = [
        "--enable-aggregator-routing=true",
        "--enable-admission-plugins=ExtendedResourceToleration",
    ];
    let api_server_args = [&args.map(String::from), more].concat();
    Cluster::with(&Options { api_server_args, controllers: true, ..Options::default() })
        .await
        .with_kubelets()
        .await
}

async fn deployment(cluster: &Cluster, name: &str) -> Value {
    get(cluster, &format!("/apis/apps/v1/namespaces/muster/deployments/muster-{name}")).await
}

/// Waits until the API server would take a pod of this workload in Muster's namespace.
async fn is_admitted(cluster: &Cluster, workload: &Value) -> Value {
    let metadata = json!({"name": "trial", "namespace": "muster"});
    let head = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
    let pod = merged(workload["spec"]["template"].clone(), head);
    eventually("its pod to be admitted", async || objects::dry_run(&cluster.client(), &pod).await)
        .await
}

/// Installs, lets the platform meddle, upgrades, runs a GPU Spark gang and uninstalls.
async fn lives_through(
    cluster: &Cluster,
    values: &[&str],
    meddle: impl AsyncFn(),
    as_submitted: impl Fn(PodBuilder) -> PodBuilder,
) {
    helm(cluster, &[&["install", "muster", CHART, "--create-namespace"], values].concat())
        .await
        .must();
    meddle().await;
    helm(cluster, &["upgrade", "muster", CHART, "--reuse-values", "--set=logFormat=json"])
        .await
        .must();
    for name in ["scheduler", "webhook"] {
        is_admitted(cluster, &deployment(cluster, name).await).await;
    }

    // Child processes stand in for the chart's pods.
    let port = Port::reserve().must();
    let (account, address) =
        (cluster.service_account("muster", "muster-webhook").await.must(), port.address());
    for path in [CONFIGURATION, &CONFIGURATION.replace("mutating", "validating")] {
        let mut hooks = get(cluster, path).await["webhooks"].take();
        for hook in hooks.as_array_mut().unwrap() {
            let url = format!(
                "https://{address}{}",
                hook["clientConfig"]["service"]["path"].as_str().unwrap()
            );
            hook["clientConfig"] = json!({"url": url});
        }
        send(cluster.admin(), "PATCH", path, &json!({"webhooks": hooks})).await.must();
    }
    let mut webhook = Service::webhook_on(port, cluster, muster_binary(), &account, &[]).must();
    let mut scheduler = Muster::spawn_scheduler(cluster, muster_binary(), &[]).await.must();
    webhook.ready().await.must();
    scheduler.ready().await.must();
    is_in_force(cluster).await;

    cluster.create(node("plain")).await;
    cluster.add_nodes(node("gpu").resource(GPU, "1").taint(GPU, "present", "NoSchedule"), 2).await;
    let settings =
        "spark.executor.resource.gpu.amount=1\nspark.executor.resource.gpu.vendor=nvidia.com";
    let application =
        spark("train", 2).plain_submit(settings).executors(|it| it.resource(GPU, "1"));
    let application = application.driver(|it| it.annotation(keys::SCHEDULE, "true"));
    cluster.submit(application.pods(as_submitted)).await;
    let executors = cluster.count_reaches("spark-role=executor", 2, Phase::Running).await;
    assert!(executors.iter().all(|it| it.spec.scheduler_name == "muster"));
    assert_eq!(cluster.journal().pods(Step::Bound, SeenPod::is_placeholder).len(), 2);

    drop((scheduler, webhook));
    let uninstall = async { helm(cluster, &["uninstall", "muster"]).await.must() };
    tokio::join!(uninstall, play_the_cleanup_job(cluster));
}

#[tokio::test]
async fn on_gke_critical_pods_have_their_quota_and_its_own_scheduler_gives_way() {
    let classes = ["system-cluster-critical", "system-node-critical"];
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": classes});
    let quotas = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
    });
    let admission = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ResourceQuota", "configuration": quotas}],
    });
    let file = tempfile::NamedTempFile::new().must();
    std::fs::write(file.path(), admission.to_string()).must();
    let cluster =
        cloud(&[format!("--admission-control-config-file={}", file.path().display())]).await;
    let critical = plain("critical").spec(json!({"priorityClassName": classes[0]}));
    assert_refused(create(cluster.admin(), critical).await, "insufficient quota");
    lives_through(&cluster, &[], async || {}, |pod| pod.scheduler(GKE_SCHEDULER)).await;
}

#[tokio::test]
async fn on_aks_the_enforcer_leaves_the_webhooks_alone() {
    let cluster = cloud(&[]).await;
    let enforce = async || {
        for path in [CONFIGURATION, &CONFIGURATION.replace("mutating", "validating")] {
            let mut found = get(&cluster, path).await;
            if found["metadata"]["annotations"]["admissions.enforcer/disabled"] != "true" {
                let own = json!({"key": "control-plane", "operator": "DoesNotExist"});
                found["webhooks"][0]["namespaceSelector"] = json!({"matchExpressions": [own]});
                send(cluster.admin(), "PUT", &format!("{path}?fieldManager=enforcer"), &found)
                    .await
                    .must();
            }
        }
    };
    lives_through(&cluster, &[], enforce, |pod| pod.scheduler("default-scheduler")).await;
}

#[tokio::test]
async fn on_eks_with_an_overlay_the_webhook_is_on_the_hosts_network() {
    let cluster = cloud(&[]).await;
    let reachable = "object.metadata.?labels[?'app.kubernetes.io/component'].orValue('') != 'webhook' \
                     || object.spec.?hostNetwork.orValue(false)";
    cluster.refuse_pods("overlay", reachable, "the control plane cannot reach it").await;
    let listens_on_its_ports = async || {
        let pod = is_admitted(&cluster, &deployment(&cluster, "webhook").await).await;
        let container = &pod["spec"]["containers"][0];
        assert_says(&container["args"].to_string(), "--listen=0.0.0.0:10260");
        assert_eq!(container["ports"][1]["hostPort"], 10260);
    };
    let values = ["--set=webhook.hostNetwork=true", "--set=webhook.port=10260"];
    lives_through(&cluster, &values, listens_on_its_ports, |pod| {
        pod.scheduler("default-scheduler")
    })
    .await;
}

#[tokio::test]
async fn on_openshift_no_pod_of_musters_names_its_user() {
    let cluster = cloud(&[]).await;
    cluster
        .kubectl(&[
            "annotate",
            "namespace",
            "default",
            &format!("{}=1000650000/10000", keys::UID_RANGE),
        ])
        .await;
    let in_range = "object.spec.?securityContext.?runAsUser.orValue(1000650000) >= 1000650000";
    cluster.refuse_pods("scc", in_range, "runAsUser must be in the namespace's range").await;
    lives_through(&cluster, &[], async || {}, |pod| pod.scheduler("default-scheduler")).await;
}

#[tokio::test]
async fn a_pod_that_asks_for_muster_and_is_left_is_told_why() {
    let cluster = Cluster::start().await;
    let _webhook = start_webhook(&cluster).await;
    let count = std::cell::Cell::new(0);
    let told = async |pod: PodBuilder, kind: &str| {
        let pod = pod.renamed(&format!("it-{}", count.replace(count.get() + 1)));
        warnings(&cluster, if kind == "Pod" { pod.into() } else { workload(kind, pod) }).await
    };
    for (pod, kind, cause) in [
        (asking("").scheduler("volcano"), "Pod", "its schedulerName is volcano"),
        (asking("").scheduler("volcano"), "CronJob", "its schedulerName is volcano"),
        (plain("").gang("2").on_node("n"), "Pod", "it sets nodeName"),
        (asking(""), "DaemonSet", "it belongs to a DaemonSet"),
        (asking("").namespace("kube-system"), "Job", "never called in namespace kube-system"),
    ] {
        eventually("a warning", async || {
            let said = told(pod.clone(), kind).await;
            ensure(said.contains(cause), said)
        })
        .await;
    }
    for kind in ["Pod", "Job", "Deployment"] {
        assert_eq!(told(asking(""), kind).await, "");
        assert_eq!(told(plain("").annotation(keys::SCHEDULE, "false"), kind).await, "");
    }
}
