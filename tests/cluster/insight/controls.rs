//! Pausing a queue, and moving and promoting applications, by those who may.

use rustix::process::Signal;

use super::{assert_has, muster, muster_as, until_shown};
use crate::harness::*;

const QUEUES: &str = "
partitions:
  - name: default
    queues:
      - name: root
        submitacl: '*'
        queues:
          - {name: a, adminacl: ' leads', resources: {max: {vcore: 1}}}
          - {name: b}
";

#[tokio::test]
async fn controls_need_the_adminacl_leave_an_event_and_outlast_a_restart() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let mut running = cluster.start_muster(QUEUES).await;
    cluster.add_nodes(node("n"), 1).await;
    let (lead, other) =
        (cluster.user("ann", &["leads"]).await.must(), cluster.user("bob", &[]).await.must());
    until_shown(&cluster, cluster.admin(), &["queues"], &["a"]).await;

    assert_has(
        &muster_as(&cluster, &other, &["queues", "pause", "a"]).await.unwrap_err(),
        &["not in the adminacl"],
    );
    assert_has(
        &muster_as(&cluster, &lead, &["queues", "pause", "a"]).await.must(),
        &["root.a was paused by ann"],
    );
    assert_has(&cluster.event("muster/muster-controls", "QueuePaused").await, &["by ann"]);
    for name in ["first", "second", "third"] {
        cluster.create(pod(name).cpu("1").queue("root.a")).await;
        assert_has(&cluster.waits(name, "Queued").await, &["root.a is paused"]);
    }
    muster_as(&cluster, &lead, &["apps", "promote", "third"]).await.must();
    assert_has(&cluster.event("third", "Promoted").await, &["front of queue root.a by ann"]);
    let to_b = ["apps", "move", "first", "--queue", "b"];
    assert_has(
        &muster_as(&cluster, &lead, &to_b).await.unwrap_err(),
        &["adminacl of queue root.b"],
    );
    muster(&cluster, &["queues", "pause", "b"]).await;
    muster(&cluster, &to_b).await;
    assert_has(&cluster.event("first", "Moved").await, &["moved to queue root.b"]);

    running.scheduler.process.signal(Signal::KILL);
    running.scheduler.restart().await.must();
    until_shown(&cluster, cluster.admin(), &["queues"], &["a (paused)", "b (paused)"]).await;
    cluster.stay_unbound("").await;
    muster_as(&cluster, &lead, &["queues", "resume", "a"]).await.must();
    cluster.bound("third").await;
    muster(&cluster, &["queues", "resume", "b"]).await;
    cluster.bound("first").await;
    assert_eq!(cluster.pod("second").await.node(), None);
}
