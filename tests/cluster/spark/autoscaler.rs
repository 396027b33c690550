//! What an autoscaler is shown, and what becomes of the nodes that it buys.

use std::time::Duration;

use muster::sandbox::pretend::{Autoscaler, NodeGroup};

use super::{executors_of, queues};
use crate::harness::*;

fn autoscaler(cluster: &Cluster, delivery: Duration) -> Autoscaler {
    Autoscaler::start(cluster.client(), NodeGroup { delivery, ..NodeGroup::of(node("new")) })
}

async fn stays_at(autoscaler: &Autoscaler, nodes: usize) {
    consistently(&format!("{nodes} nodes to be bought"), async || {
        ensure(autoscaler.ordered() == nodes, autoscaler.ordered())
    })
    .await;
}

/// A driver and executors of 2 CPUs each, two to a node.
fn application(name: &str, executors: usize) -> SparkBuilder {
    let sized = spark(name, executors).plain_submit("spark.executor.cores=2");
    sized.pods(|pod| pod.cpu("2")).queue("root.main")
}

#[tokio::test]
async fn an_empty_cluster_gets_exactly_the_nodes_that_quota_allows() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster(&queues(16)).await;
    let autoscaler = autoscaler(&cluster, Duration::from_millis(300));

    cluster.submit(application("huge", 8)).await;
    cluster.waits("huge-driver", "Rejected").await;
    stays_at(&autoscaler, 0).await;

    cluster.submit(application("first", 5)).await;
    cluster.submit(application("second", 3)).await;
    cluster.count_reaches(&executors_of("first"), 5, Phase::Running).await;
    cluster.event("first-driver", "TriggeredScaleUp").await;
    cluster.waits("second-driver", "Queued").await;
    cluster.none_left("muster.dev/placeholder").await;
    stays_at(&autoscaler, 3).await;

    cluster.finish("first-driver", 0).await;
    cluster.count_reaches(&executors_of("second"), 3, Phase::Running).await;
    stays_at(&autoscaler, 3).await;
    assert_eq!(cluster.refusals(), [""; 0]);
}

#[tokio::test]
async fn a_gang_whose_nodes_come_slowly_starts_though_small_jobs_keep_coming() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let _muster = cluster.start_muster(&queues(100)).await;
    // Room for small jobs alone.
    cluster.create(node("small").cpu("1")).await;
    cluster.submit(application("gang", 5)).await;
    cluster.waits("gang-driver", "Unschedulable").await;

    // No more nodes are to be had than the gang needs, so each that it lost would stay lost.
    let group =
        NodeGroup { max_nodes: 3, delivery: Duration::from_secs(2), ..NodeGroup::of(node("new")) };
    let _autoscaler = Autoscaler::start(cluster.client(), group);
    let mut jobs = 0;
    eventually("the gang to start", async || {
        if cluster.pods("job=small").await.iter().filter(|job| !job.has_ended()).count() < 12 {
            jobs += 1;
            let job = pod(&format!("small-{jobs}")).label("job", "small").queue("root.other");
            cluster.create(job.run_for("1s")).await;
        }
        ensure(cluster.pod("gang-driver").await.node().is_some(), "its driver is not bound")
    })
    .await;
    cluster.count_reaches(&executors_of("gang"), 5, Phase::Running).await;

    let bound = |wanted: fn(&SeenPod) -> bool| cluster.journal().pods(Step::Bound, wanted);
    let started = bound(|pod| pod.name() == "gang-driver")[0].0;
    let small = bound(|pod| pod.label("job").is_some());
    assert!(small[0].0 < started, "small jobs ran meanwhile");
    assert!(small.iter().all(|(_, job)| job.node() == Some("small")), "and took none of its nodes");
    assert_eq!(cluster.refusals(), [""; 0]);
}
