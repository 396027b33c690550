//! `muster doctor`, on a sound install and on broken ones.

use muster::sandbox::Identity;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

async fn doctor(cluster: &Cluster, who: &Identity, args: &[&str]) -> Result<String, String> {
    let outcome = cluster.run(who, muster_binary(), [&["doctor"], args].concat()).await;
    outcome.map(|(said, _)| said).map_err(|error| error.to_string())
}

async fn fails_with(cluster: &Cluster, expected: &[&str]) {
    eventually("the doctor to find the faults", async || {
        let said = doctor(cluster, cluster.admin(), &[]).await.err().unwrap_or_default();
        ensure(expected.iter().all(|it| said.contains(it)), said)
    })
    .await;
}

#[tokio::test]
async fn each_fault_is_found_with_what_to_change() {
    let cluster = Cluster::start().await;
    fails_with(
        &cluster,
        &["there is no Lease muster/muster", "Install the chart", "goes to default-scheduler"],
    )
    .await;

    let mut muster =
        cluster.start_muster_with(&[("settings.yaml", "placeholders: {image: own/pause}")]).await;
    let said = doctor(&cluster, cluster.admin(), &[]).await.must();
    assert_eq!(said.lines().filter(|line| line.starts_with("ok ")).count(), 5, "{said}");
    let tenant = cluster.tenant("alice", &[], "team").await;
    let said = doctor(&cluster, &tenant, &["-n", "team"]).await.must();
    let verdicts: Vec<_> = said.lines().flat_map(|line| line.split(' ').next()).collect();
    assert_eq!(verdicts, ["skipped", "skipped", "ok", "ok", "skipped"], "{said}");

    cluster
        .refuse_pods(
            "images",
            "object.spec.containers.all(it, it.image != 'own/pause')",
            "not from our registry",
        )
        .await;
    let container = json!({"name": "it", "image": "cluster-autoscaler:1", "args": ["--allowed-scheduler-names", "a,b"]});
    let template =
        json!({"metadata": {"labels": {"app": "it"}}, "spec": {"containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "it"}}, "template": template});
    let metadata = json!({"name": "autoscaler", "namespace": "kube-system"});
    cluster.create(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})).await;
    let less = r#"[{"op": "remove", "path": "/rules/1"}]"#;
    cluster.kubectl(&["patch", "clusterrole", "muster-scheduler", "--type=json", "-p", less]).await;
    for server in [&mut muster.scheduler, &mut muster.webhook] {
        server.process.signal(Signal::KILL);
    }
    let expected = [
        "nobody has renewed Lease",
        "muster-scheduler cannot create pods/binding",
        "failed calling webhook",
        "not from our registry",
        "Set placeholders.image",
        "Add muster to its --allowed-scheduler-names",
        "5 of 5 checks failed",
    ];
    fails_with(&cluster, &expected).await;
}
