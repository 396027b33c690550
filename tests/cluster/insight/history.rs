//! History and usage: through each interface, across kills, and with a damaged store.

use muster::sandbox::{Muster, http_get};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{assert_has, muster, until_shown};
use crate::harness::*;

async fn run_to_its_end(cluster: &Cluster, pod: PodBuilder, code: i32) {
    let name = pod.name().to_owned();
    cluster.create(pod.cpu("2")).await;
    cluster.reaches(&name, Phase::Running).await;
    cluster.finish(&name, code).await;
    cluster.reaches(&name, if code == 0 { Phase::Succeeded } else { Phase::Failed }).await;
}

async fn kill(running: &mut Muster) {
    running.scheduler.process.signal(Signal::KILL);
    running.scheduler.process.ended().await.must();
}

async fn journal_is_stored(cluster: &Cluster) {
    eventually("the journal", async || {
        let maps = cluster.kubectl(&["get", "configmaps", "-n", "muster", "-o", "yaml"]).await;
        ensure(maps.contains("journal.v1"), "there is none")
    })
    .await;
}

#[tokio::test]
async fn history_outlasts_a_kill_and_a_damaged_store_stops_nothing() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let mut running = cluster.start_muster("").await;
    cluster.add_nodes(node("n"), 1).await;
    run_to_its_end(&cluster, pod("formula").annotation("yunikorn.apache.org/app-id", "=1+1"), 0)
        .await;
    run_to_its_end(&cluster, pod("broken"), 7).await;
    cluster.create(pod("meanwhile").cpu("2")).await;
    cluster.reaches("meanwhile", Phase::Running).await;
    let admin = cluster.admin();
    until_shown(
        &cluster,
        admin,
        &["explain", "broken"],
        &["failed", "code 7", "Waited", "cpu-hours"],
    )
    .await;
    cluster.delete("formula").await;
    let log = running.scheduler.process.log();
    let logged = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    assert_eq!(logged.map(|it| it["outcome"].clone()).collect::<Vec<_>>(), ["Succeeded", "Failed"]);
    journal_is_stored(&cluster).await;
    let metrics = http_get(running.scheduler.metrics_address(), "/metrics").await.must();
    assert_has(
        &metrics,
        &[
            r#"muster_wait_seconds_count{queue="root.default"} 3"#,
            r#"muster_resource_seconds_total{namespace="default",queue="root.default",resource="cpu"}"#,
        ],
    );

    kill(&mut running).await;
    cluster.finish("meanwhile", 0).await;
    cluster.reaches("meanwhile", Phase::Succeeded).await;
    running.scheduler.restart().await.must();
    until_shown(
        &cluster,
        admin,
        &["apps", "--ended", "--since", "1h"],
        &["meanwhile root.default"],
    )
    .await;
    let page = answer(&running.scheduler, "applications?state=Ended", |_| true).await;
    let names: Vec<_> =
        page["applications"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["meanwhile", "broken", "=1+1"]);
    let usage: Value =
        serde_json::from_str(&muster(&cluster, &["usage", "-o", "json"]).await).must();
    let of_apps: f64 =
        (0..3).filter_map(|at| page["applications"][at]["resourceSeconds"]["cpu"].as_f64()).sum();
    let counted = usage["usage"][0]["resourceHours"]["cpu"].as_f64().unwrap() * 3600.0;
    // Kubernetes keeps a pod's times in whole seconds.
    assert!(of_apps > 2.0 && (counted - of_apps).abs() < 8.0, "{counted} against {of_apps}");
    let completed =
        http_get(running.scheduler.address(), "/ws/v1/partition/default/applications/completed")
            .await;
    assert_has(&completed.must(), &[r#""applicationState":"Failed""#, r#""applicationID":"=1+1""#]);
    for form in ["csv", "jsonl", "json"] {
        let export = muster(&cluster, &["apps", "--ended", "-o", form]).await;
        assert_eq!(export.contains(",'=1+1,"), form == "csv", "{export}");
        let file = cluster.write_file(form, &export).must();
        assert_has(
            &muster(&cluster, &["simulate", "--trace", file.to_str().unwrap()]).await,
            &["Replayed 3 jobs"],
        );
    }

    cluster.kubectl(&["delete", "configmap", "muster-memory", "-n", "muster"]).await;
    answer(&running.scheduler, "status", |it| it["storeError"].to_string().contains("deleted"))
        .await;
    journal_is_stored(&cluster).await;
    kill(&mut running).await;
    let damage = json!({"binaryData": {"journal.v1.json.gz": "bm9pc2U="}}).to_string();
    cluster.kubectl(&["patch", "configmap", "muster-memory", "-n", "muster", "-p", &damage]).await;
    running.scheduler.restart().await.must();
    run_to_its_end(&cluster, pod("afterwards"), 0).await;
    answer(&running.scheduler, "status", |it| {
        it["storeError"].to_string().contains("cannot read history")
    })
    .await;
    until_shown(&cluster, admin, &["apps", "--ended"], &["afterwards"]).await;
}

#[tokio::test]
async fn a_job_that_is_deleted_after_one_of_its_pods_succeeded_is_recorded_as_deleted() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let _running = cluster.start_muster("").await;
    cluster.add_nodes(node("n"), 1).await;
    cluster.create(job(pod("cut"), 2)).await;
    let pods = cluster.count_reaches("job-name=cut", 2, Phase::Running).await;
    cluster.finish(pods[0].name(), 0).await;
    cluster.reaches(pods[0].name(), Phase::Succeeded).await;
    cluster.kubectl(&["delete", "job", "cut"]).await;
    until_shown(&cluster, cluster.admin(), &["apps", "--ended"], &["Deleted", "was deleted"]).await;
}

#[tokio::test]
async fn a_job_that_a_drain_fails_is_recorded_as_failed_by_that_eviction() {
    let cluster = Cluster::with_controllers().await.with_kubelets().await;
    let _running = cluster.start_muster("").await;
    cluster.add_nodes(node("n").cpu("1"), 2).await;
    let mut once = job(pod("once").gang("2"), 2);
    once["spec"]["backoffLimit"] = json!(0);
    cluster.create(once).await;
    let pods = cluster.count_reaches("job-name=once", 2, Phase::Running).await;
    cluster.kubectl(&["drain", pods[0].node().unwrap()]).await;
    let cause = format!("its Job failed after pod {} was evicted", pods[0].name());
    for name in ["job/once", pods[0].name()] {
        until_shown(&cluster, cluster.admin(), &["explain", name], &[&cause]).await;
    }

    cluster.create(job(pod("next").gang("2"), 2)).await;
    until_shown(&cluster, cluster.admin(), &["explain", "job/next"], &["kubectl uncordon"]).await;
}
