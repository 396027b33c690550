//! `explain`, `queues`, `apps`, `nodes` and `dashboard`, as a user runs them.

use muster::sandbox::http_get;
use serde_json::{Value, json};

use super::{assert_has, muster, muster_as, rest, scene};
use crate::harness::*;

#[tokio::test]
async fn a_user_finds_out_why_a_job_waits_and_fixes_the_queue() {
    let (cluster, mut running) = scene::empty().await;
    scene::fill(&cluster).await;
    tables(&cluster).await;
    rest::check(&running.scheduler).await;
    bad_input(&cluster).await;
    other_ways_in(&cluster, &running.scheduler.address().to_string()).await;

    let why = muster(&cluster, &["explain", "backfill-driver", "-n", "data"]).await;
    assert_has(
        &why,
        &[
            "Pod data/backfill-driver is waiting for quota",
            "Queue root.data.etl, by the default rule",
            "data/nightly-rollup (32 cpu)",
            "raise the max of queue root.data.etl to 48 cpu.",
        ],
    );
    let mut watch = cluster
        .spawn(cluster.admin(), muster_binary(), ["apps", "--watch", "--state=running"])
        .must();
    cluster.configure("queues.yaml", &scene::queues(48)).await;
    cluster.reaches("data/backfill-driver", Phase::Running).await;
    eventually("the watch to show it", async || {
        ensure(watch.log().contains("backfill"), watch.log())
    })
    .await;
    watch.check_running().must();

    // With a pod of the leader's name, the only way in is through the API server.
    let restricted = json!({"securityContext": {
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }});
    cluster.create(pod("muster").namespace("muster").scheduler("none").container(restricted)).await;
    fails(&cluster, &["queues"], "cannot forward a port to pod muster/muster").await;
    running.scheduler.process.signal(rustix::process::Signal::TERM);
    running.scheduler.process.ended().await.must();
    fails(&cluster, &["queues"], "no scheduler is running").await;
    let server = running.scheduler.address().to_string();
    fails(&cluster, &["apps", "--server", &server], "cannot reach the scheduler at 127.0.0.1")
        .await;
}

async fn fails(cluster: &Cluster, args: &[&str], phrase: &str) {
    let error = muster_as(cluster, cluster.admin(), args).await.expect_err("it should fail");
    assert!(error.lines().last().is_some_and(|line| line.contains(phrase)), "{error}");
}

async fn tables(cluster: &Cluster) {
    assert_has(
        &muster(cluster, &["queues"]).await,
        &[
            "QUEUE USAGE USED GUARANTEED MAX PENDING RUNNING WAITING",
            "│ └─ etl ████████░░ 80% 32 cpu, 96Gi 24 cpu, 96Gi 40 cpu, 192Gi 24 cpu, 72Gi 1 2",
        ],
    );
    assert_has(
        &muster(cluster, &["apps"]).await,
        &[
            "data backfill backfill root.data.etl Queued 0/1 0/4 - 16 cpu, 48Gi",
            "ml embeddings embeddings root.ml Running 4/4 4+2/6 24 cpu, 72Gi",
        ],
    );
    let some =
        muster(cluster, &["apps", "-n", "data", "--queue", "data.adhoc", "-o", "json"]).await;
    assert_eq!(serde_json::from_str::<Value>(&some).must()["total"], 2);
    assert_has(
        &muster(cluster, &["nodes"]).await,
        &["node-c-4 Excluded zone-c", "its disk is failing"],
    );
    assert_has(&muster(cluster, &["completion", "bash"]).await, &["--new-queues"]);
}

async fn bad_input(cluster: &Cluster) {
    fails(
        cluster,
        &["explain", "notebook"],
        "no pod or application called \"notebook\"; there is one in data",
    )
    .await;
    fails(cluster, &["queues", "--muster-namespace", "data"], "there is no Lease data/muster")
        .await;

    scene::add_hostile(cluster).await;
    let by_id = format!("app/{}", scene::HOSTILE);
    for args in
        [&["apps"][..], &["apps", "-o", "json"], &["explain", "hostile"], &["explain", &by_id]]
    {
        let shown = muster(cluster, args).await;
        assert!(shown.contains(r"alert(1)>\u001b[2J") && !shown.contains('\u{1b}'), "{shown}");
    }
}

async fn other_ways_in(cluster: &Cluster, server: &str) {
    assert_has(
        &muster(cluster, &["queues", "--server", &format!("http://{server}/")]).await,
        &["adhoc"],
    );

    let plugin = cluster.write_file("beside", "").must().with_file_name("kubectl-muster");
    std::os::unix::fs::symlink(muster_binary(), &plugin).must();
    let path = format!("PATH={}", plugin.parent().unwrap().display());
    let kubectl = muster::sandbox::Tool::Kubectl.path().await.must().display().to_string();
    let shown =
        cluster.run(cluster.admin(), "env".as_ref(), [&path, &kubectl, "muster", "queues"]).await;
    assert_has(&shown.must().0, &["adhoc"]);

    let (_dashboard, port) = super::dashboard_as(cluster, cluster.admin(), &[]).await;
    assert_has(
        &http_get(port.address(), "/ws/v1/partition/default/queues").await.must(),
        &["adhoc"],
    );
}
