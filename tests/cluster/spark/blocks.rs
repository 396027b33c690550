//! Nodes that hold an application's blocks, and the files on them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};
use muster::sandbox::Process;
use serde_json::json;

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

async fn with_block_service() -> Cluster {
    let cluster = Cluster::start().await.with_kubelets().await;
    super::tenants::install(&cluster, "default=true").await.must();
    cluster.create(node("a").cpu("64")).await;
    cluster
}

fn member(app: &str, role: &str) -> PodBuilder {
    pod(app).label("spark-app-selector", app).label("spark-role", role).on_node("a")
}

async fn start_janitor(cluster: &Cluster, apps: &Path, more: &[&str]) -> Process {
    let account = cluster.service_account("muster-block-service", "blocks-default").await.must();
    let args = [&["janitor", "--interval=100ms", apps.to_str().unwrap()], more].concat();
    cluster.spawn(&account, muster_binary(), args).must()
}

fn write_block(directory: &Path) {
    fs::create_dir_all(directory).must();
    fs::write(directory.join("rdd_0_0"), "block").must();
}

async fn goes(directory: &Path) {
    let what = format!("{} to go", directory.display());
    eventually(&what, async || ensure(!directory.exists(), "it is still there")).await;
}

async fn stay(under: &Path, directories: &[&str]) {
    consistently("the other files to stay", async || {
        directories.iter().try_for_each(|it| ensure(under.join(it).join("rdd_0_0").exists(), it))
    })
    .await;
}

#[tokio::test]
async fn the_janitor_deletes_blocks_once_their_driver_has_ended() {
    let cluster = with_block_service().await;
    let notebook = cluster.create(pod("notebook").on_node("a")).await;
    let uid = &notebook["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "notebook", "uid": uid});
    let owned =
        member("owned", "executor").merge(json!({"metadata": {"ownerReferences": [owner]}}));
    cluster.create_all([owned, member("client", "executor")]).await;
    cluster
        .create_all(["running", "deleted", "finished", "last"].map(|it| member(it, "driver")))
        .await;
    cluster.finish("finished", 1).await;

    let disk = tempfile::tempdir().must();
    let (apps, here) = (disk.path().join("apps"), disk.path().join("apps/default"));
    let lasting = ["client", "unheard-of", "a,b", "../elsewhere/finished", "../../outside/data"];
    let ending = ["running", "deleted", "owned"];
    for directory in lasting.iter().chain(&ending).chain(&["finished"]) {
        write_block(&here.join(directory));
    }
    symlink(disk.path().join("outside"), apps.join("link")).must();
    symlink(disk.path().join("outside"), here.join("finished/link")).must();
    let mut janitor = start_janitor(&cluster, &apps, &[]).await;
    goes(&here.join("finished")).await;

    // The executors of both client-mode applications go idle and are removed.
    cluster.kubectl(&["delete", "pods", "client", "owned"]).await;
    stay(&here, &[&lasting[..], &ending].concat()).await;

    cluster.finish("running", 0).await;
    cluster.kubectl(&["delete", "pods", "deleted", "notebook"]).await;
    for directory in ending {
        goes(&here.join(directory)).await;
    }
    janitor.restart().await.must();
    write_block(&here.join("last"));
    cluster.finish("last", 0).await;
    goes(&here.join("last")).await;
    stay(&here, &lasting).await;
}

#[tokio::test]
async fn the_janitor_deletes_blocks_that_have_had_no_pod_for_the_idle_time() {
    let cluster = with_block_service().await;
    cluster.create_all([member("running", "driver"), member("client", "executor")]).await;
    let apps = tempfile::tempdir().must();
    let here = apps.path().join("default");
    ["running", "client", "unheard-of"].iter().for_each(|it| write_block(&here.join(it)));
    let _janitor = start_janitor(&cluster, apps.path(), &["--idle-time=1s"]).await;
    goes(&here.join("unheard-of")).await;
    stay(&here, &["running", "client"]).await;
    cluster.kubectl(&["delete", "pod", "client"]).await;
    goes(&here.join("client")).await;
}
