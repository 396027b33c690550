//! Nodes that hold an application's blocks, and the files on them.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use tokio::process::Command;

use super::{executor, executors_of, queues};
use crate::harness::*;

const BLOCKS: &str = "muster.dev/blocks";
const KARPENTER: &str = "karpenter.sh/do-not-disrupt";
const CLUSTER_AUTOSCALER: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

async fn comes_to_have(cluster: &Cluster, node: &str, keys: &[&str]) {
    eventually(&format!("{node} to have the annotations {keys:?}"), async || {
        let node = Api::<Node>::all(cluster.client()).get(node).await.must();
        ensure(node.annotations().keys().eq(keys), format!("{:?}", node.annotations()))
    })
    .await;
}

#[tokio::test]
async fn a_node_with_blocks_is_kept_and_preferred_until_its_application_ends() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let mut muster = cluster.start_muster(&queues(3)).await;
    // The first node is the emptiest, where a pod with no preference would go.
    cluster.create(node("roomy").cpu("64")).await;
    cluster.create_all([node("plain"), node("pinned").annotation(KARPENTER, "true")]).await;
    cluster.create_all(["plain", "pinned"].map(|it| pod(it).scheduler("other").on_node(it))).await;

    let settings = "spark.shuffle.service.enabled=true\nspark.executor.instances=2";
    cluster.submit(spark("etl", 0).plain_submit(settings).queue("root.main")).await;
    let driver = cluster.reaches("etl-driver", Phase::Running).await;
    for (id, node) in [(1, "plain"), (2, "pinned")] {
        cluster.create(executor(&driver, id).node_selector(HOSTNAME, node)).await;
        comes_to_have(&cluster, node, &[CLUSTER_AUTOSCALER, KARPENTER, BLOCKS]).await;
    }

    cluster.submit(spark("between", 1).queue("root.main").run_for("100ms")).await;
    cluster.waits("between-driver", "Queued").await;
    for idle in ["etl-exec-1", "etl-exec-2"] {
        cluster.finish(idle, 0).await;
    }
    cluster.reaches("between-driver", Phase::Succeeded).await;

    muster.scheduler.restart().await.must();
    cluster.create(executor(&driver, 3)).await;
    assert_ne!(cluster.bound("etl-exec-3").await, "roomy");
    comes_to_have(&cluster, "plain", &[CLUSTER_AUTOSCALER, KARPENTER, BLOCKS]).await;

    cluster.finish("etl-driver", 0).await;
    cluster.kubectl(&["delete", "pods", "--wait=false", "-l", &executors_of("etl")]).await;
    comes_to_have(&cluster, "plain", &[]).await;
    comes_to_have(&cluster, "pinned", &[KARPENTER]).await;
    comes_to_have(&cluster, "roomy", &[]).await;
}

#[tokio::test]
async fn the_janitor_deletes_the_files_of_ended_applications_alone() {
    let cluster = Cluster::start().await.with_kubelets().await;
    cluster.kubectl(&["apply", "-k", "manifests/block-service"]).await;
    cluster.create(node("a")).await;
    let member = |app, role| {
        pod(app).label("spark-app-selector", app).label("spark-role", role).on_node("a")
    };
    cluster.create_all([member("running", "driver"), member("client", "executor")]).await;

    let disk = tempfile::tempdir().must();
    let path = |below: &str| disk.path().join(below);
    let ended = ["apps/default/deleted", "apps/elsewhere/running"];
    let kept = ["apps/default/running", "apps/default/client", "apps/default/a,b", "outside/data"];
    for directory in ended.iter().chain(&kept) {
        fs::create_dir_all(path(directory)).must();
        fs::write(path(directory).join("rdd_0_0"), "block").must();
    }
    symlink(path("outside"), path("apps/link")).must();
    symlink(path("outside"), path("apps/default/deleted/link")).must();

    let account = cluster.service_account("muster-blocks", "block-janitor").await.must();
    let _janitor = (Command::new(muster_binary()).args(["janitor", "--interval=100ms"]))
        .arg(path("apps"))
        .arg("--kubeconfig")
        .arg(account.kubeconfig())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .must();
    let goes = async |directory| {
        eventually(directory, async || ensure(!path(directory).exists(), "it is still there"))
            .await;
    };
    for directory in ended {
        goes(directory).await;
    }
    consistently("other files to stay", async || {
        kept.iter().try_for_each(|it| ensure(path(it).join("rdd_0_0").exists(), it))
    })
    .await;
    cluster.finish("running", 0).await;
    goes("apps/default/running").await;
}
